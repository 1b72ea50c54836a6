//! Carries out a Stop: pause the goal, interrupt each turn, terminate each command, and look again.
//!
//! Codex does none of these as part of another, and no reply of its proves anything. Only a turn's end confirms an
//! interrupt, and only a later listing confirms that a command is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::asks::Asks;
use super::goal::{Goals, Pauser};
use super::port::{Failure, Listing, Outcome, Port, Purpose};
use super::run::Runs;
use super::work::{Scope, Work};
use crate::conversation::agent::{Event, PauseOutcome, RemainingTasks, StopOrder, StopReport, StopScope};
use crate::conversation::{RunId, SessionId, StopId, TaskId};
use crate::harness::machine::{Effect, count};
use crate::process::Leftovers;

/// How long the interrupts wait for the goal's pause.
const PAUSE_HEAD_START: Duration = Duration::from_millis(750);
/// A goal's next turn can start this long after it was paused.
const GOAL_GAP: Duration = Duration::from_millis(300);
/// Ending a command wakes the turn that waits for it, so commands wait this long for helpers to end.
const HELPER_PATIENCE: Duration = Duration::from_secs(3);
/// The core ends the process when a Stop has taken five seconds.
const BUDGET: Duration = Duration::from_millis(4500);
const LEAST_PATIENCE: Duration = Duration::from_millis(200);
const RETRY_GAP: Duration = Duration::from_millis(400);
/// Enough to end what a first listing shows, and what began in the meantime.
const MOST_LISTINGS: u8 = 4;

/// Our own number for a Stop, since those of the guard have no order.
pub type Key = StopId;

pub enum Call {
    Interrupt(Aim),
    Terminate(TaskId),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Aim {
    thread: SessionId,
    turn: RunId,
    /// Until `turn/started`, Codex refuses to interrupt a turn by its id.
    started: bool,
}

/// What Codex said to an interrupt or a termination.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Said {
    Nothing,
    Yes,
    No(Instant),
}

pub struct Parts<'a> {
    pub port: &'a mut Port,
    pub runs: &'a Runs,
    pub goals: &'a mut Goals,
    pub work: &'a mut Work,
    pub asks: &'a mut Asks,
}

pub struct Stops {
    launched: Instant,
    last_key: u32,
    active: BTreeMap<Key, Stop>,
    /// What the last Stop of a run was aimed at. Until new work is asked for, whatever starts there is ended too.
    guarded: Option<Guard>,
}

struct Guard {
    scope: Scope,
    /// What was last found there, and so has had its Stop.
    known: BTreeSet<String>,
}

struct Stop {
    /// `None` for one of the guard's, of which nobody waits to hear.
    order: Option<StopId>,
    scope: Scope,
    began: Instant,
    pause: Pause,
    interrupts: BTreeMap<Aim, Said>,
    terminations: BTreeMap<TaskId, Said>,
    /// The threads in which a command was terminated.
    touched: BTreeSet<SessionId>,
    /// Something has happened since the last listing.
    stale: bool,
    listings: u8,
    /// Why the last listing was incomplete.
    blind: Option<Failure>,
    strays: Hunt,
}

enum Pause {
    Pending,
    /// With the time until which a turn of the goal may still start.
    Done(Instant),
}

enum Hunt {
    NotYet,
    Until(Instant),
    Ended(u32),
    /// Stray processes cannot be told from those of other work.
    Unsafe,
    Failed,
}

impl Stops {
    pub fn new(launched: Instant) -> Self {
        Self { launched, last_key: 0, active: BTreeMap::new(), guarded: None }
    }

    pub fn order(&mut self, port: &mut Port, goals: &mut Goals, work: &Work, order: StopOrder) {
        let scope = match order.scope {
            StopScope::Tasks(tasks) => Scope::Only(work.select(&tasks, false)),
            StopScope::Run { spare } => {
                self.stand_down();
                Scope::AllBut(work.select(&spare, true))
            }
        };
        self.begin(port, goals, Some(order.id), scope);
    }

    pub fn stand_down(&mut self) {
        self.guarded = None;
        self.active.retain(|_, stop| stop.order.is_some());
    }

    pub fn is_ending_the_run(&self) -> bool {
        self.active.values().any(Stop::ends_the_run)
    }

    pub fn replied(&mut self, port: &Port, key: Key, call: Call, outcome: Outcome) {
        let Some(stop) = self.active.get_mut(&key) else { return };
        let said = match outcome {
            Err(Failure::Silence) => Said::Nothing,
            Ok(reply) if reply["terminated"] != false => Said::Yes,
            _ => Said::No(port.now),
        };
        match call {
            Call::Interrupt(aim) => stop.interrupts.insert(aim, said),
            Call::Terminate(task) => stop.terminations.insert(task, said),
        };
    }

    pub fn listed(&mut self, key: Key, outcome: Outcome<()>) {
        if let (Some(stop), Err(failure)) = (self.active.get_mut(&key), outcome) {
            stop.blind = Some(failure);
        }
    }

    pub fn strays_ended(&mut self, key: Key, count: Option<u32>) {
        if let Some(stop) = self.active.get_mut(&key) {
            stop.strays = count.map_or(Hunt::Failed, Hunt::Ended);
        }
    }

    pub fn advance(&mut self, parts: &mut Parts<'_>) {
        if let Some(guard) = self.guarded.take_if(|guard| !alive(parts.work, &guard.scope).is_subset(&guard.known)) {
            self.begin(parts.port, parts.goals, None, guard.scope);
        }
        self.active.retain(|&key, stop| {
            let Some(sweep) = stop.advance(key, parts, self.launched) else { return true };
            parts.work.publish(parts.port);
            if let Some(order) = stop.order {
                parts.port.emit(Event::StopDone(order, sweep));
            }
            if stop.ends_the_run() {
                self.guarded = Some(Guard { scope: stop.scope.clone(), known: alive(parts.work, &stop.scope) });
            }
            false
        });
    }

    fn begin(&mut self, port: &mut Port, goals: &mut Goals, order: Option<StopId>, scope: Scope) {
        let pause = match scope {
            Scope::AllBut(_) => {
                goals.pause(port, if order.is_some() { Pauser::Stop } else { Pauser::Resume });
                Pause::Pending
            }
            Scope::Only(_) => Pause::Done(port.now),
        };
        self.last_key += 1;
        let stop = Stop {
            order,
            scope,
            began: port.now,
            pause,
            interrupts: BTreeMap::new(),
            terminations: BTreeMap::new(),
            touched: BTreeSet::new(),
            stale: true,
            listings: 0,
            blind: None,
            strays: Hunt::NotYet,
        };
        self.active.insert(StopId(self.last_key), stop);
    }
}

fn alive(work: &Work, scope: &Scope) -> BTreeSet<String> {
    let turns = work.running().filter(|(thread, _)| work.covers(scope, thread)).map(|(_, turn)| turn.to_string());
    turns.chain(work.commands_in(scope).map(|command| command.id.to_string())).collect()
}

impl Stop {
    fn ends_the_run(&self) -> bool {
        matches!(self.scope, Scope::AllBut(_))
    }

    /// Returns what was ended, once there is no more to do.
    fn advance(&mut self, key: Key, parts: &mut Parts<'_>, launched: Instant) -> Option<StopReport> {
        self.hear_of_pause(parts);
        if matches!(self.pause, Pause::Pending) && !parts.port.reached(self.began + PAUSE_HEAD_START) {
            return None;
        }
        self.interrupt(key, parts);
        parts.asks.cancel(parts.port, |thread| parts.work.covers(&self.scope, thread));
        let done = self.turns_are_over(parts)
            && self.end_commands(key, parts)
            && self.end_strays(key, parts, launched)
            && matches!(self.pause, Pause::Done(_));
        done.then(|| self.sweep(parts))
    }

    fn hear_of_pause(&mut self, Parts { port, goals, .. }: &mut Parts<'_>) {
        if matches!(self.pause, Pause::Pending)
            && let Some(outcome) = goals.take_pause_outcome()
        {
            let had_goal = !matches!(outcome, PauseOutcome::NoActiveGoal | PauseOutcome::Unsupported);
            self.pause = Pause::Done(if had_goal { (port.now + GOAL_GAP).min(self.began + BUDGET) } else { port.now });
            if self.order.is_some() {
                port.emit(Event::GoalPause(outcome));
            }
        }
    }

    fn aims(&self, Parts { port, runs, work, .. }: &Parts<'_>) -> Vec<Aim> {
        let running = work.running().filter(|(thread, _)| work.covers(&self.scope, thread));
        let promised = runs.promised().filter(|_| self.ends_the_run() && runs.live().is_none());
        let promised = promised.map(|turn| Aim { thread: port.main.clone(), turn: turn.clone(), started: false });
        let running = running.map(|(thread, turn)| Aim { thread: thread.clone(), turn: turn.clone(), started: true });
        let mut aims: Vec<_> = running.chain(promised).collect();
        // A parent goes first, or it would act on its helper's end.
        aims.sort_by_key(|aim| work.depth(&aim.thread));
        aims
    }

    fn interrupt(&mut self, key: Key, parts: &mut Parts<'_>) {
        for aim in self.aims(parts) {
            let due = match self.interrupts.get(&aim) {
                None => true,
                Some(&Said::No(at)) => {
                    at + RETRY_GAP < self.began + HELPER_PATIENCE && parts.port.reached(at + RETRY_GAP)
                }
                Some(_) => false,
            };
            if due {
                // A blank id means whatever runs, and nothing newer can: no prompt follows a Stop that is under way.
                let params =
                    json!({"threadId": aim.thread, "turnId": if aim.started { aim.turn.as_str() } else { "" }});
                self.interrupts.insert(aim.clone(), Said::Nothing);
                self.stale = true;
                parts.port.call("turn/interrupt", params, Purpose::Stop(key, Call::Interrupt(aim)), BUDGET);
            }
        }
    }

    /// The run and its prompts are awaited without limit: if they never end, the core ends the process.
    fn turns_are_over(&self, parts: &mut Parts<'_>) -> bool {
        let aims = self.aims(parts);
        let Parts { port, runs, work, .. } = parts;
        let main_was_running = self.interrupts.keys().any(|aim| aim.thread == port.main);
        let helpers_due = self.began + HELPER_PATIENCE;
        (!self.ends_the_run() || runs.is_at_rest())
            && (aims.is_empty() || port.reached(helpers_due))
            && work.starting_until(&self.scope).is_none_or(|until| port.reached(until.min(helpers_due)))
            && match self.pause {
                Pause::Done(until) => main_was_running || port.reached(until),
                Pause::Pending => true,
            }
    }

    fn end_commands(&mut self, key: Key, Parts { port, work, .. }: &mut Parts<'_>) -> bool {
        let waiting = port.awaits(|purpose| match *purpose {
            Purpose::List(Listing { stop, .. }) => stop == Some(key),
            Purpose::Stop(stop, Call::Terminate(_)) => stop == key,
            _ => false,
        });
        if waiting {
            return false;
        }
        // Half of what is left, so that the calls after a silent one still get their turn.
        let patience = (self.time_left(port) / 2).max(LEAST_PATIENCE);
        let was_stale = std::mem::take(&mut self.stale);
        if was_stale && self.listings < MOST_LISTINGS && !self.is_unlisted() {
            let threads = self.threads(port, work);
            if !threads.is_empty() {
                self.listings += 1;
                self.blind = None;
                threads.into_iter().for_each(|thread| Work::list(port, thread, Some(key), patience));
                return false;
            }
        }
        for command in work.commands_in(&self.scope) {
            if let Some(process) = command.process.as_ref().filter(|_| !self.is_unlisted())
                && !self.terminations.contains_key(&command.id)
            {
                self.terminations.insert(command.id.clone(), Said::Nothing);
                self.touched.insert(command.thread.clone());
                self.stale = true;
                let params = json!({"threadId": command.thread, "processId": process});
                let purpose = Purpose::Stop(key, Call::Terminate(command.id.clone()));
                port.call("thread/backgroundTerminals/terminate", params, purpose, patience);
            }
        }
        !self.stale
    }

    /// The threads that may have commands to end.
    fn threads(&self, port: &Port, work: &Work) -> BTreeSet<SessionId> {
        let interrupted = self.interrupts.keys().map(|aim| &aim.thread);
        let owners = work.commands_in(&self.scope).map(|command| &command.thread);
        let main = self.ends_the_run().then_some(&port.main);
        interrupted.chain(owners).chain(&self.touched).chain(main).cloned().collect()
    }

    /// Outside its sandbox, Codex loses track of a command's children that start a session of their own.
    fn end_strays(&mut self, key: Key, Parts { port, work, .. }: &mut Parts<'_>, launched: Instant) -> bool {
        if matches!(self.strays, Hunt::NotYet) {
            // Nothing says whose a stray is, so it is taken only if no other work can have left it.
            let since = match &self.scope {
                _ if work.has_more_than(&self.scope) => None,
                Scope::AllBut(spared) if spared.since.is_none() => Some(launched),
                Scope::AllBut(_) => None,
                Scope::Only(aimed) => {
                    aimed.since.filter(|&since| work.since(&port.main).is_none_or(|turn| turn <= since))
                }
            };
            self.strays = since.map_or(Hunt::Unsafe, |since| {
                let which = if self.is_unlisted() { Leftovers::Detached } else { Leftovers::Orphans };
                // A command's process is a little older than our news of it.
                let age = port.now - since + Duration::from_millis(900);
                port.effects.push(Effect::EndStrays(key, vec![(which, age)]));
                Hunt::Until(port.now + self.time_left(port).max(LEAST_PATIENCE))
            });
        }
        !matches!(self.strays, Hunt::Until(until) if !port.reached(until))
    }

    fn sweep(&self, parts: &mut Parts<'_>) -> StopReport {
        let turns = self.aims(parts);
        let Parts { port, work, .. } = parts;
        let strays = if let Hunt::Ended(count) = self.strays { Some(count) } else { None };
        if self.is_unlisted() && strays.is_some() {
            work.forget_commands(&self.scope);
        }
        let commands: Vec<_> = work.commands_in(&self.scope).map(|command| &command.id).collect();
        let unanswered = turns.iter().any(|aim| self.interrupts.get(aim) == Some(&Said::Nothing))
            || commands.iter().any(|&id| self.terminations.get(id) == Some(&Said::Nothing));
        let unseen =
            (self.blind.is_some() && !self.is_unlisted()) || matches!(self.strays, Hunt::Failed | Hunt::Until(_));
        let remains = match (unanswered || unseen, turns.is_empty() && commands.is_empty()) {
            (true, _) => RemainingTasks::Unknown,
            (false, false) => RemainingTasks::StillRunning,
            (false, true) => RemainingTasks::Nothing,
        };
        // A "no" means that it had ended by itself.
        let by_us = |said: &Said| !matches!(said, Said::No(_));
        let helpers =
            self.interrupts.iter().filter(|(aim, said)| aim.thread != port.main && !turns.contains(aim) && by_us(said));
        let terminated = self.terminations.iter().filter(|(id, said)| !commands.contains(id) && by_us(said));
        StopReport {
            // A stray is most likely what is left of a command that was counted.
            commands: count(terminated).max(strays.unwrap_or(0)),
            helpers: count(helpers),
            remains,
            unlisted: self.is_unlisted(),
        }
    }

    fn is_unlisted(&self) -> bool {
        matches!(self.blind, Some(Failure::Unsupported))
    }

    fn time_left(&self, port: &Port) -> Duration {
        (self.began + BUDGET).saturating_duration_since(port.now)
    }
}
