//! A thread's folder: its clone, attachments and diffs.
//!
//! A [`Workspace`] runs in the thread's host and goes through its [`Site`], so git runs as the agent does. The one part
//! that runs in the bot is the [`Relay`], which holds a forge's token.

mod bare;
mod clone;
mod credit;
mod diff;
mod git;
mod inspect;
mod lfs;
mod mirror;
mod names;
mod next_branch;
mod origin;
mod ownership;
mod parcel;
mod record;
mod relay;
mod remote;
mod start;
mod sync;
mod tools;
mod unsaved;
mod work;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use self::diff::FolderDiff;
use self::git::Git;
use self::inspect::{RepositoryAt, inspect};
pub use self::origin::Holdings;
use self::ownership::OwnMark;
pub use self::parcel::MAX_PUSH_BYTES;
use self::parcel::Parcel;
use self::record::{CloneRecord, Preparation};
pub use self::relay::{GitCredentials, PushTarget, Pushed, Relay};
pub use self::remote::check;
use self::start::starting_point;
pub use self::sync::{FETCH_TIMEOUT, OriginNews, SyncRequest, Synced};
pub use self::unsaved::Unsaved;
use crate::config::{Environment, Folder, GitConfig, Repository, Size};
use crate::process::{self, FileSource, Sink, Site};

/// The folder for attachments, inside a working folder. Git ignores it.
const BOT_FOLDER: &str = ".turnwatch";

/// Why work on a thread's folder failed. The text is fit to quote in a thread.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Site(#[from] process::Error),
    #[error(transparent)]
    File(#[from] io::Error),
    /// The command that `what` names did not succeed.
    #[error("{what} {ending}")]
    Failed { what: String, ending: process::ProgramExit },
    #[error("{what} took longer than {}{output}", humantime::format_duration(*limit))]
    TimedOut { what: String, limit: Duration, output: String },
    #[error("{0}")]
    Refused(String),
    #[error("the working folder holds no clone with a commit")]
    NoClone,
    #[error("the repository has no branch, tag or commit named {0}")]
    NoBase(String),
    #[error("the repository has no default branch, so `base` must name one")]
    NoDefaultBranch,
    #[error("there is no file {0} in the working folder")]
    NoFile(String),
    #[error("{path} is larger than the limit of {}", Size(*limit))]
    TooLarge { path: String, limit: u64 },
    #[error("the record of this thread's folder is damaged: {0}")]
    DamagedRecord(serde_json::Error),
}

impl Error {
    /// Says that `what` has run out of time at a site, and quotes its last output.
    pub fn timed_out(what: &str, limit: Duration, site: &Site) -> Self {
        let latest = site.latest_output();
        let output = if latest.is_empty() { latest } else { format!(". Its last output was:\n{latest}") };
        Self::TimedOut { what: what.to_owned(), limit, output }
    }
}

/// One thread's working folder, and what the bot does in it.
#[derive(Clone)]
pub struct Workspace {
    site: Site,
    folder: Folder,
    /// The name of the thread's site.
    thread: String,
    /// The name of the thread's first branch, if it gets a clone.
    first_branch: String,
}

/// What to add to a site's environment so that git can commit and push, and never waits at a prompt.
pub fn git_environment(git: &GitConfig, environment: &Environment) -> BTreeMap<String, String> {
    let fixed = [
        ("GIT_AUTHOR_NAME", git.name.as_str()),
        ("GIT_AUTHOR_EMAIL", &git.email),
        ("GIT_COMMITTER_NAME", &git.name),
        ("GIT_COMMITTER_EMAIL", &git.email),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_EDITOR", "true"),
    ];
    let mut variables = process::base_environment(environment, &git.pass_env);
    variables.retain(|name, _| git.pass_env.contains(name));
    variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    variables
}

impl Workspace {
    /// Makes the workspace of the site that `thread` names. Its first branch is `branch_prefix` and then that name.
    pub fn new(site: Site, folder: &Folder, branch_prefix: &str, thread: &str) -> Self {
        let first_branch = format!("{branch_prefix}{thread}");
        Self { site, folder: folder.clone(), thread: thread.to_owned(), first_branch }
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    /// The thread's branch, if it has a clone.
    pub fn branch(&self) -> Option<String> {
        Some(self.folder.repository()?.branch.name(&self.first_branch))
    }

    /// Makes the folder ready for an agent, and tells `progress` of each slow stage. A later call is cheap.
    ///
    /// Dropping the future ends the work, and the next call starts it afresh.
    pub async fn prepare(&self, progress: impl Fn(&str) + Send + Sync) -> Result<(), Error> {
        self.site.open().await?;
        match &self.folder {
            Folder::Scratch => Ok(()),
            Folder::Shared(_) => Box::pin(self.remember_start_commit()).await,
            Folder::Clone(repository) => Box::pin(self.ensure_clone(repository, &progress)).await,
        }
    }

    /// Saves a file from Slack where the agent may read it. `unique` tells it from others of the same name.
    pub async fn save_attachment(&self, unique: &str, name: &str, content: FileSource) -> Result<PathBuf, Error> {
        self.site.open().await?;
        let path = self.attachments().join(names::attachment(unique, name));
        self.site.write_inside(&Path::new(BOT_FOLDER).join(".gitignore"), b"*\n".to_vec().into()).await?;
        self.site.write_inside(&path, content).await?;
        Ok(self.site.folder().join(path))
    }

    /// Passes on a regular file inside the working folder, and gives its name. `path` may be relative to that folder.
    pub async fn fetch(&self, path: &str, sink: Sink<'_>, limit: u64) -> Result<String, Error> {
        self.site.open().await?;
        file_name_if_read(Path::new(path), self.site.read_inside(Path::new(path), sink, limit).await)
    }

    /// Like [`Workspace::fetch`], for what the agent calls an image, which it may keep outside the working folder.
    pub async fn fetch_picture(&self, path: &Path, sink: Sink<'_>, limit: u64) -> Result<String, Error> {
        self.site.open().await?;
        file_name_if_read(path, self.site.read_into(path, sink, limit).await)
    }

    /// Passes on the committed, uncommitted and untracked changes since the thread began, as a patch.
    ///
    /// Neither the files nor the index are altered.
    pub async fn diff(&self, patch: Sink<'_>, limit: u64) -> Result<FolderDiff, Error> {
        self.site.open().await?;
        let base = match self.preparation().await? {
            Some(Preparation::Cloning) => return Ok(FolderDiff::Unchanged),
            Some(Preparation::Ready(record)) => record.base,
            None => Some("HEAD".to_owned()),
        };
        let repository_at = if self.is_shared() { RepositoryAt::FolderOrAbove } else { RepositoryAt::Folder };
        let Some(git) = inspect(&self.site, self.site.folder(), repository_at).await? else {
            return Ok(FolderDiff::NoRepository);
        };
        let thread_link = self.thread_link();
        let committer = self.site.variable("GIT_COMMITTER_EMAIL").unwrap_or_default();
        let mark = OwnMark { committer, thread_link: thread_link.as_deref() };
        let start = Box::pin(starting_point(&git, base.as_deref(), &mark)).await?;
        Box::pin(diff::diff(git, start, patch, limit)).await
    }

    /// Looks for work that exists nowhere but in the thread's own files, before those are deleted.
    ///
    /// This also removes the thread's attachments from a shared folder.
    pub async fn find_unsaved(&self) -> Result<Option<Unsaved>, Error> {
        self.site.open().await?;
        if self.is_shared() {
            tools::remove(&self.site, &[self.attachments()]).await?;
            // The channel may have had another kind of folder when the thread began.
            return unsaved::in_plain_folder(&self.site, &self.site.own_folder()).await;
        }
        match self.preparation().await? {
            Some(Preparation::Cloning) if self.branch().is_some() => Ok(None),
            _ => unsaved::in_own_folder(&self.site).await,
        }
    }

    /// Remembers the commit that a shared repository was at when the thread began.
    async fn remember_start_commit(&self) -> Result<(), Error> {
        let has_no_repository = matches!(self.site.read(Path::new(".git"), 0).await, Ok(None));
        if has_no_repository || self.preparation().await?.is_some() {
            return Ok(());
        }
        // An agent can work where git is missing or refuses the folder. `diff` then says why.
        match Git::new(&self.site).resolve_commit("HEAD").await {
            Ok(base) => {
                self.save_preparation(&Preparation::Ready(CloneRecord { base, ..CloneRecord::default() })).await
            }
            Err(error) => {
                tracing::warn!(%error, "cannot read the shared folder's commit");
                Ok(())
            }
        }
    }

    fn is_shared(&self) -> bool {
        matches!(self.folder, Folder::Shared(_))
    }

    /// The folder of this thread's attachments, relative to the working folder.
    fn attachments(&self) -> PathBuf {
        Path::new(BOT_FOLDER).join(&self.thread)
    }

    fn repository(&self) -> Result<&Repository, Error> {
        self.folder.repository().ok_or(Error::NoClone)
    }

    fn state_file(&self, name: &str) -> PathBuf {
        self.site.state_folder().join(name)
    }

    /// Git for the repository at the top of the working folder, if there is one.
    async fn inspect_clone(&self) -> Result<Option<Git<'_>>, Error> {
        inspect(&self.site, self.site.folder(), RepositoryAt::Folder).await
    }

    /// The folder in which the clone keeps its large files.
    fn lfs_store(&self) -> PathBuf {
        self.site.folder().join(".git").join(lfs::STORE)
    }

    /// Makes an empty parcel. The caller holds [`Self::lock`].
    async fn new_parcel(&self) -> io::Result<Parcel> {
        Parcel::new(self.state_file("parcel")).await
    }

    /// Waits until no other host changes the thread's clone. A request that the bot has given up may still be at it.
    async fn lock(&self) -> Result<File, Error> {
        Ok(tools::lock(self.state_file("clone.lock")).await?)
    }
}

/// The name of the file that was read from `path`, or an error that names the path.
fn file_name_if_read(path: &Path, read: Result<bool, process::Error>) -> Result<String, Error> {
    let name = path.file_name().map_or("file".into(), |name| name.to_string_lossy());
    match read {
        Ok(true) => Ok(name.into_owned()),
        Ok(false) => Err(Error::NoFile(path.display().to_string())),
        Err(process::Error::TooLarge(limit)) => Err(Error::TooLarge { path: path.display().to_string(), limit }),
        Err(error) => Err(error.into()),
    }
}
