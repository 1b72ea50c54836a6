//! Each way for a turn to end, other than a Stop.

use turnwatch::demo::slack::{CallFilter, Fault};

use super::{BusyTurn, goes_on, greeted};
use crate::support::bot::{Bot, button};

#[tokio::test]
async fn an_answer_is_a_new_message_and_its_placeholder_goes() {
    let bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    busy.ends_well(&bot).await;
    bot.until_message(&busy.placeholder.id, "the placeholder to go", |message| message.deleted).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_turn_with_no_answer_is_reported_in_the_agents_words_and_the_thread_goes_on() {
    let bot = Bot::running().await;
    for (word, quoted) in [("fail", "stream disconnected"), ("crash", "crashing, as the script says"), ("silence", "")]
    {
        let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {word}")).thread();
        let notice = bot.says(&thread, "without an answer").await.text();
        assert!(notice.contains(quoted), "{notice}");
        goes_on(&bot, &thread).await;
    }
    bot.finish().await;
}

#[tokio::test]
async fn a_missing_agent_is_named() {
    let bot = Bot::running_with("agents.main.command = ['no-such-agent']").await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch hello").thread();
    bot.says(&thread, "no-such-agent").await;
    bot.finish().await;
}

#[tokio::test]
async fn the_first_answer_to_a_card_wins_and_a_strangers_is_none() {
    let bot = Bot::running_with("agents.main.permissions = 'ask'").await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch get approval").thread();
    let card = bot.says(&thread, "git push").await;
    bot.eve.click(&button(&card, "Allow"));
    bot.tells(&bot.eve, "").await;
    bot.until_acknowledged(&bot.ben.click(&button(&card, "Deny"))).await;
    bot.ana.click(&button(&card, "Allow"));
    bot.says(&thread, "I did not push").await;
    bot.tells(&bot.ana, "").await;
    bot.until_message(&card.id, "the card to close", |card| card.buttons().is_empty()).await;
    bot.finish().await;
}

#[tokio::test]
async fn an_answer_is_posted_once_whatever_becomes_of_the_first_attempt() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    let faults = [Fault::Status(503), Fault::RateLimited(1), Fault::ReplyLost, Fault::Error("internal_error")];
    for (number, fault) in faults.into_iter().enumerate() {
        let answer = format!("answer {number}");
        let injected = bot.slack.inject(CallFilter::to("chat.postMessage").containing(&answer), fault);
        bot.ana.reply(&thread, &format!("say {answer}"));
        bot.within("the fault to strike", injected.struck()).await;
        bot.says(&thread, &answer).await;
    }
    goes_on(&bot, &thread).await;
    assert!(bot.calls("conversations.replies") >= 3, "each attempt with an unknown result is looked up");
    bot.finish().await;
}

#[tokio::test]
async fn a_placeholder_that_lands_after_its_turn_has_ended_still_goes() {
    let bot = Bot::running().await;
    let slow = bot.slack.inject(CallFilter::to("chat.postMessage").containing("Working on it"), Fault::Held);
    let gate = bot.gate();
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {gate} say finished")).thread();
    bot.within("the placeholder to be sent", slow.struck()).await;
    gate.open();
    // The thread's next prompt shows that the bot has seen the turn end.
    bot.ana.reply(&thread, "say second");
    bot.prompted("say second").await;
    slow.lift();
    bot.says(&thread, "finished").await;
    bot.says(&thread, "second").await;
    bot.finish().await;
}

#[tokio::test]
async fn deleting_the_root_stops_the_work_and_leaves_nothing_in_the_channel() {
    let bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.ana.delete(&(&busy.thread).into());
    bot.poll("the work to be cancelled", || (bot.cancels() == 1).then_some(())).await;
    bot.finish().await;
}
