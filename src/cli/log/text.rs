//! A thread's history in words, as `turnwatch log` prints it.

use super::json;
use crate::cli::output::format_time;
use crate::conversation::MessageState;
use crate::conversation::agent::{AskSubject, Reply};
use crate::conversation::notice::{CardOutcome, Receipt};
use crate::redact::Redactor;
use crate::slack::{count, dollars, step_result};
use crate::store::{HistoryEntry, HistoryItem, TurnSpending};

/// The whole history, redacted. Each entry starts a line with its time and who it is from.
pub fn history(entries: &[HistoryEntry], redactor: &Redactor) -> String {
    let line = |entry: &HistoryEntry| {
        let who = entry.who.as_deref().unwrap_or("-").escape_debug();
        format!("{}  {who:<11}  {}\n", format_time(entry.at), describe(&entry.what, redactor))
    };
    entries.iter().map(line).collect()
}

/// One entry in words. People's and agents' text is quoted and escaped, so that none of it can drive the terminal.
fn describe(item: &HistoryItem, redactor: &Redactor) -> String {
    let after = |seconds: &Option<u64>| seconds.map(|seconds| format!(" after {seconds}s")).unwrap_or_default();
    match item {
        HistoryItem::Message { state, text, .. } => {
            format!("message, {}: {:?}", state.name(), redactor.text(text))
        }
        HistoryItem::Turn { id, outcome, seconds, log, spending } => {
            let mut lines =
                vec![format!("turn {id}, {}{}", outcome.map_or("running", MessageState::name), after(seconds))];
            if log.earlier > 0 {
                lines.push(format!("({} no longer stored)", count(log.earlier, "earlier step")));
            }
            lines.extend(log.steps.iter().map(|it| format!("{:<8} {:?}", step_result(it), redactor.text(&it.title))));
            for TurnSpending { agent, model, amount } in spending {
                let cost = amount.known_cost().map(|cost| format!(", {}", dollars(cost))).unwrap_or_default();
                let model =
                    model.as_deref().map(|model| format!(" with {:?}", redactor.text(model))).unwrap_or_default();
                lines.push(format!("{}{cost} by {agent}{model}", count(amount.tokens.total(), "token")));
            }
            lines.join("\n    ")
        }
        HistoryItem::Card { post, subject, outcome, seconds } => {
            let subject = match subject {
                AskSubject::Command(command) => format!("{:?}", redactor.text(command)),
                other => redactor.text(&json::ask_subject(other).to_string()).replace(char::is_control, "?"),
            };
            format!(
                "approval {post}, {}{}: {subject}",
                outcome.as_ref().map_or("open", describe_card_outcome),
                after(seconds)
            )
        }
        HistoryItem::Stop { id: None, source, .. } => {
            format!("Stop ({}), refused since it could not be saved", source.name())
        }
        HistoryItem::Stop { id: Some(id), source, coverage, receipt } => {
            let turn = coverage.turn.map_or("no turn".into(), |turn| format!("turn {turn}"));
            let result = receipt.as_ref().map_or("under way".into(), describe_receipt);
            format!("Stop {id} ({}), aimed at {turn}: {result}", source.name())
        }
    }
}

fn describe_receipt(receipt: &Receipt) -> String {
    format!(
        "{}, {} commands, {} helpers, {} withdrawn",
        if receipt.unconfirmed { "not confirmed" } else { "confirmed" },
        receipt.report.commands,
        receipt.report.helpers,
        receipt.withdrawn
    )
}

fn describe_card_outcome(outcome: &CardOutcome) -> &'static str {
    match outcome {
        CardOutcome::Chosen { reply: Reply::Allow, .. } => "allowed",
        CardOutcome::Chosen { reply: Reply::AllowForThread, .. } => "allowed for the thread",
        CardOutcome::Chosen { reply: Reply::Deny, .. } => "denied",
        CardOutcome::Chosen { reply: Reply::Answers(_) | Reply::Option(_), .. } => "answered",
        CardOutcome::ClassAllowed { .. } => "allowed with its like for the thread",
        CardOutcome::Revised(_) => "sent back for revision",
        CardOutcome::Replaced => "replaced",
        CardOutcome::SlotGivenUp => "closed to free its agent",
        CardOutcome::Expired(_) => "denied for want of an answer",
        CardOutcome::Stopped => "closed by a Stop",
        CardOutcome::TurnEnded => "closed by the turn's end",
        CardOutcome::Restart => "closed by a restart",
        CardOutcome::Dropped => "taken back by the agent",
    }
}
