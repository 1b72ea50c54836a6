//! A bare copy of a repository, which is brought up to date from its source or from a parcel.
//!
//! There are three kinds: the [mirror](super::mirror) that local threads share, each thread's own
//! [copy of origin](super::origin), and the bot's [relay](super::relay).

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Error;
use super::git::{Git, is_object_id};
use super::remote::{BRANCHES, Listing, TAGS, upload_pack};
use super::tools::{self, path_argument};
use crate::process::Site;

/// How many of a copy's newest tips are named to whoever packs commits for it.
const MAX_TIPS: usize = 2000;

/// The state that a copy is to have, and where the objects for that are.
pub struct Update<'a> {
    pub listing: &'a Listing,
    pub objects: ObjectSource<'a>,
}

/// Where the objects that a copy lacks come from.
pub enum ObjectSource<'a> {
    /// The repository at this address.
    Fetch(&'a str),
    /// This pack file, from a parcel.
    Pack(PathBuf),
}

/// A bare repository, which may not exist yet. Whoever changes it holds a lock for it.
pub struct BareCopy<'a> {
    pub git: Git<'a>,
    pub path: PathBuf,
}

impl<'a> BareCopy<'a> {
    pub fn new(git: Git<'a>, path: PathBuf) -> Self {
        // Packing in the background would be cut short when the fetch ends.
        let git = git.config("gc.autoDetach", "false").config("maintenance.autoDetach", "false");
        Self { git: git.env("GIT_DIR", &path_argument(&path)), path }
    }

    pub fn exists(&self) -> bool {
        self.path.join("config").exists()
    }

    /// Makes the copy if need be, and gives it exactly the listed branches and tags.
    pub async fn update(&self, Update { listing, objects }: &Update<'_>) -> Result<(), Error> {
        let git = &self.git;
        if !self.exists() {
            let has_long_ids = listing.refs.values().any(|id| id.len() == 64);
            let format = if has_long_ids { "--object-format=sha256" } else { "--object-format=sha1" };
            git.run(&["init", "--quiet", "--bare", "--template=", format]).await?;
        }
        let before = self.listing().await?;
        if before.refs == listing.refs && (listing.head.is_none() || before.head == listing.head) {
            return Ok(());
        }
        // No other git is at work here, so any lock is left from one that was killed.
        tools::run(git.site(), &["find", &path_argument(&self.path), "-name", "*.lock", "-type", "f", "-delete"])
            .await?;
        if before.refs != listing.refs {
            self.update_refs(&before, listing, objects).await?;
        }
        if let Some(head) = &listing.head {
            git.run(&["symbolic-ref", "HEAD", &format!("{BRANCHES}{head}")]).await?;
        }
        Ok(())
    }

    /// Gets the objects that the copy lacks, and changes its branches and tags.
    async fn update_refs(&self, before: &Listing, after: &Listing, objects: &ObjectSource<'_>) -> Result<(), Error> {
        let git = &self.git;
        match objects {
            ObjectSource::Fetch(source) => {
                let fetch = ["fetch", "--quiet", "--progress", "--prune", "--update-shallow", "--no-write-fetch-head"];
                let refs = ["--", source, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
                git.run(&[&fetch[..], upload_pack(source), &refs].concat()).await?;
            }
            ObjectSource::Pack(pack) => {
                git.reading(pack).run(&["index-pack", "--stdin", "--fix-thin"]).await?;
                change_refs(git, &before.refs, &after.refs).await?;
            }
        }
        Ok(())
    }

    pub async fn listing(&self) -> Result<Listing, Error> {
        let head = self.git.try_run(&["symbolic-ref", "--quiet", "HEAD"]).await?;
        let head = head.and_then(|head| head.strip_prefix(BRANCHES).map(str::to_owned));
        Ok(Listing { head, refs: refs_under(&self.git, &[BRANCHES, TAGS]).await? })
    }

    /// The objects of its newest refs.
    pub async fn tips(&self) -> Result<Vec<String>, Error> {
        let count = format!("--count={MAX_TIPS}");
        let tips = self.git.run(&["for-each-ref", "--sort=-creatordate", &count, "--format=%(objectname)"]).await?;
        Ok(tips.lines().map(str::to_owned).collect())
    }
}

/// Makes a bare copy of a local repository, with hard links to its objects where that is possible.
pub async fn clone_bare(site: &Site, from: &Path, to: &Path) -> Result<(), Error> {
    let clone = ["clone", "--quiet", "--bare", "--template=", "--", &path_argument(from), &path_argument(to)];
    Git::new(site).run(&clone).await.map(drop)
}

/// Maps each ref whose name has one of these prefixes to its object. Symbolic refs are left out.
pub async fn refs_under(git: &Git<'_>, prefixes: &[&str]) -> Result<BTreeMap<String, String>, Error> {
    let list =
        git.run(&[&["for-each-ref", "--format=%(symref)%09%(objectname)%09%(refname)"], prefixes].concat()).await?;
    let refs = list.lines().filter_map(|line| line.strip_prefix('\t')?.split_once('\t'));
    Ok(refs.map(|(object, name)| (name.to_owned(), object.to_owned())).collect())
}

/// Turns the refs `before` into the refs `after`.
pub async fn change_refs(
    git: &Git<'_>,
    before: &BTreeMap<String, String>,
    after: &BTreeMap<String, String>,
) -> Result<(), Error> {
    let gone = before.keys().filter(|name| !after.contains_key(*name)).map(|name| format!("delete {name}"));
    let changed = after.iter().filter(|(name, object)| before.get(*name) != Some(object));
    let changed = changed.map(|(name, object)| format!("update {name} {object}"));
    // One transaction can't both delete `a` and make `a/b`.
    for commands in [Vec::from_iter(gone), Vec::from_iter(changed)] {
        if !commands.is_empty() {
            git.run_with_input(&["update-ref", "--no-deref", "--stdin"], &commands).await?;
        }
    }
    Ok(())
}

/// Gives the revision `^ID` for each of these objects that the repository has. The ids need not be trusted.
pub async fn exclusions(git: &Git<'_>, ids: &[String]) -> Result<Vec<String>, Error> {
    let ids = Vec::from_iter(ids.iter().filter(|id| is_object_id(id)).cloned());
    let found = git.run_with_input(&["cat-file", "--batch-check=%(objectname)"], &ids).await?;
    Ok(found.lines().filter(|line| is_object_id(line)).map(|id| format!("^{id}")).collect())
}

/// Writes the objects that these revisions select to a file.
pub async fn write_pack(git: &Git<'_>, revisions: &[String], file: &Path) -> Result<(), Error> {
    let command = ["pack-objects", "--quiet", "--revs", "--thin", "--delta-base-offset", "--stdout"];
    git.writing(file).run_with_input(&command, revisions).await.map(drop)
}
