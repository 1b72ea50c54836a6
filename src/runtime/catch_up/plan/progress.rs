//! How far one thing that is read after each gap has come: a channel, the list of channels, or the week's threads.

use crate::conversation::{Time, Ts};
use crate::slack::rates::backoff;

/// A read that a gap has made necessary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OwedRead {
    /// The number of the earliest gap that it covers.
    pub gap: u64,
    /// Anything from this moment on may have been missed.
    pub since: Ts,
}

/// How reading one page of a pass has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOutcome {
    /// The pass has another page.
    More,
    /// The pass is over, or can never succeed.
    Done,
    /// The same page is to be tried again.
    Failed,
}

/// How far the reading of one thing has come. A pass reads it through, one page at a time.
#[derive(Debug, Default)]
pub struct ReadProgress {
    /// The pass that is under way. Another gap never restarts it.
    pass: Option<Pass>,
    /// What the next pass must cover.
    owed: Option<OwedRead>,
}

/// One reading of a thing from its first page to its last.
#[derive(Debug)]
struct Pass {
    owed_read: OwedRead,
    pages_read: usize,
    /// How often in a row the next page has failed.
    failures: u32,
    state: PassState,
}

/// Whether a page of the pass is being read.
#[derive(Clone, Copy, Debug)]
enum PassState {
    InFlight,
    Paused { until: Time },
}

/// The page that can be read next.
#[derive(Clone, Copy, Debug)]
pub struct NextPage {
    pub owed_read: OwedRead,
    /// How many pages its pass has read.
    pub pages_read: usize,
    pub not_before: Time,
}

impl ReadProgress {
    /// Notes that a gap calls for another pass.
    pub fn owe(&mut self, owed_read: OwedRead) {
        let owed = self.owed.get_or_insert(owed_read);
        owed.since = owed.since.min(owed_read.since);
    }

    /// What has not been read yet, whether or not its pass has begun.
    pub fn owed_reads(&self) -> impl Iterator<Item = OwedRead> {
        self.pass.iter().map(|pass| pass.owed_read).chain(self.owed)
    }

    pub fn is_in_flight(&self) -> bool {
        matches!(self.pass, Some(Pass { state: PassState::InFlight, .. }))
    }

    /// Whether a pass is owed, and none is under way.
    pub fn is_waiting_to_begin(&self) -> bool {
        self.pass.is_none() && self.owed.is_some()
    }

    /// The page to read next, unless one is being read or nothing is owed.
    pub fn next_page(&self) -> Option<NextPage> {
        match self.pass {
            Some(Pass { state: PassState::InFlight, .. }) => None,
            Some(Pass { owed_read, pages_read, state: PassState::Paused { until }, .. }) => {
                Some(NextPage { owed_read, pages_read, not_before: until })
            }
            None => self.owed.map(|owed_read| NextPage { owed_read, pages_read: 0, not_before: Time::default() }),
        }
    }

    /// Begins the page that [`Self::next_page`] gave.
    pub fn begin(&mut self) {
        match &mut self.pass {
            Some(pass) => pass.state = PassState::InFlight,
            None => {
                self.pass = self.owed.take().map(|owed_read| Pass {
                    owed_read,
                    pages_read: 0,
                    failures: 0,
                    state: PassState::InFlight,
                })
            }
        }
    }

    /// Ends the page that is being read.
    pub fn end(&mut self, outcome: ReadOutcome, now: Time) {
        let Some(pass) = &mut self.pass else { return };
        match outcome {
            ReadOutcome::More => {
                pass.pages_read += 1;
                pass.failures = 0;
                pass.state = PassState::Paused { until: now };
            }
            ReadOutcome::Done => self.pass = None,
            ReadOutcome::Failed => {
                pass.failures += 1;
                pass.state = PassState::Paused { until: now + backoff(pass.failures) };
            }
        }
    }
}
