use super::*;

#[test]
fn a_quick_turn_shows_nothing_but_its_answer() {
    let mut thread = Thread::new();
    let message = thread.say("hello");
    thread.ready();
    assert!(thread.take_prompt().text.ends_with("From ana: hello"));
    thread.answer("Hi");
    thread.wait(60);
    assert_eq!((thread.answers(), thread.posts.len(), &thread.reactions[..]), (vec!["Hi"], 1, &[][..]));
    assert_eq!(thread.states[&message], MessageState::Answered);
}

#[test]
fn a_quiet_turn_counts_its_minutes_and_is_never_cut_short() {
    let (mut thread, _) = Thread::working();
    assert_eq!(
        thread.progress(),
        Some(&TurnProgress { minutes: 0, activity: TurnActivity::Working(None), narration: None, checklist: None })
    );
    thread.wait(4 * 60);
    assert_eq!(
        thread.progress(),
        Some(&TurnProgress { minutes: 4, activity: TurnActivity::Working(None), narration: None, checklist: None })
    );
    thread.wait(10 * 3600);
    assert!(
        matches!(thread.progress(), Some(TurnProgress { minutes: 604, activity: TurnActivity::Quiet(silence), .. }) if silence.as_secs() == 604 * 60)
    );
    thread.answer("Done");
    assert_eq!((thread.answers(), thread.progress()), (vec!["Done"], None));
}

#[test]
fn a_streamed_token_changes_nothing_that_is_saved() {
    let (mut thread, _) = Thread::working();
    let before = (thread.core.saved().clone(), thread.posts.clone());
    thread.agent_event(Event::Progress);
    assert_eq!((thread.core.saved().clone(), thread.posts), before);
}

#[test]
fn an_agent_that_goes_idle_without_a_word_is_reported_in_its_own() {
    let (mut thread, _) = Thread::working();
    thread.wait(600);
    thread.agent_event(Event::Idle(RunEnd::Failed("stream disconnected".into())));
    thread.wait(1);
    assert!(thread.progress().is_some());
    thread.wait(1);
    assert_eq!(thread.shown(), [&failure(TurnFailure::Error("stream disconnected".into()))]);
}

#[test]
fn a_start_that_hangs_names_its_stage_and_the_next_message_works() {
    let mut thread = Thread::new();
    thread.say("hello");
    thread.agent_event(Event::Stage("resuming the session".into()));
    thread.wait(60);
    assert_eq!(thread.shown(), [&failure(TurnFailure::Hung(AgentStage::Reported("resuming the session".into())))]);
    assert_eq!(thread.next_command(), RuntimeCommand::End);
    thread.say("again");
    thread.process_gone(AgentExit::Ended);
    thread.ready();
    assert!(thread.prompt().text.ends_with("again"));
}

#[test]
fn a_turn_whose_pod_can_not_start_claims_no_work_and_is_not_hung() {
    let mut thread = Thread::new();
    thread.say("hello");
    thread.wait(3);
    thread.report(AgentReport::Blocked("Unschedulable".into()));
    assert_eq!(thread.progress().unwrap().activity, TurnActivity::WaitingForPlace("Unschedulable".into()));
    thread.wait(600);
    thread.report(AgentReport::Preparing("Starting".into()));
    assert_eq!(thread.progress().unwrap().activity, TurnActivity::Working(Some("Starting".into())));
}

#[test]
fn a_slow_clone_is_not_a_hung_agent() {
    let mut thread = Thread::new();
    thread.say("hello");
    thread.report(AgentReport::Preparing("Cloning".into()));
    thread.wait(600);
    assert_eq!(thread.progress().unwrap().activity, TurnActivity::Working(Some("Cloning".into())));
}

#[test]
fn a_turn_that_only_retries_says_why_and_is_ended_at_the_limit() {
    let (mut thread, _) = Thread::working();
    for _ in 0..30 {
        thread.agent_event(Event::Retrying("no route".into()));
        assert_eq!(thread.progress().unwrap().activity, TurnActivity::Retrying("no route".into()));
        thread.wait(60);
    }
    assert_eq!(
        thread.shown(),
        [&failure(TurnFailure::OnlyRetried { limit: thread.limits.retrying, cause: "no route".into() })]
    );
    assert_eq!(thread.commands, [RuntimeCommand::End]);
}

#[test]
fn an_empty_turn_can_be_retried_once() {
    let (mut thread, _) = Thread::working();
    thread.end_run(RunEnd::Silent);
    let (post, notice) = thread.last_post();
    assert_eq!(notice, failure(TurnFailure::Empty));
    thread.click(post, Choice::Accept);
    thread.click(post, Choice::Accept);
    assert_eq!(thread.take_prompt().text, "From ana: first");
    thread.answer("Done");
    assert_eq!((&thread.commands[..], thread.hint), (&[][..], Some(Hint::OfferGone)));
}

#[test]
fn an_event_of_an_earlier_process_or_run_changes_nothing() {
    let (mut thread, _) = Thread::working();
    let old = thread.start.clone().unwrap().generation;
    thread.process_gone(AgentExit::Failed("was killed".into()));
    thread.say("again");
    thread.ready();
    thread.take_prompt();
    thread.feed(Input::Agent(old, AgentReport::Event(Event::RunEnded("2".into(), RunEnd::Answered("Stale".into())))));
    thread.agent_event(Event::RunEnded("1".into(), RunEnd::Answered("Stale".into())));
    assert_eq!(thread.shown(), [&failure(TurnFailure::Error("was killed".into()))]);
    assert!(thread.core.saved().is_working());
}

#[test]
fn an_idle_agent_is_ended_and_its_session_resumed() {
    let (mut thread, _) = Thread::working();
    thread.answer("Done");
    assert_eq!(thread.core.demand(), SlotDemand::Idle);
    thread.wait(thread.limits.idle.as_secs());
    assert_eq!(thread.next_command(), RuntimeCommand::End);
    thread.process_gone(AgentExit::Ended);
    assert!(thread.core.is_dormant());
    thread.say("again");
    assert_eq!(thread.start.unwrap().session, Some("session".into()));
}

#[test]
fn a_thread_without_a_slot_is_told_and_waits_without_a_deadline() {
    let mut thread = Thread { is_manual: true, ..Thread::new() };
    let message = thread.say("hello");
    thread.feed(Input::Slot(SlotUpdate::Queued));
    thread.wait(3600);
    assert_eq!(
        (&thread.progress().unwrap().activity, &thread.reactions[..]),
        (&TurnActivity::WaitingForSlot, &[(message, StatusReaction::Waiting)][..])
    );
}
