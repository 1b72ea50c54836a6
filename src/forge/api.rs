//! What each kind of forge has to provide.

use super::{MissingAccess, Result};
use crate::conversation::repo::{Check, PullRequest, PullRequestText, Review, SeenFindings};

/// How many reviews one poll reads. Any further ones wait for the next.
pub const MAX_REVIEWS: usize = 100;

/// What each kind of forge does in its own way, for one repository.
pub trait ForgeApi {
    async fn pull_request(&self, number: u64) -> Result<PullRequestDetails>;

    /// The pull requests from this branch: any that is open, and those that have ended lately.
    async fn pull_requests_from(&self, branch: &str) -> Result<Vec<PullRequestDetails>>;

    async fn create_draft(&self, branch: &str, base: &str, text: &PullRequestText) -> Result<PullRequestDetails>;

    /// Replaces the title and the description. A draft stays one.
    async fn edit(&self, pull_request: &PullRequest, text: &PullRequestText) -> Result<PullRequestDetails>;

    /// The checks of the newest commit.
    async fn checks(&self, details: &PullRequestDetails) -> Result<Vec<CheckWithJob>>;

    /// The end of a failed check's log, if the forge has one.
    async fn log(&self, head: &str, check: &Check, job: Option<u64>) -> Result<Option<String>>;

    /// The first [`MAX_REVIEWS`] submitted reviews that have not been seen.
    async fn reviews(&self, pull_request: &PullRequest, seen: &SeenFindings) -> Result<Vec<Review>>;

    /// Says what the bot's account lacks for this repository, if anything.
    async fn missing_access(&self) -> Result<Option<MissingAccess>>;
}

/// A pull request, with what only this module needs of it.
pub struct PullRequestDetails {
    pub pull_request: PullRequest,
    pub body: String,
    /// The commit of the trial merge that its checks run on, if they don't run on its own newest.
    pub trial_merge: Option<String>,
}

/// A check, and the id of its job if that may have a log.
pub struct CheckWithJob {
    pub check: Check,
    pub job: Option<u64>,
}

/// Words a comment on a line as `path:line: body`.
pub fn line_comment(path: &str, line: Option<u64>, body: &str) -> String {
    let line = line.filter(|line| *line > 0).map(|line| format!(":{line}")).unwrap_or_default();
    format!("{path}{line}: {body}")
}
