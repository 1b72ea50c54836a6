//! Gaps that no socket reports.

use std::time::Duration;

use tempfile::TempDir;

use super::CatchUp;
use crate::clock::now;
use crate::demo::slack::{CallFilter, Fault};
use crate::runtime::testing::SignedIn;
use crate::runtime::wiring::Wiring;
use crate::store::Store;

/// A bot whose first socket has just opened, and whose search never ends.
async fn connected(folder: &TempDir) -> (Store, CatchUp) {
    let SignedIn { stand_in, slack, store, places, config } = SignedIn::new(folder, "").await;
    stand_in.inject(CallFilter::to("users.conversations").until_lifted(), Fault::Held);
    let mut catch_up = Wiring::new(&slack, &store, places, config).unwrap().catch_up;
    catch_up.connected(None).await;
    (store, catch_up)
}

/// Lets that much time pass at once, and then has what is due handled, with a socket that was heard just now.
async fn skip(catch_up: &mut CatchUp, span: Duration) {
    tokio::time::pause();
    tokio::time::advance(span).await;
    tokio::time::resume();
    let event = catch_up.next_event().await;
    catch_up.handle(event, Some(now())).await;
}

#[tokio::test]
async fn a_long_freeze_is_a_gap_although_the_socket_seems_heard() {
    let folder = TempDir::new().unwrap();
    let (store, mut catch_up) = connected(&folder).await;
    let first = catch_up.gap.borrow().unwrap();
    skip(&mut catch_up, Duration::from_mins(30)).await;
    let gap = catch_up.gap.borrow().unwrap();
    assert!(gap.since <= first.until && gap.until >= first.until + Duration::from_mins(30), "{first:?} {gap:?}");
    assert!(store.read().slack_checkpoint().unwrap().unwrap().heard <= first.until);
}

#[tokio::test]
async fn a_punctual_tick_is_no_gap_and_saves_that_the_socket_was_heard() {
    let folder = TempDir::new().unwrap();
    let (store, mut catch_up) = connected(&folder).await;
    let first = catch_up.gap.borrow().unwrap();
    skip(&mut catch_up, Duration::from_mins(5)).await;
    assert_eq!(*catch_up.gap.borrow(), Some(first));
    assert!(store.read().slack_checkpoint().unwrap().unwrap().heard >= first.until + Duration::from_mins(5));
}

#[tokio::test]
async fn a_first_start_that_a_suspend_made_look_later_is_corrected_also_without_a_socket() {
    let folder = TempDir::new().unwrap();
    let (store, mut catch_up) = connected(&folder).await;
    let checkpoint = || store.read().slack_checkpoint().unwrap().unwrap();
    let right = checkpoint();
    let suspend = Duration::from_hours(1);
    catch_up.clock.observe(catch_up.clock.now() + suspend);
    catch_up.save_checkpoint(Some(now())).await;
    let misled = checkpoint();
    assert!(misled.first_start > right.first_start + suspend / 2);

    catch_up.clock.observe_reply_date(now() + suspend);
    catch_up.save_checkpoint(None).await;

    assert_eq!((checkpoint().first_start, checkpoint().heard), (right.first_start, misled.heard));
}
