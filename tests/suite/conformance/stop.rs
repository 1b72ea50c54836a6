//! A Stop ends all that it is aimed at and nothing else. The kernel, not the agent, is asked what still runs.

use turnwatch::conversation::TaskId;
use turnwatch::conversation::agent::{Event, RemainingTasks, RunEnd, StopReport, StopScope, Task, TaskKind};

use super::{LONG, OTHER_LONG, answered, goes_on, keep_busy, starts_no_run};
use crate::support::driver::{AgentFixture, HarnessDriver};
use crate::support::model::ModelStep;
use crate::support::processes;

#[track_caller]
fn was_interrupted(agent: &HarnessDriver) {
    let end =
        agent.seen.iter().rev().find_map(|event| if let Event::RunEnded(_, end) = event { Some(end) } else { None });
    assert_eq!(end, Some(&RunEnd::Interrupted), "{:#?}", agent.seen);
}

/// Which of the two long commands run at this moment.
fn alive(fixture: &AgentFixture) -> Vec<&'static str> {
    [LONG, OTHER_LONG].into_iter().filter(|command| !processes::running(&fixture.workdir, command).is_empty()).collect()
}

async fn until_both_run(fixture: &AgentFixture) {
    processes::until(&fixture.workdir, "both commands", |_| alive(fixture).len() == 2).await;
}

/// A task that is stopped by its id is ended by the agent, whose word can come a moment before the process goes.
async fn until_only(fixture: &AgentFixture, command: &str) {
    processes::until(&fixture.workdir, "one command's end", |_| alive(fixture) == [command]).await;
}

pub async fn a_stop_ends_a_run_in_mid_stream_and_does_nothing_when_idle(fixture: &mut AgentFixture) {
    let script = fixture.model.script([ModelStep::AnswerOnRelease("This answer\n\nis never finished.".into())]);
    let mut agent = fixture.start().await;
    let prompt = agent.prompt(script.prompt());
    agent.received(&prompt).await;
    script.asked().await;

    assert_eq!(agent.stop_everything().await, StopReport::default());
    was_interrupted(&agent);

    assert_eq!(agent.stop_everything().await, StopReport::default());
    assert_eq!(agent.stop_everything().await, StopReport::default());
    goes_on(fixture, &mut agent).await;
    assert_eq!(script.requests().len(), 1);
}

pub async fn a_stop_right_after_the_prompt_does_not_miss(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    // A process's first prompt races differently from its later ones.
    for _ in 0..3 {
        agent.prompt(fixture.model.script([ModelStep::run(LONG)]).prompt());

        assert_eq!(agent.stop_everything().await.remains, RemainingTasks::Nothing);

        goes_on(fixture, &mut agent).await;
        assert_eq!(alive(fixture), [""; 0]);
    }
}

pub async fn a_stop_ends_commands_in_the_foreground_and_background(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    // claude-agent-acp and Qwen Code refuse to wait for a command that begins with `sleep`.
    let steps = [ModelStep::Background(OTHER_LONG.into()), ModelStep::Run(format!("echo started; {LONG}"))];
    keep_busy(fixture, &mut agent, steps).await;
    until_both_run(fixture).await;

    let sweep = agent.stop_everything().await;

    assert_eq!(alive(fixture), [""; 0]);
    assert!(
        matches!(sweep, StopReport { commands: 1..=2, helpers: 0, remains: RemainingTasks::Nothing, .. }),
        "{sweep:?}"
    );
    was_interrupted(&agent);
    starts_no_run(&mut agent).await;
    goes_on(fixture, &mut agent).await;
}

async fn stop_helpers(fixture: &AgentFixture, depth: usize) -> StopReport {
    let last = fixture.model.script([ModelStep::run(LONG)]);
    let mut agent = fixture.start().await;
    // Claude Code's terminal interface never waits for a helper, so the model keeps the run open.
    keep_busy(fixture, &mut agent, [fixture.model.helpers(depth, &last), ModelStep::Pause]).await;

    let sweep = agent.stop_everything().await;

    assert_eq!((alive(fixture), sweep.remains), (vec![], RemainingTasks::Nothing));
    starts_no_run(&mut agent).await;
    assert_eq!(last.requests().len(), 1, "the helper went on after its command");
    goes_on(fixture, &mut agent).await;
    sweep
}

pub async fn a_stop_ends_helpers(fixture: &mut AgentFixture) {
    stop_helpers(fixture, 1).await;
}

pub async fn a_stop_ends_helpers_at_every_depth(fixture: &mut AgentFixture) {
    assert_eq!(stop_helpers(fixture, 2).await.helpers, 2);
}

pub async fn a_stop_accounts_for_a_follow_up(fixture: &mut AgentFixture) {
    let second = fixture.model.script([ModelStep::Pause]);
    let mut agent = fixture.start().await;
    keep_busy(fixture, &mut agent, [ModelStep::run(LONG)]).await;
    let follow_up = agent.prompt(second.prompt());

    agent.stop_everything().await;

    starts_no_run(&mut agent).await;
    let next = fixture.model.answer("Next.");
    assert_eq!(agent.turn(next.prompt()).await, answered("Next."));
    let dropped = agent.seen.contains(&Event::Dropped(follow_up));
    assert_eq!(next.asked().await.mentions(&second.prompt()), !dropped, "{:#?}", agent.seen);
}

/// Leaves both long commands in the background, and returns the task of [`LONG`].
async fn leave_two_commands(fixture: &AgentFixture, agent: &mut HarnessDriver) -> TaskId {
    let steps = [
        ModelStep::Background(LONG.into()),
        ModelStep::Background(OTHER_LONG.into()),
        ModelStep::answer("Both started."),
    ];
    assert_eq!(agent.turn(fixture.model.script(steps).prompt()).await, answered("Both started."));
    until_both_run(fixture).await;
    let tasks = agent.tasks(|tasks| tasks.len() == 2).await;
    let task = tasks.iter().find(|task| task.kind == TaskKind::Command && task.title.contains(LONG));
    task.unwrap_or_else(|| panic!("{tasks:#?}")).id.clone()
}

pub async fn a_task_is_stopped_by_its_id_alone(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    let task = leave_two_commands(fixture, &mut agent).await;
    let running = fixture.model.script([ModelStep::AnswerOnRelease("Not disturbed.".into())]);
    agent.prompt(running.prompt());
    running.asked().await;

    assert_eq!(
        agent.stop(StopScope::Tasks(vec![task.clone()])).await,
        StopReport { commands: 1, ..StopReport::default() }
    );

    until_only(fixture, OTHER_LONG).await;
    agent.tasks(|tasks| tasks.len() == 1).await;
    assert_eq!(agent.stop(StopScope::Tasks(vec![task])).await, StopReport::default(), "it had ended already");
    running.release();
    assert_eq!(agent.run_end().await, answered("Not disturbed."));
}

pub async fn a_stop_spares_the_tasks_that_it_is_told_to(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    let spare = vec![leave_two_commands(fixture, &mut agent).await];

    assert_eq!(agent.stop(StopScope::Run { spare }).await, StopReport { commands: 1, ..StopReport::default() });

    until_only(fixture, LONG).await;
}

pub async fn a_stop_ends_a_helper_that_outlived_its_run(fixture: &mut AgentFixture) {
    let [first, second] = [LONG, OTHER_LONG].map(|command| fixture.model.script([ModelStep::run(command)]).prompt());
    let mut agent = fixture.start().await;
    let mut helpers: Vec<TaskId> = Vec::new();
    for helper in [first, second] {
        let script = fixture.model.script([ModelStep::BackgroundHelper(helper), ModelStep::answer("Delegated.")]);
        assert_eq!(agent.turn(script.prompt()).await, answered("Delegated."));
        let new = |task: &Task| task.kind == TaskKind::Helper && !helpers.contains(&task.id);
        let listed = agent.tasks(|tasks| tasks.iter().any(new)).await;
        helpers.push(listed.into_iter().find(new).unwrap().id);
    }
    until_both_run(fixture).await;

    let sweep = agent.stop(StopScope::Tasks(vec![helpers[0].clone()])).await;
    assert_eq!((sweep.helpers, sweep.remains), (1, RemainingTasks::Nothing));
    until_only(fixture, OTHER_LONG).await;

    let sweep = agent.stop_everything().await;
    assert_eq!((sweep.helpers, sweep.remains, alive(fixture)), (1, RemainingTasks::Nothing, vec![]));
    starts_no_run(&mut agent).await;
    agent.tasks(<[_]>::is_empty).await;
}
