//! What the running bot offers its operator.
//!
//! Commands come in as [`signals`] and through the [`control`] socket. [`health`] serves what the [`monitor`] reads
//! from the bot's parts, the [`metrics`] and the [`database_checks`]. [`names`] saves the names that the command
//! line shows.

pub mod control;
pub mod database_checks;
pub mod health;
pub mod metrics;
pub mod monitor;
pub mod names;
pub mod signals;
