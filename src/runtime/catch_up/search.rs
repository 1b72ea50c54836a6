//! Finds the threads that have to be read, and has them read one after another.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tracing::{info, warn};

use super::{Gap, MARGIN, Pages, WINDOW, saved, top_level_stop};
use crate::clock::now;
use crate::conversation::{ChannelId, Input, Stop, ThreadId};
use crate::runtime::bot::Bot;
use crate::runtime::router::{Obstacle, is_allowed};
use crate::runtime::slash;
use crate::runtime::threads::Mail;
use crate::slack::api::{Failure, Window};
use crate::slack::rates::{Method, Priority, backoff};
use crate::store;

/// How far before a gap a channel is searched for threads that got replies in it.
const ROOTS: Duration = Duration::from_hours(24);

/// Looks for new threads in the bot's channels. Once it returns, no new thread from before the gap's end is missed.
pub async fn search_channels(bot: &Arc<Bot>, gap: Gap) {
    for failures in 1.. {
        match search_once(bot, gap).await {
            Ok(()) => return info!("caught up with the channels"),
            Err(obstacle @ (Obstacle::Store(_) | Obstacle::Slack(Failure::Retry { .. } | Failure::Uncertain(_)))) => {
                warn!("catching up will be tried again: {obstacle}");
            }
            Err(obstacle) => return warn!("mentions that were missed can't be looked for: {obstacle}"),
        }
        tokio::time::sleep(backoff(failures)).await;
    }
}

async fn search_once(bot: &Arc<Bot>, gap: Gap) -> Result<(), Obstacle> {
    let (slack, mut cursor, mut outcome, mut others) = (&bot.slack, None, Ok(()), Vec::new());
    loop {
        let page = slack
            .pacer
            .call(Method::Conversations, Priority::Urgent, || slack.api.conversations(cursor.as_deref()))
            .await?;
        for channel in &page.items {
            match search(bot, channel, gap, &mut others).await {
                Err(Obstacle::Slack(failure)) if !matches!(failure, Failure::Retry { .. } | Failure::Uncertain(_)) => {
                    warn!(%channel, "the channel can't be read: {failure}");
                }
                // One channel that keeps failing must not hide the others.
                searched => outcome = outcome.and(searched),
            }
        }
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    for thread in others {
        read_thread(bot, &thread, Priority::Timely).await;
    }
    outcome
}

/// Reads the bot's own threads that have news. Other threads with news, where it may have been called, go in `others`.
async fn search(bot: &Arc<Bot>, channel: &ChannelId, gap: Gap, others: &mut Vec<ThreadId>) -> Result<(), Obstacle> {
    let (slack, since) = (&bot.slack, gap.oldest(bot, super::on_slack(bot, gap.since).before(MARGIN)));
    let read = |window: Window| async move {
        slack.pacer.call(Method::History, Priority::Urgent, || slack.api.history(channel, &window)).await
    };
    let (mut pages, mut threads, mut stops) = (Pages::from(since.before(ROOTS)), Vec::new(), Vec::<Stop>::new());
    // Newest first, so a Stop at the top of the channel is met before the messages that it covers.
    while let Some(messages) = pages.next(read).await? {
        for message in messages {
            let called = message.ts >= since && slack.may_call(&message);
            let is_new = called && bot.store.read().thread_of_message(channel, message.ts)?.is_none();
            if is_new && let Some(stop) = top_level_stop(bot, &message) {
                if let (Some(user), true) = (&stop.by, is_allowed(bot, &message).await?) {
                    slash::typed(bot, channel, user, message.ts).await?;
                    stops.push(stop);
                }
                continue;
            }
            if let Some(stop) = stops.iter().find(|stop| is_new && !message.is_reply() && stop.by == message.user) {
                saved(bot.tell(&message.thread(), Input::Stop(stop.clone()), true).await)?;
            }
            let (database, thread) = (bot.store.read(), message.thread());
            match message.latest_reply.filter(|ts| *ts >= since) {
                _ if is_new => threads.push(thread),
                Some(_) if !database.has_session(&thread)? => others.push(thread),
                Some(ts) if database.locate(channel, ts)?.is_none() => threads.push(thread),
                // It is read with the rest of the week's threads.
                _ => {}
            }
        }
    }
    for thread in threads.into_iter().rev() {
        read_thread(bot, &thread, Priority::Timely).await;
    }
    Ok(())
}

/// Reads the threads that were active in the last week, the latest first.
pub async fn read_recent_threads(bot: &Arc<Bot>, gap: Gap) -> store::Result<()> {
    let (mut since, mut began, mut last) = (now().before(WINDOW), now(), None);
    loop {
        let next = bot.store.read().next_unread(since, super::on_slack(bot, gap.until), last.as_ref())?;
        match (&next, last) {
            (Some(recent), _) => read_thread(bot, &recent.thread, Priority::Background).await,
            // A thread that was active meanwhile has moved to the part that this pass had left behind.
            (None, Some(_)) => since = std::mem::replace(&mut began, now()),
            (None, None) => return Ok(()),
        }
        last = next;
    }
}

async fn read_thread(bot: &Arc<Bot>, thread: &ThreadId, priority: Priority) {
    let (done, dropped) = oneshot::channel();
    bot.send(thread, Mail::CatchUp(priority, done));
    _ = dropped.await;
}
