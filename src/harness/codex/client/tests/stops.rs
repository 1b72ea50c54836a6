use super::*;
use crate::conversation::agent::RemainingTasks;

/// The run's interrupt has taken effect, and its command `c1` lives on.
fn interrupted_command() -> Talk {
    let mut talk = Talk::running();
    talk.command(MAIN, "t1", "c1");
    talk.stop_run(&[]);
    talk.end(MAIN, "t1", "interrupted");
    talk
}

#[test]
fn neither_reply_to_an_interrupt_confirms_a_stop() {
    let mut accepted = Talk::running();
    accepted.stop_run(&[]);
    accepted.answer(INTERRUPT, json!({}));
    let mut refused = Talk::running();
    refused.stop_run(&[]);
    refused.refuse(INTERRUPT, "no active turn to interrupt");
    for talk in [&mut accepted, &mut refused] {
        talk.wait_ms(60_000);
        assert_eq!((talk.sweep(), talk.outcomes()), (None, Vec::new()));
    }
    assert_eq!((accepted.has_called(INTERRUPT), refused.has_called(INTERRUPT)), (false, true));
}

#[test]
fn the_turns_end_settles_a_stop_whose_interrupt_gets_no_reply() {
    let mut talk = Talk::running();
    talk.stop_run(&[]);
    talk.end(MAIN, "t1", "completed");
    talk.list(&[]);
    assert!(matches!(talk.strays(0), Leftovers::Orphans));
    assert_eq!(talk.sweep(), Some(StopReport::default()));
}

#[test]
fn a_turn_that_has_not_yet_started_is_interrupted_without_its_id() {
    let mut talk = Talk::ready();
    talk.prompt("p1", "Hello");
    talk.stop_run(&[]);
    assert!(!talk.has_called(INTERRUPT));
    talk.answer("turn/start", json!({"turn": {"id": "t1"}}));
    assert_eq!(talk.answer(INTERRUPT, json!({}))["turnId"], "");
    talk.end(MAIN, "t1", "interrupted");
    talk.answer(HISTORY, json!({"data": []}));
    talk.list(&[]);
    talk.strays(0);
    assert_eq!(talk.outcomes(), [Event::RunStarted("t1".into()), Event::Dropped("p1".into()), interrupted("t1")]);
    assert!(talk.sweep().is_some());
}

#[test]
fn an_interrupt_that_came_too_early_is_sent_again_when_the_turn_starts() {
    let mut talk = Talk::ready();
    talk.prompt_into("p1", "t1");
    talk.stop_run(&[]);
    talk.refuse(INTERRUPT, "no active turn to interrupt");
    talk.start(MAIN, "t1");
    assert_eq!(talk.take(INTERRUPT)["params"]["turnId"], "t1");
}

#[test]
fn a_command_counts_as_ended_only_when_a_second_listing_lacks_it() {
    for (afterwards, commands, remains) in
        [(&[][..], 1, RemainingTasks::Nothing), (&[(MAIN, "c1")], 0, RemainingTasks::StillRunning)]
    {
        let mut talk = interrupted_command();
        talk.list(&[(MAIN, "c1")]);
        assert_eq!(talk.answer(TERMINATE, json!({"terminated": true}))["processId"], "c1");
        talk.list(afterwards);
        talk.strays(0);
        assert_eq!(talk.sweep(), Some(StopReport { commands, remains, ..StopReport::default() }));
        assert_eq!(talk.tasks().len(), afterwards.len());
    }
}

#[test]
fn a_command_that_had_ended_by_itself_is_not_counted() {
    let mut talk = interrupted_command();
    talk.list(&[(MAIN, "c1")]);
    talk.answer(TERMINATE, json!({"terminated": false}));
    talk.list(&[]);
    talk.strays(0);
    assert_eq!(talk.sweep(), Some(StopReport::default()));
}

#[test]
fn silent_listings_still_end_known_commands_and_confirm_nothing_in_time() {
    let mut talk = interrupted_command();
    talk.wait_ms(4500);
    assert!(talk.has_called(TERMINATE));
    assert_eq!(talk.sweep(), Some(StopReport { remains: RemainingTasks::Unknown, ..StopReport::default() }));
}

#[test]
fn without_background_terminals_commands_are_found_among_the_processes() {
    let mut talk = interrupted_command();
    while talk.has_called(LIST) {
        talk.lack(LIST);
    }
    assert!(matches!(talk.strays(1), Leftovers::Detached));
    assert_eq!(talk.sweep(), Some(StopReport { commands: 1, unlisted: true, ..StopReport::default() }));
    assert_eq!(talk.tasks(), []);
}

#[test]
fn every_helper_is_interrupted_by_its_own_turn_and_before_any_command_ends() {
    let mut talk = Talk::running();
    talk.spawn(MAIN, "child");
    talk.spawn("child", "a-grandchild");
    talk.command("a-grandchild", "run", "c1");
    talk.stop_run(&[]);
    for (thread, turn) in [(MAIN, "t1"), ("child", "run"), ("a-grandchild", "run")] {
        assert!(!talk.has_called(LIST));
        assert_eq!(talk.answer(INTERRUPT, json!({})), json!({"threadId": thread, "turnId": turn}));
        talk.end(thread, turn, "interrupted");
    }
    talk.list(&[("a-grandchild", "c1")]);
    assert_eq!(talk.answer(TERMINATE, json!({"terminated": true}))["threadId"], "a-grandchild");
    talk.list(&[]);
    talk.strays(1);
    assert_eq!(talk.sweep(), Some(StopReport { commands: 1, helpers: 2, ..StopReport::default() }));
}

#[test]
fn a_stop_waits_for_a_helper_that_is_announced_but_has_not_started() {
    let mut talk = Talk::running();
    talk.announce(MAIN, "child");
    talk.stop_run(&[]);
    talk.take(INTERRUPT);
    talk.end(MAIN, "t1", "interrupted");
    talk.wait_ms(500);
    assert!(!talk.has_called(LIST));
    talk.start("child", "run");
    assert_eq!(talk.take(INTERRUPT)["params"]["threadId"], "child");
}

#[test]
fn spared_work_keeps_its_descendants_its_commands_and_its_strays() {
    let mut talk = Talk::running();
    talk.command(MAIN, "t1", "spared");
    talk.spawn(MAIN, "child");
    talk.spawn("child", "grandchild");
    talk.command("grandchild", "run", "c1");
    talk.stop_run(&["main/spared", "child/run"]);
    talk.take(INTERRUPT);
    talk.end(MAIN, "t1", "interrupted");
    talk.list(&[(MAIN, "spared")]);
    assert_eq!(talk.sweep(), Some(StopReport::default()));
    assert!(!talk.has_called(INTERRUPT) && !talk.has_called(TERMINATE) && talk.chores.is_empty());
    assert_eq!(talk.tasks().len(), 3);
}
