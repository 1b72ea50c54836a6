//! `/healthz`, `/readyz` and `/metrics`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::bot::{Bot, BotMode};
use crate::conversation::HistoryRecord;
use crate::store::{self, DatabaseHealth, Store};

/// How soon after a failed read the whole database is read, to see whether the cause has passed.
const RECHECK_AFTER: Duration = Duration::from_secs(5);

/// In seconds. Working them out would link the C maths library.
const COMMIT_BUCKETS: [f64; 7] = [0.000_25, 0.001, 0.004, 0.016, 0.064, 0.256, 1.024];

type LabelledCounter = Family<[(&'static str, String); 1], Counter>;

pub struct Metrics {
    pub connected: AtomicBool,
    pub envelopes: Counter,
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
            commits: Histogram::new(COMMIT_BUCKETS),
        }
    }
}

impl Metrics {
    pub fn committed(&self, took: Duration) {
        self.commits.observe(took.as_secs_f64());
    }

    pub fn count(&self, record: &HistoryRecord) {
        let (family, label) = match record {
            HistoryRecord::TurnEnded(_, outcome) => (&self.turns, ("outcome", outcome.name().to_owned())),
            HistoryRecord::StopSettled(_, receipt) => (&self.stops, ("confirmed", (!receipt.unconfirmed).to_string())),
            _ => return,
        };
        family.get_or_create(&[label]).inc();
    }
}

/// Empty until the bot has signed in to Slack, which can take as long as Slack is out of reach.
pub type Started = Arc<OnceLock<Arc<Bot>>>;

pub async fn serve(listener: TcpListener, started: Started) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    axum::serve(listener, routes.with_state(started)).await
}

/// Reads the whole database at the start, so that damage shows before a thread meets it, and again after a failed read.
pub async fn check_database(store: Store, dir: PathBuf) {
    let mut soundness = store.read().health();
    loop {
        let dir = dir.clone();
        let Ok(outcome) = tokio::task::spawn_blocking(move || store::check(&dir)).await else { return };
        store.read().record_check(outcome.as_ref().err());
        if soundness.wait_for(|soundness| *soundness == DatabaseHealth::Unreadable).await.is_err() {
            return;
        }
        tokio::time::sleep(RECHECK_AFTER).await;
    }
}

fn soundness(bot: &Bot) -> DatabaseHealth {
    *bot.store.read().health().borrow()
}

async fn ready(State(started): State<Started>) -> (StatusCode, &'static str) {
    let trouble = match started.get() {
        None => "starting\n",
        Some(bot) if soundness(bot) == DatabaseHealth::Damaged => "the database is damaged\n",
        Some(bot) if soundness(bot) == DatabaseHealth::Unreadable => "the database can't be read\n",
        Some(bot) if !*bot.store.writable().borrow() => "the database can't be written\n",
        Some(bot) if !bot.metrics.connected.load(Ordering::Relaxed) => "no socket to Slack\n",
        Some(bot) if bot.mode() != BotMode::Running => "draining\n",
        Some(_) => return (StatusCode::OK, "ready\n"),
    };
    (StatusCode::SERVICE_UNAVAILABLE, trouble)
}

async fn metrics(State(started): State<Started>) -> impl IntoResponse {
    let mut text = String::new();
    let registry = started.get().map(|bot| registry(bot)).unwrap_or_default();
    encode(&mut text, &registry).expect("a string takes any text");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

fn registry(bot: &Bot) -> Registry {
    let (metrics, counts, load) = (&bot.metrics, *bot.threads.counts.borrow(), *bot.outbox.load().borrow());
    let mut registry = Registry::with_prefix("turnwatch");
    registry.register("envelopes", "Envelopes from Slack", metrics.envelopes.clone());
    registry.register("turns", "Turns that have ended", metrics.turns.clone());
    registry.register("stops", "Stops that have been settled", metrics.stops.clone());
    registry.register("commit_seconds", "How long a thread waited for its commit", metrics.commits.clone());
    registry.register("slack_failures", "Calls of the outbox that failed", ConstCounter::new(load.failures));
    let (agents, waiting) = bot.threads.slots();
    let parked =
        bot.store.read().parked().inspect_err(|error| tracing::warn!("parked messages can't be counted: {error}"));
    let gauges = [
        (
            "socket_connected",
            "Whether a socket to Slack is open",
            Some(metrics.connected.load(Ordering::Relaxed).into()),
        ),
        ("store_writable", "Whether the last commit worked", Some((*bot.store.writable().borrow()).into())),
        ("store_readable", "Whether the database is sound", Some((soundness(bot) == DatabaseHealth::Sound).into())),
        ("threads_live", "Threads in memory", Some(counts.live)),
        ("threads_working", "Threads with a turn or a Stop under way", Some(counts.working)),
        ("threads_waiting", "Threads that wait for an agent slot", Some(waiting)),
        ("agents", "Agent processes", Some(agents)),
        ("outbox_pending", "Writes that Slack does not have yet", Some(load.pending)),
        ("outbox_parked", "Writes that Slack refuses", parked.ok().map(|parked| parked.len())),
    ];
    for (name, help, value) in gauges {
        if let Some(value) = value {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
    }
    registry
}
