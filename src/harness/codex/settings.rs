//! What an agent's settings mean to Codex.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::wire::{CodexConfig, CodexHook, OpenedThread};
use crate::config::Permissions;
use crate::conversation::agent::SessionSettings;
use crate::harness::slack_tools::TOOLS;

/// Codex's names for what `permissions` means.
pub struct CodexPolicy {
    /// When Codex asks.
    pub approval: &'static str,
    /// What a command may do without asking.
    pub sandbox: &'static str,
}

impl CodexPolicy {
    pub fn for_permissions(permissions: Permissions) -> Self {
        match permissions {
            Permissions::Ask => Self { approval: "on-request", sandbox: "read-only" },
            Permissions::Edits => Self { approval: "on-request", sandbox: "workspace-write" },
            Permissions::Full => Self { approval: "never", sandbox: "danger-full-access" },
        }
    }
}

/// The setting with which one process trusts a folder, and nothing is written to the operator's `config.toml`.
pub fn trust(folder: &Path) -> String {
    format!(r#"projects={{{}={{trust_level="trusted"}}}}"#, toml::Value::from(&*folder.to_string_lossy()))
}

/// The arguments that give one process these settings, each of which is `key=value`.
pub fn as_arguments(settings: Vec<String>) -> impl Iterator<Item = String> {
    settings.into_iter().flat_map(|setting| ["-c".to_owned(), setting])
}

/// What a session of Codex is started or resumed with, and what Codex has said that bears on later calls.
#[derive(Default)]
pub struct CodexSettings {
    pub folder: PathBuf,
    pub permissions: Permissions,
    pub network: bool,
    /// The folder is this thread's own clone, so Codex may write to its `.git`.
    pub own_clone: bool,
    pub model: Option<String>,
    pub session: SessionSettings,
    pub api_key: Option<String>,
    /// The operator's own settings, which ours would replace if they did not repeat them.
    pub configured: CodexConfig,
    /// The hooks of a repository that is trusted. Codex wants each of them trusted by its hash.
    pub repo_hooks: Vec<CodexHook>,
    pub opened: OpenedThread,
    /// Whether the session has been in plan mode, which Codex keeps until it is told another.
    pub has_planned: bool,
}

impl CodexSettings {
    /// Whether any of our settings adds to one that the operator may have.
    pub fn extends_config(&self) -> bool {
        self.own_clone || self.session.briefing.is_some()
    }

    /// The parameters for `thread/start`.
    ///
    /// They name no `cwd`, which is the process's anyway. With one, Codex would save the folder as trusted.
    pub fn for_start(&self) -> Value {
        let mut params = self.for_thread();
        params["dynamicTools"] = Value::from_iter(TOOLS.iter().map(|tool| {
            json!({"type": "function", "name": tool.name, "description": tool.description, "inputSchema": tool.schema()})
        }));
        params
    }

    /// The parameters for `thread/resume`, so that a changed setting reaches an old session.
    pub fn for_resume(&self) -> Value {
        let mut params = self.for_thread();
        params["cwd"] = json!(self.folder.to_string_lossy());
        params
    }

    fn for_thread(&self) -> Value {
        let CodexPolicy { approval, sandbox } = CodexPolicy::for_permissions(self.permissions);
        let mut config =
            json!({"sandbox_workspace_write.network_access": self.network, "tools.update_plan.enabled": true});
        if self.own_clone {
            // The sandbox keeps `.git` read-only unless it is a root of its own.
            let git = self.folder.join(".git");
            let configured = self.configured.sandbox_workspace_write.writable_roots.texts();
            config["sandbox_workspace_write.writable_roots"] = configured.chain([&*git.to_string_lossy()]).collect();
        }
        if let Some(effort) = &self.session.effort {
            config["model_reasoning_effort"] = json!(effort);
        }
        for hook in &self.repo_hooks {
            config["hooks.state"][&hook.key] = json!({"trusted_hash": hook.current_hash});
        }
        let mut params =
            json!({"approvalPolicy": approval, "approvalsReviewer": "user", "sandbox": sandbox, "config": config});
        if let Some(briefing) = &self.session.briefing {
            let texts =
                Vec::from_iter(self.configured.developer_instructions.as_deref().into_iter().chain([&**briefing]));
            params["developerInstructions"] = json!(texts.join("\n\n"));
        }
        if let Some(model) = &self.model {
            params["model"] = json!(model);
        }
        params
    }

    /// The parameters for `turn/start`, which stay in force for later turns. A plan also sets [`Self::has_planned`].
    pub fn for_turn(&mut self, is_planning: bool) -> Value {
        let mut params = json!({});
        self.has_planned |= is_planning;
        if self.has_planned {
            let effort = self.session.effort.as_ref().or(self.opened.reasoning_effort.as_ref());
            let settings =
                json!({"model": self.opened.model, "reasoning_effort": effort, "developer_instructions": null});
            params["collaborationMode"] =
                json!({"mode": if is_planning { "plan" } else { "default" }, "settings": settings});
            // Plan mode alone only asks the model not to write.
            let approval = if is_planning { "never" } else { CodexPolicy::for_permissions(self.permissions).approval };
            params["approvalPolicy"] = json!(approval);
            params["sandboxPolicy"] = self.opened.sandbox.clone();
        }
        // This is the only place where a read-only sandbox can be given the network.
        if is_planning || (self.permissions == Permissions::Ask && self.network) {
            let has_network = self.network || self.permissions == Permissions::Full;
            params["sandboxPolicy"] = json!({"type": "readOnly", "networkAccess": has_network});
        }
        if let Some(effort) = &self.session.effort {
            params["effort"] = json!(effort);
        }
        params
    }
}
