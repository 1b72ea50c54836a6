//! The database as the running bot uses it: one thread that writes, so that commits which wait together share a sync.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{mpsc, oneshot, watch};
use tracing::{error, info};

use super::spool::Spool;
use super::{Applied, Change, Database, Error, Lock, Result};
use crate::offload::Offload;

/// How many changes share one transaction at most.
const MAX_GROUP: usize = 256;

/// Each sender waits for its reply, so the queue is no longer than the bot has tasks.
type Request = (Change, oneshot::Sender<Result<Applied>>);

#[derive(Clone, Debug)]
pub struct Store(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    requests: mpsc::UnboundedSender<Request>,
    reader: Arc<Mutex<Database>>,
    writable: watch::Receiver<bool>,
    offload: Offload,
    spool: Spool,
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        let lock = Lock::take(dir)?;
        let mut database = Database::open(dir)?;
        let mut reader = Database::read_only(dir)?;
        reader.share_soundness(&database);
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
    /// It starts no thread, and neither do those who use it.
    #[cfg(test)]
    pub fn with_writer(reader: Arc<Mutex<Database>>) -> (Self, Writer) {
        Self::new(reader, Offload::Inline)
    }

    fn new(reader: Arc<Mutex<Database>>, offload: Offload) -> (Self, Writer) {
        let spool = Spool::new(reader.lock().unwrap_or_else(PoisonError::into_inner).spool_folder(), offload);
        let (sender, requests) = mpsc::unbounded_channel();
        let (health, writable) = watch::channel(true);
        (Self(Arc::new(Shared { requests: sender, reader, writable, offload, spool })), Writer { requests, health })
    }

    /// An error means that nothing of the change was made.
    pub async fn commit(&self, change: Change) -> Result<Applied> {
        let gone = || Error::Commit("the database's writer has ended".into());
        let (reply, outcome) = oneshot::channel();
        self.0.requests.send((change, reply)).map_err(|_| gone())?;
        let mut applied = outcome.await.map_err(|_| gone())??;
        if !applied.released.is_empty() {
            self.0.spool.release(std::mem::take(&mut applied.released)).await;
        }
        Ok(applied)
    }

    /// Queues a change that may as well fail. It is made before any that is committed after this call.
    pub fn commit_unawaited(&self, change: Change) {
        _ = self.0.requests.send((change, oneshot::channel().0));
    }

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

    /// Sees every commit that has returned, and never waits for one that has not.
    pub fn read(&self) -> MutexGuard<'_, Database> {
        self.0.reader.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the last commit worked.
    pub fn writable(&self) -> watch::Receiver<bool> {
        self.0.writable.clone()
    }
}

/// Makes all of these changes in the database, or none.
type Save<'a> = dyn FnMut(&[&Change]) -> Result<Vec<Applied>> + 'a;

/// The receiving end of a store's commits. It groups them and answers them, and leaves the writing to its caller.
pub struct Writer {
    pub requests: mpsc::UnboundedReceiver<Request>,
    health: watch::Sender<bool>,
}

impl Writer {
    /// Commits `first` together with the requests that wait behind it.
    pub fn commit_waiting(&mut self, first: Request, save: &mut Save) {
        let waiting = std::iter::from_fn(|| self.requests.try_recv().ok());
        let group = std::iter::once(first).chain(waiting.take(MAX_GROUP - 1)).collect();
        self.commit(group, save);
    }

    fn commit(&self, group: Vec<Request>, save: &mut Save) {
        let outcome = save(&Vec::from_iter(group.iter().map(|(change, _)| change)));
        let busy = matches!(&outcome, Err(Error::Sqlite(e)) if e.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy));
        if outcome.is_err() && group.len() > 1 && !busy {
            // One change that is too big for the disk must not take a Stop down with it.
            return group.into_iter().for_each(|request| self.commit(vec![request], save));
        }
        self.report(outcome.as_ref().err());
        let mut outcome = outcome.map(Vec::into_iter).map_err(|error| error.to_string());
        for (_, reply) in group {
            let applied = outcome.as_mut().map(|applied| applied.next().unwrap_or_default());
            // Nobody is waiting only if the bot is shutting down.
            _ = reply.send(applied.map_err(|cause| Error::Commit(cause.clone())));
        }
    }

    fn report(&self, failure: Option<&Error>) {
        if self.health.send_if_modified(|writable| std::mem::replace(writable, failure.is_none()) != failure.is_none())
        {
            match failure {
                Some(failure) => error!("nothing can be saved, so no message or Stop is accepted: {failure}"),
                None => info!("the database can be written again"),
            }
        }
    }
}
