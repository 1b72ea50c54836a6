//! `turnwatch status`: the live threads and the parked messages, from the database.

use anyhow::Context;
use serde_json::{Value, json};

use super::output::{format_time, link, named, print, print_json};
use crate::config::ConfigSource;
use crate::conversation::{SavedState, ThreadId, ThreadOverview};
use crate::slack::work_state;
use crate::store::{Database, Flag, Lock, Names, ParkedRow};

/// The arguments of `turnwatch status`.
#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    source: ConfigSource,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &StatusArgs) -> anyhow::Result<()> {
    let dir = super::storage_dir(&args.source)?;
    let database = Database::read_only(&dir)?;
    let bot = if Lock::holder(&dir)?.is_none() {
        "not running"
    } else if database.flag(Flag::Draining)?.is_some() {
        "draining"
    } else {
        "running"
    };
    let mut threads = Vec::new();
    for (id, saved) in unfinished_threads(&database)? {
        if let Some(overview) = ThreadOverview::of_saved(&saved) {
            threads.push((id, overview));
        }
    }
    let parked = database.parked()?;
    let names = database.names()?;

    if args.json {
        return print_json(&json!({
            "bot": bot,
            "threads": Vec::from_iter(threads.iter().map(|(id, overview)| thread_json(id, overview, &names))),
            "parked": Vec::from_iter(parked.iter().map(parked_json)),
        }));
    }
    let mut lines = vec![format!("The bot is {bot}."), format!("Live threads: {}", threads.len())];
    lines.extend(threads.iter().map(|(id, overview)| thread_line(id, overview, &names)));
    lines.push(format!("Parked messages: {}", parked.len()));
    lines.extend(parked.iter().map(parked_line));
    print(lines.join("\n") + "\n")
}

/// The saved state of each thread that has unfinished work, by its id.
pub fn unfinished_threads(database: &Database) -> anyhow::Result<Vec<(ThreadId, SavedState)>> {
    let mut threads = Vec::new();
    for id in database.unfinished_threads()? {
        if let Some(stored) = database.thread(&id).with_context(|| format!("the thread {id} can't be read"))? {
            threads.push((id, stored.saved));
        }
    }
    Ok(threads)
}

fn thread_json(id: &ThreadId, overview: &ThreadOverview, names: &Names) -> Value {
    json!({
        "thread": id.to_string(),
        "state": work_state(overview.state),
        "turn": overview.turn.map(|turn| turn.id.0),
        "since": overview.turn.map(|turn| format_time(turn.began)),
        "people": people(overview),
        "names": Vec::from_iter(people(overview).into_iter().map(|person| names.get(person))),
        "channel_name": names.get(id.channel.as_str()),
        "link": link(id, names),
        "unanswered": overview.unanswered,
        "tasks": overview.tasks,
    })
}

fn thread_line(id: &ThreadId, overview: &ThreadOverview, names: &Names) -> String {
    let since = overview.turn.map(|turn| format!(" since {}", format_time(turn.began))).unwrap_or_default();
    format!(
        "  {id}  {}{since}, {} unanswered, {} in the background  {}\n    in {}  {}",
        work_state(overview.state),
        overview.unanswered,
        overview.tasks,
        Vec::from_iter(people(overview).into_iter().map(|person| named(person, names))).join(", "),
        named(id.channel.as_str(), names),
        link(id, names).unwrap_or_default()
    )
}

fn people(overview: &ThreadOverview) -> Vec<&str> {
    overview.people.iter().map(|user| user.as_str()).collect()
}

fn parked_json(parked: &ParkedRow) -> Value {
    json!({
        "thread": parked.thread.to_string(),
        "what": parked.subject,
        "reason": parked.reason,
        "since": format_time(parked.at),
    })
}

fn parked_line(parked: &ParkedRow) -> String {
    format!(
        "  {}  {} since {}: {}",
        parked.thread,
        parked.subject,
        format_time(parked.at),
        parked.reason.escape_debug()
    )
}
