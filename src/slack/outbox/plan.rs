//! What the outbox sends next. It has no I/O and no clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::conversation::notice::{Doing, Notice};
use crate::conversation::{ThreadId, Time, Ts, Write};
use crate::slack::api::Failure;
use crate::slack::rates::{Method, Priority, Rates, backoff};
use crate::store::{Delivery, Outgoing};

/// How many calls may be under way before an urgent one waits, and before any other does.
const MAX_FLIGHTS: usize = 32;
const MAX_LESSER_FLIGHTS: usize = 8;
/// A reaction that could not be added in this time is no longer worth a call.
const MARK_PATIENCE: Duration = Duration::from_secs(30);
/// How often a refusal that we don't understand is tried.
const ATTEMPTS: u32 = 3;

/// One thing to do for one row.
#[derive(Clone, Debug)]
pub struct Flight {
    pub row: Outgoing,
    pub call: Call,
    /// Slack has refused the plainer form too, so only text is left.
    pub bare: bool,
    began: Time,
}

#[derive(Clone, Debug)]
pub enum Call {
    /// Look for the row's next part, which may have been posted.
    Find,
    Post,
    Update(Ts),
    Delete(Ts),
    /// A reaction or a status.
    Decorate,
    /// Not to Slack: commit how far the row has come.
    Save(Delivery),
}

#[derive(Clone, Debug)]
pub enum Landing {
    /// The part is in Slack.
    Placed(Placed),
    NotFound,
    Done,
}

#[derive(Clone, Copy, Debug)]
pub struct Placed {
    /// A file has none.
    pub ts: Option<Ts>,
    pub in_thread: bool,
    pub is_last: bool,
}

/// What others should hear of.
#[derive(Debug, PartialEq, Eq)]
pub enum News {
    RootGone,
    Parked(String),
}

#[derive(Debug, Default)]
pub struct Plan {
    lanes: BTreeMap<ThreadId, Vec<Item>>,
    flights: usize,
}

#[derive(Debug)]
struct Item {
    row: Outgoing,
    posted: Option<Ts>,
    /// A message of ours that must go before anything else happens.
    stray: Option<Ts>,
    /// The next part may be in Slack already.
    in_doubt: bool,
    /// An update may still land, and would undo a later one.
    overtakable: bool,
    bare: bool,
    end: Option<Result<(), String>>,
    unsaved: bool,
    flying: bool,
    failures: u32,
    not_before: Time,
}

impl Plan {
    /// Takes a new row. `posted` is where the store has its post, and `in_doubt` is for a row that an earlier run left.
    pub fn push(&mut self, row: Outgoing, posted: Option<Ts>, in_doubt: bool) {
        let lane = self.lanes.entry(row.thread.clone()).or_default();
        let subject = row.write.subject();
        let mut item = match lane.iter().position(|item| item.row.write.subject() == subject) {
            Some(index) => Item { row, end: None, bare: false, ..lane.remove(index) },
            None => Item::new(row, posted, in_doubt),
        };
        item.in_doubt &= item.row.write.post().is_some() && (item.row.part > 0 || item.posted.is_none());
        lane.push(item);
    }

    /// Whether anything is left but reactions and the like.
    pub fn owes_messages(&self) -> bool {
        self.lanes.values().flatten().any(|item| item.row.write.post().is_some())
    }

    pub fn pending(&self) -> usize {
        self.lanes.values().map(Vec::len).sum()
    }

    /// What to start now, most urgent first, and when to ask again if nothing lands before.
    pub fn due(&mut self, rates: &mut Rates, now: Time) -> (Vec<Flight>, Option<Time>) {
        let (mut flights, mut wake) = (Vec::new(), None::<Time>);
        let mut later = |at: Time| wake = Some(wake.map_or(at, |wake| wake.min(at)));
        let mut ready = Vec::new();
        for lane in self.lanes.values_mut() {
            let mut behind_a_post = false;
            for item in lane {
                item.give_way(now);
                let waits = behind_a_post && item.has_to_post();
                behind_a_post |= item.has_to_post() && !item.is_progress();
                match item.not_before {
                    _ if item.flying || (waits && !item.unsaved) => {}
                    at if at > now => later(at),
                    _ => ready.push(item),
                }
            }
        }
        ready.sort_by_key(|item| (item.priority(), item.row.at, item.row.id));
        for item in ready {
            let call = item.next_call();
            if let Some(method) = method(&call, &item.row) {
                let priority = item.priority();
                if self.flights >= if priority == Priority::Urgent { MAX_FLIGHTS } else { MAX_LESSER_FLIGHTS } {
                    continue;
                }
                if let Err(at) = rates.take(&method, priority, now) {
                    later(at);
                    continue;
                }
                self.flights += 1;
            }
            item.flying = true;
            flights.push(Flight { row: item.row.clone(), call, bare: item.bare, began: now });
        }
        (flights, wake)
    }

    pub fn land(
        &mut self,
        flight: &Flight,
        outcome: Result<Landing, Failure>,
        rates: &mut Rates,
        now: Time,
    ) -> Option<News> {
        let thread = &flight.row.thread;
        if let Some(method) = method(&flight.call, &flight.row) {
            self.flights -= 1;
            if let Err(Failure::Retry { after: Some(after), .. }) = outcome {
                rates.pause(method, now + after);
            }
        }
        let lane = self.lanes.get_mut(thread).expect("a lane stays while it has a flight");
        let subject = flight.row.write.subject();
        let index = lane.iter().position(|item| item.row.write.subject() == subject).expect("so does its item");
        let item = &mut lane[index];
        item.flying = false;
        let news = match outcome {
            Ok(landing) => item.succeed(flight, landing),
            Err(failure) => item.fail(flight, failure, now),
        };
        if item.end.is_some() && !item.unsaved && item.stray.is_none() {
            lane.remove(index);
        }
        if news == Some(News::RootGone) {
            // Each of these would land at the top of the channel too.
            lane.iter_mut().filter(|item| item.has_to_post() && !item.in_doubt && !item.flying).for_each(Item::finish);
        }
        if lane.is_empty() {
            self.lanes.remove(thread);
        }
        news
    }
}

fn method(call: &Call, row: &Outgoing) -> Option<Method> {
    Some(match (call, &*row.write) {
        (Call::Save(_), _) => return None,
        (Call::Find, _) => Method::Replies,
        (Call::Post, _) => Method::Post(row.thread.channel.clone()),
        (Call::Update(_), _) => Method::Update,
        (Call::Delete(_), _) => Method::Delete,
        (Call::Decorate, Write::Mark(..)) => Method::React,
        (Call::Decorate, Write::Unmark(..)) => Method::Unreact,
        (Call::Decorate, _) => Method::Status,
    })
}

impl Item {
    fn new(row: Outgoing, posted: Option<Ts>, in_doubt: bool) -> Self {
        Self {
            row,
            posted,
            stray: None,
            in_doubt,
            overtakable: false,
            bare: false,
            end: None,
            unsaved: false,
            flying: false,
            failures: 0,
            not_before: Time::default(),
        }
    }

    fn is_progress(&self) -> bool {
        matches!(*self.row.write, Write::Show(_, Notice::Placeholder(_)))
    }

    fn has_to_post(&self) -> bool {
        let shows = matches!(*self.row.write, Write::Show(..) | Write::Upload(..));
        shows && self.end.is_none() && (self.row.part > 0 || self.posted.is_none())
    }

    fn priority(&self) -> Priority {
        match &*self.row.write {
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
    fn give_way(&mut self, now: Time) {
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

    fn finish(&mut self) {
        (self.end, self.unsaved) = (Some(Ok(())), true);
    }

    fn start_afresh(&mut self) {
        self.stray = self.stray.or(self.posted.take());
        self.overtakable = false;
    }

    fn next_call(&self) -> Call {
        match (self.stray, &*self.row.write, self.posted) {
            (Some(ts), ..) => Call::Delete(ts),
            _ if self.unsaved => {
                Call::Save(Delivery { row: self.row.clone(), posted: self.posted, end: self.end.clone() })
            }
            _ if self.in_doubt => Call::Find,
            (_, Write::Remove(_), Some(ts)) => Call::Delete(ts),
            (_, Write::Show(..), Some(ts)) if self.row.part == 0 => Call::Update(ts),
            (_, Write::Show(..) | Write::Upload(..), _) => Call::Post,
            _ => Call::Decorate,
        }
    }

    fn succeed(&mut self, flight: &Flight, landing: Landing) -> Option<News> {
        let current = flight.row.id == self.row.id;
        match (&flight.call, landing) {
            (Call::Save(_), _) => self.unsaved = false,
            (Call::Delete(ts), _) if self.stray == Some(*ts) => self.stray = None,
            (_, Landing::NotFound) => self.in_doubt = false,
            (_, Landing::Placed(placed)) if !placed.in_thread => {
                (self.stray, self.in_doubt) = (placed.ts, false);
                self.finish();
                return Some(News::RootGone);
            }
            (call, Landing::Placed(placed)) => {
                (self.in_doubt, self.unsaved, self.failures) = (false, true, 0);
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

    fn fail(&mut self, flight: &Flight, failure: Failure, now: Time) -> Option<News> {
        self.failures += 1;
        let wait = backoff(self.failures);
        match (&flight.call, &failure) {
            (Call::Save(_), _) | (_, Failure::Retry { .. }) => self.not_before = now + wait,
            (call, Failure::Uncertain(_)) => {
                // A call that took long to fail may take as long again to land.
                self.not_before = now + wait + now.since(flight.began);
                self.in_doubt |= matches!(call, Call::Post) && flight.row.part == self.row.part;
                self.overtakable |= matches!(call, Call::Update(_));
            }
            (_, Failure::Other(_)) if self.failures < ATTEMPTS && self.row.write.post().is_some() => {
                self.not_before = now + wait;
            }
            // Twice is better than never.
            (Call::Find, _) => self.in_doubt = false,
            (Call::Delete(ts), _) if self.stray == Some(*ts) => self.stray = None,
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
                (self.row.write, self.failures) = (Arc::new(Write::Show(post, Notice::Finished)), 0);
            }
            _ => {
                (self.end, self.unsaved) = (Some(Err(failure.to_string())), true);
                return Some(News::Parked(failure.to_string()));
            }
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
        write => matches!(write, Write::Remove(_)),
    }
}
