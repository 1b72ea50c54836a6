//! What really runs, as the kernel tells it.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::model::WAIT_TIMEOUT;

/// A process that was running when it was looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiveProcess {
    pub pid: Pid,
    pub program: PathBuf,
    /// Its arguments, joined by spaces.
    pub command: String,
}

impl LiveProcess {
    pub fn signal(&self, signal: Signal) {
        match kill_process(self.pid, signal) {
            Ok(()) | Err(rustix::io::Errno::SRCH) => {}
            Err(error) => panic!("cannot signal {self:?}: {error}"),
        }
    }

    /// The addresses on which it takes connections.
    pub fn listens_on(&self) -> Vec<SocketAddr> {
        let list =
            Command::new("ss").args(["--no-header", "--listening", "--tcp", "--numeric", "--processes"]).output();
        let list = String::from_utf8(list.unwrap().stdout).unwrap();
        let own = list.lines().filter(|line| line.contains(&format!("pid={},", self.pid)));
        own.map(|line| line.split_whitespace().nth(3).unwrap().parse().unwrap()).collect()
    }
}

/// The live processes that work in `folder` or below it. A zombie has no working folder, so it is not among them.
pub fn working_in(folder: &Path) -> Vec<LiveProcess> {
    let folder = folder.canonicalize().unwrap();
    let inspect = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        fs::read_link(entry.path().join("cwd")).ok().filter(|cwd| cwd.starts_with(&folder))?;
        let arguments = fs::read(entry.path().join("cmdline")).ok()?;
        let program = fs::read_link(entry.path().join("exe")).ok()?;
        Some(LiveProcess {
            pid,
            program,
            command: String::from_utf8_lossy(&arguments).replace('\0', " ").trim_end().into(),
        })
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(inspect).collect()
}

/// The processes whose command line is exactly `command`, which leaves out the shells around them.
pub fn running(folder: &Path, command: &str) -> Vec<LiveProcess> {
    working_in(folder).into_iter().filter(|process| process.command == command).collect()
}

/// Waits until the processes that work in `folder` are as `wanted` says.
pub async fn until(folder: &Path, what: &str, wanted: impl Fn(&[LiveProcess]) -> bool) {
    let deadline = tokio::time::Instant::now() + WAIT_TIMEOUT;
    loop {
        let processes = working_in(folder);
        if wanted(&processes) {
            return;
        }
        assert!(tokio::time::Instant::now() < deadline, "waited in vain for {what}, and found {processes:#?}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub async fn until_running(folder: &Path, command: &str) {
    until(folder, command, |processes| processes.iter().any(|process| process.command == command)).await;
}

/// Waits until a command is gone. Its agent can report its end a moment before that.
pub async fn until_gone(folder: &Path, command: &str) {
    until(folder, "a command's end", |processes| processes.iter().all(|process| process.command != command)).await;
}

/// The hosts that run an agent for this thread. They work in no folder, and are known by their marker.
pub fn hosts_of(thread: &impl std::fmt::Display) -> Vec<Pid> {
    let inspect = |entry: fs::DirEntry| {
        let arguments = fs::read_to_string(entry.path().join("cmdline")).ok()?;
        let is_host = arguments.starts_with("turnwatch\0host\0") && arguments.contains(&format!("/{thread}/"));
        if is_host { Pid::from_raw(entry.file_name().to_str()?.parse().ok()?) } else { None }
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(inspect).collect()
}
