use super::*;

/// A thread in a workspace whose clock is that many seconds ahead of the bot's.
fn skewed(seconds: i64) -> Thread {
    let mut thread = Thread::new();
    thread.clocks.offset = ClockOffset { micros: seconds * 1_000_000 };
    thread.core =
        Conversation::new(thread.clocks.offset.to_slack(START + Duration::from_millis(1)), SavedState::default());
    thread
}

/// Lets time pass in which the bot does not run, and then fires its timers.
fn freeze(thread: &mut Thread, span: Duration) {
    thread.now = thread.now + span;
    thread.clocks.thawed = thread.now;
    thread.feed(Input::Tick);
}

#[test]
fn a_message_is_late_by_its_true_age_however_the_clocks_differ() {
    for skew in [-7200, 7200] {
        let mut thread = skewed(skew);
        let fresh = thread.say("fresh");
        assert_eq!(thread.states[&fresh], MessageState::Queued, "{skew}");

        let mut thread = skewed(skew);
        let old = thread.write_message(ANA, Audience::Bot, "old");
        thread.wait(5400);
        thread.feed(Input::Message(old.clone()));
        assert_eq!(
            thread.shown(),
            [&Notice::Offer {
                reason: OfferReason::Late { message: old.ts, age: Duration::from_mins(90) },
                acceptance: None
            }]
        );
    }
}

#[test]
fn only_words_typed_after_a_question_answer_it_however_the_clocks_differ() {
    for skew in [-30, 30] {
        let mut thread = skewed(skew);
        thread.say("paint it");
        thread.ready();
        thread.take_prompt();
        let earlier = thread.write_message(ANA, Audience::Bot, "and hurry");
        thread.wait(5);
        let subject = AskSubject::Questions(vec![Question { text: "Which colour?".into(), options: Vec::new() }]);
        thread.agent_event(Event::Asked(Ask::new("1".into(), subject)));
        thread.feed(Input::Message(earlier));
        thread.say("green");
        let answer = Instruction::Reply("1".into(), Reply::Answers(vec!["green".into()]));
        let instructions = thread.instructions();
        assert!(instructions.contains(&answer), "{skew}: {instructions:?}");
    }
}

#[test]
fn an_agent_that_started_during_a_freeze_is_not_called_hung() {
    let mut thread = Thread::new();
    thread.say("hello");
    freeze(&mut thread, Duration::from_secs(62));
    thread.wait(30);
    thread.ready();
    thread.take_prompt();
    thread.answer("Hello");
    assert_eq!(thread.answers(), ["Hello"]);
}

#[test]
fn an_agent_that_stays_silent_after_a_freeze_is_called_hung() {
    let mut thread = Thread::new();
    thread.say("hello");
    thread.agent_event(Event::Stage("resuming the session".into()));
    freeze(&mut thread, Duration::from_hours(1));
    thread.wait(60);
    assert_eq!(thread.shown(), [&failure(TurnFailure::Hung(AgentStage::Reported("resuming the session".into())))]);
}

#[test]
fn a_stop_that_was_confirmed_during_a_freeze_counts_as_confirmed() {
    let (mut thread, _) = Thread::working();
    thread.press_stop(thread.turn());
    freeze(&mut thread, Duration::from_secs(30));
    thread.confirm_stop();
    assert!(!thread.receipts()[0].unconfirmed);
}

#[test]
fn a_retry_that_succeeded_during_a_freeze_is_not_given_up() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(Event::Retrying("no route".into()));
    freeze(&mut thread, Duration::from_hours(1));
    thread.answer("Done");
    assert_eq!(thread.answers(), ["Done"]);
}

#[test]
fn a_turn_from_a_run_whose_clock_was_ahead_gets_its_placeholder() {
    let mut thread = Thread::new();
    thread.say("hello");
    thread.now = thread.now.before(Duration::from_hours(1));
    thread.crash();
    thread.wait(5);
    assert!(thread.progress().is_some());
}
