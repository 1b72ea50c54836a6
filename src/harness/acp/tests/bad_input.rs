use super::*;

#[test]
fn unknown_updates_are_ignored_and_unknown_requests_refused() {
    let mut rig = working(Permissions::Ask);
    rig.say("Still ");
    rig.update(json!({"sessionUpdate": "weather", "content": {"text": "rain"}}));
    rig.receive(json!({"id": "r", "method": "fs/read_text_file", "params": {}}));
    rig.say("here.");
    rig.finish("a_new_reason");
    assert_eq!(rig.ends(), [answered("Still here.")]);
    assert_eq!(rig.sent.last().unwrap()["error"]["code"], -32601);
}

#[test]
fn a_request_or_a_result_of_another_shape_is_still_acted_on() {
    let mut rig = working(Permissions::Ask);
    rig.receive(json!({"id": 0, "method": "session/request_permission", "params": "?"}));
    assert_eq!(rig.outcomes(), ["cancelled"]);

    rig.say("Done.");
    rig.answer("session/prompt", "result", json!({"stopReason": 7, "usage": "none"}));
    assert_eq!(rig.ends(), [answered("Done.")]);
}

#[test]
fn a_flood_costs_bounded_memory() {
    let mut rig = working(Permissions::Ask);
    for call in 0..MAX_OPEN_CALLS * 2 {
        rig.update(json!({"sessionUpdate": "tool_call", "toolCallId": call.to_string(), "kind": "execute"}));
    }
    (0..MAX_OPEN_ASKS * 2).for_each(|_| rig.ask(command("true")));
    assert_eq!(rig.asks().len(), MAX_OPEN_ASKS);
    rig.stop_everything();
    rig.finish("cancelled");
    rig.finish_jobs();
    assert_eq!(rig.stop_reports()[0].commands as usize, MAX_OPEN_CALLS);

    rig.prompt("second", "Hello");
    rig.events.clear();
    (0..100).for_each(|_| rig.say(&"€".repeat(20_000)));
    assert_eq!(rig.events, [Event::Progress]);
    rig.finish("end_turn");
    assert!(matches!(&rig.ends()[0], RunEnd::Answered(text) if text.len() == ANSWER_LIMIT / 3 * 3));
    assert_eq!(rig.warnings(), ["The answer is cut off at the limit of 4 MiB."]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_frames_in_any_order_keep_the_contract(
        moves in moves(&["acp/opencode-permission", "acp/gemini-permission", "acp/gemini-errors"]),
    ) {
        let mut rig = working(Permissions::Edits);
        let ours = |next| match next {
            testing::Move::Receive(mut frame) => {
                frame.pointer_mut("/params/sessionId").into_iter().for_each(|id| *id = "s".into());
                testing::Move::Receive(frame)
            }
            other => other,
        };
        rig.make(moves.into_iter().map(ours).collect());
    }
}
