//! What is particular to agents that speak ACP, beyond the conformance suite.

use std::fs;
use std::os::unix::fs::symlink;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use turnwatch::config::{AgentConfig, AgentKind, Permissions, RunsIn};
use turnwatch::conversation::agent::{Event, Image, Instruction, RemainingTasks, Reply, RunEnd};
use turnwatch::harness::{self, Launch, SignIn};

use crate::support::agents::RealAgent;
use crate::support::driver::{AgentFixture, HarnessDriver};
use crate::support::model::ModelStep;
use crate::support::processes::{self, LiveProcess};
use crate::support::sites::{local_site, only_path};

const LONG: &str = "sleep 280";

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn opencode_asks_though_its_own_settings_would_not_and_a_link_leads_no_edit_outside() {
    let mut fixture = AgentFixture::new(RealAgent::Opencode);
    let file = fixture.setup.home.join(".config/opencode/opencode.json");
    let mut settings: Value = fs::read_to_string(&file).unwrap().parse().unwrap();
    settings["permission"]["bash"] = "allow".into();
    fs::write(file, settings.to_string()).unwrap();
    fixture.setup.agent.permissions = Permissions::Edits;
    let outside = fixture.workdir.with_file_name("outside");
    fs::create_dir(&outside).unwrap();
    symlink(&outside, fixture.workdir.join("link")).unwrap();
    let mut agent = fixture.start().await;

    for step in [
        ModelStep::run("touch link/made.txt"),
        ModelStep::Write(fixture.workdir.join("link/made.txt"), "text\n".into()),
    ] {
        agent.prompt(fixture.model.script([step, ModelStep::answer("Over.")]).prompt());
        let ask = agent.asked().await;
        agent.send(Instruction::Reply(ask.id, Reply::Deny));
        agent.run_end().await;
    }

    assert!(!outside.join("made.txt").exists());
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn the_server_inside_opencode_answers_no_other_program() {
    let fixture = AgentFixture::new(RealAgent::Opencode);
    let _agent = fixture.start().await;
    let addresses = Vec::from_iter(processes::working_in(&fixture.workdir).iter().flat_map(LiveProcess::listens_on));
    let [address] = addresses[..] else { panic!("{addresses:?}") };

    let mut connection = BufReader::new(TcpStream::connect(address).await.unwrap());
    connection.write_all(b"GET /session HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();

    assert_eq!(connection.lines().next_line().await.unwrap().unwrap(), "HTTP/1.1 401 Unauthorized");
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn the_fragment_before_a_retry_of_opencode_is_no_part_of_the_answer() {
    let fixture = AgentFixture::new(RealAgent::Opencode);
    let mut agent = fixture.start().await;

    let end = agent.turn(fixture.model.script([ModelStep::CutOnce, ModelStep::answer("Whole.")]).prompt()).await;

    assert_eq!(end, RunEnd::Answered("Whole.".into()));
    assert_eq!(agent.turn(fixture.model.answer("Next.").prompt()).await, RunEnd::Answered("Next.".into()));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_stop_ends_a_command_that_gemini_left_behind_and_neither_of_its_own_processes() {
    let mut fixture = AgentFixture::new(RealAgent::Gemini);
    fixture.setup.agent.env.remove("GEMINI_CLI_NO_RELAUNCH");
    let mut agent = fixture.start().await;
    agent.turn(fixture.model.script([ModelStep::Background(LONG.into()), ModelStep::answer("Left.")]).prompt()).await;
    processes::until_running(&fixture.workdir, LONG).await;

    let sweep = agent.stop_everything().await;

    assert_eq!((sweep.commands, sweep.unlisted, sweep.remains), (1, true, RemainingTasks::Nothing));
    assert!(processes::running(&fixture.workdir, LONG).is_empty());
    assert_eq!(agent.turn(fixture.model.answer("Next.").prompt()).await, RunEnd::Answered("Next.".into()));
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_check_up_finds_that_gemini_is_signed_out() {
    let mut fixture = AgentFixture::new(RealAgent::Gemini);
    fixture.setup.sign_out();

    let found = fixture.harness().check_up(fixture.site().await).await;

    assert!(found.version.unwrap().starts_with("Gemini CLI "));
    assert!(matches!(found.sign_in, SignIn::No(how) if how.contains("API key")));
}

/// An agent that saves its one prompt in `prompt.json`, and answers with the updates in `updates.jsonl`.
async fn shell_agent(folder: &TempDir) -> HarnessDriver {
    let script = r#"
        read -r _; echo '{"id":1,"result":{"agentCapabilities":{"promptCapabilities":{"image":true}}}}'
        read -r _; echo '{"id":2,"result":{"sessionId":"s"}}'
        head -n 1 >prompt.json; cat updates.jsonl; echo '{"id":3,"result":{"stopReason":"end_turn"}}'
        read -r _"#;
    let runs_in = RunsIn::Local { user: None };
    let site = local_site(folder.path(), "thread", Some(folder.path()), only_path());
    site.open().await.unwrap();
    let agent = AgentConfig {
        name: "main".into(),
        kind: AgentKind::Acp,
        command: ["sh", "-c", script].map(String::from).into(),
        permissions: Permissions::Ask,
        network: false,
        env: Default::default(),
        pass_env: Vec::new(),
        runs_in,
    };
    let launch = Launch {
        site,
        session: None,
        prompts_in_doubt: Vec::new(),
        model: None,
        settings: Default::default(),
        own_clone: false,
    };
    let mut driver = HarnessDriver::new(&*harness::for_agent(&agent), launch);
    driver.ready().await;
    driver
}

fn warnings(agent: &HarnessDriver) -> Vec<&str> {
    agent
        .seen
        .iter()
        .filter_map(|event| if let Event::Warning(text) = event { Some(text.as_str()) } else { None })
        .collect()
}

#[tokio::test]
async fn images_reach_the_agent_whole_and_the_rest_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let contents = [1_000_001, 2].map(|size| Vec::from_iter((0..size).map(|_| random.u8(..))));
    fs::write(folder.path().join("it's large.png"), &contents[0]).unwrap();
    fs::write(folder.path().join("tiny.png"), &contents[1]).unwrap();
    fs::File::create(folder.path().join("huge.png")).unwrap().set_len(24 << 20).unwrap();
    let image = |name| Image { path: folder.path().join(name), media_type: "image/png".into() };
    let mut agent = shell_agent(&folder).await;

    agent.prompt_with("Look.", ["it's large.png", "gone.png", "huge.png", "tiny.png"].map(image).into());
    agent.run_end().await;

    let sent: Value = fs::read_to_string(folder.path().join("prompt.json")).unwrap().parse().unwrap();
    let (text, images) = sent["params"]["prompt"].as_array().unwrap().split_first().unwrap();
    let decode = |image: &Value| BASE64_STANDARD.decode(image["data"].as_str().unwrap()).unwrap();
    assert!(images.iter().map(decode).eq(contents));
    assert!(["gone.png", "huge.png"].iter().all(|name| text["text"].as_str().unwrap().contains(name)), "{text}");
    let told = [
        "The agent got only the path of the image gone.png: the file is gone or can't be read",
        "The agent got only the path of the image huge.png: a model takes at most 24 MiB of images in one message",
    ];
    assert_eq!(warnings(&agent), told);
}

#[tokio::test]
async fn an_image_in_a_message_is_a_file_before_the_run_ends() {
    let folder = tempfile::tempdir().unwrap();
    let update = |data: &str| {
        let content = serde_json::json!({"type": "image", "mimeType": "image/jpeg", "data": data});
        let update = serde_json::json!({"sessionUpdate": "agent_message_chunk", "content": content});
        format!("{}\n", serde_json::json!({"method": "session/update", "params": {"update": update}}))
    };
    fs::write(folder.path().join("updates.jsonl"), update(&BASE64_STANDARD.encode("pixels")) + &update("?")).unwrap();
    let mut agent = shell_agent(&folder).await;

    assert_eq!(agent.turn("Draw.").await, RunEnd::Silent);

    let picture = agent.seen.iter().find_map(|event| if let Event::Picture(path) = event { Some(path) } else { None });
    assert!(picture.unwrap().ends_with("image-1.jpg"));
    assert_eq!(fs::read(picture.unwrap()).unwrap(), b"pixels");
    assert_eq!(warnings(&agent), ["An image from the agent can't be shown: its data is not valid base64."]);
}
