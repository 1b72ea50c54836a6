//! Lets one task at a time work on each of many things, such as containers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{Mutex as Turnstile, OwnedMutexGuard};

/// One for each key that is in use.
pub struct KeyedMutex<K>(Mutex<BTreeMap<K, Weak<Turnstile<()>>>>);

impl<K: Ord> KeyedMutex<K> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// First come, first served. The next one enters when the guard is dropped.
    pub async fn lock(&self, key: K) -> OwnedMutexGuard<()> {
        self.of(key).lock_owned().await
    }

    fn of(&self, key: K) -> Arc<Turnstile<()>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, turnstile| turnstile.strong_count() > 0);
        let turnstile = all.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(key, Arc::downgrade(&turnstile));
        turnstile
    }
}

impl<K: Ord> Default for KeyedMutex<K> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_the_same_key_waits_and_an_unused_one_is_forgotten() {
        let turnstiles = KeyedMutex::new();
        let first = turnstiles.lock("a").now_or_never().unwrap();
        assert!(turnstiles.lock("a").now_or_never().is_none());
        assert!(turnstiles.lock("b").now_or_never().is_some());

        drop(first);

        assert!(turnstiles.lock("a").now_or_never().is_some());
        assert_eq!(turnstiles.0.lock().unwrap().len(), 1);
    }
}
