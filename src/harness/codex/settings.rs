//! What an agent's settings mean to Codex.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::config::Permissions;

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

/// What a session of Codex is started or resumed with.
pub struct CodexSettings {
    pub folder: PathBuf,
    pub permissions: Permissions,
    pub network: bool,
    /// The folder is this thread's own clone, so Codex may write to its `.git`.
    pub own_clone: bool,
    pub model: Option<String>,
}

impl CodexSettings {
    /// The parameters for `thread/start`. `thread/resume` gets them too, so that a changed setting reaches an old
    /// session.
    pub fn for_thread(&self) -> Value {
        let CodexPolicy { approval, sandbox } = CodexPolicy::for_permissions(self.permissions);
        let mut params = json!({
            "cwd": self.folder.to_string_lossy(),
            "approvalPolicy": approval,
            "approvalsReviewer": "user",
            "sandbox": sandbox,
            "config": {"sandbox_workspace_write.network_access": self.network},
        });
        if self.own_clone {
            // The sandbox keeps `.git` read-only unless it is a root of its own.
            let git = self.folder.join(".git");
            params["config"]["sandbox_workspace_write.writable_roots"] = json!([git.to_string_lossy()]);
        }
        if let Some(model) = &self.model {
            params["model"] = json!(model);
        }
        params
    }

    /// The parameters for `turn/start`, the only place where a read-only sandbox can be given the network.
    pub fn for_turn(&self) -> Value {
        match self.permissions {
            Permissions::Ask if self.network => json!({"sandboxPolicy": {"type": "readOnly", "networkAccess": true}}),
            _ => json!({}),
        }
    }
}
