//! The store of the running bot. One OS thread does all writing, so that commits which wait together share a sync.

use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot, watch};
use tracing::{error, info};

use super::spool::Spool;
use super::{Applied, Change, Database, Error, Lock, Result};
use crate::offload::Offload;

/// How many changes share one transaction at most.
const MAX_GROUP: usize = 256;

/// A change that waits for the writer.
#[derive(Debug)]
pub struct CommitRequest {
    change: Change,
    reply: oneshot::Sender<Result<Applied>>,
}

/// A handle to the database and the spool, which is cheap to clone.
#[derive(Clone, Debug)]
pub struct Store(Arc<StoreState>);

/// What the clones of a [`Store`] share.
#[derive(Debug)]
struct StoreState {
    /// The changes on their way to the writer. Nearly every sender waits for its reply, which bounds this queue.
    requests: mpsc::UnboundedSender<CommitRequest>,
    /// A connection of its own, so that no read waits for a commit.
    reader: Arc<Mutex<Database>>,
    writable: watch::Receiver<bool>,
    offload: Offload,
    spool: Spool,
}

impl Store {
    /// Locks the folder, makes or upgrades its database, and starts the writer.
    pub fn open(dir: &Path) -> Result<Self> {
        let lock = Lock::take(dir)?;
        let mut database = Database::open(dir)?;
        let mut reader = Database::read_only(dir)?;
        reader.share_health(&database);
        let (store, mut writer) = Self::new(Arc::new(Mutex::new(reader)), Offload::Threads);
        let write = move || {
            while let Some(first) = writer.requests.blocking_recv() {
                writer.commit_waiting(first, &mut |changes| database.commit(changes.iter().copied()));
            }
            drop(database);
            drop(lock);
        };
        std::thread::Builder::new().name("store".into()).spawn(write).map_err(Error::file(dir))?;
        Ok(store)
    }

    /// A store that reads from `reader`, and the writer that has to be driven for its commits to return.
    /// It starts no OS thread, and neither do those who use it.
    #[cfg(test)]
    pub fn with_writer(reader: Arc<Mutex<Database>>) -> (Self, Writer) {
        Self::new(reader, Offload::Inline)
    }

    fn new(reader: Arc<Mutex<Database>>, offload: Offload) -> (Self, Writer) {
        let spool = Spool::new(reader.lock().spool_folder(), offload);
        let (sender, requests) = mpsc::unbounded_channel();
        let (writable_sender, writable) = watch::channel(true);
        let store = Self(Arc::new(StoreState { requests: sender, reader, writable, offload, spool }));
        (store, Writer { requests, writable: writable_sender })
    }

    /// Saves a change. An error means that nothing of the change was made.
    pub async fn commit(&self, change: Change) -> Result<Applied> {
        let gone = || Error::Commit("the database's writer has ended".into());
        let (reply, outcome) = oneshot::channel();
        self.0.requests.send(CommitRequest { change, reply }).map_err(|_| gone())?;
        let mut applied = outcome.await.map_err(|_| gone())??;
        if !applied.released.is_empty() {
            self.0.spool.release(std::mem::take(&mut applied.released)).await;
        }
        Ok(applied)
    }

    /// Queues a change that may as well fail. It is made before any that is committed after this call.
    pub fn commit_unawaited(&self, change: Change) {
        let (reply, _) = oneshot::channel();
        _ = self.0.requests.send(CommitRequest { change, reply });
    }

    /// The files that wait to be sent to Slack.
    pub fn spool(&self) -> &Spool {
        &self.0.spool
    }

    /// Removes the files that an earlier run spooled and no row names. Call it before anything is spooled.
    pub fn remove_orphans(&self) -> Result<()> {
        self.0.spool.remove_all_but(&self.read().spooled_files()?);
        Ok(())
    }

    /// Where slow work on what is stored is done.
    pub fn offload(&self) -> Offload {
        self.0.offload
    }

    /// The database, for reading. It shows every commit that has returned, and never waits for one that has not.
    pub fn read(&self) -> MutexGuard<'_, Database> {
        self.0.reader.lock()
    }

    /// Whether the last commit worked.
    pub fn writable(&self) -> watch::Receiver<bool> {
        self.0.writable.clone()
    }
}

/// A function that makes all of these changes in the database, or none.
type SaveChanges<'a> = dyn FnMut(&[&Change]) -> Result<Vec<Applied>> + 'a;

/// The receiving end of a store's commits. It groups them and answers them, and leaves the writing to its caller.
pub struct Writer {
    pub requests: mpsc::UnboundedReceiver<CommitRequest>,
    writable: watch::Sender<bool>,
}

impl Writer {
    /// Commits `first` together with the requests that wait behind it.
    pub fn commit_waiting(&mut self, first: CommitRequest, save: &mut SaveChanges) {
        let waiting = std::iter::from_fn(|| self.requests.try_recv().ok());
        let group = std::iter::once(first).chain(waiting.take(MAX_GROUP - 1)).collect();
        self.commit(group, save);
    }

    /// Commits a group in one transaction, and answers each of its requests.
    fn commit(&self, group: Vec<CommitRequest>, save: &mut SaveChanges) {
        let changes: Vec<&Change> = group.iter().map(|request| &request.change).collect();
        match save(&changes) {
            Ok(applied) => {
                self.report(None);
                for (request, applied) in group.into_iter().zip(applied) {
                    // Nobody is waiting only if the commit is unawaited, or the bot is shutting down.
                    _ = request.reply.send(Ok(applied));
                }
            }
            // One change that is too big for the disk must not take a Stop down with it.
            Err(error) if group.len() > 1 && !is_busy(&error) => {
                for request in group {
                    self.commit(vec![request], save);
                }
            }
            Err(error) => {
                self.report(Some(&error));
                for request in group {
                    _ = request.reply.send(Err(Error::Commit(error.to_string())));
                }
            }
        }
    }

    /// Publishes whether the last commit worked, and logs when that changes.
    fn report(&self, failure: Option<&Error>) {
        let is_writable = failure.is_none();
        if *self.writable.borrow() == is_writable {
            return;
        }
        self.writable.send_replace(is_writable);
        match failure {
            Some(failure) => error!("nothing can be saved, so no message or Stop is accepted: {failure}"),
            None => info!("the database can be written again"),
        }
    }
}

/// Whether another program holds the database's lock. Trying each change alone would then only wait again.
fn is_busy(error: &Error) -> bool {
    matches!(error, Error::Sqlite(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy))
}
