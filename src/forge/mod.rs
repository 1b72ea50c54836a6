//! GitHub, GitLab and Gitea: a repository's pull requests, with their checks and reviews.
//!
//! The three share [`client`], for tokens and paging, and [`rest`], for conditional requests and rate limits. Each has
//! a file for its own paths and shapes, behind [`ForgeApi`]. Nothing here can merge.

mod api;
mod client;
mod description;
mod gitea;
mod github;
mod github_app;
mod gitlab;
mod locate;
mod log;
mod rest;
mod reviews;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use self::api::{CheckWithJob, ForgeApi, PullRequestDetails};
use self::client::{Client, ForgeAccount};
pub use self::description::Attribution;
use self::gitea::Gitea;
use self::github::GitHub;
use self::gitlab::GitLab;
use self::locate::locate;
use crate::config::{Config, ForgeCredentials, ForgeKind, Repository};
use crate::conversation::repo::{
    OpenRequest, PollRequest, PullRequest, PullRequestReport, PullRequestText, PushedWork, RepoFailure, SeenFindings,
};

/// How many logs of failed checks one report holds.
const MAX_LOGS: usize = 5;

type Result<T, E = RepoFailure> = std::result::Result<T, E>;

/// What the bot's account can't do in a repository.
#[derive(Debug, PartialEq, Eq)]
pub enum MissingAccess {
    Push,
    /// It can't ask who else has write access.
    SeePermissions,
}

/// The bot's accounts at all forges, by [`account_key`]. Clones share them, and so what is known of their rate limits.
#[derive(Clone, Default)]
pub struct Forges(Arc<Mutex<BTreeMap<u64, Arc<ForgeAccount>>>>);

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

        let account = match self.0.lock().entry(account_key(&api_url, &forge.credentials)) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(Arc::new(ForgeAccount::new(api_url, &config.environment)?)).clone(),
        };
        Ok(Project { kind: forge.kind, client: Client { account, credentials: forge.credentials.clone(), path } })
    }
}

/// Tells accounts apart without holding a token. A reload can change the account, whose limits and replies are its own.
fn account_key(api_url: &Url, credentials: &ForgeCredentials) -> u64 {
    let mut hasher = DefaultHasher::new();
    api_url.hash(&mut hasher);
    match credentials {
        ForgeCredentials::Token { value, .. } => value.as_ref().map(SecretString::expose_secret).hash(&mut hasher),
        ForgeCredentials::GitHubApp { id, .. } => id.hash(&mut hasher),
    }
    hasher.finish()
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

    /// Like [`Self::report`], for a report that nobody waits for. It leaves the last of the rate limit to those who do.
    pub async fn poll(&self, request: &PollRequest) -> Result<PullRequestReport> {
        let _permit = self.client.account.rest.admit_poll().await?;
        self.report(request).await
    }

    /// Reads how a pull request stands, with the logs and the reviews that the request asks for.
    pub async fn report(&self, request: &PollRequest) -> Result<PullRequestReport> {
        with_api!(self, api => report(&api, request))
    }

    /// Says what the bot's account lacks for this repository, if anything.
    pub async fn missing_access(&self) -> Result<Option<MissingAccess>> {
        with_api!(self, api => api.missing_access())
    }
}

async fn open(api: &impl ForgeApi, request: &OpenRequest, attribution: &Attribution) -> Result<PullRequestDetails> {
    let OpenRequest { work, existing, text, .. } = request;
    let found = match existing {
        Some(number) => Some(api.pull_request(*number).await?),
        None => find_earlier(api, work).await?,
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

/// Finds the pull request that an earlier attempt has opened, whose reply was lost. It may even have ended since.
async fn find_earlier(api: &impl ForgeApi, work: &PushedWork) -> Result<Option<PullRequestDetails>> {
    let mut found = api.pull_requests_from(&work.branch).await?;
    found.retain(|PullRequestDetails { pull_request, .. }| {
        !pull_request.is_from_fork && (pull_request.is_open() || pull_request.head == work.head)
    });
    Ok(found.into_iter().max_by_key(|details| details.pull_request.is_open()))
}

async fn report(api: &impl ForgeApi, request: &PollRequest) -> Result<PullRequestReport> {
    let details = api.pull_request(request.number).await?;
    if !details.pull_request.is_open() {
        return Ok(PullRequestReport { pull_request: details.pull_request, checks: Vec::new(), reviews: Vec::new() });
    }
    let mut checks = api.checks(&details).await?;
    let pull_request = details.pull_request;
    let mut reviews = Vec::new();
    if let Some(seen) = &request.details_beyond {
        add_logs(api, &pull_request.head, &mut checks, seen).await;
        reviews = api.reviews(&pull_request, seen).await?;
    }
    let checks = checks.into_iter().map(|CheckWithJob { check, .. }| check).collect();
    Ok(PullRequestReport { pull_request, checks, reviews })
}

/// Adds the end of its log to the output of each check of `head` that has newly failed, up to [`MAX_LOGS`].
async fn add_logs(api: &impl ForgeApi, head: &str, checks: &mut [CheckWithJob], seen: &SeenFindings) {
    let failed = checks.iter_mut().filter(|it| seen.is_new_failure(head, &it.check));
    for CheckWithJob { check, job } in failed.take(MAX_LOGS) {
        // A log that can't be had must not keep the failure from the agent.
        let log = match api.log(head, check, *job).await {
            Ok(log) => log.unwrap_or_default(),
            Err(error) => format!("(Its log could not be read: {error})"),
        };
        check.output = format!("{}\n{log}", check.output).trim().to_owned();
    }
}
