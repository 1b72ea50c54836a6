//! The agent's process, its host and its session, and what becomes of its work when it is lost.

mod exit;
mod host;
mod placement;
mod process;
mod recovery;
mod session;
