//! `turnwatch log`: one thread's history or a list of threads, from the database.

mod json;
mod listing;

use anyhow::bail;
use serde_json::{Value, json};

use self::listing::ListArgs;
use super::output::{format_time, print_json};
use super::print;
use super::selection::parse_thread;
use crate::config::ConfigSource;
use crate::conversation::agent::{AskSubject, Reply};
use crate::conversation::notice::{CardOutcome, Receipt};
use crate::conversation::{MessageState, ThreadId};
use crate::redact::Redactor;
use crate::slack::{count, dollars, step_result};
use crate::store::{Database, HistoryEntry, HistoryItem, TurnSpending};

/// The arguments of `turnwatch log`.
#[derive(clap::Args)]
pub struct LogArgs {
    /// A link to any message of the thread, or its id as `status` prints it. Without one, threads are listed
    #[arg(value_parser = parse_thread, conflicts_with = "ListArgs")]
    thread: Option<ThreadId>,
    #[command(flatten)]
    list: ListArgs,
    #[command(flatten)]
    source: ConfigSource,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &LogArgs) -> anyhow::Result<()> {
    let config = args.source.load()?;
    let database = Database::read_only(&config.storage.dir)?;
    let Some(thread) = &args.thread else {
        return listing::run(&args.list, &database, &config.spending.zone, args.json);
    };
    let thread = database.linked_thread(thread)?;
    if database.thread(&thread)?.is_none() {
        bail!("the bot knows no thread {thread}");
    }
    let history = database.history(&thread)?;
    let redactor = Redactor::new(&config.secrets);
    if args.json {
        let mut entries = Value::from_iter(history.iter().map(json::entry));
        redact(&mut entries, &redactor);
        return print_json(&json!({ "thread": thread.to_string(), "entries": entries }));
    }
    let line = |entry: &HistoryEntry| {
        let who = entry.who.as_deref().unwrap_or("-").escape_debug();
        format!("{}  {who:<11}  {}\n", format_time(entry.at), describe(&entry.what, &redactor))
    };
    print(history.iter().map(line).collect::<String>())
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

/// Redacts every string in a JSON value.
fn redact(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => *text = redactor.text(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, redactor)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact(field, redactor)),
        _ => {}
    }
}
