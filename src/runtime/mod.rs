//! The shell around the core: a task per live thread that feeds inputs, commits, then acts.
//!
//! [`lifecycle`] starts and ends the bot, and [`wiring`] builds its parts. The [`router`] takes each envelope from
//! Slack to its thread, through [`threads`]. Each live thread runs in a [`thread`] task, which keeps "commit, then
//! act" with [`uncommitted`] and has at most one [`agent`] process. [`catch_up`] reads what the socket missed.
//! [`triggers`] and the [`scheduler`] start the work that nobody has asked for.

mod access;
mod advisor;
mod agent;
mod catch_up;
mod channel_stop;
mod closings;
mod compose;
pub mod control;
mod earlier_hosts;
mod fetch;
mod health;
mod home;
mod lifecycle;
mod long_answers;
mod metrics;
mod names;
mod outcome;
mod place;
mod real_places;
mod repo;
mod retention;
mod router;
mod scheduler;
mod settings;
mod shared;
mod signals;
#[cfg(test)]
mod simulation;
mod starting;
#[cfg(test)]
mod tests;
mod thread;
mod thread_places;
mod threads;
mod triggers;
mod uncommitted;
mod wiring;

pub use lifecycle::run;
pub use repo::Transfers;
pub use signals::{DRAIN_SIGNAL, RESUME_SIGNAL};
