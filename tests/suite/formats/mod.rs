//! A database that a release has made opens whole in every later one.

mod description;
mod upgrade;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use turnwatch::demo::slack::{CallFilter, Fault, Options, Role};

use crate::support::bot::{Bot, button};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/formats").join(name)
}

/// Fails unless `actual` is what the fixture holds. With `TURNWATCH_WRITE_EXPECTED` set, it rewrites the fixture.
fn assert_matches_fixture(name: &str, actual: &str) {
    if std::env::var_os("TURNWATCH_WRITE_EXPECTED").is_some() {
        fs::write(fixture(name), actual).unwrap();
    }
    let expected = fs::read_to_string(fixture(name)).unwrap();
    let diff = similar::TextDiff::from_lines(expected.as_str(), actual);
    assert!(expected == actual, "fixtures/formats/{name} differs:\n{}", diff.unified_diff());
}

/// Leaves a database with some of everything in it, and a thread in the middle of its work.
async fn make(bot: &mut Bot) {
    let thread = bot.ana.post(&bot.channel, "@turnwatch approval say done").thread();
    bot.ben.click(&button(&bot.says(&thread, "asks to").await, "Allow for this thread"));
    bot.says(&thread, "done").await;
    bot.ana.reply(&thread, "fail");
    bot.says(&thread, "without an answer").await;
    bot.ana.reply(&thread, "long");
    bot.ben.click(&button(&bot.placeholder(&thread).await, "Stop"));
    bot.says(&thread, "Stopped by").await;
    bot.slack.inject(
        CallFilter::to("chat.postMessage").containing("undeliverable").until_lifted(),
        Fault::Error("is_archived"),
    );
    bot.ana.reply(&thread, "say undeliverable");
    bot.logs("parked").await;
    bot.ana.reply(&thread, "long");
    bot.placeholder(&thread).await;
    bot.until_eyes(&bot.ana.reply(&thread, "say waiting").id, true).await;
    bot.until_acknowledged(&bot.ben.reply(&thread, "a remark")).await;
    bot.kill().await;
}

/// Leaves the rows that format 1 has no tables for, in threads that are finished.
async fn make_unattended(bot: &mut Bot) {
    let pager = bot.slack.add_person("U0PAGER0001", "Pager", Role::Bot);
    bot.configure(&format!(
        "budgets.cap = {{ per = 'channel', period = 'month', tokens = 1000 }}\n\
         triggers.alerts = {{ channel = '{}', from = ['{}'], owner = '{}', prompt = 'spend 850 say looked' }}",
        bot.channel,
        pager.bot_id(),
        bot.ben.id
    ));
    bot.restart().await;
    let alert = pager.post(&bot.channel, "Disk full").thread();
    bot.says(&alert, "looked").await;
    bot.says(&pager.post(&bot.channel, "Disk full").thread(), "has skipped").await;
    bot.ana.reply(&alert, &format!("@turnwatch !schedule 0 9 29 2 * {}", "look again ".repeat(100)));
    bot.ana.click(&button(&bot.says(&alert, "Next runs").await, "Confirm"));
    bot.shows(&alert, "Confirmed by Ana").await;
    bot.ana.reply(&alert, "@turnwatch triage say checked");
    bot.says(&alert, "checked").await;
}

/// Checks that every table has a row, and that those of [`make_unattended`] are read.
async fn has_every_kind_of_row(database: &Path) {
    let mut bot = Bot::new(Options::default()).await;
    bot.configure("storage.retention = '99 years'");
    fs::create_dir_all(bot.path("state")).unwrap();
    fs::copy(database, bot.path("state/turnwatch.db")).unwrap();
    let copy = rusqlite::Connection::open(bot.path("state/turnwatch.db")).unwrap();
    let mut tables = copy.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").unwrap();
    for table in tables.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap) {
        assert!(copy.prepare(&format!("SELECT 1 FROM {table}")).unwrap().exists([]).unwrap(), "{table} is empty");
    }
    let spent = &json(&bot, &["usage", "--json"]).await[0];
    assert_eq!((&spent["name"], &spent["tokens"]), (&"Ben".into(), &850.into()));
    bot.start().await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch !schedules").thread();
    bot.says(&thread, "look again look again").await;
    bot.abandon();
}

async fn json(bot: &Bot, arguments: &[&str]) -> Value {
    let output = bot.cli(arguments).await;
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

async fn opens_whole(database: &Path) {
    let mut bot = Bot::new(Options::default()).await;
    bot.configure("storage.retention = '99 years'");
    // This Slack has none of those threads, so nothing may move them on before they have been looked at.
    let held = ["apps.connections.open", "conversations.replies"]
        .map(|it| bot.slack.inject(CallFilter::to(it).until_lifted(), Fault::Held));
    fs::create_dir_all(bot.path("state")).unwrap();
    fs::copy(database, bot.path("state/turnwatch.db")).unwrap();
    // An operator looks at it and backs it up with the new binary, before that has upgraded it.
    assert_eq!(json(&bot, &["status", "--json"]).await["threads"][0]["unanswered"], 2);
    assert!(bot.cli(&["backup", bot.path("before.db").to_str().unwrap()]).await.status.success());
    bot.spawn();
    bot.within("the call for a socket", held[0].struck()).await;
    let status = json(&bot, &["status", "--json"]).await;
    assert_eq!(
        (&status["threads"][0]["unanswered"], &status["parked"][0]["reason"]),
        (&2.into(), &"is_archived".into()),
        "{status}"
    );
    let log = json(&bot, &["log", status["threads"][0]["thread"].as_str().unwrap(), "--json"]).await;
    let of = |kind: &str, field: &str| {
        let entries = log["entries"].as_array().unwrap().iter().filter(|entry| entry["kind"] == kind);
        Vec::from_iter(entries.map(|entry| entry[field].as_str().unwrap_or("none")))
    };
    assert_eq!(of("turn", "outcome"), ["answered", "failed", "stopped", "answered", "none"]);
    assert_eq!(of("message", "text")[4..], ["long", "say waiting", "a remark"]);
    assert_eq!((of("stop", "way"), of("approval", "who")), (vec!["button"], vec![bot.ben.id.as_str()]));
    bot.abandon();
}

#[tokio::test]
async fn what_this_version_stores_opens_whole() {
    let mut bot = Bot::running().await;
    make_unattended(&mut bot).await;
    make(&mut bot).await;
    let copy = bot.path("copy.db");
    assert!(bot.cli(&["backup", copy.to_str().unwrap()]).await.status.success());
    opens_whole(&copy).await;
    has_every_kind_of_row(&copy).await;
    if let Ok(path) = std::env::var("TURNWATCH_WRITE_FORMAT") {
        let database = rusqlite::Connection::open(&copy).unwrap();
        let scratch = bot.path("");
        database.execute("UPDATE threads SET state = replace(state, ?, '/scratch/')", [scratch.to_str()]).unwrap();
        database.execute_batch("VACUUM").unwrap();
        drop(database);
        fs::copy(copy, path).unwrap();
    }
    bot.abandon();
}

#[tokio::test]
async fn every_released_format_opens_whole() {
    for name in ["1.db", "2.db"] {
        opens_whole(&fixture(name)).await;
    }
    has_every_kind_of_row(&fixture("2.db")).await;
}
