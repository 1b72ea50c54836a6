//! Delivers what the threads have committed, in order for each thread and within Slack's rate limits.

mod courier;
mod item;
pub mod plan;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tracing::{error, warn};

use self::courier::Courier;
pub use self::courier::emoji;
use self::plan::{Call, News, Plan};
use super::Slack;
use super::api::{Token, TokenRefused};
use crate::clock::{now, until};
use crate::conversation::ThreadId;
use crate::store::{self, Outgoing, Store};

/// The way in, for those who have committed rows.
#[derive(Clone, Debug)]
pub struct Outbox {
    /// Unbounded, but it holds only what is in the database, and is emptied without waiting for anything.
    rows: mpsc::UnboundedSender<Vec<Outgoing>>,
    load: watch::Sender<Load>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub pending: usize,
    pub owes_messages: bool,
    /// Calls that have failed since the start.
    pub failures: u64,
}

/// The sending end, which must be [run](Self::run).
pub struct Dispatcher {
    rows: mpsc::UnboundedReceiver<Vec<Outgoing>>,
    load: watch::Sender<Load>,
    courier: Arc<Courier>,
    plan: Plan,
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
        let ((sender, rows), load) = (mpsc::unbounded_channel(), watch::Sender::default());
        let left = store.read().outbox()?;
        let (status_refused, reactions_refused) = (AtomicBool::new(false), AtomicBool::new(false));
        let courier = Arc::new(Courier { slack, store, status_refused, reactions_refused });
        let mut dispatcher = Dispatcher { rows, load: load.clone(), courier, plan: Plan::default() };
        dispatcher.take(left, true);
        Ok((Self { rows: sender, load }, dispatcher))
    }

    pub fn send(&self, rows: Vec<Outgoing>) {
        if !rows.is_empty() {
            self.load.send_modify(|load| load.owes_messages = true);
            // Without a dispatcher the bot is going down, and the next start finds the rows.
            _ = self.rows.send(rows);
        }
    }

    pub fn load(&self) -> watch::Receiver<Load> {
        self.load.subscribe()
    }
}

impl Dispatcher {
    /// Returns only if nothing more can be delivered.
    pub async fn run(mut self, root_gone: impl Fn(ThreadId)) -> OutboxError {
        let (mut flights, mut failures) = (JoinSet::new(), 0);
        let pacer = self.courier.slack.pacer.clone();
        loop {
            while let Ok(rows) = self.rows.try_recv() {
                self.take(rows, false);
            }
            let (due, wake) = self.plan.due(&mut pacer.rates(), now());
            for flight in due {
                let courier = self.courier.clone();
                flights.spawn(async move { (courier.fly(&flight).await, flight) });
            }
            self.load.send_replace(Load {
                pending: self.plan.pending(),
                owes_messages: self.plan.owes_messages(),
                failures,
            });
            let landed = tokio::select! {
                Some(rows) = self.rows.recv() => {
                    self.take(rows, false);
                    None
                }
                Some(landed) = flights.join_next() => Some(landed),
                () = until(wake) => None,
            };
            for landed in landed.into_iter().chain(std::iter::from_fn(|| flights.try_join_next())) {
                let (outcome, flight) = match landed {
                    Ok(landed) => landed,
                    Err(panic) => return panic.into(),
                };
                let thread = &flight.row.thread;
                if let (Err(failure), Call::Find | Call::Post | Call::Update(_) | Call::Delete(_)) =
                    (&outcome, &flight.call)
                {
                    if let Some(refused) = TokenRefused::of(Token::Bot, failure) {
                        return refused.into();
                    }
                    failures += 1;
                    warn!(%thread, call = ?flight.call, "a call to Slack failed: {failure}");
                }
                let news = self.plan.land(&flight, outcome, &mut pacer.rates(), now());
                match news {
                    Some(News::RootGone) => root_gone(thread.clone()),
                    Some(News::Parked(reason)) => {
                        error!(%thread, "a message is parked, since Slack refuses it: {reason}")
                    }
                    None => {}
                }
            }
        }
    }

    fn take(&mut self, rows: Vec<Outgoing>, in_doubt: bool) {
        for row in rows {
            let posted = row.write.post().map_or(Ok(None), |post| self.courier.store.read().posted(&row.thread, post));
            if let Err(error) = &posted {
                warn!(thread = %row.thread, "asking Slack where a post is, since {error}");
            }
            let in_doubt = in_doubt || posted.is_err();
            self.plan.push(row, posted.unwrap_or_default(), in_doubt, now());
        }
    }
}
