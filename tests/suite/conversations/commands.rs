//! The `!` commands, Retry, the App Home and Slack's own session status.

use turnwatch::conversation::ThreadId;
use turnwatch::demo::agent::SUBCOMMAND;
use turnwatch::demo::slack::{CallFilter, EventDelivery, Fault, Options};

use super::{BusyTurn, goes_on, greeted};
use crate::support::bot::{Bot, button};

/// Ana types each command, and the thread reads the words beside it.
async fn answers(bot: &Bot, thread: &ThreadId, exchanges: &[(&str, &str)]) {
    for (command, words) in exchanges {
        bot.ana.reply(thread, command);
        bot.says(thread, words).await;
    }
}

/// The same, where Ana alone reads them.
async fn hints(bot: &Bot, thread: &ThreadId, exchanges: &[(&str, &str)]) {
    for (command, words) in exchanges {
        bot.ana.reply(thread, command);
        bot.tells(&bot.ana, words).await;
    }
}

#[tokio::test]
async fn commands_that_only_tell_or_cannot_work_run_nothing() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    let told = [
        ("!help", "`!get <path>`"),
        ("@turnwatch !STATUS", "Idle"),
        ("!tasks", "Nothing is running"),
        ("!diff", "not a git repository"),
    ];
    answers(&bot, &thread, &told).await;
    let refused = [
        ("!deploy now", "`!deploy` is not a command"),
        ("!goal be done", "does not support goals"),
        ("!screen", "has no screen"),
        ("!queue", "`!queue <text>`"),
        ("!model --yolo", "`!model <name>`"),
    ];
    hints(&bot, &thread, &refused).await;
    assert_eq!(bot.prompts().len(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn during_a_turn_status_says_what_waits_and_a_new_session_has_to() {
    let bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.ana.reply(&busy.thread, "!queue say afterwards");
    answers(&bot, &busy.thread, &[("!status", "1 message waiting")]).await;
    hints(&bot, &busy.thread, &[("!new", "still running")]).await;
    busy.ends_well(&bot).await;
    bot.says(&busy.thread, "afterwards").await;
    answers(&bot, &busy.thread, &[("!new", "new session"), ("who am I?", "message 1 of our session")]).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_muted_thread_answers_mentions_only() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    answers(&bot, &thread, &[("!mute", "Muted")]).await;
    bot.ana.reply(&thread, "say unwanted");
    goes_on(&bot, &thread).await;
    answers(&bot, &thread, &[("!unmute", "Unmuted"), ("say back", "back")]).await;
    assert_eq!(bot.prompts().len(), 3);
    bot.finish().await;
}

#[tokio::test]
async fn only_an_agent_that_is_listed_for_the_channel_can_be_chosen() {
    let mut bot = Bot::new(Options::default()).await;
    let binary = env!("CARGO_BIN_EXE_turnwatch");
    let sessions = bot.path("other-sessions");
    std::fs::create_dir(&sessions).unwrap();
    for name in ["other", "unlisted"] {
        bot.configure(&format!(
            "agents.{name} = {{ kind = 'acp', command = [{binary:?}, '{SUBCOMMAND}', {sessions:?}] }}"
        ));
    }
    bot.configure("defaults.agents = ['main', 'other']");
    bot.start().await;
    let thread = greeted(&bot).await;
    hints(&bot, &thread, &[("!agent unlisted", "are `main`, `other`")]).await;
    answers(&bot, &thread, &[("!agent other", "with `other`"), ("who am I?", "message 1 of our session")]).await;
    assert_eq!(bot.prompts().len(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn a_failure_is_retried_once_for_each_time_that_is_asked() {
    let bot = Bot::running().await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch fail").thread();
    let first = bot.says(&thread, "without an answer").await;
    bot.ben.click(&button(&first, "Retry"));
    let second = bot.says(&thread, "without an answer").await;
    answers(&bot, &thread, &[("!retry", "without an answer")]).await;
    for used in [first, second] {
        bot.until_message(&used.id, "its button to go", |notice| notice.buttons().is_empty()).await;
        bot.ana.click(&button(&used, "Retry"));
        bot.tells(&bot.ana, "used already").await;
    }
    assert_eq!(bot.prompts().len(), 3);
    bot.finish().await;
}

#[tokio::test]
async fn a_stop_with_nothing_to_stop_is_answered_once_though_it_comes_as_twins() {
    let bot = Bot::running().await;
    bot.until_acknowledged(&bot.ana.via(EventDelivery::Twice).post(&bot.channel, "@turnwatch stop")).await;
    bot.tells(&bot.ana, "nothing running").await;
    bot.finish().await;
}

#[tokio::test]
async fn the_app_home_lists_the_viewers_running_threads_each_with_a_stop() {
    let bot = Bot::running().await;
    let anas = BusyTurn::start(&bot, &bot.ana).await;
    let bens = BusyTurn::start(&bot, &bot.ben).await;
    bot.ana.open_home();
    let home = bot.until("the App Home", |slack| slack.home(&bot.ana.id).map(|_| slack.home_buttons(&bot.ana.id)));
    let [stop] = &home.await[..] else { panic!("the App Home has not exactly one button") };
    bot.ana.click(stop);
    bot.says(&anas.thread, "Stopped by Ana").await;
    bens.ends_well(&bot).await;
    bot.finish().await;
}

#[tokio::test]
async fn slacks_session_status_follows_the_turn() {
    let mut bot = Bot::new(Options { agent_features: true, ..Options::default() }).await;
    bot.configure("slack.agent_features = true");
    bot.start().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.until("`processing`", |slack| slack.status(&busy.thread).filter(|it| *it == "processing").map(drop)).await;
    busy.ends_well(&bot).await;
    bot.until("`active`", |slack| slack.status(&busy.thread).filter(|it| *it == "active").map(drop)).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_refused_session_status_is_logged_once_and_leaves_other_threads_theirs() {
    let mut bot = Bot::new(Options { agent_features: true, ..Options::default() }).await;
    bot.configure("slack.agent_features = true");
    bot.start().await;
    let method = "agents.sessions.setStatus";
    let refusing = bot.slack.inject(CallFilter::to(method).until_lifted(), Fault::Error("not_authorized"));
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.logs("not_authorized").await;
    busy.ends_well(&bot).await;
    bot.until("the status to be cleared", |slack| {
        slack.calls().iter().filter(|it| it.method == method).nth(1).map(drop)
    })
    .await;
    refusing.lift();
    let other = BusyTurn::start(&bot, &bot.ben).await;
    bot.until("`processing`", |slack| slack.status(&other.thread).filter(|it| *it == "processing").map(drop)).await;
    other.ends_well(&bot).await;
    assert_eq!(bot.log().matches("carrying on without").count(), 1);
    bot.finish().await;
}
