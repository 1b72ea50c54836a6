//! What is particular to real opencode and Gemini CLI, beyond the conformance suite.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;
use turnwatch::config::Permissions;
use turnwatch::conversation::agent::{Instruction, Remains, Reply, RunEnd};
use turnwatch::harness::SignIn;

use crate::support::agents::Real;
use crate::support::driver::Stage;
use crate::support::model::Step;
use crate::support::processes;

const LONG: &str = "sleep 280";

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn opencode_asks_though_its_own_settings_would_not_and_a_link_leads_no_edit_outside() {
    let mut stage = Stage::new(Real::Opencode);
    let file = stage.setup.home.join(".config/opencode/opencode.json");
    let mut settings: Value = fs::read_to_string(&file).unwrap().parse().unwrap();
    settings["permission"]["bash"] = "allow".into();
    fs::write(file, settings.to_string()).unwrap();
    stage.setup.agent.permissions = Permissions::Edits;
    let outside = stage.workdir.with_file_name("outside");
    fs::create_dir(&outside).unwrap();
    symlink(&outside, stage.workdir.join("link")).unwrap();
    let mut agent = stage.start().await;

    for step in [Step::run("touch link/made.txt"), Step::Write(stage.workdir.join("link/made.txt"), "text\n".into())] {
        agent.prompt(stage.model.script([step, Step::answer("Over.")]).prompt());
        let ask = agent.asked().await;
        agent.send(Instruction::Reply(ask.id, Reply::Deny));
        agent.run_end().await;
    }

    assert!(!outside.join("made.txt").exists());
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn the_fragment_before_a_retry_of_opencode_is_no_part_of_the_answer() {
    let stage = Stage::new(Real::Opencode);
    let mut agent = stage.start().await;

    let end = agent.turn(stage.model.script([Step::CutOnce, Step::answer("Whole.")]).prompt()).await;

    assert_eq!(end, RunEnd::Answered("Whole.".into()));
    assert_eq!(agent.turn(stage.model.answer("Next.").prompt()).await, RunEnd::Answered("Next.".into()));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_stop_ends_a_command_that_gemini_left_behind_and_neither_of_its_own_processes() {
    let mut stage = Stage::new(Real::Gemini);
    stage.setup.agent.env.remove("GEMINI_CLI_NO_RELAUNCH");
    let mut agent = stage.start().await;
    agent.turn(stage.model.script([Step::Background(LONG.into()), Step::answer("Left.")]).prompt()).await;
    processes::until_running(&stage.workdir, LONG).await;

    let sweep = agent.stop_everything().await;

    assert_eq!((sweep.commands, sweep.unlisted, sweep.remains), (1, true, Remains::Nothing));
    assert!(processes::running(&stage.workdir, LONG).is_empty());
    assert_eq!(agent.turn(stage.model.answer("Next.").prompt()).await, RunEnd::Answered("Next.".into()));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_check_up_finds_that_gemini_is_signed_out() {
    let mut stage = Stage::new(Real::Gemini);
    stage.setup.sign_out();

    let found = stage.harness().check_up(stage.site().await).await;

    assert!(found.version.unwrap().starts_with("Gemini CLI "));
    assert!(matches!(found.sign_in, SignIn::No(how) if how.contains("API key")));
}
