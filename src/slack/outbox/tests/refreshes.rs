//! How refreshes share Slack's limit with each other and with what people wait for.

use super::*;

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
