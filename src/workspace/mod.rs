//! A thread's folder: its clone, attachments and diffs.
//!
//! Everything goes through the thread's [`Site`], so git runs as the agent does and the folder may be anywhere.
//! Each method opens the site. Only [`Workspace::clean_up`] closes it.

mod changes;
mod clone;
mod git;
mod mirror;
mod names;
mod remote;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use changes::{FolderDiff, Unsaved};
pub use mirror::Mirrors;
pub use remote::check;

use crate::config::{self, Environment, Folder, Size};
use crate::process::{self, FileSource, Sink, Site};

/// The bot's corner of a working folder. Git ignores it.
const OURS: &str = ".turnwatch";
const RECORD: &str = "workspace.json";
const RECORD_BYTES: u64 = 64 << 10;

/// Its text is fit to quote in a thread.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Site(#[from] process::Error),
    #[error("{what} {ending}")]
    Failed { what: String, ending: process::ProgramExit },
    #[error("the repository has no branch, tag or commit named {0}")]
    NoBase(String),
    #[error("the repository has no default branch, so `base` must name one")]
    NoDefaultBranch,
    #[error("there is no file {0} in the working folder")]
    NoFile(String),
    #[error("{path} is larger than the limit of {}", Size(*limit))]
    TooLarge { path: String, limit: u64 },
    #[error("the record of this thread's folder is damaged: {0}")]
    Record(#[from] serde_json::Error),
}

#[derive(Debug, PartialEq, Eq)]
pub enum CleanUp {
    Removed,
    Kept(Unsaved),
}

/// How far the folder has been prepared. It is kept in the state folder.
#[derive(Serialize, Deserialize)]
enum Record {
    /// No agent has worked in the folder yet, so what it holds may be thrown away.
    Cloning,
    /// `base` is the revision that the thread's changes are measured from.
    Ready { base: Option<String> },
}

#[derive(Clone)]
pub struct Workspace {
    site: Site,
    folder: Folder,
    thread: String,
    branch: String,
    mirrors: Mirrors,
}

/// What to add to a site's environment so that git can commit and push, and never waits at a prompt.
pub fn git_environment(git: &config::GitConfig, environment: &Environment) -> BTreeMap<String, String> {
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
    /// `thread` is the name in the site's plan. All of a bot's workspaces share one `mirrors`.
    pub fn new(site: Site, folder: &Folder, git: &config::GitConfig, thread: &str, mirrors: &Mirrors) -> Self {
        let branch = format!("{}{thread}", git.branch_prefix);
        Self { site, folder: folder.clone(), thread: thread.to_owned(), branch, mirrors: mirrors.clone() }
    }

    /// The thread's own branch, if it has a clone.
    pub fn branch(&self) -> Option<&str> {
        matches!(self.folder, Folder::Clone(_)).then_some(&self.branch)
    }

    /// Makes the folder ready for an agent, naming each slow step to `progress`. It is cheap once that is done.
    ///
    /// Dropping the future ends the work, and the next call starts it afresh.
    pub async fn prepare(&self, progress: impl Fn(&str) + Send + Sync) -> Result<(), Error> {
        self.site.open().await?;
        match &self.folder {
            Folder::Scratch => Ok(()),
            Folder::Shared(_) => Box::pin(self.note_start()).await,
            Folder::Clone(repository) => Box::pin(self.ensure_clone(repository, &progress)).await,
        }
    }

    /// Saves a file from Slack where the agent may read it. `unique` tells it from others of the same name.
    pub async fn attach(&self, unique: &str, name: &str, content: FileSource) -> Result<PathBuf, Error> {
        self.site.open().await?;
        let path = self.attachments().join(names::attachment(unique, name));
        self.site.write_inside(&Path::new(OURS).join(".gitignore"), b"*\n".to_vec().into()).await?;
        self.site.write_inside(&path, content).await?;
        Ok(self.site.folder().join(path))
    }

    /// Passes on a regular file inside the working folder, and gives its name. `path` may be relative to that folder.
    pub async fn fetch(&self, path: &str, sink: Sink<'_>, limit: u64) -> Result<String, Error> {
        self.site.open().await?;
        named(Path::new(path), self.site.read_inside(Path::new(path), sink, limit).await)
    }

    /// The same for what the agent calls an image, which it may keep outside the working folder.
    pub async fn fetch_picture(&self, path: &Path, sink: Sink<'_>, limit: u64) -> Result<String, Error> {
        self.site.open().await?;
        named(path, self.site.read_into(path, sink, limit).await)
    }

    /// The committed, uncommitted and untracked changes since the thread's base. It alters neither files nor index.
    pub async fn diff(&self, patch: Sink<'_>, limit: u64) -> Result<FolderDiff, Error> {
        self.site.open().await?;
        let base = match self.record().await? {
            Some(Record::Cloning) => return Ok(FolderDiff::Unchanged),
            Some(Record::Ready { base }) => base,
            None => Some("HEAD".to_owned()),
        };
        Box::pin(changes::diff(&self.site.beside_the_agent(), self.is_shared(), base.as_deref(), patch, limit)).await
    }

    /// Closes the site, and deletes the thread's files unless they hold work that exists nowhere else.
    ///
    /// A shared folder loses only this thread's attachments.
    pub async fn clean_up(&self) -> Result<CleanUp, Error> {
        let unsaved = Box::pin(self.release()).await;
        if let Ok(None) = unsaved {
            self.site.erase().await?;
        } else {
            self.site.close().await?;
        }
        Ok(unsaved?.map_or(CleanUp::Removed, CleanUp::Kept))
    }

    async fn release(&self) -> Result<Option<Unsaved>, Error> {
        self.site.open().await?;
        if self.is_shared() {
            git::remove(&self.site, &[self.attachments()]).await?;
            // The channel may have had another kind of folder when the thread began.
            return Ok((!git::is_empty(&self.site, &self.site.own_folder()).await?).then_some(Unsaved::Files));
        }
        match self.record().await? {
            Some(Record::Cloning) if self.branch().is_some() => Ok(None),
            _ => changes::unsaved(&self.site).await,
        }
    }

    /// Remembers the commit that a shared repository was at when the thread began.
    async fn note_start(&self) -> Result<(), Error> {
        let is_plain = matches!(self.site.read(Path::new(".git"), 0).await, Ok(None));
        if is_plain || self.record().await?.is_some() {
            return Ok(());
        }
        // An agent can work where git is missing or refuses the folder. `diff` then says why.
        match git::Git::new(&self.site).commit("HEAD").await {
            Ok(base) => self.save(&Record::Ready { base }).await,
            Err(error) => {
                tracing::warn!(%error, "cannot read the shared folder's commit");
                Ok(())
            }
        }
    }

    fn is_shared(&self) -> bool {
        matches!(self.folder, Folder::Shared(_))
    }

    fn attachments(&self) -> PathBuf {
        Path::new(OURS).join(&self.thread)
    }

    async fn record(&self) -> Result<Option<Record>, Error> {
        let bytes = self.site.read(&self.site.state_folder().join(RECORD), RECORD_BYTES).await?;
        Ok(bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
    }

    async fn save(&self, record: &Record) -> Result<(), Error> {
        Ok(self.site.write(&self.site.state_folder().join(RECORD), serde_json::to_vec(record)?).await?)
    }
}

/// The name of the file that was read from `path`, or an error that names the path.
fn named(path: &Path, read: Result<bool, process::Error>) -> Result<String, Error> {
    let name = path.file_name().map_or("file".into(), |name| name.to_string_lossy());
    match read {
        Ok(true) => Ok(name.into_owned()),
        Ok(false) => Err(Error::NoFile(path.display().to_string())),
        Err(process::Error::TooLarge(limit)) => Err(Error::TooLarge { path: path.display().to_string(), limit }),
        Err(error) => Err(error.into()),
    }
}
