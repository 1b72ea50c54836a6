//! Delivers what the threads have committed, in order for each thread and within Slack's rate limits.

mod pending;
mod refreshes;
mod renderer;
mod scheduler;
mod sender;
#[cfg(test)]
mod tests;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tracing::{error, warn};

use self::scheduler::{Attempt, CallOutcome, Incident, OutboxCall, Scheduler};
use self::sender::CallSender;
use super::api::{ApiError, Token, TokenRefused};
use super::{Slack, causes};
use crate::clock::{now, until};
use crate::conversation::ThreadId;
use crate::store::{self, Change, OutboxRow, Store, UnreadableRow};

/// The way in, for those who have committed rows.
#[derive(Clone, Debug)]
pub struct Outbox {
    /// Unbounded, but it holds only what is in the database, and is emptied without waiting for anything.
    rows: mpsc::UnboundedSender<Vec<OutboxRow>>,
    load: watch::Sender<OutboxLoad>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutboxLoad {
    pub pending: usize,
    pub owes_messages: bool,
    /// Calls that have failed since the start.
    pub failures: u64,
}

/// The sending end, which must be [run](Self::run).
pub struct Dispatcher {
    rows: mpsc::UnboundedReceiver<Vec<OutboxRow>>,
    load: watch::Sender<OutboxLoad>,
    sender: Arc<CallSender>,
    scheduler: Scheduler,
    /// The rows that an earlier run left and that are still to be set aside.
    unreadable: Vec<UnreadableRow>,
}

#[derive(Debug, thiserror::Error)]
pub enum OutboxError {
    #[error(transparent)]
    Refused(#[from] TokenRefused),
    #[error("the outbox can't be read: {0}")]
    Store(#[from] store::Error),
    #[error("the outbox has failed: {0}")]
    Panic(#[from] tokio::task::JoinError),
}

impl Outbox {
    /// Whatever an earlier run left, parked rows included, may or may not have reached Slack.
    pub fn open(slack: Slack, store: Store) -> Result<(Self, Dispatcher), OutboxError> {
        let ((queue, rows), load) = (mpsc::unbounded_channel(), watch::Sender::default());
        store.remove_orphans()?;
        let left = store.read().outbox_rows()?;
        let sender = Arc::new(CallSender::new(slack, store));
        let mut dispatcher =
            Dispatcher { rows, load: load.clone(), sender, scheduler: Scheduler::default(), unreadable: Vec::new() };
        for row in left {
            match row {
                Ok(row) => dispatcher.take(vec![row], true),
                Err(unreadable) => dispatcher.unreadable.push(unreadable),
            }
        }
        Ok((Self { rows: queue, load }, dispatcher))
    }

    pub fn send(&self, rows: Vec<OutboxRow>) {
        if !rows.is_empty() {
            self.load.send_modify(|load| load.owes_messages = true);
            // Without a dispatcher the bot is going down, and the next start finds the rows.
            _ = self.rows.send(rows);
        }
    }

    pub fn load(&self) -> watch::Receiver<OutboxLoad> {
        self.load.subscribe()
    }
}

impl Dispatcher {
    /// Returns only if nothing more can be delivered.
    pub async fn run(mut self, root_gone: impl Fn(ThreadId)) -> OutboxError {
        let (mut attempts, mut failures) = (JoinSet::new(), 0);
        let pacer = self.sender.slack.pacer.clone();
        self.set_aside_unreadable().await;
        loop {
            while let Ok(rows) = self.rows.try_recv() {
                self.take(rows, false);
            }
            let (due, wake) = self.scheduler.due(&mut pacer.rates(), now());
            for attempt in due {
                let sender = self.sender.clone();
                attempts.spawn(async move { (perform(&sender, &attempt).await, attempt) });
            }
            self.load.send_replace(OutboxLoad {
                pending: self.scheduler.pending(),
                owes_messages: self.scheduler.owes_messages(),
                failures,
            });
            let finished = tokio::select! {
                biased;
                Some(rows) = self.rows.recv() => {
                    self.take(rows, false);
                    None
                }
                Some(finished) = attempts.join_next() => Some(finished),
                () = until(wake) => None,
            };
            for finished in finished.into_iter().chain(std::iter::from_fn(|| attempts.try_join_next())) {
                let (outcome, attempt) = match finished {
                    Ok(finished) => finished,
                    Err(panic) => return panic.into(),
                };
                let thread = &attempt.row.thread;
                if let (
                    Err(failure),
                    OutboxCall::Find | OutboxCall::Post | OutboxCall::Update(_) | OutboxCall::Delete(_),
                ) = (&outcome, &attempt.call)
                {
                    if let Some(refused) = TokenRefused::of(Token::Bot, failure) {
                        return refused.into();
                    }
                    failures += 1;
                    warn!(%thread, call = ?attempt.call, "a call to Slack failed: {failure}");
                }
                let incident = self.scheduler.finish_attempt(&attempt, outcome, &mut pacer.rates(), now());
                match incident {
                    Some(Incident::RootGone) => root_gone(thread.clone()),
                    Some(Incident::Parked(reason)) => {
                        error!(%thread, "a message is parked: {reason}")
                    }
                    Some(Incident::Unformatted(cause)) => error!(%thread, "a message goes as a plain file: {cause}"),
                    None => {}
                }
            }
        }
    }

    async fn set_aside_unreadable(&mut self) {
        for row in std::mem::take(&mut self.unreadable) {
            error!(row = row.id, "a message is parked, since it can't be read: {}", row.cause);
            match self.sender.store.commit(Change::ParkUnreadable(row)).await {
                Ok(applied) => self.take(applied.outgoing, true),
                Err(error) => warn!("its thread is told at the next start, since {error}"),
            }
        }
    }

    fn take(&mut self, rows: Vec<OutboxRow>, in_doubt: bool) {
        for row in rows {
            let posted = self.sender.store.read().place_of(&row.thread, &row.write);
            if let Err(error) = &posted {
                warn!(thread = %row.thread, "asking Slack where a post is, since {error}");
            }
            let in_doubt = in_doubt || posted.is_err();
            self.scheduler.push(row, posted.unwrap_or_default(), in_doubt, now());
        }
    }
}

/// A panic counts as a refusal that we don't understand, so that it costs one row at most.
async fn perform(sender: &CallSender, attempt: &Attempt) -> Result<CallOutcome, ApiError> {
    let outcome = AssertUnwindSafe(sender.perform(attempt)).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(ApiError::Other(causes::OWN_BUG.to_owned())))
}
