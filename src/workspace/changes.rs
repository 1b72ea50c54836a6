//! Looks at what an agent has done to a repository, without running anything that it may have configured there.

use std::fmt;
use std::path::Path;

use super::git::{self, Git, text};
use super::{Error, OURS};
use crate::process::{self, Sink, Site};

/// Where a fresh clone notes the source's tags, to tell them from any that the agent makes.
pub const CLONED_TAGS: &str = "refs/cloned-tags";

#[derive(Debug, PartialEq, Eq)]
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
#[derive(Debug, PartialEq, Eq)]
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

/// Git for the repository at `folder`, if there is one. Only a shared folder may lie deeper in its repository.
///
/// An agent's own sandbox may let it write to `.git`, and a command that git took from there would run outside it.
async fn inspect<'a>(site: &'a Site, folder: &Path, shared: bool) -> Result<Option<Git<'a>>, Error> {
    let git = Git::new(site).inside(folder).with("LC_ALL", "C").with("GIT_OPTIONAL_LOCKS", "0");
    let mut git = git.with("GIT_ALLOW_PROTOCOL", "none");
    if !shared {
        git = git.with("GIT_DIR", ".git").with("GIT_WORK_TREE", ".");
    }
    match git.run(&["rev-parse", "--git-dir"]).await {
        Err(Error::Failed { ending, .. }) if ending.stderr.contains("not a git repository") => return Ok(None),
        found => found?,
    };
    let filters = git.ask(&["config", "--show-scope", "--name-only", "--get-regexp", r"^filter\."]).await?;
    for (scope, key) in filters.iter().flat_map(|filters| filters.lines()).filter_map(|line| line.split_once('\t')) {
        if matches!(scope, "local" | "worktree") {
            git = git.setting(key, "");
        }
    }
    Ok(Some(git))
}

pub async fn diff(
    site: &Site,
    shared: bool,
    base: Option<&str>,
    patch: Sink<'_>,
    limit: u64,
) -> Result<FolderDiff, Error> {
    let Some(git) = inspect(site, site.folder(), shared).await? else { return Ok(FolderDiff::NoRepository) };
    let start = starting_point(&git, base).await?;

    // Untracked files show in a diff once an index lists them, so they are added to a copy of the agent's.
    let scratch = site.state_folder().join(format!("diff-{:016x}", fastrand::u64(..)));
    let diff = diff_with_untracked(site, git, &scratch, &start, patch, limit).await;
    git::remove(site, &[scratch]).await?;
    diff
}

/// Where the thread's history leaves its base, so that the base's later commits don't count as the thread's.
async fn starting_point(git: &Git<'_>, base: Option<&str>) -> Result<String, Error> {
    let (Some(base), Some(head)) = (base, git.commit("HEAD").await?) else {
        return git.run(&["hash-object", "-t", "tree", "/dev/null"]).await;
    };
    let Some(base) = git.commit(base).await? else { return Ok(head) };
    Ok(git.ask(&["merge-base", &base, &head]).await?.unwrap_or(base))
}

async fn diff_with_untracked(
    site: &Site,
    git: Git<'_>,
    scratch: &Path,
    start: &str,
    patch: Sink<'_>,
    limit: u64,
) -> Result<FolderDiff, Error> {
    let (list, index) = (scratch.join("untracked"), text(&scratch.join("index")));
    let untracked = git.bytes(&["ls-files", "-z", "--others", "--exclude-standard"], git::OUTPUT_BYTES).await?;
    site.write(&list, untracked).await?;
    let original = git.run(&["rev-parse", "--git-path", "index"]).await?;
    git::tool(site, &["sh", "-c", r#"[ ! -e "$0" ] || cp -p "$0" "$1""#, &original, &index]).await?;

    let git = git.with("GIT_INDEX_FILE", &index).with("GIT_LITERAL_PATHSPECS", "1").setting("core.quotePath", "false");
    let from_list = format!("--pathspec-from-file={}", text(&list));
    // Status 1 means that it skipped a nested repository with no commit, which no diff can show.
    git.ask(&["add", "--intent-to-add", "--ignore-errors", "--pathspec-file-nul", &from_list]).await?;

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
    let found = git::tool(site, &["find", ".", "-name", ".git", "-prune", "-print0"]).await?;
    let folders: Vec<_> = found.split('\0').filter_map(|path| path.strip_suffix("/.git")).collect();
    if !folders.contains(&".") {
        return Ok((!git::is_empty(site, site.folder()).await?).then_some(Unsaved::Files));
    }
    for folder in folders {
        let unsaved = match inspect(site, &site.folder().join(folder), false).await? {
            Some(git) => unsaved_in(&git).await?,
            None => Some(Unsaved::Files),
        };
        if unsaved.is_some() {
            return Ok(unsaved);
        }
    }
    Ok(None)
}

async fn unsaved_in(git: &Git<'_>) -> Result<Option<Unsaved>, Error> {
    let (theirs, cloned_tags) = (format!(":!{OURS}"), format!("--glob={CLONED_TAGS}"));
    let status = ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty", "--", &theirs];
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
