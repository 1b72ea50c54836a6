//! `turnwatch doctor`: tries everything that the bot depends on, and says how to mend what fails.

mod agents;
mod budgets;
mod cluster;
mod finding;
mod forges;
mod live;
mod machine;
pub(super) mod slack;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::agents::AgentCheck;
use self::finding::{Finding, FindingPrinter};
use crate::config::{Config, ConfigSource, Inputs};
use crate::redact::Redactor;

const EXAMPLES: &str = "\
Examples:
  turnwatch doctor
  sudo -u turnwatch turnwatch doctor --config /etc/turnwatch/turnwatch.toml
  turnwatch doctor --live '#sandbox' --interactive

Run it as the bot's user. It spends no tokens, and posts nothing without --live. Warnings alone leave the exit status 0.";

/// The arguments of `turnwatch doctor`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DoctorArgs {
    /// Instead, try what the bot sends and receives in this channel, in a thread that is deleted afterwards
    #[arg(long, value_name = "CHANNEL")]
    live: Option<String>,
    /// Also ask you to press Stop, react and run the slash command
    #[arg(long, requires = "live")]
    interactive: bool,
    #[command(flatten)]
    source: ConfigSource,
}

pub fn run(args: &DoctorArgs) -> Result<()> {
    // Agents are started from here too, while this process holds the tokens.
    crate::process::protect_self()?;
    let inputs = args.source.read()?;
    let config = inputs.config()?;
    if let Some(channel) = &args.live {
        return super::async_runtime()?.block_on(live::run(&inputs, &config, channel, args.interactive));
    }
    let mut printer = FindingPrinter::new(Redactor::new(&config.secrets));
    check_settings(&mut printer, &inputs)?;
    if let Err(reserved) = super::manifest::check_stop_command(&config.slack) {
        printer.add("config", Finding::bare_warning(reserved))?;
    }
    super::async_runtime()?.block_on(async {
        slack::check(&mut printer, &inputs, &config).await?;
        machine::check(&mut printer, &config).await?;
        forges::check(&mut printer, &config).await?;
        check_agents(&mut printer, &inputs, &config).await
    })?;
    printer.finish()
}

/// Checks where the settings come from, and who can read the tokens.
fn check_settings(printer: &mut FindingPrinter, inputs: &Inputs) -> Result<()> {
    let files = inputs.file.iter().map(|file| &file.path).chain(&inputs.variables.file);
    let sources: Vec<_> = files.map(|path| path.display().to_string()).chain(["the environment".to_owned()]).collect();
    printer.add("config", Finding::fine(format!("from {}", sources.join(", "))))?;
    for remark in inputs.variables_without_effect() {
        printer.add("config", Finding::warning(remark, "correct or unset it"))?;
    }
    for file in inputs.token_files() {
        const READABLE_BY_ALL: u32 = 0o004;
        if file.metadata().is_ok_and(|metadata| metadata.permissions().mode() & READABLE_BY_ALL != 0) {
            let file = file.display();
            printer.add(
                "tokens",
                Finding::warning(format!("{file} is readable by all users"), format!("chmod 600 {file}")),
            )?;
        }
    }
    Ok(())
}

/// Checks each agent: its budgets, its cluster if it has one, and then the agent itself.
async fn check_agents(printer: &mut FindingPrinter, inputs: &Inputs, config: &Config) -> Result<()> {
    let secrets = secret_files(inputs, config);
    for agent in config.agents.values() {
        if let Some(finding) = budgets::check(config, agent) {
            printer.add(&format!("budgets for {}", agent.name), finding)?;
        }
        let is_reachable = cluster::check(printer, agent).await?;
        if is_reachable {
            AgentCheck { config, agent, secrets: &secrets }.run(printer).await?;
        }
    }
    Ok(())
}

/// The files that no agent should be able to read.
fn secret_files(inputs: &Inputs, config: &Config) -> Vec<PathBuf> {
    let mut files = inputs.token_files();
    files.extend(largest_file(&config.storage.dir));
    files.extend(cluster::kubeconfigs(config));
    files.extend(forges::key_files(config));
    files
}

/// The largest file in `dir`. It stands for the database, whose files all have the same owner and mode.
fn largest_file(dir: &Path) -> Option<PathBuf> {
    let files = dir.read_dir().ok()?.flatten().filter(|entry| entry.path().is_file());
    files.max_by_key(|entry| entry.metadata().map_or(0, |metadata| metadata.len())).map(|entry| entry.path())
}
