use super::*;

fn idle() -> Thread {
    let (mut thread, _) = Thread::working();
    thread.answer("One");
    thread
}

#[test]
fn talk_that_is_not_for_the_bot_is_passed_on_once() {
    let mut thread = idle();
    thread.say_as(BEN, Audience::Unstated, "a hint");
    thread.say_as(ANA, Audience::SomeoneElse, "stop");
    thread.say_as(ANA, Audience::Unstated, "!aside lunch");
    assert_eq!(thread.commands, []);
    thread.say_as(ANA, Audience::Unstated, "go");
    assert!(
        thread
            .take_prompt()
            .text
            .ends_with("ben wrote:\n> a hint\nana wrote:\n> stop\nana wrote:\n> lunch\n\nFrom ana: go")
    );
    thread.say("more");
    assert_eq!(thread.prompt().text, "From ana: more");
}

#[test]
fn nothing_of_a_stranger_reaches_the_agent() {
    let mut thread = idle();
    for (audience, text, hint) in [
        (Audience::Unstated, "psst", None),
        (Audience::Unstated, "stop", Some(Hint::NotAllowed)),
        (Audience::Bot, "do it", Some(Hint::NotAllowed)),
    ] {
        let message = Message { allowed: false, ..thread.write_message("eve", audience, text) };
        thread.feed(Input::Message(message));
        assert_eq!(thread.hint.take(), hint);
    }
    thread.say("go");
    assert_eq!(thread.prompt().text, "From ana: go");
}

#[test]
fn a_muted_thread_answers_mentions_only() {
    let mut thread = idle();
    thread.say_as(BEN, Audience::Unstated, "!mute");
    thread.say_as(ANA, Audience::Unstated, "thinking aloud");
    assert_eq!(thread.commands, []);
    thread.say("go");
    assert!(thread.prompt().text.contains("> thinking aloud"));
}

#[test]
fn an_edit_that_adds_the_mention_makes_a_request_of_a_remark() {
    let mut thread = idle();
    let ts = thread.say_as(BEN, Audience::Unstated, "do it");
    let edit = Message { ts, ..thread.write_message(BEN, Audience::Bot, "do it") };
    thread.feed(Input::Edited(edit.clone()));
    assert_eq!(thread.take_prompt().text, "From ben: do it");
    thread.feed(Input::Edited(edit));
    assert_eq!(thread.commands, []);
}

#[test]
fn an_unknown_command_runs_nothing() {
    let mut thread = idle();
    thread.say("!Deploy now");
    assert_eq!((&thread.commands[..], thread.hint), (&[][..], Some(Hint::UnknownCommand("deploy".into()))));
}

#[test]
fn another_agent_gets_a_session_of_its_own_but_not_while_work_runs() {
    let (mut thread, _) = Thread::working();
    thread.say("!agent other");
    assert_eq!(thread.hint.take(), Some(Hint::Busy));
    thread.answer("One");
    thread.say("!agent unlisted");
    assert!(matches!(thread.hint, Some(Hint::Agents { .. })));
    thread.say("!agent other");
    thread.say("go");
    thread.process_gone(AgentExit::Ended);
    assert!(matches!(thread.start, Some(AgentStart { agent, session: None, .. }) if agent == "other"));
}

#[test]
fn a_new_model_takes_over_the_session_after_the_running_turn() {
    let (mut thread, _) = Thread::working();
    thread.say("!model --help");
    thread.say("!model large");
    thread.say("!queue second");
    assert_eq!(thread.commands, []);
    thread.answer("One");
    assert_eq!(thread.commands, [RuntimeCommand::End]);
    thread.process_gone(AgentExit::Ended);
    assert!(matches!(thread.start, Some(AgentStart { model: Some(model), session: Some(_), .. }) if model == "large"));
}
