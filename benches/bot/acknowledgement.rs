//! From an envelope to its acknowledgement, when each one is a request that must be saved first.

use std::time::Duration;

use crate::report::{self, P99};
use crate::support::bot::Bot;
use crate::{Scale, actions};

const THREADS: usize = 50;
const EVENTS: usize = 2000;
const A_SECOND: u32 = 200;
const GOAL: Duration = Duration::from_millis(10);

pub async fn measure(scale: Scale) {
    let (threads, events) = (scale.of(THREADS), scale.of(EVENTS));
    report::heading(format!("{events} requests in {threads} threads, at {A_SECOND} a second"));
    let bot = Bot::running_with(&format!("limits.agents = {threads}")).await;
    let threads = actions::warm_threads(&bot, threads).await;

    // The clock sets the pace, so a slow bot is sent no less.
    let (mut pace, mut requests) = (tokio::time::interval(Duration::from_secs(1) / A_SECOND), Vec::new());
    for (number, thread) in threads.iter().cycle().take(events).enumerate() {
        pace.tick().await;
        requests.push(bot.ana.reply(thread, &format!("say number {number}.")));
    }
    let mut samples = Vec::new();
    for request in &requests {
        let receipts = bot.within("an acknowledgement", request.acknowledged()).await;
        samples.extend(receipts.iter().map(|receipt| receipt.acknowledged - receipt.sent));
    }
    // A bot that ignored them would be quick too.
    bot.prompted(&format!("number {}.", events - 1)).await;
    actions::finish(bot).await;
    report::latency("envelope to acknowledgement", &samples, P99, GOAL);
}
