use super::*;

fn edit(path: &str) -> Value {
    json!({"toolCallId": "call", "kind": "edit", "content": [{"type": "diff", "path": path, "oldText": "a\n", "newText": "b\n"}]})
}

#[test]
fn an_input_that_is_an_array_is_shown_whole() {
    let input = json!(["git", "push", "--force"]);
    let mut rig = working(Permissions::Ask);
    rig.ask(json!({"toolCallId": "call", "kind": "execute", "title": "Shell", "rawInput": input}));
    assert_eq!(rig.asks()[0].subject, AskSubject::Tool { name: "Shell".into(), input: format!("{input:#}") });
}

#[test]
fn narration_is_not_the_answer_and_a_denial_that_ends_the_turn_is_no_failure() {
    let rig = replay("opencode-permission", 0, None);
    let ends = [answered("The tool returned."), RunEnd::Silent, RunEnd::Interrupted, RunEnd::Interrupted];
    assert_eq!(rig.ends()[..4], ends);
    assert_eq!(rig.asks()[0].subject, AskSubject::Command("touch probe.txt".into()));
    assert!(rig.events.contains(&Event::Step("touch probe.txt".into())));
    let usage = rig.usage().remove(0);
    assert_eq!((usage.model.as_deref(), usage.tokens.total()), (Some("mock/mock-model"), 120));
}

#[test]
fn a_plan_or_a_real_choice_waits_for_a_person_even_with_full_permissions() {
    let mut rig = working(Permissions::Full);
    rig.ask(json!({"toolCallId": "plan", "kind": "switch_mode", "rawInput": {"plan": "1. Drop it"}}));
    assert!(
        matches!(rig.events.last(), Some(Event::Asked(ask)) if ask.subject == AskSubject::Plan("1. Drop it".into()))
    );

    let options = ["Overwrite", "Keep both"].map(|name| json!({"optionId": name, "name": name, "kind": "allow_once"}));
    let params = json!({"sessionId": "s", "toolCall": {"toolCallId": "copy", "title": "Copy"}, "options": options});
    rig.receive(json!({"id": 1, "method": "session/request_permission", "params": params}));
    let Some(Event::Asked(ask)) = rig.events.last().cloned() else { panic!("{:?}", rig.events) };
    rig.feed(MachineInput::Reply(ask.id, Reply::Option(1)));
    assert_eq!(rig.sent.last().unwrap()["result"]["outcome"]["optionId"], "Keep both");
}

#[test]
fn allowing_for_the_thread_never_says_always_and_an_edit_names_its_files() {
    let mut rig = working(Permissions::Ask);
    rig.ask(edit("/workspace/x"));
    assert_eq!(rig.asks()[0].files, [std::path::Path::new("/workspace/x")]);
    rig.reply(Reply::AllowForThread);
    assert_eq!(rig.outcomes(), ["allow_once"]);
}

#[test]
fn under_edits_only_ordinary_files_in_the_folder_do_not_ask() {
    for path in ["/etc/hosts", "/workspace/../x", "/workspace2/x", "/workspace/.git/config", "/workspace", "x"] {
        let mut rig = working(Permissions::Edits);
        rig.ask(edit(path));
        assert_eq!(rig.asks()[0].subject, AskSubject::Diff(format!("--- {path}\n+++ {path}\n@@ -1 +1 @@\n-a\n+b\n")));
    }
    for plain in [true, false] {
        let mut rig = working(Permissions::Edits);
        rig.ask(edit("/workspace/src/x"));
        let Some(MachineEffect::CheckSymlinks(ask, paths)) = rig.jobs.pop() else { panic!("{:?}", rig.events) };
        assert_eq!(paths, ["/workspace/src", "/workspace/src/x"]);
        rig.feed(MachineInput::SymlinksChecked { ask, found_any: !plain });
        assert_eq!((rig.outcomes() == ["allow_once"], rig.asks().is_empty()), (plain, plain));
    }
}

#[test]
fn an_edit_with_a_location_that_cannot_be_read_asks() {
    let mut rig = working(Permissions::Edits);
    let mut call = edit("/workspace/x");
    call["locations"] = json!(["/etc/hosts"]);
    rig.ask(call);
    assert_eq!((rig.asks().len(), rig.jobs.len()), (1, 0));
}

#[test]
fn a_request_that_names_only_its_call_shows_what_earlier_updates_said() {
    let mut rig = working(Permissions::Ask);
    let input = json!({"command": ["rm", "a b"]});
    rig.update(json!({"sessionUpdate": "tool_call", "toolCallId": "c", "kind": "execute", "rawInput": input}));
    rig.ask(json!({"toolCallId": "c"}));
    assert_eq!(rig.asks()[0].subject, AskSubject::Command("rm 'a b'".into()));
}

#[test]
fn a_command_that_reaches_outside_takes_one_card_and_its_repeat_another() {
    let mut rig = working(Permissions::Ask);
    rig.update(json!({"sessionUpdate": "tool_call", "toolCallId": "call", "kind": "execute"}));
    let input = json!({"command": "touch /x", "directories": ["/"]});
    rig.ask(json!({"toolCallId": "call", "kind": "other", "rawInput": input}));
    rig.reply(Reply::Allow);
    rig.ask(command("touch /x"));
    let [ask] = &rig.asks()[..] else { panic!("{:?}", rig.asks()) };
    assert_eq!(ask.subject, AskSubject::Command("touch /x".into()));
    assert_eq!(ask.reason.as_deref(), Some("It reaches outside the working folder: /"));

    rig.update(json!({"sessionUpdate": "tool_call_update", "toolCallId": "call", "status": "completed"}));
    rig.ask(command("touch /x"));
    assert_eq!((rig.outcomes(), rig.asks().len()), (vec!["allow_once"; 2], 2));
}
