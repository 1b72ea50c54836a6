//! Every decision about a thread, with no I/O and no clock.

pub mod agent;
mod ids;

pub use ids::*;
