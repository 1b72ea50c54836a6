use reqwest::{Client, StatusCode, header};
use serde_json::{Value, json};

use super::*;
use crate::demo::slack::{Options, TextPart};

async fn page() -> (Arc<DemoPage>, Client) {
    let slack = StandIn::start(Options::default()).await.unwrap();
    let users = DemoUsers::new(&slack);
    let agent = Introduction { name: "Agent", note: "", prompts: &[], long_prompt: "" };
    (DemoPage::serve(0, slack, users, agent).await.unwrap(), crate::demo::tests::client())
}

async fn enter(client: &Client, link: &str) -> (StatusCode, String) {
    let response = client.get(link).send().await.unwrap();
    let status = response.status();
    let html = response.text().await.unwrap();
    (status, html.split("data-key=\"").nth(1).unwrap().split('"').next().unwrap().into())
}

fn act(page: &DemoPage, client: &Client, action: Value) -> reqwest::RequestBuilder {
    client.post(format!("http://{}/act", page.address)).json(&action)
}

fn posting(text: &str) -> Value {
    json!({"do": "post", "channel": "C1", "text": text, "files": []})
}

#[tokio::test]
async fn a_link_gives_the_key_once() {
    let (page, client) = page().await;
    let link = page.link();
    for wrong in [format!("{link}0"), format!("http://{}/?token=", page.address), format!("http://{}/", page.address)] {
        assert_eq!(enter(&client, &wrong).await, (StatusCode::FORBIDDEN, String::new()));
    }
    let (status, key) = enter(&client, &link).await;
    assert_eq!(status, StatusCode::OK);
    assert_eq!(enter(&client, &link).await, (StatusCode::FORBIDDEN, String::new()));
    assert_eq!(enter(&client, &page.link()).await, (StatusCode::OK, key));
}

#[tokio::test]
async fn nothing_is_done_or_shown_without_the_key_or_for_another_site() {
    let (page, client) = page().await;
    let (_, key) = enter(&client, &page.link()).await;
    let post = || act(&page, &client, posting("hello"));
    for request in [
        post(),
        post().bearer_auth(page.access.token()),
        post().bearer_auth(&key).header(header::ORIGIN, "http://localhost:1"),
        post().bearer_auth(&key).header(header::HOST, "rebound.example"),
        client.get(format!("http://{}/view", page.address)),
        client.get(format!("http://{}/files/F1", page.address)),
    ] {
        assert_eq!(request.send().await.unwrap().status(), StatusCode::FORBIDDEN);
    }
    assert_eq!(page.slack.read(|slack| slack.messages().count()), 0);
    post().bearer_auth(&key).send().await.unwrap();
    assert_eq!(page.slack.read(|slack| slack.messages().count()), 1);
}

#[tokio::test]
async fn an_action_that_cannot_be_taken_says_why() {
    let (page, client) = page().await;
    let (_, key) = enter(&client, &page.link()).await;
    let ts = page.users.visitor.post(&"C1".into(), "hello").id.ts;
    for (action, reason) in [
        (posting(" \n"), "Type a message"),
        (posting(&"a".repeat(40_001)), "at most 40,000"),
        (json!({"do": "react", "channel": "C1", "ts": 1, "emoji": "x"}), "message is gone"),
        (json!({"do": "click", "channel": "C1", "ts": ts, "index": 0, "label": "Stop"}), "button is gone"),
    ] {
        let answer = act(&page, &client, action).bearer_auth(&key).send().await.unwrap().text().await.unwrap();
        assert!(answer.contains(reason), "{answer}");
    }
}

fn tree(part: TextPart) -> Value {
    json!(markup::read(&part, &|id| id.to_lowercase()))
}

#[test]
fn html_in_a_message_is_text() {
    let expected = json!(["div", [["p", [["strong", ["a"]], " ", "<img src=x>"]]]]);
    assert_eq!(tree(TextPart::Markdown("**a** <img src=x>".into())), expected);
    let expected = json!(["p", [["mark", ["@ana"]], " <b> ", ["code", ["*<*"]], " snake_case_name"]]);
    assert_eq!(tree(TextPart::Mrkdwn("<@ANA> &lt;b&gt; `*&lt;*` snake_case_name".into())), expected);
}

#[test]
fn deep_nesting_keeps_its_text() {
    assert!(tree(TextPart::Markdown(">".repeat(10_000) + "deep")).to_string().contains("deep"));
}
