use super::*;
use crate::conversation::agent::{GoalStatus, PromptFate};

fn resumed(inquire: &[&str]) -> Talk {
    let mut talk = Talk::launch(Some(MAIN), inquire);
    talk.answer(GET_GOAL, json!({"goal": null}));
    talk.answer("thread/resume", json!({"thread": {"id": MAIN}}));
    talk
}

#[test]
fn a_new_session_is_named_only_once_there_is_something_to_resume() {
    let mut talk = Talk::launch(None, &[]);
    talk.answer("thread/start", json!({"thread": {"id": MAIN}}));
    assert_eq!(talk.events.last(), Some(&Event::Ready { fates: Vec::new() }));
    assert_eq!(talk.machine.deadline(), None);
    talk.prompt("p1", "Hello");
    assert_eq!(talk.events.last(), Some(&Event::Session(MAIN.into())));
}

#[test]
fn an_active_goal_is_paused_before_the_session_resumes() {
    let mut talk = Talk::launch(Some(MAIN), &[]);
    talk.answer(GET_GOAL, goal("active"));
    assert!(!talk.has_called("thread/resume"));
    assert_eq!(talk.answer(SET_GOAL, goal("paused")), json!({"threadId": MAIN, "status": "paused"}));
    assert!(talk.has_called("thread/resume"));
    assert!(matches!(talk.events.last(), Some(Event::GoalChanged(Some(goal))) if goal.status == GoalStatus::Paused));
}

#[test]
fn a_finished_goal_is_left_as_it_is_and_reported_once() {
    let mut talk = Talk::launch(Some(MAIN), &[]);
    talk.answer(GET_GOAL, goal("complete"));
    talk.answer("thread/resume", json!({"thread": {"id": MAIN}}));
    talk.notify("thread/goal/updated", MAIN, goal("complete"));
    assert!(!talk.has_called(SET_GOAL));
    assert_eq!(talk.events.iter().filter(|event| matches!(event, Event::GoalChanged(Some(_)))).count(), 1);
}

#[test]
fn a_goal_that_cannot_be_paused_is_reported_and_the_session_resumes() {
    let mut talk = Talk::launch(Some(MAIN), &[]);
    talk.answer(GET_GOAL, goal("active"));
    talk.refuse(SET_GOAL, "database is locked");
    assert!(matches!(talk.events.last(), Some(Event::Warning(text)) if text.contains("database is locked")));
    assert!(talk.has_called("thread/resume"));
}

#[test]
fn only_a_missing_session_counts_as_lost() {
    for (words, exit) in [
        ("no rollout found for thread id main", AgentExit::SessionLost),
        ("disk full", AgentExit::Failed("Codex could not resume the session: disk full".into())),
    ] {
        let mut talk = Talk::launch(Some(MAIN), &[]);
        talk.lack(GET_GOAL);
        talk.refuse("thread/resume", words);
        assert_eq!(talk.exit(), Some(&exit));
    }
}

#[test]
fn resuming_waits_a_while_for_the_last_process_to_let_go() {
    let mut talk = Talk::launch(Some(MAIN), &[]);
    talk.lack(GET_GOAL);
    for _ in 0..=10 {
        assert_eq!(talk.exit(), None);
        talk.refuse("thread/resume", "thread main already has an active writer");
        talk.wait_ms(500);
    }
    assert!(matches!(talk.exit(), Some(AgentExit::Failed(cause)) if cause.contains("active writer")));
}

#[test]
fn fates_come_from_every_page_of_history() {
    let mut talk = resumed(&["old", "cut", "never"]);
    talk.answer(HISTORY, json!({"data": [past_turn("t2", "interrupted", &[Some("cut")])], "nextCursor": "more"}));
    let params = talk.answer(HISTORY, json!({"data": [past_turn("t1", "completed", &[Some("x"), Some("old")])]}));
    assert_eq!((&params["cursor"], &params["itemsView"]), (&json!("more"), &json!("full")));
    let fates = vec![
        ("cut".into(), PromptFate::Ran("t2".into(), RunEnd::Interrupted)),
        ("old".into(), PromptFate::Ran("t1".into(), RunEnd::Answered("Done.".into()))),
        ("never".into(), PromptFate::NeverReceived),
    ];
    assert_eq!(talk.events.last(), Some(&Event::Ready { fates }));
}

#[test]
fn history_that_is_refused_silent_or_without_ids_settles_nothing() {
    let histories: [fn(&mut Talk); 3] = [
        |talk| talk.refuse(HISTORY, "broken"),
        |talk| talk.wait_ms(15_000),
        |talk| drop(talk.answer(HISTORY, json!({"data": [past_turn("t1", "completed", &[None])]}))),
    ];
    for history in histories {
        let mut talk = resumed(&["p1"]);
        history(&mut talk);
        assert_eq!(talk.events.last(), Some(&Event::Ready { fates: Vec::new() }));
    }
}
