//! What needs a person's word waits for it, and `permissions` says what does.

use std::fs;

use turnwatch::config::Permissions;
use turnwatch::conversation::agent::{Ask, AskSubject, Event, Instruction, Question, Reply, RunEnd};

use super::{answered, goes_on};
use crate::support::agents::Real;
use crate::support::driver::{Driver, Stage};
use crate::support::model::Step;

/// Has the agent ask to create a file by a command.
async fn ask_to_touch(stage: &Stage, agent: &mut Driver, file: &str) -> Ask {
    let command = format!("touch {file}");
    agent.prompt(stage.model.script([Step::RunWithApproval(command.clone()), Step::answer("Over.")]).prompt());
    let ask = agent.asked().await;
    let shown = matches!(&ask.subject, AskSubject::Command(text) | AskSubject::Screen(text) if text.contains(&command));
    assert!(shown, "{ask:?}");
    assert!(!stage.workdir.join(file).exists());
    ask
}

async fn start_with(stage: &mut Stage, permissions: Permissions) -> Driver {
    stage.setup.agent.permissions = permissions;
    stage.start().await
}

/// Plays the step, which must create `made.txt` with no request.
async fn does_not_ask(stage: &Stage, agent: &mut Driver, step: Step) {
    agent.prompt(stage.model.script([step, Step::answer("Made.")]).prompt());
    let outcome = |event: &Event| matches!(event, Event::Asked(_) | Event::RunEnded(..)).then(|| event.clone());
    let outcome = agent.until("the run's end", outcome).await;
    assert!(matches!(&outcome, Event::RunEnded(_, end) if *end == answered("Made.")), "{outcome:?}");
    fs::remove_file(stage.workdir.join("made.txt")).expect("the file was made");
}

fn write(stage: &Stage) -> Step {
    Step::Write(stage.workdir.join("made.txt"), "a line of its own\n".into())
}

pub async fn a_command_runs_only_if_allowed(stage: &mut Stage) {
    let mut agent = start_with(stage, Permissions::Ask).await;

    let denied = ask_to_touch(stage, &mut agent, "denied.txt").await;
    agent.send(Instruction::Reply(denied.id, Reply::Deny));
    let end = agent.run_end().await;
    assert!(!matches!(end, RunEnd::Failed(_)), "{end:?}");

    let allowed = ask_to_touch(stage, &mut agent, "allowed.txt").await;
    agent.send(Instruction::Reply(allowed.id, Reply::Allow));
    assert_eq!(agent.run_end().await, answered("Over."));

    assert!(stage.workdir.join("allowed.txt").exists());
    assert!(!stage.workdir.join("denied.txt").exists());
}

pub async fn a_stop_closes_an_open_request(stage: &mut Stage) {
    let mut agent = start_with(stage, Permissions::Ask).await;
    let ask = ask_to_touch(stage, &mut agent, "late.txt").await;

    agent.stop_everything().await;
    agent.send(Instruction::Reply(ask.id, Reply::Allow));

    goes_on(stage, &mut agent).await;
    assert!(!stage.workdir.join("late.txt").exists());
}

pub async fn allowing_for_the_thread_writes_no_settings(stage: &mut Stage) {
    let mut agent = start_with(stage, Permissions::Ask).await;
    let ask = ask_to_touch(stage, &mut agent, "made.txt").await;
    agent.send(Instruction::Reply(ask.id, Reply::AllowForThread));
    assert_eq!(agent.run_end().await, answered("Over."));
    fs::remove_file(stage.workdir.join("made.txt")).expect("the file was made");

    agent.end().await;
    ask_to_touch(stage, &mut stage.start().await, "made.txt").await;
}

pub async fn an_edit_asks_under_ask(stage: &mut Stage) {
    let mut agent = start_with(stage, Permissions::Ask).await;
    agent.prompt(stage.model.script([write(stage), Step::answer("Made.")]).prompt());

    let ask = agent.asked().await;

    let (AskSubject::Diff(shown) | AskSubject::Screen(shown)) = &ask.subject else { panic!("{ask:?}") };
    assert!(shown.contains("made.txt") && shown.contains("a line of its own"), "{shown}");
    assert!(!stage.workdir.join("made.txt").exists());
    // Codex's terminal names the files only inside the patch.
    let files = Vec::from_iter((stage.setup.real != Real::CodexTui).then(|| stage.workdir.join("made.txt")));
    assert_eq!(ask.files, files);
    agent.send(Instruction::Reply(ask.id, Reply::Allow));
    assert_eq!(agent.run_end().await, answered("Made."));
    assert_eq!(fs::read_to_string(stage.workdir.join("made.txt")).unwrap(), "a line of its own\n");
}

pub async fn an_edit_does_not_ask_under_edits(stage: &mut Stage) {
    let mut agent = start_with(stage, Permissions::Edits).await;

    does_not_ask(stage, &mut agent, write(stage)).await;

    // A command that needs approval still asks.
    ask_to_touch(stage, &mut agent, "../outside.txt").await;
}

pub async fn nothing_asks_under_full(stage: &mut Stage) {
    let mut agent = start_with(stage, Permissions::Full).await;

    does_not_ask(stage, &mut agent, write(stage)).await;
    does_not_ask(stage, &mut agent, Step::run("touch made.txt ../outside.txt")).await;

    assert!(stage.workdir.with_file_name("outside.txt").exists());
}

pub async fn a_resumed_session_asks_though_it_last_ran_under_full(stage: &mut Stage) {
    let mut earlier = start_with(stage, Permissions::Full).await;
    goes_on(stage, &mut earlier).await;
    earlier.end().await;
    stage.setup.agent.permissions = Permissions::Ask;
    let mut agent = stage.resume(earlier.session()).await;

    agent.prompt(stage.model.script([write(stage), Step::answer("Made.")]).prompt());

    assert_eq!(agent.asked().await.files, [stage.workdir.join("made.txt")]);
    assert!(!stage.workdir.join("made.txt").exists());
}

pub async fn a_question_gets_its_answer(stage: &mut Stage) {
    let question = Question { text: "Which colour?".into(), options: vec!["Red".into(), "Blue".into()] };
    let cue =
        stage.model.script([Step::Question(question.text.clone(), question.options.clone()), Step::answer("Good.")]);
    let mut agent = stage.start().await;
    agent.prompt(cue.prompt());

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
    assert_eq!(cue.requests()[1].mentions("Teal, please"), blocking.is_some());
}
