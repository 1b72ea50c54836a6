//! What a thread reads after a Stop.

use super::thread::Post;
use super::{count, short_duration};
use crate::conversation::agent::{PauseOutcome, RemainingTasks, TaskKind};
use crate::conversation::notice::{Receipt, StopCause, StopRemedy, StoppedHandover};
use crate::conversation::{AccessLoss, Actor};
use crate::slack::render::Piece::{self, Line};

impl Post<'_> {
    pub(super) fn receipt(&self, receipt: &Receipt) -> Vec<Piece> {
        if receipt.finished_first
            && !receipt.has_more()
            && let StopCause::OrderedBy(actor) = &receipt.cause
        {
            return vec![Line(format!("The turn finished just before {} reached it.", self.stop_by(actor)))];
        }
        let mut lines = vec![self.receipt_headline(receipt)];
        lines.extend(what_ended(receipt));
        lines.extend(receipt.handover.map(|stage| stopped_handover(stage).to_owned()));
        lines.extend(
            receipt.unfollowed.map(|number| format!("I no longer follow #{number}; `!pr` takes that up again.")),
        );
        if receipt.finished_first && !matches!(receipt.cause, StopCause::OverBudget(_)) {
            lines.push("The turn had just reached its answer.".to_owned());
        }
        lines.extend(self.receipt_caveats(receipt));
        if receipt.task.as_ref().is_some_and(|task| task.kind == TaskKind::Helper) {
            lines.push("The main turn may keep waiting for a stopped helper, or start it again.".into());
        }
        vec![Line(lines.join(" "))]
    }

    /// The first sentence of a receipt: who or what stopped which work.
    fn receipt_headline(&self, receipt: &Receipt) -> String {
        let after = receipt.after.map(|after| format!(" after {}", short_duration(after))).unwrap_or_default();
        let by = match &receipt.cause {
            StopCause::OrderedBy(actor) => self.actor(actor),
            StopCause::ThreadDeleted => self.actor(&Actor::System),
            // A turn that has answered was not cut short.
            StopCause::OverBudget(budget) if receipt.finished_first => return self.budget_spent(budget),
            StopCause::OverBudget(budget) => {
                return format!("Stopped by a budget{after}. {}", self.budget_spent(budget));
            }
            StopCause::AccessLost(AccessLoss::Channel) => {
                return format!("Stopped{after}, since the bot may no longer work in this channel.");
            }
            StopCause::AccessLost(AccessLoss::Person(_)) => {
                return format!("Stopped{after}, since {} no longer has access here.", self.name);
            }
        };
        match &receipt.task {
            Some(task) if receipt.unconfirmed || receipt.report.remains != RemainingTasks::Nothing => {
                format!("{by} asked to stop {}.", self.task(task))
            }
            Some(task) => format!("Stopped by {by}: {}.", self.task(task)),
            None => format!("Stopped by {by}{after}."),
        }
    }

    /// The sentences about whatever the Stop may not have achieved, and what the bot did about that.
    fn receipt_caveats(&self, receipt: &Receipt) -> Vec<String> {
        let mut caveats = Vec::new();
        match &receipt.pause {
            Some(PauseOutcome::Failed(cause)) => {
                caveats.push(format!("Pausing the goal failed: {}.", self.wording.inline(cause)));
            }
            Some(PauseOutcome::Unknown) => caveats.push("The pause of the goal was not confirmed.".into()),
            Some(PauseOutcome::Unsupported) => caveats.push("This version of the agent has no goals to pause.".into()),
            Some(PauseOutcome::Paused | PauseOutcome::NoActiveGoal) | None => {}
        }
        if receipt.report.unlisted {
            caveats.push(
                "This version of the agent can't list its background terminals, so I looked among its processes."
                    .into(),
            );
        }
        let work_left = match receipt.report.remains {
            RemainingTasks::StillRunning => Some("The background task wasn't stopped."),
            RemainingTasks::Nothing if !receipt.unconfirmed => None,
            RemainingTasks::Nothing | RemainingTasks::Unknown => Some("Cancellation was not confirmed."),
        };
        caveats.extend(work_left.map(String::from));
        caveats.push(match &receipt.remedy {
            Some(StopRemedy::AgentEnded) => {
                "I ended the agent and everything that it started. The next message resumes the session.".into()
            }
            Some(StopRemedy::AgentUnreachable(cause)) => {
                format!("I could not make sure that the agent has ended: {}.", self.wording.inline(cause))
            }
            Some(StopRemedy::StillTrying(cause)) => {
                let cause = cause.as_ref().map(|cause| format!(": {}", self.wording.inline(cause))).unwrap_or_default();
                format!("I can't reach the agent, and keep trying to stop it{cause}.")
            }
            Some(StopRemedy::Restart) => {
                "The bot went down meanwhile, and the agent and all that it started were ended.".into()
            }
            None if work_left.is_some() => {
                "I left the agent running for its other work. `!stop` ends everything.".into()
            }
            None => return caveats,
        });
        caveats
    }

    /// What an actor's Stop is called, such as "Ana's Stop".
    pub(super) fn stop_by(&self, actor: &Actor) -> String {
        match actor {
            Actor::Person(_) => format!("{}'s Stop", self.name),
            Actor::Rule(_) | Actor::Operator => format!("a Stop by {}", self.actor(actor)),
            Actor::System => "a Stop".to_owned(),
        }
    }

    /// What an actor is called. A person must be the one that [`super::people_in`] names.
    fn actor(&self, actor: &Actor) -> String {
        match actor {
            Actor::Person(_) => self.name.clone(),
            Actor::Rule(rule) => format!("the rule {}", self.wording.code(rule.name.as_str())),
            Actor::Operator => "an operator".to_owned(),
            Actor::System => "the bot".to_owned(),
        }
    }
}

/// What a Stop could not take back of a push.
fn stopped_handover(stage: StoppedHandover) -> &'static str {
    match stage {
        StoppedHandover::Waiting => "The branch was not pushed.",
        StoppedHandover::Pushing => "The push may have gone through, but no pull request was opened for it.",
        StoppedHandover::Opening => "The branch was pushed, and a pull request may have been opened for it.",
    }
}

/// A sentence such as "2 commands and 1 helper ended, goal paused, 3 messages withdrawn.", if there is any to say.
fn what_ended(receipt: &Receipt) -> Option<String> {
    let tasks = [(receipt.report.commands, "command"), (receipt.report.helpers, "helper")];
    let tasks: Vec<_> =
        tasks.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)).collect();
    let mut parts = Vec::new();
    if !tasks.is_empty() {
        parts.push(format!("{} ended", tasks.join(" and ")));
    }
    if receipt.pause == Some(PauseOutcome::Paused) {
        parts.push("goal paused".to_owned());
    }
    if receipt.withdrawn > 0 {
        parts.push(format!("{} withdrawn", count(receipt.withdrawn as u64, "message")));
    }
    if receipt.one_offs > 0 {
        parts.push(format!("{} cancelled", count(receipt.one_offs as u64, "scheduled run")));
    }
    let sentence = parts.join(", ");
    let (first, rest) = sentence.split_at_checked(1)?;
    Some(format!("{}{rest}.", first.to_uppercase()))
}
