//! The bot's calls to the API server, each with a time limit.

use std::collections::BTreeSet;
use std::error::Error as StdError;
use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Event, PersistentVolumeClaim, Pod};
use kube::api::{AttachParams, AttachedProcess, DeleteParams, ListParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::manifest::{SITE_LABEL, bot_selector};
use super::status::reason_and_message;
use crate::clock::awake_timeout;
use crate::config::ClusterAddress;
use crate::http::root_cause;

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// The time for opening an exec, which goes on to the node and its container runtime.
const EXEC_TIMEOUT: Duration = Duration::from_secs(25);
/// How many objects one page of a listing holds.
const PAGE_SIZE: u32 = 500;

/// Why a call has failed, in the cluster's words where it has given any.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    /// The same call may work later.
    #[error("{0}")]
    Temporary(String),
    /// Somebody has to mend something first.
    #[error("{0}")]
    Permanent(String),
}

/// One namespace of a cluster. Clones share their connections.
#[derive(Clone)]
pub(super) struct ClusterApi {
    pub client: Client,
}

impl ClusterApi {
    /// Reads the credentials, and makes the client. No call is made yet.
    pub async fn connect(address: &ClusterAddress) -> Result<Self, ClusterError> {
        let unusable = |error: &dyn StdError| ClusterError::Permanent(format!("can't sign in to Kubernetes: {error}"));
        let options = KubeConfigOptions { context: address.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&address.kubeconfig, &address.context) {
            (Some(path), _) => {
                let kubeconfig = Kubeconfig::read_from(path).map_err(|error| unusable(&error))?;
                Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| unusable(&error))?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(|error| unusable(&error))?,
            (None, None) => Config::infer().await.map_err(|error| unusable(&error))?,
        };
        if let Some(namespace) = &address.namespace {
            config.default_namespace.clone_from(namespace);
        }
        // The bot tries again by itself, and meanwhile tells the thread why.
        config.default_retry = false;
        config.connect_timeout = Some(CALL_TIMEOUT);
        // This can run a program that fetches a token, and wait for it.
        let client =
            tokio::task::spawn_blocking(|| Client::try_from(config)).await.map_err(|error| unusable(&error))?;
        Ok(Self { client: client.map_err(|error| unusable(&error))? })
    }

    pub fn namespaced<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::default_namespaced(self.client.clone())
    }

    /// Creates a pod, and gives its uid.
    pub async fn create_pod(&self, pod: &Pod) -> Result<String, ClusterError> {
        Ok(call(self.namespaced().create(&PostParams::default(), pod)).await?.uid().unwrap_or_default())
    }

    /// Has a pod deleted, and gives its uid if it is still there. It stays until its node confirms its end.
    pub async fn delete_pod(&self, name: &str) -> Result<Option<String>, ClusterError> {
        let deleted = call(unless_missing(self.namespaced::<Pod>().delete(name, &DeleteParams::default()))).await?;
        Ok(deleted.and_then(|pod_or_status| pod_or_status.left()?.uid()))
    }

    pub async fn exec(
        &self,
        pod: &str,
        command: Vec<String>,
        streams: &AttachParams,
    ) -> Result<AttachedProcess, ClusterError> {
        call_within(EXEC_TIMEOUT, self.namespaced::<Pod>().exec(pod, command, streams)).await
    }

    /// The latest failure of a pod that has a node. Only an event tells why a volume can't be mounted.
    pub async fn latest_failure(&self, pod_uid: &str) -> Result<Option<String>, ClusterError> {
        let selector = format!("involvedObject.uid={pod_uid},type=Warning,reason!=FailedScheduling");
        let events = call(self.namespaced::<Event>().list(&ListParams::default().fields(&selector))).await?;
        // Other warnings, such as one about the node's DNS, keep no pod from starting.
        let is_failure = |event: &Event| event.reason.as_ref().is_some_and(|reason| reason.starts_with("Failed"));
        let latest = events.into_iter().filter(is_failure).max_by_key(|event| event.last_timestamp.clone());
        Ok(latest.map(|event| reason_and_message(&event.reason, &event.message)))
    }

    pub async fn claim(&self, name: &str) -> Result<Option<PersistentVolumeClaim>, ClusterError> {
        call(self.namespaced().get_opt(name)).await
    }

    pub async fn create_claim(&self, claim: &PersistentVolumeClaim) -> Result<(), ClusterError> {
        call(self.namespaced().create(&PostParams::default(), claim)).await.map(drop)
    }

    pub async fn delete_claim(&self, name: &str) -> Result<(), ClusterError> {
        let claims = self.namespaced::<PersistentVolumeClaim>();
        call(unless_missing(claims.delete(name, &DeleteParams::default()))).await.map(drop)
    }

    /// The names of a bot's sites that have a pod.
    pub async fn sites_with_pod(&self, bot: &str) -> Result<BTreeSet<String>, ClusterError> {
        list_sites(self.namespaced::<Pod>(), bot).await
    }

    /// The names of a bot's sites that have a claim.
    pub async fn sites_with_claim(&self, bot: &str) -> Result<BTreeSet<String>, ClusterError> {
        list_sites(self.namespaced::<PersistentVolumeClaim>(), bot).await
    }
}

async fn list_sites<K: Clone + DeserializeOwned + Debug>(
    api: Api<K>,
    bot: &str,
) -> Result<BTreeSet<String>, ClusterError> {
    let mut sites = BTreeSet::new();
    let mut parameters = ListParams::default().labels(&bot_selector(bot)).limit(PAGE_SIZE);
    loop {
        let page = call(api.list_metadata(&parameters)).await?;
        sites.extend(page.items.into_iter().filter_map(|object| object.metadata.labels?.remove(SITE_LABEL)));
        parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if parameters.continue_token.is_none() {
            return Ok(sites);
        }
    }
}

/// Makes a call within the usual time limit.
pub(super) async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ClusterError> {
    call_within(CALL_TIMEOUT, request).await
}

async fn call_within<T>(limit: Duration, request: impl Future<Output = kube::Result<T>>) -> Result<T, ClusterError> {
    Ok(awake_timeout(limit, request).await.map_err(|_| ClusterError::no_answer(limit))??)
}

/// Makes a call, and gives `None` if its object does not exist.
async fn unless_missing<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<Option<T>> {
    match request.await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl ClusterError {
    pub(super) fn no_answer(limit: Duration) -> Self {
        Self::Temporary(format!("the Kubernetes API did not answer within {} s", limit.as_secs()))
    }
}

impl From<kube::Error> for ClusterError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            return Self::Temporary(format!("the Kubernetes API can't be reached: {}", root_cause(&error)));
        };
        // A quota is freed when other pods end, but its refusal has the same code as that of a missing permission.
        let is_over_quota = ["exceeded quota", "status unknown for quota"].iter().any(|it| status.message.contains(it));
        match status.code {
            408 | 409 | 429 | 500.. => Self::Temporary(status.message),
            403 if is_over_quota => Self::Temporary(status.message),
            _ => Self::Permanent(status.message),
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::core::Status;

    use super::*;

    #[test]
    fn only_a_refusal_that_can_pass_by_itself_is_waited_out() {
        for (code, message, is_temporary) in [
            (403, r#"pods "a" is forbidden: exceeded quota: agents, requested: pods=1, used: pods=2"#, true),
            (403, r#"pods "a" is forbidden: failed quota: agents: must specify limits.cpu for: agent"#, false),
            (403, r#"pods "a" is forbidden: violates PodSecurity "restricted:latest""#, false),
            (404, r#"namespaces "agnets" not found"#, false),
            (409, r#"object is being deleted: pods "a" already exists"#, true),
            (422, r#"Pod "a" is invalid: spec.containers[0].volumeMounts[1].name: Not found"#, false),
            (429, "Too many requests, please try again later.", true),
            (500, "etcdserver: request timed out", true),
        ] {
            let error = ClusterError::from(kube::Error::Api(Status::failure(message, "").with_code(code).boxed()));
            assert_eq!(error.to_string(), message);
            assert_eq!(matches!(error, ClusterError::Temporary(_)), is_temporary, "{message}");
        }
    }
}
