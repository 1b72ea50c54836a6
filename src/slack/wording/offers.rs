//! What a thread reads when a turn has failed or a request has not run, with the button that tries again.

use super::thread::{AGENT_EXITED, Post};
use super::{line, short_duration};
use crate::conversation::Choice;
use crate::conversation::agent::{Question, Reply};
use crate::conversation::notice::{Acceptance, AgentStage, Card, CardOutcome, OfferReason, TurnFailure};
use crate::conversation::watch::GRACE;
use crate::slack::render::Piece::{self, Buttons, Line, Quote};

/// The words for what an offer's button does.
struct OfferedAction {
    label: &'static str,
    /// What the post says once the offer is accepted, before "by Ana" or "automatically".
    accepted: &'static str,
}

const RETRY: OfferedAction = OfferedAction { label: "Retry", accepted: "Retried" };
const SEND_AGAIN: OfferedAction = OfferedAction { label: "Retry", accepted: "Sent again" };
const CONTINUE: OfferedAction = OfferedAction { label: "Continue", accepted: "Continued" };
const RUN_NOW: OfferedAction = OfferedAction { label: "Run it now", accepted: "Started" };
const NEW_SESSION: OfferedAction = OfferedAction { label: "New session", accepted: "Started again in a new session" };

impl Post<'_> {
    pub(super) fn offer(&self, reason: &OfferReason, acceptance: Option<&Acceptance>) -> Vec<Piece> {
        let link = |ts, label| self.wording.link(self.thread, ts, label);
        let (mut pieces, action) = match reason {
            OfferReason::Plan(card) => return self.plan_offer(card, acceptance),
            OfferReason::Question(question) => return self.question_offer(question, acceptance),
            OfferReason::Failure(failure @ TurnFailure::Overflow(_)) => (self.failure(failure), NEW_SESSION),
            OfferReason::Failure(failure) => (self.failure(failure), RETRY),
            OfferReason::Restart { unconfirmed } => {
                let doubt = if *unconfirmed { " Delivery of the message to the agent is unconfirmed." } else { "" };
                (line(format!("Interrupted by a restart.{doubt}")), CONTINUE)
            }
            OfferReason::TasksCutOff { tasks, outage } => (self.tasks_cut_off(tasks, *outage), CONTINUE),
            OfferReason::Unconfirmed(ts) => {
                let message = link(*ts, "a message");
                let words = format!("Delivery of {message} is unconfirmed: the agent may or may not have got it.");
                (line(words), SEND_AGAIN)
            }
            OfferReason::Late { message: ts, age } => {
                let message = link(*ts, "A message");
                let age = short_duration(*age);
                (line(format!("{message} reached me {age} late, so I have not run it. Run it now?")), RUN_NOW)
            }
            OfferReason::SlotGivenUp(waited) => {
                let words = format!(
                    "Nobody answered for {}, and another thread was waiting for an agent, so I ended this turn.",
                    short_duration(*waited)
                );
                (line(words), CONTINUE)
            }
            OfferReason::OverBudget(budget) if acceptance.is_none() => {
                (line(format!("This has not run. {}", self.budget_spent(budget))), RETRY)
            }
            OfferReason::OverBudget(_) => (line("This had not run, since a budget was spent."), RETRY),
            OfferReason::MissedOneOff(lateness) => {
                let words = format!(
                    "Something was scheduled here for {} ago, and I have missed that. Run it now?",
                    short_duration(*lateness)
                );
                (line(words), RUN_NOW)
            }
        };
        pieces.push(self.button_or_acceptance(action, acceptance));
        pieces
    }

    /// The end of an offer: its button, or who has accepted it.
    fn button_or_acceptance(&self, action: OfferedAction, acceptance: Option<&Acceptance>) -> Piece {
        let OfferedAction { label, accepted } = action;
        let Some(acceptance) = acceptance else { return Buttons(vec![self.choice(label, Choice::Accept)]) };
        Line(match (&acceptance.by, acceptance.withdrawn) {
            (None, false) => format!("{accepted} automatically."),
            (None, true) => "It was to go on automatically, but that was withdrawn.".into(),
            (Some(_), false) => format!("{accepted} by {}.", self.name),
            (Some(_), true) => format!("{} chose *{label}*, but that was withdrawn before it ran.", self.name),
        })
    }

    fn plan_offer(&self, card: &Card, acceptance: Option<&Acceptance>) -> Vec<Piece> {
        let by = acceptance.and_then(|acceptance| acceptance.by.clone());
        let outcome = by.map(|by| CardOutcome::Chosen { by, reply: Reply::Allow });
        let mut pieces = self.plan_card(card, outcome.as_ref());
        if acceptance.is_some_and(|acceptance| acceptance.withdrawn) {
            pieces.push(Line("That was withdrawn before the agent had it.".into()));
        }
        pieces
    }

    fn question_offer(&self, question: &Question, acceptance: Option<&Acceptance>) -> Vec<Piece> {
        let mut pieces = line("The agent asks:");
        match acceptance {
            None => pieces.extend(self.question(question, 0)),
            Some(acceptance) => {
                pieces.extend([Quote(question.text.clone()), self.answered(acceptance.option.as_slice())]);
                if acceptance.withdrawn {
                    pieces.push(Line("That answer was withdrawn before the agent had it.".into()));
                }
            }
        }
        pieces
    }

    fn failure(&self, failure: &TurnFailure) -> Vec<Piece> {
        let (words, quote) = match failure {
            TurnFailure::Error(error) if !error.trim().is_empty() => (String::new(), error.as_str()),
            TurnFailure::Overflow(error) => (" the session has outgrown the model's context.".into(), error.as_str()),
            TurnFailure::Error(_) | TurnFailure::Empty => (" the agent left no message and no error.".into(), ""),
            TurnFailure::Interrupted => (" the agent says that it was interrupted, and left no error.".into(), ""),
            TurnFailure::Denied => (" its request was denied. Tell the agent what to do instead.".into(), ""),
            TurnFailure::AgentExited => return self.failure(&TurnFailure::Error(AGENT_EXITED.to_owned())),
            TurnFailure::PromptDropped { times } => {
                return self.failure(&TurnFailure::Error(format!("The agent dropped the message {times} times.")));
            }
            TurnFailure::Hung(stage) => {
                let stage = match stage {
                    AgentStage::Starting => "starting",
                    AgentStage::ReceivingPrompt => "handing it the message",
                    AgentStage::ContinuingGoal => "going on with the goal",
                    AgentStage::Reported(stage) => stage,
                };
                (
                    format!(
                        " the agent hung for {} while {}, so I ended it.",
                        short_duration(GRACE),
                        self.wording.inline(stage)
                    ),
                    "",
                )
            }
            TurnFailure::OnlyRetried { limit, cause } => {
                (format!(" the agent only retried for {}, so I ended it.", short_duration(*limit)), cause.as_str())
            }
            TurnFailure::NothingToPassOn(omissions) => {
                let lead = Line("The turn ended without an answer: nothing of the message could be passed on.".into());
                return [vec![lead], self.wording.omissions(self.thread, omissions)].concat();
            }
            TurnFailure::AccessUnknown => {
                (" Slack would not say whether its sender still has access, so it did not run.".into(), "")
            }
            TurnFailure::Panic => (" turnwatch ran into a bug of its own. Its log has the details.".into(), ""),
        };
        vec![Line(format!("The turn ended without an answer:{words}")), Quote(quote.to_owned())]
    }
}
