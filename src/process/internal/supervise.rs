//! The parent of every program. It adopts the program's orphans, so that nothing can leave the family.
//!
//! A program with pipes inherits them, and the supervisor only watches stdin for the bot hanging up.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::Marker;
use super::table::Table;
use super::terminal::{self, Relay};
use super::terminate::{self, GRACE, SHORT_GRACE};
use crate::process::exit::{Fate, Report};

#[cfg(target_os = "linux")]
const HANG_UP: PollFlags = PollFlags::HUP.union(PollFlags::RDHUP);
#[cfg(not(target_os = "linux"))]
const HANG_UP: PollFlags = PollFlags::HUP;

/// How to run the program. It comes first on stdin, after its length.
#[derive(Serialize, Deserialize)]
pub struct SpawnSpec {
    pub folder: PathBuf,
    pub environment: BTreeMap<String, String>,
    pub terminal: Option<(u16, u16)>,
    pub takes_input: bool,
    /// The most that the program's soft limit on open files may be.
    #[serde(default)]
    pub open_files: Option<u64>,
}

impl SpawnSpec {
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let json = serde_json::to_vec(self)?;
        Ok([&(json.len() as u64).to_be_bytes()[..], &json].concat())
    }

    /// Unbuffered, since the next byte is the program's.
    fn receive() -> io::Result<Self> {
        let mut stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let (mut length, mut json) = ([0; 8], Vec::new());
        stdin.read_exact(&mut length)?;
        stdin.take(u64::from_be_bytes(length)).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }
}

pub fn supervise(marker: &Marker, command: &[String]) -> io::Result<ExitCode> {
    // Leaves the bot's terminal, where a password prompt would hang. In a container it leads a session already.
    rustix::process::setsid().ok();
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let signals = Signals::catch()?;
    let report = match start(&SpawnSpec::receive()?, marker, command) {
        Ok((program, relay)) => {
            let report = see_out(program, &signals);
            relay.into_iter().for_each(Relay::finish);
            report
        }
        Err(error) => Report { fate: Fate::NotStarted(error.to_string()), all_gone: true },
    };
    io::stderr().write_all(&report.to_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn start(order: &SpawnSpec, marker: &Marker, words: &[String]) -> io::Result<(Pid, Option<Relay>)> {
    let about = |subject: String| move |error| io::Error::other(format!("{subject}: {error}"));
    let (mut command, relay) = match order.terminal {
        Some(size) => terminal::command(words, size).map(|(command, relay)| (command, Some(relay)))?,
        None => {
            let mut command = Command::new(&words[0]);
            // With a group of its own, the program cannot hit the supervisor by signalling its group.
            command.args(&words[1..]).process_group(0);
            command.stdin(if order.takes_input { Stdio::inherit() } else { Stdio::null() });
            (command, None)
        }
    };
    std::env::set_current_dir(&order.folder).map_err(about(order.folder.display().to_string()))?;
    if let Some(most) = order.open_files {
        crate::process::file_limit::lower_to(most)?;
    }
    command.envs(&order.environment).env(Marker::VARIABLE, marker.as_str());
    let program = command.spawn().map_err(about(words[0].clone()))?;
    // Nothing that looks for the processes in the working folder should find the supervisor.
    std::env::set_current_dir("/").ok();
    Ok((Pid::from_child(&program), relay))
}

/// Waits for the program's exit or the bot's hang-up, and then ends the whole family.
fn see_out(program: Pid, signals: &Signals) -> Report {
    let mut fate = None;
    let mut reap = || {
        let childless = reap_children(|pid, status| {
            if pid == program {
                fate = Some(fate_of(status));
            }
        });
        (fate.is_some(), childless)
    };
    let grace = loop {
        if let (true, _) = reap() {
            break SHORT_GRACE;
        } else if signals.wait(true) == Woken::ToEnd {
            break GRACE;
        }
    };
    let ended = terminate::end(grace, || {
        // A listing can miss a process that forks and exits. Only having no child proves that all are gone.
        while let (_, false) = reap() {
            let table = Table::read()?;
            let family = table.trees(table.children(std::process::id().cast_signed()));
            if !family.is_empty() {
                return Ok(family);
            }
        }
        Ok(Vec::new())
    });
    if cfg!(not(target_os = "linux")) {
        // Without adoption or a list of processes, the program's group is all that can be reached.
        for signal in [Signal::TERM, Signal::KILL] {
            if rustix::process::kill_process_group(program, signal).is_ok() {
                std::thread::sleep(SHORT_GRACE);
            }
        }
        reap();
    }
    Report { all_gone: ended.is_ok(), fate: fate.unwrap_or(Fate::Unknown) }
}

fn fate_of(status: WaitStatus) -> Fate {
    match (status.exit_status(), status.terminating_signal()) {
        (Some(code), _) => Fate::Exited(code),
        (_, Some(signal)) => Fate::Killed(
            signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned),
        ),
        _ => Fate::Unknown,
    }
}

/// Says whether no child is left.
fn reap_children(mut exited: impl FnMut(Pid, WaitStatus)) -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => exited(pid, status),
            Err(Errno::INTR) => {}
            other => return other.is_err(),
        }
    }
}

/// Keeps a container running, and reaps what a killed supervisor leaves in it.
pub fn hold() -> io::Result<ExitCode> {
    let signals = Signals::catch()?;
    while signals.wait(false) == Woken::ToReap {
        reap_children(|_, _| {});
    }
    Ok(ExitCode::SUCCESS)
}

struct Signals {
    child: UnixStream,
    end: UnixStream,
}

#[derive(PartialEq)]
enum Woken {
    ToReap,
    ToEnd,
}

impl Signals {
    fn catch() -> io::Result<Self> {
        let stream = |signals: &[i32]| {
            let (reader, writer) = UnixStream::pair()?;
            for &signal in signals {
                signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
            }
            io::Result::Ok(reader)
        };
        Ok(Self { child: stream(&[SIGCHLD])?, end: stream(&[SIGTERM, SIGINT, SIGHUP])? })
    }

    fn wait(&self, watch_stdin: bool) -> Woken {
        let stdin = io::stdin();
        let mut all = [
            PollFd::new(&self.child, PollFlags::IN),
            PollFd::new(&self.end, PollFlags::IN),
            PollFd::new(&stdin, HANG_UP),
        ];
        let watched = &mut all[..if watch_stdin { 3 } else { 2 }];
        let polled = rustix::io::retry_on_intr(|| poll(watched, None));
        let to_end = polled.is_err() || watched[1..].iter().any(|source| !source.revents().is_empty());
        if to_end || (&self.child).read(&mut [0; 64]).is_err() { Woken::ToEnd } else { Woken::ToReap }
    }
}
