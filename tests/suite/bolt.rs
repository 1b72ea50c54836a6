//! Slack's official client against the stand-in, so that the stand-in is checked by something written elsewhere.

use std::process::Stdio;

use tokio::process::Command;
use turnwatch::demo::slack::{CallFilter, ChatMessage, Fault, MessageDraft, Options, Role, SharedFile, StandIn};

use crate::support::agents::node_modules;
use crate::support::bot::button;
use crate::support::model::WAIT_TIMEOUT;

#[tokio::test]
#[ignore = "needs Node and @slack/bolt"]
async fn bolt_holds_a_conversation_with_the_stand_in() {
    let slack = StandIn::start(Options::default()).await.unwrap();
    let mut app = Command::new("node")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/bolt.cjs"))
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap())
        .env("NODE_PATH", node_modules())
        .env("SLACK_API_URL", slack.api_url())
        .env("SLACK_BOT_TOKEN", slack.bot_token())
        .env("SLACK_APP_TOKEN", slack.app_token())
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    tokio::select! {
        status = app.wait() => panic!("Bolt ended with {status:?}"),
        ended = tokio::time::timeout(WAIT_TIMEOUT, converse(&slack)) => {
            let methods = slack.read(|workspace| workspace.calls().iter().map(|call| call.method.clone()).collect::<Vec<_>>());
            assert!(ended.is_ok(), "it stalled after {methods:?}");
        }
    }
    slack.read(|workspace| assert_eq!(workspace.calls().iter().find_map(|call| call.refusal), None));
}

async fn converse(slack: &StandIn) {
    let ana = slack.add_person("U0ANA", "Ana", Role::Member);
    let channel = "C0BUILDS".into();
    slack.until(|workspace| (workspace.sockets_listening() == 1).then_some(())).await;

    let limited = slack.inject(CallFilter::to("chat.postMessage"), Fault::RateLimited(1));
    let mention = ana.post(&channel, "@turnwatch hello");
    let greeting = said(slack, "Hello, Ana").await;
    limited.struck().await;
    mention.acknowledged().await;
    assert_eq!(greeting.thread(), mention.thread());

    ana.click(&button(&greeting, "Stop"));
    assert_eq!(said(slack, "Pressed turn-1").await.id, greeting.id);
    ana.command(&channel, "/stop all");
    assert_eq!(said(slack, "Command: all").await.only_for, Some(ana.id.clone()));
    ana.use_stop_shortcut(&mention.id);
    said(slack, "Shortcut on 2 messages, with 1 marked").await;

    slack.ask_to_reconnect("refresh_requested");
    slack.until(|workspace| (workspace.sockets_listening() == 1).then_some(())).await;
    ana.react(&greeting.id, "octagonal_sign");
    said(slack, "Reaction: octagonal_sign").await;

    ana.send(
        &ana.direct_channel(),
        MessageDraft { files: vec![SharedFile::new("a.txt", "text/plain", "abc")], ..MessageDraft::default() },
    );
    assert_eq!(said(slack, "In capitals").await.files[0].bytes, b"ABC");
    ana.open_home();
    assert_eq!(slack.until(|workspace| Some(workspace.home(&ana.id)?.shown())).await, "In 2 channels");
    slack.until(|workspace| (workspace.unacknowledged() == 0).then_some(())).await;
}

async fn said(slack: &StandIn, text: &str) -> ChatMessage {
    slack.until(|workspace| workspace.messages().find(|message| message.text() == text).cloned()).await
}
