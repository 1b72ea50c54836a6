//! What the subjects do with a bot. Their waits are for one thread, so that watching costs the measurement little.

use std::time::Duration;

use futures_util::FutureExt;
use turnwatch::conversation::{ChannelId, ThreadId};
use turnwatch::demo::slack::{ChatMessage, SlackWorkspace};

use crate::kernel::Process;
use crate::support::bot::Bot;
use crate::{report, tools};

/// The bot posts about once a second in a channel, so threads that must not wait for that get one each.
pub fn channel(number: usize) -> ChannelId {
    format!("C0BENCH{number:04}").into()
}

/// Threads that have had an answer and have a live agent, each in a channel of its own.
pub async fn warm_threads(bot: &Bot, count: usize) -> Vec<ThreadId> {
    let mut threads = Vec::new();
    for number in 0..count {
        let mention = bot.ana.post(&channel(number), "@turnwatch say hello");
        response(bot, &mention, "hello").await;
        threads.push(mention.thread());
    }
    threads
}

/// From a mention in the thread to its answer.
pub async fn round_trip(bot: &Bot, thread: &ThreadId) -> Duration {
    let mention = bot.ana.reply(thread, "@turnwatch say again");
    response(bot, &mention, "again").await.posted_at - mention.posted_at
}

/// Waits until one of the bot's messages after `request` shows this text.
pub async fn response(bot: &Bot, request: &ChatMessage, text: &str) -> ChatMessage {
    let thread = request.thread();
    let look = |slack: &SlackWorkspace| responses(slack, request, text).next().cloned();
    bot.within(&format!("the bot to say {text:?}"), bot.slack.until_in(&thread, look)).await
}

pub fn responses<'a>(
    slack: &'a SlackWorkspace,
    request: &'a ChatMessage,
    text: &'a str,
) -> impl Iterator<Item = &'a ChatMessage> {
    let later = slack.thread(&request.thread()).filter(|message| message.id.ts > request.id.ts);
    later.filter(move |message| message.is_from_bot() && !message.deleted && message.text().contains(text))
}

/// A figure from `/metrics`. A counter is absent until it has counted something.
pub async fn metric(bot: &Bot, name: &str) -> usize {
    let metrics = tools::get(bot, "/metrics").await;
    let value = metrics.lines().find_map(|line| line.strip_prefix("turnwatch_")?.strip_prefix(name)?.strip_prefix(' '));
    value.map_or(0, |value| value.parse().unwrap())
}

pub async fn until_metric(bot: &Bot, name: &str, wanted: usize) {
    let reached = async {
        while metric(bot, name).await != wanted {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    bot.within(&format!("{name} to be {wanted}"), reached).await;
}

/// Notes the memory of the processes that stand between the bot and this thread's agent.
pub fn report_host_and_supervisor(thread: &ThreadId, among: usize) {
    for (subcommand, name) in [("host", "host"), ("supervise", "supervisor")] {
        let memory = Process::of_thread(subcommand, thread).proportional_memory();
        let figure = memory.map_or("only root may read it".into(), report::mebibytes);
        report::note(&format!("PSS of one {name} among {among}"), figure);
    }
}

/// Ends a bot that no longer runs. The rig still looks for a panic, a malformed call and a process left behind, but the
/// subjects count messages for themselves, and don't wait the minutes that Slack takes to remove every placeholder.
pub async fn clear_away(bot: Bot) {
    let standing: Vec<_> = bot.slack.read(|slack| {
        slack.messages().filter(|it| it.is_from_bot() && !it.deleted).map(|message| message.id.clone()).collect()
    });
    for id in standing {
        let is_placeholder = bot.expect("", |message| message.id == id).now_or_never().is_none();
        if is_placeholder {
            bot.ana.delete(&id);
        }
    }
    bot.finish().await;
}

pub async fn finish(mut bot: Bot) {
    bot.terminate().await;
    clear_away(bot).await;
}
