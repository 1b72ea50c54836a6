//! The accounts, the budgets, and what admins and operators can do about other people's work.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use turnwatch::demo::slack::{Person, Role, ShownButton};

use super::tools::{LISTEN, get, json, printed, with_real_agent};
use super::{BusyTurn, goes_on, greeted};
use crate::support::agents::RealAgent;
use crate::support::bot::{Bot, button};
use crate::support::model::ModelStep;

/// The setting for a zone in which midnight is hours away.
fn far_from_midnight() -> String {
    let hour = jiff::Timestamp::now().in_tz("UTC").unwrap().hour();
    format!("usage.timezone = '{}'\n", if (6..18).contains(&hour) { "UTC" } else { "Etc/GMT-12" })
}

/// A bot with a daily budget of 1,000 tokens for each `per`, and Ben as its admin.
async fn with_budget(per: &str) -> Bot {
    let budget = format!("budgets.cap = {{ per = '{per}', period = 'day', tokens = 1000 }}");
    Bot::running_with(&format!("{}access.admins = ['U0BEN000002']\n{budget}", far_from_midnight())).await
}

async fn home_button(bot: &Bot, person: &Person, label: &str) -> ShownButton {
    person.open_home();
    bot.until(label, |slack| slack.home_buttons(&person.id).into_iter().find(|button| button.label == label)).await
}

#[tokio::test]
async fn spending_is_shown_in_slack_on_the_command_line_and_in_the_metrics() {
    let mut bot = Bot::running_with(&format!("{}{LISTEN}", far_from_midnight())).await;
    let mallory = bot.slack.add_person("U0MALLORY01", "=cmd|'calc'", Role::Member);
    let thread = bot.ana.post(&bot.channel, "@turnwatch spend 1200 and fail").thread();
    bot.says(&thread, "without an answer").await;
    bot.configure(&format!("access.users = ['{}', '{}']", bot.ana.id, mallory.id));
    bot.restart().await;
    mallory.reply(&thread, "@turnwatch spend 34 say done");
    bot.says(&thread, "done").await;

    bot.ana.reply(&thread, "@turnwatch !usage");
    let usage = bot.says(&thread, "1,234 tokens").await.text();
    assert!(usage.contains("1,200 tokens today") && !usage.contains('$'), "{usage}");
    bot.ana.open_home();
    let home = bot.until("Ana's App Home", |slack| slack.home(&bot.ana.id).map(|home| home.shown())).await;
    assert!(home.contains("*Your usage:* 1,200 tokens today"), "{home}");
    assert!(get(&bot, "/metrics").await.contains("turnwatch_tokens_total{agent=\"main\",kind=\"input\"} 34\n"));
    bot.terminate().await;

    let people = json(&bot, &["usage", "--by", "person", "--since", "today"]).await;
    let shown = |index: usize| json!([people[index]["name"], people[index]["tokens"], people[index]["usd"]]);
    assert_eq!([shown(0), shown(1)], [json!(["Ana", 1200, null]), json!(["=cmd|'calc'", 34, null])]);
    assert!(printed(&bot, &["usage", "--csv"]).await.contains("\nU0MALLORY01,'=cmd|'calc',34,34,0,0,,34\n"));
    for by in ["channel", "agent", "day"] {
        assert_eq!(json(&bot, &["usage", "--by", by]).await[0]["tokens"], 1234, "{by}");
    }
    assert_eq!(json(&bot, &["usage", "--by", "rule"]).await, json!([]));
    assert_eq!(json(&bot, &["usage", "--since", "2999-01-01"]).await, json!([]));
    bot.finish().await;
}

#[tokio::test]
async fn a_budget_warns_stops_and_refuses_until_an_admin_lifts_it() {
    let mut bot = with_budget("person").await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch spend 850 say first").thread();
    bot.says(&thread, "Ana's daily budget `cap` is 85% used").await;
    bot.says(&thread, "first").await;
    bot.restart().await;
    bot.ana.reply(&thread, &format!("spend 50 spend 100 {}", bot.gate()));
    bot.says(&thread, "Stopped by a budget").await;

    bot.ana.reply(&thread, "say third");
    let refusal = bot.says(&thread, "This has not run").await;
    assert!(refusal.text().contains("It renews on") && bot.prompts().len() == 2, "{refusal:?}");
    let lift = home_button(&bot, &bot.ben, "Lift until it renews").await;
    bot.until_acknowledged(&bot.ana.click(&lift)).await;
    bot.ana.reply(&thread, "say fourth");
    bot.says(&thread, "This has not run").await;

    bot.until_acknowledged(&bot.ben.click(&lift)).await;
    bot.restart().await;
    bot.ana.click(&button(&refusal, "Retry"));
    bot.says(&thread, "third").await;
    bot.finish().await;
}

#[tokio::test]
async fn turns_in_flight_count_together_and_each_is_stopped() {
    let bot = with_budget("all").await;
    let first = bot.ana.post(&bot.channel, &format!("@turnwatch spend 500 {}", bot.gate())).thread();
    let second = bot.ben.post(&bot.channel, &format!("@turnwatch spend 500 {}", bot.gate())).thread();
    for thread in [first, second] {
        bot.says(&thread, "The shared daily budget `cap` is spent: 1,000 of 1,000 tokens.").await;
    }
    assert_eq!(bot.cancels(), 2);
    bot.finish().await;
}

#[tokio::test]
async fn an_admin_stops_anyones_thread_from_the_app_home_though_they_are_no_user() {
    let bot = Bot::running_with("access.admins = ['U0EVE000003']").await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.ben.open_home();
    let of_ben = bot.until("Ben's App Home", |slack| slack.home(&bot.ben.id).map(|home| home.shown())).await;
    assert!(of_ben.contains("You have no running threads") && !of_ben.contains("Everyone"), "{of_ben}");
    bot.eve.click(&home_button(&bot, &bot.eve, "Stop").await);
    bot.says(&busy.thread, "Stopped by Eve").await;
    bot.finish().await;
}

#[tokio::test]
async fn an_operator_finds_threads_by_name_and_stops_one_or_all() {
    let mut bot = Bot::running().await;
    let idle = greeted(&bot).await;
    let (of_ana, of_ben) = (BusyTurn::start(&bot, &bot.ana).await, BusyTurn::start(&bot, &bot.ben).await);
    let socket = bot.path("state/control.sock");
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let status = json(&bot, &["status"]).await;
    let row = status["threads"].as_array().unwrap().iter().find(|row| row["names"] == json!(["Ben"])).unwrap();
    assert_eq!(
        printed(&bot, &["stop", row["link"].as_str().unwrap()]).await,
        "Stopping 1 thread. The receipt is in Slack.\n"
    );
    bot.says(&of_ben.thread, "Stopped by an operator").await;
    assert_eq!(printed(&bot, &["stop", &idle.to_string()]).await, "Nothing was running.\n");
    assert!(!bot.cli(&["stop", "C0BUILDS001-1.000001"]).await.status.success());
    assert_eq!(bot.cancels(), 1);
    printed(&bot, &["stop", "--all"]).await;
    bot.says(&of_ana.thread, "Stopped by an operator").await;
    goes_on(&bot, &of_ana.thread).await;

    bot.terminate().await;
    assert!(!socket.exists() && !bot.cli(&["stop", "--all"]).await.status.success());
    let listed = json(&bot, &["log", "--person", "@ben", "--channel", bot.channel.as_str(), "--since", "1h"]).await;
    assert_eq!((&listed[0]["thread"], &listed[1]), (&json!(of_ben.thread.to_string()), &json!(null)));
    assert_eq!(json(&bot, &["log", "--until", "2020-01-01"]).await, json!([]));
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_real_agent_that_goes_on_and_on_is_stopped_by_its_turns_budget() {
    for real_agent in [RealAgent::Codex, RealAgent::Claude] {
        let (mut bot, model) = with_real_agent(real_agent).await;
        // The scripted model reports 100 tokens of input and 20 of output for each request.
        bot.configure("budgets.cap = { per = 'run', tokens = 150 }");
        bot.start().await;
        let script =
            model.script([ModelStep::run("echo one"), ModelStep::run("echo two"), ModelStep::run("sleep 600")]);
        let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
        if real_agent == RealAgent::Codex {
            bot.says(&thread, "80% used").await;
        }
        bot.says(&thread, "Stopped by a budget").await;
        let spent = json(&bot, &["usage", "--by", "model"]).await;
        assert!(spent[0]["model"].is_string() && spent[0]["tokens"].as_u64() >= Some(200), "{spent}");
        bot.finish().await;
    }
}
