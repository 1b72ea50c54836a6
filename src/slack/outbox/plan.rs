//! What the outbox sends next. It has no I/O and no clock.

use std::collections::BTreeMap;

use super::item::Item;
use crate::conversation::{ThreadId, Time, Ts, Write};
use crate::slack::api::Failure;
use crate::slack::rates::{Method, Priority, Rates};
use crate::store::{Delivery, Outgoing};

/// How many calls may be under way before an urgent one waits, and before any other does.
const MAX_FLIGHTS: usize = 16;
const MAX_LESSER_FLIGHTS: usize = 8;

/// One thing to do for one row.
#[derive(Clone, Debug)]
pub struct Flight {
    pub row: Outgoing,
    pub call: Call,
    /// Slack has refused the plainer form too, so only text is left.
    pub bare: bool,
    pub began: Time,
}

#[derive(Clone, Debug)]
pub enum Call {
    /// Look for the row's next part, which may have been posted.
    Find,
    /// Look for a second copy, from a call that landed after we had given up on it. This one is the first part's.
    Recheck(Option<Ts>),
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
    /// A copy too many.
    Surplus(Ts),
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

impl Plan {
    /// Takes a new row. `posted` is where the store has its post, and `in_doubt` is for a row that an earlier run left.
    pub fn push(&mut self, row: Outgoing, posted: Option<Ts>, in_doubt: bool, now: Time) {
        let lane = self.lanes.entry(row.thread.clone()).or_default();
        let subject = row.write.subject();
        let item = match lane.iter().position(|item| item.row.write.subject() == subject) {
            Some(index) => {
                let mut item = lane.remove(index);
                item.replace(row);
                item
            }
            None if in_doubt && row.write.post().is_some() => Item::left_behind(row, posted, now),
            None => Item::new(row, posted),
        };
        lane.push(item);
    }

    /// Whether anything is left but reactions and the like.
    pub fn owes_messages(&self) -> bool {
        self.lanes.values().flatten().any(|item| item.row.write.post().is_some() && !item.is_settled())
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
                match item.recheck.filter(|_| item.is_settled()).unwrap_or_default().max(item.not_before) {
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
        if item.is_settled() && item.recheck.is_none() {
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
        (Call::Find | Call::Recheck(_), _) => Method::Replies,
        (Call::Post, _) => Method::Post(row.thread.channel.clone()),
        (Call::Update(_), _) => Method::Update,
        (Call::Delete(_), _) => Method::Delete,
        (Call::Decorate, Write::Mark(..)) => Method::React,
        (Call::Decorate, Write::Unmark(..)) => Method::Unreact,
        (Call::Decorate, _) => Method::Status,
    })
}

/// Of a post's messages, as (part, timestamp) and oldest first, one that should not be there.
pub fn surplus(write: &Write, first: Option<Ts>, found: &[(u32, Ts)]) -> Option<Ts> {
    let kept = |part| match (write, first) {
        (Write::Remove(_), _) => None,
        (_, Some(first)) if part == 0 && found.contains(&(0, first)) => Some(first),
        _ => found.iter().find(|(other, _)| *other == part).map(|(_, ts)| *ts),
    };
    found.iter().find(|(part, ts)| kept(*part) != Some(*ts)).map(|(_, ts)| *ts)
}
