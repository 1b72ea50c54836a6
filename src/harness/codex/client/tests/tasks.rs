use super::*;
use crate::conversation::agent::{RemainingTasks, TaskKind};

fn ids(talk: &Talk) -> Vec<String> {
    talk.tasks().iter().map(|task| task.id.to_string()).collect()
}

fn stop_task(talk: &mut Talk, task: &str) {
    talk.stop(StopScope::Tasks(vec![task.into()]));
}

fn with_helper() -> Talk {
    let mut talk = Talk::running();
    talk.spawn(MAIN, "child");
    talk
}

#[test]
fn a_command_is_listed_until_it_ends_under_its_old_turns_id() {
    let mut talk = Talk::running();
    talk.command(MAIN, "t1", "c1");
    talk.end(MAIN, "t1", "completed");
    assert_eq!(talk.tasks(), [Task { id: "main/c1".into(), kind: TaskKind::Command, title: "sleep 9".into() }]);
    talk.outcomes();
    let item = json!({"type": "commandExecution", "id": "c1", "command": "sleep 9"});
    talk.notify("item/completed", MAIN, json!({"turnId": "t1", "item": item}));
    // This listing was made before the command ended.
    talk.list(&[(MAIN, "c1")]);
    assert_eq!((talk.tasks(), talk.outcomes()), (Vec::new(), Vec::new()));
}

#[test]
fn a_command_that_never_got_its_approval_is_never_listed() {
    let mut talk = Talk::running();
    let item = json!({"type": "commandExecution", "id": "c1", "command": "rm x"});
    talk.notify("item/started", MAIN, json!({"turnId": "t1", "item": item}));
    talk.end(MAIN, "t1", "interrupted");
    talk.list(&[]);
    assert!(!talk.events.iter().any(|event| matches!(event, Event::Tasks(_))));
}

#[test]
fn a_helpers_command_gets_a_row_once_it_outlives_the_helper() {
    let mut talk = with_helper();
    talk.command("child", "run", "c1");
    assert_eq!(ids(&talk), ["child/run"]);
    talk.end("child", "run", "completed");
    assert_eq!(ids(&talk), ["child/c1"]);
}

#[test]
fn a_helpers_stop_ends_its_family_and_spares_its_sibling_and_the_run() {
    let mut talk = with_helper();
    talk.spawn(MAIN, "sibling");
    talk.command("sibling", "run", "other");
    // Its announcement was lost, so only Codex's description tells whose it is.
    talk.sent.clear();
    talk.start("grandchild", "run");
    talk.answer("thread/read", json!({"thread": {"id": "grandchild", "parentThreadId": "child"}}));
    talk.command("grandchild", "run", "c1");
    stop_task(&mut talk, "child/run");
    for thread in ["child", "grandchild"] {
        assert_eq!(talk.answer(INTERRUPT, json!({}))["threadId"], thread);
        talk.end(thread, "run", "interrupted");
    }
    talk.list(&[("grandchild", "c1"), ("sibling", "other")]);
    talk.answer(TERMINATE, json!({"terminated": true}));
    talk.list(&[("sibling", "other")]);
    assert_eq!(talk.sweep(), Some(StopReport { commands: 1, helpers: 2, ..StopReport::default() }));
    assert!(talk.sent.is_empty() && talk.chores.is_empty(), "{:?}", talk.sent);
    assert_eq!(ids(&talk), ["sibling/run"]);
}

#[test]
fn a_helper_that_starts_again_is_other_work() {
    let mut talk = with_helper();
    stop_task(&mut talk, "child/run");
    talk.answer(INTERRUPT, json!({}));
    talk.end("child", "run", "interrupted");
    talk.wait_ms(10);
    talk.start("child", "again");
    talk.command("child", "again", "c1");
    talk.list(&[("child", "c1")]);
    assert_eq!(talk.sweep(), Some(StopReport { helpers: 1, ..StopReport::default() }));
    assert_eq!(ids(&talk), ["child/again"]);

    talk.sent.clear();
    stop_task(&mut talk, "child/run");
    assert_eq!((talk.sweep(), talk.sent), (Some(StopReport::default()), Vec::new()));
}

#[test]
fn a_helper_that_goes_on_is_still_running_if_codex_answered_and_unknown_if_not() {
    for (answers, remains) in [(true, RemainingTasks::StillRunning), (false, RemainingTasks::Unknown)] {
        let mut talk = with_helper();
        stop_task(&mut talk, "child/run");
        if answers {
            talk.answer(INTERRUPT, json!({}));
        }
        talk.wait_ms(3000);
        talk.list(&[]);
        assert_eq!(talk.sweep(), Some(StopReport { remains, ..StopReport::default() }));
    }
}

#[test]
fn a_commands_strays_are_ended_only_if_no_later_turn_can_have_left_them() {
    for later_turn in [false, true] {
        let mut talk = Talk::running();
        talk.command(MAIN, "t1", "c1");
        talk.end(MAIN, "t1", "completed");
        talk.wait_ms(10);
        if later_turn {
            talk.start(MAIN, "t2");
            talk.end(MAIN, "t2", "completed");
        }
        stop_task(&mut talk, "main/c1");
        talk.list(&[(MAIN, "c1")]);
        talk.answer(TERMINATE, json!({"terminated": true}));
        talk.list(&[]);
        assert_eq!(talk.chores.is_empty(), later_turn);
    }
}
