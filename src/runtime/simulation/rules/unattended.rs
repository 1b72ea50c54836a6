//! The rules about budgets, triggers and schedules.

use std::collections::{BTreeMap, BTreeSet};

use super::commits::COMMIT_UNDER_WAY;
use super::{Checker, Expectation, Rule};
use crate::conversation::agent::Event;
use crate::conversation::notice::{Notice, ProposalStatus};
use crate::conversation::spending::BudgetHolder;
use crate::conversation::{HistoryRecord, MessageState, StopSource, ThreadId, Time, Ts, UserId};
use crate::runtime::simulation::unattended::{BUDGET_TOKENS, FIRINGS_AN_HOUR, SCHEDULE_PROMPT, TRIGGER_PROMPT};
use crate::runtime::simulation::world::World;

/// What the rules have seen of spending and of alerts.
#[derive(Default)]
pub struct UnattendedWatch {
    /// The tokens that agents have reported.
    reported: u64,
    /// The tokens that have been committed.
    charged: BTreeMap<BudgetHolder, u64>,
    /// When each holder's tokens reached the budget.
    spent_since: BTreeMap<BudgetHolder, Time>,
    /// How often each alert has been fired for or skipped.
    alerts: BTreeMap<Ts, u32>,
    firings: usize,
}

impl Checker {
    pub(super) fn saw_usage(&mut self, event: &Event) {
        if let Event::Usage(report) = event {
            self.unattended.reported += report.tokens.total();
        }
    }

    pub fn saw_alert(&mut self, ts: Ts) {
        self.unattended.alerts.insert(ts, 0);
    }

    pub(super) fn has_heard_all_alerts(&self) -> bool {
        self.unattended.alerts.values().all(|count| *count > 0)
    }

    /// Whether some thread shows a one-off that is still to run.
    pub fn has_waiting_one_off(&self) -> bool {
        self.threads.values().flat_map(|thread| thread.written.values().flatten()).any(|notice| {
            matches!(notice, Notice::Proposal { proposal, .. } if matches!(proposal.status, ProposalStatus::Waiting { .. }))
        })
    }
}

impl World {
    pub(super) fn saw_unattended_record(&mut self, thread: &ThreadId, record: &HistoryRecord) {
        let owner = UserId::from(self.setup.unattended.owner);
        let work = |words: &str| Expectation::Work { words: words.into(), file: None };
        match record {
            HistoryRecord::Charged { charge, .. } => {
                let watch = &mut self.checker.unattended;
                for holder in holders(thread, charge.account.person.as_ref()) {
                    let charged = watch.charged.entry(holder.clone()).or_default();
                    *charged += charge.amount.tokens.total();
                    if *charged >= BUDGET_TOKENS {
                        watch.spent_since.entry(holder).or_insert(self.now);
                    }
                }
                let is_reported = watch.charged[&BudgetHolder::All] <= watch.reported;
                self.checker.require(Rule::AppliedOnce, is_reported, || "more is charged than was reported".into());
            }
            HistoryRecord::MessageMoved { ts, state: MessageState::Sent } => self.check_budget(thread, *ts),
            HistoryRecord::StopSaved { stop, .. } if stop.source == StopSource::Budget => {
                let may_be_spent = self.checker.unattended.reported >= BUDGET_TOKENS;
                self.checker.require(Rule::NeverCutShort, may_be_spent, || format!("a budget stops {thread} early"));
            }
            HistoryRecord::AlertSeen { alert, skip } => {
                *self.checker.unattended.alerts.entry(alert.ts).or_default() += 1;
                if skip.is_none() {
                    self.checker.unattended.firings += 1;
                    self.checker.saw_request(thread, alert.ts, &owner, work(TRIGGER_PROMPT));
                }
            }
            HistoryRecord::RootPosted(_) => {
                self.checker.saw_request(thread, thread.root, &owner, work(SCHEDULE_PROMPT));
                self.people.notice(thread);
            }
            _ => {}
        }
    }

    /// The request is about to be sent to the agent.
    fn check_budget(&mut self, thread: &ThreadId, ts: Ts) {
        let request = self.checker.request(ts);
        if !matches!(request.expectation, Some((_, Expectation::Work { .. }))) {
            return;
        }
        let holder = holders(thread, request.author.as_ref()).into_iter().find(|it| self.setup.unattended.limits(it));
        let spent_since = holder.and_then(|holder| self.checker.unattended.spent_since.get(&holder));
        let is_allowed = spent_since.is_none_or(|since| self.now.since(*since) <= COMMIT_UNDER_WAY);
        self.checker.require(Rule::WithinBudget, is_allowed, || format!("{ts} is sent though its budget is spent"));
    }

    /// Whether someone wrote in a silent run's thread just as the bot deleted its first message. The bot can't prevent
    /// that, and the stand-in lets it post nothing there afterwards.
    pub(super) fn has_reply_without_root(&self, thread: &ThreadId) -> bool {
        self.slack.read(|slack| {
            slack.thread(thread).any(|it| it.id.ts == thread.root && it.deleted)
                && slack.thread(thread).any(|it| !it.is_from_bot())
        })
    }

    /// Checks, in the end, what the trigger and the schedule have started.
    pub(super) fn check_unattended_work(&mut self) {
        let UnattendedWatch { alerts, firings, .. } = std::mem::take(&mut self.checker.unattended);
        for (ts, count) in alerts {
            self.checker.require(Rule::FiresOnce, count == 1, || format!("the alert {ts} is handled {count} times"));
        }
        self.checker.require(Rule::WithinLimits, firings <= FIRINGS_AN_HOUR, || format!("{firings} alerts fire"));

        // The first message of a run has an id that names its occurrence.
        let ids = self.slack.read(|workspace| {
            let metadata = workspace.messages().filter_map(|message| message.content.metadata.as_ref());
            Vec::from_iter(
                metadata.map(|metadata| metadata["event_payload"].to_string()).filter(|id| id.contains("run_")),
            )
        });
        let is_once_each = BTreeSet::from_iter(&ids).len() == ids.len();
        self.checker.require(Rule::OccursOnce, is_once_each, || format!("the schedule has opened {ids:?}"));
    }
}

fn holders(thread: &ThreadId, person: Option<&UserId>) -> Vec<BudgetHolder> {
    let person = person.cloned().map(BudgetHolder::Person);
    person.into_iter().chain([BudgetHolder::Channel(thread.channel.clone()), BudgetHolder::All]).collect()
}
