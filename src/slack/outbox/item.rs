//! One row's way into Slack: its next call, and what each outcome means for it.

use std::sync::Arc;
use std::time::Duration;

use super::plan::{Call, Flight, Landing, News};
use crate::conversation::notice::{Doing, Notice};
use crate::conversation::{Time, Ts, Write};
use crate::slack::api::Failure;
use crate::slack::rates::{Priority, backoff};
use crate::store::{Delivery, Outgoing};

/// A reaction that could not be added in this time is no longer worth a call.
const MARK_PATIENCE: Duration = Duration::from_secs(30);
/// A call that was under way when the bot died has usually landed after this long, and surely after that long.
const IN_FLIGHT: Duration = Duration::from_secs(3);
const RECHECK_AFTER: Duration = Duration::from_secs(30);
/// How often a refusal that we don't understand is tried.
const ATTEMPTS: u32 = 3;

#[derive(Debug)]
pub struct Item {
    pub row: Outgoing,
    posted: Option<Ts>,
    /// A message of ours that must go before anything else happens.
    stray: Option<Ts>,
    /// The next part may be in Slack already.
    pub in_doubt: bool,
    /// An update may still land, and would undo a later one.
    overtakable: bool,
    /// When to look for a second copy. The row stays until then.
    pub recheck: Option<Time>,
    pub bare: bool,
    end: Option<Result<(), String>>,
    pub unsaved: bool,
    pub flying: bool,
    failures: u32,
    /// Those of the failures that we don't understand.
    refusals: u32,
    pub not_before: Time,
}

impl Item {
    pub fn new(row: Outgoing, posted: Option<Ts>) -> Self {
        Self {
            row,
            posted,
            stray: None,
            in_doubt: false,
            overtakable: false,
            recheck: None,
            bare: false,
            end: None,
            unsaved: false,
            flying: false,
            failures: 0,
            refusals: 0,
            not_before: Time::default(),
        }
    }

    /// Any call for it may have been under way when the bot died.
    pub fn left_behind(row: Outgoing, posted: Option<Ts>, now: Time) -> Self {
        let item = Self::new(row, posted);
        // A placeholder's row outlives its delivery only because an earlier refresh may still land.
        let unsure = item.row.part == 0 || item.is_progress();
        let overtakable = posted.is_some() && unsure && can_replace(&item.row.write);
        let (recheck, not_before) = (Some(now + RECHECK_AFTER), now + IN_FLIGHT);
        let in_doubt = item.row.part > 0 || posted.is_none();
        Self { in_doubt, overtakable, recheck, not_before, ..item }
    }

    pub fn replace(&mut self, row: Outgoing) {
        (self.row, self.end, self.bare) = (row, None, false);
        self.in_doubt &= self.posted.is_none();
        self.refusals = 0;
        self.forget_back_off();
    }

    /// A receipt or a removal does not sit out the failures of an earlier write, unless that may still be posted.
    fn forget_back_off(&mut self) {
        if !self.is_progress() && !self.in_doubt {
            (self.failures, self.not_before) = (0, Time::default());
        }
    }

    pub fn is_settled(&self) -> bool {
        self.end.is_some() && !self.unsaved && self.stray.is_none()
    }

    pub fn is_progress(&self) -> bool {
        matches!(*self.row.write, Write::Show(_, Notice::Placeholder(_)))
    }

    pub fn has_to_post(&self) -> bool {
        let shows = matches!(*self.row.write, Write::Show(..) | Write::Upload(..));
        shows && self.end.is_none() && (self.row.part > 0 || self.posted.is_none())
    }

    pub fn priority(&self) -> Priority {
        match &*self.row.write {
            _ if self.is_settled() => Priority::Background,
            Write::Show(_, Notice::Placeholder(progress)) => match progress.doing {
                Doing::Working(_) | Doing::Quiet(_) if self.posted.is_some() => Priority::Background,
                _ => Priority::Timely,
            },
            Write::Show(_, Notice::Stopping) | Write::Status(_) | Write::Unmark(..) => Priority::Timely,
            Write::Show(_, Notice::Tasks(rows)) if !rows.is_empty() => Priority::Timely,
            Write::Mark(..) => Priority::Background,
            Write::Show(..) | Write::Upload(..) | Write::Remove(_) => Priority::Urgent,
        }
    }

    /// Settles what needs no call, or is no longer worth one.
    pub fn give_way(&mut self, now: Time) {
        if self.flying || self.end.is_some() {
            return;
        }
        match *self.row.write {
            Write::Remove(_) if self.posted.is_none() && !self.in_doubt => self.finish(),
            Write::Mark(..) if now.since(self.row.at) > MARK_PATIENCE => self.finish(),
            // Nothing can bring a deleted message back, so the last word goes in a new one.
            Write::Show(..) if self.overtakable && !self.is_progress() => self.start_afresh(),
            _ => {}
        }
    }

    pub fn finish(&mut self) {
        (self.end, self.unsaved) = (Some(Ok(())), true);
    }

    fn start_afresh(&mut self) {
        self.stray = self.stray.or(self.posted.take());
        self.overtakable = false;
    }

    pub fn next_call(&self) -> Call {
        match (self.stray, &*self.row.write, self.posted) {
            (Some(ts), ..) => Call::Delete(ts),
            _ if self.unsaved => {
                let end = self.end.clone().filter(|end| end.is_err() || self.recheck.is_none());
                Call::Save(Delivery { row: self.row.clone(), posted: self.posted, end })
            }
            _ if self.end.is_some() => Call::Recheck(self.posted),
            _ if self.in_doubt => Call::Find,
            (_, Write::Remove(_), Some(ts)) => Call::Delete(ts),
            (_, Write::Show(..), Some(ts)) if self.row.part == 0 => Call::Update(ts),
            (_, Write::Show(..) | Write::Upload(..), _) => Call::Post,
            _ => Call::Decorate,
        }
    }

    pub fn succeed(&mut self, flight: &Flight, landing: Landing) -> Option<News> {
        let current = flight.row.id == self.row.id;
        match (&flight.call, landing) {
            (Call::Save(_), _) => self.unsaved = false,
            (Call::Delete(ts), _) if self.stray == Some(*ts) => self.stray = None,
            // A newer write may have moved the post meanwhile.
            (Call::Recheck(_), _) if !current => {}
            (_, Landing::Surplus(ts)) => self.stray = Some(ts),
            (Call::Recheck(_), _) => (self.recheck, self.unsaved) = (None, true),
            (_, Landing::NotFound) => self.in_doubt = false,
            (_, Landing::Placed(placed)) if !placed.in_thread => {
                (self.stray, self.in_doubt) = (placed.ts, false);
                self.finish();
                return Some(News::RootGone);
            }
            (call, Landing::Placed(placed)) => {
                (self.in_doubt, self.unsaved, self.failures, self.refusals) = (false, true, 0, 0);
                if flight.row.part == 0 {
                    self.posted = placed.ts;
                }
                // What was found may show an earlier write, if the notice is of a kind that has several.
                let may_be_outdated =
                    matches!(call, Call::Find) && flight.row.part == 0 && can_replace(&self.row.write);
                if current && !may_be_outdated {
                    self.row.part += 1;
                    self.end = placed.is_last.then_some(Ok(()));
                }
            }
            (call, Landing::Done) => {
                if let Call::Delete(_) = call {
                    self.posted = None;
                }
                if current {
                    self.finish();
                }
            }
        }
        None
    }

    pub fn fail(&mut self, flight: &Flight, failure: Failure, now: Time) -> Option<News> {
        self.failures += 1;
        self.refusals += u32::from(matches!(failure, Failure::Other(_)) && !matches!(flight.call, Call::Save(_)));
        let wait = backoff(self.failures);
        match (&flight.call, &failure) {
            (Call::Save(_), _) | (_, Failure::Retry { .. }) => self.not_before = now + wait,
            (call, Failure::Uncertain(_)) => {
                // A call that took long to fail may take as long again to land.
                self.not_before = now + wait + now.since(flight.began);
                self.in_doubt |= matches!(call, Call::Post) && flight.row.part == self.row.part;
                if let Call::Post = call {
                    self.recheck = Some(now + RECHECK_AFTER);
                }
                self.overtakable |= matches!(call, Call::Update(_));
            }
            (_, Failure::Other(_)) if self.refusals < ATTEMPTS && self.row.write.post().is_some() => {
                self.not_before = now + wait;
            }
            // Twice is better than never.
            (Call::Find, _) => self.in_doubt = false,
            (Call::Recheck(_), _) => (self.recheck, self.unsaved) = (None, true),
            (Call::Delete(ts), _) if self.stray == Some(*ts) => {
                (self.stray, self.recheck, self.unsaved) = (None, None, true);
            }
            _ if flight.row.id != self.row.id => {}
            (Call::Decorate, _) => self.finish(),
            // An earlier run may have replaced it already, and not lived to say so.
            (Call::Update(_), _) if failure.is("message_not_found") => (self.posted, self.in_doubt) = (None, true),
            (Call::Update(_), Failure::PostAfresh(_)) => self.start_afresh(),
            (Call::Post | Call::Update(_), Failure::Content(_)) if !self.bare => {
                self.bare = self.row.plain_from.is_some();
                self.row.plain_from.get_or_insert(self.row.part);
                self.unsaved = true;
            }
            (Call::Delete(_), Failure::Other(_) | Failure::PostAfresh(_)) => {
                let post = self.row.write.post().expect("only a post is deleted");
                self.row.write = Arc::new(Write::Show(post, Notice::Finished));
                (self.failures, self.refusals) = (0, 0);
            }
            _ => {
                (self.end, self.unsaved) = (Some(Err(failure.to_string())), true);
                return Some(News::Parked(failure.to_string()));
            }
        }
        if flight.row.id != self.row.id {
            self.forget_back_off();
        }
        None
    }
}

fn can_replace(write: &Write) -> bool {
    match write {
        Write::Show(_, Notice::Offer(_, taken)) => taken.is_some(),
        Write::Show(
            _,
            Notice::Placeholder(_) | Notice::Stopping | Notice::Stopped(_) | Notice::Card(..) | Notice::Tasks(_),
        ) => true,
        Write::Show(_, Notice::MessagesNotTaken { .. } | Notice::FilesNotTaken { .. }) => true,
        write => matches!(write, Write::Remove(_)),
    }
}
