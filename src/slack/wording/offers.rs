//! What a thread reads when a turn has failed or a request has not run, with the button that tries again.

use super::span;
use super::thread::{AGENT_EXITED, Post};
use crate::conversation::Choice;
use crate::conversation::agent::Reply;
use crate::conversation::notice::{Acceptance, AgentStage, CardOutcome, OfferReason, TurnFailure};
use crate::conversation::watch::GRACE;
use crate::slack::render::Piece::{self, Buttons, Line, Quote};

impl Post<'_> {
    pub(super) fn offer(&self, reason: &OfferReason, acceptance: Option<&Acceptance>) -> Vec<Piece> {
        let message = |ts, label| self.wording.link(self.thread, ts, label);
        let (mut pieces, label, accepted) = match reason {
            OfferReason::Failure(failure @ TurnFailure::Overflow(_)) => {
                (self.failure(failure), "New session", "Started again in a new session")
            }
            OfferReason::Failure(failure) => (self.failure(failure), "Retry", "Retried"),
            OfferReason::Restart { unconfirmed } => {
                let doubt = if *unconfirmed { " Delivery of the message to the agent is unconfirmed." } else { "" };
                (vec![Line(format!("Interrupted by a restart.{doubt}"))], "Continue", "Continued")
            }
            OfferReason::TasksCutOff { tasks, outage } => (self.tasks_cut_off(tasks, *outage), "Continue", "Continued"),
            OfferReason::Unconfirmed(ts) => {
                let doubt = format!(
                    "Delivery of {} is unconfirmed: the agent may or may not have got it.",
                    message(*ts, "a message")
                );
                (vec![Line(doubt)], "Retry", "Sent again")
            }
            OfferReason::Late { message: ts, age } => {
                let late = format!(
                    "{} reached me {} late, so I have not run it. Run it now?",
                    message(*ts, "A message"),
                    span(*age)
                );
                (vec![Line(late)], "Run it now", "Started")
            }
            OfferReason::SlotGivenUp(waited) => {
                let words = format!(
                    "Nobody answered for {}, and another thread was waiting for an agent, so I ended this turn.",
                    span(*waited)
                );
                (vec![Line(words)], "Continue", "Continued")
            }
            OfferReason::OverBudget(budget) if acceptance.is_none() => {
                (vec![Line(format!("This has not run. {}", self.budget_spent(budget)))], "Retry", "Retried")
            }
            OfferReason::OverBudget(_) => {
                (vec![Line("This had not run, since a budget was spent.".into())], "Retry", "Retried")
            }
            OfferReason::MissedOneOff(lateness) => {
                let words = format!(
                    "Something was scheduled here for {} ago, and I have missed that. Run it now?",
                    span(*lateness)
                );
                (vec![Line(words)], "Run it now", "Started")
            }
            OfferReason::Plan(card) => {
                let by = acceptance.and_then(|acceptance| acceptance.by.clone());
                let outcome = by.map(|by| CardOutcome::Chosen { by, reply: Reply::Allow });
                let mut pieces = self.plan_card(card, outcome.as_ref());
                if acceptance.is_some_and(|acceptance| acceptance.withdrawn) {
                    pieces.push(Line("That was withdrawn before the agent had it.".into()));
                }
                return pieces;
            }
            OfferReason::Question(question) => {
                let mut pieces = vec![Line("The agent asks:".into())];
                match acceptance {
                    None => pieces.extend(self.question(question, 0)),
                    Some(acceptance) => {
                        pieces.extend([Quote(question.text.clone()), self.answered(acceptance.option.as_slice())]);
                        if acceptance.withdrawn {
                            pieces.push(Line("That answer was withdrawn before the agent had it.".into()));
                        }
                    }
                }
                return pieces;
            }
        };
        pieces.push(match acceptance {
            Some(Acceptance { by: None, withdrawn: false, .. }) => Line(format!("{accepted} automatically.")),
            Some(Acceptance { by: None, .. }) => Line("It was to go on automatically, but that was withdrawn.".into()),
            None => Buttons(vec![self.choice(label, Choice::Accept)]),
            Some(Acceptance { withdrawn: true, .. }) => {
                Line(format!("{} chose *{label}*, but that was withdrawn before it ran.", self.name))
            }
            Some(_) => Line(format!("{accepted} by {}.", self.name)),
        });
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
                    format!(" the agent hung for {} while {}, so I ended it.", span(GRACE), self.wording.inline(stage)),
                    "",
                )
            }
            TurnFailure::OnlyRetried { limit, cause } => {
                (format!(" the agent only retried for {}, so I ended it.", span(*limit)), cause.as_str())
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
