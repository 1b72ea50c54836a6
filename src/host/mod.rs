//! The host: the process that drives one thread's agent where that agent runs, and that can outlive the bot.
//!
//! The bot's side is [`HostClient`]. It starts a host, attaches to it, and asks for work on the thread's folder.
//!
//! The host's side is `turnwatch host`. `serve` runs the harness, and `HostState` decides what is kept, sent and
//! dropped, and when the lease has run out. Each request about the folder is served by a short-lived host of its own,
//! so that no file shares a link with a Stop, and no agent's end cuts a diff short.
//!
//! The link between the two is a `Channel` of the frames in [`wire`].

mod channel;
mod client;
mod command;
mod handshake;
mod listener;
mod log;
mod pod;
mod request;
mod serve;
mod spec;
mod state;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

#[cfg(test)]
pub(crate) use channel::Channel;
pub(crate) use channel::LinkError;
pub(crate) use client::HostChannel;
pub use client::{CleanUp, HostClient};
pub use command::HostCommand;
pub(crate) use handshake::HostAddress;
pub use request::RepositoryProblem;
#[cfg(test)]
pub(crate) use serve::{AgentJob, serve};
pub(crate) use state::{HEARTBEAT, SILENCE};
#[cfg(test)]
pub(crate) use state::{HostAction, HostState};
