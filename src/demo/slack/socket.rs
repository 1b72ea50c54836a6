//! Socket Mode: connections, envelopes, acknowledgements and retries.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::extract::ws::{Message as Frame, WebSocket};
use serde_json::{Value, json};
use tokio::sync::{SetOnce, mpsc};
use tokio::time::{interval, timeout};

use super::{APP, SlackWorkspace, StandIn, secret};
use crate::conversation::{ChannelId, UserId};

const MAX_SOCKETS: usize = 10;
const PING_PERIOD: Duration = Duration::from_secs(10);
/// How long Slack waits for an acknowledgement before each retry of an event.
const RETRY_WAITS: [Duration; 3] = [Duration::from_secs(3), Duration::from_mins(1), Duration::from_mins(5)];

/// An event, a click or a command on its way to the bot.
pub(super) struct SocketEnvelope {
    kind: EnvelopeKind,
    pub(super) payload: Value,
    sent: OnceLock<Instant>,
    acknowledged: SetOnce<Instant>,
}

/// What an envelope carries.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum EnvelopeKind {
    Event,
    Interactive,
    /// A slash command, whose acknowledgement may carry a private answer.
    Command(ChannelId, UserId),
}

/// When an envelope was first sent, and when it was acknowledged.
#[derive(Clone, Copy, Debug)]
pub struct AckTimes {
    pub sent: Instant,
    pub acknowledged: Instant,
}

impl SocketEnvelope {
    pub(super) fn new(kind: EnvelopeKind, payload: Value) -> Arc<Self> {
        Arc::new(Self { kind, payload, sent: OnceLock::new(), acknowledged: SetOnce::new() })
    }

    /// The same payload, to be acknowledged afresh.
    pub(super) fn again(&self) -> Arc<Self> {
        Self::new(self.kind.clone(), self.payload.clone())
    }

    /// A copy whose payload has `value` in the field at this JSON pointer, if it has that field.
    pub(super) fn with_field(&self, pointer: &str, value: &Value) -> Arc<Self> {
        let mut payload = self.payload.clone();
        if let Some(field) = payload.pointer_mut(pointer) {
            field.clone_from(value);
        }
        Self::new(self.kind.clone(), payload)
    }

    /// The frame of one attempt to deliver it, without its `envelope_id`.
    pub(super) fn frame(&self, retry: usize) -> Value {
        let mut frame = json!({"payload": self.payload, "accepts_response_payload": false});
        match self.kind {
            EnvelopeKind::Event => {
                frame["type"] = "events_api".into();
                frame["retry_attempt"] = retry.into();
                frame["retry_reason"] = if retry == 0 { "" } else { "timeout" }.into();
            }
            EnvelopeKind::Interactive => frame["type"] = "interactive".into(),
            EnvelopeKind::Command(..) => {
                frame["type"] = "slash_commands".into();
                frame["accepts_response_payload"] = true.into();
            }
        }
        frame
    }

    pub(super) fn is_acknowledged(&self) -> bool {
        self.acknowledged.initialized()
    }

    pub(super) async fn ack_times(&self) -> AckTimes {
        let acknowledged = *self.acknowledged.wait().await;
        AckTimes { sent: self.sent.get().copied().unwrap_or(acknowledged), acknowledged }
    }
}

/// Slack's side of Socket Mode.
#[derive(Default)]
pub(super) struct SocketServer {
    /// The secrets in the socket URLs that have not been used yet.
    tickets: HashSet<String>,
    /// The open sockets, by the order in which they were opened.
    open: BTreeMap<usize, OpenSocket>,
    opened: usize,
    /// The attempts that wait for an acknowledgement, by their envelope ids.
    awaited: HashMap<String, Arc<SocketEnvelope>>,
    /// Events that are still to be acknowledged, oldest first.
    unacknowledged: BTreeMap<usize, Arc<SocketEnvelope>>,
    delivered: usize,
}

/// A connection of the bot.
struct OpenSocket {
    commands: mpsc::UnboundedSender<SocketTaskCommand>,
    health: SocketHealth,
}

/// Whether a socket gets traffic.
#[derive(Clone, Copy, PartialEq)]
enum SocketHealth {
    Listening,
    /// It was asked to reconnect, and gets traffic only while no other listens.
    Leaving,
    /// It carries nothing more, though it stays open.
    Deaf,
}

/// What a socket's task is told to do.
enum SocketTaskCommand {
    Send(String),
    Deafen,
}

impl SocketServer {
    pub(super) fn issue_ticket(&mut self) -> String {
        let ticket = secret();
        self.tickets.insert(ticket.clone());
        ticket
    }

    pub(super) fn redeem(&mut self, ticket: &str) -> bool {
        self.tickets.remove(ticket)
    }

    /// Sends an envelope once. With no socket open the attempt is lost, as it is at Slack.
    fn attempt(&mut self, envelope: &Arc<SocketEnvelope>, retry: usize) {
        let id = uuid::Uuid::new_v4().to_string();
        let mut frame = envelope.frame(retry);
        frame["envelope_id"] = id.clone().into();
        let frame = frame.to_string();
        envelope.sent.get_or_init(Instant::now);
        self.awaited.insert(id, envelope.clone());
        self.send(frame);
    }

    fn listening(&self) -> impl Iterator<Item = &OpenSocket> {
        self.open.values().filter(|socket| socket.health == SocketHealth::Listening)
    }

    /// Sends a frame on one of the listening sockets, by turns, or else on the newest.
    fn send(&self, frame: String) {
        let preferred: Vec<_> = self.listening().collect();
        let any = preferred.get(self.delivered % preferred.len().max(1)).copied();
        if let Some(socket) = any.or_else(|| self.open.values().next_back()) {
            socket.command(SocketTaskCommand::Send(frame));
        }
    }
}

impl OpenSocket {
    fn command(&self, command: SocketTaskCommand) {
        // What is sent as a socket closes is lost, and an event is then retried.
        self.commands.send(command).ok();
    }
}

impl SlackWorkspace {
    /// How many sockets are open and in good health.
    pub fn sockets_listening(&self) -> usize {
        self.sockets.listening().count()
    }

    /// How many sockets there have been.
    pub fn sockets_opened(&self) -> usize {
        self.sockets.opened
    }

    /// How many events were delivered and are still to be acknowledged.
    pub fn unacknowledged(&self) -> usize {
        self.sockets.unacknowledged.len()
    }

    fn acknowledge(&mut self, frame: &str) {
        let frame: Value = serde_json::from_str(frame).unwrap_or_default();
        let Some(envelope) = frame["envelope_id"].as_str().and_then(|id| self.sockets.awaited.remove(id)) else {
            return tracing::warn!("the stand-in got a frame that acknowledges nothing");
        };
        if let (EnvelopeKind::Command(channel, user), Some(answer)) = (&envelope.kind, frame.get("payload"))
            && let Err(refusal) = self.answer_command(channel, user, answer)
        {
            tracing::warn!(refusal, "the stand-in refused the answer to a command");
        }
        // Of several attempts, the first to be acknowledged counts.
        envelope.acknowledged.set(Instant::now()).ok();
    }
}

impl StandIn {
    /// Retries every unacknowledged event now, which spares a test the minutes that Slack would wait.
    pub fn retry_now(&self) {
        self.change(|SlackWorkspace { sockets, .. }| {
            for envelope in sockets.unacknowledged.clone().values().filter(|envelope| !envelope.is_acknowledged()) {
                sockets.attempt(envelope, 1);
            }
        });
    }

    /// Sends any text as a frame.
    pub fn send_frame(&self, frame: &str) {
        self.change(|workspace| workspace.sockets.send(frame.into()));
    }

    /// Sends `disconnect` on every socket, with a reason such as `refresh_requested`.
    pub fn ask_to_reconnect(&self, reason: &str) {
        self.each_socket(|socket| {
            if socket.health == SocketHealth::Listening {
                socket.health = SocketHealth::Leaving;
            }
            socket.command(SocketTaskCommand::Send(json!({"type": "disconnect", "reason": reason}).to_string()));
        });
    }

    /// Makes the open sockets carry nothing more, not even a pong, though they stay open.
    pub fn deafen_sockets(&self) {
        self.each_socket(|socket| {
            socket.health = SocketHealth::Deaf;
            socket.command(SocketTaskCommand::Deafen);
        });
    }

    /// Cuts every socket, with no closing handshake.
    pub fn cut_sockets(&self) {
        self.change(|workspace| workspace.sockets.open.clear());
    }

    fn each_socket(&self, act: impl FnMut(&mut OpenSocket)) {
        self.change(|workspace| workspace.sockets.open.values_mut().for_each(act));
    }

    pub(super) fn deliver(&self, workspace: &mut SlackWorkspace, envelope: Arc<SocketEnvelope>) {
        let sockets = &mut workspace.sockets;
        sockets.delivered += 1;
        sockets.attempt(&envelope, 0);
        if envelope.kind == EnvelopeKind::Event {
            sockets.unacknowledged.insert(sockets.delivered, envelope.clone());
            tokio::spawn(self.clone().retry(sockets.delivered, envelope));
        }
    }

    /// Sends an event again, as Slack would, until it is acknowledged or the retries are used up.
    async fn retry(self, number: usize, envelope: Arc<SocketEnvelope>) {
        for (retries, wait) in RETRY_WAITS.into_iter().enumerate() {
            if timeout(wait, envelope.acknowledged.wait()).await.is_ok() {
                break;
            }
            self.change(|workspace| workspace.sockets.attempt(&envelope, retries + 1));
        }
        self.change(|workspace| workspace.sockets.unacknowledged.remove(&number));
    }

    /// Greets a new connection, and serves it until it closes.
    pub(super) async fn serve_socket(self, connection: WebSocket) {
        let (commands, inbox) = mpsc::unbounded_channel();
        let number = self.change(|SlackWorkspace { sockets, options, .. }| {
            let connections = 1 + sockets.open.values().filter(|socket| socket.health != SocketHealth::Deaf).count();
            let health = if connections > MAX_SOCKETS { SocketHealth::Leaving } else { SocketHealth::Listening };
            let greeting = if health == SocketHealth::Leaving {
                json!({"type": "disconnect", "reason": "too_many_websockets"})
            } else {
                json!({"type": "hello", "num_connections": connections, "connection_info": {"app_id": options.socket_app}})
            };
            let socket = OpenSocket { commands, health };
            socket.command(SocketTaskCommand::Send(greeting.to_string()));
            sockets.opened += 1;
            sockets.open.insert(sockets.opened, socket);
            sockets.opened
        });
        if let Some(Err(error)) = self.0.closed.run_until_cancelled(self.exchange_frames(connection, inbox)).await {
            tracing::debug!(%error, "a socket of the stand-in broke");
        }
        self.change(|workspace| workspace.sockets.open.remove(&number));
    }

    async fn exchange_frames(
        &self,
        mut connection: WebSocket,
        mut inbox: mpsc::UnboundedReceiver<SocketTaskCommand>,
    ) -> Result<(), axum::Error> {
        let mut pings = interval(PING_PERIOD);
        pings.reset();
        loop {
            tokio::select! {
                command = inbox.recv() => match command {
                    Some(SocketTaskCommand::Send(frame)) => connection.send(Frame::text(frame)).await?,
                    Some(SocketTaskCommand::Deafen) => while inbox.recv().await.is_some() {},
                    None => return Ok(()),
                },
                frame = connection.recv() => match frame.transpose()? {
                    Some(Frame::Text(frame)) => self.change(|workspace| workspace.acknowledge(&frame)),
                    Some(_) => {}
                    None => return Ok(()),
                },
                _ = pings.tick() => connection.send(Frame::Ping(APP.into())).await?,
            }
        }
    }
}
