//! Socket Mode: keeps one socket open, and hands over what comes through it.

mod ack;
mod connect;
mod reconnect;
mod task;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

pub use self::ack::Ack;
use self::ack::AckFallback;
use self::connect::OpenedSocket;
use self::reconnect::Reconnector;
use super::api::{Api, ApiError, TokenRefused};
use super::inbound::Inbound;
use crate::conversation::Time;

/// How many envelopes can wait for the caller. Further ones go unacknowledged, so that Slack sends its events again.
const MAX_WAITING_ENVELOPES: usize = 1024;
/// How much room envelopes leave in the queue for `Connected` and `Disconnected`.
const RESERVED_FOR_STATUS: usize = 16;

/// What comes through the connection to Slack, or happens to it.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every event is the large one")]
pub enum SocketEvent {
    /// A socket is open after there was none, or may have been none. It comes before that socket's envelopes.
    /// `last_heard` is where the gap began, and nothing on the first connection.
    Connected { last_heard: Option<Time> },
    /// No socket is open. A handover at Slack's request that works at once reports neither this nor `Connected`.
    Disconnected,
    /// An envelope. It is never [`Inbound::Ignored`], since the socket acknowledges those itself.
    Envelope(Inbound, Ack),
}

/// Why no socket will be opened any more.
#[derive(Debug, thiserror::Error)]
pub enum SocketError {
    #[error(transparent)]
    Refused(#[from] TokenRefused),
    #[error("the connection to Slack has ended")]
    Ended,
}

/// The connection to Slack, kept up by a task of its own until this is closed or dropped.
#[derive(Debug)]
pub struct SlackSocket {
    events: mpsc::Receiver<Result<SocketEvent, TokenRefused>>,
    shared: Arc<SocketState>,
    tasks: TaskTracker,
    shutdown: DropGuard,
}

/// What outlives any one socket.
#[derive(Debug, Default)]
struct SocketState {
    last_heard: Mutex<Option<Time>>,
    ack_fallback: AckFallback,
}

impl SocketState {
    fn note_heard(&self) {
        *self.last_heard.lock() = Some(crate::clock::now());
    }

    fn last_heard(&self) -> Option<Time> {
        *self.last_heard.lock()
    }
}

/// The sending end of the events that [`SlackSocket::next`] gives.
type EventQueue = mpsc::Sender<Result<SocketEvent, TokenRefused>>;

impl SlackSocket {
    pub fn open(api: Api) -> Self {
        let (sender, events) = mpsc::channel(MAX_WAITING_ENVELOPES + RESERVED_FOR_STATUS);
        let shared = Arc::<SocketState>::default();
        let tasks = TaskTracker::new();
        let shutdown = CancellationToken::new();
        let reconnector = Reconnector {
            api,
            events: sender,
            shared: shared.clone(),
            tasks: tasks.clone(),
            shutdown: shutdown.clone(),
        };
        tasks.spawn(shutdown.clone().run_until_cancelled_owned(reconnector.run()));
        Self { events, shared, tasks, shutdown: shutdown.drop_guard() }
    }

    /// The next thing that happened. An error is final. Cancel safe.
    pub async fn next(&mut self) -> Result<SocketEvent, SocketError> {
        Ok(self.events.recv().await.ok_or(SocketError::Ended)??)
    }

    /// When Slack last sent anything, heartbeats included.
    pub fn last_heard(&self) -> Option<Time> {
        self.shared.last_heard()
    }

    /// Sends the acknowledgements that were given so far, and closes. Takes a second at most.
    pub async fn close(self) {
        drop(self.shutdown);
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// What one socket's greeting tells of its app.
#[derive(Debug, PartialEq, Eq)]
pub struct Probe {
    /// How many other sockets the app has open.
    pub others: usize,
    /// The app's id, if Slack named it.
    pub app: Option<String>,
}

/// Opens one socket and closes it again.
///
/// It acknowledges nothing, so Slack sends any event that came its way again.
pub async fn probe(api: &Api) -> Result<Probe, ApiError> {
    let OpenedSocket { mut stream, connections, app } = connect::open(api).await?;
    if let Err(error) = stream.close(None).await {
        tracing::debug!(%error, "a probing socket did not close cleanly");
    }
    Ok(Probe { others: connections.saturating_sub(1), app })
}
