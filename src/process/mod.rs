//! Runs a program where a thread's agent runs, and ends every process that it made.
//!
//! The bot's side is [`Site`]. The far side is this same binary, started directly, through `sudo` or in a container,
//! to run an [`Errand`]. The two sides share only standard streams, so they need no common file system.

mod child;
mod container;
mod ending;
mod errand;
mod file_limit;
mod host;
mod route;
mod site;
mod turnstile;

pub use child::{Child, Handle};
pub use ending::Ending;
pub use errand::{Errand, Strays};
pub use file_limit::{check_file_limit, raise_file_limit};
pub use host::{base_environment, own_binary, protect_self};
pub use route::{Content, Sink};
pub use site::{Output, Plan, Program, Site, sweep};
pub(crate) use turnstile::Turnstiles;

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
