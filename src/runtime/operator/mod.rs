//! What the running bot offers its operator.
//!
//! Commands come in as [`signals`] and through the [`control`] socket. [`health`] serves readiness and the [`metrics`].
//! [`names`] saves the names that the command line shows.

pub mod control;
pub mod health;
pub mod metrics;
pub mod names;
pub mod signals;
