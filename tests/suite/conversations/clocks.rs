//! A machine whose clock is wrong or is set, a Slack whose timestamps are skewed, and a bot that is frozen.

use std::time::Duration;

use rustix::process::Signal;
use turnwatch::demo::slack::{CallFilter, EventDelivery, Fault, Options};

use super::{BusyTurn, goes_on, greeted};
use crate::support::bot::Bot;

/// A running bot, with a Slack whose timestamps are that many seconds ahead.
async fn skewed(clock_skew: i64) -> Bot {
    let mut bot = Bot::new(Options { clock_skew, ..Options::default() }).await;
    bot.configure("defaults.follow_ups = 'queue'");
    bot.start().await;
    bot
}

#[tokio::test]
async fn half_a_minute_of_skew_does_not_run_a_stopped_message() {
    for skew in [30, -30] {
        let mut bot = skewed(skew).await;
        let busy = BusyTurn::start(&bot, &bot.ana).await;
        bot.until_acknowledged(&bot.ana.reply(&busy.thread, "say was waiting")).await;
        bot.kill().await;
        bot.ana.via(EventDelivery::Withheld).reply(&busy.thread, "stop");
        bot.start().await;
        bot.says(&busy.thread, "1 message withdrawn").await;
        assert_eq!(bot.prompts().len(), 1, "{skew}");
        bot.finish().await;
    }
}

#[tokio::test]
async fn fifteen_minutes_of_skew_do_not_double_an_answer() {
    for skew in [900, -900] {
        let bot = skewed(skew).await;
        bot.slack.inject(CallFilter::to("chat.postMessage").containing("just once"), Fault::ReplyLost);
        let thread = bot.ana.post(&bot.channel, "@turnwatch say just once").thread();
        bot.says(&thread, "just once").await;
        goes_on(&bot, &thread).await;
        bot.finish().await;
    }
}

#[tokio::test]
async fn hours_of_skew_neither_hide_a_missed_mention_nor_make_it_old() {
    for skew in [7200, -7200] {
        let mut bot = skewed(skew).await;
        // This is the bot's first post, and so the first proof that Slack's timestamps are behind.
        // It is confirmed only once the shutdown has begun.
        let first_post = bot.slack.inject(CallFilter::to("chat.postMessage"), Fault::Held);
        let thread = bot.ana.post(&bot.channel, "@turnwatch !mute").thread();
        bot.within("the first post to be sent", first_post.struck()).await;
        bot.signal(Signal::TERM);
        bot.logs("mode=ShuttingDown").await;
        first_post.lift();
        bot.says(&thread, "Muted").await;
        assert!(bot.exited().await.success(), "{}", bot.report());
        let missed = bot.ana.via(EventDelivery::Withheld).post(&bot.channel, "@turnwatch say found").thread();
        bot.start().await;
        bot.says(&missed, "found").await;
        bot.finish().await;
    }
}

#[tokio::test]
async fn an_agent_that_confirmed_a_stop_while_the_bot_was_frozen_is_heard() {
    let bot = Bot::running().await;
    let gate = bot.gate();
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch stubborn {gate} say finished")).thread();
    let busy = BusyTurn::watch(&bot, thread, gate).await;
    bot.ana.reply(&busy.thread, "stop");
    bot.poll("the agent to be asked to stop", || (bot.cancels() > 0).then_some(())).await;
    bot.signal(Signal::STOP);
    busy.gate.open();
    // The freeze outlasts the five seconds that an agent has to confirm.
    tokio::time::sleep(Duration::from_secs(6)).await;
    bot.signal(Signal::CONT);
    bot.says(&busy.thread, "Stopped by Ana").await;
    assert!(bot.log().contains("confirmed=true"), "{}", bot.report());
    bot.finish().await;
}

/// These set the bot's wall clock, through a library that Linux preloads.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod set_clock {
    use super::*;

    const DAY: i64 = 86_400;

    /// A running bot whose wall clock is that many seconds ahead.
    async fn shifted(seconds: i64) -> Bot {
        let mut bot = Bot::new(Options::default()).await;
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/conversations/shifted_clock.c");
        let library = bot.path("shifted_clock.so");
        let built = std::process::Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&library).status();
        assert!(built.unwrap().success());
        for (name, path) in [("LD_PRELOAD", library), ("SHIFT_FILE", bot.path("shift"))] {
            bot.environment.push((name.into(), path.to_str().unwrap().into()));
        }
        shift(&bot, seconds);
        bot.start().await;
        bot
    }

    fn shift(bot: &Bot, seconds: i64) {
        std::fs::write(bot.path("next_shift"), seconds.to_string()).unwrap();
        std::fs::rename(bot.path("next_shift"), bot.path("shift")).unwrap();
    }

    #[tokio::test]
    async fn a_step_back_or_forward_stalls_no_answer() {
        let bot = shifted(0).await;
        let thread = greeted(&bot).await;
        // More posts than a channel's rate window holds.
        for seconds in [0, 0, 0, 0, -DAY, -DAY, DAY] {
            shift(&bot, seconds);
            goes_on(&bot, &thread).await;
        }
        bot.finish().await;
    }

    #[tokio::test]
    async fn a_step_between_two_runs_hides_nothing_that_was_missed() {
        for (first, second) in [(30 * DAY, 0), (0, 30 * DAY), (0, -30 * DAY)] {
            let mut bot = shifted(first).await;
            let known = greeted(&bot).await;
            bot.terminate().await;
            let ana = bot.ana.via(EventDelivery::Withheld);
            let missed = [ana.reply(&known, "say found"), ana.post(&bot.channel, "@turnwatch say found")];
            shift(&bot, second);
            bot.start().await;
            for message in &missed {
                bot.says(&message.thread(), "found").await;
            }
            bot.logs("Slack's").await;
            bot.finish().await;
        }
    }
}
