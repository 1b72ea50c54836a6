//! Signs each call for one repository, and reads lists page by page.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use super::github_app::{App, InstallationTokens};
use super::rest::{CallError, Reply, Rest};
use super::{Result, log};
use crate::config::{Environment, ForgeCredentials};
use crate::conversation::repo::RepoFailure;

/// How many pages of a list are read.
const MAX_PAGES: u32 = 20;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// What all repositories of one forge and account share.
pub struct Connection {
    pub rest: Rest,
    tokens: InstallationTokens,
    /// The name of the bot's account, if the forge tells it.
    account: OnceCell<Option<String>>,
}

/// Makes calls about one repository.
pub struct Client {
    pub connection: Arc<Connection>,
    pub credentials: ForgeCredentials,
    /// The repository's path at its forge, such as `team/app`.
    pub path: String,
}

impl Connection {
    pub fn new(api_url: Url, environment: &Environment) -> Result<Self> {
        Ok(Self {
            rest: Rest::new(&api_url, environment)?,
            tokens: InstallationTokens::default(),
            account: OnceCell::new(),
        })
    }
}

impl Client {
    pub async fn token(&self) -> Result<SecretString> {
        match &self.credentials {
            ForgeCredentials::Token { value: Some(token), .. } => Ok(token.clone()),
            ForgeCredentials::Token { variable, .. } => {
                Err(RepoFailure::lasting(format!("The forge's token is missing: {variable} is not set for the bot.")))
            }
            ForgeCredentials::GitHubApp { id, key_file } => {
                let app = App { rest: &self.connection.rest, id, key_file };
                self.connection.tokens.get(&app, &self.path).await
            }
        }
    }

    pub fn is_app(&self) -> bool {
        matches!(self.credentials, ForgeCredentials::GitHubApp { .. })
    }

    /// The name under which the bot's own reviews would show. `field` is where the forge's `/user` has it.
    pub async fn account(&self, field: &str) -> Result<Option<String>> {
        let look_up = async || match &self.credentials {
            ForgeCredentials::GitHubApp { id, key_file } => {
                App { rest: &self.connection.rest, id, key_file }.account().await.map(Some)
            }
            ForgeCredentials::Token { .. } => {
                let user: Option<Value> = self.get_if_visible("/user").await?;
                Ok(user.and_then(|user| user[field].as_str().map(str::to_owned)))
            }
        };
        self.connection.account.get_or_try_init(look_up).await.cloned()
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, None).await?.read()
    }

    /// Gives nothing for what does not exist, or what this account may not see.
    pub async fn get_if_visible<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        unless_hidden(self.call(Method::GET, path, None).await)?.map(|reply| reply.read()).transpose()
    }

    pub async fn write<T: DeserializeOwned>(&self, method: Method, path: &str, body: Value) -> Result<T> {
        self.call(method, path, Some(&body)).await?.read()
    }

    /// Reads a list, whose `path` has a query already. `items` takes them out of a page.
    pub async fn list<Page: DeserializeOwned, T>(&self, path: &str, items: impl Fn(Page) -> Vec<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for page in 1..=MAX_PAGES {
            // The address in a `Link` could lead anywhere, so the token never follows it.
            let reply = self.call(Method::GET, &format!("{path}&page={page}"), None).await?;
            let before = all.len();
            all.extend(items(reply.read()?));
            let has_more = reply.has_next || reply.total.is_some_and(|total| total > all.len() as u64);
            if !has_more || all.len() == before {
                break;
            }
        }
        Ok(all)
    }

    /// The end of a job's log, if there is one.
    pub async fn log(&self, path: &str) -> Result<Option<String>> {
        let response = self.connection.rest.send(&self.token().await?, Method::GET, path, None, None).await;
        match response {
            Err(CallError { status: Some(StatusCode::NOT_FOUND), .. }) => Ok(None),
            response => log::read_end(response?).await.map(Some),
        }
    }

    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply, CallError> {
        let rest = &self.connection.rest;
        match rest.call(&self.token().await?, method.clone(), path, body).await {
            // An App's token can be revoked before its time.
            Err(CallError { status: Some(StatusCode::UNAUTHORIZED), .. }) if self.is_app() => {
                self.connection.tokens.forget(&self.path);
                rest.call(&self.token().await?, method, path, body).await
            }
            outcome => outcome,
        }
    }
}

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
