//! The requests of triggers and schedules: how they come in, and what they may do.

use std::sync::Arc;

use crate::conversation::alerts::{Alert, SkipCount};
use crate::conversation::notice::Notice;
use crate::conversation::prompt::Framing;
use crate::conversation::state::ThreadOpening;
use crate::conversation::state::material::SeenMessage;
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::request::{Request, RequestSource};
use crate::conversation::state::unattended::ScheduledRoot;
use crate::conversation::transition::Transition;
use crate::conversation::{Actor, HistoryRecord, RuleRequest};

impl Transition<'_> {
    pub fn on_rule_request(&mut self, RuleRequest { rule, ts, author, body, alert }: RuleRequest) {
        let rule = Actor::Rule(Arc::new(rule));
        if self.saved.opened().is_none() {
            self.saved.opening = Some(ThreadOpening { by: rule.clone(), ts, earlier_messages_due: ts != self.root });
        }
        let source = if let Some(alert) = alert {
            self.record(HistoryRecord::AlertSeen { alert, skip: None });
            RequestSource::Alert { ts }
        } else {
            let post = self.saved.ids.allocate();
            self.record(HistoryRecord::RootPosted(post));
            if self.saved.remarks.is_empty() {
                self.saved.scheduled_root = ScheduledRoot::Alone(post);
            }
            RequestSource::Schedule { ts }
        };
        // An earlier version of an alert, which did not match, may have been kept as context.
        self.saved.remarks.remove(ts);
        self.saved.seen_material.remember(SeenMessage { ts, keys: body.material_keys(), was_empty: false });
        let place = self.effects.records.len();
        let text = body.text.clone();
        let request = Request::framed(rule.clone(), body, Framing::Unattended);
        let state = self.enqueue(QueueEntry::new(source, rule, request).in_own_turn());
        let records = [
            HistoryRecord::Message { ts, client_id: None, author: Some(author), text, state },
            HistoryRecord::MessageMoved { ts, state },
        ];
        self.effects.records.splice(place..place, records);
    }

    pub fn on_alert_skipped(&mut self, alert: Alert, skip: SkipCount) {
        let post = self.saved.skip_posts.post_for(skip.first, &mut self.saved.ids);
        let notice =
            Notice::AlertsSkipped { trigger: alert.trigger.clone(), reason: skip.reason.clone(), count: skip.count };
        self.show(post, notice);
        self.record(HistoryRecord::AlertSeen { alert, skip: Some(skip) });
    }

    /// Whether a rule is involved, and the running process would do more without asking than this request may.
    pub fn is_too_permissive_for(&self, entry: &QueueEntry) -> bool {
        let Some(link) = &self.live.link else { return false };
        (entry.rule_permissions().is_some() || link.requester.rule().is_some())
            && entry.request.starts_work()
            && self.live.permissions > self.settings().permissions_for(Some(entry))
    }

    /// Whether the request needs another process, and ending this one would end work in the background.
    pub fn waits_for_other_process(&self, entry: &QueueEntry) -> bool {
        self.is_too_permissive_for(entry) && self.has_background_work()
    }

    /// Whether the process was started for a rule and the starting turn is a person's, or the other way round, or it has
    /// other permissions than that turn's.
    pub fn was_started_for_another(&self) -> bool {
        let Some((entry, link)) = self.saved.starting_request().zip(self.live.link.as_ref()) else { return false };
        link.requester.rule().is_some() != entry.requester.rule().is_some()
            || self.live.permissions != self.settings().permissions_for(Some(entry))
    }
}
