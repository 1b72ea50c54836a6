//! What the bot counts as it runs, for `/metrics`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::conversation::HistoryRecord;
use crate::conversation::agent::Tokens;
use crate::conversation::spending::Charge;

/// The buckets for a commit's duration, in seconds: each is four times the last, up to about a second.
fn commit_buckets() -> impl Iterator<Item = f64> {
    exponential_buckets(0.000_25, 4.0, 7)
}

/// A counter for each value of one label.
type LabelledCounter = Family<[(&'static str, String); 1], Counter>;
/// The names and values of two labels.
type TwoLabels = [(&'static str, String); 2];

/// The metrics that are kept as things happen. The others are read from the bot's parts at each request.
pub struct Metrics {
    connected: AtomicBool,
    envelopes: Counter,
    turns: LabelledCounter,
    stops: LabelledCounter,
    commits: Histogram,
    tokens: Family<TwoLabels, Counter>,
    cost: Family<[(&'static str, String); 1], Counter<f64, AtomicU64>>,
    alerts: Family<TwoLabels, Counter>,
    occurrences: LabelledCounter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            connected: AtomicBool::new(false),
            envelopes: Counter::default(),
            turns: LabelledCounter::default(),
            stops: LabelledCounter::default(),
            commits: Histogram::new(commit_buckets()),
            tokens: Family::default(),
            cost: Family::default(),
            alerts: Family::default(),
            occurrences: LabelledCounter::default(),
        }
    }
}

impl Metrics {
    /// Whether a socket to Slack is open.
    pub fn is_connected(&self) -> bool {
        self.connected.load(Ordering::Relaxed)
    }

    pub fn set_connected(&self, is_connected: bool) {
        self.connected.store(is_connected, Ordering::Relaxed);
    }

    pub fn count_envelope(&self) {
        self.envelopes.inc();
    }

    pub fn observe_commit(&self, took: Duration) {
        self.commits.observe(took.as_secs_f64());
    }

    /// Counts occurrences of schedules that have had this outcome.
    pub fn count_occurrences(&self, outcome: &str, number: u32) {
        self.occurrences.get_or_create(&[("outcome", outcome.to_owned())]).inc_by(number.into());
    }

    /// Counts what a committed record tells of, if that has a metric.
    pub fn count(&self, record: &HistoryRecord) {
        match record {
            HistoryRecord::TurnEnded { outcome, .. } => {
                self.turns.get_or_create(&[("outcome", outcome.name().to_owned())]).inc();
            }
            HistoryRecord::StopSettled { receipt, .. } => {
                self.stops.get_or_create(&[("confirmed", (!receipt.unconfirmed).to_string())]).inc();
            }
            HistoryRecord::Charged { charge: Charge { account, amount, is_estimate }, .. } => {
                let agent = ("agent", account.agent.clone());
                let Tokens { input, output, cached } = amount.tokens;
                for (kind, tokens) in [("input", input), ("output", output), ("cached", cached)] {
                    self.tokens.get_or_create(&[agent.clone(), ("kind", kind.to_owned())]).inc_by(tokens);
                }
                // An estimate can be taken back, and a counter can't.
                if !is_estimate && amount.cost > 0 {
                    self.cost.get_or_create(&[agent]).inc_by(amount.cost as f64 / 1e6);
                }
            }
            HistoryRecord::AlertSeen { alert, skip } => {
                let outcome = skip.as_ref().map_or("fired", |skip| skip.reason.name());
                let trigger = alert.trigger.as_str().to_owned();
                self.alerts.get_or_create(&[("trigger", trigger), ("outcome", outcome.to_owned())]).inc();
            }
            _ => {}
        }
    }

    /// Adds the counters and the histogram to a registry.
    pub fn register(&self, registry: &mut Registry) {
        registry.register("envelopes", "Envelopes from Slack", self.envelopes.clone());
        registry.register("turns", "Turns that have ended", self.turns.clone());
        registry.register("stops", "Stops that have been settled", self.stops.clone());
        registry.register("tokens", "Tokens that agents have used", self.tokens.clone());
        registry.register("cost_usd", "What they have cost, as far as that is known", self.cost.clone());
        registry.register("alerts", "Messages that a trigger has matched", self.alerts.clone());
        registry.register("occurrences", "Times at which a schedule was due", self.occurrences.clone());
        registry.register("commit_seconds", "How long a thread waited for its commit", self.commits.clone());
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::encoding::prometheus_text;

    use super::*;
    use crate::calendar::Zone;
    use crate::conversation::alerts::{Alert, TitleKey};
    use crate::conversation::spending::{Account, Amount};
    use crate::conversation::{Time, Ts, TurnId};

    /// The text that `/metrics` has after these records.
    fn text_after(records: &[HistoryRecord]) -> String {
        let metrics = Metrics::default();
        records.iter().for_each(|record| metrics.count(record));
        let mut registry = Registry::default();
        metrics.register(&mut registry);
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).unwrap();
        text
    }

    #[test]
    fn a_triggers_name_is_escaped_once() {
        let alert = Alert { trigger: r#"the "C:\" disk"#.into(), ts: Ts(0), title: TitleKey(0) };
        let text = text_after(&[HistoryRecord::AlertSeen { alert, skip: None }]);
        assert!(text.contains(r#"alerts_total{trigger="the \"C:\\\" disk",outcome="fired"} 1"#), "{text}");
    }

    #[test]
    fn the_cost_leaves_out_estimates_although_their_tokens_count() {
        let day = Zone::default().day_of(Time(0).into());
        let charged = |cost, is_estimate| {
            let account = Account { day, person: None, rule: None, agent: "main".into(), model: None };
            let amount = Amount::costing(Tokens { input: 10, output: 0, cached: 0 }, cost);
            HistoryRecord::Charged { turn: TurnId(1), charge: Charge { account, amount, is_estimate } }
        };
        let text = text_after(&[charged(250_000, false), charged(4_000_000, true), charged(500_000, false)]);
        for sample in [r#"cost_usd_total{agent="main"} 0.75"#, r#"tokens_total{agent="main",kind="input"} 30"#] {
            assert!(text.lines().any(|line| line == sample), "{sample} in {text}");
        }
    }

    /// Dashboards select a bucket by the exact text of its bound.
    #[test]
    fn the_commit_buckets_keep_their_published_bounds() {
        assert_eq!(Vec::from_iter(commit_buckets()), [0.000_25, 0.001, 0.004, 0.016, 0.064, 0.256, 1.024]);
    }
}
