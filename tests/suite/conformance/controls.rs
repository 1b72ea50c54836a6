//! The agent's own controls, and its plans.

use std::fs;

use serde_json::json;
use turnwatch::config::Permissions;
use turnwatch::conversation::agent::{
    AgentCommand, AskSubject, Catalog, Event, Instruction, PromptMode, Reply, RunEnd,
};

use super::{answered, goes_on};
use crate::support::agents::RealAgent;
use crate::support::driver::{AgentFixture, HarnessDriver};
use crate::support::model::ModelStep;

async fn catalog(agent: &mut HarnessDriver) -> Catalog {
    agent.send(Instruction::ListCatalog);
    agent.until("the catalog", |event| if let Event::Catalog(it) = event { Some(it.clone()) } else { None }).await
}

/// Runs one of the agent's commands. The error is the harness's refusal.
async fn run(agent: &mut HarnessDriver, command: AgentCommand, text: &str) -> Result<RunEnd, String> {
    agent.prompt_in(PromptMode { command: Some(command), is_planning: false }, text);
    let outcome = |event: &Event| match event {
        Event::RunEnded(_, end) => Some(Ok(end.clone())),
        Event::Refused(_, cause) => Some(Err(cause.clone())),
        _ => None,
    };
    agent.until("the command's end", outcome).await
}

pub async fn a_listed_model_is_taken(fixture: &mut AgentFixture) {
    let models = catalog(&mut fixture.start().await).await.models;
    // Codex's list is OpenAI's, which says nothing of the scripted provider.
    let has_list = !matches!(fixture.setup.real_agent, RealAgent::Codex | RealAgent::CodexCatalog);
    assert_eq!(!models.is_empty(), has_list, "{models:?}");
    let mut agent = fixture.launch(|launch| launch.model = models.last().cloned()).await;
    agent.ready().await;
    assert!(!agent.seen.iter().any(|event| matches!(event, Event::ModelDeclined(_))), "{:#?}", agent.seen);
}

pub async fn an_effort_is_used_or_the_thread_is_told(fixture: &mut AgentFixture) {
    let mut agent = fixture.launch(|launch| launch.settings.effort = Some("low".into())).await;
    agent.ready().await;
    let is_listed = catalog(&mut agent).await.efforts.contains(&"low".to_owned());
    let is_told = agent.seen.iter().any(|event| matches!(event, Event::Warning(text) if text.contains("effort low")));
    assert_ne!(is_listed, is_told, "{:#?}", agent.seen);
    if is_listed {
        let script = fixture.model.answer("Done.");
        agent.turn(script.prompt()).await;
        assert_eq!(script.asked().await.effort.as_deref(), Some("low"));
    }
}

pub async fn a_skill_runs_if_it_is_listed_and_is_refused_if_not(fixture: &mut AgentFixture) {
    let script = fixture.model.answer("Tidied.");
    let text = format!("---\nname: tidy\ndescription: Tidies up.\n---\nSweep the floor. {}\n", script.prompt());
    for file in [
        ".agents/skills/tidy/SKILL.md",
        ".claude/commands/tidy.md",
        ".opencode/command/tidy.md",
        ".qwen/commands/tidy.md",
    ] {
        let path = fixture.workdir.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, &text).unwrap();
    }
    let mut agent = fixture.start().await;
    let skill = |name: &str| AgentCommand::Skill { name: name.into(), arguments: "the attic".into() };
    for name in ["unknown", "logout"] {
        assert!(run(&mut agent, skill(name), "").await.unwrap_err().contains("no skill named"));
    }
    let skills = catalog(&mut agent).await.skills;
    // Over ACP, Gemini CLI lists only commands of its own.
    if fixture.setup.real_agent != RealAgent::Gemini {
        assert!(skills.iter().any(|it| it.name == "tidy" && it.description.contains("Tidies up.")), "{skills:#?}");
        assert_eq!(run(&mut agent, skill("tidy"), "Ana runs this.").await, Ok(answered("Tidied.")));
        let request = script.asked().await;
        assert!(
            ["Sweep the floor.", "the attic", "Ana runs this."].iter().all(|it| request.mentions(it)),
            "{request:#?}"
        );
    }
}

pub async fn a_compaction_is_no_answer_and_the_session_goes_on(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    goes_on(fixture, &mut agent).await;
    let before = fixture.model.served();
    match run(&mut agent, AgentCommand::Compact, "").await {
        Err(refusal) => assert_eq!(fixture.setup.real_agent, RealAgent::Gemini, "{refusal}"),
        // Qwen Code goes by the tokens that the model reports, and the scripted one always reports few.
        Ok(RunEnd::Failed(error)) => assert!(error.contains("not beneficial"), "{error}"),
        Ok(end) => assert_eq!((end, fixture.model.served() > before), (RunEnd::Silent, true)),
    }
    goes_on(fixture, &mut agent).await;
}

pub async fn the_briefing_is_in_the_system_prompt(fixture: &mut AgentFixture) {
    let mut agent = fixture.launch(|launch| launch.settings.briefing = Some("Never deploy on a Friday.".into())).await;
    agent.ready().await;
    let script = fixture.model.answer("Done.");
    agent.turn(script.prompt()).await;
    assert!(script.asked().await.system.contains("Never deploy on a Friday."));
}

pub async fn nothing_is_written_before_a_plan_is_allowed(fixture: &mut AgentFixture) {
    fixture.setup.agent.permissions = Permissions::Full;
    let mut agent = fixture.start().await;
    let write = |name: &str| ModelStep::Write(fixture.workdir.join(name), "a line\n".into());
    let mut steps = vec![write("early.txt"), ModelStep::run("touch early.txt")];
    let carry_out = [write("made.txt"), ModelStep::answer("Built.")];
    let waits_for_the_decision = fixture.setup.real_agent == RealAgent::Claude;
    if waits_for_the_decision {
        steps.extend([ModelStep::WritePlan("1. Build it".into()), ModelStep::Tool("ExitPlanMode".into(), json!({}))]);
        steps.extend(carry_out.clone());
    } else {
        steps.push(ModelStep::answer("<proposed_plan>\n1. Build it\n</proposed_plan>"));
    }
    agent.prompt_in(PromptMode { command: None, is_planning: true }, fixture.model.script(steps).prompt());

    let end = if waits_for_the_decision {
        let ask = agent.asked().await;
        assert!(matches!(&ask.subject, AskSubject::Plan(plan) if plan.contains("1. Build it")), "{ask:?}");
        agent.send(Instruction::Reply(ask.id, Reply::Allow));
        agent.run_end().await
    } else {
        assert_eq!(agent.run_end().await, RunEnd::Silent);
        let is_plan = |event: &Event| matches!(event, Event::PlanProposed(plan) if plan.trim() == "1. Build it");
        assert!(agent.seen.iter().any(is_plan), "{:#?}", agent.seen);
        agent.turn(fixture.model.script(carry_out).prompt()).await
    };
    assert_eq!(end, answered("Built."));
    assert!(fixture.workdir.join("made.txt").exists() && !fixture.workdir.join("early.txt").exists());
}
