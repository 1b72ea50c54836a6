//! What the plan sends first, on virtual time.

use std::time::Duration;

use super::plan::{Call, Flight, Landing, News, Placed, Plan};
use crate::conversation::agent::AskSubject;
use crate::conversation::notice::{Card, CardOutcome, Notice, Receipt, TurnActivity, TurnProgress};
use crate::conversation::{FileContent, OutgoingFile, PostId, SavedState, StatusReaction, ThreadId, Time, Ts, Write};
use crate::slack::api::Failure;
use crate::slack::rates::Rates;
use crate::store::{Change, Database, Durability, ThreadChange};

const PLACEHOLDER: PostId = PostId(1);
const STANDING: Ts = Ts(7);

struct Bench {
    plan: Plan,
    rates: Rates,
    now: Time,
    database: Database,
}

fn thread(number: i64) -> ThreadId {
    ThreadId { channel: format!("C{}", number % 10).into(), root: Ts(number) }
}

fn refresh(minutes: u64) -> Write {
    Write::Show(
        PLACEHOLDER,
        Notice::Placeholder(TurnProgress { minutes, doing: TurnActivity::Working(None), narration: None }),
    )
}

fn answer(post: u32) -> Write {
    Write::Show(PostId(post), Notice::Answer("Done.".into(), None))
}

fn receipt() -> Write {
    Write::Show(PLACEHOLDER, Notice::Stopped(Receipt::default()))
}

fn unavailable() -> Failure {
    Failure::Retry { reason: "service_unavailable".into(), after: None }
}

fn writes(flights: &[Flight]) -> Vec<Write> {
    flights.iter().map(|flight| Write::clone(&flight.row.write)).collect()
}

impl Bench {
    fn new() -> Self {
        Self {
            plan: Plan::default(),
            rates: Rates::default(),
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
        self.plan.push(row, posted, false, self.now);
    }

    fn place_of(&self, thread: &ThreadId, write: &Write) -> Option<Ts> {
        if write.post() == Some(PLACEHOLDER) { Some(STANDING) } else { self.database.place_of(thread, write).unwrap() }
    }

    /// The calls to Slack that begin now. Commits succeed at once.
    fn calls(&mut self) -> Vec<Flight> {
        let mut calls = Vec::new();
        while let flights = self.plan.due(&mut self.rates, self.now).0
            && !flights.is_empty()
        {
            for flight in flights {
                match &flight.call {
                    Call::Save(delivery) => {
                        self.database.commit([Change::Delivery(delivery.clone())].iter()).unwrap();
                        self.land(&flight, Ok(Landing::Done));
                    }
                    _ => calls.push(flight),
                }
            }
        }
        calls
    }

    fn land(&mut self, flight: &Flight, outcome: Result<Landing, Failure>) {
        assert_eq!(self.plan.land(flight, outcome, &mut self.rates, self.now), None);
    }

    fn succeed(&mut self, flight: &Flight) {
        let placed = Landing::Placed(Placed { ts: Some(STANDING), in_thread: true, is_last: true });
        self.land(flight, Ok(if matches!(flight.call, Call::Post | Call::Update(_)) { placed } else { Landing::Done }));
    }

    /// Lets every call succeed that the limits allow now, and gives them.
    fn flush(&mut self) -> Vec<Flight> {
        let mut all = Vec::new();
        while let calls = self.calls()
            && !calls.is_empty()
        {
            calls.iter().for_each(|flight| self.succeed(flight));
            all.extend(calls);
        }
        all
    }

    /// Fails every post and edit in this way until nothing more is tried, and gives all the calls.
    fn refuse_all(&mut self, failure: &Failure) -> Vec<Flight> {
        let mut refused = Vec::new();
        while let Some(flight) = self.calls().pop() {
            if !matches!(flight.call, Call::Post | Call::Update(_)) {
                self.succeed(&flight);
            } else {
                self.plan.land(&flight, Err(failure.clone()), &mut self.rates, self.now);
            }
            refused.push(flight);
            self.wait(60);
        }
        refused
    }

    fn crash(&mut self) {
        self.plan = Plan::default();
        for row in self.database.outbox().unwrap() {
            let posted = self.place_of(&row.thread, &row.write);
            self.plan.push(row, posted, true, self.now);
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
        let mut bench = Bench::new();
        (0..200).for_each(|number| bench.push(number, refresh(1)));
        let refreshed = if slack_answers { bench.flush() } else { bench.calls() };
        assert!((1..=25).contains(&refreshed.len()), "{}", refreshed.len());

        bench.wait(1);
        bench.push(198, answer(2));
        bench.push(199, receipt());

        assert_eq!(writes(&bench.calls()), [receipt(), answer(2)]);
    }
}

#[test]
fn refreshes_that_wait_merge_and_every_thread_gets_its_turn() {
    let (mut bench, mut refreshed) = (Bench::new(), Vec::new());
    for minutes in 1..=8 {
        (0..200).for_each(|number| bench.push(number, refresh(minutes)));
        for _ in 0..60 {
            let calls = bench.flush();
            assert!(writes(&calls).iter().all(|write| *write == refresh(minutes)));
            refreshed.extend(calls.iter().map(|flight| flight.row.thread.root.0));
            bench.wait(1);
        }
    }
    refreshed[..200].sort_unstable();
    assert_eq!(refreshed[..200], Vec::from_iter(0..200));
}

#[test]
fn with_up_to_16_busy_threads_no_placeholder_stands_still_for_over_30_s() {
    const TICK: Duration = Duration::from_millis(50);
    for (threads, longest_allowed) in [(1, 3), (3, 8), (10, 30), (12, 30), (16, 30)] {
        let mut bench = Bench::new();
        let mut moved = vec![bench.now; threads];
        for tick in 0..6000 {
            // Each thread has a new step every 3 s, and they are out of step with each other.
            for number in (0..threads).filter(|number| (tick + 7 * number) % 60 == 0) {
                bench.push(number as i64, refresh(tick as u64));
            }
            for flight in bench.flush() {
                moved[flight.row.thread.root.0 as usize] = bench.now;
            }
            let longest = bench.now.since(*moved.iter().min().unwrap());
            assert!(
                tick < 200 || longest <= Duration::from_secs(longest_allowed),
                "{longest:?} with {threads} threads"
            );
            bench.now = bench.now + TICK;
        }
        (0..threads.min(15)).for_each(|number| bench.push(number as i64, receipt()));
        assert_eq!(bench.flush().iter().filter(|flight| *flight.row.write == receipt()).count(), threads.min(15));
    }
}

#[test]
fn a_receipt_waits_for_the_refresh_in_flight_that_could_overwrite_it() {
    let mut bench = Bench::new();
    bench.push(1, refresh(1));
    let slow = bench.calls().remove(0);
    bench.push(1, receipt());
    assert_eq!(writes(&bench.calls()), []);

    bench.succeed(&slow);

    assert_eq!(writes(&bench.flush()), [receipt()]);
}

#[test]
fn a_placeholder_whose_refresh_may_still_land_is_replaced_and_not_edited() {
    let mut bench = Bench::new();
    bench.push(1, refresh(1));
    let lost = bench.calls().remove(0);
    bench.land(&lost, Err(Failure::Uncertain("no reply".into())));
    bench.push(1, receipt());

    let calls = Vec::from_iter(bench.flush().into_iter().map(|flight| flight.call));

    assert!(matches!(calls[..], [Call::Delete(STANDING), Call::Post]), "{calls:?}");
}

#[test]
fn a_429_holds_its_channel_for_as_long_as_slack_says_and_keeps_the_order() {
    let mut bench = Bench::new();
    bench.push(1, answer(2));
    bench.push(1, answer(3));
    let refused = bench.calls().remove(0);
    bench.land(&refused, Err(Failure::Retry { reason: "ratelimited".into(), after: Some(Duration::from_secs(20)) }));
    bench.push(2, answer(4));

    bench.wait(19);
    assert_eq!(writes(&bench.flush()), [answer(4)]);
    bench.wait(1);
    assert_eq!(writes(&bench.flush()), [answer(2), answer(3)]);
}

#[test]
fn reactions_that_find_no_room_are_dropped() {
    let mut bench = Bench::new();
    (0..40).for_each(|number| bench.push(number, Write::Mark(Ts(number), StatusReaction::Waiting)));
    assert_eq!(bench.flush().len(), 25);

    bench.wait(61);

    assert_eq!((bench.flush().len(), bench.plan.pending()), (0, 0));
}

#[test]
fn a_receipt_does_not_sit_out_the_back_off_of_a_refresh() {
    for comes_in_flight in [false, true] {
        let mut bench = Bench::new();
        bench.push(1, refresh(1));
        for attempt in 1..=6 {
            bench.wait(60);
            let flight = bench.calls().remove(0);
            if comes_in_flight && attempt == 6 {
                bench.push(1, receipt());
            }
            bench.land(&flight, Err(unavailable()));
        }
        if !comes_in_flight {
            bench.push(1, receipt());
        }
        assert_eq!(writes(&bench.flush()), [receipt()]);
    }
}

#[test]
fn an_outage_does_not_use_up_the_attempts_for_an_unknown_refusal() {
    let mut bench = Bench::new();
    bench.push(1, answer(2));
    let unknown = || Failure::Other("some_new_error".into());
    for failure in [unavailable(), unavailable(), unknown(), unknown()] {
        let flight = bench.calls().remove(0);
        bench.land(&flight, Err(failure));
        bench.wait(60);
    }
    assert_eq!(writes(&bench.flush()), [answer(2)]);
}

#[test]
fn a_refresh_from_two_crashes_ago_cannot_overwrite_the_receipt() {
    let mut bench = Bench::new();
    bench.push(1, refresh(1));
    assert_eq!(writes(&bench.calls()), [refresh(1)]);
    bench.crash();
    bench.wait(3);
    assert_eq!(writes(&bench.flush()), [refresh(1)]);
    bench.crash();
    bench.push(1, receipt());

    let calls = Vec::from_iter(bench.flush().into_iter().map(|flight| flight.call));

    assert!(matches!(calls[..], [Call::Delete(STANDING), Call::Post]), "{calls:?}");
}

fn card(post: u32, closing: Option<CardOutcome>) -> Write {
    let subject = AskSubject::Command("make".into());
    let card = Card { asker: "U1".into(), helper: None, reason: None, subject, files: Vec::new(), answers: Vec::new() };
    Write::Show(PostId(post), Notice::Card(card, closing))
}

fn upload(post: u32) -> Write {
    Write::Upload(PostId(post), OutgoingFile { name: format!("{post}.txt"), content: FileContent::default() })
}

#[test]
fn a_receipt_waits_for_no_card_that_its_stop_closed_and_unseen_ones_are_never_posted() {
    let mut bench = Bench::new();
    (10..100).for_each(|post| bench.push(1, card(post, None)));
    let mut shown = 0;
    while shown < 60 {
        bench.wait(6);
        shown += bench.flush().len();
    }
    (10..100).for_each(|post| bench.push(1, card(post, Some(CardOutcome::Stopped))));
    let mut calls = bench.flush();

    bench.push(1, receipt());
    assert_eq!(writes(&bench.flush()), [receipt()]);

    // Another thread's placeholder moves meanwhile.
    bench.push(2, refresh(1));
    calls.extend(bench.flush());
    bench.wait(3);
    calls.extend(bench.flush());
    bench.wait(3);
    assert_eq!(writes(&bench.flush()), [refresh(1)]);
    for _ in 0..60 {
        bench.wait(3);
        calls.extend(bench.flush());
    }
    assert!(calls.iter().all(|flight| matches!(flight.call, Call::Update(_))));
    assert_eq!((calls.len(), bench.plan.pending()), (60, 0));
}

#[test]
fn only_files_wait_for_an_upload() {
    let mut bench = Bench::new();
    for write in [upload(2), upload(3), answer(4)] {
        bench.push(1, write);
    }
    let calls = bench.calls();
    assert_eq!(writes(&calls), [upload(2), answer(4)]);

    // Nor does a rate limit on uploads hold back a post.
    let after = Some(Duration::from_mins(1));
    bench.land(&calls[0], Err(Failure::Retry { reason: "ratelimited".into(), after }));
    bench.succeed(&calls[1]);
    bench.push(1, answer(5));
    assert_eq!(writes(&bench.calls()), [answer(5)]);
}

#[test]
fn the_refresh_of_a_new_thread_does_not_overtake_those_that_wait() {
    let mut bench = Bench::new();
    bench.push(1, refresh(1));
    bench.flush();
    bench.push(1, refresh(2));
    bench.wait(1);
    bench.push(2, refresh(3));
    assert_eq!(writes(&bench.flush()), []);
    bench.wait(2);
    assert_eq!(writes(&bench.flush()), [refresh(2)]);
}

#[test]
fn a_receipt_with_no_placeholder_waits_for_the_answer_before_it_but_not_for_files() {
    let mut bench = Bench::new();
    let receipt = Write::Show(PostId(5), Notice::Stopped(Receipt::default()));
    for write in [answer(2), upload(3), upload(4), receipt.clone()] {
        bench.push(1, write);
    }
    let first = bench.calls();
    assert_eq!(writes(&first), [answer(2)]);
    bench.succeed(&first[0]);
    assert_eq!(writes(&bench.calls()), [receipt, upload(3)]);
}

#[test]
fn slow_uploads_leave_room_for_other_calls() {
    let mut bench = Bench::new();
    (0..20).for_each(|number| bench.push(number, upload(2)));
    assert_eq!(bench.calls().len(), 8);
    bench.push(30, answer(2));
    assert_eq!(writes(&bench.calls()), [answer(2)]);
}

#[test]
fn a_thread_with_many_posts_takes_turns_with_the_others_of_its_channel() {
    let mut bench = Bench::new();
    (2..30).for_each(|post| bench.push(1, answer(post)));
    bench.flush();
    bench.wait(1);
    bench.push(11, answer(99));
    bench.calls();
    bench.wait(5);
    assert!(writes(&bench.flush()).contains(&answer(99)));
}

#[test]
fn only_reactions_that_were_added_are_removed_also_after_a_restart() {
    for restarts in [false, true] {
        let mut bench = Bench::new();
        (0..40).for_each(|ts| bench.push(1, Write::Mark(Ts(ts), StatusReaction::Waiting)));
        assert_eq!(bench.flush().len(), 25);
        if restarts {
            bench.crash();
        }
        (0..40).for_each(|ts| bench.push(1, Write::Unmark(Ts(ts), StatusReaction::Waiting)));

        let mut removed = Vec::new();
        for _ in 0..4 {
            removed.extend(writes(&bench.flush()));
            bench.wait(61);
        }

        assert_eq!(removed, Vec::from_iter((0..25).map(|ts| Write::Unmark(Ts(ts), StatusReaction::Waiting))));
        assert_eq!(bench.database.place_of(&thread(1), &removed[0]).unwrap(), None);
    }
}

#[test]
fn a_reaction_is_removed_if_its_call_had_no_reply_and_not_if_it_was_refused() {
    for (failure, removals) in
        [(Failure::Uncertain("no reply".into()), 1), (Failure::Other("too_many_emoji".into()), 0)]
    {
        let mut bench = Bench::new();
        bench.push(1, Write::Mark(Ts(5), StatusReaction::Waiting));
        let flight = bench.calls().remove(0);
        bench.land(&flight, Err(failure));
        bench.wait(60);
        assert_eq!(bench.flush().len(), 0);
        bench.push(1, Write::Unmark(Ts(5), StatusReaction::Waiting));
        assert_eq!(bench.flush().len(), removals);
    }
}

#[test]
fn plain_text_is_tried_after_any_refusal_and_a_parked_row_keeps_its_usual_form() {
    for code in ["invalid_blocks", "some_new_error", "restricted_action", "message_limit_exceeded", "block_mismatch"] {
        let mut bench = Bench::new();
        bench.push(1, answer(2));

        let calls = bench.refuse_all(&Failure::from_code(code, None, None));

        assert!(
            calls.iter().any(|flight| matches!(flight.call, Call::Post) && flight.row.form.plain_from == Some(0)),
            "{code}"
        );
        assert_eq!(bench.database.parked().unwrap()[0].reason, code);
        assert_eq!(bench.database.outbox().unwrap()[0].form.plain_from, None);
    }
}

#[test]
fn an_answered_card_that_takes_no_edit_is_deleted() {
    let mut bench = Bench::new();
    bench.push(1, card(2, None));
    bench.flush();
    bench.push(1, card(2, Some(CardOutcome::Expired(Duration::ZERO))));
    let calls = bench.refuse_all(&Failure::Content("msg_too_long".into()));
    let calls = Vec::from_iter(calls.into_iter().map(|flight| flight.call));
    assert!(
        matches!(calls[..], [Call::Update(_), Call::Update(_), Call::Delete(STANDING), Call::Post, Call::Report(_)]),
        "{calls:?}"
    );
}

#[test]
fn files_that_slack_refuses_together_are_reported_once() {
    let mut bench = Bench::new();
    (2..7).for_each(|post| bench.push(1, upload(post)));
    let calls = bench.refuse_all(&Failure::Operator("missing_scope".into()));
    let reports =
        calls.iter().filter_map(|flight| if let Call::Report(files) = &flight.call { Some(files.len()) } else { None });
    assert_eq!(Vec::from_iter(reports), [5]);
    assert_eq!(bench.database.parked().unwrap().len(), 5);
}

#[test]
fn a_host_for_files_that_never_answers_counts_as_a_refusal() {
    let mut bench = Bench::new();
    bench.push(1, upload(2));
    let calls = bench.refuse_all(&Failure::Retry { reason: "upload_failed (could not connect)".into(), after: None });
    assert!(matches!(&calls[8..], [Flight { call: Call::Report(_), .. }]), "{calls:?}");
}

#[test]
fn a_row_that_cannot_be_rendered_goes_as_a_plain_file_or_else_is_parked_and_reported() {
    let mut bench = Bench::new();
    bench.push(1, answer(2));
    bench.push(1, answer(3));
    let mut fail_to_render = |raw_from| {
        let flight = bench.calls().remove(0);
        assert_eq!(flight.row.form.raw_from, raw_from);
        bench.plan.land(&flight, Ok(Landing::Unrenderable("a bug".into())), &mut bench.rates, bench.now)
    };
    assert_eq!(fail_to_render(None), Some(News::Unformatted("a bug".into())));
    assert_eq!(fail_to_render(Some(0)), Some(News::Parked("a bug".into())));

    let calls = bench.flush();

    assert!(calls.iter().any(|flight| matches!(flight.call, Call::Report(_))));
    assert!(writes(&calls).contains(&answer(3)));
}

#[test]
fn a_notice_that_grows_with_each_refusal_is_edited_no_faster_than_a_placeholder() {
    let mut bench = Bench::new();
    let notice =
        |count| Write::Show(PostId(2), Notice::MessagesNotTaken { limit: 1, count, first: Ts(1), last: Ts(2) });
    let mut calls = Vec::new();
    for count in 1..=100 {
        bench.push(1, notice(count));
        calls.extend(bench.flush());
    }
    bench.wait(3);
    calls.extend(bench.flush());
    assert_eq!(writes(&calls), [1, 2, 100].map(notice));
}

#[test]
fn a_freeze_during_a_call_is_not_waited_out_a_second_time() {
    let mut bench = Bench::new();
    bench.push(1, answer(2));
    let post = bench.calls().remove(0);
    bench.now = bench.now + Duration::from_hours(1);
    bench.land(&post, Err(Failure::Uncertain("no reply".into())));
    bench.now = bench.now + Duration::from_secs(16);
    assert!(matches!(bench.calls()[..], [Flight { call: Call::Find, .. }]));
}
