//! The shell around the core: a task per live thread that feeds inputs, commits, then acts.

mod access;
mod agent;
mod bot;
mod catch_up;
mod channel_stop;
mod compose;
mod health;
mod housekeeping;
mod lifecycle;
mod place;
mod private;
mod real_places;
mod router;
mod signals;
#[cfg(test)]
mod simulation;
mod sites;
mod spooling;
mod starting;
#[cfg(test)]
mod tests;
mod thread;
mod threads;
mod uncommitted;

pub use lifecycle::run;
pub use real_places::site_spec;
pub use signals::{DRAIN_SIGNAL, RESUME_SIGNAL};
