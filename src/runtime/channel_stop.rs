//! Stops that name no thread: `/stop`, and `stop` said to the bot at the top of a channel.

use std::sync::Arc;

use futures_util::future::join_all;

use super::bot::Bot;
use super::router::{EnvelopeOutcome, LookupError, NOT_ALLOWED, verdict};
use super::threads::Reception;
use crate::clock::now;
use crate::conversation::notice::Hint;
use crate::conversation::{
    ChannelId, Input, SlashStopScope, Stop, StopSource, StopTarget, ThreadId, Ts, UserId, choose_targets,
};
use crate::slack::inbound::{SlashCommand, parse_permalink};
use crate::slack::{AccessRole, Private};
use crate::store::Change;

pub async fn command(bot: &Arc<Bot>, command: &SlashCommand) -> Result<EnvelopeOutcome, LookupError> {
    let (SlashCommand { user, channel, text, trigger_id, .. }, settings) = (command, bot.settings());
    let linked = parse_permalink(text);
    let place = linked.as_ref().map_or(channel, |thread| &thread.channel);
    if !bot.slack.may(&settings.config, place, user, AccessRole::User).await? {
        return Ok(NOT_ALLOWED);
    }
    let stop = Stop {
        key: format!("command:{trigger_id}").into(),
        by: Some(user.clone()),
        way: StopSource::SlashCommand,
        aim: StopTarget::Newest,
    };
    if bot.store.read().first_receipt(&stop.key)?.is_some() {
        return Ok(EnvelopeOutcome::Taken(Some(Private::Hint(Hint::AlreadyStopped))));
    }
    Ok(match (linked, text.trim().to_lowercase().as_str()) {
        _ if !command.name.eq_ignore_ascii_case(&settings.config.slack.stop_command) => {
            usage(&settings.config.slack.stop_command)
        }
        (Some(link), _) => {
            let thread = bot.store.read().linked_thread(&link)?;
            if bot.is_ours(&thread)? {
                stop_each(bot, &[thread], &stop).await
            } else {
                receipt_only(bot, channel, stop, Private::Hint(Hint::NothingToStop)).await
            }
        }
        (None, "") => stop_running(bot, channel, user, SlashStopScope::One, stop).await,
        (None, "all") => stop_running(bot, channel, user, SlashStopScope::All, stop).await,
        (None, _) => usage(&command.name),
    })
}

fn usage(name: &str) -> EnvelopeOutcome {
    EnvelopeOutcome::Taken(Some(Private::StopUsage(name.to_owned())))
}

/// Unlike the command, this has a timestamp to cut off at.
pub async fn typed(bot: &Arc<Bot>, channel: &ChannelId, user: &UserId, ts: Ts) -> Result<EnvelopeOutcome, LookupError> {
    let stop = Stop::typed(user, ts);
    if bot.store.read().first_receipt(&stop.key)?.is_some() {
        return Ok(EnvelopeOutcome::Taken(None));
    }
    Ok(stop_running(bot, channel, user, SlashStopScope::One, stop).await)
}

async fn stop_running(
    bot: &Arc<Bot>,
    channel: &ChannelId,
    user: &UserId,
    scope: SlashStopScope,
    stop: Stop,
) -> EnvelopeOutcome {
    let existed = |thread: &ThreadId| !matches!(stop.aim, StopTarget::Thread(ts) if ts < thread.root);
    let running = bot.threads.running(|thread| thread.channel == *channel && existed(thread)).await;
    match choose_targets(user, scope, running) {
        Ok(threads) if threads.is_empty() => receipt_only(bot, channel, stop, Private::NothingRunsHere).await,
        Ok(threads) => stop_each(bot, &threads, &stop).await,
        Err(several) => receipt_only(bot, channel, stop, Private::Chooser(several, now())).await,
    }
}

async fn stop_each(bot: &Arc<Bot>, threads: &[ThreadId], stop: &Stop) -> EnvelopeOutcome {
    let receptions = join_all(threads.iter().map(|thread| bot.tell(thread, Input::Stop(stop.clone()), false))).await;
    let stopped = receptions.iter().filter(|reception| matches!(reception, Reception::Saved(None))).count();
    // A refusal matters more than anything else that there is to say.
    match receptions.into_iter().max_by_key(|reception| matches!(reception, Reception::Unsaved(..))) {
        Some(reception) if stopped == 0 || matches!(reception, Reception::Unsaved(..)) => verdict(reception),
        _ => EnvelopeOutcome::Taken(Some(Private::Stopping(stopped))),
    }
}

/// A Stop with no target has a receipt too, so that a repeat of it never finds one.
async fn receipt_only(bot: &Bot, channel: &ChannelId, stop: Stop, words: Private) -> EnvelopeOutcome {
    let saved = bot.store.commit(Change::IdleStop(channel.clone(), stop, now())).await;
    EnvelopeOutcome::Taken(Some(saved.map_or_else(|_| Private::StopNotSaved("the agent".into()), |_| words)))
}
