use super::*;

#[test]
fn one_run_can_answer_several_messages() {
    let (mut thread, first) = Thread::working();
    let second = thread.say("second");
    let steered = thread.prompt();
    assert_eq!(
        (thread.states[&second], &thread.reactions[..]),
        (MessageState::Sent, &[(second, StatusReaction::Waiting)][..])
    );
    thread.agent_event(Event::Received(steered.id));
    thread.answer("Both");
    assert_eq!([thread.states[&first], thread.states[&second]], [MessageState::Answered; 2]);
    assert_eq!((thread.posts.len(), &thread.reactions[..]), (1, &[][..]));
}

#[test]
fn two_requests_with_one_timestamp_are_each_sent_once() {
    let (mut thread, _) = Thread::working();
    let message = thread.write_message(ANA, Audience::Bot, "again");
    for _ in 0..2 {
        thread.feed(Input::Message(message.clone()));
        let steered = thread.prompt();
        thread.agent_event(Event::Received(steered.id));
    }
    thread.feed(Input::Message(message));
    thread.prompt();
    assert_eq!(thread.commands, []);
}

#[test]
fn a_late_echo_settles_its_message_late() {
    let (mut thread, _) = Thread::working();
    let second = thread.say("second");
    let steered = thread.prompt();
    thread.answer("One");
    assert_eq!(thread.states[&second], MessageState::Sent);
    thread.begin_run();
    thread.agent_event(Event::Received(steered.id));
    thread.answer("Two");
    assert_eq!((thread.answers(), thread.states[&second]), (vec!["One", "Two"], MessageState::Answered));
    assert_eq!(thread.commands, []);
}

#[test]
fn a_repeated_or_unknown_echo_takes_no_other_place() {
    let mut thread = Thread::new();
    thread.say("first");
    thread.ready();
    let first = thread.take_prompt();
    let second = thread.say("second");
    thread.agent_event(Event::Received(first.id));
    thread.agent_event(Event::Received("".into()));
    assert_eq!(thread.states[&second], MessageState::Sent);
}

#[test]
fn a_harness_that_cannot_steer_queues() {
    let (mut thread, _) = Thread::working();
    thread.abilities.steer = false;
    thread.say("second");
    assert_eq!(thread.commands, []);
    thread.answer("One");
    assert_eq!(thread.prompt().text, "From ana: second");
}

#[test]
fn waiting_messages_run_in_the_order_in_which_they_were_written() {
    let (mut thread, _) = Thread::working();
    let earlier = thread.write_message(ANA, Audience::Bot, "!queue earlier");
    thread.say("!queue later");
    thread.feed(Input::Message(earlier));
    thread.answer("One");
    assert_eq!(thread.prompt().text, "From ana: earlier");
}

#[test]
fn a_waiting_message_can_be_edited_or_deleted() {
    let (mut thread, _) = Thread::working();
    let (deleted, edited) = (thread.say("!queue one"), thread.say("!queue two"));
    let [older, newer] = ["!queue stale", "!queue fresh"]
        .map(|text| Message { ts: edited, ..thread.write_message(ANA, Audience::Bot, text) });
    thread.wait(2 * 3600);
    thread.feed(Input::Deleted { message: deleted, at: None });
    thread.feed(Input::Edited(newer));
    thread.feed(Input::Edited(older));
    thread.answer("One");
    assert_eq!((thread.prompt().text.as_str(), thread.states[&deleted]), ("From ana: fresh", MessageState::Withdrawn));
}

fn steered_when_the_agent_died() -> (Thread, Ts, PromptId) {
    let (mut thread, _) = Thread::working();
    let second = thread.say("second");
    let steered = thread.prompt();
    thread.process_gone(AgentExit::Failed("was killed".into()));
    assert_eq!(thread.start.as_ref().unwrap().prompts_in_doubt, std::slice::from_ref(&steered.id));
    (thread, second, steered.id)
}

#[test]
fn a_message_that_died_unread_with_its_agent_is_sent_again() {
    let (mut thread, _, id) = steered_when_the_agent_died();
    thread.ready_with(vec![(id, PromptFate::NeverReceived)]);
    assert_eq!(thread.prompt().text, "From ana: second");
}

#[test]
fn a_message_that_history_shows_as_run_is_not_run_twice() {
    let (mut thread, second, id) = steered_when_the_agent_died();
    thread.ready_with(vec![(id, PromptFate::Ran("1".into(), RunEnd::Interrupted))]);
    assert_eq!((&thread.commands[..], thread.states[&second], thread.posts.len()), (&[][..], MessageState::Failed, 1));
}

#[test]
fn a_message_that_failed_in_a_run_of_which_the_bot_never_heard_gets_a_notice_of_its_own() {
    for (end, failure) in [
        (RunEnd::Interrupted, TurnFailure::AgentExited),
        (RunEnd::Failed("cut".into()), TurnFailure::Error("cut".into())),
    ] {
        let (mut thread, second, id) = steered_when_the_agent_died();
        thread.ready_with(vec![(id, PromptFate::Ran("unheard".into(), end))]);
        assert_eq!((thread.states[&second], thread.posts.len()), (MessageState::Failed, 2));
        assert_eq!(thread.last_post().1, Notice::Offer { reason: OfferReason::Failure(failure), acceptance: None });
    }
}

#[test]
fn where_history_cannot_tell_delivery_is_unconfirmed() {
    let (mut thread, second, _) = steered_when_the_agent_died();
    thread.ready();
    assert_eq!(
        (&thread.commands[..], thread.last_post().1),
        (&[][..], Notice::Offer { reason: OfferReason::Unconfirmed(second), acceptance: None })
    );
}

#[test]
fn a_mid_turn_message_is_posted_and_the_turn_stays_open() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(Event::InterimMessage("Halfway".into()));
    assert!(thread.answers() == ["Halfway"] && thread.progress().is_some());
}
