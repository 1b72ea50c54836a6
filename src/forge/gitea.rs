//! Gitea's paths and shapes, which Forgejo has too. Many are GitHub's.

use std::convert::identity;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{CheckWithJob, ForgeApi, PullRequestDetails, line_comment};
use super::client::{Client, encoded};
use super::github::{WirePullRequest, status_state};
use super::{MissingAccess, Result, reviews};
use crate::conversation::repo::{Check, PullRequest, PullRequestText, Review, ReviewerRole, SeenFindings};

/// The prefix of a title that makes a pull request a draft.
const DRAFT: &str = "WIP: ";
/// How many of a commit's workflow runs are searched for a job.
const MAX_RUNS: usize = 10;

/// One repository on Gitea.
pub struct Gitea<'a>(pub &'a Client);

/// One page of a commit's statuses.
#[derive(Deserialize)]
struct Statuses {
    statuses: Option<Vec<Status>>,
}

/// A check.
#[derive(Deserialize)]
struct Status {
    context: String,
    status: String,
    description: String,
    target_url: String,
}

/// A review's comment on a line of the new file, or else of the old.
#[derive(Deserialize)]
struct ReviewComment {
    path: String,
    position: u64,
    original_position: u64,
    body: String,
}

impl Gitea<'_> {
    fn path(&self, rest: &str) -> String {
        format!("/repos/{}{rest}", self.0.path)
    }

    /// The array that a reply has under `key`. It is empty if the account can't see the path.
    async fn array_at(&self, rest: &str, key: &str) -> Result<Vec<Value>> {
        let reply: Option<Value> = self.0.get_if_visible(&self.path(rest)).await?;
        Ok(reply.and_then(|reply| reply[key].as_array().cloned()).unwrap_or_default())
    }
}

impl ForgeApi for Gitea<'_> {
    async fn pull_request(&self, number: u64) -> Result<PullRequestDetails> {
        self.0.get(&self.path(&format!("/pulls/{number}"))).await.map(details_of)
    }

    /// Gitea has no filter for this. Its look-up by two branches finds only the oldest.
    async fn pull_requests_from(&self, branch: &str) -> Result<Vec<PullRequestDetails>> {
        let mut found: Vec<WirePullRequest> = self.0.list(&self.path("/pulls?state=open&limit=50"), identity).await?;
        found.extend(self.0.get::<Vec<_>>(&self.path("/pulls?state=closed&sort=recentupdate&limit=50")).await?);
        Ok(found.into_iter().filter(|it| it.head.label == branch).map(details_of).collect())
    }

    async fn create_draft(&self, branch: &str, base: &str, text: &PullRequestText) -> Result<PullRequestDetails> {
        let draft = json!({"head": branch, "base": base, "title": format!("{DRAFT}{}", text.title), "body": text.body});
        self.0.write(Method::POST, &self.path("/pulls"), draft).await.map(details_of)
    }

    async fn edit(&self, pull_request: &PullRequest, text: &PullRequestText) -> Result<PullRequestDetails> {
        let title = if pull_request.is_draft { format!("{DRAFT}{}", text.title) } else { text.title.clone() };
        let path = self.path(&format!("/pulls/{}", pull_request.number));
        self.0.write(Method::PATCH, &path, json!({"title": title, "body": text.body})).await.map(details_of)
    }

    async fn checks(&self, details: &PullRequestDetails) -> Result<Vec<CheckWithJob>> {
        let path = self.path(&format!("/commits/{}/status?limit=50", encoded(&details.pull_request.head)));
        let statuses = self.0.list(&path, |page: Statuses| page.statuses.unwrap_or_default()).await?;
        let check = |Status { context, status, description, target_url }| {
            let link = Some(target_url).filter(|link| !link.is_empty());
            let check = Check { name: context, state: status_state(&status), link, output: description };
            CheckWithJob { check, job: None }
        };
        Ok(statuses.into_iter().map(check).collect())
    }

    /// Gitea's own Actions report a status that links to the job's page.
    async fn log(&self, head: &str, check: &Check, _: Option<u64>) -> Result<Option<String>> {
        let Some(page) = check.link.as_deref().filter(|link| link.contains("/actions/runs/")) else { return Ok(None) };
        let runs = self.array_at(&format!("/actions/runs?head_sha={}", encoded(head)), "workflow_runs").await?;
        for run in runs.iter().take(MAX_RUNS) {
            let run_id = run["id"].as_u64().unwrap_or(0);
            let jobs = self.array_at(&format!("/actions/runs/{run_id}/jobs?limit=50"), "jobs").await?;
            let job = jobs.iter().find(|job| job["html_url"].as_str().is_some_and(|link| link.ends_with(page)));
            if let Some(id) = job.and_then(|job| job["id"].as_u64()) {
                return self.0.log(&self.path(&format!("/actions/jobs/{id}/logs"))).await;
            }
        }
        Ok(None)
    }

    async fn reviews(&self, pull_request: &PullRequest, seen: &SeenFindings) -> Result<Vec<Review>> {
        let path = self.path(&format!("/pulls/{}/reviews", pull_request.number));
        let listed = self.0.list(&format!("{path}?limit=50"), identity).await?;
        let mut reviews = reviews::unseen(self.0, listed, seen).await?;
        for review in &mut reviews {
            if review.role == ReviewerRole::Writer {
                let comments: Vec<ReviewComment> = self.0.get(&format!("{path}/{}/comments", review.id)).await?;
                let line = |comment: &ReviewComment| Some(comment.position.max(comment.original_position));
                review.comments = comments.iter().map(|it| line_comment(&it.path, line(it), &it.body)).collect();
            }
        }
        Ok(reviews)
    }

    async fn missing_access(&self) -> Result<Option<MissingAccess>> {
        let repository: Value = self.0.get(&self.path("")).await?;
        let rights = [("push", MissingAccess::Push), ("admin", MissingAccess::SeePermissions)];
        Ok(rights.into_iter().find(|(right, _)| repository["permissions"][right] != true).map(|(_, missing)| missing))
    }
}

/// Reads a pull request, and takes the mark of a draft off its title.
fn details_of(wire: WirePullRequest) -> PullRequestDetails {
    // Once the branch is deleted, only the label names it.
    let branch = wire.head.label.clone();
    let mut details = PullRequestDetails::from(wire);
    let pull_request = &mut details.pull_request;
    pull_request.branch = branch;
    if let Some(title) = pull_request.title.strip_prefix(DRAFT) {
        pull_request.title = title.to_owned();
        pull_request.is_draft = true;
    }
    details
}
