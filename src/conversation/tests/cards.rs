use super::*;

fn ask(thread: &mut Thread, id: &str, subject: AskSubject) -> PostId {
    thread.agent_event(Event::Asked(Ask { id: id.into(), helper: None, reason: None, subject, files: Vec::new() }));
    thread.last_post().0
}

fn asking() -> (Thread, PostId) {
    let (mut thread, _) = Thread::working();
    let card = ask(&mut thread, "1", AskSubject::Command("rm -r build".into()));
    (thread, card)
}

fn closing(thread: &Thread) -> Option<CardOutcome> {
    thread
        .posts
        .iter()
        .find_map(|(_, it)| if let Notice::Card { outcome: closing, .. } = it { closing.clone() } else { None })
}

#[test]
fn the_first_answer_wins() {
    let (mut thread, card) = asking();
    thread.click(card, Choice::Deny);
    thread.click(card, Choice::Allow);
    assert_eq!(thread.instructions(), [Instruction::Reply("1".into(), Reply::Deny)]);
    assert_eq!(
        (closing(&thread), thread.hint),
        (Some(CardOutcome::Chosen { by: BEN.into(), reply: Reply::Deny }), Some(Hint::CardClosed))
    );
}

#[test]
fn an_agent_that_gives_up_at_a_denial_is_not_said_to_have_broken() {
    let (mut thread, card) = asking();
    thread.click(card, Choice::Deny);
    thread.end_run(RunEnd::Interrupted);
    assert_eq!(thread.last_post().1, failure(TurnFailure::Denied));
}

#[test]
fn a_parked_turn_waits_until_its_card_is_denied_by_time() {
    let (mut thread, _) = asking();
    thread.agent_event(Event::Idle(RunEnd::Silent));
    thread.wait(thread.limits.approval.as_secs() - 1);
    assert_eq!(thread.progress().unwrap().activity, TurnActivity::WaitingForPerson);
    thread.wait(1);
    assert_eq!(thread.instruction(), Instruction::Reply("1".into(), Reply::Deny));
}

#[test]
fn allowing_for_the_thread_covers_that_very_command_only() {
    let (mut thread, card) = asking();
    thread.click(card, Choice::AllowForThread);
    thread.next_command();
    ask(&mut thread, "2", AskSubject::Command("rm -r build".into()));
    ask(&mut thread, "3", AskSubject::Command("rm -r build /".into()));
    assert_eq!(thread.instructions(), [Instruction::Reply("2".into(), Reply::Allow)]);
}

#[test]
fn allowing_an_edit_for_the_thread_covers_any_change_to_those_files_only() {
    let (mut thread, card) = asking();
    thread.click(card, Choice::Deny);
    let edit = |id: &str, files: &[&str]| {
        let (subject, files) = (AskSubject::Diff(format!("+{id}")), files.iter().map(Into::into).collect());
        Event::Asked(Ask { id: id.into(), helper: None, reason: None, subject, files })
    };
    thread.agent_event(edit("2", &["a"]));
    thread.click(thread.last_post().0, Choice::AllowForThread);
    thread.commands.clear();
    for event in [edit("3", &["a"]), edit("4", &["b"]), edit("5", &["a", "b"]), edit("2", &[])] {
        thread.agent_event(event);
    }
    assert_eq!(thread.instructions(), [Instruction::Reply("3".into(), Reply::Allow)]);
}

#[test]
fn a_screen_or_a_huge_command_is_asked_about_each_time() {
    for subject in [AskSubject::Screen("Proceed?".into()), AskSubject::Command("x".repeat(20_000))] {
        let (mut thread, card) = asking();
        thread.click(card, Choice::Deny);
        ask(&mut thread, "2", subject.clone());
        thread.click(thread.last_post().0, Choice::AllowForThread);
        thread.commands.clear();
        ask(&mut thread, "3", subject);
        assert!(thread.commands.is_empty() && matches!(thread.last_post().1, Notice::Card { outcome: None, .. }));
    }
}

#[test]
fn a_click_that_races_a_stop_allows_nothing() {
    let (mut thread, card) = asking();
    thread.say("stop");
    thread.click(card, Choice::Allow);
    thread.confirm_stop();
    assert_eq!((&thread.commands[..], closing(&thread)), (&[][..], Some(CardOutcome::Stopped)));
}

#[test]
fn the_end_of_the_turn_or_a_restart_closes_the_card() {
    let (mut ended, mut crashed) = (asking().0, asking().0);
    ended.answer("Never mind");
    crashed.crash();
    assert_eq!((closing(&ended), closing(&crashed)), (Some(CardOutcome::TurnEnded), Some(CardOutcome::Restart)));
}

#[test]
fn questions_take_a_button_or_typed_words_one_at_a_time() {
    let (mut thread, _) = Thread::working();
    let question = |text: &str| Question { text: text.into(), options: vec!["Red".into(), "Blue".into()] };
    let card = ask(&mut thread, "1", AskSubject::Questions(vec![question("Walls?"), question("Door?")]));
    thread.click(card, Choice::Option { question: 0, option: 1 });
    thread.click(card, Choice::Option { question: 0, option: 0 });
    thread.say_as(ANA, Audience::Unstated, "green");
    let answers = Reply::Answers(vec!["Blue".into(), "green".into()]);
    assert_eq!(thread.instructions(), [Instruction::Reply("1".into(), answers)]);
}

#[test]
fn a_request_that_crosses_the_stop_of_its_run_makes_no_card() {
    let (mut thread, _) = Thread::working();
    thread.press_stop(thread.turn());
    let subject = AskSubject::Command("make".into());
    thread.agent_event(Event::Asked(Ask { id: "late".into(), helper: None, reason: None, subject, files: Vec::new() }));
    thread.confirm_stop();
    assert!(matches!(thread.shown()[..], [Notice::Stopped(_)]), "{:?}", thread.posts);
}
