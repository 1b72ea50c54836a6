use super::*;

fn says(id: &str, text: &str) -> Value {
    json!({"type": "assistant", "message": {"id": id, "model": "big", "content": [{"type": "text", "text": text}]}})
}

#[test]
fn text_before_a_tool_call_comes_before_the_prompt_that_joins_the_run() {
    let rig = replay("second-message-tool", 0);
    let order = rig.pick(|event| match event {
        Event::Received(_) => Some("received".to_owned()),
        Event::Passage(passage) => Some(passage.text.clone()),
        _ => None,
    });
    assert_eq!(order, ["received", "Running it.", "received", "received"]);
}

#[test]
fn the_blocks_of_one_message_are_one_text_and_a_helpers_text_is_not_among_them() {
    let mut rig = working(Permissions::Ask);
    let mut helpers = says("m2", "I am the helper.");
    helpers["parent_tool_use_id"] = "call".into();
    [says("m1", "One, "), helpers, says("m1", "two.")].into_iter().for_each(|frame| rig.receive(frame));
    rig.receive(json!({"type": "stream_event", "event": {"content_block": {"type": "tool_use"}}}));
    assert_eq!(rig.passages(), [unfinished("One, two.")]);
}

#[test]
fn a_whole_text_outlasts_an_interrupt_and_half_a_sentence_does_not() {
    let mut rig = working(Permissions::Ask);
    let mut half = says("m1", " And th");
    half["aborted"] = true.into();
    [says("m1", "It is 42."), half].into_iter().for_each(|frame| rig.receive(frame));
    rig.abort();
    assert_eq!((rig.passages(), rig.ends()), (vec![finished("It is 42.")], vec![RunEnd::Interrupted]));
}

#[test]
fn after_a_fallback_the_model_that_answered_is_named() {
    let mut rig = working(Permissions::Ask);
    rig.system("init", json!({"model": "missing", "capabilities": ["msg_lifecycle_v1"]}));
    for _ in 0..2 {
        rig.system("model_fallback", json!({"trigger": "model_not_found", "content": "Switched to Big"}));
    }
    rig.receive(says("m1", "Done."));
    rig.receive(json!({"type": "result", "result": "Done."}));
    let told = rig.pick(|event| match event {
        Event::ModelDeclined(cause) => Some(cause.clone()),
        Event::Usage(usage) => usage.model.clone(),
        _ => None,
    });
    assert_eq!(told, ["Claude Code: Switched to Big", "big"]);
}
