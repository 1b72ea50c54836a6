//! The shell around the core: a task per live thread that feeds inputs, commits, then acts.
//!
//! | Module | Its job |
//! | --- | --- |
//! | [`lifecycle`], [`wiring`] | Start and end the bot, and build its parts. |
//! | [`router`] | Takes each envelope from Slack to its thread. |
//! | [`catch_up`] | Reads what the socket missed. |
//! | [`rules`] | Starts the work that nobody has asked for: triggers and schedules. |
//! | [`threads`] | Reaches any thread, and brings it into memory. |
//! | [`thread`] | Runs one live thread, and keeps "commit, then act". |
//! | [`agent`], [`repo`] | Run a thread's agent process, and the jobs for its repository. |
//! | [`place`] | Reaches the hosts and the folders. |
//! | [`operator`] | Takes an operator's commands, and serves health and metrics. |
//! | [`retention`] | Removes old history and folders. |
//! | [`shared`] | Holds the accounts and the timetable. |
//! | [`access`], [`settings`] | Say who may do what, and which config is in force. |

mod access;
mod agent;
mod catch_up;
mod lifecycle;
mod operator;
mod place;
mod repo;
mod retention;
mod router;
mod rules;
mod settings;
mod shared;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod thread;
mod threads;
mod wiring;

pub use lifecycle::run;
pub use operator::control;
pub use operator::signals::{DRAIN_SIGNAL, RESUME_SIGNAL};
pub use repo::Transfers;
