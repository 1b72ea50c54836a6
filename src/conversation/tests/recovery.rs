use super::*;

fn crashed() -> (Thread, PromptId) {
    let (mut thread, _) = Thread::working();
    thread.crash();
    let id = thread.start.as_ref().unwrap().prompts_in_doubt[0].clone();
    (thread, id)
}

#[test]
fn a_cut_off_turn_that_did_finish_is_answered() {
    let (mut thread, id) = crashed();
    thread.ready_with(vec![(id, PromptFate::Ran("1".into(), RunEnd::Answered("Done".into())))]);
    assert_eq!((thread.answers(), thread.posts.len(), &thread.commands[..]), (vec!["Done"], 1, &[][..]));
}

#[test]
fn a_prompt_that_was_received_is_never_rerun_unasked() {
    let (mut thread, id) = crashed();
    thread.ready_with(vec![(id, PromptFate::NeverReceived)]);
    assert_eq!(
        thread.shown(),
        [&Notice::Offer { reason: OfferReason::Restart { unconfirmed: false }, acceptance: None }]
    );
    assert_eq!(thread.commands, []);
    thread.click(thread.last_post().0, Choice::Accept);
    assert!(thread.prompt().text.ends_with("Go on with it:\n> first"));
}

#[test]
fn a_missed_stop_applies_before_anything_runs() {
    let (mut thread, first) = Thread::working();
    let waiting = thread.say("!queue second");
    thread.gate = Gate::CatchingUp;
    thread.crash();
    thread.say("stop");
    thread.gate = Gate::Open;
    thread.feed(Input::Tick);
    assert_eq!([thread.states[&first], thread.states[&waiting]], [MessageState::Stopped, MessageState::Withdrawn]);
    assert_eq!((thread.posts.len(), thread.start), (1, None));
}

#[test]
fn a_lost_session_starts_afresh_once_and_says_so() {
    let (mut thread, _) = Thread::working();
    thread.answer("One");
    thread.crash();
    thread.say("second");
    thread.process_gone(AgentExit::SessionLost);
    assert_eq!((thread.last_post().1, &thread.start.as_ref().unwrap().session), (Notice::SessionLost, &None));
    thread.process_gone(AgentExit::SessionLost);
    assert!(
        matches!(thread.last_post().1, Notice::Offer { reason: OfferReason::Failure(_), acceptance: None })
            && thread.core.is_dormant()
    );
}

#[test]
fn a_shutdown_leaves_no_placeholder_and_waiting_messages_run_afterwards() {
    let (mut thread, _) = Thread::working();
    thread.gate = Gate::ShuttingDown;
    thread.say("second");
    thread.feed(Input::Shutdown(ShutdownKind::LeaveWorkingAgents));
    assert_eq!(
        thread.shown(),
        [&Notice::Offer { reason: OfferReason::Restart { unconfirmed: false }, acceptance: None }]
    );
    assert_eq!(thread.commands, [RuntimeCommand::End]);
    thread.gate = Gate::Open;
    thread.crash();
    thread.ready();
    assert_eq!(thread.prompt().text, "From ana: second");
}

#[test]
fn an_old_message_is_offered_instead_of_run_even_if_it_was_just_edited() {
    let mut thread = Thread::new();
    let message = thread.write_message(ANA, Audience::Bot, "first");
    thread.wait(3601);
    let revised = thread.next_ts();
    thread.feed(Input::Message(Message { revised, ..message }));
    assert!(
        matches!(thread.last_post().1, Notice::Offer { reason: OfferReason::Late { .. }, acceptance: None })
            && thread.start.is_none()
    );
    thread.click(thread.last_post().0, Choice::Accept);
    thread.ready();
    assert!(thread.prompt().text.ends_with("From ana: first"));
}

#[test]
fn a_panic_fails_the_turn_instead_of_running_it_again() {
    let mut thread = Thread::new();
    thread.say("first");
    thread.core = Conversation::new(thread.core.root, thread.core.saved().clone());
    thread.feed(Input::Restored(Outage::Panic));
    assert!(thread.shown() == [&failure(TurnFailure::Panic)] && thread.core.is_dormant());
}

#[test]
fn a_drain_does_not_wait_for_a_turn_that_only_a_new_agent_could_recover() {
    let (mut thread, _) = Thread::working();
    thread.gate = Gate::Draining;
    thread.crash();
    assert!(!thread.core.saved().is_working());
    thread.gate = Gate::Open;
    thread.feed(Input::Tick);
    let asked_about = thread.start.as_ref().unwrap().prompts_in_doubt.clone();
    let answered = PromptFate::Ran("run".into(), RunEnd::Answered("Done".into()));
    thread.ready_with(vec![(asked_about[0].clone(), answered)]);
    assert_eq!((thread.answers(), thread.core.saved().is_unfinished()), (vec!["Done"], false));
}

#[test]
fn retention_takes_a_goals_text_and_leaves_the_session() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(Event::GoalChanged(goal(GoalStatus::Paused)));
    thread.answer("Done");
    let mut saved = thread.core.saved().clone();
    assert!(saved.goal.is_some());
    saved.forget();
    assert_eq!((saved.goal, &saved.session), (None, &thread.core.saved().session));
}
