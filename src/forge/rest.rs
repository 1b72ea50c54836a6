//! Calls to one forge's REST API, as one account: conditional requests, and the rate limit.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, ETAG, HeaderMap, HeaderValue, IF_NONE_MATCH, LINK};
use reqwest::redirect::Policy;
use reqwest::{Method, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use url::Url;

use super::Result;
use crate::clock::now;
use crate::config::Environment;
use crate::conversation::repo::RepoFailure;
use crate::conversation::{Time, shorten};
use crate::http;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 8 << 20;
/// How much is kept of earlier replies, for conditional requests. Beyond that, all are dropped.
const MAX_CACHE_BYTES: usize = 16 << 20;
/// How many pull requests are looked at together. GitHub counts many calls at once as abuse.
const POLLS_AT_ONCE: usize = 2;
/// Polls stop when only this part of the rate limit is left.
const RESERVE_DIVISOR: u64 = 10;
/// The wait after a refusal for too many calls that names none, and the longest that is believed.
const USUAL_WAIT: Duration = Duration::from_mins(1);
const LONGEST_WAIT: Duration = Duration::from_hours(1);
/// How many characters of a refusal are quoted.
const MAX_REFUSAL_CHARS: usize = 1000;

/// One account's HTTP client for a forge's API.
pub struct Rest {
    http: reqwest::Client,
    root: String,
    limit: Mutex<ForgeRateLimit>,
    cache: Mutex<ReplyCache>,
    polls: Semaphore,
}

/// A reply that is no refusal.
#[derive(Clone)]
pub struct RestReply {
    body: Bytes,
    /// Whether it names a next page.
    pub has_next: bool,
    /// How many items all pages have, if it says so.
    pub total: Option<u64>,
}

/// A call that has failed, with the status that the forge gave it if it answered.
pub struct CallError {
    pub status: Option<StatusCode>,
    pub failure: RepoFailure,
}

/// What is known of the account's rate limit.
#[derive(Default)]
struct ForgeRateLimit {
    /// No call may be made before this time.
    blocked_until: Time,
    /// No poll may be made before this time, so that the rest of the limit is left for what people wait for.
    reserved_until: Time,
}

/// The last reply for each address, with its tag.
#[derive(Default)]
struct ReplyCache {
    replies: HashMap<String, (HeaderValue, RestReply)>,
    /// The size of all that has been added since the cache was last empty, replaced replies included.
    bytes: usize,
}

impl Rest {
    pub fn new(root: &Url, environment: &Environment) -> Result<Self> {
        // A log lies on another host, to which the library sends no token.
        let http = http::client(root, Policy::limited(3), environment).map_err(RepoFailure::lasting)?;
        let root = root.as_str().trim_end_matches('/').to_owned();
        Ok(Self { http, root, limit: Mutex::default(), cache: Mutex::default(), polls: Semaphore::new(POLLS_AT_ONCE) })
    }

    /// Waits for a permit to poll, and refuses the poll if the rate limit is nearly used up.
    pub async fn admit_poll(&self) -> Result<SemaphorePermit<'_>> {
        let permit = self.polls.acquire().await.expect("the semaphore is never closed");
        refuse_until(self.limit.lock().reserved_until, "nearly all of the forge's rate limit is used")?;
        Ok(permit)
    }

    /// Makes a call, and reads its reply. A `GET` only asks whether the last reply still holds.
    pub async fn call(
        &self,
        token: &SecretString,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<RestReply, CallError> {
        let is_read = method == Method::GET;
        let cached = if is_read { self.cache.lock().replies.get(path).cloned() } else { None };
        let response = self.send(token, method, path, body, cached.as_ref().map(|(tag, _)| tag)).await?;
        if let (StatusCode::NOT_MODIFIED, Some((_, reply))) = (response.status(), cached) {
            return Ok(reply);
        }
        let headers = response.headers();
        let tag = if is_read { headers.get(ETAG).cloned() } else { None };
        let has_next =
            headers.get_all(LINK).iter().any(|link| link.to_str().is_ok_and(|it| it.contains(r#"rel="next""#)));
        let total = header_number(headers, &["x-total-count"]);
        let reply = RestReply { has_next, total, body: read_body(response).await? };
        if let Some(tag) = tag {
            self.cache.lock().keep(path, tag, &reply);
        }
        Ok(reply)
    }

    /// Makes a call, and gives its response unread, unless that is a refusal.
    pub async fn send(
        &self,
        token: &SecretString,
        method: Method,
        path: &str,
        body: Option<&Value>,
        tag: Option<&HeaderValue>,
    ) -> Result<Response, CallError> {
        refuse_until(self.limit.lock().blocked_until, "the forge's rate limit is used up")?;
        let mut request = self.http.request(method, format!("{}{path}", self.root)).timeout(CALL_TIMEOUT);
        request = request.bearer_auth(token.expose_secret()).header(ACCEPT, "application/json");
        if let Some(body) = body {
            request = request.json(body);
        }
        if let Some(tag) = tag {
            request = request.header(IF_NONE_MATCH, tag);
        }
        let response = request.send().await.map_err(no_answer)?;
        let status = response.status();
        let named_wait = self.limit.lock().observe(response.headers(), now());
        if status.is_success() || status == StatusCode::NOT_MODIFIED {
            return Ok(response);
        }
        Err(self.read_refusal(response, named_wait).await)
    }

    /// Turns a refusal into an error. One for too many calls also holds back all others, until its wait is over.
    async fn read_refusal(&self, response: Response, named_wait: Option<Duration>) -> CallError {
        let status = response.status();
        let words = refusal_words(&read_body(response).await.unwrap_or_default());
        let cause = format!("The forge answered {status}: {words}").trim_end_matches([':', ' ']).to_owned();
        let is_limited = status == StatusCode::TOO_MANY_REQUESTS
            || (status == StatusCode::FORBIDDEN && (named_wait.is_some() || words.contains("rate limit")));
        let retry_after = if is_limited {
            let wait = named_wait.unwrap_or(USUAL_WAIT);
            self.limit.lock().blocked_until = now() + wait;
            Some(wait)
        } else {
            status.is_server_error().then(|| named_wait.unwrap_or_default())
        };
        CallError { status: Some(status), failure: RepoFailure { cause, retry_after } }
    }
}

impl RestReply {
    /// Parses the JSON. A failure is a passing one, since the reply may be a proxy's after the forge has acted.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| {
            RepoFailure::passing(format!("The forge's reply was not understood: {error}"), Duration::ZERO)
        })
    }
}

impl ForgeRateLimit {
    /// Takes in what a response says of the limit, and gives the wait that it calls for, if any.
    fn observe(&mut self, headers: &HeaderMap, now: Time) -> Option<Duration> {
        let asked =
            header_number(headers, &["retry-after"]).map(|seconds| LONGEST_WAIT.min(Duration::from_secs(seconds)));
        let remaining = header_number(headers, &["x-ratelimit-remaining", "ratelimit-remaining"]);
        let limit = header_number(headers, &["x-ratelimit-limit", "ratelimit-limit"]).unwrap_or_default();
        let Some((remaining, reset)) = remaining.zip(header_number(headers, &["x-ratelimit-reset", "ratelimit-reset"]))
        else {
            return asked;
        };
        let until_reset = (Time(0) + Duration::from_secs(reset)).since(now).clamp(Duration::from_secs(1), LONGEST_WAIT);
        if remaining <= limit / RESERVE_DIVISOR {
            self.reserved_until = now + until_reset;
        }
        if remaining == 0 {
            self.blocked_until = now + until_reset;
        }
        asked.or((remaining == 0).then_some(until_reset))
    }
}

impl ReplyCache {
    fn keep(&mut self, path: &str, tag: HeaderValue, reply: &RestReply) {
        if self.bytes + reply.body.len() > MAX_CACHE_BYTES {
            *self = Self::default();
        }
        self.bytes += path.len() + reply.body.len();
        self.replies.insert(path.to_owned(), (tag, reply.clone()));
    }
}

impl From<RepoFailure> for CallError {
    fn from(failure: RepoFailure) -> Self {
        Self { status: None, failure }
    }
}

impl From<CallError> for RepoFailure {
    fn from(error: CallError) -> Self {
        error.failure
    }
}

/// Fails with this cause and the remaining wait, if `until` has not come yet.
fn refuse_until(until: Time, cause: &str) -> Result<()> {
    let wait = until.since(now());
    let minutes = wait.as_secs().div_ceil(60).max(1);
    if wait.is_zero() { Ok(()) } else { Err(RepoFailure::passing(format!("{cause}, for up to {minutes} min"), wait)) }
}

/// The failure of a call that got no response, or only part of one.
pub fn no_answer(error: reqwest::Error) -> RepoFailure {
    RepoFailure::passing(
        format!("The forge did not answer: {}", http::root_cause(&error.without_url())),
        Duration::ZERO,
    )
}

async fn read_body(mut response: Response) -> Result<Bytes> {
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(no_answer)? {
        body.extend(piece);
        if body.len() > MAX_REPLY_BYTES {
            return Err(RepoFailure::lasting(format!("The forge's reply is over {} MiB.", MAX_REPLY_BYTES >> 20)));
        }
    }
    Ok(body.into())
}

/// The number in the first of these headers that has one.
fn header_number(headers: &HeaderMap, names: &[&str]) -> Option<u64> {
    names.iter().find_map(|name| headers.get(*name)?.to_str().ok()?.parse().ok())
}

/// The sentences in a refusal. The forges nest them in several ways, and a proxy's page has none.
fn refusal_words(body: &[u8]) -> String {
    fn words(value: &Value) -> Vec<String> {
        match value {
            Value::String(text) => vec![text.clone()],
            Value::Array(items) => items.iter().flat_map(words).collect(),
            Value::Object(fields) => fields.get("message").map_or_else(|| vec![value.to_string()], words),
            _ => Vec::new(),
        }
    }
    let refusal: Value = serde_json::from_slice(body).unwrap_or_default();
    let parts = ["message", "errors", "error", "error_description"].map(|key| words(&refusal[key]));
    let mut text = parts.concat().join(": ");
    shorten(&mut text, MAX_REFUSAL_CHARS);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_quoted_in_each_forges_shape() {
        for (body, expected) in [
            (r#"{"message":"Validation Failed","errors":[{"message":"No commits"}]}"#, "Validation Failed: No commits"),
            (r#"{"message":"Failed","errors":[{"field":"base"}]}"#, r#"Failed: {"field":"base"}"#),
            (r#"{"message":["Another one exists"]}"#, "Another one exists"),
            (r#"{"error":"invalid_token","error_description":"It is expired."}"#, "invalid_token: It is expired."),
            ("<html>Bad Gateway</html>", ""),
        ] {
            assert_eq!(refusal_words(body.as_bytes()), expected);
        }
    }

    #[test]
    fn polls_stop_at_the_last_tenth_of_the_limit_and_all_calls_at_its_end() {
        let observe = |remaining: &'static str| {
            let headers = [("ratelimit-limit", "100"), ("ratelimit-remaining", remaining), ("ratelimit-reset", "90")];
            let headers =
                HeaderMap::from_iter(headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())));
            let mut limit = ForgeRateLimit::default();
            let wait = limit.observe(&headers, Time(30_000));
            (limit.reserved_until.0, limit.blocked_until.0, wait)
        };
        assert_eq!(observe("11"), (0, 0, None));
        assert_eq!(observe("10"), (90_000, 0, None));
        assert_eq!(observe("0"), (90_000, 90_000, Some(Duration::from_mins(1))));
    }
}
