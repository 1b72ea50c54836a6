//! A scripted model on loopback, which speaks the OpenAI Responses, Anthropic Messages and Gemini APIs.
//!
//! ```ignore
//! let model = ScriptedModel::start();
//! let script = model.script([ModelStep::run("sleep 1"), ModelStep::answer("Done.")]);
//! // Any agent whose prompt contains `script.prompt()` now runs that command, then gives that answer.
//! ```
//!
//! The newest message that holds a script's word picks that script, so give every prompt a script of its own.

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

use request::ModelApi;
pub use request::ModelRequest;
pub use script::ModelStep;
use script::{ModelReply, ScriptState};

/// How long a test waits for anything. Only a failing test waits this long.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

/// The answer to a prompt that names no script, and to any request after a script's last step.
pub const UNSCRIPTED: &str = "Nothing is scripted for this.";

/// The model's server. It runs on a thread of its own until it is dropped.
pub struct ScriptedModel {
    url: String,
    state: Arc<Mutex<ModelState>>,
    _serving: oneshot::Sender<()>,
}

/// What the server shares with the test.
#[derive(Default)]
struct ModelState {
    scripts: Vec<ScriptHandle>,
    served: usize,
}

impl ScriptedModel {
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<ModelState>>::default();
        let routes = Router::new().fallback(respond).layer(DefaultBodyLimit::disable()).with_state(state.clone());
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
        Self { url, state, _serving: serving }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// How many requests would have cost tokens.
    pub fn served(&self) -> usize {
        self.state.lock().unwrap().served
    }

    /// Registers steps that are played once, in order, across as many requests and runs as that takes.
    pub fn script(&self, steps: impl IntoIterator<Item = ModelStep>) -> ScriptHandle {
        let scripts = &mut self.state.lock().unwrap().scripts;
        let progress = watch::Sender::new(ScriptState::new(steps.into_iter().collect()));
        let script = ScriptHandle { prompt: format!("cue{:05}", scripts.len()), progress };
        scripts.push(script.clone());
        script
    }

    pub fn answer(&self, text: &str) -> ScriptHandle {
        self.script([ModelStep::answer(text)])
    }

    /// A step that waits on a chain of `depth` helpers, the last of which plays `last`.
    pub fn helpers(&self, depth: usize, last: &ScriptHandle) -> ModelStep {
        let delegate =
            |step, _| ModelStep::Helper(self.script([step, ModelStep::answer("My helper is done.")]).prompt());
        (1..depth).fold(ModelStep::Helper(last.prompt()), delegate)
    }
}

/// A registered script, and what the model has seen of it.
#[derive(Clone)]
pub struct ScriptHandle {
    prompt: String,
    progress: watch::Sender<ScriptState>,
}

impl ScriptHandle {
    /// The word that plays this script.
    pub fn prompt(&self) -> String {
        self.prompt.clone()
    }

    /// Lets [`ModelStep::Pause`] and [`ModelStep::AnswerOnRelease`] go on, now and later.
    pub fn release(&self) {
        self.progress.send_modify(|script| script.released = true);
    }

    /// Every request that this script was picked for, oldest first.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.progress.borrow().requests.clone()
    }

    /// Waits for this script's first request.
    pub async fn asked(&self) -> ModelRequest {
        let mut script = self.progress.subscribe();
        let asked = tokio::time::timeout(WAIT_TIMEOUT, script.wait_for(|script| !script.requests.is_empty())).await;
        let script = asked.unwrap_or_else(|_| panic!("the model was never sent {}", self.prompt)).unwrap();
        script.requests[0].clone()
    }

    fn reply_to(&self, request: &ModelRequest) -> ModelReply {
        self.progress.send_modify(|script| script.requests.push(request.clone()));
        self.progress.borrow().reply_to(request)
    }

    /// Waits out the reply's hold, then moves the script past it. A reply that the agent abandons is played again.
    async fn deliver(self, reply: ModelReply) {
        if reply.held {
            self.progress.subscribe().wait_for(|script| script.released).await.unwrap();
        }
        self.progress.send_modify(|script| script.position = reply.then);
    }
}

async fn respond(State(state): State<Arc<Mutex<ModelState>>>, uri: Uri, body: String) -> Response {
    if uri.path().ends_with("/count_tokens") || uri.path().ends_with(":countTokens") {
        return Json(json!({"input_tokens": 100, "totalTokens": 100})).into_response();
    }
    let (Some(api), Ok(body)) = (ModelApi::at(uri.path()), serde_json::from_str::<Value>(&body)) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    state.lock().unwrap().served += 1;
    let request = ModelRequest::read(api, uri.path(), body);
    if request.is_on_the_side() {
        return wire::respond(&request, &ModelReply::text(r#"{"title": "Scripted"}"#), async {}).await;
    }
    let script = {
        let scripts = &state.lock().unwrap().scripts;
        // A message may quote older ones, so the youngest script in it wins.
        request
            .prompts
            .iter()
            .rev()
            .find_map(|text| scripts.iter().rfind(|script| text.contains(&script.prompt)))
            .cloned()
    };
    match script {
        Some(script) => {
            let reply = script.reply_to(&request);
            wire::respond(&request, &reply, script.deliver(reply.clone())).await
        }
        None => wire::respond(&request, &ModelReply::text(UNSCRIPTED), async {}).await,
    }
}
