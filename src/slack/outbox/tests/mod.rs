//! Tests of the planner on virtual time, and the rig that they share.

mod order;
mod reactions;
mod refreshes;
mod refusals;
mod retries;

use std::time::Duration;

use super::call::{Attempt, CallOutcome, Incident, OutboxCall, Placed};
use super::planner::WritePlanner;
use crate::conversation::agent::AskSubject;
use crate::conversation::notice::{Card, CardOutcome, Notice, Receipt, StopCause, TurnActivity, TurnProgress};
use crate::conversation::{
    Actor, FileContent, OutgoingFile, PostId, SavedState, StatusReaction, ThreadId, Time, Ts, Write,
};
use crate::slack::api::ApiError;
use crate::slack::own_posts::PriorCalls;
use crate::slack::rates::RateLimiter;
use crate::slack::wording::Undelivered;
use crate::store::{Change, Database, Durability, ThreadChange};

const PLACEHOLDER: PostId = PostId(1);
const POSTED_AT: Ts = Ts(7);

/// The planner with its rate limiter and a database, on virtual time.
struct OutboxRig {
    planner: WritePlanner,
    rates: RateLimiter,
    now: Time,
    database: Database,
}

fn thread(number: i64) -> ThreadId {
    ThreadId { channel: format!("C{}", number % 10).into(), root: Ts(number) }
}

fn refresh(minutes: u64) -> Write {
    Write::Show {
        post: PLACEHOLDER,
        notice: Notice::Placeholder(TurnProgress {
            minutes,
            activity: TurnActivity::Working(None),
            narration: None,
            checklist: None,
        }),
    }
}

fn answer(post: u32) -> Write {
    Write::Show { post: PostId(post), notice: Notice::Answer { text: "Done.".into(), footer: None } }
}

fn receipt() -> Write {
    Write::Show { post: PLACEHOLDER, notice: Notice::Stopped(Receipt::new(StopCause::OrderedBy(Actor::System))) }
}

fn card(post: u32, closing: Option<CardOutcome>) -> Write {
    let subject = AskSubject::Command("make".into());
    let card = Card {
        requester: Actor::Person("U1".into()),
        helper: None,
        reason: None,
        subject,
        files: Vec::new(),
        approvers: Vec::new(),
        class: None,
        options: Vec::new(),
        answers: Vec::new(),
    };
    Write::Show { post: PostId(post), notice: Notice::Card { card, outcome: closing } }
}

fn upload(post: u32) -> Write {
    Write::Upload {
        post: PostId(post),
        file: OutgoingFile { name: format!("{post}.txt"), content: FileContent::Blob([].into()) },
    }
}

fn unavailable() -> ApiError {
    ApiError::Retry { reason: "service_unavailable".into(), after: None }
}

fn writes(attempts: &[Attempt]) -> Vec<Write> {
    attempts.iter().map(|attempt| Write::clone(&attempt.row.write)).collect()
}

impl OutboxRig {
    fn new() -> Self {
        Self {
            planner: WritePlanner::default(),
            rates: RateLimiter::default(),
            now: Time(1_800_000_000_000),
            database: Database::in_memory(),
        }
    }

    /// Each thread's placeholder is in Slack already.
    fn push(&mut self, number: i64, write: Write) {
        let posted = self.place_of(&thread(number), &write);
        let change = Change::Thread(Box::new(ThreadChange {
            before: Default::default(),
            thread: thread(number),
            saved: SavedState::default(),
            caught_up: Ts(0),
            records: Vec::new(),
            writes: vec![write],
            at: self.now,
            durability: Durability::Synced,
        }));
        let row = self.database.commit([change].iter()).unwrap().remove(0).outgoing.remove(0);
        self.planner.push(row, posted, PriorCalls::None, self.now);
    }

    fn place_of(&self, thread: &ThreadId, write: &Write) -> Option<Ts> {
        if write.post() == Some(PLACEHOLDER) { Some(POSTED_AT) } else { self.database.place_of(thread, write).unwrap() }
    }

    /// The calls to Slack that begin now. Commits succeed at once.
    fn calls(&mut self) -> Vec<Attempt> {
        let mut calls = Vec::new();
        while let attempts = self.planner.due(&mut self.rates, self.now).0
            && !attempts.is_empty()
        {
            for attempt in attempts {
                match &attempt.call {
                    OutboxCall::Save(delivery) => {
                        self.database.commit([Change::Delivery(delivery.clone())].iter()).unwrap();
                        self.finish_attempt(&attempt, Ok(CallOutcome::Done));
                    }
                    _ => calls.push(attempt),
                }
            }
        }
        calls
    }

    fn finish_attempt(&mut self, attempt: &Attempt, outcome: Result<CallOutcome, ApiError>) {
        assert_eq!(self.planner.finish_attempt(attempt, outcome, &mut self.rates, self.now), None);
    }

    fn succeed(&mut self, attempt: &Attempt) {
        let placed = CallOutcome::Placed(Placed { ts: Some(POSTED_AT), in_thread: true, is_last: true });
        self.finish_attempt(
            attempt,
            Ok(if matches!(attempt.call, OutboxCall::Post | OutboxCall::Update(_)) {
                placed
            } else {
                CallOutcome::Done
            }),
        );
    }

    /// Lets every call succeed that the limits allow now, and gives them.
    fn flush(&mut self) -> Vec<Attempt> {
        let mut all = Vec::new();
        while let calls = self.calls()
            && !calls.is_empty()
        {
            calls.iter().for_each(|attempt| self.succeed(attempt));
            all.extend(calls);
        }
        all
    }

    /// Fails every post and edit in this way until nothing more is tried, and gives all the calls.
    fn refuse_all(&mut self, failure: &ApiError) -> Vec<Attempt> {
        let mut refused = Vec::new();
        while let Some(attempt) = self.calls().pop() {
            if !matches!(attempt.call, OutboxCall::Post | OutboxCall::Update(_)) {
                self.succeed(&attempt);
            } else {
                self.planner.finish_attempt(&attempt, Err(failure.clone()), &mut self.rates, self.now);
            }
            refused.push(attempt);
            self.wait(60);
        }
        refused
    }

    fn crash(&mut self) {
        self.planner = WritePlanner::default();
        for row in self.database.outbox().unwrap() {
            let posted = self.place_of(&row.thread, &row.write);
            self.planner.push(row, posted, PriorCalls::Unknown, self.now);
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }
}
