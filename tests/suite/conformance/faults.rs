//! An agent that is missing, broken or signed out is reported in words that a person can act on.

use rustix::process::Signal;
use turnwatch::conversation::StopId;
use turnwatch::conversation::agent::{AgentExit, Event, Instruction, RunEnd, StopOrder, StopScope};
use turnwatch::harness::SignIn;

use super::{AFTERMATH, LONG, goes_on, keep_busy};
use crate::support::driver::AgentFixture;
use crate::support::model::ModelStep;
use crate::support::processes;

#[track_caller]
fn failed_with(exit: &AgentExit, words: &[&str]) {
    assert!(matches!(exit, AgentExit::Failed(cause) if words.iter().all(|word| cause.contains(word))), "{exit:?}");
}

/// Runs a shell script in the agent's place, which then becomes the agent.
fn precede(fixture: &mut AgentFixture, script: &str) {
    let shell = ["sh".into(), "-c".into(), format!("{script}; exec \"$@\""), "sh".into()];
    fixture.setup.agent.command.splice(..0, shell);
}

pub async fn a_missing_program_is_named(fixture: &mut AgentFixture) {
    fixture.setup.agent.command[0] = "no-such-agent".into();

    failed_with(&fixture.launch(|_| {}).await.exit().await, &["no-such-agent"]);

    let version = fixture.harness().check_up(fixture.site().await).await.version;
    assert!(version.as_ref().is_err_and(|cause| cause.contains("no-such-agent")), "{version:?}");
}

pub async fn an_early_exit_is_quoted(fixture: &mut AgentFixture) {
    precede(fixture, "echo 'the licence has run out' >&2; exit 7");

    failed_with(&fixture.launch(|_| {}).await.exit().await, &["status 7", "the licence has run out"]);
}

pub async fn a_killed_agent_is_reported_and_leaves_nothing_running(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    keep_busy(fixture, &mut agent, [ModelStep::run(LONG)]).await;

    fixture.signal_agent(Signal::KILL);

    failed_with(&agent.exit().await, &["SIGKILL"]);
    assert_eq!(processes::running(&fixture.workdir, LONG), []);
}

/// The check then drops the harness, and [`AgentFixture::finish`] sees that this ends even a frozen agent.
pub async fn a_frozen_agent_never_confirms_a_stop(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    keep_busy(fixture, &mut agent, [ModelStep::run(LONG)]).await;
    fixture.signal_agent(Signal::STOP);

    agent.send(Instruction::Stop(StopOrder { id: StopId(1), scope: StopScope::Run { spare: Vec::new() } }));

    let events = agent.watch_for(agent.abilities.settle + AFTERMATH).await;
    assert!(!events.iter().any(|event| matches!(event, Event::StopDone(..) | Event::RunEnded(..))), "{events:#?}");
}

pub async fn a_signed_out_agent_says_so(fixture: &mut AgentFixture) {
    fixture.setup.sign_out();
    let script = fixture.model.script([ModelStep::Fail(401, "no API key was sent".into())]);
    let mut agent = fixture.launch(|_| {}).await;

    // An agent may find out as it starts, or only when it is prompted.
    let ready = agent.until_or_exit("readiness", |event| matches!(event, Event::Ready { .. }).then_some(())).await;
    let outcome = match ready {
        Err(exit) => Err(exit),
        Ok(()) => {
            agent.prompt(script.prompt());
            let failure = |event: &Event| match event {
                Event::RunEnded(_, RunEnd::Failed(cause)) | Event::Refused(_, cause) => Some(cause.clone()),
                Event::RunEnded(_, end) => panic!("a signed-out agent's run ended as {end:?}"),
                _ => None,
            };
            agent.until_or_exit("a failure", failure).await
        }
    };

    let (Ok(cause) | Err(AgentExit::Failed(cause))) = outcome else { panic!("{outcome:?}") };
    let about_signing_in = regex::Regex::new(r"(?i)(sign|log)(ged|ed)?[ -]?in|API key").unwrap();
    assert!(about_signing_in.is_match(&cause), "{cause}");
    assert!(!matches!(fixture.harness().check_up(fixture.site().await).await.sign_in, SignIn::Yes));
}

pub async fn a_check_up_finds_the_version_and_spends_nothing(fixture: &mut AgentFixture) {
    let check_up = fixture.harness().check_up(fixture.site().await).await;

    let version = check_up.version.unwrap();
    assert!(regex::Regex::new(r"\d+\.\d+\.\d+").unwrap().is_match(&version), "{version}");
    assert!(!matches!(check_up.sign_in, SignIn::No(_)));
    assert_eq!(check_up.mode_problem, None);
    assert_eq!(check_up.sandbox_problem, None);
    assert_eq!(fixture.model.served(), 0);
}

pub async fn a_line_that_is_not_json_is_reported(fixture: &mut AgentFixture) {
    precede(fixture, "echo 'Welcome to the build host'");
    let mut agent = fixture.start().await;

    goes_on(fixture, &mut agent).await;

    let quoted = |event: &Event| matches!(event, Event::Warning(text) if text.contains("Welcome to the build host"));
    assert!(agent.seen.iter().any(quoted), "{:#?}", agent.seen);
}

pub async fn an_oversized_frame_is_reported(fixture: &mut AgentFixture) {
    precede(fixture, r#"printf '{"text":"'; tr '\0' x </dev/zero"#);

    failed_with(&fixture.launch(|_| {}).await.exit().await, &["too large", "MiB"]);
}
