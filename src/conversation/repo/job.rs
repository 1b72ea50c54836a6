//! The work on a clone or at a forge that a thread asks of the runtime.
//!
//! Each job follows from the saved state and is safe to do twice, so a restart simply asks for it again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Checkout, LocalWork, PullRequest, PullRequestReport, PullRequestText, SeenFindings, UncommittedFiles};
use crate::config::Repository;
use crate::conversation::Actor;

/// One piece of work for a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RepoJob {
    /// Look at the pull request if one is named, and empty the thread's folder unless it holds unsaved work.
    Choose {
        repository: Repository,
        pull_request: Option<u64>,
        has_folder: bool,
    },
    /// Credit the turn's commits to this actor, and bring a clone up to date.
    PrepareTurn {
        author: Actor,
        clone: Option<CloneState>,
    },
    /// Find the work that is only in the clone.
    Inspect,
    /// Bring the clone up to date, and push its commits to the thread's branch.
    Push {
        clone: CloneState,
        leaves_out_uncommitted: bool,
    },
    /// Open a pull request for what was pushed, unless there is one.
    Open {
        repository: Repository,
        request: OpenRequest,
    },
    Poll {
        repository: Repository,
        request: PollRequest,
    },
}

/// What the thread knows of its clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloneState {
    pub repository: Repository,
    /// The thread's pull request, which may have ended since it was last looked at.
    pub pull_request: Option<u64>,
    /// The last commit of the pull request before it. A new branch takes over only the commits after that.
    pub finished_head: Option<String>,
}

/// What it takes to open or update a pull request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenRequest {
    pub work: PushedWork,
    pub requester: Actor,
    /// The pull request that the thread has already.
    pub existing: Option<u64>,
    /// The agent's own title and description, which replace any earlier ones.
    pub text: Option<PullRequestText>,
}

/// What to find out about a pull request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PollRequest {
    pub number: u64,
    /// With this, the reviews and the logs of the failed checks are read too, except those that it holds.
    pub details_beyond: Option<SeenFindings>,
}

/// Commits that the repository has, on the thread's branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PushedWork {
    #[serde(rename = "branch")]
    pub branch: String,
    #[serde(rename = "base")]
    pub base: String,
    #[serde(rename = "head")]
    pub head: String,
    /// Whether the repository lacked any of them until now.
    #[serde(rename = "is_new")]
    pub is_new: bool,
    /// Whether they change anything from the base. Without that, no pull request is opened.
    #[serde(rename = "has_change")]
    pub has_change: bool,
    /// A title and a description that are made of their messages.
    #[serde(rename = "text")]
    pub text: PullRequestText,
    /// Whether the bot is the author of any of them, since it did not know the person who asked.
    #[serde(rename = "has_stand_in")]
    pub has_stand_in: bool,
    #[serde(rename = "left_out")]
    pub left_out: UncommittedFiles,
}

/// What a job has come to.
#[derive(Clone, Debug)]
pub enum RepoOutcome {
    Chosen(Option<PullRequestReport>),
    /// A folder that is no clone has neither.
    Prepared(Option<Checkout>, Option<LocalWork>),
    Inspected(Option<LocalWork>),
    /// Nothing was pushed, because of these files.
    Uncommitted(UncommittedFiles),
    /// Nothing was pushed, since the commits change nothing. These files are in none of them.
    NoChange(UncommittedFiles),
    Pushed(PushedWork),
    Opened(PullRequest),
    Polled(PullRequestReport),
    /// Nothing was done, since the thread's pull request has been merged or closed.
    Ended(PullRequest),
    Failed(RepoFailure),
}

/// Why a job has failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct RepoFailure {
    /// In the words of git or of the forge, where they gave any.
    pub cause: String,
    /// How long to wait at least, if another attempt may go better.
    pub retry_after: Option<Duration>,
}

impl RepoJob {
    /// Whether it works in the thread's folder.
    pub fn needs_place(&self) -> bool {
        !matches!(self, Self::Choose { has_folder: false, .. } | Self::Open { .. } | Self::Poll { .. })
    }
}

impl RepoFailure {
    /// A failure that another attempt would only repeat.
    pub fn lasting(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), retry_after: None }
    }

    /// A failure that may pass. A write that fails in this way may have taken effect.
    pub fn passing(cause: impl ToString, retry_after: Duration) -> Self {
        Self { cause: cause.to_string(), retry_after: Some(retry_after) }
    }
}
