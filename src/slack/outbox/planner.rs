//! Decides what the outbox sends next. It does no I/O and reads no clock.

use std::collections::BTreeMap;

use super::call::{Attempt, CallOutcome, Incident, OutboxCall};
use super::pending::PendingWrite;
use super::refreshes::Refreshes;
use crate::conversation::{ThreadId, Time, Ts};
use crate::slack::api::ApiError;
use crate::slack::own_posts::PriorCalls;
use crate::slack::rates::{ApiMethod, Priority, RateLimiter};
use crate::store::OutboxRow;

/// How many calls may be under way before an urgent one waits.
const MAX_CALLS: usize = 16;
/// How many calls may be under way before one that is not urgent waits.
const MAX_LESSER_CALLS: usize = 8;
/// How many uploads may be under way besides. They can take minutes, so they must not use up the room of other calls.
const MAX_UPLOADS: usize = 8;
/// When more cards than this are closed in one thread, their edits take turns with the refreshes of other threads.
const FEW_CARDS: usize = 3;
/// How many refused files one notice names.
const MAX_REPORTED: usize = 20;

/// The pending writes of all threads.
#[derive(Debug, Default)]
pub struct WritePlanner {
    /// Each thread's writes, in the order in which they were committed.
    queues: BTreeMap<ThreadId, Vec<PendingWrite>>,
    in_flight: InFlight,
    refreshes: Refreshes,
}

impl WritePlanner {
    /// Takes a row. `posted` is where the store has its post or reaction.
    pub fn push(&mut self, row: OutboxRow, posted: Option<Ts>, prior_calls: PriorCalls, now: Time) {
        let queue = self.queues.entry(row.thread.clone()).or_default();
        let pending = match position_of(queue, &row) {
            Some(index) if queue[index].row.id > row.id => return,
            Some(index) => {
                let mut pending = queue.remove(index);
                pending.replace(row);
                pending
            }
            None if prior_calls == PriorCalls::Unknown && row.write.post().is_some() => {
                PendingWrite::in_doubt(row, posted, now)
            }
            None => PendingWrite::new(row, posted),
        };
        queue.push(pending);
    }

    /// Whether any post is still to be made, changed or removed. Reactions and statuses do not count.
    pub fn owes_messages(&self) -> bool {
        self.queues.values().flatten().any(|pending| pending.row.write.post().is_some() && !pending.is_settled())
    }

    /// How many writes are pending.
    pub fn pending(&self) -> usize {
        self.queues.values().map(Vec::len).sum()
    }

    /// The calls to begin now, most urgent first, and when to ask again if none ends before then.
    pub fn due(&mut self, rates: &mut RateLimiter, now: Time) -> (Vec<Attempt>, Option<Time>) {
        let mut wakes = Vec::new();
        let mut ready = Vec::new();
        for queue in self.queues.values_mut() {
            collect_ready(queue, now, &mut ready, &mut wakes);
        }
        // Whichever has waited longest goes first, so a thread with many posts takes turns with the others.
        ready.sort_by_cached_key(|ready| {
            let row = &ready.pending.row;
            let last_refresh = if ready.is_refresh() { self.refreshes.last_of(&row.thread) } else { None };
            (ready.priority, !ready.pending.is_receipt(), last_refresh.unwrap_or(ready.since), row.at, row.id)
        });

        let waiting_refreshes = ready.iter().filter(|ready| ready.is_refresh()).count();
        let mut attempts = Vec::new();
        for ready in ready {
            let method = ready.call.method(&ready.pending.row, ready.pending.is_at_file());
            if let Some(method) = &method {
                if !self.in_flight.has_room(method, ready.priority) {
                    continue;
                }
                let taken = if ready.is_refresh() {
                    self.refreshes.take(&ready.pending.row.thread, waiting_refreshes, rates, now)
                } else {
                    rates.take(method, ready.priority, now)
                };
                if let Err(free_at) = taken {
                    wakes.push(free_at);
                    continue;
                }
                *self.in_flight.count_of(method) += 1;
            }
            attempts.push(ready.pending.begin(ready.call, method, now));
        }
        (attempts, wakes.into_iter().min())
    }

    /// Takes the outcome of an attempt that [`Self::due`] gave.
    pub fn finish_attempt(
        &mut self,
        attempt: &Attempt,
        outcome: Result<CallOutcome, ApiError>,
        rates: &mut RateLimiter,
        now: Time,
    ) -> Option<Incident> {
        if let Some(method) = &attempt.method {
            *self.in_flight.count_of(method) -= 1;
            rates.note_reply(method, attempt.began, now);
            if let Some(after) = outcome.as_ref().err().and_then(ApiError::retry_after) {
                rates.pause(method.clone(), now + after);
            }
        }
        let thread = &attempt.row.thread;
        let queue = self.queues.get_mut(thread).expect("a queue stays while it has a call in flight");
        let index = position_of(queue, &attempt.row).expect("a write stays while it has a call in flight");
        let incident = queue[index].end_call(attempt, outcome, now);
        if matches!(attempt.call, OutboxCall::Post | OutboxCall::Find) {
            put_off_report(queue, index);
        }
        if queue[index].is_done() {
            queue.remove(index);
        }
        if incident == Some(Incident::RootGone) {
            queue.iter_mut().for_each(PendingWrite::give_up_without_root);
        }
        if queue.is_empty() {
            self.queues.remove(thread);
        }
        incident
    }
}

/// How many calls to Slack are under way.
#[derive(Debug, Default)]
struct InFlight {
    uploads: usize,
    other_calls: usize,
}

impl InFlight {
    fn has_room(&self, method: &ApiMethod, priority: Priority) -> bool {
        match (method, priority) {
            (ApiMethod::Upload, _) => self.uploads < MAX_UPLOADS,
            (_, Priority::Urgent) => self.other_calls < MAX_CALLS,
            _ => self.other_calls < MAX_LESSER_CALLS,
        }
    }

    fn count_of(&mut self, method: &ApiMethod) -> &mut usize {
        if *method == ApiMethod::Upload { &mut self.uploads } else { &mut self.other_calls }
    }
}

/// A call that only the limits on calls can still hold back.
struct ReadyCall<'a> {
    pending: &'a mut PendingWrite,
    call: OutboxCall,
    priority: Priority,
    /// Since when it has been ready.
    since: Time,
}

impl ReadyCall<'_> {
    /// Whether it is an edit that nobody waits for, such as one that moves a placeholder on.
    fn is_refresh(&self) -> bool {
        self.priority == Priority::Background && matches!(self.call, OutboxCall::Update(_))
    }
}

/// Adds one thread's calls that may begin to `ready`, and to `wakes` the moments at which others may.
fn collect_ready<'a>(queue: &'a mut [PendingWrite], now: Time, ready: &mut Vec<ReadyCall<'a>>, wakes: &mut Vec<Time>) {
    let obsolete_cards = queue.iter().filter(|pending| pending.is_obsolete_card() && !pending.is_settled()).count();
    let mut ahead = UnpostedAhead::default();
    for pending in queue {
        pending.reconsider(now);
        let is_held_back = ahead.holds_back(pending) && !pending.needs_saving();
        ahead.add(pending);
        if is_held_back || pending.is_in_flight() {
            continue;
        }
        match pending.not_before() {
            Some(at) if at > now => wakes.push(at),
            _ => ready.push(ReadyCall {
                call: pending.next_call(),
                priority: pending.priority(obsolete_cards > FEW_CARDS),
                since: pending.mark_ready(now),
                pending,
            }),
        }
    }
}

/// What the earlier writes of a thread still have to post. This keeps a thread's posts in order.
#[derive(Default)]
struct UnpostedAhead {
    /// Any message but a placeholder.
    message: bool,
    /// The beginning of an answer.
    answer: bool,
    file: bool,
}

impl UnpostedAhead {
    fn add(&mut self, pending: &PendingWrite) {
        if pending.has_to_post() {
            self.message |= !pending.is_placeholder() && !pending.is_at_file();
            self.answer |= pending.is_answer() && pending.row.part == 0;
            self.file |= pending.is_at_file();
        }
    }

    fn holds_back(&self, pending: &PendingWrite) -> bool {
        // A receipt may speak of the answer before it, and waits for no other message.
        let waits_for_message = if pending.is_receipt() { self.answer } else { self.message };
        // An upload can take minutes, so only other files wait for it.
        let waits_for_file = self.file && pending.is_at_file();
        pending.has_to_post() && (waits_for_message || waits_for_file)
    }
}

/// Where the queue has the write about the same subject as the row.
fn position_of(queue: &[PendingWrite], row: &OutboxRow) -> Option<usize> {
    let subject = row.write.subject();
    queue.iter().position(|pending| pending.subject == subject)
}

/// Leaves the report of refused files to the thread's next upload, if it has one, so that one notice names them all.
fn put_off_report(queue: &mut [PendingWrite], index: usize) {
    let (pending, later) = queue[index..].split_first_mut().expect("the index is in the queue");
    if pending.is_upload()
        && !pending.has_to_post()
        && pending.undelivered.len() < MAX_REPORTED
        && let Some(next) = later.iter_mut().find(|next| next.is_upload() && next.has_to_post())
    {
        next.undelivered.append(&mut pending.undelivered);
    }
}
