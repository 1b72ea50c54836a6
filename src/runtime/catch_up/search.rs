//! Carries out the plan's jobs, which find the threads that have to be read and have them read.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use tracing::{error, info, warn};

use super::plan::{Job, ReadOutcome, SearchPlan};
use super::scan::{ChannelScanner, Scan, ScannedPage};
use super::{Gap, MAX_LOOK_BACK};
use crate::clock::{now, until};
use crate::conversation::{ChannelId, ThreadId, Time, Ts};
use crate::runtime::threads::{Mail, Threads};
use crate::slack::rates::Priority;
use crate::slack::{LookupError, Slack};
use crate::store::{RecentThread, Store};

/// The search for threads that missed something. It runs in a task of its own until this is stopped or dropped.
pub struct GapSearch {
    worker: Arc<SearchWorker>,
    task: AbortOnDropHandle<()>,
}

/// What the search's task and its jobs share.
struct SearchWorker {
    slack: Slack,
    store: Store,
    threads: Threads,
    scanner: ChannelScanner,
    gap: watch::Receiver<Option<Gap>>,
    state: Mutex<SearchState>,
    gap_added: Notify,
}

/// How far the search has come.
#[derive(Default)]
struct SearchState {
    plan: SearchPlan,
    /// The channels whose pass has further pages.
    scans: BTreeMap<ChannelId, Scan>,
    /// The pass over the week's threads, while one is under way.
    recent: Option<RecentPass>,
}

/// How far a pass over the week's threads has come. It goes from the latest to the oldest.
struct RecentPass {
    began: Time,
    stage: RecentStage,
    /// The thread that this stage read last.
    last: Option<RecentThread>,
}

/// Which threads a [`RecentPass`] is reading.
#[derive(Clone, Copy)]
enum RecentStage {
    /// Those that were active in the week before it began.
    Week,
    /// Those that were active since it began, and so have moved to the part that it had left behind.
    ActiveMeanwhile,
}

impl GapSearch {
    pub fn start(
        slack: Slack,
        store: Store,
        threads: Threads,
        scanner: ChannelScanner,
        gap: watch::Receiver<Option<Gap>>,
    ) -> Self {
        let worker =
            SearchWorker { slack, store, threads, scanner, gap, state: Mutex::default(), gap_added: Notify::new() };
        let worker = Arc::new(worker);
        Self { worker: worker.clone(), task: AbortOnDropHandle::new(tokio::spawn(worker.run())) }
    }

    pub(super) fn stop(&self) {
        self.task.abort();
    }

    /// Has everything searched from `since` on. What is under way goes on from where it is.
    pub(super) fn add_gap(&self, since: Ts) {
        let used = self.worker.store.read().used_channels(now().before(MAX_LOOK_BACK));
        let used = used.inspect_err(|error| warn!("the channels are searched in no order, since {error}"));
        self.worker.state().plan.add_gap(since, used.unwrap_or_default(), now());
        self.worker.gap_added.notify_one();
    }

    /// From when on a new thread may still have been missed.
    pub(super) fn unsearched_since(&self) -> Option<Ts> {
        self.worker.state().plan.unsearched_since()
    }
}

impl SearchWorker {
    async fn run(self: Arc<Self>) {
        let mut running = JoinSet::new();
        let mut was_searching = false;
        loop {
            let (jobs, wake) = self.state().plan.due(now());
            for job in jobs {
                running.spawn(self.clone().carry_out(job));
            }
            let is_searching = self.state().plan.unsearched_since().is_some();
            if was_searching && !is_searching {
                info!("caught up with the channels");
            }
            was_searching = is_searching;
            tokio::select! {
                biased;
                Some(ended) = running.join_next() => {
                    if let Err(panic) = ended {
                        error!("part of catching up is left to the next start: {panic}");
                    }
                }
                () = self.gap_added.notified() => {}
                () = until(wake) => {}
            }
        }
    }

    async fn carry_out(self: Arc<Self>, job: Job) {
        match job {
            Job::List => {
                let mut channels = Vec::new();
                let outcome = match self.slack.list_channels(&mut channels).await {
                    Ok(()) => ReadOutcome::Done,
                    Err(error) => outcome_of_error("the list of channels", &error.into()),
                };
                let channels = channels.into_iter().map(|channel| channel.id).collect();
                self.state().plan.finish_list(channels, outcome, now());
            }
            Job::Scan { channel, since } => self.scan(channel, since).await,
            Job::Read { thread, priority } => {
                self.read_thread(&thread, priority).await;
                self.state().plan.finish_read(&thread);
            }
            Job::ReadRecent => {
                let outcome = self.read_recent().await;
                self.state().plan.finish_read_recent(outcome, now());
            }
        }
    }

    /// Reads a channel's next page.
    async fn scan(&self, channel: ChannelId, since: Ts) {
        let scan = self.state().scans.remove(&channel);
        let scan = scan.unwrap_or_else(|| self.scanner.begin(self.gap(), &channel, since));
        let page = self.scanner.read_page(scan.clone()).await;

        let mut state = self.state();
        match page {
            Ok(ScannedPage { threads, rest: None }) => {
                state.plan.finish_scan(&channel, threads, ReadOutcome::Done, now())
            }
            Ok(ScannedPage { threads, rest: Some(rest) }) => {
                state.plan.finish_scan(&channel, threads, ReadOutcome::More, now());
                state.scans.insert(channel, rest);
            }
            Err(error) => {
                let outcome = outcome_of_error(channel.as_str(), &error);
                state.plan.finish_scan(&channel, Vec::new(), outcome, now());
                if outcome == ReadOutcome::Failed {
                    state.scans.insert(channel, scan);
                }
            }
        }
    }

    /// Finds the next of the week's threads that is behind, and has it read.
    async fn read_recent(&self) -> ReadOutcome {
        let pass = self.state().recent.take();
        let mut pass = pass.unwrap_or(RecentPass { began: now(), stage: RecentStage::Week, last: None });
        let active_since = match pass.stage {
            RecentStage::Week => pass.began.before(MAX_LOOK_BACK),
            RecentStage::ActiveMeanwhile => pass.began,
        };
        pass.last = match self.store.read().next_unread(active_since, self.gap().until, pass.last.as_ref()) {
            Ok(next) => next,
            Err(error) => {
                error!("quiet threads are read only when someone writes in them, since {error}");
                return ReadOutcome::Done;
            }
        };
        match (&pass.last, pass.stage) {
            (Some(next), _) => self.read_thread(&next.thread, Priority::Background).await,
            (None, RecentStage::Week) => pass.stage = RecentStage::ActiveMeanwhile,
            (None, RecentStage::ActiveMeanwhile) => return ReadOutcome::Done,
        }
        self.state().recent = Some(pass);
        ReadOutcome::More
    }

    /// Has a thread read itself, and waits for that.
    async fn read_thread(&self, thread: &ThreadId, priority: Priority) {
        let (done, dropped) = oneshot::channel();
        self.threads.send(thread, Mail::CatchUp { priority, done });
        _ = dropped.await;
    }

    fn gap(&self) -> Gap {
        self.gap.borrow().expect("a gap is announced before the search is given it")
    }

    fn state(&self) -> MutexGuard<'_, SearchState> {
        self.state.lock()
    }
}

/// Logs why `what` could not be read, and says whether it is worth another try.
fn outcome_of_error(what: &str, error: &LookupError) -> ReadOutcome {
    if matches!(error, LookupError::Slack(error) if error.is_refusal()) {
        warn!(what, "mentions that were missed can't be looked for: {error}");
        ReadOutcome::Done
    } else {
        warn!(what, "catching up will be tried again: {error}");
        ReadOutcome::Failed
    }
}
