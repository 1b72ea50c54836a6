//! `turnwatch demo`, from its command line and in a browser.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use crate::support::agents::{RealAgent, RealAgentSetup, node_modules};
use crate::support::model::{ScriptedModel, WAIT_TIMEOUT};

/// A running `turnwatch demo`.
struct DemoProcess {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    folder: TempDir,
}

fn command(folder: &Path, path: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_turnwatch"));
    command.arg("demo").current_dir(folder).env_clear().env("PATH", path).env("HOME", folder).env("TMPDIR", folder);
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

impl DemoProcess {
    fn start(path: &str, arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut process = command(folder.path(), path).args(arguments).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process, folder }
    }

    async fn prints(&mut self, text: &str) -> String {
        loop {
            let line = timeout(WAIT_TIMEOUT, self.lines.next_line()).await.unwrap().unwrap();
            let line = line.unwrap_or_else(|| panic!("the demo ended before it printed {text:?}"));
            if line.contains(text) {
                return line.trim().into();
            }
        }
    }

    async fn end(mut self, signal: Signal) {
        kill_process(Pid::from_raw(self.process.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
        assert!(timeout(WAIT_TIMEOUT, self.process.wait()).await.unwrap().unwrap().success());
        assert_eq!(fs::read_dir(self.folder.path()).unwrap().count(), 0, "the demo left files behind");
    }
}

#[tokio::test]
async fn with_no_agent_installed_it_takes_the_scripted_one_and_says_so() {
    let mut demo = DemoProcess::start("", &[]);
    demo.prints("Scripted agent").await;
    demo.prints("http://127.0.0.1:").await;
    demo.end(Signal::INT).await;
}

#[tokio::test]
async fn it_ends_with_its_terminal() {
    let mut demo = DemoProcess::start("", &[]);
    demo.prints("http://").await;
    demo.end(Signal::HUP).await;
}

#[tokio::test]
#[ignore = "needs Codex and Chromium"]
async fn it_finds_and_drives_codex() {
    finds_and_drives(RealAgent::Codex, "codex", &[]).await;
}

#[tokio::test]
#[ignore = "needs Claude Code and Chromium"]
async fn it_drives_claude_code_when_asked() {
    finds_and_drives(RealAgent::Claude, "claude", &["--agent", "claude"]).await;
}

async fn finds_and_drives(real_agent: RealAgent, program: &str, arguments: &[&str]) {
    let model = ScriptedModel::start();
    let scratch = tempfile::tempdir().unwrap();
    let setup = RealAgentSetup::new(real_agent, &scratch.path().join("home"), scratch.path(), model.url());
    // The demo has no settings for an agent, so a wrapper points this one at the scripted model.
    let variables = setup.environment().into_iter().map(|(name, value)| format!("{name}={value}"));
    let words: Vec<_> = variables.chain(setup.agent.command).collect();
    let wrapper =
        format!("#!/bin/sh\nexec env {} \"$@\"\n", shlex::try_join(words.iter().map(String::as_str)).unwrap());
    fs::write(scratch.path().join(program), wrapper).unwrap();
    fs::set_permissions(scratch.path().join(program), fs::Permissions::from_mode(0o755)).unwrap();

    let mut demo =
        DemoProcess::start(&format!("{}:{}", scratch.path().display(), std::env::var("PATH").unwrap()), arguments);
    let link = demo.prints("http://").await;
    visit(&[&link, "ask", &model.answer("Said the model.").prompt(), "Said the model."]).await;
    demo.end(Signal::INT).await;
}

async fn visit(arguments: &[&str]) {
    let path = std::env::var("PATH").unwrap();
    let chromium = std::env::split_paths(&path).map(|folder| folder.join("chromium")).find(|file| file.exists());
    let visit = Command::new("node")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/demo.cjs"))
        .arg(chromium.expect("chromium is on PATH"))
        .args(arguments)
        .env("NODE_PATH", node_modules())
        .status();
    assert!(visit.await.unwrap().success());
}

#[tokio::test]
async fn what_it_cannot_have_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (arguments, cause) in [
        (["--agent", "codex"], "Codex is not on PATH"),
        (["--workdir", "absent"], "absent is not a folder"),
        (["--port", &port], "choose another with --port"),
    ] {
        let output = timeout(WAIT_TIMEOUT, command(folder.path(), "").args(arguments).output()).await.unwrap().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(cause), "{error}");
    }
}

/// Makes one of the visits of `demo.cjs`. They leave screenshots in `target/tmp/demo`, and the README's is `demo.png`.
async fn visit_scripted_agent(name: &str) {
    let mut demo = DemoProcess::start(&std::env::var("PATH").unwrap(), &["--agent", "scripted"]);
    visit(&[&demo.prints("http://").await, name, concat!(env!("CARGO_TARGET_TMPDIR"), "/demo")]).await;
    demo.prints("For another browser").await;
    demo.end(Signal::INT).await;
}

#[tokio::test]
#[ignore = "needs Chromium and playwright-core"]
async fn a_visitor_can_try_everything_in_a_browser() {
    visit_scripted_agent("tour").await;
}

#[tokio::test]
#[ignore = "needs Chromium and playwright-core"]
async fn an_alert_is_mended_and_a_turn_outlives_the_bot() {
    visit_scripted_agent("story").await;
}

#[tokio::test]
#[ignore = "needs Chromium and playwright-core"]
async fn the_page_outlasts_failed_polls_and_reloads_and_keeps_each_draft_in_its_place() {
    visit_scripted_agent("mishaps").await;
}

#[tokio::test]
#[ignore = "needs Chromium and playwright-core"]
async fn the_page_works_on_a_phone() {
    visit_scripted_agent("phone").await;
}
