//! Real agents behind the real binary, with the scripted model.

use std::fs;
use std::path::Path;

use base64::Engine;
use rustix::process::Signal;
use serde_json::json;
use turnwatch::demo::slack::{MessageDraft, Role, SharedFile};

use super::tools::{shell, use_repository, with_real_agent};
use crate::support::agents::RealAgent;
use crate::support::bot::{Bot, button};
use crate::support::model::{ModelStep, ScriptedModel};
use crate::support::processes;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";

async fn running(real_agent: RealAgent) -> (Bot, ScriptedModel) {
    let (mut bot, model) = with_real_agent(real_agent).await;
    bot.start().await;
    (bot, model)
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn from_an_alert_to_a_pushed_branch() {
    let (mut bot, model) = with_real_agent(RealAgent::Codex).await;
    use_repository(&mut bot);
    bot.start().await;
    let script = model.script([
        ModelStep::run("sed -i s/1/30/ app.conf && git commit -qam 'Raise the timeout'"),
        ModelStep::RunWithApproval("git push origin HEAD".into()),
        ModelStep::answer("## Cause\n\nThe timeout was **one second**. The fix is pushed."),
    ]);

    let pager = bot.slack.add_person("U0PAGER0001", "Pager", Role::Bot);
    let attachments = vec![json!({"title": "Checkout times out"})];
    let thread = pager.send(&bot.channel, MessageDraft { attachments, ..MessageDraft::default() }).thread();
    let files =
        vec![SharedFile::new("graph.png", "image/png", base64::prelude::BASE64_STANDARD.decode(PIXEL).unwrap())];
    let text = format!("@turnwatch find the cause and fix it {}", script.prompt());
    bot.ana.send(&bot.channel, MessageDraft { text, root: Some(thread.root), files, ..MessageDraft::default() });
    let card = bot.says(&thread, "git push origin HEAD").await;
    let first = script.asked().await;
    assert!(first.images == 1 && first.mentions("Checkout times out"), "{:#?}", first.prompts);
    assert_eq!(shell(&bot.path("app.git"), "git branch"), "* main\n");

    let hint = bot.ben.reply(&thread, "@turnwatch it began with the last deploy");
    bot.until_eyes(&hint.id, true).await;
    bot.tells(&bot.ben, "Typed words don't answer a card").await;
    bot.ana.click(&button(&card, "Allow"));
    let answer = bot.says(&thread, "## Cause").await;
    assert!(answer.content.blocks[0]["type"] == "markdown" && answer.text().contains(" tokens"), "{answer:?}");
    assert!(script.requests().last().unwrap().mentions("From Ben: it began with the last deploy"));
    let pushed = shell(&bot.path("app.git"), &format!("git show main:app.conf turnwatch/{thread}:app.conf"));
    assert_eq!(pushed, "timeout = 1\ntimeout = 30\n");

    bot.ana.reply(&thread, "!diff");
    assert!(!bot.says(&thread, "-timeout = 1\n+timeout = 30").await.text().contains("graph.png"));
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_goal_is_paused_by_a_stop_and_resumed_to_its_end() {
    let (bot, model) = running(RealAgent::Codex).await;
    let complete = ModelStep::Tool("update_goal".into(), json!({"status": "complete"}));
    let script =
        model.script([ModelStep::answer("Half way."), ModelStep::Pause, complete, ModelStep::answer("All the way.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch !goal {}", script.prompt())).thread();
    bot.says(&thread, "Goal active").await;
    bot.says(&thread, "Half way.").await;
    bot.ben.click(&button(&bot.placeholder(&thread).await, "Stop"));
    bot.says(&thread, "Goal paused.").await;
    bot.ana.reply(&thread, "!goal");
    bot.says(&thread, "of 2,000,000 tokens").await;

    script.release();
    bot.ana.reply(&thread, "!goal resume");
    for words in ["Goal active", "Goal complete", "All the way."] {
        bot.says(&thread, words).await;
    }
    bot.ana.reply(&thread, "!goal clear");
    bot.says(&thread, "has no goal").await;
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_rows_stop_ends_that_task_alone() {
    let (bot, model) = running(RealAgent::Codex).await;
    let [first, second] = ["sleep 280", "sleep 290"];
    let script = model.script([
        ModelStep::Background(first.into()),
        ModelStep::Background(second.into()),
        ModelStep::answer("Both run."),
    ]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
    bot.says(&thread, "Both run.").await;
    let list = bot.says(&thread, second).await;
    let row = list.text().lines().skip(1).position(|line| line.contains(first)).unwrap();
    bot.ben.click(&list.buttons()[row]);
    bot.says(&thread, "Stopped by Ben: command").await;
    processes::until_gone(&bot.workdir(), first).await;
    assert_eq!(processes::running(&bot.workdir(), second).len(), 1);
    bot.until_message(&list.id, "the row to go", |list| !list.text().contains(first)).await;

    bot.until_acknowledged(&bot.ben.click(&list.buttons()[row])).await;
    bot.ana.reply(&thread, "stop");
    bot.says(&thread, "1 command ended").await;
    assert_eq!(processes::running(&bot.workdir(), second), []);
    bot.until_message(&list.id, "the list to empty", |list| list.buttons().is_empty()).await;
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn drain_waits_for_background_work_and_a_restart_says_that_it_cut_it_off() {
    let (mut bot, model) = running(RealAgent::Codex).await;
    let script = model.script([ModelStep::Background("sleep 270".into()), ModelStep::answer("It runs.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
    bot.says(&thread, "It runs.").await;
    let drain = bot.cli(&["drain", "--timeout", "1s"]).await;
    assert!(String::from_utf8_lossy(&drain.stderr).contains("background tasks: 1"), "{drain:?}");
    bot.says(&thread, "Still running").await;

    bot.restart().await;
    let notice = bot.says(&thread, "interrupted by a restart").await;
    assert!(notice.text().contains("sleep 270") && notice.buttons()[0].label == "Continue", "{notice:?}");
    assert!(bot.cli(&["drain"]).await.status.success());
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_message_is_steered_into_a_running_turn_during_a_drain() {
    let (bot, model) = running(RealAgent::Codex).await;
    let script = model.script([ModelStep::Pause, ModelStep::run("echo"), ModelStep::answer("Both done.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
    script.asked().await;
    bot.placeholder(&thread).await;
    assert!(!bot.cli(&["drain", "--timeout", "1s"]).await.status.success());
    let more = bot.ana.reply(&thread, "and the docs too");
    bot.until_eyes(&more.id, true).await;
    script.release();
    bot.says(&thread, "Both done.").await;
    assert!(script.requests().last().unwrap().mentions("and the docs too"));
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_question_takes_a_button_or_a_typed_reply_and_the_model_can_be_changed() {
    let (bot, model) = running(RealAgent::Claude).await;
    let question = |text: &str| ModelStep::Question(text.into(), vec!["Red".into(), "Blue".into()]);
    let script = model.script([question("Which roof?"), question("Which door?"), ModelStep::answer("Painted.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
    bot.ben.click(&button(&bot.says(&thread, "Which roof?").await, "Blue"));
    bot.says(&thread, "Which door?").await;
    bot.ana.reply(&thread, "Teal, please");
    bot.says(&thread, "Painted.").await;
    let results = script.requests().pop().unwrap().results;
    assert!(results[0].contains("Blue") && results[1].contains("Teal, please"), "{results:#?}");

    bot.ana.reply(&thread, "!model hiaku");
    assert!(bot.says(&thread, "lists no model `hiaku`").await.text().contains("haiku"));
    bot.ana.reply(&thread, "!model haiku");
    bot.says(&thread, "The model is `haiku`").await;
    let next = model.answer("Changed.");
    bot.ana.reply(&thread, &next.prompt());
    bot.says(&thread, "Changed.").await;
    assert!(next.asked().await.model.contains("haiku"));
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_turn_that_finished_unheard_before_a_crash_is_answered_from_the_agents_history() {
    for (real_agent, sign_of_the_end) in [(RealAgent::Codex, "task_complete"), (RealAgent::Claude, "Done unheard.")] {
        let (mut bot, model) = running(real_agent).await;
        let script = model.script([ModelStep::Pause, ModelStep::answer("Done unheard.")]);
        let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
        script.asked().await;
        bot.placeholder(&thread).await;
        bot.signal(Signal::STOP);
        script.release();
        bot.poll("the agent's history", || history_holds(&bot.path("home"), sign_of_the_end).then_some(())).await;
        bot.kill().await;
        bot.start().await;
        assert!(bot.says(&thread, "Done unheard.").await.text().contains("while the bot was down"));
        assert_eq!(script.requests().len(), 1);
        bot.finish().await;
    }
}

fn history_holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| history_holds(&entry.path(), text)),
        Err(_) => {
            path.extension().is_some_and(|it| it == "jsonl")
                && fs::read_to_string(path).is_ok_and(|it| it.contains(text))
        }
    }
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn what_a_thread_has_allowed_outlasts_a_restart_and_asks_no_more() {
    for real_agent in [RealAgent::Claude, RealAgent::ClaudeTui, RealAgent::Codex] {
        let (mut bot, model) = with_real_agent(real_agent).await;
        bot.configure("agents.main.permissions = 'ask'");
        bot.start().await;
        let file = bot.workdir().join("made.txt");
        let write = |text: &str| {
            model.script([ModelStep::Write(file.clone(), text.into()), ModelStep::answer("Made.")]).prompt()
        };
        let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", write("one\n"))).thread();
        bot.ana.click(&button(&bot.says(&thread, "+one").await, "Allow for this thread"));
        bot.says(&thread, "Made.").await;
        fs::remove_file(&file).unwrap();

        bot.restart().await;
        bot.ana.reply(&thread, &write("two\n"));

        bot.says(&thread, "Made.").await;
        assert_eq!(fs::read_to_string(&file).unwrap(), "two\n");
        bot.finish().await;
    }
}
