//! What lasts across a reload, a restart or a crash.

use std::time::Duration;

use rustix::process::Signal;
use turnwatch::demo::slack::{CallFilter, EventDelivery, Fault};

use super::{BusyTurn, goes_on, greeted};
use crate::support::bot::{Bot, button};

#[tokio::test]
async fn a_reload_costs_no_turn_and_a_bad_one_changes_nothing() {
    let mut bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.configure(&format!("access.users = ['{}', '{}']", bot.ana.id, bot.eve.id));
    bot.signal(Signal::HUP);
    bot.logs("reloaded").await;
    bot.configure("limits.agnets = 1");
    bot.signal(Signal::HUP);
    bot.logs("agnets").await;
    let thread = bot.eve.post(&bot.channel, "@turnwatch say welcome").thread();
    bot.says(&thread, "welcome").await;
    busy.ends_well(&bot).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_session_is_resumed_after_a_restart() {
    let mut bot = Bot::running().await;
    let thread = greeted(&bot).await;
    bot.restart().await;
    bot.ana.reply(&thread, "do you remember?");
    bot.says(&thread, "message 2 of our session").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_session_that_the_agent_has_lost_starts_afresh_and_the_thread_is_told() {
    let mut bot = Bot::running().await;
    let thread = greeted(&bot).await;
    bot.restart().await;
    std::fs::remove_dir_all(bot.path("sessions")).unwrap();
    bot.ana.reply(&thread, "do you remember?");
    bot.says(&thread, "message 1 of our session").await;
    bot.says(&thread, "lost").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_turn_that_a_crash_cut_off_runs_again_only_when_asked() {
    let mut bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.kill().await;
    bot.start().await;
    let notice = bot.says(&busy.thread, "Interrupted by a restart").await;
    assert_eq!(bot.prompts().len(), 1);
    bot.ana.via(EventDelivery::Twice).click(&button(&notice, "Continue"));
    bot.tells(&bot.ana, "used already").await;
    busy.ends_well(&bot).await;
    goes_on(&bot, &busy.thread).await;
    assert_eq!(bot.prompts().len(), 3);
    bot.finish().await;
}

#[tokio::test]
async fn a_message_that_was_waiting_at_a_crash_runs_after_it() {
    let mut bot = Bot::running_with("defaults.follow_ups = 'queue'").await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.until_acknowledged(&bot.ana.reply(&busy.thread, "say second")).await;
    bot.kill().await;
    bot.start().await;
    bot.says(&busy.thread, "Interrupted by a restart").await;
    bot.says(&busy.thread, "second").await;
    bot.finish().await;
}

#[tokio::test]
async fn an_answer_that_was_in_flight_at_a_crash_is_not_posted_twice() {
    let mut bot = Bot::running().await;
    let slow = bot.slack.inject(CallFilter::to("chat.postMessage").containing("in flight"), Fault::Held);
    let thread = bot.ana.post(&bot.channel, "@turnwatch say in flight").thread();
    bot.within("the answer to be sent", slow.struck()).await;
    bot.kill().await;
    slow.lift();
    bot.says(&thread, "in flight").await;
    bot.start().await;
    goes_on(&bot, &thread).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_running_turn_may_finish_after_sigterm() {
    let mut bot = Bot::running_with("limits.shutdown = '2m'").await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.signal(Signal::TERM);
    busy.ends_well(&bot).await;
    assert!(bot.exited().await.success());
    bot.finish().await;
}

#[tokio::test]
async fn what_slack_gave_up_on_is_caught_up_and_what_is_old_is_only_offered() {
    let mut bot = Bot::running_with("limits.stale_message = '10m'").await;
    let thread = greeted(&bot).await;
    bot.terminate().await;
    let unheard = bot.ana.via(EventDelivery::Withheld);
    unheard.reply(&thread, "say missed reply");
    let missed = unheard.post(&bot.channel, "@turnwatch say missed mention").thread();
    bot.start().await;
    bot.says(&thread, "missed reply").await;
    bot.says(&missed, "missed mention").await;

    let old = bot.ana.ago(Duration::from_mins(20)).post(&bot.channel, "@turnwatch say better late").thread();
    let offer = bot.says(&old, "").await;
    assert_eq!(bot.prompts().len(), 3);
    bot.ana.click(&offer.buttons()[0]);
    bot.says(&old, "better late").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_renamed_agent_is_explained_as_that_and_keeps_its_session() {
    let mut bot = Bot::running().await;
    let thread = greeted(&bot).await;
    bot.copy_agent("main", "coder");
    bot.unset("agents", "main");
    bot.configure("defaults.agent = 'coder'");
    bot.restart().await;
    bot.ana.reply(&thread, "do you remember?");
    bot.says(&thread, "`main` has been renamed `coder`").await;
    bot.says(&thread, "message 2 of our session").await;
    bot.finish().await;
}
