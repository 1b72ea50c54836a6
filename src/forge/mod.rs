//! GitHub, GitLab and Gitea: a repository's pull requests, with their checks and reviews.
//!
//! [`rest`] has what the three share: paging, conditional requests and rate limits. Each has a file for its own paths
//! and shapes, behind [`ForgeApi`]. Nothing here can merge.

mod client;
mod description;
mod gitea;
mod github;
mod github_app;
mod gitlab;
mod log;
mod rest;
mod reviews;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use self::client::{Client, Connection};
pub use self::description::Attribution;
use self::gitea::Gitea;
use self::github::GitHub;
use self::gitlab::GitLab;
use crate::config::{Config, ForgeConfig, ForgeCredentials, ForgeKind, Repository};
use crate::conversation::repo::{
    Check, OpenRequest, PollRequest, PullRequest, PullRequestReport, PullRequestText, RepoFailure, Review, SeenFindings,
};

/// How many logs one look at a pull request reads, and how many reviews. Any further reviews wait for the next look.
const MAX_LOGS: usize = 5;
const MAX_REVIEWS: usize = 100;

type Result<T, E = RepoFailure> = std::result::Result<T, E>;

/// What each kind of forge does in its own way, for one repository.
trait ForgeApi {
    async fn pull_request(&self, number: u64) -> Result<Described>;

    /// The pull requests from this branch: any that is open, and those that have ended lately.
    async fn pull_requests_from(&self, branch: &str) -> Result<Vec<Described>>;

    async fn create_draft(&self, branch: &str, base: &str, text: &PullRequestText) -> Result<Described>;

    /// Replaces the title and the description. A draft stays one.
    async fn edit(&self, pull_request: &PullRequest, text: &PullRequestText) -> Result<Described>;

    /// The checks of the newest commit, each with the id of its job if that may have a log.
    async fn checks(&self, pull_request: &Described) -> Result<Vec<(Check, Option<u64>)>>;

    /// The end of a failed check's log, if the forge has one.
    async fn log(&self, head: &str, check: &Check, job: Option<u64>) -> Result<Option<String>>;

    /// The first [`MAX_REVIEWS`] submitted reviews that have not been seen.
    async fn reviews(&self, pull_request: &PullRequest, seen: &SeenFindings) -> Result<Vec<Review>>;

    /// Says what the bot's account lacks for this repository, if anything.
    async fn missing_access(&self) -> Result<Option<MissingAccess>>;
}

/// A pull request, with what only this module needs of it.
struct Described {
    pull_request: PullRequest,
    body: String,
    /// The commit that its checks run on, if that is a trial merge and not its own newest.
    tested_commit: Option<String>,
}

/// What the bot's account can't do in a repository.
#[derive(Debug, PartialEq, Eq)]
pub enum MissingAccess {
    Push,
    /// It can't ask who else has write access.
    SeePermissions,
}

/// The connections to all forges. Clones share them, and with them what is known of each one's rate limit.
#[derive(Clone, Default)]
pub struct Forges(Arc<Mutex<BTreeMap<u64, Arc<Connection>>>>);

/// One repository at its forge.
pub struct Project {
    kind: ForgeKind,
    client: Client,
}

/// Calls a function that is generic over [`ForgeApi`] with the project's own.
macro_rules! with_api {
    ($project:expr, $api:ident => $call:expr) => {
        match $project.kind {
            ForgeKind::GitHub => {
                Box::pin(async {
                    let $api = GitHub(&$project.client);
                    $call.await
                })
                .await
            }
            ForgeKind::GitLab => {
                Box::pin(async {
                    let $api = GitLab(&$project.client);
                    $call.await
                })
                .await
            }
            ForgeKind::Gitea => {
                Box::pin(async {
                    let $api = Gitea(&$project.client);
                    $call.await
                })
                .await
            }
        }
    };
}

impl Forges {
    /// Describes a repository's project, without calling its forge.
    pub fn project(&self, config: &Config, repository: &Repository) -> Result<Project> {
        let forge = repository.forge.as_ref().and_then(|name| config.forges.get(name));
        let forge = forge.ok_or_else(|| RepoFailure::lasting("the config has no forge for this repository"))?;
        let (api_url, path) = locate(forge, repository)
            .ok_or_else(|| RepoFailure::lasting(format!("{} names no owner and repository", repository.address())))?;

        // A reload can change the account, whose limits and replies are its own.
        let mut key = DefaultHasher::new();
        match &forge.credentials {
            ForgeCredentials::Token { value, .. } => {
                (&api_url, value.as_ref().map(SecretString::expose_secret)).hash(&mut key)
            }
            ForgeCredentials::GitHubApp { id, .. } => (&api_url, id).hash(&mut key),
        }
        let mut connections = self.0.lock();
        let connection = match connections.get(&key.finish()) {
            Some(connection) => connection.clone(),
            None => Arc::new(Connection::new(api_url, &config.environment)?),
        };
        connections.insert(key.finish(), connection.clone());
        Ok(Project { kind: forge.kind, client: Client { connection, credentials: forge.credentials.clone(), path } })
    }
}

impl Project {
    /// The user and the password for git. An App's token is good for at least ten more minutes.
    pub async fn git_sign_in(&self) -> Result<(&'static str, SecretString)> {
        let user = if self.kind == ForgeKind::GitHub { "x-access-token" } else { "oauth2" };
        Ok((user, self.client.token().await?))
    }

    pub async fn pull_request(&self, number: u64) -> Result<PullRequest> {
        Ok(with_api!(self, api => api.pull_request(number))?.pull_request)
    }

    /// Opens a draft for the work, unless it has a pull request already. Doing that again changes nothing.
    pub async fn open(&self, request: &OpenRequest, attribution: &Attribution) -> Result<PullRequest> {
        Ok(with_api!(self, api => open(&api, request, attribution))?.pull_request)
    }

    /// Like [`Self::report`], for a look that nobody waits for. It leaves the last of the rate limit to those who do.
    pub async fn poll(&self, request: &PollRequest) -> Result<PullRequestReport> {
        let _turn = self.client.connection.rest.admit_poll().await?;
        self.report(request).await
    }

    pub async fn report(&self, request: &PollRequest) -> Result<PullRequestReport> {
        with_api!(self, api => report(&api, request))
    }

    pub async fn missing_access(&self) -> Result<Option<MissingAccess>> {
        with_api!(self, api => api.missing_access())
    }
}

async fn open(api: &impl ForgeApi, request: &OpenRequest, attribution: &Attribution) -> Result<Described> {
    let OpenRequest { work, existing, text, .. } = request;
    let found = match existing {
        Some(number) => Some(api.pull_request(*number).await?),
        // An earlier attempt may have opened one whose reply was lost, and that may even have ended since.
        None => {
            let mut found = api.pull_requests_from(&work.branch).await?;
            found.retain(|it| {
                !it.pull_request.is_from_fork && (it.pull_request.is_open() || it.pull_request.head == work.head)
            });
            found.into_iter().max_by_key(|it| it.pull_request.is_open())
        }
    };
    let Some(found) = found else {
        let text = attribution.first_text(text.as_ref().unwrap_or(&work.text), work.has_stand_in);
        return api.create_draft(&work.branch, &work.base, &text).await;
    };
    let present = PullRequestText { title: found.pull_request.title.clone(), body: found.body.clone() };
    match attribution.later_text(&present, text.as_ref(), work.has_stand_in) {
        Some(text) if found.pull_request.is_open() => api.edit(&found.pull_request, &text).await,
        _ => Ok(found),
    }
}

async fn report(api: &impl ForgeApi, request: &PollRequest) -> Result<PullRequestReport> {
    let described = api.pull_request(request.number).await?;
    let mut checks = if described.pull_request.is_open() { api.checks(&described).await? } else { Vec::new() };
    let pull_request = described.pull_request;
    let mut reviews = Vec::new();
    if let Some(seen) = request.details_beyond.as_ref().filter(|_| pull_request.is_open()) {
        let failed = checks.iter_mut().filter(|(check, _)| seen.is_new_failure(&pull_request.head, check));
        for (check, job) in failed.take(MAX_LOGS) {
            // A log that can't be had must not keep the failure from the agent.
            let log = api.log(&pull_request.head, check, *job).await;
            let log = log.unwrap_or_else(|error| Some(format!("(Its log could not be read: {error})")));
            check.output = [check.output.as_str(), &log.unwrap_or_default()].join("\n").trim().to_owned();
        }
        reviews = api.reviews(&pull_request, seen).await?;
    }
    Ok(PullRequestReport { pull_request, checks: checks.into_iter().map(|(check, _)| check).collect(), reviews })
}

/// The root of the forge's API, and the repository's path there.
fn locate(forge: &ForgeConfig, repository: &Repository) -> Option<(Url, String)> {
    let page = Url::parse(&repository.page()).ok()?;
    let origin = page.origin().ascii_serialization();
    let parts = Vec::from_iter(page.path_segments()?);
    // GitLab has groups within groups, so only its `api_url` can tell that it lies under a path.
    let site_parts = match (forge.kind, &forge.api_url) {
        (ForgeKind::GitLab, Some(api)) => api.path_segments()?.count().saturating_sub(2),
        (ForgeKind::GitLab, None) => 0,
        (ForgeKind::GitHub | ForgeKind::Gitea, _) => parts.len().checked_sub(2)?,
    };
    let (site, path) = parts.split_at_checked(site_parts).filter(|(_, path)| path.len() >= 2)?;
    let site = String::from_iter(site.iter().map(|part| format!("/{part}")));
    let usual = match (forge.kind, page.host_str()?) {
        (ForgeKind::GitHub, host) if host == "github.com" || host.ends_with(".ghe.com") => {
            format!("https://api.{host}")
        }
        (ForgeKind::GitHub, _) => format!("{origin}/api/v3"),
        (ForgeKind::GitLab, _) => format!("{origin}/api/v4"),
        (ForgeKind::Gitea, _) => format!("{origin}{site}/api/v1"),
    };
    Some((forge.api_url.clone().or(usual.parse().ok())?, path.join("/")))
}

/// A comment on a line, after the file and the line.
fn line_comment(path: &str, line: Option<u64>, body: &str) -> String {
    let line = line.filter(|line| *line > 0).map(|line| format!(":{line}")).unwrap_or_default();
    format!("{path}{line}: {body}")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn located(kind: ForgeKind, api_url: Option<&str>, source: &str) -> Option<String> {
        let credentials = ForgeCredentials::Token { variable: String::new(), value: None };
        let api_url = api_url.map(|url| url.parse().unwrap());
        let url = source.parse().unwrap();
        let forge = ForgeConfig { name: String::new(), kind, url, api_url, credentials, poll: Duration::ZERO };
        locate(&forge, &Repository::new(source)).map(|(api, path)| format!("{api} {path}"))
    }

    #[test]
    fn the_api_is_found_from_a_repositorys_address() {
        use ForgeKind::{GitHub, GitLab, Gitea};
        for (kind, api_url, source, expected) in [
            (GitHub, None, "https://github.com/a/b.git", "https://api.github.com/ a/b"),
            (GitHub, None, "https://acme.ghe.com/a/b", "https://api.acme.ghe.com/ a/b"),
            (GitHub, None, "https://git.example:8443/a/b/", "https://git.example:8443/api/v3 a/b"),
            (Gitea, None, "https://x.example/git/a/b.git", "https://x.example/git/api/v1 a/b"),
            (GitLab, None, "https://gitlab.com/a/b/c.git", "https://gitlab.com/api/v4 a/b/c"),
            (
                GitLab,
                Some("https://x.example/git/api/v4"),
                "https://x.example/git/a/b",
                "https://x.example/git/api/v4 a/b",
            ),
        ] {
            assert_eq!(located(kind, api_url, source).as_deref(), Some(expected));
        }
        assert_eq!(located(GitLab, None, "https://gitlab.com/a"), None);
    }
}
