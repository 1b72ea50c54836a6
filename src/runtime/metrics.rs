//! What the bot counts as it runs, for `/metrics`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::conversation::HistoryRecord;

/// The buckets for a commit's duration, in seconds: each is four times the last, up to about a second.
fn commit_buckets() -> impl Iterator<Item = f64> {
    exponential_buckets(0.000_25, 4.0, 7)
}

/// A counter for each value of one label.
type LabelledCounter = Family<[(&'static str, String); 1], Counter>;

/// The metrics that are kept as things happen. The others are read from the bot's parts at each request.
pub struct Metrics {
    connected: AtomicBool,
    envelopes: Counter,
    turns: LabelledCounter,
    stops: LabelledCounter,
    commits: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            connected: AtomicBool::new(false),
            envelopes: Counter::default(),
            turns: LabelledCounter::default(),
            stops: LabelledCounter::default(),
            commits: Histogram::new(commit_buckets()),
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

    /// Counts the turn or the Stop that a committed record ends, if it ends one.
    pub fn count(&self, record: &HistoryRecord) {
        match record {
            HistoryRecord::TurnEnded { outcome, .. } => {
                self.turns.get_or_create(&[("outcome", outcome.name().to_owned())]).inc();
            }
            HistoryRecord::StopSettled { receipt, .. } => {
                self.stops.get_or_create(&[("confirmed", (!receipt.unconfirmed).to_string())]).inc();
            }
            _ => {}
        }
    }

    /// Adds the counters and the histogram to a registry.
    pub fn register(&self, registry: &mut Registry) {
        registry.register("envelopes", "Envelopes from Slack", self.envelopes.clone());
        registry.register("turns", "Turns that have ended", self.turns.clone());
        registry.register("stops", "Stops that have been settled", self.stops.clone());
        registry.register("commit_seconds", "How long a thread waited for its commit", self.commits.clone());
    }
}

#[cfg(test)]
mod tests {
    /// Dashboards select a bucket by the exact text of its bound.
    #[test]
    fn the_commit_buckets_keep_their_published_bounds() {
        assert_eq!(Vec::from_iter(super::commit_buckets()), [0.000_25, 0.001, 0.004, 0.016, 0.064, 0.256, 1.024]);
    }
}
