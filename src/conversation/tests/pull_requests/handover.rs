use super::*;

fn call_tool(thread: &mut Thread) {
    let text = PullRequestText { title: "Mend it".into(), body: "It was broken.".into() };
    thread.agent_event(Event::ToolCalled("call".into(), SlackToolCall::OpenPullRequest(Some(text))));
}

#[track_caller]
fn tool_result(thread: &mut Thread) -> Result<String, String> {
    match thread.instruction() {
        Instruction::ToolResult(_, result) => result,
        other => panic!("{other:?} is no result"),
    }
}

#[test]
fn the_button_under_an_answer_opens_it_for_whoever_pressed() {
    let mut thread = Thread::with_a_commit();
    let (offer, _) = thread.last_post();
    thread.click(offer, Choice::Accept);
    thread.click(offer, Choice::Accept);
    assert_eq!(thread.hand_over("first").requester, Actor::Person(BEN.into()));
    assert!(matches!(thread.repo_notices()[..], [RepoNotice::Status(_)]) && !thread.has_job());
}

#[test]
fn an_answer_that_changed_nothing_has_no_button() {
    let mut thread = Thread::working_on_forge();
    thread.answer("It is fine");
    thread.finish_job(RepoOutcome::Inspected(Some(LocalWork::default())));
    assert!(thread.repo_notices().is_empty());
}

#[test]
fn a_push_comes_after_the_earlier_turn_and_before_the_later_one() {
    let mut thread = Thread::working_on_forge();
    thread.say("!pr");
    thread.say("!queue now break it");
    assert!(!thread.has_job());
    thread.answer("Mended");
    assert!(matches!(thread.commands[..], [RuntimeCommand::Repo(..)]), "{:?}", thread.commands);
    thread.hand_over("first");
    assert!(thread.take_prompt().text.contains("now break it"));
}

#[test]
fn uncommitted_work_is_given_to_the_agent_once_and_what_is_left_is_named() {
    let mut thread = Thread::with_a_commit();
    thread.say("!pr");
    let job = thread.finish_job(RepoOutcome::Uncommitted(files("a.rs")));
    assert!(matches!(job, RepoJob::Push { leaves_out_uncommitted: false, .. }));
    assert!(thread.take_prompt().text.contains("Commit what belongs"));
    thread.answer("Committed");
    thread.finish_job(RepoOutcome::Pushed(PushedWork { left_out: files("notes.txt"), ..pushed("first") }));
    thread.finish_job(RepoOutcome::Opened(pull_request("first")));
    assert_eq!(thread.last_post().1, Notice::Repo(RepoNotice::LeftOut(files("notes.txt"))));
}

#[test]
fn no_change_opens_nothing() {
    let mut thread = Thread::with_a_commit();
    thread.say("!pr");
    thread.finish_job(RepoOutcome::Pushed(PushedWork { has_change: false, ..pushed("first") }));
    assert!(matches!(thread.repo_notices()[..], [RepoNotice::NoChange(_)]) && !thread.has_job());
}

#[test]
fn a_crash_goes_on_from_the_saved_stage() {
    let mut thread = Thread::with_a_commit();
    thread.say("!pr");
    thread.crash();
    assert!(matches!(thread.finish_job(RepoOutcome::Pushed(pushed("first"))), RepoJob::Push { .. }));
    thread.crash();
    assert!(matches!(thread.finish_job(RepoOutcome::Opened(pull_request("first"))), RepoJob::Open { .. }));
    assert!(matches!(thread.repo_notices()[..], [RepoNotice::Status(_)]));
}

#[test]
fn a_stop_ends_a_push_and_its_late_outcome_opens_nothing() {
    let mut thread = Thread::with_a_commit();
    let late = thread.write_message(ANA, Audience::Bot, "!pr");
    thread.say("!pr");
    let (push, _) = thread.job();
    let at = thread.next_ts();
    thread.stop(StopTarget::Thread(at));
    assert!(!thread.core.is_waiting_for(push));
    thread.confirm_stop();
    assert_eq!(thread.receipts()[0].handover, Some(StoppedHandover::Pushing));
    thread.feed(Input::Repo(push, Box::new(RepoOutcome::Pushed(pushed("first")))));
    thread.feed(Input::Message(late));
    assert!(!thread.has_job() && thread.repo_notices().is_empty());
}

#[test]
fn a_push_is_work_that_a_slash_stop_finds() {
    let mut thread = Thread::with_a_commit();
    thread.say_as(BEN, Audience::Bot, "!pr");
    let overview = ThreadOverview::of_saved(thread.core.saved()).unwrap();
    assert!(overview.state == WorkState::Pushing && overview.people.contains(&BEN.into()));
    thread.stop(StopTarget::Newest);
    assert_eq!(thread.core.saved().repo.handover, None);
}

#[test]
fn a_reaction_from_history_stops_the_push_that_it_is_on_and_no_newer_one() {
    let mut thread = Thread::working_on_forge();
    let asked = thread.say("!pr");
    thread.stop(StopTarget::Turn { turn: thread.turn(), at: None });
    assert!(thread.core.saved().repo.handover.is_some());
    thread.stop(StopTarget::Message(asked));
    assert_eq!(thread.core.saved().repo.handover, None);
}

#[test]
fn the_tool_does_not_undo_an_unwatch() {
    let mut thread = Thread::on_forge().unrestricted().mending().having_committed().having_handed_over();
    thread.say("!pr unwatch");
    thread.say("go on");
    thread.take_prompt();
    call_tool(&mut thread);
    thread.hand_over("second");
    assert_eq!(thread.core.saved().repo.following(), None);
}

#[test]
fn a_late_stop_spares_a_newer_push() {
    let mut thread = Thread::with_a_commit();
    let at = thread.next_ts();
    thread.say("!pr");
    thread.stop(StopTarget::Thread(at));
    thread.commands.rotate_right(1);
    thread.confirm_stop();
    thread.hand_over("first");
    assert!(thread.core.saved().repo.following().is_some());
}

#[test]
fn a_failure_that_may_pass_is_tried_five_times_and_then_quoted() {
    let mut thread = Thread::with_a_commit();
    thread.say("!pr");
    thread.finish_job(RepoOutcome::Pushed(pushed("first")));
    for _ in 0..5 {
        thread.finish_job(RepoOutcome::Failed(RepoFailure::passing("Bad Gateway", Duration::ZERO)));
        assert!(!thread.has_job(), "there is a pause before the next attempt");
        thread.wait(60);
    }
    assert!(matches!(thread.repo_notices()[..], [RepoNotice::NotOpened { cause, .. }] if cause == "Bad Gateway"));
    assert!(!thread.has_job());
}

#[test]
fn the_tool_asks_first_and_a_denial_pushes_nothing() {
    for choice in [Choice::Allow, Choice::Deny] {
        let mut thread = Thread::working_on_forge();
        call_tool(&mut thread);
        assert_eq!(thread.commands, []);
        let (card, _) = thread.last_post();
        thread.click(card, choice);
        if choice == Choice::Allow {
            let request = thread.hand_over("first");
            assert_eq!((request.requester, request.text.unwrap().title), (Actor::Person(ANA.into()), "Mend it".into()));
        }
        assert_eq!(tool_result(&mut thread).is_ok_and(|it| it.ends_with("/pull/7")), choice == Choice::Allow);
        assert_eq!(thread.commands, []);
    }
}

#[test]
fn an_unrestricted_agent_is_not_asked_but_hears_of_what_it_has_not_committed() {
    let mut thread = Thread::on_forge().unrestricted().mending();
    call_tool(&mut thread);
    thread.finish_job(RepoOutcome::Uncommitted(files("a.rs")));
    assert!(tool_result(&mut thread).unwrap_err().contains("uncommitted: a.rs"));
}
