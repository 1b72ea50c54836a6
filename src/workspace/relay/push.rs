//! Pushes a thread's commits: only to its own branch, and never over someone else's.

use std::fs::File;

use super::Relay;
use super::text::{CommitMessage, pull_request_text};
use crate::conversation::repo::{PushedWork, UncommittedFiles};
use crate::workspace::Error;
use crate::workspace::git::{Git, is_object_id};
use crate::workspace::ownership::{OwnMark, links_placeholder};
use crate::workspace::parcel::Parcel;
use crate::workspace::remote::Listing;
use crate::workspace::work::PushLabel;

/// How many large files one command uploads.
const UPLOAD_BATCH: usize = 200;

/// Where a thread's commits go, and how they are told from others.
pub struct PushTarget<'a> {
    pub branch: &'a str,
    /// What the thread began from. If that is no branch, its work is for the default branch.
    pub base: Option<&'a str>,
    /// Whether the agent has that branch checked out. Only then may a push take commits off it.
    pub is_checked_out: bool,
    /// The bot's email address.
    pub committer: &'a str,
    pub thread_link: Option<&'a str>,
}

/// A commit that a push would take off the branch.
struct LostCommit {
    id: String,
    author: String,
    is_own: bool,
}

/// What a push has come to.
pub enum Pushed {
    /// The commits change nothing, and the branch does not exist.
    Nothing,
    Work(PushedWork),
}

impl Relay {
    /// Pushes the commit that a host's parcel names. Doing that again changes nothing.
    pub async fn push(&self, file: File, target: &PushTarget<'_>) -> Result<Pushed, Error> {
        let (_lock, listing) = self.fetch().await?;
        let parcel = Parcel::new(self.parcel_folder()).await?;
        let pushed = self.push_from(&parcel, file, &listing, target).await;
        parcel.remove().await;
        pushed
    }

    /// Does the work of [`Self::push`] in an empty parcel. `listing` is what the repository has now.
    async fn push_from(
        &self,
        parcel: &Parcel,
        file: File,
        listing: &Listing,
        target: &PushTarget<'_>,
    ) -> Result<Pushed, Error> {
        let branch = target.branch;
        let (base, base_commit) = base_for(listing, target)?;
        let git = self.copy().git;
        let (PushLabel { head }, large_files) = parcel.extract(file, self.lfs_store()).await?;
        git.reading(&parcel.pack_file()).run(&["index-pack", "--stdin", "--fix-thin", "--strict"]).await?;
        if !is_object_id(&head) || git.resolve_commit(&head).await?.as_ref() != Some(&head) {
            return Err(Error::NoClone);
        }

        let remote = listing.branch(branch);
        let is_empty = changes_nothing(&git, base_commit, &head).await?;
        let head = match remote {
            None if is_empty => return Ok(Pushed::Nothing),
            None => head,
            Some(remote) => {
                let lost = lost_commits(&git, &[remote, "--not", &head, base_commit], target).await?;
                let refusal = refusal_to_replace(&lost, is_empty, target);
                let is_allowed_rewrite = !lost.is_empty() && refusal.is_none();
                if !is_allowed_rewrite && git.is_ancestor(&head, remote).await? {
                    // A clone that is only behind has nothing to push.
                    remote.to_owned()
                } else if let Some(refusal) = refusal {
                    return Err(Error::Refused(refusal));
                } else {
                    head
                }
            }
        };
        let is_new = remote != Some(&head);
        if is_new {
            upload_large_files(&git, &large_files).await?;
            // The lease refuses the push if the branch has moved since it was looked at.
            let lease = format!("--force-with-lease=refs/heads/{branch}:{}", remote.unwrap_or_default());
            let refspec = format!("{head}:refs/heads/{branch}");
            git.run(&["push", "--quiet", "--no-follow-tags", &lease, "--", &self.repository.source, &refspec]).await?;
        }

        let commits = CommitMessage::list(&git, base_commit, &head).await?;
        Ok(Pushed::Work(PushedWork {
            branch: branch.to_owned(),
            base,
            is_new,
            has_change: !changes_nothing(&git, base_commit, &head).await?,
            has_stand_in: commits.iter().any(|commit| commit.author_email == target.committer),
            text: pull_request_text(&commits, branch),
            head,
            left_out: UncommittedFiles::default(),
        }))
    }
}

/// The branch that the pull request is for, and its commit.
fn base_for<'a>(listing: &'a Listing, target: &PushTarget<'_>) -> Result<(String, &'a str), Error> {
    let default = listing.default_branch();
    let named = target.base.filter(|name| listing.branch(name).is_some()).map(str::to_owned);
    let base = named.or(default.clone());
    let Some((commit, base)) = base.and_then(|name| Some((listing.branch(&name)?, name))) else {
        return Err(Error::Refused("the repository has no branch yet that a pull request could go to".to_owned()));
    };
    if base == target.branch || default.as_deref() == Some(target.branch) {
        return Err(Error::Refused(format!("the bot never pushes to {}, which other work is based on", target.branch)));
    }
    Ok((base, commit))
}

/// Whether a pull request from `head` to `base` would show no change.
async fn changes_nothing(git: &Git<'_>, base: &str, head: &str) -> Result<bool, Error> {
    let changes = ["diff", "--quiet", "--no-ext-diff", &format!("{base}...{head}"), "--"];
    Ok(git.try_run(&changes).await?.is_some())
}

async fn upload_large_files(git: &Git<'_>, ids: &[String]) -> Result<(), Error> {
    for batch in ids.chunks(UPLOAD_BATCH) {
        let mut upload = vec!["lfs", "push", "--object-id", "origin"];
        upload.extend(batch.iter().map(String::as_str));
        git.run(&upload).await?;
    }
    Ok(())
}

async fn lost_commits(git: &Git<'_>, range: &[&str], target: &PushTarget<'_>) -> Result<Vec<LostCommit>, Error> {
    let mark = OwnMark { committer: target.committer, thread_link: target.thread_link };
    let commits = git.list_commits(["%h", "%an", "%ce", &links_placeholder()], range).await?;
    let lost_commit = |[id, author, committer, links]: [String; 4]| {
        let is_own = mark.may_overwrite(&committer, &links);
        LostCommit { id, author, is_own }
    };
    Ok(commits.into_iter().map(lost_commit).collect())
}

/// Says why a push must not take these commits off the branch, if it must not.
///
/// Only an amend, a rebase or a reset of the thread's branch may replace commits, and only the thread's own.
fn refusal_to_replace(lost: &[LostCommit], is_empty: bool, target: &PushTarget<'_>) -> Option<String> {
    // Somebody else's commit is named first.
    let LostCommit { id, author, is_own } = lost.iter().min_by_key(|commit| commit.is_own)?;
    let advice = if !is_own {
        "Have the agent merge it first."
    } else if !target.is_checked_out {
        "The agent has another branch checked out."
    } else if is_empty {
        "No change from the base would be left."
    } else {
        return None;
    };
    Some(format!("origin/{} has the commit {id} by {author}, which this would overwrite. {advice}", target.branch))
}
