//! Keeps a socket open: replaces it when Slack asks for that, and reconnects when it ends.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{info, warn};

use super::connect::{self, OpenedSocket};
use super::task::{ReplacementCause, SocketEnd, SocketTask};
use super::{EventQueue, SocketEvent, SocketState};
use crate::slack::api::{Api, Token, TokenRefused};

pub(super) const FIRST_BACKOFF: Duration = Duration::from_millis(250);
pub(super) const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// A socket that ends sooner counts as a failed attempt.
const STEADY_AFTER: Duration = Duration::from_secs(10);
/// How many sockets in a row may end that soon and still be replaced at once.
const QUICK_REPLACEMENTS: u32 = 3;
/// How long Slack may go on counting a socket that went silent or broke.
const COUNTED_AFTER_LOSS: Duration = Duration::from_mins(2);

/// Opens a socket whenever one is needed.
pub(super) struct Reconnector {
    pub api: Api,
    pub events: EventQueue,
    pub shared: Arc<SocketState>,
    /// This task, and the task of each open socket.
    pub tasks: TaskTracker,
    pub shutdown: CancellationToken,
}

/// A socket that has been opened, perhaps not at the first attempt.
struct Reconnected {
    socket: OpenedSocket,
    failed_attempts: u32,
}

impl Reconnector {
    pub async fn run(self) {
        // The socket that Slack wants replaced. It serves until the next is open.
        let mut outgoing: Option<SocketTask> = None;
        // How many sockets in a row have ended soon after they were opened.
        let mut short_lived = 0_u32;
        // When a socket last ended without being closed.
        let mut abandoned: Option<Instant> = None;
        loop {
            // This task is tracked too, and stands for the new socket.
            let own_sockets =
                self.tasks.len() + usize::from(abandoned.is_some_and(|when| when.elapsed() < COUNTED_AFTER_LOSS));
            // When Slack asks, the pause is only there to keep this loop from spinning.
            let max_failures = if outgoing.is_some() { 1 } else { u32::MAX };
            let failures = short_lived.saturating_sub(QUICK_REPLACEMENTS).min(max_failures);
            let Reconnected { socket: opened, failed_attempts } = match self.replace(&mut outgoing, failures).await {
                Ok(opened) => opened,
                Err(refused) => return self.report(Err(refused)).await,
            };
            if opened.connections > own_sockets {
                warn!(
                    connections = opened.connections,
                    "another process is connected with the same app token (SLACK_APP_TOKEN) and will get some of this \
                     bot's messages; stop it, or give each its own Slack app"
                );
            }
            // While attempts failed, the old socket may have gone silent unnoticed.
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
                ReplacementCause::Asked => outgoing = Some(socket),
                ReplacementCause::Ended(end) => {
                    if end != SocketEnd::Closed {
                        abandoned = Some(Instant::now());
                    }
                    self.disconnected(&end).await;
                }
            }
            short_lived = if since.elapsed() < STEADY_AFTER { short_lived.saturating_add(1) } else { 0 };
        }
    }

    /// Opens a socket, and meanwhile watches the one that it is to replace.
    async fn replace(&self, outgoing: &mut Option<SocketTask>, failures: u32) -> Result<Reconnected, TokenRefused> {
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

    /// Tries to open a socket until that works. `earlier_failures` sets the first wait.
    async fn open(&self, earlier_failures: u32) -> Result<Reconnected, TokenRefused> {
        let mut failures = earlier_failures;
        let mut wait = backoff(failures);
        loop {
            if !wait.is_zero() {
                sleep(wait).await;
            }
            // Boxed, so that its buffers are not kept for the life of the task.
            let error = match Box::pin(connect::open(&self.api)).await {
                Ok(socket) => return Ok(Reconnected { socket, failed_attempts: failures - earlier_failures }),
                Err(error) => error,
            };
            if let Some(refused) = TokenRefused::of(Token::App, &error) {
                return Err(refused);
            }
            failures = failures.saturating_add(1);
            wait = backoff(failures).max(error.retry_after().unwrap_or_default());
            warn!(failure = %error, retry_in = ?wait, "could not connect to Slack");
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

/// How long to wait after that many failures in a row.
///
/// The jitter keeps bots that lost Slack together from coming back together.
pub(super) fn backoff(failures: u32) -> Duration {
    let Some(doublings) = failures.checked_sub(1) else { return Duration::ZERO };
    let ceiling = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_BACKOFF);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}
