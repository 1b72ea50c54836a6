//! What the bot lets go of as it ages, and what it keeps.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::Options;

use super::tools::{printed, shell, use_repository};
use super::{BusyTurn, goes_on};
use crate::support::bot::Bot;

const DAY: i64 = 24 * 60 * 60 * 1000;

async fn saying(bot: &Bot, words: &str) -> ThreadId {
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch say {words}")).thread();
    bot.says(&thread, words).await;
    thread
}

/// Makes all that is stored of a thread older.
pub fn age(bot: &Bot, thread: &ThreadId, days: i64) {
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

/// Running, with a clone for each thread.
async fn keeping_ten_days() -> Bot {
    let mut bot = Bot::new(Options::default()).await;
    use_repository(&mut bot);
    bot.configure("storage.retention = '10d'");
    bot.start().await;
    bot
}

fn folder(bot: &Bot, thread: &ThreadId) -> PathBuf {
    bot.path(format!("workspaces/{thread}/work"))
}

/// From the next start on, `script` runs in the bot's scratch folder before each git command in this thread's clone.
fn before_git(bot: &mut Bot, thread: &ThreadId, script: &str) {
    let git = shell(&bot.workdir(), "command -v git");
    let wrapper = bot.path("home/git");
    let scratch = bot.path("");
    let text = format!(
        "#!/bin/sh\ncase $PWD in *{thread}*) (cd {scratch:?}; {script}) || exit ;; esac\nexec {} \"$@\"\n",
        git.trim()
    );
    // A child process writes it, since a file that any thread of this one has open for writing can't be run.
    fs::write(bot.path("home/git.txt"), text).unwrap();
    shell(&bot.path("home"), "cp git.txt git");
    fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
    let home = bot.path("home");
    let (_, path) = bot.environment.iter_mut().find(|(name, _)| name == "PATH").unwrap();
    *path = format!("{}:{path}", home.display());
}

#[tokio::test]
async fn old_text_and_folders_go_but_not_unsaved_work_or_a_session() {
    let mut bot = keeping_ten_days().await;
    let old = saying(&bot, "old").await;
    let dirty = saying(&bot, "dirty").await;
    let recent = saying(&bot, "recent").await;
    bot.terminate().await;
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

#[tokio::test]
async fn a_slow_clean_up_holds_up_no_stop_and_a_new_turn_waits_for_it() {
    let mut bot = keeping_ten_days().await;
    let old = saying(&bot, "old").await;
    bot.terminate().await;
    age(&bot, &old, 11);
    before_git(&mut bot, &old, "touch began; until [ -e go ]; do sleep 0.05; done");
    bot.start().await;
    let busy = BusyTurn::start(&bot, &bot.ben).await;
    bot.poll("the clean-up to begin", || bot.path("began").exists().then_some(())).await;

    bot.ben.command(&bot.channel, "/stop");
    bot.tells(&bot.ben, "Stopping your thread").await;
    bot.says(&busy.thread, "Stopped by Ben").await;
    bot.ana.reply(&old, "say never");
    bot.shows(&old, "Waiting for the clean-up").await;
    bot.ana.reply(&old, "stop");
    bot.says(&old, "Stopped by Ana").await;
    bot.ana.reply(&old, "say afterwards");
    bot.shows(&old, "Waiting for the clean-up").await;

    fs::write(bot.path("go"), "").unwrap();
    bot.logs("removed the thread's folder").await;
    bot.says(&old, "afterwards").await;
    assert!(folder(&bot, &old).join("app.conf").exists());
    bot.finish().await;
}

#[tokio::test]
async fn a_clean_up_that_failed_is_tried_again() {
    let mut bot = keeping_ten_days().await;
    let old = saying(&bot, "old").await;
    bot.terminate().await;
    age(&bot, &old, 11);
    before_git(&mut bot, &old, "[ -e mended ] || exit 128");
    bot.start().await;
    bot.logs("will be tried again").await;
    assert!(folder(&bot, &old).exists());

    fs::write(bot.path("mended"), "").unwrap();
    bot.restart().await;
    bot.logs("removed the thread's folder").await;
    assert!(!folder(&bot, &old).exists());
    bot.finish().await;
}

#[tokio::test]
async fn after_twice_the_time_a_thread_is_forgotten_unless_its_folder_is_kept() {
    let mut bot = keeping_ten_days().await;
    let dirty = saying(&bot, "dirty").await;
    let old = saying(&bot, "old").await;
    bot.terminate().await;
    fs::write(folder(&bot, &dirty).join("app.conf"), "timeout = 30\n").unwrap();
    age(&bot, &dirty, 21);
    age(&bot, &old, 21);
    // As an earlier round would have left them.
    fs::remove_dir_all(folder(&bot, &old).parent().unwrap()).unwrap();
    let database = rusqlite::Connection::open(bot.path("state/turnwatch.db")).unwrap();
    database.execute("UPDATE threads SET tidied = 1", []).unwrap();

    bot.start().await;
    let roots = || -> Vec<i64> {
        let mut query = database.prepare("SELECT root FROM threads").unwrap();
        query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    bot.poll("only the thread with unsaved work to be left", || (roots() == [dirty.root.0]).then_some(())).await;
    assert_eq!([&dirty, &old].map(|thread| folder(&bot, thread).exists()), [true, false]);

    bot.ana.reply(&old, "@turnwatch do you remember?");
    bot.says(&old, "message 1 of our session").await;
    bot.finish().await;
}
