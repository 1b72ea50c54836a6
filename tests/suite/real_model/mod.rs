//! The bot and the real agents, with a real model behind them. `scripts/model-test` runs these.
//!
//! The model is too small to call a tool, so each agent's tools and long instructions are turned off.

mod gguf;
mod server;

use std::fs;

use regex::Regex;
use serde_json::json;
use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::Options;

use self::server::{ANSWER_TOKENS, CONTEXT, ModelServer};
use crate::support::agents::{RealAgent, RealAgentSetup};
use crate::support::bot::{Bot, button};

const INSTRUCTIONS: &str = "You are a helpful assistant.";
const LONG_TASK: &str = "Write a long story about a dragon who learns to cook.";

#[tokio::test]
#[ignore = "needs the model, which scripts/model-test fetches"]
async fn codex() {
    answers_stops_and_fails_aloud(RealAgent::Codex).await;
}

#[tokio::test]
#[ignore = "needs the model, which scripts/model-test fetches"]
async fn claude() {
    answers_stops_and_fails_aloud(RealAgent::Claude).await;
}

#[tokio::test]
#[ignore = "needs the model, which scripts/model-test fetches"]
async fn opencode() {
    answers_stops_and_fails_aloud(RealAgent::Opencode).await;
}

async fn answers_stops_and_fails_aloud(real_agent: RealAgent) {
    let mut server = ModelServer::running().await;
    let mut bot = Bot::new(Options::default()).await;
    bot.configure(&set_up(real_agent, &bot, &server.url()).toml());
    bot.start().await;

    let thread = bot.ana.post(&bot.channel, "@turnwatch What is the capital of France?").thread();
    let first = answered(&bot, &thread).await;
    bot.ana.reply(&thread, "And of Italy?");
    assert!(answered(&bot, &thread).await > first, "the follow-up did not have the first turn before it");

    bot.ana.reply(&thread, LONG_TASK);
    server.until_generating().await;
    bot.ana.reply(&thread, "stop");
    bot.says(&thread, "Stopped by Ana").await;
    server.until_idle().await;
    assert!(server.tokens_written().await < ANSWER_TOKENS, "the model wrote on after the Stop");

    bot.ana.reply(&thread, LONG_TASK);
    server.until_generating().await;
    server.kill().await;
    // opencode says nothing, and tries again by itself. The others have their retries turned off.
    let failure =
        if real_agent == RealAgent::Opencode { None } else { Some(bot.says(&thread, "without an answer").await) };
    server.start().await;
    if let Some(failure) = failure {
        bot.ana.click(&button(&failure, "Retry"));
    }
    answered(&bot, &thread).await;

    bot.ana.reply(&thread, &"1 2 ".repeat(CONTEXT));
    let overflow = bot.says(&thread, "without an answer").await;
    assert!(overflow.buttons().iter().any(|button| button.label == "New session"), "{}", bot.report());
    bot.ana.reply(&thread, "!new");
    bot.says(&thread, "session").await;
    bot.ana.reply(&thread, "What is the capital of France?");
    answered(&bot, &thread).await;
    // A turn that is cut off may have posted what it had written, which no test can foresee.
    println!("{}", bot.report());
    bot.terminate().await;
    bot.abandon();
}

/// Waits for the next answer, and gives the tokens in its footer. So small a model can't be relied on for its words.
async fn answered(bot: &Bot, thread: &ThreadId) -> u64 {
    let text = bot.says(thread, " tokens").await.text();
    let answer = Regex::new(r"(?s)\w.*\n.* · ([\d,]+) tokens").unwrap();
    let found = answer.captures(&text).unwrap_or_else(|| panic!("that is no answer\n{}", bot.report()));
    found[1].replace(',', "").parse().unwrap()
}

fn set_up(real_agent: RealAgent, bot: &Bot, url: &str) -> RealAgentSetup {
    let mut setup = RealAgentSetup::new(real_agent, &bot.path("home"), &bot.workdir(), url);
    match real_agent {
        RealAgent::Codex => {
            fs::write(bot.path("instructions.md"), INSTRUCTIONS).unwrap();
            let settings = format!(
                "model_instructions_file = {:?}\ninclude_permissions_instructions = false\n\
                 include_environment_context = false\nskills.include_instructions = false\nweb_search = 'disabled'\n\
                 features = {{ plugins = false, apps = false, multi_agent = false, goals = false }}",
                bot.path("instructions.md")
            );
            setup.edit(".codex/config.toml", "features.plugins = false", &settings);
        }
        RealAgent::Claude => {
            setup.agent.command.extend(["--bare", "--system-prompt", INSTRUCTIONS, "--tools="].map(String::from));
            setup.set("ANTHROPIC_MODEL", "small");
            setup.set("CLAUDE_CODE_ATTRIBUTION_HEADER", "0");
            setup.set("CLAUDE_CODE_MAX_OUTPUT_TOKENS", &ANSWER_TOKENS.to_string());
        }
        _ => {
            let model = json!({"limit": {"context": CONTEXT, "output": ANSWER_TOKENS}});
            let options = json!({"baseURL": format!("{url}/v1")});
            let config = json!({
                "autoupdate": false, "share": "disabled", "snapshot": false, "permission": {"*": "deny"},
                "model": "local/small", "enabled_providers": ["local"],
                "provider": {"local": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"small": model}}},
                "agent": {"build": {"prompt": INSTRUCTIONS}, "title": {"disable": true}},
            });
            fs::write(setup.home.join(".config/opencode/opencode.json"), config.to_string()).unwrap();
            setup.set("OPENCODE_PERMISSION", "{}");
        }
    }
    setup
}
