//! What a thread does when the config has changed its agent or its folder: it keeps what it can, and tells of the rest.

use crate::conversation::notice::{ConfigChange, Notice};
use crate::conversation::placement::{PlacedFolder, Placement};
use crate::conversation::transition::Transition;

impl Transition<'_> {
    /// Goes on under its new name with an agent that the config has renamed.
    pub fn follow_renamed_agent(&mut self) {
        let agents = &self.policy.configured.agents;
        let (Some(old), Some(placement)) = (&self.saved.agent, &self.saved.placement) else { return };
        if agents.contains_key(old) || self.saved.turn.is_none() {
            return;
        }
        let mut choices = std::iter::once(&self.policy.channel.agent).chain(&self.policy.channel.agents);
        if let Some(new) = choices.find(|name| agents.get(*name) == Some(&placement.agent)) {
            self.post(Notice::ConfigChanged(ConfigChange::AgentRenamed { old: old.clone(), new: new.clone() }));
            self.saved.agent = Some(new.clone());
        }
    }

    /// Fixes the thread's agent and folder for the process that is about to start.
    pub(super) fn fix_placement(&mut self) {
        let agent = self.settings().agent_name().to_owned();
        if let Some(old) = self.saved.agent.replace(agent.clone())
            && old != agent
        {
            self.post(Notice::ConfigChanged(ConfigChange::AgentRemoved { old, new: agent.clone() }));
            self.saved.model = None;
            self.saved.effort = None;
            self.replace_session();
        }
        let setup = self.policy.configured.agents.get(&agent).cloned().unwrap_or_default();
        let Some(old) = self.saved.placement.take() else {
            let folder = PlacedFolder::of(&self.settings().folder());
            self.saved.placement = Some(Placement { folder, agent: setup });
            return;
        };
        let folder = self.keep_or_replace_folder(old.folder);
        if folder.loses_files(&old.agent.runs_in, &setup.runs_in) {
            let change = ConfigChange::Relocated { old: old.agent.runs_in, new: setup.runs_in.clone() };
            self.post(Notice::ConfigChanged(change));
        }
        self.saved.placement = Some(Placement { folder, agent: setup });
    }

    /// The folder in which the thread goes on: its own, unless that is a shared folder that has left the config.
    fn keep_or_replace_folder(&mut self, folder: PlacedFolder) -> PlacedFolder {
        let is_configured = folder.find_in_config(self.policy.channel, self.policy.configured).is_some();
        match folder {
            // Whoever takes a folder out of the config means agents to work there no more.
            PlacedFolder::Shared { path } if !is_configured => {
                self.post(Notice::ConfigChanged(ConfigChange::FolderRemoved { old: path }));
                self.replace_session();
                self.saved.grants.clear();
                PlacedFolder::of(&self.policy.channel.folder)
            }
            kept => kept,
        }
    }
}
