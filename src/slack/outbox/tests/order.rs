//! Which of a thread's writes wait for which, and how threads take turns.

use super::*;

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
    assert_eq!((calls.len(), rig.planner.pending()), (60, 0));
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
