//! Hosts in a pod for each thread.
//!
//! A thread's pod and its claim have one fixed name, so the cluster itself refuses a second pod until the first is
//! deleted. The pod's main process is a host that waits for its launch. The launch and the link go through execs, so no
//! secret is in the pod's spec.
//!
//! [`api`] makes the calls, [`watch`] keeps the state of every pod, and [`start`] waits until one runs.

mod api;
mod exec;
mod manifest;
mod namespace;
mod permissions;
mod start;
mod status;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{sleep, timeout};

use self::api::ClusterError;
use self::exec::Exec;
use self::manifest::object_name;
use self::namespace::Namespace;
pub use self::permissions::{ClusterCheck, check_cluster};
use self::start::{PodStart, Purpose};
use self::status::PodState;
use self::watch::PodSubscription;
use super::command::{CommandExit, CommandInput};
use super::{
    ATTACH, Backend, ConnectError, Connection, LAUNCH_SOCKET, ListedSite, RemoveError, SiteFilter, SiteId,
    StartReporter,
};
use crate::config::{KubernetesConfig, THREAD_VOLUME};
use crate::process::transfer::REPLY_BYTES;
use crate::process::{Error, Sink, SiteSpec};

/// How long the cluster may take to say why a pod has ended, after its host is seen to be gone.
const CAUSE_TIMEOUT: Duration = Duration::from_secs(5);
/// How often a launch is tried in a pod whose host does not listen yet, and the pause between the attempts.
const LAUNCH_ATTEMPTS: u32 = 10;
const LAUNCH_PAUSE: Duration = Duration::from_millis(200);
/// How many pods a sweep deletes at once.
const DELETIONS_AT_ONCE: usize = 16;

/// A namespace that is connected to at its first use, and then serves every agent that runs there.
pub(super) type SharedNamespace = Arc<OnceCell<Arc<Namespace>>>;

/// The sites that each have a claim, and a pod while they are in use.
pub(super) struct KubernetesBackend {
    settings: Arc<KubernetesConfig>,
    namespace: SharedNamespace,
    pod_starts: Arc<Semaphore>,
}

impl Backend for KubernetesBackend {
    fn describe(&self, site: &SiteId, environment: BTreeMap<String, String>) -> SiteSpec {
        site.spec_on_volume(environment)
    }

    // A pod is more than fits on a command line, and its template can hold secrets.
    fn command_for_person(&self, site: &SiteId, script: &str) -> String {
        let image = &self.settings.image;
        let claim = object_name(site);
        format!("# In a pod of {image} that mounts the claim {claim} at {THREAD_VOLUME}:\n{script}")
    }

    fn ensure<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.ensure_pod(site, Purpose::FolderRequest, &|_| {}))
    }

    fn ensure_for_launch<'a>(
        &'a self,
        site: &'a SiteId,
        report: StartReporter<'a>,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.ensure_pod(site, Purpose::Host, report))
    }

    fn launch<'a>(
        &'a self,
        site: &'a SiteId,
        input: CommandInput,
        report: StartReporter<'a>,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let namespace = self.namespace().await?;
            let start = PodStart::new(namespace, &self.settings, site, Purpose::Host, report);
            let exec = start.run(&self.pod_starts, || self.open_launch(site)).await?;
            namespace.mark_used(site);
            self.send_launch(site, exec, &input).await
        })
    }

    fn run<'a>(
        &'a self,
        site: &'a SiteId,
        input: CommandInput,
        sink: Sink<'a>,
        limit: u64,
    ) -> BoxFuture<'a, Result<CommandExit, Error>> {
        Box::pin(async move { self.open_exec(site, &input.arguments).await?.run(input, sink, limit).await })
    }

    fn connect<'a>(&'a self, site: &'a SiteId, socket: &'a str) -> BoxFuture<'a, Result<Connection, ConnectError>> {
        Box::pin(async move {
            let namespace = self.namespace().await?;
            let mut pod = namespace.subscribe(site).await?;
            if pod.state() != Some(PodState::Running) {
                return Err(why_gone(&pod));
            }
            if let Some(connection) = exec::attach(&namespace.api, pod.clone(), socket).await? {
                return Ok(connection);
            }
            _ = timeout(CAUSE_TIMEOUT, pod.stops_running()).await;
            Err(why_gone(&pod))
        })
    }

    fn remove<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<(), RemoveError>> {
        Box::pin(async { Ok(self.namespace().await?.remove_pod(site).await?) })
    }

    fn has_files<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async { Ok(self.namespace().await?.api.claim(&object_name(site)).await?.is_some()) })
    }

    fn erase<'a>(&'a self, site: &'a SiteId) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Ok(self.namespace().await?.api.delete_claim(&object_name(site)).await?) })
    }

    fn sweep<'a>(&'a self, bot: &'a str, is_unwanted: SiteFilter<'a>) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let api = &self.namespace().await?.api;
            let mut sites = api.sites_with_pod(bot).await?;
            sites.retain(|site| is_unwanted(site));
            // Nothing waits for these to be gone, since a thread makes sure of that before its next pod.
            let delete = |site: String| async move { api.delete_pod(&object_name(&SiteId::new(bot, &site))).await };
            let outcomes: Vec<_> = stream::iter(sites).map(delete).buffer_unordered(DELETIONS_AT_ONCE).collect().await;
            Ok(outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?)
        })
    }

    fn list<'a>(&'a self, bot: &'a str) -> BoxFuture<'a, Result<Vec<ListedSite>, Error>> {
        Box::pin(async move {
            let api = &self.namespace().await?.api;
            let with_claim = api.sites_with_claim(bot).await?;
            let with_pod = api.sites_with_pod(bot).await?;
            let listed = |name: &String| ListedSite { name: name.clone(), is_open: with_pod.contains(name) };
            Ok(with_claim.union(&with_pod).map(listed).collect())
        })
    }
}

impl KubernetesBackend {
    pub fn new(settings: Arc<KubernetesConfig>, namespace: SharedNamespace, pod_starts: Arc<Semaphore>) -> Self {
        Self { settings, namespace, pod_starts }
    }

    async fn namespace(&self) -> Result<&Arc<Namespace>, ClusterError> {
        self.namespace.get_or_try_init(|| Namespace::connect(&self.settings.cluster)).await
    }

    /// Waits until the site has a running pod that can serve the purpose.
    async fn ensure_pod(&self, site: &SiteId, purpose: Purpose, report: StartReporter<'_>) -> Result<(), Error> {
        let start = PodStart::new(self.namespace().await?, &self.settings, site, purpose, report);
        start.run(&self.pod_starts, || async { Ok(()) }).await
    }

    async fn open_exec(&self, site: &SiteId, arguments: &[String]) -> Result<Exec, ClusterError> {
        let namespace = self.namespace().await?;
        Exec::open(&namespace.api, namespace.subscribe(site).await?, arguments).await
    }

    /// Opens the way to the socket on which the pod's main process waits for its launch.
    async fn open_launch(&self, site: &SiteId) -> Result<Exec, ClusterError> {
        self.open_exec(site, &[ATTACH.to_owned(), LAUNCH_SOCKET.to_owned()]).await
    }

    /// Gives the pod's main process its launch, which is the message of `input`.
    async fn send_launch(&self, site: &SiteId, mut exec: Exec, input: &CommandInput) -> Result<(), Error> {
        for _ in 0..LAUNCH_ATTEMPTS {
            let launch = CommandInput {
                arguments: Vec::new(),
                message: input.message.clone(),
                content: None,
                timeout: input.timeout,
            };
            let mut reply = Vec::new();
            let exit = exec.run(launch, &mut reply, REPLY_BYTES).await?;
            if !exit.found_no_host() {
                exit.check()?;
                let reply: Result<(), String> = serde_json::from_slice(&reply)
                    .map_err(|error| Error::because("the pod's reply was not understood", error))?;
                return reply.map_err(Error::Other);
            }
            sleep(LAUNCH_PAUSE).await;
            exec = self.open_launch(site).await?;
        }
        Err(Error::Other("no turnwatch host listens in its pod".to_owned()))
    }
}

/// Why a pod has no host, in the cluster's words if it has any.
fn why_gone(pod: &PodSubscription) -> ConnectError {
    match pod.state() {
        Some(PodState::Ended(Some(cause))) => ConnectError::Killed(format!("The agent's pod has ended: {cause}")),
        _ => ConnectError::Gone,
    }
}

impl From<ClusterError> for Error {
    fn from(error: ClusterError) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<ClusterError> for ConnectError {
    fn from(error: ClusterError) -> Self {
        Self::Unreachable(error.to_string())
    }
}

impl From<ClusterError> for RemoveError {
    fn from(error: ClusterError) -> Self {
        Self::Unreachable(error.to_string())
    }
}
