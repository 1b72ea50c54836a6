//! Checks of the bot's own machine: its database, its limits, its port and its variables.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use anyhow::Result;
use rustix::fs::Access;

use super::{Finding, FindingPrinter};
use crate::cli::progress::showing;
use crate::config::{Config, Folder, GitConfig};
use crate::store;

/// Checks what the bot needs of its own machine.
pub async fn check(printer: &mut FindingPrinter, config: &Config) -> Result<()> {
    let dir = config.storage.dir.clone();
    let database = tokio::task::spawn_blocking(move || check_database(&dir));
    printer.add("database", showing("Checking the database", database).await?)?;
    printer.add("open files", check_open_files(config.limits.agents))?;
    if let Some(address) = config.listen {
        printer.add("health", check_listener(address))?;
    }
    if config.all_channels().any(|channel| channel.folder != Folder::Scratch || !channel.repos.is_empty()) {
        printer.add("git identity", check_git_identity(&config.git))?;
    }
    for name in config.passed_variables() {
        if !config.environment.0.contains_key(name) {
            printer
                .add("pass_env", Finding::warning(format!("{name} is not set"), "set it for the bot, or in .env"))?;
        }
    }
    Ok(())
}

fn check_database(dir: &Path) -> Finding {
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
        Err(error @ (store::Error::Newer { .. } | store::Error::Damaged { .. })) => Finding::bare_failure(error),
        Err(error) => Finding::failure(error, format!("check who owns the files in {folder}, or restore a backup")),
    }
}

/// Checks the limit that the bot would get if it were started from here.
fn check_open_files(agents: usize) -> Finding {
    let raised = crate::process::raise_file_limit().map_err(|error| format!("the limit can't be raised: {error}"));
    match raised.and_then(|()| crate::process::check_file_limit(agents)) {
        Ok(limit) => Finding::fine(format!("the limit of {limit} is enough for limits.agents = {agents}")),
        Err(problem) => Finding::warning(
            problem,
            "raise the hard limit (ulimit -Hn, LimitNOFILE for systemd, --ulimit nofile for a container), \
             or lower limits.agents",
        ),
    }
}

fn check_listener(address: SocketAddr) -> Finding {
    match TcpListener::bind(address) {
        Ok(_) => Finding::fine(format!("can listen on {address}")),
        Err(error) if error.kind() == ErrorKind::AddrInUse => Finding::warning(
            format!("{address} is in use"),
            "none if that is this bot, running. Else change health.listen.",
        ),
        Err(error) => Finding::failure(format!("can't listen on {address}: {error}"), "change health.listen"),
    }
}

fn check_git_identity(GitConfig { name, email, .. }: &GitConfig) -> Finding {
    let observed = format!("commits are by {name} <{email}>");
    match email.split_once('@') {
        Some((_, domain)) if domain.contains('.') => Finding::fine(observed),
        _ => Finding::warning(observed, "set git.email to a real address, since some hosts refuse a push without one"),
    }
}
