//! The way of the bot's calls to the stand-in for Slack, and how they go wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{self, StatusCode, header};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tower_service::Service;
use url::Url;

use super::world::{SharedWorld, World};
use super::{Sabotage, sockets};
use crate::demo::slack::{MessageId, StandIn};
use crate::slack::api::{ApiError, ByteStream, Transport};

/// How long the bot's HTTP client waits for a reply.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

type HttpRequest = http::Request<Bytes>;
type HttpResponse = http::Response<Bytes>;

/// The network, as the bot has it.
#[derive(Debug)]
pub struct Network(pub SharedWorld);

impl Transport for Network {
    fn send(&self, request: reqwest::Request) -> BoxFuture<'_, Result<reqwest::Response, ApiError>> {
        Box::pin(async move {
            let (head, body) = http::Request::<reqwest::Body>::try_from(request)?.into_parts();
            let body = axum::body::to_bytes(Body::new(body), usize::MAX).await;
            let body = body.map_err(|error| ApiError::Uncertain(format!("no reply: {error}")))?;
            let result = self.0.lock().begin_call(HttpRequest::from_parts(head, body));
            let (wait, outcome) = match result {
                CallResult::Reply(reply, way_back) => (way_back, Ok(reply.await.expect("Slack answers every call"))),
                CallResult::Fixed(wait, outcome) => (wait, outcome),
            };
            sleep(wait).await;
            outcome.map(reqwest::Response::from)
        })
    }

    fn open_socket(&self, _: Url) -> BoxFuture<'_, Result<Box<dyn ByteStream>, ApiError>> {
        Box::pin(sockets::open(&self.0))
    }
}

/// What the bot gets to see of a call.
enum CallResult {
    /// Slack's reply, which then takes this long to come back.
    Reply(oneshot::Receiver<HttpResponse>, Duration),
    /// After this long it ends so, whatever Slack does with it.
    Fixed(Duration, Result<HttpResponse, ApiError>),
}

/// Slack's side of the Web API.
pub struct Calls {
    routes: axum::Router,
    /// The posts whose content Slack has refused. It takes their plainer form.
    refused: BTreeSet<String>,
}

impl Calls {
    pub fn new(slack: &StandIn) -> Self {
        Self { routes: slack.routes(), refused: BTreeSet::new() }
    }
}

fn method(request: &HttpRequest) -> &str {
    request.uri().path().trim_start_matches("/api/")
}

fn arguments(request: &HttpRequest) -> BTreeMap<String, String> {
    url::form_urlencoded::parse(request.body()).into_owned().collect()
}

fn reply(status: StatusCode, body: &'static str) -> HttpResponse {
    http::Response::builder().status(status).body(Bytes::from_static(body.as_bytes())).unwrap()
}

impl World {
    fn begin_call(&mut self, request: HttpRequest) -> CallResult {
        self.maybe_crash();
        let latency = self.random.millis(1..200);
        if !self.is_up() {
            return CallResult::Fixed(latency, Err(ApiError::Other("the bot is dead".into())));
        }
        self.last_activity = self.now;
        if self.is_sabotaged(Sabotage::KeepPlaceholders) && method(&request) == "chat.delete" {
            return CallResult::Fixed(latency, Ok(reply(StatusCode::OK, r#"{"ok":true}"#)));
        }
        if self.is_sabotaged(Sabotage::RevokeToken) && method(&request) == "chat.delete" {
            self.sabotage = None;
            return CallResult::Fixed(latency, Ok(reply(StatusCode::OK, r#"{"ok":false,"error":"token_revoked"}"#)));
        }
        if self.random.fault_occurs(15) {
            return self.fail_call(request, latency);
        }
        let (sender, receiver) = oneshot::channel();
        self.after(latency, move |world| _ = sender.send(world.reach_slack(request)));
        CallResult::Reply(receiver, self.random.millis(1..200))
    }

    fn fail_call(&mut self, request: HttpRequest, latency: Duration) -> CallResult {
        let no_reply = Err(ApiError::Uncertain("no reply".into()));
        let name = method(&request).to_owned();
        self.checker.allow_delays(self.now + CALL_TIMEOUT * 2);
        let (fault, result) = match self.random.below(6) {
            0 => {
                let mut limited = reply(StatusCode::TOO_MANY_REQUESTS, "");
                limited.headers_mut().insert(header::RETRY_AFTER, 3.into());
                ("is rate limited", CallResult::Fixed(latency, Ok(limited)))
            }
            1 if self.refuses_content(&request) => {
                let refusal = reply(StatusCode::OK, r#"{"ok":false,"error":"invalid_blocks"}"#);
                ("has its blocks refused", CallResult::Fixed(latency, Ok(refusal)))
            }
            1 | 2 => ("gets a 500", CallResult::Fixed(latency, Ok(reply(StatusCode::INTERNAL_SERVER_ERROR, "")))),
            3 => {
                let unreachable = ApiError::Retry { reason: "could not connect".into(), after: None };
                ("can't connect", CallResult::Fixed(latency, Err(unreachable)))
            }
            4 => {
                let lands = CALL_TIMEOUT + self.random.millis(0..10_000);
                self.after(lands, move |world| _ = world.reach_slack(request));
                ("times out, and lands later still", CallResult::Fixed(CALL_TIMEOUT, no_reply))
            }
            _ => {
                self.after(latency, move |world| _ = world.reach_slack(request));
                ("lands, and its reply is lost", CallResult::Fixed(latency + self.random.millis(1..100), no_reply))
            }
        };
        self.trace(format_args!("{name} {fault}"));
        result
    }

    /// Whether the call writes a post whose content Slack has not refused before.
    fn refuses_content(&mut self, request: &HttpRequest) -> bool {
        let arguments = arguments(request);
        let post = match method(request) {
            "chat.postMessage" => arguments.get("metadata").map(|metadata| serde_json::from_str(metadata).unwrap()),
            "chat.update" => {
                let id =
                    MessageId { channel: arguments["channel"].as_str().into(), ts: arguments["ts"].parse().unwrap() };
                self.slack.read(|workspace| workspace.message(&id)?.content.metadata.clone())
            }
            _ => None,
        };
        let post = post.as_ref().and_then(super::rules::post_in).map(|(post, _)| post.to_string());
        post.is_some_and(|post| self.calls.refused.insert(post))
    }

    fn reach_slack(&mut self, mut request: HttpRequest) -> HttpResponse {
        if self.is_sabotaged(Sabotage::HideMetadata) {
            let form = String::from_utf8_lossy(request.body()).replace("include_all_metadata", "ignored");
            *request.body_mut() = form.into();
        }
        let name = method(&request).to_owned();
        let form = request.body().clone();
        let response = self.calls.routes.call(request.map(Body::from)).now_or_never();
        let (mut head, body) = response.expect("the stand-in answers at once").unwrap().into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).now_or_never().expect("its replies are whole").unwrap();
        let date = chrono::DateTime::from_timestamp_millis(self.now.0).unwrap().to_rfc2822();
        head.headers.insert(header::DATE, date.parse().unwrap());
        self.checker.saw_call(&name, self.now);
        if head.status == StatusCode::TOO_MANY_REQUESTS {
            self.checker.allow_delays(self.now + Duration::from_mins(1));
        }
        self.trace(format_args!("Slack gets {name} {:.330}: {}", ArgumentsSummary(&form), head.status));
        HttpResponse::from_parts(head, body)
    }
}

/// A call's arguments, for the trace.
struct ArgumentsSummary<'a>(&'a [u8]);

impl std::fmt::Display for ArgumentsSummary<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let pairs = url::form_urlencoded::parse(self.0).filter(|(key, _)| key != "blocks");
        f.pad(&Vec::from_iter(pairs.map(|(key, value)| format!("{key}={value:.80}"))).join(" ").replace('\n', " "))
    }
}
