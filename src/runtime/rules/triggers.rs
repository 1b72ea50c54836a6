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
        let guard = self.one_at_a_time.lock(rule.name.clone()).await;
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
        // The thread saves the alert even if our caller gives up, as a read that is begun again does.
        let reception = threads.submit_as(&thread, input, arrival);
        let saving = tokio::spawn(async move {
            let _guard = guard;
            reception.await
        });
        Ok(Some(saving.await.expect("waiting for a thread does not panic")))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use serde_json::json;
    use tempfile::TempDir;
    use tokio::sync::mpsc;

    use super::*;
    use crate::runtime::testing::SignedIn;

    #[tokio::test]
    async fn the_next_alert_waits_until_one_is_saved_whose_sender_has_given_up() {
        let folder = TempDir::new().unwrap();
        let trigger = "triggers.triage = { channel = 'C0BUILDS001', from = ['B0MONITOR01'], prompt = 'Look', \
                       owner = 'U0ANA000001' }";
        let SignedIn { stand_in: _stand_in, slack, store, places, config } = SignedIn::new(&folder, trigger).await;
        let settings = CurrentSettings::new(config, places);
        let triggers =
            Triggers::new(slack.clone(), store.clone(), settings.clone(), AccessControl::new(slack, settings));
        let (opened, mut mailboxes) = mpsc::unbounded_channel();
        let threads = Threads::new(store, move |_, _, mailbox| opened.send(mailbox).unwrap());
        let alert = json!({"subtype": "bot_message", "bot_id": "B0MONITOR01", "ts": "1.000000", "text": "Disk full"});
        let alert = SlackMessage::parse(&"C0BUILDS001".into(), &alert).unwrap();

        let unread_mail = tokio::select! {
            outcome = triggers.consider(&alert, Arrival::Missed, &threads) => panic!("{outcome:?}"),
            mailbox = mailboxes.recv() => mailbox,
        };

        let next_alert = || triggers.one_at_a_time.lock("triage".into());
        assert!(next_alert().now_or_never().is_none());
        drop(unread_mail);
        drop(next_alert().await);
    }
}
