//! A session on virtual time, watched by the real [`TurnWatch`].

mod races;
mod replays;

use super::*;
use crate::conversation::StopId;
use crate::conversation::agent::{Ask, Prompt, Reply, RunEnd, StopOrder, StopScope};
use crate::conversation::watch::{Observation, TurnWatch, WatchVerdict};
use crate::harness::terminal::profile::example;

struct Bench {
    session: Session,
    now: Time,
    watch: TurnWatch,
    running: bool,
    events: Vec<Event>,
    /// How each run ended and when, whether the session said so or the watch did.
    ends: Vec<(Time, RunEnd)>,
    ask: Option<Ask>,
    typed: Vec<String>,
    failure: Option<String>,
    restarts: u32,
    /// Whether the test supplies a transcript. The recordings have none.
    has_transcript: bool,
}

impl Bench {
    fn new(agent: &str) -> Self {
        Self {
            session: Session::new(example(agent), Start::default(), 40),
            now: Time(0),
            watch: TurnWatch::default(),
            running: false,
            events: Vec::new(),
            ends: Vec::new(),
            ask: None,
            typed: Vec::new(),
            failure: None,
            restarts: 0,
            has_transcript: false,
        }
    }

    fn output(&mut self, bytes: impl AsRef<[u8]>) {
        self.session.output(bytes.as_ref(), self.now);
        self.act();
    }

    fn journal(&mut self, entry: &Value) {
        self.session.journal(entry, self.now);
        self.act();
    }

    fn instruct(&mut self, instruction: Instruction) {
        self.session.instruct(instruction, self.now);
        self.act();
    }

    fn prompt(&mut self, text: &str) {
        self.instruct(Instruction::Prompt(Prompt { id: text.into(), text: text.into(), images: Vec::new() }));
    }

    fn stop(&mut self) {
        self.instruct(Instruction::Stop(StopOrder { id: StopId(1), scope: StopScope::Run { spare: Vec::new() } }));
    }

    fn reply(&mut self, reply: Reply) {
        let ask = self.ask.take().expect("a request is open");
        self.watch.observe(Observation::WaitsForPerson(false), self.now);
        self.instruct(Instruction::Reply(ask.id, reply));
    }

    fn wait(&mut self, millis: i64) {
        let until = Time(self.now.0 + millis);
        while self.failure.is_none() {
            let verdict = self.watch.verdict(self.session.profile.abilities().settle).filter(|_| self.running);
            let next = self.session.deadline().into_iter().chain(verdict.as_ref().map(|(at, _)| *at)).min();
            let Some(next) = next.filter(|next| *next <= until) else { break };
            self.now = self.now.max(next);
            match verdict {
                Some((at, WatchVerdict::Over(end))) if at == next => self.end(end),
                _ => self.session.tick(self.now),
            }
            self.act();
        }
        self.now = until;
    }

    #[track_caller]
    fn wait_until(&mut self, holds: impl Fn(&Self) -> bool) {
        for _ in 0..2000 {
            if holds(self) {
                return;
            }
            self.wait(10);
        }
        panic!("waited in vain, after {:#?} at\n{}", self.events, self.session.process.sight.text);
    }

    fn count(&self, pick: impl Fn(&Event) -> bool) -> usize {
        self.events.iter().filter(|event| pick(event)).count()
    }

    fn is_swept(&self) -> bool {
        self.count(|event| matches!(event, Event::StopDone(..))) > 0
    }

    fn outcomes(&self) -> Vec<RunEnd> {
        self.ends.iter().map(|(_, end)| end.clone()).collect()
    }

    fn end(&mut self, end: RunEnd) {
        if std::mem::take(&mut self.running) {
            self.ends.push((self.now, end));
        }
    }

    fn act(&mut self) {
        while !self.session.effects.is_empty() {
            for effect in self.session.take_effects() {
                match effect {
                    Effect::Emit(event) => self.hear(event),
                    Effect::Type(keys) => self.typed.push(keys),
                    Effect::Follow(_) => {}
                    Effect::FollowTranscript(_) if self.has_transcript => {}
                    Effect::FollowTranscript(_) => self.session.transcript_lost("The recordings have none.", self.now),
                    Effect::EndStrays(..) => self.session.strays_ended(Some(0), self.now),
                    Effect::Restart => {
                        self.restarts += 1;
                        self.session.restarted(true, self.now);
                    }
                    Effect::Fail(cause) => self.failure = Some(cause),
                }
            }
        }
    }

    fn hear(&mut self, event: Event) {
        self.events.push(event.clone());
        let observation = match event {
            Event::RunStarted(_) => {
                assert!(!std::mem::replace(&mut self.running, true), "runs overlap: {:#?}", self.events);
                self.watch = TurnWatch::default();
                Observation::Busy
            }
            Event::RunEnded(_, end) => return self.end(end),
            Event::Busy => Observation::Busy,
            Event::Idle(end) => Observation::Idle(end),
            Event::Progress | Event::Step(_) | Event::InterimMessage(_) => Observation::Progress,
            Event::Asked(ask) => {
                self.ask = Some(ask);
                Observation::WaitsForPerson(true)
            }
            Event::AskClosed(_) => {
                self.ask = None;
                Observation::WaitsForPerson(false)
            }
            _ => return,
        };
        self.watch.observe(observation, self.now);
    }
}

fn answered(text: &str) -> RunEnd {
    RunEnd::Answered(text.into())
}

fn failed(text: &str) -> RunEnd {
    RunEnd::Failed(text.into())
}
