//! What a thread reads when the config has changed under it.

use super::Wording;
use crate::conversation::AgentLocation;
use crate::conversation::notice::ConfigChange;

impl Wording {
    pub(super) fn config_change(&self, change: &ConfigChange) -> String {
        match change {
            ConfigChange::AgentRenamed { old, new } => format!(
                "The agent {} has been renamed {} in the config. The session goes on.",
                self.code(old),
                self.code(new)
            ),
            ConfigChange::AgentRemoved { old, new } => format!(
                "The config no longer has the agent {}: it was removed, or renamed and changed. \
                 This thread goes on with {} in a new session, which is given the thread so far.",
                self.code(old),
                self.code(new)
            ),
            ConfigChange::FolderRemoved { old } => format!(
                "The config no longer has this thread's folder, {}, so the thread can't go on there. \
                 It moves to the channel's folder, in a new session that is given the thread so far.",
                self.code(&old.to_string_lossy())
            ),
            ConfigChange::Relocated { old, new } => format!(
                "This thread's agent ran {}, and now runs {}. Files in the old place have not moved with it.",
                self.location(old),
                self.location(new)
            ),
        }
    }

    fn location(&self, location: &AgentLocation) -> String {
        match location {
            AgentLocation::Container => "in a container".to_owned(),
            AgentLocation::Kubernetes { context, namespace } => {
                let namespace = namespace.as_ref().map(|name| format!(" in the namespace {}", self.code(name)));
                let context = context.as_ref().map(|name| format!(" of {}", self.code(name)));
                format!("in a pod{}{}", namespace.unwrap_or_default(), context.unwrap_or_default())
            }
            AgentLocation::Local { user, workspaces } => {
                let user = user.as_ref().map_or("the bot's user".to_owned(), |user| self.code(user));
                format!("as {user} under {}", self.code(&workspaces.to_string_lossy()))
            }
        }
    }
}
