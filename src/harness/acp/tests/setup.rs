use super::*;

#[test]
fn the_history_that_a_load_replays_is_not_posted() {
    let rig = replay("gemini-resume", 1, Some("s"));
    assert_eq!(rig.ends(), [answered("History: first | SLEEP")]);
    assert!(!rig.events.iter().any(|event| matches!(event, Event::Step(_) | Event::InterimMessage(_))));
}

#[test]
fn a_signed_out_agent_says_how_to_sign_in() {
    let rig = replay("gemini-no-key", 0, None);
    let Some(AgentExit::Failed(cause)) = rig.exit() else { panic!("{:?}", rig.jobs) };
    assert!(cause.contains("Gemini API key is missing") && cause.contains("Sign in"), "{cause}");
}

#[test]
fn a_session_is_lost_only_if_the_agent_is_otherwise_well() {
    let broken = json!({"code": -32603, "message": "Internal error", "data": {"details": "bad config"}});
    let after_failed_load = |key, body| {
        let mut rig = launch(Some("s"), None, Permissions::Ask);
        rig.answer("initialize", "result", json!({"agentCapabilities": {"loadSession": true}}));
        rig.answer("session/load", "error", broken.clone());
        rig.answer("session/new", key, body);
        rig.exit().cloned()
    };
    assert_eq!(after_failed_load("result", json!({"sessionId": "t"})), Some(AgentExit::SessionLost));
    let cause = "Agent could not open a session: bad config";
    assert_eq!(after_failed_load("error", broken.clone()), Some(AgentExit::Failed(cause.into())));
}

#[test]
fn a_refused_resume_is_tried_as_a_load() {
    let mut rig = launch(Some("s"), None, Permissions::Ask);
    let capabilities = json!({"loadSession": true, "sessionCapabilities": {"resume": {}}});
    rig.answer("initialize", "result", json!({"agentCapabilities": capabilities}));
    rig.answer("session/resume", "error", json!({"code": -32601, "message": "Method not found"}));
    rig.answer("session/load", "result", json!({}));
    assert_eq!(rig.events.last(), Some(&Event::Ready { fates: Vec::new() }));
}

#[test]
fn an_agent_that_cannot_resume_has_lost_the_session() {
    let mut rig = launch(Some("s"), None, Permissions::Ask);
    rig.answer("initialize", "result", json!({"protocolVersion": 1}));
    assert_eq!(rig.exit(), Some(&AgentExit::SessionLost));
}

#[test]
fn a_model_that_the_agent_refuses_is_reported_with_those_that_it_has() {
    let mut rig = launch(None, Some("big"), Permissions::Ask);
    rig.answer("initialize", "result", json!({}));
    let option = json!({"id": "m", "category": "model", "currentValue": "small", "options": [{"value": "small"}]});
    rig.answer("session/new", "result", json!({"sessionId": "s", "configOptions": [option]}));
    rig.answer("session/set_config_option", "error", json!({"code": -32602, "message": "no such model"}));
    let cause = "Agent goes on with small instead of big: no such model\nIts models include small.";
    assert!(rig.events.contains(&Event::ModelDeclined(cause.into())), "{:?}", rig.events);
    assert_eq!(rig.events.last(), Some(&Event::Ready { fates: Vec::new() }));
}

#[test]
fn a_program_is_known_by_its_file_or_package_name() {
    let title = |argument| known_agent(argument).map(|agent| agent.title);
    assert_eq!(title("/opt/bin/opencode"), Some("opencode"));
    assert_eq!(title("@google/gemini-cli@0.72.0"), Some("Gemini CLI"));
    assert_eq!(title("gemini-2.5-pro"), None);
}

#[test]
fn a_model_that_the_agent_accepts_and_does_not_use_is_declined() {
    let mut rig = launch(None, Some("big"), Permissions::Ask);
    let options = json!({"sessionId": "s", "configOptions": [{"id": "model", "currentValue": "small"}]});
    rig.answer("initialize", "result", json!({}));
    rig.answer("session/new", "result", options.clone());
    rig.answer("session/set_config_option", "result", options);
    let cause = "Agent goes on with small instead of big: it did not switch.";
    assert!(rig.events.contains(&Event::ModelDeclined(cause.into())), "{:?}", rig.events);
}

/// An agent that has just resumed its session in the first of these modes.
fn resumed_with_modes(modes: &[&str], permissions: Permissions) -> AcpRig {
    let mut rig = launch(Some("s"), None, permissions);
    let available: Vec<_> = modes.iter().map(|id| json!({"id": id})).collect();
    rig.answer("initialize", "result", json!({"agentCapabilities": {"loadSession": true}}));
    rig.answer("session/load", "result", json!({"modes": {"currentModeId": modes[0], "availableModes": available}}));
    rig
}

#[test]
fn the_mode_is_set_before_the_agent_is_ready_and_again_if_the_agent_leaves_it() {
    let ready = Event::Ready { fates: Vec::new() };
    let mut rig = resumed_with_modes(&["auto", "plan", "default"], Permissions::Ask);
    assert!(!rig.events.contains(&ready));
    rig.answer("session/set_mode", "result", json!({}));
    assert!(rig.events.contains(&ready));

    for mode in ["default", "plan", "auto", "auto"] {
        rig.update(json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}));
    }
    let set: Vec<_> = rig.called("session/set_mode").iter().map(|call| &call["params"]["modeId"]).collect();
    assert_eq!(set, ["default"; 2]);
}

#[test]
fn an_agent_that_refuses_the_mode_gets_no_work_unless_nothing_is_to_ask() {
    let cause = "Agent could not be put in its mode default, which `permissions` calls for: locked";
    for (permissions, exit) in [(Permissions::Edits, Some(AgentExit::Failed(cause.into()))), (Permissions::Full, None)]
    {
        let mut rig = resumed_with_modes(&["auto", "default"], permissions);
        rig.answer("session/set_mode", "error", json!({"code": -32602, "message": "locked"}));
        assert_eq!(rig.exit(), exit.as_ref());
        assert_eq!(rig.events.contains(&Event::Ready { fates: Vec::new() }), exit.is_none());
    }
}

#[test]
fn modes_of_which_none_is_known_to_ask_are_named_in_a_warning() {
    let warning =
        "Agent may write files and run commands without asking: none of its modes (turbo, plan) is known to ask first.";
    assert_eq!(resumed_with_modes(&["turbo", "plan"], Permissions::Ask).warnings(), [warning]);
    assert_eq!(resumed_with_modes(&["turbo", "plan"], Permissions::Full).warnings(), [""; 0]);
}
