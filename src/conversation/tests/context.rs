use super::*;
use crate::conversation::context::Recap;

fn quote(kind: QuoteKind, text: &str) -> Quote {
    Quote { kind, author: None, link: Some(format!("https://a.example/{text}")), text: text.into(), files: Vec::new() }
}

fn with_quote(message: &Message, kind: QuoteKind, text: &str) -> Message {
    let body = Body { quotes: vec![quote(kind, text)], ..message.body.clone() };
    Message { body, lacking: None, ..message.clone() }
}

/// A thread whose agent is idle, and a request in it that links to a Slack message.
fn awaiting_preview() -> (Thread, Message) {
    let (mut thread, _) = Thread::working();
    thread.answer("Done");
    let message =
        Message { lacking: Some(MissingContent::Preview), ..thread.write_message(ANA, Audience::Bot, "see the link") };
    thread.feed(Input::Message(message.clone()));
    (thread, message)
}

#[track_caller]
fn next_draft(thread: &mut Thread) -> prompt::PromptDraft {
    match thread.next_command() {
        RuntimeCommand::Compose(draft) => draft,
        other => panic!("{other:?} composes nothing"),
    }
}

#[test]
fn a_request_goes_as_soon_as_its_preview_comes() {
    let (mut thread, message) = awaiting_preview();
    thread.wait(1);
    assert_eq!(thread.commands, []);
    thread.feed(Input::Copy(with_quote(&message, QuoteKind::Message, "disk")));
    assert!(thread.prompt().text.contains("> disk"));
}

#[test]
fn a_request_waits_two_seconds_for_a_preview_and_a_later_one_is_told_of_once() {
    let (mut thread, message) = awaiting_preview();
    thread.wait(2);
    thread.take_prompt();
    thread.answer("Without it");
    thread.feed(Input::Copy(with_quote(&message, QuoteKind::Preview, "a web page")));
    for _ in 0..2 {
        thread.feed(Input::Copy(with_quote(&message, QuoteKind::Message, "disk")));
    }
    assert_eq!(thread.shown()[2..], [&Notice::Omitted(vec![Omission::CameLate(message.ts)])]);

    // The late preview waits as a remark, which an edit of its message must not turn into a second run.
    thread.feed(Input::Edited(Message { revised: Ts(message.ts.0 + 1), ..message }));
    thread.say("and now?");
    assert!(thread.prompt().text.contains("> disk\n\nFrom ana: and now?"));
}

#[test]
fn a_prompt_that_is_being_composed_is_composed_again_with_what_a_copy_brings() {
    let (mut thread, _) = Thread::working();
    thread.is_manual = true;
    let message = thread.write_message(ANA, Audience::Bot, "look");
    thread.feed(Input::Message(message.clone()));
    let outdated = next_draft(&mut thread);
    thread.feed(Input::Copy(with_quote(&message, QuoteKind::Preview, "page")));
    assert!(!thread.core.is_composing(&outdated.id));
    assert_eq!(next_draft(&mut thread).body.quotes, [quote(QuoteKind::Preview, "page")]);
}

#[test]
fn the_poorer_event_of_an_edit_keeps_what_the_message_had() {
    let mut thread = Thread::new();
    let message = thread.write_message(ANA, Audience::Bot, "look");
    thread.feed(Input::Message(with_quote(&message, QuoteKind::Message, "disk")));
    let (revised, body) = (thread.next_ts(), Body { text: "look again".into(), ..Body::default() });
    thread.feed(Input::Edited(Message { revised, body, lacking: Some(MissingContent::Material), ..message }));
    thread.ready();
    assert!(thread.prompt().text.ends_with("> disk\n\nFrom ana: look again"));
}

#[test]
fn the_agent_is_told_when_remarks_were_too_many_to_keep() {
    let (mut thread, _) = Thread::working();
    (0..101).for_each(|number| _ = thread.say_as(BEN, Audience::Unstated, &format!("remark {number}")));
    thread.say("so?");
    assert!(thread.prompt().text.contains("left out"));
}

#[test]
fn a_lost_session_is_followed_by_a_recap() {
    let (mut thread, _) = Thread::working();
    thread.answer("Done");
    thread.crash();
    let request = thread.say("more");
    thread.process_gone(AgentExit::SessionLost);
    thread.is_manual = true;
    thread.ready();
    assert_eq!(next_draft(&mut thread).earlier_messages.unwrap().recap, Some(Recap { after: None, before: request }));
}

#[test]
fn an_overflow_offers_a_new_session_which_is_given_the_thread_and_the_request() {
    let (mut thread, _) = Thread::working();
    thread.end_run(RunEnd::Overflowed("prompt is too long".into()));
    let (post, notice) = thread.last_post();
    assert_eq!(notice, failure(TurnFailure::Overflow("prompt is too long".into())));

    thread.click(post, Choice::Accept);
    assert_eq!(thread.next_command(), RuntimeCommand::End);
    thread.process_gone(AgentExit::Ended);
    assert_eq!(thread.start.as_ref().unwrap().session, None);
    thread.is_manual = true;
    thread.ready();
    let draft = next_draft(&mut thread);
    assert!(draft.body.text == "first" && draft.earlier_messages.unwrap().recap.is_some());
}

#[test]
fn a_retry_that_a_stop_withdraws_no_longer_says_that_it_ran() {
    let (mut thread, _) = Thread::working();
    thread.end_run(RunEnd::Failed("overloaded".into()));
    let (post, _) = thread.last_post();
    thread.say("second");
    thread.take_prompt();
    thread.click(post, Choice::Accept);
    thread.say("stop");
    let taken = Acceptance { by: Some(BEN.into()), option: None, withdrawn: true };
    assert_eq!(
        *thread.shown()[0],
        Notice::Offer {
            reason: OfferReason::Failure(TurnFailure::Error("overloaded".into())),
            acceptance: Some(taken)
        }
    );
}

#[test]
fn a_thread_that_is_in_line_for_an_agent_is_not_said_to_be_starting() {
    let mut thread = Thread::new();
    thread.is_manual = true;
    thread.say("first");
    thread.feed(Input::Slot(SlotUpdate::Queued));
    assert_eq!(ThreadOverview::of_saved(thread.core.saved()).unwrap().state, WorkState::WaitingForSlot);
    let SlotDemand::Wants(generation, _) = thread.core.demand() else { panic!() };
    thread.feed(Input::Slot(SlotUpdate::Granted(generation)));
    assert_eq!(thread.core.overview().unwrap().state, WorkState::Starting);
}

#[test]
fn an_answer_names_no_model_that_the_agent_has_declined() {
    let mut thread = Thread::new();
    thread.channel.model = Some("gigantic".into());
    thread.say("first");
    thread.agent_event(Event::ModelDeclined("It has no such model.".into()));
    thread.ready();
    thread.take_prompt();
    thread.answer("Done");
    assert!(matches!(
        thread.last_post().1,
        Notice::Answer { footer: Some(Footer { usage: Usage { model: None, .. }, .. }), .. }
    ));
}

#[test]
fn a_bare_mention_runs_when_a_later_copy_brings_what_it_was_about() {
    let mut thread = Thread::new();
    let mention = thread.write_message(ANA, Audience::Bot, "");
    thread.feed(Input::Message(mention.clone()));
    assert!(matches!(thread.shown()[..], [Notice::Commands(_)]));
    for _ in 0..2 {
        thread.feed(Input::Copy(with_quote(&mention, QuoteKind::Message, "disk")));
    }
    thread.ready();
    assert!(thread.take_prompt().text.contains("> disk"));
    thread.answer("Done");
    assert_eq!(thread.commands, []);
}

#[test]
fn what_a_command_or_a_goal_cannot_take_along_is_told_of() {
    let (mut thread, _) = Thread::working();
    thread.answer("Done");
    thread.say("!status of the migration");
    assert_eq!(thread.hint, Some(Hint::RestNotPassedOn));
    thread.say_as(BEN, Audience::Unstated, "the disk is full");
    thread.say("!goal fix this");
    assert_eq!(thread.last_post().1, Notice::Omitted(vec![Omission::BesideGoal]));
}

#[test]
fn a_retry_of_two_peoples_messages_says_who_wrote_which() {
    let (mut thread, _) = Thread::working();
    thread.say_as(BEN, Audience::Bot, "second");
    let steered = thread.prompt();
    thread.agent_event(Event::Received(steered.id));
    thread.end_run(RunEnd::Failed("overloaded".into()));
    thread.say("!retry");
    assert!(thread.prompt().text.ends_with("From ana: first\n\nFrom @ben: second"));
}
