//! Runs a program where a thread's agent runs, and ends every process that it made.
//!
//! A [`Site`] is where one thread's programs run: as the bot's user, as another user, or in a container. The bot starts
//! this same binary there to run an [`InternalCommand`]. The two share only standard streams, so they need no common
//! file system.

mod child;
mod command;
mod container;
mod exit;
mod file_limit;
mod internal;
mod keyed_mutex;
mod launcher;
mod own_process;
mod site;
mod stderr;
mod sweep;
mod transfer;

pub use child::{Child, Handle};
pub use exit::ProgramExit;
pub use file_limit::{check_file_limit, raise_file_limit};
pub use internal::{InternalCommand, Leftovers, TerminalSize};
pub(crate) use keyed_mutex::KeyedMutex;
pub use own_process::{base_environment, own_binary, protect_self};
pub use site::{Program, ProgramOutput, Site, SiteSpec};
pub use sweep::{sweep, sweep_sites};
pub use transfer::{FileSource, Sink};

use crate::config::Size;

/// Why something failed at a site. The text is fit to quote in a thread.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Other(String),
    /// A file or a program's output is over this limit.
    #[error("it is larger than the limit of {}", Size(*.0))]
    TooLarge(u64),
}

impl Error {
    fn because(what: impl std::fmt::Display, why: impl std::fmt::Display) -> Self {
        Self::Other(format!("{what}: {why}"))
    }
}
