//! The threads that are in memory, and the way to reach any thread.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{mpsc, oneshot, watch};

use super::bot::Bot;
use super::thread;
use super::uncommitted::OnCommitFailure;
use crate::config::Limits;
use crate::conversation::notice::Hint;
use crate::conversation::pool::{Pool, SlotDemand, SlotUpdate};
use crate::conversation::{Input, ThreadId, ThreadOverview};
use crate::slack::rates::Priority;

pub enum Mail {
    /// What a person did. It counts only if it is saved.
    Person {
        input: Input,
        missed: bool,
        reply: oneshot::Sender<Reception>,
    },
    Input(Input),
    Describe(oneshot::Sender<Option<ThreadOverview>>),
    /// Read what was missed. The sender is dropped when that is done.
    CatchUp(Priority, oneshot::Sender<()>),
}

#[derive(Debug)]
pub enum Reception {
    Saved(Option<Hint>),
    Repeat,
    /// With the title of the thread's agent, if that is known.
    Unsaved(OnCommitFailure, Option<String>),
}

/// Unbounded, since each sender waits for its reply or sends a few things per process. Boxed, to keep it small.
pub type Mailbox = mpsc::UnboundedReceiver<Box<Mail>>;

#[derive(Default)]
pub struct Threads {
    live: Mutex<BTreeMap<ThreadId, mpsc::UnboundedSender<Box<Mail>>>>,
    pool: Mutex<Pool>,
    pub counts: watch::Sender<ThreadCounts>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadCounts {
    pub live: usize,
    /// With a turn or a Stop under way.
    pub working: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Bot {
    /// Wakes the thread if need be.
    pub fn send(self: &Arc<Self>, thread: &ThreadId, mail: Mail) {
        let mut live = lock(&self.threads.live);
        let sender = live.entry(thread.clone()).or_insert_with(|| {
            let (sender, mailbox) = mpsc::unbounded_channel();
            self.threads.counts.send_modify(|counts| counts.live += 1);
            tokio::spawn(thread::live(self.clone(), thread.clone(), mailbox));
            sender
        });
        sender.send(Box::new(mail)).expect("a thread keeps its mailbox until it has retired");
    }

    /// Hands over what a person did, at once, and then waits until it is saved or refused.
    pub fn tell(
        self: &Arc<Self>,
        thread: &ThreadId,
        input: Input,
        missed: bool,
    ) -> impl Future<Output = Reception> + use<> {
        let act = OnCommitFailure::of(&input);
        let (reply, reception) = oneshot::channel();
        self.send(thread, Mail::Person { input, missed, reply });
        async move { reception.await.unwrap_or(Reception::Unsaved(act, None)) }
    }
}

impl Threads {
    pub fn is_live(&self, thread: &ThreadId) -> bool {
        lock(&self.live).contains_key(thread)
    }

    /// For news that means nothing to a thread that has left memory.
    pub fn notify(&self, thread: &ThreadId, input: Input) {
        if let Some(sender) = lock(&self.live).get(thread) {
            _ = sender.send(Box::new(Mail::Input(input)));
        }
    }

    pub fn notify_all(&self, input: &Input) {
        for sender in lock(&self.live).values() {
            _ = sender.send(Box::new(Mail::Input(input.clone())));
        }
    }

    /// Asks each chosen thread, so that the answer includes whatever was sent to it before. Newest first.
    pub async fn running(&self, chosen: impl Fn(&ThreadId) -> bool) -> Vec<(ThreadId, ThreadOverview)> {
        let ask = |(thread, sender): (&ThreadId, &mpsc::UnboundedSender<_>)| {
            let (reply, overview) = oneshot::channel();
            _ = sender.send(Box::new(Mail::Describe(reply)));
            (thread.clone(), overview)
        };
        let asked: Vec<_> = lock(&self.live).iter().filter(|(thread, _)| chosen(thread)).map(ask).collect();
        let mut running = Vec::new();
        for (thread, overview) in asked {
            running.extend(overview.await.ok().flatten().map(|overview| (thread, overview)));
        }
        running.sort_by_key(|(thread, _)| std::cmp::Reverse(thread.root));
        running
    }

    /// Takes the thread out of memory, unless mail has come for it.
    pub fn retire(&self, thread: &ThreadId, mailbox: &Mailbox) -> bool {
        let mut live = lock(&self.live);
        let retired = mailbox.is_empty() && live.remove(thread).is_some();
        self.counts.send_modify(|counts| counts.live = live.len());
        retired
    }

    pub fn demand(&self, thread: &ThreadId, demand: SlotDemand, limits: &Limits) {
        let news = lock(&self.pool).update(thread, demand, limits);
        self.announce(news);
    }

    pub fn rebalance(&self, limits: &Limits) {
        let news = lock(&self.pool).balance(limits);
        self.announce(news);
    }

    fn announce(&self, news: Vec<(ThreadId, SlotUpdate)>) {
        for (thread, slot) in news {
            self.notify(&thread, Input::Slot(slot));
        }
    }

    /// How many threads have an agent, and how many wait for one.
    pub fn slots(&self) -> (usize, usize) {
        lock(&self.pool).counts()
    }
}
