//! What the outbox sends next. It has no I/O and no clock.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::pending::PendingWrite;
use super::refreshes::Refreshes;
use crate::conversation::{ThreadId, Time, Ts, Write};
use crate::slack::api::ApiError;
use crate::slack::parts::{PostPart, PostParts};
use crate::slack::rates::{ApiMethod, Priority, RateLimiter};
use crate::slack::wording::Undelivered;
use crate::store::{DeliveryProgress, OutboxRow};

/// How many calls may be under way before an urgent one waits, and before any other does.
const MAX_CALLS: usize = 16;
const MAX_LESSER_CALLS: usize = 8;
/// How many uploads may be under way besides. They can take minutes, so they must not use up the room of other calls.
const MAX_UPLOADS: usize = 8;
/// When more cards than this are closed in one thread, their edits take turns with the refreshes of other threads.
const FEW_CARDS: usize = 3;
/// How many refused files one notice names.
const MAX_REPORTED: usize = 20;

/// One thing to do for one row.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub row: OutboxRow,
    pub call: OutboxCall,
    /// Slack has refused the plainer form too, so only text is left.
    pub bare: bool,
    /// The row's parts in its present form, once any flight has rendered them.
    pub parts: Arc<OnceLock<PostParts>>,
    pub began: Time,
    /// It counts towards [`MAX_UPLOADS`].
    is_upload: bool,
}

impl Attempt {
    /// The part that it is about, if that has been rendered.
    pub fn part(&self) -> Option<&PostPart> {
        self.parts.get()?.get(self.row.part)
    }
}

#[derive(Clone, Debug)]
pub enum OutboxCall {
    /// Look for the row's next part, which may have been posted.
    Find,
    /// Look for a second copy, from a call that landed after we had given up on it. This one is the first part's.
    Recheck(Option<Ts>),
    Post,
    Update(Ts),
    Delete(Ts),
    /// A reaction or a status.
    Decorate,
    /// Tell the thread of what is parked.
    Report(Vec<Undelivered>),
    /// Not to Slack: commit how far the row has come.
    Save(DeliveryProgress),
}

#[derive(Clone, Debug)]
pub enum CallOutcome {
    /// The part is in Slack.
    Placed(Placed),
    /// A copy too many.
    Surplus(Ts),
    NotFound,
    /// No call was made, since the row can't be rendered, for this cause.
    Unrenderable(String),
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
pub enum Incident {
    RootGone,
    Parked(String),
    /// The row goes as a plain file, since it can't be rendered, for this cause.
    Unformatted(String),
}

#[derive(Debug, Default)]
pub struct Scheduler {
    lanes: BTreeMap<ThreadId, Vec<PendingWrite>>,
    attempts: usize,
    uploads: usize,
    refreshes: Refreshes,
}

impl Scheduler {
    /// Takes a new row. `posted` is where the store has its post or reaction, and `in_doubt` is for a row that an earlier run left.
    pub fn push(&mut self, row: OutboxRow, posted: Option<Ts>, in_doubt: bool, now: Time) {
        let lane = self.lanes.entry(row.thread.clone()).or_default();
        let subject = row.write.subject();
        let item = match lane.iter().position(|item| item.subject == subject) {
            Some(index) if lane[index].row.id > row.id => return,
            Some(index) => {
                let mut item = lane.remove(index);
                item.replace(row);
                item
            }
            None if in_doubt && row.write.post().is_some() => PendingWrite::left_behind(row, posted, now),
            None => PendingWrite::new(row, posted),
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
    pub fn due(&mut self, rates: &mut RateLimiter, now: Time) -> (Vec<Attempt>, Option<Time>) {
        let (mut attempts, mut wake) = (Vec::new(), None::<Time>);
        let mut later = |at: Time| wake = Some(wake.map_or(at, |wake| wake.min(at)));
        let mut ready = Vec::new();
        for lane in self.lanes.values_mut() {
            let mut behind_a_post = false;
            let mut behind_an_answer = false;
            let mut behind_a_file = false;
            let obsolete_cards = lane.iter().filter(|item| item.is_obsolete_card() && !item.is_settled()).count();
            for item in lane {
                item.give_way(now);
                item.is_one_of_many = obsolete_cards > FEW_CARDS;
                // A receipt may speak of the answer before it, and waits for nothing else.
                let is_behind = if item.is_receipt() { behind_an_answer } else { behind_a_post };
                // An upload can take minutes, so only other files wait for it.
                let waits = (is_behind || (behind_a_file && item.is_at_file())) && item.has_to_post();
                behind_a_file |= item.has_to_post() && item.is_at_file();
                behind_a_post |= item.has_to_post() && !item.is_progress() && !item.is_at_file();
                behind_an_answer |= item.has_to_post() && item.is_answer() && item.row.part == 0;
                match item.recheck.filter(|_| item.is_settled()).unwrap_or_default().max(item.not_before) {
                    _ if item.flying || (waits && !item.unsaved) => {}
                    at if at > now => later(at),
                    _ => {
                        item.ready_since.get_or_insert(now);
                        ready.push(item);
                    }
                }
            }
        }
        // Whichever has been ready for longest goes first, so a thread with many posts takes turns with the others.
        ready.sort_by_cached_key(|item| {
            let last_refresh = if item.is_refresh() { self.refreshes.last_of(&item.row.thread) } else { None };
            let since = last_refresh.or(item.ready_since);
            (item.priority(), !item.is_receipt(), since, item.row.at, item.row.id)
        });
        let waiting_refreshes = ready.iter().filter(|item| item.is_refresh()).count();
        for item in ready {
            let call = item.next_call();
            let is_upload = matches!(call, OutboxCall::Post) && item.is_at_file();
            if let Some(method) = method(&call, &item.row, is_upload) {
                let mut priority = item.priority();
                let (under_way, most) = match priority {
                    _ if is_upload => (&mut self.uploads, MAX_UPLOADS),
                    Priority::Urgent => (&mut self.attempts, MAX_CALLS),
                    _ => (&mut self.attempts, MAX_LESSER_CALLS),
                };
                if *under_way >= most {
                    continue;
                }
                if item.is_refresh() {
                    let at = self.refreshes.next_at(waiting_refreshes);
                    if at > now {
                        later(at);
                        continue;
                    }
                    // Their pace keeps refreshes within a share of their own.
                    priority = Priority::Timely;
                }
                if let Err(at) = rates.take(&method, priority, now) {
                    later(at);
                    continue;
                }
                if item.is_refresh() {
                    self.refreshes.count(&item.row.thread, now);
                }
                *under_way += 1;
            }
            item.flying = true;
            item.ready_since = None;
            let parts = item.parts.clone();
            attempts.push(Attempt { row: item.row.clone(), call, bare: item.bare, parts, began: now, is_upload });
        }
        (attempts, wake)
    }

    pub fn finish_attempt(
        &mut self,
        attempt: &Attempt,
        outcome: Result<CallOutcome, ApiError>,
        rates: &mut RateLimiter,
        now: Time,
    ) -> Option<Incident> {
        let thread = &attempt.row.thread;
        if let Some(method) = method(&attempt.call, &attempt.row, attempt.is_upload) {
            if attempt.is_upload {
                self.uploads -= 1;
            } else {
                self.attempts -= 1;
            }
            if let Err(ApiError::Retry { after: Some(after), .. }) = outcome {
                rates.pause(method, now + after);
            }
        }
        let lane = self.lanes.get_mut(thread).expect("a lane stays while it has a flight");
        let subject = attempt.row.write.subject();
        let index = lane.iter().position(|item| item.subject == subject).expect("so does its item");
        let item = &mut lane[index];
        item.flying = false;
        let incident = match outcome {
            Ok(outcome) => item.succeed(attempt, outcome),
            Err(failure) => item.fail(attempt, failure, now),
        };
        if matches!(attempt.call, OutboxCall::Post | OutboxCall::Find) {
            put_off_report(lane, index);
        }
        if lane[index].is_settled() && lane[index].recheck.is_none() {
            lane.remove(index);
        }
        if incident == Some(Incident::RootGone) {
            // Each of these would land at the top of the channel too.
            lane.iter_mut()
                .filter(|item| item.has_to_post() && !item.in_doubt && !item.flying)
                .for_each(PendingWrite::finish);
            lane.iter_mut().for_each(|item| item.undelivered.clear());
        }
        if lane.is_empty() {
            self.lanes.remove(thread);
        }
        incident
    }
}

/// Leaves the report of refused files to the thread's next upload, if it has one, so that one notice names them all.
fn put_off_report(lane: &mut [PendingWrite], index: usize) {
    let is_upload = |item: &PendingWrite| matches!(*item.row.write, Write::Upload { .. });
    let (item, later) = lane[index..].split_first_mut().expect("the index is in the lane");
    if is_upload(item)
        && !item.has_to_post()
        && item.undelivered.len() < MAX_REPORTED
        && let Some(next) = later.iter_mut().find(|next| is_upload(next) && next.has_to_post())
    {
        next.undelivered.append(&mut item.undelivered);
    }
}

fn method(call: &OutboxCall, row: &OutboxRow, is_upload: bool) -> Option<ApiMethod> {
    Some(match (call, &*row.write) {
        (OutboxCall::Save(_), _) => return None,
        (OutboxCall::Find | OutboxCall::Recheck(_), _) => ApiMethod::Replies,
        (OutboxCall::Post, _) if is_upload => ApiMethod::Upload,
        (OutboxCall::Post | OutboxCall::Report(_), _) => ApiMethod::Post(row.thread.channel.clone()),
        (OutboxCall::Update(_), _) => ApiMethod::Update,
        (OutboxCall::Delete(_), _) => ApiMethod::Delete,
        (OutboxCall::Decorate, Write::AddReaction { .. }) => ApiMethod::React,
        (OutboxCall::Decorate, Write::RemoveReaction { .. }) => ApiMethod::Unreact,
        (OutboxCall::Decorate, _) => ApiMethod::Status,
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
