//! The promises, checked against what people did, what agents got and what Slack shows in the end.

use std::collections::{BTreeMap, BTreeSet};

use super::slack::parts;
use super::world::World;
use crate::conversation::agent::{Instruction, Prompt, Reach};
use crate::conversation::notice::{Notice, Occasion};
use crate::conversation::{Aim, Input, MessageState, Record, Serial, ThreadId, Time, Ts, Write};
use crate::store::{Database, Happening, ThreadChange};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Every request has exactly one outcome, and the thread shows it.
    OneOutcome,
    /// Slack ends up with each committed post once, as it was last written.
    SaidOnce,
    RunsOnce,
    SavedFirst,
    SparesNewerWork,
    /// Nothing that a saved Stop covers is sent, and nothing at all until that Stop is settled.
    StaysStopped,
    NothingLeftStanding,
    WithinLimits,
}

#[derive(Default)]
pub struct Witness {
    pub broken: Vec<(Rule, String)>,
    pub requests: BTreeMap<Ts, ThreadId>,
    pub deleted: BTreeSet<Ts>,
    /// The latest moment that any Stop in the thread could rightly reach.
    reach: BTreeMap<ThreadId, Ts>,
    cut_offs: BTreeMap<ThreadId, Ts>,
    unsettled: BTreeSet<(ThreadId, Serial)>,
    outcomes: BTreeMap<Ts, Vec<MessageState>>,
    written: BTreeMap<(ThreadId, Serial), Option<Notice>>,
    runs: BTreeMap<Ts, usize>,
}

/// The message or click that a prompt came of.
fn origin(prompt: &Prompt) -> Ts {
    prompt.id.as_str().split_once('-').unwrap().0.parse().unwrap()
}

impl Witness {
    pub fn broke(&mut self, rule: Rule, how: String) {
        self.broken.push((rule, how));
    }

    fn require(&mut self, rule: Rule, holds: bool, how: impl FnOnce() -> String) {
        if !holds {
            self.broke(rule, how());
        }
    }

    pub fn stop_made(&mut self, thread: &ThreadId, ts: Ts, input: &Input) {
        // One that has no timestamp reaches as far as the moment at which it is saved.
        if !matches!(input, Input::Stop(stop) if matches!(stop.aim, Aim::Task(_))) {
            self.reach.insert(thread.clone(), ts);
        }
    }

    pub fn committed(&mut self, ThreadChange { thread, records, writes, .. }: &ThreadChange, now: Time) {
        use MessageState::{InDoubt, Queued, Received, Sent};
        for record in records {
            match record {
                Record::Message { author: None, .. } | Record::Receipt(Serial(0), ..) => {}
                Record::Message { ts, state, .. } | Record::MessageMoved(ts, state)
                    if ![Queued, Sent, Received, InDoubt].contains(state) =>
                {
                    self.outcomes.entry(*ts).or_default().push(*state);
                }
                Record::Receipt(id, stop, target) => {
                    if matches!(stop.aim, Aim::Newest | Aim::Message(_)) {
                        self.reach.insert(thread.clone(), Ts(now.0 * 1000 + 999));
                    }
                    let cut_off = self.cut_offs.entry(thread.clone()).or_default();
                    *cut_off = target.cut_off.unwrap_or_default().max(*cut_off);
                    self.unsettled.insert((thread.clone(), *id));
                }
                Record::StopSettled(id, _) => _ = self.unsettled.remove(&(thread.clone(), *id)),
                _ => {}
            }
        }
        for record in records {
            if let Record::Message { ts, state, author: Some(_), .. } | Record::MessageMoved(ts, state) = record
                && matches!(state, MessageState::Stopped | MessageState::Withdrawn)
            {
                let rightly = self.deleted.contains(ts) || self.reach.get(thread).is_some_and(|reach| ts <= reach);
                self.require(Rule::SparesNewerWork, rightly, || format!("{ts} is {state:?}, and newer than any Stop"));
            }
        }
        for write in writes {
            match write {
                Write::Show(post, notice) => _ = self.written.insert((thread.clone(), *post), Some(notice.clone())),
                Write::Remove(post) => _ = self.written.insert((thread.clone(), *post), None),
                _ => {}
            }
        }
    }

    pub fn instructed(&mut self, thread: &ThreadId, instruction: &Instruction, database: &Database) {
        match instruction {
            Instruction::Stop(order) => {
                let history = database.history(thread).unwrap();
                let target = history.iter().find_map(|entry| match &entry.what {
                    Happening::Stop { id, target, .. } if *id == order.id => Some(target),
                    _ => None,
                });
                self.require(Rule::SavedFirst, target.is_some(), || format!("Stop {} has no receipt", order.id));
                if let (Some(target), Reach::Tasks(tasks)) = (target, &order.reach) {
                    let as_saved = tasks.iter().all(|task| target.tasks.contains(task));
                    self.require(Rule::SparesNewerWork, as_saved, || {
                        format!("Stop {} has picked new targets", order.id)
                    });
                }
            }
            Instruction::Prompt(prompt) => {
                let covered = self.cut_offs.get(thread).is_some_and(|cut_off| origin(prompt) <= *cut_off);
                let stopping = self.unsettled.iter().any(|(it, _)| it == thread);
                self.require(Rule::StaysStopped, !covered && !stopping, || {
                    format!("{} is sent despite a Stop", prompt.id)
                });
            }
            _ => {}
        }
    }

    pub fn received(&mut self, prompt: &Prompt) {
        let goes_on = prompt.text.contains("You were interrupted");
        let runs = self.runs.entry(origin(prompt)).or_default();
        *runs += 1;
        let rightly = *runs == 1 || (goes_on && !self.reach.is_empty());
        self.require(Rule::RunsOnce, rightly, || format!("{} runs again", prompt.id));
    }
}

impl World {
    pub fn judge(&mut self) {
        let (witness, posts) = (&mut self.witness, &self.slack.posts);
        for (ts, thread) in witness.requests.clone() {
            let outcomes = witness.outcomes.get(&ts).cloned().unwrap_or_default();
            let shows =
                |it: &dyn Fn(&Notice) -> bool| posts.iter().any(|post| post.thread == thread && it(&post.notice));
            let told = match outcomes[..] {
                [] | [MessageState::Withdrawn | MessageState::Stopped] if witness.deleted.contains(&ts) => true,
                [MessageState::Answered] => shows(&|notice| match notice {
                    Notice::Answer(text, _) => text.contains(&format!("<{ts}>")),
                    notice => matches!(notice, Notice::Offer(Occasion::Question(_), _)),
                }),
                [MessageState::Failed] => shows(&|it| matches!(it, Notice::Offer(Occasion::Failure(_), _))),
                [MessageState::Interrupted] => shows(&|it| matches!(it, Notice::Offer(Occasion::Restart { .. }, _))),
                [MessageState::Unconfirmed] => {
                    shows(&|it| matches!(it, Notice::Offer(Occasion::Unconfirmed(at), _) if *at == ts))
                }
                [MessageState::Offered] => {
                    shows(&|it| matches!(it, Notice::Offer(Occasion::Late(at, _), _) if *at == ts))
                }
                [MessageState::Stopped | MessageState::Withdrawn] => shows(&|notice| match notice {
                    Notice::Overtaken(at, _) => *at == ts,
                    notice => matches!(notice, Notice::Stopped(_)),
                }),
                _ => false,
            };
            witness.require(Rule::OneOutcome, told, || {
                format!("{ts} has the outcomes {outcomes:?}, or Slack does not show it")
            });
        }
        for ((thread, id), notice) in witness.written.clone() {
            let standing = posts.iter().filter(|post| post.thread == thread && post.id == id);
            let standing = Vec::from_iter(standing.map(|post| (post.part, &post.notice)));
            let wanted = notice.iter().flat_map(|notice| (0..parts(id, notice)).map(move |part| (part, notice)));
            witness.require(Rule::SaidOnce, wanted.eq(standing.clone()), || {
                format!("post {id} is {standing:?}, not {notice:?}")
            });
        }
        for post in posts {
            let claims_work = matches!(post.notice, Notice::Placeholder(_) | Notice::Stopping | Notice::Card(_, None))
                || matches!(&post.notice, Notice::Tasks(rows) if !rows.is_empty());
            witness.require(Rule::NothingLeftStanding, !claims_work, || format!("{post:?}"));
        }
        let left = (self.database.unfinished_threads().unwrap(), self.database.outbox().unwrap());
        let at_rest =
            left.0.is_empty() && left.1.is_empty() && self.agents.values().all(|agent| agent.process.is_none());
        witness.require(Rule::NothingLeftStanding, at_rest, || format!("a process is left, or {left:?}"));
    }
}
