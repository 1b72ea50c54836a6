//! What the two stand-ins share of HTTP: tokens, the rate limit, pages and conditional requests.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::description::{self, Call, Operation};
use super::stand_in::{CreationFault, ForgeState, Imitated};
use super::{git, github, gitlab};

/// Pages are far smaller than a real forge's, so that every list of a few items has several.
const PAGE_SIZE: usize = 2;

static GITHUB: LazyLock<Vec<Operation>> =
    LazyLock::new(|| description::read(include_str!("../../../../fixtures/forges/github.jsonl")));
static GITLAB: LazyLock<Vec<Operation>> =
    LazyLock::new(|| description::read(include_str!("../../../../fixtures/forges/gitlab.jsonl")));

/// What an operation comes to.
pub enum Reply {
    /// The values for the description's example.
    Values(Value),
    /// All items of a list. With a name, a page is an object that has its items under that.
    List(Option<&'static str>, Vec<Value>),
    Text(String),
    Redirect(String),
    Refusal(StatusCode, Value),
}

impl Reply {
    pub fn not_found() -> Self {
        Self::Refusal(StatusCode::NOT_FOUND, json!({"message": "Not Found"}))
    }
}

pub async fn respond(State(state): State<Arc<Mutex<ForgeState>>>, request: Parts, body: Bytes) -> Response {
    if request.uri.path().starts_with("/team/app.git/") {
        let root = state.lock().unwrap().admit_git(&request);
        return match root {
            Some(root) => git::serve(&root, &request, body).await,
            None => (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic")]).into_response(),
        };
    }
    let (response, fault) = {
        let mut state = state.lock().unwrap();
        let before = state.pull_requests.len();
        let response = state.respond(&request, &body);
        let has_opened = state.pull_requests.len() > before;
        (response, state.creation_fault.take_if(|_| has_opened))
    };
    match fault {
        Some(CreationFault::ReplyLost) => (StatusCode::BAD_GATEWAY, "<h1>Bad Gateway</h1>").into_response(),
        Some(CreationFault::ReplyHeld) => std::future::pending().await,
        Some(CreationFault::Refused(_)) | None => response,
    }
}

impl ForgeState {
    fn admit_git(&mut self, request: &Parts) -> Option<std::path::PathBuf> {
        let pair = BASE64_STANDARD.decode(header(request, "authorization").strip_prefix("Basic ")?).ok()?;
        let (user, token) = str::from_utf8(&pair).ok()?.split_once(':')?;
        let expected = if self.imitated == Imitated::GitHub { "x-access-token" } else { "oauth2" };
        (user == expected && self.is_valid(token)).then(|| self.root.clone())
    }

    fn is_valid(&self, token: &str) -> bool {
        self.tokens.get(token).is_some_and(|expiry| expiry.is_none_or(|expiry| SystemTime::now() < expiry))
    }

    fn respond(&mut self, request: &Parts, body: &[u8]) -> Response {
        let (root, operations) = match self.imitated {
            Imitated::GitHub => ("/api/v3", &GITHUB),
            Imitated::GitLab => ("/api/v4", &GITLAB),
        };
        let (path, query) = (request.uri.path(), request.uri.query().unwrap_or_default());
        if let Some(id) = path.strip_prefix("/logs/") {
            return self.checks[id.parse::<usize>().unwrap()].failure_log.clone().unwrap().into_response();
        }
        let call = match path.strip_prefix(root) {
            _ if header(request, "user-agent").is_empty() => Err("a user agent is required".to_owned()),
            Some(path) => Call::read(operations, request.method.as_str(), path, query, body),
            None => Err("this is not the API".to_owned()),
        };
        match call {
            Ok(call) => {
                let response = self.rate_limit().unwrap_or_else(|| self.answer(&call, request));
                self.calls.push((call.operation.name.clone(), response.status().as_u16()));
                response
            }
            Err(mistake) => {
                self.complaints.push(format!("{} {}: {mistake}", request.method, request.uri));
                StatusCode::BAD_REQUEST.into_response()
            }
        }
    }

    /// The refusal of a call, while the limit is used up.
    fn rate_limit(&mut self) -> Option<Response> {
        let now = SystemTime::now();
        if let Some(length) = self.next_rate_limit.take() {
            self.limited_until = Some(now + length);
        } else {
            self.limited_until.filter(|until| now < *until)?;
            self.complaints.push("the bot did not wait for the rate limit".to_owned());
        }
        let reset = (self.limited_until?.duration_since(UNIX_EPOCH).unwrap().as_secs() + 1).to_string();
        let (status, prefix) = match self.imitated {
            Imitated::GitHub => (StatusCode::FORBIDDEN, "x-ratelimit"),
            Imitated::GitLab => (StatusCode::TOO_MANY_REQUESTS, "ratelimit"),
        };
        let headers = [("limit", "5000"), ("remaining", "0"), ("reset", &reset)];
        let headers = headers.map(|(name, value)| (format!("{prefix}-{name}"), value));
        Some((status, headers, Json(json!({"message": "API limit exceeded"}))).into_response())
    }

    fn answer(&mut self, call: &Call, request: &Parts) -> Response {
        let token = header(request, "authorization").strip_prefix("Bearer ").unwrap_or_default();
        let is_signed_in = if call.operation.name.starts_with("apps/") {
            github::is_the_app(self, token)
        } else {
            self.is_valid(token)
        };
        let reply = match self.imitated {
            _ if !is_signed_in => Reply::Refusal(StatusCode::UNAUTHORIZED, json!({"message": "Bad credentials"})),
            Imitated::GitHub => github::answer(self, call),
            Imitated::GitLab => gitlab::answer(self, call),
        };
        let (values, has_next) = match reply {
            Reply::Values(values) => (values, false),
            Reply::List(name, items) => page(name, &items, call.number("page").unwrap_or(1)),
            Reply::Text(text) => return text.into_response(),
            Reply::Redirect(path) => return Redirect::temporary(&path).into_response(),
            Reply::Refusal(status, words) => return (status, Json(words)).into_response(),
        };
        let body = call.operation.reply(values);
        let tag =
            format!("W/\"{:x}\"", BuildHasherDefault::<DefaultHasher>::new().hash_one((body.to_string(), has_next)));
        if header(request, "if-none-match") == tag {
            return StatusCode::NOT_MODIFIED.into_response();
        }
        let link = has_next.then(|| [("link", format!("<{}/next>; rel=\"next\"", self.url))]);
        (StatusCode::from_u16(call.operation.status).unwrap(), [("etag", tag)], link, Json(body)).into_response()
    }
}

/// One page of a list, and whether another follows.
fn page(name: Option<&str>, items: &[Value], number: usize) -> (Value, bool) {
    let page = items.chunks(PAGE_SIZE).nth(number - 1).unwrap_or_default();
    let values = name.map_or(json!(page), |name| json!({name: page, "total_count": items.len()}));
    (values, items.len() > number * PAGE_SIZE)
}

fn header<'a>(request: &'a Parts, name: &str) -> &'a str {
    request.headers.get(name).map_or("", |value| value.to_str().unwrap())
}
