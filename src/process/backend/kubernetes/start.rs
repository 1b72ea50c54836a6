//! Waits until a site's pod runs, and says meanwhile what it waits for.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{Instant, sleep, timeout};

use super::api::ClusterError;
use super::namespace::Namespace;
use super::status::PodState;
use crate::clock::awake_timeout;
use crate::config::KubernetesConfig;
use crate::process::{Error, SiteId, StartReporter, StartStage};

/// The first pause before a pod is asked for again, and the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How long a pod can stay as it is before it counts as held up. A new claim keeps any pod unscheduled for a moment.
const HELD_UP_AFTER: Duration = Duration::from_secs(5);
/// How long after an outage a refusal is not believed. An API server that is starting refuses what it later allows.
const DOUBT_REFUSALS_FOR: Duration = Duration::from_secs(15);
/// How long a request about the folder waits for a pod that is blocked. No placeholder says why meanwhile.
const BLOCKED_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// What a pod is needed for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// To run an agent.
    Host,
    /// To work on the thread's folder.
    FolderRequest,
}

/// One wait for a running pod. Dropping it leaves the pod to whoever removes the site.
pub(super) struct PodStart<'a> {
    namespace: &'a Arc<Namespace>,
    settings: &'a Arc<KubernetesConfig>,
    site: &'a SiteId,
    purpose: Purpose,
    report: StartReporter<'a>,
    /// What keeps the pod from starting, if anything.
    obstacle: watch::Sender<Option<String>>,
}

impl<'a> PodStart<'a> {
    pub fn new(
        namespace: &'a Arc<Namespace>,
        settings: &'a Arc<KubernetesConfig>,
        site: &'a SiteId,
        purpose: Purpose,
        report: StartReporter<'a>,
    ) -> Self {
        Self { namespace, settings, site, purpose, report, obstacle: watch::Sender::default() }
    }

    /// Waits until the pod runs and `first_call` to it has worked. Each permit of `starts` lets one pod start.
    pub async fn run<T, F>(&self, starts: &Semaphore, first_call: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, ClusterError>>,
    {
        // The time in line does not count, since nothing is wrong with a pod that only waits for others.
        let permit = if self.is_running().await == Ok(true) { None } else { Some(self.wait_in_line(starts).await) };
        let starting = self.keep_trying(starts, permit, first_call);
        let limit = tokio::select! {
            started = awake_timeout(self.settings.start_timeout, starting) => match started {
                Ok(started) => return started,
                Err(_) => self.settings.start_timeout,
            },
            () = self.stays_blocked(), if self.purpose == Purpose::FolderRequest => BLOCKED_REQUEST_TIMEOUT,
        };
        let obstacle = self.obstacle.borrow().as_ref().map(|obstacle| format!(": {obstacle}")).unwrap_or_default();
        Err(Error::Other(format!("its pod did not start within {}{obstacle}", humantime::format_duration(limit))))
    }

    /// Makes attempts, with growing pauses, until one works or the cluster refuses for good.
    async fn keep_trying<'s, T, F>(
        &self,
        starts: &'s Semaphore,
        mut permit: Option<SemaphorePermit<'s>>,
        first_call: impl Fn() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, ClusterError>>,
    {
        let mut pause = FIRST_PAUSE;
        let mut doubt_until = Instant::now();
        let outcome = loop {
            let attempt = async {
                self.bring_up(starts, permit.take()).await?;
                first_call().await
            };
            match attempt.await {
                Ok(outcome) => break outcome,
                Err(ClusterError::Temporary(obstacle)) => {
                    doubt_until = Instant::now() + pause + DOUBT_REFUSALS_FOR;
                    self.set_blocked(obstacle);
                }
                Err(ClusterError::Permanent(refusal)) if Instant::now() < doubt_until => self.set_blocked(refusal),
                Err(error @ ClusterError::Permanent(_)) => return Err(error.into()),
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        };
        self.set_underway("Starting the agent");
        Ok(outcome)
    }

    async fn is_running(&self) -> Result<bool, ClusterError> {
        let subscription = self.namespace.subscribe(self.site).await?;
        Ok(self.namespace.usable_pod(&subscription, self.purpose).is_some_and(|pod| pod.state == PodState::Running))
    }

    /// Makes one attempt at a running pod.
    async fn bring_up<'s>(
        &self,
        starts: &'s Semaphore,
        mut permit: Option<SemaphorePermit<'s>>,
    ) -> Result<(), ClusterError> {
        if self.is_running().await? {
            return Ok(());
        }
        if permit.is_none() {
            permit = Some(self.wait_in_line(starts).await);
        }
        let mut subscription = self.namespace.subscribe(self.site).await?;
        let uid = self.namespace.find_or_create_pod(self.site, self.settings, self.purpose).await?;
        let mut pod = subscription.wait_for(|_| true).await;
        loop {
            if pod.uid != uid {
                return Err(ClusterError::Temporary("its pod was replaced".to_owned()));
            }
            match pod.state.clone() {
                PodState::Running => return Ok(()),
                PodState::Starting => self.set_underway("Starting the agent's pod"),
                PodState::Blocked(obstacle) => self.set_blocked(obstacle),
                PodState::Ended(cause) => {
                    let cause = cause.unwrap_or_else(|| "its container exited".to_owned());
                    return Err(ClusterError::Permanent(format!("its pod ended at its start: {cause}")));
                }
            }
            let held_up = async {
                self.find_obstacle(&uid).await;
                // A pod that can't start must not keep others from starting.
                permit.take();
                std::future::pending().await
            };
            pod = tokio::select! {
                newer = subscription.wait_for(|newer| *newer != pod) => newer,
                never = held_up => never,
            };
        }
    }

    /// Waits for a permit to start a pod.
    async fn wait_in_line<'s>(&self, starts: &'s Semaphore) -> SemaphorePermit<'s> {
        if starts.available_permits() == 0 && !self.is_blocked() {
            self.set_underway("Waiting for other threads' pods to start first");
        }
        starts.acquire().await.expect("the semaphore is never closed")
    }

    /// Returns once a pod that stays as it is has a known obstacle. If its status names none, this asks the cluster's
    /// events, ever more rarely, since a volume can take minutes to fail.
    async fn find_obstacle(&self, uid: &str) {
        let mut pause = HELD_UP_AFTER;
        loop {
            sleep(pause).await;
            if self.is_blocked() {
                return;
            }
            if let Ok(Some(failure)) = self.namespace.api.latest_failure(uid).await {
                return self.set_blocked(failure);
            }
            pause *= 2;
        }
    }

    /// Returns once the pod has been blocked for as long as a request waits.
    async fn stays_blocked(&self) {
        let mut obstacle = self.obstacle.subscribe();
        loop {
            _ = obstacle.wait_for(Option::is_some).await;
            if timeout(BLOCKED_REQUEST_TIMEOUT, obstacle.wait_for(Option::is_none)).await.is_err() {
                return;
            }
        }
    }

    fn is_blocked(&self) -> bool {
        self.obstacle.borrow().is_some()
    }

    fn set_blocked(&self, obstacle: String) {
        self.obstacle.send_replace(Some(obstacle.clone()));
        (self.report)(StartStage::Blocked(obstacle));
    }

    fn set_underway(&self, stage: &str) {
        self.obstacle.send_replace(None);
        (self.report)(StartStage::Underway(stage.to_owned()));
    }
}
