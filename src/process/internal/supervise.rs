//! The supervisor: the parent of every program. It adopts the program's orphans, so that no descendant gets away.
//!
//! A program with pipes inherits them, and the supervisor only watches stdin for the host hanging up.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};
use serde::{Deserialize, Serialize};

use super::Marker;
use super::signals::{SignalPipes, Wakeup};
use super::table::{ProcessEntry, ProcessTable};
use super::terminal::{self, TerminalBridge, TerminalSize};
use super::terminate::{self, GRACE, SHORT_GRACE};
use crate::process::exit::{ExitCause, SupervisorReport};
use crate::process::{file_limit, read_first_message};

/// How to run a program. It is sent ahead of the program's input.
#[derive(Serialize, Deserialize)]
pub struct SpawnSpec {
    pub folder: PathBuf,
    pub environment: BTreeMap<String, String>,
    /// The terminal to run the program in. Without one, it gets pipes.
    pub terminal: Option<TerminalSize>,
    /// Whether a program with pipes may read the rest of stdin.
    pub takes_input: bool,
    /// The most that the program's soft limit on open files may be.
    #[serde(default)]
    pub open_files: Option<u64>,
}

/// Runs `command`, ends all that it started, and then reports on stderr.
pub fn supervise(marker: &Marker, command: &[String]) -> io::Result<ExitCode> {
    // This leaves the bot's terminal, where a password prompt would hang. In a container it leads a session already.
    rustix::process::setsid().ok();
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let signals = SignalPipes::register()?;
    let report = match Supervised::start(read_first_message()?, marker, command) {
        Ok(program) => program.run_to_end(&signals),
        Err(error) => SupervisorReport { cause: ExitCause::NotStarted(error.to_string()), all_gone: true },
    };
    io::stderr().write_all(&report.to_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// Keeps a container running, and reaps what a killed supervisor leaves in it.
pub fn hold() -> io::Result<ExitCode> {
    let signals = SignalPipes::register()?;
    while signals.wait() == Wakeup::ChildChanged {
        reap_children(|_, _| {});
    }
    Ok(ExitCode::SUCCESS)
}

/// The program that this supervisor has started.
struct Supervised {
    pid: Pid,
    bridge: Option<TerminalBridge>,
    /// How the program ended, once it has been reaped.
    cause: Option<ExitCause>,
}

impl Supervised {
    fn start(spec: SpawnSpec, marker: &Marker, command: &[String]) -> io::Result<Self> {
        let (program, arguments) = command.split_first().expect("the command line requires a program");
        let mut environment = spec.environment;
        environment.insert(Marker::VARIABLE.to_owned(), marker.as_str().to_owned());
        std::env::set_current_dir(&spec.folder)
            .map_err(|error| io::Error::other(format!("{}: {error}", spec.folder.display())))?;
        if let Some(most) = spec.open_files {
            file_limit::lower_to(most)?;
        }
        let spawned = if let Some(size) = spec.terminal {
            let command = pty_process::blocking::Command::new(program).args(arguments).envs(environment);
            terminal::spawn(command, size).map(|(child, bridge)| (child, Some(bridge)))
        } else {
            let stdin = if spec.takes_input { Stdio::inherit() } else { Stdio::null() };
            // With a group of its own, the program cannot hit the supervisor by signalling its group.
            let child = Command::new(program).args(arguments).envs(environment).stdin(stdin).process_group(0).spawn();
            child.map(|child| (child, None))
        };
        let (child, bridge) = spawned.map_err(|error| io::Error::other(format!("{program}: {error}")))?;
        // Nothing that looks for the processes in the working folder should find the supervisor.
        std::env::set_current_dir("/").ok();
        Ok(Self { pid: Pid::from_child(&child), bridge, cause: None })
    }

    /// Waits for the program's exit or the host's hang-up, and then ends every descendant.
    fn run_to_end(mut self, signals: &SignalPipes) -> SupervisorReport {
        let grace = self.wait(signals);
        let ended = terminate::end_all(grace, || self.descendants());
        if cfg!(not(target_os = "linux")) {
            self.end_process_group();
        }
        if let Some(bridge) = self.bridge {
            bridge.finish();
        }
        SupervisorReport { cause: self.cause.unwrap_or(ExitCause::Unknown), all_gone: ended.is_ok() }
    }

    /// Waits until it is time to end, and gives the time that the remaining processes have to exit by themselves.
    fn wait(&mut self, signals: &SignalPipes) -> Duration {
        loop {
            self.reap();
            if self.cause.is_some() {
                return SHORT_GRACE;
            }
            if signals.wait_watching_stdin() == Wakeup::MustEnd {
                return GRACE;
            }
        }
    }

    /// The supervisor's living descendants.
    fn descendants(&mut self) -> io::Result<Vec<ProcessEntry>> {
        // A listing can miss a process that forks and exits. Only having no child proves that all are gone.
        while self.reap() == Children::SomeLeft {
            let table = ProcessTable::read()?;
            let descendants = table.trees(table.children(std::process::id().cast_signed()));
            if !descendants.is_empty() {
                return Ok(descendants);
            }
        }
        Ok(Vec::new())
    }

    /// Ends the program's process group. Without adoption or a list of processes, no more can be reached.
    fn end_process_group(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            if rustix::process::kill_process_group(self.pid, signal).is_ok() {
                std::thread::sleep(SHORT_GRACE);
            }
        }
        self.reap();
    }

    /// Reaps the children that have exited, and notes the program's end.
    fn reap(&mut self) -> Children {
        reap_children(|pid, status| {
            if pid == self.pid {
                self.cause = Some(exit_cause(status));
            }
        })
    }
}

/// Whether this process still has children.
#[derive(PartialEq)]
enum Children {
    SomeLeft,
    NoneLeft,
}

/// Reaps each child that has exited, and tells `on_exit` of it.
fn reap_children(mut on_exit: impl FnMut(Pid, WaitStatus)) -> Children {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) => on_exit(pid, status),
            Ok(None) => return Children::SomeLeft,
            Err(Errno::INTR) => {}
            Err(_) => return Children::NoneLeft,
        }
    }
}

fn exit_cause(status: WaitStatus) -> ExitCause {
    if let Some(code) = status.exit_status() {
        ExitCause::Exited(code)
    } else if let Some(signal) = status.terminating_signal() {
        let name = signal_hook::low_level::signal_name(signal);
        ExitCause::Killed(name.map_or_else(|| format!("signal {signal}"), str::to_owned))
    } else {
        ExitCause::Unknown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A container's image may hold another version of turnwatch than the bot's.
    #[test]
    fn a_spec_keeps_its_form_on_the_wire() {
        let json = r#"{"folder":"/w","environment":{"A":"1"},"terminal":[30,100],"takes_input":true,"open_files":9}"#;
        let spec: SpawnSpec = serde_json::from_str(json).unwrap();
        assert!(matches!(spec.terminal, Some(TerminalSize { rows: 30, columns: 100 })));
        assert_eq!(serde_json::to_string(&spec).unwrap(), json);
    }
}
