//! Says who may use the bot by the present config, and checks that again while their work waits or runs.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::settings::{BotSettings, CurrentSettings};
use crate::clock::now;
use crate::conversation::{AccessLoss, Actor, Author, ChannelId, CommandName, Intent, Message, Time, UserId};
use crate::slack::api::ApiError;
use crate::slack::inbound::SlackMessage;
use crate::slack::{AccessRole, Slack};

/// How often a thread with work checks, since a user group changes with no reload.
const CHECK_EVERY: Duration = Duration::from_mins(1);
/// How long a request that is about to run waits for Slack to say who is in a group, and how often it asks.
const ADMISSION_TIMEOUT: Duration = Duration::from_mins(1);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// Answers who may do what. An [`ApiError`] means that it can't be told just now.
#[derive(Clone)]
pub struct AccessControl {
    slack: Slack,
    settings: CurrentSettings,
}

/// Whether someone whose work is in a thread may still use the bot there.
pub enum AccessStatus {
    Kept,
    Lost(AccessLoss),
    /// Slack would not say.
    Unknown,
}

impl AccessControl {
    pub fn new(slack: Slack, settings: CurrentSettings) -> Self {
        Self { slack, settings }
    }

    pub async fn allows(&self, channel: &ChannelId, user: &UserId, role: AccessRole) -> Result<bool, ApiError> {
        Box::pin(self.slack.has_role(&self.settings.get().config, channel, user, role)).await
    }

    /// Whether the owner of a rule has access. Their rule goes on after they have left, so their account is looked at too.
    pub async fn allows_owner(&self, channel: &ChannelId, owner: &UserId) -> Result<bool, ApiError> {
        Ok(self.allows(channel, owner, AccessRole::User).await? && !Box::pin(self.slack.is_deactivated(owner)).await)
    }

    pub async fn is_admin(&self, user: &UserId) -> Result<bool, ApiError> {
        Box::pin(self.slack.is_admin(&self.settings.get().config, user)).await
    }

    /// Whether the person may press the buttons that end work in the channel. An admin may anywhere.
    pub async fn may_stop_in(&self, channel: &ChannelId, user: &UserId) -> Result<bool, ApiError> {
        Ok(self.allows(channel, user, AccessRole::User).await? || self.is_admin(user).await?)
    }

    /// A message in the core's terms, with its author and their access looked up.
    pub async fn translate(&self, message: &SlackMessage) -> Result<Message, ApiError> {
        let author = Box::pin(self.slack.author(message)).await?;
        let mut translated = self.slack.translate(message, author);
        if let Author::Person(user) = &translated.author {
            translated.allowed = self.allows(&message.channel, user, AccessRole::User).await?;
            match Intent::parse(&translated.body.text) {
                Intent::Command(CommandName::Allow, _) => {
                    translated.by_approver = self.allows(&message.channel, user, AccessRole::Approver).await?;
                }
                Intent::Command(CommandName::Schedule, _) if translated.allowed => {
                    translated.zone = Box::pin(self.slack.zone(user)).await;
                }
                _ => {}
            }
        }
        Ok(translated)
    }

    /// Whether a message is from a person who may use the bot in its channel.
    pub async fn allows_author(&self, message: &SlackMessage) -> Result<bool, ApiError> {
        Ok(self.translate(message).await?.allowed)
    }

    /// Finds out who of these people has lost access. Anyone whose status is unknown keeps it until the next check.
    pub async fn find_losses(&self, channel: &ChannelId, people: &[UserId]) -> Vec<AccessLoss> {
        let mut losses = Vec::new();
        for user in people {
            if let AccessStatus::Lost(loss) = self.status(channel, &Actor::Person(user.clone())).await
                && !losses.contains(&loss)
            {
                losses.push(loss);
            }
        }
        losses
    }

    /// The status of someone whose request is about to run. While it is unknown, Slack is asked again for a time.
    pub async fn wait_for_status(&self, channel: &ChannelId, requester: &Actor) -> AccessStatus {
        let asking = async {
            loop {
                match self.status(channel, requester).await {
                    AccessStatus::Unknown => sleep(ASK_AGAIN_AFTER).await,
                    known => return known,
                }
            }
        };
        timeout(ADMISSION_TIMEOUT, asking).await.unwrap_or(AccessStatus::Unknown)
    }

    pub async fn status(&self, channel: &ChannelId, actor: &Actor) -> AccessStatus {
        if !self.settings.get().config.allows_channel(channel.as_str()) {
            return AccessStatus::Lost(AccessLoss::Channel);
        }
        let Some(user) = actor.responsible() else { return AccessStatus::Kept };
        let is_allowed = match actor {
            Actor::Rule(_) => self.allows_owner(channel, user).await,
            _ => self.allows(channel, user, AccessRole::User).await,
        };
        match is_allowed {
            Ok(true) => AccessStatus::Kept,
            Ok(false) => AccessStatus::Lost(AccessLoss::Person(user.clone())),
            Err(_) => AccessStatus::Unknown,
        }
    }
}

/// When one thread checks its people's access: once a minute, and after each reload.
#[derive(Default)]
pub struct AccessCheckTimer {
    last: Option<LastCheck>,
}

/// When access was last checked, and by which settings.
struct LastCheck {
    at: Time,
    settings: Arc<BotSettings>,
}

impl AccessCheckTimer {
    pub fn next_at(&self) -> Option<Time> {
        self.last.as_ref().map(|last| last.at + CHECK_EVERY)
    }

    /// Says whether a check is due. If so, it counts as made.
    pub fn take_due(&mut self, settings: Arc<BotSettings>) -> bool {
        let is_due = match &self.last {
            Some(last) => !Arc::ptr_eq(&last.settings, &settings) || last.at + CHECK_EVERY <= now(),
            None => true,
        };
        if is_due {
            self.last = Some(LastCheck { at: now(), settings });
        }
        is_due
    }
}
