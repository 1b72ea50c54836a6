//! Serves `/healthz`, `/readyz` and `/metrics`, and keeps what they say of the database up to date.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::encoding::{prometheus_text, text as open_metrics};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{debug, warn};

use super::metrics::Metrics;
use crate::clock::now;
use crate::conversation::pool::SlotCounts;
use crate::runtime::settings::{BotMode, CurrentSettings};
use crate::runtime::shared::SharedState;
use crate::runtime::threads::Threads;
use crate::slack::outbox::OutboxLoad;
use crate::store::{self, Change, DatabaseHealth, Flag, Store};

/// How soon after a failed read the whole database is read, to see whether the cause has passed.
const RECHECK_AFTER: Duration = Duration::from_secs(5);
/// How often a database that can't be written is tried again.
const PROBE_EVERY: Duration = Duration::from_secs(2);
const OPEN_METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The parts of the bot that its readiness and its metrics are read from.
pub struct Monitor {
    pub store: Store,
    pub threads: Threads,
    pub metrics: Arc<Metrics>,
    pub settings: CurrentSettings,
    pub shared: SharedState,
    pub outbox_load: watch::Receiver<OutboxLoad>,
    pub mode: watch::Receiver<BotMode>,
}

/// Holds the monitor once the bot has signed in to Slack, which can take as long as Slack is out of reach.
pub type MonitorSlot = Arc<OnceLock<Monitor>>;

pub async fn serve(listener: TcpListener, monitor: MonitorSlot) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    axum::serve(listener, routes.with_state(monitor)).await
}

async fn ready(State(monitor): State<MonitorSlot>) -> (StatusCode, &'static str) {
    match monitor.get().map_or(Some("starting\n"), Monitor::why_not_ready) {
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason),
        None => (StatusCode::OK, "ready\n"),
    }
}

/// Gives OpenMetrics only to a client that asks for it. It describes a counter under a name without `_total`, so a
/// reader of Prometheus's text format would find no help and no type for that counter.
async fn metrics(State(monitor): State<MonitorSlot>, headers: HeaderMap) -> impl IntoResponse {
    let mut text = String::new();
    let registry = monitor.get().map(Monitor::registry).unwrap_or_default();
    let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|types| types.to_str().ok());
    let (content_type, encoded) = if accepted.any(|types| types.contains("application/openmetrics-text")) {
        (OPEN_METRICS_TYPE, open_metrics::encode(&mut text, &registry))
    } else {
        (prometheus_text::CONTENT_TYPE, prometheus_text::encode(&mut text, &registry))
    };
    encoded.expect("a string takes any text");
    ([(CONTENT_TYPE, content_type)], text)
}

impl Monitor {
    fn why_not_ready(&self) -> Option<&'static str> {
        match self.database_health() {
            DatabaseHealth::Damaged => Some("the database is damaged\n"),
            DatabaseHealth::Unreadable => Some("the database can't be read\n"),
            _ if !self.is_writable() => Some("the database can't be written\n"),
            _ if !self.metrics.is_connected() => Some("no socket to Slack\n"),
            _ if *self.mode.borrow() != BotMode::Running => Some("draining\n"),
            _ => None,
        }
    }

    fn registry(&self) -> Registry {
        let counts = *self.threads.counts().borrow();
        let load = *self.outbox_load.borrow();
        let SlotCounts { held: agents, awaited: waiting } = self.threads.slots();
        // This comes first, since a read that fails changes the database's health.
        let parked = self.store.read().parked();
        let is_sound = self.database_health() == DatabaseHealth::Sound;

        let mut registry = Registry::with_prefix("turnwatch");
        self.metrics.register(&mut registry);
        registry.register("slack_failures", "Calls of the outbox that failed", ConstCounter::new(load.failures));
        let mut gauge = |name, help, value: usize| registry.register(name, help, ConstGauge::new(value as i64));
        gauge("socket_connected", "Whether a socket to Slack is open", self.metrics.is_connected().into());
        gauge("store_writable", "Whether the last commit worked", self.is_writable().into());
        gauge("store_readable", "Whether the database is sound", is_sound.into());
        gauge("threads_live", "Threads in memory", counts.live);
        gauge("threads_working", "Threads with a turn or a Stop under way", counts.working);
        gauge("threads_waiting", "Threads that wait for an agent slot", waiting);
        gauge("agents", "Agent processes", agents);
        gauge("outbox_pending", "Writes that Slack does not have yet", load.pending);
        let used_up = self.shared.accounts().used_up(&self.settings.get().config.spending, now());
        gauge("budgets_spent", "Budgets that allow no more work", used_up.iter().filter(|it| it.is_spent()).count());
        let paused = self.shared.timetable().iter().filter(|schedule| schedule.pause().is_some()).count();
        gauge("schedules_paused", "Schedules that are paused", paused);
        match parked {
            Ok(parked) => gauge("outbox_parked", "Writes that Slack refuses", parked.len()),
            Err(error) => warn!("parked messages can't be counted: {error}"),
        }
        registry
    }

    fn database_health(&self) -> DatabaseHealth {
        *self.store.read().health().borrow()
    }

    fn is_writable(&self) -> bool {
        *self.store.writable().borrow()
    }
}

/// Reads the whole database at the start, so that damage shows before a thread meets it, and again after a failed read.
pub async fn check_database(store: Store, dir: PathBuf) {
    let mut health = store.read().health();
    loop {
        let dir = dir.clone();
        let Ok(outcome) = tokio::task::spawn_blocking(move || store::check(&dir)).await else { return };
        store.read().record_check(outcome.as_ref().err());
        if health.wait_for(|health| *health == DatabaseHealth::Unreadable).await.is_err() {
            return;
        }
        sleep(RECHECK_AFTER).await;
    }
}

/// Finds out when a failed disk works again. Readiness follows the last commit, and an idle bot makes none.
pub async fn probe_failed_disk(store: Store) {
    let mut writable = store.writable();
    while writable.wait_for(|writable| !writable).await.is_ok() {
        sleep(PROBE_EVERY).await;
        if let Err(error) = store.commit(Change::Flag(Flag::Probe, Some(now()))).await {
            debug!("the database still can't be written: {error}");
        }
    }
}
