//! A pull request's title and description, made from the messages of its commits.

use crate::conversation::repo::{MAX_TITLE_CHARS, PullRequestText};
use crate::conversation::shorten;
use crate::workspace::Error;
use crate::workspace::credit::TRAILER;
use crate::workspace::git::Git;

const MAX_LISTED_COMMITS: usize = 50;
const MAX_BODY_CHARS: usize = 16_000;

/// One commit's message, and who wrote it.
pub struct CommitMessage {
    pub author_email: String,
    subject: String,
    body: String,
}

impl CommitMessage {
    /// Lists the commits that `head` has and `base` lacks, oldest first and without merges.
    pub async fn list(git: &Git<'_>, base: &str, head: &str) -> Result<Vec<Self>, Error> {
        let commits = git.list_commits(["%ae", "%s", "%b"], &["--no-merges", "--reverse", head, "--not", base]).await?;
        Ok(commits.into_iter().map(|[author_email, subject, body]| Self { author_email, subject, body }).collect())
    }

    fn body_without_trailer(&self) -> String {
        let lines = Vec::from_iter(self.body.lines().filter(|line| !line.starts_with(TRAILER)));
        lines.join("\n").trim().to_owned()
    }

    /// The commit's part of a description that lists several.
    fn section(&self) -> String {
        format!("**{}**\n\n{}", self.subject, self.body_without_trailer()).trim_end().to_owned()
    }
}

/// Makes the text. Its title is the first commit's subject, or else the name of the branch.
pub fn pull_request_text(commits: &[CommitMessage], branch: &str) -> PullRequestText {
    let mut body = match commits {
        [only] => only.body_without_trailer(),
        _ => Vec::from_iter(commits.iter().take(MAX_LISTED_COMMITS).map(CommitMessage::section)).join("\n\n"),
    };
    if commits.len() > MAX_LISTED_COMMITS {
        body += &format!("\n\nAnd {} more commits.", commits.len() - MAX_LISTED_COMMITS);
    }
    let subject = commits.first().map(|commit| commit.subject.trim()).filter(|subject| !subject.is_empty());
    let mut title = subject.unwrap_or(branch).to_owned();
    shorten(&mut title, MAX_TITLE_CHARS);
    shorten(&mut body, MAX_BODY_CHARS);
    PullRequestText { title, body }
}
