//! A Stop: cancel the prompt until it returns, then end the processes that the protocol cannot name.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::Client;
use super::unprompted::Unprompted;
use crate::conversation::StopId;
use crate::conversation::agent::{Event, RemainingTasks, StopOrder, StopReport, StopScope};
use crate::harness::acp::turn::Turn;
use crate::harness::machine::{Effect, Out};
use crate::process::Leftovers;

/// A cancel has no reply, and opencode sometimes calls its model again after one.
const CANCEL_EVERY: Duration = Duration::from_secs(1);

pub struct Stopping {
    id: StopId,
    sweep: StopReport,
    /// When the oldest command that was running began.
    command_since: Option<Instant>,
    /// `None` once the turn has ended.
    cancel_at: Option<Instant>,
}

impl Stopping {
    pub fn deadline(&self) -> Option<Instant> {
        self.cancel_at
    }
}

impl Client {
    pub(super) fn stop(&mut self, order: StopOrder, out: &mut Out) {
        if let StopScope::Tasks(_) = order.scope {
            // We list no tasks, so none of these runs here.
            return out.emit(Event::StopDone(order.id, StopReport::default()));
        }
        // Text that still streams is the half sentence at which a person stopped the agent, which is not wanted.
        if let Some(turn) = &mut self.turn
            && self.epilogue.is_none()
            && turn.message.has_stood_still(out.now)
        {
            turn.pass_text_on(false, out);
        }
        self.unprompted.post(out);
        self.unprompted = Unprompted::Stopped { cancelled: None };
        let mut calls = self.turn.iter().flat_map(|turn| &turn.calls);
        self.stopping = Some(Stopping {
            id: order.id,
            sweep: self.turn.as_ref().map(Turn::running).unwrap_or_default(),
            command_since: calls.find(|call| call.runs_command()).map(|call| call.since),
            cancel_at: Some(out.now),
        });
        // The cancel goes first, or the agent would take its closed requests for denials and go on.
        self.advance_stop(out);
        self.close_asks(out);
        self.waiting.drain(..).for_each(|message| out.emit(Event::Dropped(message.id)));
    }

    pub(super) fn advance_stop(&mut self, out: &mut Out) {
        let Some(stopping) = &mut self.stopping else { return };
        let Some(cancel_at) = stopping.cancel_at else { return };
        if self.turn.is_none() {
            stopping.cancel_at = None;
            // Most agents give a command a session of its own. One that does not is known by when it began.
            let passes = [(Leftovers::Detached, self.first_prompt), (Leftovers::All, stopping.command_since)];
            let passes = passes.into_iter().filter_map(|(which, since)| Some((which, out.now - since?)));
            out.push(Effect::EndStrays(stopping.id, passes.collect()));
        } else if cancel_at <= out.now {
            stopping.cancel_at = Some(out.now + CANCEL_EVERY);
            self.rpc.notify("session/cancel", json!({"sessionId": self.agent.session}));
        }
    }

    pub(super) fn strays_ended(&mut self, strays: Option<u32>, out: &mut Out) {
        let Some(Stopping { id, mut sweep, .. }) = self.stopping.take() else { return };
        match strays {
            // A command that is slow to die is among the strays too, and must not count twice.
            Some(strays) => {
                sweep.unlisted = strays > sweep.commands;
                sweep.commands = sweep.commands.max(strays);
            }
            None => sweep.remains = RemainingTasks::Unknown,
        }
        out.emit(Event::StopDone(id, sweep));
    }
}
