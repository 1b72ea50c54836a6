//! A local copy of each repository, so that a thread's clone needs only a short fetch.
//!
//! Agents can write where mirrors are, so a mirror is only a cache. Its settings and hooks are dropped before each
//! use, its branches are forced to the source's, and a clone takes copies of its objects.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::git::{self, Git, text};
use super::remote::{Base, upload_pack};
use super::{Error, names};
use crate::process::{KeyedMutex, Site};

/// Lets one thread at a time use each mirror.
#[derive(Clone, Default)]
pub struct Mirrors(Arc<KeyedMutex<PathBuf>>);

impl Mirrors {
    /// Clones `source` as it is now into `target`, with no checkout.
    pub(super) async fn fetch_into(&self, site: &Site, source: &str, base: &Base, target: &Path) -> Result<(), Error> {
        if let Some(common) = site.common_folder() {
            let mirror = common.join(names::mirror(source));
            let _turn = self.0.lock(mirror.clone()).await;
            match through_mirror(site, &mirror, source, base, target).await {
                Ok(()) => return Ok(()),
                Err(error) => tracing::warn!(%error, "dropping a mirror that could not be used"),
            }
            git::remove(site, &[mirror, target.to_owned()]).await?;
        }
        // A direct copy of the files is refused if they are someone else's.
        copy(site, &[&["--no-local"], upload_pack(source)].concat(), source, target).await
    }
}

async fn through_mirror(site: &Site, mirror: &Path, source: &str, base: &Base, target: &Path) -> Result<(), Error> {
    let planted = ["config", "hooks", "commondir", "objects/info/alternates"];
    git::remove(site, &planted.map(|name| mirror.join(name))).await?;
    git::tool(site, &["mkdir", "-p", "-m", "700", &text(mirror)]).await?;
    Git::new(site).run(&["init", "--quiet", "--bare", "--template=", &text(mirror)]).await?;

    // Packing in the background would be cut short when the fetch ends.
    let git = Git::new(site).with("GIT_DIR", &text(mirror)).setting("gc.autoDetach", "false");
    let git = git.setting("maintenance.autoDetach", "false");
    let (branches, tags) = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*");
    let fetch = ["fetch", "--quiet", "--prune", "--update-shallow", "--no-write-fetch-head"];
    git.run(&[&fetch[..], upload_pack(source), &["--", source, branches, tags]].concat()).await?;
    if let Base::Branch(name) = base {
        git.run(&["symbolic-ref", "HEAD", &format!("refs/heads/{name}")]).await?;
    }
    copy(site, &["--no-hardlinks"], &text(mirror), target).await?;
    Git::new(site).inside(target).run(&["remote", "set-url", "--", "origin", source]).await.map(drop)
}

async fn copy(site: &Site, options: &[&str], source: &str, target: &Path) -> Result<(), Error> {
    let clone = ["clone", "--quiet", "--no-checkout", "--origin=origin"];
    Git::new(site).run(&[&clone[..], options, &["--", source, &text(target)]].concat()).await.map(drop)
}
