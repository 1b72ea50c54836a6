//! Cards: who is asked, who may answer, and what closes one.

use turnwatch::demo::slack::ChatMessage;

use super::goes_on;
use crate::support::bot::{Bot, button};

async fn asking(settings: &str) -> (Bot, ChatMessage) {
    let bot = Bot::running_with(&format!("agents.main.permissions = 'ask'\n{settings}")).await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch get approval").thread();
    let card = bot.says(&thread, "git push --force-with-lease origin fix-flaky-test").await;
    (bot, card)
}

async fn closes(bot: &Bot, card: &ChatMessage, words: &str) {
    bot.until_message(&card.id, words, |card| card.text().contains(words) && card.buttons().is_empty()).await;
}

#[tokio::test]
async fn a_card_notifies_the_asker_and_allowing_for_the_thread_asks_no_more() {
    let (bot, card) = asking("").await;
    assert!(card.content.text.contains(&format!("<@{}>", bot.ana.id)), "{card:?}");
    assert!(!bot.shows(&card.thread(), "Waiting for an approval").await.text().contains("Working on it"));
    bot.ben.click(&button(&card, "Allow for this thread"));
    bot.says(&card.thread(), "would push").await;
    closes(&bot, &card, "Allowed for this thread by Ben").await;
    bot.ana.reply(&card.thread(), "the same approval again");
    bot.says(&card.thread(), "would push").await;
    bot.finish().await;
}

#[tokio::test]
async fn only_an_approver_answers_and_need_not_be_a_user() {
    let (bot, card) = asking("channels.C0BUILDS001.approvers = ['U0EVE000003']").await;
    bot.ana.click(&button(&card, "Allow"));
    bot.tells(&bot.ana, "An approver has to").await;
    bot.eve.click(&button(&card, "Deny"));
    bot.says(&card.thread(), "did not push").await;
    closes(&bot, &card, "Denied by Eve").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_card_that_nobody_answers_is_denied() {
    let (bot, card) = asking("limits.approval = '2s'").await;
    bot.says(&card.thread(), "did not push").await;
    closes(&bot, &card, "nobody answered in 2s").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_stop_closes_the_card_and_a_late_click_is_explained() {
    let (bot, card) = asking("").await;
    bot.ben.reply(&card.thread(), "stop");
    bot.says(&card.thread(), "Stopped by Ben").await;
    closes(&bot, &card, "Closed by a Stop").await;
    bot.ana.click(&button(&card, "Allow"));
    bot.tells(&bot.ana, "already closed").await;
    goes_on(&bot, &card.thread()).await;
    bot.finish().await;
}

#[tokio::test]
async fn an_answer_that_cannot_be_saved_leaves_the_card_open() {
    let (bot, card) = asking("").await;
    let other_writer = rusqlite::Connection::open(bot.path("state/turnwatch.db")).unwrap();
    other_writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    bot.ana.click(&button(&card, "Allow"));
    bot.tells(&bot.ana, "Couldn't save your answer").await;
    drop(other_writer);
    bot.ben.click(&button(&card, "Deny"));
    bot.says(&card.thread(), "did not push").await;
    bot.finish().await;
}
