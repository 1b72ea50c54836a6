//! Requests that are past a limit. Those that come close together share one notice, which is edited to cover them all.

use std::time::Duration;

use super::files::MAX_FETCHES;
use super::notice::Notice;
use super::transition::Transition;
use super::{FetchRequest, Serial, Time, Ts};

/// A refusal that comes within this time of the last one of its kind goes into the same notice.
const SHARED_FOR: Duration = Duration::from_mins(1);
/// How many files a notice names. It counts the others.
const MAX_NAMED: usize = 30;

/// The latest notice of each kind.
#[derive(Clone, Debug, Default)]
pub(super) struct LimitNotices {
    messages: Option<SharedNotice>,
    files: Option<SharedNotice>,
}

#[derive(Clone, Debug)]
struct SharedNotice {
    post: Serial,
    notice: Notice,
    last_refusal: Time,
}

impl Transition<'_> {
    /// Says that the message at `ts` was not taken, since the queue holds `limit` requests.
    pub(super) fn refuse_message(&mut self, ts: Ts, limit: usize) {
        let earlier = self.live.overflow.messages.take();
        let mut shared = self.share(earlier, Notice::MessagesNotTaken { limit, count: 0, first: ts, last: ts });
        if let Notice::MessagesNotTaken { count, first, last, .. } = &mut shared.notice {
            *count += 1;
            *first = ts.min(*first);
            *last = ts.max(*last);
        }
        self.show(shared.post, shared.notice.clone());
        self.live.overflow.messages = Some(shared);
    }

    /// Says that a file was not taken, since too many are on their way.
    pub(super) fn refuse_file(&mut self, wanted: FetchRequest) {
        let earlier = self.live.overflow.files.take();
        let mut shared = self.share(earlier, Notice::FilesNotTaken { limit: MAX_FETCHES, named: Vec::new(), more: 0 });
        if let Notice::FilesNotTaken { named, more, .. } = &mut shared.notice {
            if named.len() < MAX_NAMED {
                named.push(wanted);
            } else {
                *more += 1;
            }
        }
        self.show(shared.post, shared.notice.clone());
        self.live.overflow.files = Some(shared);
    }

    /// The earlier notice if it is recent, and else a new one that begins as `empty`.
    fn share(&mut self, earlier: Option<SharedNotice>, empty: Notice) -> SharedNotice {
        let last_refusal = self.now;
        match earlier {
            Some(earlier) if self.now.since(earlier.last_refusal) < SHARED_FOR => {
                SharedNotice { last_refusal, ..earlier }
            }
            _ => SharedNotice { post: self.serial(), notice: empty, last_refusal },
        }
    }
}
