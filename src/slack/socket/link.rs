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

use super::connect::{Stream, explain_disconnect};
use super::{Ack, AckQueue, Event, EventQueue, Keeper, RESERVED, Shared};
use crate::slack::inbound::Inbound;
use crate::slack::json::Fields;

/// The silence after which we ping, and the wait for any sign of life. Their sum leaves time to reconnect within 20 s.
const QUIET: Duration = Duration::from_secs(11);
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a replaced socket stays open, for what is on its way in either direction.
const LINGER: Duration = Duration::from_secs(3);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Why a socket ended.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum End {
    #[error("the socket went silent")]
    Silent,
    #[error("the socket was closed")]
    Closed,
    #[error("{0}")]
    Broken(String),
}

/// The keeper's hold on a socket that runs in its own task.
pub struct Link {
    task: JoinHandle<End>,
    asked: oneshot::Receiver<()>,
    retired: CancellationToken,
}

impl Link {
    pub(super) fn spawn(stream: Stream, keeper: &Keeper) -> Self {
        let (queue, acks) = mpsc::unbounded_channel();
        let (ask, asked) = oneshot::channel();
        let retired = CancellationToken::new();
        keeper.shared.hear();
        keeper.shared.route_to(queue.clone());
        let (events, shared) = (keeper.events.clone(), keeper.shared.clone());
        let pump = Pump { stream, acks, queue, events, shared, ask: Some(ask), overflowing: false };
        Self { task: keeper.tasks.spawn(pump.run(retired.clone(), keeper.shutdown.clone())), asked, retired }
    }

    /// Waits until the socket ends, or until Slack asks for another while this one still works.
    pub async fn needs_replacing(&mut self) -> Option<End> {
        match (&mut self.asked).await {
            Ok(()) => None,
            Err(_) => Some(self.ended().await),
        }
    }

    pub async fn ended(&mut self) -> End {
        (&mut self.task).await.unwrap_or_else(|panic| End::Broken(panic.to_string()))
    }

    pub fn retire(self) {
        self.retired.cancel();
    }
}

struct Pump {
    stream: Stream,
    acks: mpsc::UnboundedReceiver<String>,
    queue: AckQueue,
    events: EventQueue,
    shared: Arc<Shared>,
    ask: Option<oneshot::Sender<()>>,
    overflowing: bool,
}

impl Pump {
    async fn run(mut self, retired: CancellationToken, shutdown: CancellationToken) -> End {
        let lingered = async {
            retired.cancelled().await;
            sleep(LINGER).await;
        };
        tokio::select! {
            biased;
            Err(end) = self.serve() => {
                self.acks.close();
                while let Ok(ack) = self.acks.try_recv() {
                    self.shared.reroute(ack);
                }
                return end;
            }
            () = lingered => {}
            () = shutdown.cancelled() => {}
        }
        if !matches!(timeout(CLOSE_TIMEOUT, self.close()).await, Ok(Ok(()))) {
            tracing::debug!("a socket did not close cleanly");
        }
        End::Closed
    }

    async fn serve(&mut self) -> Result<std::convert::Infallible, End> {
        let mut deadline = Instant::now() + QUIET;
        let mut pinged = false;
        loop {
            tokio::select! {
                // A frame that waited while this process was busy is no silence, so the deadline comes last.
                biased;
                Some(ack) = self.acks.recv() => self.write(Message::text(ack)).await?,
                frame = self.stream.next() => {
                    let frame = frame.ok_or(End::Closed)?.map_err(|error| End::Broken(error.to_string()))?;
                    (deadline, pinged) = (Instant::now() + QUIET, false);
                    self.shared.hear();
                    match frame {
                        Message::Text(text) => self.read(&text)?,
                        Message::Binary(_) => warn!("skipped a binary frame from Slack"),
                        Message::Close(_) => return Err(End::Closed),
                        // The stream answers pings by itself.
                        _ => {}
                    }
                }
                () = sleep_until(deadline) => {
                    if pinged {
                        return Err(End::Silent);
                    }
                    (deadline, pinged) = (Instant::now() + PATIENCE, true);
                    self.write(Message::Ping(Default::default())).await?;
                }
            }
        }
    }

    async fn write(&mut self, frame: Message) -> Result<(), End> {
        let sent = timeout(PATIENCE, self.stream.send(frame)).await.map_err(|_| End::Silent)?;
        sent.map_err(|error| End::Broken(error.to_string()))
    }

    async fn close(&mut self) -> Result<(), End> {
        self.acks.close();
        while let Some(ack) = self.acks.recv().await {
            self.write(Message::text(ack)).await?;
        }
        self.write(Message::Close(None)).await?;
        // Leaving with unread bytes resets the connection, which can lose what was just written.
        while let Some(Ok(_)) = self.stream.next().await {}
        Ok(())
    }

    fn read(&mut self, text: &str) -> Result<(), End> {
        let frame: Value = match serde_json::from_str(text) {
            Ok(frame) => frame,
            Err(error) => {
                warn!(%error, "could not read a frame from Slack");
                if let Ok(Addressed { envelope_id }) = serde_json::from_str(text) {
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

    fn disconnect(&mut self, frame: &Value) -> Result<(), End> {
        let reason = explain_disconnect(frame);
        if matches!(frame.text("reason"), Some("link_disabled" | "too_many_websockets")) {
            return Err(End::Broken(reason));
        }
        if self.ask.take().is_some_and(|ask| ask.send(()).is_ok()) {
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
        let taken =
            self.events.capacity() > RESERVED && self.events.try_send(Ok(Event::Envelope(inbound, ack))).is_ok();
        if !taken && !self.overflowing {
            warn!("too many envelopes are waiting; leaving new ones for Slack to send again");
        }
        self.overflowing = !taken;
    }

    fn ack(&self, envelope_id: String) -> Ack {
        Ack { envelope_id, queue: self.queue.clone(), shared: self.shared.clone() }
    }
}

/// What can still be read from a frame that is nested too deeply or holds a broken character.
#[derive(Deserialize)]
struct Addressed {
    envelope_id: String,
}
