//! GitHub's paths and shapes, which GitHub Enterprise has too.

use std::convert::identity;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{CheckWithJob, ForgeApi, PullRequestDetails, line_comment};
use super::client::{Client, encoded};
use super::{MissingAccess, Result, reviews};
use crate::conversation::repo::{
    Check, CheckState, PullRequest, PullRequestState, PullRequestText, Review, ReviewerRole, SeenFindings,
};

/// The app whose check runs are jobs with a log.
const ACTIONS: &str = "github-actions";

/// One repository on GitHub.
pub struct GitHub<'a>(pub &'a Client);

/// A pull request. Gitea gives it the same shape.
#[derive(Deserialize)]
pub struct WirePullRequest {
    number: u64,
    html_url: String,
    title: String,
    body: Option<String>,
    state: String,
    #[serde(default)]
    draft: bool,
    merged_at: Option<String>,
    pub head: WireBranch,
    base: WireBranch,
}

/// One side of a pull request.
#[derive(Deserialize)]
pub struct WireBranch {
    pub label: String,
    #[serde(rename = "ref")]
    pub name: String,
    sha: String,
    /// A fork that has been deleted has none.
    repo: Option<WireRepository>,
}

/// A repository.
#[derive(Deserialize, PartialEq)]
struct WireRepository {
    id: u64,
}

/// One page of check runs.
#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

/// A check that an app runs.
#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    output: CheckOutput,
    app: Value,
}

/// What a check run says of itself.
#[derive(Deserialize)]
struct CheckOutput {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

/// One page of a commit's statuses.
#[derive(Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

/// A check that an outside service reports.
#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

/// A review's comment on a line.
#[derive(Deserialize)]
struct ReviewComment {
    path: String,
    line: Option<u64>,
    original_line: Option<u64>,
    /// The diff up to that line.
    diff_hunk: String,
    body: String,
}

impl ReviewComment {
    /// The comment as text. It quotes the line itself, since GitHub can leave the line's number out.
    fn text(&self) -> String {
        let code = self.diff_hunk.lines().next_back().map(|line| format!("\n(on the line `{line}`)"));
        line_comment(&self.path, self.line.or(self.original_line), &self.body) + &code.unwrap_or_default()
    }
}

impl GitHub<'_> {
    fn path(&self, rest: &str) -> String {
        format!("/repos/{}{rest}", self.0.path)
    }
}

impl ForgeApi for GitHub<'_> {
    async fn pull_request(&self, number: u64) -> Result<PullRequestDetails> {
        self.0.get::<WirePullRequest>(&self.path(&format!("/pulls/{number}"))).await.map(Into::into)
    }

    async fn pull_requests_from(&self, branch: &str) -> Result<Vec<PullRequestDetails>> {
        let owner = self.0.path.split('/').next().unwrap_or_default();
        let path = self.path(&format!("/pulls?state=all&head={}&per_page=100", encoded(&format!("{owner}:{branch}"))));
        let mut found: Vec<WirePullRequest> = self.0.list(&path, identity).await?;
        found.retain(|it| it.head.name == branch);
        Ok(found.into_iter().map(Into::into).collect())
    }

    async fn create_draft(&self, branch: &str, base: &str, text: &PullRequestText) -> Result<PullRequestDetails> {
        let draft = json!({"head": branch, "base": base, "title": text.title, "body": text.body, "draft": true});
        self.0.write::<WirePullRequest>(Method::POST, &self.path("/pulls"), draft).await.map(Into::into)
    }

    async fn edit(&self, pull_request: &PullRequest, text: &PullRequestText) -> Result<PullRequestDetails> {
        let path = self.path(&format!("/pulls/{}", pull_request.number));
        let change = json!({"title": text.title, "body": text.body});
        self.0.write::<WirePullRequest>(Method::PATCH, &path, change).await.map(Into::into)
    }

    async fn checks(&self, details: &PullRequestDetails) -> Result<Vec<CheckWithJob>> {
        let commit = self.path(&format!("/commits/{}", encoded(&details.pull_request.head)));
        let runs = self.0.list(&format!("{commit}/check-runs?per_page=100"), |page: CheckRuns| page.check_runs).await?;
        let statuses = self.0.list(&format!("{commit}/status?per_page=100"), |page: Statuses| page.statuses).await?;
        Ok(runs.into_iter().map(CheckWithJob::from).chain(statuses.into_iter().map(CheckWithJob::from)).collect())
    }

    async fn log(&self, _: &str, _: &Check, job: Option<u64>) -> Result<Option<String>> {
        let Some(job) = job else { return Ok(None) };
        self.0.log(&self.path(&format!("/actions/jobs/{job}/logs"))).await
    }

    async fn reviews(&self, pull_request: &PullRequest, seen: &SeenFindings) -> Result<Vec<Review>> {
        let path = self.path(&format!("/pulls/{}/reviews", pull_request.number));
        let listed = self.0.list(&format!("{path}?per_page=100"), identity).await?;
        let mut reviews = reviews::unseen(self.0, listed, seen).await?;
        for review in &mut reviews {
            if review.role == ReviewerRole::Writer {
                let path = format!("{path}/{}/comments?per_page=100", review.id);
                let comments: Vec<ReviewComment> = self.0.list(&path, identity).await?;
                review.comments = comments.iter().map(ReviewComment::text).collect();
            }
        }
        Ok(reviews)
    }

    async fn missing_access(&self) -> Result<Option<MissingAccess>> {
        let repository: Value = self.0.get(&self.path("")).await?;
        // These permissions are a person's, and say nothing of an App's.
        Ok((!self.0.is_app() && repository["permissions"]["push"] != true).then_some(MissingAccess::Push))
    }
}

/// The state of a commit's status, in GitHub's or Gitea's word for it.
pub fn status_state(word: &str) -> CheckState {
    match word {
        "pending" => CheckState::Pending,
        "success" => CheckState::Passed,
        "failure" | "error" => CheckState::Failed,
        _ => CheckState::Neutral,
    }
}

impl From<CheckRun> for CheckWithJob {
    fn from(CheckRun { id, name, conclusion, html_url, output, app }: CheckRun) -> Self {
        let state = match conclusion.as_deref() {
            None => CheckState::Pending,
            Some("success") => CheckState::Passed,
            Some("failure" | "timed_out" | "startup_failure") => CheckState::Failed,
            Some(_) => CheckState::Neutral,
        };
        let output = Vec::from_iter([output.title, output.summary, output.text].into_iter().flatten()).join("\n");
        Self { check: Check { name, state, link: html_url, output }, job: (app["slug"] == ACTIONS).then_some(id) }
    }
}

impl From<Status> for CheckWithJob {
    fn from(Status { context, state, description, target_url }: Status) -> Self {
        let output = description.unwrap_or_default();
        Self { check: Check { name: context, state: status_state(&state), link: target_url, output }, job: None }
    }
}

impl From<WirePullRequest> for PullRequestDetails {
    fn from(wire: WirePullRequest) -> Self {
        let state = match (wire.state.as_str(), wire.merged_at) {
            ("open", _) => PullRequestState::Open,
            (_, Some(_)) => PullRequestState::Merged,
            (_, None) => PullRequestState::Closed,
        };
        let pull_request = PullRequest {
            number: wire.number,
            link: wire.html_url,
            title: wire.title,
            state,
            is_draft: wire.draft,
            is_from_fork: wire.head.repo != wire.base.repo,
            branch: wire.head.name,
            base: wire.base.name,
            head: wire.head.sha,
        };
        Self { pull_request, body: wire.body.unwrap_or_default(), trial_merge: None }
    }
}
