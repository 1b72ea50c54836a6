//! A local copy of each repository, so that a thread's clone needs only a short fetch.
//!
//! Agents can write where mirrors are, so a mirror is only a cache. Its settings and hooks are dropped before each
//! use, its branches are forced to the source's, and a clone takes copies of its objects.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::git::Git;
use super::remote::{Base, upload_pack};
use super::tools::{self, path_argument};
use super::{Error, names};
use crate::offload::Offload;
use crate::process::Site;

/// Clones `source` as it is now into `target`, with no checkout.
pub(super) async fn fetch_into(site: &Site, source: &str, base: &Base, target: &Path) -> Result<(), Error> {
    if let Some(common) = site.common_folder() {
        let name = names::mirror(source);
        let mirror = common.join(&name);
        match lock(common, &name).await {
            Ok(_lock) => {
                match through_mirror(site, &mirror, source, base, target).await {
                    Ok(()) => return Ok(()),
                    Err(error) => tracing::warn!(%error, "dropping a mirror that could not be used"),
                }
                tools::remove(site, &[mirror, target.to_owned()]).await?;
            }
            Err(error) => tracing::warn!(%error, "cloning without a mirror, which could not be locked"),
        }
    }
    // A direct copy of the files is refused if they are someone else's.
    clone_without_checkout(site, &[&["--no-local"], upload_pack(source)].concat(), source, target).await
}

/// Waits until no other thread's host uses the mirror of that name. Dropping the file lets the next one in.
async fn lock(common: &Path, mirror: &str) -> io::Result<File> {
    let common = common.to_owned();
    let path = common.join(format!("{mirror}.lock"));
    let lock = move || {
        DirBuilder::new().recursive(true).mode(0o700).create(common)?;
        let file = File::options().create(true).append(true).open(path)?;
        file.lock()?;
        Ok(file)
    };
    Offload::Threads.io(lock).await
}

/// Brings the mirror up to date, and clones from it.
async fn through_mirror(site: &Site, mirror: &Path, source: &str, base: &Base, target: &Path) -> Result<(), Error> {
    let untrusted = ["config", "hooks", "commondir", "objects/info/alternates"];
    tools::remove(site, &untrusted.map(|name| mirror.join(name))).await?;
    tools::run(site, &["mkdir", "-p", "-m", "700", &path_argument(mirror)]).await?;
    Git::new(site).run(&["init", "--quiet", "--bare", "--template=", &path_argument(mirror)]).await?;

    // Packing in the background would be cut short when the fetch ends.
    let git = Git::new(site).env("GIT_DIR", &path_argument(mirror)).config("gc.autoDetach", "false");
    let git = git.config("maintenance.autoDetach", "false");
    let branches = "+refs/heads/*:refs/heads/*";
    let tags = "+refs/tags/*:refs/tags/*";
    let fetch = ["fetch", "--quiet", "--prune", "--update-shallow", "--no-write-fetch-head"];
    git.run(&[&fetch[..], upload_pack(source), &["--", source, branches, tags]].concat()).await?;
    if let Base::Branch(name) = base {
        git.run(&["symbolic-ref", "HEAD", &format!("refs/heads/{name}")]).await?;
    }
    clone_without_checkout(site, &["--no-hardlinks"], &path_argument(mirror), target).await?;
    Git::new(site).in_folder(target).run(&["remote", "set-url", "--", "origin", source]).await.map(drop)
}

async fn clone_without_checkout(site: &Site, options: &[&str], source: &str, target: &Path) -> Result<(), Error> {
    let clone = ["clone", "--quiet", "--no-checkout", "--origin=origin"];
    Git::new(site).run(&[&clone[..], options, &["--", source, &path_argument(target)]].concat()).await.map(drop)
}
