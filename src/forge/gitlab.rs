//! GitLab's paths and shapes. It calls a pull request a merge request, and has comments in the place of reviews.

use std::collections::BTreeMap;
use std::convert::identity;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{CheckWithJob, ForgeApi, MAX_REVIEWS, PullRequestDetails, line_comment};
use super::client::{Client, encoded};
use super::{MissingAccess, Result};
use crate::conversation::repo::{
    Check, CheckState, PullRequest, PullRequestState, PullRequestText, Review, ReviewerRole, SeenFindings, Verdict,
};

/// The prefix of a title that makes a pull request a draft.
const DRAFT: &str = "Draft: ";
/// The level of access from which a member can push.
const DEVELOPER: u64 = 30;

/// One project on GitLab.
pub struct GitLab<'a>(pub &'a Client);

/// A merge request.
#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    web_url: String,
    title: String,
    description: Option<String>,
    state: String,
    draft: bool,
    source_branch: String,
    target_branch: String,
    source_project_id: Option<u64>,
    target_project_id: u64,
    /// GitLab fills this in a moment after it has made the merge request.
    sha: Option<String>,
    head_pipeline: Option<Pipeline>,
}

/// The latest pipeline of a merge request.
#[derive(Deserialize)]
struct Pipeline {
    sha: String,
    #[serde(rename = "ref")]
    name: String,
}

/// A job, or a check that an outside service reports.
#[derive(Deserialize)]
struct Status {
    id: u64,
    name: String,
    status: String,
    description: Option<String>,
    target_url: Option<String>,
    #[serde(default)]
    allow_failure: bool,
}

/// A comment, or what GitLab itself notes on a merge request.
#[derive(Deserialize)]
struct Note {
    id: u64,
    body: String,
    system: bool,
    author: User,
    position: Option<NotePosition>,
    #[serde(default)]
    resolved: Option<bool>,
}

/// An account, such as a note's author.
#[derive(Deserialize)]
struct User {
    id: u64,
    username: String,
}

/// The line that a note is about.
#[derive(Deserialize)]
struct NotePosition {
    new_path: Option<String>,
    new_line: Option<u64>,
    old_line: Option<u64>,
}

/// Somebody's access to a project, through it or through any of its groups.
#[derive(Deserialize)]
struct Member {
    access_level: u64,
}

impl GitLab<'_> {
    fn path(&self, rest: &str) -> String {
        format!("/projects/{}{rest}", encoded(&self.0.path))
    }

    /// The commit that has a merge request's checks: the trial merge of its newest commit, or else that commit.
    async fn checked_commit<'d>(&self, details: &'d PullRequestDetails) -> Result<&'d str> {
        let head = details.pull_request.head.as_str();
        let Some(merge) = &details.trial_merge else { return Ok(head) };
        // Just after a push, the latest pipeline is still that of the commit before.
        let commit: Value = self.0.get(&self.path(&format!("/repository/commits/{}", encoded(merge)))).await?;
        let is_current = commit["parent_ids"].as_array().is_some_and(|parents| parents.iter().any(|it| it == head));
        Ok(if is_current { merge.as_str() } else { head })
    }

    async fn may_push(&self, user: u64) -> Result<bool> {
        let member: Option<Member> = self.0.get_if_visible(&self.path(&format!("/members/all/{user}"))).await?;
        Ok(member.is_some_and(|member| member.access_level >= DEVELOPER))
    }

    async fn role(&self, author: &User) -> Result<ReviewerRole> {
        if self.0.account_name("username").await?.is_some_and(|own| own == author.username) {
            return Ok(ReviewerRole::Bot);
        }
        Ok(if self.may_push(author.id).await? { ReviewerRole::Writer } else { ReviewerRole::Outsider })
    }
}

impl ForgeApi for GitLab<'_> {
    async fn pull_request(&self, number: u64) -> Result<PullRequestDetails> {
        self.0.get::<MergeRequest>(&self.path(&format!("/merge_requests/{number}"))).await.map(Into::into)
    }

    async fn pull_requests_from(&self, branch: &str) -> Result<Vec<PullRequestDetails>> {
        let path = self.path(&format!("/merge_requests?state=all&source_branch={}&per_page=100", encoded(branch)));
        let found: Vec<MergeRequest> = self.0.list(&path, identity).await?;
        Ok(found.into_iter().map(Into::into).collect())
    }

    async fn create_draft(&self, branch: &str, base: &str, text: &PullRequestText) -> Result<PullRequestDetails> {
        let title = format!("{DRAFT}{}", text.title);
        let description = without_quick_actions(&text.body);
        let draft = json!({"source_branch": branch, "target_branch": base, "title": title, "description": description});
        self.0.write::<MergeRequest>(Method::POST, &self.path("/merge_requests"), draft).await.map(Into::into)
    }

    async fn edit(&self, pull_request: &PullRequest, text: &PullRequestText) -> Result<PullRequestDetails> {
        let title = if pull_request.is_draft { format!("{DRAFT}{}", text.title) } else { text.title.clone() };
        let change = json!({"title": title, "description": without_quick_actions(&text.body)});
        let path = self.path(&format!("/merge_requests/{}", pull_request.number));
        self.0.write::<MergeRequest>(Method::PUT, &path, change).await.map(Into::into)
    }

    async fn checks(&self, details: &PullRequestDetails) -> Result<Vec<CheckWithJob>> {
        let commit = self.checked_commit(details).await?;
        if commit.is_empty() {
            return Ok(Vec::new());
        }
        let path = self.path(&format!("/repository/commits/{}/statuses?per_page=100", encoded(commit)));
        let statuses: Vec<Status> = self.0.list(&path, identity).await?;
        Ok(statuses.into_iter().map(CheckWithJob::from).collect())
    }

    async fn log(&self, _: &str, _: &Check, job: Option<u64>) -> Result<Option<String>> {
        let Some(job) = job else { return Ok(None) };
        self.0.log(&self.path(&format!("/jobs/{job}/trace"))).await
    }

    async fn reviews(&self, pull_request: &PullRequest, seen: &SeenFindings) -> Result<Vec<Review>> {
        let path = self.path(&format!("/merge_requests/{}/notes?sort=asc&per_page=100", pull_request.number));
        let mut notes: Vec<Note> = self.0.list(&path, identity).await?;
        notes.retain(|note| !note.system && note.resolved != Some(true) && !seen.has_review(note.id));
        let mut roles = BTreeMap::new();
        let mut reviews = Vec::new();
        for Note { id, body, author, position, .. } in notes.into_iter().take(MAX_REVIEWS) {
            let role = match roles.get(&author.id) {
                Some(role) => *role,
                None => self.role(&author).await?,
            };
            roles.insert(author.id, role);
            let (summary, comments) = match position {
                Some(NotePosition { new_path: Some(path), new_line, old_line }) => {
                    (String::new(), vec![line_comment(&path, new_line.or(old_line), &body)])
                }
                _ => (body, Vec::new()),
            };
            let link = Some(format!("{}#note_{id}", pull_request.link));
            reviews.push(Review {
                id,
                author: author.username,
                role,
                verdict: Verdict::Comments,
                link,
                summary,
                comments,
            });
        }
        Ok(reviews)
    }

    async fn missing_access(&self) -> Result<Option<MissingAccess>> {
        let own: User = self.0.get("/user").await?;
        Ok((!self.may_push(own.id).await?).then_some(MissingAccess::Push))
    }
}

/// Puts a zero-width space before each line that begins with a slash.
///
/// GitLab carries out a line such as `/merge` or `/approve` in a description, as the account that wrote it.
fn without_quick_actions(body: &str) -> String {
    let escape = |line: &str| if line.starts_with('/') { format!("\u{200b}{line}") } else { line.to_owned() };
    Vec::from_iter(body.replace('\r', "").lines().map(escape)).join("\n")
}

impl From<Status> for CheckWithJob {
    fn from(Status { id, name, status, description, target_url, allow_failure }: Status) -> Self {
        let state = match status.as_str() {
            "success" => CheckState::Passed,
            "failed" if !allow_failure => CheckState::Failed,
            "failed" | "canceled" | "canceling" | "skipped" | "manual" => CheckState::Neutral,
            _ => CheckState::Pending,
        };
        Self { check: Check { name, state, link: target_url, output: description.unwrap_or_default() }, job: Some(id) }
    }
}

impl From<MergeRequest> for PullRequestDetails {
    fn from(wire: MergeRequest) -> Self {
        let state = match wire.state.as_str() {
            "merged" => PullRequestState::Merged,
            "closed" => PullRequestState::Closed,
            // It is "locked" for the moment that a merge takes.
            _ => PullRequestState::Open,
        };
        let pull_request = PullRequest {
            number: wire.iid,
            link: wire.web_url,
            title: wire.title.strip_prefix(DRAFT).unwrap_or(&wire.title).to_owned(),
            state,
            is_draft: wire.draft,
            branch: wire.source_branch,
            is_from_fork: wire.source_project_id != Some(wire.target_project_id),
            base: wire.target_branch,
            head: wire.sha.unwrap_or_default(),
        };
        let pipeline =
            wire.head_pipeline.filter(|it| it.name.starts_with("refs/merge-requests/") && it.name.ends_with("/merge"));
        let trial_merge = pipeline.map(|pipeline| pipeline.sha);
        Self { pull_request, body: wire.description.unwrap_or_default(), trial_merge }
    }
}
