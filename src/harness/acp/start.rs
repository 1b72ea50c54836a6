//! From a fresh process to a session that takes prompts.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::failure::{SIGN_IN_NEEDED, quote, signed_out};
use super::mode::{self, Mode, Plan};
use crate::config::Permissions;
use crate::conversation::SessionId;
use crate::conversation::agent::{AgentExit, Event};
use crate::harness::machine::{Out, items, label, words};
use crate::harness::rpc::Refusal;

const VERSION: u64 = 1;
/// How many of an agent's models a warning lists.
const MODELS_LISTED: usize = 12;

#[derive(Debug, PartialEq)]
pub enum Step {
    Initialize,
    Open,
    Resume,
    /// A new session after a failed resume. Agents use one error for a lost session and for being broken, and a
    /// broken agent must not cost the thread its session.
    Control,
    /// With the reply that opened the session, from which the model is chosen next.
    SetMode(Box<Value>),
    /// With the models that the agent offers, for the warning.
    ChooseModel(String),
}

pub enum Next {
    Call(&'static str, Value, Step),
    Ready,
    Exit(AgentExit),
}

/// What the agent is asked for, and then what it turned out to be.
pub struct Start {
    pub title: Arc<str>,
    pub folder: PathBuf,
    pub session: Option<SessionId>,
    pub permissions: Permissions,
    /// The mode that the session must stay in.
    pub mode: Option<Mode>,
    wanted_model: Option<String>,
    pub model: Option<String>,
    /// It has faults of its own to make up for.
    pub is_opencode: bool,
    pub takes_images: bool,
}

impl Start {
    pub fn new(
        title: Arc<str>,
        folder: PathBuf,
        session: Option<SessionId>,
        model: Option<String>,
        permissions: Permissions,
    ) -> Self {
        Self {
            title,
            folder,
            session,
            permissions,
            mode: None,
            wanted_model: model,
            model: None,
            is_opencode: false,
            takes_images: false,
        }
    }

    pub fn begin(&self, out: &mut Out) -> Next {
        out.emit(Event::Stage(format!("waiting for {} to start", self.title)));
        Next::Call("initialize", greeting(), Step::Initialize)
    }

    pub fn advance(&mut self, step: Step, reply: Result<Value, Refusal>, out: &mut Out) -> Next {
        let title = &self.title;
        match (step, reply) {
            (Step::SetMode(opened), reply) => match self.confirm_mode(&reply, out) {
                Ok(()) => self.choose_model(&opened, out),
                Err(cause) => failed(cause),
            },
            (Step::ChooseModel(offered), Ok(reply)) => {
                let before = self.model.clone();
                self.model.clone_from(&self.wanted_model);
                self.note_model(&reply);
                if self.model == before {
                    return self.keep_model(&format!("it did not switch.{offered}"), out);
                }
                Next::Ready
            }
            (Step::ChooseModel(offered), Err(refusal)) => {
                self.keep_model(&format!("{}{offered}", quote(&refusal)), out)
            }
            (_, Err(refusal)) if refusal.code == SIGN_IN_NEEDED => failed(signed_out(title, &refusal)),
            (Step::Initialize, Ok(hello)) => self.greeted(&hello, out),
            (Step::Initialize, Err(refusal)) => failed(format!("{title} refused to start: {}", quote(&refusal))),
            (Step::Open, Ok(opened)) => {
                self.session = words(&opened["sessionId"]).map(SessionId::from);
                if self.session.is_none() {
                    return failed(format!("{title} opened a session without an id."));
                }
                self.choose_mode(opened, out)
            }
            (Step::Resume, Ok(opened)) => self.choose_mode(opened, out),
            (Step::Resume, Err(_)) => Next::Call("session/new", self.place(), Step::Control),
            (Step::Control, Ok(_)) => Next::Exit(AgentExit::SessionLost),
            (Step::Open | Step::Control, Err(refusal)) => {
                failed(format!("{title} could not open a session: {}", quote(&refusal)))
            }
        }
    }

    /// The parameters that open a session.
    pub fn place(&self) -> Value {
        json!({"cwd": self.folder.to_string_lossy(), "mcpServers": []})
    }

    /// The parameters that open the session again.
    pub fn place_of_session(&self) -> Value {
        let mut params = self.place();
        params["sessionId"] = json!(self.session);
        params
    }

    fn greeted(&mut self, hello: &Value, out: &mut Out) -> Next {
        if let Some(cause) = mismatch(&self.title, hello) {
            return failed(cause);
        }
        let can = &hello["agentCapabilities"];
        self.is_opencode = is_opencode(hello);
        self.takes_images = can["promptCapabilities"]["image"] == true;
        if self.session.is_none() {
            out.emit(Event::Stage("opening a session".into()));
            return Next::Call("session/new", self.place(), Step::Open);
        }
        out.emit(Event::Stage("resuming the session".into()));
        // A load replays the whole history, which a resume spares us.
        if can["sessionCapabilities"]["resume"].is_object() {
            Next::Call("session/resume", self.place_of_session(), Step::Resume)
        } else if can["loadSession"] == true {
            Next::Call("session/load", self.place_of_session(), Step::Resume)
        } else {
            Next::Exit(AgentExit::SessionLost)
        }
    }

    /// This is done at every start, since some agents forget their mode in a resume.
    fn choose_mode(&mut self, opened: Value, out: &mut Out) -> Next {
        let plan = if self.is_opencode { Plan::Leave } else { mode::plan(&self.title, &opened, self.permissions) };
        match plan {
            Plan::Leave => {}
            Plan::Keep(mode) => self.mode = Some(mode),
            Plan::Warn(warning) => out.emit(Event::Warning(warning)),
            Plan::Set(mode) => {
                out.emit(Event::Stage("setting its permissions".into()));
                let (method, params) = self.mode.insert(mode).request(self.session.as_ref());
                return Next::Call(method, params, Step::SetMode(Box::new(opened)));
            }
        }
        self.choose_model(&opened, out)
    }

    /// An error means that the agent must get no work, since it might not ask.
    pub fn confirm_mode(&mut self, reply: &Result<Value, Refusal>, out: &mut Out) -> Result<(), String> {
        let Some(mode) = &self.mode else { return Ok(()) };
        match mode.confirm(&self.title, reply) {
            Err(cause) if self.permissions == Permissions::Full => {
                self.mode = None;
                out.emit(Event::Warning(cause));
                Ok(())
            }
            confirmed => confirmed,
        }
    }

    /// The model is a configuration option in newer agents, and has a method of its own in older ones.
    fn choose_model(&mut self, opened: &Value, out: &mut Out) -> Next {
        let option = config_option(opened, "model");
        self.note_model(opened);
        let Some(wanted) = self.wanted_model.as_ref().filter(|&wanted| self.model.as_ref() != Some(wanted)) else {
            return Next::Ready;
        };
        let (method, params, offered) = if let Some(option) = option {
            let params = json!({"sessionId": self.session, "configId": option["id"], "value": wanted});
            ("session/set_config_option", params, offer(&option["options"], "value"))
        } else if opened["models"].is_object() {
            let params = json!({"sessionId": self.session, "modelId": wanted});
            ("session/set_model", params, offer(&opened["models"]["availableModels"], "modelId"))
        } else {
            return self.keep_model("it offers no choice of model.", out);
        };
        out.emit(Event::Stage("choosing the model".into()));
        Next::Call(method, params, Step::ChooseModel(offered))
    }

    /// Takes the model in use from a reply or an update that names it.
    pub fn note_model(&mut self, news: &Value) {
        let option = config_option(news, "model");
        let current = option.map_or(&news["models"]["currentModelId"], |option| &option["currentValue"]);
        if let Some(current) = words(current) {
            self.model = Some(label(current));
        }
    }

    fn keep_model(&mut self, cause: &str, out: &mut Out) -> Next {
        let wanted = self.wanted_model.take().unwrap_or_default();
        let kept = self.model.as_deref().unwrap_or("its own model");
        out.emit(Event::ModelDeclined(format!("{} goes on with {kept} instead of {wanted}: {cause}", self.title)));
        Next::Ready
    }
}

pub fn is_opencode(hello: &Value) -> bool {
    hello["agentInfo"]["name"] == "OpenCode"
}

/// The option of this category among the `configOptions` of a reply or an update.
pub fn config_option<'a>(news: &'a Value, category: &str) -> Option<&'a Value> {
    items(&news["configOptions"]).iter().find(|option| option["category"] == category || option["id"] == category)
}

/// With no file or terminal capabilities, the agent uses its own tools, where it runs. Without `notices`, codex-acp
/// would put its warnings in the answer.
pub fn greeting() -> Value {
    json!({
        "protocolVersion": VERSION,
        "clientCapabilities": {"fs": {"readTextFile": false, "writeTextFile": false}, "terminal": false, "session": {"notices": {}}},
        "clientInfo": {"name": "turnwatch", "version": env!("CARGO_PKG_VERSION")},
    })
}

/// Why we cannot talk to the agent that answered the greeting with `hello`.
pub fn mismatch(title: &str, hello: &Value) -> Option<String> {
    let theirs = hello["protocolVersion"].as_u64().filter(|&theirs| theirs != VERSION)?;
    Some(format!("{title} speaks version {theirs} of the Agent Client Protocol, and turnwatch speaks {VERSION}."))
}

fn offer(models: &Value, key: &str) -> String {
    let names: Vec<_> = items(models).iter().filter_map(|model| words(&model[key])).take(MODELS_LISTED).collect();
    if names.is_empty() { String::new() } else { format!("\nIts models include {}.", label(&names.join(", "))) }
}

fn failed(cause: String) -> Next {
    Next::Exit(AgentExit::Failed(cause))
}
