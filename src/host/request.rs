//! Work on a thread's folder, and `doctor`'s checks. Each is one request to a short-lived host.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use rustix::fs::Access;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::spec::ThreadSpec;
use crate::config::{GitIdentity, Repository};
use crate::harness;
use crate::process::{FileSource, Sink, Site, last_message};
use crate::workspace::{self, OriginNews, SyncRequest};

/// One thing to do where the agent runs. Its content is on stdin or stdout, and its reply comes last on stderr.
#[derive(Serialize, Deserialize)]
pub enum FolderRequest {
    /// Save the rest of stdin as a file for the agent.
    SaveAttachment {
        unique: String,
        name: String,
    },
    Fetch {
        path: String,
        limit: u64,
    },
    FetchPicture {
        path: PathBuf,
        limit: u64,
    },
    Diff {
        limit: u64,
    },
    FindUnsaved,
    /// Empty the thread's own folder, unless it holds unsaved work.
    Clear,
    /// Make this person the author of the agent's commits, or else the bot.
    Credit(Option<GitIdentity>),
    ListHoldings,
    /// Take the parcel on stdin, for the first clone.
    Receive,
    Sync(SyncRequest),
    FindLocalWork,
    /// Write a parcel of the clone's new commits.
    Pack,
    /// Only make the folders.
    Open,
    CheckAgent,
    /// Say which of these files the agent's user can read.
    FindReadable(Vec<PathBuf>),
    /// Say whether that user can write to the working folder.
    CheckWritable,
    CheckRepository(Repository),
}

impl FolderRequest {
    /// Whether the rest of stdin belongs to it.
    pub fn has_content(&self) -> bool {
        matches!(
            self,
            Self::SaveAttachment { .. } | Self::Receive | Self::Sync(SyncRequest { news: OriginNews::Parcel, .. })
        )
    }
}

/// Why a repository can't be worked on, in words.
#[derive(Debug, Serialize, Deserialize)]
pub enum RepositoryProblem {
    /// It lacks what threads are to start from.
    NoBase(String),
    Unreachable(String),
}

/// Serves the request, and writes the reply.
pub async fn serve(thread: &ThreadSpec, request: FolderRequest) -> io::Result<()> {
    let site = thread.site()?;
    let mut stdout = tokio::io::stdout();
    let reply = match site.open().await {
        Ok(()) => answer(thread, &site, request, &mut stdout).await?,
        Err(error) => reply(Err::<(), _>(error))?,
    };
    stdout.flush().await?;
    io::stderr().write_all(&reply)
}

async fn answer(thread: &ThreadSpec, site: &Site, request: FolderRequest, sink: Sink<'_>) -> io::Result<Vec<u8>> {
    let workspace = thread.workspace(site);
    let stdin = || io::stdin().as_fd().try_clone_to_owned().map(File::from);
    let has_content = request.has_content();
    match request {
        FolderRequest::SaveAttachment { unique, name } => {
            reply(workspace.save_attachment(&unique, &name, FileSource::File(stdin()?)).await)
        }
        FolderRequest::Fetch { path, limit } => reply(workspace.fetch(&path, sink, limit).await),
        FolderRequest::FetchPicture { path, limit } => reply(workspace.fetch_picture(&path, sink, limit).await),
        FolderRequest::Diff { limit } => reply(workspace.diff(sink, limit).await),
        FolderRequest::FindUnsaved => reply(workspace.find_unsaved().await),
        FolderRequest::Clear => reply(workspace.clear().await),
        FolderRequest::Credit(author) => reply(workspace.credit(author.as_ref()).await),
        FolderRequest::ListHoldings => reply(workspace.holdings().await),
        FolderRequest::Receive => reply(workspace.receive(stdin()?).await),
        FolderRequest::Sync(request) => reply(workspace.sync(request, has_content.then(stdin).transpose()?).await),
        FolderRequest::FindLocalWork => reply(workspace.local_work().await),
        FolderRequest::Pack => match workspace.pack().await {
            Ok(parcel) => reply(tokio::io::copy(&mut tokio::fs::File::from_std(parcel), sink).await.map(drop)),
            Err(error) => reply(Err::<(), _>(error)),
        },
        FolderRequest::Open => success(()),
        FolderRequest::CheckAgent => success(harness::for_agent(&thread.agent.config()).check_up(site.clone()).await),
        FolderRequest::FindReadable(mut files) => {
            files.retain(|file| rustix::fs::access(file, Access::READ_OK).is_ok());
            success(files)
        }
        FolderRequest::CheckWritable => success(rustix::fs::access(site.folder(), Access::WRITE_OK).is_ok()),
        FolderRequest::CheckRepository(repository) => {
            success(workspace::check(site, &repository).await.map_err(|error| match error {
                workspace::Error::NoBase(_) | workspace::Error::NoDefaultBranch => {
                    RepositoryProblem::NoBase(error.to_string())
                }
                _ => RepositoryProblem::Unreachable(error.to_string()),
            }))
        }
    }
}

fn reply(outcome: Result<impl Serialize, impl ToString>) -> io::Result<Vec<u8>> {
    last_message(&outcome.map_err(|error| error.to_string()))
}

fn success(value: impl Serialize) -> io::Result<Vec<u8>> {
    last_message(&Ok::<_, String>(value))
}
