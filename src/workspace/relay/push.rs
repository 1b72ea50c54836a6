//! Pushes a thread's commits: only to its own branch, and never over someone else's.

use std::fs::File;

use super::Relay;
use crate::conversation::repo::{PullRequestText, PushedWork, UncommittedFiles};
use crate::conversation::shorten;
use crate::workspace::Error;
use crate::workspace::credit::TRAILER;
use crate::workspace::git::{Git, is_object_id};
use crate::workspace::parcel::Parcel;
use crate::workspace::remote::Listing;
use crate::workspace::work::Shipment;

/// How many commits a description lists, and how many characters it and a title have.
const MAX_LISTED: usize = 50;
const MAX_BODY: usize = 16_000;
const MAX_TITLE: usize = 200;
/// How many large files one command uploads.
const UPLOAD_BATCH: usize = 200;

/// Where a thread's commits go, and how they are told from others.
pub struct PushTarget<'a> {
    pub branch: &'a str,
    /// What the thread began from. If that is no branch, its work is for the default branch.
    pub base: Option<&'a str>,
    /// Whether the agent has that branch checked out. Only then is a commit that it lacks meant to go.
    pub is_checked_out: bool,
    /// The bot's address.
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
        let (Shipment { head }, large_files) = parcel.unwrap(file, self.large_files()).await?;
        git.reading(&parcel.pack()).run(&["index-pack", "--stdin", "--fix-thin", "--strict"]).await?;
        if !is_object_id(&head) || git.resolve_commit(&head).await?.as_ref() != Some(&head) {
            return Err(Error::NoClone);
        }

        let remote = listing.branch(branch);
        let changes_nothing = async |head: &str| {
            let changes = ["diff", "--quiet", "--no-ext-diff", &format!("{base_commit}...{head}"), "--"];
            git.try_run(&changes).await.map(|answer| answer.is_some())
        };
        let is_empty = changes_nothing(&head).await?;
        let head = match remote {
            None if is_empty => return Ok(Pushed::Nothing),
            None => head,
            Some(remote) => {
                let lost = lost_commits(&git, &[remote, "--not", &head, base_commit], target).await?;
                let refusal = refusal_to_replace(&lost, is_empty, target);
                // A clone that is only behind has nothing to push.
                if (lost.is_empty() || refusal.is_some()) && git.is_ancestor(&head, remote).await? {
                    remote.to_owned()
                } else {
                    refusal.map_or(Ok(head), |words| Err(Error::Refused(words)))?
                }
            }
        };
        let is_new = remote != Some(&head);
        if is_new {
            for ids in large_files.chunks(UPLOAD_BATCH) {
                let upload = ["lfs", "push", "--object-id", "origin"].into_iter().chain(ids.iter().map(String::as_str));
                git.run(&Vec::from_iter(upload)).await?;
            }
            // The lease refuses the push if the branch has moved since it was looked at.
            let lease = format!("--force-with-lease=refs/heads/{branch}:{}", remote.unwrap_or_default());
            let refspec = format!("{head}:refs/heads/{branch}");
            git.run(&["push", "--quiet", "--no-follow-tags", &lease, "--", &self.repository.source, &refspec]).await?;
        }

        let range = ["--no-merges", "--reverse", &head, "--not", base_commit];
        let commits = git.list_commits(["%ae", "%s", "%b"], &range).await?;
        Ok(Pushed::Work(PushedWork {
            branch: branch.to_owned(),
            base,
            is_new,
            has_change: !changes_nothing(&head).await?,
            has_stand_in: commits.iter().any(|[author, ..]| author == target.committer),
            text: text_of(&commits, branch),
            head,
            left_out: UncommittedFiles::default(),
        }))
    }
}

/// The branch that the pull request is for, and its commit.
fn base_for<'a>(listing: &'a Listing, target: &PushTarget<'_>) -> Result<(String, &'a str), Error> {
    let default = listing.default_branch();
    let named = target.base.filter(|name| listing.branch(name).is_some()).map(str::to_owned);
    let base = named.or(default.clone()).and_then(|name| Some((listing.branch(&name)?, name)));
    match base {
        None => Err(Error::Refused("the repository has no branch yet that a pull request could go to".to_owned())),
        Some((_, base)) if base == target.branch || default.as_deref() == Some(target.branch) => {
            Err(Error::Refused(format!("the bot never pushes to {}, which other work is based on", target.branch)))
        }
        Some((commit, base)) => Ok((base, commit)),
    }
}

async fn lost_commits(git: &Git<'_>, range: &[&str], target: &PushTarget<'_>) -> Result<Vec<LostCommit>, Error> {
    let trailer = format!("%(trailers:key={TRAILER},valueonly)");
    let read = |[id, author, committer, links]: [String; 4]| {
        let is_of_thread = target.thread_link.is_none_or(|own| links.lines().any(|link| link == own));
        LostCommit { id, author, is_own: committer == target.committer && is_of_thread }
    };
    Ok(git.list_commits(["%h", "%an", "%ce", &trailer], range).await?.into_iter().map(read).collect())
}

/// Lets an amend, a rebase or a reset of the thread's branch replace its own commits, and refuses all else.
fn refusal_to_replace(lost: &[LostCommit], changes_nothing: bool, target: &PushTarget<'_>) -> Option<String> {
    let LostCommit { id, author, is_own } = lost.iter().min_by_key(|commit| commit.is_own)?;
    let advice = if !is_own {
        "Have the agent merge it first."
    } else if !target.is_checked_out {
        "The agent has another branch checked out."
    } else if changes_nothing {
        "No change from the base would be left."
    } else {
        return None;
    };
    Some(format!("origin/{} has the commit {id} by {author}, which this would overwrite. {advice}", target.branch))
}

/// A title and a description, from each commit's author, subject and body.
fn text_of(commits: &[[String; 3]], branch: &str) -> PullRequestText {
    let without_trailer = |body: &str| {
        Vec::from_iter(body.lines().filter(|line| !line.starts_with(TRAILER))).join("\n").trim().to_owned()
    };
    let section = |[_, subject, body]: &[String; 3]| format!("**{subject}**\n\n{}", without_trailer(body));
    let mut body = match commits {
        [[_, _, body]] => without_trailer(body),
        _ => Vec::from_iter(commits.iter().take(MAX_LISTED).map(|it| section(it).trim_end().to_owned())).join("\n\n"),
    };
    if commits.len() > MAX_LISTED {
        body += &format!("\n\nAnd {} more commits.", commits.len() - MAX_LISTED);
    }
    let subject = commits.first().map(|[_, subject, _]| subject.trim()).filter(|subject| !subject.is_empty());
    let mut title = subject.unwrap_or(branch).to_owned();
    shorten(&mut title, MAX_TITLE);
    shorten(&mut body, MAX_BODY);
    PullRequestText { title, body }
}
