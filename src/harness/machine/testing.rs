//! Runs a [`Machine`] on virtual time, by hand or from a recording of a real agent.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use tokio::time::Instant;

use super::{Machine, MachineEffect, MachineInput, Out, PreparedPrompt};
use crate::conversation::StopId;
use crate::conversation::agent::{
    AgentExit, Ask, Event, Passage, RunEnd, StopOrder, StopReport, StopScope, Tokens, UsageReport,
};
use crate::harness::translate::checklist::{checklist, checklist_item};

/// A machine, with all that it has done so far.
pub struct MachineRig<M> {
    machine: M,
    out: Out,
    now: Instant,
    pub events: Vec<Event>,
    pub sent: Vec<Value>,
    /// The effects that are neither events nor frames.
    pub jobs: Vec<MachineEffect>,
    stops: u32,
}

impl<M: Machine<Incoming = Value, Outgoing = Value>> MachineRig<M> {
    pub fn new(machine: M) -> Self {
        let now = Instant::now();
        let mut rig =
            Self { machine, out: Out::new(now), now, events: Vec::new(), sent: Vec::new(), jobs: Vec::new(), stops: 0 };
        rig.feed(MachineInput::Start);
        rig
    }

    pub fn feed(&mut self, input: MachineInput) {
        for effect in self.out.feed(&mut self.machine, input, self.now) {
            match effect {
                MachineEffect::Emit(event) => self.events.push(event),
                MachineEffect::Send(frame) => self.sent.push(frame),
                job => self.jobs.push(job),
            }
        }
        assert!(self.alarm().is_none_or(|at| at > self.now), "an alarm that has passed would spin");
    }

    /// When the machine wants its next tick.
    pub fn alarm(&self) -> Option<Instant> {
        self.out.clock.alarm()
    }

    pub fn receive(&mut self, frame: Value) {
        self.feed(MachineInput::FromAgent(frame));
    }

    pub fn prompt(&mut self, id: &str, text: &str) {
        self.feed(MachineInput::Prompt(PreparedPrompt {
            id: id.into(),
            text: text.into(),
            images: Vec::new(),
            mode: Default::default(),
        }));
    }

    pub fn stop(&mut self, scope: StopScope) {
        self.stops += 1;
        self.feed(MachineInput::Stop(StopOrder { id: StopId(self.stops), scope }));
    }

    pub fn stop_everything(&mut self) {
        self.stop(StopScope::Run { spare: Vec::new() });
    }

    pub fn wait(&mut self, span: Duration) {
        let end = self.now + span;
        while let Some(due) = self.alarm().filter(|&due| due <= end) {
            self.now = due;
            self.feed(MachineInput::Tick);
        }
        self.now = end;
    }

    /// Finishes the jobs as in a place with no leftover process and nothing on stderr.
    pub fn finish_jobs(&mut self) {
        let quick =
            |job: &mut MachineEffect| matches!(job, MachineEffect::EndLeftovers(..) | MachineEffect::ReadStderr);
        while let Some(job) = { self.jobs.extract_if(.., quick).next() } {
            self.feed(match job {
                MachineEffect::EndLeftovers(stop, _) => MachineInput::LeftoversEnded(stop, Some(0)),
                _ => MachineInput::Stderr(String::new()),
            });
        }
    }

    /// Plays one process of a recording. `play` gets each frame, and whether it was the client that sent it.
    pub fn replay(&mut self, recording: &str, process: usize, mut play: impl FnMut(&mut Self, Value, bool)) {
        let mut spawns = 0;
        let mut clock = 0.0;
        let path = format!("{}/fixtures/{recording}.jsonl", env!("CARGO_MANIFEST_DIR"));
        for row in std::fs::read_to_string(path).unwrap().lines() {
            let mut row: Value = serde_json::from_str(row).unwrap();
            spawns += usize::from(row["note"].as_str().is_some_and(|note| note.starts_with("spawn")));
            if spawns == process + 1 && row["frame"].is_object() {
                let at = row["t"].as_f64().unwrap().max(clock);
                self.wait(Duration::from_secs_f64(at - std::mem::replace(&mut clock, at)));
                play(self, row["frame"].take(), row["dir"] == "in");
                self.finish_jobs();
            }
        }
    }

    pub fn pick<T>(&self, pick: impl Fn(&Event) -> Option<T>) -> Vec<T> {
        self.events.iter().filter_map(pick).collect()
    }

    pub fn ends(&self) -> Vec<RunEnd> {
        self.pick(|event| if let Event::RunEnded(_, end) = event { Some(end.clone()) } else { None })
    }

    pub fn passages(&self) -> Vec<Passage> {
        self.pick(|event| if let Event::Passage(passage) = event { Some(passage.clone()) } else { None })
    }

    pub fn usage(&self) -> Vec<UsageReport> {
        self.pick(|event| if let Event::Usage(usage) = event { Some(usage.clone()) } else { None })
    }

    /// All the tokens that have been reported.
    pub fn tokens(&self) -> Tokens {
        self.usage().iter().map(|usage| usage.tokens).fold(Tokens::default(), Tokens::plus)
    }

    pub fn asks(&self) -> Vec<Ask> {
        self.pick(|event| if let Event::Asked(ask) = event { Some(ask.clone()) } else { None })
    }

    pub fn stop_reports(&self) -> Vec<StopReport> {
        self.pick(|event| if let Event::StopDone(_, stop_report) = event { Some(*stop_report) } else { None })
    }

    pub fn retries(&self) -> Vec<String> {
        self.pick(|event| if let Event::Retrying(cause) = event { Some(cause.clone()) } else { None })
    }

    pub fn warnings(&self) -> Vec<String> {
        self.pick(|event| if let Event::Warning(warning) = event { Some(warning.clone()) } else { None })
    }

    pub fn exit(&self) -> Option<&AgentExit> {
        self.jobs.iter().find_map(|job| if let MachineEffect::Exit(exit) = job { Some(exit) } else { None })
    }

    /// Checks the order of events that the core relies on.
    pub fn check_contract(&self) {
        let mut open = None;
        let mut accounted = Vec::new();
        for event in &self.events {
            match event {
                Event::RunStarted(run) => assert_eq!(open.replace(run), None, "runs overlap"),
                Event::RunEnded(run, end) => {
                    assert_eq!(open.take(), Some(run), "a run ended that was not open");
                    assert!(!matches!(end, RunEnd::Answered(text) if text.trim().is_empty()), "an answer is blank");
                }
                Event::Received(prompt) | Event::Dropped(prompt) | Event::Refused(prompt, _) => {
                    assert!(!accounted.contains(&prompt), "{prompt} is accounted for twice");
                    assert!(open.is_some() || !matches!(event, Event::Received(_)), "no run received {prompt}");
                    accounted.push(prompt);
                }
                _ => {}
            }
        }
    }
}

pub fn answered(text: &str) -> RunEnd {
    RunEnd::Answered(text.into())
}

pub fn finished(text: &str) -> Passage {
    Passage { text: text.into(), finished: true }
}

pub fn unfinished(text: &str) -> Passage {
    Passage { text: text.into(), finished: false }
}

pub fn failed(text: &str) -> RunEnd {
    RunEnd::Failed(text.into())
}

pub fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// One thing that can happen to a machine.
#[derive(Clone, Debug)]
pub enum Move {
    Receive(Value),
    Prompt,
    Stop,
    Reply,
    Wait,
}

/// Frames of real recordings in any order, some with a value somewhere replaced by one of another type.
pub fn moves(recordings: &[&str]) -> impl Strategy<Value = Vec<Move>> + use<> {
    let mut frames = Vec::new();
    for recording in recordings {
        let path = format!("{}/fixtures/{recording}.jsonl", env!("CARGO_MANIFEST_DIR"));
        let rows = std::fs::read_to_string(path).unwrap();
        let rows = rows.lines().map(|row| serde_json::from_str::<Value>(row).unwrap());
        frames
            .extend(rows.filter(|row| row["dir"] == "out" && row["frame"].is_object()).map(|row| row["frame"].clone()));
    }
    let odd = serde_json::json!([null, true, -1, 1e300, u64::MAX, "", " ", "é{}", [], [null], {}, {"text": 1}]);
    let damage = (prop::collection::vec(any::<usize>(), 1..5), prop::sample::select(odd.as_array().unwrap().clone()));
    let frame = (prop::sample::select(frames), prop::option::of(damage)).prop_map(|(mut frame, damage)| {
        if let Some((way, odd)) = damage {
            *way.into_iter().fold(&mut frame, descend) = odd;
        }
        Move::Receive(frame)
    });
    let others = prop::sample::select(vec![Move::Prompt, Move::Stop, Move::Reply, Move::Wait]);
    prop::collection::vec(prop_oneof![5 => frame, 1 => others], 0..120)
}

fn descend(value: &mut Value, choice: usize) -> &mut Value {
    let width = value.as_array().map(Vec::len).or(value.as_object().map(|fields| fields.len())).unwrap_or(0);
    match (value, choice.checked_rem(width)) {
        (Value::Array(items), Some(index)) => &mut items[index],
        (Value::Object(fields), Some(index)) => fields.values_mut().nth(index).unwrap(),
        (leaf, _) => leaf,
    }
}

impl<M: Machine<Incoming = Value, Outgoing = Value>> MachineRig<M> {
    /// Makes the moves as the core would: nothing follows a Stop until it is done.
    pub fn make(&mut self, moves: Vec<Move>) {
        let mut prompts = 0;
        for next in moves {
            let stopping = self.stop_reports().len() < self.stops as usize;
            match next {
                Move::Receive(frame) => self.receive(frame),
                Move::Wait => self.wait(Duration::from_secs(2)),
                _ if stopping => {}
                Move::Prompt => {
                    prompts += 1;
                    // The ids that the recordings have.
                    self.prompt(&format!("00000000-0000-4000-8000-{prompts:012}"), "Hello");
                }
                Move::Stop => self.stop_everything(),
                Move::Reply => {
                    if let Some(ask) = self.asks().pop() {
                        self.feed(MachineInput::Reply(ask.id, crate::conversation::agent::Reply::AllowForThread));
                    }
                }
            }
            self.finish_jobs();
        }
        self.check_contract();
    }
}

/// The checklist whose first item, "Read", is done, and whose second, "Fix", is under way.
pub fn half_done_checklist() -> Event {
    checklist(
        [("Read", "completed"), ("Fix", "in_progress")].map(|(text, status)| checklist_item(text, status)).into_iter(),
    )
}
