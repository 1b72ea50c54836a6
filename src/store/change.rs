//! The changes that can be committed, which are all that is ever written.

use rusqlite::{Connection, Result};

use super::columns::run;
use super::outbox::{self, DeliveryProgress, OutboxRow, UnreadableRow};
use super::retention::{self, QuietThread, RetentionAction};
use super::{Flag, SlackCheckpoint, history, names, schedules, spending, state};
use crate::conversation::schedule::Schedule;
use crate::conversation::spending::{BudgetKey, BudgetMark};
use crate::conversation::{ChannelId, HistoryRecord, RuleName, SavedState, Stop, ThreadId, Time, Ts, UserId, Write};

/// A change to the database, which is made whole or not at all.
#[derive(Clone, Debug)]
pub enum Change {
    /// Saves a thread's state, history and writes.
    Thread(Box<ThreadChange>),
    /// Saves how far a row of the outbox has come.
    Delivery(DeliveryProgress),
    /// Sets how many crashes count against a row of the outbox if the bot goes down now.
    Crashes { row: i64, count: u32 },
    /// Parks a row of the outbox that can't be read.
    ParkUnreadable(UnreadableRow),
    /// Saves the receipt of a `/stop` that found nothing to stop.
    IdleStop(ChannelId, Stop, Time),
    /// Notes that the thread has missed nothing before that moment.
    CaughtUp(ThreadId, Ts),
    /// Takes one step of retention for a thread that has long been quiet.
    Retention(QuietThread, RetentionAction),
    /// Sets a flag as of that moment, or clears it.
    Flag(Flag, Option<Time>),
    /// Saves how far the bot has heard from Slack.
    SlackCheckpoint(SlackCheckpoint),
    /// Removes some of the history from before then.
    Prune(Time),
    /// Saves some schedules, and deletes others.
    Schedules { saved: Vec<Schedule>, deleted: Vec<RuleName> },
    /// Notes that this person has lifted a budget.
    Lift(BudgetKey, UserId, Time),
    /// Saves what Slack calls the person or the channel with this id.
    Name { id: String, name: String },
}

/// All that one or more inputs did to a thread.
#[derive(Clone, Debug)]
pub struct ThreadChange {
    pub thread: ThreadId,
    /// The state that is stored, from which only the differences are written.
    pub before: SavedState,
    /// The new state.
    pub saved: SavedState,
    /// The thread has missed nothing before this moment.
    pub caught_up: Ts,
    pub records: Vec<HistoryRecord>,
    pub writes: Vec<Write>,
    pub at: Time,
    pub durability: Durability,
}

/// What a commit survives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// It survives a crash of the bot, and a power cut only once a later commit has been synced.
    Relaxed,
    /// It survives a power cut too.
    Synced,
}

/// What came of a change.
#[derive(Debug, Default)]
pub struct Applied {
    /// The rows that it added to the outbox.
    pub outgoing: Vec<OutboxRow>,
    /// How many old rows it removed.
    pub pruned: usize,
    /// The files in the spool that no row names any more.
    pub(super) released: Vec<String>,
}

impl Change {
    pub(super) fn durability(&self) -> Durability {
        match self {
            Self::Thread(change) => change.durability,
            Self::IdleStop(..) | Self::Schedules { .. } | Self::Lift(..) => Durability::Synced,
            // Losing one of these only makes the bot look again.
            _ => Durability::Relaxed,
        }
    }

    /// Makes the change within the caller's transaction.
    pub(super) fn apply(&self, db: &Connection) -> Result<Applied> {
        let mut applied = Applied::default();
        match self {
            Self::Thread(change) => change.apply(db, &mut applied)?,
            Self::Delivery(progress) => progress.apply(db, &mut applied)?,
            Self::Crashes { row, count } => run(db, "UPDATE outbox SET crashes = ? WHERE id = ?", (count, row))?,
            Self::ParkUnreadable(row) => row.park(db, &mut applied)?,
            Self::IdleStop(channel, stop, at) => history::write_idle_stop(db, channel, stop, *at)?,
            Self::CaughtUp(ThreadId { channel, root }, ts) => {
                run(db, "UPDATE threads SET caught_up = ?3 WHERE channel = ?1 AND root = ?2", (channel, root, ts))?
            }
            Self::Retention(quiet, action) => action.apply(db, quiet)?,
            Self::Flag(flag, set_at) => flag.write(db, *set_at)?,
            Self::SlackCheckpoint(checkpoint) => checkpoint.write(db)?,
            Self::Prune(before) => retention::prune(db, *before, &mut applied)?,
            Self::Schedules { saved, deleted } => {
                saved.iter().try_for_each(|schedule| schedules::write_schedule(db, schedule))?;
                deleted.iter().try_for_each(|name| schedules::delete_schedule(db, name))?;
            }
            Self::Lift(budget, by, at) => spending::write_budget_mark(db, budget, BudgetMark::Lifted, Some(by), *at)?,
            Self::Name { id, name } => names::write_name(db, id, name)?,
        }
        Ok(applied)
    }
}

impl ThreadChange {
    fn apply(&self, db: &Connection, applied: &mut Applied) -> Result<()> {
        state::write_state(db, self)?;
        for record in &self.records {
            history::write_record(db, &self.thread, record, self.at)?;
        }
        for write in &self.writes {
            outbox::enqueue(db, &self.thread, write, self.at, applied)?;
        }
        Ok(())
    }
}
