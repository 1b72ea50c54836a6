use super::*;

#[test]
fn a_helpers_request_names_the_helper() {
    let bench = replay("subagent-permission", 0);
    let ask = &bench.asks()[0];
    assert_eq!((ask.helper.as_deref(), &ask.subject), (Some("Mock helper"), &AskSubject::Command("sleep 1".into())));
    assert_eq!(bench.answers()[0]["behavior"], "allow");
}

#[test]
fn a_stop_closes_the_request_and_a_late_allow_is_not_sent() {
    let bench = replay("permission-interrupt", 0);
    assert!(bench.events.contains(&Event::AskClosed(bench.asks()[0].id.clone())));
    assert!(bench.answers().iter().all(|answer| answer["behavior"] == "deny"));
    assert_eq!(bench.stop_reports(), [StopReport::default()], "a command that waited for approval never ran");
}

#[test]
fn a_question_takes_an_option_or_typed_text() {
    let bench = replay("question", 0);
    let question = Question { text: "Which colour?".into(), options: vec!["Red".into(), "Blue".into()] };
    assert_eq!(bench.asks()[0].subject, AskSubject::Questions(vec![question]));
    assert_eq!(bench.asks()[0].reason.as_deref(), Some("Red: Paint it red\nBlue: Paint it blue"));
    assert_eq!(bench.answers()[1]["updatedInput"]["answers"], json!({"Which colour?": "green, actually"}));
}

#[test]
fn under_full_only_a_question_reaches_a_person() {
    let mut bench = working(Permissions::Full);
    bench.ask("Bash", json!({"command": "make"}));
    bench.ask("AskUserQuestion", json!({"questions": [{"question": "Why?"}]}));
    assert_eq!((bench.answers().len(), bench.asks().len()), (1, 1));
    assert!(matches!(bench.asks()[0].subject, AskSubject::Questions(_)));
}

#[test]
fn allowing_for_the_thread_changes_no_rule() {
    let mut bench = working(Permissions::Ask);
    bench.ask("Bash", json!({"command": "make test"}));
    bench.reply(Reply::AllowForThread);
    assert_eq!(bench.answers(), [&json!({"behavior": "allow", "updatedInput": {"command": "make test"}})]);
}

fn shown(tool: &str, input: Value, content: FileToEdit) -> AskSubject {
    let mut bench = working(Permissions::Ask);
    bench.ask(tool, input);
    let Some(MachineEffect::ReadFile(id, _)) = bench.jobs.pop() else { panic!("{:?}", bench.events) };
    bench.feed(MachineInput::FileRead(id, content));
    bench.asks().remove(0).subject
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
fn a_request_of_an_unknown_kind_is_refused() {
    let mut bench = working(Permissions::Ask);
    bench.receive(json!({"type": "control_request", "request_id": "r", "request": {"subtype": "elicitation"}}));
    assert_eq!(bench.sent.last().unwrap()["response"]["subtype"], "error");
}

#[test]
fn a_request_that_cannot_be_read_is_still_answered_or_shown() {
    let mut bench = working(Permissions::Ask);
    bench.receive(json!({"type": "control_request", "request_id": "r", "request": null}));
    assert_eq!(bench.sent.last().unwrap()["response"]["subtype"], "error");

    bench.ask("Bash", json!({"command": ["make"], "questions": 1}));
    assert!(matches!(&bench.asks()[0].subject, AskSubject::Tool { input, .. } if input.contains("make")));
}
