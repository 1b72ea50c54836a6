use super::*;
use crate::harness::machine::testing::{finished, unfinished};

fn is_unconfirmed(event: &Event) -> bool {
    matches!(event, Event::Refused(id, words) if id.as_str() == "p2" && words.contains("unconfirmed"))
}

/// Turn `t1` has answered and ended, with no echo of `p2`.
fn unechoed(status: &str) -> CodexRig {
    let mut rig = CodexRig::running();
    rig.prompt_into("p2", "t1");
    if status == "completed" {
        rig.say("t1", "Done.");
    }
    rig.end(MAIN, "t1", status);
    assert_eq!(rig.outcomes(), []);
    rig
}

#[test]
fn echoes_are_matched_by_id_and_never_by_position() {
    let mut rig = CodexRig::running();
    rig.prompt_into("p2", "t1");
    rig.prompt_into("p3", "t1");
    for id in [Value::Null, json!("p1"), json!("p3"), json!("p3")] {
        rig.echo("t1", id);
    }
    assert_eq!(rig.outcomes(), [Event::Received("p3".into())]);
}

#[test]
fn a_late_reply_revives_no_finished_turn() {
    let mut rig = CodexRig::ready();
    rig.prompt("p1", "Hello");
    rig.echo("t1", json!("p1"));
    rig.say("t1", "Done.");
    rig.end(MAIN, "t1", "completed");
    assert_eq!(rig.outcomes(), [Event::RunStarted("t1".into()), Event::Received("p1".into()), answered("t1", "Done.")]);
    rig.answer("turn/start", json!({"turn": {"id": "t1", "status": "inProgress"}}));
    rig.start(MAIN, "t1");
    rig.end(MAIN, "t1", "completed");
    assert_eq!(rig.outcomes(), []);
}

#[test]
fn an_echo_just_after_the_turns_end_still_shares_its_outcome() {
    let mut rig = unechoed("completed");
    rig.wait_ms(2000);
    rig.echo("t1", json!("p2"));
    assert_eq!(rig.outcomes(), [Event::Received("p2".into()), answered("t1", "Done.")]);
}

#[test]
fn history_stands_in_for_a_lost_echo() {
    let mut rig = unechoed("interrupted");
    rig.answer(HISTORY, json!({"data": [past_turn("t1", "interrupted", &[Some("p1"), Some("p2")])]}));
    assert_eq!(rig.outcomes(), [Event::Received("p2".into()), interrupted("t1")]);
}

#[test]
fn an_interrupt_drops_a_prompt_that_was_not_yet_echoed() {
    let mut rig = unechoed("interrupted");
    rig.answer(HISTORY, json!({"data": [past_turn("t1", "interrupted", &[Some("p1")])]}));
    assert_eq!(rig.outcomes(), [Event::Dropped("p2".into()), interrupted("t1")]);
}

#[test]
fn an_echo_with_no_id_leaves_delivery_unconfirmed() {
    let mut rig = CodexRig::running();
    rig.prompt_into("p2", "t1");
    rig.echo("t1", Value::Null);
    rig.end(MAIN, "t1", "interrupted");
    rig.answer(HISTORY, json!({"data": [past_turn("t1", "interrupted", &[Some("p1"), None])]}));
    rig.wait_ms(2500);
    let outcomes = rig.outcomes();
    assert!(is_unconfirmed(&outcomes[0]) && outcomes[1..] == [interrupted("t1")], "{outcomes:?}");
}

#[test]
fn history_without_the_turn_proves_nothing() {
    let mut rig = unechoed("completed");
    rig.answer(HISTORY, json!({"data": []}));
    rig.wait_ms(2500);
    assert!(is_unconfirmed(&rig.outcomes()[0]));
}

#[test]
fn a_prompt_that_missed_its_turn_is_dropped_unless_the_next_turn_takes_it() {
    for next_turn in [false, true] {
        let mut rig = unechoed("completed");
        rig.answer(HISTORY, json!({"data": [past_turn("t1", "completed", &[Some("p1")])]}));
        assert_eq!(rig.outcomes(), [answered("t1", "Done.")]);
        if next_turn {
            rig.start(MAIN, "t2");
            rig.wait_ms(9000);
            rig.echo("t2", json!("p2"));
            assert_eq!(rig.outcomes(), [Event::RunStarted("t2".into()), Event::Received("p2".into())]);
        } else {
            rig.wait_ms(2500);
            assert_eq!(rig.outcomes(), [Event::Dropped("p2".into())]);
        }
    }
}

#[test]
fn a_prompt_that_races_the_turns_end_gets_a_turn_of_its_own() {
    let mut rig = CodexRig::running();
    rig.prompt("p2", "Hello");
    rig.end(MAIN, "t1", "completed");
    assert_eq!(rig.outcomes(), [Event::RunEnded("t1".into(), RunEnd::Silent)]);
    rig.answer("turn/start", json!({"turn": {"id": "t2"}}));
    rig.start(MAIN, "t2");
    rig.echo("t2", json!("p2"));
    assert_eq!(rig.outcomes(), [Event::RunStarted("t2".into()), Event::Received("p2".into())]);
}

#[test]
fn a_follow_up_that_is_never_acknowledged_is_not_called_safe_to_repeat() {
    let mut rig = CodexRig::running();
    rig.prompt("p2", "Hello");
    rig.wait_ms(30_000);
    rig.end(MAIN, "t1", "interrupted");
    rig.answer(HISTORY, json!({"data": [past_turn("t1", "interrupted", &[Some("p1")])]}));
    rig.wait_ms(2500);
    assert!(is_unconfirmed(&rig.outcomes()[0]));
}

#[test]
fn a_refused_prompt_is_quoted() {
    let mut rig = CodexRig::ready();
    rig.prompt("p1", "Hello");
    rig.refuse("turn/start", "Input is too long");
    assert_eq!(rig.outcomes(), [Event::Refused("p1".into(), "Input is too long".into())]);
}

#[test]
fn a_thread_that_goes_idle_without_a_word_ends_its_run() {
    let mut rig = CodexRig::running();
    rig.say("t1", "Done.");
    rig.notify("thread/status/changed", MAIN, json!({"status": {"type": "idle"}}));
    assert_eq!(rig.events.last(), Some(&Event::Idle(RunEnd::Answered("Done.".into()))));
    rig.notify("thread/status/changed", MAIN, json!({"status": {"type": "active"}}));
    rig.wait_ms(60_000);
    assert_eq!(rig.events.last(), Some(&Event::Busy));
    rig.notify("thread/status/changed", MAIN, json!({"status": {"type": "systemError"}}));
    rig.notify("error", MAIN, json!({"turnId": "t1", "willRetry": false, "error": {"message": "Cut off"}}));
    rig.wait_ms(3000);
    let failed = Event::RunEnded("t1".into(), RunEnd::Failed("Cut off".into()));
    assert_eq!(rig.outcomes(), [Event::Passage(finished("Done.")), failed]);
}

#[test]
fn narration_with_no_phase_is_not_an_answer() {
    let mut rig = CodexRig::running();
    for text in ["Let me look.", "Found it."] {
        rig.notify("item/completed", MAIN, json!({"turnId": "t1", "item": {"type": "agentMessage", "text": text}}));
    }
    rig.end(MAIN, "t1", "completed");
    assert_eq!(rig.outcomes(), [Event::Passage(unfinished("Let me look.")), answered("t1", "Found it.")]);
}

#[test]
fn an_answer_that_was_finished_survives_an_interrupt() {
    let mut rig = CodexRig::running();
    rig.say("t1", "Done.");
    rig.end(MAIN, "t1", "interrupted");
    assert_eq!(rig.outcomes(), [Event::Passage(finished("Done.")), interrupted("t1")]);
}

#[test]
fn only_the_runs_own_work_is_progress() {
    let mut rig = CodexRig::running();
    rig.notify("item/commandExecution/outputDelta", MAIN, json!({"turnId": "earlier"}));
    rig.notify("thread/readState/changed", MAIN, json!({}));
    rig.notify("item/agentMessage/delta", MAIN, json!({"turnId": "t1", "delta": "a"}));
    let plan = json!([{"step": "Read", "status": "completed"}, {"step": "Fix", "status": "inProgress"}]);
    rig.notify("turn/plan/updated", MAIN, json!({"turnId": "t1", "plan": plan}));
    assert_eq!(rig.events, [Event::Progress, crate::harness::machine::testing::half_done_checklist()]);
}

#[test]
fn a_message_with_no_phase_is_finished_if_a_hook_sends_the_model_back() {
    let mut rig = CodexRig::running();
    rig.notify("item/completed", MAIN, json!({"turnId": "t1", "item": {"type": "agentMessage", "text": "It is 42."}}));
    rig.notify("item/started", MAIN, json!({"turnId": "t1", "item": {"type": "hookPrompt", "fragments": []}}));
    rig.end(MAIN, "t1", "completed");
    assert_eq!(rig.outcomes(), [Event::Passage(finished("It is 42.")), Event::RunEnded("t1".into(), RunEnd::Silent)]);
}

#[test]
fn a_generated_image_is_a_picture_and_one_that_was_viewed_is_not() {
    let mut rig = CodexRig::running();
    let generated = json!({"type": "imageGeneration", "savedPath": "/home/a.png", "result": "AAAA"});
    for item in [json!({"type": "imageView", "path": "/workspace/b.png"}), generated] {
        rig.notify("item/completed", MAIN, json!({"turnId": "t1", "item": item}));
    }
    assert_eq!(rig.outcomes(), [Event::Picture("/home/a.png".into())]);
}

#[test]
fn a_rerouted_turn_names_its_model_and_the_next_turn_does_not() {
    let mut rig = CodexRig::running();
    let model = |event: &Event| if let Event::Usage(usage) = event { Some(usage.model.clone()) } else { None };
    rig.notify("model/rerouted", MAIN, json!({"turnId": "t1", "toModel": "spare"}));
    rig.end(MAIN, "t1", "completed");
    assert_eq!(rig.last(model), Some(Some("spare".into())));

    let tokens = json!({"total": {"totalTokens": 9}, "last": {"totalTokens": 9}});
    rig.notify("turn/started", MAIN, json!({"turn": {"id": "t2"}}));
    rig.notify("thread/tokenUsage/updated", MAIN, json!({"turnId": "t2", "tokenUsage": tokens}));
    assert_eq!(rig.last(model), Some(None));
}

#[test]
fn a_lost_race_for_the_sign_in_may_be_tried_again_only_if_nothing_was_done() {
    const ERROR: &str = "Your refresh token was already used. Please sign in again.";
    for has_worked in [false, true] {
        let mut rig = CodexRig::running();
        if has_worked {
            let item = json!({"type": "commandExecution", "id": "c", "command": "make"});
            rig.notify("item/started", MAIN, json!({"turnId": "t1", "item": item}));
        }
        let turn = json!({"id": "t1", "status": "failed", "items": [], "error": {"message": ERROR}});
        rig.notify("turn/completed", MAIN, json!({"turn": turn}));
        let expected = if has_worked { RunEnd::Failed(ERROR.into()) } else { RunEnd::FailedToBegin(ERROR.into()) };
        assert!(rig.events.contains(&Event::RunEnded("t1".into(), expected)), "{:?}", rig.events);
    }
}
