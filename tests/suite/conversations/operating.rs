//! What an operator sees and does.

use std::fs;
use std::os::unix::fs::FileExt;

use regex::Regex;
use rustix::process::Signal;
use serde_json::{Value, json};
use turnwatch::demo::agent::SUBCOMMAND;
use turnwatch::demo::slack::{CallFilter, Fault, Options};

use super::tools::{LISTEN, get, get_accepting, json, printed, until_readiness};
use super::{BusyTurn, greeted};
use crate::support::bot::{Bot, button};

#[tokio::test]
async fn readiness_follows_the_socket_and_metrics_count_turns() {
    let bot = Bot::running_with(LISTEN).await;
    greeted(&bot).await;
    until_readiness(&bot, "200", "ready").await;
    let metrics = get(&bot, "/metrics").await;
    for line in [r#"turnwatch_turns_total{outcome="answered"} 1"#, "turnwatch_agents 1", "turnwatch_outbox_parked 0"] {
        assert!(metrics.lines().any(|it| it == line), "{line} in {metrics}");
    }
    let outage = bot.slack.inject(CallFilter::to("apps.connections.open").until_lifted(), Fault::Status(503));
    bot.slack.cut_sockets();
    until_readiness(&bot, "503", "no socket").await;
    assert!(get(&bot, "/healthz").await.contains(" 200 "));
    outage.lift();
    until_readiness(&bot, "200", "ready").await;
    bot.finish().await;
}

#[tokio::test]
async fn every_metric_has_its_help_and_type_in_either_format() {
    let bot = Bot::running_with(LISTEN).await;
    let thread = greeted(&bot).await;
    let turn = BusyTurn::again(&bot, &thread).await;
    bot.ana.click(&button(&turn.placeholder, "Stop"));
    bot.says(&thread, "Stopped by Ana").await;

    let plain = get(&bot, "/metrics").await;
    let open = get_accepting(&bot, "/metrics", "application/openmetrics-text;version=1.0.0,*/*;q=0.1").await;
    assert!(plain.contains("content-type: text/plain; version=0.0.4"), "{plain}");
    assert!(open.contains("content-type: application/openmetrics-text") && open.ends_with("# EOF\n"), "{open}");
    // A sample is described under its name without one of these endings.
    for (response, endings) in [(plain, "_bucket|_sum|_count"), (open, "_bucket|_sum|_count|_total")] {
        for counter in ["envelopes", "slack_failures", "turns", "stops"] {
            assert!(response.contains(&format!("\nturnwatch_{counter}_total")), "{counter} in {response}");
        }
        let sample = Regex::new(&format!(r"(?m)^(turnwatch_\w+?)(?:{endings})?[ {{]")).unwrap();
        for (_, [name]) in sample.captures_iter(&response).map(|found| found.extract()) {
            let described = Regex::new(&format!(r"# HELP {name} \w.*\n# TYPE {name} \w+\n")).unwrap();
            assert!(described.is_match(&response), "{name} in {response}");
        }
    }
    bot.finish().await;
}

#[tokio::test]
async fn json_logs_name_the_thread_and_the_turn_but_hold_no_text() {
    let mut bot = Bot::running_with("log = { format = 'json', level = 'trace' }").await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch say confidential").thread();
    bot.says(&thread, "confidential").await;
    bot.terminate().await;
    let lines: Vec<Value> = bot.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let ended = lines.iter().find(|line| line["message"] == "turn ended").unwrap();
    assert!(ended["span"]["thread"] == thread.to_string() && ended["turn"] == "1", "{ended}");
    assert!(!bot.log().contains("confidential"));
    bot.finish().await;
}

#[tokio::test]
async fn status_and_log_tell_who_did_what() {
    let mut bot = Bot::running_with("agents.main.permissions = 'ask'").await;
    let gate = bot.gate();
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch \u{1b}[2J approval, then {gate}")).thread();
    let card = bot.says(&thread, "git push").await;
    let status = json(&bot, &["status"]).await;
    assert_eq!([&status["bot"], &status["threads"][0]["state"]], ["running", "waiting for a person"]);
    assert!(printed(&bot, &["status"]).await.contains(&thread.to_string()));
    bot.until_acknowledged(&bot.ben.click(&button(&card, "Allow"))).await;
    bot.ana.reply(&thread, "stop");
    bot.says(&thread, "Stopped by Ana").await;
    bot.terminate().await;

    let log = printed(&bot, &["log", &card.permalink()]).await;
    let ana = bot.ana.id.as_str();
    let ben = bot.ben.id.as_str();
    for (who, what) in [(ana, "message, stopped"), (ana, "turn 1, stopped"), (ben, "allowed"), (ana, "(typed)")] {
        assert!(log.lines().any(|line| line.contains(who) && line.contains(what)), "{what} in {log}");
    }
    assert!(!log.contains('\u{1b}'));
    let entries = json(&bot, &["log", &thread.to_string()]).await["entries"].take();
    let kinds: Value = entries.as_array().unwrap().iter().map(|entry| entry["kind"].clone()).collect();
    assert_eq!(kinds, json!(["message", "turn", "approval", "message", "stop"]));
    assert_eq!(json(&bot, &["status"]).await, json!({"bot": "not running", "threads": [], "parked": []}));
    assert!(!bot.cli(&["log", "C0BUILDS001-1700000000.000001"]).await.status.success());
    bot.finish().await;
}

#[tokio::test]
async fn a_running_bot_can_be_stopped_while_its_config_has_a_mistake() {
    let mut bot = Bot::running().await;
    let gate = bot.gate();
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {gate}")).thread();
    bot.placeholder(&thread).await;
    bot.configure("limits.agnets = 3");
    assert_eq!(json(&bot, &["status"]).await["bot"], "running");
    let stop = bot.cli(&["stop", "--all"]).await;
    assert!(stop.status.success() && String::from_utf8_lossy(&stop.stderr).contains("agnets"), "{stop:?}");
    bot.says(&thread, "Stopped by an operator").await;
    bot.terminate().await;
    assert_eq!(bot.cli(&["stop", "--all"]).await.status.code(), Some(2), "with no bot, the mistake is the error");
    bot.finish().await;
}

#[tokio::test]
async fn a_backup_of_a_running_bot_can_take_the_databases_place() {
    let mut bot = Bot::running().await;
    let thread = greeted(&bot).await;
    printed(&bot, &["backup", "copy.db"]).await;
    let again = bot.cli(&["backup", "copy.db"]).await;
    assert!(!again.status.success(), "it overwrites nothing");
    assert_eq!(String::from_utf8_lossy(&again.stderr).matches("exists already").count(), 1);
    bot.terminate().await;
    fs::remove_dir_all(bot.path("state")).unwrap();
    fs::create_dir(bot.path("state")).unwrap();
    fs::rename(bot.path("copy.db"), bot.path("state/turnwatch.db")).unwrap();
    bot.start().await;
    bot.ana.reply(&thread, "do you remember?");
    bot.says(&thread, "message 2 of our session").await;
    bot.finish().await;
}

#[tokio::test]
async fn drain_waits_for_running_turns_and_keeps_new_messages_for_afterwards() {
    let bot = Bot::running_with(LISTEN).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    assert!(!bot.cli(&["drain", "--timeout", "1s"]).await.status.success());
    until_readiness(&bot, "503", "draining").await;
    let later = bot.ben.post(&bot.channel, "@turnwatch say afterwards").thread();
    bot.tells(&bot.ben, "is saved").await;
    let (drained, ()) = tokio::join!(printed(&bot, &["drain"]), busy.ends_well(&bot));
    assert!(drained.starts_with("Drained"), "{drained}");
    assert_eq!(bot.prompts().len(), 1);
    printed(&bot, &["drain", "--cancel"]).await;
    bot.says(&later, "afterwards").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_reload_applies_limits_and_secrets_at_once_and_says_what_has_to_wait() {
    let mut bot = Bot::running_with("limits.agents = 1").await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    let waiting = bot.ben.post(&bot.channel, "@turnwatch say open sesame").thread();
    bot.shows(&waiting, "Waiting for a free agent").await;
    bot.configure("limits.agents = 2\nredact.values = ['sesame']\nlog.level = 'debug'");
    bot.signal(Signal::HUP);
    bot.says(&waiting, "open [redacted]").await;
    bot.logs("need a restart").await;
    busy.ends_well(&bot).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_bot_that_has_not_signed_in_is_drained_at_once_and_stays_so() {
    let mut bot = Bot::running_with(LISTEN).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.kill().await;
    let outage = bot.slack.inject(CallFilter::to("auth.test").until_lifted(), Fault::Status(503));
    let calls = bot.calls("auth.test");
    bot.spawn();
    bot.poll("the bot to try to sign in", || (bot.calls("auth.test") > calls).then_some(())).await;
    assert!(printed(&bot, &["drain"]).await.starts_with("Drained"));

    outage.lift();
    until_readiness(&bot, "503", "draining").await;
    bot.says(&busy.thread, "restart").await;
    assert!(printed(&bot, &["drain"]).await.starts_with("Drained"));
    printed(&bot, &["drain", "--cancel"]).await;
    until_readiness(&bot, "200", "ready").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_damaged_page_fails_readiness_although_writes_work() {
    let mut bot = Bot::running_with(LISTEN).await;
    greeted(&bot).await;
    bot.terminate().await;
    let file = bot.path("state/turnwatch.db");
    let database = rusqlite::Connection::open(&file).unwrap();
    let sql = "SELECT (rootpage - 1) * 4096 FROM sqlite_master WHERE name = 'approvals'";
    let offset: u32 = database.query_row(sql, [], |row| row.get(0)).unwrap();
    drop(database);
    fs::File::options().write(true).open(file).unwrap().write_all_at(&[0xa5; 4096], offset.into()).unwrap();

    bot.start().await;
    until_readiness(&bot, "503", "damaged").await;
    greeted(&bot).await;
    assert!(get(&bot, "/readyz").await.contains("damaged"));
    assert!(get(&bot, "/metrics").await.contains("turnwatch_store_readable 0"));
    bot.logs("Restore a backup").await;
    bot.finish().await;
}

#[tokio::test]
async fn an_emptied_or_deleted_database_is_warned_of_and_a_first_start_is_not() {
    let mut bot = Bot::running().await;
    bot.restart().await;
    bot.terminate().await;
    assert!(!bot.log().contains("afresh"));
    let file = bot.path("state/turnwatch.db");
    fs::write(&file, "").unwrap();
    assert!(printed(&bot, &["doctor"]).await.contains("warn  database"));
    bot.start().await;
    bot.logs("turnwatch.db is empty").await;
    bot.terminate().await;
    fs::remove_file(&file).unwrap();
    bot.start().await;
    bot.logs("turnwatch.db is gone").await;
    bot.finish().await;
}

/// The soft and the hard limit on open files in the text of a `/proc/PID/limits`.
fn file_limits(limits: &str) -> (u64, u64) {
    let line = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    let mut numbers = line.split_whitespace().map(|word| word.parse().unwrap());
    (numbers.next().unwrap(), numbers.next().unwrap())
}

#[tokio::test]
async fn the_bot_takes_all_the_open_files_that_it_may_and_its_agents_get_fewer() {
    let mut bot = Bot::new(Options::default()).await;
    let agent =
        format!("cat /proc/self/limits > limits; exec {} {SUBCOMMAND} ../sessions", env!("CARGO_BIN_EXE_turnwatch"));
    bot.configure(&format!("agents.main.command = ['sh', '-c', '{agent}']"));
    bot.launcher = ["sh", "-c", "ulimit -Sn 256 && exec \"$@\"", "sh"].into();
    bot.start().await;
    greeted(&bot).await;
    let (soft, hard) = file_limits(&fs::read_to_string(format!("/proc/{}/limits", bot.pid().as_raw_pid())).unwrap());
    assert_eq!(soft, hard);
    assert_eq!(file_limits(&fs::read_to_string(bot.workdir().join("limits")).unwrap()), (hard.min(16_384), hard));
    bot.finish().await;
}
