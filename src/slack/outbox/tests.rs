//! What the plan sends first, on virtual time.

use std::time::Duration;

use super::plan::{Call, Flight, Landing, Placed, Plan};
use crate::conversation::notice::{Doing, Notice, Progress, Receipt};
use crate::conversation::{Mark, Saved, Serial, ThreadId, Time, Ts, Write};
use crate::slack::api::Failure;
use crate::slack::rates::Rates;
use crate::store::{Change, Database, Durability, ThreadChange};

const PLACEHOLDER: Serial = Serial(1);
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
    Write::Show(PLACEHOLDER, Notice::Placeholder(Progress { minutes, doing: Doing::Working(None) }))
}

fn answer(post: u32) -> Write {
    Write::Show(Serial(post), Notice::Answer("Done.".into(), None))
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
        let posted = (write.post() == Some(PLACEHOLDER)).then_some(STANDING);
        let change = Change::Thread(Box::new(ThreadChange {
            thread: thread(number),
            saved: Saved::default(),
            caught_up: Ts(0),
            records: Vec::new(),
            writes: vec![write],
            at: self.now,
            durability: Durability::Synced,
        }));
        let row = self.database.commit([change].iter()).unwrap().remove(0).outgoing.remove(0);
        self.plan.push(row, posted, false, self.now);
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

    fn crash(&mut self) {
        self.plan = Plan::default();
        for row in self.database.outbox().unwrap() {
            self.plan.push(row, Some(STANDING), true, self.now);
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
        let calls = bench.flush();
        assert!(writes(&calls).iter().all(|write| *write == refresh(minutes)));
        refreshed.extend(calls.iter().map(|flight| flight.row.thread.root.0));
        bench.wait(61);
    }
    refreshed.sort_unstable();
    assert_eq!(refreshed, Vec::from_iter(0..200));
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
    (0..40).for_each(|number| bench.push(number, Write::Mark(Ts(number), Mark::Waiting)));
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
