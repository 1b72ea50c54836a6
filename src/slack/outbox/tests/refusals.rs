//! What becomes of a row that Slack refuses, or that can't be rendered.

use super::*;

#[test]
fn plain_text_is_tried_after_any_refusal_and_a_parked_row_keeps_its_usual_form() {
    for code in ["invalid_blocks", "some_new_error", "restricted_action", "message_limit_exceeded", "block_mismatch"] {
        let mut rig = OutboxRig::new();
        rig.push(1, answer(2));

        let calls = rig.refuse_all(&ApiError::from_code(code, None, None));

        assert!(
            calls
                .iter()
                .any(|attempt| matches!(attempt.call, OutboxCall::Post) && attempt.row.fallbacks.plain_from == Some(0)),
            "{code}"
        );
        assert_eq!(rig.database.parked().unwrap()[0].reason, code);
        assert_eq!(rig.database.outbox().unwrap()[0].fallbacks.plain_from, None);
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
        assert_eq!(attempt.row.fallbacks.raw_from, raw_from);
        rig.planner.finish_attempt(&attempt, Ok(CallOutcome::Unrenderable("a bug".into())), &mut rig.rates, rig.now)
    };
    assert_eq!(fail_to_render(None), Some(Incident::Unformatted("a bug".into())));
    assert_eq!(fail_to_render(Some(0)), Some(Incident::Parked("a bug".into())));

    let calls = rig.flush();

    assert!(calls.iter().any(|attempt| matches!(attempt.call, OutboxCall::Report(_))));
    assert!(writes(&calls).contains(&answer(3)));
}

#[test]
fn a_file_that_cannot_be_rendered_is_reported_by_its_name() {
    let mut rig = OutboxRig::new();
    rig.push(1, upload(2));
    let attempt = rig.calls().remove(0);
    rig.planner.finish_attempt(&attempt, Ok(CallOutcome::Unrenderable("a bug".into())), &mut rig.rates, rig.now);

    let calls = rig.flush();

    let expected = [Undelivered::UnrenderableFile { name: "2.txt".into(), cause: "a bug".into() }];
    assert!(calls.iter().any(|attempt| matches!(&attempt.call, OutboxCall::Report(lost) if *lost == expected)));
}
