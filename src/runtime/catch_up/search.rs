//! Carries out the plan's jobs, which find the threads that have to be read and have them read.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use tracing::{error, info, warn};

use super::WINDOW;
use super::plan::{Job, ReadOutcome, SearchPlan};
use super::scan::{Scan, ScannedPage};
use crate::clock::{now, until};
use crate::conversation::{ChannelId, ThreadId, Time, Ts};
use crate::runtime::bot::Bot;
use crate::runtime::router::LookupError;
use crate::runtime::threads::Mail;
use crate::slack::api::ApiError;
use crate::slack::history::MAX_PAGES;
use crate::slack::rates::{ApiMethod, Priority};
use crate::store::RecentThread;

/// The search, which runs in a task of its own until this is stopped or dropped.
pub struct GapSearch {
    shared: Arc<SearchWorker>,
    task: AbortOnDropHandle<()>,
}

struct SearchWorker {
    bot: Arc<Bot>,
    state: Mutex<SearchState>,
    new_gap: Notify,
}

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
    stage: RecentStage,
    last: Option<RecentThread>,
}

#[derive(Clone, Copy)]
enum RecentStage {
    Week {
        began: Time,
    },
    /// A thread that was active during the pass has moved to the part that it had left behind.
    ActiveMeanwhile {
        since: Time,
    },
}

impl GapSearch {
    pub fn start(bot: Arc<Bot>) -> Self {
        let shared = Arc::new(SearchWorker { bot, state: Mutex::default(), new_gap: Notify::new() });
        Self { shared: shared.clone(), task: AbortOnDropHandle::new(tokio::spawn(shared.run())) }
    }

    pub fn stop(&self) {
        self.task.abort();
    }

    /// Has everything searched from `since` on. What is under way goes on from where it is.
    pub fn add_gap(&self, since: Ts) {
        let used = self.shared.bot.store.read().used_channels(now().before(WINDOW));
        let used = used.inspect_err(|error| warn!("the channels are searched in no order, since {error}"));
        self.shared.state().plan.add_gap(since, used.unwrap_or_default(), now());
        self.shared.new_gap.notify_one();
    }

    /// From when on a new thread may still have been missed.
    pub fn unsearched_since(&self) -> Option<Ts> {
        self.shared.state().plan.unsearched_since()
    }
}

impl SearchWorker {
    fn state(&self) -> MutexGuard<'_, SearchState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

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
                () = self.new_gap.notified() => {}
                () = until(wake) => {}
            }
        }
    }

    async fn carry_out(self: Arc<Self>, job: Job) {
        match job {
            Job::List => {
                let mut channels = Vec::new();
                let outcome = match self.list(&mut channels).await {
                    Ok(()) => ReadOutcome::Done,
                    Err(failure) => after_error("the list of channels", &failure.into()),
                };
                self.state().plan.listed(channels, outcome, now());
            }
            Job::Scan { channel, since } => self.scan(channel, since).await,
            Job::Read { thread, priority } => {
                self.read_thread(&thread, priority).await;
                self.state().plan.read(&thread);
            }
            Job::ReadRecent => {
                let outcome = self.read_recent().await;
                self.state().plan.read_recent(outcome, now());
            }
        }
    }

    async fn list(&self, channels: &mut Vec<ChannelId>) -> Result<(), ApiError> {
        let slack = &self.bot.slack;
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let read = || slack.api.conversations(cursor.as_deref());
            let page = slack.pacer.call(ApiMethod::Conversations, Priority::Urgent, read).await?;
            channels.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(());
            }
        }
        warn!("the bot is in more than {} channels, and the rest is not searched", channels.len());
        Ok(())
    }

    async fn scan(&self, channel: ChannelId, since: Ts) {
        let gap = self.bot.gap.borrow().expect("the search is given a gap only after the bot is");
        let scan = self.state().scans.remove(&channel);
        let scan = scan.unwrap_or_else(|| Scan::new(&self.bot, gap, channel.clone(), since));
        let (outcome, ScannedPage { threads, rest }) = match scan.clone().read_page(&self.bot).await {
            Ok(findings) if findings.rest.is_some() => (ReadOutcome::More, findings),
            Ok(findings) => (ReadOutcome::Done, findings),
            Err(error) => {
                (after_error(channel.as_str(), &error), ScannedPage { threads: Vec::new(), rest: Some(scan) })
            }
        };
        let mut state = self.state();
        state.plan.scanned(&channel, threads, outcome, now());
        if let (Some(rest), ReadOutcome::More | ReadOutcome::Failed) = (rest, outcome) {
            state.scans.insert(channel, rest);
        }
    }

    /// Has the next of the week's threads read that is behind.
    async fn read_recent(&self) -> ReadOutcome {
        let gap = self.bot.gap.borrow().expect("the search is given a gap only after the bot is");
        let pass = self.state().recent.take();
        let RecentPass { stage, last } =
            pass.unwrap_or(RecentPass { stage: RecentStage::Week { began: now() }, last: None });
        let since = match stage {
            RecentStage::Week { began } => began.before(WINDOW),
            RecentStage::ActiveMeanwhile { since } => since,
        };
        let next = self.bot.store.read().next_unread(since, gap.until, last.as_ref());
        let pass = match (next, stage) {
            (Ok(Some(recent)), _) => {
                self.read_thread(&recent.thread, Priority::Background).await;
                RecentPass { stage, last: Some(recent) }
            }
            (Ok(None), RecentStage::Week { began }) => {
                RecentPass { stage: RecentStage::ActiveMeanwhile { since: began }, last: None }
            }
            (Ok(None), RecentStage::ActiveMeanwhile { .. }) => return ReadOutcome::Done,
            (Err(error), _) => {
                error!("quiet threads are read only when someone writes in them, since {error}");
                return ReadOutcome::Done;
            }
        };
        self.state().recent = Some(pass);
        ReadOutcome::More
    }

    async fn read_thread(&self, thread: &ThreadId, priority: Priority) {
        let (done, dropped) = oneshot::channel();
        self.bot.send(thread, Mail::CatchUp(priority, done));
        _ = dropped.await;
    }
}

/// Logs why `what` could not be read, and says whether it is worth another try.
fn after_error(what: &str, error: &LookupError) -> ReadOutcome {
    match error {
        LookupError::Store(_) | LookupError::Slack(ApiError::Retry { .. } | ApiError::Uncertain(_)) => {
            warn!(what, "catching up will be tried again: {error}");
            ReadOutcome::Failed
        }
        LookupError::Slack(_) => {
            warn!(what, "mentions that were missed can't be looked for: {error}");
            ReadOutcome::Done
        }
    }
}
