//! `turnwatch exec`: becomes another program.
//!
//! The sudo rule lets the bot's user run only this binary as the agents' user. This gives that user no more than it
//! has, since the bot starts any program that way.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;

/// The arguments of `turnwatch exec`.
#[derive(clap::Args)]
pub struct ExecArgs {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Returns only if the program can't be started.
pub fn run(args: &ExecArgs) -> anyhow::Result<()> {
    let (program, arguments) = args.command.split_first().expect("the command line requires a program");
    Err(Command::new(program).args(arguments).exec()).with_context(|| format!("can't run {}", program.display()))
}
