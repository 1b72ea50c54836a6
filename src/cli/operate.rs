//! `status`, `log`, `backup` and `drain`. They work on the database, so all but the last need no running bot.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};

use super::print;
use crate::config::Source;
use crate::conversation::agent::{Reply, Subject};
use crate::conversation::notice::Closing;
use crate::conversation::{Overview, Saved, Serial, ThreadId, Time};
use crate::redact::Redactor;
use crate::runtime::{DRAIN_SIGNAL, RESUME_SIGNAL};
use crate::slack::inbound::parse_permalink;
use crate::store::{Database, Entry, Happening, Lock, Mark};

const DRAIN_POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    source: Source,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Log {
    /// A link to any message of the thread, or its id as `status` prints it
    #[arg(value_parser = thread)]
    thread: ThreadId,
    #[command(flatten)]
    options: Status,
}

#[derive(clap::Args)]
pub struct Backup {
    /// A new file. To restore it, put it in `storage.dir` as turnwatch.db
    file: PathBuf,
    #[command(flatten)]
    source: Source,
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
    source: Source,
}

fn thread(text: &str) -> Result<ThreadId, &'static str> {
    let by_id = || {
        text.split_once('-')
            .and_then(|(channel, root)| Some(ThreadId { channel: channel.into(), root: root.parse().ok()? }))
    };
    parse_permalink(text).or_else(by_id).ok_or("in Slack, choose \"Copy link\" on a message of the thread")
}

fn unfinished(database: &Database) -> anyhow::Result<Vec<(ThreadId, Saved)>> {
    let mut threads = Vec::new();
    for id in database.unfinished_threads()? {
        threads.extend(database.thread(&id)?.map(|stored| (id, stored.saved)));
    }
    Ok(threads)
}

pub fn status(args: &Status) -> anyhow::Result<()> {
    let dir = args.source.load()?.storage.dir;
    let (database, running) = (Database::read_only(&dir)?, Lock::holder(&dir)?.is_some());
    let bot = match (running, database.mark(Mark::Draining)?) {
        (false, _) => "not running",
        (true, Some(_)) => "draining",
        (true, None) => "running",
    };
    let threads: Vec<_> =
        unfinished(&database)?.into_iter().filter_map(|(id, saved)| Some((id, Overview::of_saved(&saved)?))).collect();
    let parked = database.parked()?;
    if args.json {
        let threads = threads.iter().map(|(id, it)| {
            let (turn, since) = (it.turn.map(|(turn, _)| turn), it.turn.map(|(_, began)| moment(began)));
            json!({ "thread": id.to_string(), "state": it.state, "turn": turn, "since": since, "people": it.people,
                    "unanswered": it.unanswered, "tasks": it.tasks })
        });
        let parked = parked.iter().map(|it| json!({ "thread": it.thread.to_string(), "what": it.subject, "reason": it.reason, "since": moment(it.at) }));
        return print_json(
            &json!({ "bot": bot, "threads": Vec::from_iter(threads), "parked": Vec::from_iter(parked) }),
        );
    }
    let mut lines = vec![format!("The bot is {bot}."), format!("Live threads: {}", threads.len())];
    for (id, it) in &threads {
        let since = it.turn.map(|(_, began)| format!(" since {}", moment(began))).unwrap_or_default();
        let people = Vec::from_iter(it.people.iter().map(|user| user.as_str())).join(" ");
        lines.push(format!(
            "  {id}  {}{since}, {} unanswered, {} in the background  {people}",
            it.state, it.unanswered, it.tasks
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

pub fn log(Log { thread, options }: &Log) -> anyhow::Result<()> {
    let config = options.source.load()?;
    let database = Database::read_only(&config.storage.dir)?;
    // A link to a reply need not name its thread.
    let post = database.post_at(&thread.channel, thread.root)?.map(|(thread, _)| thread);
    let thread = database.thread_of_message(&thread.channel, thread.root)?.or(post).unwrap_or_else(|| thread.clone());
    if database.thread(&thread)?.is_none() {
        bail!("the bot knows no thread {thread}");
    }
    let (history, redactor) = (database.history(&thread)?, Redactor::new(&config.secrets));
    if options.json {
        let entry = |entry: &Entry| {
            let mut value = json!(entry.what);
            (value["at"], value["who"]) = (moment(entry.at).into(), json!(entry.who));
            redact(&mut value, &redactor);
            value
        };
        return print_json(
            &json!({ "thread": thread.to_string(), "entries": Vec::from_iter(history.iter().map(entry)) }),
        );
    }
    let line = |entry: &Entry| {
        let who = entry.who.as_deref().unwrap_or("-").escape_debug();
        format!("{}  {who:<11}  {}\n", moment(entry.at), describe(&entry.what, &redactor))
    };
    print(history.iter().map(line).collect::<String>())
}

/// People's and agents' text is quoted and escaped, so that none of it can drive the terminal.
fn describe(happening: &Happening, redactor: &Redactor) -> String {
    let after = |seconds: &Option<u64>| seconds.map(|seconds| format!(" after {seconds}s")).unwrap_or_default();
    let plain = |value: Value| redactor.text(&value.to_string()).trim_matches('"').replace(char::is_control, "?");
    match happening {
        Happening::Message { state, text, .. } => {
            format!("message, {}: {:?}", plain(json!(state)), redactor.text(text))
        }
        Happening::Turn { id, outcome, seconds } => {
            format!("turn {id}, {}{}", outcome.map_or("running".into(), |it| plain(json!(it))), after(seconds))
        }
        Happening::Approval { id, subject, closing, seconds } => {
            let subject = if let Subject::Command(command) = subject {
                format!("{:?}", redactor.text(command))
            } else {
                plain(json!(subject))
            };
            format!("approval {id}, {}{}: {subject}", closing.as_ref().map_or("open", closed), after(seconds))
        }
        Happening::Stop { id: Serial(0), way, .. } => {
            format!("Stop ({}), refused since it could not be saved", plain(json!(way)))
        }
        Happening::Stop { id, way, target, result } => {
            let turn = target.turn.map_or("no turn".into(), |turn| format!("turn {turn}"));
            let result = result.as_ref().map_or("under way".into(), |it| {
                let verdict = if it.unconfirmed { "not confirmed" } else { "confirmed" };
                format!(
                    "{verdict}, {} commands, {} helpers, {} withdrawn",
                    it.sweep.commands, it.sweep.helpers, it.withdrawn
                )
            });
            format!("Stop {id} ({}), aimed at {turn}: {result}", plain(json!(way)))
        }
    }
}

fn closed(closing: &Closing) -> &'static str {
    match closing {
        Closing::Chosen(_, Reply::Allow) => "allowed",
        Closing::Chosen(_, Reply::AllowForThread) => "allowed for the thread",
        Closing::Chosen(_, Reply::Deny) => "denied",
        Closing::Chosen(_, Reply::Answers(_)) => "answered",
        Closing::Expired(_) => "denied for want of an answer",
        Closing::Stopped => "closed by a Stop",
        Closing::TurnEnded => "closed by the turn's end",
        Closing::Restart => "closed by a restart",
        Closing::Dropped => "taken back by the agent",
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

pub fn backup(args: &Backup) -> anyhow::Result<()> {
    Database::read_only(&args.source.load()?.storage.dir)?.back_up(&args.file)?;
    print(format!("Wrote {}.\n", args.file.display()))
}

pub fn drain(args: &Drain) -> anyhow::Result<()> {
    let dir = args.source.load()?.storage.dir;
    let Some(pid) = Lock::holder(&dir)? else { return print("The bot is not running.\n") };
    let pid = pid.and_then(Pid::from_raw).context("the bot runs in another container: run this command in there")?;
    kill_process(pid, if args.cancel { RESUME_SIGNAL } else { DRAIN_SIGNAL }).context("can't signal the bot")?;
    let (database, began) = (Database::read_only(&dir)?, Instant::now());
    let spinner = indicatif::ProgressBar::new_spinner();
    loop {
        let draining = database.mark(Mark::Draining)?.is_some();
        let working = unfinished(&database)?.iter().filter(|(_, saved)| saved.is_working()).count();
        let outcome = match (args.cancel, draining, working) {
            _ if Lock::holder(&dir)?.is_none() => "The bot has ended.\n",
            (true, false, _) => "The bot begins turns again.\n",
            (false, true, 0) => {
                "Drained. New messages are saved, and run after a restart or `turnwatch drain --cancel`.\n"
            }
            _ if began.elapsed() > args.timeout => {
                bail!("gave up after {}, with running turns: {working}", humantime::format_duration(args.timeout));
            }
            _ => {
                spinner.set_message(format!("Waiting for running turns: {working}"));
                spinner.tick();
                std::thread::sleep(DRAIN_POLL);
                continue;
            }
        };
        spinner.finish_and_clear();
        return print(outcome);
    }
}

fn moment(time: Time) -> String {
    let time = chrono::DateTime::from_timestamp_millis(time.0).unwrap_or_default();
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

fn print_json(value: &Value) -> anyhow::Result<()> {
    print(format!("{value:#}\n"))
}
