//! The database as the running bot uses it: one thread that writes, so that commits which wait together share a sync.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use tokio::sync::{oneshot, watch};
use tracing::{error, info};

use super::{Applied, Change, Database, Error, Lock, Result};

/// How many changes share one transaction at most.
const MAX_GROUP: usize = 256;

/// Each sender waits for its reply, so the queue is no longer than the bot has tasks.
type Request = (Change, oneshot::Sender<Result<Applied>>);

#[derive(Clone, Debug)]
pub struct Store(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    requests: mpsc::Sender<Request>,
    reader: Mutex<Database>,
    writable: watch::Receiver<bool>,
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self> {
        let lock = Lock::take(dir)?;
        let database = Database::open(dir)?;
        let reader = Mutex::new(Database::read_only(dir)?);
        let ((requests, queue), (health, writable)) = (mpsc::channel(), watch::channel(true));
        let writer = Writer { database, health, _lock: lock };
        std::thread::Builder::new().name("store".into()).spawn(move || writer.run(&queue)).map_err(Error::file(dir))?;
        Ok(Self(Arc::new(Shared { requests, reader, writable })))
    }

    /// An error means that nothing of the change was made.
    pub async fn commit(&self, change: Change) -> Result<Applied> {
        let gone = || Error::Commit("the database's writer has ended".into());
        let (reply, outcome) = oneshot::channel();
        self.0.requests.send((change, reply)).map_err(|_| gone())?;
        outcome.await.map_err(|_| gone())?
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

struct Writer {
    database: Database,
    health: watch::Sender<bool>,
    _lock: Lock,
}

impl Writer {
    fn run(mut self, queue: &mpsc::Receiver<Request>) {
        while let Ok(first) = queue.recv() {
            self.commit(std::iter::once(first).chain(queue.try_iter().take(MAX_GROUP - 1)).collect());
        }
    }

    fn commit(&mut self, group: Vec<Request>) {
        let outcome = self.database.commit(group.iter().map(|(change, _)| change));
        let busy = matches!(&outcome, Err(Error::Sqlite(e)) if e.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy));
        if outcome.is_err() && group.len() > 1 && !busy {
            // One change that is too big for the disk must not take a Stop down with it.
            return group.into_iter().for_each(|request| self.commit(vec![request]));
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
