//! Gaps that no socket reports.

use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::CatchUp;
use crate::clock::now;
use crate::config::{Config, Environment, SlackTokens};
use crate::demo::slack::{CallFilter, Fault, Options, StandIn};
use crate::redact::Redactor;
use crate::runtime::place::RealPlaces;
use crate::runtime::wiring::Wiring;
use crate::slack::Slack;
use crate::slack::api::Api;
use crate::store::Store;

/// A bot whose first socket has just opened, and whose search never ends.
async fn connected(folder: &TempDir) -> (Store, CatchUp) {
    let stand_in = StandIn::start(Options::default()).await.unwrap();
    stand_in.inject(CallFilter::to("users.conversations").until_lifted(), Fault::Held);
    let settings = format!(
        "slack.api_url = '{}'\naccess.users = ['U0ANA000001']\nstorage = {{ dir = 'state', workspaces = 'work' }}\n\
         agents.main = {{ kind = 'acp', command = ['unused'] }}",
        stand_in.api_url()
    );
    let config = Config::from_toml(&settings, folder.path(), Environment::default()).unwrap();
    let tokens = SlackTokens { bot: stand_in.bot_token().into(), app: stand_in.app_token().into() };
    let api = Api::new(&config.slack.api_url, &tokens, &config.environment).unwrap();
    let slack = Slack::sign_in(api, Redactor::new(&[])).await.unwrap();
    let store = Store::open(&config.storage.dir).unwrap();
    let places = Arc::new(RealPlaces::new(store.clone(), &config).unwrap());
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
