//! Triggers and schedules.

use std::time::Duration;

use serde_json::json;
use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::{BOT_USER, ChatMessage, EventDelivery, MessageDraft, Options, Person, Role};

use super::tools::{LISTEN, get, json, with_real_agent};
use super::{goes_on, greeted};
use crate::support::agents::RealAgent;
use crate::support::bot::{Bot, button};
use crate::support::model::ModelStep;

const OF_ANA: &str = "channel = 'C0BUILDS001'\nowner = 'U0ANA000001'";
/// The times of a schedule that only a press of its button runs.
const RARELY: &str = "cron = '0 0 29 2 *'\ntimezone = 'UTC'";

/// A running bot with a trigger that has these keys too, and the app that it listens to.
async fn with_trigger(keys: &str) -> (Bot, Person) {
    let bot =
        Bot::running_with(&format!("{LISTEN}\n[triggers.alerts]\n{OF_ANA}\nfrom = ['BU0PAGER0001']\n{keys}")).await;
    let pager = bot.slack.add_person("U0PAGER0001", "Pager", Role::Bot);
    (bot, pager)
}

fn alert(bot: &Bot, app: &Person, title: &str) -> ChatMessage {
    let attachments = vec![json!({"title": title, "text": "State: FIRING"})];
    app.send(&bot.channel, MessageDraft { attachments, ..MessageDraft::default() }).clone()
}

async fn list_schedules(bot: &Bot) -> ChatMessage {
    let thread = bot.ana.post(&bot.channel, "@turnwatch !schedules").thread();
    bot.says(&thread, "This channel's schedules").await
}

/// Presses "Run now", and gives the run's thread.
async fn run_now(bot: &Bot, list: &ChatMessage) -> ThreadId {
    bot.ana.click(&button(list, "Run now"));
    bot.tells(&bot.ana, "It runs now").await;
    bot.expect("🕘", |message| message.root.is_none()).await.thread()
}

/// Waits until `/metrics` has each of these lines.
async fn until_metrics(bot: &Bot, samples: &[&str]) {
    let has_all = |metrics: String| samples.iter().all(|sample| metrics.lines().any(|line| line == *sample));
    let reached = async {
        while !has_all(get(bot, "/metrics").await) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    bot.within(&format!("/metrics to have {samples:?}"), reached).await;
}

#[tokio::test]
async fn only_a_matching_message_of_the_listed_app_fires_and_it_is_quoted() {
    let (bot, pager) = with_trigger("match = 'FIRING'\nprompt = 'Find the cause, and say looked'").await;
    let namesake = bot.slack.add_person("U0OTHER0001", "Pager", Role::Bot);
    for app in [&namesake, &bot.ana] {
        alert(&bot, app, "Forged");
    }
    pager.post(&bot.channel, "RESOLVED");
    pager.post(&"C0OTHER0001".into(), "FIRING elsewhere");
    let thread = alert(&bot, &pager, "Checkout times out").thread();
    bot.says(&thread, "looked").await;
    bot.until_acknowledged(&pager.reply(&thread, "A graph of what is FIRING")).await;
    let [prompt] = &bot.prompts()[..] else { panic!("{:?}", bot.prompts()) };
    assert!(prompt.contains("> Checkout times out") && prompt.contains("\"alerts\": Find the cause"), "{prompt}");
    bot.finish().await;
}

#[tokio::test]
async fn a_workflow_that_mentions_the_bot_fires_and_its_words_are_no_command() {
    let (bot, workflow) = with_trigger("prompt = 'say looked'").await;
    let thread = workflow.post(&bot.channel, "@turnwatch !new").thread();
    bot.says(&thread, "looked").await;
    bot.finish().await;
}

#[tokio::test]
async fn an_alert_fires_once_across_edits_redelivery_and_restarts_and_a_missed_one_is_found() {
    let (mut bot, pager) = with_trigger("match = 'FIRING'\nprompt = 'say looked'\ncooldown = '0s'").await;
    let first = pager.post(&bot.channel, "pending");
    pager.edit(&first.id, "FIRING");
    bot.says(&first.thread(), "looked").await;
    let edit = pager.edit(&first.id, "FIRING still");
    bot.until_acknowledged(&edit).await;
    bot.kill().await;
    let missed = pager.via(EventDelivery::Withheld).post(&bot.channel, "FIRING too").thread();
    bot.start().await;
    bot.until_acknowledged(&edit.deliver()).await;
    bot.says(&missed, "looked").await;
    assert_eq!(bot.prompts().len(), 2);
    bot.finish().await;
}

#[tokio::test]
async fn an_alert_from_before_its_trigger_was_added_does_not_fire_when_its_thread_is_read() {
    let mut bot = Bot::running().await;
    let pager = bot.slack.add_person("U0PAGER0001", "Pager", Role::Bot).via(EventDelivery::Withheld);
    greeted(&bot).await;
    bot.terminate().await;
    // Nothing from before the first start is read at all.
    let an_hour_back = "UPDATE marks SET at = at - 3600000 WHERE name = 'first_start'";
    let database = rusqlite::Connection::open(bot.path("state/turnwatch.db")).unwrap();
    assert_eq!(database.execute(an_hour_back, []).unwrap(), 1);
    drop(database);
    let old = pager.ago(Duration::from_mins(25)).post(&bot.channel, "Disk full").thread();
    let missed = pager.post(&bot.channel, "Site down").thread();
    bot.configure(&format!("[triggers.alerts]\n{OF_ANA}\nfrom = ['BU0PAGER0001']\nprompt = 'say looked'"));
    bot.start().await;
    bot.says(&missed, "looked").await;

    // A first mention that comes late has its thread read from some minutes before it.
    bot.ana.ago(Duration::from_mins(20)).reply(&old, "@turnwatch say asked");
    bot.says(&old, "asked").await;
    goes_on(&bot, &old).await;
    assert_eq!(bot.prompts().len(), 4);
    bot.finish().await;
}

#[tokio::test]
async fn a_trigger_that_fires_in_a_persons_thread_leaves_it_theirs() {
    let (bot, pager) = with_trigger("prompt = 'say looked'").await;
    let thread = greeted(&bot).await;
    pager.reply(&thread, "Disk full");
    bot.says(&thread, "looked").await;
    // Only whoever has opened a thread needs no mention there.
    bot.ana.reply(&thread, "say still mine");
    bot.says(&thread, "still mine").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_budget_that_a_rule_has_spent_shows_in_the_metrics() {
    let budget = "[budgets.cap]\nper = 'all'\nperiod = 'month'\ntokens = 1000";
    let (bot, pager) = with_trigger(&format!("prompt = 'spend 1000 await no-such-file'\n{budget}")).await;
    until_metrics(&bot, &["turnwatch_budgets_spent 0"]).await;
    bot.says(&alert(&bot, &pager, "Disk full").thread(), "budget `cap` is spent").await;
    until_metrics(&bot, &["turnwatch_budgets_spent 1"]).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_storm_is_counted_and_said_once_for_each_limit() {
    let (bot, pager) = with_trigger("prompt = 'say looked'\nper_hour = 2").await;
    let mut threads = Vec::new();
    for title in ["Disk full", "Disk full", "disk full", "Site down", "Queue long", "Cache cold", "Lag high"] {
        let action = pager.post(&bot.channel, title);
        bot.until_acknowledged(&action).await;
        threads.push(action.thread());
    }
    bot.says(&threads[0], "looked").await;
    bot.says(&threads[1], "has skipped 2 alerts").await;
    bot.says(&threads[3], "looked").await;
    bot.says(&threads[4], "has skipped 3 alerts, from this one on, since it fires at most 2 times an hour").await;
    let counts = [
        r#"turnwatch_alerts_total{trigger="alerts",outcome="fired"} 2"#,
        r#"turnwatch_alerts_total{trigger="alerts",outcome="same_title"} 2"#,
        r#"turnwatch_alerts_total{trigger="alerts",outcome="hourly_limit"} 3"#,
    ];
    until_metrics(&bot, &counts).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_rule_asks_the_approvers_and_does_not_run_for_an_owner_without_access() {
    let (mut bot, pager) = with_trigger("prompt = 'spend 7 and get approval'").await;
    bot.configure("agents.main.permissions = 'full'\naccess.approvers = ['U0BEN000002']");
    bot.restart().await;
    let thread = alert(&bot, &pager, "Disk full").thread();
    let card = bot.says(&thread, "git push").await;
    assert!(card.content.text.starts_with("<@U0BEN000002>"), "{card:?}");
    bot.ben.click(&button(&card, "Deny"));
    bot.says(&thread, "Denied, so I did not push").await;
    let spent = json(&bot, &["usage", "--by", "rule"]).await;
    assert_eq!((&spent[0]["rule"], &spent[0]["tokens"]), (&json!("alerts"), &json!(7)));

    bot.configure("access.users = ['U0BEN000002']");
    bot.restart().await;
    bot.says(&alert(&bot, &pager, "Site down").thread(), "its owner, Ana, has no access here").await;
    bot.finish().await;
}

#[tokio::test]
async fn the_rule_of_someone_who_has_left_does_not_fire() {
    let (mut bot, pager) = with_trigger("prompt = 'say looked'").await;
    bot.slack.add_person(bot.ana.id.as_str(), "Ana", Role::Deactivated);
    bot.restart().await;
    bot.says(&alert(&bot, &pager, "Site down").thread(), "has no access here").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_schedule_is_confirmed_run_paused_and_deleted_in_slack() {
    let mut bot = Bot::running().await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch !schedule 0 9 29 2 * say the report").thread();
    let card = bot.says(&thread, "in the time zone Europe/Berlin").await;
    assert_eq!(card.text().matches("29 Feb").count(), 3, "{card:?}");
    bot.eve.click(&button(&card, "Confirm"));
    bot.tells(&bot.eve, "not allowed").await;
    bot.ana.click(&button(&card, "Confirm"));
    bot.shows(&thread, "Confirmed by Ana").await;
    bot.restart().await;

    let list = list_schedules(&bot).await;
    let run = run_now(&bot, &list).await;
    bot.says(&run, "the report").await;
    bot.ben.reply(&run, "@turnwatch tell me more");
    bot.says(&run, "This is message 2 of our session").await;

    bot.ana.click(&button(&list, "Pause"));
    bot.tells(&bot.ana, "is paused").await;
    bot.shows(&list.thread(), "Paused").await;
    bot.ana.click(&button(&list, "Delete"));
    bot.tells(&bot.ana, "is deleted").await;
    bot.shows(&list.thread(), "has no schedule").await;
    bot.finish().await;
}

#[tokio::test]
async fn after_hours_away_a_schedule_runs_once_and_tells_of_what_it_has_missed() {
    let minute = (jiff::Timestamp::now().as_second() / 60 + 30) % 60;
    let times = format!("cron = '{minute} * * * *'\ntimezone = 'UTC'");
    let mut bot =
        Bot::running_with(&format!("{LISTEN}\n[schedules.report]\n{OF_ANA}\n{times}\nprompt = 'say the report'")).await;
    list_schedules(&bot).await;
    bot.kill().await;
    let three_hours_back =
        "UPDATE schedules SET state = json_set(state, '$.handled_until', state ->> 'handled_until' - 10800000)";
    rusqlite::Connection::open(bot.path("state/turnwatch.db")).unwrap().execute(three_hours_back, []).unwrap();
    bot.start().await;
    bot.expect("has missed 2 runs", |message| message.root.is_none()).await;
    let run = bot.expect("🕘 `report`", |message| message.root.is_none()).await.thread();
    bot.says(&run, "the report").await;
    let counts =
        [r#"turnwatch_occurrences_total{outcome="missed"} 2"#, r#"turnwatch_occurrences_total{outcome="begun"} 1"#];
    until_metrics(&bot, &counts).await;
    bot.restart().await;
    goes_on(&bot, &run).await;
    assert_eq!(bot.prompts().len(), 2);
    bot.finish().await;
}

#[tokio::test]
async fn a_run_with_nothing_to_say_is_recorded_and_leaves_nothing() {
    let mut bot = Bot::new(Options::default()).await;
    let gate = bot.gate();
    bot.configure(&format!("[schedules.report]\n{OF_ANA}\n{RARELY}\nprompt = '{gate} say [[nothing to say]]'"));
    bot.start().await;
    let list = list_schedules(&bot).await;
    let run = run_now(&bot, &list).await;
    bot.placeholder(&run).await;
    bot.ana.click(&button(&list, "Run now"));
    bot.tells(&bot.ana, "still going on").await;
    gate.open();
    bot.until("the thread to be gone", |slack| slack.thread(&run).all(|it| it.deleted).then_some(())).await;
    assert_eq!(json(&bot, &["log", "--person", "rule:report"]).await[0]["outcome"], "nothing_to_say");
    bot.finish().await;
}

#[tokio::test]
async fn three_failures_in_a_row_pause_a_schedule_and_say_so() {
    let bot = Bot::running_with(&format!("{LISTEN}\n[schedules.report]\n{OF_ANA}\n{RARELY}\nprompt = 'fail'")).await;
    let list = list_schedules(&bot).await;
    until_metrics(&bot, &["turnwatch_schedules_paused 0"]).await;
    for _ in 0..3 {
        let run = run_now(&bot, &list).await;
        bot.says(&run, "without an answer").await;
    }
    bot.expect("is paused, since it has failed 3 times in a row", |message| message.root.is_none()).await;
    until_metrics(&bot, &["turnwatch_schedules_paused 1"]).await;
    bot.finish().await;
}

#[tokio::test]
async fn the_bots_own_posts_never_fire() {
    let bot = Bot::running_with(&format!(
        "[triggers.loop]\n{OF_ANA}\nfrom = ['B{BOT_USER}', 'A0TURNWATCH']\nprompt = 'say looked'\n\
         [schedules.report]\n{OF_ANA}\n{RARELY}\nprompt = 'say the report'"
    ))
    .await;
    let run = run_now(&bot, &list_schedules(&bot).await).await;
    bot.says(&run, "the report").await;
    greeted(&bot).await;
    assert_eq!(bot.prompts().len(), 2);
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn an_agent_proposes_a_one_off_which_is_listed_and_which_a_stop_cancels() {
    for real_agent in [RealAgent::Codex, RealAgent::Claude] {
        let (mut bot, model) = with_real_agent(real_agent).await;
        bot.start().await;
        let script = model.script([
            ModelStep::SlackTool("slack_schedule", json!({"when": "now and then", "prompt": "Check the deploy."})),
            ModelStep::SlackTool("slack_schedule", json!({"when": "in an hour", "prompt": "Check the deploy."})),
            ModelStep::answer("Please confirm."),
        ]);
        let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
        let card = bot.says(&thread, "Once, in this thread").await;
        bot.says(&thread, "Please confirm.").await;
        let results = script.requests().pop().unwrap().results;
        assert!(
            results[0].contains("can't tell when") && results[1].contains("until a person confirms"),
            "{results:?}"
        );

        bot.until_acknowledged(&bot.ana.click(&button(&card, "Confirm"))).await;
        bot.ana.reply(&thread, "!tasks");
        bot.says(&thread, "Scheduled in this thread").await;
        bot.ana.reply(&thread, "stop");
        bot.says(&thread, "1 scheduled run cancelled").await;
        bot.finish().await;
    }
}
