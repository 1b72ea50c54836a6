//! What the bot lets go of as it ages, and what it keeps.

use std::fs;

use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::Options;

use super::goes_on;
use super::tools::{printed, use_repository};
use crate::support::bot::Bot;

const DAY: i64 = 24 * 60 * 60 * 1000;

async fn saying(bot: &Bot, words: &str) -> ThreadId {
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch say {words}")).thread();
    bot.says(&thread, words).await;
    thread
}

/// Makes all that is stored of a thread older.
fn age(bot: &Bot, thread: &ThreadId, days: i64) {
    let database = rusqlite::Connection::open(bot.path("state/turnwatch.db")).unwrap();
    for table in ["threads", "messages", "turns", "posts"] {
        let sql = format!("UPDATE {table} SET at = at - ? WHERE root = ?");
        assert!(database.execute(&sql, [days * DAY, thread.root.0]).unwrap() > 0, "nothing in {table}");
    }
    // Its messages in Slack can't be made too old for catching up, so this puts them out of its reach.
    database
        .execute("UPDATE marks SET at = ? WHERE name = 'first_start'", [chrono::Utc::now().timestamp_millis()])
        .unwrap();
}

#[tokio::test]
async fn old_text_and_folders_go_but_not_unsaved_work_or_a_session() {
    let mut bot = Bot::new(Options::default()).await;
    use_repository(&mut bot);
    bot.configure("storage.retention = '10d'");
    bot.start().await;
    let (old, dirty, recent) = (saying(&bot, "old").await, saying(&bot, "dirty").await, saying(&bot, "recent").await);
    bot.terminate().await;
    let folder = |bot: &Bot, thread: &ThreadId| bot.path(format!("workspaces/{thread}/work"));
    fs::write(folder(&bot, &dirty).join("app.conf"), "timeout = 30\n").unwrap();
    for (thread, days) in [(&old, 11), (&dirty, 11), (&recent, 9)] {
        age(&bot, thread, days);
    }

    bot.start().await;
    bot.logs("removed the thread's folder").await;
    bot.logs("kept the thread's folder").await;

    assert_eq!([&old, &dirty, &recent].map(|thread| folder(&bot, thread).exists()), [false, true, true]);
    assert_eq!(printed(&bot, &["log", &old.to_string()]).await, "");
    assert!(printed(&bot, &["log", &recent.to_string()]).await.contains("say recent"));
    goes_on(&bot, &old).await;
    bot.finish().await;
}
