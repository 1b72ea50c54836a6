//! A Stop: interrupt, see the run end, then end what is left running.

use std::time::Duration;

use tokio::time::Instant;

use super::{ProgramState, TerminalClient, TerminalOut};
use crate::conversation::TaskId;
use crate::conversation::agent::{Event, RemainingTasks, RunEnd, StopOrder, StopReport, StopScope, TaskKind};
use crate::harness::machine::{LeftoverSearch, MachineEffect};
use crate::harness::terminal::connection::ToTerminal;
use crate::harness::terminal::keyboard::KeyPress;
use crate::harness::terminal::patterns::Appearance;
use crate::harness::terminal::screen::ROWS;
use crate::harness::translate::count;
use crate::process::Leftovers;

/// How soon the interrupt is repeated. A program can miss it as a run starts, but two quick Escs mean something else.
const INTERRUPT_AGAIN_AFTER: Duration = Duration::from_millis(1500);
/// How long the program must look ready before that confirms the Stop.
const READY_STEADY: Duration = Duration::from_millis(300);
/// The same, while the journal may yet say that the run had an answer.
const READY_STEADY_WITH_JOURNAL: Duration = Duration::from_secs(1);

/// A Stop that is under way, or waits for an earlier one.
pub struct TerminalStop {
    order: StopOrder,
    /// When the interrupt was last pressed.
    interrupted_at: Option<Instant>,
    /// When the run began that the Stop found open.
    run_opened_at: Option<Instant>,
    phase: TerminalStopPhase,
}

/// What a Stop is doing.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TerminalStopPhase {
    EndingRun,
    EndingLeftovers,
    /// The program is being ended with all its tasks, and is then started again.
    Restarting,
}

impl TerminalClient {
    pub(super) fn begin_stop(&mut self, order: StopOrder, out: &mut TerminalOut) {
        match &order.scope {
            StopScope::Run { .. } => self.abandon_input(out),
            StopScope::Tasks(ids) => {
                if let Some(remains) = self.outcome_without_acting(ids) {
                    return out.emit(Event::StopDone(order.id, StopReport { remains, ..StopReport::default() }));
                }
            }
        }
        let phase = TerminalStopPhase::EndingRun;
        self.stops.push_back(TerminalStop { order, interrupted_at: None, run_opened_at: None, phase });
    }

    /// What remains of these tasks if a Stop can do nothing about them. Returns `None` if it can end them.
    ///
    /// No key ends one task, and nothing tells its processes from those of other work. So tasks can be ended only if
    /// they are all the work there is.
    fn outcome_without_acting(&self, ids: &[TaskId]) -> Option<RemainingTasks> {
        let listed = &self.program.tasks.listed;
        let targets = listed.iter().filter(|task| ids.contains(&task.id)).count();
        if targets == 0 {
            Some(RemainingTasks::Nothing)
        } else if targets < listed.len() || self.run.is_some() || self.prompt.is_some() {
            Some(RemainingTasks::StillRunning)
        } else {
            None
        }
    }

    /// Drops the prompt, the ask and the keys that have not reached the program yet.
    fn abandon_input(&mut self, out: &mut TerminalOut) {
        self.withdraw_prompt(out);
        self.close_ask(out);
        if (self.run.is_some() || self.has_submitted_prompt()) && !self.program.keyboard.is_empty() {
            self.program.keyboard.discard_all();
            if !self.profile.patterns().basic.prose {
                // A REPL may be in the middle of a block.
                self.program.keyboard.push([KeyPress::clear()]);
            }
        }
    }

    pub(super) fn watch_stop(&mut self, out: &mut TerminalOut) {
        // A prompt that has been submitted is about to start a run, which the Stop must end.
        if self.stop_phase() != Some(TerminalStopPhase::EndingRun) || self.has_submitted_prompt() {
            return;
        }
        if self.run.is_some() {
            self.interrupt(out);
        }
        if self.run.is_none() {
            self.end_other_work(out);
        }
    }

    pub(super) fn is_restarting(&self) -> bool {
        self.stop_phase() == Some(TerminalStopPhase::Restarting)
    }

    fn stop_phase(&self) -> Option<TerminalStopPhase> {
        self.stops.front().map(|stop| stop.phase)
    }

    /// Presses the interrupt while the program is busy, and ends the run once it has stopped.
    fn interrupt(&mut self, out: &mut TerminalOut) {
        let verdict = self.verdict(&mut out.clock);
        let (Some(stop), Some(run)) = (self.stops.front_mut(), &self.run) else { return };
        let ProgramState { reading, keyboard, .. } = &mut self.program;
        let basic = &self.profile.patterns().basic;
        stop.run_opened_at = Some(run.opened_at);
        // With no pattern for it, a busy agent may look just like an idle one.
        let may_be_busy = basic.prose && basic.busy.is_none() && stop.interrupted_at.is_none();
        if reading.appearance != Appearance::Ready || may_be_busy {
            if keyboard.is_empty() && stop.interrupted_at.is_none_or(|at| out.clock.passed(INTERRUPT_AGAIN_AFTER, at)) {
                stop.interrupted_at = Some(out.now());
                keyboard.push_urgent(basic.interrupt_keys.iter().map(KeyPress::key));
            }
            return;
        }

        let Some(verdict) = verdict else { return };
        let steady = if run.is_in_journal { READY_STEADY_WITH_JOURNAL } else { READY_STEADY };
        match stop.interrupted_at {
            // A run that needed no interrupt keeps its outcome.
            None => {
                if out.clock.passed(steady, reading.appearance_since) {
                    self.end_run(verdict.end, out);
                }
            }
            Some(at) => {
                let has_reacted = reading.changed_at.max(reading.appearance_since) > at;
                if has_reacted && out.clock.passed(steady, reading.appearance_since.max(at)) {
                    self.end_run(RunEnd::Interrupted, out);
                }
            }
        }
    }

    /// Ends what still runs after the run: by a restart if need be, and else process by process.
    fn end_other_work(&mut self, out: &mut TerminalOut) {
        let Some(stop) = self.stops.front_mut() else { return };
        let program = &mut self.program;
        let listed = &program.tasks.listed;
        let spares_tasks = match &stop.order.scope {
            StopScope::Run { spare } => listed.iter().any(|task| spare.contains(&task.id)),
            StopScope::Tasks(_) => false,
        };
        // Helpers live inside the program, and it would answer the death of a background command with a new run.
        let has_tasks = !listed.is_empty() || !program.screen.status().tasks.is_empty();
        let needs_restart = program.tasks.has_started_helper || (has_tasks && self.profile.wakes_when_task_ends());
        if needs_restart && !spares_tasks {
            stop.phase = TerminalStopPhase::Restarting;
            return out.send(ToTerminal::End);
        }
        if stop.interrupted_at.is_some() && self.profile.restores_prompt() {
            let reading = &program.reading;
            if reading.appearance != Appearance::Ready || !out.clock.passed(READY_STEADY, reading.appearance_since) {
                return;
            }
            program.keyboard.push([KeyPress::clear()]);
        }

        stop.phase = TerminalStopPhase::EndingLeftovers;
        let since = if spares_tasks { stop.run_opened_at } else { program.first_ready_at };
        let Some(since) = since else { return self.finish_stop(StopReport::default(), out) };
        // An agent gives each command a process session of its own. A REPL's commands are plain children.
        let which = if self.profile.patterns().reports_status { Leftovers::Detached } else { Leftovers::All };
        let search = LeftoverSearch { which, max_age: out.now() - since };
        out.push(MachineEffect::EndLeftovers(stop.order.id, vec![search]));
    }

    /// Finishes the Stop. `commands` is how many were ended, or `None` if nothing is known.
    pub(super) fn on_leftovers_ended(&mut self, commands: Option<u32>, out: &mut TerminalOut) {
        let report = match commands {
            Some(commands) => StopReport { commands, ..StopReport::default() },
            None => StopReport { remains: RemainingTasks::Unknown, ..StopReport::default() },
        };
        self.finish_stop(report, out);
    }

    /// Starts the program again after a Stop has ended it, with everything that it started if `is_confirmed`.
    pub(super) fn restart(&mut self, is_confirmed: bool, out: &mut TerminalOut) {
        let tasks = &self.program.tasks;
        let listed = |kind| count(tasks.listed.iter().filter(|task| task.kind == kind));
        let only_in_status = count(self.program.screen.status().tasks.iter().skip(tasks.listed.len()));
        let report = StopReport {
            commands: listed(TaskKind::Command).max(tasks.commands_on_screen) + only_in_status,
            helpers: listed(TaskKind::Helper),
            remains: if is_confirmed { RemainingTasks::Nothing } else { RemainingTasks::Unknown },
            unlisted: false,
        };
        self.list_tasks(Vec::new(), out);
        self.close_ask(out);
        self.program = ProgramState::new(ROWS, out.now());
        self.finish_stop(report, out);
        self.start_program(out);
    }

    fn finish_stop(&mut self, report: StopReport, out: &mut TerminalOut) {
        if let Some(stop) = self.stops.pop_front() {
            out.emit(Event::StopDone(stop.order.id, report));
        }
        // The next Stop, or a prompt that waited for this one, goes on at once.
        out.clock.wake_in(Duration::from_millis(1));
    }
}
