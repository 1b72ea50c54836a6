//! The places where a thread's host can run: as the bot's user, as another user, in a container or in a pod.

mod backends;
mod command;
mod connection;
mod container;
mod kubernetes;
mod local;
mod site_id;

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;

pub use self::backends::Backends;
pub use self::command::{CommandExit, CommandInput};
pub use self::connection::{ConnectError, Connection, socket_address};
pub use self::kubernetes::{ClusterCheck, check_cluster};
pub use self::site_id::SiteId;
use super::{Error, Sink, SiteSpec};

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
/// The label that says which bot a container, a pod or a claim belongs to.
const BOT_LABEL: &str = "turnwatch.bot";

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

    /// Lists the bot's sites, so that stray ones can be found.
    ///
    /// Only a cluster lists any. There, a call that was given up can still make a site, and each one costs money.
    fn list<'a>(&'a self, _bot: &'a str) -> BoxFuture<'a, Result<Vec<ListedSite>, Error>> {
        Box::pin(async { Ok(Vec::new()) })
    }
}

/// How far the start of a site has come.
pub enum StartStage {
    /// The start goes on, at the stage that this text names.
    Underway(String),
    /// The site can't start for now, for this cause.
    Blocked(String),
}

/// A callback that is told of each stage of a start that takes a while.
pub type StartReporter<'a> = &'a (dyn Fn(StartStage) + Sync);

/// A site that a backend has found.
pub struct ListedSite {
    pub name: String,
    /// Whether it has more than files, so that removing it would end something.
    pub is_open: bool,
}

/// A predicate on the names of sites.
pub type SiteFilter<'a> = &'a (dyn Fn(&str) -> bool + Sync);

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

/// The words as a shell command, each quoted if it has to be.
pub fn shell_words<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    shlex::Quoter::new().allow_nul(true).join(words).expect("only a NUL can't be quoted")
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
