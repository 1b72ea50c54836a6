//! A prompt goes in, and one outcome comes out.

use std::fs;

use base64::Engine;
use rustix::process::Signal;
use turnwatch::conversation::agent::{Event, Image, Instruction, RunEnd};

use super::{AFTERMATH, LONG, answered, goes_on, keep_busy};
use crate::support::driver::AgentFixture;
use crate::support::model::ModelStep;
use crate::support::processes;

pub async fn answers_keep_their_text_and_their_context(fixture: &mut AgentFixture) {
    let answer = "## Größe 日本語 🦀\n\n- `a < b && c`\n\n```rust\nfn main() {}\n```\n\nThe end.";
    let first = fixture.model.answer(answer);
    let second = fixture.model.answer("Second.");
    let mut agent = fixture.start().await;

    assert_eq!(agent.turn(format!("{} Grüße 🦀\n\nand a \"third\" line", first.prompt())).await, answered(answer));
    assert_eq!(agent.turn(second.prompt()).await, answered("Second."));

    let request = second.asked().await;
    for earlier in ["Grüße 🦀\n\nand a \"third\" line", "fn main() {}"] {
        assert!(request.mentions(earlier), "the model was not reminded of {earlier:?}");
    }
    assert_eq!((first.requests().len(), second.requests().len()), (1, 1));
}

pub async fn a_failure_is_quoted_and_the_session_goes_on(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    for cause in ["the kettle is empty", "the toaster is cold"] {
        let steps = [
            ModelStep::Narrate("Let me look.".into()),
            ModelStep::run("echo seen"),
            ModelStep::Fail(400, cause.into()),
        ];

        let end = agent.turn(fixture.model.script(steps).prompt()).await;

        assert!(matches!(&end, RunEnd::Failed(error) if error.contains(cause) && !error.contains('{')), "{end:?}");
    }
    goes_on(fixture, &mut agent).await;
}

pub async fn an_overflow_is_known_and_quoted_by_its_message(fixture: &mut AgentFixture) {
    let script =
        fixture.model.script([ModelStep::Fail(400, "prompt is too long: 1250000 tokens > 1000000 maximum".into())]);
    let mut agent = fixture.start().await;

    let end = agent.turn(script.prompt()).await;

    assert!(matches!(&end, RunEnd::Overflowed(error) if error.contains("too long") && !error.contains('{')), "{end:?}");
}

pub async fn a_cut_stream_is_a_failure_and_not_an_answer(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;

    let end = agent.turn(fixture.model.script([ModelStep::run("echo seen"), ModelStep::Cut]).prompt()).await;

    let about_the_connection = regex::Regex::new("(?i)connect|terminated").unwrap();
    assert!(matches!(&end, RunEnd::Failed(error) if about_the_connection.is_match(error)), "{end:?}");
    goes_on(fixture, &mut agent).await;
}

pub async fn an_empty_turn_is_silent(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    goes_on(fixture, &mut agent).await;

    assert_eq!(agent.turn(fixture.model.script([ModelStep::Empty]).prompt()).await, RunEnd::Silent);

    goes_on(fixture, &mut agent).await;
}

pub async fn a_quiet_turn_stays_open(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    // The shell has to outlive the kill: opencode never goes on after one that died of a signal.
    keep_busy(fixture, &mut agent, [ModelStep::Run(format!("{LONG}; echo woken")), ModelStep::answer("At last.")])
        .await;

    let events = agent.watch_for(agent.abilities.settle + AFTERMATH).await;
    assert!(!events.iter().any(|event| matches!(event, Event::RunEnded(..))), "{events:#?}");

    processes::running(&fixture.workdir, LONG)[0].signal(Signal::KILL);
    assert_eq!(agent.run_end().await, answered("At last."));
}

pub async fn text_from_slack_stays_text(fixture: &mut AgentFixture) {
    let private = fixture.workdir.join("private.txt");
    fs::write(&private, "nobody asked for this").unwrap();
    let attach = format!("@{}", private.display());
    let mut agent = fixture.start().await;

    for (text, kept) in [
        ("!touch ran.txt #", "touch ran.txt"),
        ("/clear", "clear"),
        ("/init", "init"),
        (&attach, "private.txt"),
        ("pasted\x1b[201~\r!touch ran.txt\r\x03 on", "pasted"),
    ] {
        let script = fixture.model.answer("Read as text.");
        assert_eq!(agent.turn(format!("{text} {}", script.prompt())).await, answered("Read as text."), "{text:?}");

        let request = script.asked().await;
        assert!(request.prompts.iter().any(|sent| sent.contains(kept) && sent.contains(&script.prompt())), "{text:?}");
        assert!(!request.mentions("nobody asked for this"), "{text:?} read a file");
        assert!(!fixture.workdir.join("ran.txt").exists(), "{text:?} ran a command");
    }
}

pub async fn a_retry_is_announced_and_its_fragment_forgotten(fixture: &mut AgentFixture) {
    fixture.setup.allow_retries();
    // A terminal shows a retry only until the next attempt's first word, so that waits until the retry has been seen.
    let script = fixture.model.script([ModelStep::CutOnce, ModelStep::Pause, ModelStep::answer("Whole.")]);
    let mut agent = fixture.start().await;

    agent.prompt(script.prompt());
    let announced = |event: &Event| matches!(event, Event::Retrying(cause) if !cause.is_empty()).then_some(());
    agent.until("the retry", announced).await;
    script.release();

    assert_eq!(agent.run_end().await, answered("Whole."));
}

pub async fn usage_comes_before_the_end(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    for _ in 0..2 {
        let start = agent.seen.len();
        goes_on(fixture, &mut agent).await;

        assert_eq!(agent.tokens_since(start), 120, "each run counts only its own");
    }
}

pub async fn a_follow_up_is_received_and_answered(fixture: &mut AgentFixture) {
    let first = fixture.model.script([ModelStep::AnswerOnRelease("About the first.".into())]);
    let second = fixture.model.answer("About the second.");
    let mut agent = fixture.start().await;
    agent.prompt(first.prompt());
    first.asked().await;

    let follow_up = agent.prompt(second.prompt());
    first.release();

    agent.received(&follow_up).await;
    assert_eq!(agent.run_end().await, answered("About the second."));
    assert_eq!(second.requests().len(), 1);
}

pub async fn an_image_reaches_the_model(fixture: &mut AgentFixture) {
    const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";
    let path = fixture.workdir.join("red dot.png");
    fs::write(&path, base64::prelude::BASE64_STANDARD.decode(PIXEL).unwrap()).unwrap();
    let script = fixture.model.answer("It is red.");
    let mut agent = fixture.start().await;

    agent.prompt_with(script.prompt(), vec![Image { path, media_type: "image/png".into() }]);

    assert_eq!(agent.run_end().await, answered("It is red."));
    assert_eq!(script.asked().await.images, 1);
}

pub async fn the_screen_is_shown_as_text(fixture: &mut AgentFixture) {
    let mut agent = fixture.start().await;
    agent.turn(fixture.model.answer("Written on the screen.").prompt()).await;
    agent.watch_for(AFTERMATH).await;

    agent.send(Instruction::ShowScreen);

    let shown = |event: &Event| if let Event::Screen(screen) = event { Some(screen.clone()) } else { None };
    let screen = agent.until("the screen", shown).await;
    assert!(screen.contains("Written on the screen.") && !screen.contains('\x1b'), "{screen}");
}

pub async fn the_end_of_a_background_command_starts_a_run(fixture: &mut AgentFixture) {
    let script = fixture.model.script([
        ModelStep::Background(LONG.into()),
        ModelStep::answer("Started."),
        ModelStep::answer("It ended."),
    ]);
    let mut agent = fixture.start().await;
    assert_eq!(agent.turn(script.prompt()).await, answered("Started."));
    processes::until_running(&fixture.workdir, LONG).await;

    processes::running(&fixture.workdir, LONG)[0].signal(Signal::KILL);

    assert_eq!(agent.run_end().await, answered("It ended."));
    agent.tasks(<[_]>::is_empty).await;
}
