//! Delivers what the threads have committed, in order for each thread and within Slack's rate limits.

mod courier;
mod item;
pub mod plan;
mod refreshes;
mod renderer;
#[cfg(test)]
mod tests;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tracing::{error, warn};

use self::courier::Courier;
pub use self::courier::emoji;
use self::plan::{Call, Flight, Landing, News, Plan};
use super::Slack;
use super::api::{Failure, Token, TokenRefused};
use crate::clock::{now, until};
use crate::conversation::ThreadId;
use crate::store::{self, Change, OutboxRow, Store, UnreadableRow};

/// The way in, for those who have committed rows.
#[derive(Clone, Debug)]
pub struct Outbox {
    /// Unbounded, but it holds only what is in the database, and is emptied without waiting for anything.
    rows: mpsc::UnboundedSender<Vec<OutboxRow>>,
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
    rows: mpsc::UnboundedReceiver<Vec<OutboxRow>>,
    load: watch::Sender<Load>,
    courier: Arc<Courier>,
    plan: Plan,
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
        let ((sender, rows), load) = (mpsc::unbounded_channel(), watch::Sender::default());
        store.remove_orphans()?;
        let left = store.read().outbox_rows()?;
        let courier = Arc::new(Courier::new(slack, store));
        let mut dispatcher =
            Dispatcher { rows, load: load.clone(), courier, plan: Plan::default(), unreadable: Vec::new() };
        for row in left {
            match row {
                Ok(row) => dispatcher.take(vec![row], true),
                Err(unreadable) => dispatcher.unreadable.push(unreadable),
            }
        }
        Ok((Self { rows: sender, load }, dispatcher))
    }

    pub fn send(&self, rows: Vec<OutboxRow>) {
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
        self.set_aside_unreadable().await;
        loop {
            while let Ok(rows) = self.rows.try_recv() {
                self.take(rows, false);
            }
            let (due, wake) = self.plan.due(&mut pacer.rates(), now());
            for flight in due {
                let courier = self.courier.clone();
                flights.spawn(async move { (fly(&courier, &flight).await, flight) });
            }
            self.load.send_replace(Load {
                pending: self.plan.pending(),
                owes_messages: self.plan.owes_messages(),
                failures,
            });
            let landed = tokio::select! {
                biased;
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
                        error!(%thread, "a message is parked: {reason}")
                    }
                    Some(News::Unformatted(cause)) => error!(%thread, "a message goes as a plain file: {cause}"),
                    None => {}
                }
            }
        }
    }

    async fn set_aside_unreadable(&mut self) {
        for row in std::mem::take(&mut self.unreadable) {
            error!(row = row.id, "a message is parked, since it can't be read: {}", row.cause);
            match self.courier.store.commit(Change::ParkUnreadable(row)).await {
                Ok(applied) => self.take(applied.outgoing, true),
                Err(error) => warn!("its thread is told at the next start, since {error}"),
            }
        }
    }

    fn take(&mut self, rows: Vec<OutboxRow>, in_doubt: bool) {
        for row in rows {
            let posted = self.courier.store.read().place_of(&row.thread, &row.write);
            if let Err(error) = &posted {
                warn!(thread = %row.thread, "asking Slack where a post is, since {error}");
            }
            let in_doubt = in_doubt || posted.is_err();
            self.plan.push(row, posted.unwrap_or_default(), in_doubt, now());
        }
    }
}

/// A panic counts as a refusal that we don't understand, so that it costs one row at most.
async fn fly(courier: &Courier, flight: &Flight) -> Result<Landing, Failure> {
    let outcome = AssertUnwindSafe(courier.fly(flight)).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(Failure::Other("turnwatch ran into a bug of its own".to_owned())))
}
