//! Looks at what an agent has done to a repository, without running anything that it may have configured there.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::git::Git;
use super::tools::{self, path_argument};
use super::{BOT_FOLDER, Error};
use crate::process::{self, Sink, Site};

/// Where a fresh clone notes the source's tags, to tell them from any that the agent makes.
pub const CLONED_TAGS: &str = "refs/cloned-tags";

/// What a diff of a thread's folder found.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FolderDiff {
    NoRepository,
    Unchanged,
    /// `summary` is like "2 files changed, 3 insertions(+)". The whole patch has been passed on.
    Changed {
        summary: String,
    },
    /// The patch is over the limit, and only a part of it has been passed on.
    TooLarge {
        summary: String,
    },
}

/// Work that exists only in a thread's folder.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unsaved {
    Files,
    Uncommitted,
    Stashed,
    Unpushed,
}

impl fmt::Display for Unsaved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Files => "it has files that are in no repository",
            Self::Uncommitted => "it has uncommitted changes",
            Self::Stashed => "it has stashed changes",
            Self::Unpushed => "it has commits that are not pushed",
        })
    }
}

/// Where the top of a folder's repository may be.
#[derive(Clone, Copy, PartialEq)]
pub enum RepositoryAt {
    Folder,
    /// Only a shared folder may lie deeper in its repository.
    FolderOrAbove,
}

/// Git for the repository of `folder`, if there is one, set up to run no command that the repository names.
///
/// An agent's own sandbox may let it write to `.git`, and a command that git took from there would run outside it.
async fn inspect<'a>(site: &'a Site, folder: &Path, repository_at: RepositoryAt) -> Result<Option<Git<'a>>, Error> {
    let git = Git::new(site).in_folder(folder).env("LC_ALL", "C").env("GIT_OPTIONAL_LOCKS", "0");
    let mut git = git.env("GIT_ALLOW_PROTOCOL", "none");
    if repository_at == RepositoryAt::Folder {
        git = git.env("GIT_DIR", ".git").env("GIT_WORK_TREE", ".");
    }
    match git.run(&["rev-parse", "--git-dir"]).await {
        Err(Error::Failed { ending, .. }) if ending.stderr.contains("not a git repository") => return Ok(None),
        found => found?,
    };
    let filters = git.try_run(&["config", "--show-scope", "--name-only", "--get-regexp", r"^filter\."]).await?;
    for (scope, key) in filters.iter().flat_map(|filters| filters.lines()).filter_map(|line| line.split_once('\t')) {
        if matches!(scope, "local" | "worktree") {
            git = git.config(key, "");
        }
    }
    Ok(Some(git))
}

/// Passes on the changes in the working folder since `base`, up to `limit` bytes.
pub async fn diff(
    site: &Site,
    repository_at: RepositoryAt,
    base: Option<&str>,
    patch: Sink<'_>,
    limit: u64,
) -> Result<FolderDiff, Error> {
    let Some(git) = inspect(site, site.folder(), repository_at).await? else { return Ok(FolderDiff::NoRepository) };
    let start = starting_point(&git, base).await?;

    // Untracked files show in a diff once an index lists them, so they are added to a copy of the agent's.
    let scratch = site.state_folder().join(format!("diff-{:016x}", fastrand::u64(..)));
    let diff = diff_with_untracked(site, git, &scratch, &start, patch, limit).await;
    tools::remove(site, &[scratch]).await?;
    diff
}

/// Where the thread's history leaves its base, so that the base's later commits don't count as the thread's.
async fn starting_point(git: &Git<'_>, base: Option<&str>) -> Result<String, Error> {
    let (Some(base), Some(head)) = (base, git.resolve_commit("HEAD").await?) else {
        // With no commit to start from, everything is new since the empty tree.
        return git.run(&["hash-object", "-t", "tree", "/dev/null"]).await;
    };
    let Some(base) = git.resolve_commit(base).await? else { return Ok(head) };
    Ok(git.try_run(&["merge-base", &base, &head]).await?.unwrap_or(base))
}

/// Does the work of [`diff`], with its temporary files in the folder `scratch`.
async fn diff_with_untracked(
    site: &Site,
    git: Git<'_>,
    scratch: &Path,
    start: &str,
    patch: Sink<'_>,
    limit: u64,
) -> Result<FolderDiff, Error> {
    let list = scratch.join("untracked");
    let index = path_argument(&scratch.join("index"));
    let untracked = git.run_for_bytes(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
    site.write(&list, untracked).await?;
    let original = git.run(&["rev-parse", "--git-path", "index"]).await?;
    tools::run(site, &["sh", "-c", r#"[ ! -e "$0" ] || cp -p "$0" "$1""#, &original, &index]).await?;

    let git = git.env("GIT_INDEX_FILE", &index).env("GIT_LITERAL_PATHSPECS", "1").config("core.quotePath", "false");
    let from_list = format!("--pathspec-from-file={}", path_argument(&list));
    // Status 1 means that it skipped a nested repository with no commit, which no diff can show.
    git.try_run(&["add", "--intent-to-add", "--ignore-errors", "--pathspec-file-nul", &from_list]).await?;

    let plain =
        ["diff", "--no-color", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "--submodule=short"];
    let command = |format| [&plain[..], &[format, start, "--", "."]].concat();
    let summary = git.run(&command("--shortstat")).await?.trim().to_owned();
    if summary.is_empty() {
        return Ok(FolderDiff::Unchanged);
    }
    match git.run_into(&command("--patch"), patch, limit).await {
        Err(Error::Site(process::Error::TooLarge(_))) => Ok(FolderDiff::TooLarge { summary }),
        outcome => outcome.map(|()| FolderDiff::Changed { summary }),
    }
}

/// Checks every repository in the thread's own folder, since an agent may clone into an ignored place.
pub async fn unsaved(site: &Site) -> Result<Option<Unsaved>, Error> {
    let found = tools::run(site, &["find", ".", "-name", ".git", "-prune", "-print0"]).await?;
    let folders: Vec<_> = found.split('\0').filter_map(|path| path.strip_suffix("/.git")).collect();
    if !folders.contains(&".") {
        return unsaved_files(site, site.folder()).await;
    }
    for folder in folders {
        let unsaved = match inspect(site, &site.folder().join(folder), RepositoryAt::Folder).await? {
            Some(git) => unsaved_in(&git).await?,
            None => Some(Unsaved::Files),
        };
        if unsaved.is_some() {
            return Ok(unsaved);
        }
    }
    Ok(None)
}

/// Checks a folder that is no repository, where any file is unsaved.
pub async fn unsaved_files(site: &Site, folder: &Path) -> Result<Option<Unsaved>, Error> {
    Ok(if tools::is_empty(site, folder).await? { None } else { Some(Unsaved::Files) })
}

/// Checks one repository.
async fn unsaved_in(git: &Git<'_>) -> Result<Option<Unsaved>, Error> {
    let no_attachments = format!(":!{BOT_FOLDER}");
    let cloned_tags = format!("--glob={CLONED_TAGS}");
    let status =
        ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty", "--", &no_attachments];
    for (command, unsaved) in [
        (&status[..], Unsaved::Uncommitted),
        (&["for-each-ref", "refs/stash"], Unsaved::Stashed),
        (&["rev-list", "--max-count=1", "--all", "--not", "--remotes", &cloned_tags], Unsaved::Unpushed),
    ] {
        if !git.run(command).await?.is_empty() {
            return Ok(Some(unsaved));
        }
    }
    Ok(None)
}
