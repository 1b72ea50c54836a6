//! Printing each figure beside its goal.

use std::fmt::Display;
use std::time::{Duration, Instant};

pub const MEDIAN: usize = 50;
pub const P99: usize = 99;
pub const WORST: usize = 100;

pub fn heading(text: impl Display) {
    println!("\n{text}");
}

/// A figure that has no goal.
pub fn note(name: &str, figure: impl Display) {
    println!("  {name:<46} {figure}");
}

pub fn goal(name: &str, figure: impl Display, goal: impl Display, is_met: bool) {
    let verdict = if is_met { "met" } else { "MISSED" };
    note(name, format!("{:<12} goal {goal}: {verdict}", figure.to_string()));
}

pub fn none(name: &str, count: usize) {
    goal(name, count, 0, count == 0);
}

/// Holds one percentile of the samples to the goal, and times the disk right after them.
pub fn latency(name: &str, samples: &[Duration], rank: usize, most: Duration) {
    let figure = percentile(samples, rank);
    let statistic = if rank == WORST { "worst".into() } else { format!("p{rank}") };
    goal(&format!("{name}, {statistic}"), millis(figure), format!("{most:?}"), figure <= most);
    note(&format!("  median of {}", samples.len()), millis(percentile(samples, MEDIAN)));
    bare_commit();
}

/// One small row in a synced transaction, on the disk that holds the bot's database.
pub fn bare_commit() {
    let folder = tempfile::tempdir().unwrap();
    let database = rusqlite::Connection::open(folder.path().join("bare.db")).unwrap();
    let set_up = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE numbers (n INTEGER)";
    database.execute_batch(set_up).unwrap();
    let commit = |n: i64| {
        let began = Instant::now();
        database.execute("INSERT INTO numbers VALUES (?)", [n]).unwrap();
        began.elapsed()
    };
    let samples: Vec<_> = (0..200).map(commit).collect();
    let [median, p99] = [MEDIAN, P99].map(|rank| millis(percentile(&samples, rank)));
    note("  a bare synchronous commit", format!("{median:<12} p99 {p99}"));
}

/// By nearest rank, so it is always one of the samples.
pub fn percentile<T: Copy + Ord>(samples: &[T], rank: usize) -> T {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted[(sorted.len() * rank).div_ceil(100) - 1]
}

pub fn millis(time: Duration) -> String {
    format!("{:.2} ms", time.as_secs_f64() * 1000.0)
}

pub fn mebibytes(kibibytes: u64) -> String {
    format!("{:.2} MiB", kibibytes as f64 / 1024.0)
}
