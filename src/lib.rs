//! A self-hosted Slack bot in which each thread is a session of a coding agent.
//!
//! The product is the `turnwatch` binary, and [`cli::main`] is this library's whole interface. The hidden modules are
//! reachable only for the project's own tests and benchmarks. `docs/architecture.md` says how they all fit together.

#[doc(hidden)]
pub mod calendar;
pub mod cli;
mod clock;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod conversation;
#[doc(hidden)]
pub mod demo;
mod forge;
#[doc(hidden)]
pub mod harness;
#[doc(hidden)]
pub mod host;
mod http;
mod offload;
#[doc(hidden)]
pub mod process;
mod redact;
mod runtime;
mod slack;
mod store;
#[doc(hidden)]
pub mod workspace;

/// The private parsers that the targets in `fuzz/` drive.
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::harness::lines::codec::{DecodedLine, JsonLinesCodec};
    pub use crate::harness::terminal::screen::Screen;
    pub use crate::redact::{REDACTED, Redactor};
    pub use crate::slack::inbound::{Inbound, decode, parse_permalink};
    pub use crate::slack::markdown;
}
