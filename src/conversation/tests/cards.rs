use super::*;

fn ask(thread: &mut Thread, id: &str, subject: AskSubject) -> PostId {
    thread.ask(Ask::new(id.into(), subject))
}

fn command(id: &str, line: &str, prefix: Option<&str>) -> Ask {
    let class = prefix.map(|prefix| AskClass::CommandPrefix(prefix.into()));
    Ask { class, ..Ask::new(id.into(), AskSubject::Command(line.into())) }
}

fn allowed(id: &str) -> Instruction {
    Instruction::Reply(id.into(), Reply::Allow)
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
        Event::Asked(Ask { files, ..Ask::new(id.into(), subject) })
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
    thread.agent_event(Event::Asked(Ask::new("late".into(), subject)));
    thread.confirm_stop();
    assert!(matches!(thread.shown()[..], [Notice::Stopped(_)]), "{:?}", thread.posts);
}

#[test]
fn a_class_covers_open_and_later_asks_of_that_class_only() {
    let (mut thread, _) = Thread::working();
    let card = thread.ask(command("1", "cargo test a", Some("cargo test")));
    thread.ask(command("2", "cargo test b", Some("cargo test")));
    let options = ["Overwrite", "Keep both"].map(|label| AskOption { label: label.into(), allows: true }).into();
    thread.ask(Ask { options, ..command("choice", "cargo test z", Some("cargo test")) });
    thread.click(card, Choice::AllowClass);
    thread.ask(command("3", "cargo test c", Some("cargo test")));
    thread.ask(command("4", "cargo test c; rm -r ~", None));
    thread.ask(command("5", "cargo publish", Some("cargo publish")));
    assert_eq!(thread.instructions(), ["1", "2", "3"].map(allowed));
}

#[test]
fn allow_turn_covers_the_approvals_of_that_turn_and_nothing_else() {
    let (mut thread, _) = asking();
    thread.say("!allow turn");
    thread.ask(command("2", "make", None));
    ask(&mut thread, "3", AskSubject::Confirmation { server: "deploys".into(), message: "Go on?".into() });
    assert_eq!(thread.instructions(), ["1", "2"].map(allowed));
    thread.answer("Done");
    thread.commands.clear();
    thread.say("next");
    thread.take_prompt();
    thread.ask(command("4", "make", None));
    assert_eq!(thread.instructions(), []);
}

#[test]
fn allow_turn_takes_an_approver_and_a_turn_that_ran_when_it_was_written() {
    let (mut thread, _) = asking();
    let from_user = Message { by_approver: false, ..thread.write_message(ANA, Audience::Bot, "!allow turn") };
    thread.feed(Input::Message(from_user));
    assert_eq!((thread.hint.take(), thread.instructions()), (Some(Hint::NotAnApprover), vec![]));

    let late = thread.write_message(ANA, Audience::Bot, "!allow turn");
    thread.answer("Done");
    thread.commands.clear();
    thread.say("next");
    thread.take_prompt();
    thread.ask(command("2", "make", None));
    thread.feed(Input::Message(late));
    assert_eq!((thread.hint.take(), thread.instructions()), (Some(Hint::NoTurnToAllow), vec![]));
}

#[test]
fn an_ask_with_options_takes_one_of_them_and_no_plain_yes() {
    let (mut thread, _) = Thread::working();
    let options = ["Overwrite", "Keep both"].map(|label| AskOption { label: label.into(), allows: true }).into();
    let card = thread.ask(Ask { options, ..command("1", "cp a b", None) });
    thread.say("!allow turn");
    for choice in [Choice::Allow, Choice::AllowForThread, Choice::AskOption(2), Choice::AskOption(1)] {
        thread.click(card, choice);
    }
    assert_eq!(thread.instructions(), [Instruction::Reply("1".into(), Reply::Option(1))]);
}

#[test]
fn words_under_a_card_approve_nothing_and_their_author_is_offered_the_buttons() {
    let (mut thread, card) = asking();
    let advice =
        |request| Advice::AnswerCard { post: card, summary: Some("rm -r build".into()), options: Vec::new(), request };
    let words = thread.say_as(ANA, Audience::Unstated, "yes, go ahead");
    assert_eq!(thread.next_command(), RuntimeCommand::Advise(ANA.into(), advice(Some(words))));
    assert!(matches!(thread.instructions()[..], [Instruction::Prompt(_)]));
    thread.say_as(BEN, Audience::SomeoneElse, "@ana is that wise?");
    thread.say_as(BEN, Audience::Unstated, "approved");
    assert_eq!(thread.commands, [RuntimeCommand::Advise(BEN.into(), advice(None))]);
    assert_eq!(closing(&thread), None);
}

#[test]
fn the_private_buttons_drop_the_words_or_send_them_ahead_of_the_denial() {
    let typed = |choice: fn(Ts) -> Choice| {
        let (mut thread, card) = asking();
        thread.channel.follow_ups = FollowUps::Queue;
        let words = thread.say("yes");
        thread.commands.clear();
        thread.click(card, choice(words));
        (thread.instructions(), thread.states[&words])
    };
    assert_eq!(typed(Choice::AllowInsteadOf), (vec![allowed("1")], MessageState::Handled));
    assert!(matches!(typed(Choice::DenyAndSend).0[..], [Instruction::Prompt(_), Instruction::Reply(_, Reply::Deny)]));
}

#[test]
fn allow_turn_does_not_cover_a_helper_of_an_earlier_turn() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(Event::Tasks(vec![task("helper")]));
    thread.answer("It is under way");
    let of_helper = |id| Ask { helper: Some("helper".into()), ..command(id, "make deploy", None) };
    thread.ask(of_helper("1"));
    thread.say("!queue next");
    thread.take_prompt();
    thread.say("!allow turn");
    thread.ask(of_helper("2"));
    thread.ask(command("3", "make", None));
    assert_eq!(thread.instructions(), [allowed("3")]);
}

#[test]
fn a_card_is_for_the_approvers_if_its_requester_is_none() {
    let (mut thread, _) = Thread::working();
    thread.channel.access.approvers = Some(vec![BEN.into()]);
    thread.ask(command("1", "make", None));
    assert!(matches!(thread.last_post().1, Notice::Card { card, .. } if card.approvers == [BEN]));
    thread.say("do it");
    assert_eq!(thread.next_command(), RuntimeCommand::Advise(ANA.into(), Advice::AwaitsApprover));
}

#[test]
fn the_answered_cards_of_a_turn_share_one_message() {
    let (mut thread, first) = asking();
    thread.click(first, Choice::Allow);
    for id in ["2", "3"] {
        let card = thread.ask(command(id, id, None));
        thread.click(card, Choice::Deny);
    }
    let [Notice::Placeholder(_), Notice::AnsweredCards(cards)] = &thread.shown()[..] else {
        panic!("{:?}", thread.posts)
    };
    assert_eq!(Vec::from_iter(cards.iter().map(|card| &*card.summary)), ["rm -r build", "2", "3"]);
}

#[test]
fn a_card_that_has_been_open_ten_minutes_gives_up_its_slot_only_to_a_thread_that_waits() {
    let (mut thread, _) = asking();
    thread.wait(599);
    thread.feed(Input::Slot(SlotUpdate::Reclaimed));
    assert_eq!((thread.core.demand(), closing(&thread)), (SlotDemand::Busy, None));
    thread.wait(1);
    assert_eq!((thread.core.demand(), closing(&thread)), (SlotDemand::Stalled, None));

    thread.feed(Input::Slot(SlotUpdate::Reclaimed));
    assert_eq!((thread.next_command(), closing(&thread)), (RuntimeCommand::End, Some(CardOutcome::SlotGivenUp)));
    thread.process_gone(AgentExit::Ended);
    let (offer, notice) = thread.last_post();
    assert!(matches!(notice, Notice::Offer { reason: OfferReason::SlotGivenUp(_), acceptance: None }));
    thread.click(offer, Choice::Accept);
    thread.ready();
    assert!(thread.prompt().text.contains("> first"));
}
