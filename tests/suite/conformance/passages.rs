//! Nothing that the main agent writes before its last message is lost.

use turnwatch::config::Permissions;
use turnwatch::conversation::agent::{Event, RunEnd};

use super::answered;
use crate::support::driver::AgentFixture;
use crate::support::model::ModelStep;

pub async fn text_before_a_tool_call_is_reported_at_once_and_is_not_the_answer(fixture: &mut AgentFixture) {
    let findings = format!("## Findings\n\n- [main.rs]({}/src/main.rs:12) never backs off.", fixture.workdir.display());
    let script = fixture.model.script([
        ModelStep::Narrate(findings),
        ModelStep::run("echo seen"),
        ModelStep::Pause,
        ModelStep::answer("Done."),
    ]);
    let mut agent = fixture.start().await;

    agent.prompt(script.prompt());
    agent.until("the passage", |event| matches!(event, Event::Passage(_)).then_some(())).await;
    script.release();

    assert_eq!(agent.run_end().await, answered("Done."));
    assert_eq!(agent.passages(), ["## Findings\n\n- `src/main.rs:12` never backs off."]);
    assert!(script.requests()[1].results[0].contains("seen"));
}

pub async fn text_survives_the_output_limit_and_a_stop_hook(fixture: &mut AgentFixture) {
    fixture.setup.add_stop_hook();
    let steps = [
        ModelStep::OutputLimit("The first ha".into()),
        ModelStep::answer("lf and the rest."),
        ModelStep::answer("They pass."),
    ];
    let mut agent = fixture.start().await;

    agent.prompt(fixture.model.script(steps).prompt());

    // In a terminal, the hook's second round can be a run of its own.
    let kept = |event: &Event| match event {
        Event::Passage(passage) if passage.finished => Some(passage.text.clone()),
        Event::RunEnded(_, RunEnd::Answered(text)) => Some(text.clone()),
        _ => None,
    };
    assert_eq!(agent.until("the first text", kept).await, "The first half and the rest.");
    assert_eq!(agent.until("the second text", kept).await, "They pass.");
}

pub async fn a_helpers_text_is_not_the_main_agents(fixture: &mut AgentFixture) {
    fixture.setup.agent.permissions = Permissions::Full;
    let helper = fixture.model.script([
        ModelStep::Narrate("I help.".into()),
        ModelStep::run("echo seen"),
        ModelStep::answer("I helped."),
    ]);
    let script = fixture.model.script([ModelStep::Helper(helper.prompt()), ModelStep::answer("Done.")]);
    let mut agent = fixture.start().await;

    assert_eq!(agent.turn(script.prompt()).await, answered("Done."));

    assert_eq!((agent.passages(), helper.requests().len()), (Vec::new(), 2));
}
