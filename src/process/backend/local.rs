//! Hosts on the bot's own machine, as the bot's user or through `sudo` as another.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::net::UnixStream;
use tokio::process::Command;

use super::command::{CommandExit, CommandInput, run_command, run_operation};
use super::site_id::SIDE_SUFFIX;
use super::{Backend, ConnectError, Connection, RemoveError, SiteFilter, SiteId, shell_words, socket_address};
use crate::process::internal::SiteOp;
use crate::process::own_process::{USER_VARIABLES, installed_path};
use crate::process::{Error, Marker, Sink, SiteSpec};

/// The time for ending processes. It is short because someone is waiting to hear.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(20);
const ERASE_TIMEOUT: Duration = Duration::from_mins(2);
/// How many markers one command gets. They are all in one argument, whose length the kernel limits.
const MARKERS_PER_SWEEP: usize = 500;

/// The sites of one user of the bot's machine.
pub(super) struct LocalBackend {
    binary: PathBuf,
    /// The user, unless it is the bot's own.
    user: Option<String>,
    /// Where the threads' own folders go.
    workspaces: PathBuf,
}

impl LocalBackend {
    pub fn new(binary: &Path, user: Option<String>, workspaces: &Path) -> Self {
        let binary = if user.is_some() { installed_path(binary) } else { binary.to_owned() };
        Self { binary, user, workspaces: workspaces.to_owned() }
    }

    /// The command that runs `turnwatch` as the user.
    fn turnwatch(&self) -> Command {
        let mut command;
        if let Some(user) = &self.user {
            command = Command::new("sudo");
            command.args(["--non-interactive", "--set-home", "--user", user, "--"]).arg(&self.binary);
            command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        } else {
            command = Command::new(&self.binary);
            command.arg0("turnwatch").env_clear();
        }
        // A Ctrl-C in the bot's terminal is for the bot, which lets running turns finish.
        command.process_group(0).current_dir("/");
        command
    }

    /// Ends every process of the user's that one of the markers covers.
    async fn end_processes(&self, markers: Vec<Marker>) -> Result<(), RemoveError> {
        let ended: Result<(), String> =
            run_operation(self.turnwatch(), SiteOp::SweepAll { markers }, SWEEP_TIMEOUT).await?;
        ended.map_err(RemoveError::Incomplete)
    }
}

impl Backend for LocalBackend {
    fn describe(&self, site: &SiteId, environment: BTreeMap<String, String>) -> SiteSpec {
        let (common, misleading) = match &self.user {
            None => ("common".to_owned(), &[][..]),
            Some(user) => (format!("common-{user}"), USER_VARIABLES),
        };
        let spec = site.spec(self.workspaces.join(&site.name), environment, misleading);
        SiteSpec { common_folder: Some(self.workspaces.join(common)), ..spec }
    }

    fn command_for_person(&self, _: &SiteId, script: &str) -> String {
        let Some(user) = &self.user else { return script.to_owned() };
        // The rule that lets the bot become this user allows only its own binary.
        shell_words(["sudo", "-H", "-u", user, &self.binary.to_string_lossy(), "exec", "sh", "-c", script])
    }

    fn ensure<'a>(&'a self, _: &'a SiteId) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    fn run<'a>(
        &'a self,
        _: &'a SiteId,
        input: CommandInput,
        sink: Sink<'a>,
        limit: u64,
    ) -> BoxFuture<'a, Result<CommandExit, Error>> {
        Box::pin(run_command(self.turnwatch(), input, sink, limit))
    }

    fn connect<'a>(&'a self, _: &'a SiteId, socket: &'a str) -> BoxFuture<'a, Result<Connection, ConnectError>> {
        Box::pin(async {
            let stream = UnixStream::connect(socket_address(socket)).await.map_err(|error| match error.kind() {
                ErrorKind::ConnectionRefused | ErrorKind::NotFound => ConnectError::Gone,
                _ => ConnectError::Unreachable(error.to_string()),
            })?;
            Ok(Connection::over(stream))
        })
    }

    fn remove<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<(), RemoveError>> {
        Box::pin(self.end_processes(vec![site.marker()]))
    }

    fn erase<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(run_operation(
            self.turnwatch(),
            SiteOp::Erase { folder: self.workspaces.join(&site.name) },
            ERASE_TIMEOUT,
        ))
    }

    fn sweep<'a>(&'a self, bot: &'a str, is_unwanted: SiteFilter<'a>) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let marker = Marker::of_bot(bot);
            let listing = SiteOp::ListMarked { marker: marker.clone() };
            let mut names: Vec<String> = run_operation(self.turnwatch(), listing, SWEEP_TIMEOUT).await?;
            names.retain(|name| is_unwanted(name.trim_end_matches(SIDE_SUFFIX)));
            for names in names.chunks(MARKERS_PER_SWEEP) {
                let markers = names.iter().map(|name| marker.join(name)).collect();
                self.end_processes(markers).await?;
            }
            Ok(())
        })
    }
}
