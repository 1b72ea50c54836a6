//! Each thread's own copy of its repository, from which its clone borrows objects.
//!
//! It lies outside the working folder. So nothing that an agent does to its clone touches the files that are shared with
//! the mirror, and a fetch reads no setting that an agent has made.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::bare::{BareCopy, ObjectSource, Update, change_refs, clone_bare, refs_under};
use super::git::Git;
use super::mirror::Mirror;
use super::remote::{BRANCHES, Listing, TAGS};
use super::{Error, Workspace, lfs, tools};
use crate::config::Repository;

/// Where a clone has the repository's branches.
pub const REMOTE_BRANCHES: &str = "refs/remotes/origin/";
/// Where it notes the repository's tags, to tell them from any that the agent makes.
pub const CLONED_TAGS: &str = "refs/cloned-tags/";
/// Where it notes each commit that its base has been at, and any other that the thread has started from.
pub const EARLIER_BASES: &str = "refs/turnwatch/bases/";
/// Where it notes each commit that a branch of its own has been pushed to.
const EARLIER_PUSHES: &str = "refs/turnwatch/pushed/";
/// The revisions that stand for all that the repository has, or once had.
pub const PUBLISHED: [&str; 3] = ["--remotes", "--glob=refs/cloned-tags", "--glob=refs/turnwatch"];

const ORIGIN: &str = "origin.git";
/// The copy's objects, relative to the site's root.
const OBJECTS: &str = "state/origin.git/objects";
/// The site's root, relative to the clone's objects.
const UP_FROM_CLONE: &str = "../../../";
/// The folder in which delivered large files wait for the clone.
const DELIVERED_LARGE_FILES: &str = "lfs";
/// The file that says why some of them are missing. It is empty if none is.
const LARGE_FILES_PROBLEM: &str = "lfs-problem";

/// What a host has already, so that the bot sends only the rest.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Holdings {
    /// The objects of the newest refs in its copy, or else in the mirror.
    pub tips: Vec<String>,
    /// Whether the working folder has yet to get its clone.
    pub needs_clone: bool,
    /// The commits whose large files it has.
    pub checked_out: Vec<String>,
}

/// The label of a parcel from the bot.
#[derive(Serialize, Deserialize)]
pub struct FetchLabel {
    pub listing: Listing,
    /// Why large files are missing from it.
    pub large_files_problem: Option<String>,
}

impl Workspace {
    /// The thread's copy, which may not exist yet.
    pub(super) fn origin(&self) -> BareCopy<'_> {
        // The clone may need objects that no branch has any more.
        let git = Git::new(&self.site).config("gc.auto", "0").config("maintenance.auto", "false");
        BareCopy::new(git, self.state_file(ORIGIN))
    }

    /// The files that belong to the copy.
    pub(super) fn origin_files(&self) -> [PathBuf; 3] {
        [ORIGIN, DELIVERED_LARGE_FILES, LARGE_FILES_PROBLEM].map(|name| self.state_file(name))
    }

    /// Says what the thread has of its repository.
    pub async fn holdings(&self) -> Result<Holdings, Error> {
        let repository = self.repository()?;
        let origin = self.origin();
        let needs_clone = self.needs_clone().await?;
        if !origin.exists() {
            let Some(mirror) = Mirror::lock(&self.site, &repository.source).await else {
                return Ok(Holdings { needs_clone, ..Holdings::default() });
            };
            return Ok(Holdings { tips: mirror.tips().await, needs_clone, checked_out: Vec::new() });
        }
        let mut checked_out = Vec::new();
        if let Some(record) = self.record().await? {
            let listing = origin.listing().await?;
            let branches = [record.base_branch(), record.branch.as_deref()].into_iter().flatten();
            checked_out.extend(branches.filter_map(|name| listing.branch(name)).map(str::to_owned));
        }
        Ok(Holdings { tips: origin.tips().await?, needs_clone, checked_out })
    }

    /// Takes a parcel from the bot, before the thread's first clone.
    pub async fn receive(&self, parcel: File) -> Result<(), Error> {
        let _lock = self.lock().await?;
        self.unpack_into_origin(self.repository()?, parcel).await
    }

    /// Brings the copy up to date from a parcel of the bot's.
    pub(super) async fn unpack_into_origin(&self, repository: &Repository, file: File) -> Result<(), Error> {
        let parcel = self.new_parcel().await?;
        let (label, _) = parcel.extract::<FetchLabel>(file, self.state_file(DELIVERED_LARGE_FILES)).await?;
        let problem = label.large_files_problem.unwrap_or_default();
        self.site.write(&self.state_file(LARGE_FILES_PROBLEM), problem.into()).await?;
        let update = Update { listing: &label.listing, objects: ObjectSource::Pack(parcel.pack_file()) };
        let updated = self.update_origin(repository, &update).await;
        parcel.remove().await;
        updated
    }

    /// Brings the copy up to date from the repository itself, with the agent's own credentials.
    pub(super) async fn fetch_into_origin(&self, repository: &Repository) -> Result<(), Error> {
        // In the working folder, git would read the clone's settings.
        let git = Git::new(&self.site).env("GIT_DIR", "/dev/null");
        let listing = Listing::of_remote(&git, &repository.source).await?;
        self.update_origin(repository, &Update { listing: &listing, objects: ObjectSource::Fetch(&repository.source) })
            .await
    }

    /// Updates the copy, or makes it if there is none.
    async fn update_origin(&self, repository: &Repository, update: &Update<'_>) -> Result<(), Error> {
        let origin = self.origin();
        if origin.exists() {
            return origin.update(update).await;
        }
        // The copy has its name only once it is whole.
        let draft = self.state_file("origin-draft.git");
        tools::remove(&self.site, &[draft.clone(), origin.path.clone()]).await?;
        if !self.copy_through_mirror(repository, update, &draft).await {
            self.seed_from_old_clone(&draft).await;
            BareCopy::new(Git::new(&self.site), draft.clone()).update(update).await?;
        }
        Ok(std::fs::rename(draft, origin.path)?)
    }

    /// Makes the copy at `draft` from the shared mirror, and says whether that has worked.
    async fn copy_through_mirror(&self, repository: &Repository, update: &Update<'_>, draft: &Path) -> bool {
        let Some(mirror) = Mirror::lock(&self.site, &repository.source).await else { return false };
        let copied = mirror.copy_to(update, draft).await;
        if let Err(error) = &copied {
            tracing::warn!(%error, "dropped a mirror that could not be used");
        }
        copied.is_ok()
    }

    /// Begins the copy with the objects of a clone that has its own, so that a turn's fetch need not bring them all.
    async fn seed_from_old_clone(&self, draft: &Path) {
        let clone = self.site.folder().join(".git");
        if clone.exists() && !clone.join("objects/info/alternates").exists() {
            // Git removes what it has begun if this fails, and the fetch then brings everything.
            _ = clone_bare(&self.site, &clone, draft).await;
        }
    }

    /// Lets the clone use the copy's objects. An older clone, which has its own, gets newly fetched ones in this way.
    pub(super) async fn lend_objects(&self) -> Result<(), Error> {
        let path = Path::new(".git/objects/info/alternates");
        let before = self.site.read(path, 1 << 20).await?.unwrap_or_default();
        let before = String::from_utf8_lossy(&before);
        // The relative path holds if the thread's folders are moved, and Git LFS follows only the absolute one.
        let mut after = format!("{UP_FROM_CLONE}{OBJECTS}\n{}\n", self.origin().path.join("objects").display());
        after.extend(before.lines().filter(|line| !line.ends_with(OBJECTS)).map(|line| format!("{line}\n")));
        if after != before {
            self.site.write_inside(path, after.into_bytes().into()).await?;
        }
        Ok(())
    }

    /// Moves the delivered large files into the clone, and says why any are missing.
    pub(super) async fn take_large_files(&self) -> Result<Option<String>, Error> {
        lfs::move_all(&self.state_file(DELIVERED_LARGE_FILES), &self.lfs_store())?;
        let problem = self.site.read(&self.state_file(LARGE_FILES_PROBLEM), 1 << 20).await?.unwrap_or_default();
        Ok(if problem.is_empty() { None } else { Some(String::from_utf8_lossy(&problem).into_owned()) })
    }
}

/// Gives the clone the listed branches and tags, as a fetch would. `base` is the name of its base's branch.
pub async fn copy_refs(git: &Git<'_>, listing: &Listing, base: Option<&str>) -> Result<(), Error> {
    let before = refs_under(git, &[BRANCHES, TAGS, REMOTE_BRANCHES, CLONED_TAGS, "refs/turnwatch/"]).await?;
    change_refs(git, &before, &refs_after_fetch(&before, listing, base)).await
}

/// The refs that a clone with the refs `before` has after it has fetched from a repository with this listing.
fn refs_after_fetch(
    before: &BTreeMap<String, String>,
    listing: &Listing,
    base: Option<&str>,
) -> BTreeMap<String, String> {
    let mut after = before.clone();
    after.retain(|name, _| !name.starts_with(REMOTE_BRANCHES));
    for (name, object) in &listing.refs {
        if let Some(branch) = name.strip_prefix(BRANCHES) {
            after.insert(format!("{REMOTE_BRANCHES}{branch}"), object.clone());
        } else if let Some(tag) = name.strip_prefix(TAGS)
            && after.insert(format!("{CLONED_TAGS}{tag}"), object.clone()).is_none()
        {
            after.entry(name.clone()).or_insert_with(|| object.clone());
        }
    }
    // A branch that is rewritten or deleted must not make what was pushed to it pass for the thread's unsaved work.
    for (name, object) in before {
        let Some(branch) = name.strip_prefix(REMOTE_BRANCHES) else { continue };
        if after.get(name) == Some(object) {
            continue;
        }
        if Some(branch) == base {
            after.insert(format!("{EARLIER_BASES}{object}"), object.clone());
        } else if before.contains_key(&format!("{BRANCHES}{branch}")) {
            after.insert(format!("{EARLIER_PUSHES}{object}"), object.clone());
        }
    }
    after
}
