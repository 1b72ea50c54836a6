//! What becomes of unfinished work when the bot or the agent goes away.

use super::agent::{GoalCommand, PromptFate, RunEnd, Usage};
use super::notice::{CardOutcome, Footer, OfferReason, TurnFailure};
use super::queue::{Delivery, ProcessLoss, QueueEntry, Request, RequestSource};
use super::state::SavedState;
use super::transition::Transition;
use super::turn::{TurnEnding, TurnPhase};
use super::{Gate, MessageState, Outage, PromptId, RuntimeCommand, Ts};

impl Transition<'_> {
    pub(super) fn revive(&mut self, outage: Outage) {
        if let Some(turn) = &mut self.saved.turn {
            // The clock of the earlier run may have been ahead of this one's.
            turn.began = turn.began.min(self.now);
        }
        for (id, wanted) in self.saved.errands.clone() {
            self.out.commands.push(RuntimeCommand::Fetch(id, wanted));
        }
        if outage == Outage::Panic {
            // Running it again could only bring the same panic.
            self.fail_turn(TurnFailure::Panic);
        }
        let pause_owed = self.is_stopping_run() && self.saved.has_active_goal();
        self.report_tasks_cut_off(outage);
        self.let_go(ProcessLoss::Restart);
        self.settle_stops_after_restart();
        if pause_owed && let Some(opening) = self.saved.opening.clone() {
            // Dated before every message, so that it goes first and passes for none of them.
            let pause = QueueEntry::new(
                Ts(self.root.0 - 1),
                RequestSource::Button,
                opening.by,
                Request::Goal(GoalCommand::Pause),
            );
            self.saved.queue.retain(|entry| entry.ts != pause.ts);
            self.enqueue(pause);
        }
        let in_doubt = self.saved.queue.iter().any(QueueEntry::is_in_doubt);
        match &mut self.saved.turn {
            Some(turn) if in_doubt => turn.phase = TurnPhase::Recovering,
            Some(turn) if turn.phase != TurnPhase::Starting => {
                self.end_turn(TurnEnding::Interrupted { unconfirmed: false })
            }
            _ => {}
        }
    }

    /// Leaves no placeholder standing while the bot is down. What has not been sent runs after the restart.
    pub(super) fn shut_down(&mut self) {
        match self.saved.turn.as_ref().map(|turn| &turn.phase) {
            Some(TurnPhase::Running(_) | TurnPhase::Between) => {
                self.close_cards(|_| true, &CardOutcome::Restart);
                self.end_turn(TurnEnding::Interrupted { unconfirmed: false });
            }
            Some(TurnPhase::Starting | TurnPhase::Recovering) => self.end_turn(TurnEnding::Quiet(MessageState::Queued)),
            Some(TurnPhase::Stopping) | None => {}
        }
        self.report_tasks_cut_off(Outage::Restart);
        if !self.is_stopping_run() {
            self.let_go(ProcessLoss::Restart);
        }
        self.end_process();
    }

    /// No agent need start to say what no history can tell.
    pub(super) fn settle_unanswerable_doubts(&mut self) {
        let can_tell = self.abilities().history && self.saved.session.id.is_some();
        let in_doubt = self.saved.queue.iter().any(QueueEntry::is_in_doubt);
        if in_doubt && !can_tell && self.saved.stops.is_empty() && self.policy.gate != Gate::CatchingUp {
            self.settle_doubts(&[]);
        }
    }

    /// Sends again only what never arrived, and gives everything else its outcome.
    pub(super) fn settle_doubts(&mut self, fates: &[(PromptId, PromptFate)]) {
        // Requests that shared a run share its one outcome.
        let mut groups: Vec<(Option<&PromptFate>, TurnEnding, Vec<QueueEntry>)> = Vec::new();
        for mut entry in self.take_entries(QueueEntry::is_in_doubt) {
            let Delivery::InDoubt { id, received, loss } = entry.delivery.clone() else { continue };
            let fate = fates.iter().find(|(prompt, _)| *prompt == id).map(|(_, fate)| fate);
            let ending = match (fate, loss) {
                (Some(PromptFate::Ran(_, RunEnd::Answered(text))), _) => {
                    TurnEnding::Answered(text.clone(), Some(Footer { took: None, usage: Usage::default() }))
                }
                (Some(PromptFate::NeverReceived), _) if !received => {
                    self.requeue(entry);
                    continue;
                }
                (_, ProcessLoss::Stop) => {
                    entry.request = entry.request.resumed();
                    self.requeue(entry);
                    continue;
                }
                // The thread has been told of that turn's failure.
                (Some(PromptFate::Ran(..)), ProcessLoss::Exit) => TurnEnding::Quiet(MessageState::Failed),
                (_, ProcessLoss::Exit) => {
                    self.offer(OfferReason::Unconfirmed(entry.ts), Some(entry.request.clone()));
                    TurnEnding::Quiet(MessageState::Unconfirmed)
                }
                (Some(PromptFate::Ran(_, RunEnd::Failed(error))), _) => {
                    TurnEnding::Failed(TurnFailure::Error(error.clone()))
                }
                (Some(PromptFate::Ran(_, RunEnd::Overflowed(error))), _) => {
                    TurnEnding::Failed(TurnFailure::Overflow(error.clone()))
                }
                (Some(PromptFate::Ran(_, RunEnd::Silent)), _) if !self.saved.unseen.is_empty() => {
                    TurnEnding::Quiet(MessageState::Answered)
                }
                (Some(PromptFate::Ran(_, RunEnd::Silent)), _) => TurnEnding::Failed(TurnFailure::Empty),
                (_, ProcessLoss::Restart) => TurnEnding::Interrupted { unconfirmed: fate.is_none() && !received },
            };
            match (groups.last_mut(), &ending) {
                (
                    Some((_, TurnEnding::Interrupted { unconfirmed: any }, entries)),
                    TurnEnding::Interrupted { unconfirmed },
                ) => {
                    *any |= unconfirmed;
                    entries.push(entry);
                }
                (Some((last, same, entries)), _) if *last == fate && *same == ending => entries.push(entry),
                _ => groups.push((fate, ending, vec![entry])),
            }
        }
        if !groups.is_empty() {
            self.post_unseen();
        }
        let outcomes = groups.into_iter().map(|(_, ending, entries)| self.conclude(&entries, ending));
        let outcome = outcomes.reduce(|_, last| last);
        match (self.saved.turn.as_mut().filter(|turn| turn.phase == TurnPhase::Recovering), outcome) {
            (Some(_), Some(outcome)) => self.end_turn(TurnEnding::Quiet(outcome)),
            (Some(turn), None) => turn.phase = TurnPhase::Starting,
            (None, _) => {}
        }
    }

    fn requeue(&mut self, mut entry: QueueEntry) {
        self.out.records.push(entry.move_to(Delivery::Waiting));
        self.saved.queue.push(entry);
        self.saved.queue.sort_by_key(|entry| entry.ts);
        self.withdraw_stopped();
    }
}

impl SavedState {
    /// Lets go of people's text. The session stays, so the thread can still go on.
    pub fn forget(&mut self) {
        self.asides.clear();
        self.seen_material.clear();
        self.offers.clear();
        self.allowed.clear();
        self.last_request = None;
        self.goal = None;
    }
}
