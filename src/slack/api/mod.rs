//! The Web API. Each call is one attempt: waiting and trying again are up to the caller, guided by [`ApiError`].

mod chat;
mod directory;
mod documents;
mod failure;
mod files;
pub(super) mod http;
#[cfg(test)]
mod tests;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, IntoUrl, Method, RequestBuilder, Response};
use secrecy::ExposeSecret;
use serde_json::Value;
use url::Url;

pub use self::chat::{PostContent, SessionStatus};
pub use self::directory::{HistoryQuery, Identity, ResultPage, UserProfile};
pub use self::failure::{ApiError, TokenRefused};
pub use self::files::{DownloadError, UPLOAD_FAILED, Upload};
pub use self::http::SetupError;
pub use self::transport::{Connection, Transport};
use super::json::Fields;
use crate::clock::SlackClock;
pub use crate::config::TokenKind as Token;
use crate::config::{Environment, SlackTokens, is_secure};
use crate::conversation::Time;

/// A full page of the longest messages fits.
const REPLY_BYTES: u64 = 16 << 20;
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

/// A client for one Slack app. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Api(Arc<ApiInner>);

#[derive(Debug)]
struct ApiInner {
    /// Builds requests, which `transport` sends.
    http: Client,
    transport: Arc<dyn Transport>,
    url: Url,
    tokens: SlackTokens,
    clock: SlackClock,
}

type FormFields<'a> = Vec<(&'a str, String)>;

impl Api {
    /// `environment` gives `HTTPS_PROXY`, `NO_PROXY` and `SSL_CERT_FILE`.
    pub fn new(api_url: &Url, tokens: &SlackTokens, environment: &Environment) -> Result<Self, SetupError> {
        let http = http::client(api_url, environment)?;
        let transport = Arc::new(http.clone());
        Ok(Self(Arc::new(ApiInner {
            http,
            transport,
            url: api_url.clone(),
            tokens: tokens.clone(),
            clock: SlackClock::default(),
        })))
    }

    /// The same client, whose requests and sockets take another way to Slack.
    #[cfg(test)]
    pub fn through(&self, transport: Arc<dyn Transport>) -> Self {
        let ApiInner { http, url, tokens, .. } = &*self.0;
        let clock = SlackClock::default();
        Self(Arc::new(ApiInner { http: http.clone(), transport, url: url.clone(), tokens: tokens.clone(), clock }))
    }

    /// `apps.connections.open`: where to open one socket. The URL holds a ticket, so keep it out of logs.
    pub async fn open_connection(&self) -> Result<Url, ApiError> {
        let (_, reply) = self.call_as(Token::App, "apps.connections.open", FormFields::new()).await?;
        reply.parsed("url").ok_or_else(|| lacks("url"))
    }

    /// Slack's clock, as its replies and events have shown it.
    pub fn clock(&self) -> &SlackClock {
        &self.0.clock
    }

    pub(super) fn transport(&self) -> &dyn Transport {
        &*self.0.transport
    }

    /// Starts a request, which [`Self::send`] or [`Self::attempt`] then sends.
    fn request(&self, method: Method, url: impl IntoUrl) -> RequestBuilder {
        self.0.http.request(method, url)
    }

    /// Sends a request, and takes any status but a success for a failure.
    async fn send(&self, request: RequestBuilder) -> Result<Response, ApiError> {
        successful(self.attempt(request).await?)
    }

    /// Sends a request, and gives its reply whatever the status.
    async fn attempt(&self, request: RequestBuilder) -> Result<Response, ApiError> {
        self.transport().send(request.build()?).await
    }

    async fn call(&self, method: &str, form: FormFields<'_>) -> Result<Value, ApiError> {
        Ok(self.call_as(Token::Bot, method, form).await?.1)
    }

    /// A call for which the error `already` means that there was nothing left to do.
    async fn ensure(&self, method: &str, form: FormFields<'_>, already: &str) -> Result<(), ApiError> {
        match self.call(method, form).await {
            Err(failure) if !failure.is(already) => Err(failure),
            _ => Ok(()),
        }
    }

    async fn call_as(&self, token: Token, method: &str, form: FormFields<'_>) -> Result<(HeaderMap, Value), ApiError> {
        let url = format!("{}/{method}", self.0.url.as_str().trim_end_matches('/'));
        // Always a form: some methods misread a JSON body.
        let mut response = self.send(self.authorized(token, self.request(Method::POST, url)).form(&form)).await?;
        let headers = std::mem::take(response.headers_mut());
        if let Some(date) = date(&headers) {
            self.clock().saw_reply(date);
        }
        let body = read(response, REPLY_BYTES).await?;
        let body = body.ok_or_else(|| ApiError::Uncertain(format!("the reply is over {REPLY_BYTES} bytes")))?;
        let reply: Value =
            serde_json::from_slice(&body).map_err(|_| ApiError::Uncertain("the reply is not JSON".into()))?;
        match (reply.flag("ok"), reply.text("error")) {
            (true, _) => Ok((headers, reply)),
            (false, Some(code)) => Err(ApiError::from_code(code, reply.text("needed"), retry_after(&headers))),
            (false, None) => Err(lacks("ok")),
        }
    }

    fn authorized(&self, token: Token, request: RequestBuilder) -> RequestBuilder {
        let secret = match token {
            Token::Bot => &self.0.tokens.bot,
            Token::App => &self.0.tokens.app,
        };
        request.bearer_auth(secret.expose_secret())
    }

    /// Whether a URL is Slack's own, and so may be given the token.
    fn is_slack(&self, url: &Url) -> bool {
        const DOMAINS: [&str; 4] = ["slack.com", "slack-edge.com", "slack-files.com", "slack-gov.com"];
        let host = url.domain().unwrap_or_default();
        let within = |domain| host.strip_suffix(domain).is_some_and(|sub: &str| sub.is_empty() || sub.ends_with('.'));
        url.origin() == self.0.url.origin() || url.scheme() == "https" && DOMAINS.into_iter().any(within)
    }

    /// Checks a URL that Slack gave us. Plain HTTP is followed only when Slack itself is on this machine.
    pub(super) fn reachable(&self, url: &Url) -> Result<(), ApiError> {
        if url.scheme() == "https" || self.0.url.scheme() == "http" && is_secure(url) {
            return Ok(());
        }
        Err(ApiError::Other(format!("refused an unencrypted connection to {}", url.host_str().unwrap_or("nowhere"))))
    }
}

fn successful(response: Response) -> Result<Response, ApiError> {
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(ApiError::from_status(status, retry_after(response.headers()))),
    }
}

/// The body, or nothing if it is over `limit`.
async fn read(mut response: Response, limit: u64) -> Result<Option<Vec<u8>>, ApiError> {
    let announced = response.content_length().unwrap_or(0);
    if announced > limit {
        return Ok(None);
    }
    let mut body = Vec::with_capacity(announced.try_into().unwrap_or(0));
    while let Some(chunk) = response.chunk().await? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// When a reply was sent, by its `Date` header.
fn date(headers: &HeaderMap) -> Option<Time> {
    let date = chrono::DateTime::parse_from_rfc2822(headers.get(DATE)?.to_str().ok()?).ok()?;
    Some(Time(date.timestamp_millis()))
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?;
    Some(Duration::try_from_secs_f64(seconds).ok()?.min(LONGEST_RETRY_AFTER))
}

fn lacks(field: &str) -> ApiError {
    ApiError::Uncertain(format!("the reply has no valid `{field}`"))
}
