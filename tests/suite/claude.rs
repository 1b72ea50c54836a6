//! What is particular to real Claude Code, beyond the conformance suite.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use turnwatch::config::Permissions;
use turnwatch::conversation::agent::{
    AskSubject, Event, Instruction, PromptFate, RemainingTasks, Reply, RunEnd, StopReport, StopScope, TaskKind,
};

use crate::support::agents::RealAgent;
use crate::support::driver::{AgentFixture, HarnessDriver};
use crate::support::model::ModelStep;
use crate::support::processes;

const LONG: &str = "sleep 280";
const OTHER_LONG: &str = "sleep 290";

fn runs(fixture: &AgentFixture, command: &str) -> bool {
    !processes::running(&fixture.workdir, command).is_empty()
}

/// Plays a step that leaves work behind.
async fn leave(fixture: &AgentFixture, agent: &mut HarnessDriver, step: ModelStep) {
    let end = agent.turn(fixture.model.script([step, ModelStep::answer("Left.")]).prompt()).await;
    assert_eq!(end, RunEnd::Answered("Left.".into()));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_stop_spares_one_helper_and_ends_another_without_waking_the_agent() {
    let fixture = AgentFixture::new(RealAgent::Claude);
    let mut agent = fixture.start().await;
    let helper = |command| ModelStep::BackgroundHelper(fixture.model.script([ModelStep::run(command)]).prompt());
    leave(&fixture, &mut agent, helper(LONG)).await;
    let spare = vec![agent.tasks(|tasks| tasks.len() == 1).await[0].id.clone()];
    agent.prompt(fixture.model.script([helper(OTHER_LONG), ModelStep::Pause]).prompt());
    processes::until_running(&fixture.workdir, LONG).await;
    processes::until_running(&fixture.workdir, OTHER_LONG).await;

    let sweep = agent.stop(StopScope::Run { spare }).await;

    assert_eq!(sweep, StopReport { commands: 1, helpers: 1, ..StopReport::default() });
    assert_eq!((runs(&fixture, LONG), runs(&fixture, OTHER_LONG)), (true, false));
    let after = agent.watch_for(Duration::from_millis(1500)).await;
    assert!(!after.iter().any(|event| matches!(event, Event::RunStarted(_))), "{after:#?}");
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_task_that_ignores_signals_is_gone_when_its_stop_is_confirmed() {
    let mut fixture = AgentFixture::new(RealAgent::Claude);
    fixture.setup.agent.permissions = Permissions::Full;
    let mut agent = fixture.start().await;
    leave(&fixture, &mut agent, ModelStep::Background(format!("trap '' TERM INT HUP; {LONG}; echo done"))).await;
    processes::until_running(&fixture.workdir, LONG).await;
    let task = agent.tasks(|tasks| tasks.len() == 1).await.remove(0);
    assert_eq!(task.kind, TaskKind::Command);

    assert_eq!(agent.stop(StopScope::Tasks(vec![task.id])).await, StopReport { commands: 1, ..StopReport::default() });

    assert!(!runs(&fixture, LONG));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_stop_ends_a_process_that_the_agent_knows_nothing_of() {
    let mut fixture = AgentFixture::new(RealAgent::Claude);
    fixture.setup.agent.permissions = Permissions::Full;
    let mut agent = fixture.start().await;
    leave(&fixture, &mut agent, ModelStep::Run(format!("setsid -f {LONG} >/dev/null 2>&1"))).await;
    processes::until_running(&fixture.workdir, LONG).await;

    let sweep = agent.stop_everything().await;

    assert_eq!((sweep.commands, sweep.remains, runs(&fixture, LONG)), (1, RemainingTasks::Nothing, false));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_task_that_ended_during_a_command_starts_no_run_after_the_stop() {
    let fixture = AgentFixture::new(RealAgent::Claude);
    let mut agent = fixture.start().await;
    agent.prompt(fixture.model.script([ModelStep::Background(OTHER_LONG.into()), ModelStep::run(LONG)]).prompt());
    processes::until_running(&fixture.workdir, LONG).await;
    processes::until_running(&fixture.workdir, OTHER_LONG).await;
    agent.tasks(|tasks| tasks.len() == 1).await;
    processes::running(&fixture.workdir, OTHER_LONG).iter().for_each(|process| process.signal(Signal::TERM));
    agent.tasks(<[_]>::is_empty).await;

    agent.stop_everything().await;

    agent.watch_for(Duration::from_millis(1500)).await;
    assert_eq!(agent.seen.iter().filter(|event| matches!(event, Event::RunStarted(_))).count(), 1);
    assert_eq!(agent.turn(fixture.model.answer("Next.").prompt()).await, RunEnd::Answered("Next.".into()));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_prompt_that_reached_the_model_is_in_the_history_at_once() {
    let fixture = AgentFixture::new(RealAgent::Claude);
    let mut agent = fixture.start().await;
    agent.turn(fixture.model.answer("First.").prompt()).await;
    let script = fixture.model.script([ModelStep::Pause]);
    let prompt = agent.prompt(script.prompt());
    script.asked().await;
    fixture.signal_agent(Signal::KILL);
    agent.exit().await;

    let session = Some(agent.session());
    let prompts_in_doubt = vec![prompt.clone()];
    let mut agent =
        fixture.launch(|launch| (launch.session, launch.prompts_in_doubt) = (session, prompts_in_doubt)).await;

    assert_eq!(agent.ready().await, [(prompt.clone(), PromptFate::Ran(prompt.as_str().into(), RunEnd::Interrupted))]);
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_helper_is_named_when_it_asks() {
    let mut fixture = AgentFixture::new(RealAgent::Claude);
    fixture.setup.agent.permissions = Permissions::Ask;
    let touch = fixture.model.script([ModelStep::run("touch made.txt"), ModelStep::answer("Made.")]).prompt();
    let mut agent = fixture.start().await;
    agent.prompt(fixture.model.script([ModelStep::Helper(touch), ModelStep::answer("Over.")]).prompt());
    let ask = agent.asked().await;
    assert!(ask.helper.is_some(), "{ask:?}");
    agent.send(Instruction::Reply(ask.id, Reply::AllowForThread));
    agent.run_end().await;
    assert!(fixture.workdir.join("made.txt").exists());
    assert!(!fixture.workdir.join(".claude").exists());
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn an_edit_is_shown_in_its_place_in_the_file() {
    let mut fixture = AgentFixture::new(RealAgent::Claude);
    fixture.setup.agent.permissions = Permissions::Ask;
    let file = fixture.workdir.join("notes.txt");
    fs::write(&file, "one\ntwo\nthree\n").unwrap();
    let read = ModelStep::Tool("Read".into(), json!({"file_path": file}));
    let edit = ModelStep::Tool("Edit".into(), json!({"file_path": file, "old_string": "two", "new_string": "2"}));
    let mut agent = fixture.start().await;
    agent.prompt(fixture.model.script([read, edit]).prompt());

    let diff = "--- notes.txt\n+++ notes.txt\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n".to_owned();
    assert_eq!(agent.asked().await.subject, AskSubject::Diff(diff));
}
