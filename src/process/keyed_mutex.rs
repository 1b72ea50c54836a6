//! A lock for each of many things, such as containers.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

/// An async mutex for each key. A key takes memory only while it is in use.
pub struct KeyedMutex<K>(Mutex<BTreeMap<K, Weak<AsyncMutex<()>>>>);

impl<K: Ord> KeyedMutex<K> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Waits until no one else holds `key`. Those who wait get it in the order in which they came.
    pub async fn lock(&self, key: K) -> OwnedMutexGuard<()> {
        self.mutex_for(key).lock_owned().await
    }

    fn mutex_for(&self, key: K) -> Arc<AsyncMutex<()>> {
        let mut in_use = self.0.lock();
        in_use.retain(|_, mutex| mutex.strong_count() > 0);
        let mutex = in_use.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        in_use.insert(key, Arc::downgrade(&mutex));
        mutex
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
        let locks = KeyedMutex::new();
        let first = locks.lock("a").now_or_never().unwrap();
        assert!(locks.lock("a").now_or_never().is_none());
        assert!(locks.lock("b").now_or_never().is_some());

        drop(first);

        assert!(locks.lock("a").now_or_never().is_some());
        assert_eq!(locks.0.lock().len(), 1);
    }
}
