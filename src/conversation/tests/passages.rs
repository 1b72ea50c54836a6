use super::*;

const FINDINGS: &str = "## Findings\n\n- The retry loop never backs off.\n- The cache is never emptied.";

fn passage(text: &str) -> Event {
    Event::Passage(Passage { text: text.into(), finished: false })
}

#[test]
fn findings_before_a_tool_call_go_ahead_of_the_answer() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(passage(FINDINGS));
    assert_eq!(thread.answers(), [""; 0]);
    thread.answer("See the findings above.");
    assert_eq!(thread.answers(), [format!("{FINDINGS}\n\nSee the findings above.")]);
}

#[test]
fn findings_are_the_answer_of_a_run_that_ends_with_no_message() {
    let (mut thread, first) = Thread::working();
    thread.agent_event(passage(FINDINGS));
    thread.end_run(RunEnd::Silent);
    assert_eq!((thread.answers(), thread.states[&first]), (vec![FINDINGS], MessageState::Answered));
    assert_eq!(thread.posts.len(), 1);
}

#[test]
fn narration_shows_in_the_placeholder_only() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(passage("Let me check the tests.\n"));
    thread.agent_event(Event::Step("cargo test".into()));
    thread.wait(3);
    let TurnProgress { activity, narration, .. } = thread.progress().unwrap();
    assert_eq!(narration.as_deref(), Some("Let me check the tests."));
    assert_eq!(*activity, TurnActivity::Working(Some("cargo test".into())));
    thread.end_run(RunEnd::Silent);
    assert_eq!(thread.shown(), [&failure(TurnFailure::Empty)]);
}

#[test]
fn a_short_passage_is_kept_if_it_was_finished_or_hands_over_a_file() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(Event::Passage(Passage { text: "It is 42.".into(), finished: true }));
    thread.agent_event(passage("[[file: sum.txt]]"));
    thread.answer("The hook is content.");
    assert_eq!(thread.answers(), ["It is 42.\n\n📎 `sum.txt`\n\nThe hook is content."]);
}

#[test]
fn a_passage_that_the_answer_repeats_is_shown_once() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(passage(FINDINGS));
    thread.answer(&format!("Done.\n\n{FINDINGS}"));
    assert_eq!(thread.answers(), [format!("Done.\n\n{FINDINGS}")]);
}

#[test]
fn the_reply_to_a_steered_message_is_posted_at_once_and_later_narration_is_not() {
    let (mut thread, _) = Thread::working();
    thread.say("how far are you?");
    let steered = thread.prompt();
    thread.agent_event(passage("Reading the code."));
    thread.agent_event(Event::Received(steered.id));
    thread.agent_event(passage("About half way."));
    thread.agent_event(passage("Now the tests."));
    assert_eq!(thread.answers(), ["About half way."]);
    thread.answer("Done.");
    assert_eq!(thread.answers(), ["About half way.", "Done."]);
}

#[test]
fn findings_outlast_a_failure_a_stop_and_a_crash() {
    let endings: [fn(&mut Thread); 3] = [
        |thread| thread.end_run(RunEnd::Failed("overloaded".into())),
        |thread| {
            thread.press_stop(thread.turn());
            thread.confirm_stop();
        },
        |thread| {
            thread.crash();
            thread.ready();
        },
    ];
    for end in endings {
        let (mut thread, _) = Thread::working();
        thread.agent_event(passage(FINDINGS));
        end(&mut thread);
        assert_eq!((thread.answers(), thread.posts.len()), (vec![FINDINGS], 2));
    }
}

#[test]
fn a_great_deal_of_text_is_not_held_back() {
    let (mut thread, first) = Thread::working();
    let long = "word ".repeat(10_000);
    thread.agent_event(passage(&long));
    assert_eq!(thread.answers(), [&long]);
    thread.end_run(RunEnd::Silent);
    assert_eq!((thread.posts.len(), thread.states[&first]), (1, MessageState::Answered));
}

#[test]
fn history_adds_only_the_passages_that_the_thread_has_not_had() {
    let finished = |text: &str| Passage { text: text.into(), finished: true };
    let (mut thread, _) = Thread::working();
    thread.say("how far are you?");
    let steered = thread.prompt();
    thread.agent_event(Event::Passage(finished("First.")));
    thread.agent_event(Event::Received(steered.id));
    thread.agent_event(Event::Passage(finished("Half way.")));
    thread.crash();

    let narration = Passage { text: "Let me look.".into(), finished: false };
    thread.agent_event(Event::PassagesFromHistory(vec![
        finished("First."),
        finished("Half way."),
        narration,
        finished(FINDINGS),
    ]));
    thread.ready();

    assert_eq!(thread.answers(), ["First.\n\nHalf way.", FINDINGS]);
}

#[test]
fn a_short_finding_is_the_answer_of_a_run_that_says_no_more() {
    let announcements = ["I’ll read it.", "Found it. Now the tests.", "Running the tests", "Here goes:"];
    let cases = announcements.map(|text| (text, false)).into_iter().chain([("The bug is in auth.rs, line 40.", true)]);
    for (text, is_answer) in cases {
        let (mut thread, _) = Thread::working();
        thread.agent_event(passage(text));
        thread.end_run(RunEnd::Silent);
        assert_eq!((thread.answers() == [text], thread.posts.len()), (is_answer, 1), "{text}");
    }
}
