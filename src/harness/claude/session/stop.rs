//! A Stop: interrupt, stop each task that is left, see them gone, and end the processes that the agent lost track of.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Purpose, Session};
use crate::conversation::StopId;
use crate::conversation::agent::{Event, RemainingTasks, StopOrder, StopReport, StopScope, TaskKind};
use crate::harness::claude::work::{LIMIT, Work};
use crate::harness::machine::{Effect, Out, Ticket, items};
use crate::process::Leftovers;

/// For a task to be reported as stopped. It is within the thread's patience with the whole Stop.
const TASK_PATIENCE: Duration = Duration::from_secs(3);
/// For what nothing announces: the end of a command that was too young to have a name, and that no turn follows a
/// stopped helper's end while spared helpers keep the agent busy.
const SETTLE: Duration = Duration::from_millis(750);
/// Older than any process.
const EVER: Duration = Duration::from_hours(24 * 365);

/// A task is reported as stopped before its processes have ended, and they are known only by the file that they write
/// to. This waits for those that write to one of its arguments, and kills them if they take too long.
const END_WRITERS: &str = r#"
for signal in 0 0 0 0 KILL KILL KILL KILL; do
    writers=$(ls -l /proc/[0-9]*/fd/[12] 2>/dev/null | grep -F -e "$(printf '%s\n' "$@")" |
        sed -n 's|^[^/]*/proc/\([0-9]*\)/fd/.*|\1|p')
    [ -n "$writers" ] || exit 0
    kill "-$signal" $writers 2>/dev/null
    sleep 0.2
done
exit 1"#;

pub struct Stopping {
    id: StopId,
    ends_run: bool,
    /// The tasks that the order names, with their descendants: spared if it ends the run, and else its aim.
    family: Vec<String>,
    sweep: StopReport,
    /// The tasks that have been told to stop.
    told: Vec<String>,
    /// The tasks among its aim that are commands, ended or not.
    commands: Vec<String>,
    /// It aims at a command that is not a task yet.
    nameless: bool,
    give_up_at: Instant,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// For the interrupt's reply, the turn's end and each prompt's fate. The thread decides how long that may take.
    Interrupting,
    StoppingTasks(Instant),
    Settling(Instant),
    /// For [`END_WRITERS`].
    Confirming,
    EndingStrays,
}

impl Stopping {
    pub fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::StoppingTasks(at) | Phase::Settling(at) => Some(at),
            Phase::Interrupting | Phase::Confirming | Phase::EndingStrays => None,
        }
    }

    /// `None` is the main agent.
    fn aims_at(&self, task: Option<&str>) -> bool {
        self.ends_run != task.is_some_and(|task| self.family.iter().any(|name| name == task))
    }

    fn note_commands(&mut self, work: &Work) {
        for live in work.tasks().iter().filter(|live| live.task.kind == TaskKind::Command) {
            if self.aims_at(Some(&live.name)) && !self.commands.contains(&live.name) && self.commands.len() < LIMIT {
                self.commands.push(live.name.clone());
            }
        }
    }

    fn doubt(&mut self) {
        if self.sweep.remains == RemainingTasks::Nothing {
            self.sweep.remains = RemainingTasks::Unknown;
        }
    }
}

impl Session {
    pub(super) fn stop(&mut self, order: StopOrder, out: &mut Out) {
        let (ends_run, named) = match &order.scope {
            StopScope::Run { spare } => (true, spare),
            StopScope::Tasks(aim) => (false, aim),
        };
        let mut stop = Stopping {
            id: order.id,
            ends_run,
            family: self.work.family(named),
            sweep: StopReport::default(),
            told: Vec::new(),
            commands: Vec::new(),
            nameless: false,
            give_up_at: out.now + TASK_PATIENCE,
            phase: Phase::Interrupting,
        };
        stop.sweep = self.work.tally(|task| stop.aims_at(task));
        stop.note_commands(&self.work);
        stop.nameless = stop.sweep.commands as usize > stop.commands.len();
        self.stops.push(stop);
        if ends_run {
            self.hushed = true;
            self.end_idle_run(out);
            self.interrupt(out);
            self.close_asks(|_| true, out);
        }
    }

    pub(super) fn is_stopping(&self, task: Option<&str>) -> bool {
        self.stops.iter().any(|stop| stop.aims_at(task))
    }

    /// Without `cancel_queued`, an interrupt misses a message that was just sent, and queued ones run at once.
    ///
    /// It ends background helpers too, and unlike `stop_task` without waking the agent. So it spares them only if it
    /// must.
    pub(super) fn interrupt(&mut self, out: &mut Out) {
        let mut request = json!({"subtype": "interrupt", "cancel_queued": true});
        let spared = |name: &str| self.stops.iter().any(|stop| stop.ends_run && !stop.aims_at(Some(name)));
        if self.work.tasks().iter().any(|live| live.task.kind == TaskKind::Helper && spared(&live.name)) {
            request["spare_background_tasks"] = true.into();
        }
        self.control(request, Purpose::Interrupt, out);
    }

    pub(super) fn interrupted(&mut self, receipt: &Value, out: &mut Out) {
        items(&receipt["cancelled"]).iter().for_each(|id| self.dropped(id, out));
        // A version that ignores `cancel_queued`. If the withdrawal is too late as well, the turn's start is interrupted.
        if self.hushed {
            for prompt in self.unreceived.clone() {
                if items(&receipt["still_queued"]).iter().any(|id| id == prompt.as_str()) {
                    self.control(
                        json!({"subtype": "cancel_async_message", "message_uuid": prompt}),
                        Purpose::Withdraw,
                        out,
                    );
                }
            }
        }
    }

    pub(super) fn advance_stops(&mut self, out: &mut Out) {
        for mut stop in std::mem::take(&mut self.stops) {
            if self.advance(&mut stop, out) {
                self.report(&stop, out);
            } else {
                self.stops.push(stop);
            }
        }
    }

    /// Whether the Stop has been carried out.
    fn advance(&mut self, stop: &mut Stopping, out: &mut Out) -> bool {
        if matches!(stop.phase, Phase::Confirming | Phase::EndingStrays) {
            return false;
        }
        // A helper can start a command while the Stop is under way.
        self.work.add_descendants(&mut stop.family);
        if stop.ends_run && self.unanswered.values().any(|purpose| *purpose == Purpose::Interrupt) {
            stop.phase = Phase::Interrupting;
            return false;
        }
        let left = self.stop_tasks(stop, out);
        let settled = if let Phase::Settling(at) = stop.phase { at } else { out.now + SETTLE };
        let spares = self.spares_work(stop);
        let unsettled = (stop.ends_run && self.busy) || (spares && stop.nameless);

        stop.phase = if stop.ends_run && (self.run.is_some() || self.unseen_turn || !self.unreceived.is_empty()) {
            Phase::Interrupting
        } else if !left.is_empty() && out.now < stop.give_up_at {
            Phase::StoppingTasks(stop.give_up_at)
        } else if left.is_empty() && unsettled && out.now < settled {
            Phase::Settling(settled)
        } else {
            stop.sweep.remains = self.remains(&left);
            let reported = stop.commands.iter().filter(|name| spares && !left.contains(name));
            let outputs: Vec<_> = reported.map(|name| format!("/tasks/{name}.output")).collect();
            if outputs.is_empty() {
                return self.end_strays(stop, out);
            }
            out.push(Effect::Check(Ticket::Stop(stop.id), END_WRITERS, outputs));
            Phase::Confirming
        };
        false
    }

    /// Tells each live task that the Stop aims at to stop, once, and returns them all.
    fn stop_tasks(&mut self, stop: &mut Stopping, out: &mut Out) -> Vec<String> {
        stop.note_commands(&self.work);
        let left = self.work.tasks().iter().filter(|live| stop.aims_at(Some(&live.name)));
        let left: Vec<_> = left.map(|live| live.name.clone()).collect();
        for name in left.iter().filter(|name| !stop.told.contains(name)) {
            self.control(json!({"subtype": "stop_task", "task_id": name}), Purpose::StopTask(name.clone()), out);
        }
        stop.told.clone_from(&left);
        left
    }

    pub(super) fn commands_checked(&mut self, id: StopId, gone: Option<bool>, out: &mut Out) {
        let Some(mut stop) = self.stops.extract_if(.., |stop| stop.id == id).next() else { return };
        match gone {
            Some(true) => {}
            Some(false) => stop.sweep.remains = RemainingTasks::StillRunning,
            None => stop.doubt(),
        }
        if self.end_strays(&mut stop, out) { self.report(&stop, out) } else { self.stops.push(stop) }
    }

    /// Whether the Stop has been carried out without this, as one of tasks has: nothing says whose a stray is.
    fn end_strays(&self, stop: &mut Stopping, out: &mut Out) -> bool {
        if !stop.ends_run {
            return true;
        }
        // A spared command looks like any other that is detached, so then only this run's orphans can be told apart.
        let pass = if self.spares_work(stop) {
            self.run_began.map(|began| (Leftovers::Orphans, out.now - began))
        } else {
            Some((Leftovers::Detached, EVER))
        };
        out.push(Effect::EndStrays(stop.id, pass.into_iter().collect()));
        stop.phase = Phase::EndingStrays;
        false
    }

    pub(super) fn strays_ended(&mut self, id: StopId, strays: Option<u32>, out: &mut Out) {
        let Some(mut stop) = self.stops.extract_if(.., |stop| stop.id == id).next() else { return };
        match strays {
            // A command that is slow to die is among the strays too, and must not count twice.
            Some(strays) => stop.sweep.commands = stop.sweep.commands.max(strays),
            None => stop.doubt(),
        }
        // The end of a spared task may wake the agent, and its answer is wanted.
        self.hushed &= !self.spares_work(&stop);
        self.report(&stop, out);
    }

    fn spares_work(&self, stop: &Stopping) -> bool {
        !stop.ends_run || self.work.tasks().iter().any(|live| !stop.aims_at(Some(&live.name)))
    }

    /// What still runs does not count as ended.
    fn report(&self, stop: &Stopping, out: &mut Out) {
        let mut sweep = stop.sweep;
        if sweep.remains != RemainingTasks::Nothing {
            let left = self.work.tally(|task| stop.aims_at(task));
            sweep.commands = sweep.commands.saturating_sub(left.commands);
            sweep.helpers = sweep.helpers.saturating_sub(left.helpers);
        }
        out.emit(Event::StopDone(stop.id, sweep));
    }

    /// The reply to `stop_task` is the same for any id, so only a task's disappearance confirms its end.
    fn remains(&self, left: &[String]) -> RemainingTasks {
        let unanswered = |purpose: &Purpose| matches!(purpose, Purpose::StopTask(name) if left.contains(name));
        match left {
            [] => RemainingTasks::Nothing,
            _ if self.unanswered.values().any(unanswered) => RemainingTasks::Unknown,
            _ => RemainingTasks::StillRunning,
        }
    }
}
