//! A pull request, its checks and its reviews, in the same terms for every forge.

use serde::{Deserialize, Serialize};

/// The most characters of a pull request's title.
pub const MAX_TITLE_CHARS: usize = 200;
/// How many of the failed checks a summary names.
const MAX_NAMED_CHECKS: usize = 5;

/// A pull request, or what GitLab calls a merge request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    #[serde(rename = "number")]
    pub number: u64,
    #[serde(rename = "link")]
    pub link: String,
    #[serde(rename = "title")]
    pub title: String,
    #[serde(rename = "state")]
    pub state: PullRequestState,
    #[serde(rename = "is_draft")]
    pub is_draft: bool,
    #[serde(rename = "branch")]
    pub branch: String,
    /// Whether that branch is in another repository.
    #[serde(rename = "is_from_fork")]
    pub is_from_fork: bool,
    #[serde(rename = "base")]
    pub base: String,
    /// Its newest commit.
    #[serde(rename = "head")]
    pub head: String,
}

/// Whether a pull request has ended, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PullRequestState {
    #[serde(rename = "open")]
    Open,
    #[serde(rename = "merged")]
    Merged,
    #[serde(rename = "closed")]
    Closed,
}

/// A pull request's title and description.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequestText {
    #[serde(rename = "title")]
    pub title: String,
    /// Markdown.
    #[serde(rename = "body")]
    pub body: String,
}

/// What one look at a pull request has found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequestReport {
    pub pull_request: PullRequest,
    /// The checks of its newest commit.
    pub checks: Vec<Check>,
    /// The reviews that the thread has not seen, if details were asked for.
    pub reviews: Vec<Review>,
}

/// One check of a commit, such as a job of its CI.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    pub link: Option<String>,
    /// What it says of itself, and the end of its log if that was read.
    pub output: String,
}

/// How a check stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckState {
    Pending,
    Passed,
    Failed,
    /// It was skipped or cancelled, or is allowed to fail.
    Neutral,
}

/// A review that has been submitted. On GitLab each comment is one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Review {
    pub id: u64,
    pub author: String,
    pub role: ReviewerRole,
    pub verdict: Verdict,
    pub link: Option<String>,
    pub summary: String,
    /// Its comments on lines, each after its file and line.
    pub comments: Vec<String>,
}

/// What the author of a review is to the repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewerRole {
    /// It is the bot's own account.
    Bot,
    Writer,
    /// The forge does not say that they have write access.
    Outsider,
}

/// What a review concludes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Approves,
    RequestsChanges,
    Comments,
}

/// The findings that the agent has been told of, or that have been passed over.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenFindings {
    /// The commit that `checks` are about.
    #[serde(rename = "head")]
    head: String,
    #[serde(rename = "checks")]
    checks: Vec<String>,
    #[serde(rename = "reviews")]
    reviews: Vec<u64>,
}

/// The checks of a commit, counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckSummary {
    #[serde(rename = "passed")]
    pub passed: u32,
    #[serde(rename = "pending")]
    pub pending: u32,
    #[serde(rename = "failed")]
    pub failed: u32,
    /// The names of the first that have failed.
    #[serde(rename = "failed_names")]
    pub failed_names: Vec<String>,
}

impl PullRequest {
    pub fn is_open(&self) -> bool {
        self.state == PullRequestState::Open
    }
}

impl Review {
    /// Whether the agent should act on it. An approval asks for nothing, unless it comments on lines.
    pub fn asks_for_work(&self) -> bool {
        let has_request = match self.verdict {
            Verdict::Approves => !self.comments.is_empty(),
            Verdict::Comments => !self.comments.is_empty() || !self.summary.trim().is_empty(),
            Verdict::RequestsChanges => true,
        };
        has_request && self.role == ReviewerRole::Writer
    }
}

impl SeenFindings {
    /// Whether this check of that commit has failed, and the agent has not heard of it.
    pub fn is_new_failure(&self, head: &str, check: &Check) -> bool {
        check.state == CheckState::Failed && !(self.head == head && self.checks.contains(&check.name))
    }

    pub fn has_review(&self, id: u64) -> bool {
        self.reviews.contains(&id)
    }

    /// Notes all that the report holds. The lists are no longer than the forge's, of which only so many pages are read.
    pub fn add(&mut self, report: &PullRequestReport) {
        let head = &report.pull_request.head;
        let failed = report.checks.iter().filter(|check| self.is_new_failure(head, check));
        let failed = Vec::from_iter(failed.map(|check| check.name.clone()));
        if self.head != *head {
            self.head.clone_from(head);
            self.checks.clear();
        }
        self.checks.extend(failed);
        self.reviews.extend(report.reviews.iter().map(|review| review.id));
    }
}

impl CheckSummary {
    pub fn of(checks: &[Check]) -> Self {
        let in_state = |state| checks.iter().filter(move |check| check.state == state);
        Self {
            passed: in_state(CheckState::Passed).count() as u32,
            pending: in_state(CheckState::Pending).count() as u32,
            failed: in_state(CheckState::Failed).count() as u32,
            failed_names: in_state(CheckState::Failed).take(MAX_NAMED_CHECKS).map(|it| it.name.clone()).collect(),
        }
    }
}
