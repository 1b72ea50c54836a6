//! How Slack delivers envelopes: late, twice, out of order, again until they are acknowledged, or never while no
//! socket works.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::DuplexStream;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::Sabotage;
use super::world::{SharedWorld, World};
use crate::conversation::{Time, Ts};
use crate::demo::slack::BOT_USER;
use crate::slack::api::{ApiError, ByteStream};

/// How long Slack waits for an acknowledgement before each retry of an event.
const RETRY_WAITS: [Duration; 3] = [Duration::from_secs(3), Duration::from_mins(1), Duration::from_mins(5)];

/// Slack's side of Socket Mode.
#[derive(Default)]
pub struct Sockets {
    /// The socket that gets the traffic.
    newest: Option<mpsc::UnboundedSender<SocketCommand>>,
    /// No socket can be opened before then.
    outage_until: Time,
    sent: u64,
    /// The ids of the envelopes that wait for their acknowledgement.
    awaited: BTreeSet<String>,
}

/// What the world tells Slack's end of a socket.
enum SocketCommand {
    Send(String),
    /// Stay open, but carry nothing more.
    GoSilent,
    Cut,
}

impl Sockets {
    pub fn cut(&mut self) {
        self.send_last_command(SocketCommand::Cut);
    }

    fn send_last_command(&mut self, command: SocketCommand) {
        if let Some(socket) = self.newest.take() {
            _ = socket.send(command);
        }
    }

    /// Says whether a socket took the frame.
    fn send(&self, frame: &Value) -> bool {
        self.newest.as_ref().is_some_and(|socket| socket.send(SocketCommand::Send(frame.to_string())).is_ok())
    }
}

pub async fn open(shared: &SharedWorld) -> Result<Box<dyn ByteStream>, ApiError> {
    let latency = shared.lock().random.millis(1..300);
    sleep(latency).await;
    let mut world = shared.lock();
    if world.now < world.sockets.outage_until {
        return Err(ApiError::Retry { reason: "could not connect".into(), after: None });
    }
    world.trace(format_args!("a socket opens"));
    let (bots_end, slacks_end) = tokio::io::duplex(1 << 20);
    let (sender, commands) = mpsc::unbounded_channel();
    world.sockets.newest = Some(sender);
    world.sockets.send(&json!({"type": "hello", "num_connections": 1}));
    tokio::spawn(serve(shared.clone(), slacks_end, commands));
    Ok(Box::new(bots_end))
}

/// Slack's end of one socket.
async fn serve(shared: SharedWorld, connection: DuplexStream, mut commands: mpsc::UnboundedReceiver<SocketCommand>) {
    let config = WebSocketConfig::default().read_buffer_size(512).write_buffer_size(0);
    let mut stream = WebSocketStream::from_raw_socket(connection, Role::Server, Some(config)).await;
    loop {
        tokio::select! {
            biased;
            Some(command) = commands.recv() => match command {
                SocketCommand::Send(frame) => _ = stream.send(Message::text(frame)).await,
                SocketCommand::GoSilent => std::future::pending().await,
                SocketCommand::Cut => return,
            },
            frame = stream.next() => match frame {
                Some(Ok(Message::Text(frame))) => shared.lock().on_acknowledgement(&frame),
                Some(Ok(_)) => {}
                Some(Err(_)) | None => return,
            },
        }
    }
}

impl World {
    pub fn maybe_break_socket(&mut self) {
        if !self.random.fault_occurs(6) {
            return;
        }
        let soon = self.random.millis(0..3000);
        self.after(soon, |world| match world.random.below(4) {
            0 => {
                world.trace(format_args!("Slack asks for a new socket"));
                world.sockets.send(&json!({"type": "disconnect", "reason": "refresh_requested"}));
            }
            1 => {
                world.trace(format_args!("the socket goes silent"));
                world.sockets.send_last_command(SocketCommand::GoSilent);
            }
            _ => {
                let outage = world.random.millis_below(&[1, 30_000]);
                world.trace(format_args!("the socket is cut, and none can be opened for {outage:?}"));
                world.sockets.outage_until = world.now + outage;
                world.sockets.cut();
            }
        });
    }

    /// Plans the delivery of every envelope that the stand-in has raised.
    pub fn send_envelopes(&mut self) {
        for mut frame in self.slack.take_frames() {
            let event = &frame["payload"]["event"];
            if event["user"] == BOT_USER || event["message"]["user"] == BOT_USER {
                // The bot hears of its own posts too, which it ignores. A sample of those is enough.
                if self.random.one_in(8) {
                    self.after(Duration::from_millis(5), move |world| _ = world.attempt(frame));
                }
                continue;
            }
            self.alter(&mut frame);
            let frame = Arc::new(frame);
            if self.random.one_in(4) {
                let (copy, delay) = (frame.clone(), self.random.millis_below(&[10, 60_000]));
                self.after(delay, move |world| world.deliver(copy, 0));
            }
            let delay = self.random.millis_below(&[10, 10, 10, 10, 3_000, 70_000]);
            self.after(delay, move |world| world.deliver(frame, 0));
        }
    }

    /// Makes the two events of a mention differ in more than their files, now and then, and sabotages events.
    fn alter(&mut self, frame: &mut Value) {
        let Some(event) = frame["payload"].get_mut("event").and_then(Value::as_object_mut) else { return };
        if self.is_sabotaged(Sabotage::LoseFiles) {
            event.remove("files");
        } else if self.is_sabotaged(Sabotage::PostdateStops) && event["type"] != "message" {
            event["event_ts"] = Ts(self.slack.latest_ts().0 + 60_000_000).to_string().into();
        } else if event["type"] == "app_mention" && self.random.one_in(3) {
            event.remove("client_msg_id");
        }
    }

    fn deliver(&mut self, frame: Arc<Value>, retries: usize) {
        if self.is_sabotaged(Sabotage::LoseEvents) && self.random.one_in(3) {
            return;
        }
        let is_event = frame["type"] == "events_api";
        let id = self.attempt((*frame).clone());
        // Slack tries an event again, but not always one for which it had no socket.
        if !is_event || retries == RETRY_WAITS.len() || (id.is_none() && self.random.one_in(2)) {
            return;
        }
        self.after(RETRY_WAITS[0], move |world| {
            if id.is_none_or(|id| world.sockets.awaited.remove(&id)) {
                world.after(RETRY_WAITS[retries] - RETRY_WAITS[0], move |world| world.deliver(frame, retries + 1));
            }
        });
    }

    /// Sends a frame once. Gives its envelope's id, if a socket took it.
    fn attempt(&mut self, mut frame: Value) -> Option<String> {
        self.sockets.sent += 1;
        let id = self.sockets.sent.to_string();
        frame["envelope_id"] = id.clone().into();
        let was_sent = self.sockets.send(&frame);
        let fate = if was_sent { "is sent" } else { "finds no socket" };
        self.trace(format_args!("envelope {id} {fate}: {}", EnvelopeSummary(&frame)));
        if !was_sent {
            return None;
        }
        self.sockets.awaited.insert(id.clone());
        Some(id)
    }

    fn on_acknowledgement(&mut self, frame: &str) {
        if self.is_up() && !self.random.fault_occurs(2) {
            let frame: Value = serde_json::from_str(frame).unwrap();
            self.sockets.awaited.remove(frame["envelope_id"].as_str().unwrap());
        }
    }
}

/// What an envelope is about, for the trace.
struct EnvelopeSummary<'a>(&'a Value);

impl std::fmt::Display for EnvelopeSummary<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let payload = &self.0["payload"];
        let about = payload.get("event").unwrap_or(payload);
        let fields = ["type", "subtype", "command", "event_ts", "action_ts", "text"];
        let values = fields.iter().filter_map(|field| about[field].as_str());
        write!(f, "{}", Vec::from_iter(values.chain(about["actions"][0]["action_ts"].as_str())).join(" "))
    }
}
