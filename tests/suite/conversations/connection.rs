//! The socket and the tokens.

use turnwatch::demo::slack::Options;

use super::{goes_on, greeted};
use crate::support::bot::Bot;

#[tokio::test]
async fn a_refused_token_ends_the_bot_and_is_named() {
    for (variable, token) in [("SLACK_BOT_TOKEN", "xoxb-revoked"), ("SLACK_APP_TOKEN", "xapp-1-revoked")] {
        let mut bot = Bot::new(Options::default()).await;
        bot.environment.push((variable.into(), token.into()));
        bot.spawn();
        assert!(!bot.exited().await.success());
        assert!(bot.log().contains(variable) && !bot.log().contains(token), "{}", bot.log());
        bot.finish().await;
    }
}

#[tokio::test]
async fn with_nobody_listed_the_bot_refuses_to_start() {
    let mut bot = Bot::new(Options::default()).await;
    bot.configure("access.users = []");
    bot.spawn();
    assert!(!bot.exited().await.success());
    assert!(bot.log().contains("users"), "{}", bot.log());
    bot.finish().await;
}

#[tokio::test]
async fn a_second_bot_on_the_same_folder_is_refused() {
    let bot = Bot::running().await;
    let second = bot.cli(&["run"]).await;
    let error = String::from_utf8_lossy(&second.stderr);
    assert!(!second.status.success() && error.contains(bot.path("state").to_str().unwrap()), "{error}");
    greeted(&bot).await;
    bot.finish().await;
}

#[tokio::test]
async fn frames_that_make_no_sense_do_not_end_the_socket() {
    let bot = Bot::running().await;
    for frame in ["", "not JSON", "[]", r#"{"type": "events_api", "envelope_id": "1", "payload": {"event": 7}}"#] {
        bot.slack.send_frame(frame);
    }
    greeted(&bot).await;
    assert_eq!(bot.slack.read(|slack| slack.sockets_opened()), 1);
    bot.finish().await;
}

#[tokio::test]
async fn a_socket_that_is_retired_cut_or_deaf_is_replaced() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    let mishaps: [&dyn Fn(); 3] =
        [&|| bot.slack.ask_to_reconnect("refresh_requested"), &|| bot.slack.cut_sockets(), &|| {
            bot.slack.deafen_sockets()
        }];
    for mishap in mishaps {
        mishap();
        bot.until("a new socket", |slack| (slack.sockets_listening() == 1).then_some(())).await;
        bot.slack.retry_now();
        goes_on(&bot, &thread).await;
    }
    bot.finish().await;
}
