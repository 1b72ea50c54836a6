//! The places where a thread's host can run: as the bot's user, as another user, in a container or in a pod.

mod backends;
mod command;
mod container;
mod kubernetes;
mod local;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, AsyncWrite, BufReader};
use tokio::net::UnixStream;

pub use self::backends::Backends;
pub use self::command::{CommandExit, CommandInput};
pub use self::kubernetes::{ClusterCheck, check_cluster};
use super::internal::SiteOp;
use super::own_process::{MACHINE_VARIABLES, USER_VARIABLES};
use super::transfer::REPLY_BYTES;
use super::{Error, Marker, Sink, SiteSpec};
use crate::config::THREAD_VOLUME;

/// The subcommand that a host runs. Its first argument is its marker.
pub const HOST: &str = "host";
/// The subcommand that a pod's main process runs.
pub const POD_HOST: &str = "pod-host";
/// The socket on which that process waits for its launch.
pub const LAUNCH_SOCKET: &str = "turnwatch-launch";
/// The subcommand that pipes its standard streams to a host's socket.
pub const ATTACH: &str = "attach";
/// The exit status of [`ATTACH`] when no host listens.
pub const NO_HOST_STATUS: u8 = 46;
/// Follows a site's name in the marker of the work that goes on beside its agent.
const SIDE_SUFFIX: &str = "+side";
/// How much of a connection is read at once. Most frames are small, and each host has a connection.
const READ_BUFFER_BYTES: usize = 2048;

/// Starts, reaches and ends hosts in one kind of place.
pub trait Backend: Send + Sync {
    /// The site as its host will see it. `environment` is what the config gives the agent.
    fn describe(&self, site: &SiteId, environment: BTreeMap<String, String>) -> SiteSpec;

    /// What a person types on the bot's machine to run a shell script among the site's files, while it has no host.
    fn command_for_person(&self, site: &SiteId, script: &str) -> String;

    /// Makes sure that `turnwatch` can be run at the site. This is cheap if it can already.
    fn ensure<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<(), Error>>;

    /// Like [`Self::ensure`], for requests that come before a launch. It waits and reports as that launch would.
    fn ensure_for_launch<'a>(&'a self, site: &'a SiteId, _: StartReporter<'a>) -> BoxFuture<'a, Result<(), Error>> {
        self.ensure(site)
    }

    /// Starts the site's host. `input` is what `turnwatch host` takes to do that.
    fn launch<'a>(
        &'a self,
        site: &'a SiteId,
        input: CommandInput,
        _report: StartReporter<'a>,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async {
            self.ensure(site).await?;
            self.run(site, input, &mut tokio::io::sink(), u64::MAX).await?.refuse_older_version()?.check()
        })
    }

    /// Runs `turnwatch` at the site to its end, and passes up to `limit` bytes of its output to `sink`.
    fn run<'a>(
        &'a self,
        site: &'a SiteId,
        input: CommandInput,
        sink: Sink<'a>,
        limit: u64,
    ) -> BoxFuture<'a, Result<CommandExit, Error>>;

    /// Connects to the host at the site that listens on `socket`.
    fn connect<'a>(&'a self, site: &'a SiteId, socket: &'a str) -> BoxFuture<'a, Result<Connection, ConnectError>>;

    /// Ends the site's host, its agent and all that they started, and confirms it. The site's files stay.
    fn remove<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<(), RemoveError>>;

    /// Whether the site may have files. A backend says no only where a look would be costly.
    fn has_files<'a>(&'a self, _site: &'a SiteId) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async { Ok(true) })
    }

    /// Deletes the files of a site that has been removed. A shared folder stays.
    fn erase<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<(), Error>>;

    /// Lists the sites of the bot with that id, and removes those whose names `is_unwanted` accepts.
    fn sweep<'a>(&'a self, bot: &'a str, is_unwanted: SiteFilter<'a>) -> BoxFuture<'a, Result<(), Error>>;

    /// Lists the bot's sites, in a place where a call that was given up can still make one, and each is paid for.
    fn list<'a>(&'a self, _bot: &'a str) -> BoxFuture<'a, Result<Vec<ListedSite>, Error>> {
        Box::pin(async { Ok(Vec::new()) })
    }
}

/// How far the start of a site has come.
pub enum StartStage {
    /// This step is under way.
    Underway(String),
    /// This keeps it from starting, for now.
    Blocked(String),
}

/// Hears each stage of a start that takes a while.
pub type StartReporter<'a> = &'a (dyn Fn(StartStage) + Sync);

/// A site that a backend has found.
pub struct ListedSite {
    pub name: String,
    /// Whether it has more than files, so that removing it would end something.
    pub is_open: bool,
}

/// Chooses among sites by their names.
pub type SiteFilter<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// Says which site is meant. It is the same after a restart.
#[derive(Clone, Debug)]
pub struct SiteId {
    /// Names this bot among others on the machine.
    pub bot: String,
    /// Stands for `bot` in the name of the site's container and volume, which may have been named by another id.
    pub volume_bot: String,
    /// Names the thread. It is safe as a file name.
    pub name: String,
    /// The working folder, if it is not the thread's own.
    pub shared_folder: Option<PathBuf>,
}

/// A stream to a host's socket, with nothing said on it yet.
pub struct Connection {
    pub reader: Box<dyn AsyncBufRead + Send + Unpin>,
    pub writer: Box<dyn AsyncWrite + Send + Unpin>,
    /// The process or the exec that carries the stream, if one does. Dropping it ends that.
    pub carrier: Option<Box<dyn Send>>,
}

/// Why there is no connection to a host.
#[derive(Debug)]
pub enum ConnectError {
    /// The host is known not to run.
    Gone,
    /// The same, because its place has ended it. This sentence says why.
    Killed(String),
    /// Nothing is known of the host, for this cause.
    Unreachable(String),
    /// Something answers, but it will never serve as this host.
    Unusable(String),
}

/// Why a site's processes are not known to have ended. The text is fit to quote in a thread.
#[derive(Debug, thiserror::Error)]
pub enum RemoveError {
    /// The site could not be asked, so a later attempt may do better.
    #[error("{0}")]
    Unreachable(String),
    /// All that could be ended has been, and something is left.
    #[error("{0}")]
    Incomplete(String),
}

/// The address of a host's socket. On Linux it is no file, so nothing can take its place while the host lives.
pub fn socket_address(socket: &str) -> PathBuf {
    if cfg!(target_os = "linux") { format!("\0{socket}").into() } else { Path::new("/tmp").join(socket) }
}

/// The words as a shell command, each quoted if it has to be.
pub fn shell_words<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    shlex::Quoter::new().allow_nul(true).join(words).expect("only a NUL can't be quoted")
}

impl SiteId {
    /// A site with a folder of its own, whose volume is named by the bot's present id.
    pub fn new(bot: &str, name: &str) -> Self {
        Self { bot: bot.to_owned(), volume_bot: bot.to_owned(), name: name.to_owned(), shared_folder: None }
    }

    /// Marks the site's host and agent.
    pub fn marker(&self) -> Marker {
        Marker::of_bot(&self.bot).join(&self.name)
    }

    /// Marks work on the site's files. Removing the site does not end that, except in a container.
    pub fn side_marker(&self) -> Marker {
        Marker::of_bot(&self.bot).join(&format!("{}{SIDE_SUFFIX}", self.name))
    }

    /// The spec of a site that runs in an image, with a volume of its own.
    fn spec_on_volume(&self, environment: BTreeMap<String, String>) -> SiteSpec {
        let mut spec = self.spec(THREAD_VOLUME.into(), environment, &[USER_VARIABLES, MACHINE_VARIABLES].concat());
        // An agent keeps its sessions in its home, which must outlive the container.
        spec.environment.entry("HOME".to_owned()).or_insert_with(|| format!("{THREAD_VOLUME}/home"));
        spec
    }

    /// The site's spec, without the variables that only repeat the bot's own and that are `misleading` there.
    fn spec(&self, root: PathBuf, mut environment: BTreeMap<String, String>, misleading: &[&str]) -> SiteSpec {
        environment
            .retain(|name, value| !misleading.contains(&name.as_str()) || std::env::var(name).as_ref() != Ok(value));
        SiteSpec {
            marker: self.marker(),
            root,
            shared_folder: self.shared_folder.clone(),
            common_folder: None,
            environment,
            open_files: super::file_limit::for_programs(),
        }
    }
}

impl Connection {
    /// The connection that is this socket itself.
    pub fn over(stream: UnixStream) -> Self {
        let (reader, writer) = stream.into_split();
        let reader = Box::new(BufReader::with_capacity(READ_BUFFER_BYTES, reader));
        Self { reader, writer: Box::new(writer), carrier: None }
    }
}

impl From<RemoveError> for Error {
    fn from(error: RemoveError) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<Error> for RemoveError {
    fn from(error: Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

/// Has `command`, which runs `turnwatch` somewhere, perform an operation there, and reads its JSON reply.
async fn call<T: DeserializeOwned>(
    command: tokio::process::Command,
    operation: SiteOp,
    timeout: Duration,
) -> Result<T, Error> {
    let json = serde_json::to_string(&operation).map_err(|error| Error::because("a path is not usable", error))?;
    let mut reply = Vec::new();
    let input = CommandInput::new([SiteOp::SUBCOMMAND, &json], timeout);
    command::run_command(command, input, &mut reply, REPLY_BYTES).await?.check()?;
    serde_json::from_slice(&reply).map_err(|error| Error::because("turnwatch's reply was not understood", error))
}
