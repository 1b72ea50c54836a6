//! `turnwatch doctor --live`, against a stand-in that keeps each assumption or breaks one.

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};
use turnwatch::demo::slack::{CallFilter, ChatMessage, EventDelivery, Fault, Options};

use super::{assert_output, bot};
use crate::support::bot::{Bot, button};
use crate::support::processes;

fn standing(bot: &Bot) -> Vec<String> {
    let is_standing = |message: &&ChatMessage| message.is_from_bot() && !message.deleted && message.only_for.is_none();
    bot.slack.read(|slack| slack.messages().filter(is_standing).map(ChatMessage::text).collect())
}

/// Waits until the check's placeholder shows its checklist.
///
/// The check listens from its start, so a person can act on this message ahead of the instructions.
async fn edited_placeholder(bot: &Bot) -> ChatMessage {
    let with_checklist = |message: &&ChatMessage| message.text().contains("1 of 2 done");
    bot.until("a checklist", |slack| slack.messages().find(with_checklist).cloned()).await
}

#[tokio::test]
async fn every_assumption_holds_with_a_person_and_nothing_is_left() {
    let bot = bot().await;
    let person = async {
        let placeholder = edited_placeholder(&bot).await;
        bot.ana.click(&button(&placeholder, "Stop"));
        bot.ana.react(&placeholder.id, "octagonal_sign");
        bot.ana.command(&bot.channel, "/stop");
        bot.ana.post(&bot.channel, "@turnwatch this is for the bot")
    };
    let (output, mention) = tokio::join!(bot.cli(&["doctor", "--live", "#C0builds001", "--interactive"]), person);
    let said = assert_output(&bot, &output, 0, &["and then deletes it", "press Stop", "send /stop", "Ready to run"]);
    assert_eq!(said.lines().filter(|line| line.starts_with("ok ")).count(), 25, "{said}");
    assert!(standing(&bot).is_empty() && !mention.is_acknowledged());
    assert_eq!(bot.calls("files.delete"), 1);
    bot.abandon();
}

#[tokio::test]
async fn each_broken_assumption_is_named_with_slacks_reply() {
    let (post, replies) = (|| CallFilter::to("chat.postMessage"), || CallFilter::to("conversations.replies"));
    let cases = [
        (
            post(),
            Fault::Error("not_in_channel"),
            "a message can be posted in the channel: chat.postMessage: not_in_channel",
        ),
        (post(), Fault::ReplyLost, "a message can be posted in the channel: chat.postMessage: no reply"),
        (
            CallFilter::to("conversations.history"),
            Fault::Ignores("include_all_metadata"),
            "the channel's history has it",
        ),
        (
            post().containing("Working on it"),
            Fault::Ignores("thread_ts"),
            "a placeholder is posted in the thread: it has landed outside",
        ),
        (CallFilter::to("chat.update"), Fault::NoEffect, "it is edited to show a checklist: it is read back without"),
        (
            CallFilter::to("reactions.add"),
            Fault::NoEffect,
            "a reaction can be added and removed: the message is read back without",
        ),
        (CallFilter::to("reactions.remove"), Fault::NoEffect, "a reaction can be added and removed: it is still there"),
        (
            post().containing("nothing runs"),
            Fault::Error("invalid_blocks"),
            "a card shows its code: chat.postMessage: invalid_blocks",
        ),
        (
            post().containing("made-up error"),
            Fault::ReplyLost,
            "a failure shows its quotation: chat.postMessage: no reply",
        ),
        (post().containing("accessory"), Fault::Error("invalid_blocks"), "a list has a button beside its row"),
        (
            post().containing("cell-2-40"),
            Fault::Ignores("blocks"),
            "a long answer keeps its tables and code: it is read back without",
        ),
        (post().containing("blocks are refused"), Fault::Error("no_text"), "an answer can go without blocks"),
        (
            CallFilter::to("files.completeUploadExternal"),
            Fault::Error("posting_to_channel_denied"),
            "a file is shared in the thread: the upload: posting",
        ),
        (CallFilter::to("download"), Fault::NoEffect, "a file is downloaded as it was uploaded: its content differs"),
        (
            replies(),
            Fault::Ignores("include_all_metadata"),
            "each post is found once by its metadata: that holds for 0 of 7",
        ),
        (replies(), Fault::Ignores("cursor"), "small pages have each message once, in order"),
        (
            CallFilter::to("apps.connections.open"),
            Fault::Error("invalid_auth"),
            "a socket opens: Slack refused SLACK_APP_TOKEN",
        ),
        (post(), Fault::NoEvents, "a reply comes over the socket: none has come"),
        (CallFilter::to("chat.update"), Fault::NoEvents, "an edit comes over the socket"),
        (CallFilter::to("reactions.add"), Fault::NoEvents, "a reaction comes over the socket"),
        (CallFilter::to("chat.delete"), Fault::NoEvents, "a deletion comes over the socket"),
        (CallFilter::to("chat.delete"), Fault::NoEffect, "the bot can delete what it has posted: the thread still has"),
    ];
    join_all(cases.map(|(calls, fault, failure)| async move {
        let bot = bot().await;
        bot.slack.inject(calls.until_lifted(), fault);
        let output = bot.cli(&["doctor", "--live", bot.channel.as_str()]).await;
        let said = assert_output(&bot, &output, 1, &[&format!("FAIL  {failure}")]);
        assert_eq!(standing(&bot).is_empty(), !said.contains("Delete what is left by hand"), "{said}");
        bot.abandon();
    }))
    .await;
}

#[tokio::test]
async fn what_fails_of_a_persons_part_and_of_the_agent_features_is_named() {
    let mut bot = bot().await;
    bot.configure("slack.agent_features = true");
    bot.slack.inject(CallFilter::to("chat.postEphemeral"), Fault::Error("user_not_in_channel"));
    let person = async {
        let placeholder =
            bot.until("a button", |slack| slack.messages().find(|it| !it.buttons().is_empty()).cloned()).await;
        bot.ana.click(&button(&placeholder, "Stop"));
        bot.ana.react(&placeholder.id, "stop_sign_of_ours");
        bot.ana.command(&bot.channel, "/halt");
    };
    let arguments = ["doctor", "--live", bot.channel.as_str(), "--interactive"];
    let (output, ()) = tokio::join!(bot.cli(&arguments), person);
    let failures = [
        "FAIL  the session's status can be set: agents.sessions.setStatus: ",
        "FAIL  a person can be answered privately: chat.postEphemeral: user_not_in_channel",
        "FAIL  a person's reaction is taken for a Stop: Slack calls it \"stop_sign_of_ours\"",
        "FAIL  the slash command reaches this app: Slack calls it \"/halt\"",
    ];
    assert_output(&bot, &output, 1, &failures);
    bot.abandon();
}

#[tokio::test]
async fn a_press_or_a_reaction_with_a_wrong_field_is_named() {
    let press = "a press of Stop names its button, its message and its time";
    let long_ago = json!("1000000000.000001");
    let cases = [
        ("/actions/0/value", json!("another"), press, "the button's value has changed"),
        ("/message/thread_ts", Value::Null, press, "it does not name the thread"),
        ("/actions/0/action_ts", long_ago.clone(), press, "its time is 1000000000.000001"),
        ("/response_url", Value::Null, "a person can be answered privately", "the press has no response_url"),
        ("/event/event_ts", long_ago, "a person's reaction is taken for a Stop", "its time is 1000000000.000001"),
    ];
    join_all(cases.map(|(field, value, assumption, problem)| async move {
        let bot = bot().await;
        let person = async {
            let placeholder = edited_placeholder(&bot).await;
            let withheld = bot.ana.via(EventDelivery::Withheld);
            withheld.click(&button(&placeholder, "Stop")).deliver_with(field, &value);
            withheld.react(&placeholder.id, "octagonal_sign").deliver_with(field, &value);
            bot.ana.command(&bot.channel, "/stop");
        };
        let arguments = ["doctor", "--live", bot.channel.as_str(), "--interactive"];
        let (output, ()) = tokio::join!(bot.cli(&arguments), person);
        assert_output(&bot, &output, 1, &[&format!("FAIL  {assumption}: {problem}"), "1 check failed"]);
        bot.abandon();
    }))
    .await;
}

#[tokio::test]
async fn a_missing_scope_is_named_though_the_check_does_not_use_it() {
    let mut options = Options::default();
    options.scopes.retain(|scope| *scope != "im:read");
    let bot = Bot::new(options).await;
    let output = bot.cli(&["doctor", "--live", bot.channel.as_str()]).await;
    assert_output(&bot, &output, 1, &["FAIL  scopes: im:read is missing", "1 check failed"]);
    bot.abandon();
}

#[tokio::test]
async fn an_interrupted_check_deletes_its_thread() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let bot = bot().await;
        let edit = bot.slack.inject(CallFilter::to("chat.update"), Fault::Held);
        let operator = async {
            bot.within("the edit", edit.struck()).await;
            processes::working_in(&bot.path("")).iter().for_each(|process| process.signal(signal));
        };
        let (output, ()) = tokio::join!(bot.cli(&["doctor", "--live", "C0BUILDS001"]), operator);
        assert_output(&bot, &output, 1, &["ok    the bot can delete what it has posted", "interrupted"]);
        assert!(standing(&bot).is_empty());
        bot.abandon();
    }
}

#[tokio::test]
async fn it_takes_no_events_from_a_running_bot_here_or_elsewhere() {
    let mut bot = bot().await;
    assert_output(&bot, &bot.cli(&["doctor", "--live", "nowhere"]).await, 1, &["no channel called #nowhere"]);
    bot.start().await;
    let arguments = ["doctor", "--live", "C0BUILDS001"];
    assert_output(&bot, &bot.cli(&arguments).await, 1, &["the bot is running"]);
    bot.configure(&format!("storage.dir = {:?}", bot.path("another")));
    assert_output(&bot, &bot.cli(&arguments).await, 1, &["a bot is connected with this app somewhere"]);
    bot.finish().await;
}
