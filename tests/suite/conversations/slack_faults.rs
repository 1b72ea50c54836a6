//! What is owed to Slack arrives once, or waits where an operator sees it.

use std::time::Duration;

use turnwatch::demo::slack::{CallFilter, EventDelivery, Fault, Membership, Options};

use super::tools::json;
use super::{BusyTurn, goes_on, greeted};
use crate::support::bot::{Bot, button};

#[tokio::test]
async fn retry_after_is_waited_out() {
    let bot = Bot::running().await;
    bot.slack.inject(CallFilter::to("chat.postMessage").containing("hello"), Fault::RateLimited(3));
    greeted(&bot).await;
    let attempts: Vec<_> = bot.slack.read(|slack| {
        let posts = slack.calls().iter().filter(|call| call.method == "chat.postMessage");
        posts.filter(|call| call.arguments["text"] == "hello").map(|call| call.at).collect()
    });
    assert!(matches!(attempts[..], [first, second] if second - first >= Duration::from_secs(3)), "{attempts:?}");
    bot.finish().await;
}

#[tokio::test]
async fn a_post_in_doubt_waits_for_its_look_up_however_long_that_fails() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    bot.slack.inject(CallFilter::to("chat.postMessage").containing("just once"), Fault::ReplyLost);
    bot.slack.inject(CallFilter::to("conversations.replies").times(3), Fault::Status(502));
    bot.ana.reply(&thread, "say just once");
    bot.says(&thread, "just once").await;
    goes_on(&bot, &thread).await;
    bot.finish().await;
}

#[tokio::test]
async fn refused_content_is_sent_again_more_plainly_and_a_card_keeps_its_buttons() {
    let bot = Bot::running_with("agents.main.permissions = 'ask'").await;
    for (block, error) in [("rich_text", "invalid_blocks"), ("\"markdown\"", "an_error_that_nobody_knows")] {
        bot.slack.inject(CallFilter::to("chat.postMessage").containing(block).until_lifted(), Fault::Error(error));
    }
    let thread = bot.ana.post(&bot.channel, "@turnwatch approval, then say a < b").thread();
    bot.ana.click(&button(&bot.says(&thread, "git push").await, "Allow"));
    assert!(bot.says(&thread, "a < b").await.content.blocks.is_empty());
    bot.finish().await;
}

#[tokio::test]
async fn an_answer_for_a_closed_channel_is_parked_with_its_reason_and_sent_by_the_next_start() {
    let mut bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.slack.set_channel(&bot.channel, Membership::Archived);
    busy.gate.open();
    bot.logs("parked").await;
    bot.terminate().await;
    let parked = json(&bot, &["status"]).await["parked"][0].take();
    assert!(parked["reason"] == "is_archived" && parked["thread"] == busy.thread.to_string(), "{parked}");

    bot.slack.set_channel(&bot.channel, Membership::Member);
    bot.start().await;
    bot.says(&busy.thread, "finished").await;
    bot.terminate().await;
    assert_eq!(json(&bot, &["status"]).await["parked"], serde_json::json!([]));
    bot.finish().await;
}

#[tokio::test]
async fn a_slow_edit_never_lands_after_the_receipt() {
    let bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    let slow = bot.slack.inject(CallFilter::to("chat.update").containing("Stopping"), Fault::Held);
    bot.ana.reply(&busy.thread, "stop");
    bot.within("the edit to be sent", slow.struck()).await;
    bot.logs("Stop settled").await;
    slow.lift();
    bot.says(&busy.thread, "Stopped by Ana").await;
    goes_on(&bot, &busy.thread).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_receipt_is_posted_afresh_if_the_placeholder_takes_no_more_edits() {
    let bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.slack.inject(CallFilter::to("chat.update").containing("Stopped by"), Fault::Error("edit_window_closed"));
    bot.ana.reply(&busy.thread, "stop");
    assert_ne!(bot.says(&busy.thread, "Stopped by Ana").await.id, busy.placeholder.id);
    bot.finish().await;
}

#[tokio::test]
async fn a_placeholder_that_may_not_be_deleted_says_that_it_is_over() {
    let bot = Bot::running().await;
    bot.slack.inject(CallFilter::to("chat.delete").until_lifted(), Fault::Error("cant_delete_message"));
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    busy.ends_well(&bot).await;
    assert_eq!(bot.says(&busy.thread, "Finished.").await.id, busy.placeholder.id);
    bot.finish().await;
}

#[tokio::test]
async fn an_answer_whose_root_was_deleted_unheard_is_taken_out_of_the_channel() {
    let bot = Bot::running().await;
    let placeholders = CallFilter::to("chat.postMessage").containing("Working on it").until_lifted();
    bot.slack.inject(placeholders, Fault::Error("service_unavailable"));
    let gate = bot.gate();
    let deleting = bot.slack.inject(CallFilter::to("chat.delete"), Fault::Held);
    let root = bot.ana.post(&bot.channel, &format!("@turnwatch {gate} say orphan"));
    bot.prompted("orphan").await;
    bot.ana.via(EventDelivery::Withheld).delete(&root.id);
    gate.open();
    let stray = bot.expect("orphan", |message| message.root.is_none()).await;
    deleting.lift();
    bot.until_message(&stray.id, "the answer to go", |answer| answer.deleted).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_burst_beyond_the_channels_rate_arrives_whole_and_in_order() {
    let mut bot = Bot::new(Options { rate_limits: true, ..Options::default() }).await;
    bot.start().await;
    let thread = greeted(&bot).await;
    for number in 0..8 {
        bot.ana.reply(&thread, &format!("say answer {number}"));
    }
    let mut posted = Vec::new();
    for number in 0..8 {
        posted.push(bot.says(&thread, &format!("answer {number}")).await.id);
    }
    assert!(posted.is_sorted());
    bot.finish().await;
}
