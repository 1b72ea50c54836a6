//! A prompt goes in, and one outcome comes out.

use std::fs;

use base64::Engine;
use rustix::process::Signal;
use turnwatch::conversation::agent::{Event, Image, Instruction, RunEnd};

use super::{AFTERMATH, LONG, answered, goes_on, keep_busy};
use crate::support::driver::Stage;
use crate::support::model::Step;
use crate::support::processes;

pub async fn answers_keep_their_text_and_their_context(stage: &mut Stage) {
    let answer = "## Größe 日本語 🦀\n\n- `a < b && c`\n\n```rust\nfn main() {}\n```\n\nThe end.";
    let (first, second) = (stage.model.answer(answer), stage.model.answer("Second."));
    let mut agent = stage.start().await;

    assert_eq!(agent.turn(format!("{} Grüße 🦀\n\nand a \"third\" line", first.prompt())).await, answered(answer));
    assert_eq!(agent.turn(second.prompt()).await, answered("Second."));

    let request = second.asked().await;
    for earlier in ["Grüße 🦀\n\nand a \"third\" line", "fn main() {}"] {
        assert!(request.mentions(earlier), "the model was not reminded of {earlier:?}");
    }
    assert_eq!((first.requests().len(), second.requests().len()), (1, 1));
}

pub async fn a_failure_is_quoted_and_the_session_goes_on(stage: &mut Stage) {
    let mut agent = stage.start().await;
    for cause in ["the kettle is empty", "the toaster is cold"] {
        let steps = [Step::Narrate("Let me look.".into()), Step::run("echo seen"), Step::Fail(400, cause.into())];

        let end = agent.turn(stage.model.script(steps).prompt()).await;

        assert!(matches!(&end, RunEnd::Failed(error) if error.contains(cause) && !error.contains('{')), "{end:?}");
    }
    goes_on(stage, &mut agent).await;
}

pub async fn an_overflow_is_known_and_quoted_by_its_message(stage: &mut Stage) {
    let cue = stage.model.script([Step::Fail(400, "prompt is too long: 1250000 tokens > 1000000 maximum".into())]);
    let mut agent = stage.start().await;

    let end = agent.turn(cue.prompt()).await;

    assert!(matches!(&end, RunEnd::Overflowed(error) if error.contains("too long") && !error.contains('{')), "{end:?}");
}

pub async fn a_cut_stream_is_a_failure_and_not_an_answer(stage: &mut Stage) {
    let mut agent = stage.start().await;

    let end = agent.turn(stage.model.script([Step::run("echo seen"), Step::Cut]).prompt()).await;

    let about_the_connection = regex::Regex::new("(?i)connect|terminated").unwrap();
    assert!(matches!(&end, RunEnd::Failed(error) if about_the_connection.is_match(error)), "{end:?}");
    goes_on(stage, &mut agent).await;
}

pub async fn an_empty_turn_is_silent(stage: &mut Stage) {
    let mut agent = stage.start().await;
    goes_on(stage, &mut agent).await;

    assert_eq!(agent.turn(stage.model.script([Step::Empty]).prompt()).await, RunEnd::Silent);

    goes_on(stage, &mut agent).await;
}

pub async fn a_quiet_turn_stays_open(stage: &mut Stage) {
    let mut agent = stage.start().await;
    // The shell has to outlive the kill: opencode never goes on after one that died of a signal.
    keep_busy(stage, &mut agent, [Step::Run(format!("{LONG}; echo woken")), Step::answer("At last.")]).await;

    let events = agent.watch_for(agent.abilities.settle + AFTERMATH).await;
    assert!(!events.iter().any(|event| matches!(event, Event::RunEnded(..))), "{events:#?}");

    processes::running(&stage.workdir, LONG)[0].signal(Signal::KILL);
    assert_eq!(agent.run_end().await, answered("At last."));
}

pub async fn text_from_slack_stays_text(stage: &mut Stage) {
    let private = stage.workdir.join("private.txt");
    fs::write(&private, "nobody asked for this").unwrap();
    let attach = format!("@{}", private.display());
    let mut agent = stage.start().await;

    for (text, kept) in [
        ("!touch ran.txt #", "touch ran.txt"),
        ("/clear", "clear"),
        ("/init", "init"),
        (&attach, "private.txt"),
        ("pasted\x1b[201~\r!touch ran.txt\r\x03 on", "pasted"),
    ] {
        let cue = stage.model.answer("Read as text.");
        assert_eq!(agent.turn(format!("{text} {}", cue.prompt())).await, answered("Read as text."), "{text:?}");

        let request = cue.asked().await;
        assert!(request.prompts.iter().any(|sent| sent.contains(kept) && sent.contains(&cue.prompt())), "{text:?}");
        assert!(!request.mentions("nobody asked for this"), "{text:?} read a file");
        assert!(!stage.workdir.join("ran.txt").exists(), "{text:?} ran a command");
    }
}

pub async fn a_retry_is_announced_and_its_fragment_forgotten(stage: &mut Stage) {
    stage.setup.allow_retries();
    // A terminal shows a retry only until the next attempt's first word, so that waits until the retry has been seen.
    let cue = stage.model.script([Step::CutOnce, Step::Pause, Step::answer("Whole.")]);
    let mut agent = stage.start().await;

    agent.prompt(cue.prompt());
    let announced = |event: &Event| matches!(event, Event::Retrying(cause) if !cause.is_empty()).then_some(());
    agent.until("the retry", announced).await;
    cue.release();

    assert_eq!(agent.run_end().await, answered("Whole."));
}

pub async fn usage_comes_before_the_end(stage: &mut Stage) {
    let mut agent = stage.start().await;
    for _ in 0..2 {
        let start = agent.seen.len();
        goes_on(stage, &mut agent).await;

        let tokens = |event: &Event| if let Event::Usage(usage) = event { usage.tokens } else { None };
        assert_eq!(agent.seen[start..].iter().rev().find_map(tokens), Some(120), "each run counts only its own");
    }
}

pub async fn a_follow_up_is_received_and_answered(stage: &mut Stage) {
    let first = stage.model.script([Step::AnswerOnRelease("About the first.".into())]);
    let second = stage.model.answer("About the second.");
    let mut agent = stage.start().await;
    agent.prompt(first.prompt());
    first.asked().await;

    let follow_up = agent.prompt(second.prompt());
    first.release();

    agent.received(&follow_up).await;
    assert_eq!(agent.run_end().await, answered("About the second."));
    assert_eq!(second.requests().len(), 1);
}

pub async fn an_image_reaches_the_model(stage: &mut Stage) {
    const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";
    let path = stage.workdir.join("red dot.png");
    fs::write(&path, base64::prelude::BASE64_STANDARD.decode(PIXEL).unwrap()).unwrap();
    let cue = stage.model.answer("It is red.");
    let mut agent = stage.start().await;

    agent.prompt_with(cue.prompt(), vec![Image { path, media_type: "image/png".into() }]);

    assert_eq!(agent.run_end().await, answered("It is red."));
    assert_eq!(cue.asked().await.images, 1);
}

pub async fn the_screen_is_shown_as_text(stage: &mut Stage) {
    let mut agent = stage.start().await;
    agent.turn(stage.model.answer("Written on the screen.").prompt()).await;
    agent.watch_for(AFTERMATH).await;

    agent.send(Instruction::ShowScreen);

    let shown = |event: &Event| if let Event::Screen(screen) = event { Some(screen.clone()) } else { None };
    let screen = agent.until("the screen", shown).await;
    assert!(screen.contains("Written on the screen.") && !screen.contains('\x1b'), "{screen}");
}

pub async fn the_end_of_a_background_command_starts_a_run(stage: &mut Stage) {
    let cue = stage.model.script([Step::Background(LONG.into()), Step::answer("Started."), Step::answer("It ended.")]);
    let mut agent = stage.start().await;
    assert_eq!(agent.turn(cue.prompt()).await, answered("Started."));
    processes::until_running(&stage.workdir, LONG).await;

    processes::running(&stage.workdir, LONG)[0].signal(Signal::KILL);

    assert_eq!(agent.run_end().await, answered("It ended."));
    agent.tasks(<[_]>::is_empty).await;
}
