//! Gives the backend for each place of the config.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Backend;
use super::container::ContainerBackend;
use super::kubernetes::{KubernetesBackend, SharedNamespace};
use super::local::LocalBackend;
use crate::config::{ClusterAddress, Config, RunsIn};

/// What the backends of one bot share.
pub struct Backends {
    /// The bot's own binary.
    binary: PathBuf,
    /// Where the folders of local sites go.
    workspaces: PathBuf,
    /// Each permit lets one pod start.
    pod_starts: Arc<Semaphore>,
    namespaces: Mutex<BTreeMap<ClusterAddress, SharedNamespace>>,
}

impl Backends {
    pub fn new(binary: PathBuf, config: &Config) -> Self {
        Self {
            binary,
            workspaces: config.storage.workspaces.clone(),
            pod_starts: Arc::new(Semaphore::new(config.limits.pod_starts)),
            namespaces: Mutex::default(),
        }
    }

    /// The backend for a place. Nothing is touched until it is used.
    pub fn get(&self, runs_in: &RunsIn) -> Arc<dyn Backend> {
        match runs_in {
            RunsIn::Local { user } => Arc::new(LocalBackend::new(&self.binary, user.clone(), &self.workspaces)),
            RunsIn::Container(settings) => Arc::new(ContainerBackend::new(settings.clone())),
            RunsIn::Kubernetes(settings) => {
                let mut namespaces = self.namespaces.lock();
                let namespace = namespaces.entry(settings.cluster.clone()).or_default().clone();
                Arc::new(KubernetesBackend::new(settings.clone(), namespace, self.pod_starts.clone()))
            }
        }
    }
}
