//! Gitea's paths and shapes, which Forgejo has too. Many are GitHub's.

use std::convert::identity;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, encoded};
use super::github::{WirePullRequest, status_state};
use super::{Described, ForgeApi, MissingAccess, Result, line_comment, reviews};
use crate::conversation::repo::{Check, PullRequest, PullRequestText, Review, SeenFindings, Standing};

/// A title that begins so makes a draft.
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
}

impl ForgeApi for Gitea<'_> {
    async fn pull_request(&self, number: u64) -> Result<Described> {
        self.0.get(&self.path(&format!("/pulls/{number}"))).await.map(describe)
    }

    /// Gitea has no filter for this. Its look-up by two branches finds only the oldest.
    async fn pull_requests_from(&self, branch: &str) -> Result<Vec<Described>> {
        let mut found: Vec<WirePullRequest> = self.0.list(&self.path("/pulls?state=open&limit=50"), identity).await?;
        found.extend(self.0.get::<Vec<_>>(&self.path("/pulls?state=closed&sort=recentupdate&limit=50")).await?);
        Ok(found.into_iter().filter(|it| it.head.label == branch).map(describe).collect())
    }

    async fn create_draft(&self, branch: &str, base: &str, text: &PullRequestText) -> Result<Described> {
        let draft = json!({"head": branch, "base": base, "title": format!("{DRAFT}{}", text.title), "body": text.body});
        self.0.write(Method::POST, &self.path("/pulls"), draft).await.map(describe)
    }

    async fn edit(&self, pull_request: &PullRequest, text: &PullRequestText) -> Result<Described> {
        let title = if pull_request.is_draft { format!("{DRAFT}{}", text.title) } else { text.title.clone() };
        let path = self.path(&format!("/pulls/{}", pull_request.number));
        self.0.write(Method::PATCH, &path, json!({"title": title, "body": text.body})).await.map(describe)
    }

    async fn checks(&self, described: &Described) -> Result<Vec<(Check, Option<u64>)>> {
        let path = self.path(&format!("/commits/{}/status?limit=50", encoded(&described.pull_request.head)));
        let statuses = self.0.list(&path, |page: Statuses| page.statuses.unwrap_or_default()).await?;
        let check = |Status { context, status, description, target_url }| {
            let link = Some(target_url).filter(|link| !link.is_empty());
            (Check { name: context, state: status_state(&status), link, output: description }, None)
        };
        Ok(statuses.into_iter().map(check).collect())
    }

    /// Gitea's own Actions report a status that links to the job's page.
    async fn log(&self, head: &str, check: &Check, _: Option<u64>) -> Result<Option<String>> {
        let Some(page) = check.link.as_deref().filter(|link| link.contains("/actions/runs/")) else { return Ok(None) };
        let list = async |path: String, key: &str| {
            let reply: Option<Value> = self.0.get_if_visible(&self.path(&path)).await?;
            Result::<_>::Ok(reply.and_then(|reply| reply[key].as_array().cloned()).unwrap_or_default())
        };
        for run in
            list(format!("/actions/runs?head_sha={}", encoded(head)), "workflow_runs").await?.iter().take(MAX_RUNS)
        {
            let jobs = list(format!("/actions/runs/{}/jobs?limit=50", run["id"].as_u64().unwrap_or(0)), "jobs").await?;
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
            if review.standing == Standing::Writer {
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

/// A pull request by its title without the mark of a draft. Once its branch is deleted, only the label names that.
fn describe(wire: WirePullRequest) -> Described {
    let branch = wire.head.label.clone();
    let mut described = Described::from(wire);
    let pull_request = &mut described.pull_request;
    pull_request.branch = branch;
    if let Some(title) = pull_request.title.strip_prefix(DRAFT) {
        (pull_request.title, pull_request.is_draft) = (title.to_owned(), true);
    }
    described
}
