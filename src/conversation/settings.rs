//! The config as it applies to one thread, with what people have chosen there.

use std::time::Duration;

use super::agent::Abilities;
use super::notice::Feature;
use super::prompt::briefing;
use super::repo::repository_briefing;
use super::state::queue::QueueEntry;
use super::{Policy, SavedState};
use crate::config::{Folder, Permissions, Repository};

/// A thread's agent, model, folder and permissions. It only reads.
#[derive(Clone, Copy)]
pub(super) struct ThreadSettings<'a> {
    pub saved: &'a SavedState,
    pub policy: &'a Policy<'a>,
}

impl<'a> ThreadSettings<'a> {
    pub fn agent_name(self) -> &'a str {
        self.saved.agent(&self.policy.channel.agent, |name| self.policy.abilities.contains_key(name))
    }

    pub fn abilities(self) -> Abilities {
        self.policy.abilities.get(self.agent_name()).copied().unwrap_or_default()
    }

    pub fn has(self, feature: Feature) -> bool {
        let can = self.abilities();
        match feature {
            Feature::Goals => can.goals,
            Feature::Screen => can.screen,
            Feature::Models => can.choose_model,
            Feature::Effort => can.effort,
            Feature::Skills => can.skills,
            Feature::Compact => can.compact,
            Feature::Plans => can.plans,
            Feature::Steps => can.steps,
            Feature::Repos => !self.policy.channel.choices().is_empty(),
            Feature::PullRequests => self.repository_on_forge().is_some(),
        }
    }

    /// The model that the thread asks its agent to use.
    pub fn wanted_model(self) -> Option<&'a str> {
        let channel = self.policy.channel;
        match &self.saved.model {
            Some(model) => Some(model),
            // The channel's model is a model of the channel's agent.
            None if self.agent_name() == channel.agent => channel.model.as_deref(),
            None => None,
        }
    }

    /// What the agent may do for this request without asking.
    pub fn permissions_for(self, entry: Option<&QueueEntry>) -> Permissions {
        let of_agent = self.policy.configured.permissions.get(self.agent_name()).copied();
        entry.and_then(QueueEntry::rule_permissions).or(of_agent).unwrap_or_default()
    }

    pub fn folder(self) -> Folder {
        self.saved.folder(self.policy.channel, self.policy.configured)
    }

    /// The thread's repository, if it has a clone.
    pub fn repository(self) -> Option<Repository> {
        match self.folder() {
            Folder::Clone(repository) => Some(repository),
            Folder::Scratch | Folder::Shared(_) => None,
        }
    }

    /// The thread's repository, if a forge serves it.
    pub fn repository_on_forge(self) -> Option<Repository> {
        self.repository().filter(|repository| repository.forge.is_some())
    }

    pub fn poll_interval(self) -> Option<Duration> {
        self.policy.configured.polls.get(&self.repository()?.forge?).copied()
    }

    /// What the agent is to know for its whole session.
    pub fn briefing(self) -> String {
        let link = self.policy.thread_link.as_deref();
        let repository = self.repository().map(|repository| repository_briefing(&repository, link));
        briefing(repository.as_deref(), self.policy.channel.instructions.as_deref())
    }
}
