//! What people type: requests, commands and context.

mod commands;
mod context;
mod controls;
mod copies;
mod intake;
