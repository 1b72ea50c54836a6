//! GitLab's paths and shapes. It calls a pull request a merge request, and has comments in the place of reviews.

use std::collections::BTreeMap;
use std::convert::identity;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, encoded};
use super::{Described, ForgeApi, MAX_REVIEWS, MissingAccess, Result, line_comment};
use crate::conversation::repo::{
    Check, CheckState, PullRequest, PullRequestState, PullRequestText, Review, SeenFindings, Standing, Verdict,
};

/// A title that begins so makes a draft.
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
    author: NoteAuthor,
    position: Option<NotePosition>,
    #[serde(default)]
    resolved: Option<bool>,
}

/// Who wrote a note.
#[derive(Deserialize)]
struct NoteAuthor {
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

    async fn may_push(&self, user: u64) -> Result<bool> {
        let member: Option<Member> = self.0.get_if_visible(&self.path(&format!("/members/all/{user}"))).await?;
        Ok(member.is_some_and(|member| member.access_level >= DEVELOPER))
    }

    async fn standing(&self, author: &NoteAuthor) -> Result<Standing> {
        if self.0.account("username").await?.is_some_and(|own| own == author.username) {
            return Ok(Standing::Bot);
        }
        Ok(if self.may_push(author.id).await? { Standing::Writer } else { Standing::Outsider })
    }
}

impl ForgeApi for GitLab<'_> {
    async fn pull_request(&self, number: u64) -> Result<Described> {
        self.0.get::<MergeRequest>(&self.path(&format!("/merge_requests/{number}"))).await.map(Into::into)
    }

    async fn pull_requests_from(&self, branch: &str) -> Result<Vec<Described>> {
        let path = self.path(&format!("/merge_requests?state=all&source_branch={}&per_page=100", encoded(branch)));
        let found: Vec<MergeRequest> = self.0.list(&path, identity).await?;
        Ok(found.into_iter().map(Into::into).collect())
    }

    async fn create_draft(&self, branch: &str, base: &str, text: &PullRequestText) -> Result<Described> {
        let (title, description) = (format!("{DRAFT}{}", text.title), without_quick_actions(&text.body));
        let draft = json!({"source_branch": branch, "target_branch": base, "title": title, "description": description});
        self.0.write::<MergeRequest>(Method::POST, &self.path("/merge_requests"), draft).await.map(Into::into)
    }

    async fn edit(&self, pull_request: &PullRequest, text: &PullRequestText) -> Result<Described> {
        let title = if pull_request.is_draft { format!("{DRAFT}{}", text.title) } else { text.title.clone() };
        let change = json!({"title": title, "description": without_quick_actions(&text.body)});
        let path = self.path(&format!("/merge_requests/{}", pull_request.number));
        self.0.write::<MergeRequest>(Method::PUT, &path, change).await.map(Into::into)
    }

    async fn checks(
        &self,
        Described { pull_request, tested_commit, .. }: &Described,
    ) -> Result<Vec<(Check, Option<u64>)>> {
        let mut commit = &pull_request.head;
        if let Some(merge) = tested_commit {
            // Just after a push, the latest pipeline is still that of the commit before.
            let details: Value = self.0.get(&self.path(&format!("/repository/commits/{}", encoded(merge)))).await?;
            if details["parent_ids"].as_array().is_some_and(|parents| parents.iter().any(|parent| parent == commit)) {
                commit = merge;
            }
        }
        if commit.is_empty() {
            return Ok(Vec::new());
        }
        let path = self.path(&format!("/repository/commits/{}/statuses?per_page=100", encoded(commit)));
        let check = |Status { id, name, status, description, target_url, allow_failure }| {
            let state = match status.as_str() {
                "success" => CheckState::Passed,
                "failed" if !allow_failure => CheckState::Failed,
                "failed" | "canceled" | "canceling" | "skipped" | "manual" => CheckState::Neutral,
                _ => CheckState::Pending,
            };
            (Check { name, state, link: target_url, output: description.unwrap_or_default() }, Some(id))
        };
        Ok(self.0.list(&path, identity::<Vec<Status>>).await?.into_iter().map(check).collect())
    }

    async fn log(&self, _: &str, _: &Check, job: Option<u64>) -> Result<Option<String>> {
        let Some(job) = job else { return Ok(None) };
        self.0.log(&self.path(&format!("/jobs/{job}/trace"))).await
    }

    async fn reviews(&self, pull_request: &PullRequest, seen: &SeenFindings) -> Result<Vec<Review>> {
        let path = self.path(&format!("/merge_requests/{}/notes?sort=asc&per_page=100", pull_request.number));
        let mut notes: Vec<Note> = self.0.list(&path, identity).await?;
        notes.retain(|note| !note.system && note.resolved != Some(true) && !seen.has_review(note.id));
        let mut standings = BTreeMap::new();
        let mut reviews = Vec::new();
        for Note { id, body, author, position, .. } in notes.into_iter().take(MAX_REVIEWS) {
            let standing = match standings.get(&author.id) {
                Some(standing) => *standing,
                None => self.standing(&author).await?,
            };
            standings.insert(author.id, standing);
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
                standing,
                verdict: Verdict::Comments,
                link,
                summary,
                comments,
            });
        }
        Ok(reviews)
    }

    async fn missing_access(&self) -> Result<Option<MissingAccess>> {
        let own: NoteAuthor = self.0.get("/user").await?;
        Ok((!self.may_push(own.id).await?).then_some(MissingAccess::Push))
    }
}

/// GitLab carries out a line such as `/merge` or `/approve` in a description, as the account that wrote it.
fn without_quick_actions(body: &str) -> String {
    let lines = body.replace('\r', "");
    Vec::from_iter(
        lines.lines().map(|line| if line.starts_with('/') { format!("\u{200b}{line}") } else { line.to_owned() }),
    )
    .join("\n")
}

impl From<MergeRequest> for Described {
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
        let trial_merge =
            wire.head_pipeline.filter(|it| it.name.starts_with("refs/merge-requests/") && it.name.ends_with("/merge"));
        Self { pull_request, body: wire.description.unwrap_or_default(), tested_commit: trial_merge.map(|it| it.sha) }
    }
}
