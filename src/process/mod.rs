//! Runs a program where a thread's agent runs, and ends every process that it made.
//!
//! A [`Site`] is one thread's folders and environment, as seen from where its agent runs. The thread's host starts
//! programs and reads files through it. The bot reaches that place through a [`Backend`], which starts this same binary
//! there. The two share only streams, so they need no common file system.

mod backend;
mod child;
mod exit;
mod file_limit;
mod internal;
mod keyed_mutex;
mod message;
mod own_process;
mod site;
mod stderr;
mod transfer;

pub use backend::{
    ATTACH, Backend, Backends, ClusterCheck, CommandExit, CommandInput, ConnectError, Connection, HOST, LAUNCH_SOCKET,
    ListedSite, NO_HOST_STATUS, POD_HOST, RemoveError, SiteFilter, SiteId, StartReporter, StartStage, check_cluster,
    shell_words, socket_address,
};
pub use child::{Child, Handle};
pub use exit::ProgramExit;
pub use file_limit::{check_file_limit, raise_file_limit};
pub use internal::{InternalCommand, Leftovers, Marker, TerminalSize};
pub(crate) use keyed_mutex::KeyedMutex;
pub use message::{first_message, last_message, read_first_message};
pub use own_process::{base_environment, name_self, own_binary, protect_self};
pub use site::{Program, ProgramOutput, Site, SiteSpec};
pub use stderr::plain_text;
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

/// Begins the name of the socket on which a host serves the tools for Slack.
pub const TOOL_SOCKET_PREFIX: &str = "turnwatch-tools-";
