use super::*;
use crate::conversation::agent::{GoalStatus, PromptFate};

fn resumed(prompts_in_doubt: &[&str]) -> CodexRig {
    let mut rig = CodexRig::launch(Some(MAIN), prompts_in_doubt);
    rig.answer(GET_GOAL, json!({"goal": null}));
    rig.answer("thread/resume", json!({"thread": {"id": MAIN}}));
    rig
}

#[test]
fn a_new_session_is_named_only_once_there_is_something_to_resume() {
    let mut rig = CodexRig::launch(None, &[]);
    rig.answer("thread/start", json!({"thread": {"id": MAIN}}));
    assert_eq!(rig.events.last(), Some(&Event::Ready { fates: Vec::new() }));
    assert_eq!(rig.alarm(), None);
    rig.prompt("p1", "Hello");
    assert_eq!(rig.events.last(), Some(&Event::Session(MAIN.into())));
}

#[test]
fn an_active_goal_is_paused_before_the_session_resumes() {
    let mut rig = CodexRig::launch(Some(MAIN), &[]);
    rig.answer(GET_GOAL, goal("active"));
    assert!(!rig.has_called("thread/resume"));
    assert_eq!(rig.answer(SET_GOAL, goal("paused")), json!({"threadId": MAIN, "status": "paused"}));
    assert!(rig.has_called("thread/resume"));
    assert!(matches!(rig.events.last(), Some(Event::GoalChanged(Some(goal))) if goal.status == GoalStatus::Paused));
}

#[test]
fn a_finished_goal_is_left_as_it_is_and_reported_once() {
    let mut rig = CodexRig::launch(Some(MAIN), &[]);
    rig.answer(GET_GOAL, goal("complete"));
    rig.answer("thread/resume", json!({"thread": {"id": MAIN}}));
    rig.notify("thread/goal/updated", MAIN, goal("complete"));
    assert!(!rig.has_called(SET_GOAL));
    assert_eq!(rig.events.iter().filter(|event| matches!(event, Event::GoalChanged(Some(_)))).count(), 1);
}

#[test]
fn a_goal_that_cannot_be_paused_is_reported_and_the_session_resumes() {
    let mut rig = CodexRig::launch(Some(MAIN), &[]);
    rig.answer(GET_GOAL, goal("active"));
    rig.refuse(SET_GOAL, "database is locked");
    assert!(matches!(rig.events.last(), Some(Event::Warning(text)) if text.contains("database is locked")));
    assert!(rig.has_called("thread/resume"));
}

#[test]
fn only_a_missing_session_counts_as_lost() {
    for (words, exit) in [
        ("no rollout found for thread id main", AgentExit::SessionLost),
        ("disk full", AgentExit::Failed("Codex could not resume the session: disk full".into())),
    ] {
        let mut rig = CodexRig::launch(Some(MAIN), &[]);
        rig.lack(GET_GOAL);
        rig.refuse("thread/resume", words);
        assert_eq!(rig.exit(), Some(&exit));
    }
}

#[test]
fn resuming_waits_a_while_for_the_last_process_to_let_go() {
    let mut rig = CodexRig::launch(Some(MAIN), &[]);
    rig.lack(GET_GOAL);
    for _ in 0..=10 {
        assert_eq!(rig.exit(), None);
        rig.refuse("thread/resume", "thread main already has an active writer");
        rig.wait_ms(500);
    }
    assert!(matches!(rig.exit(), Some(AgentExit::Failed(cause)) if cause.contains("active writer")));
}

#[test]
fn fates_come_from_every_page_of_history() {
    let mut rig = resumed(&["old", "cut", "never"]);
    rig.answer(HISTORY, json!({"data": [past_turn("t2", "interrupted", &[Some("cut")])], "nextCursor": "more"}));
    let params = rig.answer(HISTORY, json!({"data": [past_turn("t1", "completed", &[Some("x"), Some("old")])]}));
    assert_eq!((&params["cursor"], &params["itemsView"]), (&json!("more"), &json!("full")));
    let fates = vec![
        ("cut".into(), PromptFate::Ran("t2".into(), RunEnd::Interrupted)),
        ("old".into(), PromptFate::Ran("t1".into(), RunEnd::Answered("Done.".into()))),
        ("never".into(), PromptFate::NeverReceived),
    ];
    assert_eq!(rig.events.last(), Some(&Event::Ready { fates }));
}

#[test]
fn history_that_is_refused_silent_or_without_ids_settles_nothing() {
    let histories: [fn(&mut CodexRig); 3] = [
        |rig| rig.refuse(HISTORY, "broken"),
        |rig| rig.wait_ms(15_000),
        |rig| drop(rig.answer(HISTORY, json!({"data": [past_turn("t1", "completed", &[None])]}))),
    ];
    for history in histories {
        let mut rig = resumed(&["p1"]);
        history(&mut rig);
        assert_eq!(rig.events.last(), Some(&Event::Ready { fates: Vec::new() }));
    }
}

#[test]
fn a_key_signs_in_before_anything_is_read_and_our_settings_extend_the_operators() {
    let mut settings = CodexSettings { api_key: Some("key".into()), own_clone: true, ..settings() };
    settings.session.briefing = Some("Ours.".into());
    let mut rig = CodexRig::new(CodexClient::new(settings, None, Vec::new(), Instant::now()));
    rig.answer("initialize", json!({}));
    let config =
        json!({"developer_instructions": "Theirs.", "sandbox_workspace_write": {"writable_roots": ["/cache"]}});
    assert!(!rig.has_called("config/read"));
    assert_eq!(rig.answer("account/login/start", json!({}))["apiKey"], "key");
    assert!(!rig.has_called("thread/start"));
    rig.answer("config/read", json!({"config": config}));

    let start = rig.take("thread/start")["params"].take();
    assert_eq!(start["config"]["sandbox_workspace_write.writable_roots"], json!(["/cache", "/workspace/.git"]));
    assert_eq!(start["developerInstructions"], "Theirs.\n\nOurs.");
}
