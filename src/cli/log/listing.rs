//! Lists the threads that have had turns, by person, channel and date.

use anyhow::bail;
use serde_json::{Value, json};

use crate::calendar::Zone;
use crate::cli::output::{format_time, link, named, print, print_json};
use crate::cli::selection::PastTime;
use crate::conversation::{MessageState, Time};
use crate::slack::count;
use crate::store::{Database, Names, ThreadFilter, ThreadSummary};

const DEFAULT_LIMIT: u32 = 100;

/// The arguments of `turnwatch log` that choose threads to list.
#[derive(clap::Args)]
pub struct ListArgs {
    /// List the threads in which this person has had a turn: a member id, a name, or rule:NAME
    #[arg(long)]
    person: Option<String>,
    /// List the threads of this channel: an id or a name
    #[arg(long)]
    channel: Option<String>,
    /// List turns from then on: a date such as 2027-01-31, a span such as 7d, today or yesterday
    #[arg(long, value_name = "WHEN", value_parser = PastTime::parse)]
    since: Option<PastTime>,
    /// List turns up to the end of that
    #[arg(long, value_name = "WHEN", value_parser = PastTime::parse)]
    until: Option<PastTime>,
    /// How many threads to list, the latest first [default: 100]
    #[arg(long)]
    limit: Option<u32>,
}

pub fn run(args: &ListArgs, database: &Database, zone: &Zone, as_json: bool) -> anyhow::Result<()> {
    let names = database.names()?;
    let limit = args.limit.unwrap_or(DEFAULT_LIMIT);
    let mut threads = database.find_threads(&ThreadFilter {
        people: ids(args.person.as_deref(), &names)?,
        channels: ids(args.channel.as_deref(), &names)?,
        since: args.since.map_or(Time(i64::MIN), |since| since.start(zone)),
        before: args.until.map_or(Time(i64::MAX), |until| until.end(zone)),
        limit: limit.saturating_add(1),
    })?;
    if threads.len() > limit as usize {
        threads.pop();
        eprintln!("There are more than {}. Raise --limit to see them.", count(limit, "thread"));
    }
    if as_json {
        return print_json(&Value::from_iter(threads.iter().map(|thread| summary_json(thread, &names))));
    }
    if threads.is_empty() {
        return print("No thread has had such a turn.\n");
    }
    print(String::from_iter(threads.iter().map(|thread| summary_line(thread, &names))))
}

/// The ids that an argument stands for. No argument stands for any.
fn ids(argument: Option<&str>, names: &Names) -> anyhow::Result<Vec<String>> {
    let Some(text) = argument.map(|text| text.trim().trim_start_matches(['@', '#'])) else { return Ok(Vec::new()) };
    let mut ids = Vec::from_iter(names.ids_named(text).into_iter().map(str::to_owned));
    let is_id = !text.is_empty() && text.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit());
    if is_id || text.starts_with("rule:") {
        ids.push(text.to_owned());
    }
    if ids.is_empty() {
        bail!("no person or channel called {text:?} has had a turn. Give its id, if it may have had another name");
    }
    Ok(ids)
}

fn summary_json(ThreadSummary { thread, requesters, turns, latest, outcome }: &ThreadSummary, names: &Names) -> Value {
    json!({
        "thread": thread.to_string(),
        "link": link(thread, names),
        "channel": thread.channel.as_str(),
        "channel_name": names.get(thread.channel.as_str()),
        "people": requesters,
        "names": Vec::from_iter(requesters.iter().map(|id| names.get(id))),
        "turns": turns,
        "at": format_time(*latest),
        "outcome": outcome.map(MessageState::name),
    })
}

fn summary_line(ThreadSummary { thread, requesters, turns, latest, outcome }: &ThreadSummary, names: &Names) -> String {
    format!(
        "{}  {thread}  {}, the last {}  {}\n    in {}  {}\n",
        format_time(*latest),
        count(*turns, "turn"),
        outcome.map_or("running", MessageState::name),
        Vec::from_iter(requesters.iter().map(|id| named(id, names))).join(", "),
        named(thread.channel.as_str(), names),
        link(thread, names).unwrap_or_default()
    )
}
