//! The shell around the core: a task per live thread that feeds inputs, commits, then acts.

mod agent;
mod bot;
mod catch_up;
mod compose;
mod health;
mod housekeeping;
mod ledger;
mod lifecycle;
mod router;
mod signals;
#[cfg(test)]
mod simulation;
mod sites;
mod slash;
#[cfg(test)]
mod tests;
mod thread;
mod threads;

pub use lifecycle::run;
pub use signals::{DRAIN_SIGNAL, RESUME_SIGNAL};
pub use sites::site_for;
