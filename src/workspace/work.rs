//! The work in a clone that its repository lacks: what it is, and a parcel of it for the bot to push.

use std::fs::File;

use serde::{Deserialize, Serialize};

use super::bare::{exclusions, write_pack};
use super::git::Git;
use super::inspect::{RepositoryAt, inspect, submodules};
use super::origin::PUBLISHED;
use super::parcel::Parcel;
use super::{Error, Workspace, lfs, unsaved};
use crate::conversation::repo::{LocalWork, UncommittedFiles};
use crate::conversation::shorten;

/// How many uncommitted files are named, and how many characters each name keeps.
const MAX_NAMED: usize = 10;
const MAX_NAME: usize = 200;

/// The label of a parcel from a host.
#[derive(Serialize, Deserialize)]
pub struct Shipment {
    /// The commit to push.
    pub head: String,
}

impl Workspace {
    /// Gives nothing if the folder holds no repository.
    pub async fn local_work(&self) -> Result<Option<LocalWork>, Error> {
        match inspect(&self.site, self.site.folder(), RepositoryAt::Folder).await? {
            Some(git) => self.work_in(&git).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn work_in(&self, git: &Git<'_>) -> Result<LocalWork, Error> {
        let status = git.run(&unsaved::STATUS).await?;
        let mut names = Vec::from_iter(status.split('\0').filter_map(|entry| entry.get(3..)).map(str::to_owned));
        let branch = git.try_run(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await?;
        let head = git.resolve_commit("HEAD").await?;
        let mut work = LocalWork { branch, head, ..LocalWork::default() };
        if work.head.is_some() {
            work.unpushed = git.count(&[&["HEAD", "--not"][..], &PUBLISHED].concat()).await?;
            let count_lines =
                ["diff", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "--shortstat", "HEAD"];
            work.uncommitted_lines = git.run(&[&count_lines[..], &["--"]].concat()).await?;
            names.extend(unsaved_submodules(git).await?);
        }
        let count = names.len() as u32;
        names.truncate(MAX_NAMED);
        names.iter_mut().for_each(|name| _ = shorten(name, MAX_NAME));
        Ok(LocalWork { uncommitted: UncommittedFiles { names, count }, ..work })
    }

    /// Makes a parcel of what `HEAD` has and the repository lacks.
    pub async fn pack(&self) -> Result<File, Error> {
        let _lock = self.lock().await?;
        let git = inspect(&self.site, self.site.folder(), RepositoryAt::Folder).await?.ok_or(Error::NoClone)?;
        let head = git.resolve_commit("HEAD").await?.ok_or(Error::NoClone)?;
        let mut revisions = exclusions(&git, &self.origin().tips().await?).await?;
        revisions.push(head.clone());

        let parcel = Parcel::new(self.state_file("parcel")).await?;
        write_pack(&git, &revisions, &parcel.pack()).await?;
        let store = self.site.folder().join(".git").join(lfs::STORE);
        let large_files = if store.exists() { lfs::ids_in(&git, &revisions, &parcel).await? } else { Vec::new() };
        Ok(parcel.wrap(&Shipment { head }, store, large_files).await?)
    }
}

/// Names the submodules with work of their own, which a push of the repository around them does not carry.
async fn unsaved_submodules(git: &Git<'_>) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    let mut repositories = vec![(git.clone(), String::new(), 0)];
    while let Some((git, prefix, depth)) = repositories.pop() {
        for submodule in submodules(&git, "HEAD", depth).await? {
            let path = format!("{prefix}{}", submodule.path);
            match unsaved::in_repository(&submodule.git).await? {
                Some(unsaved) => names.push(format!("{path} (a submodule: {unsaved})")),
                None => repositories.push((submodule.git, format!("{path}/"), depth + 1)),
            }
        }
    }
    Ok(names)
}
