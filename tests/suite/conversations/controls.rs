//! Following and steering the agent: its checklist and log, plans, wider grants, and the way to its terminal.

use std::fs;

use serde_json::json;

use super::greeted;
use super::tools::{json, printed, use_repository, with_real_agent};
use crate::support::agents::RealAgent;
use crate::support::bot::{Bot, button};
use crate::support::model::ModelStep;
use crate::support::processes;

#[tokio::test]
async fn the_placeholder_shows_the_checklist() {
    let bot = Bot::running().await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch a long job").thread();
    let placeholder = bot.shows(&thread, "of 4 done").await;
    assert!(placeholder.text().contains("○ Run the test suite"), "{placeholder:?}");
    bot.ana.click(&button(&placeholder, "Stop"));
    bot.says(&thread, "Stopped by Ana").await;
    bot.finish().await;
}

#[tokio::test]
async fn what_the_agent_cannot_do_is_not_in_the_help_and_is_refused() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    bot.ana.reply(&thread, "!help");
    assert!(!bot.says(&thread, "!handoff").await.text().contains("!plan"));
    bot.ana.reply(&thread, "!plan say written");
    bot.tells(&bot.ana, "can't be kept from writing").await;
    bot.finish().await;
}

#[tokio::test]
async fn words_under_a_card_get_buttons_and_an_approver_can_allow_the_turn() {
    let bot = Bot::running_with("agents.main.permissions = 'ask'\naccess.approvers = ['U0BEN000002']").await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch get approval").thread();
    let card = bot.says(&thread, "git push").await;
    assert!(card.content.text.starts_with(&format!("<@{}>", bot.ben.id)), "{card:?}");
    bot.ana.reply(&thread, "!allow turn");
    bot.tells(&bot.ana, "An approver has to").await;

    bot.ben.reply(&thread, "no, first get approval");
    bot.ben.click(&button(&bot.tells(&bot.ben, "don't answer a card").await, "Deny and send my message"));
    bot.says(&thread, "did not push").await;
    bot.says(&thread, "git push").await;
    bot.ben.reply(&thread, "!allow turn");
    bot.says(&thread, "Ben has allowed whatever").await;
    bot.says(&thread, "would push").await;
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_prefix_is_allowed_once_and_the_answered_cards_fold() {
    let (mut bot, model) = with_real_agent(RealAgent::Claude).await;
    bot.configure("agents.main.permissions = 'ask'");
    bot.start().await;
    let commands = ["touch a", "touch b", "touch c && touch d"];
    let script = model.script(commands.map(ModelStep::run).into_iter().chain([ModelStep::answer("Touched.")]));
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
    let first = bot.says(&thread, "touch a").await;
    bot.ana.click(&button(&first, "Allow any “touch …” here"));
    let second = bot.says(&thread, "touch c && touch d").await;
    bot.ben.click(&button(&second, "Deny"));
    assert!(bot.says(&thread, "Touched.").await.text().contains("2 commands"));
    bot.until_message(&first.id, "both answers", |it| it.text().contains("by Ana") && it.text().contains("by Ben"))
        .await;
    bot.until_message(&second.id, "the second card to go", |it| it.deleted).await;
    assert!(bot.workdir().join("b").exists() && !bot.workdir().join("c").exists());
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_plan_is_revised_and_allowed_and_its_work_is_accounted_for() {
    const SECRET: &str = "hunter2-hunter2";
    let (mut bot, model) = with_real_agent(RealAgent::Codex).await;
    bot.configure(&format!("redact.values = ['{SECRET}']"));
    bot.start().await;
    let plan = |text: &str| ModelStep::Answer(format!("<proposed_plan>\n{text}\n</proposed_plan>"));
    let first = model.script([plan("1. Drop it")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch !plan {}", first.prompt())).thread();
    assert_eq!(bot.says(&thread, "1. Drop it").await.content.blocks[0]["type"], "markdown");
    let old = bot.says(&thread, "the plan above").await;

    let second = model.script([
        plan("1. Back it up"),
        ModelStep::Run(format!("echo {SECRET}; exit 3")),
        ModelStep::Write(bot.workdir().join("backup.txt"), "rows\n".into()),
        ModelStep::answer("Backed up."),
    ]);
    bot.ana.reply(&thread, &second.prompt());
    bot.says(&thread, "1. Back it up").await;
    bot.until_message(&old.id, "the old plan to close", |card| card.buttons().is_empty()).await;
    bot.ben.click(&button(&bot.says(&thread, "the plan above").await, "Allow"));
    assert!(bot.says(&thread, "Backed up.").await.text().contains("1 command · 1 file edited"));

    bot.ana.reply(&thread, "!log");
    bot.says(&thread, "exit 3   echo [redacted]; exit 3\nedited   backup.txt").await;
    assert!(printed(&bot, &["log", &thread.to_string()]).await.contains("edited   \"backup.txt\""));
    let log = json(&bot, &["log", &thread.to_string()]).await;
    let steps = log["entries"].as_array().unwrap().iter().find_map(|entry| entry.get("steps")).unwrap();
    let command = json!({"kind": "command", "title": "echo [redacted]; exit 3", "outcome": "failed", "exit_code": 3});
    assert_eq!(steps[0], command);
    let database = rusqlite::Connection::open(bot.path("state/turnwatch.db")).unwrap();
    assert!(!database.prepare("SELECT 1 FROM steps WHERE instr(step, ?)").unwrap().exists([SECRET]).unwrap());
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_reply_under_claudes_plan_reaches_it_while_it_still_plans() {
    let (mut bot, model) = with_real_agent(RealAgent::Claude).await;
    bot.start().await;
    let plan = |text: &str| [ModelStep::WritePlan(text.into()), ModelStep::Tool("ExitPlanMode".into(), json!({}))];
    let write = ModelStep::Write(bot.workdir().join("early.txt"), "rows\n".into());
    let end = ModelStep::answer("Left alone.");
    let script = model.script([&plan("1. Drop it")[..], &[write], &plan("1. Back it up"), &[end]].concat());
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch !plan {}", script.prompt())).thread();
    bot.says(&thread, "1. Drop it").await;
    let old = bot.says(&thread, "the plan above").await;
    bot.ana.reply(&thread, "yes, but back it up first");
    bot.says(&thread, "1. Back it up").await;
    assert!(script.requests()[2].mentions("back it up first"));
    bot.until_message(&old.id, "the old plan to close", |card| card.text().contains("Ana has asked for changes")).await;
    bot.ana.click(&button(&bot.says(&thread, "the plan above").await, "Deny"));
    bot.tells(&bot.ana, "`!plan off`").await;
    bot.says(&thread, "Left alone.").await;
    assert!(!bot.workdir().join("early.txt").exists());
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn the_agents_own_controls_work_and_a_handoff_frees_the_session() {
    let (mut bot, model) = with_real_agent(RealAgent::Claude).await;
    use_repository(&mut bot);
    bot.start().await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch !skills").thread();
    bot.says(&thread, "security-review").await;
    bot.ana.reply(&thread, "!effort low");
    bot.says(&thread, "The effort is `low`").await;
    let script = model.answer("That is text.");
    bot.ana.reply(&thread, &format!("/compact {}", script.prompt()));
    bot.says(&thread, "That is text.").await;
    bot.tells(&bot.ana, "write `!compact`").await;
    assert_eq!(script.asked().await.effort.as_deref(), Some("low"));
    bot.ana.reply(&thread, "!compact");
    bot.says(&thread, "The session is compacted.").await;

    bot.ben.reply(&thread, "@turnwatch !handoff");
    let handoff = bot.tells(&bot.ben, "claude --resume").await.text();
    assert!(handoff.contains(&format!("turnwatch/{thread}")) && handoff.contains("CLAUDE_CONFIG_DIR="), "{handoff}");
    assert_eq!(processes::working_in(&bot.path("workspaces")), []);
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_repositorys_own_settings_apply_in_full_only_with_trust_repo() {
    for real_agent in [RealAgent::Claude, RealAgent::Codex] {
        let (mut bot, model) = with_real_agent(real_agent).await;
        let write = |file: &str, text: &str| {
            fs::create_dir_all(bot.workdir().join(file).parent().unwrap()).unwrap();
            fs::write(bot.workdir().join(file), text).unwrap();
        };
        write(".claude/settings.json", r#"{"permissions": {"allow": ["Bash(touch:*)"]}}"#);
        write(".codex/config.toml", "[mcp_servers.broken]\ncommand = '/nonexistent'\nrequired = false");
        use_repository(&mut bot);
        bot.configure("agents.main.permissions = 'ask'\nchannels.C0TRUSTED01.trust_repo = true");
        bot.start().await;
        for (channel, is_trusted) in [(bot.channel.clone(), false), ("C0TRUSTED01".into(), true)] {
            let script = model.script([ModelStep::run("touch a"), ModelStep::answer("Over.")]);
            let thread = bot.ana.post(&channel, &format!("@turnwatch {}", script.prompt())).thread();
            match (real_agent, is_trusted) {
                (RealAgent::Claude, false) => _ = bot.ana.click(&button(&bot.says(&thread, "touch a").await, "Deny")),
                (RealAgent::Codex, true) => _ = bot.says(&thread, "The MCP server broken failed to start").await,
                _ => {}
            }
            bot.says(&thread, "Over.").await;
        }
        bot.finish().await;
    }
}
