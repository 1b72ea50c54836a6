//! A turn, from its beginning to its one ending.

use super::outcome::TurnEnding;
use crate::conversation::agent::{FinishedStep, RunEnd};
use crate::conversation::notice::{AgentStage, Footer, Notice, TurnFailure};
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::request::RequestId;
use crate::conversation::state::turn::{Turn, TurnPhase};
use crate::conversation::transition::Transition;
use crate::conversation::watch::{Observation, WatchVerdict};
use crate::conversation::{Actor, Gate, HistoryRecord, MessageState, RunId};

impl Transition<'_> {
    /// Ends a turn that has nothing left to do, and begins one for the next request.
    pub fn reconcile_turn(&mut self) {
        if let Some(outcome) = self.outcome_of_needless_turn() {
            self.end_turn(TurnEnding::Quiet(outcome));
        }
        let Some(next) = self.saved.queue.next_in_line() else { return };
        let id = next.id();
        let requester = next.requester.clone();
        let is_in_transit = next.is_in_transit();
        let may_begin =
            self.policy.gate == Gate::Open && !self.saved.repo.holds_up(next) && !self.waits_for_other_process(next);
        match &mut self.saved.turn {
            // The turn's first request may have been deleted, or an older one delivered.
            Some(turn) if turn.phase == TurnPhase::Starting => {
                turn.oldest_request = id;
                turn.authority = requester.clone();
                turn.requester = requester;
            }
            None if self.saved.stops.is_empty() && (may_begin || is_in_transit) => {
                self.begin_turn(id, requester);
                if is_in_transit {
                    self.observe(Observation::Awaiting(AgentStage::ReceivingPrompt));
                }
            }
            _ => {}
        }
    }

    /// The outcome with which the turn ends, if it has nothing left to do before the next restart.
    fn outcome_of_needless_turn(&self) -> Option<MessageState> {
        let can_get_no_agent = self.policy.gate.awaits_restart() && !self.live.process.exists();
        match self.saved.turn_phase()? {
            TurnPhase::Starting | TurnPhase::Recovering if can_get_no_agent => Some(MessageState::Queued),
            TurnPhase::Starting if self.saved.starting_request().is_none() => Some(MessageState::Handled),
            TurnPhase::Starting
                if self
                    .saved
                    .starting_request()
                    .is_some_and(|it| it.is_unsent() && self.waits_for_other_process(it)) =>
            {
                Some(MessageState::Queued)
            }
            TurnPhase::BetweenRuns if !self.pursues_goal() => Some(MessageState::Answered),
            _ => None,
        }
    }

    fn begin_turn(&mut self, oldest_request: RequestId, requester: Actor) -> &mut Turn {
        let id = self.saved.ids.allocate();
        self.record(HistoryRecord::TurnBegan { turn: id, requester: requester.clone() });
        self.live.watch.reset(self.now);
        self.saved.turn.insert(Turn::new(id, oldest_request, requester, self.now))
    }

    /// Begins a turn for a run that the agent began by itself. Such a run is the work of whatever it did last.
    fn begin_unprompted_turn(&mut self) {
        if let Some(origin) = self.live.latest_origin.clone() {
            self.begin_turn(origin.oldest_request, origin.requester).authority = origin.authority;
        } else if let Some(opening) = self.saved.opening.clone() {
            self.begin_turn(RequestId::At(opening.ts), opening.by);
        }
    }

    pub fn on_run_started(&mut self, run: RunId) {
        if self.saved.turn.is_none() && !self.saved.stops.end_run() {
            self.begin_unprompted_turn();
        }
        let Some(turn) = &mut self.saved.turn else { return };
        if turn.phase == TurnPhase::Stopping {
            return self.on_run_started_while_stopping();
        }
        turn.phase = TurnPhase::Running(run);
        self.saved.session.used = true;
        self.saved.logged_turn = Some(turn.id);
        self.live.begin_run(turn.origin(), self.now);
        self.observe(Observation::Busy);
    }

    pub fn on_step_finished(&mut self, step: FinishedStep) {
        self.live.tally.add(&step);
        if let Some(turn) = self.saved.logged_turn {
            self.record(HistoryRecord::StepFinished { turn, step });
        }
    }

    pub fn on_run_ended(&mut self, run: &RunId, end: RunEnd) {
        match self.saved.turn_phase() {
            Some(TurnPhase::Running(running)) if running == run => self.finish_run(end),
            Some(TurnPhase::Stopping) => self.on_run_ended_while_stopping(run, end),
            _ => {}
        }
    }

    /// Gives the run's requests their outcome. The turn ends with the run, unless a goal goes on.
    fn finish_run(&mut self, end: RunEnd) {
        if matches!(end, RunEnd::FailedToBegin(_)) && self.try_run_again() {
            return;
        }
        let end = self.with_unseen_passages(end);
        let plan = self.live.proposed_plan.take();
        if self.saved.queue.is_compacting() {
            self.note_compaction_ended(&end);
        }
        let Some(turn) = &self.saved.turn else { return };
        let origin = turn.origin();
        let has_responded = turn.has_responded || plan.is_some();
        let has_requests = self.saved.queue.any(QueueEntry::is_received);
        let goal_goes_on = self.pursues_goal() && matches!(end, RunEnd::Answered(_) | RunEnd::Silent);
        let ending = match end {
            RunEnd::Answered(text) if goal_goes_on && !has_requests => {
                self.saved.digest.add(text);
                TurnEnding::Quiet(MessageState::Answered)
            }
            RunEnd::Answered(text) => TurnEnding::Answered { text, footer: self.footer() },
            RunEnd::Silent if has_responded || !has_requests => TurnEnding::Quiet(MessageState::Answered),
            RunEnd::Silent => TurnEnding::Failed(TurnFailure::Empty),
            RunEnd::Interrupted if self.live.last_ask_denied => TurnEnding::Failed(TurnFailure::Denied),
            RunEnd::Interrupted => TurnEnding::Failed(TurnFailure::Interrupted),
            RunEnd::Failed(error) | RunEnd::FailedToBegin(error) => TurnEnding::Failed(TurnFailure::Error(error)),
            RunEnd::Overflowed(error) => TurnEnding::Failed(TurnFailure::Overflow(error)),
        };
        if goal_goes_on {
            if has_requests {
                self.answer_within_turn(ending);
            }
            self.await_goal_run();
        } else {
            self.end_turn(ending);
        }
        if let Some(plan) = plan {
            self.offer_plan(plan, origin.authority);
        }
    }

    /// Starts the turn over, and says whether it has. Its requests get one more try.
    fn try_run_again(&mut self) -> bool {
        let is_retried = self.saved.queue.retry_received(&mut self.effects.records);
        if is_retried && let Some(turn) = &mut self.saved.turn {
            turn.phase = TurnPhase::Starting;
            self.live.watch.reset(self.now);
        }
        is_retried
    }

    fn note_compaction_ended(&mut self, end: &RunEnd) {
        // A briefing that was part of the history may be gone with it.
        self.saved.session.briefed = false;
        if *end == RunEnd::Silent {
            self.note_responded();
            self.post(Notice::Compacted);
        }
    }

    /// Gives the requests that the agent has received their outcome, in a turn that does not end with that.
    pub fn answer_within_turn(&mut self, ending: TurnEnding) {
        let entries = self.saved.queue.take(QueueEntry::is_received);
        self.post_digest();
        self.post_outcome(&entries, ending);
    }

    /// The footer for an answer of the running turn.
    pub fn footer(&self) -> Option<Footer> {
        let turn = self.saved.turn.as_ref()?;
        let usage = self.usage_of_run();
        Some(Footer { took: Some(self.now.since(turn.began)), usage, steps: self.live.tally.counts() })
    }

    /// Notes that the turn has posted something that will do as the answer of a run that says nothing else.
    pub fn note_responded(&mut self) {
        if let Some(turn) = &mut self.saved.turn {
            turn.has_responded = true;
        }
    }

    /// Ends a turn whose agent hangs, only retries, or went idle without saying so.
    pub fn watch_turn(&mut self) {
        if self.saved.active_turn().is_none() || self.live.is_detached() {
            return;
        }
        self.observe(Observation::PromptInTransit(self.saved.queue.any(QueueEntry::is_in_transit)));
        self.observe(Observation::WaitsForPerson(!self.saved.cards.is_empty()));
        let since = self.live.watch.waits_since();
        if let Some((at, verdict)) = self.live.watch.verdict(self.settings().abilities().settle)
            && self.agent_is_overdue(since, at.since(since))
        {
            return match verdict {
                WatchVerdict::Over(end) => self.finish_run(end),
                WatchVerdict::Hung(stage) => self.give_up(TurnFailure::Hung(stage)),
            };
        }
        let limit = self.policy.limits.retrying;
        if let Some(retry) = self.live.watch.retry().cloned()
            && self.agent_is_overdue(retry.since, limit)
        {
            self.give_up(TurnFailure::OnlyRetried { limit, cause: retry.cause });
        }
    }

    fn give_up(&mut self, failure: TurnFailure) {
        self.fail_turn(failure);
        self.end_process();
    }

    /// Ends the turn because its agent is of no more use.
    pub fn fail_turn(&mut self, failure: TurnFailure) {
        let Some(turn) = self.saved.active_turn() else { return };
        if self.saved.queue.any(QueueEntry::is_in_doubt) {
            self.resolve_doubts(&[]);
        } else {
            self.saved.lost_run = turn.run().cloned();
            self.end_turn(TurnEnding::Failed(failure));
        }
    }

    /// Ends the turn. Nothing else does.
    pub fn end_turn(&mut self, ending: TurnEnding) {
        let unserved = if matches!(ending, TurnEnding::Failed(_)) { self.unserved_request() } else { None };
        let Some(turn) = self.saved.turn.take() else { return };
        self.saved.continuation.last_turn = Some(turn.origin());
        let entries = self.saved.queue.take(|entry| entry.is_received() || Some(entry.id()) == unserved);
        if ending != TurnEnding::Stopped {
            self.close_cards_of_turn();
        }
        self.live.folded_cards = None;
        self.post_digest();
        self.post_unseen_passages();
        self.retire_placeholder(&turn, &ending);
        let outcome = self.post_outcome(&entries, ending);
        self.record(HistoryRecord::TurnEnded { turn: turn.id, outcome });
        self.live.process.note_work_ended(self.now);
    }

    /// The request that the turn was begun for, if the agent has received none. The turn's failure is its outcome.
    fn unserved_request(&self) -> Option<RequestId> {
        let turn = self.saved.turn.as_ref()?;
        if self.saved.queue.any(QueueEntry::is_received) {
            return None;
        }
        // An unprompted run may have crossed the prompt, of which the harness will then tell by itself.
        if self.live.may_run_unprompted && turn.run().is_some() {
            return None;
        }
        let sent = self.saved.queue.iter().find(|entry| entry.id() == turn.oldest_request && !entry.is_unsent());
        self.saved.starting_request().or(sent).map(QueueEntry::id)
    }
}
