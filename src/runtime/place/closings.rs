//! Keeps a thread's agents and fetches from running into the closing of its place.

use std::sync::Arc;

use tokio::sync::Mutex;

/// How often some work is begun when the thread's place keeps being closed under it.
const MAX_ATTEMPTS: usize = 3;

/// Counts how often a thread's place has been closed. That removes its container, and with it any fetch in there.
///
/// The count stays locked during a closing.
#[derive(Clone, Default)]
pub struct Closings(Arc<Mutex<u64>>);

impl Closings {
    /// Carries out a closing, and counts it.
    pub async fn count<T>(&self, closing: impl Future<Output = T>) -> T {
        let mut count = self.0.lock().await;
        *count += 1;
        closing.await
    }

    /// Waits for a closing that is under way, and gives how many there have been.
    pub async fn finished(&self) -> u64 {
        *self.0.lock().await
    }

    /// Does the work, and begins it again if it failed while the place was being closed.
    pub async fn retry<T, E, F: Future<Output = Result<T, E>>>(&self, work: impl Fn() -> F) -> Result<T, E> {
        let mut attempts = 0;
        loop {
            let before = self.finished().await;
            let outcome = work().await;
            attempts += 1;
            if outcome.is_ok() || attempts == MAX_ATTEMPTS || self.finished().await == before {
                return outcome;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn only_a_fetch_that_a_closing_may_have_ended_is_begun_again_and_not_for_ever() {
        for (closed_attempts, expected_attempts) in [(0, 1), (1, 2), (9, MAX_ATTEMPTS)] {
            let closings = Closings::default();
            let attempts = Cell::new(0);
            let failing = || async {
                attempts.set(attempts.get() + 1);
                if attempts.get() <= closed_attempts {
                    closings.count(async {}).await;
                }
                Err::<(), ()>(())
            };
            assert!(closings.retry(failing).await.is_err());
            assert_eq!(attempts.get(), expected_attempts);
        }
    }
}
