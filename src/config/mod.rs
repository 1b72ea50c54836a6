//! The settings, as plain values with every default filled in.

mod agent;
mod settings;

pub use agent::*;
pub use settings::*;
