//! What is particular to real Claude Code, beyond the conformance suite.

use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use turnwatch::config::Permissions;
use turnwatch::conversation::agent::{
    AskSubject, Event, Instruction, PromptFate, RemainingTasks, Reply, RunEnd, StopReport, StopScope, TaskKind,
};

use crate::support::agents::Real;
use crate::support::driver::{Driver, Stage};
use crate::support::model::Step;
use crate::support::processes;

const LONG: &str = "sleep 280";
const OTHER_LONG: &str = "sleep 290";

fn runs(stage: &Stage, command: &str) -> bool {
    !processes::running(&stage.workdir, command).is_empty()
}

/// Plays a step that leaves work behind.
async fn leave(stage: &Stage, agent: &mut Driver, step: Step) {
    let end = agent.turn(stage.model.script([step, Step::answer("Left.")]).prompt()).await;
    assert_eq!(end, RunEnd::Answered("Left.".into()));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_stop_spares_one_helper_and_ends_another_without_waking_the_agent() {
    let stage = Stage::new(Real::Claude);
    let mut agent = stage.start().await;
    let helper = |command| Step::BackgroundHelper(stage.model.script([Step::run(command)]).prompt());
    leave(&stage, &mut agent, helper(LONG)).await;
    let spare = vec![agent.tasks(|tasks| tasks.len() == 1).await[0].id.clone()];
    agent.prompt(stage.model.script([helper(OTHER_LONG), Step::Pause]).prompt());
    processes::until_running(&stage.workdir, LONG).await;
    processes::until_running(&stage.workdir, OTHER_LONG).await;

    let sweep = agent.stop(StopScope::Run { spare }).await;

    assert_eq!(sweep, StopReport { commands: 1, helpers: 1, ..StopReport::default() });
    assert_eq!((runs(&stage, LONG), runs(&stage, OTHER_LONG)), (true, false));
    let after = agent.watch_for(Duration::from_millis(1500)).await;
    assert!(!after.iter().any(|event| matches!(event, Event::RunStarted(_))), "{after:#?}");
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_task_that_ignores_signals_is_gone_when_its_stop_is_confirmed() {
    let mut stage = Stage::new(Real::Claude);
    stage.setup.agent.permissions = Permissions::Full;
    let mut agent = stage.start().await;
    leave(&stage, &mut agent, Step::Background(format!("trap '' TERM INT HUP; {LONG}; echo done"))).await;
    processes::until_running(&stage.workdir, LONG).await;
    let task = agent.tasks(|tasks| tasks.len() == 1).await.remove(0);
    assert_eq!(task.kind, TaskKind::Command);

    assert_eq!(agent.stop(StopScope::Tasks(vec![task.id])).await, StopReport { commands: 1, ..StopReport::default() });

    assert!(!runs(&stage, LONG));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_stop_ends_a_process_that_the_agent_knows_nothing_of() {
    let mut stage = Stage::new(Real::Claude);
    stage.setup.agent.permissions = Permissions::Full;
    let mut agent = stage.start().await;
    leave(&stage, &mut agent, Step::Run(format!("setsid -f {LONG} >/dev/null 2>&1"))).await;
    processes::until_running(&stage.workdir, LONG).await;

    let sweep = agent.stop_everything().await;

    assert_eq!((sweep.commands, sweep.remains, runs(&stage, LONG)), (1, RemainingTasks::Nothing, false));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_task_that_ended_during_a_command_starts_no_run_after_the_stop() {
    let stage = Stage::new(Real::Claude);
    let mut agent = stage.start().await;
    agent.prompt(stage.model.script([Step::Background(OTHER_LONG.into()), Step::run(LONG)]).prompt());
    processes::until_running(&stage.workdir, LONG).await;
    processes::until_running(&stage.workdir, OTHER_LONG).await;
    agent.tasks(|tasks| tasks.len() == 1).await;
    processes::running(&stage.workdir, OTHER_LONG).iter().for_each(|process| process.signal(Signal::TERM));
    agent.tasks(<[_]>::is_empty).await;

    agent.stop_everything().await;

    agent.watch_for(Duration::from_millis(1500)).await;
    assert_eq!(agent.seen.iter().filter(|event| matches!(event, Event::RunStarted(_))).count(), 1);
    assert_eq!(agent.turn(stage.model.answer("Next.").prompt()).await, RunEnd::Answered("Next.".into()));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_prompt_that_reached_the_model_is_in_the_history_at_once() {
    let stage = Stage::new(Real::Claude);
    let mut agent = stage.start().await;
    agent.turn(stage.model.answer("First.").prompt()).await;
    let cue = stage.model.script([Step::Pause]);
    let prompt = agent.prompt(cue.prompt());
    cue.asked().await;
    stage.signal_agent(Signal::KILL);
    agent.exit().await;

    let (session, inquire) = (Some(agent.session()), vec![prompt.clone()]);
    let mut agent = stage.launch(|launch| (launch.session, launch.inquire) = (session, inquire)).await;

    assert_eq!(agent.ready().await, [(prompt.clone(), PromptFate::Ran(prompt.as_str().into(), RunEnd::Interrupted))]);
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_helper_is_named_when_it_asks() {
    let mut stage = Stage::new(Real::Claude);
    stage.setup.agent.permissions = Permissions::Ask;
    let touch = stage.model.script([Step::run("touch made.txt"), Step::answer("Made.")]).prompt();
    let mut agent = stage.start().await;
    agent.prompt(stage.model.script([Step::Helper(touch), Step::answer("Over.")]).prompt());
    let ask = agent.asked().await;
    assert!(ask.helper.is_some(), "{ask:?}");
    agent.send(Instruction::Reply(ask.id, Reply::AllowForThread));
    agent.run_end().await;
    assert!(stage.workdir.join("made.txt").exists());
    assert!(!stage.workdir.join(".claude").exists());
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn an_edit_is_shown_in_its_place_in_the_file() {
    let mut stage = Stage::new(Real::Claude);
    stage.setup.agent.permissions = Permissions::Ask;
    let file = stage.workdir.join("notes.txt");
    fs::write(&file, "one\ntwo\nthree\n").unwrap();
    let read = Step::Tool("Read".into(), json!({"file_path": file}));
    let edit = Step::Tool("Edit".into(), json!({"file_path": file, "old_string": "two", "new_string": "2"}));
    let mut agent = stage.start().await;
    agent.prompt(stage.model.script([read, edit]).prompt());

    let diff = "--- notes.txt\n+++ notes.txt\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n".to_owned();
    assert_eq!(agent.asked().await.subject, AskSubject::Diff(diff));
}
