//! Acknowledges envelopes, through their own socket or, if that has closed, through the newest.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

/// The acknowledgements that one socket has to write. It is unbounded, but holds no more than one frame for each
/// [`Ack`] that was handed out.
pub(super) type AckQueue = mpsc::UnboundedSender<String>;

/// Tells Slack that an envelope was taken, which it expects within 3 s. Dropping this tells it nothing: an event then
/// comes again, and a command or click fails in front of the person.
#[derive(Debug)]
pub struct Ack {
    pub(super) envelope_id: String,
    pub(super) queue: AckQueue,
    pub(super) fallback: AckFallback,
}

impl Ack {
    pub fn send(self) {
        self.send_frame(json!({}));
    }

    /// Acknowledges a slash command, and answers it privately.
    pub fn send_with(self, payload: &impl Serialize) {
        self.send_frame(json!({ "payload": payload }));
    }

    fn send_frame(self, mut frame: Value) {
        frame["envelope_id"] = self.envelope_id.into();
        if let Err(mpsc::error::SendError(frame)) = self.queue.send(frame.to_string()) {
            self.fallback.send(frame);
        }
    }
}

/// Takes the acknowledgements whose own socket has closed.
#[derive(Clone, Debug, Default)]
pub(super) struct AckFallback(Arc<Mutex<FallbackState>>);

/// What the clones of an [`AckFallback`] share.
#[derive(Debug, Default)]
struct FallbackState {
    /// The queue of the socket that was opened last.
    newest: Option<AckQueue>,
    /// The frames that wait for the next socket.
    waiting: Vec<String>,
}

impl AckFallback {
    /// Sends a frame through the newest socket, or keeps it for the next one.
    pub fn send(&self, frame: String) {
        let mut state = self.0.lock();
        match &state.newest {
            Some(newest) if !newest.is_closed() => _ = newest.send(frame),
            _ => state.waiting.push(frame),
        }
    }

    /// Notes that a socket has opened, and gives it the frames that wait.
    pub fn set_newest(&self, newest: AckQueue) {
        let mut state = self.0.lock();
        for frame in state.waiting.drain(..) {
            _ = newest.send(frame);
        }
        state.newest = Some(newest);
    }
}
