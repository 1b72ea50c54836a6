//! From a fresh process to a session that takes prompts.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::catalog::AcpCatalog;
use super::failure::{SIGN_IN_NEEDED, quote, signed_out};
use super::mode::{self, ModePlan, RequiredMode};
use super::wire::{InitializeResponse, SessionConfig};
use crate::config::Permissions;
use crate::conversation::SessionId;
use crate::conversation::agent::{AgentExit, Event};
use crate::harness::json;
use crate::harness::machine::Out;
use crate::harness::rpc::RpcResult;
use crate::harness::translate::label;

const PROTOCOL_VERSION: u64 = 1;
/// How many of an agent's models a warning lists.
const MODELS_LISTED: usize = 12;

/// A call to make to the agent.
pub struct AcpCall {
    pub method: &'static str,
    pub params: Value,
}

impl AcpCall {
    pub fn set_config_option(session: Option<&SessionId>, option_id: &Value, value: &str) -> Self {
        let params = json!({"sessionId": session, "configId": option_id, "value": value});
        Self { method: "session/set_config_option", params }
    }
}

/// Why a call was made while the session is set up.
pub enum SetupPurpose {
    Initialize,
    OpenNew,
    /// Resumes or loads the session.
    ///
    /// `can_load` says whether `session/load` is left to try. Some agents offer a resume that they don't have.
    Resume {
        can_load: bool,
    },
    /// Opens a new session after a failed resume, only to see whether that works. Agents use one error for a lost
    /// session and for being broken, and a broken agent must not cost the thread its session.
    CheckHealth,
    /// Sets the mode. This holds the reply that opened the session, from which the model is chosen next.
    SetMode(Box<SessionConfig>),
    /// Sets the model. This holds a sentence that lists the agent's models, for the warning if that fails.
    SetModel(String),
    SetEffort,
}

/// What the set-up of a session needs next.
pub enum SetupAction {
    Call(AcpCall, SetupPurpose),
    Ready,
    Exit(AgentExit),
}

/// The session that we want of an agent, and what the agent has turned out to be.
pub struct AcpSession {
    /// What the thread calls the agent.
    pub title: Arc<str>,
    pub folder: PathBuf,
    pub id: Option<SessionId>,
    pub permissions: Permissions,
    /// The mode that the session must stay in.
    pub mode: Option<RequiredMode>,
    wanted_model: Option<String>,
    /// The model in use, if the agent has named it.
    pub model: Option<String>,
    pub wanted_effort: Option<String>,
    /// The id of the configuration option for the effort, which can come and go with the model.
    effort_option: Option<Value>,
    pub catalog: AcpCatalog,
    /// The MCP servers that we add to the agent's own.
    pub mcp_servers: Vec<Value>,
    /// The `_meta` with which the session is opened.
    pub extension: Option<Value>,
    /// opencode has faults of its own that the client makes up for.
    pub is_opencode: bool,
    pub takes_images: bool,
}

impl AcpSession {
    pub fn new(
        title: Arc<str>,
        folder: PathBuf,
        id: Option<SessionId>,
        wanted_model: Option<String>,
        permissions: Permissions,
    ) -> Self {
        Self {
            title,
            folder,
            id,
            permissions,
            mode: None,
            wanted_model,
            model: None,
            wanted_effort: None,
            effort_option: None,
            catalog: AcpCatalog::default(),
            mcp_servers: Vec::new(),
            extension: None,
            is_opencode: false,
            takes_images: false,
        }
    }

    pub fn begin_setup(&self, out: &mut Out) -> SetupAction {
        out.emit(Event::Stage(format!("waiting for {} to start", self.title)));
        call("initialize", initialize_params(), SetupPurpose::Initialize)
    }

    /// Takes the reply to a call of the set-up.
    pub fn continue_setup(&mut self, purpose: SetupPurpose, reply: RpcResult, out: &mut Out) -> SetupAction {
        let title = &self.title;
        match (purpose, reply) {
            (SetupPurpose::SetMode(opened), reply) => match self.confirm_mode(&reply, out) {
                Ok(()) => self.choose_model(&opened, out),
                Err(cause) => failed(cause),
            },
            (SetupPurpose::SetModel(offered), reply) => self.confirm_model(&reply, &offered, out),
            (SetupPurpose::SetEffort, Ok(_)) => SetupAction::Ready,
            (SetupPurpose::SetEffort, Err(error)) => self.give_up_effort(&quote(&error), out),
            (_, Err(error)) if error.code == SIGN_IN_NEEDED => failed(signed_out(title, &error)),
            (SetupPurpose::Initialize, Ok(reply)) => self.open(&json::read(&reply), out),
            (SetupPurpose::Initialize, Err(error)) => failed(format!("{title} refused to start: {}", quote(&error))),
            (SetupPurpose::OpenNew, Ok(reply)) => {
                let opened: SessionConfig = json::read(&reply);
                self.id = opened.session_id.as_deref().map(SessionId::from);
                if self.id.is_none() {
                    return failed(format!("{title} opened a session without an id."));
                }
                self.choose_mode(opened, out)
            }
            (SetupPurpose::Resume { .. }, Ok(reply)) => self.choose_mode(json::read(&reply), out),
            (SetupPurpose::Resume { can_load: true }, Err(_)) => self.load(),
            (SetupPurpose::Resume { can_load: false }, Err(_)) => {
                call("session/new", self.new_params(), SetupPurpose::CheckHealth)
            }
            (SetupPurpose::CheckHealth, Ok(_)) => SetupAction::Exit(AgentExit::SessionLost),
            (SetupPurpose::OpenNew | SetupPurpose::CheckHealth, Err(error)) => {
                failed(format!("{title} could not open a session: {}", quote(&error)))
            }
        }
    }

    /// The parameters of `session/new`.
    pub fn new_params(&self) -> Value {
        let mut params = json!({"cwd": self.folder.to_string_lossy(), "mcpServers": self.mcp_servers});
        if let Some(extension) = &self.extension {
            params["_meta"] = extension.clone();
        }
        params
    }

    /// The parameters of `session/load` and `session/resume`.
    pub fn load_params(&self) -> Value {
        let mut params = self.new_params();
        params["sessionId"] = json!(self.id);
        params
    }

    fn load(&self) -> SetupAction {
        call("session/load", self.load_params(), SetupPurpose::Resume { can_load: false })
    }

    /// Whether a frame that names the session `named` is about another one, which can only be a helper's.
    pub fn is_other(&self, named: Option<&str>) -> bool {
        named.is_some() && named != self.id.as_ref().map(SessionId::as_str)
    }

    /// Opens or resumes the session, as far as the agent's greeting allows.
    fn open(&mut self, greeting: &InitializeResponse, out: &mut Out) -> SetupAction {
        if let Err(cause) = check_version(&self.title, greeting) {
            return failed(cause);
        }
        let capabilities = &greeting.agent_capabilities;
        self.is_opencode = greeting.agent_info.is_opencode();
        self.takes_images = capabilities.prompt_capabilities.image;
        if self.id.is_none() {
            out.emit(Event::Stage("opening a session".into()));
            return call("session/new", self.new_params(), SetupPurpose::OpenNew);
        }
        out.emit(Event::Stage("resuming the session".into()));
        // A load replays the whole history, which a resume spares us.
        if capabilities.session_capabilities.resume.is_some() {
            call("session/resume", self.load_params(), SetupPurpose::Resume { can_load: capabilities.load_session })
        } else if capabilities.load_session {
            self.load()
        } else {
            SetupAction::Exit(AgentExit::SessionLost)
        }
    }

    /// Sets the mode if need be. This is done at every start, since some agents forget their mode in a resume.
    fn choose_mode(&mut self, opened: SessionConfig, out: &mut Out) -> SetupAction {
        let plan = if self.is_opencode { ModePlan::Leave } else { mode::plan(&self.title, &opened, self.permissions) };
        match plan {
            ModePlan::Leave => {}
            ModePlan::Keep(mode) => self.mode = Some(mode),
            ModePlan::Warn(warning) => out.emit(Event::Warning(warning)),
            ModePlan::Set(mode) => {
                out.emit(Event::Stage("setting its permissions".into()));
                let call = mode.set_call(self.id.as_ref());
                self.mode = Some(mode);
                return SetupAction::Call(call, SetupPurpose::SetMode(Box::new(opened)));
            }
        }
        self.choose_model(&opened, out)
    }

    /// Reads the reply to a call that set the mode. After an error the agent must get no work, since it might not ask.
    pub fn confirm_mode(&mut self, reply: &RpcResult, out: &mut Out) -> Result<(), String> {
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

    /// Sets the model if need be. It is a configuration option in newer agents, and has its own method in older ones.
    fn choose_model(&mut self, opened: &SessionConfig, out: &mut Out) -> SetupAction {
        self.note_config(opened);
        let wanted = match &self.wanted_model {
            Some(wanted) if self.model.as_ref() != Some(wanted) => wanted,
            _ => return self.choose_effort(out),
        };
        let offered = list_models(opened.offered_models());
        let action = if let Some(option) = opened.model_option() {
            let call = AcpCall::set_config_option(self.id.as_ref(), &option.id, wanted);
            SetupAction::Call(call, SetupPurpose::SetModel(offered))
        } else if opened.models.is_some() {
            call("session/set_model", json!({"sessionId": self.id, "modelId": wanted}), SetupPurpose::SetModel(offered))
        } else {
            return self.give_up_model("it offers no choice of model.", out);
        };
        out.emit(Event::Stage("choosing the model".into()));
        action
    }

    /// Reads the reply to a call that set the model.
    fn confirm_model(&mut self, reply: &RpcResult, offered: &str, out: &mut Out) -> SetupAction {
        let reply = match reply {
            Ok(reply) => reply,
            Err(error) => return self.give_up_model(&format!("{}{offered}", quote(error)), out),
        };
        let before = std::mem::replace(&mut self.model, self.wanted_model.clone());
        self.note_config(&json::read(reply));
        if self.model == before && before != self.wanted_model {
            return self.give_up_model(&format!("it did not switch.{offered}"), out);
        }
        self.choose_effort(out)
    }

    fn choose_effort(&self, out: &mut Out) -> SetupAction {
        match (&self.wanted_effort, &self.effort_option) {
            (None, _) => SetupAction::Ready,
            (Some(_), None) => self.give_up_effort("this model has no such setting.", out),
            (Some(effort), Some(option)) => {
                SetupAction::Call(AcpCall::set_config_option(self.id.as_ref(), option, effort), SetupPurpose::SetEffort)
            }
        }
    }

    /// Gives up on the wanted effort, and tells the thread why.
    fn give_up_effort(&self, cause: &str, out: &mut Out) -> SetupAction {
        let wanted = self.wanted_effort.as_deref().unwrap_or_default();
        out.emit(Event::Warning(format!("{} goes on without the effort {wanted}: {cause}", self.title)));
        SetupAction::Ready
    }

    /// Takes from a reply or an update what it says of the model in use and of the choices.
    pub fn note_config(&mut self, config: &SessionConfig) {
        self.catalog.note_config(config);
        if config.effort_option().is_some() || config.model_option().is_some() {
            self.effort_option = config.effort_option().map(|option| option.id.clone());
        }
        if let Some(current) = config.current_model() {
            self.model = Some(label(current));
        }
    }

    /// Gives up on the wanted model, and tells the thread why.
    fn give_up_model(&mut self, cause: &str, out: &mut Out) -> SetupAction {
        let wanted = self.wanted_model.take().unwrap_or_default();
        let kept = self.model.as_deref().unwrap_or("its own model");
        out.emit(Event::ModelDeclined(format!("{} goes on with {kept} instead of {wanted}: {cause}", self.title)));
        self.choose_effort(out)
    }
}

/// The parameters of `initialize`.
///
/// With no file or terminal capabilities, the agent uses its own tools, where it runs. Without `notices`, codex-acp
/// would put its warnings in the answer.
pub fn initialize_params() -> Value {
    json!({
        "protocolVersion": PROTOCOL_VERSION,
        "clientCapabilities": {
            "fs": {"readTextFile": false, "writeTextFile": false},
            "terminal": false,
            "session": {"notices": {}},
        },
        "clientInfo": {"name": "turnwatch", "version": env!("CARGO_PKG_VERSION")},
    })
}

/// Checks that the agent speaks our version of the protocol, or names none. The error is a sentence.
pub fn check_version(title: &str, greeting: &InitializeResponse) -> Result<(), String> {
    match greeting.protocol_version {
        None | Some(PROTOCOL_VERSION) => Ok(()),
        Some(theirs) => Err(format!(
            "{title} speaks version {theirs} of the Agent Client Protocol, and turnwatch speaks {PROTOCOL_VERSION}."
        )),
    }
}

/// A sentence on a new line that names some of `models`, or nothing if there are none.
fn list_models(mut names: Vec<&str>) -> String {
    names.truncate(MODELS_LISTED);
    if names.is_empty() { String::new() } else { format!("\nIts models include {}.", label(&names.join(", "))) }
}

fn call(method: &'static str, params: Value, purpose: SetupPurpose) -> SetupAction {
    SetupAction::Call(AcpCall { method, params }, purpose)
}

fn failed(cause: String) -> SetupAction {
    SetupAction::Exit(AgentExit::Failed(cause))
}
