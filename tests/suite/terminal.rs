//! The terminal harness beyond the conformance suite: programs with no profile, dialogs, and the user's own files.

use std::fs;

use turnwatch::config::{Config, Environment, Permissions};
use turnwatch::conversation::agent::{AgentExit, AskSubject, Event, Instruction, Reply, RunEnd, StopScope};

use crate::support::agents::RealAgent;
use crate::support::driver::{AgentFixture, HarnessDriver};
use crate::support::model::ModelStep;
use crate::support::processes;

const LONG: &str = "sleep 280";

/// A fixture whose agent has the settings that the example file gives `name`.
fn generic(real_agent: RealAgent, name: &str, adjust: impl FnOnce(&mut toml::Table)) -> AgentFixture {
    let mut fixture = AgentFixture::new(real_agent);
    let mut file: toml::Table = include_str!("../../config/terminal-agents.example.toml").parse().unwrap();
    adjust(file["agents"][name].as_table_mut().unwrap());
    let file = format!("access.users = ['U0123456789']\ndefaults.agent = '{name}'\n{file}");
    let config = Config::from_toml(&file, &fixture.workdir, Environment(fixture.setup.environment())).unwrap();
    let example = &config.agents[name];
    let agent = &mut fixture.setup.agent;
    agent.kind = example.kind.clone();
    agent.command.retain(|word| word != "--acp");
    agent.command.extend(example.command[1..].iter().cloned());
    if name == "python" {
        agent.command = example.command.clone();
    }
    fixture
}

fn python() -> AgentFixture {
    generic(RealAgent::CodexTui, "python", |_| {})
}

fn answered(text: &str) -> RunEnd {
    RunEnd::Answered(text.into())
}

fn printed(text: &str) -> RunEnd {
    answered(&format!("```\n{text}\n```"))
}

async fn stop_a_long_command(fixture: &AgentFixture, agent: &mut HarnessDriver, prompt: String) {
    agent.prompt(prompt);
    processes::until_running(&fixture.workdir, LONG).await;
    agent.stop_everything().await;
    assert!(
        agent.seen.iter().any(|event| matches!(event, Event::RunEnded(_, RunEnd::Interrupted))),
        "{:#?}",
        agent.seen
    );
    assert_eq!(processes::running(&fixture.workdir, LONG), []);
}

/// An answer, a failure, an approval each way and a Stop, in one session.
async fn holds_a_conversation(mut fixture: AgentFixture) {
    fixture.setup.agent.permissions = Permissions::Ask;
    let mut agent = fixture.start().await;

    let script = fixture.model.answer("First line.\n\nSecond line.");
    let end = agent.turn(format!("!touch ran.txt\n/quit {}", script.prompt())).await;
    assert_eq!(end, answered("First line.\n\nSecond line."));
    assert!(script.asked().await.mentions("!touch ran.txt\n/quit") && !fixture.workdir.join("ran.txt").exists());

    let end = agent.turn(fixture.model.script([ModelStep::Fail(400, "the kettle is empty".into())]).prompt()).await;
    assert!(matches!(&end, RunEnd::Failed(error) if error.contains("the kettle is empty")), "{end:?}");

    for (file, reply) in [("denied.txt", Reply::Deny), ("allowed.txt", Reply::Allow)] {
        let command = format!("touch {file}");
        agent.prompt(
            fixture.model.script([ModelStep::RunWithApproval(command.clone()), ModelStep::answer("Over.")]).prompt(),
        );
        let ask = agent.asked().await;
        assert!(matches!(&ask.subject, AskSubject::Screen(shown) if shown.contains(&command)), "{ask:?}");
        agent.send(Instruction::Reply(ask.id, reply.clone()));
        let over = matches!(agent.run_end().await, RunEnd::Answered(text) if text.ends_with("Over."));
        assert_eq!((over, fixture.workdir.join(file).exists()), (reply == Reply::Allow, reply == Reply::Allow));
    }

    stop_a_long_command(&fixture, &mut agent, fixture.model.script([ModelStep::run(LONG)]).prompt()).await;
    assert_eq!(agent.turn(fixture.model.answer("Still here.").prompt()).await, answered("Still here."));
    drop(agent);
    fixture.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn gemini_works_with_no_profile() {
    holds_a_conversation(generic(RealAgent::Gemini, "gemini", |_| {})).await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn codex_works_with_its_signals_ignored() {
    holds_a_conversation(generic(RealAgent::CodexTui, "codex-screen", |_| {})).await;
}

#[tokio::test]
#[ignore = "needs python3, and the real agents for its set-up"]
async fn python_runs_lines_and_blocks_and_quotes_its_errors() {
    let fixture = python();
    let mut agent = fixture.start().await;

    assert_eq!(agent.turn("x = 6").await, RunEnd::Silent);
    assert_eq!(agent.turn("x * 7").await, printed("42"));
    assert_eq!(agent.turn("```print('é')\nfor n in range(2):\n\tprint(n, end='!')\n```").await, printed("é\n0!1!"));
    assert_eq!(agent.turn("import time; time.sleep(4); 'late'").await, printed("'late'"));
    let numbers = (0..500).map(|n| n.to_string()).collect::<Vec<_>>().join("\n");
    assert_eq!(agent.turn("print(*range(500), sep='\\n')").await, printed(&numbers));

    let end = agent.turn("print('so far'); 1 / 0").await;
    assert!(matches!(&end, RunEnd::Failed(error) if error.ends_with("ZeroDivisionError: division by zero")), "{end:?}");
    assert!(agent.seen.contains(&Event::InterimMessage("```\nso far\n```".into())));

    agent.prompt("raise SystemExit('goodbye')");
    let exit = agent.exit().await;
    assert!(
        matches!(&exit, AgentExit::Failed(cause) if cause.contains("status 1") && cause.ends_with("goodbye")),
        "{exit:?}"
    );
    assert_eq!(
        fixture.launch(|launch| launch.session = Some(agent.session())).await.exit().await,
        AgentExit::SessionLost
    );
}

#[tokio::test]
#[ignore = "needs python3, and the real agents for its set-up"]
async fn python_is_stopped_with_its_commands_and_in_mid_flood() {
    let fixture = python();
    let mut agent = fixture.start().await;
    let detached = format!("import subprocess; subprocess.Popen('{LONG}'.split(), start_new_session=True).wait()");
    stop_a_long_command(&fixture, &mut agent, detached).await;

    let flood = agent.prompt("while True:\n  print('flood ' * 9)");
    agent.received(&flood).await;
    agent.until("the flood", |event| (*event == Event::Progress).then_some(())).await;
    agent.stop_everything().await;

    let RunEnd::Answered(text) = agent.turn("print('flood\\n' * 60_000 + 'the end')").await else { panic!() };
    assert!(text.starts_with("[The beginning") && text.ends_with("the end\n```") && text.len() < 300_000);
}

#[tokio::test]
#[ignore = "needs python3, and the real agents for its set-up"]
async fn a_question_that_stays_on_the_screen_is_asked_once() {
    let fixture =
        generic(RealAgent::CodexTui, "python", |it| drop(it.insert("approval".into(), r"^Sure\? \[y/n\]".into())));
    let mut agent = fixture.start().await;

    agent.prompt("import time; [(input('Sure? [y/n] '), time.sleep(7))[0], input('Sure? [y/n] ')]");
    for reply in [Reply::Allow, Reply::Deny] {
        let ask = agent.asked().await;
        agent.send(Instruction::Reply(ask.id, reply));
    }

    assert_eq!(agent.run_end().await, printed("Sure? [y/n] y\nSure? [y/n] n\n['y', 'n']"));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_trust_dialog_is_reported_in_a_shared_folder_and_spared_in_the_threads_own() {
    for (real_agent, file) in
        [(RealAgent::CodexTui, ".codex/config.toml"), (RealAgent::ClaudeTui, ".claude/.claude.json")]
    {
        let fixture = AgentFixture::new(real_agent);
        fixture.setup.edit(file, fixture.workdir.to_str().unwrap(), "/elsewhere");

        let exit = fixture.launch(|_| {}).await.exit().await;
        assert!(
            matches!(&exit, AgentExit::Failed(cause) if cause.contains("dialog") && cause.contains("rust")),
            "{exit:?}"
        );

        let site = crate::support::sites::local_site(&fixture.workdir, "own", None, fixture.setup.environment());
        site.open().await.unwrap();
        let mut agent = fixture.launch(|launch| launch.site = site).await;
        agent.ready().await;
        agent.end().await;
    }
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn allowing_for_the_thread_leaves_the_users_settings_alone() {
    let files = [(RealAgent::CodexTui, ".codex/rules/default.rules"), (RealAgent::ClaudeTui, ".claude/settings.json")];
    for (real_agent, file) in files {
        let mut fixture = AgentFixture::new(real_agent);
        fixture.setup.agent.permissions = Permissions::Ask;
        let settings =
            || [file, ".codex/config.toml"].map(|file| fs::read_to_string(fixture.setup.home.join(file)).ok());
        let before = settings();
        let script =
            fixture.model.script([ModelStep::RunWithApproval("touch made.txt".into()), ModelStep::answer("Made.")]);
        let mut agent = fixture.start().await;

        agent.prompt(script.prompt());
        let ask = agent.asked().await;
        assert_eq!(ask.subject, AskSubject::Command("touch made.txt".into()));
        agent.send(Instruction::Reply(ask.id, Reply::AllowForThread));
        assert_eq!(agent.run_end().await, answered("Made."));
        agent.end().await;

        assert_eq!(settings(), before);
        assert!(!fixture.workdir.join(".claude").exists());
    }
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_command_that_outlives_its_run_is_listed_and_can_be_stopped() {
    for real_agent in [RealAgent::CodexTui, RealAgent::ClaudeTui] {
        let fixture = AgentFixture::new(real_agent);
        let mut agent = fixture.start().await;
        agent
            .turn(fixture.model.script([ModelStep::Background(LONG.into()), ModelStep::answer("Started.")]).prompt())
            .await;
        let task = agent.tasks(|tasks| tasks.len() == 1).await.remove(0);

        assert_eq!(agent.stop(StopScope::Tasks(vec![task.id])).await.commands, 1);

        assert_eq!(processes::running(&fixture.workdir, LONG), []);
        agent.tasks(<[_]>::is_empty).await;
        let script = fixture.model.answer("Next.");
        assert_eq!(agent.turn(script.prompt()).await, answered("Next."));
        assert!(script.asked().await.mentions("Started."));
    }
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_long_message_and_a_long_answer_arrive_whole() {
    let long = (0..1500).map(|n| format!("line {n} of a log, with é in it")).collect::<Vec<_>>().join("\n");
    for real_agent in [RealAgent::CodexTui, RealAgent::ClaudeTui] {
        let fixture = AgentFixture::new(real_agent);
        let mut agent = fixture.start().await;
        let script = fixture.model.answer(&long);
        assert_eq!(agent.turn(format!("{long}\n{}", script.prompt())).await, answered(&long));
        assert!(script.asked().await.mentions(&long), "{real_agent:?}");
    }
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn claude_takes_answers_to_several_questions() {
    let question = |text: &str, ticks: bool| {
        let options = ["Red", "Blue"].map(|label| serde_json::json!({"label": label, "description": label}));
        serde_json::json!({"question": text, "header": text, "options": options, "multiSelect": ticks})
    };
    let questions = [question("Walls?", false), question("Doors?", true), question("Roof?", true)];
    let fixture = AgentFixture::new(RealAgent::ClaudeTui);
    let ask = ModelStep::Tool("AskUserQuestion".into(), serde_json::json!({"questions": questions}));
    let mut agent = fixture.start().await;
    let script = fixture.model.script([ask, ModelStep::answer("Good.")]);

    agent.prompt(script.prompt());
    let ask = agent.asked().await;
    agent.send(Instruction::Reply(ask.id, Reply::Answers(["Blue", "Red", "Slate"].map(String::from).into())));

    assert_eq!(agent.run_end().await, answered("Good."));
    for answer in [r#""Walls?"="Blue""#, r#""Doors?"="Red""#, r#""Roof?"="Slate""#] {
        assert!(script.requests()[1].mentions(answer), "{answer}");
    }
}
