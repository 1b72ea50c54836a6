//! A Stop: interrupt, stop each task that is left, see them gone, and end the processes that the agent lost track of.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::run::{CurrentRun, UnpromptedRuns};
use super::{ClaudeClient, ControlPurpose};
use crate::conversation::StopId;
use crate::conversation::agent::{Event, RemainingTasks, StopOrder, StopReport, StopScope, TaskKind};
use crate::harness::claude::tasks::{ClaudeTasks, MAX_TRACKED};
use crate::harness::claude::wire::{ControlReply, SessionState};
use crate::harness::machine::{LeftoverSearch, MachineEffect, Out};
use crate::process::Leftovers;

/// How long a task may take to be reported as stopped. This fits in the time that the core gives a whole Stop.
const TASK_TIMEOUT: Duration = Duration::from_secs(3);
/// How long to wait for two things that nothing announces. One is the end of a command that was too young to be a
/// task. The other is that no run follows a stopped helper's end, while spared helpers keep the agent busy.
const SETTLE: Duration = Duration::from_millis(750);
/// An age that no process reaches.
const ANY_AGE: Duration = Duration::from_hours(24 * 365);

/// A Stop that is under way.
pub struct ClaudeStop {
    id: StopId,
    targets: ClaudeStopTargets,
    /// What was running when the Stop came, and then what is known of its end.
    report: StopReport,
    /// The names of the tasks that have been told to stop.
    told_to_stop: Vec<String>,
    /// The names of the targets that are commands, ended or not.
    commands: Vec<String>,
    /// One of the targets is a command that is not a task yet.
    has_unnamed_command: bool,
    /// When to stop waiting for tasks to end.
    task_deadline: Instant,
    phase: ClaudeStopPhase,
}

/// What a Stop ends. Each list has the names of the tasks that the order names, and of their descendants.
enum ClaudeStopTargets {
    /// The run, and every task but these.
    AllBut(Vec<String>),
    Only(Vec<String>),
}

/// What a Stop waits for.
#[derive(Clone, Copy, PartialEq)]
enum ClaudeStopPhase {
    /// The interrupt's reply, the run's end and each prompt's fate. The core decides how long that may take.
    Interrupting,
    /// The report that each task has ended.
    StoppingTasks,
    /// The end of [`SETTLE`].
    Settling {
        until: Instant,
    },
    /// The end of the stopped commands' processes. A task is reported as stopped before they have ended, and they are
    /// known only by the file that they write to.
    EndingWriters,
    /// The end of the processes that the agent lost track of.
    EndingLeftovers,
    Done,
}

impl ClaudeStop {
    fn ends_run(&self) -> bool {
        matches!(self.targets, ClaudeStopTargets::AllBut(_))
    }

    /// Whether the Stop ends the task with this name or, for `None`, the main agent's run.
    fn is_target(&self, task: Option<&str>) -> bool {
        let is_among = |names: &[String]| names.iter().any(|name| Some(name.as_str()) == task);
        match &self.targets {
            ClaudeStopTargets::AllBut(spared) => !is_among(spared),
            ClaudeStopTargets::Only(chosen) => is_among(chosen),
        }
    }

    /// Whether any work is to go on after the Stop.
    fn spares_work(&self, tasks: &ClaudeTasks) -> bool {
        !self.ends_run() || tasks.all().iter().any(|live| !self.is_target(Some(&live.name)))
    }

    fn note_commands(&mut self, tasks: &ClaudeTasks) {
        for live in tasks.all().iter().filter(|live| live.task.kind == TaskKind::Command) {
            let is_new = self.is_target(Some(&live.name)) && !self.commands.contains(&live.name);
            if is_new && self.commands.len() < MAX_TRACKED {
                self.commands.push(live.name.clone());
            }
        }
    }

    /// Notes that a check failed, unless something is already known to run still.
    fn note_failed_check(&mut self) {
        if self.report.remains == RemainingTasks::Nothing {
            self.report.remains = RemainingTasks::Unknown;
        }
    }
}

impl ClaudeClient {
    pub(super) fn begin_stop(&mut self, order: StopOrder, out: &mut Out) {
        let targets = match &order.scope {
            StopScope::Run { spare } => ClaudeStopTargets::AllBut(self.tasks.with_descendants(spare)),
            StopScope::Tasks(chosen) => ClaudeStopTargets::Only(self.tasks.with_descendants(chosen)),
        };
        let mut stop = ClaudeStop {
            id: order.id,
            targets,
            report: StopReport::default(),
            told_to_stop: Vec::new(),
            commands: Vec::new(),
            has_unnamed_command: false,
            task_deadline: out.now() + TASK_TIMEOUT,
            phase: ClaudeStopPhase::Interrupting,
        };
        stop.report = self.tasks.count_running(|task| stop.is_target(task));
        stop.note_commands(&self.tasks);
        stop.has_unnamed_command = stop.report.commands as usize > stop.commands.len();
        let ends_run = stop.ends_run();
        self.stops.push(stop);
        if ends_run {
            self.unprompted_runs = UnpromptedRuns::Suppressed;
            self.end_idle_run(out);
            self.interrupt(out);
            self.deny_asks(|_| true, out);
        }
    }

    /// Whether a Stop under way ends the task with this name or, for `None`, the main agent's run.
    pub(super) fn is_stopping(&self, task: Option<&str>) -> bool {
        self.stops.iter().any(|stop| stop.is_target(task))
    }

    /// Interrupts the run.
    ///
    /// An interrupt ends background helpers too, and unlike `stop_task` it does not wake the agent. So it spares them
    /// only if it must.
    pub(super) fn interrupt(&mut self, out: &mut Out) {
        // Without `cancel_queued`, an interrupt misses a prompt that was just sent, and queued ones run at once.
        let mut request = json!({"subtype": "interrupt", "cancel_queued": true});
        let is_spared = |name: &str| self.stops.iter().any(|stop| stop.ends_run() && !stop.is_target(Some(name)));
        if self.tasks.all().iter().any(|live| live.task.kind == TaskKind::Helper && is_spared(&live.name)) {
            request["spare_background_tasks"] = true.into();
        }
        self.send_control(request, ControlPurpose::Interrupt, out);
    }

    pub(super) fn on_interrupt_answered(&mut self, response: &ControlReply, out: &mut Out) {
        for id in response.cancelled.texts() {
            self.on_prompt_dropped(id, out);
        }
        if self.unprompted_runs == UnpromptedRuns::Shown {
            return;
        }
        // Some versions ignore `cancel_queued`. If this withdrawal is too late as well, the run's start is interrupted.
        for prompt in self.unreceived.clone() {
            if response.still_queued.texts().any(|id| id == prompt.as_str()) {
                let request = json!({"subtype": "cancel_async_message", "message_uuid": prompt});
                self.send_control(request, ControlPurpose::WithdrawPrompt, out);
            }
        }
    }

    pub(super) fn on_writers_ended(&mut self, id: StopId, remains: RemainingTasks, out: &mut Out) {
        let Some(mut stop) = self.take_stop(id) else { return };
        match remains {
            RemainingTasks::Nothing => {}
            RemainingTasks::StillRunning => stop.report.remains = RemainingTasks::StillRunning,
            RemainingTasks::Unknown => stop.note_failed_check(),
        }
        stop.phase = self.end_leftovers(&stop, out);
        self.keep_or_report(stop, out);
    }

    pub(super) fn on_leftovers_ended(&mut self, id: StopId, count: Option<u32>, out: &mut Out) {
        let Some(mut stop) = self.take_stop(id) else { return };
        match count {
            // A command that is slow to die is among the leftovers too, and must not count twice.
            Some(count) => stop.report.commands = stop.report.commands.max(count),
            None => stop.note_failed_check(),
        }
        // The end of a spared task may wake the agent, and its answer is wanted.
        if stop.spares_work(&self.tasks) {
            self.unprompted_runs = UnpromptedRuns::Shown;
        }
        self.report_stop(&stop, out);
    }

    /// Takes each Stop as far as it can go now.
    pub(super) fn advance_stops(&mut self, out: &mut Out) {
        for mut stop in std::mem::take(&mut self.stops) {
            if !matches!(stop.phase, ClaudeStopPhase::EndingWriters | ClaudeStopPhase::EndingLeftovers) {
                stop.phase = self.advance_stop(&mut stop, out);
            }
            self.keep_or_report(stop, out);
        }
    }

    /// Does what is due for a Stop that waits for the agent, and returns its next phase.
    fn advance_stop(&mut self, stop: &mut ClaudeStop, out: &mut Out) -> ClaudeStopPhase {
        // A helper can start a command while the Stop is under way.
        let (ClaudeStopTargets::AllBut(names) | ClaudeStopTargets::Only(names)) = &mut stop.targets;
        self.tasks.add_descendants(names);
        if stop.ends_run() && self.controls.any(|purpose| *purpose == ControlPurpose::Interrupt) {
            return ClaudeStopPhase::Interrupting;
        }

        let still_running = self.stop_tasks(stop, out);
        let is_at_rest = matches!(self.run, CurrentRun::None) && self.unreceived.is_empty();
        if stop.ends_run() && !is_at_rest {
            return ClaudeStopPhase::Interrupting;
        }
        if !still_running.is_empty() && !out.clock.reached(stop.task_deadline) {
            return ClaudeStopPhase::StoppingTasks;
        }

        let spares_work = stop.spares_work(&self.tasks);
        let may_wake = stop.ends_run() && self.session_state == SessionState::Busy;
        if still_running.is_empty() && (may_wake || (spares_work && stop.has_unnamed_command)) {
            let until = if let ClaudeStopPhase::Settling { until } = stop.phase { until } else { out.now() + SETTLE };
            if !out.clock.reached(until) {
                return ClaudeStopPhase::Settling { until };
            }
        }

        stop.report.remains = self.remaining(&still_running);
        let stopped_commands = stop.commands.iter().filter(|name| !still_running.contains(name));
        let output_files: Vec<_> = stopped_commands.map(|name| format!("/tasks/{name}.output")).collect();
        // When nothing is spared, the search for leftovers finds these processes too.
        if spares_work && !output_files.is_empty() {
            out.push(MachineEffect::EndWriters(stop.id, output_files));
            return ClaudeStopPhase::EndingWriters;
        }
        self.end_leftovers(stop, out)
    }

    /// Tells each live task among the Stop's targets to stop, once, and returns the names of them all.
    fn stop_tasks(&mut self, stop: &mut ClaudeStop, out: &mut Out) -> Vec<String> {
        stop.note_commands(&self.tasks);
        let targets = self.tasks.all().iter().filter(|live| stop.is_target(Some(&live.name)));
        let names: Vec<_> = targets.map(|live| live.name.clone()).collect();
        for name in names.iter().filter(|name| !stop.told_to_stop.contains(name)) {
            let request = json!({"subtype": "stop_task", "task_id": name});
            self.send_control(request, ControlPurpose::StopTask(name.clone()), out);
        }
        stop.told_to_stop.clone_from(&names);
        names
    }

    /// Has the processes ended that the agent lost track of, and returns the Stop's next phase.
    fn end_leftovers(&self, stop: &ClaudeStop, out: &mut Out) -> ClaudeStopPhase {
        // Nothing says which task a leftover came from.
        if !stop.ends_run() {
            return ClaudeStopPhase::Done;
        }
        // A spared command looks like any other that is detached, so then only this run's orphans can be told apart.
        let search = if stop.spares_work(&self.tasks) {
            self.last_run_began.map(|began| LeftoverSearch { which: Leftovers::Orphans, max_age: out.now() - began })
        } else {
            Some(LeftoverSearch { which: Leftovers::Detached, max_age: ANY_AGE })
        };
        out.push(MachineEffect::EndLeftovers(stop.id, Vec::from_iter(search)));
        ClaudeStopPhase::EndingLeftovers
    }

    fn take_stop(&mut self, id: StopId) -> Option<ClaudeStop> {
        let index = self.stops.iter().position(|stop| stop.id == id)?;
        Some(self.stops.remove(index))
    }

    fn keep_or_report(&mut self, stop: ClaudeStop, out: &mut Out) {
        if stop.phase == ClaudeStopPhase::Done {
            self.report_stop(&stop, out);
        } else {
            self.stops.push(stop);
        }
    }

    /// Tells the thread that a Stop is done. What still runs does not count as ended.
    fn report_stop(&self, stop: &ClaudeStop, out: &mut Out) {
        let mut report = stop.report;
        if report.remains != RemainingTasks::Nothing {
            let running = self.tasks.count_running(|task| stop.is_target(task));
            report.commands = report.commands.saturating_sub(running.commands);
            report.helpers = report.helpers.saturating_sub(running.helpers);
        }
        out.emit(Event::StopDone(stop.id, report));
    }

    /// What is known of the tasks that were told to stop and are still listed.
    ///
    /// The reply to `stop_task` is the same for any id, so only a task's disappearance confirms its end.
    fn remaining(&self, still_running: &[String]) -> RemainingTasks {
        let is_about_them = |purpose: &ControlPurpose| match purpose {
            ControlPurpose::StopTask(name) => still_running.contains(name),
            _ => false,
        };
        if still_running.is_empty() {
            RemainingTasks::Nothing
        } else if self.controls.any(is_about_them) {
            RemainingTasks::Unknown
        } else {
            RemainingTasks::StillRunning
        }
    }
}
