//! SIGTERM, crashes and a disk that takes nothing.

use rustix::process::{Resource, Rlimit, Signal, getrlimit, prlimit};
use turnwatch::demo::slack::{CallFilter, Fault};

use super::tools::{LISTEN, until_readiness};
use super::{BusyTurn, goes_on, greeted};
use crate::support::bot::{Bot, button};
use crate::support::processes;

#[tokio::test]
async fn a_turn_that_outlasts_sigterm_is_ended_with_its_command_and_can_be_continued() {
    let mut bot = Bot::running_with("limits.shutdown = '1s'").await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch a long job").thread();
    bot.placeholder(&thread).await;
    bot.prompted("long").await;
    bot.terminate().await;
    processes::until(&bot.path(""), "every process to end", <[_]>::is_empty).await;
    bot.start().await;
    button(&bot.says(&thread, "Interrupted by a restart").await, "Continue");
    assert_eq!(bot.prompts().len(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn after_sigterm_a_message_is_saved_for_the_next_start_and_the_outbox_is_flushed() {
    let mut bot = Bot::running_with("limits.shutdown = '2m'").await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.signal(Signal::TERM);
    bot.logs("ShuttingDown").await;
    let later = bot.ben.post(&bot.channel, "@turnwatch say after the deploy").thread();
    bot.tells(&bot.ben, "is saved").await;
    bot.slack.inject(CallFilter::to("chat.postMessage").containing("finished"), Fault::RateLimited(3));
    busy.gate.open();
    assert!(bot.exited().await.success());
    bot.says(&busy.thread, "finished").await;
    assert_eq!(bot.prompts().len(), 1);
    bot.start().await;
    bot.says(&later, "after the deploy").await;
    bot.finish().await;
}

#[tokio::test]
async fn after_a_crash_a_card_is_closed_and_no_process_of_that_run_is_left() {
    let mut bot = Bot::running_with("agents.main.permissions = 'ask'").await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch get approval").thread();
    let card = bot.says(&thread, "git push").await;
    let earlier = processes::working_in(&bot.workdir());
    assert!(!earlier.is_empty());
    // So that none of them can end by itself.
    earlier.iter().for_each(|process| process.signal(Signal::STOP));
    bot.kill().await;
    bot.start().await;
    processes::until(&bot.workdir(), "the orphans to end", |now| !now.iter().any(|it| earlier.contains(it))).await;
    bot.says(&thread, "Interrupted by a restart").await;
    bot.until_message(&card.id, "the card to close", |card| card.buttons().is_empty()).await;
    bot.ana.click(&button(&card, "Allow"));
    bot.tells(&bot.ana, "already closed").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_saved_stop_that_a_crash_cut_short_is_finished_by_the_next_start() {
    let mut bot = Bot::running().await;
    let gate = bot.gate();
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch be stubborn and {gate}")).thread();
    let busy = BusyTurn::watch(&bot, thread, gate).await;
    bot.until_acknowledged(&bot.ben.click(&button(&busy.placeholder, "Stop"))).await;
    bot.kill().await;
    bot.start().await;
    bot.says(&busy.thread, "Stopped by Ben").await;
    goes_on(&bot, &busy.thread).await;
    bot.finish().await;
}

/// With a limit of nothing, every write to a file fails, the log's too.
fn limit_file_size(bot: &Bot, bytes: Option<u64>) {
    prlimit(Some(bot.pid()), Resource::Fsize, Rlimit { current: bytes, ..getrlimit(Resource::Fsize) }).unwrap();
}

#[tokio::test]
async fn while_the_disk_is_full_nothing_is_accepted_and_afterwards_nothing_is_lost() {
    let bot = Bot::running_with(LISTEN).await;
    let quiet = greeted(&bot).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    limit_file_size(&bot, Some(0));
    let unsaved = [bot.ana.reply(&quiet, "say kept"), bot.ben.post(&bot.channel, "@turnwatch say kept")];
    bot.ana.reply(&busy.thread, "stop");
    bot.tells(&bot.ana, "Couldn't stop").await;
    until_readiness(&bot, "503", "can't be written").await;
    assert!(!unsaved.iter().any(|message| message.is_acknowledged()));
    assert_eq!(bot.prompts().len(), 2);

    limit_file_size(&bot, getrlimit(Resource::Fsize).current);
    until_readiness(&bot, "200", "ready").await;
    for message in &unsaved {
        bot.says(&message.thread(), "kept").await;
    }
    bot.slack.retry_now();
    busy.ends_well(&bot).await;
    assert_eq!((bot.prompts().len(), bot.cancels()), (4, 0));
    bot.finish().await;
}
