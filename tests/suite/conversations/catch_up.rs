//! What Slack never delivered is found in its history.

use std::time::Duration;

use turnwatch::demo::slack::{CallFilter, EventDelivery, Fault, Options, Role};

use super::{BusyTurn, goes_on, greeted};
use crate::support::bot::{Bot, button};

const QUEUE: &str = "defaults.follow_ups = 'queue'";

#[tokio::test]
async fn a_first_start_runs_no_history_and_nor_does_the_second() {
    let mut bot = Bot::new(Options::default()).await;
    bot.ana.via(EventDelivery::Withheld).post(&bot.channel, "@turnwatch say ancient");
    bot.start().await;
    greeted(&bot).await;
    bot.restart().await;
    bot.logs("caught up").await;
    assert_eq!(bot.prompts().len(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn every_kind_of_missed_call_is_answered_once_even_if_slack_delivers_it_after_all() {
    let mut bot = Bot::running().await;
    let alert = bot.slack.add_person("U0PAGER0001", "Pager", Role::Bot).post(&bot.channel, "disk full").thread();
    let known = greeted(&bot).await;
    bot.terminate().await;
    let ana = bot.ana.via(EventDelivery::Withheld);
    let missed = [
        ana.post(&bot.channel, "@turnwatch say found"),
        ana.post(&ana.direct_channel(), "say found"),
        ana.post(&"G0GROUPDM01".into(), "@turnwatch say found"),
        ana.reply(&alert, "@turnwatch say found"),
        ana.reply(&known, "say found"),
    ];
    bot.eve.via(EventDelivery::Withheld).post(&bot.channel, "@turnwatch say trespassing");
    bot.start().await;
    for message in &missed {
        bot.says(&message.thread(), "found").await;
        bot.until_acknowledged(&message.deliver()).await;
    }
    goes_on(&bot, &known).await;
    assert_eq!(bot.prompts().len(), 7);
    bot.finish().await;
}

#[tokio::test]
async fn a_gap_in_the_socket_is_read_too() {
    let bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    let ben = bot.ben.via(EventDelivery::Withheld);
    ben.react(&busy.placeholder.id, "x");
    let missed = ben.post(&bot.channel, "@turnwatch say found").thread();
    bot.slack.cut_sockets();
    bot.says(&busy.thread, "Stopped by Ben").await;
    bot.says(&missed, "found").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_root_that_was_deleted_in_a_gap_stops_the_work() {
    let bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.until_acknowledged(&bot.ben.reply(&busy.thread, "this keeps the thread in Slack")).await;
    bot.ana.via(EventDelivery::Withheld).delete(&(&busy.thread).into());
    bot.slack.cut_sockets();
    bot.until_message(&busy.placeholder.id, "the placeholder to go", |placeholder| placeholder.deleted).await;
    assert_eq!(bot.cancels(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn a_missed_stop_applies_before_anything_in_its_thread_runs() {
    let mut bot = Bot::running_with(QUEUE).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.until_acknowledged(&bot.ana.reply(&busy.thread, "say was waiting")).await;
    bot.kill().await;
    for text in ["say sent before", "stop", "say sent after"] {
        bot.ana.via(EventDelivery::Withheld).reply(&busy.thread, text);
    }
    bot.start().await;
    bot.says(&busy.thread, "2 messages withdrawn").await;
    bot.says(&busy.thread, "sent after").await;
    assert_eq!(bot.prompts().len(), 2);
    bot.finish().await;
}

#[tokio::test]
async fn a_missed_stop_at_the_top_of_a_direct_message_covers_what_was_missed_before_it() {
    let mut bot = Bot::running().await;
    greeted(&bot).await;
    bot.terminate().await;
    let ana = bot.ana.via(EventDelivery::Withheld);
    let [before, _, after] = ["say before", "stop", "say after"].map(|text| ana.post(&ana.direct_channel(), text));
    bot.start().await;
    bot.says(&before.thread(), "withdrawn").await;
    bot.says(&after.thread(), "after").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_missed_stop_at_the_top_of_a_direct_message_applies_before_its_threads_run() {
    let mut bot = Bot::running_with(QUEUE).await;
    let direct = bot.ana.direct_channel();
    let quiet = bot.ana.post(&direct, "say hello").thread();
    bot.says(&quiet, "hello").await;
    let gate = bot.gate();
    let busy = BusyTurn::watch(&bot, bot.ana.post(&direct, &format!("{gate} say finished")).thread(), gate).await;
    bot.until_acknowledged(&bot.ana.reply(&busy.thread, "say was waiting")).await;
    bot.kill().await;
    let ana = bot.ana.via(EventDelivery::Withheld);
    ana.reply(&quiet, "say sent before");
    ana.post(&direct, "stop");
    ana.reply(&quiet, "say sent after");
    // The threads must not depend on the search of the channels.
    bot.slack.inject(CallFilter::to("users.conversations").until_lifted(), Fault::Held);
    bot.start().await;
    for thread in [&busy.thread, &quiet] {
        bot.says(thread, "Stopped by Ana").await;
    }
    bot.says(&quiet, "sent after").await;
    assert_eq!(bot.prompts().len(), 3);
    bot.finish().await;
}

#[tokio::test]
async fn a_missed_stop_at_the_top_of_a_channel_covers_a_request_on_an_older_page() {
    let mut bot = Bot::running().await;
    greeted(&bot).await;
    bot.terminate().await;
    let ana = bot.ana.via(EventDelivery::Withheld);
    let eve = bot.eve.via(EventDelivery::Withheld);
    let request = ana.post(&bot.channel, "@turnwatch say stopped").thread();
    for _ in 0..110 {
        eve.post(&bot.channel, "chatter");
    }
    ana.post(&bot.channel, "@turnwatch stop");
    bot.start().await;
    bot.says(&request, "withdrawn").await;
    assert_eq!(bot.prompts().len(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn a_waiting_direct_message_does_not_wait_for_the_search_of_many_channels() {
    let mut bot = Bot::new(Options { rate_limits: true, ..Options::default() }).await;
    for number in 0..300 {
        bot.slack.set_channel(&format!("C0MANY{number:05}").into(), Default::default());
    }
    bot.configure(QUEUE);
    bot.start().await;
    let gate = bot.gate();
    let thread = bot.ana.post(&bot.ana.direct_channel(), &format!("{gate} say finished")).thread();
    let busy = BusyTurn::watch(&bot, thread, gate).await;
    bot.until_acknowledged(&bot.ana.reply(&busy.thread, "say was waiting")).await;
    bot.slack.cut_sockets();
    bot.poll("the search's first burst", || (bot.calls("conversations.history") >= 25).then_some(())).await;
    bot.slack.cut_sockets();
    bot.until("a third socket", |workspace| (workspace.sockets_opened() == 3).then_some(())).await;
    busy.ends_well(&bot).await;
    bot.says(&busy.thread, "was waiting").await;
    assert!(bot.calls("conversations.history") < 50, "it ran only in the next minute");
    bot.finish().await;
}

#[tokio::test]
async fn a_waiting_message_whose_whole_thread_vanished_in_a_gap_does_not_run() {
    let mut bot = Bot::running().await;
    assert!(bot.cli(&["drain"]).await.status.success());
    let request = bot.ana.post(&bot.channel, "@turnwatch say deleted");
    bot.tells(&bot.ana, "runs when it is back").await;
    bot.terminate().await;
    bot.ana.via(EventDelivery::Withheld).delete(&request.id);
    bot.start().await;
    bot.logs("Stop settled").await;
    greeted(&bot).await;
    assert_eq!(bot.prompts().len(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn a_remark_in_a_thread_that_is_still_unread_has_it_read_at_once() {
    let mut bot = Bot::running().await;
    let older = greeted(&bot).await;
    let newer = greeted(&bot).await;
    bot.terminate().await;
    bot.ana.via(EventDelivery::Withheld).reply(&older, "say found");
    let held = [
        CallFilter::to("conversations.history"),
        CallFilter::to("conversations.replies").containing(&newer.root.to_string()),
    ]
    .map(|calls| bot.slack.inject(calls.until_lifted(), Fault::Held));
    bot.start().await;
    bot.within("the read of the newer thread", held[1].struck()).await;
    bot.ben.reply(&older, "any news?");
    bot.says(&older, "found").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_command_in_a_thread_that_the_search_has_not_found_yet_has_it_read_at_once() {
    let mut bot = Bot::running().await;
    greeted(&bot).await;
    bot.terminate().await;
    let ana = bot.ana.via(EventDelivery::Withheld);
    let thread = ana.post(&bot.channel, "The build is red.").thread();
    ana.reply(&thread, "@turnwatch say found");
    let held = bot.slack.inject(CallFilter::to("conversations.history").until_lifted(), Fault::Held);
    bot.start().await;
    bot.within("the search", held.struck()).await;
    bot.ben.reply(&thread, "@turnwatch !mute");
    bot.says(&thread, "Muted").await;
    bot.says(&thread, "found").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_missed_message_that_seems_newer_than_the_gap_is_found_although_a_stop_has_stored_its_thread() {
    let mut bot = Bot::running().await;
    greeted(&bot).await;
    bot.terminate().await;
    let held = bot.slack.inject(CallFilter::to("users.conversations").until_lifted(), Fault::Held);
    bot.start().await;
    bot.within("the search", held.struck()).await;
    greeted(&bot).await;
    let thread = bot.ana.via(EventDelivery::Withheld).post(&bot.ana.direct_channel(), "say never").thread();
    bot.ana.reply(&thread, "stop");
    bot.tells(&bot.ana, "Nothing to stop").await;
    held.lift();
    bot.says(&thread, "was sent before Ana's Stop").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_reaction_an_edit_or_a_deletion_that_was_missed_touches_only_its_own_message() {
    let mut bot = Bot::running_with(QUEUE).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    let [kept, stopped, edited, deleted] =
        ["kept", "stopped", "a draft", "deleted"].map(|text| bot.ana.reply(&busy.thread, &format!("say {text}")));
    for message in [&kept, &stopped, &edited, &deleted] {
        bot.until_acknowledged(message).await;
    }
    bot.kill().await;
    let ana = bot.ana.via(EventDelivery::Withheld);
    ana.react(&stopped.id, "octagonal_sign");
    ana.edit(&edited.id, "say reworded");
    ana.delete(&deleted.id);
    bot.start().await;
    for text in ["Interrupted by a restart", "1 message withdrawn", "kept", "reworded"] {
        bot.says(&busy.thread, text).await;
    }
    goes_on(&bot, &busy.thread).await;
    assert_eq!(bot.prompts().len(), 4);
    bot.finish().await;
}

#[tokio::test]
async fn every_page_of_a_channel_and_of_a_thread_is_read() {
    let mut bot = Bot::running().await;
    let known = greeted(&bot).await;
    bot.terminate().await;
    let ana = bot.ana.via(EventDelivery::Withheld);
    let eve = bot.eve.via(EventDelivery::Withheld);
    let buried = ana.post(&bot.channel, "@turnwatch say buried").thread();
    for _ in 0..250 {
        eve.post(&bot.channel, "chatter");
        eve.reply(&known, "chatter");
    }
    ana.reply(&known, "say at the very end");
    bot.start().await;
    bot.says(&buried, "buried").await;
    bot.says(&known, "at the very end").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_thread_waits_only_for_its_own_read_and_a_failing_channel_hides_no_other() {
    let mut bot = Bot::running().await;
    let slow = greeted(&bot).await;
    bot.terminate().await;
    let ana = bot.ana.via(EventDelivery::Withheld);
    ana.reply(&slow, "say at last");
    let elsewhere = ana.post(&"C0OTHER0001".into(), "@turnwatch say found").thread();
    let held =
        bot.slack.inject(CallFilter::to("conversations.replies").containing(&slow.root.to_string()), Fault::Held);
    let history = CallFilter::to("conversations.history").containing(bot.channel.as_str());
    bot.slack.inject(history.until_lifted(), Fault::Status(500));
    bot.start().await;
    greeted(&bot).await;
    bot.says(&elsewhere, "found").await;
    held.lift();
    bot.says(&slow, "at last").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_read_that_keeps_failing_lets_the_work_go_on_and_is_tried_again_in_the_background() {
    let mut bot = Bot::running_with(QUEUE).await;
    let thread = greeted(&bot).await;
    bot.terminate().await;
    bot.ana.via(EventDelivery::Withheld).reply(&thread, "say found");
    let outage = bot.slack.inject(CallFilter::to("conversations.replies").until_lifted(), Fault::Status(503));
    bot.start().await;
    bot.ana.reply(&thread, "say went on");
    bot.logs("going on without what the thread may have missed").await;
    bot.says(&thread, "went on").await;
    outage.lift();
    bot.says(&thread, "found").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_missed_mention_does_not_wait_behind_quiet_threads() {
    let mut bot = Bot::running().await;
    // More than a minute's reads.
    for number in 0..60 {
        let thread = bot.ana.post(&format!("C0QUIET{:04}", number / 4).into(), "@turnwatch !mute").thread();
        bot.says(&thread, "Muted").await;
    }
    bot.terminate().await;
    let missed = bot.ana.via(EventDelivery::Withheld).post(&"C0ZULU00001".into(), "@turnwatch say found").thread();
    let before = bot.calls("conversations.replies");
    bot.start().await;
    bot.says(&missed, "found").await;
    assert!(bot.calls("conversations.replies") - before <= 35);
    bot.finish().await;
}

#[tokio::test]
async fn a_missed_message_that_has_grown_old_is_offered_once_and_runs_once() {
    let mut bot = Bot::running().await;
    let thread = greeted(&bot).await;
    bot.terminate().await;
    let missed = bot.ana.via(EventDelivery::Withheld).reply(&thread, "say better late");
    bot.configure("limits.stale_message = '1s'");
    bot.poll("it to grow old", || (missed.posted_at.elapsed() > Duration::from_secs(1)).then_some(())).await;
    bot.start().await;
    let run = button(&bot.says(&thread, "Run it now?").await, "Run it now");
    bot.restart().await;
    bot.ana.click(&run);
    bot.says(&thread, "better late").await;
    bot.ben.click(&run);
    bot.tells(&bot.ben, "used already").await;
    bot.finish().await;
}
