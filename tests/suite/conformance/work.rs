//! What a harness tells of the agent's work, and the tools that give the agent Slack.

use serde_json::json;
use turnwatch::config::Permissions;
use turnwatch::conversation::agent::{
    Event, FinishedStep, Instruction, ItemStatus, SlackToolCall, StepKind, StepOutcome,
};

use super::answered;
use crate::support::agents::RealAgent;
use crate::support::driver::AgentFixture;
use crate::support::model::ModelStep;

pub async fn commands_and_edits_are_reported_with_their_outcomes(fixture: &mut AgentFixture) {
    fixture.setup.agent.permissions = Permissions::Full;
    let mut agent = fixture.start().await;
    let write = ModelStep::Write(fixture.workdir.join("made.txt"), "a line\n".into());
    let steps = [ModelStep::run("echo fine"), ModelStep::run("echo bad; exit 3"), write, ModelStep::answer("Over.")];
    assert_eq!(agent.turn(fixture.model.script(steps).prompt()).await, answered("Over."));

    let finished = |event: &Event| if let Event::StepFinished(step) = event { Some(step.clone()) } else { None };
    let steps = Vec::from_iter(agent.seen.iter().filter_map(finished));
    let [fine, bad, edit] = &steps[..] else { panic!("{steps:#?}") };
    let is_command = |step: &FinishedStep, line| step.kind == StepKind::Command && step.title.contains(line);
    assert!(is_command(fine, "echo fine") && is_command(bad, "echo bad; exit 3"), "{steps:#?}");
    assert!(matches!(fine.outcome, StepOutcome::Exited(0) | StepOutcome::Done), "{fine:?}");
    // Gemini CLI tells no exit code.
    let is_gemini = fixture.setup.real_agent == RealAgent::Gemini;
    assert_eq!(bad.outcome, if is_gemini { StepOutcome::Done } else { StepOutcome::Exited(3) });
    assert_eq!((edit.kind, &*edit.title, edit.outcome), (StepKind::Edit, "made.txt", StepOutcome::Done));
}

pub async fn the_checklist_is_reported(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    let script = fixture.model.script([ModelStep::ToDo("Mend the parser".into()), ModelStep::answer("Listed.")]);
    assert_eq!(agent.turn(script.prompt()).await, answered("Listed."));
    let latest =
        agent.seen.iter().rev().find_map(|event| if let Event::Checklist(it) = event { Some(it) } else { None });
    let items = Vec::from_iter(latest.into_iter().flatten().map(|item| (&*item.text, item.status)));
    assert_eq!(items, [("Mend the parser", ItemStatus::Pending)], "{:#?}", agent.seen);
}

pub async fn a_tool_for_slack_asks_nobody_and_outlasts_a_stop(fixture: &mut AgentFixture) {
    fixture.setup.agent.permissions = Permissions::Ask;
    let mut agent = fixture.start().await;
    for result in [None, Some(Ok("It is posted.".to_owned())), Some(Err("That is one too many.".to_owned()))] {
        let note = ModelStep::SlackTool("slack_post_note", json!({"text": "Half way."}));
        let script = fixture.model.script([note, ModelStep::answer("Noted.")]);
        agent.prompt(script.prompt());
        let next = |event: &Event| {
            matches!(event, Event::ToolCalled(..) | Event::Asked(_) | Event::RunEnded(..)).then(|| event.clone())
        };
        let Event::ToolCalled(id, call) = agent.until("the call", next).await else { panic!("{:#?}", agent.seen) };
        assert_eq!(call, SlackToolCall::PostNote("Half way.".into()));
        let Some(result) = result else {
            // Neither the call nor the tools' own server is a command.
            let report = agent.stop_everything().await;
            assert_eq!(report.commands, 0, "{report:?}, after {:#?}", agent.seen);
            continue;
        };
        agent.send(Instruction::ToolResult(id, result.clone()));
        assert_eq!(agent.run_end().await, answered("Noted."));
        let (Ok(text) | Err(text)) = result;
        assert!(script.requests().last().unwrap().mentions(&text));
    }
}
