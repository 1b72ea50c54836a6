//! `status`, `backup` and `drain`. They work on the database, so all but the last need no running bot.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};

use super::print;
use super::progress::Spinner;
use crate::config::ConfigSource;
use crate::conversation::{SavedState, ThreadId, ThreadOverview, Time};
use crate::runtime::{DRAIN_SIGNAL, RESUME_SIGNAL};
use crate::slack::work_state;
use crate::store::{Database, Flag, Lock, LockHolder};

const DRAIN_POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    source: ConfigSource,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Backup {
    /// A new file. To restore it, put it in `storage.dir` as turnwatch.db
    file: PathBuf,
    #[command(flatten)]
    source: ConfigSource,
}

#[derive(clap::Args)]
pub struct Drain {
    /// Give up after this long, with exit status 1. The bot goes on draining
    #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Begin turns again instead
    #[arg(long)]
    cancel: bool,
    #[command(flatten)]
    source: ConfigSource,
}

fn unfinished(database: &Database) -> anyhow::Result<Vec<(ThreadId, SavedState)>> {
    let mut threads = Vec::new();
    for id in database.unfinished_threads()? {
        let stored = database.thread(&id).with_context(|| format!("the thread {id} can't be read"))?;
        threads.extend(stored.map(|stored| (id, stored.saved)));
    }
    Ok(threads)
}

pub fn status(args: &Status) -> anyhow::Result<()> {
    let dir = args.source.load()?.storage.dir;
    let (database, running) = (Database::read_only(&dir)?, Lock::holder(&dir)?.is_some());
    let bot = match (running, database.flag(Flag::Draining)?) {
        (false, _) => "not running",
        (true, Some(_)) => "draining",
        (true, None) => "running",
    };
    let threads: Vec<_> = unfinished(&database)?
        .into_iter()
        .filter_map(|(id, saved)| Some((id, ThreadOverview::of_saved(&saved)?)))
        .collect();
    let parked = database.parked()?;
    if args.json {
        let threads = threads.iter().map(|(id, it)| {
            let (turn, since) = (it.turn.map(|turn| turn.id.0), it.turn.map(|turn| moment(turn.began)));
            json!({ "thread": id.to_string(), "state": work_state(it.state), "turn": turn, "since": since, "people": it.people,
                    "unanswered": it.unanswered, "tasks": it.tasks })
        });
        let parked = parked.iter().map(|it| json!({ "thread": it.thread.to_string(), "what": it.subject, "reason": it.reason, "since": moment(it.at) }));
        return print_json(
            &json!({ "bot": bot, "threads": Vec::from_iter(threads), "parked": Vec::from_iter(parked) }),
        );
    }
    let mut lines = vec![format!("The bot is {bot}."), format!("Live threads: {}", threads.len())];
    for (id, it) in &threads {
        let since = it.turn.map(|turn| format!(" since {}", moment(turn.began))).unwrap_or_default();
        let people = Vec::from_iter(it.people.iter().map(|user| user.as_str())).join(" ");
        lines.push(format!(
            "  {id}  {}{since}, {} unanswered, {} in the background  {people}",
            work_state(it.state),
            it.unanswered,
            it.tasks
        ));
    }
    lines.push(format!("Parked messages: {}", parked.len()));
    lines.extend(
        parked
            .iter()
            .map(|it| format!("  {}  {} since {}: {}", it.thread, it.subject, moment(it.at), it.reason.escape_debug())),
    );
    print(lines.join("\n") + "\n")
}

pub fn backup(args: &Backup) -> anyhow::Result<()> {
    Database::read_only(&args.source.load()?.storage.dir)?.back_up(&args.file)?;
    print(format!("Wrote {}.\n", args.file.display()))
}

pub fn drain(args: &Drain) -> anyhow::Result<()> {
    let dir = args.source.load()?.storage.dir;
    let pid = match Lock::holder(&dir)? {
        None => return print("The bot is not running.\n"),
        Some(LockHolder::Process(pid)) => Pid::from_raw(pid),
        Some(LockHolder::Unreachable) => None,
    };
    let pid = pid.context("the bot runs in another container: run this command in there")?;
    kill_process(pid, if args.cancel { RESUME_SIGNAL } else { DRAIN_SIGNAL }).context("can't signal the bot")?;
    let (database, began) = (Database::read_only(&dir)?, Instant::now());
    let spinner = Spinner::new();
    loop {
        let draining = database.flag(Flag::Draining)?.is_some();
        // Before the bot has signed in, unfinished work is left from an earlier run, and none of it is running.
        let threads = if database.flag(Flag::Starting)?.is_some() { Vec::new() } else { unfinished(&database)? };
        let turns = threads.iter().filter(|(_, saved)| saved.is_working()).count();
        let tasks: usize = threads.iter().map(|(_, saved)| saved.background_tasks()).sum();
        let work = format!("running turns: {turns}, background tasks: {tasks}");
        let outcome = match (args.cancel, draining, turns + tasks) {
            _ if Lock::holder(&dir)?.is_none() => "The bot has ended.\n",
            (true, false, _) => "The bot begins turns again.\n",
            (false, true, 0) => {
                "Drained. New messages are saved, and run after a restart or `turnwatch drain --cancel`.\n"
            }
            _ if began.elapsed() > args.timeout => {
                bail!("gave up after {}, with {work}", humantime::format_duration(args.timeout));
            }
            _ => {
                spinner.show(&format!("Waiting for {work}"));
                std::thread::sleep(DRAIN_POLL);
                continue;
            }
        };
        drop(spinner);
        return print(outcome);
    }
}

pub fn moment(time: Time) -> String {
    let time = chrono::DateTime::from_timestamp_millis(time.0).unwrap_or_default();
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

pub fn print_json(value: &Value) -> anyhow::Result<()> {
    print(format!("{value:#}\n"))
}
