//! The Web API. Each call is one attempt: waiting and trying again are up to the caller, guided by [`ApiError`].

mod chat;
mod directory;
mod error;
mod file_text;
mod files;
mod history;
mod page;
#[cfg(test)]
mod tests;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, IntoUrl, Method, RequestBuilder, Response};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use url::Url;

pub use self::chat::PostContent;
pub use self::directory::{ChannelInfo, Identity, UserProfile};
pub use self::error::{ApiError, TokenRefused};
pub use self::files::{DownloadError, UPLOAD_FAILED, Upload};
pub use self::history::HistoryQuery;
pub use self::page::{MAX_PAGES, ResultPage};
pub use self::transport::{ByteStream, Transport};
use super::json::Fields;
use crate::clock::SlackClock;
pub use crate::config::TokenKind as Token;
use crate::config::{Environment, SlackTokens, is_secure};
use crate::conversation::Time;
use crate::http::{self, SetupError};

/// The most of a reply that is read. A full page of the longest messages fits.
const MAX_REPLY_BYTES: u64 = 16 << 20;
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

/// A client for one Slack app. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Api(Arc<ApiInner>);

/// What the clones of an [`Api`] share.
#[derive(Debug)]
struct ApiInner {
    /// Builds requests, which `transport` sends.
    http: Client,
    transport: Arc<dyn Transport>,
    url: Url,
    tokens: SlackTokens,
    clock: SlackClock,
}

/// The arguments of a call, by name.
type FormFields<'a> = Vec<(&'a str, String)>;

impl Api {
    /// A client for the Slack at `api_url`. `environment` gives `HTTPS_PROXY`, `NO_PROXY` and `SSL_CERT_FILE`.
    pub fn new(api_url: &Url, tokens: &SlackTokens, environment: &Environment) -> Result<Self, SetupError> {
        let http = http::client(api_url, reqwest::redirect::Policy::none(), environment)?;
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
        reply.parsed("url").ok_or_else(|| missing_field("url"))
    }

    /// Slack's clock, as its replies and events have shown it.
    pub fn clock(&self) -> &SlackClock {
        &self.0.clock
    }

    pub(super) fn transport(&self) -> &dyn Transport {
        &*self.0.transport
    }

    /// Starts a request, which [`Self::send`] or [`Self::send_any_status`] then sends.
    fn request(&self, method: Method, url: impl IntoUrl) -> RequestBuilder {
        self.0.http.request(method, url)
    }

    /// Sends a request, and takes any status but a success for a failure.
    async fn send(&self, request: RequestBuilder) -> Result<Response, ApiError> {
        require_success(self.send_any_status(request).await?)
    }

    /// Sends a request, and gives its reply whatever the status.
    async fn send_any_status(&self, request: RequestBuilder) -> Result<Response, ApiError> {
        self.transport().send(request.build()?).await
    }

    /// Calls a method with the bot token, and gives its reply.
    async fn call(&self, method: &str, form: FormFields<'_>) -> Result<Value, ApiError> {
        Ok(self.call_as(Token::Bot, method, form).await?.1)
    }

    /// A call for which the error `already` means that there was nothing left to do.
    async fn call_idempotent(&self, method: &str, form: FormFields<'_>, already: &str) -> Result<(), ApiError> {
        match self.call(method, form).await {
            Err(error) if !error.is(already) => Err(error),
            _ => Ok(()),
        }
    }

    /// Calls a method, and gives its reply's headers and JSON. A reply that is not `ok` is an error.
    async fn call_as(&self, token: Token, method: &str, form: FormFields<'_>) -> Result<(HeaderMap, Value), ApiError> {
        let url = format!("{}/{method}", self.0.url.as_str().trim_end_matches('/'));
        // Always a form: some methods misread a JSON body.
        let mut response = self.send(self.authorized(token, self.request(Method::POST, url)).form(&form)).await?;
        let headers = std::mem::take(response.headers_mut());
        if let Some(date) = date(&headers) {
            self.clock().observe_reply_date(date);
        }
        let body = read_body(response, MAX_REPLY_BYTES).await?;
        let body = body.ok_or_else(|| ApiError::Uncertain(format!("the reply is over {MAX_REPLY_BYTES} bytes")))?;
        let reply: Value =
            serde_json::from_slice(&body).map_err(|_| ApiError::Uncertain("the reply is not JSON".into()))?;
        match (reply.flag("ok"), reply.text("error")) {
            (true, _) => Ok((headers, reply)),
            (false, Some(code)) => Err(ApiError::from_code(code, reply.text("needed"), retry_after(&headers))),
            (false, None) => Err(missing_field("ok")),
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
    pub(super) fn require_secure(&self, url: &Url) -> Result<(), ApiError> {
        if url.scheme() == "https" || self.0.url.scheme() == "http" && is_secure(url) {
            return Ok(());
        }
        Err(ApiError::Other(format!("refused an unencrypted connection to {}", url.host_str().unwrap_or("nowhere"))))
    }
}

fn require_success(response: Response) -> Result<Response, ApiError> {
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(ApiError::from_status(status, retry_after(response.headers()))),
    }
}

/// The body, or nothing if it is over `limit`.
async fn read_body(response: Response, limit: u64) -> Result<Option<Vec<u8>>, ApiError> {
    let announced = response.content_length().filter(|announced| *announced <= limit).unwrap_or(0);
    let mut body = Vec::with_capacity(announced.try_into().unwrap_or(0));
    let is_whole = copy_body(response, &mut body, limit).await?.is_some();
    Ok(if is_whole { Some(body) } else { None })
}

/// Writes the body to `sink`, and gives its size, or nothing if that is over `limit`.
async fn copy_body(
    mut response: Response,
    mut sink: impl AsyncWrite + Unpin,
    limit: u64,
) -> Result<Option<u64>, ApiError> {
    if response.content_length().is_some_and(|announced| announced > limit) {
        return Ok(None);
    }
    let mut size = 0;
    while let Some(chunk) = response.chunk().await? {
        size += chunk.len() as u64;
        if size > limit {
            return Ok(None);
        }
        sink.write_all(&chunk).await.map_err(|error| ApiError::Other(format!("could not store it: {error}")))?;
    }
    Ok(Some(size))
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

/// The error for a reply that lacks a field. The call may have worked all the same.
fn missing_field(field: &str) -> ApiError {
    ApiError::Uncertain(format!("the reply has no valid `{field}`"))
}
