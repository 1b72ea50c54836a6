//! The notices about messages and files that were refused for being past a limit.
//!
//! Refusals that come close together share one notice, which is edited to cover them all.

use std::time::Duration;

use super::fetches::MAX_FETCHES;
use super::queue::MAX_QUEUE;
use crate::conversation::notice::Notice;
use crate::conversation::{FetchRequest, IdCounter, PostId, Time, Ts, Write};

/// A refusal that comes within this time of the last one of its kind goes into the same notice.
const SHARED_FOR: Duration = Duration::from_mins(1);
/// How many files a notice names. It counts the others.
const MAX_NAMED: usize = 30;

/// The latest notice of each kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RefusalNotices {
    messages: Option<SharedNotice>,
    files: Option<SharedNotice>,
}

/// A notice that later refusals are added to.
#[derive(Clone, Debug, PartialEq, Eq)]
struct SharedNotice {
    post: PostId,
    notice: Notice,
    last_refusal: Time,
}

impl RefusalNotices {
    /// Counts a message that found the queue full, and gives the write that tells the thread.
    pub fn refuse_message(&mut self, ts: Ts, ids: &mut IdCounter, now: Time) -> Write {
        let empty = Notice::MessagesNotTaken { limit: MAX_QUEUE, count: 0, first: ts, last: ts };
        let shared = SharedNotice::continue_or_begin(&mut self.messages, empty, ids, now);
        if let Notice::MessagesNotTaken { count, first, last, .. } = &mut shared.notice {
            *count += 1;
            *first = ts.min(*first);
            *last = ts.max(*last);
        }
        shared.write()
    }

    /// Counts a file that was asked for while too many were on their way, and gives the write that tells the thread.
    pub fn refuse_file(&mut self, request: FetchRequest, ids: &mut IdCounter, now: Time) -> Write {
        let empty = Notice::FilesNotTaken { limit: MAX_FETCHES, named: Vec::new(), more: 0 };
        let shared = SharedNotice::continue_or_begin(&mut self.files, empty, ids, now);
        if let Notice::FilesNotTaken { named, more, .. } = &mut shared.notice {
            if named.len() < MAX_NAMED {
                named.push(request);
            } else {
                *more += 1;
            }
        }
        shared.write()
    }
}

impl SharedNotice {
    /// The latest notice if it is recent, and else a new one that begins as `empty`.
    fn continue_or_begin<'a>(
        latest: &'a mut Option<Self>,
        empty: Notice,
        ids: &mut IdCounter,
        now: Time,
    ) -> &'a mut Self {
        let shared = match latest.take() {
            Some(recent) if now.since(recent.last_refusal) < SHARED_FOR => Self { last_refusal: now, ..recent },
            _ => Self { post: ids.allocate(), notice: empty, last_refusal: now },
        };
        latest.insert(shared)
    }

    fn write(&self) -> Write {
        Write::Show { post: self.post, notice: self.notice.clone() }
    }
}
