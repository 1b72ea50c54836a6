//! The command line.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::process::Errand;

#[derive(Parser)]
#[command(name = "turnwatch", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Errand(Errand),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Errand(errand) => errand.run(),
    }
}
