//! What the thread does when its agent's process has exited, or was to end and may still run.

use crate::conversation::agent::AgentExit;
use crate::conversation::notice::{CardOutcome, Notice, TurnFailure};
use crate::conversation::state::host::HostLink;
use crate::conversation::state::process::ProcessState;
use crate::conversation::state::queue::ProcessLoss;
use crate::conversation::state::stops::StopStage;
use crate::conversation::transition::Transition;
use crate::conversation::{Generation, Outage};

impl Transition<'_> {
    pub(super) fn on_process_gone(&mut self, exit: AgentExit, cleanup: Result<(), String>) {
        self.on_process_exit(ProcessState::Absent, exit, &cleanup);
        let was_unconfirmed = self.live.link.take().is_some_and(|link| link.unconfirmed_end.is_some());
        if was_unconfirmed && cleanup.is_ok() {
            self.post(Notice::EndConfirmed);
        }
        self.finish_stop_without_agent(cleanup);
    }

    /// Tells the thread, once, that the agent may still run. No other process starts until this one is gone.
    pub(super) fn on_process_not_gone(&mut self, generation: Generation, exit: AgentExit, cause: String) {
        let Some(link) = &mut self.live.link else { return };
        let is_news = link.unconfirmed_end.replace(cause.clone()).is_none();
        let receipt_will_tell = self.saved.stops.end_run();
        self.on_process_exit(ProcessState::Ending { generation }, exit, &Err(cause.clone()));
        if self.saved.stops.current().is_some_and(|stop| stop.stage() != StopStage::Waiting) {
            self.finish_stop_still_trying();
        }
        if is_news && !receipt_will_tell {
            self.post(Notice::EndUnconfirmed(cause));
        }
    }

    /// Moves the process to its `next` state, and accounts for its work unless that was done when it was told to end.
    pub(super) fn on_process_exit(&mut self, next: ProcessState, exit: AgentExit, cleanup: &Result<(), String>) {
        let had_background_work = self.has_background_work();
        if std::mem::replace(&mut self.live.process, next).is_ending() {
            return;
        }
        match exit {
            AgentExit::HostLost(_) if self.live.link.as_ref().is_some_and(HostLink::is_unheard_since_restart) => {
                return self.recover_without_agent(Outage::Restart, cleanup);
            }
            AgentExit::SessionLost if self.saved.session.id.is_some() => self.lose_session(),
            AgentExit::Failed(cause) | AgentExit::HostLost(cause) => self.report_exit(Some(cause), had_background_work),
            AgentExit::SessionLost | AgentExit::Ended => self.report_exit(None, had_background_work),
        }
        self.account_for_lost_process(self.cause_of_loss());
    }

    /// Tells the thread that the agent has exited by itself, if any work ended with it.
    fn report_exit(&mut self, cause: Option<String>, had_background_work: bool) {
        if self.saved.turn.is_some() {
            self.fail_turn(cause.map_or(TurnFailure::AgentExited, TurnFailure::Error));
        } else if had_background_work && self.saved.stops.is_empty() {
            self.post(Notice::BackgroundLost(cause));
        }
    }

    /// What a process that ends now, while the bot stays up, is lost to.
    pub(super) fn cause_of_loss(&self) -> ProcessLoss {
        if self.saved.stops.end_run() { ProcessLoss::Stop } else { ProcessLoss::Exit }
    }

    /// Accounts for the asks, tasks and prompts of a process that will say no more.
    pub(super) fn account_for_lost_process(&mut self, loss: ProcessLoss) {
        let outcome = if loss == ProcessLoss::Restart { CardOutcome::Restart } else { CardOutcome::Dropped };
        self.close_all_cards(&outcome);
        self.live.forget_process_work(self.now);
        self.saved.queue.note_process_lost(loss, &mut self.effects.records);
        self.withdraw_stopped();
    }
}
