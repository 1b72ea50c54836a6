//! Delivers what the threads have committed, in order for each thread and within Slack's rate limits.
//!
//! A row of the outbox says what one post, reaction or status should be. It is a [`pending`] write until Slack shows
//! that, which can take several [`call`]s. The [`planner`] decides which calls begin, the [`sender`] makes them, and
//! the [`Dispatcher`] runs the two in a loop.

mod call;
mod pending;
mod planner;
mod refreshes;
mod renderer;
mod sender;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tracing::{error, warn};

use self::call::{Attempt, CallOutcome, Incident, OutboxCall};
use self::planner::WritePlanner;
use self::sender::CallSender;
use super::Slack;
use super::api::{ApiError, Token, TokenRefused};
use super::own_posts::PriorCalls;
use super::rates::Pacer;
use crate::clock::{now, until};
use crate::conversation::ThreadId;
use crate::store::{self, Change, OutboxRow, Store, UnreadableRow};

/// The handle through which threads hand over the rows that they have committed.
#[derive(Clone, Debug)]
pub struct Outbox {
    /// The rows on their way to the dispatcher. The channel is unbounded, but holds only what is in the database, and
    /// is emptied without waiting for anything.
    rows: mpsc::UnboundedSender<Vec<OutboxRow>>,
    load: watch::Sender<OutboxLoad>,
}

/// How much the outbox has to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutboxLoad {
    /// How many writes Slack does not have yet.
    pub pending: usize,
    /// Whether any of them is about a post, and not only a reaction or a status.
    pub owes_messages: bool,
    /// How many calls have failed since the start.
    pub failures: u64,
}

/// The sending end of the outbox, which must be [run](Self::run).
pub struct Dispatcher {
    rows: mpsc::UnboundedReceiver<Vec<OutboxRow>>,
    load: watch::Sender<OutboxLoad>,
    store: Store,
    pacer: Pacer,
    sender: Arc<CallSender>,
    planner: WritePlanner,
    /// The rows that an earlier run left, that can't be read, and that are still to be parked.
    unreadable: Vec<UnreadableRow>,
    failures: u64,
}

/// Why nothing more can be delivered.
#[derive(Debug, thiserror::Error)]
pub enum OutboxError {
    #[error(transparent)]
    Refused(#[from] TokenRefused),
    #[error("the outbox can't be read: {0}")]
    Store(store::Error),
    #[error("the outbox has failed: {0}")]
    Panic(tokio::task::JoinError),
}

impl From<store::Error> for OutboxError {
    fn from(cause: store::Error) -> Self {
        Self::Store(cause)
    }
}

impl Outbox {
    /// Loads what an earlier run left, parked rows included. Any of it may have reached Slack.
    pub fn open(slack: Slack, store: Store) -> Result<(Self, Dispatcher), OutboxError> {
        store.remove_orphans()?;
        let stored_rows = store.read().outbox_rows()?;
        let (row_sender, rows) = mpsc::unbounded_channel();
        let load = watch::Sender::default();
        let mut dispatcher = Dispatcher {
            rows,
            load: load.clone(),
            store: store.clone(),
            pacer: slack.pacer.clone(),
            sender: Arc::new(CallSender::new(slack, store)),
            planner: WritePlanner::default(),
            unreadable: Vec::new(),
            failures: 0,
        };
        for row in stored_rows {
            match row {
                Ok(row) => dispatcher.schedule([row], PriorCalls::Unknown),
                Err(unreadable) => dispatcher.unreadable.push(unreadable),
            }
        }
        Ok((Self { rows: row_sender, load }, dispatcher))
    }

    /// Hands over rows that have just been committed.
    pub fn send(&self, rows: Vec<OutboxRow>) {
        if !rows.is_empty() {
            self.load.send_modify(|load| load.owes_messages = true);
            // Without a dispatcher the bot is going down, and the next start finds the rows.
            _ = self.rows.send(rows);
        }
    }

    /// Follows how much the outbox has to do.
    pub fn load(&self) -> watch::Receiver<OutboxLoad> {
        self.load.subscribe()
    }
}

impl Dispatcher {
    /// Delivers rows until nothing more can be delivered. `on_root_gone` hears of each thread that turns out to have
    /// lost its first message.
    pub async fn run(mut self, on_root_gone: impl Fn(ThreadId)) -> OutboxError {
        let mut calls = JoinSet::new();
        self.park_unreadable().await;
        loop {
            while let Ok(rows) = self.rows.try_recv() {
                self.schedule(rows, PriorCalls::None);
            }
            let (due, wake) = self.planner.due(&mut self.pacer.rates(), now());
            for attempt in due {
                let sender = self.sender.clone();
                calls.spawn(async move { (sender.perform(&attempt).await, attempt) });
            }
            self.load.send_replace(OutboxLoad {
                pending: self.planner.pending(),
                owes_messages: self.planner.owes_messages(),
                failures: self.failures,
            });

            let mut first_ended = None;
            tokio::select! {
                biased;
                Some(rows) = self.rows.recv() => self.schedule(rows, PriorCalls::None),
                Some(ended) = calls.join_next() => first_ended = Some(ended),
                () = until(wake) => {}
            }
            while let Some(ended) = first_ended.take().or_else(|| calls.try_join_next()) {
                let (outcome, attempt) = match ended {
                    Ok(ended) => ended,
                    Err(panic) => return OutboxError::Panic(panic),
                };
                if let Err(refused) = self.finish_attempt(&attempt, outcome, &on_root_gone) {
                    return refused.into();
                }
            }
        }
    }

    fn finish_attempt(
        &mut self,
        attempt: &Attempt,
        outcome: Result<CallOutcome, ApiError>,
        on_root_gone: impl Fn(ThreadId),
    ) -> Result<(), TokenRefused> {
        let thread = &attempt.row.thread;
        if let Err(error) = &outcome
            && let OutboxCall::Find | OutboxCall::Post | OutboxCall::Update(_) | OutboxCall::Delete(_) = attempt.call
        {
            if let Some(refused) = TokenRefused::of(Token::Bot, error) {
                return Err(refused);
            }
            self.failures += 1;
            warn!(%thread, call = ?attempt.call, "a call to Slack failed: {error}");
        }
        let incident = self.planner.finish_attempt(attempt, outcome, &mut self.pacer.rates(), now());
        match incident {
            Some(Incident::RootGone) => on_root_gone(thread.clone()),
            Some(Incident::Parked(reason)) => error!(%thread, "a message is parked: {reason}"),
            Some(Incident::Unformatted(cause)) => error!(%thread, "a message goes as a plain file: {cause}"),
            None => {}
        }
        Ok(())
    }

    /// Parks each row that can't be read, and schedules the notice that tells its thread.
    async fn park_unreadable(&mut self) {
        for row in std::mem::take(&mut self.unreadable) {
            error!(row = row.id, "a message is parked, since it can't be read: {}", row.cause);
            match self.store.commit(Change::ParkUnreadable(row)).await {
                Ok(applied) => self.schedule(applied.outgoing, PriorCalls::Unknown),
                Err(error) => warn!("its thread is told at the next start, since {error}"),
            }
        }
    }

    fn schedule(&mut self, rows: impl IntoIterator<Item = OutboxRow>, prior_calls: PriorCalls) {
        for row in rows {
            match self.store.read().place_of(&row.thread, &row.write) {
                Ok(posted) => self.planner.push(row, posted, prior_calls, now()),
                Err(error) => {
                    warn!(thread = %row.thread, "asking Slack where a post is, since {error}");
                    self.planner.push(row, None, PriorCalls::Unknown, now());
                }
            }
        }
    }
}
