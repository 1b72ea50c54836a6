//! What people do, and how Slack delivers it: late, twice, out of order, and again until it is acknowledged.

use super::Sabotage;
use super::world::{Happening, World};
use crate::conversation::notice::{Notice, Occasion};
use crate::conversation::{
    Aim, Audience, Author, Body, Choice, Click, Input, Message, Stop, ThreadId, Ts, UserId, Way,
};

const MAX_THREADS: usize = 3;

#[derive(Clone, Debug)]
pub struct Envelope {
    pub thread: ThreadId,
    pub input: Input,
}

impl World {
    pub fn person_acts(&mut self) {
        let (ts, user) = (self.stamp(), UserId::from(if self.rng.u8(..4) == 0 { "ben" } else { "ana" }));
        let threads = Vec::from_iter(self.agents.keys().cloned());
        if threads.is_empty() || (threads.len() < MAX_THREADS && self.rng.u8(..8) == 0) {
            let thread = ThreadId { channel: "C".into(), root: ts };
            self.agents.insert(thread.clone(), Default::default());
            let input = self.request(&thread, ts, &user, "");
            self.send(Envelope { thread, input });
        } else {
            let thread = threads[self.rng.usize(..threads.len())].clone();
            if let Some(input) = self.act_in(&thread, ts, &user) {
                self.send(Envelope { thread, input });
            }
        }
        self.tempt_fate();
        let pause = [0..50, 0..3_000, 0..20_000][self.rng.usize(..3)].clone();
        self.after(pause, Happening::PersonActs);
    }

    fn tempt_fate(&mut self) {
        if self.strikes(4) {
            self.after(0..3000, Happening::Crash);
        }
        if self.strikes(4) {
            self.after(0..3000, Happening::Terminate);
        }
        if self.strikes(6) {
            self.after(0..500, Happening::Disk { failing: true });
            self.after(500..8000, Happening::Disk { failing: false });
        }
    }

    fn act_in(&mut self, thread: &ThreadId, ts: Ts, user: &UserId) -> Option<Input> {
        let stop = |way, aim| Input::Stop(Stop::new(way, user, thread.root, Some(ts), aim));
        let input = match self.rng.u8(..24) {
            0..=7 => self.request(thread, ts, user, ""),
            8 => self.request(thread, ts, user, "!queue "),
            9 => {
                let words = ["!goal tidy up", "!goal tidy up", "!goal resume", "!goal pause", "!goal clear", "!goal"];
                Input::Said(message(ts, user, words[self.rng.usize(..words.len())]))
            }
            10 => Input::Said(message(
                ts,
                user,
                ["!status", "!tasks", "!new", "!retry", "!aside hm"][self.rng.usize(..5)],
            )),
            11 => Input::Said(message(ts, user, "stop")),
            12 => stop([Way::Reaction, Way::Shortcut, Way::SlackButton][self.rng.usize(..3)], Aim::Thread(ts)),
            13 => stop(Way::SlashCommand, Aim::Newest),
            14 => stop(Way::Reaction, Aim::Message(self.earlier_request(thread)?)),
            15 => {
                let earlier = self.earlier_request(thread)?;
                Input::Said(Message { revised: ts, ..message(earlier, user, &format!("<{earlier}> edited")) })
            }
            16 => {
                let earlier = self.earlier_request(thread).filter(|ts| *ts != thread.root)?;
                self.witness.deleted.insert(earlier);
                Input::Deleted(earlier, Some(ts))
            }
            _ => self.press(thread, ts, user)?,
        };
        if matches!(&input, Input::Stop(_)) || matches!(&input, Input::Said(message) if message.body.text == "stop") {
            self.witness.stop_made(thread, ts, &input);
        }
        Some(input)
    }

    /// Its text names it, and so does an agent's answer to it.
    fn request(&mut self, thread: &ThreadId, ts: Ts, user: &UserId, prefix: &str) -> Input {
        self.witness.requests.insert(ts, thread.clone());
        Input::Said(message(ts, user, &format!("{prefix}<{ts}>")))
    }

    fn earlier_request(&mut self, thread: &ThreadId) -> Option<Ts> {
        let recent = self.witness.requests.iter().rev().filter(|(_, it)| *it == thread).take(3);
        self.rng.choice(recent.map(|(ts, _)| *ts).collect::<Vec<_>>())
    }

    /// Any button that the thread has shown lately, since a person's screen can be out of date.
    fn press(&mut self, thread: &ThreadId, ts: Ts, user: &UserId) -> Option<Input> {
        let stop = |aim| Input::Stop(Stop::new(Way::Button, user, thread.root, Some(ts), aim));
        let choice = [Choice::Allow, Choice::AllowForThread, Choice::Deny][self.rng.usize(..3)];
        let buttons = self.slack.shown.iter().rev().filter(|(it, ..)| it == thread).filter_map(|(_, post, notice)| {
            let click = |choice| Input::Click(Click { by: user.clone(), at: ts, post: *post, choice });
            Some(match notice {
                Notice::Placeholder(_) => stop(Aim::Turn(*post, Some(ts))),
                Notice::Tasks(rows) => stop(Aim::Task(rows.first()?.id)),
                Notice::Card(_, None) => click(choice),
                Notice::Offer(Occasion::Question(_), None) => click(Choice::Option { question: 0, option: 0 }),
                Notice::Offer(_, None) => click(Choice::Accept),
                _ => return None,
            })
        });
        self.rng.choice(buttons.take(3).collect::<Vec<_>>())
    }

    fn send(&mut self, envelope: Envelope) {
        if self.rng.u8(..3) == 0 {
            let delay = if self.rng.bool() { 0..10 } else { 0..60_000 };
            self.after(delay, Happening::Deliver(envelope.clone()));
        }
        let delay = [0..10, 0..10, 0..10, 0..10, 0..3_000, 0..70_000][self.rng.usize(..6)].clone();
        self.after(delay, Happening::Deliver(envelope));
    }

    pub fn deliver(&mut self, mut envelope: Envelope) {
        if let (Input::Stop(stop), Some(Sabotage::StopByArrival)) = (&mut envelope.input, self.sabotage) {
            stop.aim = Aim::Thread(Ts(self.now.0 * 1000));
        }
        let acknowledged = self.receive(&envelope.thread, envelope.input.clone());
        let is_event = match &envelope.input {
            Input::Stop(stop) => matches!(stop.way, Way::Reaction | Way::SlackButton),
            input => !matches!(input, Input::Click(_)),
        };
        if !acknowledged && is_event {
            self.after(100..20_000, Happening::Deliver(envelope));
        }
    }
}

fn message(ts: Ts, user: &UserId, text: &str) -> Message {
    let (author, body) = (Author::Person(user.clone()), Body { text: text.into(), ..Body::default() });
    Message {
        ts,
        revised: ts,
        client_id: None,
        author,
        allowed: true,
        audience: Audience::Bot,
        direct: false,
        through_tool: false,
        lacking: None,
        body,
    }
}
