use super::*;

#[test]
fn a_stop_answers_the_open_request_and_a_late_allow_is_not_sent() {
    let rig = replay("gemini-permission", 0, None);
    assert_eq!(rig.asks()[0].subject, AskSubject::Command("touch probe.txt".into()));
    assert_eq!(rig.outcomes(), ["proceed_once", "cancel", "cancelled", "cancelled"]);
    assert!(rig.events.contains(&Event::AskClosed(rig.asks()[2].id.clone())));
    assert_eq!(rig.stop_reports(), [StopReport::default(); 2], "a command that waited for approval never ran");
}

#[test]
fn a_stopped_turn_is_interrupted_whatever_its_stop_reason() {
    let rig = replay("opencode-cancel-ignored", 0, None);
    assert_eq!(rig.ends(), [RunEnd::Interrupted]);
    assert_eq!(rig.stop_reports(), [StopReport { helpers: 1, ..StopReport::default() }]);
    assert_eq!(replay("opencode-cancel-at-start", 0, None).ends()[0], RunEnd::Interrupted);
}

#[test]
fn a_stop_does_not_take_an_mcp_tool_of_codex_acp_for_a_command() {
    for (is_mcp_tool_call, commands) in [(false, 1), (true, 0)] {
        let mut rig = working(Permissions::Ask);
        let meta = json!({"is_mcp_tool_call": is_mcp_tool_call});
        rig.update(json!({"sessionUpdate": "tool_call", "toolCallId": "c", "kind": "execute", "_meta": meta}));
        rig.update(json!({"sessionUpdate": "tool_call_update", "toolCallId": "c", "status": "in_progress"}));
        rig.stop_everything();
        rig.finish("cancelled");
        rig.finish_jobs();
        assert_eq!(rig.stop_reports(), [StopReport { commands, ..StopReport::default() }]);
    }
}

#[test]
fn a_second_prompt_waits_for_the_first_and_a_stop_drops_it() {
    let mut rig = working(Permissions::Ask);
    rig.prompt("second", "Hello");
    rig.prompt("third", "Hello");
    assert_eq!(rig.called("session/prompt").len(), 1);
    rig.say("One.");
    rig.finish("end_turn");
    rig.stop_everything();
    rig.finish("cancelled");
    rig.finish_jobs();
    assert_eq!(rig.called("session/prompt").len(), 2);
    assert!(rig.events.contains(&Event::Dropped("third".into())));
}

#[test]
fn a_stop_is_repeated_and_never_confirmed_while_the_prompt_is_open() {
    let mut rig = working(Permissions::Ask);
    rig.stop_everything();
    rig.wait(Duration::from_millis(2500));
    rig.finish_jobs();
    assert_eq!((rig.called("session/cancel").len(), rig.stop_reports()), (3, vec![]));

    rig.finish("cancelled");
    rig.wait(Duration::from_secs(5));
    rig.feed(MachineInput::LeftoversEnded(StopId(1), None));
    assert_eq!(rig.called("session/cancel").len(), 3);
    assert_eq!(rig.stop_reports(), [StopReport { remains: RemainingTasks::Unknown, ..StopReport::default() }]);
}

#[test]
fn text_outlasts_a_failure_and_a_stop_unless_it_was_still_streaming() {
    let mut rig = working(Permissions::Ask);
    rig.say("Before the failure.");
    rig.answer("session/prompt", "error", json!({"code": 500, "message": "terminated"}));
    for (text, seconds) in [("Before the Stop.", 2), ("In mid-sen", 0)] {
        rig.prompt(text, "Hello");
        rig.say(text);
        rig.wait(Duration::from_secs(seconds));
        rig.stop_everything();
        rig.finish("cancelled");
        rig.finish_jobs();
    }
    assert_eq!(rig.passages(), [unfinished("Before the failure."), unfinished("Before the Stop.")]);
}

#[test]
fn a_message_between_turns_is_posted_unless_a_stop_came_before_it() {
    let mut rig = working(Permissions::Ask);
    rig.say("Started.");
    rig.finish("end_turn");
    rig.say("The build ");
    rig.wait(Duration::from_secs(1));
    rig.say("passed.");
    rig.wait(Duration::from_secs(5));
    rig.stop_everything();
    rig.finish_jobs();
    rig.say("The command was killed.");
    rig.wait(Duration::from_secs(5));

    let said = rig.pick(|event| if let Event::InterimMessage(text) = event { Some(text.clone()) } else { None });
    assert_eq!(said, ["The build passed."]);
    assert_eq!(rig.called("session/cancel").len(), 1);
}
