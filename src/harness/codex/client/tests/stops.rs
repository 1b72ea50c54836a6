use super::*;
use crate::conversation::agent::RemainingTasks;

/// The run's interrupt has taken effect, and its command `c1` lives on.
fn interrupted_command() -> CodexRig {
    let mut rig = CodexRig::running();
    rig.command(MAIN, "t1", "c1");
    rig.stop_run(&[]);
    rig.end(MAIN, "t1", "interrupted");
    rig
}

#[test]
fn neither_reply_to_an_interrupt_confirms_a_stop() {
    let mut accepted = CodexRig::running();
    accepted.stop_run(&[]);
    accepted.answer(INTERRUPT, json!({}));
    let mut refused = CodexRig::running();
    refused.stop_run(&[]);
    refused.refuse(INTERRUPT, "no active turn to interrupt");
    for rig in [&mut accepted, &mut refused] {
        rig.wait_ms(60_000);
        assert_eq!((rig.stop_report(), rig.outcomes()), (None, Vec::new()));
    }
    assert_eq!((accepted.has_called(INTERRUPT), refused.has_called(INTERRUPT)), (false, true));
}

#[test]
fn the_turns_end_settles_a_stop_whose_interrupt_gets_no_reply() {
    let mut rig = CodexRig::running();
    rig.stop_run(&[]);
    rig.end(MAIN, "t1", "completed");
    rig.list(&[]);
    assert!(matches!(rig.leftovers(0), Leftovers::Orphans));
    assert_eq!(rig.stop_report(), Some(StopReport::default()));
}

#[test]
fn a_turn_that_has_not_yet_started_is_interrupted_without_its_id() {
    let mut rig = CodexRig::ready();
    rig.prompt("p1", "Hello");
    rig.stop_run(&[]);
    assert!(!rig.has_called(INTERRUPT));
    rig.answer("turn/start", json!({"turn": {"id": "t1"}}));
    assert_eq!(rig.answer(INTERRUPT, json!({}))["turnId"], "");
    rig.end(MAIN, "t1", "interrupted");
    rig.answer(HISTORY, json!({"data": []}));
    rig.list(&[]);
    rig.leftovers(0);
    assert_eq!(rig.outcomes(), [Event::RunStarted("t1".into()), Event::Dropped("p1".into()), interrupted("t1")]);
    assert!(rig.stop_report().is_some());
}

#[test]
fn an_interrupt_that_came_too_early_is_sent_again_when_the_turn_starts() {
    let mut rig = CodexRig::ready();
    rig.prompt_into("p1", "t1");
    rig.stop_run(&[]);
    rig.refuse(INTERRUPT, "no active turn to interrupt");
    rig.start(MAIN, "t1");
    assert_eq!(rig.take(INTERRUPT)["params"]["turnId"], "t1");
}

#[test]
fn a_command_counts_as_ended_only_when_a_second_listing_lacks_it() {
    for (afterwards, commands, remains) in
        [(&[][..], 1, RemainingTasks::Nothing), (&[(MAIN, "c1")], 0, RemainingTasks::StillRunning)]
    {
        let mut rig = interrupted_command();
        rig.list(&[(MAIN, "c1")]);
        assert_eq!(rig.answer(TERMINATE, json!({"terminated": true}))["processId"], "c1");
        rig.list(afterwards);
        rig.leftovers(0);
        assert_eq!(rig.stop_report(), Some(StopReport { commands, remains, ..StopReport::default() }));
        assert_eq!(rig.tasks().len(), afterwards.len());
    }
}

#[test]
fn a_command_that_had_ended_by_itself_is_not_counted() {
    let mut rig = interrupted_command();
    rig.list(&[(MAIN, "c1")]);
    rig.answer(TERMINATE, json!({"terminated": false}));
    rig.list(&[]);
    rig.leftovers(0);
    assert_eq!(rig.stop_report(), Some(StopReport::default()));
}

#[test]
fn silent_listings_still_end_known_commands_and_confirm_nothing_in_time() {
    let mut rig = interrupted_command();
    rig.wait_ms(4500);
    assert!(rig.has_called(TERMINATE));
    assert_eq!(rig.stop_report(), Some(StopReport { remains: RemainingTasks::Unknown, ..StopReport::default() }));
}

#[test]
fn without_background_terminals_commands_are_found_among_the_processes() {
    let mut rig = interrupted_command();
    while rig.has_called(LIST) {
        rig.lack(LIST);
    }
    assert!(matches!(rig.leftovers(1), Leftovers::Detached));
    assert_eq!(rig.stop_report(), Some(StopReport { commands: 1, unlisted: true, ..StopReport::default() }));
    assert_eq!(rig.tasks(), []);
}

#[test]
fn every_helper_is_interrupted_by_its_own_turn_and_before_any_command_ends() {
    let mut rig = CodexRig::running();
    rig.spawn(MAIN, "child");
    rig.spawn("child", "a-grandchild");
    rig.command("a-grandchild", "run", "c1");
    rig.stop_run(&[]);
    for (thread, turn) in [(MAIN, "t1"), ("child", "run"), ("a-grandchild", "run")] {
        assert!(!rig.has_called(LIST));
        assert_eq!(rig.answer(INTERRUPT, json!({})), json!({"threadId": thread, "turnId": turn}));
        rig.end(thread, turn, "interrupted");
    }
    rig.list(&[("a-grandchild", "c1")]);
    assert_eq!(rig.answer(TERMINATE, json!({"terminated": true}))["threadId"], "a-grandchild");
    rig.list(&[]);
    rig.leftovers(1);
    assert_eq!(rig.stop_report(), Some(StopReport { commands: 1, helpers: 2, ..StopReport::default() }));
}

#[test]
fn a_stop_waits_for_a_helper_that_is_announced_but_has_not_started() {
    let mut rig = CodexRig::running();
    rig.announce(MAIN, "child");
    rig.stop_run(&[]);
    rig.take(INTERRUPT);
    rig.end(MAIN, "t1", "interrupted");
    rig.wait_ms(500);
    assert!(!rig.has_called(LIST));
    rig.start("child", "run");
    assert_eq!(rig.take(INTERRUPT)["params"]["threadId"], "child");
}

#[test]
fn spared_work_keeps_its_descendants_its_commands_and_its_leftovers() {
    let mut rig = CodexRig::running();
    rig.command(MAIN, "t1", "spared");
    rig.spawn(MAIN, "child");
    rig.spawn("child", "grandchild");
    rig.command("grandchild", "run", "c1");
    rig.stop_run(&["main/spared", "child/run"]);
    rig.take(INTERRUPT);
    rig.end(MAIN, "t1", "interrupted");
    rig.list(&[(MAIN, "spared")]);
    assert_eq!(rig.stop_report(), Some(StopReport::default()));
    assert!(!rig.has_called(INTERRUPT) && !rig.has_called(TERMINATE) && rig.jobs.is_empty());
    assert_eq!(rig.tasks().len(), 3);
}
