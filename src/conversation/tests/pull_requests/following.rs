use super::*;

pub fn review(id: u64, role: ReviewerRole) -> Review {
    let (author, summary) = ("cleo".into(), "Name it better".into());
    Review { id, author, role, verdict: Verdict::RequestsChanges, link: None, summary, comments: Vec::new() }
}

fn with_check(head: &str, state: CheckState) -> PullRequestReport {
    let check = Check { name: "tests".into(), state, link: None, output: "expected 30".into() };
    PullRequestReport { checks: vec![check], ..report(head) }
}

/// Waits for the next poll and answers it. Says whether that has woken the agent.
#[track_caller]
fn poll(thread: &mut Thread, report: PullRequestReport) -> bool {
    thread.wait(POLL);
    assert!(matches!(thread.finish_job(RepoOutcome::Polled(report)), RepoJob::Poll { .. }));
    !thread.commands.is_empty()
}

/// The agent answers its findings, and the bot pushes this commit.
#[track_caller]
fn fix(thread: &mut Thread, head: &str) -> String {
    let prompt = thread.take_prompt().text;
    thread.answer("Fixed");
    assert_eq!(thread.hand_over(head).existing, Some(7));
    prompt
}

#[test]
fn a_failed_check_wakes_the_agent_once_also_across_a_crash() {
    let mut thread = Thread::following();
    assert!(poll(&mut thread, with_check("first", CheckState::Failed)));
    assert!(fix(&mut thread, "first").contains("expected 30"));
    thread.crash();
    assert!(!poll(&mut thread, with_check("first", CheckState::Failed)) && thread.start.is_none());
}

#[test]
fn green_checks_outsiders_and_the_bot_itself_only_change_the_one_message() {
    let mut thread = Thread::following();
    let approval = Review { verdict: Verdict::Approves, ..review(3, ReviewerRole::Writer) };
    let reviews = vec![review(1, ReviewerRole::Outsider), review(2, ReviewerRole::Bot), approval];
    assert!(!poll(&mut thread, PullRequestReport { reviews, ..with_check("first", CheckState::Passed) }));
    assert!(matches!(thread.repo_notices()[..], [RepoNotice::Status(status)] if status.checks.passed == 1));
}

#[test]
fn a_failure_of_the_commit_before_the_last_push_wakes_nothing() {
    let mut thread = Thread::following();
    thread.say("!pr");
    thread.hand_over("second");
    assert!(!poll(&mut thread, with_check("first", CheckState::Failed)));
}

#[test]
fn after_three_rounds_a_person_is_asked_once_and_their_word_gives_new_rounds() {
    let mut thread = Thread::following();
    let reviewed = |id| PullRequestReport { reviews: vec![review(id, ReviewerRole::Writer)], ..report("first") };
    for id in 1..=3 {
        assert!(poll(&mut thread, reviewed(id)));
        assert!(fix(&mut thread, "first").contains("Name it better"));
    }
    assert!(!poll(&mut thread, reviewed(4)) && !poll(&mut thread, reviewed(4)));
    assert_eq!(thread.repo_notices().iter().filter(|it| matches!(it, RepoNotice::NeedsPerson { .. })).count(), 1);

    thread.say("go on");
    thread.take_prompt();
    thread.answer("Going on");
    thread.finish_job(RepoOutcome::Inspected(None));
    assert!(poll(&mut thread, reviewed(4)));
}

#[test]
fn a_finding_waits_for_a_persons_turn_to_end() {
    let mut thread = Thread::following();
    thread.say("something else");
    thread.take_prompt();
    assert!(!poll(&mut thread, with_check("first", CheckState::Failed)));
    thread.answer("Done");
    thread.finish_job(RepoOutcome::Inspected(None));
    assert!(poll(&mut thread, with_check("first", CheckState::Failed)));
}

#[test]
fn a_stop_of_a_fix_pushes_nothing_and_ends_the_following() {
    let mut thread = Thread::following();
    poll(&mut thread, with_check("first", CheckState::Failed));
    thread.take_prompt();
    thread.press_stop(thread.turn());
    thread.confirm_stop();
    assert_eq!(thread.receipts()[0].unfollowed, Some(7));
    thread.wait(3 * POLL);
    assert!(!thread.has_job(), "{:?}", thread.commands);
}

#[test]
fn unwatch_ends_the_following_and_so_does_a_loss_of_access() {
    let ends: [fn(&mut Thread); 2] = [
        |thread| _ = thread.say("!pr unwatch"),
        |thread| thread.feed(Input::AccessLost(vec![AccessLoss::Person(ANA.into())])),
    ];
    for end in ends {
        let mut thread = Thread::following();
        end(&mut thread);
        thread.wait(3 * POLL);
        assert!(!thread.has_job());
        assert!(matches!(thread.repo_notices()[0], RepoNotice::Status(status) if !status.is_followed));
    }
}

#[test]
fn a_poll_waits_as_long_as_the_forge_asks() {
    let mut thread = Thread::following();
    thread.wait(POLL);
    thread.finish_job(RepoOutcome::Failed(RepoFailure::passing("rate limit", Duration::from_secs(10 * POLL))));
    thread.wait(10 * POLL - 1);
    assert!(!thread.has_job());
    thread.wait(1);
    assert!(thread.has_job());
}

#[test]
fn a_push_that_finds_the_merge_announces_it_and_goes_to_a_new_branch() {
    let mut thread = Thread::following();
    thread.say("!pr");
    let merged = PullRequest { state: PullRequestState::Merged, ..pull_request("first") };
    thread.finish_job(RepoOutcome::Ended(merged.clone()));
    assert!(thread.repo_notices().contains(&&RepoNotice::Ended(merged)));
    let RepoJob::Push { clone, .. } = thread.job().1 else { panic!("no push") };
    let repository = Repository { branch: ThreadBranch::Own(2), ..on_forge("app") };
    assert_eq!(clone, CloneState { repository, pull_request: None, finished_head: Some("first".into()) });
}
