//! The edge between the bot and the places where agents run and their folders are.

mod closings;
mod real;
mod thread_places;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;

pub use self::closings::Closings;
pub use self::real::RealPlaces;
pub use self::thread_places::ThreadPlaces;
use super::repo::Transfers;
use crate::config::{AgentConfig, Config, Folder, RunsIn};
use crate::conversation::notice::Handoff;
use crate::conversation::{AgentStart, Generation, SessionId, ThreadId};
use crate::harness::Harness;
use crate::host::{CleanUp, HostChannel, HostClient};
use crate::process::{self, ConnectError, FileSource, RemoveError, Sink, StartReporter};
use crate::workspace::FolderDiff;

/// Gives each thread its [`Place`].
pub trait Places: Send + Sync {
    /// The harness that drives an agent of the config. The bot only asks it what it can do.
    fn harness(&self, agent: &AgentConfig) -> Arc<dyn Harness>;

    /// Describes a thread's place, without touching it.
    fn place(&self, config: &Config, agent: &AgentConfig, folder: &Folder, thread: &ThreadId) -> Arc<dyn Place>;

    /// The ways to the forges, which a place uses for its first clone.
    fn transfers(&self) -> Transfers {
        Transfers::default()
    }

    /// Ends the bot's hosts, agents and containers.
    fn sweep<'a>(&'a self, config: &'a Config, scope: &'a SweepScope) -> BoxFuture<'a, ()>;

    /// Lists the threads that have something in a cluster, whether or not the database knows of it.
    fn list<'a>(&'a self, _config: &'a Config) -> BoxFuture<'a, Vec<FoundPlace>> {
        Box::pin(async { Vec::new() })
    }
}

/// A thread's place, as a listing has found it.
pub struct FoundPlace {
    pub thread: ThreadId,
    /// An agent of the config that runs there.
    pub agent: String,
    /// Whether it has more than files, so that closing it would end something.
    pub is_open: bool,
}

/// How a sweep differs from ending everything in the places of the config.
#[derive(Default)]
pub struct SweepScope {
    /// The threads whose hosts stay.
    pub claimed: BTreeSet<ThreadId>,
    /// Places in which hosts have been started, and which the config may have lost since.
    pub former_places: Vec<RunsIn>,
}

/// The work of a [`Place`]. Dropping it ends that work.
pub type PlaceFuture<'a, T, E = process::Error> = BoxFuture<'a, Result<T, E>>;

/// Where one thread's host and agent run, and its folder is. Each method but `connect` opens the place if need be.
pub trait Place: Send + Sync {
    /// Starts the host for an agent process. Once it is attached to, it makes the folder ready and starts the agent.
    fn start_host<'a>(&'a self, start: &'a AgentStart, report: StartReporter<'a>) -> PlaceFuture<'a, ()>;

    /// Opens a connection to the host of that agent process.
    fn connect(&self, generation: Generation) -> PlaceFuture<'_, HostChannel, ConnectError>;

    /// Ends the host and every process of its agent, and confirms that they have ended.
    fn close(&self) -> PlaceFuture<'_, (), RemoveError>;

    /// Saves a file from Slack where the agent may read it. `unique` tells it from others of the same name.
    fn save_attachment<'a>(&'a self, unique: &'a str, name: &'a str, content: FileSource) -> PlaceFuture<'a, PathBuf>;

    /// Passes on a file inside the working folder, and gives its name.
    fn fetch<'a>(&'a self, path: &'a str, sink: Sink<'a>, limit: u64) -> PlaceFuture<'a, String>;

    /// Passes on what the agent calls an image, wherever it is, and gives its name.
    fn fetch_picture<'a>(&'a self, path: &'a Path, sink: Sink<'a>, limit: u64) -> PlaceFuture<'a, String>;

    /// Sums up the changes in the working folder, and passes on their patch.
    fn diff<'a>(&'a self, patch: Sink<'a>, limit: u64) -> PlaceFuture<'a, FolderDiff>;

    /// The way to ask for work on the thread's clone, in a place that can have one.
    fn host(&self) -> Option<&HostClient> {
        None
    }

    /// What a person needs to go on with a session at a terminal. This does not open the place.
    fn handoff(&self, session: SessionId) -> Handoff;

    /// Removes the folder, unless it holds unsaved work.
    fn clean_up(&self) -> PlaceFuture<'_, CleanUp>;
}
