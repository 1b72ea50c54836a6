//! `turnwatch doctor`: tries everything that the bot depends on, and says how to mend what fails.

mod agents;
mod budgets;
mod cluster;
mod finding;
mod forges;
mod live;
pub(super) mod slack;

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::Access;

pub(super) use self::finding::Finding;
use self::finding::FindingPrinter;
use super::progress::showing;
use crate::config::{Config, ConfigSource, Folder, GitConfig, Inputs};
use crate::redact::Redactor;
use crate::slack::api::Api;
use crate::store;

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
        return super::runtime()?.block_on(live::run(&inputs, &config, channel, args.interactive));
    }
    let mut printer = FindingPrinter::new(Redactor::new(&config.secrets));
    check_settings(&mut printer, &inputs)?;
    if let Err(reserved) = super::manifest::check_command(&config.slack) {
        printer.add("config", Finding::bare_warning(reserved))?;
    }
    super::runtime()?.block_on(async {
        check_connection(&mut printer, &inputs, &config).await?;
        check_machine(&mut printer, &config).await?;
        forges::check(&mut printer, &config).await?;
        let mut secrets: Vec<_> = inputs.token_files().into_iter().chain(largest_file(&config.storage.dir)).collect();
        secrets.extend(cluster::kubeconfigs(&config));
        secrets.extend(forges::key_files(&config));
        for agent in config.agents.values() {
            if let Some(finding) = budgets::check(&config, agent) {
                printer.add(&format!("budgets for {}", agent.name), finding)?;
            }
            if !cluster::check(&mut printer, agent).await? {
                continue;
            }
            agents::AgentCheck { config: &config, agent, secrets: &secrets }.run(&mut printer).await?;
        }
        anyhow::Ok(())
    })?;
    printer.finish()
}

/// Checks where the settings come from, and who can read the tokens.
fn check_settings(printer: &mut FindingPrinter, inputs: &Inputs) -> Result<()> {
    let files = inputs.file.iter().map(|file| &file.path).chain(&inputs.variables.file);
    let sources: Vec<_> = files.map(|path| path.display().to_string()).chain(["the environment".to_owned()]).collect();
    printer.add("config", Finding::fine(format!("from {}", sources.join(", "))))?;
    for remark in inputs.idle_variables() {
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

/// Checks both tokens with Slack, and the people who have access.
async fn check_connection(printer: &mut FindingPrinter, inputs: &Inputs, config: &Config) -> Result<()> {
    let tokens = inputs.tokens().map_err(anyhow::Error::from);
    let api = match tokens.and_then(|tokens| Ok(Api::new(&config.slack.api_url, &tokens, &config.environment)?)) {
        Ok(api) => api,
        Err(error) => return printer.add("Slack", Finding::bare_failure(error)),
    };
    let mut bot_app = None;
    match showing("Checking the bot token", slack::identity(&api)).await {
        Ok(identity) => {
            printer.add("bot token", slack::describe(&identity))?;
            printer.add("scopes", slack::scopes(&identity, &inputs.app_needs()?))?;
            printer.add("access", showing("Looking up who has access", slack::people(&api, config)).await)?;
            bot_app = showing("Looking up the app", slack::bot_app(&api, &identity)).await;
        }
        Err(finding) => printer.add("bot token", finding)?,
    }
    printer.add("app token", showing("Opening a socket", slack::socket(&api, bot_app.as_deref())).await)
}

/// Checks what the bot needs of its own machine.
async fn check_machine(printer: &mut FindingPrinter, config: &Config) -> Result<()> {
    let dir = config.storage.dir.clone();
    printer.add(
        "database",
        showing("Checking the database", tokio::task::spawn_blocking(move || check_database(&dir))).await?,
    )?;
    printer.add("open files", check_open_files(config.limits.agents))?;
    if let Some(address) = config.listen {
        printer.add("health", check_listener(address))?;
    }
    if config.all_channels().any(|channel| channel.folder != Folder::Scratch || !channel.repos.is_empty()) {
        printer.add("git identity", check_git_identity(&config.git))?;
    }
    for name in config.git.pass_env.iter().chain(config.agents.values().flat_map(|agent| &agent.pass_env)) {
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

/// The largest file in `dir`. It stands for the database, whose files all have the same owner and mode.
fn largest_file(dir: &Path) -> Option<PathBuf> {
    let files = dir.read_dir().ok()?.flatten().filter(|entry| entry.path().is_file());
    files.max_by_key(|entry| entry.metadata().map_or(0, |metadata| metadata.len())).map(|entry| entry.path())
}
