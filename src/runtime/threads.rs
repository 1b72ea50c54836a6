//! The threads that are in memory, and the way to reach any thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot, watch};

use crate::config::Limits;
use crate::conversation::notice::Hint;
use crate::conversation::pool::{Pool, SlotCounts, SlotDemand, SlotUpdate};
use crate::conversation::{Actor, Input, ThreadId, ThreadOverview};
use crate::slack::rates::Priority;
use crate::store::{self, Store};

/// What a thread's task can be sent.
pub enum Mail {
    /// What a person or a rule did. It counts only if it is saved.
    Submission { input: Input, arrival: Arrival, reply: oneshot::Sender<Reception> },
    /// What has happened, whether or not it can be saved.
    Input(Input),
    /// Asks what work the thread has.
    Describe(oneshot::Sender<Option<ThreadOverview>>),
    /// Asks the thread to read what it missed. `done` is dropped when it has.
    CatchUp { priority: Priority, done: oneshot::Sender<()> },
}

/// How a person's input reached the bot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// Through the socket, so the person can be answered.
    Live,
    /// By catching up, which tries again if it can't be saved.
    Missed,
}

/// What a thread did with a person's input.
#[derive(Debug)]
pub enum Reception {
    /// It is saved, perhaps with a private word for the person.
    Saved(Option<Hint>),
    /// The thread has had it before.
    Repeat,
    /// It could not be saved, and was taken back.
    Unsaved { on_failure: OnCommitFailure, agent_title: Option<String> },
}

impl Reception {
    /// Fails unless the thread has the input, for a sender that tries again itself.
    pub fn into_result(self) -> store::Result<()> {
        match self {
            Self::Saved(_) | Self::Repeat => Ok(()),
            Self::Unsaved { .. } => Err(store::Error::Commit("a missed message can't be saved".into())),
        }
    }
}

/// What happens to a person's input that can't be saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnCommitFailure {
    /// A Stop is refused on the spot, so that it can't act later.
    RefuseStop,
    /// The answer to a card or an offer is refused in the same way.
    RefuseAnswer,
    /// Anything else is left unacknowledged, so that Slack delivers it again.
    Redeliver,
}

impl OnCommitFailure {
    /// What happens to this input, as far as that can be told without its thread.
    pub fn of(input: &Input) -> Self {
        match input {
            Input::Stop(_) => Self::RefuseStop,
            Input::Click(_) => Self::RefuseAnswer,
            _ => Self::Redeliver,
        }
    }
}

/// A thread's mail. It is unbounded, since each sender waits for its reply or sends a few things per process. Each
/// piece is boxed, to keep an empty mailbox small.
pub type Mailbox = mpsc::UnboundedReceiver<Box<Mail>>;
/// The sending end of a [`Mailbox`].
type MailSender = mpsc::UnboundedSender<Box<Mail>>;

/// A handle on all threads. Clones share them.
#[derive(Clone)]
pub struct Threads(Arc<ThreadTable>);

/// What the clones of [`Threads`] share.
struct ThreadTable {
    store: Store,
    spawn_task: Box<dyn Fn(Threads, ThreadId, Mailbox) + Send + Sync>,
    live: Mutex<BTreeMap<ThreadId, MailSender>>,
    /// Decides which threads get an agent slot.
    pool: Mutex<Pool>,
    counts: watch::Sender<ThreadCounts>,
}

/// How many threads are in each state.
#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadCounts {
    /// The threads that are in memory.
    pub live: usize,
    /// The threads with a turn or a Stop under way.
    pub working: usize,
    /// Those among them whose work a restart would cut off.
    pub delaying_restart: usize,
}

/// What one thread adds to the [`ThreadCounts`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadLoad {
    pub is_working: bool,
    pub delays_restart: bool,
}

impl Threads {
    /// `spawn_task` starts the task of a thread that comes into memory. That task ends only after [`Self::retire`].
    pub fn new(store: Store, spawn_task: impl Fn(Threads, ThreadId, Mailbox) + Send + Sync + 'static) -> Self {
        Self(Arc::new(ThreadTable {
            store,
            spawn_task: Box::new(spawn_task),
            live: Mutex::default(),
            pool: Mutex::default(),
            counts: watch::Sender::default(),
        }))
    }

    /// Whether the thread is in memory.
    pub fn is_live(&self, thread: &ThreadId) -> bool {
        self.live().contains_key(thread)
    }

    /// Whether the bot has been called into the thread, saved or not.
    pub fn is_known(&self, thread: &ThreadId) -> store::Result<bool> {
        Ok(self.is_live(thread) || self.0.store.read().is_opened(thread)?)
    }

    pub fn counts(&self) -> watch::Receiver<ThreadCounts> {
        self.0.counts.subscribe()
    }

    /// Sends mail to a thread, and brings the thread into memory if need be.
    pub fn send(&self, thread: &ThreadId, mail: Mail) {
        let mut live = self.live();
        let sender = live.entry(thread.clone()).or_insert_with(|| {
            let (sender, mailbox) = mpsc::unbounded_channel();
            self.0.counts.send_modify(|counts| counts.live += 1);
            (self.0.spawn_task)(self.clone(), thread.clone(), mailbox);
            sender
        });
        sender.send(Box::new(mail)).expect("a thread keeps its mailbox until it has retired");
    }

    /// Sends what a person has just done, at once. The future waits until that is saved or refused.
    pub fn submit(&self, thread: &ThreadId, input: Input) -> impl Future<Output = Reception> + use<> {
        self.submit_as(thread, input, Arrival::Live)
    }

    /// Sends what a person did during a gap, and waits until it is saved.
    pub async fn submit_missed(&self, thread: &ThreadId, input: Input) -> store::Result<()> {
        self.submit_as(thread, input, Arrival::Missed).await.into_result()
    }

    /// Like [`Self::submit`], for an input that came in either way.
    pub fn submit_as(
        &self,
        thread: &ThreadId,
        input: Input,
        arrival: Arrival,
    ) -> impl Future<Output = Reception> + use<> {
        let on_failure = OnCommitFailure::of(&input);
        let (reply, reception) = oneshot::channel();
        self.send(thread, Mail::Submission { input, arrival, reply });
        async move { reception.await.unwrap_or(Reception::Unsaved { on_failure, agent_title: None }) }
    }

    /// Sends an input that means nothing to a thread that has left memory.
    pub fn notify(&self, thread: &ThreadId, input: Input) {
        if let Some(sender) = self.live().get(thread) {
            _ = sender.send(Box::new(Mail::Input(input)));
        }
    }

    /// Sends an input to every thread in memory.
    pub fn notify_all(&self, input: &Input) {
        for sender in self.live().values() {
            _ = sender.send(Box::new(Mail::Input(input.clone())));
        }
    }

    /// Those of the chosen threads that have work, newest first.
    ///
    /// Each is asked through its mailbox, so that the answer includes whatever was sent to it before.
    pub async fn running(&self, is_chosen: impl Fn(&ThreadId) -> bool) -> Vec<(ThreadId, ThreadOverview)> {
        let mut asked = Vec::new();
        for (thread, sender) in self.live().iter().filter(|(thread, _)| is_chosen(thread)) {
            let (reply, overview) = oneshot::channel();
            _ = sender.send(Box::new(Mail::Describe(reply)));
            asked.push((thread.clone(), overview));
        }
        let mut running = Vec::new();
        for (thread, overview) in asked {
            if let Ok(Some(overview)) = overview.await {
                running.push((thread, overview));
            }
        }
        running.sort_by_key(|(thread, _)| std::cmp::Reverse(thread.root));
        running
    }

    /// Takes the thread out of memory unless mail has come for it, and says whether it did.
    pub fn retire(&self, thread: &ThreadId, mailbox: &Mailbox) -> bool {
        let mut live = self.live();
        let is_retired = mailbox.is_empty() && live.remove(thread).is_some();
        self.0.counts.send_modify(|counts| counts.live = live.len());
        is_retired
    }

    /// Counts a change in one thread's load.
    pub fn count_load(&self, before: ThreadLoad, after: ThreadLoad) {
        let recount = |count: usize, before: bool, after: bool| count + usize::from(after) - usize::from(before);
        self.0.counts.send_modify(|counts| {
            counts.working = recount(counts.working, before.is_working, after.is_working);
            counts.delaying_restart = recount(counts.delaying_restart, before.delays_restart, after.delays_restart);
        });
    }

    /// Gives a slot to a thread whose host an earlier run has left.
    pub fn adopt(&self, thread: &ThreadId, requester: Actor) {
        self.pool().adopt(thread, requester);
    }

    /// Tells the pool what a thread needs, and the threads what that means for them.
    pub fn update_demand(&self, thread: &ThreadId, demand: SlotDemand, limits: &Limits) {
        let updates = self.pool().update(thread, demand, limits);
        self.announce(updates);
    }

    /// Shares out the agent slots again, under new limits.
    pub fn rebalance(&self, limits: &Limits) {
        let updates = self.pool().balance(limits);
        self.announce(updates);
    }

    /// How many threads have an agent, and how many wait for one.
    pub fn slots(&self) -> SlotCounts {
        self.pool().counts()
    }

    fn announce(&self, updates: Vec<(ThreadId, SlotUpdate)>) {
        for (thread, update) in updates {
            self.notify(&thread, Input::Slot(update));
        }
    }

    fn live(&self) -> MutexGuard<'_, BTreeMap<ThreadId, MailSender>> {
        self.0.live.lock()
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.0.pool.lock()
    }
}
