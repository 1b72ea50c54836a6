//! `turnwatch doctor`: tries everything that the bot depends on, and says how to mend what fails.

mod agents;
mod finding;
pub(super) mod slack;

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::Access;

pub(super) use self::finding::Finding;
use self::finding::Report;
use super::progress::showing;
use crate::config::{Config, ConfigSource, Folder, GitConfig, Inputs};
use crate::redact::Redactor;
use crate::slack::api::Api;
use crate::store;

const EXAMPLES: &str = "\
Examples:
  turnwatch doctor
  sudo -u turnwatch turnwatch doctor --config /etc/turnwatch/turnwatch.toml

Run it as the bot's user. It posts nothing and spends no tokens. Warnings alone leave the exit status 0.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: ConfigSource,
}

pub fn run(args: &Args) -> Result<()> {
    // Agents are started from here too, while this process holds the tokens.
    crate::process::protect_self()?;
    let inputs = args.source.read()?;
    let config = inputs.config()?;
    let mut report = Report::new(Redactor::new(&config.secrets));
    settings(&mut report, &inputs)?;
    if let Err(reserved) = super::manifest::check_command(&config.slack) {
        report.add("config", Finding::warning(reserved, ""))?;
    }
    super::runtime()?.block_on(async {
        connection(&mut report, &inputs, &config).await?;
        machine(&mut report, &config).await?;
        let secrets: Vec<_> = inputs.token_files().into_iter().chain(largest_file(&config.storage.dir)).collect();
        for agent in config.agents.values() {
            agents::Examination { config: &config, agent, secrets: &secrets }.run(&mut report).await?;
        }
        anyhow::Ok(())
    })?;
    report.conclude()
}

fn settings(report: &mut Report, inputs: &Inputs) -> Result<()> {
    let files = inputs.file.iter().map(|file| &file.path).chain(&inputs.variables.file);
    let sources: Vec<_> = files.map(|path| path.display().to_string()).chain(["the environment".to_owned()]).collect();
    report.add("config", Finding::fine(format!("from {}", sources.join(", "))))?;
    for remark in inputs.idle_variables() {
        report.add("config", Finding::warning(remark, "correct or unset it"))?;
    }
    for file in inputs.token_files() {
        if file.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o004 != 0) {
            let file = file.display();
            report.add(
                "tokens",
                Finding::warning(format!("{file} is readable by all users"), format!("chmod 600 {file}")),
            )?;
        }
    }
    Ok(())
}

async fn connection(report: &mut Report, inputs: &Inputs, config: &Config) -> Result<()> {
    let tokens = inputs.tokens().map_err(anyhow::Error::from);
    let api = match tokens.and_then(|tokens| Ok(Api::new(&config.slack.api_url, &tokens, &config.environment)?)) {
        Ok(api) => api,
        Err(error) => return report.add("Slack", Finding::failure(error, "")),
    };
    let mut bot_app = None;
    match showing("Checking the bot token", slack::identity(&api)).await {
        Ok(identity) => {
            report.add("bot token", slack::describe(&identity))?;
            report.add("scopes", slack::scopes(&identity, &config.slack, inputs.app_needs()?.uses_groups))?;
            report.add("access", showing("Looking up who has access", slack::people(&api, config)).await)?;
            bot_app = showing("Looking up the app", slack::bot_app(&api, &identity)).await;
        }
        Err(finding) => report.add("bot token", finding)?,
    }
    report.add("app token", showing("Opening a socket", slack::socket(&api, bot_app.as_deref())).await)
}

async fn machine(report: &mut Report, config: &Config) -> Result<()> {
    let dir = config.storage.dir.clone();
    report.add(
        "database",
        showing("Checking the database", tokio::task::spawn_blocking(move || database(&dir))).await?,
    )?;
    report.add("open files", open_files(config.limits.agents))?;
    if let Some(address) = config.listen {
        report.add("health", listener(address))?;
    }
    if config.channels.values().chain([&config.defaults]).any(|channel| channel.folder != Folder::Scratch) {
        report.add("git identity", identity(&config.git))?;
    }
    for name in config.git.pass_env.iter().chain(config.agents.values().flat_map(|agent| &agent.pass_env)) {
        if !config.environment.0.contains_key(name) {
            report.add("pass_env", Finding::warning(format!("{name} is not set"), "set it for the bot, or in .env"))?;
        }
    }
    Ok(())
}

fn database(dir: &Path) -> Finding {
    let existing = dir.ancestors().find(|folder| folder.exists()).unwrap_or(dir);
    if !existing.is_dir() || rustix::fs::access(existing, Access::WRITE_OK | Access::EXEC_OK).is_err() {
        let problem = format!("{} is not a folder that this user can write to", existing.display());
        return Finding::failure(problem, format!("create {} for the bot's user, or set storage.dir", dir.display()));
    }
    if let Some(warning) = store::Database::emptied_warning(dir) {
        return Finding::warning(warning, "none if that was meant. Else restore a backup before the next start.");
    }
    let folder = dir.display();
    match store::check(dir) {
        Ok(None) => Finding::fine(format!("to be made in {folder} at the first start")),
        Ok(Some(0)) => Finding::fine(format!("sound, in {folder}")),
        Ok(Some(parked)) => {
            Finding::warning(format!("messages that Slack refused: {parked}"), "`turnwatch status` says why")
        }
        Err(error @ (store::Error::Newer { .. } | store::Error::Damaged { .. })) => Finding::failure(error, ""),
        Err(error) => Finding::failure(error, format!("check who owns the files in {folder}, or restore a backup")),
    }
}

/// The limit that the bot would get if it were started from here.
fn open_files(agents: usize) -> Finding {
    let raised = crate::process::raise_file_limit().map_err(|error| format!("the limit can't be raised: {error}"));
    match raised.and_then(|()| crate::process::check_file_limit(agents)) {
        Ok(limit) => Finding::fine(format!("the limit of {limit} is enough for limits.agents = {agents}")),
        Err(problem) => Finding::warning(
            problem,
            "raise the hard limit (ulimit -Hn, LimitNOFILE for systemd, --ulimit nofile for a container), or lower limits.agents",
        ),
    }
}

fn listener(address: SocketAddr) -> Finding {
    match TcpListener::bind(address) {
        Ok(_) => Finding::fine(format!("can listen on {address}")),
        Err(error) if error.kind() == ErrorKind::AddrInUse => Finding::warning(
            format!("{address} is in use"),
            "none if that is this bot, running. Else change health.listen.",
        ),
        Err(error) => Finding::failure(format!("can't listen on {address}: {error}"), "change health.listen"),
    }
}

fn identity(GitConfig { name, email, .. }: &GitConfig) -> Finding {
    let seen = format!("commits are by {name} <{email}>");
    match email.split_once('@') {
        Some((_, host)) if host.contains('.') => Finding::fine(seen),
        _ => Finding::warning(seen, "set git.email to a real address, since some hosts refuse a push without one"),
    }
}

/// Stands for the database, whose files all have the same owner and mode.
fn largest_file(dir: &Path) -> Option<PathBuf> {
    let files = dir.read_dir().ok()?.flatten().filter(|entry| entry.path().is_file());
    files.max_by_key(|entry| entry.metadata().map_or(0, |metadata| metadata.len())).map(|entry| entry.path())
}
