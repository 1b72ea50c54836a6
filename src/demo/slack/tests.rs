use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite};

use super::*;

/// A bare client, in a workspace where Ana has started a thread.
struct TestApp {
    slack: StandIn,
    http: reqwest::Client,
    ana: Person,
    thread: ThreadId,
}

impl TestApp {
    async fn new() -> Self {
        Self::with(Options::default()).await
    }

    async fn with(options: Options) -> Self {
        let slack = StandIn::start(options).await.unwrap();
        let ana = slack.add_person("U0ANA", "Ana", Role::Member);
        let thread = ana.via(EventDelivery::Withheld).post(&"C1".into(), "hello").thread();
        Self { slack, http: crate::demo::tests::client(), ana, thread }
    }

    fn request(&self, method: &str, mut arguments: Value) -> reqwest::RequestBuilder {
        arguments["channel"] = "C1".into();
        let token = if method.starts_with("apps.") { self.slack.app_token() } else { self.slack.bot_token() };
        let form = methods::Arguments::from_json(&arguments).0;
        self.http.post(format!("{}/{method}", self.slack.api_url())).bearer_auth(token).form(&form)
    }

    async fn call(&self, method: &str, arguments: Value) -> Value {
        answer(self.request(method, arguments)).await
    }

    async fn reply(&self, mut arguments: Value) -> Value {
        arguments["thread_ts"] = self.thread.root.to_string().into();
        self.call("chat.postMessage", arguments).await
    }

    async fn connect(&self) -> TestSocket {
        let url = self.call("apps.connections.open", json!({})).await["url"].as_str().unwrap().to_owned();
        let stream = TcpStream::connect(self.slack.read(|workspace| workspace.address)).await.unwrap();
        let mut socket = TestSocket(client_async(url, stream).await.unwrap().0);
        assert_eq!(socket.next().await["type"], "hello");
        socket
    }

    fn last(&self) -> ChatMessage {
        self.slack.read(|workspace| workspace.messages().last().unwrap().clone())
    }
}

async fn answer(request: reqwest::RequestBuilder) -> Value {
    request.send().await.unwrap().json().await.unwrap()
}

struct TestSocket(WebSocketStream<TcpStream>);

impl TestSocket {
    async fn next(&mut self) -> Value {
        loop {
            if let tungstenite::Message::Text(text) = self.0.next().await.unwrap().unwrap() {
                return serde_json::from_str(&text).unwrap();
            }
        }
    }

    async fn acknowledge(&mut self, envelope: &Value, payload: Value) {
        let frame = json!({"envelope_id": envelope["envelope_id"], "payload": payload});
        self.0.send(frame.to_string().into()).await.unwrap();
    }

    async fn payload(&mut self) -> Value {
        let envelope = self.next().await;
        self.acknowledge(&envelope, Value::Null).await;
        envelope["payload"].clone()
    }
}

fn section(text: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": text}})
}

#[tokio::test]
async fn content_is_taken_up_to_each_limit_and_refused_beyond_it() {
    let app = TestApp::new().await;
    let markdown = |text: String| json!([{"type": "markdown", "text": text}]);
    for (over, refused) in [(0, false), (1, true)] {
        for (blocks, refusal) in [
            (json!([section(&"é".repeat(3_000 + over))]), "invalid_blocks"),
            (json!(vec![section("a"); 50 + over]), "invalid_blocks"),
            (markdown("# a\n".repeat(50 + over)), "invalid_blocks"),
            (markdown("a".repeat(12_000 + over)), "msg_blocks_too_long"),
            (json!(vec![section(&"a".repeat(1_000)); 13 + over]), "msg_blocks_too_long"),
        ] {
            assert_eq!(app.reply(json!({"blocks": blocks})).await["error"].as_str(), refused.then_some(refusal));
        }
        let ts = app.last().id.ts.to_string();
        let updated = app.call("chat.update", json!({"ts": ts, "text": "é".repeat(2_000 + over)})).await;
        assert_eq!(updated["error"].as_str(), refused.then_some("msg_too_long"));
    }
}

#[tokio::test]
async fn a_call_needs_a_form_the_right_token_and_its_scope() {
    let app = TestApp::with(Options { scopes: vec!["chat:write", "commands"], ..Options::default() }).await;
    let bare = || app.http.post(format!("{}/auth.test", app.slack.api_url()));
    assert_eq!(answer(bare()).await["error"], "not_authed");
    assert_eq!(answer(bare().bearer_auth("xoxb-other")).await["error"], "invalid_auth");
    assert_eq!(answer(bare().bearer_auth(app.slack.app_token())).await["error"], "not_allowed_token_type");
    assert_eq!(answer(bare().bearer_auth(app.slack.bot_token()).json(&json!({}))).await["error"], "invalid_arguments");
    assert_eq!(app.call("users.info", json!({"user": "U0ANA"})).await["needed"], "users:read");
    let response = app.request("auth.test", json!({})).send().await.unwrap();
    assert_eq!(response.headers()["x-oauth-scopes"], "chat:write,commands");
    assert_eq!(app.call("agents.sessions.setStatus", json!({})).await["error"], "not_authorized");
}

#[tokio::test]
async fn a_burst_of_posts_in_one_channel_is_told_to_wait() {
    let app = TestApp::with(Options { rate_limits: true, ..Options::default() }).await;
    let post = || app.request("chat.postMessage", json!({"text": "a"})).send();
    let responses = futures_util::future::try_join_all((0..20).map(|_| post())).await.unwrap();
    let limited = responses.iter().find(|response| response.status() == 429).unwrap();
    assert!(limited.headers()["retry-after"].to_str().unwrap().parse::<u64>().unwrap() >= 1);
}

#[test]
fn a_rate_window_slides() {
    let mut rates = rates::RateWindows::default();
    let start = std::time::Instant::now();
    let mut admit = |seconds| rates.admit("chat.update", 2, "C1", start + std::time::Duration::from_secs(seconds));
    assert_eq!([admit(0), admit(30), admit(40), admit(60), admit(61)], [Ok(()), Ok(()), Err(21), Ok(()), Err(30)]);
}

#[tokio::test]
async fn a_mention_comes_as_twins_and_again_when_it_is_edited() {
    let app = TestApp::new().await;
    let mut socket = app.connect().await;
    let mention = app.ana.reply(&app.thread, "@turnwatch is a < b? https://ci.example/?a&b `@Ana`");
    let mut twins = [socket.payload().await["event"].clone(), socket.payload().await["event"].clone()];
    twins.sort_by_key(|event| event["type"].to_string());
    assert_eq!([&twins[0]["type"], &twins[1]["type"]], ["app_mention", "message"]);
    assert_eq!(twins[0]["ts"], twins[1]["ts"]);
    assert_eq!(twins[0]["text"], "<@U0TURNWATCH> is a &lt; b? <https://ci.example/?a&amp;b> `@Ana`");
    assert_eq!(mention.acknowledged().await.len(), 2);

    app.ana.edit(&mention.id, "@turnwatch never mind");
    assert_eq!(socket.payload().await["event"]["previous_message"]["text"], twins[0]["text"]);
    let again = socket.payload().await["event"].clone();
    assert_eq!(
        [&again["type"], &again["ts"], &again["edited"]["user"]],
        [&twins[0]["type"], &twins[0]["ts"], &json!("U0ANA")]
    );
}

#[tokio::test]
async fn an_event_is_retried_until_it_is_acknowledged() {
    let app = TestApp::new().await;
    let mut socket = app.connect().await;
    app.ana.reply(&app.thread, "one");
    let first = socket.next().await;
    let retry = socket.next().await;
    assert_eq!([&retry["payload"], &retry["retry_attempt"]], [&first["payload"], &json!(1)]);
    assert_ne!(retry["envelope_id"], first["envelope_id"]);
    socket.acknowledge(&retry, Value::Null).await;
    app.slack.until(|workspace| (workspace.unacknowledged() == 0).then_some(())).await;
}

#[tokio::test]
async fn what_a_deaf_socket_missed_reaches_the_next_one() {
    let app = TestApp::new().await;
    let _deaf = app.connect().await;
    app.slack.deafen_sockets();
    let withheld = app.ana.via(EventDelivery::Withheld).reply(&app.thread, "late");
    app.ana.reply(&app.thread, "missed");
    let mut socket = app.connect().await;
    app.slack.retry_now();
    assert_eq!(socket.payload().await["event"]["text"], "missed");
    withheld.deliver();
    while socket.payload().await["event"]["text"] != "late" {}
}

#[tokio::test]
async fn a_deleted_root_leaves_a_tombstone_and_a_reply_to_it_lands_in_the_channel() {
    let app = TestApp::new().await;
    assert!(app.reply(json!({"text": "first"})).await["message"]["thread_ts"].is_string());
    let mut socket = app.connect().await;
    app.ana.delete(&(&app.thread).into());
    while socket.payload().await["event"]["message"]["subtype"] != "tombstone" {}
    let posted = app.reply(json!({"text": "second"})).await;
    assert_eq!([&posted["ok"], &posted["message"]["thread_ts"]], [&json!(true), &Value::Null]);
}

#[tokio::test]
async fn replies_come_in_pages_and_with_metadata_only_if_asked() {
    let app = TestApp::new().await;
    for text in ["a", "b", "c"] {
        app.reply(json!({"text": text, "metadata": {"event_type": "post", "event_payload": {"id": text}}})).await;
    }
    let ts = app.thread.root.to_string();
    let first = app.call("conversations.replies", json!({"ts": ts, "limit": 2})).await;
    assert_eq!([&first["messages"][2]["text"], &first["messages"][2]["metadata"]], [&json!("b"), &Value::Null]);
    let cursor = &first["response_metadata"]["next_cursor"];
    let second =
        app.call("conversations.replies", json!({"ts": ts, "cursor": cursor, "include_all_metadata": true})).await;
    assert_eq!(second["messages"][1]["metadata"]["event_payload"]["id"], "c");
    assert_eq!(second["has_more"], false);
    let history = app.call("conversations.history", json!({})).await;
    assert_eq!([&history["messages"][0]["reply_count"], &history["messages"][1]], [&json!(3), &Value::Null]);
}

#[tokio::test]
async fn a_lost_reply_has_posted_and_a_held_call_outlives_its_caller() {
    let app = TestApp::new().await;
    app.slack.inject(CallFilter::to("chat.postMessage").containing("lost"), Fault::ReplyLost);
    let lost = async { app.request("chat.postMessage", json!({"text": "lost"})).send().await?.text().await };
    assert!(lost.await.is_err());
    assert_eq!(app.last().text(), "lost");

    let hold = app.slack.inject(CallFilter::to("chat.postMessage"), Fault::Held);
    tokio::select! {
        _ = app.reply(json!({"text": "held"})) => panic!("it was not held"),
        () = hold.struck() => {}
    }
    assert_eq!(app.last().text(), "lost");
    hold.lift();
    app.slack.until_in(&app.thread, |workspace| workspace.thread(&app.thread).nth(1).map(drop)).await;
    assert_eq!(app.last().text(), "held");
}

#[tokio::test]
async fn a_command_is_answered_privately_and_a_response_replaces_the_pressed_message() {
    let app = TestApp::new().await;
    let mut socket = app.connect().await;
    let command = app.ana.command(&app.thread.channel, "/stop all");
    let envelope = socket.next().await;
    assert_eq!(envelope["payload"]["text"], "all");
    let button = json!({"type": "button", "action_id": "stop", "text": {"type": "plain_text", "text": "Stop"}});
    socket.acknowledge(&envelope, json!({"blocks": [{"type": "actions", "elements": [button]}]})).await;
    command.acknowledged().await;
    assert_eq!(app.last().only_for, Some(app.ana.id.clone()));

    app.ana.click(&app.last().buttons()[0]);
    let click = socket.payload().await;
    assert_eq!([&click["container"]["is_ephemeral"], &click["message"]], [&json!(true), &Value::Null]);
    for used in 0..=5 {
        let response =
            answer(app.http.post(click["response_url"].as_str().unwrap()).json(&json!({"text": "done"}))).await;
        assert_eq!(response["ok"], used < 5);
    }
    assert_eq!((app.last().text(), app.last().earlier.len()), ("done".into(), 5));
}

#[tokio::test]
async fn an_uploaded_file_comes_back_only_with_the_token() {
    let app = TestApp::new().await;
    let upload = app.call("files.getUploadURLExternal", json!({"filename": "a.txt", "length": 3})).await;
    app.http.post(upload["upload_url"].as_str().unwrap()).body("abc").send().await.unwrap();
    let arguments = json!({"channel_id": "C1", "files": [{"id": upload["file_id"]}]});
    let completed = app.call("files.completeUploadExternal", arguments).await;
    let download = || app.http.get(completed["files"][0]["url_private"].as_str().unwrap());
    assert_eq!(download().bearer_auth(app.slack.bot_token()).send().await.unwrap().text().await.unwrap(), "abc");
    assert!(download().send().await.unwrap().error_for_status().unwrap().text().await.unwrap().contains("Sign in"));
}

#[tokio::test]
async fn a_thousand_waiters_are_each_woken_by_their_own_thread_alone() {
    let app = TestApp::new().await;
    let ana = app.ana.via(EventDelivery::Withheld);
    let threads: Vec<_> = (0..1_000).map(|_| ana.post(&app.thread.channel, "hello").thread()).collect();
    let wait = |thread: &ThreadId| {
        let slack = app.slack.clone();
        let thread = thread.clone();
        let mut looks = 0;
        tokio::spawn(async move {
            let look = |workspace: &SlackWorkspace| {
                looks += 1;
                workspace.thread(&thread).nth(1).map(|_| looks)
            };
            slack.until_in(&thread, look).await
        })
    };
    let waiters: Vec<_> = threads.iter().map(wait).collect();
    for (thread, waiter) in threads.iter().zip(waiters) {
        ana.reply(thread, "done");
        assert!(waiter.await.unwrap() <= 2);
    }
}

#[tokio::test]
async fn history_pages_forward_only_when_it_is_given_no_end() {
    let app = TestApp::new().await;
    for text in ["two", "three"] {
        app.ana.via(EventDelivery::Withheld).post(&"C1".into(), text);
    }
    let first_page = async |mut arguments: Value| {
        arguments["limit"] = "2".into();
        let page = app.call("conversations.history", arguments).await;
        Vec::from_iter(page["messages"].as_array().unwrap().iter().map(|message| message["text"].clone()))
    };
    assert_eq!(first_page(json!({"oldest": "1"})).await, ["two", "hello"]);
    assert_eq!(first_page(json!({"oldest": "1", "latest": "9999999999"})).await, ["three", "two"]);
    let root = app.thread.root.to_string();
    assert!(first_page(json!({"oldest": root, "latest": root, "inclusive": "true"})).await.is_empty());
}
