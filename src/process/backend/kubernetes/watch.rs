//! The one watch on a bot's pods, from which all else learns how a pod stands.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher::{self, Event, watcher};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::api::{CALL_TIMEOUT, ClusterApi, ClusterError};
use super::manifest::bot_selector;
use super::status::{DELETED, PodState};
use crate::clock::awake_timeout;

/// The pause before a watch that has failed is taken up again.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a refusal, which may never be mended.
const REFUSED_PAUSE: Duration = Duration::from_secs(5);
/// After this many seconds the watch is renewed from where it was, which also ends one that has silently died.
const RENEW_AFTER_SECONDS: u32 = 30;
/// How long a deleted pod is remembered, so that its thread can be told why it ended.
const REMEMBER_DELETED_FOR: Duration = Duration::from_mins(5);

/// Watches one bot's pods until it is dropped.
pub(super) struct PodWatch {
    pods: KnownPods,
    listing: watch::Receiver<FirstListing>,
    _task: AbortOnDropHandle<()>,
}

/// Whether the pods have ever been listed.
#[derive(Clone, PartialEq)]
enum FirstListing {
    Pending,
    /// Every attempt so far has failed, and the latest for this cause.
    Failed(ClusterError),
    Done,
}

/// What is known of the latest pod of some name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct KnownPod {
    pub uid: String,
    pub state: PodState,
    /// When it was seen to be gone from the cluster. Only that proves that its processes have ended.
    gone_since: Option<Instant>,
}

/// Follows the pods of one name.
#[derive(Clone)]
pub(super) struct PodSubscription {
    pub name: String,
    pod: watch::Receiver<Option<KnownPod>>,
}

/// A channel for each name, so that an event wakes only those whom it concerns.
type PodChannels = BTreeMap<String, watch::Sender<Option<KnownPod>>>;

#[derive(Clone, Default)]
struct KnownPods(Arc<Mutex<PodChannels>>);

impl PodWatch {
    pub fn start(api: &ClusterApi, bot: &str) -> Self {
        let pods = KnownPods::default();
        let (sender, listing) = watch::channel(FirstListing::Pending);
        let task = tokio::spawn(follow(api.clone(), bot_selector(bot), pods.clone(), sender));
        Self { pods, listing, _task: AbortOnDropHandle::new(task) }
    }

    /// Follows a pod. This fails while the pods have never been listed, since a missing one would then prove nothing.
    pub async fn subscribe(&self, name: String) -> Result<PodSubscription, ClusterError> {
        let mut listing = self.listing.clone();
        let attempted = async { _ = listing.wait_for(|listing| *listing != FirstListing::Pending).await };
        _ = awake_timeout(CALL_TIMEOUT, attempted).await;
        let listing = self.listing.borrow().clone();
        match listing {
            FirstListing::Pending => Err(ClusterError::no_answer(CALL_TIMEOUT)),
            FirstListing::Failed(error) => Err(error),
            FirstListing::Done => Ok(self.pods.subscribe(name)),
        }
    }
}

/// Keeps `pods` up to date with the pods that `selector` matches, and never gives up.
async fn follow(api: ClusterApi, selector: String, pods: KnownPods, listing: watch::Sender<FirstListing>) {
    let config = watcher::Config::default().labels(&selector).timeout(RENEW_AFTER_SECONDS);
    let mut events = pin!(watcher(api.namespaced::<Pod>(), config));
    let mut listed = BTreeSet::new();
    let mut is_failing = false;
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => {
                listed.clear();
                continue;
            }
            Ok(Event::InitApply(pod)) => {
                listed.insert(pod.name_any());
                pods.update(&pod);
            }
            Ok(Event::InitDone) => {
                pods.keep_only(&std::mem::take(&mut listed));
                listing.send_replace(FirstListing::Done);
            }
            Ok(Event::Apply(pod)) => pods.update(&pod),
            Ok(Event::Delete(pod)) => pods.delete(&pod),
            Err(error) => {
                let error = cluster_error(error);
                if !std::mem::replace(&mut is_failing, true) {
                    warn!("the watch on pods has failed, and is tried again: {error}");
                }
                let pause = if let ClusterError::Permanent(_) = error { REFUSED_PAUSE } else { RETRY_PAUSE };
                if *listing.borrow() != FirstListing::Done {
                    listing.send_replace(FirstListing::Failed(error));
                }
                sleep(pause).await;
                continue;
            }
        }
        if std::mem::take(&mut is_failing) {
            info!("the watch on pods works again");
        }
    }
}

fn cluster_error(error: watcher::Error) -> ClusterError {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => kube::Error::Api(status).into(),
        NoResourceVersion => ClusterError::Temporary(error.to_string()),
    }
}

impl KnownPods {
    fn channels(&self) -> MutexGuard<'_, PodChannels> {
        self.0.lock()
    }

    fn subscribe(&self, name: String) -> PodSubscription {
        let pod = self.channels().entry(name.clone()).or_default().subscribe();
        PodSubscription { name, pod }
    }

    fn update(&self, pod: &Pod) {
        let new = KnownPod { uid: pod.uid().unwrap_or_default(), state: PodState::of(pod), gone_since: None };
        self.channels().entry(pod.name_any()).or_default().send_if_modified(|known| {
            // A pod that was killed for memory and then deleted has still ended for the first cause.
            let is_explained = |old: &KnownPod| old.uid == new.uid && matches!(old.state, PodState::Ended(Some(_)));
            let is_news = known.as_ref().is_none_or(|old| *old != new && !is_explained(old));
            if is_news {
                *known = Some(new);
            }
            is_news
        });
    }

    fn delete(&self, pod: &Pod) {
        self.update(pod);
        let mut channels = self.channels();
        channels[&pod.name_any()].send_if_modified(mark_gone);
        let is_recent = |pod: &KnownPod| pod.gone_since.is_none_or(|since| since.elapsed() < REMEMBER_DELETED_FOR);
        channels.retain(|_, channel| channel.receiver_count() > 0 || channel.borrow().as_ref().is_some_and(is_recent));
    }

    /// Marks each pod that is not listed as gone, since it was deleted while nobody watched.
    fn keep_only(&self, listed: &BTreeSet<String>) {
        for (_, channel) in self.channels().iter().filter(|(name, _)| !listed.contains(*name)) {
            channel.send_if_modified(mark_gone);
        }
    }
}

/// Notes that a pod is gone from the cluster, and says whether that is news.
fn mark_gone(pod: &mut Option<KnownPod>) -> bool {
    let Some(pod) = pod.as_mut().filter(|pod| !pod.is_gone()) else { return false };
    pod.gone_since = Some(Instant::now());
    if !matches!(pod.state, PodState::Ended(_)) {
        pod.state = PodState::Ended(Some(DELETED.to_owned()));
    }
    true
}

impl KnownPod {
    pub fn is_gone(&self) -> bool {
        self.gone_since.is_some()
    }
}

impl PodSubscription {
    pub fn latest(&self) -> Option<KnownPod> {
        self.pod.borrow().clone()
    }

    pub fn state(&self) -> Option<PodState> {
        self.latest().map(|pod| pod.state)
    }

    /// Waits until a pod is known that meets the condition, and gives it. Cancel safe.
    pub async fn wait_for(&mut self, condition: impl Fn(&KnownPod) -> bool) -> KnownPod {
        let found = self.pod.wait_for(|pod| pod.as_ref().is_some_and(&condition)).await.map(|pod| pod.clone());
        match found {
            Ok(Some(pod)) => pod,
            // The watch is only dropped when the bot ends.
            Ok(None) | Err(_) => std::future::pending().await,
        }
    }

    /// Waits until the pod is anything but running, and gives its state.
    pub async fn stops_running(&mut self) -> PodState {
        self.wait_for(|pod| pod.state != PodState::Running).await.state
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(name: &str, uid: &str, agent: Value) -> Pod {
        let status = json!({ "containerStatuses": [{ "name": "agent", "state": agent }] });
        serde_json::from_value(json!({ "metadata": { "name": name, "uid": uid }, "status": status })).unwrap()
    }

    fn running(name: &str, uid: &str) -> Pod {
        pod(name, uid, json!({ "running": {} }))
    }

    #[tokio::test]
    async fn a_pod_that_a_new_listing_lacks_is_gone() {
        let pods = KnownPods::default();
        pods.update(&running("kept", "1"));
        pods.update(&running("lost", "2"));
        pods.keep_only(&["kept".to_owned()].into());
        assert_eq!(pods.subscribe("kept".into()).state(), Some(PodState::Running));
        let lost = pods.subscribe("lost".into()).latest().unwrap();
        assert!(lost.is_gone() && lost.state == PodState::Ended(Some(DELETED.into())));
    }

    #[tokio::test]
    async fn the_first_cause_of_an_end_stays_until_the_next_pod() {
        let pods = KnownPods::default();
        let subscription = pods.subscribe("a".into());
        pods.update(&pod("a", "1", json!({ "terminated": { "reason": "OOMKilled", "exitCode": 137 } })));
        assert!(!subscription.latest().unwrap().is_gone(), "a pod that has ended is not gone yet");
        pods.delete(&running("a", "1"));
        assert!(subscription.latest().unwrap().is_gone());
        assert!(matches!(subscription.state(), Some(PodState::Ended(Some(cause))) if cause.starts_with("OOMKilled")));
        pods.update(&running("a", "2"));
        assert_eq!(subscription.state(), Some(PodState::Running));
    }

    #[tokio::test(start_paused = true)]
    async fn deleted_pods_are_forgotten_unless_somebody_follows_them() {
        let pods = KnownPods::default();
        let _subscription = pods.subscribe("followed".into());
        pods.update(&running("running", "1"));
        pods.delete(&running("followed", "2"));
        pods.delete(&running("old", "3"));
        tokio::time::advance(REMEMBER_DELETED_FOR).await;
        pods.delete(&running("recent", "4"));
        assert_eq!(Vec::from_iter(pods.channels().keys().cloned()), ["followed", "recent", "running"]);
    }
}
