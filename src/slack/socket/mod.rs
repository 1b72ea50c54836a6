//! Socket Mode: keeps one socket open, and hands over what comes through it.

mod connect;
mod task;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tracing::{info, warn};

use self::connect::Opened;
use self::task::{SocketEnd, SocketTask};
use super::api::{Api, ApiError, Token, TokenRefused};
use super::inbound::Inbound;
use crate::conversation::Time;

/// Envelopes that can wait for the caller. Further ones go unacknowledged, so that Slack sends its events again.
const BACKLOG: usize = 1024;
/// Room in the queue that envelopes leave for news of the connection.
const RESERVED: usize = 16;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// A socket that ends sooner counts as a failed attempt.
const STEADY: Duration = Duration::from_secs(10);
/// How many sockets in a row may end that soon and still be replaced at once.
const QUICK_REPLACEMENTS: u32 = 3;
/// How long Slack may go on counting a socket that went silent or broke.
const COUNTED_AFTER_LOSS: Duration = Duration::from_mins(2);

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every event is the large one")]
pub enum SocketEvent {
    /// A socket is open after there was none, or may have been none. It comes before that socket's envelopes.
    /// `last_heard` is where the gap began, and nothing on the first connection.
    Connected { last_heard: Option<Time> },
    /// No socket is open. A handover at Slack's request that works at once reports neither this nor `Connected`.
    Disconnected,
    /// Never [`Inbound::Ignored`]: the socket acknowledges those itself.
    Envelope(Inbound, Ack),
}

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

#[derive(Debug, Default)]
struct SocketState {
    /// A [`Time`], or zero.
    last_heard: AtomicI64,
    fallback: Mutex<AckFallback>,
}

/// The way for acknowledgements whose own socket has closed.
#[derive(Debug, Default)]
struct AckFallback {
    newest: Option<AckQueue>,
    /// Those that wait for the next socket.
    waiting: Vec<String>,
}

/// Unbounded, but holds no more than one frame for each [`Ack`] that was handed out.
type AckQueue = mpsc::UnboundedSender<String>;
type EventQueue = mpsc::Sender<Result<SocketEvent, TokenRefused>>;

impl SlackSocket {
    pub fn open(api: Api) -> Self {
        let (sender, events) = mpsc::channel(BACKLOG + RESERVED);
        let (shared, tasks, shutdown) = (Arc::<SocketState>::default(), TaskTracker::new(), CancellationToken::new());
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
    let Opened { mut stream, connections, app } = connect::open(api).await?;
    if let Err(error) = stream.close(None).await {
        tracing::debug!(%error, "a probing socket did not close cleanly");
    }
    Ok(Probe { others: connections.saturating_sub(1), app })
}

impl SocketState {
    fn hear(&self) {
        self.last_heard.store(crate::clock::now().0, Ordering::Relaxed);
    }

    fn last_heard(&self) -> Option<Time> {
        Some(self.last_heard.load(Ordering::Relaxed)).filter(|&time| time != 0).map(Time)
    }

    fn reroute(&self, ack: String) {
        let mut fallback = self.fallback.lock().unwrap_or_else(PoisonError::into_inner);
        match fallback.newest.as_ref().filter(|newest| !newest.is_closed()) {
            Some(newest) => drop(newest.send(ack)),
            None => fallback.waiting.push(ack),
        }
    }

    fn route_to(&self, newest: AckQueue) {
        let fresh = AckFallback { newest: Some(newest), waiting: Vec::new() };
        let old = std::mem::replace(&mut *self.fallback.lock().unwrap_or_else(PoisonError::into_inner), fresh);
        old.waiting.into_iter().for_each(|ack| self.reroute(ack));
    }
}

/// Tells Slack that an envelope was taken, which it expects within 3 s. Dropping this tells it nothing: an event then
/// comes again, and a command or click fails in front of the person.
#[derive(Debug)]
pub struct Ack {
    envelope_id: String,
    queue: AckQueue,
    shared: Arc<SocketState>,
}

impl Ack {
    pub fn send(self) {
        self.queue(json!({}));
    }

    /// Also answers a slash command, privately.
    pub fn send_with(self, payload: &impl Serialize) {
        self.queue(json!({ "payload": payload }));
    }

    fn queue(self, mut frame: Value) {
        frame["envelope_id"] = self.envelope_id.into();
        if let Err(mpsc::error::SendError(frame)) = self.queue.send(frame.to_string()) {
            self.shared.reroute(frame);
        }
    }
}

/// Opens a socket whenever one is needed.
struct Reconnector {
    api: Api,
    events: EventQueue,
    shared: Arc<SocketState>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

impl Reconnector {
    async fn run(self) {
        // The socket that Slack has asked us to replace. It serves until the next is open.
        let mut outgoing: Option<SocketTask> = None;
        let mut short_lived = 0_u32;
        let mut abandoned: Option<Instant> = None;
        loop {
            // This task is tracked too, and stands for the new socket.
            let ours =
                self.tasks.len() + usize::from(abandoned.is_some_and(|when| when.elapsed() < COUNTED_AFTER_LOSS));
            // When Slack asks, the pause is only there to keep this loop from spinning.
            let most = if outgoing.is_some() { 1 } else { u32::MAX };
            let failures = short_lived.saturating_sub(QUICK_REPLACEMENTS).min(most);
            let (opened, failed_attempts) = match self.replace(&mut outgoing, failures).await {
                Ok(opened) => opened,
                Err(refused) => return self.report(Err(refused)).await,
            };
            if opened.connections > ours {
                warn!(
                    connections = opened.connections,
                    "another process is connected with the same app token (SLACK_APP_TOKEN) and will get some of this \
                     bot's messages; stop it, or give each its own Slack app"
                );
            }
            // While attempts failed, the old socket may have gone silent without our noticing yet.
            let was_smooth_handover = outgoing.is_some() && failed_attempts == 0;
            if let Some(socket) = outgoing.take() {
                socket.retire();
            }
            if !was_smooth_handover {
                info!("connected to Slack");
                self.report(Ok(SocketEvent::Connected { last_heard: self.shared.last_heard() })).await;
            }

            let since = Instant::now();
            let mut socket = SocketTask::spawn(opened.stream, &self);
            match socket.needs_replacing().await {
                None => outgoing = Some(socket),
                Some(end) => {
                    if end != SocketEnd::Closed {
                        abandoned = Some(Instant::now());
                    }
                    self.disconnected(&end).await;
                }
            }
            short_lived = if since.elapsed() < STEADY { short_lived.saturating_add(1) } else { 0 };
        }
    }

    /// Opens a socket, and meanwhile watches the one that it is to replace.
    async fn replace(&self, outgoing: &mut Option<SocketTask>, failures: u32) -> Result<(Opened, u32), TokenRefused> {
        let mut opening = std::pin::pin!(self.open(failures));
        if let Some(socket) = outgoing {
            tokio::select! {
                biased;
                opened = &mut opening => return opened,
                end = socket.ended() => self.disconnected(&end).await,
            }
            *outgoing = None;
        }
        opening.await
    }

    /// Gives the socket, and how many attempts at it have failed.
    async fn open(&self, earlier_failures: u32) -> Result<(Opened, u32), TokenRefused> {
        let mut failures = earlier_failures;
        let mut wait = backoff(failures);
        loop {
            if !wait.is_zero() {
                sleep(wait).await;
            }
            // Boxed, so that its buffers are not kept for the life of the task.
            let failure = match Box::pin(connect::open(&self.api)).await {
                Ok(opened) => return Ok((opened, failures - earlier_failures)),
                Err(failure) => failure,
            };
            if let Some(refused) = TokenRefused::of(Token::App, &failure) {
                return Err(refused);
            }
            failures = failures.saturating_add(1);
            wait = backoff(failures);
            if let ApiError::Retry { after: Some(after), .. } = failure {
                wait = wait.max(after);
            }
            warn!(%failure, retry_in = ?wait, "could not connect to Slack");
        }
    }

    async fn disconnected(&self, end: &SocketEnd) {
        warn!(reason = %end, "lost the connection to Slack");
        self.report(Ok(SocketEvent::Disconnected)).await;
    }

    async fn report(&self, event: Result<SocketEvent, TokenRefused>) {
        // Nobody listens only once the socket is dropped, which ends this task too.
        let _ = self.events.send(event).await;
    }
}

/// Doubles with each failure. The jitter keeps bots that lost Slack together from coming back together.
fn backoff(failures: u32) -> Duration {
    let Some(doublings) = failures.checked_sub(1) else { return Duration::ZERO };
    let ceiling = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_BACKOFF);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}
