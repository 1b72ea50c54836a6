use super::*;
use crate::conversation::agent::{RemainingTasks, TaskKind};

fn ids(rig: &CodexRig) -> Vec<String> {
    rig.tasks().iter().map(|task| task.id.to_string()).collect()
}

fn stop_task(rig: &mut CodexRig, task: &str) {
    rig.stop(StopScope::Tasks(vec![task.into()]));
}

fn with_helper() -> CodexRig {
    let mut rig = CodexRig::running();
    rig.spawn(MAIN, "child");
    rig
}

#[test]
fn a_command_is_listed_until_it_ends_under_its_old_turns_id() {
    let mut rig = CodexRig::running();
    rig.command(MAIN, "t1", "c1");
    rig.end(MAIN, "t1", "completed");
    assert_eq!(rig.tasks(), [Task { id: "main/c1".into(), kind: TaskKind::Command, title: "sleep 9".into() }]);
    rig.outcomes();
    let item = json!({"type": "commandExecution", "id": "c1", "command": "sleep 9"});
    rig.notify("item/completed", MAIN, json!({"turnId": "t1", "item": item}));
    // This listing was made before the command ended.
    rig.list(&[(MAIN, "c1")]);
    assert_eq!((rig.tasks(), rig.outcomes()), (Vec::new(), Vec::new()));
}

#[test]
fn a_command_that_never_got_its_approval_is_never_listed() {
    let mut rig = CodexRig::running();
    let item = json!({"type": "commandExecution", "id": "c1", "command": "rm x"});
    rig.notify("item/started", MAIN, json!({"turnId": "t1", "item": item}));
    rig.end(MAIN, "t1", "interrupted");
    rig.list(&[]);
    assert!(!rig.events.iter().any(|event| matches!(event, Event::Tasks(_))));
}

#[test]
fn a_helpers_command_gets_a_row_once_it_outlives_the_helper() {
    let mut rig = with_helper();
    rig.command("child", "run", "c1");
    assert_eq!(ids(&rig), ["child/run"]);
    rig.end("child", "run", "completed");
    assert_eq!(ids(&rig), ["child/c1"]);
}

#[test]
fn a_helpers_stop_ends_its_family_and_spares_its_sibling_and_the_run() {
    let mut rig = with_helper();
    rig.spawn(MAIN, "sibling");
    rig.command("sibling", "run", "other");
    // Its announcement was lost, so only Codex's description tells whose it is.
    rig.sent.clear();
    rig.start("grandchild", "run");
    rig.answer("thread/read", json!({"thread": {"id": "grandchild", "parentThreadId": "child"}}));
    rig.command("grandchild", "run", "c1");
    stop_task(&mut rig, "child/run");
    for thread in ["child", "grandchild"] {
        assert_eq!(rig.answer(INTERRUPT, json!({}))["threadId"], thread);
        rig.end(thread, "run", "interrupted");
    }
    rig.list(&[("grandchild", "c1"), ("sibling", "other")]);
    rig.answer(TERMINATE, json!({"terminated": true}));
    rig.list(&[("sibling", "other")]);
    assert_eq!(rig.stop_report(), Some(StopReport { commands: 1, helpers: 2, ..StopReport::default() }));
    assert!(rig.sent.is_empty() && rig.jobs.is_empty(), "{:?}", rig.sent);
    assert_eq!(ids(&rig), ["sibling/run"]);
}

#[test]
fn a_helper_that_starts_again_is_other_work() {
    let mut rig = with_helper();
    stop_task(&mut rig, "child/run");
    rig.answer(INTERRUPT, json!({}));
    rig.end("child", "run", "interrupted");
    rig.wait_ms(10);
    rig.start("child", "again");
    rig.command("child", "again", "c1");
    rig.list(&[("child", "c1")]);
    assert_eq!(rig.stop_report(), Some(StopReport { helpers: 1, ..StopReport::default() }));
    assert_eq!(ids(&rig), ["child/again"]);

    rig.sent.clear();
    stop_task(&mut rig, "child/run");
    assert_eq!((rig.stop_report(), rig.sent), (Some(StopReport::default()), Vec::new()));
}

#[test]
fn a_helper_that_goes_on_is_still_running_if_codex_answered_and_unknown_if_not() {
    for (answers, remains) in [(true, RemainingTasks::StillRunning), (false, RemainingTasks::Unknown)] {
        let mut rig = with_helper();
        stop_task(&mut rig, "child/run");
        if answers {
            rig.answer(INTERRUPT, json!({}));
        }
        rig.wait_ms(3000);
        rig.list(&[]);
        assert_eq!(rig.stop_report(), Some(StopReport { remains, ..StopReport::default() }));
    }
}

#[test]
fn a_commands_leftovers_are_ended_only_if_no_later_turn_can_have_left_them() {
    for later_turn in [false, true] {
        let mut rig = CodexRig::running();
        rig.command(MAIN, "t1", "c1");
        rig.end(MAIN, "t1", "completed");
        rig.wait_ms(10);
        if later_turn {
            rig.start(MAIN, "t2");
            rig.end(MAIN, "t2", "completed");
        }
        stop_task(&mut rig, "main/c1");
        rig.list(&[(MAIN, "c1")]);
        rig.answer(TERMINATE, json!({"terminated": true}));
        rig.list(&[]);
        assert_eq!(rig.jobs.is_empty(), later_turn);
    }
}
