//! Takes each alert to its thread, or counts it as skipped.

use std::sync::Arc;

use crate::config::TriggerConfig;
use crate::conversation::alerts::{Alert, SkipReason, TitleKey, request_body};
use crate::conversation::{Author, Input, Rule, RuleName, RuleRequest, ThreadId};
use crate::process::KeyedMutex;
use crate::runtime::access::AccessControl;
use crate::runtime::settings::CurrentSettings;
use crate::runtime::threads::{Arrival, Reception, Threads};
use crate::slack::inbound::SlackMessage;
use crate::slack::{LookupError, Slack};
use crate::store::{self, Store};

/// Fires the config's triggers. Clones share the order in which they do.
#[derive(Clone)]
pub struct Triggers {
    slack: Slack,
    store: Store,
    settings: CurrentSettings,
    access: AccessControl,
    /// A trigger judges an alert only once the one before it is saved.
    one_at_a_time: Arc<KeyedMutex<RuleName>>,
}

impl Triggers {
    pub fn new(slack: Slack, store: Store, settings: CurrentSettings, access: AccessControl) -> Self {
        Self { slack, store, settings, access, one_at_a_time: Arc::default() }
    }

    /// Whether some trigger listens to the message's app in its channel.
    pub fn listens_to(&self, message: &SlackMessage) -> bool {
        self.settings.get().config.triggers.iter().any(|trigger| self.is_source(trigger, message))
    }

    /// The first trigger that the message matches, unless one has had it before. What an app adds in the thread of an
    /// alert, such as a graph, belongs to that alert.
    pub fn matching(&self, message: &SlackMessage) -> store::Result<Option<TriggerConfig>> {
        let is_alert = |ts| self.store.read().has_alert(&message.channel, ts);
        if !self.listens_to(message) || is_alert(message.ts)? || is_alert(message.thread().root)? {
            return Ok(None);
        }
        let words = self.slack.all_words(message);
        let matches = |trigger: &&TriggerConfig| {
            self.is_source(trigger, message) && trigger.pattern.as_ref().is_none_or(|pattern| pattern.is_match(&words))
        };
        Ok(self.settings.get().config.triggers.iter().find(matches).cloned())
    }

    fn is_source(&self, trigger: &TriggerConfig, message: &SlackMessage) -> bool {
        trigger.rule.channel == message.channel.as_str()
            && message.app_ids.iter().any(|id| trigger.from.contains(id))
            && !self.slack.is_own(message)
    }

    /// Fires for the message or skips it, and waits until that is saved. Gives nothing if the message is no new alert.
    pub async fn consider(
        &self,
        message: &SlackMessage,
        arrival: Arrival,
        threads: &Threads,
    ) -> Result<Option<Reception>, LookupError> {
        let Some(trigger) = self.matching(message)? else { return Ok(None) };
        let rule = Rule::from(&trigger.rule);
        let _guard = self.one_at_a_time.lock(rule.name.clone()).await;
        // What a person posts through an app is theirs.
        let Author::App(app) = self.slack.author(message).await? else { return Ok(None) };
        let owner_has_access = self.access.allows_owner(&message.channel, &rule.owner).await?;

        let thread = message.thread();
        let alert = Alert { trigger: rule.name.clone(), ts: message.ts, title: TitleKey::of(&message.title) };
        let reason = if owner_has_access {
            let reach = Alert::reach(&trigger);
            let firings =
                self.store.read().firings(&rule.name, &thread.channel, alert.ts.before(reach), alert.ts + reach)?;
            alert.skip_reason(&trigger, &firings)
        } else {
            Some(SkipReason::OwnerLostAccess(rule.owner.clone()))
        };
        // Another copy of the message may have been ahead in the line.
        if self.store.read().has_alert(&thread.channel, alert.ts)? {
            return Ok(None);
        }
        let (thread, input) = if let Some(reason) = reason {
            let latest = self.store.read().skip_count(&rule.name, &thread.channel, &reason)?;
            let skip = alert.count_skip(thread.root, reason, latest);
            (ThreadId { root: skip.root, ..thread }, Input::AlertSkipped(alert, skip))
        } else {
            let author = Author::App(app.clone());
            let material = self.slack.translate(message, author.clone()).body;
            let body = request_body(&trigger.rule.prompt, app, self.slack.permalink(&thread, alert.ts), material);
            (thread, Input::Rule(Box::new(RuleRequest { rule, ts: alert.ts, author, body, alert: Some(alert) })))
        };
        Ok(Some(threads.submit_as(&thread, input, arrival).await))
    }
}
