use super::*;
use crate::conversation::agent::{GoalCommand, GoalStatus, PauseOutcome};

fn set() -> MachineInput {
    MachineInput::Goal(GoalCommand::Set { objective: "Tidy up".into(), token_budget: Some(99) })
}

/// A Stop has just been ordered in the goal's turn `t1`, or between two turns.
fn stopping(in_turn: bool) -> CodexBench {
    let mut bench = CodexBench::ready();
    bench.feed(set());
    bench.answer(SET_GOAL, goal("active"));
    bench.start(MAIN, "t1");
    if !in_turn {
        bench.end(MAIN, "t1", "completed");
    }
    bench.stop(StopScope::Run { spare: Vec::new() });
    bench
}

fn pause(bench: &CodexBench) -> Option<PauseOutcome> {
    bench.last(|event| if let Event::GoalPause(outcome) = event { Some(outcome.clone()) } else { None })
}

fn status(bench: &CodexBench) -> Option<Result<Option<GoalStatus>, String>> {
    bench.last(|event| match event {
        Event::GoalAnswer(answer) => Some(answer.clone().map(|goal| goal.map(|goal| goal.status))),
        _ => None,
    })
}

#[test]
fn the_goal_is_paused_by_status_alone_before_the_interrupt() {
    let mut bench = stopping(true);
    assert!(!bench.has_called(INTERRUPT));
    assert_eq!(bench.answer(SET_GOAL, goal("paused")), json!({"threadId": MAIN, "status": "paused"}));
    assert_eq!(pause(&bench), Some(PauseOutcome::Paused));
    assert!(bench.has_called(INTERRUPT));
}

#[test]
fn a_refused_pause_does_not_hold_back_the_interrupt() {
    let mut bench = stopping(true);
    bench.refuse(SET_GOAL, "database is locked");
    assert_eq!(pause(&bench), Some(PauseOutcome::Failed("database is locked".into())));
    assert!(bench.has_called(INTERRUPT));
}

#[test]
fn a_silent_pause_is_settled_by_reading_and_not_by_repeating() {
    let still_active = PauseOutcome::Failed("Codex still shows it as active".into());
    for (read, outcome) in
        [(Some("paused"), PauseOutcome::Paused), (Some("active"), still_active), (None, PauseOutcome::Unknown)]
    {
        let mut bench = stopping(true);
        bench.take(SET_GOAL);
        bench.wait_ms(750);
        bench.take(INTERRUPT);
        bench.end(MAIN, "t1", "interrupted");
        bench.list(&[]);
        bench.leftovers(0);
        bench.wait_ms(1250);
        assert_eq!(bench.stop_report(), None);
        match read {
            Some(status) => drop(bench.answer(GET_GOAL, goal(status))),
            None => bench.wait_ms(1000),
        }
        assert_eq!((pause(&bench), bench.stop_report()), (Some(outcome), Some(StopReport::default())));
        assert!(!bench.has_called(SET_GOAL));
    }
}

#[test]
fn the_pause_is_tried_even_if_the_read_fails() {
    let mut bench = CodexBench::running();
    bench.stop(StopScope::Run { spare: Vec::new() });
    bench.refuse(GET_GOAL, "database is locked");
    bench.answer(SET_GOAL, goal("paused"));
    assert_eq!(pause(&bench), Some(PauseOutcome::Paused));
}

#[test]
fn a_codex_without_goals_says_so_and_is_still_interrupted() {
    let mut bench = CodexBench::running();
    bench.feed(set());
    bench.lack(SET_GOAL);
    assert_eq!(status(&bench), Some(Err("The installed Codex does not support goals.".into())));
    bench.stop(StopScope::Run { spare: Vec::new() });
    bench.lack(GET_GOAL);
    assert_eq!(pause(&bench), Some(PauseOutcome::Unsupported));
    assert!(bench.has_called(INTERRUPT));
}

#[test]
fn a_turn_that_starts_while_the_pause_is_in_flight_is_interrupted() {
    let mut bench = stopping(false);
    bench.answer(SET_GOAL, goal("paused"));
    bench.wait_ms(150);
    bench.start(MAIN, "t2");
    assert_eq!(bench.take(INTERRUPT)["params"]["turnId"], "t2");
    bench.end(MAIN, "t2", "interrupted");
    bench.list(&[]);
    bench.leftovers(0);
    assert_eq!(bench.stop_report(), Some(StopReport::default()));
}

#[test]
fn a_goal_that_goes_on_after_its_stop_is_stopped_again_until_new_work_is_asked_for() {
    let mut bench = stopping(false);
    bench.refuse(SET_GOAL, "database is locked");
    bench.wait_ms(300);
    bench.list(&[]);
    bench.leftovers(0);
    assert!(bench.stop_report().is_some());
    bench.start(MAIN, "t2");
    bench.answer(SET_GOAL, goal("paused"));
    assert_eq!(bench.take(INTERRUPT)["params"]["turnId"], "t2");
    bench.end(MAIN, "t2", "interrupted");
    bench.prompt_into("p1", "t3");
    bench.start(MAIN, "t3");
    bench.wait_ms(9000);
    assert!(!bench.has_called(INTERRUPT));
}

#[test]
fn a_stop_pauses_a_goal_that_is_still_being_set() {
    let mut bench = CodexBench::ready();
    bench.feed(set());
    bench.take(SET_GOAL);
    bench.stop(StopScope::Run { spare: Vec::new() });
    assert_eq!(bench.take(SET_GOAL)["params"]["status"], "paused");
}

#[test]
fn a_stale_read_does_not_undo_a_notification() {
    let mut bench = CodexBench::ready();
    bench.feed(MachineInput::Goal(GoalCommand::Read));
    let mut newer = goal("complete");
    newer["goal"]["updatedAt"] = json!(2);
    bench.notify("thread/goal/updated", MAIN, newer);
    bench.answer(GET_GOAL, goal("active"));
    assert_eq!(status(&bench), Some(Ok(Some(GoalStatus::Complete))));
}

#[test]
fn a_silent_command_is_settled_by_reading() {
    let mut bench = CodexBench::ready();
    bench.feed(set());
    bench.wait_ms(10_000);
    bench.answer(GET_GOAL, goal("active"));
    assert_eq!(status(&bench), Some(Ok(Some(GoalStatus::Active))));
}

#[test]
fn resuming_no_goal_is_no_error() {
    let mut bench = CodexBench::ready();
    bench.feed(MachineInput::Goal(GoalCommand::Resume));
    bench.refuse(SET_GOAL, "cannot update goal for thread main: no goal exists");
    assert_eq!(status(&bench), Some(Ok(None)));
}
