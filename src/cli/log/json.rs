//! A thread's history as `turnwatch log --json` prints it.
//!
//! Scripts read this output, so every name is spelled out here. None comes from a Rust type or from the stored format.

use std::time::Duration;

use serde_json::{Value, json};

use crate::cli::output::format_time;
use crate::cli::usage::amount_json;
use crate::conversation::agent::{
    AskClass, AskSubject, FinishedStep, PauseOutcome, RemainingTasks, Reply, StepKind, StepOutcome, StopReport, Task,
    TaskKind,
};
use crate::conversation::notice::{CardOutcome, Receipt, StopCause, StopRemedy};
use crate::conversation::{AccessLoss, MessageState, StopCoverage, ThreadId};
use crate::redact::Redactor;
use crate::store::{HistoryEntry, HistoryItem, TurnSpending};

/// A thread's whole history, redacted.
pub fn history(thread: &ThreadId, entries: &[HistoryEntry], redactor: &Redactor) -> Value {
    let mut entries = Value::from_iter(entries.iter().map(entry));
    redact(&mut entries, redactor);
    json!({"thread": thread.to_string(), "entries": entries})
}

/// Redacts every string in a JSON value.
fn redact(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => *text = redactor.text(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, redactor)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact(field, redactor)),
        _ => {}
    }
}

/// One entry of a thread's history, not yet redacted.
fn entry(entry: &HistoryEntry) -> Value {
    let mut value = match &entry.what {
        HistoryItem::Message { ts, state, text } => {
            json!({"kind": "message", "ts": ts.to_string(), "state": state.name(), "text": text})
        }
        HistoryItem::Turn { id, outcome, seconds, log, spending } => {
            let outcome = outcome.map(MessageState::name);
            let mut turn = json!({"kind": "turn", "id": id.0, "outcome": outcome, "seconds": seconds});
            if !log.steps.is_empty() {
                turn["steps"] = Value::from_iter(log.steps.iter().map(step));
                turn["earlier_steps"] = json!(log.earlier);
            }
            if !spending.is_empty() {
                turn["usage"] = Value::from_iter(spending.iter().map(usage));
            }
            turn
        }
        HistoryItem::Card { post, subject, outcome, seconds } => json!({
            "kind": "approval",
            "id": post.0,
            "subject": ask_subject(subject),
            "closing": outcome.as_ref().map(card_outcome),
            "seconds": seconds,
        }),
        HistoryItem::Stop { id, source, coverage, receipt } => json!({
            "kind": "stop",
            // A refused Stop has no id, which this output gives as 0.
            "id": id.map_or(0, |id| id.0),
            "way": source.name(),
            "target": stop_coverage(coverage),
            "result": receipt.as_ref().map(stop_result),
        }),
    };
    value["at"] = json!(format_time(entry.at));
    value["who"] = json!(entry.who);
    value
}

fn usage(TurnSpending { agent, model, amount }: &TurnSpending) -> Value {
    let mut usage = amount_json(*amount);
    usage["agent"] = json!(agent);
    usage["model"] = json!(model);
    usage
}

fn step(step: &FinishedStep) -> Value {
    let kind = match step.kind {
        StepKind::Command => "command",
        StepKind::Edit => "edit",
        StepKind::Tool => "tool",
    };
    let (outcome, exit_code) = match step.outcome {
        StepOutcome::Exited(code) => (if code == 0 { "done" } else { "failed" }, Some(code)),
        StepOutcome::Done => ("done", None),
        StepOutcome::Failed => ("failed", None),
        StepOutcome::Denied => ("denied", None),
    };
    json!({"kind": kind, "title": step.title, "outcome": outcome, "exit_code": exit_code})
}

/// What an approval or a question was about.
pub fn ask_subject(subject: &AskSubject) -> Value {
    match subject {
        AskSubject::Command(command) => json!({"Command": command}),
        AskSubject::Diff(diff) => json!({"Diff": diff}),
        AskSubject::Tool { name, input } => json!({"Tool": {"name": name, "input": input}}),
        AskSubject::Screen(screen) => json!({"Screen": screen}),
        AskSubject::Plan(plan) => json!({"Plan": plan}),
        AskSubject::Confirmation { server, message } => json!({"Confirmation": {"server": server, "message": message}}),
        AskSubject::Questions(questions) => {
            let questions = questions.iter().map(|it| json!({"text": it.text, "options": it.options}));
            json!({"Questions": Value::from_iter(questions)})
        }
    }
}

fn card_outcome(outcome: &CardOutcome) -> Value {
    match outcome {
        CardOutcome::Chosen { by, reply: chosen } => json!({"Chosen": [by.as_str(), reply(chosen)]}),
        CardOutcome::ClassAllowed { by, class } => {
            let class = match class {
                AskClass::CommandPrefix(prefix) => json!({"AllowCommandPrefix": prefix}),
                AskClass::Tool(tool) => json!({"AllowTool": tool}),
            };
            json!({"Chosen": [by.as_str(), class]})
        }
        CardOutcome::Revised(by) => json!({"Revised": by.as_str()}),
        CardOutcome::Replaced => json!("Replaced"),
        CardOutcome::SlotGivenUp => json!("SlotGivenUp"),
        CardOutcome::Expired(after) => json!({"Expired": duration(*after)}),
        CardOutcome::Stopped => json!("Stopped"),
        CardOutcome::TurnEnded => json!("TurnEnded"),
        CardOutcome::Restart => json!("Restart"),
        CardOutcome::Dropped => json!("Dropped"),
    }
}

fn reply(reply: &Reply) -> Value {
    match reply {
        Reply::Allow => json!("Allow"),
        Reply::AllowForThread => json!("AllowForThread"),
        Reply::Deny => json!("Deny"),
        Reply::Answers(answers) => json!({"Answers": answers}),
        Reply::Option(index) => json!({"Option": index}),
    }
}

fn stop_coverage(coverage: &StopCoverage) -> Value {
    json!({
        "cut_off": coverage.cut_off.map(|ts| ts.0),
        "turn": coverage.turn.map(|turn| turn.0),
        "tasks": Value::from_iter(coverage.tasks.iter().map(|task| task.as_str())),
        "withdrawn": Value::from_iter(coverage.withdrawn.iter().map(|ts| ts.0)),
    })
}

fn stop_result(receipt: &Receipt) -> Value {
    let by = match &receipt.cause {
        StopCause::OrderedBy(actor) => actor.name_unless_system(),
        StopCause::AccessLost(_) | StopCause::ThreadDeleted | StopCause::OverBudget(_) => None,
    };
    let mut value = json!({
        "by": by,
        "after": receipt.after.map(duration),
        "finished_first": receipt.finished_first,
        "task": receipt.task.as_ref().map(task),
        "withdrawn": receipt.withdrawn,
        "sweep": stop_report(&receipt.report),
        "pause": receipt.pause.as_ref().map(pause_outcome),
        "unconfirmed": receipt.unconfirmed,
        "remedy": receipt.remedy.as_ref().map(stop_remedy),
    });
    if let StopCause::OverBudget(budget) = &receipt.cause {
        value["budget"] = json!(budget.name());
    }
    if let StopCause::AccessLost(loss) = &receipt.cause {
        value["access_lost"] = match loss {
            AccessLoss::Channel => json!("Channel"),
            AccessLoss::Person(user) => json!({"Person": user.as_str()}),
        };
    }
    value
}

fn task(task: &Task) -> Value {
    let kind = match task.kind {
        TaskKind::Helper => "Helper",
        TaskKind::Command => "Command",
    };
    json!({"id": task.id.as_str(), "kind": kind, "title": task.title})
}

fn stop_report(report: &StopReport) -> Value {
    let remains = match report.remains {
        RemainingTasks::Nothing => "Nothing",
        RemainingTasks::StillRunning => "StillRunning",
        RemainingTasks::Unknown => "Unknown",
    };
    json!({"commands": report.commands, "helpers": report.helpers, "remains": remains, "unlisted": report.unlisted})
}

fn pause_outcome(outcome: &PauseOutcome) -> Value {
    match outcome {
        PauseOutcome::Paused => json!("Paused"),
        PauseOutcome::NoActiveGoal => json!("NoActiveGoal"),
        PauseOutcome::Unsupported => json!("Unsupported"),
        PauseOutcome::Failed(cause) => json!({"Failed": cause}),
        PauseOutcome::Unknown => json!("Unknown"),
    }
}

fn stop_remedy(remedy: &StopRemedy) -> Value {
    match remedy {
        StopRemedy::AgentEnded => json!("AgentEnded"),
        StopRemedy::AgentUnreachable(cause) => json!({"AgentUnreachable": cause}),
        StopRemedy::StillTrying(cause) => json!({"StillTrying": cause}),
        StopRemedy::Restart => json!("Restart"),
    }
}

fn duration(duration: Duration) -> Value {
    json!({"secs": duration.as_secs(), "nanos": duration.subsec_nanos()})
}
