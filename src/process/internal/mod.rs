//! What the `turnwatch` binary does for the bot at a site. Each command is a blocking program with no async runtime.
//!
//! A container's image may hold another version of the binary than the bot's, so the commands' names, their arguments
//! and their JSON must stay as they are.

mod files;
mod marker;
mod operation;
mod signals;
mod supervise;
mod table;
mod terminal;
mod terminate;

use std::process::ExitCode;

pub(super) use marker::Marker;
pub(super) use operation::{NO_FILE_STATUS, OpReply, SiteOp, TOO_LARGE_STATUS};
pub(super) use supervise::SpawnSpec;
pub use terminal::TerminalSize;
pub use terminate::Leftovers;

/// The subcommand that a supervisor runs.
pub(super) const SUPERVISE: &str = "supervise";

/// The hidden subcommands that the bot starts at a site.
#[derive(clap::Subcommand)]
pub enum InternalCommand {
    /// Run a program, and end all that it started when it exits or stdin closes.
    #[command(hide = true, name = SUPERVISE)]
    Supervise {
        marker: String,
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// Do one thing to files or processes.
    #[command(hide = true, name = SiteOp::SUBCOMMAND)]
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
            Self::SiteOp { json } => operation::serve(&json),
            Self::Hold => supervise::hold(),
        };
        outcome.unwrap_or_else(|error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        })
    }
}
