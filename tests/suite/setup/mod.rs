//! Setting up, through the binary: the config's mistakes, `manifest`, `init` and `doctor`.

mod doctor;
mod init;
mod live;

use std::fs;
use std::process::Output;

use turnwatch::demo::slack::Options;

use crate::support::bot::Bot;

const BINARY: &str = env!("CARGO_BIN_EXE_turnwatch");

async fn bot() -> Bot {
    Bot::new(Options::default()).await
}

/// Gives a variable a value, or takes it away.
fn set(bot: &mut Bot, name: &str, value: Option<&str>) {
    bot.environment.retain(|(other, _)| other != name);
    bot.environment.extend(value.map(|value| (name.to_owned(), value.to_owned())));
}

/// Checks a command's status, that it said each of `phrases`, and that it showed no token. Gives all that it said.
#[track_caller]
fn assert_output(bot: &Bot, output: &Output, status: i32, phrases: &[&str]) -> String {
    let said = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(status), "{said}");
    for phrase in phrases {
        assert!(said.contains(phrase), "no {phrase:?} in:\n{said}");
    }
    assert!(!said.contains(&bot.slack.bot_token()) && !said.contains(&bot.slack.app_token()), "{said}");
    said
}

#[tokio::test]
async fn the_shipped_manifest_is_the_default_configs() {
    let bot = bot().await;
    let printed = assert_output(&bot, &bot.cli(&["manifest"]).await, 0, &[]);
    assert_eq!(printed, include_str!("../../../config/slack-app-manifest.yaml"));

    let link: url::Url = assert_output(&bot, &bot.cli(&["manifest", "--link"]).await, 0, &[]).parse().unwrap();
    assert!(link.query_pairs().any(|(name, value)| name == "manifest_yaml" && value == printed));
    bot.finish().await;
}

#[tokio::test]
async fn the_manifest_follows_the_config() {
    let mut bot = bot().await;
    bot.configure("slack = { stop_command = '/halt', agent_features = true }\nchannels.C1.approvers = ['S1']");
    let wanted = ["command: /halt", "usergroups:read", "assistant:write", "agent_view:", "agent_session_stopped"];
    assert_output(&bot, &bot.cli(&["manifest"]).await, 0, &wanted);
    bot.finish().await;
}

#[tokio::test]
async fn no_manifest_is_printed_with_a_name_that_slack_refuses() {
    let mut bot = bot().await;
    for name in ["ボット", "Türsteher", "🤖", "...", "a\nb", "Slackbot", " "] {
        assert_output(&bot, &bot.cli(&["manifest", "--name", name]).await, 2, &["Slack"]);
    }
    assert_output(&bot, &bot.cli(&["manifest", "--name", "Ana's Bot (dev)"]).await, 0, &["name: \"Ana's Bot (dev)\""]);
    bot.configure("slack.stop_command = 'Status'");
    assert_output(&bot, &bot.cli(&["manifest"]).await, 2, &["slack.stop_command: /status is one of Slack's own"]);
    assert_output(&bot, &bot.cli(&["doctor"]).await, 0, &["warn  config: slack.stop_command"]);
    bot.finish().await;
}

#[tokio::test]
async fn a_mistake_in_the_config_is_named_and_has_its_own_status() {
    let bot = bot().await;
    let file = bot.path("turnwatch.toml");
    fs::write(&file, "\u{feff}[access]\r\n\r\nuser = ['U1']\r\n").unwrap();
    assert_output(
        &bot,
        &bot.cli(&["doctor"]).await,
        2,
        &["turnwatch.toml:3: access.user: unknown key. Did you mean `users`?"],
    );
    fs::write(&file, "[agents.codex]").unwrap();
    assert_output(&bot, &bot.cli(&["run"]).await, 2, &["nobody may use the bot. Add users = ["]);
    fs::remove_file(&file).unwrap();
    assert_output(&bot, &bot.cli(&["doctor"]).await, 2, &["turnwatch.toml: there is no such file"]);
    bot.finish().await;
}

#[test]
fn exec_passes_on_options_and_the_exit_status() {
    let exec = |command: &[&str]| std::process::Command::new(BINARY).arg("exec").args(command).output().unwrap();
    let ran = exec(&["sh", "-c", r#"echo "$@"; exit 7"#, "sh", "--help", "--", "-x"]);
    assert_eq!((ran.status.code(), &ran.stdout[..]), (Some(7), &b"--help -- -x\n"[..]));
    let missing = exec(&["no-such-program"]);
    assert_eq!(missing.status.code(), Some(1));
    assert!(missing.stderr.starts_with(b"error: can't run no-such-program"), "{missing:?}");
}

#[test]
fn help_and_completions_offer_only_what_is_for_people() {
    for arguments in [&["--help"][..], &["completions", "bash"], &["completions", "zsh"], &["completions", "fish"]] {
        let output = std::process::Command::new(BINARY).args(arguments).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success() && text.contains("doctor") && !text.contains("supervise"), "{text}");
    }
}
