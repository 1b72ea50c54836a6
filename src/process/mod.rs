//! Runs a program where a thread's agent runs, and ends every process that it made.
//!
//! The bot's side is [`Site`]. The far side is this same binary, started directly, through `sudo` or in a container,
//! to run an [`InternalCommand`]. The two sides share only standard streams, so they need no common file system.

mod child;
mod container;
mod exit;
mod file_limit;
mod internal;
mod keyed_mutex;
mod launcher;
mod own_process;
mod site;

pub use child::{Child, Handle};
pub use exit::ProgramExit;
pub use file_limit::{check_file_limit, raise_file_limit};
pub use internal::{InternalCommand, Leftovers};
pub(crate) use keyed_mutex::KeyedMutex;
pub use launcher::{FileSource, Sink};
pub use own_process::{base_environment, own_binary, protect_self};
pub use site::{Program, ProgramOutput, Site, SiteSpec, sweep, sweep_sites};

use crate::config::Size;

/// Its text is fit to quote in a thread.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Other(String),
    #[error("it is larger than the limit of {}", Size(*.0))]
    TooLarge(u64),
}

impl Error {
    fn because(what: impl std::fmt::Display, why: impl std::fmt::Display) -> Self {
        Self::Other(format!("{what}: {why}"))
    }
}
