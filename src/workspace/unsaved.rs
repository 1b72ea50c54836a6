//! Finds the work that exists only in a thread's folder.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::git::Git;
use super::inspect::{RepositoryAt, inspect};
use super::origin::PUBLISHED;
use super::{Error, tools};
use crate::process::Site;

/// Lists what is uncommitted, each path after two letters and a space, and before a NUL.
pub const STATUS: [&str; 8] = [
    "status",
    "--porcelain",
    "-z",
    "--no-renames",
    "--untracked-files=normal",
    "--ignore-submodules=dirty",
    "--",
    ":!.turnwatch",
];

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

/// Checks every repository in the thread's own folder, since an agent may clone into an ignored place.
pub async fn in_own_folder(site: &Site) -> Result<Option<Unsaved>, Error> {
    let found = tools::run(site, &["find", ".", "-name", ".git", "-prune", "-print0"]).await?;
    let folders: Vec<_> = found.split('\0').filter_map(|path| path.strip_suffix("/.git")).collect();
    if !folders.contains(&".") {
        return in_plain_folder(site, site.folder()).await;
    }
    for folder in folders {
        let unsaved = match inspect(site, &site.folder().join(folder), RepositoryAt::Folder).await? {
            Some(git) => in_repository(&git).await?,
            None => Some(Unsaved::Files),
        };
        if unsaved.is_some() {
            return Ok(unsaved);
        }
    }
    Ok(None)
}

/// Checks a folder that is no repository, where any file is unsaved.
pub async fn in_plain_folder(site: &Site, folder: &Path) -> Result<Option<Unsaved>, Error> {
    Ok(if tools::is_empty(site, folder).await? { None } else { Some(Unsaved::Files) })
}

/// Checks one repository, without its submodules.
pub async fn in_repository(git: &Git<'_>) -> Result<Option<Unsaved>, Error> {
    for (command, unsaved) in [
        (&STATUS[..], Unsaved::Uncommitted),
        (&["for-each-ref", "refs/stash"], Unsaved::Stashed),
        (&[&["rev-list", "--max-count=1", "--all", "--not"][..], &PUBLISHED].concat(), Unsaved::Unpushed),
    ] {
        if !git.run(command).await?.is_empty() {
            return Ok(Some(unsaved));
        }
    }
    Ok(None)
}
