use super::*;
use crate::conversation::agent::{GoalCommand, GoalStatus, PauseOutcome};

fn set() -> Input {
    Input::Goal(GoalCommand::Set { objective: "Tidy up".into(), token_budget: Some(99) })
}

/// A Stop has just been ordered in the goal's turn `t1`, or between two turns.
fn stopping(in_turn: bool) -> Talk {
    let mut talk = Talk::ready();
    talk.feed(set());
    talk.answer(SET_GOAL, goal("active"));
    talk.start(MAIN, "t1");
    if !in_turn {
        talk.end(MAIN, "t1", "completed");
    }
    talk.stop(StopScope::Run { spare: Vec::new() });
    talk
}

fn pause(talk: &Talk) -> Option<PauseOutcome> {
    talk.last(|event| if let Event::GoalPause(outcome) = event { Some(outcome.clone()) } else { None })
}

fn status(talk: &Talk) -> Option<Result<Option<GoalStatus>, String>> {
    talk.last(|event| match event {
        Event::GoalAnswer(answer) => Some(answer.clone().map(|goal| goal.map(|goal| goal.status))),
        _ => None,
    })
}

#[test]
fn the_goal_is_paused_by_status_alone_before_the_interrupt() {
    let mut talk = stopping(true);
    assert!(!talk.has_called(INTERRUPT));
    assert_eq!(talk.answer(SET_GOAL, goal("paused")), json!({"threadId": MAIN, "status": "paused"}));
    assert_eq!(pause(&talk), Some(PauseOutcome::Paused));
    assert!(talk.has_called(INTERRUPT));
}

#[test]
fn a_refused_pause_does_not_hold_back_the_interrupt() {
    let mut talk = stopping(true);
    talk.refuse(SET_GOAL, "database is locked");
    assert_eq!(pause(&talk), Some(PauseOutcome::Failed("database is locked".into())));
    assert!(talk.has_called(INTERRUPT));
}

#[test]
fn a_silent_pause_is_settled_by_reading_and_not_by_repeating() {
    let still_active = PauseOutcome::Failed("Codex still shows it as active".into());
    for (read, outcome) in
        [(Some("paused"), PauseOutcome::Paused), (Some("active"), still_active), (None, PauseOutcome::Unknown)]
    {
        let mut talk = stopping(true);
        talk.take(SET_GOAL);
        talk.wait_ms(750);
        talk.take(INTERRUPT);
        talk.end(MAIN, "t1", "interrupted");
        talk.list(&[]);
        talk.strays(0);
        talk.wait_ms(1250);
        assert_eq!(talk.sweep(), None);
        match read {
            Some(status) => drop(talk.answer(GET_GOAL, goal(status))),
            None => talk.wait_ms(1000),
        }
        assert_eq!((pause(&talk), talk.sweep()), (Some(outcome), Some(StopReport::default())));
        assert!(!talk.has_called(SET_GOAL));
    }
}

#[test]
fn the_pause_is_tried_even_if_the_read_fails() {
    let mut talk = Talk::running();
    talk.stop(StopScope::Run { spare: Vec::new() });
    talk.refuse(GET_GOAL, "database is locked");
    talk.answer(SET_GOAL, goal("paused"));
    assert_eq!(pause(&talk), Some(PauseOutcome::Paused));
}

#[test]
fn a_codex_without_goals_says_so_and_is_still_interrupted() {
    let mut talk = Talk::running();
    talk.feed(set());
    talk.lack(SET_GOAL);
    assert_eq!(status(&talk), Some(Err("The installed Codex does not support goals.".into())));
    talk.stop(StopScope::Run { spare: Vec::new() });
    talk.lack(GET_GOAL);
    assert_eq!(pause(&talk), Some(PauseOutcome::Unsupported));
    assert!(talk.has_called(INTERRUPT));
}

#[test]
fn a_turn_that_starts_while_the_pause_is_in_flight_is_interrupted() {
    let mut talk = stopping(false);
    talk.answer(SET_GOAL, goal("paused"));
    talk.wait_ms(150);
    talk.start(MAIN, "t2");
    assert_eq!(talk.take(INTERRUPT)["params"]["turnId"], "t2");
    talk.end(MAIN, "t2", "interrupted");
    talk.list(&[]);
    talk.strays(0);
    assert_eq!(talk.sweep(), Some(StopReport::default()));
}

#[test]
fn a_goal_that_goes_on_after_its_stop_is_stopped_again_until_new_work_is_asked_for() {
    let mut talk = stopping(false);
    talk.refuse(SET_GOAL, "database is locked");
    talk.wait_ms(300);
    talk.list(&[]);
    talk.strays(0);
    assert!(talk.sweep().is_some());
    talk.start(MAIN, "t2");
    talk.answer(SET_GOAL, goal("paused"));
    assert_eq!(talk.take(INTERRUPT)["params"]["turnId"], "t2");
    talk.end(MAIN, "t2", "interrupted");
    talk.prompt_into("p1", "t3");
    talk.start(MAIN, "t3");
    talk.wait_ms(9000);
    assert!(!talk.has_called(INTERRUPT));
}

#[test]
fn a_stop_pauses_a_goal_that_is_still_being_set() {
    let mut talk = Talk::ready();
    talk.feed(set());
    talk.take(SET_GOAL);
    talk.stop(StopScope::Run { spare: Vec::new() });
    assert_eq!(talk.take(SET_GOAL)["params"]["status"], "paused");
}

#[test]
fn a_stale_read_does_not_undo_a_notification() {
    let mut talk = Talk::ready();
    talk.feed(Input::Goal(GoalCommand::Read));
    let mut newer = goal("complete");
    newer["goal"]["updatedAt"] = json!(2);
    talk.notify("thread/goal/updated", MAIN, newer);
    talk.answer(GET_GOAL, goal("active"));
    assert_eq!(status(&talk), Some(Ok(Some(GoalStatus::Complete))));
}

#[test]
fn a_silent_command_is_settled_by_reading() {
    let mut talk = Talk::ready();
    talk.feed(set());
    talk.wait_ms(10_000);
    talk.answer(GET_GOAL, goal("active"));
    assert_eq!(status(&talk), Some(Ok(Some(GoalStatus::Active))));
}

#[test]
fn resuming_no_goal_is_no_error() {
    let mut talk = Talk::ready();
    talk.feed(Input::Goal(GoalCommand::Resume));
    talk.refuse(SET_GOAL, "cannot update goal for thread main: no goal exists");
    assert_eq!(status(&talk), Some(Ok(None)));
}
