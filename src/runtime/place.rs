//! The edge between the bot and the places where agents run and their folders are.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::config::{AgentConfig, Config, Folder};
use crate::conversation::agent::AgentExit;
use crate::conversation::{AgentStart, ThreadId};
use crate::harness::{Harness, Link};
use crate::process::{FileSource, Sink};
use crate::workspace::{self, CleanUp, FolderDiff};

/// Gives each thread its [`Place`].
pub trait Places: Send + Sync {
    /// The harness that drives an agent of the config.
    fn harness(&self, agent: &AgentConfig) -> Arc<dyn Harness>;

    /// Describes a thread's place, without touching it. The error is a sentence for the thread.
    fn place(
        &self,
        config: &Config,
        agent: &AgentConfig,
        folder: &Folder,
        thread: &ThreadId,
    ) -> Result<Arc<dyn Place>, String>;
}

/// The work of a [`Place`]. Dropping it ends that work.
pub type PlaceFuture<'a, T> = BoxFuture<'a, Result<T, workspace::Error>>;

/// Where one thread's agent runs and its folder is. Each method opens the place if need be.
pub trait Place: Send + Sync {
    /// Makes the folder ready for an agent, naming each slow step to `progress`.
    fn prepare<'a>(&'a self, progress: &'a (dyn Fn(&str) + Send + Sync)) -> PlaceFuture<'a, ()>;

    /// Runs one agent process until it exits or the instructions end. Dropping the future ends the process.
    fn run(&self, start: AgentStart, link: Link) -> BoxFuture<'static, AgentExit>;

    /// Saves a file from Slack where the agent may read it. `unique` tells it from others of the same name.
    fn attach<'a>(&'a self, unique: &'a str, name: &'a str, content: FileSource) -> PlaceFuture<'a, PathBuf>;

    /// Passes on a file inside the working folder, and gives its name.
    fn fetch<'a>(&'a self, path: &'a str, sink: Sink<'a>, limit: u64) -> PlaceFuture<'a, String>;

    /// Passes on what the agent calls an image, wherever it is, and gives its name.
    fn fetch_picture<'a>(&'a self, path: &'a Path, sink: Sink<'a>, limit: u64) -> PlaceFuture<'a, String>;

    /// Sums up the changes in the working folder, and passes on their patch.
    fn diff<'a>(&'a self, patch: Sink<'a>, limit: u64) -> PlaceFuture<'a, FolderDiff>;

    /// Ends every process in the place, and confirms that they have ended.
    fn close(&self) -> PlaceFuture<'_, ()>;

    /// Removes the folder, unless it holds unsaved work.
    fn clean_up(&self) -> PlaceFuture<'_, CleanUp>;
}
