//! Keeps a thread's messages in order while Slack is asked who wrote them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{Mutex as Turnstile, OwnedMutexGuard};

use crate::conversation::ThreadId;

/// One for each thread that has a message on its way in.
#[derive(Default)]
pub struct Turnstiles(Mutex<HashMap<ThreadId, Weak<Turnstile<()>>>>);

impl Turnstiles {
    /// First come, first served. The next one enters when the guard is dropped.
    pub async fn enter(&self, thread: &ThreadId) -> OwnedMutexGuard<()> {
        self.of(thread).lock_owned().await
    }

    fn of(&self, thread: &ThreadId) -> Arc<Turnstile<()>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, turnstile| turnstile.strong_count() > 0);
        let turnstile = all.get(thread).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(thread.clone(), Arc::downgrade(&turnstile));
        turnstile
    }
}
