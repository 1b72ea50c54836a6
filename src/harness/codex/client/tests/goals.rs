use super::*;
use crate::conversation::agent::{GoalCommand, GoalStatus, PauseOutcome};

fn set() -> MachineInput {
    MachineInput::Goal(GoalCommand::Set { objective: "Tidy up".into(), token_budget: Some(99) })
}

/// A Stop has just been ordered in the goal's turn `t1`, or between two turns.
fn stopping(in_turn: bool) -> CodexRig {
    let mut rig = CodexRig::ready();
    rig.feed(set());
    rig.answer(SET_GOAL, goal("active"));
    rig.start(MAIN, "t1");
    if !in_turn {
        rig.end(MAIN, "t1", "completed");
    }
    rig.stop(StopScope::Run { spare: Vec::new() });
    rig
}

fn pause(rig: &CodexRig) -> Option<PauseOutcome> {
    rig.last(|event| if let Event::GoalPause(outcome) = event { Some(outcome.clone()) } else { None })
}

fn status(rig: &CodexRig) -> Option<Result<Option<GoalStatus>, String>> {
    rig.last(|event| match event {
        Event::GoalAnswer(answer) => Some(answer.clone().map(|goal| goal.map(|goal| goal.status))),
        _ => None,
    })
}

#[test]
fn the_goal_is_paused_by_status_alone_before_the_interrupt() {
    let mut rig = stopping(true);
    assert!(!rig.has_called(INTERRUPT));
    assert_eq!(rig.answer(SET_GOAL, goal("paused")), json!({"threadId": MAIN, "status": "paused"}));
    assert_eq!(pause(&rig), Some(PauseOutcome::Paused));
    assert!(rig.has_called(INTERRUPT));
}

#[test]
fn a_refused_pause_does_not_hold_back_the_interrupt() {
    let mut rig = stopping(true);
    rig.refuse(SET_GOAL, "database is locked");
    assert_eq!(pause(&rig), Some(PauseOutcome::Failed("database is locked".into())));
    assert!(rig.has_called(INTERRUPT));
}

#[test]
fn a_silent_pause_is_settled_by_reading_and_not_by_repeating() {
    let still_active = PauseOutcome::Failed("Codex still shows it as active".into());
    for (read, outcome) in
        [(Some("paused"), PauseOutcome::Paused), (Some("active"), still_active), (None, PauseOutcome::Unknown)]
    {
        let mut rig = stopping(true);
        rig.take(SET_GOAL);
        rig.wait_ms(750);
        rig.take(INTERRUPT);
        rig.end(MAIN, "t1", "interrupted");
        rig.list(&[]);
        rig.leftovers(0);
        rig.wait_ms(1250);
        assert_eq!(rig.stop_report(), None);
        match read {
            Some(status) => drop(rig.answer(GET_GOAL, goal(status))),
            None => rig.wait_ms(1000),
        }
        assert_eq!((pause(&rig), rig.stop_report()), (Some(outcome), Some(StopReport::default())));
        assert!(!rig.has_called(SET_GOAL));
    }
}

#[test]
fn the_pause_is_tried_even_if_the_read_fails() {
    let mut rig = CodexRig::running();
    rig.stop(StopScope::Run { spare: Vec::new() });
    rig.refuse(GET_GOAL, "database is locked");
    rig.answer(SET_GOAL, goal("paused"));
    assert_eq!(pause(&rig), Some(PauseOutcome::Paused));
}

#[test]
fn a_codex_without_goals_says_so_and_is_still_interrupted() {
    let mut rig = CodexRig::running();
    rig.feed(set());
    rig.lack(SET_GOAL);
    assert_eq!(status(&rig), Some(Err("The installed Codex does not support goals.".into())));
    rig.stop(StopScope::Run { spare: Vec::new() });
    rig.lack(GET_GOAL);
    assert_eq!(pause(&rig), Some(PauseOutcome::Unsupported));
    assert!(rig.has_called(INTERRUPT));
}

#[test]
fn a_turn_that_starts_while_the_pause_is_in_flight_is_interrupted() {
    let mut rig = stopping(false);
    rig.answer(SET_GOAL, goal("paused"));
    rig.wait_ms(150);
    rig.start(MAIN, "t2");
    assert_eq!(rig.take(INTERRUPT)["params"]["turnId"], "t2");
    rig.end(MAIN, "t2", "interrupted");
    rig.list(&[]);
    rig.leftovers(0);
    assert_eq!(rig.stop_report(), Some(StopReport::default()));
}

#[test]
fn a_goal_that_goes_on_after_its_stop_is_stopped_again_until_new_work_is_asked_for() {
    let mut rig = stopping(false);
    rig.refuse(SET_GOAL, "database is locked");
    rig.wait_ms(300);
    rig.list(&[]);
    rig.leftovers(0);
    assert!(rig.stop_report().is_some());
    rig.start(MAIN, "t2");
    rig.answer(SET_GOAL, goal("paused"));
    assert_eq!(rig.take(INTERRUPT)["params"]["turnId"], "t2");
    rig.end(MAIN, "t2", "interrupted");
    rig.prompt_into("p1", "t3");
    rig.start(MAIN, "t3");
    rig.wait_ms(9000);
    assert!(!rig.has_called(INTERRUPT));
}

#[test]
fn a_stop_pauses_a_goal_that_is_still_being_set() {
    let mut rig = CodexRig::ready();
    rig.feed(set());
    rig.take(SET_GOAL);
    rig.stop(StopScope::Run { spare: Vec::new() });
    assert_eq!(rig.take(SET_GOAL)["params"]["status"], "paused");
}

#[test]
fn a_stale_read_does_not_undo_a_notification() {
    let mut rig = CodexRig::ready();
    rig.feed(MachineInput::Goal(GoalCommand::Read));
    let mut newer = goal("complete");
    newer["goal"]["updatedAt"] = json!(2);
    rig.notify("thread/goal/updated", MAIN, newer);
    rig.answer(GET_GOAL, goal("active"));
    assert_eq!(status(&rig), Some(Ok(Some(GoalStatus::Complete))));
}

#[test]
fn a_silent_command_is_settled_by_reading() {
    let mut rig = CodexRig::ready();
    rig.feed(set());
    rig.wait_ms(10_000);
    rig.answer(GET_GOAL, goal("active"));
    assert_eq!(status(&rig), Some(Ok(Some(GoalStatus::Active))));
}

#[test]
fn resuming_no_goal_is_no_error() {
    let mut rig = CodexRig::ready();
    rig.feed(MachineInput::Goal(GoalCommand::Resume));
    rig.refuse(SET_GOAL, "cannot update goal for thread main: no goal exists");
    assert_eq!(status(&rig), Some(Ok(None)));
}
