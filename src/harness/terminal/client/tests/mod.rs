//! A client on virtual time, watched by the real [`TurnWatch`].

mod races;
mod replays;

use super::*;
use crate::conversation::agent::{Ask, Reply, RunEnd, StopOrder, StopScope};
use crate::conversation::watch::{Observation, TurnWatch, WatchVerdict};
use crate::conversation::{StopId, Time};
use crate::harness::machine::PreparedPrompt;
use crate::harness::terminal::profile::example;

/// A terminal client on virtual time, with the core's watch over its runs.
struct TerminalRig {
    client: TerminalClient,
    out: TerminalOut,
    /// The moment that `now` counts from.
    epoch: Instant,
    now: Time,
    watch: TurnWatch,
    running: bool,
    events: Vec<Event>,
    /// How each run ended and when, whether the client said so or the watch did.
    ends: Vec<(Time, RunEnd)>,
    ask: Option<Ask>,
    typed: Vec<String>,
    failure: Option<String>,
    restarts: u32,
    /// Whether the test supplies a transcript. The recordings have none.
    has_transcript: bool,
}

impl TerminalRig {
    fn new(agent: &str) -> Self {
        let epoch = Instant::now();
        let mut rig = Self {
            client: TerminalClient::new(example(agent), TerminalLaunch::default(), 40, epoch),
            out: Out::new(epoch),
            epoch,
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
        };
        rig.feed(MachineInput::Start);
        rig
    }

    fn output(&mut self, bytes: impl AsRef<[u8]>) {
        self.feed(MachineInput::FromAgent(FromTerminal::Output(bytes.as_ref().to_vec())));
    }

    fn journal(&mut self, record: &Value) {
        self.feed(MachineInput::FromAgent(FromTerminal::Record(record.clone())));
    }

    /// When the client wants its next tick.
    fn alarm(&self) -> Option<Time> {
        self.out.clock.alarm().map(|at| Time(0) + (at - self.epoch))
    }

    fn prompt(&mut self, text: &str) {
        self.feed(MachineInput::Prompt(PreparedPrompt {
            id: text.into(),
            text: text.into(),
            images: Vec::new(),
            mode: Default::default(),
        }));
    }

    fn stop(&mut self) {
        self.feed(MachineInput::Stop(StopOrder { id: StopId(1), scope: StopScope::Run { spare: Vec::new() } }));
    }

    fn reply(&mut self, reply: Reply) {
        let ask = self.ask.take().expect("a request is open");
        self.watch.observe(Observation::WaitsForPerson(false), self.now);
        self.feed(MachineInput::Reply(ask.id, reply));
    }

    fn wait(&mut self, millis: i64) {
        let until = Time(self.now.0 + millis);
        while self.failure.is_none() {
            let verdict = if self.running { self.watch.verdict(self.client.profile.abilities().settle) } else { None };
            let next = self.alarm().into_iter().chain(verdict.as_ref().map(|(at, _)| *at)).min();
            let Some(next) = next.filter(|next| *next <= until) else { break };
            self.now = self.now.max(next);
            match verdict {
                Some((at, WatchVerdict::Over(end))) if at == next => self.end(end),
                _ => self.feed(MachineInput::Tick),
            }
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
        panic!("waited in vain, after {:#?} at\n{}", self.events, self.client.program.reading.text);
    }

    fn count(&self, pick: impl Fn(&Event) -> bool) -> usize {
        self.events.iter().filter(|event| pick(event)).count()
    }

    fn is_stop_done(&self) -> bool {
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

    /// Gives the client an input, and then the results of its effects, which all come at once.
    fn feed(&mut self, input: MachineInput<FromTerminal>) {
        let mut inputs = VecDeque::from([input]);
        while let Some(input) = inputs.pop_front() {
            for effect in self.out.feed(&mut self.client, input, self.epoch + self.now.since(Time(0))) {
                inputs.extend(self.carry_out(effect));
            }
        }
    }

    fn carry_out(&mut self, effect: MachineEffect<ToTerminal>) -> Option<MachineInput<FromTerminal>> {
        match effect {
            MachineEffect::Emit(event) => self.receive(event),
            MachineEffect::Send(ToTerminal::Type(keys)) => self.typed.push(keys),
            MachineEffect::Send(ToTerminal::Follow(RecordFile::Transcript, _)) if !self.has_transcript => {
                let lost = FromTerminal::FollowerLost(RecordFile::Transcript, "The recordings have none.".into());
                return Some(MachineInput::FromAgent(lost));
            }
            MachineEffect::Send(ToTerminal::End) => {
                self.restarts += 1;
                let ended = FromTerminal::Ended { description: "exited".into(), is_confirmed: true };
                return Some(MachineInput::FromAgent(ended));
            }
            MachineEffect::Send(_) => {}
            MachineEffect::EndLeftovers(stop, _) => return Some(MachineInput::LeftoversEnded(stop, Some(0))),
            MachineEffect::Exit(AgentExit::Failed(cause)) => self.failure = Some(cause),
            _ => panic!("a terminal has no such effect"),
        }
        None
    }

    fn receive(&mut self, event: Event) {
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
