//! The link as each released version speaks it. A later bot has to pass every recording in `fixtures/link`.
//!
//! A recording has the bytes of each direction of one connection, with every kind of frame, report and instruction.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::address_of;
use crate::conversation::agent::*;
use crate::conversation::repo::PullRequestText;
use crate::conversation::{InstructionNumber, LinkPosition, ReportNumber, StopId};
use crate::host::handshake::{Greeting, LinkEnd};
use crate::host::spec::HostSpec;
use crate::host::wire::{BotFrame, HostExit, HostFrame, HostReport, VERSION};
use crate::host::{Channel, HostChannel};
use crate::process::Connection;
use crate::workspace::{FolderDiff, Unsaved};

const SITE: &str = "C0BUILDS001-1800000000.000100";

fn recording(version: u32, side: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/link/{version}-{side}.txt"))
}

fn greeting(nonce: &str) -> Greeting {
    Greeting { version: VERSION, nonce: nonce.into() }
}

fn bot_frames() -> Vec<BotFrame> {
    let image = Image { path: "/work/graph.png".into(), media_type: "image/png".into() };
    let text = "Mend it.\n✓";
    let prompt = |mode| {
        Instruction::Prompt(Prompt { id: "prompt".into(), text: text.into(), images: vec![image.clone()], mode })
    };
    let skill = AgentCommand::Skill { name: "review".into(), arguments: "main".into() };
    let mut instructions = vec![
        prompt(PromptMode::default()),
        prompt(PromptMode { command: Some(AgentCommand::Compact), is_planning: false }),
        prompt(PromptMode { command: Some(skill), is_planning: true }),
        Instruction::ListCatalog,
        Instruction::ToolResult("call".into(), Ok("The note is posted.".into())),
        Instruction::ToolResult("call".into(), Err("Nothing was read.".into())),
        Instruction::Stop(StopOrder { id: StopId(4), scope: StopScope::Run { spare: vec!["server".into()] } }),
        Instruction::Stop(StopOrder { id: StopId(5), scope: StopScope::Tasks(vec!["server".into()]) }),
        Instruction::ShowScreen,
    ];
    let set = GoalCommand::Set { objective: "Tidy up.".into(), token_budget: Some(1000) };
    instructions.extend(
        [set, GoalCommand::Read, GoalCommand::Pause, GoalCommand::Resume, GoalCommand::Clear].map(Instruction::Goal),
    );
    let replies =
        [Reply::Allow, Reply::AllowForThread, Reply::Deny, Reply::Answers(vec!["Blue".into()]), Reply::Option(1)];
    instructions.extend(replies.map(|reply| Instruction::Reply("ask".into(), reply)));

    let numbered = |(instruction, number)| BotFrame::Instruct {
        number: InstructionNumber(number),
        instruction: Box::new(instruction),
    };
    let mut frames = vec![BotFrame::Attach { seen: ReportNumber(0) }];
    frames.extend(instructions.into_iter().zip(1..).map(numbered));
    frames.extend([BotFrame::Ping, BotFrame::Acknowledge(ReportNumber(3)), BotFrame::End]);
    frames
}

fn events() -> Vec<Event> {
    let passage = || Passage { text: "So far.".into(), finished: true };
    let questions = || vec![Question { text: "Which?".into(), options: vec!["Blue".into()] }];
    let goal = |status| Some(Goal { objective: "Tidy up.".into(), status, tokens_used: 5, token_budget: None });
    let tokens = Tokens { input: 12, output: 3, cached: 4 };
    let usage = |cost| Event::Usage(UsageReport { model: Some("small".into()), tokens, cost, is_incomplete: false });
    let task = |kind| Task { id: "server".into(), kind, title: "npm start".into() };
    let fates = [PromptFate::NeverReceived, PromptFate::Ran("run".into(), RunEnd::Silent)];
    let mut events = vec![
        Event::Stage("resuming the session".into()),
        Event::Session("session".into()),
        Event::PassagesFromHistory(vec![passage()]),
        Event::Ready { fates: fates.map(|fate| ("prompt".into(), fate)).into() },
        Event::RunStarted("run".into()),
        Event::Received("prompt".into()),
        Event::Dropped("prompt".into()),
        Event::Refused("prompt".into(), "It is too long.".into()),
        Event::Progress,
        Event::Step("cargo test".into()),
        Event::Retrying("overloaded".into()),
        Event::InterimMessage("Half way.".into()),
        Event::Passage(passage()),
        Event::Picture("/work/plot.png".into()),
        Event::AskedWithoutBlocking(questions()),
        Event::AskClosed("ask".into()),
        usage(ReportedCost::Unknown),
        usage(ReportedCost::Pending),
        usage(ReportedCost::Amount(34)),
        usage(ReportedCost::SessionTotal(56)),
        Event::Idle(RunEnd::Silent),
        Event::Busy,
        Event::GoalAnswer(Ok(goal(GoalStatus::Active))),
        Event::GoalAnswer(Err("Goals are off.".into())),
        Event::GoalChanged(None),
        Event::Tasks(vec![task(TaskKind::Command), task(TaskKind::Helper)]),
        Event::Screen("$ make".into()),
        Event::ModelDeclined("There is no such model.".into()),
        Event::Warning("A hook has failed.".into()),
    ];
    let subjects = [
        AskSubject::Command("make".into()),
        AskSubject::Diff("+line".into()),
        AskSubject::Tool { name: "fetch".into(), input: "{}".into() },
        AskSubject::Screen("Go on? (y/n)".into()),
        AskSubject::Questions(questions()),
        AskSubject::Plan("1. Mend it.".into()),
        AskSubject::Confirmation { server: "deploys".into(), message: "Go on?".into() },
    ];
    events.extend(subjects.map(|subject| {
        let helper = Some("tester".into());
        let reason = Some("It writes.".into());
        Event::Asked(Ask { helper, reason, files: vec!["/work/a".into()], ..Ask::new("ask".into(), subject) })
    }));
    events.extend([AskClass::CommandPrefix("make".into()), AskClass::Tool("fetch".into())].map(|class| {
        let options = vec![AskOption { label: "Overwrite".into(), allows: true }];
        Event::Asked(Ask { class: Some(class), options, ..Ask::new("ask".into(), AskSubject::Command("make".into())) })
    }));
    events.extend(events_of_work());
    let ends = [
        RunEnd::Answered("Done.".into()),
        RunEnd::Failed("Cut.".into()),
        RunEnd::Overflowed("Full.".into()),
        RunEnd::FailedToBegin("Signed out.".into()),
        RunEnd::Interrupted,
    ];
    events.extend(ends.map(|end| Event::RunEnded("run".into(), end)));
    let statuses = [
        GoalStatus::Paused,
        GoalStatus::Complete,
        GoalStatus::Blocked,
        GoalStatus::BudgetLimited,
        GoalStatus::UsageLimited,
    ];
    events.extend(statuses.map(|status| Event::GoalChanged(goal(status))));
    let failed = PauseOutcome::Failed("It is busy.".into());
    let pauses =
        [PauseOutcome::Paused, PauseOutcome::NoActiveGoal, PauseOutcome::Unsupported, failed, PauseOutcome::Unknown];
    events.extend(pauses.map(Event::GoalPause));
    let remains = [RemainingTasks::Nothing, RemainingTasks::StillRunning, RemainingTasks::Unknown];
    events
        .extend(remains.map(|remains| {
            Event::StopDone(StopId(4), StopReport { commands: 2, helpers: 1, remains, unlisted: true })
        }));
    events
}

fn events_of_work() -> Vec<Event> {
    let statuses = [ItemStatus::Done, ItemStatus::UnderWay, ItemStatus::Pending];
    let names = || vec!["small".to_owned()];
    let skills = vec![Skill { name: "review".into(), description: "Reviews.".into() }];
    let mut events = vec![
        Event::Checklist(statuses.map(|status| ChecklistItem { text: "Mend it".into(), status }).into()),
        Event::PlanProposed("1. Mend it.".into()),
        Event::Catalog(Catalog { models: names(), efforts: names(), skills, commands: names() }),
    ];
    let steps = [
        (StepKind::Command, StepOutcome::Exited(2)),
        (StepKind::Edit, StepOutcome::Done),
        (StepKind::Edit, StepOutcome::Denied),
        (StepKind::Tool, StepOutcome::Failed),
    ];
    events.extend(steps.map(|(kind, outcome)| Event::StepFinished(FinishedStep { kind, title: "a".into(), outcome })));
    let calls = [
        SlackToolCall::Read(ReadTarget::Thread(None)),
        SlackToolCall::Read(ReadTarget::Channel(Some("#builds".into()))),
        SlackToolCall::PostNote("Half way.".into()),
        SlackToolCall::SendFile("plot.png".into()),
        SlackToolCall::Schedule { when: "in 1 hour".into(), prompt: "Check the deploy.".into() },
        SlackToolCall::OpenPullRequest(Some(PullRequestText {
            title: "Mend it".into(),
            body: "It was broken.".into(),
        })),
    ];
    events.extend(calls.map(|call| Event::ToolCalled("call".into(), call)));
    events
}

fn host_frames() -> Vec<HostFrame> {
    let mut reports = vec![HostReport::Preparing("Fetching the repository".into()), HostReport::Launched];
    reports.extend(events().into_iter().map(HostReport::Event));
    let exits = [AgentExit::Ended, AgentExit::Failed("It exited.".into()), AgentExit::SessionLost].map(HostExit::Agent);
    let failures = [
        HostExit::SetupFailed("No space.".into()),
        HostExit::SetupTimedOut { limit: Duration::from_mins(30), step: "Fetching".into(), output: "9%".into() },
        HostExit::Panicked,
    ];
    reports.extend(exits.into_iter().chain(failures).map(HostReport::Exited));

    let received = InstructionNumber(1);
    let mut frames = vec![HostFrame::Attached { received }, HostFrame::OutOfStep, HostFrame::Pong];
    frames.push(HostFrame::Log { is_warning: true, text: "A transcript was not found.".into() });
    frames.extend(reports.into_iter().zip(1..).map(|(report, number)| {
        let position =
            if report.is_fleeting() { None } else { Some(LinkPosition { report: ReportNumber(number), received }) };
        HostFrame::Report { position, report: Box::new(report) }
    }));
    frames
}

/// The bytes that one side of this version sends.
fn record(sender: LinkEnd, own: &Greeting, frames: &[impl serde::Serialize]) -> Vec<u8> {
    let mut signer = address_of(SITE, 3).signer(sender, &greeting("of-the-host"), &greeting("of-the-bot"));
    let mut bytes = [serde_json::to_vec(own).unwrap(), b"\n".to_vec()].concat();
    frames.iter().for_each(|frame| bytes.extend(signer.seal(frame).unwrap()));
    bytes
}

#[test]
fn this_versions_host_says_what_is_recorded() {
    let of_host = record(LinkEnd::Host, &greeting("of-the-host"), &host_frames());
    if !recording(VERSION, "host").exists() && std::env::var_os("TURNWATCH_WRITE_EXPECTED").is_some() {
        fs::write(recording(VERSION, "host"), &of_host).unwrap();
        fs::write(recording(VERSION, "bot"), record(LinkEnd::Bot, &greeting("of-the-bot"), &bot_frames())).unwrap();
    }
    assert_eq!(String::from_utf8(of_host).unwrap(), fs::read_to_string(recording(VERSION, "host")).unwrap());
}

#[tokio::test]
async fn the_bot_finds_understands_and_instructs_a_host_of_version_1() {
    let address = address_of(SITE, 3);
    assert_eq!(address.socket, "turnwatch-j5JVlpsbKpGob4iHETnA");
    let (ours, mut host) = UnixStream::pair().unwrap();
    host.write_all(&fs::read(recording(1, "host")).unwrap()).await.unwrap();
    let opening = Channel::open(Connection::over(ours), &address, LinkEnd::Bot, greeting("of-the-bot"), 64);
    let mut bot: HostChannel = opening.await.unwrap();
    for frame in host_frames() {
        assert_eq!(bot.receive().await.unwrap(), frame);
    }

    let expected = fs::read_to_string(recording(1, "bot")).unwrap();
    for frame in bot_frames() {
        bot.outgoing.send(frame).await.unwrap();
    }
    let mut sent = BufReader::new(host).lines();
    for line in expected.lines() {
        assert_eq!(sent.next_line().await.unwrap().unwrap(), line);
    }
}

/// A container from before an upgrade still has the earlier binary, which serves the requests about its folder.
#[test]
fn requests_about_the_folder_and_their_replies_keep_their_form() {
    let recorded = fs::read_to_string(recording(1, "requests")).unwrap();
    let (requests, replies) = recorded.split_once("\n\n").unwrap();
    fn keeps_its_form<T: serde::Serialize + serde::de::DeserializeOwned>(json: &str) {
        assert_eq!(serde_json::to_string(&serde_json::from_str::<T>(json).unwrap()).unwrap(), json);
    }
    requests.lines().for_each(keeps_its_form::<HostSpec>);
    replies.lines().for_each(keeps_its_form::<(Vec<Result<FolderDiff, String>>, Vec<Option<Unsaved>>)>);
}
