use super::*;
use crate::conversation::agent::{Ask, AskSubject, Question, Reply};

const COMMAND: &str = "item/commandExecution/requestApproval";

fn request(talk: &mut Talk, method: &str, mut params: Value) -> Option<Ask> {
    for (key, default) in [("threadId", MAIN), ("turnId", "t1"), ("itemId", "i1")] {
        params.as_object_mut().unwrap().entry(key).or_insert(json!(default));
    }
    talk.hear(json!({"id": 0, "method": method, "params": params}));
    talk.events.pop_if(|event| matches!(event, Event::Asked(_))).map(|event| match event {
        Event::Asked(ask) => ask,
        _ => unreachable!(),
    })
}

fn replies(talk: &Talk) -> Vec<&Value> {
    talk.sent.iter().filter_map(|frame| frame.get("result").or(frame.get("error"))).collect()
}

#[test]
fn a_request_names_its_helper_and_all_that_it_would_grant_and_is_answered_once() {
    let mut talk = Talk::running();
    talk.spawn(MAIN, "reviewer");
    let params = json!({"threadId": "reviewer", "turnId": "run", "command": "rm x", "reason": "May I?", "cwd": "/etc"});
    let ask = request(&mut talk, COMMAND, params.clone()).unwrap();
    assert_eq!((ask.helper.as_deref(), ask.reason.as_deref()), (Some("reviewer"), Some("May I?\nIt runs in /etc.")));
    assert_eq!(ask.subject, AskSubject::Command("rm x".into()));
    assert_eq!(request(&mut talk, COMMAND, params), None);
    talk.feed(Input::Reply(ask.id.clone(), Reply::AllowForThread));
    talk.feed(Input::Reply(ask.id, Reply::Deny));
    assert_eq!(replies(&talk), [&json!({"decision": "acceptForSession"})]);
}

#[test]
fn an_allow_after_a_stop_a_withdrawal_or_the_turns_end_runs_nothing() {
    let closers: [fn(&mut Talk); 3] = [
        |talk| talk.stop_run(&[]),
        |talk| talk.notify("serverRequest/resolved", MAIN, json!({"requestId": 0})),
        |talk| talk.end(MAIN, "t1", "failed"),
    ];
    for close in closers {
        let mut talk = Talk::running();
        let ask = request(&mut talk, COMMAND, json!({"command": "rm x"})).unwrap();
        close(&mut talk);
        assert!(talk.events.contains(&Event::AskClosed(ask.id.clone())));
        talk.feed(Input::Reply(ask.id, Reply::Allow));
        assert!(!replies(&talk).contains(&&json!({"decision": "accept"})));
    }
}

#[test]
fn each_answer_goes_to_its_question() {
    let mut talk = Talk::running();
    let questions =
        json!([{"id": "a", "question": "Colour?", "options": [{"label": "Red"}]}, {"id": "b", "question": "Why?"}]);
    let ask = request(&mut talk, "item/tool/requestUserInput", json!({"questions": questions})).unwrap();
    let colour = Question { text: "Colour?".into(), options: vec!["Red".into()] };
    assert_eq!(ask.subject, AskSubject::Questions(vec![colour, Question { text: "Why?".into(), options: Vec::new() }]));
    talk.feed(Input::Reply(ask.id, Reply::Answers(vec!["Red".into(), "Warmth".into()])));
    assert_eq!(replies(&talk), [&json!({"answers": {"a": {"answers": ["Red"]}, "b": {"answers": ["Warmth"]}}})]);
}

#[test]
fn what_cannot_be_shown_or_answered_is_declined_with_a_warning() {
    for (method, params) in [
        ("item/tool/call", json!({})),
        ("item/fileChange/requestApproval", json!({})),
        ("item/tool/requestUserInput", json!({"questions": [{"id": "a", "question": "Key?", "isSecret": true}]})),
        ("mcpServer/elicitation/request", json!({"requestedSchema": {"properties": {"name": {}}}})),
    ] {
        let mut talk = Talk::running();
        assert_eq!(request(&mut talk, method, params), None);
        assert!(matches!(&talk.events[..], [Event::Warning(text)] if text.contains(method)));
        assert_eq!(replies(&talk).len(), 1);
    }
}

#[test]
fn a_request_to_run_an_mcp_tool_names_the_tool() {
    let mut talk = Talk::running();
    let params = json!({
        "threadId": MAIN, "serverName": "tickets", "_meta": {"tool_name": "close", "tool_params": {}},
        "message": "Allow the tickets MCP server to run tool \"close\"?", "requestedSchema": {"properties": {}},
    });
    talk.hear(json!({"id": 0, "method": "mcpServer/elicitation/request", "params": params}));
    let subject = talk.last(|event| if let Event::Asked(ask) = event { Some(ask.subject.clone()) } else { None });
    assert_eq!(subject, Some(AskSubject::Tool { name: "tickets: close".into(), input: "{}".into() }));
}
