use super::*;
use crate::config::{Budget, BudgetScope};

fn pursuing() -> Thread {
    let mut thread = Thread::new();
    thread.say("!goal tidy up");
    thread.ready();
    let token_budget = Some(thread.limits.goal_tokens);
    assert_eq!(thread.instruction(), Instruction::Goal(GoalCommand::Set { objective: "tidy up".into(), token_budget }));
    thread.agent_event(Event::GoalAnswer(Ok(goal(GoalStatus::Active))));
    thread.begin_run();
    thread.wait(3);
    thread
}

#[test]
fn one_placeholder_spans_a_goal_and_its_answers_do_not_flood() {
    let mut thread = pursuing();
    let turn = thread.turn();
    for step in 0..20 {
        thread.answer(&format!("Step {step}."));
        thread.wait(1);
        thread.begin_run();
    }
    assert_eq!((thread.turn(), thread.answers()), (turn, vec!["Step 0."]));
    thread.agent_event(Event::GoalChanged(goal(GoalStatus::Complete)));
    thread.answer("All done.");
    assert!((0..20).all(|step| thread.answers().concat().contains(&format!("Step {step}."))));
    assert_eq!((thread.answers().len(), thread.progress()), (3, None));
    assert!(thread.shown().contains(&&Notice::Goal(goal(GoalStatus::Complete))));
}

#[test]
fn a_stop_between_two_runs_pauses_the_goal() {
    let mut thread = pursuing();
    thread.answer("Step");
    thread.say("stop");
    thread.begin_run();
    thread.agent_event(Event::GoalChanged(goal(GoalStatus::Paused)));
    thread.agent_event(Event::GoalPause(PauseOutcome::Paused));
    assert_eq!(thread.confirm_stop(), StopScope::Run { spare: vec![] });
    assert_eq!((&thread.receipts()[0].pause, thread.core.demand()), (&Some(PauseOutcome::Paused), SlotDemand::Idle));
    assert!(!thread.shown().contains(&&Notice::Goal(goal(GoalStatus::Paused))), "the receipt has said so");
}

#[test]
fn a_goal_that_could_not_be_paused_ends_with_its_agent_and_is_not_called_paused() {
    let mut thread = pursuing();
    thread.say("stop");
    thread.agent_event(Event::GoalPause(PauseOutcome::Failed("locked".into())));
    thread.confirm_stop();
    assert_eq!(thread.next_command(), RuntimeCommand::End);
    thread.process_gone(AgentExit::Ended);
    let receipt = thread.receipts()[0];
    assert_eq!((&receipt.pause, receipt.unconfirmed), (&Some(PauseOutcome::Failed("locked".into())), false));
}

#[test]
fn a_stop_that_a_crash_cut_short_still_pauses_the_goal() {
    let mut thread = pursuing();
    thread.say("stop");
    thread.crash();
    assert_eq!(thread.receipts()[0].remedy, Some(StopRemedy::Restart));
    thread.ready();
    assert_eq!(thread.instruction(), Instruction::Goal(GoalCommand::Pause));
}

#[test]
fn continuing_after_a_restart_resumes_the_goal() {
    let mut thread = pursuing();
    thread.crash();
    assert_eq!(thread.start, None);
    thread.click(thread.last_post().0, Choice::Accept);
    thread.agent_event(Event::GoalChanged(goal(GoalStatus::Paused)));
    thread.ready();
    assert_eq!(thread.instruction(), Instruction::Goal(GoalCommand::Resume));
}

#[test]
fn a_queued_message_does_not_starve_behind_a_goal() {
    let mut thread = pursuing();
    thread.say("!queue a hint");
    assert_eq!(thread.commands, []);
    thread.answer("Step");
    thread.take_prompt();
    thread.answer("Noted");
    assert!(thread.answers() == ["Step", "Noted"] && thread.progress().is_some());
}

#[test]
fn pausing_does_not_wait_for_the_run() {
    let mut thread = pursuing();
    thread.say("!goal pause");
    assert_eq!(thread.instruction(), Instruction::Goal(GoalCommand::Pause));
    thread.agent_event(Event::GoalAnswer(Ok(goal(GoalStatus::Paused))));
    thread.answer("Last step");
    assert_eq!((thread.answers(), thread.progress()), (vec!["Last step"], None));
}

#[test]
fn an_agent_without_goals_says_so_and_starts_nothing() {
    let mut thread = Thread::new();
    thread.abilities.goals = false;
    thread.say("!goal tidy up");
    assert_eq!((thread.hint, thread.start), (Some(Hint::Unable(Feature::Goals)), None));
}

#[test]
fn all_runs_of_a_goal_are_charged_and_share_their_turns_budget() {
    let mut thread = pursuing();
    thread.spending.budgets =
        vec![Budget { name: "cap".into(), scope: BudgetScope::Turn, tokens: Some(1000), cost: None }];
    thread.spend(500);
    thread.answer("Step");
    thread.begin_run();
    assert_eq!(thread.commands, []);
    thread.spend(500);
    assert!(matches!(thread.stop_order().scope, StopScope::Run { .. }));
    let payers = Vec::from_iter(thread.charges.iter().map(|charge| charge.account.person.clone()));
    assert_eq!(payers, [Some(ANA.into()), Some(ANA.into())]);
}
