//! A turn: the work that one placeholder stands for, from its beginning to its one ending.

use serde::{Deserialize, Serialize};

use super::agent::{GoalCommand, RunEnd, Usage};
use super::notice::{CardOutcome, Footer, Notice, OfferReason, TurnFailure};
use super::prompt::take_handed_back;
use super::queue::{Delivery, ProcessLoss, QueueEntry, Request};
use super::tasks::TurnOrigin;
use super::transition::Transition;
use super::watch::{Observation, WatchVerdict};
use super::{Body, FetchRequest, Gate, HistoryRecord, MessageState, RunId, Serial, Time, Ts, UserId, Wake};

/// How much of an error is kept, in characters.
const MAX_ERROR: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Turn {
    /// Also names its placeholder.
    pub id: Serial,
    /// The oldest request that it serves. A Stop from before that is not aimed at it.
    pub since: Ts,
    pub began: Time,
    /// Who spoke to it last.
    pub asker: UserId,
    pub phase: TurnPhase,
    pub has_placeholder: bool,
    /// It is in line for an agent slot.
    #[serde(default)]
    pub waits_for_slot: bool,
    /// It has posted something that will do as an answer, such as a question or a picture.
    #[serde(rename = "wondered")]
    pub has_responded: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum TurnPhase {
    /// It waits for the agent, or for the agent to take its first request.
    Starting,
    Running(RunId),
    /// Between two runs of a goal.
    Between,
    /// A restart cut it off, and the agent's history may tell how far it got.
    Recovering,
    Stopping,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum TurnEnding {
    Answered(String, Option<Footer>),
    Failed(TurnFailure),
    Interrupted {
        unconfirmed: bool,
    },
    Stopped,
    /// There is nothing to add to what the thread has been told. This is the outcome for its history.
    Quiet(MessageState),
}

impl Transition<'_> {
    /// Begins a turn for the next request, or lets go of one that has nothing left to do.
    pub(super) fn tend_turn(&mut self) {
        let postponed = self.policy.gate == Gate::Draining && !self.live.process.exists();
        match self.saved.turn.as_ref().map(|turn| &turn.phase) {
            Some(TurnPhase::Starting | TurnPhase::Recovering) if postponed => {
                self.end_turn(TurnEnding::Quiet(MessageState::Queued))
            }
            Some(TurnPhase::Starting) if self.lead().is_none() => {
                self.end_turn(TurnEnding::Quiet(MessageState::Handled))
            }
            Some(TurnPhase::Between) if !self.pursues_goal() => {
                self.end_turn(TurnEnding::Quiet(MessageState::Answered))
            }
            _ => {}
        }
        let Some(next) = self.next_in_line() else { return };
        let (since, asker) = (next.ts, next.user.clone());
        let with_the_agent = matches!(next.delivery, Delivery::Sent(_));
        match &mut self.saved.turn {
            // Its first request may have been deleted, or an older one delivered.
            Some(turn) if turn.phase == TurnPhase::Starting => (turn.since, turn.asker) = (since, asker),
            None if self.saved.stops.is_empty() && (self.policy.gate == Gate::Open || with_the_agent) => {
                self.begin_turn(since, asker);
                if with_the_agent {
                    self.live.watch.observe(Observation::Awaiting("handing it the message".into()), self.now);
                }
            }
            _ => {}
        }
    }

    fn begin_turn(&mut self, since: Ts, asker: UserId) {
        let (id, began, phase) = (self.serial(), self.now, TurnPhase::Starting);
        self.record(HistoryRecord::TurnBegan(id, asker.clone()));
        self.saved.turn = Some(Turn {
            id,
            since,
            began,
            asker,
            phase,
            has_placeholder: false,
            waits_for_slot: false,
            has_responded: false,
        });
        self.live.watch.observe(Observation::Preparing(None), self.now);
    }

    pub(super) fn run_started(&mut self, run: RunId) {
        if self.saved.turn.is_none() {
            // The agent began by itself, so this is the work of whatever it did last.
            let Some(origin) = self.live.origin.clone().or_else(|| self.first_origin()) else { return };
            if self.is_stopping_run() {
                return;
            }
            self.begin_turn(origin.since, origin.asker);
        }
        let Some(turn) = self.saved.turn.as_mut().filter(|turn| turn.phase != TurnPhase::Stopping) else { return };
        turn.phase = TurnPhase::Running(run);
        self.live.origin = Some(TurnOrigin { turn: turn.id, since: turn.since, asker: turn.asker.clone() });
        self.saved.session.used = true;
        (self.live.usage, self.live.denied) = (Usage::default(), false);
        self.live.owes_reply = false;
        self.live.narration = None;
        self.live.watch.observe(Observation::Preparing(None), self.now);
        self.live.watch.observe(Observation::Busy, self.now);
    }

    fn first_origin(&self) -> Option<TurnOrigin> {
        let opening = self.saved.opening.as_ref()?;
        Some(TurnOrigin { turn: Serial::default(), since: opening.ts, asker: opening.by.clone() })
    }

    pub(super) fn run_ended(&mut self, run: &RunId, end: RunEnd) {
        match self.saved.turn.as_ref().map(|turn| &turn.phase) {
            Some(TurnPhase::Running(running)) if running == run => self.finish_run(end),
            Some(TurnPhase::Stopping) => self.run_ended_while_stopping(run, end),
            _ => {}
        }
    }

    fn finish_run(&mut self, end: RunEnd) {
        let end = self.with_unseen(end);
        let Some(turn) = &self.saved.turn else { return };
        let was_asked = self.saved.queue.iter().any(QueueEntry::is_received);
        let goes_on = self.pursues_goal() && matches!(end, RunEnd::Answered(_) | RunEnd::Silent);
        let ending = match end {
            RunEnd::Answered(text) if goes_on && !was_asked => {
                self.saved.digest.add(text);
                TurnEnding::Quiet(MessageState::Answered)
            }
            RunEnd::Answered(text) => TurnEnding::Answered(text, Some(self.footer(turn))),
            RunEnd::Silent if turn.has_responded || !was_asked => TurnEnding::Quiet(MessageState::Answered),
            RunEnd::Silent => TurnEnding::Failed(TurnFailure::Empty),
            RunEnd::Interrupted if self.live.denied => TurnEnding::Failed(TurnFailure::Denied),
            RunEnd::Interrupted => TurnEnding::Failed(TurnFailure::Interrupted),
            RunEnd::Failed(error) => TurnEnding::Failed(TurnFailure::Error(error)),
            RunEnd::Overflowed(error) => TurnEnding::Failed(TurnFailure::Overflow(error)),
        };
        if !goes_on {
            return self.end_turn(ending);
        }
        if was_asked {
            let entries = self.take_entries(QueueEntry::is_received);
            self.flush_digest();
            self.conclude(&entries, ending);
        }
        self.await_goal_run();
    }

    pub(super) fn footer(&self, turn: &Turn) -> Footer {
        let model = self.live.usage.model.as_deref().or(self.model_in_use()).map(str::to_owned);
        Footer { took: Some(self.now.since(turn.began)), usage: Usage { model, ..self.live.usage.clone() } }
    }

    /// The net under every harness.
    pub(super) fn watch_turn(&mut self) {
        if self.saved.turn.as_ref().is_none_or(|turn| turn.phase == TurnPhase::Stopping) {
            return;
        }
        let queued = self.saved.queue.iter().any(|entry| matches!(entry.delivery, Delivery::Sent(_)));
        self.live.watch.observe(Observation::Queued(queued), self.now);
        self.live.watch.observe(Observation::Parked(!self.saved.cards.is_empty()), self.now);
        let since = self.live.watch.waits_since();
        if let Some((at, verdict)) = self.live.watch.verdict(self.abilities().settle)
            && self.agent_is_overdue(since, at.since(since), Wake::TurnWatch)
        {
            return match verdict {
                WatchVerdict::Over(end) => self.finish_run(end),
                WatchVerdict::Hung(stage) => self.give_up(TurnFailure::Hung(stage)),
            };
        }
        let limit = self.policy.limits.retrying;
        if let Some((since, cause)) = self.live.watch.retry().map(|(since, cause)| (since, cause.to_owned()))
            && self.agent_is_overdue(since, limit, Wake::RetryLimit)
        {
            self.give_up(TurnFailure::OnlyRetried(limit, cause));
        }
    }

    fn give_up(&mut self, failure: TurnFailure) {
        self.fail_turn(failure);
        self.end_process();
    }

    /// Ends the turn because its agent is of no more use.
    pub(super) fn fail_turn(&mut self, failure: TurnFailure) {
        match self.saved.turn.as_ref().map(|turn| &turn.phase) {
            None | Some(TurnPhase::Stopping) => {}
            Some(_) if self.saved.queue.iter().any(QueueEntry::is_in_doubt) => self.settle_doubts(&[]),
            Some(_) => self.end_turn(TurnEnding::Failed(failure)),
        }
    }

    /// The one way in which a turn ends.
    pub(super) fn end_turn(&mut self, ending: TurnEnding) {
        // A turn that fails before the agent has taken anything fails for the request that it was started for.
        let unserved = match (&ending, self.saved.queue.iter().any(QueueEntry::is_received)) {
            (TurnEnding::Failed(_), false) => self.first_request(),
            _ => None,
        };
        let Some(turn) = self.saved.turn.take() else { return };
        let entries = self.take_entries(|entry| entry.is_received() || Some(entry.ts) == unserved);
        if ending != TurnEnding::Stopped {
            self.close_cards_of_turn(&CardOutcome::TurnEnded);
        }
        self.flush_digest();
        self.post_unseen();
        self.resolve_placeholder(&turn, ending == TurnEnding::Stopped);
        let outcome = self.conclude(&entries, ending);
        self.record(HistoryRecord::TurnEnded(turn.id, outcome));
        self.live.process.rest(self.now);
    }

    fn first_request(&self) -> Option<Ts> {
        let turn = self.saved.turn.as_ref()?;
        // Such a run may have crossed the prompt, of which the harness will then tell by itself.
        if self.live.may_run_unprompted && matches!(turn.phase, TurnPhase::Running(_)) {
            return None;
        }
        let sent = self.saved.queue.iter().find(|entry| entry.ts == turn.since && !entry.is_unsent());
        self.lead().or(sent).map(|entry| entry.ts)
    }

    /// Tells the thread the outcome of these requests.
    pub(super) fn conclude(&mut self, entries: &[QueueEntry], ending: TurnEnding) -> MessageState {
        let request = Request::joined(entries);
        if request.as_ref().is_some_and(Request::starts_work) {
            self.saved.last_request.clone_from(&request);
        }
        let outcome = match ending {
            TurnEnding::Answered(text, footer) => {
                self.post_answer(&text, footer);
                MessageState::Answered
            }
            TurnEnding::Failed(failure) => {
                let request = request.or_else(|| self.way_resumed());
                self.offer(OfferReason::Failure(bounded(failure)), request);
                MessageState::Failed
            }
            TurnEnding::Interrupted { unconfirmed } => {
                let request = request.map(Request::resumed).or_else(|| self.way_resumed());
                self.offer(OfferReason::Restart { unconfirmed }, request);
                MessageState::Interrupted
            }
            TurnEnding::Stopped => MessageState::Stopped,
            TurnEnding::Quiet(outcome) => outcome,
        };
        self.settle(entries, outcome);
        outcome
    }

    /// How to pick up work that no message asked for.
    fn way_resumed(&self) -> Option<Request> {
        if self.has_unfinished_goal() {
            return Some(Request::Goal(GoalCommand::Resume));
        }
        Some(Request::prompt(self.saved.opening.as_ref()?.by.clone(), Body::default()).resumed())
    }

    pub(super) fn post_answer(&mut self, text: &str, footer: Option<Footer>) {
        let (text, paths) = take_handed_back(text);
        self.post(Notice::Answer(text, footer));
        for path in paths {
            self.fetch(FetchRequest::File(path));
        }
    }

    /// How a prompt that is with the agent would be lost with it.
    pub(super) fn loss(&self) -> ProcessLoss {
        if self.is_stopping_run() { ProcessLoss::Stop } else { ProcessLoss::Exit }
    }
}

fn bounded(mut failure: TurnFailure) -> TurnFailure {
    if let TurnFailure::Error(text) | TurnFailure::Overflow(text) | TurnFailure::OnlyRetried(_, text) = &mut failure
        && let Some((end, _)) = text.char_indices().nth(MAX_ERROR)
    {
        text.truncate(end);
    }
    failure
}
