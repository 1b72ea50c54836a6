//! The bot's process: what `runtime::thread` and the outbox's dispatcher do, without tasks, and able to crash anywhere.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Sabotage;
use super::world::{Happening, World};
use crate::conversation::agent::Prompt;
use crate::conversation::pool::{Demand, Pool};
use crate::conversation::{Command, Gate, Input, Outage, Policy, ThreadId, Time, Write};
use crate::runtime::ledger::{Act, Ledger, news};
use crate::slack::api::Failure;
use crate::slack::outbox::plan::{Call, Flight, Landing, Plan};
use crate::slack::rates::Rates;
use crate::store::{Change, Outgoing};

const RETRY_COMMIT: Duration = Duration::from_secs(1);

pub struct Shell {
    threads: BTreeMap<ThreadId, (Ledger, Demand)>,
    pool: Pool,
    plan: Plan,
    rates: Rates,
    plan_wake: Option<Time>,
    gate: Gate,
}

/// The bot died in the middle of something.
struct Crashed;

impl World {
    pub fn start_bot(&mut self) {
        self.runs += 1;
        let (threads, pool, plan, rates) = Default::default();
        self.shell = Some(Shell { threads, pool, plan, rates, plan_wake: None, gate: Gate::CatchingUp });
        self.after(0..2000, Happening::CaughtUp(self.runs));
        for row in self.database.outbox().unwrap() {
            self.enqueue(row, true);
        }
        for thread in self.database.unfinished_threads().unwrap() {
            self.feed(&thread, Input::Tick);
        }
    }

    pub fn crash(&mut self) {
        if self.shell.take().is_some() {
            self.trace(&"the bot is down");
            self.agents.values_mut().for_each(super::agent::Agent::kill);
            self.after(10..15_000, Happening::Start);
        }
    }

    pub fn open_gate(&mut self) {
        self.set_gate(|gate| if gate == Gate::CatchingUp { Gate::Open } else { gate }, &Input::Tick);
    }

    pub fn terminate(&mut self) {
        self.set_gate(|_| Gate::Draining, &Input::Tick);
        self.after(0..8000, Happening::ShutDown(self.runs));
    }

    pub fn shut_down(&mut self) {
        self.set_gate(|_| Gate::Draining, &Input::Shutdown);
        self.after(0..1800, Happening::Exit(self.runs));
    }

    fn set_gate(&mut self, change: impl FnOnce(Gate) -> Gate, input: &Input) {
        let Some(shell) = &mut self.shell else { return };
        shell.gate = change(shell.gate);
        for thread in Vec::from_iter(shell.threads.keys().cloned()) {
            self.feed(&thread, input.clone());
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        let shell = self.shell.as_ref()?;
        shell.threads.values().filter_map(|(ledger, _)| ledger.wake).chain(shell.plan_wake).min()
    }

    pub fn wake_threads(&mut self) {
        let threads = self.shell.iter().flat_map(|shell| &shell.threads);
        let due = threads.filter(|(_, (ledger, _))| ledger.wake.is_some_and(|at| at <= self.now));
        for thread in Vec::from_iter(due.map(|(thread, _)| thread.clone())) {
            self.feed(&thread, Input::Tick);
        }
    }

    fn policy(&self) -> Policy<'_> {
        let gate = self.shell.as_ref().map_or(Gate::Open, |shell| shell.gate);
        Policy {
            configured: Box::leak(Box::default()),
            channel: &self.channel,
            limits: &self.limits,
            abilities: &self.abilities,
            session_status: false,
            gate,
            clocks: Default::default(),
        }
    }

    /// Lends out the thread's ledger. A crash meanwhile loses it.
    fn with_ledger<T>(
        &mut self,
        thread: &ThreadId,
        work: impl FnOnce(&mut Self, &mut Ledger) -> Result<T, Crashed>,
    ) -> Option<T> {
        let (mut ledger, told) = self.shell.as_mut()?.threads.remove(thread).unwrap_or_else(|| {
            let saved = self.database.thread(thread).unwrap().map(|stored| stored.saved).unwrap_or_default();
            let mut ledger = Ledger::new(thread.clone(), saved);
            if ledger.conversation.saved().is_unfinished() {
                ledger.apply(Input::Revived(Outage::Restart), &self.policy(), self.now);
            }
            (ledger, Demand::Nothing)
        });
        let Ok(outcome) = work(self, &mut ledger) else {
            self.crash();
            return None;
        };
        let (shell, demand) = (self.shell.as_mut()?, ledger.conversation.demand());
        let news = if demand == told { Vec::new() } else { shell.pool.update(thread, demand.clone(), &self.limits) };
        if !(ledger.conversation.is_dormant() && ledger.is_saved()) {
            shell.threads.insert(thread.clone(), (ledger, demand));
        }
        for (thread, slot) in news {
            self.after(0..1, Happening::Input(self.runs, thread, Input::Slot(slot)));
        }
        Some(outcome)
    }

    pub fn feed(&mut self, thread: &ThreadId, input: Input) {
        self.with_ledger(thread, |world, ledger| {
            ledger.apply(input, &world.policy(), world.now);
            world.save(ledger)
        });
    }

    /// Says whether the envelope is acknowledged.
    pub fn receive(&mut self, thread: &ThreadId, input: Input) -> bool {
        let acknowledged = self.with_ledger(thread, |world, ledger| {
            let screens = world.sabotage != Some(Sabotage::TakeRepeats);
            let is_repeat = screens && ledger.is_repeat(&input, &world.database).unwrap();
            let Some(input) = news(input, is_repeat) else {
                return world.save(ledger).map(|()| true);
            };
            let tentative = ledger.apply_tentatively(input, &world.policy(), world.now);
            if world.commit(ledger)? {
                return Ok(true);
            }
            if world.sabotage == Some(Sabotage::ActUnsaved) {
                let commands = ledger.take_endings();
                world.act(&ledger.thread, commands);
            }
            let refused = tentative.act != Act::Other;
            ledger.undo(tentative, true);
            world.save(ledger)?;
            Ok(refused || world.sabotage == Some(Sabotage::AcknowledgeUnsaved))
        });
        acknowledged.unwrap_or(false)
    }

    fn save(&mut self, ledger: &mut Ledger) -> Result<(), Crashed> {
        if !self.commit(ledger)? {
            let commands = ledger.take_endings();
            self.act(&ledger.thread, commands);
            ledger.wake = ledger.wake.into_iter().chain([self.now + RETRY_COMMIT]).min();
        }
        Ok(())
    }

    fn commit(&mut self, ledger: &mut Ledger) -> Result<bool, Crashed> {
        while let Some(draft) = ledger.take_draft() {
            let text = draft.text(&Default::default());
            let composed = Input::Composed(Prompt { id: draft.id, text, images: Vec::new() }, Vec::new());
            if self.rng.u8(..4) > 0 {
                ledger.apply(composed, &self.policy(), self.now);
            } else {
                self.after(0..2000, Happening::Input(self.runs, ledger.thread.clone(), composed));
            }
        }
        if let Some(change) = ledger.change(ledger.thread.root, self.now) {
            self.may_crash()?;
            let Ok(applied) = self.database.commit([Change::Thread(Box::new(change.clone()))].iter()) else {
                return Ok(false);
            };
            self.trace(&("commit", &change.records, &change.writes));
            self.witness.committed(&change, self.now);
            self.may_crash()?;
            applied.into_iter().flat_map(|applied| applied.outgoing).for_each(|row| self.enqueue(row, false));
        }
        let (_, commands) = ledger.commit();
        self.act(&ledger.thread, commands);
        Ok(true)
    }

    fn may_crash(&mut self) -> Result<(), Crashed> {
        if self.strikes(1) { Err(Crashed) } else { Ok(()) }
    }

    fn act(&mut self, thread: &ThreadId, commands: Vec<Command>) {
        for command in commands {
            self.trace(&command);
            match command {
                Command::Start(start) => self.start_agent(thread, start),
                Command::Instruct(instruction) => self.send_to_agent(thread, instruction),
                Command::End => self.end_agent(thread),
                Command::Compose(_) | Command::Fetch(..) => {
                    unreachable!("drafts are taken, and nobody asks for a file")
                }
            }
        }
    }

    fn enqueue(&mut self, row: Outgoing, in_doubt: bool) {
        if self.sabotage == Some(Sabotage::KeepPlaceholders) && matches!(*row.write, Write::Remove(_)) {
            return;
        }
        let posted = row.write.post().and_then(|post| self.database.posted(&row.thread, post).unwrap());
        self.shell.as_mut().unwrap().plan.push(row, posted, in_doubt, self.now);
    }

    pub fn send_what_is_due(&mut self) {
        let Some(shell) = &mut self.shell else { return };
        let (flights, wake) = shell.plan.due(&mut shell.rates, self.now);
        shell.plan_wake = wake;
        for flight in flights {
            if self.may_crash().is_err() {
                return self.crash();
            }
            match &flight.call {
                Call::Save(delivery) => {
                    let saved = self.database.commit([Change::Delivery(delivery.clone())].iter());
                    let outcome = saved.map(|_| Landing::Done).map_err(|error| Failure::Other(error.to_string()));
                    self.after(0..2, Happening::Land(self.runs, flight, outcome));
                }
                _ => self.call_slack(flight),
            }
        }
    }

    pub fn land(&mut self, flight: &Flight, outcome: Result<Landing, Failure>) {
        let shell = self.shell.as_mut().unwrap();
        let news = shell.plan.land(flight, outcome, &mut shell.rates, self.now);
        assert_eq!(news, None, "this Slack closes no thread and refuses nothing for good");
    }
}
