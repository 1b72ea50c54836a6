//! Carries out the saved Stops, and shows their receipts.

use std::time::Duration;

use crate::conversation::agent::{GoalStatus, Instruction, PauseOutcome, RunEnd, StopOrder, StopReport, StopScope};
use crate::conversation::notice::Notice;
use crate::conversation::state::host::SavedInstruction;
use crate::conversation::state::process::ProcessState;
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::stops::{PendingStop, ResolvedStop, StopStage};
use crate::conversation::transition::Transition;
use crate::conversation::transition::turn::TurnEnding;
use crate::conversation::{HistoryRecord, MessageState, RunId, StopId, Write};

/// How long an agent has to confirm a Stop.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(5);

impl Transition<'_> {
    /// Carries out the saved Stops, one after another, until one has to wait for the agent.
    pub fn carry_out_stops(&mut self) {
        while let Some(stop) = self.saved.stops.current().cloned() {
            match stop.stage() {
                StopStage::Waiting => self.begin_stop(&stop),
                StopStage::Ordered(at) => {
                    if !self.agent_is_overdue(at, CONFIRMATION_TIMEOUT) {
                        return;
                    }
                    self.update_stop(PendingStop::note_unconfirmed);
                    if stop.resolved.ends_run() {
                        self.end_agent_for_stop();
                    } else if self.live.is_detached() {
                        // The order stays saved, and goes to the host at the next attach.
                        self.finish_stop_still_trying();
                    } else {
                        self.finish_stop();
                    }
                }
                StopStage::EndingAgent if self.live.is_end_unconfirmed() => {
                    self.finish_stop_still_trying();
                }
                StopStage::EndingAgent => return,
            }
        }
    }

    fn begin_stop(&mut self, stop: &PendingStop) {
        match self.live.process {
            ProcessState::Ready { .. } => match self.scope_of(&stop.resolved) {
                Some(scope) => {
                    let now = self.now;
                    let order = StopOrder { id: stop.id, scope };
                    self.instruct(SavedInstruction::Stop(order.clone()), Instruction::Stop(order));
                    self.update_stop(|stop| stop.note_ordered(now));
                }
                None => self.finish_stop(),
            },
            ProcessState::Starting { .. } | ProcessState::Ending { .. } if stop.resolved.ends_run() => {
                self.end_agent_for_stop();
            }
            _ => self.finish_stop(),
        }
    }

    /// What the agent is told to end, unless all of it has ended already.
    fn scope_of(&self, resolved: &ResolvedStop) -> Option<StopScope> {
        match resolved.clone() {
            ResolvedStop::Turn { spare, .. } | ResolvedStop::Background { spare } => Some(StopScope::Run { spare }),
            ResolvedStop::Tasks(mut tasks) => {
                tasks.retain(|task| self.live.tasks.get(task).is_some());
                if tasks.is_empty() { None } else { Some(StopScope::Tasks(tasks)) }
            }
        }
    }

    /// Changes the Stop that is under way, if one is.
    fn update_stop(&mut self, change: impl FnOnce(&mut PendingStop)) {
        if let Some(stop) = self.saved.stops.current_mut() {
            change(stop);
        }
    }

    fn end_agent_for_stop(&mut self) {
        let goal_is_active = self.pursues_goal();
        self.update_stop(|stop| stop.note_ending_agent(goal_is_active));
        self.end_process();
    }

    pub fn on_goal_pause(&mut self, outcome: PauseOutcome) {
        if outcome == PauseOutcome::Paused
            && let Some(goal) = &mut self.saved.goal
        {
            goal.status = GoalStatus::Paused;
        }
        self.update_stop(|stop| stop.note_goal_pause(outcome));
    }

    /// Posts an answer that was finished before the Stop reached the agent. It is still the outcome of its requests.
    pub fn on_run_ended_while_stopping(&mut self, run: &RunId, end: RunEnd) {
        if let RunEnd::Answered(text) = end
            && self.saved.stops.note_answered(run, self.saved.queue.any(QueueEntry::is_received))
        {
            let text = self.saved.passages.take_text_before(&text);
            self.answer_within_turn(TurnEnding::Answered { text, footer: self.footer() });
        }
    }

    /// Closes or lines up again what an earlier run has left unanswered, for which this run's answer must not pass. A
    /// host that was detached can report several runs that had ended before the Stop came.
    pub fn on_run_started_while_stopping(&mut self) {
        self.saved.queue.resume_unstopped(&mut self.effects.records);
        if !self.take_and_close(|entry| entry.is_received() && entry.is_stopped(), MessageState::Stopped).is_empty() {
            self.saved.stops.note_request_stopped();
        }
    }

    pub fn on_stop_done(&mut self, id: StopId, report: StopReport) {
        let Some(stop) = self.saved.stops.current_mut().filter(|stop| stop.id == id) else { return };
        stop.note_report(report);
        if stop.must_end_agent() {
            self.end_agent_for_stop();
        } else {
            self.finish_stop();
        }
    }

    /// Finishes the Stop that waited for a process which is gone. Without one, a failed `cleanup` gets a warning.
    pub fn finish_stop_without_agent(&mut self, cleanup: Result<(), String>) {
        if let Some(stop) = self.saved.stops.current_mut().filter(|stop| stop.stage() != StopStage::Waiting) {
            stop.note_agent_gone(cleanup);
            self.finish_stop();
        } else if let Err(cause) = cleanup {
            self.post(Notice::Warning(cause));
        }
    }

    /// Finishes the Stop that is under way, with a receipt which says that it has not reached the agent's host yet.
    pub fn finish_stop_still_trying(&mut self) {
        let cause = self.live.contact_failure().map(str::to_owned);
        self.update_stop(|stop| stop.note_still_trying(cause));
        self.finish_stop();
    }

    /// Finishes every Stop. The agent has ended while the bot was down, which is more than any of them asked for.
    pub fn finish_stops_after_restart(&mut self, cleanup: &Result<(), String>) {
        while let Some(stop) = self.saved.stops.current_mut() {
            stop.note_restart(cleanup.clone());
            self.finish_stop();
        }
    }

    /// Finishes the Stop that is under way: ends its turn, and records and shows its receipt.
    fn finish_stop(&mut self) {
        let Some(stop) = self.saved.stops.take_current() else { return };
        let PendingStop { id, post, .. } = stop;
        let resolved = stop.resolved.clone();
        let mut receipt = stop.into_receipt();
        if resolved.ends_run() {
            // An ask of the stopped run can have crossed the Stop.
            self.close_cards_of_turn();
        }
        if resolved.ends_turn() {
            // The run that answered may not have been the last that the Stop cut short.
            if self.saved.queue.any(QueueEntry::is_stopped) {
                receipt.finished_first = false;
            }
            // A message from after the Stop is answered, even if it had been steered into the stopped turn.
            self.saved.queue.resume_unstopped(&mut self.effects.records);
            self.take_and_close(|entry| entry.is_stopped() && !entry.is_received(), MessageState::Stopped);
            self.end_turn(TurnEnding::Stopped);
        }
        self.record(HistoryRecord::StopSettled { id, receipt: receipt.clone() });
        let is_worth_a_post = receipt.has_more() || (receipt.task.is_some() && receipt.remedy.is_some());
        match post {
            Some(post) if receipt.is_announced() => self.show(post, Notice::Stopped(receipt)),
            Some(post) => self.write(Write::Remove(post)),
            None if receipt.is_announced() && is_worth_a_post => self.show(id.post(), Notice::Stopped(receipt)),
            None => {}
        }
    }
}
