//! The stand-in's HTTP side: encodings, tokens, scopes, rates and faults.

use std::collections::BTreeMap;
use std::time::Instant;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, RawQuery, State, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::StreamExt;
use memchr::memmem;
use serde_json::{Value, json};

use super::file::SUBTITLES;
use super::methods::{self, Arguments, ErrorCode, RequiredToken, WebApiMethod};
use super::{Fault, SlackWorkspace, StandIn, WebApiCall};

const MAX_BODY_BYTES: usize = 256 << 20;

/// Everything that the stand-in serves.
pub(super) fn routes(slack: StandIn) -> Router {
    Router::new()
        .route("/api/{method}", get(web_api).post(web_api))
        .route("/socket/{ticket}/", get(socket))
        .route("/respond/{key}", post(respond))
        .route("/upload/{file}", post(upload))
        .route("/files/{file}", get(download))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(slack)
}

/// A response, and the refusal to record with its call.
struct HttpReply {
    response: Response,
    refusal: Option<ErrorCode>,
}

impl HttpReply {
    fn ok(response: impl IntoResponse) -> Self {
        Self { response: response.into_response(), refusal: None }
    }

    fn refused_with(response: impl IntoResponse, refusal: ErrorCode) -> Self {
        Self { response: response.into_response(), refusal: Some(refusal) }
    }

    fn refused(refusal: ErrorCode) -> Self {
        Self::refused_with(failure(refusal), refusal)
    }

    fn not_found(refusal: ErrorCode) -> Self {
        Self::refused_with((StatusCode::NOT_FOUND, failure(refusal)), refusal)
    }
}

fn failure(error: &str) -> Json<Value> {
    Json(json!({"ok": false, "error": error}))
}

fn rate_limited(seconds: u64) -> Response {
    (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, seconds)], failure("ratelimited")).into_response()
}

/// Serves a method of the Web API.
async fn web_api(
    State(slack): State<StandIn>,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let is_form = text(&headers, header::CONTENT_TYPE).starts_with("application/x-www-form-urlencoded");
    let well_encoded = is_form || body.is_empty();
    let query = query.unwrap_or_default();
    let pairs = [query.as_bytes(), &body].into_iter().flat_map(|form| url::form_urlencoded::parse(form).into_owned());
    let mut arguments: BTreeMap<_, _> = pairs.collect();
    let in_form = arguments.remove("token");
    let token = bearer(&headers).map(Into::into).or(in_form);
    serve(slack, name.clone(), arguments, move |workspace, arguments| match methods::find(&name) {
        None => HttpReply::refused("unknown_method"),
        // Slack takes JSON for some methods and misreads it for others. A form is always safe.
        Some(_) if !well_encoded => HttpReply::refused("invalid_arguments"),
        Some(method) => call(workspace, method, token.as_deref(), arguments),
    })
    .await
}

/// Checks a call's token, scope and rate, and then runs its method.
fn call(
    workspace: &mut SlackWorkspace,
    method: &WebApiMethod,
    token: Option<&str>,
    arguments: &Arguments,
) -> HttpReply {
    let (wanted, other) = match method.token {
        RequiredToken::App => (&workspace.app_token, &workspace.bot_token),
        RequiredToken::Bot(_) | RequiredToken::AnyBot => (&workspace.bot_token, &workspace.app_token),
    };
    match token {
        None => return HttpReply::refused("not_authed"),
        Some(token) if token == other => return HttpReply::refused("not_allowed_token_type"),
        Some(token) if token != wanted => return HttpReply::refused("invalid_auth"),
        Some(_) => {}
    }
    let scopes = workspace.options.scopes.join(",");
    if let RequiredToken::Bot(scope) = method.token
        && !workspace.options.scopes.contains(&scope)
    {
        let body = json!({"ok": false, "error": "missing_scope", "needed": scope, "provided": scopes});
        return HttpReply::refused_with(Json(body), "missing_scope");
    }
    let channel = arguments.get("channel").unwrap_or_default();
    let now = workspace.instant();
    if workspace.options.rate_limits
        && let Err(seconds) = workspace.rates.admit(method.name, method.per_minute, channel, now)
    {
        return HttpReply::refused_with(rate_limited(seconds), "ratelimited");
    }
    match (method.serve)(workspace, arguments) {
        Ok(mut body) => {
            body["ok"] = true.into();
            HttpReply::ok(([("x-oauth-scopes", scopes)], Json(body)))
        }
        Err(refusal) => HttpReply::refused(refusal),
    }
}

/// Serves a response URL.
async fn respond(State(slack): State<StandIn>, Path(key): Path<String>, Json(body): Json<Value>) -> Response {
    serve(slack, "response_url".into(), Arguments::from_json(&body).0, move |workspace, arguments| {
        workspace
            .respond(&key, arguments)
            .map_or_else(HttpReply::not_found, |()| HttpReply::ok(Json(json!({"ok": true}))))
    })
    .await
}

/// Takes the content of a file.
async fn upload(State(slack): State<StandIn>, Path(file): Path<String>, headers: HeaderMap, body: Body) -> Response {
    // A large file is copied only as it comes, so that it holds up nothing else.
    let mut bytes = Vec::new();
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        match chunk {
            Ok(chunk) if bytes.len() + chunk.len() <= MAX_BODY_BYTES => bytes.extend_from_slice(&chunk),
            Ok(_) => return StatusCode::PAYLOAD_TOO_LARGE.into_response(),
            Err(_) => return StatusCode::BAD_REQUEST.into_response(),
        }
    }
    if text(&headers, header::CONTENT_TYPE).starts_with("multipart/form-data") {
        bytes = only_part(&bytes).unwrap_or_default().to_vec();
    }
    serve(slack, "upload".into(), BTreeMap::new(), move |workspace, _| {
        workspace.receive_upload(&file, bytes).map_or_else(HttpReply::not_found, |()| HttpReply::ok("OK"))
    })
    .await
}

/// The content of a form with one part, which is how Slack's own clients upload.
fn only_part(form: &[u8]) -> Option<&[u8]> {
    let start = memmem::find(form, b"\r\n\r\n")? + 4;
    form.get(start..memmem::rfind(form, b"\r\n--")?)
}

/// Serves a file. Without the right token, Slack answers with its sign-in page.
async fn download(State(slack): State<StandIn>, Path(file): Path<String>, headers: HeaderMap) -> Response {
    serve(slack, "download".into(), BTreeMap::new(), move |workspace, _| {
        if bearer(&headers) != Some(&workspace.bot_token) || !workspace.options.scopes.contains(&"files:read") {
            let page = Html("<!DOCTYPE html><html><title>Slack</title><h1>Sign in to your workspace</h1></html>");
            return HttpReply::refused_with(page, "not_authed");
        }
        if let Some(subtitles) = file.strip_suffix(SUBTITLES).and_then(|clip| workspace.file(clip)?.subtitles()) {
            return HttpReply::ok(([(header::CONTENT_TYPE, "text/vtt")], subtitles));
        }
        match workspace.file(&file) {
            Some(file) => HttpReply::ok(([(header::CONTENT_TYPE, file.content_type())], file.bytes.clone())),
            None => HttpReply::not_found("file_not_found"),
        }
    })
    .await
}

/// Opens a socket for a ticket that has not been used.
async fn socket(State(slack): State<StandIn>, Path(ticket): Path<String>, upgrade: WebSocketUpgrade) -> Response {
    if slack.change(|workspace| workspace.sockets.redeem(&ticket)) {
        upgrade.on_upgrade(|connection| slack.serve_socket(connection))
    } else {
        StatusCode::UNAUTHORIZED.into_response()
    }
}

/// Records a call and answers it, unless a fault strikes it.
async fn serve(
    slack: StandIn,
    method: String,
    mut arguments: BTreeMap<String, String>,
    answer: impl FnOnce(&mut SlackWorkspace, &Arguments) -> HttpReply + Send + 'static,
) -> Response {
    let call = WebApiCall { method, arguments: arguments.clone(), at: Instant::now(), refusal: None };
    let (index, fault) = slack.change(|workspace| {
        let fault = workspace.strike(&call);
        workspace.calls.push(call);
        (workspace.calls.len() - 1, fault)
    });
    if let Some((Fault::Ignores(argument), _)) = fault {
        arguments.remove(argument);
    }
    let raises_events = !matches!(fault, Some((Fault::NoEvents, _)));
    let apply = move || {
        slack.change(|workspace| {
            let HttpReply { response, refusal } = answer(workspace, &Arguments(arguments));
            workspace.calls[index].refusal = refusal;
            if !raises_events {
                workspace.unsent.clear();
            }
            response
        })
    };
    match fault {
        None | Some((Fault::Ignores(_) | Fault::NoEvents, _)) => apply(),
        Some((Fault::NoEffect, _)) => Json(json!({"ok": true})).into_response(),
        Some((Fault::Status(status), _)) => {
            StatusCode::from_u16(status).expect("a fault's status is valid").into_response()
        }
        Some((Fault::RateLimited(seconds), _)) => rate_limited(seconds),
        Some((Fault::Error(error), _)) => failure(error).into_response(),
        Some((Fault::ReplyLost, _)) => {
            apply();
            let broken = async { Err::<Bytes, _>(std::io::Error::other("the reply is lost")) };
            Body::from_stream(futures_util::stream::once(broken)).into_response()
        }
        Some((Fault::Held, injected)) => {
            // A task of its own outlives the connection.
            let held = tokio::spawn(async move {
                injected.lifted.cancelled().await;
                apply()
            });
            held.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    text(headers, header::AUTHORIZATION).strip_prefix("Bearer ")
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
