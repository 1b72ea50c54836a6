//! This version, with reattaching on, beside another binary: mention to answer, and Stop to interrupt.

use std::time::Duration;

use tokio::time::sleep;
use turnwatch::demo::slack::Options;

use crate::report::{self, MEDIAN, P99};
use crate::support::bot::Bot;
use crate::{Scale, actions, quick, stop};

const ROUNDS: usize = 3;
const GOAL: f64 = 1.25;

pub async fn measure(scale: Scale) {
    let Ok(baseline) = std::env::var("TURNWATCH_BASELINE") else {
        return report::heading("Beside another binary: skipped, since TURNWATCH_BASELINE names none");
    };
    report::heading(format!("Beside {baseline}"));
    let binaries = [None, Some(baseline.as_str())];

    // Both run at once and take turns, so that the machine's moods affect them alike.
    let mut bots = Vec::new();
    for binary in binaries {
        let bot = start(binary, 1 + quick::TURNS).await;
        let thread = actions::warm_threads(&bot, 1).await.remove(0);
        bots.push((bot, thread));
    }
    let mut answers = [Vec::new(), Vec::new()];
    for _ in 0..scale.of(ROUNDS * quick::TURNS) {
        for ((bot, thread), samples) in bots.iter().zip(&mut answers) {
            sleep(quick::PAUSE / 2).await;
            samples.push(actions::round_trip(bot, thread).await);
        }
    }
    let mut first_answers = [Vec::new(), Vec::new()];
    for number in 1..=scale.of(quick::TURNS) {
        for ((bot, _), samples) in bots.iter().zip(&mut first_answers) {
            sleep(quick::PAUSE / 2).await;
            let mention = bot.ana.post(&actions::channel(number), "@turnwatch say hello");
            samples.push(actions::response(bot, &mention, "hello").await.posted_at - mention.posted_at);
        }
    }
    for (bot, _) in bots {
        actions::finish(bot).await;
    }
    compare("mention to answer", &answers, MEDIAN);
    compare("the same in a new thread", &first_answers, MEDIAN);

    let threads = scale.of(stop::THREADS);
    let mut stops = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (binary, samples) in binaries.into_iter().zip(&mut stops) {
            samples.extend(stop::stop_each(start(binary, threads).await, threads).await);
        }
    }
    compare("Stop to the agent's interrupt", &stops, MEDIAN);
    compare("Stop to the agent's interrupt", &stops, P99);
}

/// Starts the other binary, or else this version with reattaching on.
async fn start(binary: Option<&str>, agents: usize) -> Bot {
    let mut bot = Bot::new(Options::default()).await;
    bot.configure(&format!("limits.agents = {agents}"));
    match binary {
        Some(binary) => binary.clone_into(&mut bot.binary),
        None => bot.configure("limits.reattach = '10m'"),
    }
    bot.start().await;
    bot
}

fn compare(name: &str, [ours, theirs]: &[Vec<Duration>; 2], rank: usize) {
    let [ours, theirs] = [ours, theirs].map(|samples| report::percentile(samples, rank));
    let ratio = ours.div_duration_f64(theirs);
    report::goal(&format!("{name}, p{rank}"), format!("{ratio:.2} times"), GOAL, ratio <= GOAL);
    report::note("  this version, and the other", format!("{}, {}", report::millis(ours), report::millis(theirs)));
}
