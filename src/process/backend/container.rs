//! Hosts in a container for each thread, through the command line of Docker or Podman.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::command::{CommandExit, CommandInput, run_command, run_operation};
use super::connection::READ_BUFFER_BYTES;
use super::{ATTACH, BOT_LABEL, Backend, ConnectError, Connection, RemoveError, SiteFilter, SiteId, shell_words};
use crate::config::{ContainerConfig, THREAD_VOLUME, TokenKind};
use crate::process::internal::SiteOp;
use crate::process::transfer::REPLY_BYTES;
use crate::process::{Error, KeyedMutex, Sink, SiteSpec};

/// Begins the text of an error that comes from the engine.
const ENGINE_FAILED: &str = "the container engine failed";
const PULL_TIMEOUT: Duration = Duration::from_mins(15);
const ENGINE_TIMEOUT: Duration = Duration::from_mins(1);
/// The time for ending the processes in a container. An exec that hangs must leave time for the removal.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(5);
/// How many containers a sweep removes at once.
const REMOVALS_AT_ONCE: usize = 8;

/// Keeps the starts and removals of one container apart.
static LOCKS: KeyedMutex<String> = KeyedMutex::new();

/// The sites that each have a container, which need not be running, and a volume.
pub(super) struct ContainerBackend {
    settings: ContainerConfig,
}

impl Backend for ContainerBackend {
    fn describe(&self, site: &SiteId, environment: BTreeMap<String, String>) -> SiteSpec {
        site.spec_on_volume(environment)
    }

    // The settings' own options are left out, since they can hold secrets.
    fn command_for_person(&self, site: &SiteId, script: &str) -> String {
        let mut words = self.settings.engine.clone();
        words.extend(["run", "--rm", "-it", "--entrypoint=sh"].map(String::from));
        words.extend(volume_options(site));
        words.extend([&self.settings.image, "-c", script].map(String::from));
        shell_words(words.iter().map(String::as_str))
    }

    fn ensure<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.start(site))
    }

    fn run<'a>(
        &'a self,
        site: &'a SiteId,
        input: CommandInput,
        sink: Sink<'a>,
        limit: u64,
    ) -> BoxFuture<'a, Result<CommandExit, Error>> {
        Box::pin(run_command(self.turnwatch(site), input, sink, limit))
    }

    fn connect<'a>(&'a self, site: &'a SiteId, socket: &'a str) -> BoxFuture<'a, Result<Connection, ConnectError>> {
        Box::pin(self.attach(site, socket))
    }

    fn remove<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<(), RemoveError>> {
        Box::pin(async {
            // The sweep only lets the agent save its session. The removal is what confirms its end.
            let sweep = SiteOp::Sweep { marker: site.marker() };
            run_operation::<()>(self.turnwatch(site), sweep, SWEEP_TIMEOUT).await.ok();
            let name = container_name(site);
            let _lock = LOCKS.lock(name.clone()).await;
            Ok(remove_container(&self.settings, &name).await?)
        })
    }

    fn erase<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async {
            let removal = ["volume", "rm", "--force", &container_name(site)];
            run_engine(&self.settings, &removal, ENGINE_TIMEOUT).await.map(drop)
        })
    }

    fn sweep<'a>(&'a self, bot: &'a str, is_unwanted: SiteFilter<'a>) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let listing = ["ps", "--all", "--format={{.Names}}", "--filter", &bot_filter(bot)];
            let names = run_engine(&self.settings, &listing, ENGINE_TIMEOUT).await?;
            let unwanted = names.split_whitespace().filter(|name| is_unwanted(&site_name(name)));
            let remove = async |name| remove_container(&self.settings, name).await;
            let removals = Vec::from_iter(unwanted.map(remove));
            let outcomes: Vec<_> = stream::iter(removals).buffer_unordered(REMOVALS_AT_ONCE).collect().await;
            outcomes.into_iter().collect()
        })
    }
}

impl ContainerBackend {
    pub fn new(settings: ContainerConfig) -> Self {
        Self { settings }
    }

    /// The command that runs `turnwatch` in the site's container.
    fn turnwatch(&self, site: &SiteId) -> Command {
        let mut command = engine(&self.settings);
        command.args(["exec", "--interactive", &container_name(site), "turnwatch"]);
        command
    }

    /// Starts the site's container, unless it is running.
    async fn start(&self, site: &SiteId) -> Result<(), Error> {
        let settings = &self.settings;
        let lock = LOCKS.lock(container_name(site)).await;
        if self.is_running(site).await? {
            return Ok(());
        }
        if !self.has_image().await {
            run_engine(settings, &["pull", "--quiet", &settings.image], PULL_TIMEOUT).await?;
        }
        remove_container(settings, &container_name(site)).await?;
        // An engine that is cut off here may still make the container, so this runs to its end and `remove` waits.
        let settings = settings.clone();
        let arguments = self.run_arguments(site);
        let started = tokio::spawn(async move {
            let _lock = lock;
            run_engine(&settings, &arguments, ENGINE_TIMEOUT).await.map(drop)
        });
        started.await.map_err(|error| Error::because("the container's start was cut short", error))?
    }

    /// Runs `turnwatch attach` in the container, and waits for the host to speak.
    async fn attach(&self, site: &SiteId, socket: &str) -> Result<Connection, ConnectError> {
        let unreachable = |error| ConnectError::Unreachable(format!("{ENGINE_FAILED}: {error}"));
        let mut command = self.turnwatch(site);
        command.args([ATTACH, socket]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut carrier = command.kill_on_drop(true).spawn().map_err(unreachable)?;
        let writer = Box::new(carrier.stdin.take().expect("stdin is piped"));
        let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, carrier.stdout.take().expect("stdout is piped"));
        if !reader.fill_buf().await.map_err(unreachable)?.is_empty() {
            return Ok(Connection { reader: Box::new(reader), writer, carrier: Some(Box::new(carrier)) });
        }
        drop(writer);
        let output = carrier.wait_with_output().await.map_err(unreachable)?;
        let exit = CommandExit { status: output.status, stderr: output.stderr };
        // An engine that can't be asked proves nothing.
        if exit.found_no_host() || matches!(self.is_running(site).await, Ok(false)) {
            return Err(ConnectError::Gone);
        }
        Err(ConnectError::Unreachable(format!("{ENGINE_FAILED}: {}", exit.explanation())))
    }

    async fn is_running(&self, site: &SiteId) -> Result<bool, Error> {
        let listing = ["ps", "--quiet", "--filter", &name_filter(&container_name(site))];
        Ok(!run_engine(&self.settings, &listing, ENGINE_TIMEOUT).await?.is_empty())
    }

    async fn has_image(&self) -> bool {
        let inspect = ["image", "inspect", "--format={{.Id}}", &self.settings.image];
        run_engine(&self.settings, &inspect, ENGINE_TIMEOUT).await.is_ok()
    }

    /// The engine's arguments that make and start the site's container.
    fn run_arguments(&self, site: &SiteId) -> Vec<String> {
        let settings = &self.settings;
        let name = container_name(site);
        let fixed = ["run", "--detach", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--no-healthcheck"];
        let mut arguments = Vec::from(fixed.map(String::from));
        arguments.extend([
            format!("--name={name}"),
            format!("--label={BOT_LABEL}={}", site.bot),
            "--entrypoint=turnwatch".to_owned(),
        ]);
        arguments.extend(limit_options(settings));
        arguments.extend(volume_options(site));
        arguments.extend(settings.options.iter().cloned());
        arguments.extend([settings.image.clone(), "hold".to_owned()]);
        arguments
    }
}

/// The engine's options that mount the site's files. A shared folder keeps the path that it has on the bot's machine.
fn volume_options(site: &SiteId) -> impl Iterator<Item = String> {
    let shared = site.shared_folder.iter().map(|path| format!("--volume={0}:{0}", path.display()));
    std::iter::once(format!("--volume={}:{THREAD_VOLUME}", container_name(site))).chain(shared)
}

/// The engine's options for the limits. One that is off gets none, since a machine without its cgroup controller may
/// refuse the option itself.
fn limit_options(settings: &ContainerConfig) -> impl Iterator<Item = String> {
    let options = [
        settings.memory.map(|bytes| format!("--memory={bytes}")),
        settings.memory.map(|bytes| format!("--memory-swap={bytes}")),
        settings.millicores.map(|millicores| format!("--cpus={}.{:03}", millicores / 1000, millicores % 1000)),
        settings.processes.map(|count| format!("--pids-limit={count}")),
    ];
    options.into_iter().flatten()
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
fn container_name(site: &SiteId) -> String {
    format!("turnwatch-{}-{}", site.volume_bot, site.name).replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// The name of the site whose container has that name. The last dash in it stands for the dot of a timestamp.
fn site_name(container: &str) -> String {
    match Vec::from_iter(container.rsplitn(4, '-'))[..] {
        [fraction, seconds, channel, _] => format!("{channel}-{seconds}.{fraction}"),
        _ => container.to_owned(),
    }
}

/// Removes the container of this name, if there is one.
///
/// Only an empty listing counts as success, since an engine that cannot be reached also finds nothing to remove.
async fn remove_container(settings: &ContainerConfig, name: &str) -> Result<(), Error> {
    let listing = ["ps", "--all", "--quiet", "--filter", &name_filter(name)];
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
    arguments: &[impl AsRef<str>],
    timeout: Duration,
) -> Result<String, Error> {
    let input = CommandInput::new(arguments.iter().map(AsRef::as_ref), timeout);
    let mut output = Vec::new();
    let outcome = run_command(engine(settings), input, &mut output, REPLY_BYTES).await.and_then(|exit| exit.check());
    outcome.map_err(|error| Error::because(ENGINE_FAILED, error))?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_that_is_off_gets_no_option() {
        let no_cpus = ContainerConfig { millicores: None, ..ContainerConfig::default() };
        let others = ["--memory=4294967296", "--memory-swap=4294967296", "--pids-limit=1024"];
        assert_eq!(Vec::from_iter(limit_options(&no_cpus)), others);
        let only_cpus = ContainerConfig { memory: None, millicores: Some(1050), processes: None, ..no_cpus };
        assert_eq!(Vec::from_iter(limit_options(&only_cpus)), ["--cpus=1.050"]);
    }

    #[test]
    fn a_thread_is_known_by_its_container_whichever_id_named_that() {
        for volume_bot in ["0a1b2c3d4e5f", "an-id-with-dashes"] {
            let thread = "C0BUILDS001-1700000000.000100";
            let site =
                SiteId { bot: "new".into(), volume_bot: volume_bot.into(), name: thread.into(), shared_folder: None };
            assert_eq!(site_name(&container_name(&site)), thread);
        }
    }
}
