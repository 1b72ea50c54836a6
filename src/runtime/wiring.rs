//! Builds the bot's parts, and gives each one what it needs of the others.

use std::sync::Arc;

use tokio::sync::watch;

use super::access::AccessControl;
use super::catch_up::{CatchUp, ChannelScanner, GapSearch};
use super::operator::metrics::Metrics;
use super::operator::monitor::Monitor;
use super::operator::names::NameRecorder;
use super::place::{Places, ThreadPlaces};
use super::retention::Retention;
use super::router::{ChannelStopper, Homes, Router, RouterParts};
use super::rules::{Scheduler, Triggers};
use super::settings::{BotMode, CurrentSettings};
use super::shared::{SharedAccounts, SharedTimetable};
use super::thread::{self, Advisor, PromptComposer, ThreadServices};
use super::threads::Threads;
use crate::clock::now;
use crate::config::Config;
use crate::slack::Slack;
use crate::slack::outbox::{Dispatcher, Outbox, OutboxLoad};
use crate::slack::private::PrivateNotices;
use crate::store::Store;

/// The parts of a bot that has signed in to Slack. The lifecycle takes them apart, and runs each.
pub struct Wiring {
    pub settings: CurrentSettings,
    pub mode: watch::Sender<BotMode>,
    pub threads: Threads,
    pub router: Router,
    pub catch_up: CatchUp,
    pub outbox_load: watch::Receiver<OutboxLoad>,
    pub dispatcher: Dispatcher,
    pub retention: Retention,
    pub metrics: Arc<Metrics>,
    pub monitor: Monitor,
    pub scheduler: Arc<Scheduler>,
}

impl Wiring {
    pub fn new(slack: &Slack, store: &Store, places: Arc<dyn Places>, config: Config) -> anyhow::Result<Self> {
        let (outbox, dispatcher) = Outbox::open(slack.clone(), store.clone())?;
        let today = config.spending.zone.day_of(now().into());
        let accounts = SharedAccounts::new(store.read().accounts(today)?.into());
        let timetable = SharedTimetable::load(&store.read())?;
        let settings = CurrentSettings::new(config, places.clone());
        let mode = watch::Sender::new(BotMode::Running);
        let gap = watch::Sender::new(None);
        let metrics = Arc::new(Metrics::default());
        let access = AccessControl::new(slack.clone(), settings.clone());
        let transfers = places.transfers();
        let places = ThreadPlaces::new(places, settings.clone());
        let notices = Arc::new(PrivateNotices::new(slack.clone()));
        let triggers = Triggers::new(slack.clone(), store.clone(), settings.clone(), access.clone());

        let services = Arc::new(ThreadServices {
            slack: slack.clone(),
            store: store.clone(),
            outbox: outbox.clone(),
            settings: settings.clone(),
            mode: mode.subscribe(),
            gap: gap.subscribe(),
            access: access.clone(),
            places: places.clone(),
            composer: PromptComposer::new(slack.clone(), store.clone(), access.clone(), settings.clone()),
            advisor: Advisor { notices: notices.clone(), store: store.clone(), places: places.clone() },
            transfers,
            metrics: metrics.clone(),
            accounts: accounts.clone(),
            timetable: timetable.clone(),
            names: NameRecorder::new(slack.clone(), store.clone()),
            triggers: triggers.clone(),
        });
        let threads = Threads::new(store.clone(), move |threads, id, mailbox| {
            tokio::spawn(thread::run(services.clone(), threads, id, mailbox));
        });

        let stopper = ChannelStopper::new(store.clone(), threads.clone(), access.clone(), settings.clone());
        let scanner = ChannelScanner::new(
            slack.clone(),
            store.clone(),
            access.clone(),
            threads.clone(),
            stopper.clone(),
            triggers.clone(),
        );
        let search = GapSearch::start(slack.clone(), store.clone(), threads.clone(), scanner, gap.subscribe());
        let catch_up = CatchUp::new(slack.clock().clone(), store.clone(), threads.clone(), search, gap)?;
        let scheduler = Arc::new(Scheduler {
            slack: slack.clone(),
            store: store.clone(),
            settings: settings.clone(),
            access: access.clone(),
            threads: threads.clone(),
            timetable: timetable.clone(),
            metrics: metrics.clone(),
            changing: Default::default(),
        });
        let homes = Homes {
            store: store.clone(),
            settings: settings.clone(),
            access: access.clone(),
            threads: threads.clone(),
            accounts: accounts.clone(),
        };
        let parts =
            RouterParts { stopper, triggers, scheduler: scheduler.clone(), homes, notices, outbox_load: outbox.load() };
        let router = Router::new(slack.clone(), store.clone(), settings.clone(), access, threads.clone(), parts);
        let retention = Retention::new(store.clone(), settings.clone(), threads.clone(), places);
        let monitor = Monitor {
            store: store.clone(),
            threads: threads.clone(),
            metrics: metrics.clone(),
            settings: settings.clone(),
            accounts,
            timetable,
            outbox_load: outbox.load(),
            mode: mode.subscribe(),
        };
        let outbox_load = outbox.load();
        Ok(Self {
            settings,
            mode,
            threads,
            router,
            catch_up,
            outbox_load,
            dispatcher,
            retention,
            metrics,
            monitor,
            scheduler,
        })
    }
}
