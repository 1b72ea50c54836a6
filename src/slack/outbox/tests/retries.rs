//! What follows a call that Slack has put off, or that got no reply.

use super::*;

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
fn slow_posts_count_against_their_channels_limit_from_their_replies() {
    let mut rig = OutboxRig::new();
    (1..=6).for_each(|number| rig.push(number * 10, answer(2)));
    let slow = rig.calls();
    assert_eq!(slow.len(), 5);
    rig.wait(2);
    slow.iter().for_each(|attempt| rig.succeed(attempt));

    rig.wait(4);
    assert!(rig.calls().is_empty());
    rig.wait(1);
    assert_eq!(rig.calls().len(), 1);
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
