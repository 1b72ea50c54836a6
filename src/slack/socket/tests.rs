use std::collections::VecDeque;
use std::io::{Read, Seek};
use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::time::Instant;
use tracing::Dispatch;
use tracing::subscriber::{DefaultGuard, NoSubscriber};

use super::reconnect::{FIRST_BACKOFF, LONGEST_BACKOFF, backoff};
use super::*;
use crate::slack::loopback::{APP_TOKEN, Proxy, Tls, client, serve};

const TICKET: &str = "ticket-4711";

/// Hands each socket that is opened to the test, which plays Slack on it.
struct FakeSlack {
    address: SocketAddr,
    sockets: mpsc::UnboundedReceiver<WebSocket>,
    /// Given in place of the next tickets.
    scripted: Arc<Mutex<VecDeque<Response>>>,
    log: CapturedLog,
}

impl FakeSlack {
    async fn start() -> Self {
        let (opened, sockets) = mpsc::unbounded_channel();
        let scripted = Arc::<Mutex<VecDeque<Response>>>::default();
        let script = scripted.clone();
        let ticket = move |headers: HeaderMap| async move {
            assert_eq!(headers["authorization"], format!("Bearer {APP_TOKEN}"));
            let url = format!("ws://{}/link?ticket={TICKET}", headers["host"].to_str().unwrap());
            script.lock().pop_front().unwrap_or(Json(json!({ "ok": true, "url": url })).into_response())
        };
        let link = |upgrade: WebSocketUpgrade| async { upgrade.on_upgrade(async move |ws| drop(opened.send(ws))) };
        let router = Router::new().route("/api/apps.connections.open", post(ticket)).route("/link", get(link));
        Self { address: serve(router).await, sockets, scripted, log: CapturedLog::capture() }
    }

    fn socket(&self) -> SlackSocket {
        SlackSocket::open(client(&format!("http://{}", self.address), &[]))
    }

    async fn connected() -> (Self, SlackSocket, SlackEnd) {
        let mut slack = Self::start().await;
        let mut socket = slack.socket();
        let peer = slack.greet(1).await;
        assert!(matches!(next(&mut socket).await, SocketEvent::Connected { last_heard: None }));
        (slack, socket, peer)
    }

    async fn accept(&mut self) -> SlackEnd {
        SlackEnd(soon(self.sockets.recv()).await.unwrap())
    }

    async fn greet(&mut self, connections: usize) -> SlackEnd {
        let mut peer = self.accept().await;
        peer.send(json!({ "type": "hello", "num_connections": connections })).await;
        peer
    }

    fn answer(&self, response: impl IntoResponse) {
        self.scripted.lock().push_back(response.into_response());
    }
}

/// Slack's end of one socket.
struct SlackEnd(WebSocket);

impl SlackEnd {
    async fn send(&mut self, frame: impl ToString) {
        self.0.send(Message::text(frame.to_string())).await.unwrap();
    }

    async fn event(&mut self, id: &str, kind: &str) {
        let event = json!({ "type": kind, "user": "U1" });
        self.send(json!({ "envelope_id": id, "type": "events_api", "payload": { "event": event } })).await;
    }

    /// Sends an envelope, and takes it at the other end.
    async fn deliver(&mut self, id: &str, socket: &mut SlackSocket) -> Ack {
        self.event(id, "app_home_opened").await;
        match next(socket).await {
            SocketEvent::Envelope(Inbound::HomeOpened(_), ack) => ack,
            other => panic!("expected an envelope, got {other:?}"),
        }
    }

    async fn ask_for_another(&mut self) {
        self.send(include_str!("../../../fixtures/slack/03_disconnect_refresh_requested.json")).await;
    }

    async fn frame(&mut self) -> Message {
        soon(self.0.recv()).await.unwrap().unwrap()
    }

    async fn ack(&mut self) -> Value {
        self.frame().await.to_text().unwrap().parse().unwrap()
    }

    /// Once this returns, all that was sent before it has been read.
    async fn ping(&mut self) {
        self.0.send(Message::Ping("there?".into())).await.unwrap();
        assert_eq!(self.frame().await, Message::Pong("there?".into()));
    }
}

/// What is logged on this OS thread while the value lives.
struct CapturedLog {
    file: Arc<std::fs::File>,
    _subscribed: (Dispatch, DefaultGuard),
}

impl CapturedLog {
    fn capture() -> Self {
        // With only one subscriber, `tracing` lets a test on another thread switch a log line off for all.
        let second = Dispatch::new(NoSubscriber::new());
        let file = Arc::new(tempfile::tempfile().unwrap());
        let subscriber =
            tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::TRACE).with_writer(file.clone());
        Self { file, _subscribed: (second, tracing::subscriber::set_default(subscriber.finish())) }
    }

    fn has(&self, words: &str) -> bool {
        let mut text = String::new();
        (&*self.file).rewind().unwrap();
        (&*self.file).read_to_string(&mut text).unwrap();
        text.contains(words)
    }
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_mins(1), future).await.expect("nothing happened for a minute")
}

async fn next(socket: &mut SlackSocket) -> SocketEvent {
    soon(socket.next()).await.unwrap()
}

async fn skip(span: Duration) {
    tokio::time::pause();
    tokio::time::advance(span).await;
    tokio::time::resume();
}

#[tokio::test]
async fn an_envelope_is_acknowledged_only_when_the_caller_says_so() {
    let (_slack, mut socket, mut peer) = FakeSlack::connected().await;
    let first = peer.deliver("first", &mut socket).await;
    drop(peer.deliver("unsaved", &mut socket).await);
    peer.deliver("last", &mut socket).await.send_with(&json!({ "text": "Stopped" }));
    assert_eq!(peer.ack().await, json!({ "envelope_id": "last", "payload": { "text": "Stopped" } }));

    tokio::spawn(async { first.send() });
    assert_eq!(peer.ack().await, json!({ "envelope_id": "first" }));
    peer.ping().await;
}

#[tokio::test]
async fn what_cannot_be_understood_is_logged_and_acknowledged() {
    let (slack, mut socket, mut peer) = FakeSlack::connected().await;
    peer.send("private words").await;
    peer.send("[]").await;
    peer.0.send(Message::binary(vec![0xff])).await.unwrap();
    peer.event("ignored", "pin_added").await;
    peer.event("incomplete", "reaction_added").await;
    peer.send(json!({ "envelope_id": "novel", "type": "novelty", "payload": "private words" })).await;
    peer.send(format!(r#"{{"payload":{}{},"envelope_id":"deep"}}"#, "[".repeat(9999), "]".repeat(9999))).await;
    for id in ["ignored", "incomplete", "novel", "deep"] {
        assert_eq!(peer.ack().await["envelope_id"], id);
    }
    peer.deliver("good", &mut socket).await;
    assert!(slack.log.has("reaction_added") && slack.log.has("novelty") && !slack.log.has("private words"));
}

#[tokio::test]
async fn a_caller_that_takes_nothing_holds_up_no_heartbeat() {
    let (slack, socket, mut peer) = FakeSlack::connected().await;
    for id in 0..MAX_WAITING_ENVELOPES + 10 {
        peer.event(&id.to_string(), "app_home_opened").await;
    }
    peer.ping().await;
    assert_eq!(socket.events.len(), MAX_WAITING_ENVELOPES);
    assert!(slack.log.has("too many envelopes"));
}

#[tokio::test]
async fn the_old_socket_serves_until_after_the_new_one_is_open() {
    let (mut slack, mut socket, mut old) = FakeSlack::connected().await;
    old.ask_for_another().await;
    let mut new = slack.accept().await;
    let in_flight = old.deliver("in flight", &mut socket).await;
    let late = old.deliver("late", &mut socket).await;

    new.send(json!({ "type": "hello", "num_connections": 2 })).await;
    new.deliver("next", &mut socket).await;
    in_flight.send();
    assert_eq!(old.ack().await["envelope_id"], "in flight");

    skip(Duration::from_secs(4)).await;
    assert!(matches!(old.frame().await, Message::Close(_)));
    late.send();
    assert_eq!(new.ack().await["envelope_id"], "late");
    assert!(!slack.log.has("another process"), "the overlap was our own");
}

#[tokio::test]
async fn a_gap_is_reported_and_an_acknowledgement_outlives_it() {
    let (mut slack, mut socket, mut peer) = FakeSlack::connected().await;
    let ack = peer.deliver("before", &mut socket).await;
    let heard = socket.last_heard().unwrap();
    drop(peer);
    assert!(matches!(next(&mut socket).await, SocketEvent::Disconnected));
    ack.send();

    let mut peer = slack.greet(1).await;
    assert!(matches!(next(&mut socket).await, SocketEvent::Connected { last_heard } if last_heard == Some(heard)));
    assert_eq!(peer.ack().await["envelope_id"], "before");
}

#[tokio::test]
async fn losing_the_old_socket_during_a_handover_is_a_gap() {
    let (mut slack, mut socket, mut old) = FakeSlack::connected().await;
    old.ask_for_another().await;
    drop(old);
    assert!(matches!(next(&mut socket).await, SocketEvent::Disconnected));
    let _new = slack.greet(1).await;
    assert!(matches!(next(&mut socket).await, SocketEvent::Connected { last_heard: Some(_) }));
}

#[tokio::test]
async fn a_handover_that_needs_another_attempt_is_a_gap() {
    let (mut slack, mut socket, mut old) = FakeSlack::connected().await;
    slack.answer(StatusCode::INTERNAL_SERVER_ERROR);
    old.ask_for_another().await;
    let _new = slack.greet(2).await;
    assert!(matches!(next(&mut socket).await, SocketEvent::Connected { last_heard: Some(_) }));
}

#[tokio::test]
async fn a_silent_socket_is_replaced_within_twenty_seconds() {
    let (mut slack, mut socket, _deaf) = FakeSlack::connected().await;
    tokio::time::pause();
    let start = Instant::now();
    assert!(matches!(next(&mut socket).await, SocketEvent::Disconnected));
    assert!(start.elapsed() < Duration::from_secs(18), "{:?}", start.elapsed());
    tokio::time::resume();

    let _new = slack.greet(2).await;
    assert!(matches!(next(&mut socket).await, SocketEvent::Connected { .. }));
    assert!(!slack.log.has("another process"), "Slack still counts the silent one");
}

#[tokio::test]
async fn a_quiet_socket_that_answers_pings_is_kept() {
    let (_slack, mut socket, mut peer) = FakeSlack::connected().await;
    for _ in 0..10 {
        peer.ping().await;
        skip(Duration::from_secs(12)).await;
        assert!(matches!(peer.frame().await, Message::Ping(_)));
    }
    peer.deliver("still here", &mut socket).await;
}

#[tokio::test]
async fn another_process_on_the_token_is_warned_of() {
    let mut slack = FakeSlack::start().await;
    let mut socket = slack.socket();
    let _peer = slack.greet(2).await;
    next(&mut socket).await;
    assert!(slack.log.has("another process is connected with the same app token"));
}

#[tokio::test]
async fn failed_attempts_are_repeated_without_logging_the_ticket() {
    let mut slack = FakeSlack::start().await;
    slack.answer((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]));
    slack.answer(Json(json!({ "ok": true, "url": format!("ws://{}/gone?ticket={TICKET}", slack.address) })));
    let mut socket = slack.socket();
    slack.accept().await.send(include_str!("../../../fixtures/slack/04_disconnect_link_disabled.json")).await;
    let _peer = slack.greet(1).await;

    assert!(matches!(next(&mut socket).await, SocketEvent::Connected { last_heard: None }));
    for words in ["retry_in=1s", "404", "turn Socket Mode on"] {
        assert!(slack.log.has(words), "{words}");
    }
    assert!(!slack.log.has(TICKET));
}

#[test]
fn the_wait_grows_to_a_ceiling() {
    assert_eq!(backoff(0), Duration::ZERO);
    assert!(backoff(1) <= FIRST_BACKOFF && backoff(4) > FIRST_BACKOFF);
    assert!((LONGEST_BACKOFF / 2..=LONGEST_BACKOFF).contains(&backoff(u32::MAX)));
}

#[tokio::test]
async fn a_token_that_is_revoked_later_ends_the_loop_with_its_remedy() {
    let (slack, mut socket, mut peer) = FakeSlack::connected().await;
    slack.answer(Json(json!({ "ok": false, "error": "token_revoked" })));
    peer.ask_for_another().await;
    let error = soon(socket.next()).await.unwrap_err().to_string();
    assert!(error.contains("SLACK_APP_TOKEN: token_revoked") && error.contains("connections:write"), "{error}");
}

#[tokio::test]
async fn closing_sends_the_last_acknowledgements_first() {
    let (_slack, mut socket, mut peer) = FakeSlack::connected().await;
    peer.deliver("last", &mut socket).await.send();
    let hang_up = async move {
        assert_eq!(peer.ack().await["envelope_id"], "last");
        assert!(matches!(peer.frame().await, Message::Close(_)));
    };
    soon(async { tokio::join!(socket.close(), hang_up) }).await;
}

#[tokio::test]
async fn the_socket_shares_the_proxy_and_the_certificates() {
    connects_through(Proxy::start().await).await;
}

#[tokio::test]
async fn a_socks_proxy_carries_the_web_api_and_the_socket() {
    connects_through(Proxy::start_socks().await).await;
}

async fn connects_through(proxy: Proxy) {
    let mut slack = FakeSlack::start().await;
    let tls = Tls::before(slack.address).await;
    // Closed, so that the socket needs a tunnel of its own.
    let ticket = json!({ "ok": true, "url": format!("{}/link", tls.origin.replace("https", "wss")) });
    slack.answer(([("connection", "close")], Json(ticket)));

    let mut socket = SlackSocket::open(client(&tls.origin, &[tls.trust(), ("HTTPS_PROXY", &proxy.url)]));
    let mut peer = slack.greet(1).await;
    next(&mut socket).await;
    peer.deliver("through", &mut socket).await.send();
    assert_eq!(peer.ack().await["envelope_id"], "through");
    assert_eq!(proxy.tunnels(), [tls.origin.as_str(); 2]);
}
