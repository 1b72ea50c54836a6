//! A Stop: interrupt, see the run end, then end what is left running.

use std::time::Duration;

use super::{Effect, Process, Session};
use crate::conversation::Time;
use crate::conversation::agent::{Event, RemainingTasks, RunEnd, StopOrder, StopReport, StopScope, TaskKind};
use crate::harness::terminal::keyboard::Press;
use crate::harness::terminal::patterns::Look;
use crate::harness::terminal::screen::ROWS;
use crate::process::Leftovers;

/// A program can miss the keys as a turn starts. Two Escs in quick succession mean something else.
const INTERRUPT_AGAIN: Duration = Duration::from_millis(1500);
/// How long the program must look ready before that confirms the Stop.
const CALM: Duration = Duration::from_millis(300);
/// The same, while the journal may yet say that the run had an answer.
const CALM_WITH_JOURNAL: Duration = Duration::from_secs(1);

pub struct Stopping {
    order: StopOrder,
    interrupted: Option<Time>,
    /// When the run began that it found open.
    run_opened: Option<Time>,
    /// The driver is ending processes.
    sweeping: bool,
}

impl Session {
    pub(super) fn order_stop(&mut self, order: StopOrder) {
        if let StopScope::Tasks(ids) = &order.scope {
            let listed = &self.process.tasks.listed;
            let aimed_at = listed.iter().filter(|task| ids.contains(&task.id)).count();
            // No key ends one task, and nothing tells its processes from those of other work.
            if aimed_at == 0 || aimed_at < listed.len() || self.run.is_some() || self.prompt.is_some() {
                let remains = if aimed_at == 0 { RemainingTasks::Nothing } else { RemainingTasks::StillRunning };
                return self.emit(Event::StopDone(order.id, StopReport { remains, ..StopReport::default() }));
            }
        } else {
            self.withdraw_prompt();
            self.close_ask();
            if (self.run.is_some() || self.is_submitted()) && !self.process.keyboard.is_empty() {
                self.process.keyboard.abandon();
                if !self.profile.patterns().basic.prose {
                    // A REPL may be in the middle of a block.
                    self.process.keyboard.push([Press::clear()]);
                }
            }
        }
        self.stops.push_back(Stopping { order, interrupted: None, run_opened: None, sweeping: false });
    }

    pub(super) fn watch_stop(&mut self) {
        if self.stops.front().is_none_or(|stop| stop.sweeping) || self.is_submitted() {
            return;
        }
        if self.run.is_some() {
            self.interrupt();
        }
        if self.run.is_none() {
            self.sweep();
        }
    }

    fn interrupt(&mut self) {
        let looks_over = self.verdict().is_some();
        let (Some(stop), Some(run)) = (self.stops.front_mut(), &self.run) else { return };
        let (Process { sight, keyboard, .. }, clock) = (&mut self.process, &mut self.clock);
        let patterns = &self.profile.patterns().basic;
        stop.run_opened = Some(run.opened);
        // With no pattern for it, a busy agent may look just like an idle one.
        let may_be_busy = patterns.prose && patterns.busy.is_none() && stop.interrupted.is_none();
        if sight.look != Look::Ready || may_be_busy {
            if keyboard.is_empty() && stop.interrupted.is_none_or(|at| clock.passed(INTERRUPT_AGAIN, at)) {
                stop.interrupted = Some(clock.now);
                keyboard.push_urgent(patterns.interrupt_keys.iter().map(Press::key));
            }
        } else if looks_over
            && stop.interrupted.is_none_or(|at| sight.changed.max(sight.since) > at)
            && clock.passed(
                if run.journaled { CALM_WITH_JOURNAL } else { CALM },
                sight.since.max(stop.interrupted.unwrap_or_default()),
            )
        {
            // A run that needed no interrupt keeps its outcome.
            let untouched = stop.interrupted.is_none();
            let end = self.verdict().filter(|_| untouched).map_or(RunEnd::Interrupted, |verdict| verdict.end);
            self.end_run(end);
        }
    }

    fn sweep(&mut self) {
        let Some(stop) = self.stops.front_mut() else { return };
        let (process, now) = (&mut self.process, self.clock.now);
        let listed = &process.tasks.listed;
        let spares =
            matches!(&stop.order.scope, StopScope::Run { spare } if listed.iter().any(|task| spare.contains(&task.id)));
        // Helpers live inside the program, and it would answer the death of a background command with a new run.
        let has_tasks = !listed.is_empty() || !process.screen.status().tasks.is_empty();
        if !spares && (process.tasks.delegated || self.profile.wakes() && has_tasks) {
            stop.sweeping = true;
            return self.effects.push(Effect::Restart);
        }
        if stop.interrupted.is_some() && self.profile.restores_prompt() {
            if process.sight.look != Look::Ready || !self.clock.passed(CALM, process.sight.since) {
                return;
            }
            process.keyboard.push([Press::clear()]);
        }
        stop.sweeping = true;
        match if spares { stop.run_opened } else { process.first_ready } {
            Some(since) => {
                // An agent gives each command a session of its own. A REPL's commands are plain children.
                let which = if self.profile.patterns().signals { Leftovers::Detached } else { Leftovers::All };
                self.effects.push(Effect::EndStrays(which, now.since(since)));
            }
            None => self.swept(StopReport::default()),
        }
    }

    /// How many commands were ended, or `None` if nothing is known.
    pub fn strays_ended(&mut self, commands: Option<u32>, now: Time) {
        self.swept(match commands {
            Some(commands) => StopReport { commands, ..StopReport::default() },
            None => StopReport { remains: RemainingTasks::Unknown, ..StopReport::default() },
        });
        self.tick(now);
    }

    /// The program has been ended for an [`Effect::Restart`], with everything that it started if `confirmed`.
    pub fn restarted(&mut self, confirmed: bool, now: Time) {
        let tasks = &self.process.tasks;
        let count = |kind| tasks.listed.iter().filter(|task| task.kind == kind).count() as u32;
        let unlisted = self.process.screen.status().tasks.len().saturating_sub(tasks.listed.len()) as u32;
        let sweep = StopReport {
            commands: count(TaskKind::Command).max(tasks.counted) + unlisted,
            helpers: count(TaskKind::Helper),
            remains: if confirmed { RemainingTasks::Nothing } else { RemainingTasks::Unknown },
            unlisted: false,
        };
        self.list_tasks(Vec::new());
        self.close_ask();
        self.process = Process::new(ROWS);
        self.swept(sweep);
        self.tick(now);
    }

    fn swept(&mut self, sweep: StopReport) {
        if let Some(stop) = self.stops.pop_front() {
            self.emit(Event::StopDone(stop.order.id, sweep));
        }
        // The next Stop, or a prompt that waited for this one, goes on at once.
        self.clock.passed(Duration::from_millis(1), self.clock.now);
    }
}
