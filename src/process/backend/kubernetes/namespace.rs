//! Creates and deletes the pods of one namespace, so that no site ever has two.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::warn;

use super::api::{CALL_TIMEOUT, ClusterApi, ClusterError};
use super::manifest::{self, object_name};
use super::start::Purpose;
use super::status::PodState;
use super::watch::{KnownPod, PodSubscription, PodWatch};
use crate::clock::awake_timeout;
use crate::config::{ClusterAddress, KubernetesConfig};
use crate::process::{KeyedMutex, SiteId};

/// How long a deleted pod may take to go, before its thread is told that it has not.
const DELETION_TIMEOUT: Duration = Duration::from_secs(15);

/// Keeps the creations and deletions of one pod apart.
static LOCKS: KeyedMutex<String> = KeyedMutex::new();

/// A connection to one namespace, and what the bot knows of its pods there.
pub struct Namespace {
    pub(super) api: ClusterApi,
    /// The watch for each bot's id, begun at its first use. A running bot has one id.
    watches: Mutex<BTreeMap<String, Arc<PodWatch>>>,
    /// The uids of the pods that this process has made and given no launch, by their names.
    unused: Mutex<BTreeMap<String, String>>,
}

impl Namespace {
    pub(super) async fn connect(address: &ClusterAddress) -> Result<Arc<Self>, ClusterError> {
        let api = ClusterApi::connect(address).await?;
        Ok(Arc::new(Self { api, watches: Mutex::default(), unused: Mutex::default() }))
    }

    pub(super) async fn subscribe(&self, site: &SiteId) -> Result<PodSubscription, ClusterError> {
        let start = || Arc::new(PodWatch::start(&self.api, &site.bot));
        let watch = self.watches.lock().entry(site.bot.clone()).or_insert_with(start).clone();
        watch.subscribe(object_name(site)).await
    }

    /// The site's pod, if it can serve the purpose. A host needs one in which no agent can have run.
    pub(super) fn usable_pod(&self, subscription: &PodSubscription, purpose: Purpose) -> Option<KnownPod> {
        let pod = subscription.latest()?;
        let is_unused = self.unused.lock().get(&subscription.name) == Some(&pod.uid);
        let is_usable = !matches!(pod.state, PodState::Ended(_)) && (is_unused || purpose == Purpose::FolderRequest);
        is_usable.then_some(pod)
    }

    /// Notes that the site's pod can't be given a launch from now on.
    pub(super) fn mark_used(&self, site: &SiteId) {
        self.unused.lock().remove(&object_name(site));
    }

    /// Gives the uid of a pod for the purpose, which need not be running yet.
    ///
    /// Any other pod of the site is removed first.
    pub(super) async fn find_or_create_pod(
        self: &Arc<Self>,
        site: &SiteId,
        settings: &Arc<KubernetesConfig>,
        purpose: Purpose,
    ) -> Result<String, ClusterError> {
        let mut subscription = self.subscribe(site).await?;
        let guard = LOCKS.lock(object_name(site)).await;
        if let Some(pod) = self.usable_pod(&subscription, purpose) {
            return Ok(pod.uid);
        }
        if subscription.latest().is_some_and(|pod| !pod.is_gone()) {
            self.delete_and_wait(site).await?;
        }
        self.ensure_claim(site, settings).await?;

        // A call that is cut off may still make the pod, so this runs to its end and a removal waits for it.
        let namespace = self.clone();
        let pod = manifest::pod(site, settings);
        let creation = tokio::spawn(async move {
            let _guard = guard;
            let uid = namespace.api.create_pod(&pod).await?;
            namespace.unused.lock().insert(subscription.name.clone(), uid.clone());
            // Whoever has the lock next must find the pod.
            let seen = awake_timeout(CALL_TIMEOUT, subscription.wait_for(|pod| pod.uid == uid)).await;
            seen.map(|pod| pod.uid).map_err(|_| ClusterError::Temporary("the watch on pods lags behind".to_owned()))
        });
        creation.await.map_err(|error| ClusterError::Permanent(format!("the pod's creation was cut short: {error}")))?
    }

    /// Deletes the site's pod and waits until it is gone. A claim that has never had a volume goes too.
    pub(super) async fn remove_pod(&self, site: &SiteId) -> Result<(), ClusterError> {
        let _guard = LOCKS.lock(object_name(site)).await;
        self.delete_and_wait(site).await?;
        if let Err(error) = self.delete_unbound_claim(site).await {
            warn!("a claim with no volume may be left: {error}");
        }
        Ok(())
    }

    /// Deletes the site's claim if it has never had a volume.
    ///
    /// Such a claim holds nothing, and would keep a wrong class or size for ever.
    async fn delete_unbound_claim(&self, site: &SiteId) -> Result<(), ClusterError> {
        let name = object_name(site);
        let Some(spec) = self.api.claim(&name).await?.and_then(|claim| claim.spec) else { return Ok(()) };
        // A claim that somebody is restoring from a snapshot has a source.
        if spec.volume_name.is_none() && spec.data_source.is_none() && spec.data_source_ref.is_none() {
            self.api.delete_claim(&name).await?;
        }
        Ok(())
    }

    /// Deletes the site's pod, and waits until it is gone. The caller holds the pod's lock.
    ///
    /// The deletion is never forced, since that would drop the pod's record while its processes may still run.
    async fn delete_and_wait(&self, site: &SiteId) -> Result<(), ClusterError> {
        self.mark_used(site);
        // The watch has to know the pod before it goes, to see it go.
        // If the watch fails, the pod must be deleted all the same.
        let subscription = self.subscribe(site).await;
        let Some(uid) = self.api.delete_pod(&object_name(site)).await? else { return Ok(()) };
        let mut subscription = subscription?;
        let gone = awake_timeout(DELETION_TIMEOUT, subscription.wait_for(|pod| pod.uid == uid && pod.is_gone())).await;
        let lingers =
            || format!("the pod {} is still terminating, and its node may be out of reach", object_name(site));
        gone.map(drop).map_err(|_| ClusterError::Temporary(lingers()))
    }

    async fn ensure_claim(&self, site: &SiteId, settings: &KubernetesConfig) -> Result<(), ClusterError> {
        // A full quota refuses even a claim that exists, so this looks first.
        match self.api.claim(&object_name(site)).await? {
            None => self.api.create_claim(&manifest::claim(site, settings)).await,
            Some(claim) if claim.metadata.deletion_timestamp.is_some() => {
                Err(ClusterError::Temporary(format!("the old claim {} is still being deleted", object_name(site))))
            }
            Some(_) => Ok(()),
        }
    }
}
