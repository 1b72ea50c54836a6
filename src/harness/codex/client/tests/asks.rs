use super::*;
use crate::conversation::agent::{Ask, AskSubject, Question, Reply};

const COMMAND: &str = "item/commandExecution/requestApproval";

fn request(rig: &mut CodexRig, method: &str, mut params: Value) -> Option<Ask> {
    for (key, default) in [("threadId", MAIN), ("turnId", "t1"), ("itemId", "i1")] {
        params.as_object_mut().unwrap().entry(key).or_insert(json!(default));
    }
    rig.receive(json!({"id": 0, "method": method, "params": params}));
    rig.events.pop_if(|event| matches!(event, Event::Asked(_))).map(|event| match event {
        Event::Asked(ask) => ask,
        _ => unreachable!(),
    })
}

fn replies(rig: &CodexRig) -> Vec<&Value> {
    rig.sent.iter().filter_map(|frame| frame.get("result").or(frame.get("error"))).collect()
}

#[test]
fn a_request_names_its_helper_and_all_that_it_would_grant_and_is_answered_once() {
    let mut rig = CodexRig::running();
    rig.spawn(MAIN, "reviewer");
    let params = json!({"threadId": "reviewer", "turnId": "run", "command": "rm x", "reason": "May I?", "cwd": "/etc"});
    let ask = request(&mut rig, COMMAND, params.clone()).unwrap();
    let reason = "May I?\nIf allowed, it may run outside the sandbox.\nIt runs in /etc.";
    assert_eq!((ask.helper.as_deref(), ask.reason.as_deref()), (Some("reviewer"), Some(reason)));
    assert_eq!(ask.subject, AskSubject::Command("rm x".into()));
    assert_eq!(request(&mut rig, COMMAND, params), None);
    rig.feed(MachineInput::Reply(ask.id.clone(), Reply::AllowForThread));
    rig.feed(MachineInput::Reply(ask.id, Reply::Deny));
    assert_eq!(replies(&rig), [&json!({"decision": "acceptForSession"})]);
}

#[test]
fn an_allow_after_a_stop_a_withdrawal_or_the_turns_end_runs_nothing() {
    let closers: [fn(&mut CodexRig); 3] = [
        |rig| rig.stop_run(&[]),
        |rig| rig.notify("serverRequest/resolved", MAIN, json!({"requestId": 0})),
        |rig| rig.end(MAIN, "t1", "failed"),
    ];
    for close in closers {
        let mut rig = CodexRig::running();
        let ask = request(&mut rig, COMMAND, json!({"command": "rm x"})).unwrap();
        close(&mut rig);
        assert!(rig.events.contains(&Event::AskClosed(ask.id.clone())));
        rig.feed(MachineInput::Reply(ask.id, Reply::Allow));
        assert!(!replies(&rig).contains(&&json!({"decision": "accept"})));
    }
}

#[test]
fn each_answer_goes_to_its_question() {
    let mut rig = CodexRig::running();
    let questions =
        json!([{"id": "a", "question": "Colour?", "options": [{"label": "Red"}]}, {"id": "b", "question": "Why?"}]);
    let ask = request(&mut rig, "item/tool/requestUserInput", json!({"questions": questions})).unwrap();
    let colour = Question { text: "Colour?".into(), options: vec!["Red".into()] };
    assert_eq!(ask.subject, AskSubject::Questions(vec![colour, Question { text: "Why?".into(), options: Vec::new() }]));
    rig.feed(MachineInput::Reply(ask.id, Reply::Answers(vec!["Red".into(), "Warmth".into()])));
    assert_eq!(replies(&rig), [&json!({"answers": {"a": {"answers": ["Red"]}, "b": {"answers": ["Warmth"]}}})]);
}

#[test]
fn what_cannot_be_shown_or_answered_is_declined_with_a_warning() {
    for (method, params) in [
        ("item/novelty", json!({})),
        ("item/fileChange/requestApproval", json!({})),
        ("item/tool/requestUserInput", json!({"questions": [{"id": "a", "question": "Key?", "isSecret": true}]})),
        ("mcpServer/elicitation/request", json!({"requestedSchema": {"properties": {"name": {}}}})),
    ] {
        let mut rig = CodexRig::running();
        assert_eq!(request(&mut rig, method, params), None);
        assert!(
            matches!(&rig.events[..], [Event::Warning(text)] if text.contains(method) || text.contains("MCP")),
            "{method}"
        );
        assert_eq!(replies(&rig).len(), 1);
    }
}

#[test]
fn a_request_to_run_an_mcp_tool_names_the_tool() {
    let mut rig = CodexRig::running();
    let params = json!({
        "threadId": MAIN, "serverName": "tickets", "_meta": {"tool_name": "close", "tool_params": {}},
        "message": "Allow the tickets MCP server to run tool \"close\"?", "requestedSchema": {"properties": {}},
    });
    rig.receive(json!({"id": 0, "method": "mcpServer/elicitation/request", "params": params}));
    let subject = rig.last(|event| if let Event::Asked(ask) = event { Some(ask.subject.clone()) } else { None });
    assert_eq!(subject, Some(AskSubject::Tool { name: "tickets: close".into(), input: "{}".into() }));
}
