//! Gives each request that has left the queue its one outcome.

use crate::conversation::agent::GoalCommand;
use crate::conversation::notice::{Footer, Notice, OfferReason, TurnFailure};
use crate::conversation::prompt::extract_file_lines;
use crate::conversation::spending::BudgetStanding;
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::request::{Request, RequestSource};
use crate::conversation::transition::Transition;
use crate::conversation::transition::asks::STALLED_AFTER;
use crate::conversation::{Body, FetchRequest, MessageState, StatusReaction, Write};

/// How much of an error is kept, in characters.
const MAX_ERROR: usize = 20_000;

/// How the work on some requests has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TurnEnding {
    Answered {
        text: String,
        footer: Option<Footer>,
    },
    Failed(TurnFailure),
    /// A restart cut the work off.
    Interrupted {
        /// The agent may never have got the request.
        unconfirmed: bool,
    },
    /// The turn waited for a person while another thread needed its agent slot.
    SlotGivenUp,
    Stopped,
    /// The requests did not run, since this budget is spent.
    OverBudget(BudgetStanding),
    /// There is nothing to add to what the thread has been told. This is the outcome for its history.
    Quiet(MessageState),
}

impl Transition<'_> {
    /// Tells the thread how the work on these requests has ended, closes them, and gives their outcome.
    pub fn post_outcome(&mut self, entries: &[QueueEntry], ending: TurnEnding) -> MessageState {
        let request = Request::joined(entries.iter().map(|entry| &entry.request));
        if request.as_ref().is_some_and(Request::starts_work) {
            self.saved.last_request.clone_from(&request);
        }
        let outcome = match ending {
            TurnEnding::Answered { text, .. } if self.says_nothing(entries, &text) => {
                self.end_in_silence(entries);
                MessageState::NothingToSay
            }
            TurnEnding::Answered { text, footer } => {
                self.post_answer(&text, footer);
                MessageState::Answered
            }
            TurnEnding::Failed(failure) => {
                let request = request.or_else(|| self.request_to_go_on());
                let failure = match failure {
                    TurnFailure::Error(error) => TurnFailure::Error(self.unmarked(&error).into_owned()),
                    other => other,
                };
                self.offer(OfferReason::Failure(truncate_error(failure)), request);
                MessageState::Failed
            }
            TurnEnding::Interrupted { unconfirmed } => {
                let request = request.map(Request::resumed).or_else(|| self.request_to_go_on());
                let post = self.offer(OfferReason::Restart { unconfirmed }, request);
                self.plan_to_continue(post);
                MessageState::Interrupted
            }
            TurnEnding::SlotGivenUp => {
                let request = request.map(Request::resumed).or_else(|| self.request_to_go_on());
                self.offer(OfferReason::SlotGivenUp(STALLED_AFTER), request);
                MessageState::Interrupted
            }
            TurnEnding::OverBudget(budget) => {
                entries.iter().for_each(|entry| self.withdraw_acceptance(entry));
                self.offer(OfferReason::OverBudget(Box::new(budget)), request);
                MessageState::Refused
            }
            TurnEnding::Stopped => MessageState::Stopped,
            TurnEnding::Quiet(outcome) => outcome,
        };
        self.close_requests(entries, outcome);
        outcome
    }

    /// The request that picks up work which no message asked for.
    fn request_to_go_on(&self) -> Option<Request> {
        if self.saved.has_unfinished_goal() {
            return Some(Request::Goal(GoalCommand::Resume));
        }
        let opener = self.saved.opener()?.clone();
        Some(Request::prompt(opener, Body::default()).resumed())
    }

    /// Posts the agent's words, and fetches the files that they hand over.
    pub(super) fn post_answer(&mut self, text: &str, footer: Option<Footer>) {
        let answer = extract_file_lines(&self.unmarked(text));
        if answer.text.trim().is_empty() && footer.is_none() {
            return;
        }
        self.post(Notice::Answer { text: answer.text, footer });
        for path in answer.paths {
            self.fetch(FetchRequest::File(path));
        }
    }

    /// Records the outcome of these requests, and corrects their reactions and offers.
    pub fn close_requests(&mut self, entries: &[QueueEntry], outcome: MessageState) {
        for entry in entries {
            self.effects.records.extend(entry.moved_to(outcome));
            if entry.has_waiting_reaction()
                && let Some(message) = entry.message()
            {
                self.write(Write::RemoveReaction { message, reaction: StatusReaction::Waiting });
            }
            if entry.is_unsent() && matches!(outcome, MessageState::Withdrawn | MessageState::Stopped) {
                self.withdraw_acceptance(entry);
            }
            if let RequestSource::OneOff { post, .. } = entry.source {
                self.finish_one_off(post, outcome);
            }
            if outcome == MessageState::Answered {
                self.on_request_answered(entry);
            }
            if outcome == MessageState::Withdrawn {
                self.react_withdrawn(entry);
            }
        }
    }

    /// Takes the chosen requests out of the queue, closes them with that outcome, and gives them.
    pub fn take_and_close(&mut self, chosen: impl Fn(&QueueEntry) -> bool, outcome: MessageState) -> Vec<QueueEntry> {
        let entries = self.saved.queue.take(chosen);
        self.close_requests(&entries, outcome);
        entries
    }

    pub(super) fn react_withdrawn(&mut self, entry: &QueueEntry) {
        if let Some(message) = entry.message() {
            self.write(Write::AddReaction { message, reaction: StatusReaction::Withdrawn });
        }
    }
}

fn truncate_error(mut failure: TurnFailure) -> TurnFailure {
    if let TurnFailure::Error(text) | TurnFailure::Overflow(text) | TurnFailure::OnlyRetried { cause: text, .. } =
        &mut failure
        && let Some((end, _)) = text.char_indices().nth(MAX_ERROR)
    {
        text.truncate(end);
    }
    failure
}
