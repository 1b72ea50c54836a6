//! Signs each call for one repository, and reads lists page by page.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use super::github_app::{GitHubApp, InstallationTokens};
use super::rest::{CallError, Rest, RestReply};
use super::{Result, log};
use crate::config::{Environment, ForgeCredentials};
use crate::conversation::repo::RepoFailure;

/// How many pages of a list are read.
const MAX_PAGES: u32 = 20;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The bot's account at one forge. All of its repositories share this.
pub struct ForgeAccount {
    pub rest: Rest,
    tokens: InstallationTokens,
    /// The account's name, if the forge tells it.
    name: OnceCell<Option<String>>,
}

/// Makes calls about one repository.
pub struct Client {
    pub account: Arc<ForgeAccount>,
    pub credentials: ForgeCredentials,
    /// The repository's path at its forge, such as `team/app`.
    pub path: String,
}

impl ForgeAccount {
    pub fn new(api_url: Url, environment: &Environment) -> Result<Self> {
        Ok(Self {
            rest: Rest::new(&api_url, environment)?,
            tokens: InstallationTokens::default(),
            name: OnceCell::new(),
        })
    }
}

impl Client {
    /// The token for this repository: the configured one, or else a GitHub App's.
    pub async fn token(&self) -> Result<SecretString> {
        match &self.credentials {
            ForgeCredentials::Token { value: Some(token), .. } => Ok(token.clone()),
            ForgeCredentials::Token { variable, .. } => {
                Err(RepoFailure::lasting(format!("The forge's token is missing: {variable} is not set for the bot.")))
            }
            ForgeCredentials::GitHubApp { id, key_file } => {
                let app = GitHubApp { rest: &self.account.rest, id, key_file };
                self.account.tokens.get(&app, &self.path).await
            }
        }
    }

    pub fn is_app(&self) -> bool {
        matches!(self.credentials, ForgeCredentials::GitHubApp { .. })
    }

    /// The name under which the bot's own reviews would show. `field` is where the forge's `/user` has it.
    pub async fn account_name(&self, field: &str) -> Result<Option<String>> {
        let look_up = async || match &self.credentials {
            ForgeCredentials::GitHubApp { id, key_file } => {
                GitHubApp { rest: &self.account.rest, id, key_file }.account_name().await.map(Some)
            }
            ForgeCredentials::Token { .. } => {
                let user: Option<Value> = self.get_if_visible("/user").await?;
                Ok(user.and_then(|user| user[field].as_str().map(str::to_owned)))
            }
        };
        self.account.name.get_or_try_init(look_up).await.cloned()
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, None).await?.parse()
    }

    /// Like [`Self::get`], but gives nothing for what does not exist, or what this account may not see.
    pub async fn get_if_visible<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        unless_hidden(self.call(Method::GET, path, None).await)?.map(|reply| reply.parse()).transpose()
    }

    pub async fn write<T: DeserializeOwned>(&self, method: Method, path: &str, body: Value) -> Result<T> {
        self.call(method, path, Some(&body)).await?.parse()
    }

    /// Reads a list, page by page. `path` must have a query already, and `items` takes the items out of a page.
    pub async fn list<Page: DeserializeOwned, T>(&self, path: &str, items: impl Fn(Page) -> Vec<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for page in 1..=MAX_PAGES {
            // The address in a `Link` could lead anywhere, so the token never follows it.
            let reply = self.call(Method::GET, &format!("{path}&page={page}"), None).await?;
            let before = all.len();
            all.extend(items(reply.parse()?));
            let has_more = reply.has_next || reply.total.is_some_and(|total| total > all.len() as u64);
            if !has_more || all.len() == before {
                break;
            }
        }
        Ok(all)
    }

    /// The end of a job's log, if there is one.
    pub async fn log(&self, path: &str) -> Result<Option<String>> {
        let response = self.account.rest.send(&self.token().await?, Method::GET, path, None, None).await;
        match response {
            Err(CallError { status: Some(StatusCode::NOT_FOUND), .. }) => Ok(None),
            response => log::read_end(response?).await.map(Some),
        }
    }

    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<RestReply, CallError> {
        let rest = &self.account.rest;
        match rest.call(&self.token().await?, method.clone(), path, body).await {
            // An App's token can be revoked before its time.
            Err(CallError { status: Some(StatusCode::UNAUTHORIZED), .. }) if self.is_app() => {
                self.account.tokens.forget(&self.path);
                rest.call(&self.token().await?, method, path, body).await
            }
            outcome => outcome,
        }
    }
}

/// Turns "not found" and "forbidden" into `None`, unless the refusal is that of a rate limit.
fn unless_hidden<T>(outcome: Result<T, CallError>) -> Result<Option<T>> {
    match outcome {
        Err(CallError { status: Some(StatusCode::NOT_FOUND | StatusCode::FORBIDDEN), failure })
            if failure.retry_after.is_none() =>
        {
            Ok(None)
        }
        outcome => Ok(Some(outcome?)),
    }
}

/// Any text as one part of a path, or as one value in a query.
pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
