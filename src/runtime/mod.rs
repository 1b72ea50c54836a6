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
#[cfg(test)]
mod simulation;
mod sites;
mod slash;
mod thread;
mod threads;
mod turnstile;

pub use lifecycle::{DRAIN_SIGNAL, RESUME_SIGNAL, run};
pub use sites::site_for;
