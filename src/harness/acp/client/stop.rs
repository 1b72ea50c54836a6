//! A Stop: cancel the prompt until it returns, then end the processes that the protocol cannot name.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::AcpClient;
use super::between_runs::BetweenRuns;
use crate::conversation::StopId;
use crate::conversation::agent::{Event, RemainingTasks, StopOrder, StopReport, StopScope};
use crate::harness::acp::run::AcpRun;
use crate::harness::machine::{LeftoverSearch, MachineEffect, Out};
use crate::process::Leftovers;

/// How often a cancel is repeated. It has no reply, and opencode sometimes calls its model again after one.
pub const CANCEL_INTERVAL: Duration = Duration::from_secs(1);

/// A Stop that is under way.
pub struct AcpStop {
    id: StopId,
    /// What was running when the Stop came.
    report: StopReport,
    /// When the oldest command that was running began.
    oldest_command_began: Option<Instant>,
    phase: AcpStopPhase,
}

/// What a Stop is doing.
enum AcpStopPhase {
    Cancelling { next_cancel: Instant },
    EndingLeftovers,
}

impl AcpClient {
    pub(super) fn begin_stop(&mut self, order: StopOrder, out: &mut Out) {
        if let StopScope::Tasks(_) = order.scope {
            // We list no tasks, so none of these runs here.
            return out.emit(Event::StopDone(order.id, StopReport::default()));
        }
        // Text that still streams is the half sentence at which a person stopped the agent, which is not wanted.
        if let Some(run) = &mut self.run
            && self.final_check.is_none()
            && run.message.is_paused(out.now())
        {
            run.report_unfinished_passage(out);
        }
        self.between_runs.flush(out);
        self.between_runs = BetweenRuns::Cancelled { last_cancel: None };
        let oldest_command = self.run.iter().flat_map(|run| &run.calls).find(|call| call.runs_command());
        self.stop = Some(AcpStop {
            id: order.id,
            report: self.run.as_ref().map(AcpRun::count_running).unwrap_or_default(),
            oldest_command_began: oldest_command.map(|call| call.began),
            phase: AcpStopPhase::Cancelling { next_cancel: out.now() },
        });
        // The cancel goes first, or the agent would take its closed asks for denials and go on.
        self.advance_stop(out);
        self.cancel_asks(out);
        for prompt in self.waiting.drain(..) {
            out.emit(Event::Dropped(prompt.id));
        }
    }

    pub(super) fn advance_stop(&mut self, out: &mut Out) {
        let Some(stop) = &mut self.stop else { return };
        let AcpStopPhase::Cancelling { next_cancel } = stop.phase else { return };
        if self.run.is_none() {
            stop.phase = AcpStopPhase::EndingLeftovers;
            let since = |which, began: Option<Instant>| Some(LeftoverSearch { which, max_age: out.now() - began? });
            // Most agents give a command a process session of its own. Any other is known by when it began.
            let searches =
                [since(Leftovers::Detached, self.first_prompt_at), since(Leftovers::All, stop.oldest_command_began)];
            out.push(MachineEffect::EndLeftovers(stop.id, searches.into_iter().flatten().collect()));
        } else if out.clock.reached(next_cancel) {
            stop.phase = AcpStopPhase::Cancelling { next_cancel: out.now() + CANCEL_INTERVAL };
            out.clock.wake_in(CANCEL_INTERVAL);
            self.send_cancel();
        }
    }

    pub(super) fn send_cancel(&mut self) {
        self.rpc.notify("session/cancel", json!({"sessionId": self.session.id}));
    }

    pub(super) fn on_leftovers_ended(&mut self, count: Option<u32>, out: &mut Out) {
        let Some(AcpStop { id, mut report, .. }) = self.stop.take() else { return };
        match count {
            // A command that is slow to die is among the leftovers too, and must not count twice.
            Some(count) => {
                report.unlisted = count > report.commands;
                report.commands = report.commands.max(count);
            }
            None => report.remains = RemainingTasks::Unknown,
        }
        out.emit(Event::StopDone(id, report));
    }
}
