//! What a new thread costs on a large repository.

use std::time::Instant;

use turnwatch::demo::slack::Options;

use crate::support::bot::Bot;
use crate::tools::shell;
use crate::{Scale, report};

/// The repository has 20 commits, each of which replaces this many files of 100 KB that can't be compressed.
const FILES: usize = 100;
const THREADS: usize = 10;

pub async fn measure(scale: Scale) {
    let own = ("this version", None);
    let other = std::env::var("TURNWATCH_BASELINE").ok().map(|binary| ("the baseline", Some(binary)));
    for (name, binary) in [own].into_iter().chain(other) {
        report::heading(format!("New threads on a repository of {} MB, with {name}", 2 * scale.of(FILES)));
        let mut bot = Bot::new(Options::default()).await;
        bot.binary = binary.unwrap_or_else(|| bot.binary.clone());
        measure_threads(bot, scale).await;
    }
}

async fn measure_threads(mut bot: Bot, scale: Scale) {
    let script = format!(
        "git init -qb main; for commit in $(seq 20); do
            for file in $(seq {}); do head -c 100000 /dev/urandom >$file; done
            git add .; git -c user.name=Test -c user.email=test@example.com -c gc.auto=0 commit -qm $commit
         done; git repack -qad --window=0",
        scale.of(FILES)
    );
    shell(&bot.workdir(), &script);
    bot.unset("defaults", "workdir");
    bot.configure(&format!("defaults.repo = {:?}", bot.workdir()));
    bot.start().await;

    // `du` counts a file once, however many links it has.
    let used = || shell(&bot.path(""), "du -sk workspaces | cut -f1").trim().parse::<u64>().unwrap();
    let new_thread = async || {
        let start = Instant::now();
        let thread = bot.ana.post(&bot.channel, "@turnwatch say Hello.").thread();
        bot.says(&thread, "Hello.").await;
        start.elapsed()
    };
    report::note("mention to answer, the first thread", report::millis(new_thread().await));
    let before = used();
    let mut times = Vec::new();
    for _ in 0..THREADS {
        times.push(new_thread().await);
    }
    report::note("the same for later threads, median", report::millis(report::percentile(&times, 50)));
    report::note("disk space for each later thread", report::mebibytes((used() - before) / THREADS as u64));
    bot.finish().await;
}
