//! A session outlasts its process.

use turnwatch::conversation::agent::{AgentExit, Event, Passage, PromptFate, RunEnd};
use turnwatch::conversation::{PromptId, SessionId};

use super::{LONG, answered, keep_busy, starts_no_run};
use crate::support::driver::AgentFixture;
use crate::support::model::ModelStep;

pub async fn a_session_resumes_without_replaying_itself(fixture: &mut AgentFixture) {
    let first = fixture.model.answer("Before the break.");
    let second = fixture.model.answer("After the break.");
    let mut earlier = fixture.start().await;
    earlier.turn(first.prompt()).await;
    assert_eq!(earlier.end().await, AgentExit::Ended);

    let mut agent = fixture.resume(earlier.session()).await;

    assert_eq!(agent.turn(second.prompt()).await, answered("After the break."));
    assert!(second.asked().await.mentions("Before the break."));
    assert_eq!(first.requests().len(), 1);
    assert!(!format!("{:?}", agent.seen).contains("Before the break."), "{:#?}", agent.seen);
}

pub async fn a_lost_session_is_reported_as_lost(fixture: &mut AgentFixture) {
    let unknown = SessionId::from(uuid::Uuid::new_v4().to_string());

    let mut agent = fixture.launch(|launch| launch.session = Some(unknown)).await;

    assert_eq!(agent.exit().await, AgentExit::SessionLost);
}

pub async fn history_tells_the_fate_of_each_prompt(fixture: &mut AgentFixture) {
    let mut earlier = fixture.start().await;
    let steps =
        [ModelStep::Narrate("The findings.".into()), ModelStep::run("echo seen"), ModelStep::answer("Finished.")];
    let finished = earlier.prompt(fixture.model.script(steps).prompt());
    earlier.run_end().await;
    let failed = earlier.prompt(fixture.model.script([ModelStep::Fail(400, "the kettle is empty".into())]).prompt());
    earlier.run_end().await;
    let cut_off = keep_busy(fixture, &mut earlier, [ModelStep::run(LONG)]).await;
    earlier.end().await;
    let unsent = PromptId::from(uuid::Uuid::new_v4().to_string());

    let prompts_in_doubt = vec![finished.clone(), failed.clone(), cut_off.clone(), unsent.clone()];
    let mut agent = fixture
        .launch(|launch| (launch.session, launch.prompts_in_doubt) = (Some(earlier.session()), prompts_in_doubt))
        .await;

    let fates = agent.ready().await;
    let end = |prompt| match fates.iter().find(|(id, _)| *id == prompt) {
        Some((_, PromptFate::Ran(_, end))) => end.clone(),
        _ => panic!("{prompt} ran, but the fates are {fates:#?}"),
    };
    assert_eq!(end(finished), answered("Finished."));
    assert!(matches!(end(failed), RunEnd::Failed(error) if error.contains("the kettle is empty")), "{fates:#?}");
    let recalled = Event::PassagesFromHistory(vec![Passage { text: "The findings.".into(), finished: false }]);
    assert!(agent.seen.contains(&recalled), "{:#?}", agent.seen);
    assert_eq!(end(cut_off), RunEnd::Interrupted);
    assert!(fates.contains(&(unsent, PromptFate::NeverReceived)), "{fates:#?}");
    starts_no_run(&mut agent).await;
}

pub async fn the_chosen_model_is_used(fixture: &mut AgentFixture) {
    let model = fixture.setup.other_model();
    let script = fixture.model.answer("From the other model.");
    let mut agent = fixture.launch(|launch| launch.model = Some(model.into())).await;
    agent.ready().await;

    assert_eq!(agent.turn(script.prompt()).await, answered("From the other model."));

    // An agent may know a model by a short name, or with its provider beside it.
    let asked = script.asked().await.model;
    assert!(model.contains(&asked) || asked.contains(model), "{asked}");
}
