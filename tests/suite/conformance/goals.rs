//! A goal starts runs by itself, and only while it is active.

use serde_json::json;
use turnwatch::conversation::agent::{Event, Goal, GoalCommand, GoalStatus, Instruction, PauseOutcome};

use super::{LONG, answered, starts_no_run};
use crate::support::driver::{AgentFixture, HarnessDriver};
use crate::support::model::{ModelStep, ScriptHandle};
use crate::support::processes;

const BUDGET: Option<u64> = Some(50_000);

fn set(agent: &HarnessDriver, script: &ScriptHandle) {
    agent.send(Instruction::Goal(GoalCommand::Set { objective: script.prompt(), token_budget: BUDGET }));
}

async fn goal_answer(agent: &mut HarnessDriver) -> Option<Goal> {
    let answer = |event: &Event| if let Event::GoalAnswer(answer) = event { Some(answer.clone()) } else { None };
    agent.until("the goal", answer).await.unwrap()
}

async fn command(agent: &mut HarnessDriver, command: GoalCommand) -> Option<Goal> {
    agent.send(Instruction::Goal(command));
    goal_answer(agent).await
}

/// Starts an agent whose goal is busy with a long command.
async fn pursuing(fixture: &AgentFixture) -> (HarnessDriver, ScriptHandle) {
    let script = fixture.model.script([ModelStep::run(LONG), ModelStep::Pause]);
    let mut agent = fixture.start().await;
    set(&agent, &script);
    assert_eq!(goal_answer(&mut agent).await.unwrap().status, GoalStatus::Active);
    processes::until_running(&fixture.workdir, LONG).await;
    (agent, script)
}

pub async fn a_goal_goes_on_until_it_is_complete(fixture: &mut AgentFixture) {
    let complete = ModelStep::Tool("update_goal".into(), json!({"status": "complete"}));
    let script = fixture.model.script([ModelStep::answer("Half way."), complete, ModelStep::answer("All the way.")]);
    let mut agent = fixture.start().await;

    set(&agent, &script);

    assert_eq!(agent.run_end().await, answered("Half way."));
    assert_eq!(agent.run_end().await, answered("All the way."));
    starts_no_run(&mut agent).await;
    let completed =
        |event: &Event| matches!(event, Event::GoalChanged(Some(goal)) if goal.status == GoalStatus::Complete);
    assert!(agent.seen.iter().any(completed), "{:#?}", agent.seen);
    assert_eq!(command(&mut agent, GoalCommand::Clear).await, None);
}

pub async fn a_stop_pauses_the_goal_and_keeps_its_budget(fixture: &mut AgentFixture) {
    let (mut agent, script) = pursuing(fixture).await;

    agent.stop_everything().await;

    assert!(agent.seen.contains(&Event::GoalPause(PauseOutcome::Paused)), "{:#?}", agent.seen);
    assert_eq!(processes::running(&fixture.workdir, LONG), []);
    starts_no_run(&mut agent).await;
    let goal = command(&mut agent, GoalCommand::Read).await.unwrap();
    assert_eq!((goal.status, goal.objective, goal.token_budget), (GoalStatus::Paused, script.prompt(), BUDGET));

    agent.send(Instruction::Goal(GoalCommand::Resume));
    agent.until("the goal's next run", |event| matches!(event, Event::RunStarted(_)).then_some(())).await;
}

pub async fn resuming_the_session_does_not_restart_its_goal(fixture: &mut AgentFixture) {
    let (mut earlier, script) = pursuing(fixture).await;
    earlier.end().await;

    let mut agent = fixture.resume(earlier.session()).await;

    starts_no_run(&mut agent).await;
    assert_eq!(command(&mut agent, GoalCommand::Read).await.unwrap().status, GoalStatus::Paused);
    assert_eq!(script.requests().len(), 1);
}
