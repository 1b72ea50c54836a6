//! A local copy of each repository, so that a new thread needs only a short fetch and next to no disk space.
//!
//! Agents can write where mirrors are, so a mirror is only a cache. Its settings and hooks are dropped before each use,
//! and its branches are forced to the source's. A thread takes hard links to its objects, and so needs it no longer.

use std::fs::File;
use std::path::Path;

use super::bare::{BareCopy, Update, clone_bare};
use super::git::Git;
use super::tools::{self, path_argument};
use super::{Error, names};
use crate::process::Site;

/// A repository's mirror, which no other thread's host uses meanwhile.
pub struct Mirror<'a> {
    copy: BareCopy<'a>,
    _lock: File,
}

impl<'a> Mirror<'a> {
    /// Waits for the mirror. A site without a common folder has none.
    pub async fn lock(site: &'a Site, source: &str) -> Option<Self> {
        let common = site.common_folder()?;
        let name = names::mirror(source);
        match tools::lock(common.join(format!("{name}.lock"))).await {
            Ok(lock) => Some(Self { copy: BareCopy::new(Git::new(site), common.join(name)), _lock: lock }),
            Err(error) => {
                tracing::warn!(%error, "doing without a mirror, which can't be locked");
                None
            }
        }
    }

    /// The objects of its newest refs, as far as they can be read.
    pub async fn tips(&self) -> Vec<String> {
        if self.copy.exists() { self.copy.tips().await.unwrap_or_default() } else { Vec::new() }
    }

    /// Brings the mirror up to date, and makes a bare copy of it at `target`. A mirror that fails at this is removed.
    pub async fn copy_to(&self, update: &Update<'_>, target: &Path) -> Result<(), Error> {
        let site = self.copy.git.site();
        let mirror = &self.copy.path;
        let copying = async {
            let untrusted = ["config", "hooks", "commondir", "objects/info/alternates"];
            tools::remove(site, &untrusted.map(|name| mirror.join(name))).await?;
            tools::run(site, &["mkdir", "-p", "-m", "700", &path_argument(mirror)]).await?;
            self.copy.update(update).await?;
            clone_bare(site, mirror, target).await
        };
        let Err(error) = copying.await else { return Ok(()) };
        tools::remove(site, &[mirror.clone(), target.to_owned()]).await?;
        Err(error)
    }
}
