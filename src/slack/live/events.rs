//! Listens on a socket for the events of the check.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::timeout;

use super::Outcome;
use crate::slack::Slack;
use crate::slack::inbound::Inbound;
use crate::slack::socket::{Ack, SlackSocket, SocketEvent};

/// How long Slack has to open a socket, or to send an event.
pub const EVENT_WAIT: Duration = Duration::from_secs(10);
/// How many events are kept for a later look. In a busy workspace the oldest go.
const MAX_KEPT: usize = 1000;

/// A socket, and the events that have not been asked for yet.
///
/// It acknowledges none by itself, so Slack sends a message that is meant for the bot again.
pub struct Listener {
    socket: SlackSocket,
    kept: VecDeque<(Inbound, Ack)>,
}

impl Listener {
    pub async fn open(slack: &Slack) -> Outcome<Self> {
        let mut socket = SlackSocket::open(slack.api.clone());
        let connected = timeout(EVENT_WAIT, socket.next()).await.map_err(|_| format!("none has in {EVENT_WAIT:?}"))?;
        connected.map_err(|error| error.to_string())?;
        Ok(Self { socket, kept: VecDeque::new() })
    }

    /// Gives the first such event, which may have come earlier.
    pub async fn take(&mut self, within: Duration, is_wanted: impl Fn(&Inbound) -> bool) -> Outcome<(Inbound, Ack)> {
        let waiting = async {
            loop {
                let position = self.kept.iter().position(|(event, _)| is_wanted(event));
                if let Some(found) = position.and_then(|position| self.kept.remove(position)) {
                    return Ok(found);
                }
                if let SocketEvent::Envelope(event, ack) = self.socket.next().await.map_err(|it| it.to_string())? {
                    self.kept.drain(..self.kept.len().saturating_sub(MAX_KEPT - 1));
                    self.kept.push_back((event, ack));
                }
            }
        };
        timeout(within, waiting).await.unwrap_or_else(|_| Err(format!("none has come in {within:?}")))
    }

    pub async fn close(self) {
        self.socket.close().await;
    }
}
