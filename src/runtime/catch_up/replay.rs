//! One read of one thread, which tells it of each message, deletion and Stop that it missed.

use tracing::{Instrument, warn};

use super::Gap;
use crate::conversation::{Input, Stop, StopSource, StopTarget, ThreadId, Ts, TurnId};
use crate::runtime::access::AccessControl;
use crate::runtime::rules::Triggers;
use crate::runtime::settings::CurrentSettings;
use crate::runtime::threads::{Arrival, Threads};
use crate::slack::history::Pages;
use crate::slack::inbound::{PostedVia, SlackMessage};
use crate::slack::rates::{Priority, backoff};
use crate::slack::{AccessRole, LookupError, Slack};
use crate::store::{self, HistoryEntry, HistoryItem, Store};

/// How often a read that Slack won't answer is tried: for some seconds while it holds up work, and for some minutes
/// otherwise.
const HURRIED_ATTEMPTS: u32 = 3;
const ATTEMPTS: u32 = 15;

/// Reads one thread's history in Slack, and sends the thread what it finds.
#[derive(Clone)]
pub struct ThreadReader {
    pub slack: Slack,
    pub store: Store,
    pub settings: CurrentSettings,
    pub access: AccessControl,
    pub threads: Threads,
    pub triggers: Triggers,
    pub thread: ThreadId,
}

/// What one read covers, and how hard it tries.
pub struct ReadPlan {
    pub gap: Gap,
    /// Where the read begins.
    pub oldest: Ts,
    /// The waiting messages that must be in history, unless they were deleted.
    pub expected: Vec<Ts>,
    /// Whether the thread has unfinished work from before the gap's end.
    pub had_work: bool,
    pub priority: Priority,
    /// Whether the thread's work waits for the read.
    pub holds_up_work: bool,
}

impl ThreadReader {
    /// Reads the thread. A read that holds up work soon lets that go on, and then keeps trying by itself.
    pub(super) async fn read(self, plan: ReadPlan) {
        let attempts = if plan.holds_up_work { HURRIED_ATTEMPTS } else { ATTEMPTS };
        let Err(error) = self.try_to_read(&plan, attempts).await else { return };
        warn!("going on without what the thread may have missed: {error}");
        if plan.holds_up_work && may_pass(&error) {
            // The waiting messages may run meanwhile, so it is too late to take any for deleted.
            let plan = ReadPlan { expected: Vec::new(), had_work: false, priority: Priority::Timely, ..plan };
            tokio::spawn(async move { self.try_to_read(&plan, ATTEMPTS).await }.in_current_span());
        }
    }

    /// Tries again after an error that may pass. A failing database is waited out.
    async fn try_to_read(&self, plan: &ReadPlan, attempts: u32) -> Result<(), LookupError> {
        let mut failures = 0;
        loop {
            failures += 1;
            match self.read_once(plan).await {
                Err(LookupError::Store(_)) => {}
                Err(error) if may_pass(&error) && failures < attempts => {}
                outcome => return outcome,
            }
            tokio::time::sleep(backoff(failures)).await;
        }
    }

    async fn read_once(&self, plan: &ReadPlan) -> Result<(), LookupError> {
        let gap_end = || plan.gap.end(self.slack.clock());
        let mut missing = plan.expected.clone();
        let mut pages = Pages::of_thread(&self.thread, plan.oldest);
        loop {
            let messages = match pages.next(&self.slack, plan.priority).await {
                Ok(Some(messages)) => messages,
                Ok(None) => break,
                Err(error) if error.is("thread_not_found") && !missing.is_empty() => {
                    // This covers what was waiting, and spares what has been asked for since the gap.
                    let at = missing.into_iter().fold(gap_end(), Ts::max);
                    return self.submit(Input::Deleted { message: self.thread.root, at: Some(at) }).await;
                }
                Err(error) => return Err(error.into()),
            };
            for message in messages {
                missing.retain(|ts| *ts != message.ts);
                if message.tombstone {
                    if plan.had_work && self.is_root_deletion_new()? {
                        self.submit(Input::Deleted { message: message.ts, at: Some(gap_end()) }).await?;
                    }
                } else if message.ts >= plan.oldest {
                    self.replay(&message, &plan.gap).await?;
                }
            }
        }
        if pages.is_complete() {
            for ts in missing {
                self.submit(Input::Deleted { message: ts, at: Some(gap_end()) }).await?;
            }
        }
        if self.thread.channel.is_direct() && self.has_work().await {
            self.replay_direct_stops(plan).await?;
        }
        Ok(())
    }

    /// Whether the thread has yet to hear that its root is gone. People can go on in such a thread, and an old deletion
    /// must not stop what they asked for since.
    fn is_root_deletion_new(&self) -> store::Result<bool> {
        let database = self.store.read();
        let is_its_stop =
            |entry: &HistoryEntry| matches!(entry.what, HistoryItem::Stop { source: StopSource::Deletion, .. });
        let root_was_seen = database.thread_of_message(&self.thread.channel, self.thread.root)?.is_some();
        Ok(root_was_seen && !database.history(&self.thread)?.iter().any(is_its_stop))
    }

    /// Sends the thread a message, and then the first Stop among the reactions on it.
    async fn replay(&self, message: &SlackMessage, gap: &Gap) -> Result<(), LookupError> {
        // An older alert was heard when it came, and a trigger that has been added since must not fire for it.
        if message.ts >= gap.read_start(self.slack.clock(), gap.since)
            && let Some(reception) = Box::pin(self.triggers.consider(message, Arrival::Missed, &self.threads)).await?
        {
            reception.into_result()?;
        } else if !self.slack.is_own(message) && message.via != PostedVia::Slack {
            self.submit(Input::Message(self.access.translate(message).await?)).await?;
        }
        let settings = self.settings.get();
        let config = &settings.config.slack;
        let post = self.slack.own_post(message);
        let is_stop = |name| {
            config.stop_reactions.contains(name) || (post.is_some() && config.placeholder_reactions.contains(name))
        };
        // A reaction in history has no time, so it covers only the message that it is on, and that message's turn.
        let target = match post {
            Some(post) => StopTarget::Turn { turn: TurnId::of_placeholder(post), at: None },
            None => StopTarget::Message(message.ts),
        };
        let stop_reactions = message.reactions.iter().filter(|reaction| is_stop(&reaction.name));
        for user in stop_reactions.flat_map(|reaction| &reaction.users) {
            if self.access.allows(&message.channel, user, AccessRole::User).await? && !self.slack.is_bot(user).await {
                return self.submit(Input::Stop(Stop::new(StopSource::Reaction, user, message.ts, None, target))).await;
            }
        }
        Ok(())
    }

    /// Sends the thread each missed `stop` from the top of its direct message.
    ///
    /// Nobody can be asked any more which thread such a Stop meant, so it covers the older work in each.
    async fn replay_direct_stops(&self, plan: &ReadPlan) -> Result<(), LookupError> {
        // If work is held up by this read, it may use the room that the search leaves.
        let priority = if plan.had_work { Priority::Urgent } else { plan.priority.min(Priority::Timely) };
        let mut pages = Pages::of_channel(&self.thread.channel, plan.oldest.max(self.thread.root));
        while let Some(messages) = pages.next(&self.slack, priority).await? {
            for message in &messages {
                let Some(user) = self.slack.top_level_stop_by(message) else { continue };
                let stop = Stop::typed(user, message.ts);
                // A Stop from within the gap may have its receipt from another thread's read.
                let receipt = self.store.read().first_receipt(&stop.key)?;
                let came_live =
                    receipt.is_some_and(|at| at < plan.gap.ended || message.ts >= plan.gap.end(self.slack.clock()));
                if !came_live && self.access.allows_author(message).await? {
                    self.submit(Input::Stop(stop)).await?;
                }
            }
        }
        Ok(())
    }

    async fn has_work(&self) -> bool {
        !self.threads.running(|thread| *thread == self.thread).await.is_empty()
    }

    async fn submit(&self, input: Input) -> Result<(), LookupError> {
        Ok(self.threads.submit_missed(&self.thread, input).await?)
    }
}

/// Whether Slack may answer if it is asked again.
fn may_pass(error: &LookupError) -> bool {
    matches!(error, LookupError::Slack(error) if !error.is_refusal())
}
