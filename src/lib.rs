//! A self-hosted Slack bot in which each thread is a session of a coding agent.
//!
//! `docs/architecture.md` says how the modules fit together.

pub mod cli;
pub mod config;
pub mod conversation;
pub mod demo;
pub mod harness;
pub mod process;
pub mod redact;
pub mod runtime;
pub mod slack;
pub mod store;
pub mod workspace;
