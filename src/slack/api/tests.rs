use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::chat::Posted;
use super::files::Download;
use super::*;
use crate::conversation::SessionStatus;
use crate::conversation::{ThreadId, Ts};
use crate::slack::inbound::SlackFile;
use crate::slack::loopback::{self, BOT_TOKEN, Tls, client, environment, listen, serve, tokens};

/// Gives the replies that it was told to, in order, and keeps the requests.
struct CannedServer {
    address: SocketAddr,
    replies: Arc<Mutex<VecDeque<Response>>>,
    requests: Arc<Mutex<VecDeque<SeenRequest>>>,
}

/// A request that the server has received.
struct SeenRequest {
    path: String,
    token: Option<String>,
    body: Bytes,
}

impl SeenRequest {
    fn form(&self) -> BTreeMap<String, String> {
        url::form_urlencoded::parse(&self.body).into_owned().collect()
    }

    /// The method and its arguments, on one line.
    fn call(&self) -> String {
        self.form().iter().fold(self.path.replace("/api/", ""), |call, (key, value)| format!("{call} {key}={value}"))
    }
}

impl CannedServer {
    async fn start() -> (Self, Api) {
        let replies = Arc::<Mutex<VecDeque<Response>>>::default();
        let requests = Arc::<Mutex<VecDeque<SeenRequest>>>::default();
        let script = replies.clone();
        let seen = requests.clone();
        let handle = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let token = headers.get("authorization").map(|value| value.to_str().unwrap().replace("Bearer ", ""));
            seen.lock().push_back(SeenRequest { path: uri.path().into(), token, body });
            script.lock().pop_front().expect("an unexpected request")
        };
        let server = Self { address: serve(Router::new().fallback(handle)).await, replies, requests };
        let api = client(&server.url(""), &[]);
        (server, api)
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    fn reply(&self, reply: impl IntoResponse) {
        self.replies.lock().push_back(reply.into_response());
    }

    fn ok(&self, mut reply: Value) {
        reply["ok"] = true.into();
        self.reply(Json(reply));
    }

    fn refuse(&self, code: &str) {
        self.reply(Json(json!({ "ok": false, "error": code })));
    }

    fn request(&self) -> SeenRequest {
        self.requests.lock().pop_front().expect("a request")
    }

    fn is_untouched(&self) -> bool {
        self.requests.lock().is_empty()
    }

    fn file(&self, name: &str, mimetype: &str, size: usize) -> SlackFile {
        let url = self.url("/files/F1");
        SlackFile::parse(&json!({ "id": "F1", "name": name, "mimetype": mimetype, "size": size, "url_private": url }))
            .unwrap()
    }
}

fn thread() -> ThreadId {
    ThreadId { channel: "C1".into(), root: Ts(10_000_200) }
}

fn words(text: &str) -> PostContent {
    PostContent { text: text.into(), blocks: Vec::new() }
}

async fn post(api: &Api) -> Result<Posted, ApiError> {
    api.post(&thread(), &words("hi"), "p1").await
}

#[tokio::test]
async fn a_post_is_a_form_with_its_id_and_without_previews() {
    let (server, api) = CannedServer::start().await;
    server.ok(json!({ "ts": "11.000001", "message": { "thread_ts": "10.000200" } }));
    let blocks = json!([{ "type": "markdown", "text": "a & b = 100% ✓" }]);
    let content = PostContent { text: "a+b".into(), blocks: serde_json::from_value(blocks.clone()).unwrap() };

    assert_eq!(api.post(&thread(), &content, "p1").await, Ok(Posted { ts: Ts(11_000_001), in_thread: true }));
    let request = server.request();
    let form = request.form();
    let parsed = |key: &str| form[key].parse::<Value>().unwrap();
    assert_eq!((request.path.as_str(), request.token.as_deref()), ("/api/chat.postMessage", Some(BOT_TOKEN)));
    assert_eq!(parsed("blocks"), blocks);
    assert_eq!(parsed("metadata"), json!({ "event_type": "agent_post", "event_payload": { "post_id": "p1" } }));
    let plain = ["text", "thread_ts", "unfurl_links", "unfurl_media"].map(|key| form[key].as_str());
    assert_eq!(plain, ["a+b", "10.000200", "false", "false"]);
}

#[tokio::test]
async fn a_reply_to_a_deleted_root_is_reported_astray() {
    let (server, api) = CannedServer::start().await;
    server.ok(json!({ "ts": "11.000001", "message": { "text": "hi" } }));
    assert!(!post(&api).await.unwrap().in_thread);
}

#[tokio::test]
async fn each_method_names_its_arguments_as_slack_does() {
    let (server, api) = CannedServer::start().await;
    let (ThreadId { channel, root }, user) = (thread(), "U1".into());
    for _ in 0..7 {
        server.ok(json!({ "users": ["U1"] }));
    }
    api.update(&channel, root, &words("hi")).await.unwrap();
    api.delete(&channel, root).await.unwrap();
    api.post_ephemeral(&channel, Some(root), &user, &words("hi")).await.unwrap();
    api.add_reaction(&channel, root, "eyes").await.unwrap();
    api.publish_home(&user, &[]).await.unwrap();
    api.set_status(&thread(), SessionStatus::Working).await.unwrap();
    assert_eq!(api.group_members("S1").await.unwrap(), [user]);
    for call in [
        "chat.update blocks=[] channel=C1 parse=none text=hi ts=10.000200",
        "chat.delete channel=C1 ts=10.000200",
        "chat.postEphemeral channel=C1 text=hi thread_ts=10.000200 user=U1",
        "reactions.add channel=C1 name=eyes timestamp=10.000200",
        &format!("views.publish user_id=U1 view={}", json!({ "type": "home", "blocks": [] })),
        "agents.sessions.setStatus channel_id=C1 status=processing thread_ts=10.000200",
        "usergroups.users.list usergroup=S1",
    ] {
        assert_eq!(server.request().call(), call);
    }
}

#[tokio::test]
async fn what_is_done_already_is_a_success() {
    let (server, api) = CannedServer::start().await;
    let ThreadId { channel, root } = thread();
    ["message_not_found", "already_reacted", "no_reaction", "is_archived"].into_iter().for_each(|c| server.refuse(c));
    assert_eq!(api.delete(&channel, root).await, Ok(()));
    assert_eq!(api.add_reaction(&channel, root, "eyes").await, Ok(()));
    assert_eq!(api.remove_reaction(&channel, root, "eyes").await, Ok(()));
    assert_eq!(api.delete(&channel, root).await, Err(ApiError::Closed("is_archived".into())));
}

#[tokio::test]
async fn a_private_response_goes_without_the_token() {
    let (server, api) = CannedServer::start().await;
    server.reply("ok");
    api.respond(&server.url("/respond").parse().unwrap(), None, &words("no")).await.unwrap();
    let request = server.request();
    let body: Value = serde_json::from_slice(&request.body).unwrap();
    assert_eq!(body, json!({ "text": "no", "response_type": "ephemeral", "replace_original": false }));
    assert_eq!(request.token, None);
}

#[tokio::test]
async fn errors_are_sorted_by_what_to_do_next() {
    let (server, api) = CannedServer::start().await;
    for expected in [
        ApiError::Retry { reason: "service_unavailable".into(), after: None },
        ApiError::Uncertain("internal_error".into()),
        ApiError::Content("invalid_blocks".into()),
        ApiError::PostAfresh("edit_window_closed".into()),
        ApiError::Closed("restricted_action_thread_locked".into()),
        ApiError::Operator("token_revoked".into()),
        ApiError::Other("something_new".into()),
    ] {
        server.refuse(expected.reason());
        assert_eq!(post(&api).await, Err(expected));
    }
    server.reply((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "7")]));
    let after = Some(Duration::from_secs(7));
    assert_eq!(post(&api).await, Err(ApiError::Retry { reason: "ratelimited".into(), after }));

    server.reply(Json(json!({ "ok": false, "error": "missing_scope", "needed": "chat:write" })));
    assert_eq!(post(&api).await, Err(ApiError::Operator("missing_scope (needs chat:write)".into())));
}

#[tokio::test]
async fn a_reply_that_says_nothing_leaves_the_post_uncertain() {
    let (server, api) = CannedServer::start().await;
    server.reply(StatusCode::BAD_GATEWAY);
    server.reply("<html>");
    server.reply("[]");
    server.ok(json!({}));
    server.reply(vec![b' '; MAX_REPLY_BYTES as usize + 1]);
    for cause in ["502", "not JSON", "`ok`", "`ts`", "is over"] {
        let failure = post(&api).await.unwrap_err();
        assert!(matches!(&failure, ApiError::Uncertain(reason) if reason.contains(cause)), "{failure:?}");
    }
}

#[tokio::test]
async fn a_connection_that_was_never_made_is_safe_to_retry() {
    // Bound, so that no other test gets the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let api = client(&format!("http://{}", socket.local_addr().unwrap()), &[]);
    assert!(matches!(post(&api).await, Err(ApiError::Retry { after: None, .. })));
}

#[tokio::test]
async fn a_reply_that_is_lost_cut_or_late_leaves_the_post_uncertain() {
    let (listener, address) = listen().await;
    let api = client(&format!("http://{address}"), &[]);
    for reply in [Some(""), Some("HTTP/1.1 200 OK\r\ncontent-length: 90\r\n\r\n{\"ok\""), None] {
        let server = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_u8().await.unwrap();
            match reply {
                Some(reply) => {
                    stream.write_all(reply.as_bytes()).await.unwrap();
                    stream.shutdown().await.unwrap();
                }
                None => tokio::time::pause(),
            }
            stream
        };
        let (outcome, _still_open) = tokio::join!(post(&api), server);
        assert!(matches!(outcome, Err(ApiError::Uncertain(_))), "{reply:?}: {outcome:?}");
    }
}

#[tokio::test]
async fn a_refused_token_is_named_with_its_remedy() {
    let (server, api) = CannedServer::start().await;
    server.refuse("invalid_auth");
    let refused = TokenRefused::of(Token::Bot, &api.identity().await.unwrap_err()).unwrap().to_string();
    assert!(refused.contains("SLACK_BOT_TOKEN: invalid_auth") && refused.contains("xoxb-"), "{refused}");
    assert_eq!(TokenRefused::of(Token::Bot, &ApiError::from_code("missing_scope", None, None)), None);
}

#[tokio::test]
async fn the_bot_learns_its_scopes_and_who_belongs_to_its_organisation() {
    let (server, api) = CannedServer::start().await;
    let identity = json!({ "ok": true, "user_id": "UBOT", "team_id": "T1", "enterprise_id": "E1" });
    server.reply(([("x-oauth-scopes", "chat:write, files:read")], Json(identity)));
    let home = api.identity().await.unwrap();
    assert_eq!(home.scopes.as_deref().unwrap(), ["chat:write", "files:read"]);

    let profile = json!({ "display_name": "", "real_name": "Ana" });
    server.ok(json!({ "user": { "team_id": "T2", "enterprise_user": { "enterprise_id": "E1" }, "profile": profile } }));
    let colleague = api.user(&"U1".into()).await.unwrap();
    assert_eq!((colleague.name.as_str(), colleague.guest, colleague.belongs_to(&home)), ("Ana", false, true));

    server.ok(json!({ "user": { "team_id": "T3", "is_ultra_restricted": true } }));
    let visitor = api.user(&"U2".into()).await.unwrap();
    assert_eq!((visitor.name.as_str(), visitor.guest, visitor.belongs_to(&home)), ("U2", true, false));
}

#[tokio::test]
async fn one_odd_message_does_not_spoil_a_page() {
    let (server, api) = CannedServer::start().await;
    let metadata = json!({ "event_type": "agent_post", "event_payload": { "post_id": "p1", "count": 1 } });
    let messages = json!([7, { "ts": "11.0", "subtype": "channel_join" }, { "ts": "12.0", "metadata": metadata }]);
    server.ok(json!({ "messages": messages, "response_metadata": { "next_cursor": "c2" } }));
    let window = HistoryQuery { oldest: Some(Ts(10_500_000)), cursor: Some("c1".into()), ..HistoryQuery::default() };

    let page = api.replies(&thread().channel, thread().root, &window).await.unwrap();
    assert_eq!(page.items.iter().map(|message| message.post_id.as_deref()).collect::<Vec<_>>(), [Some("p1")]);
    assert_eq!(page.next.as_deref(), Some("c2"));
    assert_eq!(
        server.request().call(),
        "conversations.replies channel=C1 cursor=c1 include_all_metadata=true inclusive=false limit=100 \
         oldest=10.500000 ts=10.000200"
    );

    server.ok(json!({ "channels": [{ "id": "D1" }], "response_metadata": { "next_cursor": "" } }));
    let direct = super::ChannelInfo { id: "D1".into(), name: None, is_public: false, is_shared_outside: false };
    assert_eq!(api.conversations(None).await, Ok(ResultPage { items: vec![direct], next: None }));
    server.ok(json!({}));
    assert!(api.history(&thread().channel, &window).await.is_err(), "no list is not an empty list");
}

#[tokio::test]
async fn an_upload_takes_three_steps_and_is_uncertain_only_in_the_last() {
    let (server, api) = CannedServer::start().await;
    let slot = json!({ "file_id": "F1", "upload_url": server.url("/upload") });
    server.ok(slot.clone());
    server.reply("OK");
    server.ok(json!({}));
    assert_eq!(api.upload(&thread(), "a.diff", Upload::Whole("é\0".into()), Some("Here")).await.unwrap(), "F1");
    assert_eq!(server.request().call(), "files.getUploadURLExternal filename=a.diff length=3");
    assert_eq!(server.request().body, "é\0");
    assert_eq!(
        server.request().call(),
        r#"files.completeUploadExternal channel_id=C1 files=[{"id":"F1","title":"a.diff"}] initial_comment=Here thread_ts=10.000200"#
    );

    server.ok(slot);
    server.reply(StatusCode::BAD_GATEWAY);
    assert!(matches!(api.upload(&thread(), "a", Upload::Whole("a".into()), None).await, Err(ApiError::Retry { .. })));
}

async fn download(api: &Api, file: &SlackFile, limit: u64) -> Result<(Download, Vec<u8>), DownloadError> {
    let mut bytes = Vec::new();
    Ok((api.download(file, &mut bytes, limit).await?, bytes))
}

#[tokio::test]
async fn the_token_follows_a_redirect_within_slack_and_no_further() {
    let ((slack, api), (elsewhere, _)) = (CannedServer::start().await, CannedServer::start().await);
    slack.reply(Redirect::to("/moved"));
    slack.reply(Redirect::to(&elsewhere.url("/signed")));
    elsewhere.reply("data");
    assert_eq!(download(&api, &slack.file("a.log", "text/plain", 4), 4).await.unwrap().1, b"data");
    let tokens = [slack.request(), slack.request(), elsewhere.request()].map(|request| request.token);
    assert_eq!(tokens, [Some(BOT_TOKEN.into()), Some(BOT_TOKEN.into()), None]);

    assert_eq!(download(&api, &elsewhere.file("a.log", "text/plain", 4), 4).await, Err(DownloadError::Elsewhere));
    assert!(elsewhere.is_untouched());

    (0..6).for_each(|_| slack.reply(Redirect::to("/again")));
    let endless = download(&api, &slack.file("a.log", "text/plain", 4), 4).await.unwrap_err();
    let cause = crate::slack::causes::download_failed(endless);
    assert!(cause.contains("redirects"), "{cause}");
}

#[test]
fn lookalikes_are_not_slack() {
    let api = client("http://127.0.0.1:1", &[]);
    let is_slack = |url: &str| api.is_slack(&url.parse().unwrap());
    assert!(is_slack("https://files.slack.com/a"));
    for url in
        ["http://files.slack.com", "https://notslack.com", "https://slack.com.example", "https://slack.com@a.example"]
    {
        assert!(!is_slack(url), "{url}");
    }
}

#[tokio::test]
async fn a_stub_is_completed_before_it_is_fetched() {
    let (server, api) = CannedServer::start().await;
    let stub = SlackFile::parse(&json!({ "id": "F1", "file_access": "check_file_info" })).unwrap();
    server.ok(
        json!({ "file": { "id": "F1", "name": "a.png", "mimetype": "image/png", "url_private": server.url("/f") } }),
    );
    server.reply("data");
    let expected = Download { name: "a.png".into(), mimetype: "image/png".into(), size: 4 };
    assert_eq!(download(&api, &stub, 100).await, Ok((expected, "data".into())));
    assert_eq!(server.request().call(), "files.info file=F1");

    server.refuse("missing_scope");
    assert_eq!(download(&api, &stub, 100).await, Err(DownloadError::MissingScope));
}

#[tokio::test]
async fn a_sign_in_page_is_a_missing_scope_but_an_html_file_is_a_file() {
    const PAGE: &str = "<!DOCTYPE html><title>Sign in</title>";
    let (server, api) = CannedServer::start().await;
    for (name, mimetype, size, expected) in [
        ("shot.png", "image/png", PAGE.len(), Err(DownloadError::MissingScope)),
        ("report.html", "text/html", 900, Err(DownloadError::MissingScope)),
        ("login.html", "text/html", PAGE.len(), Ok(PAGE.into())),
    ] {
        server.reply(axum::response::Html(PAGE));
        assert_eq!(download(&api, &server.file(name, mimetype, size), 1000).await.map(|(_, bytes)| bytes), expected);
    }
}

#[tokio::test]
async fn the_size_limit_holds_whatever_the_file_claims() {
    let (server, api) = CannedServer::start().await;
    let too_large = Err(DownloadError::TooLarge { limit: 5 });
    assert_eq!(download(&api, &server.file("a", "", 6), 5).await, too_large);
    assert!(server.is_untouched());

    let unannounced = futures_util::stream::iter(["123", "456"].map(Ok::<_, std::io::Error>));
    server.reply(axum::body::Body::from_stream(unannounced));
    assert_eq!(download(&api, &server.file("a", "", 1), 5).await, too_large);
}

#[tokio::test]
async fn a_page_that_leads_to_itself_is_a_failure() {
    let (server, api) = CannedServer::start().await;
    server.ok(json!({ "channels": [], "response_metadata": { "next_cursor": "c1" } }));
    assert!(api.conversations(Some("c1")).await.unwrap_err().reason().contains("next_cursor"));
}

#[tokio::test]
async fn https_takes_the_proxy_unless_the_host_is_excepted() {
    let (server, _) = CannedServer::start().await;
    let tls = Tls::before(server.address).await;
    let proxy = loopback::Proxy::start().await;
    let proxied = ("https_proxy", proxy.url.as_str());
    for (origin, exception, tunnels) in [(&tls.origin, "localhost", 0), (&server.url(""), "", 0), (&tls.origin, "", 1)]
    {
        server.ok(json!({ "ts": "11.0" }));
        post(&client(origin, &[tls.trust(), proxied, ("NO_PROXY", exception)])).await.unwrap();
        assert_eq!(proxy.tunnels().len(), tunnels, "{origin} except {exception:?}");
    }
}

#[tokio::test]
async fn a_folder_of_certificates_is_trusted_beside_an_empty_file_variable() {
    let (server, _) = CannedServer::start().await;
    let tls = Tls::before(server.address).await;
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(tls.trust().1, folder.path().join("ours.pem")).unwrap();
    server.ok(json!({ "ts": "11.0" }));
    let variables = [("SSL_CERT_FILE", ""), ("SSL_CERT_DIR", folder.path().to_str().unwrap())];
    post(&client(&tls.origin, &variables)).await.unwrap();
}

#[tokio::test]
async fn nothing_is_sent_to_an_untrusted_or_unencrypted_server() {
    let (server, _) = CannedServer::start().await;
    let tls = Tls::before(server.address).await;
    let another = Tls::before(server.address).await;
    let api = client(&tls.origin, &[another.trust()]);
    let failure = post(&api).await.unwrap_err();
    assert!(matches!(&failure, ApiError::Retry { reason, .. } if reason.contains("certificate")), "{failure:?}");
    let downgrade = api.respond(&server.url("/respond").parse().unwrap(), None, &words("hi")).await;
    assert!(downgrade.unwrap_err().reason().contains("unencrypted"));
    assert!(server.is_untouched());
}

#[test]
fn a_bad_setting_is_named() {
    let error = |url: &str, variables| Api::new(&url.parse().unwrap(), &tokens(), &environment(variables)).unwrap_err();
    assert!(matches!(error("http://slack.example/api", &[]), SetupError::InsecureUrl));
    assert!(matches!(error("https://localhost", &[("HTTPS_PROXY", "http://[")]), SetupError::Proxy("HTTPS_PROXY")));
    assert!(matches!(
        error("https://localhost", &[("ALL_PROXY", "socks://localhost")]),
        SetupError::Proxy("ALL_PROXY")
    ));
    assert!(error("https://localhost", &[("SSL_CERT_FILE", "missing.pem")]).to_string().contains("missing.pem"));
}
