//! What quick turns cost: one at a time, and in many threads at once.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::report::{self, MEDIAN};
use crate::support::bot::Bot;
use crate::{Scale, actions};

pub const TURNS: usize = 20;
const THREADS: usize = 100;
/// With the first turns, one more would wait for the workspace's limit on posts.
const BURSTS: usize = 3;
/// Within a channel's limit on posts, and long enough for the machine to fall idle as it does between messages.
pub const PAUSE: Duration = Duration::from_millis(1100);
const ANSWER_GOAL: Duration = Duration::from_millis(4);
const BURST_GOAL: Duration = Duration::from_millis(95);

pub async fn measure(scale: Scale) {
    let (turns, count) = (scale.of(TURNS), scale.of(THREADS));
    report::heading(format!("Quick turns, in {count} threads with live agents"));
    let bot = Bot::running_with(&format!("limits.agents = {count}")).await;
    let threads = actions::warm_threads(&bot, count).await;

    let calls = || bot.slack.read(|slack| slack.calls().len());
    let (mut singles, before) = (Vec::new(), calls());
    for _ in 0..turns {
        sleep(PAUSE).await;
        singles.push(actions::round_trip(&bot, &threads[0]).await);
    }
    let each = (calls() - before).div_ceil(turns);

    let mut bursts = Vec::new();
    for _ in 0..BURSTS {
        sleep(PAUSE).await;
        let began = Instant::now();
        join_all(threads.iter().map(|thread| actions::round_trip(&bot, thread))).await;
        bursts.push(began.elapsed());
    }
    actions::finish(bot).await;
    report::goal("calls to Slack for a turn", each, 1, each == 1);
    report::latency("mention to answer", &singles, MEDIAN, ANSWER_GOAL);
    report::latency("all at once, to the last answer", &bursts, MEDIAN, BURST_GOAL);
}
