//! What the first release left in its database and in Slack carries on under this version.
//!
//! `fixtures/formats/README.md` says what the fixtures hold.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::process::{Child, Command};

use futures_util::future::join_all;
use regex::Regex;
use rusqlite::Connection;
use serde_json::Value;
use turnwatch::conversation::{ThreadId, Ts};
use turnwatch::demo::slack::{ChatContent, ChatMessage, MessageId, Options, ShownButton};

use super::{assert_matches_fixture, fixture, json};
use crate::support::bot::Bot;
use crate::support::processes;

/// The agents that the fixtures' threads had. The scripted agent stands in for each.
const AGENTS: [&str; 5] = ["codex", "catalog", "claude", "slow", "boxed"];

/// A bot of this version that has not started yet, with the database and the Slack that the first release left.
struct Upgrade {
    bot: Bot,
    /// By the names that the fixture gives them.
    threads: BTreeMap<String, ThreadId>,
    /// What the first release printed, and what Slack held.
    records: Vec<Value>,
    /// The messages as they were before the upgrade.
    messages: Vec<ChatMessage>,
}

impl Upgrade {
    async fn of(name: &str) -> Self {
        let mut bot = Bot::new(Options { agent_features: true, ..Options::default() }).await;
        for agent in AGENTS {
            bot.copy_agent("main", agent);
        }
        bot.configure(&format!(
            "storage.retention = '99 years'\ndefaults.agents = {:?}",
            [&["main"][..], &AGENTS].concat()
        ));
        let database = fs::read(fixture(&format!("1/{name}.db"))).unwrap();
        fs::create_dir(bot.path("state")).unwrap();
        fs::write(bot.path("state/turnwatch.db"), &database).unwrap();
        let session = Regex::new(r#""session":\{"id":"([0-9a-f-]{36})""#).unwrap();
        for found in session.captures_iter(&String::from_utf8_lossy(&database)) {
            fs::write(bot.path(format!("sessions/{}.jsonl", &found[1])), "").unwrap();
        }
        fs::write(bot.workdir().join("app.conf"), "timeout = 30\n").unwrap();
        // Turns that said `await go` end once they are run again.
        fs::write(bot.workdir().join("go"), "").unwrap();

        let records = fs::read_to_string(fixture(&format!("1/{name}.jsonl"))).unwrap();
        let records: Vec<Value> = records.lines().map(|line| line.parse().unwrap()).collect();
        let messages: Vec<_> = records.iter().filter_map(|record| record.get("message")).map(message).collect();
        for message in &messages {
            bot.slack.restore(message.clone());
        }
        let thread =
            |record: &Value| Some((record["name"].as_str()?.to_owned(), record["thread"].as_str()?.parse().ok()?));
        let threads = records.iter().filter_map(thread).collect();
        Self { bot, threads, records, messages }
    }

    /// Takes all other threads out of the database. The bot reads each thread from Slack, and would wait for its rate
    /// limit.
    fn keep_only(&mut self, names: &[&str]) {
        let database = self.database();
        for (_, thread) in self.threads.extract_if(.., |name, _| !names.contains(&name.as_str())) {
            for table in ["threads", "outbox"] {
                database.execute(&format!("DELETE FROM {table} WHERE channel = ?"), [thread.channel.as_str()]).unwrap();
            }
        }
    }

    fn database(&self) -> Connection {
        Connection::open(self.bot.path("state/turnwatch.db")).unwrap()
    }

    /// Starts the bot, and waits until it has no work left and owes Slack nothing.
    async fn start_and_settle(&mut self) {
        self.bot.start().await;
        let database = self.database();
        // A row whose messages are all posted stays for a while, to look for a duplicate. Only one has two messages.
        // The row that Slack had refused counts as parked until the new attempt has worked.
        let sql = "SELECT (SELECT count(*) FROM threads WHERE unfinished)
                        + (SELECT count(*) FROM outbox WHERE (parked IS NULL OR channel = 'C0PARKED')
                           AND part < iif(channel = 'C0HALFPOSTED', 2, 1))";
        let is_settled = || database.query_one(sql, [], |row| row.get::<_, i64>(0)).unwrap() == 0;
        self.bot.poll("all work to end", || is_settled().then_some(())).await;
    }

    /// `status` and `log` print just what the first release printed, but for the names and links in `status`.
    async fn assert_commands_print_the_same(&self) {
        let mut status = json(&self.bot, &["status", "--json"]).await;
        for thread in status["threads"].as_array_mut().unwrap() {
            thread.as_object_mut().unwrap().retain(|key, _| !["names", "channel_name", "link"].contains(&key.as_str()));
        }
        assert_eq!(status, self.records[0]["status"]);
        for record in self.records.iter().filter(|record| record.get("log").is_some()) {
            let thread = record["thread"].as_str().unwrap();
            assert_eq!(json(&self.bot, &["log", thread, "--json"]).await, record["log"]);
            let text = self.bot.cli(&["log", thread]).await.stdout;
            assert_eq!(String::from_utf8(text).unwrap(), record["log_text"]);
        }
    }

    /// What Slack shows in each thread, a message a line, without the durations that depend on when the test runs.
    fn shown(&self) -> BTreeMap<String, Vec<String>> {
        let durations = Regex::new(r" ¶ (\d+s|\d+h \d+m|\d+h)$| \d{4,}h( \d+m)?").unwrap();
        self.bot.slack.read(|slack| {
            let line = |message: &ChatMessage| {
                format!("{}: {}", slack.name(&message.author).unwrap(), durations.replace(&describe(message), ""))
            };
            let lines = |thread| slack.thread(thread).filter(|message| !message.deleted).map(line).collect();
            self.threads.iter().map(|(name, thread)| (name.clone(), lines(thread))).collect()
        })
    }

    /// A button as the first release posted it.
    fn old_button(&self, thread: &str, label: &str) -> ShownButton {
        let posts = self.messages.iter().filter(|message| message.thread() == self.threads[thread]);
        posts.flat_map(ChatMessage::buttons).find(|button| button.label == label).unwrap()
    }
}

fn message(record: &Value) -> ChatMessage {
    let text = |key: &str| record[key].as_str().unwrap();
    let id = MessageId { channel: text("channel").into(), ts: Ts(record["ts"].as_i64().unwrap()) };
    let content = ChatContent {
        text: text("text").into(),
        blocks: record["blocks"].as_array().unwrap().clone(),
        attachments: Vec::new(),
        metadata: serde_json::from_value(record["metadata"].clone()).unwrap(),
    };
    let mut message = ChatMessage::new(id, record["root"].as_i64().map(Ts), text("author").into(), content);
    message.reactions = serde_json::from_value(record["reactions"].clone()).unwrap();
    message
}

/// A message on one line, with its files, buttons and reactions.
fn describe(message: &ChatMessage) -> String {
    let text: Vec<char> = message.text().replace('\n', " ¶ ").chars().collect();
    let mut line = match text.len() {
        0..=600 => String::from_iter(text),
        length => format!("{} … {}", String::from_iter(&text[..40]), String::from_iter(&text[length - 40..])),
    };
    for file in &message.files {
        write!(line, " <{}: {}>", file.name, file.bytes.escape_ascii()).unwrap();
    }
    for button in message.buttons() {
        write!(line, " [{}]", button.label).unwrap();
    }
    for (emoji, _) in &message.reactions {
        write!(line, " :{emoji}:").unwrap();
    }
    line
}

/// Upgrades a fixture, a few threads to a bot, and compares what Slack shows afterwards with its `.expected` file.
async fn assert_carries_on(fixture: &str, has_order: impl Fn(&str) -> bool) {
    const BOTS: usize = 11;
    let shares = join_all((0..BOTS).map(async |share| {
        let mut upgrade = Upgrade::of(fixture).await;
        let names: Vec<String> = upgrade.threads.keys().skip(share).step_by(BOTS).cloned().collect();
        upgrade.keep_only(&Vec::from_iter(names.iter().map(String::as_str)));
        upgrade.start_and_settle().await;
        let shown = upgrade.shown();
        upgrade.bot.abandon();
        shown
    }));
    let mut transcript = String::new();
    for (name, mut lines) in BTreeMap::from_iter(shares.await.into_iter().flatten()) {
        if !has_order(&name) {
            lines.sort();
        }
        writeln!(transcript, "# {name}\n{}\n", lines.join("\n")).unwrap();
    }
    assert_matches_fixture(&format!("1/{fixture}.expected"), &transcript);
}

#[tokio::test]
async fn the_commands_print_the_same_before_and_after_the_upgrade() {
    for name in ["killed", "variants"] {
        let mut upgrade = Upgrade::of(name).await;
        upgrade.assert_commands_print_the_same().await;
        // A bot whose token is refused upgrades the database, and ends before any thread moves on.
        upgrade.bot.environment.push(("SLACK_BOT_TOKEN".into(), "xoxb-refused".into()));
        assert!(!upgrade.bot.cli(&["run"]).await.status.success());
        let format: u32 = upgrade.database().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
        assert!(format > 1);
        upgrade.assert_commands_print_the_same().await;
        upgrade.bot.abandon();
    }
}

#[tokio::test]
async fn every_kind_of_unfinished_work_carries_on() {
    assert_carries_on("killed", |thread| thread != "fetches").await;
}

#[tokio::test]
async fn every_stored_variant_is_shown_or_carries_on() {
    assert_carries_on("variants", |_| false).await;
}

#[tokio::test]
async fn buttons_that_were_posted_before_the_upgrade_still_work() {
    let mut upgrade = Upgrade::of("killed").await;
    upgrade.keep_only(&["interrupted", "late", "failed", "asked", "card", "tasks", "running"]);
    upgrade.start_and_settle().await;
    let Upgrade { bot, threads, .. } = &upgrade;

    bot.ben.click(&upgrade.old_button("interrupted", "Continue"));
    bot.says(&threads["interrupted"], "went on").await;
    bot.ben.click(&upgrade.old_button("late", "Run it now"));
    bot.says(&threads["late"], "ran late").await;
    bot.ben.click(&upgrade.old_button("failed", "Retry"));
    bot.prompted("From Ana: fail").await;
    bot.ben.click(&upgrade.old_button("asked", "Blue"));
    bot.prompted("Blue").await;

    // What these three were about ended with the restart.
    bot.ben.click(&upgrade.old_button("card", "Allow"));
    bot.tells(&bot.ben, "already closed").await;
    bot.ben.click(&upgrade.old_button("running", "Stop"));
    bot.tells(&bot.ben, "Nothing to stop").await;
    bot.until_acknowledged(&bot.ben.click(&upgrade.old_button("tasks", "Stop"))).await;
    let log = json(bot, &["log", &threads["tasks"].to_string(), "--json"]).await;
    assert_eq!(log["entries"].as_array().unwrap().last().unwrap()["way"], "button", "{log}");
    upgrade.bot.abandon();
}

#[tokio::test]
async fn a_thread_keeps_its_session_grants_remarks_and_settings() {
    let mut upgrade = Upgrade::of("killed").await;
    upgrade.keep_only(&["grant", "remark"]);
    upgrade.start_and_settle().await;
    let Upgrade { bot, threads, .. } = &upgrade;

    bot.ana.reply(&threads["grant"], "approval");
    let answer = bot.says(&threads["grant"], "Allowed. A real agent would push").await;
    let metadata = answer.content.metadata.unwrap();
    let old_metadata = upgrade.messages.iter().find_map(|message| message.content.metadata.as_ref()).unwrap();
    assert_eq!(metadata["event_type"], old_metadata["event_type"]);
    assert!(Regex::new(r"^\d+-0$").unwrap().is_match(metadata["event_payload"]["post_id"].as_str().unwrap()));

    // The thread was muted, so only the mention gets an answer.
    bot.until_acknowledged(&bot.ana.reply(&threads["remark"], "say unmuted")).await;
    bot.ana.reply(&threads["remark"], "@turnwatch echo");
    let prompt = bot.prompted("the roof is blue").await;
    bot.says(&threads["remark"], "the roof is blue").await;
    assert!(!bot.prompts().iter().any(|prompt| prompt.ends_with("say unmuted")));
    let released = fs::read(fixture("1/killed.db")).unwrap();
    assert!(String::from_utf8_lossy(&released).contains(&prompt.session), "the session is a new one");
    upgrade.bot.abandon();
}

#[tokio::test]
async fn rows_that_cannot_be_read_are_kept_and_reported_and_hold_up_no_others() {
    let mut upgrade = Upgrade::of("killed").await;
    upgrade.keep_only(&["pending", "grant", "stopped", "running"]);
    let damage = r#"
        UPDATE outbox SET write = '{"Show":[7,{"Unheard":1}]}' WHERE channel = 'C0PENDING';
        UPDATE threads SET state = replace(state, '"allowed":[{"Command"', '"allowed":[{"Unheard"') WHERE channel = 'C0GRANT';
        UPDATE receipts SET result = CAST(x'ff7b' AS TEXT) WHERE channel = 'C0STOPPED';"#;
    upgrade.database().execute_batch(damage).unwrap();
    upgrade.start_and_settle().await;
    let Upgrade { bot, threads, .. } = &upgrade;

    bot.says(&threads["pending"], "can't read how it was stored").await;
    bot.says(&threads["running"], "queued answer").await;
    let parked = json(bot, &["status", "--json"]).await["parked"].take();
    assert!(parked[0]["reason"].as_str().unwrap().contains("can't read it"), "{parked}");
    for name in ["grant", "stopped"] {
        assert!(!bot.cli(&["log", &threads[name].to_string()]).await.status.success());
    }
    let sql = "SELECT (SELECT count(*) FROM threads WHERE state LIKE '%Unheard%'), (SELECT count(*) FROM outbox WHERE write LIKE '%Unheard%')";
    assert_eq!(upgrade.database().query_one(sql, [], |row| Ok((row.get(0)?, row.get(1)?))), Ok((1, 1)));
    upgrade.bot.abandon();
}

/// The id that the first release gave a bot with this `storage.dir`.
fn former_id(bot: &Bot) -> String {
    let hash = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, bot.path("state").to_str().unwrap().as_bytes());
    hash.simple().to_string()[..12].to_owned()
}

/// Starts a process that looks like one which a bot with that id has left for the thread.
fn leftover(bot: &Bot, id: &str, thread: &str, seconds: &str) -> Child {
    let owner = format!("/{id}/{thread}/agent/");
    Command::new("sleep").arg(seconds).env("TURNWATCH_OWNER", owner).current_dir(bot.workdir()).spawn().unwrap()
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux can sweep by a marker")]
async fn a_start_sweeps_this_bots_work_under_both_ids_and_no_other_bots() {
    let mut upgrade = Upgrade::of("killed").await;
    upgrade.keep_only(&["running"]);
    let former_id = former_id(&upgrade.bot);
    let thread = upgrade.threads["running"].to_string();
    let mut ours = leftover(&upgrade.bot, &former_id, &thread, "601");
    // A bot in another container can have the same path.
    let mut theirs = leftover(&upgrade.bot, &former_id, "C0OTHERBOT-1748779200.000001", "602");
    upgrade.bot.start().await;
    assert!(ours.try_wait().unwrap().is_some());

    upgrade.bot.terminate().await;
    let id: String = upgrade.database().query_one("SELECT id FROM bot", [], |row| row.get(0)).unwrap();
    assert_ne!(id, former_id);
    let mut newer = leftover(&upgrade.bot, &id, "C0ANY-1748779200.000001", "603");
    upgrade.bot.start().await;
    assert!(newer.try_wait().unwrap().is_some());
    assert_eq!(processes::running(&upgrade.bot.workdir(), "sleep 602").len(), 1);
    theirs.kill().unwrap();
    for mut child in [ours, theirs, newer] {
        child.wait().unwrap();
    }
    upgrade.bot.abandon();
}

#[tokio::test]
async fn an_upgraded_bot_removes_only_its_own_threads_containers_and_goes_on_with_their_volumes() {
    let mut upgrade = Upgrade::of("killed").await;
    upgrade.keep_only(&["grant"]);
    let former_id = former_id(&upgrade.bot);
    let ours = format!("turnwatch-{former_id}-{}", upgrade.threads["grant"]).replace('.', "-");
    // This engine has two containers with the former label, each a file in `containers`. It can run none.
    let containers = upgrade.bot.path("containers");
    fs::create_dir(&containers).unwrap();
    let theirs = format!("turnwatch-{former_id}-C0OTHERBOT-1748779200-000001");
    for name in [&ours, &theirs] {
        fs::write(containers.join(name), "").unwrap();
    }
    let engine = format!(
        r#"cd {containers:?}; for last; do :; done
        case "$1 $last" in
            "ps label=turnwatch.bot={former_id}") ls ;;
            "ps name="*) ls | grep "${{last#name=}}" || true ;;
            rm*) rm "./$last" ;;
            run*) echo "$@" >> ../runs; exit 1 ;;
        esac"#
    );
    upgrade.bot.configure(&format!(
        "[agents.main]\nruns_in = 'container'\ncontainer = {{ image = 'none', engine = ['sh', '-c', {engine:?}, 'sh'] }}"
    ));
    upgrade.bot.start().await;
    assert!(!containers.join(&ours).exists() && containers.join(&theirs).exists());

    let id: String = upgrade.database().query_one("SELECT id FROM bot", [], |row| row.get(0)).unwrap();
    let Upgrade { bot, threads, .. } = &upgrade;
    bot.ana.reply(&threads["grant"], "say again");
    let newer = bot.ana.post(&bot.channel, "@turnwatch say hello").thread();
    for volume in [ours, format!("turnwatch-{id}-{newer}").replace('.', "-")] {
        let find_run = || {
            let runs = fs::read_to_string(bot.path("runs")).ok()?;
            runs.lines().find(|run| run.contains(&format!("--volume={volume}:"))).map(str::to_owned)
        };
        let run = bot.poll(&volume, find_run).await;
        assert!(run.contains(&format!("--label=turnwatch.bot={id} ")), "{run}");
    }
    upgrade.bot.abandon();
}
