//! What a thread is told of its repository and its pull request.

use serde::{Deserialize, Serialize};

use crate::conversation::Actor;
use crate::conversation::repo::{CheckSummary, CheckoutProblem, LocalWork, PullRequest, UncommittedFiles};

/// What one post says of the thread's repository or its pull request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RepoNotice {
    #[serde(rename = "chosen")]
    Chosen {
        #[serde(rename = "name")]
        name: String,
        #[serde(rename = "base")]
        base: Option<String>,
        #[serde(rename = "pull_request")]
        pull_request: Option<PullRequest>,
    },
    #[serde(rename = "not_chosen")]
    NotChosen {
        #[serde(rename = "name")]
        name: String,
        #[serde(rename = "cause")]
        cause: String,
        /// How many requests were meant for that repository, and have not run.
        #[serde(rename = "refused")]
        refused: usize,
    },
    #[serde(rename = "problem")]
    Problem(CheckoutProblem),
    /// Why nothing could be done to the folder before a turn.
    #[serde(rename = "not_prepared")]
    NotPrepared(String),
    /// A button that hands this work over, to that pull request if there is one.
    #[serde(rename = "offer")]
    Offer {
        #[serde(rename = "work")]
        work: LocalWork,
        #[serde(rename = "pull_request")]
        pull_request: Option<u64>,
    },
    /// The push waits for the work that was asked for before it.
    #[serde(rename = "awaiting_turn")]
    AwaitingTurn,
    #[serde(rename = "pushing")]
    Pushing,
    #[serde(rename = "asked_to_commit")]
    AskedToCommit(UncommittedFiles),
    /// The commits change nothing. These files are in none of them.
    #[serde(rename = "no_change")]
    NoChange(UncommittedFiles),
    /// The pull request has all of the thread's commits.
    #[serde(rename = "updated")]
    Updated {
        #[serde(rename = "pull_request")]
        pull_request: PullRequest,
        #[serde(rename = "has_new_commits")]
        has_new_commits: bool,
    },
    #[serde(rename = "left_out")]
    LeftOut(UncommittedFiles),
    #[serde(rename = "not_pushed")]
    NotPushed(String),
    #[serde(rename = "not_opened")]
    NotOpened {
        #[serde(rename = "branch")]
        branch: String,
        #[serde(rename = "cause")]
        cause: String,
    },
    /// The one message that is kept current.
    #[serde(rename = "status")]
    Status(PullRequestStatus),
    /// The agent is set to work on these failed checks, and on the reviews by these people.
    #[serde(rename = "woken")]
    Woken {
        #[serde(rename = "checks")]
        checks: Vec<String>,
        #[serde(rename = "reviewers")]
        reviewers: Vec<String>,
        #[serde(rename = "round")]
        round: u8,
        #[serde(rename = "limit")]
        limit: u8,
    },
    /// The agent has had all its rounds, and there are findings again.
    #[serde(rename = "needs_person")]
    NeedsPerson {
        #[serde(rename = "requester")]
        requester: Actor,
        #[serde(rename = "pull_request")]
        pull_request: PullRequest,
        #[serde(rename = "rounds")]
        rounds: u8,
    },
    #[serde(rename = "unfollowed")]
    Unfollowed(u64),
    #[serde(rename = "ended")]
    Ended(PullRequest),
}

/// How a pull request stands, as far as the thread knows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequestStatus {
    #[serde(rename = "pull_request")]
    pub pull_request: PullRequest,
    #[serde(rename = "checks")]
    pub checks: CheckSummary,
    #[serde(rename = "is_followed")]
    pub is_followed: bool,
    /// Why the forge tells nothing newer.
    #[serde(rename = "problem")]
    pub problem: Option<String>,
}

/// What `!status` shows of a thread's clone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RepoStatus {
    #[serde(rename = "address")]
    pub address: String,
    #[serde(rename = "branch")]
    pub branch: Option<String>,
    #[serde(rename = "base")]
    pub base: Option<String>,
    /// It is added once the clone has been looked at.
    #[serde(rename = "work")]
    pub work: Option<Inspection>,
    #[serde(rename = "pull_request")]
    pub pull_request: Option<PullRequestStatus>,
}

/// What a look at the clone has found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inspection {
    #[serde(rename = "found")]
    Found(LocalWork),
    /// It has failed, for this cause.
    #[serde(rename = "failed")]
    Failed(String),
}

/// How far a handover had come when a Stop ended it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StoppedHandover {
    #[serde(rename = "waiting")]
    Waiting,
    #[serde(rename = "pushing")]
    Pushing,
    #[serde(rename = "opening")]
    Opening,
}
