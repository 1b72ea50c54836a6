//! What an agent's settings mean to Codex.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::config::Permissions;

pub struct Settings {
    pub folder: PathBuf,
    pub permissions: Permissions,
    pub network: bool,
    pub own_clone: bool,
    pub model: Option<String>,
}

impl Settings {
    /// For `thread/start`, and for `thread/resume` too, so that a changed setting reaches an old session.
    pub fn for_thread(&self) -> Value {
        let (approval, sandbox) = match self.permissions {
            Permissions::Ask => ("on-request", "read-only"),
            Permissions::Edits => ("on-request", "workspace-write"),
            Permissions::Full => ("never", "danger-full-access"),
        };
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

    /// For `turn/start`, the only place where a read-only sandbox can be given the network.
    pub fn for_turn(&self) -> Value {
        match self.permissions {
            Permissions::Ask if self.network => json!({"sandboxPolicy": {"type": "readOnly", "networkAccess": true}}),
            _ => json!({}),
        }
    }
}
