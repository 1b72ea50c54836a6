//! Whether ten times as many stored threads make the bot slower or larger.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use turnwatch::conversation::ThreadId;

use crate::kernel::Process;
use crate::report::{self, MEDIAN, mebibytes, millis, percentile};
use crate::support::bot::Bot;
use crate::{Scale, actions};

const SIZES: [usize; 2] = [10_000, 100_000];
/// The threads that the bot really had. The rest are copies.
const ORIGINALS: usize = 10;
/// Just within the default retention, so nothing is pruned.
const HISTORY: Duration = Duration::from_hours(28 * 24);
const STARTS: usize = 9;
/// For each thread and start. More would wait for the channel's limit on posts.
const ROUND_TRIPS: usize = 2;
const GOAL: f64 = 1.2;

struct Installation {
    bot: Bot,
    threads: Vec<ThreadId>,
    starts: Vec<Duration>,
    peaks: Vec<u64>,
    round_trips: Vec<Duration>,
}

pub async fn measure(scale: Scale) {
    let [few, many] = SIZES.map(|size| scale.of(size));
    report::heading(format!("{many} stored threads against {few}"));
    let mut both = [Installation::with(few).await, Installation::with(many).await];
    // By turns, so that a drift in the machine's speed falls on both.
    for _ in 0..scale.of(STARTS) {
        for installation in &mut both {
            installation.run().await;
        }
    }
    let seconds = |time: Duration| time.as_secs_f64();
    compare("start to an open socket", both.each_ref().map(|it| &*it.starts), seconds, millis);
    compare("peak memory", both.each_ref().map(|it| &*it.peaks), |size| size as f64, mebibytes);
    compare("mention to answer", both.each_ref().map(|it| &*it.round_trips), seconds, millis);
    report::bare_commit();
    for installation in both {
        actions::clear_away(installation.bot).await;
    }
}

fn compare<T: Copy + Ord>(name: &str, samples: [&[T]; 2], number: impl Fn(T) -> f64, show: impl Fn(T) -> String) {
    let [few, many] = samples.map(|samples| percentile(samples, MEDIAN));
    let ratio = number(many) / number(few);
    report::goal(name, format!("{ratio:.2} times"), GOAL, ratio <= GOAL);
    report::note(&format!("  medians of {}", samples[0].len()), format!("{} against {}", show(many), show(few)));
}

impl Installation {
    async fn with(size: usize) -> Self {
        let mut bot = Bot::running().await;
        let threads = actions::warm_threads(&bot, ORIGINALS).await;
        bot.terminate().await;
        multiply(&bot.path("state/turnwatch.db"), size / ORIGINALS).unwrap();
        Self { bot, threads, starts: Vec::new(), peaks: Vec::new(), round_trips: Vec::new() }
    }

    async fn run(&mut self) {
        let began = Instant::now();
        self.bot.start().await;
        self.starts.push(began.elapsed());
        for thread in &self.threads {
            // The first starts the agent.
            actions::round_trip(&self.bot, thread).await;
            for _ in 0..ROUND_TRIPS {
                self.round_trips.push(actions::round_trip(&self.bot, thread).await);
            }
        }
        self.peaks.push(Process::bot().peak_memory());
        self.bot.terminate().await;
    }
}

/// Copies every thread with its history, each copy dated further back, until there are `times` as many.
fn multiply(file: &Path, times: usize) -> rusqlite::Result<()> {
    let mut database = Connection::open(file)?;
    let transaction = database.transaction()?;
    let step = HISTORY.as_millis() / times as u128;
    for table in ["threads", "messages", "turns", "posts"] {
        let originals = transaction.prepare(&format!("SELECT * FROM {table}"))?;
        let shifted = originals.column_names().map(|column| match column {
            "root" | "ts" | "caught_up" => format!("{column} - n * {step} * 1000"),
            "at" | "ended_at" => format!("{column} - n * {step}"),
            _ => column.into(),
        });
        let columns = shifted.collect::<Vec<_>>().join(", ");
        let copy = format!(
            "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < {times})
             INSERT INTO {table} SELECT {columns} FROM copies, {table} ORDER BY n DESC"
        );
        assert!(transaction.execute(&copy, [])? >= ORIGINALS * (times - 1), "{table} lacks rows");
    }
    transaction.commit()
}
