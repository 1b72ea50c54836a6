//! The demo's page, on loopback: it shows the stand-in for Slack, and lets one person talk to the bot.

mod access;
mod actions;
mod markup;
mod view;

#[cfg(test)]
mod tests;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};

use self::access::PageAccess;
use super::slack::{Person, Role, StandIn};

/// The one channel of the demo.
pub const CHANNEL: &str = "C0DEMO00001";
/// Room for a file of the bot's default limit, in Base64.
const MAX_BODY_BYTES: usize = 80 << 20;
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// How the page introduces the agent behind the bot.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Introduction {
    pub name: &'static str,
    pub note: &'static str,
    /// Messages to try.
    pub prompts: &'static [&'static str],
    /// A message whose turn lasts long enough to kill the bot in it.
    pub long_prompt: &'static str,
}

/// Who is in the demo's workspace, besides the bot.
pub struct DemoUsers {
    pub visitor: Person,
    /// The app that posts the alert.
    pub monitor: Person,
}

impl DemoUsers {
    pub fn new(slack: &StandIn) -> Self {
        Self {
            visitor: slack.add_person("U0VISITOR01", "Visitor", Role::Member),
            monitor: slack.add_person("U0MONITOR01", "Monitor", Role::Bot),
        }
    }
}

/// What has last happened to the bot's process.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BotState {
    Started,
    Killed,
    Restarted,
}

/// The page's server.
pub struct DemoPage {
    slack: StandIn,
    users: DemoUsers,
    agent: Introduction,
    bot: watch::Sender<BotState>,
    kill: Notify,
    address: SocketAddr,
    access: PageAccess,
}

impl DemoPage {
    /// Starts serving on loopback. Port 0 takes any that is free.
    pub async fn serve(port: u16, slack: StandIn, users: DemoUsers, agent: Introduction) -> io::Result<Arc<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let page = Arc::new(Self {
            slack,
            users,
            agent,
            bot: watch::Sender::new(BotState::Started),
            kill: Notify::new(),
            address: listener.local_addr()?,
            access: PageAccess::new(),
        });
        let routes = Router::new()
            .route("/view", get(view))
            .route("/act", post(act))
            .route("/files/{id}", get(file))
            .route_layer(middleware::from_fn_with_state(page.clone(), require_key))
            .route("/", get(enter))
            .route("/page.js", get(([(header::CONTENT_TYPE, "text/javascript")], include_str!("page.js"))))
            .route("/page.css", get(([(header::CONTENT_TYPE, "text/css")], include_str!("page.css"))))
            .layer(middleware::from_fn(isolate))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .with_state(page.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(page)
    }

    /// A link that lets one browser in.
    pub fn link(&self) -> String {
        format!("http://{}/?token={}", self.address, self.access.token())
    }

    /// Waits until the link has been used, after which there is a new one.
    pub async fn link_used(&self) {
        self.access.redeemed().await;
    }

    /// Waits until the visitor asks for the bot to be killed.
    pub async fn kill_wanted(&self) {
        self.kill.notified().await;
    }

    pub fn show_bot(&self, state: BotState) {
        self.bot.send_replace(state);
    }
}

/// Refuses requests from other sites, and keeps the page from loading or leaking anything.
async fn isolate(request: Request, next: Next) -> Response {
    if !access::is_from_this_page(request.headers()) {
        return (StatusCode::FORBIDDEN, "The demo answers only its own page, on this machine.").into_response();
    }
    let mut response = next.run(request).await;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Refuses a request without the key.
async fn require_key(State(page): State<Arc<DemoPage>>, request: Request, next: Next) -> Response {
    if page.access.admits(request.headers()) {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "Open the latest link that turnwatch demo printed.").into_response()
    }
}

/// The query of the link that `turnwatch demo` prints.
#[derive(Deserialize)]
struct LinkQuery {
    token: Option<String>,
}

/// Serves the page. Without a valid token it comes with no key, and works only in a browser that has kept one.
async fn enter(State(page): State<Arc<DemoPage>>, Query(query): Query<LinkQuery>) -> Response {
    let key = query.token.and_then(|token| page.access.redeem(&token));
    let status = if key.is_some() { StatusCode::OK } else { StatusCode::FORBIDDEN };
    (status, Html(include_str!("index.html").replace("{key}", key.unwrap_or_default()))).into_response()
}

/// The query of `/view`.
#[derive(Deserialize)]
struct ViewQuery {
    /// The revision that the page already shows.
    seen: Option<String>,
}

/// Answers once there is something that the page has not seen.
async fn view(State(page): State<Arc<DemoPage>>, Query(ViewQuery { seen }): Query<ViewQuery>) -> Json<view::View> {
    let mut bot = page.bot.subscribe();
    tokio::select! {
        () = page.slack.until(|slack| (seen != Some(view::revision(slack, &page))).then_some(())) => {}
        _ = bot.changed() => {}
    }
    Json(page.slack.read(|slack| view::View::of(slack, &page)))
}

/// Carries out an action of the visitor.
async fn act(State(page): State<Arc<DemoPage>>, Json(action): Json<actions::VisitorAction>) -> Response {
    match action.perform(&page) {
        Ok(thread) => Json(thread).into_response(),
        Err(reason) => (StatusCode::BAD_REQUEST, reason).into_response(),
    }
}

/// Serves the content of a message's file.
async fn file(State(page): State<Arc<DemoPage>>, Path(id): Path<String>) -> Result<Vec<u8>, StatusCode> {
    page.slack.read(|slack| slack.file(&id).map(|file| file.bytes.clone())).ok_or(StatusCode::NOT_FOUND)
}
