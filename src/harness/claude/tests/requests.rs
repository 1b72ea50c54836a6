use super::*;

#[test]
fn a_helpers_request_names_the_helper() {
    let rig = replay("subagent-permission", 0);
    let ask = &rig.asks()[0];
    assert_eq!((ask.helper.as_deref(), &ask.subject), (Some("Mock helper"), &AskSubject::Command("sleep 1".into())));
    assert_eq!(rig.answers()[0]["behavior"], "allow");
}

#[test]
fn a_stop_closes_the_request_and_a_late_allow_is_not_sent() {
    let rig = replay("permission-interrupt", 0);
    assert!(rig.events.contains(&Event::AskClosed(rig.asks()[0].id.clone())));
    assert!(rig.answers().iter().all(|answer| answer["behavior"] == "deny"));
    assert_eq!(rig.stop_reports(), [StopReport::default()], "a command that waited for approval never ran");
}

#[test]
fn a_question_takes_an_option_or_typed_text() {
    let rig = replay("question", 0);
    let question = Question { text: "Which colour?".into(), options: vec!["Red".into(), "Blue".into()] };
    assert_eq!(rig.asks()[0].subject, AskSubject::Questions(vec![question]));
    assert_eq!(rig.asks()[0].reason.as_deref(), Some("Red: Paint it red\nBlue: Paint it blue"));
    assert_eq!(rig.answers()[1]["updatedInput"]["answers"], json!({"Which colour?": "green, actually"}));
}

#[test]
fn under_full_only_a_question_reaches_a_person() {
    let mut rig = working(Permissions::Full);
    rig.ask("Bash", json!({"command": "make"}));
    rig.ask("AskUserQuestion", json!({"questions": [{"question": "Why?"}]}));
    assert_eq!((rig.answers().len(), rig.asks().len()), (1, 1));
    assert!(matches!(rig.asks()[0].subject, AskSubject::Questions(_)));
}

#[test]
fn allowing_for_the_thread_changes_no_rule() {
    let mut rig = working(Permissions::Ask);
    rig.ask("Bash", json!({"command": "make test"}));
    rig.reply(Reply::AllowForThread);
    assert_eq!(rig.answers(), [&json!({"behavior": "allow", "updatedInput": {"command": "make test"}})]);
}

#[test]
fn an_input_that_is_an_array_is_shown_whole() {
    let input = json!(["git", "push", "--force"]);
    let mut rig = working(Permissions::Ask);
    rig.ask("Bash", input.clone());
    assert_eq!(rig.asks()[0].subject, AskSubject::Tool { name: "Bash".into(), input: format!("{input:#}") });
}

fn shown(tool: &str, input: Value, content: FileToEdit) -> AskSubject {
    let mut rig = working(Permissions::Ask);
    rig.ask(tool, input);
    let Some(MachineEffect::ReadFile(id, _)) = rig.jobs.pop() else { panic!("{:?}", rig.events) };
    rig.feed(MachineInput::FileRead(id, content));
    rig.asks().remove(0).subject
}

#[test]
fn an_edit_shows_the_change_to_the_file_as_it_is() {
    let diff = |text: &str| AskSubject::Diff(text.into());
    let old = || FileToEdit::Text("a\nb\na\n".into());
    let edit = |all| json!({"file_path": "f", "old_string": "a", "new_string": "c", "replace_all": all});
    assert_eq!(shown("Edit", edit(true), old()), diff("--- f\n+++ f\n@@ -1,3 +1,3 @@\n-a\n+c\n b\n-a\n+c\n"));
    let write = || json!({"file_path": "f", "content": "b\n"});
    assert_eq!(shown("Write", write(), old()), diff("--- f\n+++ f\n@@ -1,3 +1 @@\n-a\n b\n-a\n"));
    assert_eq!(shown("Write", write(), FileToEdit::Absent), diff("--- /dev/null\n+++ f\n@@ -0,0 +1 @@\n+b\n"));

    assert!(matches!(shown("Edit", edit(false), old()), AskSubject::Tool { .. }), "which of the two is a guess");
    assert!(matches!(shown("Write", write(), FileToEdit::Unreadable), AskSubject::Tool { .. }));
}

#[test]
fn an_mcp_servers_confirmation_waits_for_a_person_even_with_full_permissions() {
    let mut rig = working(Permissions::Full);
    let form = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}});
    let request =
        json!({"subtype": "elicitation", "mcp_server_name": "deploys", "message": "Go on?", "requested_schema": form});
    rig.receive(json!({"type": "control_request", "request_id": "r", "request": request}));
    let Some(Event::Asked(ask)) = rig.events.last().cloned() else { panic!("{:?}", rig.events) };
    assert_eq!(ask.subject, AskSubject::Confirmation { server: "deploys".into(), message: "Go on?\n☑ ok".into() });
    rig.feed(MachineInput::Reply(ask.id, Reply::Allow));
    assert_eq!(rig.sent.last().unwrap()["response"]["response"], json!({"action": "accept", "content": {"ok": true}}));
}

#[test]
fn a_request_of_an_unknown_kind_is_refused() {
    let mut rig = working(Permissions::Ask);
    rig.receive(json!({"type": "control_request", "request_id": "r", "request": {"subtype": "novelty"}}));
    assert_eq!(rig.sent.last().unwrap()["response"]["subtype"], "error");
}

#[test]
fn a_request_that_cannot_be_read_is_still_answered_or_shown() {
    let mut rig = working(Permissions::Ask);
    rig.receive(json!({"type": "control_request", "request_id": "r", "request": null}));
    assert_eq!(rig.sent.last().unwrap()["response"]["subtype"], "error");

    rig.ask("Bash", json!({"command": ["make"], "questions": 1}));
    assert!(matches!(&rig.asks()[0].subject, AskSubject::Tool { input, .. } if input.contains("make")));
}
