//! The requests of triggers and schedules: how they come in, what they may do, and how they end in silence.

use std::borrow::Cow;
use std::sync::Arc;

use super::Transition;
use crate::config::Permissions;
use crate::conversation::alerts::{Alert, SkipCount};
use crate::conversation::notice::Notice;
use crate::conversation::prompt::Framing;
use crate::conversation::state::material::SeenMessage;
use crate::conversation::state::process::ProcessState;
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::request::{Request, RequestSource};
use crate::conversation::state::{ThreadOpening, has_background_work};
use crate::conversation::unattended::{concludes_with_marker, without_marker};
use crate::conversation::{Actor, Gate, HistoryRecord, RuleRequest, Write};

/// Who may be looking at a thread whose run has had nothing to say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Silence {
    /// Nothing in the thread says that anything has run.
    Unnoticed,
    /// A person's message, or the first message of a scheduled run, would look unanswered.
    Noticed,
}

impl Transition<'_> {
    pub(super) fn on_rule_request(&mut self, RuleRequest { rule, ts, author, body, alert }: RuleRequest) {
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
            self.saved.lone_root = self.saved.remarks.is_empty().then_some(post);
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

    pub(super) fn on_alert_skipped(&mut self, alert: Alert, skip: SkipCount) {
        let post = self.saved.skip_posts.post_for(skip.first, &mut self.saved.ids);
        let notice =
            Notice::AlertsSkipped { trigger: alert.trigger.clone(), reason: skip.reason.clone(), count: skip.count };
        self.show(post, notice);
        self.record(HistoryRecord::AlertSeen { alert, skip: Some(skip) });
    }

    /// What the agent may do for this request without asking.
    pub(super) fn permissions_for(&self, entry: Option<&QueueEntry>) -> Permissions {
        let of_agent = self.policy.configured.permissions.get(self.agent_name()).copied();
        entry.and_then(QueueEntry::rule_permissions).or(of_agent).unwrap_or_default()
    }

    /// Whether a rule is involved, and the running process would do more without asking than this request may.
    pub(super) fn is_too_permissive_for(&self, entry: &QueueEntry) -> bool {
        let Some(link) = &self.live.link else { return false };
        (entry.rule_permissions().is_some() || link.requester.rule().is_some())
            && entry.request.starts_work()
            && self.live.permissions > self.permissions_for(Some(entry))
    }

    /// Whether the request needs another process, and ending this one would end work in the background.
    pub(super) fn waits_for_other_process(&self, entry: &QueueEntry) -> bool {
        self.is_too_permissive_for(entry) && has_background_work(self.saved, self.live)
    }

    /// Whether the process was started for a rule and the starting turn is a person's, or the other way round, or it has
    /// other permissions than that turn's.
    pub(super) fn was_started_for_another(&self) -> bool {
        let Some((entry, link)) = self.starting_request().zip(self.live.link.as_ref()) else { return false };
        link.requester.rule().is_some() != entry.requester.rule().is_some()
            || self.live.permissions != self.permissions_for(Some(entry))
    }

    /// Whether an answer to these requests is not to be posted. A person who has asked gets any words that it has.
    pub(super) fn says_nothing(&self, entries: &[QueueEntry], answer: &str) -> bool {
        let nobody_waits = entries.iter().all(QueueEntry::is_unattended);
        self.saved.knows_marker
            && concludes_with_marker(answer)
            && (nobody_waits || !without_marker(answer).contains(char::is_alphanumeric))
    }

    /// The agent's words, less the marker for having nothing to say.
    pub(super) fn unmarked<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.saved.knows_marker { without_marker(text) } else { Cow::Borrowed(text) }
    }

    pub(super) fn end_in_silence(&mut self, entries: &[QueueEntry]) {
        let is_noticed =
            |entry: &QueueEntry| !entry.is_unattended() || matches!(entry.source, RequestSource::Schedule { .. });
        self.silence = Some(if entries.iter().any(is_noticed) { Silence::Noticed } else { Silence::Unnoticed });
    }

    /// Leaves nothing in the channel of a run that had nothing to say. Where something has to stay, it says so instead.
    ///
    /// This comes last, since the end of a run can also post a plan, which must not lose its thread.
    pub(super) fn tidy_after_silence(&mut self) {
        if let Some(silence) = self.silence.take() {
            let is_over = self.saved.turn.is_none()
                && self.saved.queue.is_empty()
                && self.saved.fetches.is_empty()
                && !has_background_work(self.saved, self.live);
            if is_over && self.saved.lone_root.is_some() {
                self.saved.owes_root_removal = true;
                self.end_process();
            } else if silence == Silence::Noticed {
                self.post(Notice::NothingToSay);
            }
        }
        if self.saved.owes_root_removal {
            self.remove_root();
        }
    }

    /// Deletes the first message once nothing can need its thread: neither trouble with ending the agent, nor a reply
    /// that the bot has missed.
    fn remove_root(&mut self) {
        let may_be_needed = self.live.process != ProcessState::Absent || self.policy.gate == Gate::CatchingUp;
        match self.saved.lone_root {
            Some(_) if may_be_needed => return,
            Some(root) => {
                self.write(Write::Remove(root));
                self.saved.lone_root = None;
                self.saved.has_removed_root = true;
            }
            None => self.post(Notice::NothingToSay),
        }
        self.saved.owes_root_removal = false;
    }
}
