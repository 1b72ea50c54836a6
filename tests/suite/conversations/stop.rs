//! Every way to stop, and what each is aimed at.

use turnwatch::demo::slack::{EventDelivery, Options};

use super::{BusyTurn, goes_on, greeted};
use crate::support::bot::{Bot, button};
use crate::support::processes;

/// Ben stops a turn of Ana's. The receipt takes the placeholder's place, and the thread goes on.
async fn stops(bot: &Bot, stop: impl FnOnce(&BusyTurn)) {
    let busy = BusyTurn::start(bot, &bot.ana).await;
    let cancels = bot.cancels();
    stop(&busy);
    let receipt = bot.says(&busy.thread, "Stopped by Ben").await;
    assert!(receipt.id == busy.placeholder.id && receipt.buttons().is_empty(), "{receipt:?}");
    goes_on(bot, &busy.thread).await;
    assert_eq!(bot.cancels(), cancels + 1);
}

#[tokio::test]
async fn the_button_the_shortcut_and_a_link_each_stop() {
    let bot = Bot::running().await;
    let ben = bot.ben.via(EventDelivery::Twice);
    stops(&bot, |busy| _ = ben.click(&button(&busy.placeholder, "Stop"))).await;
    stops(&bot, |busy| _ = ben.use_stop_shortcut(&(&busy.thread).into())).await;
    stops(&bot, |busy| _ = bot.ben.command(&bot.channel, &format!("/stop {}", busy.placeholder.permalink()))).await;
    bot.tells(&bot.ben, "").await;
    bot.finish().await;
}

#[tokio::test]
async fn slacks_own_button_stops() {
    let mut bot = Bot::new(Options { agent_features: true, ..Options::default() }).await;
    bot.configure("slack.agent_features = true");
    bot.start().await;
    stops(&bot, |busy| _ = bot.ben.press_slacks_stop(&busy.thread)).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_reaction_stops_from_the_placeholder_or_from_any_message() {
    let bot = Bot::running().await;
    for emoji in ["octagonal_sign", "x", "raised_hand::skin-tone-4"] {
        stops(&bot, |busy| _ = bot.ben.react(&busy.placeholder.id, emoji)).await;
    }
    stops(&bot, |busy| _ = bot.ben.react(&(&busy.thread).into(), "black_square_for_stop")).await;
    stops(&bot, |busy| {
        let unheard = bot.ben.via(EventDelivery::Withheld).reply(&busy.thread, "hm");
        bot.ben.react(&unheard.id, "octagonal_sign");
    })
    .await;
    bot.finish().await;
}

#[tokio::test]
async fn a_typed_stop_may_have_any_case_spaces_and_a_full_stop() {
    let bot = Bot::running().await;
    for text in ["  STOP. ", "!stop", "@turnwatch /stop"] {
        stops(&bot, |busy| _ = bot.ben.reply(&busy.thread, text)).await;
    }
    bot.finish().await;
}

#[tokio::test]
async fn what_only_looks_like_a_stop_is_none() {
    let bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.until_acknowledged(&bot.ana.react(&(&busy.thread).into(), "x")).await;
    bot.until_acknowledged(&bot.ana.react(&busy.placeholder.id, "+1")).await;
    bot.until_acknowledged(&bot.ana.reply(&busy.thread, "stop the deploy, and say halted")).await;
    busy.ends_well(&bot).await;
    bot.says(&busy.thread, "halted").await;
    assert_eq!(bot.cancels(), 0);
    bot.finish().await;
}

#[tokio::test]
async fn a_stranger_stops_nothing() {
    let bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.eve.click(&button(&busy.placeholder, "Stop"));
    bot.tells(&bot.eve, "").await;
    bot.eve.command(&bot.channel, "/stop all");
    bot.tells(&bot.eve, "").await;
    bot.eve.reply(&busy.thread, "stop");
    bot.tells(&bot.eve, "").await;
    bot.eve.react(&busy.placeholder.id, "octagonal_sign");
    bot.tells(&bot.eve, "").await;
    busy.ends_well(&bot).await;
    assert_eq!(bot.cancels(), 0);
    bot.finish().await;
}

#[tokio::test]
async fn the_command_stops_the_callers_own_thread_or_offers_a_choice() {
    let bot = Bot::running_with("slack.stop_command = '/halt'").await;
    let (first, second, bens) =
        tokio::join!(BusyTurn::start(&bot, &bot.ana), BusyTurn::start(&bot, &bot.ana), BusyTurn::start(&bot, &bot.ben));
    bot.ana.command(&bot.channel, "/halt");
    let choice = bot.tells(&bot.ana, "").await.buttons();
    assert_eq!((choice.len(), bot.cancels()), (2, 0));
    bot.ana.click(&choice[0]);
    let stopped = bot.expect("Stopped by Ana", |message| message.only_for.is_none()).await.thread();
    bot.tells(&bot.ana, &format!("/p{}", stopped.root.0)).await;

    bot.ana.command(&bot.channel, "/halt");
    bot.tells(&bot.ana, "").await;
    bot.says(if stopped == first.thread { &second.thread } else { &first.thread }, "Stopped by Ana").await;
    bens.ends_well(&bot).await;
    bot.finish().await;
}

#[tokio::test]
async fn stop_all_stops_each_of_the_callers_threads() {
    let bot = Bot::running().await;
    let (first, second) = tokio::join!(BusyTurn::start(&bot, &bot.ana), BusyTurn::start(&bot, &bot.ana));
    bot.ana.command(&bot.channel, "/stop all");
    bot.tells(&bot.ana, "").await;
    bot.says(&first.thread, "Stopped by Ana").await;
    bot.says(&second.thread, "Stopped by Ana").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_stop_at_the_top_of_a_direct_message_acts_like_the_command() {
    let bot = Bot::running().await;
    let direct = bot.ana.direct_channel();
    let gate = bot.gate();
    let busy = BusyTurn::watch(&bot, bot.ana.post(&direct, &gate.to_string()).thread(), gate).await;
    bot.ana.post(&direct, "stop");
    bot.tells(&bot.ana, "Stopping your thread").await;
    bot.says(&busy.thread, "Stopped by Ana").await;
    assert_eq!(bot.prompts().len(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn a_stop_ends_the_command_and_withdraws_what_waits() {
    let bot = Bot::running_with("defaults.follow_ups = 'queue'").await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch a long job").thread();
    let sleeps = |all: &[processes::LiveProcess]| all.iter().any(|process| process.command.starts_with("sleep"));
    processes::until(&bot.workdir(), "the command", sleeps).await;
    for text in ["say second", "say third"] {
        bot.until_acknowledged(&bot.ana.reply(&thread, text)).await;
    }
    bot.ana.reply(&thread, "stop");
    let receipt = bot.says(&thread, "Stopped by Ana").await.text();
    assert!(receipt.contains("2 messages withdrawn"), "{receipt}");
    assert!(!sleeps(&processes::working_in(&bot.workdir())));
    goes_on(&bot, &thread).await;
    assert_eq!(bot.prompts().len(), 2);
    bot.finish().await;
}

#[tokio::test]
async fn a_repeat_spares_newer_work_also_after_a_restart() {
    let mut bot = Bot::running().await;
    let first = BusyTurn::start(&bot, &bot.ana).await;
    let stop = bot.ana.command(&bot.channel, "/stop");
    bot.tells(&bot.ana, "").await;
    bot.says(&first.thread, "Stopped by Ana").await;
    bot.restart().await;
    let second = BusyTurn::again(&bot, &first.thread).await;
    stop.deliver();
    bot.tells(&bot.ana, "").await;
    second.ends_well(&bot).await;
    assert_eq!(bot.cancels(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn a_stop_that_comes_late_spares_newer_work() {
    let bot = Bot::running().await;
    let first = BusyTurn::start(&bot, &bot.ana).await;
    let late = bot.ben.via(EventDelivery::Withheld);
    let typed = late.reply(&first.thread, "stop");
    let pressed = late.click(&button(&first.placeholder, "Stop"));
    first.ends_well(&bot).await;
    bot.until_message(&first.placeholder.id, "the placeholder to go", |message| message.deleted).await;
    let second = BusyTurn::again(&bot, &first.thread).await;
    typed.deliver();
    bot.tells(&bot.ben, "").await;
    pressed.deliver();
    bot.tells(&bot.ben, "").await;
    second.ends_well(&bot).await;
    assert_eq!(bot.cancels(), 0);
    bot.finish().await;
}

#[tokio::test]
async fn a_message_from_before_a_stop_stays_stopped_when_it_comes_after_it() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    let overtaken = bot.ana.via(EventDelivery::Withheld).reply(&thread, "say too late");
    bot.ana.reply(&thread, "stop");
    bot.tells(&bot.ana, "").await;
    overtaken.deliver();
    bot.says(&thread, "withdrawn").await;
    goes_on(&bot, &thread).await;
    assert_eq!(bot.prompts().len(), 2);
    bot.finish().await;
}

#[tokio::test]
async fn an_agent_that_ignores_a_stop_is_ended_and_the_receipt_says_so() {
    let bot = Bot::running().await;
    let gate = bot.gate();
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch stubborn {gate}")).thread();
    let busy = BusyTurn::watch(&bot, thread, gate).await;
    bot.ana.click(&button(&busy.placeholder, "Stop"));
    assert!(bot.shows(&busy.thread, "Stopping…").await.buttons().is_empty());
    bot.says(&busy.thread, "Cancellation was not confirmed.").await;
    assert_eq!(processes::working_in(&bot.workdir()), []);
    goes_on(&bot, &busy.thread).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_stop_that_cannot_be_saved_does_nothing_then_or_later() {
    let bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    let other_writer = rusqlite::Connection::open(bot.path("state/turnwatch.db")).unwrap();
    other_writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    bot.until_acknowledged(&bot.ana.click(&button(&busy.placeholder, "Stop"))).await;
    let refusal = bot.tells(&bot.ana, "Couldn't stop").await.text();
    assert!(refusal.ends_with("Try again."), "{refusal}");
    drop(other_writer);

    busy.ends_well(&bot).await;
    assert_eq!(bot.cancels(), 0);
    stops(&bot, |busy| _ = bot.ben.reply(&busy.thread, "stop")).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_stop_is_taken_as_people_type_it_in_a_hurry() {
    let bot = Bot::running().await;
    for text in ["@turnwatch stop!", "`@turnwatch stop`", "*@turnwatch STOP*", "@turnwatch - stop！"] {
        let busy = BusyTurn::start(&bot, &bot.ana).await;
        bot.ben.reply(&busy.thread, text);
        bot.says(&busy.thread, "Stopped by Ben").await;
    }
    bot.finish().await;
}
