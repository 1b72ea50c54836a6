//! `turnwatch log`: one thread's history, from the database.

mod json;

use anyhow::bail;
use serde_json::{Value, json};

use super::output::{moment, print_json};
use super::print;
use crate::config::ConfigSource;
use crate::conversation::agent::{AskSubject, Reply};
use crate::conversation::notice::CardOutcome;
use crate::conversation::{MessageState, ThreadId};
use crate::redact::Redactor;
use crate::slack::inbound::parse_permalink;
use crate::store::{Database, HistoryEntry, HistoryItem};

/// The arguments of `turnwatch log`.
#[derive(clap::Args)]
pub struct LogArgs {
    /// A link to any message of the thread, or its id as `status` prints it
    #[arg(value_parser = thread)]
    thread: ThreadId,
    #[command(flatten)]
    source: ConfigSource,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn thread(text: &str) -> Result<ThreadId, &'static str> {
    parse_permalink(text)
        .or_else(|| text.parse().ok())
        .ok_or("in Slack, choose \"Copy link\" on a message of the thread")
}

pub fn run(args: &LogArgs) -> anyhow::Result<()> {
    let config = args.source.load()?;
    let database = Database::read_only(&config.storage.dir)?;
    let thread = database.linked_thread(&args.thread)?;
    if database.thread(&thread)?.is_none() {
        bail!("the bot knows no thread {thread}");
    }
    let (history, redactor) = (database.history(&thread)?, Redactor::new(&config.secrets));
    if args.json {
        let entry = |entry: &HistoryEntry| {
            let mut value = json::entry(entry);
            redact(&mut value, &redactor);
            value
        };
        return print_json(
            &json!({ "thread": thread.to_string(), "entries": Vec::from_iter(history.iter().map(entry)) }),
        );
    }
    let line = |entry: &HistoryEntry| {
        let who = entry.who.as_deref().unwrap_or("-").escape_debug();
        format!("{}  {who:<11}  {}\n", moment(entry.at), describe(&entry.what, &redactor))
    };
    print(history.iter().map(line).collect::<String>())
}

/// People's and agents' text is quoted and escaped, so that none of it can drive the terminal.
fn describe(item: &HistoryItem, redactor: &Redactor) -> String {
    let after = |seconds: &Option<u64>| seconds.map(|seconds| format!(" after {seconds}s")).unwrap_or_default();
    match item {
        HistoryItem::Message { state, text, .. } => {
            format!("message, {}: {:?}", state.name(), redactor.text(text))
        }
        HistoryItem::Turn { id, outcome, seconds } => {
            format!("turn {id}, {}{}", outcome.map_or("running", MessageState::name), after(seconds))
        }
        HistoryItem::Card { post, subject, outcome, seconds } => {
            let subject = match subject {
                AskSubject::Command(command) => format!("{:?}", redactor.text(command)),
                other => redactor.text(&json::ask_subject(other).to_string()).replace(char::is_control, "?"),
            };
            format!("approval {post}, {}{}: {subject}", outcome.as_ref().map_or("open", closed), after(seconds))
        }
        HistoryItem::Stop { id: None, source, .. } => {
            format!("Stop ({}), refused since it could not be saved", source.name())
        }
        HistoryItem::Stop { id: Some(id), source, coverage, receipt } => {
            let turn = coverage.turn.map_or("no turn".into(), |turn| format!("turn {turn}"));
            let result = receipt.as_ref().map_or("under way".into(), |it| {
                let verdict = if it.unconfirmed { "not confirmed" } else { "confirmed" };
                format!(
                    "{verdict}, {} commands, {} helpers, {} withdrawn",
                    it.report.commands, it.report.helpers, it.withdrawn
                )
            });
            format!("Stop {id} ({}), aimed at {turn}: {result}", source.name())
        }
    }
}

fn closed(outcome: &CardOutcome) -> &'static str {
    match outcome {
        CardOutcome::Chosen { reply: Reply::Allow, .. } => "allowed",
        CardOutcome::Chosen { reply: Reply::AllowForThread, .. } => "allowed for the thread",
        CardOutcome::Chosen { reply: Reply::Deny, .. } => "denied",
        CardOutcome::Chosen { reply: Reply::Answers(_), .. } => "answered",
        CardOutcome::Expired(_) => "denied for want of an answer",
        CardOutcome::Stopped => "closed by a Stop",
        CardOutcome::TurnEnded => "closed by the turn's end",
        CardOutcome::Restart => "closed by a restart",
        CardOutcome::Dropped => "taken back by the agent",
    }
}

fn redact(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => *text = redactor.text(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, redactor)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact(field, redactor)),
        _ => {}
    }
}
