use super::*;
use crate::config::FollowUps;

#[test]
fn only_the_end_of_the_turn_confirms_a_stop() {
    let (mut thread, first) = Thread::working();
    thread.wait(240);
    thread.press_stop(thread.turn());
    assert_eq!(thread.shown(), [&Notice::Stopping]);
    thread.confirm_stop();
    let [Notice::Stopped(receipt)] = thread.shown()[..] else { panic!("{:?}", thread.posts) };
    assert_eq!(
        (receipt.cause.clone(), receipt.after.unwrap().as_secs(), receipt.unconfirmed),
        (StopCause::OrderedBy(Actor::Person(BEN.into())), 243, false)
    );
    assert_eq!(thread.states[&first], MessageState::Stopped);
}

#[test]
fn waiting_messages_are_withdrawn_with_the_stop_and_are_not_context() {
    let (mut thread, _) = Thread::working();
    thread.channel.follow_ups = FollowUps::Queue;
    let waiting = [thread.say("second"), thread.say("!goal resume")];
    thread.say("stop");
    assert_eq!(thread.reactions[..2], waiting.map(|ts| (ts, StatusReaction::Withdrawn)));
    thread.confirm_stop();
    assert_eq!(thread.receipts()[0].withdrawn, 2);
    thread.say("third");
    assert_eq!(thread.prompt().text, "From ana: third");
}

#[test]
fn a_message_taken_from_the_queue_but_not_yet_sent_is_held_back() {
    let (mut thread, _) = Thread::working();
    thread.is_manual = true;
    let second = thread.say("second");
    let RuntimeCommand::Compose(draft) = thread.next_command() else { panic!() };
    thread.say("stop");
    thread.confirm_stop();
    thread.compose(&draft);
    assert_eq!((&thread.commands[..], thread.states[&second]), (&[][..], MessageState::Withdrawn));
}

#[test]
fn a_prompt_that_a_failing_disk_held_up_is_withdrawn_like_any_other() {
    let (mut thread, _) = Thread::working();
    let second = thread.say("second");
    let held = thread.prompt();
    thread.is_manual = true;
    thread.feed(Input::PromptWithheld(held.id));
    thread.say("stop");
    assert_eq!(thread.states[&second], MessageState::Withdrawn);
}

#[test]
fn a_start_is_abandoned_at_once_and_its_prompt_never_runs() {
    let mut thread = Thread::new();
    let first = thread.say("first");
    thread.say("stop");
    assert_eq!(thread.next_command(), RuntimeCommand::End);
    thread.ready();
    thread.process_gone(AgentExit::Ended);
    assert_eq!((&thread.commands[..], thread.states[&first]), (&[][..], MessageState::Stopped));
    assert!(!thread.receipts()[0].has_more());
}

#[test]
fn an_agent_that_does_not_answer_in_five_seconds_is_ended() {
    let (mut thread, _) = Thread::working();
    thread.say("stop");
    thread.stop_order();
    thread.say("next");
    thread.wait(4);
    assert_eq!(thread.commands, []);
    thread.wait(1);
    assert_eq!(thread.next_command(), RuntimeCommand::End);
    thread.process_gone(AgentExit::Ended);
    assert_eq!((thread.receipts()[0].unconfirmed, &thread.receipts()[0].remedy), (true, &Some(StopRemedy::AgentEnded)));
    thread.ready();
    assert_eq!(thread.prompt().text, "From ana: next");
}

#[test]
fn lost_contact_never_counts_as_stopped() {
    let (mut thread, _) = Thread::working();
    thread.say("stop");
    thread.report(AgentReport::Gone(AgentExit::Failed("lost".into()), Err("no engine".into())));
    let receipt = thread.receipts()[0];
    assert_eq!(
        (receipt.unconfirmed, &receipt.remedy, thread.posts.len()),
        (true, &Some(StopRemedy::AgentUnreachable("no engine".into())), 1)
    );
}

#[test]
fn a_late_press_on_an_old_placeholder_withdraws_nothing() {
    let (mut thread, _) = Thread::working();
    let old = thread.turn();
    thread.say("!queue second");
    thread.say("!queue third");
    thread.answer("One");
    thread.take_prompt();
    thread.press_stop(old);
    assert_eq!((&thread.commands[..], &thread.hint), (&[][..], &Some(Hint::NothingToStop)));
    thread.answer("Two");
    assert_eq!(thread.prompt().text, "From ana: third");
}

#[test]
fn a_stop_delivered_after_newer_work_began_spares_it() {
    let (mut thread, _) = Thread::working();
    let stop = thread.write_message(ANA, Audience::Unstated, "stop");
    thread.answer("One");
    thread.say("second");
    thread.take_prompt();
    thread.feed(Input::Message(stop));
    thread.answer("Two");
    assert_eq!((thread.answers(), &thread.commands[..], thread.receipts()), (vec!["One", "Two"], &[][..], vec![]));
}

#[test]
fn a_message_delivered_after_the_stop_that_followed_it_stays_stopped() {
    let mut thread = Thread::new();
    let message = thread.write_message(ANA, Audience::Bot, "first");
    thread.say_as(ANA, Audience::Unstated, "stop");
    assert_eq!((thread.shown(), &thread.hint), (vec![], &None));
    thread.crash();
    thread.feed(Input::Message(message.clone()));
    assert_eq!(
        (thread.shown(), &thread.start),
        (vec![&Notice::SentBeforeStop { message: message.ts, stopped_by: Actor::Person(ANA.into()) }], &None)
    );
}

#[test]
fn a_newer_message_that_the_stopped_turn_never_got_is_sent_again() {
    let (mut thread, _) = Thread::working();
    let stop = thread.write_message(ANA, Audience::Bot, "stop");
    thread.say("newer");
    let steered = thread.prompt();
    thread.feed(Input::Message(stop));
    thread.agent_event(Event::Dropped(steered.id.clone()));
    thread.confirm_stop();
    let again = thread.prompt();
    assert!(again.text == "From ana: newer" && again.id != steered.id);
}

#[test]
fn a_newer_message_that_the_stopped_turn_had_got_is_quoted_to_go_on_with() {
    let (mut thread, _) = Thread::working();
    let stop = thread.write_message(ANA, Audience::Bot, "stop");
    let newer = thread.say("newer");
    let steered = thread.prompt();
    thread.agent_event(Event::Received(steered.id));
    thread.feed(Input::Message(stop));
    thread.confirm_stop();
    assert!(thread.take_prompt().text.ends_with("Go on with it:\n> newer"));
    thread.answer("Done");
    assert_eq!(thread.states[&newer], MessageState::Answered);
}

#[test]
fn an_edit_of_a_message_that_waits_to_go_on_does_not_make_it_start_afresh() {
    let (mut thread, _) = Thread::working();
    let stop = thread.write_message(ANA, Audience::Bot, "stop");
    let newer = thread.say("newer");
    let steered = thread.prompt();
    thread.agent_event(Event::Received(steered.id));
    thread.feed(Input::Message(stop));
    thread.gate = Gate::Draining;
    thread.confirm_stop();
    let edit = Message { ts: newer, ..thread.write_message(ANA, Audience::Bot, "newest") };
    thread.gate = Gate::Open;
    thread.feed(Input::Edited(edit));
    assert!(thread.take_prompt().text.ends_with("Go on with it:\n> newest"));
}

#[test]
fn an_older_steered_message_that_the_interrupt_drops_is_counted_as_withdrawn() {
    let (mut thread, _) = Thread::working();
    thread.say("second");
    let steered = thread.prompt();
    thread.say("stop");
    thread.agent_event(Event::Dropped(steered.id));
    thread.confirm_stop();
    assert_eq!((thread.receipts()[0].withdrawn, &thread.commands[..]), (1, &[][..]));
}

#[test]
fn a_second_stop_covers_what_came_after_the_first() {
    let (mut thread, _) = Thread::working();
    thread.say("stop");
    let between = thread.say("between");
    thread.say("stop");
    thread.say("after");
    thread.confirm_stop();
    assert_eq!(thread.states[&between], MessageState::Withdrawn);
    assert_eq!(thread.prompt().text, "From ana: after");
}

#[test]
fn an_answer_that_beats_the_interrupt_is_the_outcome() {
    let (mut thread, first) = Thread::working();
    thread.say("stop");
    thread.answer("Done");
    thread.confirm_stop();
    assert_eq!((thread.answers(), thread.states[&first]), (vec!["Done"], MessageState::Answered));
    assert!(thread.receipts()[0].finished_first);
}

#[test]
fn each_of_two_runs_that_ended_before_the_stop_arrived_keeps_its_own_outcome() {
    for (first_end, first_state, answers) in [
        (RunEnd::Answered("One".into()), MessageState::Answered, &["One", "Two"][..]),
        (RunEnd::Failed("cut".into()), MessageState::Stopped, &["Two"]),
    ] {
        let (mut thread, first) = Thread::working();
        let second = thread.say("second");
        let steered = thread.prompt();
        thread.say("stop");
        thread.end_run(first_end);
        thread.begin_run();
        thread.agent_event(Event::Received(steered.id));
        thread.answer("Two");
        thread.confirm_stop();
        assert_eq!(thread.answers(), answers);
        assert_eq!((thread.states[&first], thread.states[&second]), (first_state, MessageState::Answered));
        assert_eq!(thread.receipts()[0].finished_first, first_state == MessageState::Answered);
    }
}

#[test]
fn a_spared_message_whose_run_gave_no_answer_does_not_take_the_answer_of_a_later_run() {
    let (mut thread, _) = Thread::working();
    let stop = thread.write_message(ANA, Audience::Bot, "stop");
    let second = thread.say("second");
    let second_prompt = thread.prompt();
    thread.agent_event(Event::Received(second_prompt.id));
    let third = thread.say("third");
    let third_prompt = thread.prompt();
    thread.feed(Input::Message(stop));

    thread.end_run(RunEnd::Failed("cut".into()));
    thread.begin_run();
    thread.agent_event(Event::Received(third_prompt.id));
    thread.answer("Three");
    thread.confirm_stop();

    assert!(thread.take_prompt().text.ends_with("Go on with it:\n> second"));
    thread.answer("Two");
    assert_eq!(thread.answers(), ["Three", "Two"]);
    assert_eq!((thread.states[&second], thread.states[&third]), (MessageState::Answered, MessageState::Answered));
}

#[test]
fn a_failure_during_a_stop_is_not_reported_as_one() {
    let (mut thread, _) = Thread::working();
    thread.say("stop");
    thread.end_run(RunEnd::Failed("aborted".into()));
    thread.confirm_stop();
    assert_eq!((thread.posts.len(), thread.receipts().len()), (1, 1));
}

#[test]
fn a_reaction_from_history_covers_only_its_message() {
    let (mut thread, first) = Thread::working();
    let (second, _) = (thread.say("!queue second"), thread.say("!queue third"));
    thread.stop(StopTarget::Message(second));
    assert_eq!((&thread.commands[..], thread.states[&second]), (&[][..], MessageState::Withdrawn));
    thread.stop(StopTarget::Message(first));
    thread.confirm_stop();
    assert_eq!(thread.prompt().text, "From ana: third");
}

#[test]
fn a_deletion_of_the_root_that_comes_late_or_twice_spares_what_was_asked_after_it() {
    let (mut thread, root) = Thread::working();
    thread.answer("Done.");
    let deleted = thread.next_ts();
    let later = thread.say("second");
    thread.prompt();
    for _ in 0..2 {
        thread.feed(Input::Deleted { message: root, at: Some(deleted) });
    }
    assert_eq!((&thread.commands[..], thread.core.saved().oldest_unfinished()), (&[][..], Some(later)));
}

#[test]
fn deleting_the_root_stops_the_work_and_leaves_nothing() {
    let (mut thread, root) = Thread::working();
    thread.feed(Input::Deleted { message: root, at: None });
    thread.confirm_stop();
    assert_eq!((thread.shown(), thread.core.saved().is_unfinished()), (vec![], false));
}

#[test]
fn a_typed_stop_is_marked_if_it_has_stopped_something() {
    let (mut thread, _) = Thread::working();
    let stop = thread.say("stop");
    thread.confirm_stop();
    thread.say("stop");
    assert_eq!(thread.reactions, [(stop, StatusReaction::StopTaken)]);
}
