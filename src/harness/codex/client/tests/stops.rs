use super::*;
use crate::conversation::agent::RemainingTasks;

/// The run's interrupt has taken effect, and its command `c1` lives on.
fn interrupted_command() -> CodexBench {
    let mut bench = CodexBench::running();
    bench.command(MAIN, "t1", "c1");
    bench.stop_run(&[]);
    bench.end(MAIN, "t1", "interrupted");
    bench
}

#[test]
fn neither_reply_to_an_interrupt_confirms_a_stop() {
    let mut accepted = CodexBench::running();
    accepted.stop_run(&[]);
    accepted.answer(INTERRUPT, json!({}));
    let mut refused = CodexBench::running();
    refused.stop_run(&[]);
    refused.refuse(INTERRUPT, "no active turn to interrupt");
    for bench in [&mut accepted, &mut refused] {
        bench.wait_ms(60_000);
        assert_eq!((bench.stop_report(), bench.outcomes()), (None, Vec::new()));
    }
    assert_eq!((accepted.has_called(INTERRUPT), refused.has_called(INTERRUPT)), (false, true));
}

#[test]
fn the_turns_end_settles_a_stop_whose_interrupt_gets_no_reply() {
    let mut bench = CodexBench::running();
    bench.stop_run(&[]);
    bench.end(MAIN, "t1", "completed");
    bench.list(&[]);
    assert!(matches!(bench.leftovers(0), Leftovers::Orphans));
    assert_eq!(bench.stop_report(), Some(StopReport::default()));
}

#[test]
fn a_turn_that_has_not_yet_started_is_interrupted_without_its_id() {
    let mut bench = CodexBench::ready();
    bench.prompt("p1", "Hello");
    bench.stop_run(&[]);
    assert!(!bench.has_called(INTERRUPT));
    bench.answer("turn/start", json!({"turn": {"id": "t1"}}));
    assert_eq!(bench.answer(INTERRUPT, json!({}))["turnId"], "");
    bench.end(MAIN, "t1", "interrupted");
    bench.answer(HISTORY, json!({"data": []}));
    bench.list(&[]);
    bench.leftovers(0);
    assert_eq!(bench.outcomes(), [Event::RunStarted("t1".into()), Event::Dropped("p1".into()), interrupted("t1")]);
    assert!(bench.stop_report().is_some());
}

#[test]
fn an_interrupt_that_came_too_early_is_sent_again_when_the_turn_starts() {
    let mut bench = CodexBench::ready();
    bench.prompt_into("p1", "t1");
    bench.stop_run(&[]);
    bench.refuse(INTERRUPT, "no active turn to interrupt");
    bench.start(MAIN, "t1");
    assert_eq!(bench.take(INTERRUPT)["params"]["turnId"], "t1");
}

#[test]
fn a_command_counts_as_ended_only_when_a_second_listing_lacks_it() {
    for (afterwards, commands, remains) in
        [(&[][..], 1, RemainingTasks::Nothing), (&[(MAIN, "c1")], 0, RemainingTasks::StillRunning)]
    {
        let mut bench = interrupted_command();
        bench.list(&[(MAIN, "c1")]);
        assert_eq!(bench.answer(TERMINATE, json!({"terminated": true}))["processId"], "c1");
        bench.list(afterwards);
        bench.leftovers(0);
        assert_eq!(bench.stop_report(), Some(StopReport { commands, remains, ..StopReport::default() }));
        assert_eq!(bench.tasks().len(), afterwards.len());
    }
}

#[test]
fn a_command_that_had_ended_by_itself_is_not_counted() {
    let mut bench = interrupted_command();
    bench.list(&[(MAIN, "c1")]);
    bench.answer(TERMINATE, json!({"terminated": false}));
    bench.list(&[]);
    bench.leftovers(0);
    assert_eq!(bench.stop_report(), Some(StopReport::default()));
}

#[test]
fn silent_listings_still_end_known_commands_and_confirm_nothing_in_time() {
    let mut bench = interrupted_command();
    bench.wait_ms(4500);
    assert!(bench.has_called(TERMINATE));
    assert_eq!(bench.stop_report(), Some(StopReport { remains: RemainingTasks::Unknown, ..StopReport::default() }));
}

#[test]
fn without_background_terminals_commands_are_found_among_the_processes() {
    let mut bench = interrupted_command();
    while bench.has_called(LIST) {
        bench.lack(LIST);
    }
    assert!(matches!(bench.leftovers(1), Leftovers::Detached));
    assert_eq!(bench.stop_report(), Some(StopReport { commands: 1, unlisted: true, ..StopReport::default() }));
    assert_eq!(bench.tasks(), []);
}

#[test]
fn every_helper_is_interrupted_by_its_own_turn_and_before_any_command_ends() {
    let mut bench = CodexBench::running();
    bench.spawn(MAIN, "child");
    bench.spawn("child", "a-grandchild");
    bench.command("a-grandchild", "run", "c1");
    bench.stop_run(&[]);
    for (thread, turn) in [(MAIN, "t1"), ("child", "run"), ("a-grandchild", "run")] {
        assert!(!bench.has_called(LIST));
        assert_eq!(bench.answer(INTERRUPT, json!({})), json!({"threadId": thread, "turnId": turn}));
        bench.end(thread, turn, "interrupted");
    }
    bench.list(&[("a-grandchild", "c1")]);
    assert_eq!(bench.answer(TERMINATE, json!({"terminated": true}))["threadId"], "a-grandchild");
    bench.list(&[]);
    bench.leftovers(1);
    assert_eq!(bench.stop_report(), Some(StopReport { commands: 1, helpers: 2, ..StopReport::default() }));
}

#[test]
fn a_stop_waits_for_a_helper_that_is_announced_but_has_not_started() {
    let mut bench = CodexBench::running();
    bench.announce(MAIN, "child");
    bench.stop_run(&[]);
    bench.take(INTERRUPT);
    bench.end(MAIN, "t1", "interrupted");
    bench.wait_ms(500);
    assert!(!bench.has_called(LIST));
    bench.start("child", "run");
    assert_eq!(bench.take(INTERRUPT)["params"]["threadId"], "child");
}

#[test]
fn spared_work_keeps_its_descendants_its_commands_and_its_leftovers() {
    let mut bench = CodexBench::running();
    bench.command(MAIN, "t1", "spared");
    bench.spawn(MAIN, "child");
    bench.spawn("child", "grandchild");
    bench.command("grandchild", "run", "c1");
    bench.stop_run(&["main/spared", "child/run"]);
    bench.take(INTERRUPT);
    bench.end(MAIN, "t1", "interrupted");
    bench.list(&[(MAIN, "spared")]);
    assert_eq!(bench.stop_report(), Some(StopReport::default()));
    assert!(!bench.has_called(INTERRUPT) && !bench.has_called(TERMINATE) && bench.jobs.is_empty());
    assert_eq!(bench.tasks().len(), 3);
}
