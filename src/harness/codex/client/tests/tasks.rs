use super::*;
use crate::conversation::agent::{RemainingTasks, TaskKind};

fn ids(bench: &CodexBench) -> Vec<String> {
    bench.tasks().iter().map(|task| task.id.to_string()).collect()
}

fn stop_task(bench: &mut CodexBench, task: &str) {
    bench.stop(StopScope::Tasks(vec![task.into()]));
}

fn with_helper() -> CodexBench {
    let mut bench = CodexBench::running();
    bench.spawn(MAIN, "child");
    bench
}

#[test]
fn a_command_is_listed_until_it_ends_under_its_old_turns_id() {
    let mut bench = CodexBench::running();
    bench.command(MAIN, "t1", "c1");
    bench.end(MAIN, "t1", "completed");
    assert_eq!(bench.tasks(), [Task { id: "main/c1".into(), kind: TaskKind::Command, title: "sleep 9".into() }]);
    bench.outcomes();
    let item = json!({"type": "commandExecution", "id": "c1", "command": "sleep 9"});
    bench.notify("item/completed", MAIN, json!({"turnId": "t1", "item": item}));
    // This listing was made before the command ended.
    bench.list(&[(MAIN, "c1")]);
    assert_eq!((bench.tasks(), bench.outcomes()), (Vec::new(), Vec::new()));
}

#[test]
fn a_command_that_never_got_its_approval_is_never_listed() {
    let mut bench = CodexBench::running();
    let item = json!({"type": "commandExecution", "id": "c1", "command": "rm x"});
    bench.notify("item/started", MAIN, json!({"turnId": "t1", "item": item}));
    bench.end(MAIN, "t1", "interrupted");
    bench.list(&[]);
    assert!(!bench.events.iter().any(|event| matches!(event, Event::Tasks(_))));
}

#[test]
fn a_helpers_command_gets_a_row_once_it_outlives_the_helper() {
    let mut bench = with_helper();
    bench.command("child", "run", "c1");
    assert_eq!(ids(&bench), ["child/run"]);
    bench.end("child", "run", "completed");
    assert_eq!(ids(&bench), ["child/c1"]);
}

#[test]
fn a_helpers_stop_ends_its_family_and_spares_its_sibling_and_the_run() {
    let mut bench = with_helper();
    bench.spawn(MAIN, "sibling");
    bench.command("sibling", "run", "other");
    // Its announcement was lost, so only Codex's description tells whose it is.
    bench.sent.clear();
    bench.start("grandchild", "run");
    bench.answer("thread/read", json!({"thread": {"id": "grandchild", "parentThreadId": "child"}}));
    bench.command("grandchild", "run", "c1");
    stop_task(&mut bench, "child/run");
    for thread in ["child", "grandchild"] {
        assert_eq!(bench.answer(INTERRUPT, json!({}))["threadId"], thread);
        bench.end(thread, "run", "interrupted");
    }
    bench.list(&[("grandchild", "c1"), ("sibling", "other")]);
    bench.answer(TERMINATE, json!({"terminated": true}));
    bench.list(&[("sibling", "other")]);
    assert_eq!(bench.stop_report(), Some(StopReport { commands: 1, helpers: 2, ..StopReport::default() }));
    assert!(bench.sent.is_empty() && bench.jobs.is_empty(), "{:?}", bench.sent);
    assert_eq!(ids(&bench), ["sibling/run"]);
}

#[test]
fn a_helper_that_starts_again_is_other_work() {
    let mut bench = with_helper();
    stop_task(&mut bench, "child/run");
    bench.answer(INTERRUPT, json!({}));
    bench.end("child", "run", "interrupted");
    bench.wait_ms(10);
    bench.start("child", "again");
    bench.command("child", "again", "c1");
    bench.list(&[("child", "c1")]);
    assert_eq!(bench.stop_report(), Some(StopReport { helpers: 1, ..StopReport::default() }));
    assert_eq!(ids(&bench), ["child/again"]);

    bench.sent.clear();
    stop_task(&mut bench, "child/run");
    assert_eq!((bench.stop_report(), bench.sent), (Some(StopReport::default()), Vec::new()));
}

#[test]
fn a_helper_that_goes_on_is_still_running_if_codex_answered_and_unknown_if_not() {
    for (answers, remains) in [(true, RemainingTasks::StillRunning), (false, RemainingTasks::Unknown)] {
        let mut bench = with_helper();
        stop_task(&mut bench, "child/run");
        if answers {
            bench.answer(INTERRUPT, json!({}));
        }
        bench.wait_ms(3000);
        bench.list(&[]);
        assert_eq!(bench.stop_report(), Some(StopReport { remains, ..StopReport::default() }));
    }
}

#[test]
fn a_commands_leftovers_are_ended_only_if_no_later_turn_can_have_left_them() {
    for later_turn in [false, true] {
        let mut bench = CodexBench::running();
        bench.command(MAIN, "t1", "c1");
        bench.end(MAIN, "t1", "completed");
        bench.wait_ms(10);
        if later_turn {
            bench.start(MAIN, "t2");
            bench.end(MAIN, "t2", "completed");
        }
        stop_task(&mut bench, "main/c1");
        bench.list(&[(MAIN, "c1")]);
        bench.answer(TERMINATE, json!({"terminated": true}));
        bench.list(&[]);
        assert_eq!(bench.jobs.is_empty(), later_turn);
    }
}
