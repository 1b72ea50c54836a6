//! What the scheduler sends first, on virtual time.

use std::time::Duration;

use super::call::{Attempt, CallOutcome, Incident, OutboxCall, Placed};
use super::scheduler::{PriorCalls, Scheduler};
use crate::conversation::agent::AskSubject;
use crate::conversation::notice::{Card, CardOutcome, Notice, Receipt, StopCause, TurnActivity, TurnProgress};
use crate::conversation::{
    Actor, FileContent, OutgoingFile, PostId, SavedState, StatusReaction, ThreadId, Time, Ts, Write,
};
use crate::slack::api::ApiError;
use crate::slack::rates::RateLimiter;
use crate::slack::wording::Undelivered;
use crate::store::{Change, Database, Durability, ThreadChange};

const PLACEHOLDER: PostId = PostId(1);
const POSTED_AT: Ts = Ts(7);

/// The scheduler with its rate limiter and a database, on virtual time.
struct OutboxRig {
    scheduler: Scheduler,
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

fn unavailable() -> ApiError {
    ApiError::Retry { reason: "service_unavailable".into(), after: None }
}

fn writes(attempts: &[Attempt]) -> Vec<Write> {
    attempts.iter().map(|attempt| Write::clone(&attempt.row.write)).collect()
}

impl OutboxRig {
    fn new() -> Self {
        Self {
            scheduler: Scheduler::default(),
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
        self.scheduler.push(row, posted, PriorCalls::None, self.now);
    }

    fn place_of(&self, thread: &ThreadId, write: &Write) -> Option<Ts> {
        if write.post() == Some(PLACEHOLDER) { Some(POSTED_AT) } else { self.database.place_of(thread, write).unwrap() }
    }

    /// The calls to Slack that begin now. Commits succeed at once.
    fn calls(&mut self) -> Vec<Attempt> {
        let mut calls = Vec::new();
        while let attempts = self.scheduler.due(&mut self.rates, self.now).0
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
        assert_eq!(self.scheduler.finish_attempt(attempt, outcome, &mut self.rates, self.now), None);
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
                self.scheduler.finish_attempt(&attempt, Err(failure.clone()), &mut self.rates, self.now);
            }
            refused.push(attempt);
            self.wait(60);
        }
        refused
    }

    fn crash(&mut self) {
        self.scheduler = Scheduler::default();
        for row in self.database.outbox().unwrap() {
            let posted = self.place_of(&row.thread, &row.write);
            self.scheduler.push(row, posted, PriorCalls::Unknown, self.now);
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }
}

#[test]
fn with_200_live_turns_no_answer_or_receipt_waits_behind_a_refresh() {
    // The refreshes have either used up their share of the limit, or hang.
    for slack_answers in [true, false] {
        let mut rig = OutboxRig::new();
        (0..200).for_each(|number| rig.push(number, refresh(1)));
        let refreshed = if slack_answers { rig.flush() } else { rig.calls() };
        assert!((1..=25).contains(&refreshed.len()), "{}", refreshed.len());

        rig.wait(1);
        rig.push(198, answer(2));
        rig.push(199, receipt());

        assert_eq!(writes(&rig.calls()), [receipt(), answer(2)]);
    }
}

#[test]
fn refreshes_that_wait_merge_and_every_thread_gets_its_turn() {
    let mut rig = OutboxRig::new();
    let mut refreshed = Vec::new();
    for minutes in 1..=8 {
        (0..200).for_each(|number| rig.push(number, refresh(minutes)));
        for _ in 0..60 {
            let calls = rig.flush();
            assert!(writes(&calls).iter().all(|write| *write == refresh(minutes)));
            refreshed.extend(calls.iter().map(|attempt| attempt.row.thread.root.0));
            rig.wait(1);
        }
    }
    refreshed[..200].sort_unstable();
    assert_eq!(refreshed[..200], Vec::from_iter(0..200));
}

#[test]
fn with_up_to_16_busy_threads_no_placeholder_stands_still_for_over_30_s() {
    const TICK: Duration = Duration::from_millis(50);
    for (threads, longest_allowed) in [(1, 3), (3, 8), (10, 30), (12, 30), (16, 30)] {
        let mut rig = OutboxRig::new();
        let mut moved = vec![rig.now; threads];
        for tick in 0..6000 {
            // Each thread has a new step every 3 s, and they are out of step with each other.
            for number in (0..threads).filter(|number| (tick + 7 * number) % 60 == 0) {
                rig.push(number as i64, refresh(tick as u64));
            }
            for attempt in rig.flush() {
                moved[attempt.row.thread.root.0 as usize] = rig.now;
            }
            let longest = rig.now.since(*moved.iter().min().unwrap());
            assert!(
                tick < 200 || longest <= Duration::from_secs(longest_allowed),
                "{longest:?} with {threads} threads"
            );
            rig.now = rig.now + TICK;
        }
        (0..threads.min(15)).for_each(|number| rig.push(number as i64, receipt()));
        assert_eq!(rig.flush().iter().filter(|attempt| *attempt.row.write == receipt()).count(), threads.min(15));
    }
}

#[test]
fn a_receipt_waits_for_the_refresh_in_flight_that_could_overwrite_it() {
    let mut rig = OutboxRig::new();
    rig.push(1, refresh(1));
    let slow = rig.calls().remove(0);
    rig.push(1, receipt());
    assert_eq!(writes(&rig.calls()), []);

    rig.succeed(&slow);

    assert_eq!(writes(&rig.flush()), [receipt()]);
}

#[test]
fn a_placeholder_whose_refresh_may_still_land_is_replaced_and_not_edited() {
    let mut rig = OutboxRig::new();
    rig.push(1, refresh(1));
    let lost = rig.calls().remove(0);
    rig.finish_attempt(&lost, Err(ApiError::Uncertain("no reply".into())));
    rig.push(1, receipt());

    let calls = Vec::from_iter(rig.flush().into_iter().map(|attempt| attempt.call));

    assert!(matches!(calls[..], [OutboxCall::Delete(POSTED_AT), OutboxCall::Post]), "{calls:?}");
}

#[test]
fn a_429_holds_its_channel_for_as_long_as_slack_says_and_keeps_the_order() {
    let mut rig = OutboxRig::new();
    rig.push(1, answer(2));
    rig.push(1, answer(3));
    let refused = rig.calls().remove(0);
    rig.finish_attempt(
        &refused,
        Err(ApiError::Retry { reason: "ratelimited".into(), after: Some(Duration::from_secs(20)) }),
    );
    rig.push(2, answer(4));

    rig.wait(19);
    assert_eq!(writes(&rig.flush()), [answer(4)]);
    rig.wait(1);
    assert_eq!(writes(&rig.flush()), [answer(2), answer(3)]);
}

#[test]
fn reactions_that_find_no_room_are_dropped() {
    let mut rig = OutboxRig::new();
    (0..40).for_each(|number| {
        rig.push(number, Write::AddReaction { message: Ts(number), reaction: StatusReaction::Waiting })
    });
    assert_eq!(rig.flush().len(), 25);

    rig.wait(61);

    assert_eq!((rig.flush().len(), rig.scheduler.pending()), (0, 0));
}

#[test]
fn a_receipt_does_not_sit_out_the_back_off_of_a_refresh() {
    for comes_in_flight in [false, true] {
        let mut rig = OutboxRig::new();
        rig.push(1, refresh(1));
        for number in 1..=6 {
            rig.wait(60);
            let attempt = rig.calls().remove(0);
            if comes_in_flight && number == 6 {
                rig.push(1, receipt());
            }
            rig.finish_attempt(&attempt, Err(unavailable()));
        }
        if !comes_in_flight {
            rig.push(1, receipt());
        }
        assert_eq!(writes(&rig.flush()), [receipt()]);
    }
}

#[test]
fn an_outage_does_not_use_up_the_attempts_for_an_unknown_refusal() {
    let mut rig = OutboxRig::new();
    rig.push(1, answer(2));
    let unknown = || ApiError::Other("some_new_error".into());
    for failure in [unavailable(), unavailable(), unknown(), unknown()] {
        let attempt = rig.calls().remove(0);
        rig.finish_attempt(&attempt, Err(failure));
        rig.wait(60);
    }
    assert_eq!(writes(&rig.flush()), [answer(2)]);
}

#[test]
fn a_refresh_from_two_crashes_ago_cannot_overwrite_the_receipt() {
    let mut rig = OutboxRig::new();
    rig.push(1, refresh(1));
    assert_eq!(writes(&rig.calls()), [refresh(1)]);
    rig.crash();
    rig.wait(3);
    assert_eq!(writes(&rig.flush()), [refresh(1)]);
    rig.crash();
    rig.push(1, receipt());

    let calls = Vec::from_iter(rig.flush().into_iter().map(|attempt| attempt.call));

    assert!(matches!(calls[..], [OutboxCall::Delete(POSTED_AT), OutboxCall::Post]), "{calls:?}");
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

#[test]
fn a_receipt_waits_for_no_card_that_its_stop_closed_and_unseen_ones_are_never_posted() {
    let mut rig = OutboxRig::new();
    (10..100).for_each(|post| rig.push(1, card(post, None)));
    let mut shown = 0;
    while shown < 60 {
        rig.wait(6);
        shown += rig.flush().len();
    }
    (10..100).for_each(|post| rig.push(1, card(post, Some(CardOutcome::Stopped))));
    let mut calls = rig.flush();

    rig.push(1, receipt());
    assert_eq!(writes(&rig.flush()), [receipt()]);

    // Another thread's placeholder moves meanwhile.
    rig.push(2, refresh(1));
    calls.extend(rig.flush());
    rig.wait(3);
    calls.extend(rig.flush());
    rig.wait(3);
    assert_eq!(writes(&rig.flush()), [refresh(1)]);
    for _ in 0..60 {
        rig.wait(3);
        calls.extend(rig.flush());
    }
    assert!(calls.iter().all(|attempt| matches!(attempt.call, OutboxCall::Update(_))));
    assert_eq!((calls.len(), rig.scheduler.pending()), (60, 0));
}

#[test]
fn only_files_wait_for_an_upload() {
    let mut rig = OutboxRig::new();
    for write in [upload(2), upload(3), answer(4)] {
        rig.push(1, write);
    }
    let calls = rig.calls();
    assert_eq!(writes(&calls), [upload(2), answer(4)]);

    // Nor does a rate limit on uploads hold back a post.
    let after = Some(Duration::from_mins(1));
    rig.finish_attempt(&calls[0], Err(ApiError::Retry { reason: "ratelimited".into(), after }));
    rig.succeed(&calls[1]);
    rig.push(1, answer(5));
    assert_eq!(writes(&rig.calls()), [answer(5)]);
}

#[test]
fn the_refresh_of_a_new_thread_does_not_overtake_those_that_wait() {
    let mut rig = OutboxRig::new();
    rig.push(1, refresh(1));
    rig.flush();
    rig.push(1, refresh(2));
    rig.wait(1);
    rig.push(2, refresh(3));
    assert_eq!(writes(&rig.flush()), []);
    rig.wait(2);
    assert_eq!(writes(&rig.flush()), [refresh(2)]);
}

#[test]
fn a_receipt_with_no_placeholder_waits_for_the_answer_before_it_but_not_for_files() {
    let mut rig = OutboxRig::new();
    let receipt =
        Write::Show { post: PostId(5), notice: Notice::Stopped(Receipt::new(StopCause::OrderedBy(Actor::System))) };
    for write in [answer(2), upload(3), upload(4), receipt.clone()] {
        rig.push(1, write);
    }
    let first = rig.calls();
    assert_eq!(writes(&first), [answer(2)]);
    rig.succeed(&first[0]);
    assert_eq!(writes(&rig.calls()), [receipt, upload(3)]);
}

#[test]
fn slow_uploads_leave_room_for_other_calls() {
    let mut rig = OutboxRig::new();
    (0..20).for_each(|number| rig.push(number, upload(2)));
    assert_eq!(rig.calls().len(), 8);
    rig.push(30, answer(2));
    assert_eq!(writes(&rig.calls()), [answer(2)]);
}

#[test]
fn a_thread_with_many_posts_takes_turns_with_the_others_of_its_channel() {
    let mut rig = OutboxRig::new();
    (2..30).for_each(|post| rig.push(1, answer(post)));
    rig.flush();
    rig.wait(1);
    rig.push(11, answer(99));
    rig.calls();
    rig.wait(5);
    assert!(writes(&rig.flush()).contains(&answer(99)));
}

#[test]
fn only_reactions_that_were_added_are_removed_also_after_a_restart() {
    for restarts in [false, true] {
        let mut rig = OutboxRig::new();
        (0..40).for_each(|ts| rig.push(1, Write::AddReaction { message: Ts(ts), reaction: StatusReaction::Waiting }));
        assert_eq!(rig.flush().len(), 25);
        if restarts {
            rig.crash();
        }
        (0..40)
            .for_each(|ts| rig.push(1, Write::RemoveReaction { message: Ts(ts), reaction: StatusReaction::Waiting }));

        let mut removed = Vec::new();
        for _ in 0..4 {
            removed.extend(writes(&rig.flush()));
            rig.wait(61);
        }

        assert_eq!(
            removed,
            Vec::from_iter(
                (0..25).map(|ts| Write::RemoveReaction { message: Ts(ts), reaction: StatusReaction::Waiting })
            )
        );
        assert_eq!(rig.database.place_of(&thread(1), &removed[0]).unwrap(), None);
    }
}

#[test]
fn a_reaction_is_removed_if_its_call_had_no_reply_and_not_if_it_was_refused() {
    for (failure, removals) in
        [(ApiError::Uncertain("no reply".into()), 1), (ApiError::Other("too_many_emoji".into()), 0)]
    {
        let mut rig = OutboxRig::new();
        rig.push(1, Write::AddReaction { message: Ts(5), reaction: StatusReaction::Waiting });
        let attempt = rig.calls().remove(0);
        rig.finish_attempt(&attempt, Err(failure));
        rig.wait(60);
        assert_eq!(rig.flush().len(), 0);
        rig.push(1, Write::RemoveReaction { message: Ts(5), reaction: StatusReaction::Waiting });
        assert_eq!(rig.flush().len(), removals);
    }
}

#[test]
fn plain_text_is_tried_after_any_refusal_and_a_parked_row_keeps_its_usual_form() {
    for code in ["invalid_blocks", "some_new_error", "restricted_action", "message_limit_exceeded", "block_mismatch"] {
        let mut rig = OutboxRig::new();
        rig.push(1, answer(2));

        let calls = rig.refuse_all(&ApiError::from_code(code, None, None));

        assert!(
            calls
                .iter()
                .any(|attempt| matches!(attempt.call, OutboxCall::Post) && attempt.row.form.plain_from == Some(0)),
            "{code}"
        );
        assert_eq!(rig.database.parked().unwrap()[0].reason, code);
        assert_eq!(rig.database.outbox().unwrap()[0].form.plain_from, None);
    }
}

#[test]
fn an_answered_card_that_takes_no_edit_is_deleted() {
    let mut rig = OutboxRig::new();
    rig.push(1, card(2, None));
    rig.flush();
    rig.push(1, card(2, Some(CardOutcome::Expired(Duration::ZERO))));
    let calls = rig.refuse_all(&ApiError::Content("msg_too_long".into()));
    let calls = Vec::from_iter(calls.into_iter().map(|attempt| attempt.call));
    assert!(
        matches!(
            calls[..],
            [
                OutboxCall::Update(_),
                OutboxCall::Update(_),
                OutboxCall::Delete(POSTED_AT),
                OutboxCall::Post,
                OutboxCall::Report(_)
            ]
        ),
        "{calls:?}"
    );
}

#[test]
fn files_that_slack_refuses_together_are_reported_once() {
    let mut rig = OutboxRig::new();
    (2..7).for_each(|post| rig.push(1, upload(post)));
    let calls = rig.refuse_all(&ApiError::Operator("missing_scope".into()));
    let reports = calls
        .iter()
        .filter_map(|attempt| if let OutboxCall::Report(files) = &attempt.call { Some(files.len()) } else { None });
    assert_eq!(Vec::from_iter(reports), [5]);
    assert_eq!(rig.database.parked().unwrap().len(), 5);
}

#[test]
fn a_host_for_files_that_never_answers_counts_as_a_refusal() {
    let mut rig = OutboxRig::new();
    rig.push(1, upload(2));
    let calls = rig.refuse_all(&ApiError::Retry { reason: "upload_failed (could not connect)".into(), after: None });
    assert!(matches!(&calls[8..], [Attempt { call: OutboxCall::Report(_), .. }]), "{calls:?}");
}

#[test]
fn a_row_that_cannot_be_rendered_goes_as_a_plain_file_or_else_is_parked_and_reported() {
    let mut rig = OutboxRig::new();
    rig.push(1, answer(2));
    rig.push(1, answer(3));
    let mut fail_to_render = |raw_from| {
        let attempt = rig.calls().remove(0);
        assert_eq!(attempt.row.form.raw_from, raw_from);
        rig.scheduler.finish_attempt(&attempt, Ok(CallOutcome::Unrenderable("a bug".into())), &mut rig.rates, rig.now)
    };
    assert_eq!(fail_to_render(None), Some(Incident::Unformatted("a bug".into())));
    assert_eq!(fail_to_render(Some(0)), Some(Incident::Parked("a bug".into())));

    let calls = rig.flush();

    assert!(calls.iter().any(|attempt| matches!(attempt.call, OutboxCall::Report(_))));
    assert!(writes(&calls).contains(&answer(3)));
}

#[test]
fn a_notice_that_grows_with_each_refusal_is_edited_no_faster_than_a_placeholder() {
    let mut rig = OutboxRig::new();
    let notice = |count| Write::Show {
        post: PostId(2),
        notice: Notice::MessagesNotTaken { limit: 1, count, first: Ts(1), last: Ts(2) },
    };
    let mut calls = Vec::new();
    for count in 1..=100 {
        rig.push(1, notice(count));
        calls.extend(rig.flush());
    }
    rig.wait(3);
    calls.extend(rig.flush());
    assert_eq!(writes(&calls), [1, 2, 100].map(notice));
}

#[test]
fn a_freeze_during_a_call_is_not_waited_out_a_second_time() {
    let mut rig = OutboxRig::new();
    rig.push(1, answer(2));
    let post = rig.calls().remove(0);
    rig.now = rig.now + Duration::from_hours(1);
    rig.finish_attempt(&post, Err(ApiError::Uncertain("no reply".into())));
    rig.now = rig.now + Duration::from_secs(16);
    assert!(matches!(rig.calls()[..], [Attempt { call: OutboxCall::Find, .. }]));
}

#[test]
fn a_file_that_cannot_be_rendered_is_reported_by_its_name() {
    let mut rig = OutboxRig::new();
    rig.push(1, upload(2));
    let attempt = rig.calls().remove(0);
    rig.scheduler.finish_attempt(&attempt, Ok(CallOutcome::Unrenderable("a bug".into())), &mut rig.rates, rig.now);

    let calls = rig.flush();

    let expected = [Undelivered::UnrenderableFile { name: "2.txt".into(), cause: "a bug".into() }];
    assert!(calls.iter().any(|attempt| matches!(&attempt.call, OutboxCall::Report(lost) if *lost == expected)));
}
