//! Nothing that the main agent writes before its last message is lost.

use turnwatch::config::Permissions;
use turnwatch::conversation::agent::{Event, RunEnd};

use super::answered;
use crate::support::driver::Stage;
use crate::support::model::Step;

pub async fn text_before_a_tool_call_is_reported_at_once_and_is_not_the_answer(stage: &mut Stage) {
    let findings = format!("## Findings\n\n- [main.rs]({}/src/main.rs:12) never backs off.", stage.workdir.display());
    let cue = stage.model.script([Step::Narrate(findings), Step::run("echo seen"), Step::Pause, Step::answer("Done.")]);
    let mut agent = stage.start().await;

    agent.prompt(cue.prompt());
    agent.until("the passage", |event| matches!(event, Event::Passage(_)).then_some(())).await;
    cue.release();

    assert_eq!(agent.run_end().await, answered("Done."));
    assert_eq!(agent.passages(), ["## Findings\n\n- `src/main.rs:12` never backs off."]);
    assert!(cue.requests()[1].results[0].contains("seen"));
}

pub async fn text_survives_the_output_limit_and_a_stop_hook(stage: &mut Stage) {
    stage.setup.add_stop_hook();
    let steps =
        [Step::OutputLimit("The first ha".into()), Step::answer("lf and the rest."), Step::answer("They pass.")];
    let mut agent = stage.start().await;

    agent.prompt(stage.model.script(steps).prompt());

    // In a terminal, the hook's second round can be a run of its own.
    let kept = |event: &Event| match event {
        Event::Passage(passage) if passage.finished => Some(passage.text.clone()),
        Event::RunEnded(_, RunEnd::Answered(text)) => Some(text.clone()),
        _ => None,
    };
    assert_eq!(agent.until("the first text", kept).await, "The first half and the rest.");
    assert_eq!(agent.until("the second text", kept).await, "They pass.");
}

pub async fn a_helpers_text_is_not_the_main_agents(stage: &mut Stage) {
    stage.setup.agent.permissions = Permissions::Full;
    let helper =
        stage.model.script([Step::Narrate("I help.".into()), Step::run("echo seen"), Step::answer("I helped.")]);
    let cue = stage.model.script([Step::Helper(helper.prompt()), Step::answer("Done.")]);
    let mut agent = stage.start().await;

    assert_eq!(agent.turn(cue.prompt()).await, answered("Done."));

    assert_eq!((agent.passages(), helper.requests().len()), (Vec::new(), 2));
}
