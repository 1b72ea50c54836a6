//! One open socket: envelopes in, acknowledgements out, and heartbeats both ways.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::ack::{Ack, AckQueue};
use super::connect::{WebSocket, explain_disconnect};
use super::reconnect::Reconnector;
use super::{EventQueue, RESERVED_FOR_STATUS, SocketEvent, SocketState};
use crate::slack::inbound::Inbound;
use crate::slack::json::Fields;

/// How long the socket may be silent before it is pinged, and how long any sign of life may then take. Their sum leaves
/// time to reconnect within 20 s.
const PING_AFTER: Duration = Duration::from_secs(11);
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a replaced socket stays open, for what is on its way in either direction.
const RETIRED_LIFETIME: Duration = Duration::from_secs(3);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a socket ended.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SocketEnd {
    #[error("the socket went silent")]
    Silent,
    #[error("the socket was closed")]
    Closed,
    #[error("{0}")]
    Broken(String),
}

/// Why another socket is needed.
pub enum ReplacementCause {
    /// Slack has asked for another, and this one still works.
    Asked,
    Ended(SocketEnd),
}

/// A handle on a socket that runs in its own task.
pub struct SocketTask {
    task: JoinHandle<SocketEnd>,
    /// Completes when Slack asks for another socket, and fails when this one ends.
    replacement_asked: oneshot::Receiver<()>,
    retired: CancellationToken,
}

impl SocketTask {
    pub(super) fn spawn(stream: WebSocket, reconnector: &Reconnector) -> Self {
        let (queue, acks) = mpsc::unbounded_channel();
        let (ask_for_replacement, replacement_asked) = oneshot::channel();
        let retired = CancellationToken::new();
        reconnector.shared.note_heard();
        reconnector.shared.ack_fallback.set_newest(queue.clone());
        let events = reconnector.events.clone();
        let shared = reconnector.shared.clone();
        let frames = FrameLoop {
            stream,
            acks,
            queue,
            events,
            shared,
            ask_for_replacement: Some(ask_for_replacement),
            is_overflowing: false,
        };
        Self {
            task: reconnector.tasks.spawn(frames.run(retired.clone(), reconnector.shutdown.clone())),
            replacement_asked,
            retired,
        }
    }

    /// Waits until the socket ends, or until Slack asks for another while this one still works.
    pub async fn needs_replacing(&mut self) -> ReplacementCause {
        match (&mut self.replacement_asked).await {
            Ok(()) => ReplacementCause::Asked,
            Err(_) => ReplacementCause::Ended(self.ended().await),
        }
    }

    pub async fn ended(&mut self) -> SocketEnd {
        (&mut self.task).await.unwrap_or_else(|panic| SocketEnd::Broken(panic.to_string()))
    }

    /// Closes the socket after a few seconds, since another has replaced it.
    pub fn retire(self) {
        self.retired.cancel();
    }
}

/// Reads and writes one socket's frames.
struct FrameLoop {
    stream: WebSocket,
    acks: mpsc::UnboundedReceiver<String>,
    /// The sending end of `acks`, of which each [`Ack`] gets a clone.
    queue: AckQueue,
    events: EventQueue,
    shared: Arc<SocketState>,
    ask_for_replacement: Option<oneshot::Sender<()>>,
    /// The last envelope found no room in the queue, and the log has said so.
    is_overflowing: bool,
}

impl FrameLoop {
    async fn run(mut self, retired: CancellationToken, shutdown: CancellationToken) -> SocketEnd {
        let lingered = async {
            retired.cancelled().await;
            sleep(RETIRED_LIFETIME).await;
        };
        tokio::select! {
            biased;
            Err(end) = self.serve() => {
                self.acks.close();
                while let Ok(ack) = self.acks.try_recv() {
                    self.shared.ack_fallback.send(ack);
                }
                return end;
            }
            () = lingered => {}
            () = shutdown.cancelled() => {}
        }
        if !matches!(timeout(CLOSE_TIMEOUT, self.close()).await, Ok(Ok(()))) {
            tracing::debug!("a socket did not close cleanly");
        }
        SocketEnd::Closed
    }

    async fn serve(&mut self) -> Result<std::convert::Infallible, SocketEnd> {
        let mut deadline = Instant::now() + PING_AFTER;
        let mut pinged = false;
        loop {
            tokio::select! {
                // A frame that waited while this process was busy is no silence, so the deadline comes last.
                biased;
                Some(ack) = self.acks.recv() => self.write(Message::text(ack)).await?,
                frame = self.stream.next() => {
                    let frame = frame.ok_or(SocketEnd::Closed)?.map_err(|error| SocketEnd::Broken(error.to_string()))?;
                    deadline = Instant::now() + PING_AFTER;
                    pinged = false;
                    self.shared.note_heard();
                    match frame {
                        Message::Text(text) => self.read(&text)?,
                        Message::Binary(_) => warn!("skipped a binary frame from Slack"),
                        Message::Close(_) => return Err(SocketEnd::Closed),
                        // The stream answers pings by itself.
                        _ => {}
                    }
                }
                () = sleep_until(deadline) => {
                    if pinged {
                        return Err(SocketEnd::Silent);
                    }
                    deadline = Instant::now() + REPLY_TIMEOUT;
                    pinged = true;
                    self.write(Message::Ping(Default::default())).await?;
                }
            }
        }
    }

    async fn write(&mut self, frame: Message) -> Result<(), SocketEnd> {
        let sent = timeout(REPLY_TIMEOUT, self.stream.send(frame)).await.map_err(|_| SocketEnd::Silent)?;
        sent.map_err(|error| SocketEnd::Broken(error.to_string()))
    }

    async fn close(&mut self) -> Result<(), SocketEnd> {
        self.acks.close();
        while let Some(ack) = self.acks.recv().await {
            self.write(Message::text(ack)).await?;
        }
        self.write(Message::Close(None)).await?;
        // Leaving with unread bytes resets the connection, which can lose what was just written.
        while let Some(Ok(_)) = self.stream.next().await {}
        Ok(())
    }

    fn read(&mut self, text: &str) -> Result<(), SocketEnd> {
        let frame: Value = match serde_json::from_str(text) {
            Ok(frame) => frame,
            Err(error) => {
                warn!(%error, "could not read a frame from Slack");
                if let Ok(EnvelopeHeader { envelope_id }) = serde_json::from_str(text) {
                    self.ack(envelope_id).send();
                }
                return Ok(());
            }
        };
        match (frame.id("envelope_id"), frame.text("type")) {
            (Some(id), _) => self.deliver(&frame, self.ack(id)),
            (None, Some("disconnect")) => return self.disconnect(&frame),
            (None, kind) => warn!(kind = format!("{:.60}", kind.unwrap_or_default()), "skipped a frame from Slack"),
        }
        Ok(())
    }

    /// Acts on Slack's `disconnect` frame, which either ends the socket or asks for another.
    fn disconnect(&mut self, frame: &Value) -> Result<(), SocketEnd> {
        let reason = explain_disconnect(frame);
        if matches!(frame.text("reason"), Some("link_disabled" | "too_many_websockets")) {
            return Err(SocketEnd::Broken(reason));
        }
        if self.ask_for_replacement.take().is_some_and(|ask_for_replacement| ask_for_replacement.send(()).is_ok()) {
            info!(reason, "Slack asked for a new socket");
        }
        Ok(())
    }

    fn deliver(&mut self, envelope: &Value, ack: Ack) {
        let inbound = match Inbound::parse(envelope) {
            Ok(Inbound::Ignored) => return ack.send(),
            Ok(inbound) => inbound,
            Err(error) => {
                warn!(%error, "could not understand an envelope from Slack");
                return ack.send();
            }
        };
        let taken = self.events.capacity() > RESERVED_FOR_STATUS
            && self.events.try_send(Ok(SocketEvent::Envelope(inbound, ack))).is_ok();
        if !taken && !self.is_overflowing {
            warn!("too many envelopes are waiting; leaving new ones for Slack to send again");
        }
        self.is_overflowing = !taken;
    }

    fn ack(&self, envelope_id: String) -> Ack {
        Ack { envelope_id, queue: self.queue.clone(), fallback: self.shared.ack_fallback.clone() }
    }
}

/// What can still be read from a frame that is nested too deeply or holds a broken character.
#[derive(Deserialize)]
struct EnvelopeHeader {
    envelope_id: String,
}
