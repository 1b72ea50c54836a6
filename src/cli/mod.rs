//! The command line.

mod backup;
mod demo;
mod doctor;
mod drain;
mod exec;
mod init;
mod log;
mod manifest;
mod output;
mod progress;
mod run;
mod selection;
mod status;
mod stop;
mod usage;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};

use self::output::print;
use crate::config;
use crate::host::HostCommand;
use crate::process::InternalCommand;
use crate::store::Lock;

const EXAMPLES: &str = "\
Examples:
  turnwatch demo      Try it in a browser, with no Slack account
  turnwatch init      Create the Slack app and write a config
  turnwatch doctor    Check the tokens, agents and repositories
  turnwatch run       Run the bot

Exit status: 0 for success, 1 for a failure, 2 for a mistake in the command line or the config.";

const RUN_SIGNALS: &str = "\
Signals:
  SIGTERM           Leave working agents to the next start if limits.reattach is set, let other turns finish for
                    limits.shutdown, then exit. A second one does not wait
  SIGINT            The same, but end every agent
  SIGHUP            Read the config again, and keep the old one if it is bad";

const EXEC_EXAMPLE: &str = "\
Example:
  sudo -Hu agent turnwatch exec codex login --device-auth";

const COMPLETION_EXAMPLES: &str = "\
Examples:
  turnwatch completions bash > ~/.local/share/bash-completion/completions/turnwatch
  turnwatch completions zsh > ~/.zfunc/_turnwatch
  turnwatch completions fish > ~/.config/fish/completions/turnwatch.fish";

/// The exit status for a mistake in the config. Clap gives a bad command line the same: starting again won't help.
const MISTAKE_STATUS: u8 = 2;

// Clap would show a doc comment on these two types as help.
#[derive(Parser)]
#[command(name = "turnwatch", version, about, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Try the bot in a browser, with no Slack account
    Demo(demo::DemoArgs),
    /// Run the bot
    #[command(after_help = RUN_SIGNALS)]
    Run(config::ConfigSource),
    /// Create the Slack app and write a config
    Init(Box<init::InitArgs>),
    /// Check the config, Slack, the agents, the repositories and the database
    Doctor(doctor::DoctorArgs),
    /// List live threads and parked messages
    Status(status::StatusArgs),
    /// Stop a thread, or all of them
    Stop(stop::StopArgs),
    /// Show a thread's history, or list threads by person, channel and date
    Log(log::LogArgs),
    /// Show the tokens and money that have been spent
    Usage(usage::UsageArgs),
    /// Copy the database, also while the bot runs
    Backup(backup::BackupArgs),
    /// Wait for the work that a restart would cut off, while new messages are saved for afterwards
    Drain(drain::DrainArgs),
    /// Run a program, for signing an agent in where sudo allows only turnwatch
    #[command(after_help = EXEC_EXAMPLE)]
    Exec(exec::ExecArgs),
    /// Print the Slack app manifest that the config needs
    Manifest(manifest::ManifestArgs),
    /// Print a shell's completion script
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completions { shell: clap_complete::Shell },
    #[command(name = crate::demo::agent::SUBCOMMAND, hide = true)]
    ScriptedAgent(crate::demo::agent::ScriptedAgent),
    #[command(flatten)]
    Internal(InternalCommand),
    #[command(flatten)]
    Host(HostCommand),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        CliCommand::ScriptedAgent(agent) => return agent.run(),
        CliCommand::Internal(command) => return command.run(),
        CliCommand::Host(command) => return command.run(),
        CliCommand::Run(source) => run::run(source),
        CliCommand::Status(args) => status::run(&args),
        CliCommand::Log(args) => log::run(&args),
        CliCommand::Stop(args) => stop::run(&args),
        CliCommand::Usage(args) => usage::run(&args),
        CliCommand::Backup(args) => backup::run(&args),
        CliCommand::Drain(args) => drain::run(&args),
        CliCommand::Exec(args) => exec::run(&args),
        CliCommand::Init(args) => init::run(*args),
        CliCommand::Doctor(args) => doctor::run(&args),
        CliCommand::Demo(args) => demo::run(&args),
        CliCommand::Manifest(args) => manifest::run(&args),
        CliCommand::Completions { shell } => completions(shell),
    };
    outcome.map_or_else(|error| report(&error), |()| ExitCode::SUCCESS)
}

/// Prints the error, and chooses the exit status for it.
fn report(error: &anyhow::Error) -> ExitCode {
    eprintln!("error: {error:#}");
    if error.is::<config::Error>() { ExitCode::from(MISTAKE_STATUS) } else { ExitCode::FAILURE }
}

/// The bot's `storage.dir`. A running bot outlasts a mistake in its config, so it is found in spite of one.
fn storage_dir(source: &config::ConfigSource) -> anyhow::Result<PathBuf> {
    let inputs = source.read()?;
    let mistake = match inputs.config() {
        Ok(config) => return Ok(config.storage.dir),
        Err(mistake) => mistake,
    };
    match inputs.storage() {
        Ok(storage) if Lock::holder(&storage.dir)?.is_some() => {
            eprintln!("warning: the bot runs on with its earlier config: {mistake}");
            Ok(storage.dir)
        }
        _ => Err(mistake.into()),
    }
}

/// Builds an async runtime on the calling OS thread.
fn async_runtime() -> anyhow::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().context("can't start the async runtime")
}

/// Prints the completion script for a shell.
fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generators would offer hidden subcommands too.
    let all = Cli::command();
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("turnwatch").version(env!("CARGO_PKG_VERSION")).subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "turnwatch", &mut script);
    print(script)
}
