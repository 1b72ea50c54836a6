//! Brings a clone's view of its repository up to date, before a turn or a push.

use std::fs::File;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::git::Git;
use super::next_branch::move_to_base;
use super::origin::{REMOTE_BRANCHES, copy_refs};
use super::record::{CloneRecord, Preparation};
use super::remote::Listing;
use super::{Error, Workspace};
use crate::clock::awake_timeout;
use crate::config::{Repository, ThreadBranch};
use crate::conversation::repo::{Checkout, CheckoutProblem, LocalWork};

/// How long a turn waits for its fetch.
pub const FETCH_TIMEOUT: Duration = Duration::from_mins(1);

/// What the bot asks of a clone before a turn or a push.
#[derive(Serialize, Deserialize)]
pub struct SyncRequest {
    pub branch: ThreadBranch,
    /// The last commit of the pull request that has ended, if one has.
    pub finished_head: Option<String>,
    pub news: OriginNews,
}

/// Where the repository's new commits come from.
#[derive(Serialize, Deserialize)]
pub enum OriginNews {
    /// The host fetches them itself.
    Fetch,
    /// They are in the parcel that comes with the request.
    Parcel,
    /// The bot could not fetch them, for this cause.
    Unreachable(String),
}

/// How a clone stands. Its work is only looked at if a forge could take it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Synced {
    pub checkout: Checkout,
    pub work: Option<LocalWork>,
}

impl Workspace {
    /// Fetches, puts the clone on the requested branch, and says how it stands.
    ///
    /// Gives nothing for a folder that is no clone of the bot's. A fetch that fails is one of the checkout's problems.
    pub async fn sync(&self, request: SyncRequest, parcel: Option<File>) -> Result<Option<Synced>, Error> {
        let repository = self.repository()?;
        let _lock = self.lock().await?;
        let fetched = self.refresh_origin(repository, request.news, parcel).await;
        let Some(mut record) = self.record().await? else { return Ok(None) };
        let Some(git) = self.inspect_clone().await? else { return Ok(None) };
        let recorded = record.clone();
        let mut problems = record.problems.clone();
        match fetched {
            Ok(listing) => {
                self.lend_objects().await?;
                copy_refs(&git, &listing, record.base_branch()).await?;
                problems.extend(self.take_large_files().await?.map(CheckoutProblem::LargeFiles));
                let wanted = request.branch.name(&self.first_branch);
                follow_default_branch(&mut record, &listing, &wanted);
                self.switch_branch(&git, &mut record, &wanted).await?;
                problems.extend(move_if_due(&git, &mut record, &wanted, request.finished_head.as_deref()).await);
            }
            Err(error) => problems.push(CheckoutProblem::Fetch(error.to_string())),
        }
        if record != recorded {
            self.save_preparation(&Preparation::Ready(record.clone())).await?;
        }
        let checkout = Checkout { problems, ..self.describe(&git, repository, &record).await? };
        let work = if repository.forge.is_some() { Some(self.work_in(&git).await?) } else { None };
        Ok(Some(Synced { checkout, work }))
    }

    /// Brings the thread's copy of the repository up to date, and gives its listing.
    async fn refresh_origin(
        &self,
        repository: &Repository,
        news: OriginNews,
        parcel: Option<File>,
    ) -> Result<Listing, Error> {
        match (news, parcel) {
            (OriginNews::Unreachable(cause), _) => return Err(Error::Refused(cause)),
            (_, Some(parcel)) => self.unpack_into_origin(repository, parcel).await?,
            (_, None) => {
                let fetching = awake_timeout(FETCH_TIMEOUT, self.fetch_into_origin(repository)).await;
                fetching.map_err(|_| Error::timed_out("git fetch", FETCH_TIMEOUT, &self.site))??;
            }
        }
        self.origin().listing().await
    }

    /// Makes `wanted` the thread's branch. If it was another, the new one begins at `HEAD` and is due to move.
    async fn switch_branch(&self, git: &Git<'_>, record: &mut CloneRecord, wanted: &str) -> Result<(), Error> {
        if self.recorded_branch(record) != wanted {
            git.run(&["checkout", "--quiet", "--no-track", "-B", wanted]).await?;
            record.must_move = true;
        }
        record.branch = Some(wanted.to_owned());
        Ok(())
    }

    fn recorded_branch<'a>(&'a self, record: &'a CloneRecord) -> &'a str {
        record.branch.as_deref().unwrap_or(&self.first_branch)
    }

    /// Says how the clone stands, without its problems.
    async fn describe(&self, git: &Git<'_>, repository: &Repository, record: &CloneRecord) -> Result<Checkout, Error> {
        let branch = self.recorded_branch(record).to_owned();
        let base_commit = match &record.base {
            Some(base) => git.resolve_commit(base).await?,
            None => None,
        };
        // A branch that has not been pushed, or that has no commit yet, counts as empty.
        let missing_from_head = async |tip: &str| git.count(&["--ignore-missing", tip, "--not", "HEAD"]).await;
        let base = match record.base_branch() {
            Some(name) => Some(name.to_owned()),
            // The record has only the commit of a base that is no branch.
            None if record.base.is_some() => repository.base.clone(),
            None => None,
        };
        Ok(Checkout {
            base,
            behind_base: if let Some(commit) = &base_commit { missing_from_head(commit).await? } else { 0 },
            behind_branch: missing_from_head(&format!("{REMOTE_BRANCHES}{branch}")).await?,
            base_commit,
            branch,
            problems: Vec::new(),
        })
    }
}

/// Moves the branch to the fresh base if the record says that it must. After a failure, the next sync tries again.
async fn move_if_due(
    git: &Git<'_>,
    record: &mut CloneRecord,
    branch: &str,
    finished_head: Option<&str>,
) -> Option<CheckoutProblem> {
    if !record.must_move {
        return None;
    }
    match move_to_base(git, branch, record.base.as_deref()?, finished_head).await {
        Ok(problem) => {
            record.must_move = false;
            problem
        }
        Err(error) => Some(CheckoutProblem::Rebase(error.to_string())),
    }
}

/// Takes the default branch as the base when that is gone, as after a renaming, or when there was none yet.
fn follow_default_branch(record: &mut CloneRecord, listing: &Listing, own_branch: &str) {
    let is_gone = record.base.is_none() || record.base_branch().is_some_and(|name| listing.branch(name).is_none());
    if is_gone && let Some(default) = listing.default_branch().filter(|default| default != own_branch) {
        record.base = Some(format!("{REMOTE_BRANCHES}{default}"));
    }
}
