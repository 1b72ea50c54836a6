//! What the `turnwatch` binary does for the bot at a site. Each command is a blocking program with no async runtime.
//!
//! During an upgrade the installed binary is newer than the bot that runs it, so the commands' names, their arguments
//! and their JSON must stay as they are. That includes the operations which only the first release's bot asks for.

mod files;
mod marker;
mod operation;
mod signals;
mod supervise;
mod table;
mod terminal;
mod terminate;

use std::process::ExitCode;

pub use marker::Marker;
pub(super) use operation::SiteOp;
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
        super::name_self();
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
