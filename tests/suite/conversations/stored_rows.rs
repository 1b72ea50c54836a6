//! What an earlier run, or another version, has left in the outbox is delivered or parked, and wedges nothing.

use rusqlite::{Connection, params};
use serde_json::json;
use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::{CallFilter, Fault};

use super::tools::json;
use super::{goes_on, greeted};
use crate::support::bot::Bot;

const SECRET: &str = "correct-horse-battery";

/// A bot that has answered in a thread and been shut down.
async fn resting() -> (Bot, ThreadId) {
    let mut bot = Bot::running_with(&format!("redact.values = ['{SECRET}']")).await;
    let thread = greeted(&bot).await;
    bot.terminate().await;
    (bot, thread)
}

fn database(bot: &Bot) -> Connection {
    Connection::open(bot.path("state/turnwatch.db")).unwrap()
}

fn leave(bot: &Bot, post: u32, write: &str, file: Option<&[u8]>) {
    let sql =
        "INSERT INTO outbox (channel, root, subject, write, file, at) SELECT channel, root, ?, ?, ?, at FROM threads";
    database(bot).execute(sql, params![format!("post {post}"), write, file]).unwrap();
}

fn answer(post: u32, text: &str) -> String {
    json!({"show": {"post": post, "notice": {"answer": {"text": text, "footer": null}}}}).to_string()
}

#[tokio::test]
async fn a_row_that_cannot_be_read_is_parked_and_its_thread_is_told_once() {
    let (mut bot, thread) = resting().await;
    leave(&bot, 900, r#"{"show": {"post": 900, "notice": {"from_the_future": 1}}}"#, None);
    leave(&bot, 901, &answer(901, "a healthy one"), None);
    bot.start().await;
    bot.says(&thread, "can't read how it was stored").await;
    bot.says(&thread, "a healthy one").await;
    bot.restart().await;
    goes_on(&bot, &thread).await;
    let parked = json(&bot, &["status"]).await["parked"].take();
    assert!(parked[0]["reason"].as_str().unwrap().contains("can't read it") && parked[1].is_null(), "{parked}");
    bot.finish().await;
}

#[tokio::test]
async fn a_row_that_was_in_hand_at_two_crashes_goes_as_a_plain_redacted_file() {
    let (mut bot, thread) = resting().await;
    leave(&bot, 900, &answer(900, &format!("poison {SECRET}")), None);
    leave(&bot, 901, &answer(901, "a bystander"), None);
    database(&bot).execute("UPDATE outbox SET crashes = iif(subject = 'post 900', 2, 1)", []).unwrap();
    bot.start().await;
    bot.says(&thread, "could not format this message").await;
    assert_eq!(bot.says(&thread, "message.txt").await.files[0].bytes, b"poison [redacted]");
    assert!(!bot.says(&thread, "a bystander").await.content.blocks.is_empty());
    bot.finish().await;
}

#[tokio::test]
async fn kills_during_its_calls_do_not_count_against_a_row() {
    let mut bot = Bot::running().await;
    let thread = greeted(&bot).await;
    let outage =
        bot.slack.inject(CallFilter::to("chat.postMessage").containing("patient").until_lifted(), Fault::Status(503));
    bot.ana.reply(&thread, "say patient");
    for _ in 0..3 {
        let posts = bot.calls("chat.postMessage");
        bot.until("another attempt", |slack| {
            slack.calls().iter().filter(|it| it.method == "chat.postMessage").nth(posts + 1).map(drop)
        })
        .await;
        bot.kill().await;
        let crashes: u32 = database(&bot).query_row("SELECT max(crashes) FROM outbox", [], |row| row.get(0)).unwrap();
        assert_eq!(crashes, 0);
        bot.start().await;
    }
    outage.lift();
    assert!(!bot.says(&thread, "patient").await.content.blocks.is_empty());
    bot.finish().await;
}

#[tokio::test]
async fn a_file_and_a_patch_that_format_1_kept_in_their_rows_are_delivered_redacted() {
    let (mut bot, thread) = resting().await;
    let patch = format!("{}+{SECRET}\n", "+line\n".repeat(1000));
    leave(
        &bot,
        900,
        r#"{"upload": {"post": 900, "file": {"name": "old.txt", "content": "in_row"}}}"#,
        Some(SECRET.as_bytes()),
    );
    let diff = json!({"diff": {"changed": {"summary": "1 file changed", "patch": patch}}});
    leave(&bot, 901, &json!({"show": {"post": 901, "notice": diff}}).to_string(), None);
    bot.start().await;
    assert_eq!(bot.says(&thread, "old.txt").await.files[0].bytes, b"[redacted]");
    bot.says(&thread, "1 file changed").await;
    assert!(
        bot.says(&thread, "📎 changes.diff").await.files[0].bytes == patch.replace(SECRET, "[redacted]").as_bytes()
    );
    bot.finish().await;
}
