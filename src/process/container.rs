//! One thread's container, through the command line of Docker or Podman.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::process::Command;

use super::command::{CommandExit, run_command};
use super::transfer::{FileSource, REPLY_BYTES};
use super::{Error, KeyedMutex};
use crate::config::{ContainerConfig, TokenKind};

/// Where the thread's volume is mounted. The image makes this folder, for its own user.
pub(super) const VOLUME: &str = "/thread";
/// The label that says which bot a container belongs to.
const BOT_LABEL: &str = "turnwatch.bot";
const PULL_TIMEOUT: Duration = Duration::from_mins(15);
const ENGINE_TIMEOUT: Duration = Duration::from_mins(1);

/// Keeps the starts and removals of one container apart, however many sites stand for it.
static LOCKS: KeyedMutex<String> = KeyedMutex::new();

/// One thread's container, which need not be running, and its volume.
pub(super) struct ThreadContainer {
    settings: ContainerConfig,
    /// The bot's id, with which the container is labelled.
    bot: String,
    /// The name of both the container and its volume.
    name: String,
    /// A folder to mount at the path that it has on the bot's machine.
    shared_folder: Option<PathBuf>,
}

impl ThreadContainer {
    pub fn new(settings: ContainerConfig, bot: &str, name: String, shared_folder: Option<&Path>) -> Self {
        Self { settings, bot: bot.to_owned(), name, shared_folder: shared_folder.map(Path::to_owned) }
    }

    /// The command that runs `turnwatch` in the container.
    pub fn turnwatch(&self) -> Command {
        let mut command = engine(&self.settings);
        command.args(["exec", "--interactive", &self.name, "turnwatch"]);
        command
    }

    /// Starts the container, unless it is running.
    pub async fn start(&self) -> Result<(), Error> {
        let settings = &self.settings;
        let lock = LOCKS.lock(self.name.clone()).await;
        if self.is_running().await? {
            return Ok(());
        }
        if !self.has_image().await {
            run_engine(settings, &["pull", "--quiet", &settings.image], PULL_TIMEOUT).await?;
        }
        remove_all(settings, &name_filter(&self.name)).await?;
        // An engine that is cut off here may still make the container, so this runs to its end and `remove` waits.
        let settings = settings.clone();
        let arguments = self.run_arguments();
        let started = tokio::spawn(async move {
            let _lock = lock;
            run_engine(&settings, &arguments, ENGINE_TIMEOUT).await.map(drop)
        });
        started.await.map_err(|error| Error::because("the container's start was cut short", error))?
    }

    async fn is_running(&self) -> Result<bool, Error> {
        let ids = run_engine(&self.settings, &["ps", "--quiet", "--filter", &name_filter(&self.name)], ENGINE_TIMEOUT)
            .await?;
        Ok(!ids.is_empty())
    }

    async fn has_image(&self) -> bool {
        let inspect = ["image", "inspect", "--format={{.Id}}", &self.settings.image];
        run_engine(&self.settings, &inspect, ENGINE_TIMEOUT).await.is_ok()
    }

    /// The engine's arguments that make and start the container.
    fn run_arguments(&self) -> Vec<String> {
        let Self { settings, bot, name, .. } = self;
        let fixed = ["run", "--detach", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--no-healthcheck"];
        let mut arguments = Vec::from(fixed.map(String::from));
        arguments.extend([
            format!("--name={name}"),
            format!("--label={BOT_LABEL}={bot}"),
            format!("--memory={}", settings.memory),
            format!("--memory-swap={}", settings.memory),
            format!("--cpus={}.{:03}", settings.millicores / 1000, settings.millicores % 1000),
            format!("--pids-limit={}", settings.processes),
            format!("--volume={name}:{VOLUME}"),
            "--entrypoint=turnwatch".to_owned(),
        ]);
        arguments.extend(self.shared_folder.iter().map(|path| format!("--volume={0}:{0}", path.display())));
        arguments.extend(settings.options.iter().cloned());
        arguments.extend([settings.image.clone(), "hold".to_owned()]);
        arguments
    }

    /// Removes the container, and sees that it is gone. Its volume stays.
    pub async fn remove(&self) -> Result<(), Error> {
        let _lock = LOCKS.lock(self.name.clone()).await;
        remove_all(&self.settings, &name_filter(&self.name)).await
    }

    pub async fn remove_volume(&self) -> Result<(), Error> {
        run_engine(&self.settings, &["volume", "rm", "--force", &self.name], ENGINE_TIMEOUT).await.map(drop)
    }
}

/// The engine's filter that matches the container of exactly this name.
fn name_filter(name: &str) -> String {
    format!("name=^{name}$")
}

/// The engine's filter that matches every container of one bot.
fn bot_filter(bot: &str) -> String {
    format!("label={BOT_LABEL}={bot}")
}

/// The name of a site's container and volume.
pub(super) fn name(bot: &str, site: &str) -> String {
    format!("turnwatch-{bot}-{site}").replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// The name of the thread whose container has that name. The last dash in it stands for the dot of a timestamp.
fn thread_of(bot: &str, container: &str) -> Option<String> {
    let (beginning, fraction) = container.strip_prefix(&name(bot, ""))?.rsplit_once('-')?;
    Some(format!("{beginning}.{fraction}"))
}

/// Removes the containers of one bot whose threads' names `is_wanted` accepts.
pub(super) async fn sweep_sites(
    settings: &ContainerConfig,
    bot: &str,
    is_wanted: &(dyn Fn(&str) -> bool + Sync),
) -> Result<(), Error> {
    let listing = ["ps", "--all", "--format={{.Names}}", "--filter", &bot_filter(bot)];
    let names = run_engine(settings, &listing, ENGINE_TIMEOUT).await?;
    let mut outcome = Ok(());
    for name in names.split_whitespace() {
        if thread_of(bot, name).is_some_and(|thread| is_wanted(&thread)) {
            outcome = outcome.and(remove_all(settings, &name_filter(name)).await);
        }
    }
    outcome
}

/// Removes every container of one bot.
pub(super) async fn sweep(settings: &ContainerConfig, bot: &str) -> Result<(), Error> {
    remove_all(settings, &bot_filter(bot)).await
}

/// Removes the containers that `filter` matches.
///
/// Only an empty listing counts as success, since an engine that cannot be reached also finds nothing to remove.
async fn remove_all(settings: &ContainerConfig, filter: &str) -> Result<(), Error> {
    let listing = ["ps", "--all", "--quiet", "--filter", filter];
    let found = run_engine(settings, &listing, ENGINE_TIMEOUT).await?;
    if found.is_empty() {
        return Ok(());
    }
    // `--volumes` takes only the unnamed ones that an image may declare.
    let removal: Vec<_> = ["rm", "--force", "--volumes"].into_iter().chain(found.split_whitespace()).collect();
    let removed = run_engine(settings, &removal, ENGINE_TIMEOUT).await;
    if run_engine(settings, &listing, ENGINE_TIMEOUT).await?.is_empty() {
        return Ok(());
    }
    removed?;
    Err(Error::Other("the agent's container is still there".to_owned()))
}

/// Runs one command of the engine, and gives its output.
async fn run_engine(
    settings: &ContainerConfig,
    arguments: &[impl AsRef<OsStr>],
    timeout: Duration,
) -> Result<String, Error> {
    let mut command = engine(settings);
    command.args(arguments);
    let mut output = Vec::new();
    let outcome =
        run_command(command, FileSource::NONE, &mut output, REPLY_BYTES, timeout).await.and_then(CommandExit::check);
    outcome.map_err(|error| Error::because("the container engine failed", error))?;
    Ok(String::from_utf8_lossy(&output).trim().to_owned())
}

/// The engine's command. It keeps the bot's environment, which tells it where its daemon is, but not the tokens.
fn engine(settings: &ContainerConfig) -> Command {
    let (program, options) = settings.engine.split_first().expect("the config has checked the engine's command");
    let mut command = Command::new(program);
    command.args(options).process_group(0);
    for kind in TokenKind::BOTH {
        command.env_remove(kind.variable());
    }
    command
}
