//! The work in a clone that its repository lacks: what it is, and a parcel of it for the bot to push.

use std::fs::File;

use serde::{Deserialize, Serialize};

use super::bare::{exclusions, write_pack};
use super::git::Git;
use super::inspect::submodules;
use super::origin::PUBLISHED;
use super::{Error, Workspace, lfs, unsaved};
use crate::conversation::repo::{LocalWork, UncommittedFiles};
use crate::conversation::shorten;

/// How many uncommitted files are named, and how many characters each name keeps.
const MAX_NAMED_FILES: usize = 10;
const MAX_NAME_CHARS: usize = 200;

/// The label of a parcel from a host.
#[derive(Serialize, Deserialize)]
pub struct PushLabel {
    /// The commit to push.
    pub head: String,
}

impl Workspace {
    /// Describes the uncommitted and unpushed work. Gives nothing if the folder holds no repository.
    pub async fn local_work(&self) -> Result<Option<LocalWork>, Error> {
        match self.inspect_clone().await? {
            Some(git) => self.work_in(&git).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn work_in(&self, git: &Git<'_>) -> Result<LocalWork, Error> {
        let status = git.run(&unsaved::STATUS).await?;
        let mut names = Vec::from_iter(status.split('\0').filter_map(|entry| entry.get(3..)).map(str::to_owned));
        let branch = git.current_branch().await?;
        let head = git.resolve_commit("HEAD").await?;
        let mut work = LocalWork { branch, head, ..LocalWork::default() };
        if work.head.is_some() {
            work.unpushed = git.count(&[&["HEAD", "--not"][..], &PUBLISHED].concat()).await?;
            let count_lines =
                ["diff", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "--shortstat", "HEAD", "--"];
            work.uncommitted_lines = git.run(&count_lines).await?;
            names.extend(unsaved_submodules(git).await?);
        }
        let count = names.len() as u32;
        names.truncate(MAX_NAMED_FILES);
        for name in &mut names {
            shorten(name, MAX_NAME_CHARS);
        }
        Ok(LocalWork { uncommitted: UncommittedFiles { names, count }, ..work })
    }

    /// Makes a parcel of what `HEAD` has and the repository lacks.
    pub async fn pack(&self) -> Result<File, Error> {
        let _lock = self.lock().await?;
        let git = self.inspect_clone().await?.ok_or(Error::NoClone)?;
        let head = git.resolve_commit("HEAD").await?.ok_or(Error::NoClone)?;
        let mut revisions = exclusions(&git, &self.origin().tips().await?).await?;
        revisions.push(head.clone());

        let parcel = self.new_parcel().await?;
        write_pack(&git, &revisions, &parcel.pack_file()).await?;
        let store = self.lfs_store();
        let large_files = if store.exists() { lfs::ids_in(&git, &revisions, &parcel).await? } else { Vec::new() };
        Ok(parcel.into_archive(&PushLabel { head }, store, large_files).await?)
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
