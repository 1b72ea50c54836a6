//! The jobs that the runtime is doing for a thread's repository. None of this is saved.

use std::time::Duration;

use crate::conversation::repo::LocalWork;
use crate::conversation::{Actor, Generation, PostId, RepoJobId, Time, TurnId};

/// The pause after a first failure. It doubles with each further one.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(15);

/// The running jobs, and what makes the next ones due.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RepoJobs {
    last_id: u32,
    running: Vec<(RepoJobId, JobKind)>,
    /// The latest turn that has been prepared.
    pub prepared: Option<TurnToPrepare>,
    /// What was in the clone then.
    pub work_before_turn: Option<LocalWork>,
    /// Whether a turn has been answered, and the clone has not been looked at since.
    pub is_offer_due: bool,
    /// The answer to `!status` that waits for a look at the clone.
    pub status_post: Option<PostId>,
    pub handover: Attempts,
    pub poll: Attempts,
}

/// What a job is for. A thread has at most one of each kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobKind {
    Choose,
    Prepare(TurnToPrepare),
    Inspect,
    Push,
    Open,
    Poll { with_details: bool },
}

/// A turn as it is about to begin. If any of this changes, it is prepared again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TurnToPrepare {
    pub turn: TurnId,
    pub process: Generation,
    pub author: Actor,
}

/// When a job may next be tried, and how often in a row it has failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attempts {
    pub next_at: Time,
    pub failures: u8,
}

impl RepoJobs {
    pub fn has(&self, id: RepoJobId) -> bool {
        self.running.iter().any(|(running, _)| *running == id)
    }

    pub fn any(&self, test: impl Fn(&JobKind) -> bool) -> bool {
        self.running.iter().any(|(_, kind)| test(kind))
    }

    pub fn start(&mut self, kind: JobKind) -> RepoJobId {
        self.last_id += 1;
        self.running.push((self.last_id.into(), kind));
        self.last_id.into()
    }

    /// Ends a job, and says what it was for, unless it has been cancelled.
    pub fn finish(&mut self, id: RepoJobId) -> Option<JobKind> {
        self.running.extract_if(.., |(running, _)| *running == id).next().map(|(_, kind)| kind)
    }

    /// Gives up the chosen jobs. The runtime ends them after the next commit.
    pub fn cancel(&mut self, chosen: impl Fn(&JobKind) -> bool) {
        self.running.retain(|(_, kind)| !chosen(kind));
    }
}

impl JobKind {
    pub fn is_poll(&self) -> bool {
        matches!(self, Self::Poll { .. })
    }

    pub fn is_handover(&self) -> bool {
        matches!(self, Self::Push | Self::Open)
    }

    /// Whether it works in the thread's folder.
    pub fn needs_place(&self) -> bool {
        !matches!(self, Self::Open | Self::Poll { .. })
    }
}

impl Attempts {
    pub fn at(next_at: Time) -> Self {
        Self { next_at, failures: 0 }
    }

    /// Puts the next attempt off by at least `pause`, and by more after each failure.
    pub fn note_failure(&mut self, now: Time, pause: Duration) {
        let backoff = LONGEST_PAUSE.min(FIRST_PAUSE * 2_u32.pow(self.failures.min(16).into()));
        self.next_at = now + pause.max(backoff);
        self.failures = self.failures.saturating_add(1);
    }
}
