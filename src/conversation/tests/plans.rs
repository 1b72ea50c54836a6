use super::*;

/// A thread whose agent is at work on `!plan`.
fn planning() -> Thread {
    let mut thread = Thread::new();
    thread.say("!plan drop the column");
    thread.ready();
    assert!(thread.take_prompt().mode.is_planning);
    thread
}

/// The agent ends its run with a plan. This gives the plan's card.
fn propose(thread: &mut Thread, plan: &str) -> PostId {
    thread.agent_event(Event::PlanProposed(plan.into()));
    thread.end_run(RunEnd::Silent);
    thread.last_post().0
}

fn ask_to_carry_out(thread: &mut Thread) -> PostId {
    thread.ask(Ask::new("plan".into(), AskSubject::Plan("1. Drop it".into())))
}

#[test]
fn a_proposed_plan_is_carried_out_only_once_it_is_allowed() {
    let mut thread = planning();
    let card = propose(&mut thread, "1. Drop it");
    assert_eq!((thread.answers(), &thread.commands[..]), (vec!["1. Drop it"], &[][..]));
    thread.click(card, Choice::Allow);
    let prompt = thread.take_prompt();
    assert!(!prompt.mode.is_planning && prompt.text.contains("Carry it out"), "{prompt:?}");
    thread.click(card, Choice::Allow);
    assert_eq!(thread.instructions(), []);
}

#[test]
fn a_reply_revises_a_proposed_plan_and_the_old_one_can_no_longer_be_allowed() {
    let mut thread = planning();
    let old = propose(&mut thread, "1. Drop it");
    thread.say("back it up first");
    assert!(thread.take_prompt().mode.is_planning);
    propose(&mut thread, "1. Back it up");
    thread.click(old, Choice::Allow);
    assert_eq!(thread.instructions(), []);
}

#[test]
fn a_plan_can_still_be_allowed_after_a_question_about_it() {
    let mut thread = planning();
    let card = propose(&mut thread, "1. Drop it");
    thread.say("why?");
    thread.take_prompt();
    thread.answer("It is unused.");
    thread.click(card, Choice::Allow);
    assert!(!thread.prompt().mode.is_planning);
}

#[test]
fn whoever_asked_for_a_plan_needs_no_mention_to_reply_to_it() {
    let (mut thread, _) = Thread::working();
    thread.answer("Done");
    thread.say_as(BEN, Audience::Bot, "!plan drop the column");
    thread.take_prompt();
    propose(&mut thread, "1. Drop it");
    thread.say_as(BEN, Audience::Unstated, "back it up first");
    assert!(thread.prompt().text.ends_with("From ben: back it up first"));
}

#[test]
fn planning_outlasts_a_restart_and_a_denial_and_ends_with_plan_off() {
    for turns_it_off in [false, true] {
        let mut thread = planning();
        let card = propose(&mut thread, "1. Drop it");
        thread.crash();
        thread.click(card, Choice::Deny);
        assert_eq!(thread.hint, Some(Hint::Planning));
        if turns_it_off {
            thread.say("!plan off");
        }
        thread.commands.clear();
        thread.say("no, back it up first");
        thread.ready();
        assert_eq!(thread.prompt().mode.is_planning, !turns_it_off);
    }
}

#[test]
fn an_interrupted_plan_is_gone_on_with_and_still_writes_nothing() {
    let mut thread = planning();
    thread.crash();
    thread.ready();
    let offer = thread.last_post().0;
    thread.say("!plan off");

    thread.click(offer, Choice::Accept);
    thread.ready();

    let prompt = thread.take_prompt();
    assert!(prompt.text.ends_with("Go on with it:\n> drop the column") && prompt.mode.is_planning, "{prompt:?}");
}

#[test]
fn nothing_that_follows_a_waiting_plan_gets_to_write() {
    let (mut thread, _) = Thread::working();
    thread.say("!plan migrate the table");
    thread.say("and drop the old column");
    assert_eq!(thread.instructions(), []);

    let mut thread = Thread::new();
    thread.say("!plan migrate the table");
    thread.say("!goal drop the old column");
    thread.ready();
    thread.take_prompt();
    propose(&mut thread, "1. Migrate it");
    assert_eq!(thread.instructions(), []);
    assert!(thread.shown().iter().any(|notice| matches!(notice, Notice::GoalRefused(_))));
}

#[test]
fn a_plan_that_the_agent_waits_on_gets_the_reply_before_the_refusal() {
    for follow_ups in [FollowUps::Steer, FollowUps::Queue] {
        let mut thread = planning();
        thread.channel.follow_ups = follow_ups;
        ask_to_carry_out(&mut thread);
        thread.say("yes, but back it up first");
        assert!(thread.prompt().mode.is_planning);
        assert_eq!(thread.instructions(), [Instruction::Reply("plan".into(), Reply::Deny)]);
    }
}

#[test]
fn no_earlier_leave_covers_a_plan_or_what_is_asked_while_planning() {
    let (mut thread, _) = Thread::working();
    thread.say("!allow turn");
    let card = ask_to_carry_out(&mut thread);
    thread.ask(Ask::new("write".into(), AskSubject::Command("touch a".into())));
    assert_eq!(thread.instructions(), []);
    thread.click(card, Choice::Allow);
    assert_eq!(thread.instructions(), [Instruction::Reply("plan".into(), Reply::Allow)]);
}

#[test]
fn an_agent_that_cannot_plan_is_not_given_the_task() {
    let mut thread = Thread::new();
    thread.abilities.plans = false;
    thread.say("!plan drop the column");
    assert_eq!((thread.hint, thread.start), (Some(Hint::Unable(Feature::Plans)), None));
}
