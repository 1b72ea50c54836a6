//! Git for a repository that an agent has worked in, set up to run no command that the repository names.
//!
//! An agent's own sandbox may let it write to `.git`, and a command that git took from there would run outside it.

use std::path::Path;

use super::Error;
use super::git::Git;
use crate::process::Site;

/// The settings whose names an agent can choose, and whose values are commands.
const COMMAND_KEYS: &str = r"^(filter\.|lfs\.(extension|customtransfer)\.|merge\..*\.driver$)";
/// The settings that would make a command run another program, or go into a submodule.
const FIXED: [(&str, &str); 7] = [
    ("commit.gpgSign", "false"),
    ("core.alternateRefsCommand", "true"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("rebase.updateRefs", "false"),
    ("submodule.recurse", "false"),
    ("diff.ignoreSubmodules", "dirty"),
];
/// How many of a repository's submodules are looked into, and how deep they may lie.
const MAX_SUBMODULES: usize = 500;
const MAX_DEPTH: usize = 8;

/// Where the top of a folder's repository may be.
#[derive(Clone, Copy, PartialEq)]
pub enum RepositoryAt {
    Folder,
    /// Only a shared folder may lie deeper in its repository.
    FolderOrAbove,
}

/// A submodule that is checked out.
pub struct Submodule<'a> {
    /// Its path from the folder of the repository around it.
    pub path: String,
    /// The commit that that repository gives it.
    pub commit: String,
    pub git: Git<'a>,
}

/// Gives git for the repository of `folder`, if there is one.
pub async fn inspect<'a>(site: &'a Site, folder: &Path, repository_at: RepositoryAt) -> Result<Option<Git<'a>>, Error> {
    let git = Git::new(site).in_folder(folder).env("LC_ALL", "C").env("GIT_OPTIONAL_LOCKS", "0");
    let mut git = git.env("GIT_ALLOW_PROTOCOL", "none").env("GIT_LFS_SKIP_SMUDGE", "1");
    if repository_at == RepositoryAt::Folder {
        git = git.env("GIT_DIR", ".git").env("GIT_WORK_TREE", ".");
    }
    match git.run(&["rev-parse", "--git-dir"]).await {
        Err(Error::Failed { ending, .. }) if ending.stderr.contains("not a git repository") => return Ok(None),
        found => found?,
    };
    let keys = git.try_run(&["config", "--show-scope", "--name-only", "--get-regexp", COMMAND_KEYS]).await?;
    for (scope, key) in keys.iter().flat_map(|keys| keys.lines()).filter_map(|line| line.split_once('\t')) {
        if matches!(scope, "local" | "worktree") {
            git = git.config(key, harmless_value(key));
        }
    }
    Ok(Some(FIXED.into_iter().fold(git, |git, (key, value)| git.config(key, value))))
}

/// What stands in for one of the repository's own commands.
fn harmless_value(key: &str) -> &'static str {
    match key {
        // Without its filter, every large file would look changed.
        "filter.lfs.process" => "git-lfs filter-process",
        "filter.lfs.clean" => "git-lfs clean -- %f",
        // An empty driver would succeed, and drop one side's changes.
        _ if key.starts_with("merge.") => "false",
        _ => "",
    }
}

/// The submodules that a tree has in git's folder, and that are checked out. `depth` counts the repositories around it.
pub async fn submodules<'a>(git: &Git<'a>, tree: &str, depth: usize) -> Result<Vec<Submodule<'a>>, Error> {
    let mut found = Vec::new();
    if depth >= MAX_DEPTH || !git.folder().ancestors().any(|folder| folder.join(".gitmodules").exists()) {
        return Ok(found);
    }
    // Without its files, even a huge tree is a short list.
    let entries = git.run(&["ls-tree", "-r", "-d", "-z", tree]).await?;
    let links = entries.split('\0').filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t'));
    for (commit, path) in links.take(MAX_SUBMODULES) {
        let folder = git.folder().join(path);
        if folder.join(".git").exists()
            && let Some(inner) = inspect(git.site(), &folder, RepositoryAt::Folder).await?
        {
            found.push(Submodule { path: path.to_owned(), commit: commit.to_owned(), git: inner });
        }
    }
    Ok(found)
}
