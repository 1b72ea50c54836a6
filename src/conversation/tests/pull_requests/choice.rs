use super::*;

fn started_in(thread: &Thread) -> Repository {
    thread.start.as_ref().unwrap().folder.repository().unwrap().clone()
}

/// Types a choice into a thread whose agent is idle, and lets that agent end.
fn choose_after_work(thread: &mut Thread, text: &str) -> Ts {
    let message = thread.say(text);
    assert!(!thread.has_job(), "the folder is not emptied under a running agent");
    thread.process_gone(AgentExit::Ended);
    thread.commands.retain(|command| matches!(command, RuntimeCommand::Repo(..)));
    message
}

#[test]
fn a_task_waits_for_its_choice_and_the_agent_is_told_where_it_is() {
    let mut thread = Thread::on_forge();
    thread.say("!repo Site@next mend the footer");
    assert!(thread.start.is_none());
    thread.finish_job(RepoOutcome::Chosen(None));
    assert_eq!(started_in(&thread), Repository { base: Some("next".into()), ..on_forge("site") });
    thread.ready();
    let prompt = thread.take_prompt().text;
    assert!(prompt.contains("branch is bot/thread") && prompt.ends_with("mend the footer"), "{prompt}");
    assert!(!prompt.contains("!repo"), "{prompt}");
}

#[test]
fn an_unlisted_repository_runs_nothing() {
    let mut thread = Thread::on_forge();
    thread.say("!repo payroll print the salaries");
    assert!(matches!(&thread.hint, Some(Hint::Repos { unlisted: Some(name), .. }) if name == "payroll"));
    assert!(thread.start.is_none() && !thread.has_job());
}

#[test]
fn a_refused_choice_keeps_the_folder_and_its_task_does_not_run_there() {
    let mut thread = Thread::with_a_commit();
    let task = choose_after_work(&mut thread, "!repo site delete the old pages");
    let job = thread.finish_job(RepoOutcome::Failed(RepoFailure::lasting("it has unpushed commits")));
    assert!(matches!(job, RepoJob::Choose { has_folder: true, .. }));
    assert_eq!(thread.states[&task], MessageState::Refused);
    thread.say("go on");
    assert_eq!(started_in(&thread), on_forge("app"));
}

#[test]
fn other_code_gets_a_new_session_and_a_new_branch_also_after_a_crash() {
    let mut thread = Thread::with_a_commit();
    choose_after_work(&mut thread, "!repo site go on");
    thread.crash();
    thread.finish_job(RepoOutcome::Chosen(None));
    assert_eq!(started_in(&thread), Repository { branch: ThreadBranch::Own(2), ..on_forge("site") });
    assert_eq!(thread.start.unwrap().session, None);
}

#[test]
fn a_clone_from_the_first_format_is_cleared_too_and_its_branch_is_not_used_again() {
    let mut thread = Thread::with_a_commit();
    let mut saved = thread.core.saved().clone();
    (saved.placement, saved.repo) = (None, Default::default());
    thread.core = Conversation::new(thread.core.root, saved);
    thread.crash();
    thread.say("!repo app@release go on");
    assert!(matches!(thread.finish_job(RepoOutcome::Chosen(None)), RepoJob::Choose { has_folder: true, .. }));
    assert_eq!(started_in(&thread).branch, ThreadBranch::Own(2));
}

#[test]
fn a_running_turn_keeps_its_code() {
    let mut thread = Thread::working_on_forge();
    thread.say("!repo site");
    assert_eq!((&thread.hint, thread.has_job()), (&Some(Hint::Busy), false));
}

#[test]
fn a_link_takes_up_its_pull_request_and_earlier_reviews_are_only_context() {
    let mut thread = Thread::on_forge();
    thread.say("finish https://git.example/team/site/pull/7");
    let mut found = report("theirs");
    found.pull_request.branch = "cleo/footer".into();
    found.reviews.push(following::review(1, ReviewerRole::Writer));
    assert!(matches!(
        thread.finish_job(RepoOutcome::Chosen(Some(found))),
        RepoJob::Choose { pull_request: Some(7), .. }
    ));
    assert_eq!(started_in(&thread).branch, ThreadBranch::Existing("cleo/footer".into()));
    thread.ready();
    assert!(thread.take_prompt().text.contains("Name it better"));
    assert!(thread.core.saved().repo.pull_request.as_ref().unwrap().seen.has_review(1));
}

#[test]
fn a_message_with_a_link_still_runs_if_that_pull_request_cannot_be_taken_up() {
    let mut thread = Thread::on_forge();
    thread.say("why was https://git.example/team/site/pull/7 closed?");
    thread.finish_job(RepoOutcome::Failed(RepoFailure::lasting("#7 is no longer open")));
    assert_eq!(started_in(&thread), on_forge("app"));
}

#[test]
fn the_agent_hears_once_that_the_base_has_moved() {
    let mut thread = Thread::with_a_commit();
    let checkout = thread.checkout.as_mut().unwrap();
    (checkout.base_commit, checkout.behind_base) = (Some("newer".into()), 2);
    for is_news in [true, false] {
        thread.say("go on");
        assert_eq!(thread.take_prompt().text.contains("origin/main has 2 commits that you lack"), is_news);
        thread.answer("Done");
        thread.finish_job(RepoOutcome::Inspected(None));
    }
}
