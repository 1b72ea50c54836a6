use super::*;

fn finish(thread: &mut Thread, kind: StepKind, title: &str, outcome: StepOutcome) {
    thread.agent_event(Event::StepFinished(FinishedStep { kind, title: title.into(), outcome }));
}

#[test]
fn a_long_checklist_is_shown_around_the_item_under_way_and_goes_with_its_turn() {
    let (mut thread, _) = Thread::working();
    let status = |index| match index {
        ..20 => ItemStatus::Done,
        20 => ItemStatus::UnderWay,
        _ => ItemStatus::Pending,
    };
    let items = (0..40).map(|index| ChecklistItem { text: index.to_string(), status: status(index) });
    thread.agent_event(Event::Checklist(items.collect()));
    thread.agent_event(Event::Step("cargo test".into()));
    thread.wait(3);
    let progress = thread.progress().unwrap().clone();
    let ShownChecklist { done, total, skipped, items } = progress.checklist.unwrap();
    assert_eq!((done, total, skipped, items.len(), &*items[3].text), (20, 40, 17, 12, "20"));
    assert_eq!(progress.activity, TurnActivity::Working(Some("cargo test".into())));

    thread.answer("Done");
    thread.say("next");
    thread.take_prompt();
    thread.wait(3);
    assert_eq!(thread.progress().unwrap().checklist, None);
}

#[test]
fn the_footer_counts_what_ran_and_each_edited_file_once() {
    let (mut thread, _) = Thread::working();
    finish(&mut thread, StepKind::Command, "make", StepOutcome::Exited(2));
    finish(&mut thread, StepKind::Command, "rm -r build", StepOutcome::Denied);
    finish(&mut thread, StepKind::Edit, "a", StepOutcome::Done);
    finish(&mut thread, StepKind::Edit, "a", StepOutcome::Done);
    finish(&mut thread, StepKind::Edit, "b", StepOutcome::Failed);
    finish(&mut thread, StepKind::Tool, "Read c", StepOutcome::Done);
    thread.answer("Done");
    let Notice::Answer { footer: Some(footer), .. } = thread.last_post().1 else { panic!("{:?}", thread.posts) };
    assert_eq!(footer.steps, StepCounts { commands: 1, files: 1, has_more_files: false });
}

#[test]
fn a_run_that_fails_to_begin_is_tried_once_more() {
    let (mut thread, _) = Thread::working();
    thread.end_run(RunEnd::FailedToBegin("The token was already used.".into()));
    thread.take_prompt();
    assert!(matches!(thread.shown()[..], [Notice::Placeholder(_)]), "{:?}", thread.posts);
    thread.end_run(RunEnd::FailedToBegin("Sign in again.".into()));
    assert_eq!(thread.instructions(), []);
    assert_eq!(thread.last_post().1, failure(TurnFailure::Error("Sign in again.".into())));
}
