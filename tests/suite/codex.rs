//! What is particular to Codex, against the real program, with a model that it does not know and one that it does.

use std::fs;
use std::process::Command;

use turnwatch::config::Permissions;
use turnwatch::conversation::agent::{
    Event, Goal, GoalCommand, GoalStatus, Instruction, Passage, PauseOutcome, RemainingTasks, Reply, RunEnd,
    StopReport, StopScope, TaskKind,
};

use crate::support::agents::RealAgent;
use crate::support::driver::{AgentFixture, HarnessDriver};
use crate::support::model::{ModelStep, ScriptHandle};
use crate::support::processes::{running, until_gone, until_running};

macro_rules! with_both_models {
    ($($check:ident,)*) => {
        with_both_models!(unknown_model, Codex: $($check)*);
        with_both_models!(catalog_model, CodexCatalog: $($check)*);
    };
    ($module:ident, $real_agent:ident: $($check:ident)*) => {
        mod $module {$(
            #[tokio::test]
            #[ignore = "needs the real agents, which scripts/test installs"]
            async fn $check() {
                let mut fixture = super::AgentFixture::new(super::RealAgent::$real_agent);
                super::$check(&mut fixture).await;
                fixture.finish().await;
            }
        )*}
    };
}

with_both_models! {
    one_stop_ends_the_goal_its_helpers_and_all_their_commands,
    a_stop_between_a_goals_turns_ends_it,
    a_new_goal_does_not_inherit_a_spent_budget,
    a_helpers_stop_ends_its_family_and_spares_its_sibling,
    a_helpers_request_names_the_helper,
    a_stop_ends_a_child_that_left_its_commands_session,
    without_goals_or_terminals_a_stop_still_ends_the_command,
    a_follow_up_cut_off_by_a_stop_reaches_the_model_once,
    two_answers_in_one_turn_are_both_delivered,
    the_agent_commits_only_in_a_clone_of_its_own,
    commands_reach_the_network_only_if_allowed,
    a_changed_permission_reaches_a_resumed_session,
    the_operators_config_is_left_alone_and_a_trusted_hook_says_why_it_blocks,
    tokens_include_the_helpers,
}

const FIRST: &str = "sleep 281";
const SECOND: &str = "sleep 282";

async fn set_goal(agent: &mut HarnessDriver, script: &ScriptHandle, budget: u64) -> Goal {
    agent.send(Instruction::Goal(GoalCommand::Set { objective: script.prompt(), token_budget: Some(budget) }));
    let answer = |event: &Event| if let Event::GoalAnswer(answer) = event { Some(answer.clone()) } else { None };
    agent.until("the goal", answer).await.unwrap().unwrap()
}

/// In its first moments a command is unknown to Codex's client, and an interrupt ends it uncounted.
async fn until_announced(fixture: &AgentFixture, agent: &mut HarnessDriver, command: &str) {
    agent.until(command, |event| matches!(event, Event::Step(step) if step.contains(command)).then_some(())).await;
    until_running(&fixture.workdir, command).await;
}

fn assert_ended(fixture: &AgentFixture, commands: &[&str]) {
    for command in commands {
        assert_eq!(running(&fixture.workdir, command), []);
    }
}

/// The first run to start from now on is this prompt's.
async fn assert_only_the_next_prompt_runs(fixture: &AgentFixture, agent: &mut HarnessDriver) {
    let before = agent.seen.len();
    assert_eq!(agent.turn(fixture.model.answer("Next.").prompt()).await, RunEnd::Answered("Next.".into()));
    assert_eq!(agent.seen[before..].iter().filter(|event| matches!(event, Event::RunStarted(_))).count(), 1);
}

async fn one_stop_ends_the_goal_its_helpers_and_all_their_commands(fixture: &mut AgentFixture) {
    let deepest = fixture.model.script([ModelStep::run(SECOND)]);
    let script = fixture.model.script([ModelStep::Background(FIRST.into()), fixture.model.helpers(2, &deepest)]);
    let mut agent = fixture.start().await;
    set_goal(&mut agent, &script, 1_000_000).await;
    until_announced(fixture, &mut agent, SECOND).await;

    let sweep = agent.stop_everything().await;

    assert_eq!(sweep, StopReport { commands: 2, helpers: 2, remains: RemainingTasks::Nothing, unlisted: false });
    assert!(agent.seen.contains(&Event::GoalPause(PauseOutcome::Paused)));
    assert_ended(fixture, &[FIRST, SECOND]);
    agent.tasks(<[_]>::is_empty).await;
    assert_only_the_next_prompt_runs(fixture, &mut agent).await;
}

async fn a_stop_between_a_goals_turns_ends_it(fixture: &mut AgentFixture) {
    let script = fixture.model.script([ModelStep::answer("One."), ModelStep::run(FIRST)]);
    let mut agent = fixture.start().await;
    set_goal(&mut agent, &script, 1_000_000).await;
    agent.run_end().await;

    assert_eq!(agent.stop_everything().await.remains, RemainingTasks::Nothing);

    assert!(agent.seen.contains(&Event::GoalPause(PauseOutcome::Paused)));
    assert_only_the_next_prompt_runs(fixture, &mut agent).await;
    assert_ended(fixture, &[FIRST]);
}

async fn a_new_goal_does_not_inherit_a_spent_budget(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    set_goal(&mut agent, &fixture.model.answer("Spent."), 1).await;
    let spent =
        |event: &Event| matches!(event, Event::GoalChanged(Some(goal)) if goal.status == GoalStatus::BudgetLimited);
    agent.until("the budget's end", |event| spent(event).then_some(())).await;
    agent.run_end().await;

    let goal = set_goal(&mut agent, &fixture.model.script([ModelStep::run(FIRST)]), 1_000_000).await;

    assert_eq!((goal.status, goal.tokens_used), (GoalStatus::Active, 0));
    until_running(&fixture.workdir, FIRST).await;
    assert!(!agent.seen.contains(&Event::GoalChanged(None)), "{:#?}", agent.seen);
}

async fn a_helpers_stop_ends_its_family_and_spares_its_sibling(fixture: &mut AgentFixture) {
    let parent = fixture.model.script([fixture.model.helpers(1, &fixture.model.script([ModelStep::run(FIRST)]))]);
    let sibling = fixture.model.script([ModelStep::run(SECOND)]);
    let start = |helper: &ScriptHandle| {
        fixture.model.script([ModelStep::BackgroundHelper(helper.prompt()), ModelStep::answer("Started.")])
    };
    let mut agent = fixture.start().await;
    agent.turn(start(&parent).prompt()).await;
    until_running(&fixture.workdir, FIRST).await;
    agent.turn(start(&sibling).prompt()).await;
    until_running(&fixture.workdir, SECOND).await;
    let first = |event: &Event| if let Event::Tasks(tasks) = event { tasks.first().cloned() } else { None };
    let parent = agent.seen.iter().find_map(first).unwrap();

    let sweep = agent.stop(StopScope::Tasks(vec![parent.id])).await;

    assert_eq!(
        (parent.kind, sweep),
        (TaskKind::Helper, StopReport { commands: 1, helpers: 2, ..StopReport::default() })
    );
    until_gone(&fixture.workdir, FIRST).await;
    assert_eq!(running(&fixture.workdir, SECOND).len(), 1);
    agent.tasks(|tasks| tasks.len() == 1).await;
}

async fn a_helpers_request_names_the_helper(fixture: &mut AgentFixture) {
    let helper = fixture.model.script([ModelStep::RunWithApproval("touch allowed".into()), ModelStep::answer("Made.")]);
    let mut agent = fixture.start().await;
    agent.prompt(fixture.model.script([ModelStep::Helper(helper.prompt()), ModelStep::answer("Done.")]).prompt());

    let ask = agent.asked().await;
    agent.send(Instruction::Reply(ask.id, Reply::AllowForThread));

    assert_eq!(agent.run_end().await, RunEnd::Answered("Done.".into()));
    assert!(ask.helper.as_ref().is_some_and(|name| name != "sub-agent"), "{:?}", ask.helper);
    assert!(fixture.workdir.join("allowed").exists());
}

async fn a_stop_ends_a_child_that_left_its_commands_session(fixture: &mut AgentFixture) {
    fixture.setup.agent.permissions = Permissions::Full;
    let mut agent = fixture.start().await;
    agent.prompt(fixture.model.script([ModelStep::Run(format!("setsid {FIRST} & {SECOND}; true"))]).prompt());
    until_announced(fixture, &mut agent, FIRST).await;
    until_running(&fixture.workdir, SECOND).await;

    assert_eq!(agent.stop_everything().await, StopReport { commands: 1, ..StopReport::default() });

    assert_ended(fixture, &[FIRST, SECOND]);
    assert_only_the_next_prompt_runs(fixture, &mut agent).await;
}

async fn without_goals_or_terminals_a_stop_still_ends_the_command(fixture: &mut AgentFixture) {
    // Renaming the calls makes Codex itself refuse them, as an older one would.
    let older = r#"sed -uE 's#"thread/(goal|backgroundTerminals)/#"thread/missing/#' | "$@""#;
    fixture.setup.agent.command.splice(..0, ["sh", "-c", older, "sh"].map(String::from));
    let mut agent = fixture.start().await;
    agent.prompt(fixture.model.script([ModelStep::run(FIRST)]).prompt());
    until_announced(fixture, &mut agent, FIRST).await;

    let sweep = agent.stop_everything().await;

    assert_eq!(sweep, StopReport { commands: 1, unlisted: true, ..StopReport::default() });
    assert!(agent.seen.contains(&Event::GoalPause(PauseOutcome::Unsupported)));
    assert_ended(fixture, &[FIRST]);
    agent
        .turn(fixture.model.script([ModelStep::Background(SECOND.into()), ModelStep::answer("Started.")]).prompt())
        .await;
    until_running(&fixture.workdir, SECOND).await;
}

async fn a_follow_up_cut_off_by_a_stop_reaches_the_model_once(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    agent.prompt(fixture.model.script([ModelStep::run(FIRST)]).prompt());
    until_running(&fixture.workdir, FIRST).await;

    let follow_up = agent.prompt("a follow-up");
    agent.stop_everything().await;

    if !agent.seen.contains(&Event::Received(follow_up.clone())) {
        assert!(agent.seen.contains(&Event::Dropped(follow_up)), "{:#?}", agent.seen);
        agent.turn("a follow-up").await;
    }
    let next = fixture.model.answer("Next.");
    agent.turn(next.prompt()).await;
    assert_eq!(next.asked().await.prompts.iter().filter(|prompt| prompt.contains("a follow-up")).count(), 1);
    assert_ended(fixture, &[FIRST]);
}

async fn two_answers_in_one_turn_are_both_delivered(fixture: &mut AgentFixture) {
    fixture.setup.edit(
        ".codex/config.toml",
        "features.plugins",
        "features.instant_interrupt = false\nfeatures.plugins",
    );
    let first = fixture.model.script([ModelStep::AnswerOnRelease("The first.".into())]);
    let mut agent = fixture.start().await;
    agent.prompt(first.prompt());
    first.asked().await;

    agent.prompt(fixture.model.answer("The second.").prompt());
    // Codex takes calls in order, so this one's answer shows that it has the prompt.
    agent.send(Instruction::Goal(GoalCommand::Read));
    agent.until("the goal", |event| matches!(event, Event::GoalAnswer(_)).then_some(())).await;
    first.release();

    assert_eq!(agent.run_end().await, RunEnd::Answered("The second.".into()));
    assert!(
        agent.seen.contains(&Event::Passage(Passage { text: "The first.".into(), finished: true })),
        "{:#?}",
        agent.seen
    );
}

async fn run_command(fixture: &AgentFixture, agent: &mut HarnessDriver, command: &str) {
    let end = agent.turn(fixture.model.script([ModelStep::run(command), ModelStep::answer("Ran.")]).prompt()).await;
    assert_eq!(end, RunEnd::Answered("Ran.".into()));
}

async fn the_agent_commits_only_in_a_clone_of_its_own(fixture: &mut AgentFixture) {
    fixture.setup.agent.permissions = Permissions::Edits;
    for own_clone in [false, true] {
        let mut agent = fixture.launch(|launch| launch.own_clone = own_clone).await;
        agent.ready().await;

        run_command(
            fixture,
            &mut agent,
            "git -c user.name=Bot -c user.email=bot@example.com commit --allow-empty -m Fix",
        )
        .await;

        let head = Command::new("git").args(["rev-parse", "--verify", "HEAD"]).current_dir(&fixture.workdir).output();
        assert_eq!(head.unwrap().status.success(), own_clone);
    }
}

async fn commands_reach_the_network_only_if_allowed(fixture: &mut AgentFixture) {
    for (permissions, network) in
        [(Permissions::Edits, false), (Permissions::Edits, true), (Permissions::Ask, false), (Permissions::Ask, true)]
    {
        fixture.setup.agent.permissions = permissions;
        fixture.setup.agent.network = network;
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();

        run_command(fixture, &mut fixture.start().await, &format!("bash -c ': </dev/tcp/127.0.0.1/{port}'")).await;

        assert_eq!(listener.accept().is_ok(), network, "under {permissions:?}");
    }
}

async fn a_changed_permission_reaches_a_resumed_session(fixture: &mut AgentFixture) {
    fixture.setup.agent.permissions = Permissions::Full;
    let mut earlier = fixture.start().await;
    run_command(fixture, &mut earlier, "touch before").await;
    earlier.end().await;

    fixture.setup.agent.permissions = Permissions::Ask;
    run_command(fixture, &mut fixture.resume(earlier.session()).await, "touch after").await;

    assert_eq!(["before", "after"].map(|name| fs::exists(fixture.workdir.join(name)).unwrap()), [true, false]);
}

async fn the_operators_config_is_left_alone_and_a_trusted_hook_says_why_it_blocks(fixture: &mut AgentFixture) {
    let trust = format!("[projects.{:?}]\ntrust_level = \"trusted\"", fixture.workdir);
    fixture.setup.edit(".codex/config.toml", &trust, "");
    let config = || fs::read_to_string(fixture.setup.home.join(".codex/config.toml")).unwrap();
    let before = config();
    let hook = serde_json::json!({"type": "command", "command": "echo Not on a Friday. >&2; exit 2"});
    fs::create_dir(fixture.workdir.join(".codex")).unwrap();
    let hooks = serde_json::json!({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}});
    fs::write(fixture.workdir.join(".codex/hooks.json"), hooks.to_string()).unwrap();

    for trusts_repo in [false, true] {
        let mut agent = fixture.launch(|launch| launch.settings.trusts_repo = trusts_repo).await;
        agent.ready().await;
        agent.prompt(fixture.model.answer("Done.").prompt());
        let outcome = |event: &Event| match event {
            Event::Refused(_, text) | Event::RunEnded(_, RunEnd::Answered(text) | RunEnd::Failed(text)) => {
                Some(text.clone())
            }
            _ => None,
        };
        let outcome = agent.until("the prompt's outcome", outcome).await;
        assert!(outcome.contains(if trusts_repo { "Not on a Friday." } else { "Done." }), "{outcome}");
        assert_eq!(config(), before);
    }
}

async fn tokens_include_the_helpers(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    let helper = fixture.model.answer("Helped.");
    let script = fixture.model.script([ModelStep::Helper(helper.prompt()), ModelStep::answer("Done.")]);
    agent.turn(script.prompt()).await;
    let tokens = agent.tokens_since(0);
    // The scripted model reports 120 tokens for each request.
    assert_eq!(tokens, 120 * (script.requests().len() + helper.requests().len()) as u64);
}
