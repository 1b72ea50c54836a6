//! `turnwatch demo`, from its command line and in a browser.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use crate::support::agents::node_modules;
use crate::support::model::PATIENCE;

struct Demo {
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

impl Demo {
    fn start(path: &str, arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut process = command(folder.path(), path).args(arguments).stdout(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process, folder }
    }

    async fn prints(&mut self, text: &str) -> String {
        loop {
            let line = timeout(PATIENCE, self.lines.next_line()).await.unwrap().unwrap();
            let line = line.unwrap_or_else(|| panic!("the demo ended before it printed {text:?}"));
            if line.contains(text) {
                return line.trim().into();
            }
        }
    }

    async fn interrupt(mut self) {
        kill_process(Pid::from_raw(self.process.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
        assert!(timeout(PATIENCE, self.process.wait()).await.unwrap().unwrap().success());
        assert_eq!(fs::read_dir(self.folder.path()).unwrap().count(), 0, "the demo left files behind");
    }
}

#[tokio::test]
async fn with_no_agent_installed_it_takes_the_scripted_one_and_says_so() {
    let mut demo = Demo::start("", &[]);
    demo.prints("Scripted agent").await;
    demo.prints("http://127.0.0.1:").await;
    demo.interrupt().await;
}

#[tokio::test]
async fn it_takes_an_installed_agent() {
    let programs = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/bin/false", programs.path().join("claude")).unwrap();
    let mut demo = Demo::start(programs.path().to_str().unwrap(), &[]);
    demo.prints("Claude Code").await;
    demo.interrupt().await;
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
        let output = timeout(PATIENCE, command(folder.path(), "").args(arguments).output()).await.unwrap().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(cause), "{error}");
    }
}

/// Leaves screenshots in `target/tmp/demo`. The README's is `demo.png`.
#[tokio::test]
#[ignore = "needs Chromium and playwright-core"]
async fn a_visitor_can_try_everything_in_a_browser() {
    let path = std::env::var("PATH").unwrap();
    let chromium = std::env::split_paths(&path).map(|folder| folder.join("chromium")).find(|file| file.exists());
    let mut demo = Demo::start(&path, &["--agent", "scripted"]);
    let visit = Command::new("node")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/demo.cjs"))
        .arg(chromium.expect("chromium is on PATH"))
        .args([&demo.prints("http://").await, concat!(env!("CARGO_TARGET_TMPDIR"), "/demo")])
        .env("NODE_PATH", node_modules())
        .status();
    assert!(visit.await.unwrap().success());
    demo.prints("For another browser").await;
    demo.interrupt().await;
}
