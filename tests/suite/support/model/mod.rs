//! A scripted model on loopback, which speaks the OpenAI Responses, Anthropic Messages and Gemini APIs.
//!
//! ```ignore
//! let model = Model::start();
//! let cue = model.script([Step::run("sleep 1"), Step::answer("Done.")]);
//! // Any agent whose prompt contains `cue.prompt()` now runs that command, then gives that answer.
//! ```
//!
//! The newest message that holds a cue picks the script, so give every prompt a cue of its own.

mod request;
mod script;
mod tools;
mod wire;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use request::Api;
pub use request::Request;
pub use script::Step;
use script::{Reply, Script};

/// How long a test waits for anything. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The answer to a prompt with no cue, and to any request after a script's last step.
pub const UNSCRIPTED: &str = "Nothing is scripted for this.";

/// Serves on a thread of its own until it is dropped.
pub struct Model {
    url: String,
    shared: Arc<Mutex<Shared>>,
    _serving: oneshot::Sender<()>,
}

#[derive(Default)]
struct Shared {
    cues: Vec<Cue>,
    served: usize,
}

impl Model {
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::<Mutex<Shared>>::default();
        let routes = Router::new().fallback(respond).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let (serving, dropped) = oneshot::channel();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                tokio::select! {
                    served = axum::serve(listener, routes).into_future() => served.unwrap(),
                    _ = dropped => {}
                }
            });
        });
        Self { url, shared, _serving: serving }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// How many requests would have cost tokens.
    pub fn served(&self) -> usize {
        self.shared.lock().unwrap().served
    }

    /// Registers steps that are played once, in order, across as many requests and runs as that takes.
    pub fn script(&self, steps: impl IntoIterator<Item = Step>) -> Cue {
        let cues = &mut self.shared.lock().unwrap().cues;
        let script = watch::Sender::new(Script::new(steps.into_iter().collect()));
        let cue = Cue { prompt: format!("cue{:05}", cues.len()), script };
        cues.push(cue.clone());
        cue
    }

    pub fn answer(&self, text: &str) -> Cue {
        self.script([Step::answer(text)])
    }

    /// A step that waits on a chain of `depth` helpers, the last of which plays `last`.
    pub fn helpers(&self, depth: usize, last: &Cue) -> Step {
        let delegate = |step, _| Step::Helper(self.script([step, Step::answer("My helper is done.")]).prompt());
        (1..depth).fold(Step::Helper(last.prompt()), delegate)
    }
}

/// A registered script, and what the model has seen of it.
#[derive(Clone)]
pub struct Cue {
    prompt: String,
    script: watch::Sender<Script>,
}

impl Cue {
    /// The word that plays this script.
    pub fn prompt(&self) -> String {
        self.prompt.clone()
    }

    /// Lets [`Step::Pause`] and [`Step::AnswerOnRelease`] go on, now and later.
    pub fn release(&self) {
        self.script.send_modify(|script| script.released = true);
    }

    /// Every request that this script was picked for, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.script.borrow().requests.clone()
    }

    /// Waits for this script's first request.
    pub async fn asked(&self) -> Request {
        let mut script = self.script.subscribe();
        let asked = tokio::time::timeout(PATIENCE, script.wait_for(|script| !script.requests.is_empty())).await;
        let script = asked.unwrap_or_else(|_| panic!("the model was never sent {}", self.prompt)).unwrap();
        script.requests[0].clone()
    }

    fn reply_to(&self, request: &Request) -> Reply {
        self.script.send_modify(|script| script.requests.push(request.clone()));
        self.script.borrow().reply_to(request)
    }

    /// Waits out the reply's hold, then moves the script past it. A reply that the agent abandons is played again.
    async fn deliver(self, reply: Reply) {
        if reply.held {
            self.script.subscribe().wait_for(|script| script.released).await.unwrap();
        }
        self.script.send_modify(|script| script.place = reply.then);
    }
}

async fn respond(State(shared): State<Arc<Mutex<Shared>>>, uri: Uri, body: String) -> Response {
    if uri.path().ends_with("/count_tokens") || uri.path().ends_with(":countTokens") {
        return Json(json!({"input_tokens": 100, "totalTokens": 100})).into_response();
    }
    let (Some(api), Ok(body)) = (Api::at(uri.path()), serde_json::from_str::<Value>(&body)) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    shared.lock().unwrap().served += 1;
    let request = Request::read(api, uri.path(), body);
    if request.is_on_the_side() {
        return wire::respond(&request, &Reply::text(r#"{"title": "Scripted"}"#), async {}).await;
    }
    let cue = {
        let cues = &shared.lock().unwrap().cues;
        // A message may quote older ones, so the youngest cue in it wins.
        request.prompts.iter().rev().find_map(|text| cues.iter().rfind(|cue| text.contains(&cue.prompt))).cloned()
    };
    match cue {
        Some(cue) => {
            let reply = cue.reply_to(&request);
            wire::respond(&request, &reply, cue.deliver(reply.clone())).await
        }
        None => wire::respond(&request, &Reply::text(UNSCRIPTED), async {}).await,
    }
}
