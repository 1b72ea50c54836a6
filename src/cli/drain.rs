//! `turnwatch drain`: tells the running bot to begin no more turns, and watches its database until a restart would cut nothing off.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use rustix::process::{Pid, kill_process};

use super::print;
use super::progress::Spinner;
use super::status::unfinished_threads;
use crate::config::ConfigSource;
use crate::runtime::{DRAIN_SIGNAL, RESUME_SIGNAL};
use crate::store::{Database, Flag, Lock, LockHolder};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The arguments of `turnwatch drain`.
#[derive(clap::Args)]
pub struct DrainArgs {
    /// Give up after this long, with exit status 1. The bot goes on draining
    #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Begin turns again instead
    #[arg(long)]
    cancel: bool,
    #[command(flatten)]
    source: ConfigSource,
}

pub fn run(args: &DrainArgs) -> anyhow::Result<()> {
    let dir = args.source.load()?.storage.dir;
    let pid = match Lock::holder(&dir)? {
        None => {
            eprintln!("No bot uses {}.", dir.display());
            return print("The bot is not running.\n");
        }
        Some(LockHolder::Process(pid)) => Pid::from_raw(pid),
        Some(LockHolder::Unreachable) => None,
    };
    let pid = pid.context("the bot runs in another container: run this command in there")?;
    kill_process(pid, if args.cancel { RESUME_SIGNAL } else { DRAIN_SIGNAL }).context("can't signal the bot")?;
    print(wait(args, &dir)?)
}

/// Waits until the bot has done as it was told, and gives the sentence that says so.
fn wait(args: &DrainArgs, dir: &Path) -> anyhow::Result<&'static str> {
    let database = Database::read_only(dir)?;
    let began = Instant::now();
    let spinner = Spinner::new();
    loop {
        let is_draining = database.flag(Flag::Draining)?.is_some();
        let work = RunningWork::read(&database)?;
        if Lock::holder(dir)?.is_none() {
            return Ok("The bot has ended.\n");
        }
        if args.cancel && !is_draining {
            return Ok("The bot begins turns again.\n");
        }
        if !args.cancel && is_draining && work.is_empty() {
            return Ok("Drained. New messages are saved, and run after a restart or `turnwatch drain --cancel`.\n");
        }
        if began.elapsed() > args.timeout {
            bail!("gave up after {}, with {work}", humantime::format_duration(args.timeout));
        }
        spinner.show(&format!("Waiting for {work}"));
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// What a drain still has to wait for: the work that would not outlive the bot.
#[derive(Default)]
struct RunningWork {
    turns: usize,
    tasks: usize,
}

impl RunningWork {
    fn read(database: &Database) -> anyhow::Result<Self> {
        // Before the bot has signed in, unfinished work is left from an earlier run, and none of it is running.
        if database.flag(Flag::Starting)?.is_some() {
            return Ok(Self::default());
        }
        let threads = unfinished_threads(database)?;
        Ok(Self {
            turns: threads.iter().filter(|(_, saved)| saved.delays_restart()).count(),
            tasks: threads
                .iter()
                .filter(|(_, saved)| !saved.outlives_bot())
                .map(|(_, saved)| saved.background_tasks())
                .sum(),
        })
    }

    fn is_empty(&self) -> bool {
        self.turns == 0 && self.tasks == 0
    }
}

impl fmt::Display for RunningWork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "running turns: {}, background tasks: {}", self.turns, self.tasks)
    }
}
