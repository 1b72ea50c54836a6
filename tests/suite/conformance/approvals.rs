//! What needs a person's word waits for it, and `permissions` says what does.

use std::fs;

use turnwatch::config::Permissions;
use turnwatch::conversation::agent::{Ask, AskSubject, Event, Instruction, Question, Reply, RunEnd};

use super::{answered, goes_on};
use crate::support::agents::RealAgent;
use crate::support::driver::{AgentFixture, HarnessDriver};
use crate::support::model::ModelStep;

/// Has the agent ask to create a file by a command.
async fn ask_to_touch(fixture: &AgentFixture, agent: &mut HarnessDriver, file: &str) -> Ask {
    let command = format!("touch {file}");
    agent.prompt(
        fixture.model.script([ModelStep::RunWithApproval(command.clone()), ModelStep::answer("Over.")]).prompt(),
    );
    let ask = agent.asked().await;
    let shown = matches!(&ask.subject, AskSubject::Command(text) | AskSubject::Screen(text) if text.contains(&command));
    assert!(shown, "{ask:?}");
    assert!(!fixture.workdir.join(file).exists());
    ask
}

async fn start_with(fixture: &mut AgentFixture, permissions: Permissions) -> HarnessDriver {
    fixture.setup.agent.permissions = permissions;
    fixture.start().await
}

/// Plays the step, which must create `made.txt` with no request.
async fn does_not_ask(fixture: &AgentFixture, agent: &mut HarnessDriver, step: ModelStep) {
    agent.prompt(fixture.model.script([step, ModelStep::answer("Made.")]).prompt());
    let outcome = |event: &Event| matches!(event, Event::Asked(_) | Event::RunEnded(..)).then(|| event.clone());
    let outcome = agent.until("the run's end", outcome).await;
    assert!(matches!(&outcome, Event::RunEnded(_, end) if *end == answered("Made.")), "{outcome:?}");
    fs::remove_file(fixture.workdir.join("made.txt")).expect("the file was made");
}

fn write(fixture: &AgentFixture) -> ModelStep {
    ModelStep::Write(fixture.workdir.join("made.txt"), "a line of its own\n".into())
}

pub async fn a_command_runs_only_if_allowed(fixture: &mut AgentFixture) {
    let mut agent = start_with(fixture, Permissions::Ask).await;

    let denied = ask_to_touch(fixture, &mut agent, "denied.txt").await;
    agent.send(Instruction::Reply(denied.id, Reply::Deny));
    let end = agent.run_end().await;
    assert!(!matches!(end, RunEnd::Failed(_)), "{end:?}");

    let allowed = ask_to_touch(fixture, &mut agent, "allowed.txt").await;
    agent.send(Instruction::Reply(allowed.id, Reply::Allow));
    assert_eq!(agent.run_end().await, answered("Over."));

    assert!(fixture.workdir.join("allowed.txt").exists());
    assert!(!fixture.workdir.join("denied.txt").exists());
}

pub async fn a_stop_closes_an_open_request(fixture: &mut AgentFixture) {
    let mut agent = start_with(fixture, Permissions::Ask).await;
    let ask = ask_to_touch(fixture, &mut agent, "late.txt").await;

    agent.stop_everything().await;
    agent.send(Instruction::Reply(ask.id, Reply::Allow));

    goes_on(fixture, &mut agent).await;
    assert!(!fixture.workdir.join("late.txt").exists());
}

pub async fn allowing_for_the_thread_writes_no_settings(fixture: &mut AgentFixture) {
    let mut agent = start_with(fixture, Permissions::Ask).await;
    let ask = ask_to_touch(fixture, &mut agent, "made.txt").await;
    agent.send(Instruction::Reply(ask.id, Reply::AllowForThread));
    assert_eq!(agent.run_end().await, answered("Over."));
    fs::remove_file(fixture.workdir.join("made.txt")).expect("the file was made");

    agent.end().await;
    ask_to_touch(fixture, &mut fixture.start().await, "made.txt").await;
}

pub async fn an_edit_asks_under_ask(fixture: &mut AgentFixture) {
    let mut agent = start_with(fixture, Permissions::Ask).await;
    agent.prompt(fixture.model.script([write(fixture), ModelStep::answer("Made.")]).prompt());

    let ask = agent.asked().await;

    let (AskSubject::Diff(shown) | AskSubject::Screen(shown)) = &ask.subject else { panic!("{ask:?}") };
    assert!(shown.contains("made.txt") && shown.contains("a line of its own"), "{shown}");
    assert!(!fixture.workdir.join("made.txt").exists());
    // Codex's terminal names the files only inside the patch.
    let files =
        Vec::from_iter((fixture.setup.real_agent != RealAgent::CodexTui).then(|| fixture.workdir.join("made.txt")));
    assert_eq!(ask.files, files);
    agent.send(Instruction::Reply(ask.id, Reply::Allow));
    assert_eq!(agent.run_end().await, answered("Made."));
    assert_eq!(fs::read_to_string(fixture.workdir.join("made.txt")).unwrap(), "a line of its own\n");
}

pub async fn an_edit_does_not_ask_under_edits(fixture: &mut AgentFixture) {
    let mut agent = start_with(fixture, Permissions::Edits).await;

    does_not_ask(fixture, &mut agent, write(fixture)).await;

    // A command that needs approval still asks.
    ask_to_touch(fixture, &mut agent, "../outside.txt").await;
}

pub async fn nothing_asks_under_full(fixture: &mut AgentFixture) {
    let mut agent = start_with(fixture, Permissions::Full).await;

    does_not_ask(fixture, &mut agent, write(fixture)).await;
    does_not_ask(fixture, &mut agent, ModelStep::run("touch made.txt ../outside.txt")).await;

    assert!(fixture.workdir.with_file_name("outside.txt").exists());
}

pub async fn a_resumed_session_asks_though_it_last_ran_under_full(fixture: &mut AgentFixture) {
    let mut earlier = start_with(fixture, Permissions::Full).await;
    goes_on(fixture, &mut earlier).await;
    earlier.end().await;
    fixture.setup.agent.permissions = Permissions::Ask;
    let mut agent = fixture.resume(earlier.session()).await;

    agent.prompt(fixture.model.script([write(fixture), ModelStep::answer("Made.")]).prompt());

    assert_eq!(agent.asked().await.files, [fixture.workdir.join("made.txt")]);
    assert!(!fixture.workdir.join("made.txt").exists());
}

pub async fn a_question_gets_its_answer(fixture: &mut AgentFixture) {
    let question = Question { text: "Which colour?".into(), options: vec!["Red".into(), "Blue".into()] };
    let script = fixture
        .model
        .script([ModelStep::Question(question.text.clone(), question.options.clone()), ModelStep::answer("Good.")]);
    let mut agent = fixture.start().await;
    agent.prompt(script.prompt());

    let put = |event: &Event| match event {
        Event::Asked(Ask { id, subject: AskSubject::Questions(questions), .. }) => {
            Some((Some(id.clone()), questions.clone()))
        }
        Event::AskedWithoutBlocking(questions) => Some((None, questions.clone())),
        Event::RunEnded(_, end) => panic!("the run ended with no question: {end:?}"),
        _ => None,
    };
    let (blocking, questions) = agent.until("the question", put).await;

    assert_eq!(questions.len(), 1);
    assert!(questions[0].text.contains(&question.text) && questions[0].options == question.options, "{questions:?}");
    if let Some(id) = blocking.clone() {
        agent.send(Instruction::Reply(id, Reply::Answers(vec!["Teal, please".into()])));
    }
    assert_eq!(agent.run_end().await, answered("Good."));
    assert_eq!(script.requests()[1].mentions("Teal, please"), blocking.is_some());
}
