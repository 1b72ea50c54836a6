//! The far side of a site. Each errand is a short, blocking program with no async runtime.

mod files;
mod operation;
mod supervise;
mod table;
mod terminal;
mod terminate;

use std::process::ExitCode;

use serde::{Deserialize, Serialize};

pub(super) use operation::{Answer, NOTHING, SiteOp, TOO_LARGE};
pub(super) use supervise::SpawnSpec;
pub use terminate::Leftovers;

/// What the binary does for the bot where an agent runs. Each is a hidden subcommand.
#[derive(clap::Subcommand)]
pub enum InternalCommand {
    /// Run a program, and end all that it started when it exits or stdin closes.
    #[command(hide = true)]
    Supervise {
        marker: String,
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// Become a program, with stdin as its controlling terminal.
    #[command(hide = true)]
    InTerminal {
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// Do one thing to files or processes.
    #[command(hide = true, name = "chore")]
    SiteOp { json: String },
    /// Be a container's first process.
    #[command(hide = true)]
    Hold,
}

impl InternalCommand {
    pub fn run(self) -> ExitCode {
        // Started through /proc/self/exe, it would be listed as "exe". The name is only cosmetic.
        std::fs::write("/proc/self/comm", "turnwatch").ok();
        let outcome = match self {
            Self::Supervise { marker, command } => supervise::supervise(&Marker(marker), &command),
            Self::InTerminal { command } => terminal::become_program(&command),
            Self::SiteOp { json } => operation::serve(&json),
            Self::Hold => supervise::hold(),
        };
        outcome.unwrap_or_else(|error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        })
    }
}

/// Says whose a process is: `/bot/`, `/bot/thread/` or `/bot/thread/program/`. Each covers the longer ones.
///
/// A supervisor has it on its command line, and a program's family inherits it in the environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Marker(String);

impl Marker {
    const VARIABLE: &str = "TURNWATCH_OWNER";

    pub fn of_bot(bot: &str) -> Self {
        Self("/".to_owned()).narrowed(bot)
    }

    pub fn narrowed(&self, part: &str) -> Self {
        Self(format!("{}{}/", self.0, part.replace('%', "%25").replace('/', "%2F")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The part of `longer` that follows this marker, if this marker covers it.
    fn next_part(&self, longer: &[u8]) -> Option<String> {
        let (part, _) = str::from_utf8(longer).ok()?.strip_prefix(&self.0)?.split_once('/')?;
        Some(part.to_owned())
    }

    fn covers(&self, other: &[u8]) -> bool {
        other.starts_with(self.0.as_bytes())
    }
}
