//! Reads the bot's readiness and its gauges from its parts.

use std::sync::{Arc, OnceLock};

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tracing::warn;

use super::metrics::Metrics;
use crate::clock::now;
use crate::conversation::pool::SlotCounts;
use crate::runtime::settings::{BotMode, CurrentSettings};
use crate::runtime::shared::{SharedAccounts, SharedTimetable};
use crate::runtime::threads::Threads;
use crate::slack::outbox::OutboxLoad;
use crate::store::{DatabaseHealth, Store};

/// The parts of the bot that its readiness and its metrics are read from.
pub struct Monitor {
    pub store: Store,
    pub threads: Threads,
    pub metrics: Arc<Metrics>,
    pub settings: CurrentSettings,
    pub accounts: SharedAccounts,
    pub timetable: SharedTimetable,
    pub outbox_load: watch::Receiver<OutboxLoad>,
    pub mode: watch::Receiver<BotMode>,
}

/// Holds the monitor once the bot has signed in to Slack, which can take as long as Slack is out of reach.
pub type MonitorSlot = Arc<OnceLock<Monitor>>;

impl Monitor {
    /// The line with which `/readyz` answers, unless the bot is ready.
    pub(super) fn why_not_ready(&self) -> Option<&'static str> {
        match self.database_health() {
            DatabaseHealth::Damaged => Some("the database is damaged\n"),
            DatabaseHealth::Unreadable => Some("the database can't be read\n"),
            _ if !self.is_writable() => Some("the database can't be written\n"),
            _ if !self.metrics.is_connected() => Some("no socket to Slack\n"),
            _ if *self.mode.borrow() != BotMode::Running => Some("draining\n"),
            _ => None,
        }
    }

    /// All metrics, as they are now.
    pub(super) fn registry(&self) -> Registry {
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
        let used_up = self.accounts.lock().used_up(&self.settings.get().config.spending, now());
        gauge("budgets_spent", "Budgets that allow no more work", used_up.iter().filter(|it| it.is_spent()).count());
        let paused = self.timetable.lock().iter().filter(|schedule| schedule.pause().is_some()).count();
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
