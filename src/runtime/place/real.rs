//! The places that `turnwatch run` uses: real hosts and folders, on this machine or wherever `runs_in` says.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use secrecy::SecretSlice;
use tracing::warn;

use super::{FoundPlace, Place, PlaceFuture, Places, SweepScope};
use crate::config::{AgentConfig, Config, Folder, RunsIn};
use crate::conversation::notice::Handoff;
use crate::conversation::repo::RepoFailure;
use crate::conversation::{AgentStart, Generation, SessionId, ThreadId};
use crate::forge::Forges;
use crate::harness::{self, Harness};
use crate::host::{CleanUp, HostAddress, HostChannel, HostClient};
use crate::process::{self, Backends, ConnectError, FileSource, ListedSite, RemoveError, Sink, SiteId, StartReporter};
use crate::runtime::repo::{Transfer, Transfers};
use crate::store::{BotIdentity, Store};
use crate::workspace::FolderDiff;

/// Gives each thread a real host and folder.
pub struct RealPlaces {
    store: Store,
    identity: BotIdentity,
    /// What the key of each host is made from.
    secret: Arc<SecretSlice<u8>>,
    backends: Backends,
    transfers: Transfers,
    /// The sites of `doctor` that have been seen once.
    seen_checks: Mutex<BTreeSet<String>>,
}

impl RealPlaces {
    pub fn new(store: Store, config: &Config) -> anyhow::Result<Self> {
        let identity = store.read().bot_identity()?;
        let secret = Arc::new(store.read().host_secret()?);
        let binary = process::own_binary().context("can't find turnwatch's own binary")?;
        let transfers = Transfers { forges: Forges::default(), bot: identity.id.clone() };
        Ok(Self {
            store,
            identity,
            secret,
            transfers,
            backends: Backends::new(binary, config),
            seen_checks: Mutex::default(),
        })
    }

    async fn sweep_in(&self, runs_in: &RunsIn, claimed: &BTreeSet<ThreadId>) -> Result<(), process::Error> {
        let backend = self.backends.get(runs_in);
        let is_unclaimed = |name: &str| !name.parse().is_ok_and(|thread| claimed.contains(&thread));
        let swept = backend.sweep(&self.identity.id, &is_unclaimed).await;
        let Some(former) = &self.identity.former else { return swept };
        // Another bot may have had the same id, so only this database's threads count.
        let is_ours =
            |name: &str| name.parse().is_ok_and(|thread| self.store.read().has_thread(&thread).unwrap_or(false));
        swept.and(backend.sweep(&former.id, &is_ours).await)
    }

    /// Lists the threads' places where an agent runs, and removes any check that `doctor` did not finish.
    async fn list_in(&self, agent: &AgentConfig) -> Result<Vec<FoundPlace>, process::Error> {
        let backend = self.backends.get(&agent.runs_in);
        let mut found = Vec::new();
        for ListedSite { name, is_open } in backend.list(&self.identity.id).await? {
            match name.parse() {
                Ok(thread) => found.push(FoundPlace { thread, agent: agent.name.clone(), is_open }),
                Err(_) if is_open && !self.has_seen_check_before(&name) => {}
                Err(_) => {
                    let site = SiteId::new(&self.identity.id, &name);
                    let removal = async {
                        backend.remove(&site).await?;
                        backend.erase(&site).await
                    };
                    removal.await.unwrap_or_else(|error| warn!("what `doctor` has left as {name} stays: {error}"));
                }
            }
        }
        Ok(found)
    }

    /// Notes a site of `doctor`, and says whether an earlier listing had it too. Then it is left over, since no check
    /// takes as long as the pause between two listings.
    fn has_seen_check_before(&self, name: &str) -> bool {
        let mut seen = self.seen_checks.lock();
        seen.remove(name) || !seen.insert(name.to_owned())
    }
}

impl Places for RealPlaces {
    fn harness(&self, agent: &AgentConfig) -> Arc<dyn Harness> {
        harness::for_agent(agent)
    }

    fn place(&self, config: &Config, agent: &AgentConfig, folder: &Folder, thread: &ThreadId) -> Arc<dyn Place> {
        let name = thread.to_string();
        let volume_bot = self.identity.volume_id(thread).to_owned();
        let site = SiteId { volume_bot, ..SiteId::new(&self.identity.id, &name) };
        let client = HostClient::new(config, agent, folder, site, &self.backends);
        let on_forge = folder.repository().filter(|repository| repository.forge.is_some());
        let transfer = on_forge.map(|repository| self.transfers.of(config, repository));
        Arc::new(RealPlace { client, transfer, name, secret: self.secret.clone() })
    }

    fn transfers(&self) -> Transfers {
        self.transfers.clone()
    }

    fn sweep<'a>(&'a self, config: &'a Config, scope: &'a SweepScope) -> BoxFuture<'a, ()> {
        let mut places = Vec::new();
        for runs_in in config.agents.values().map(|agent| &agent.runs_in).chain(&scope.former_places) {
            if !places.contains(&runs_in) {
                places.push(runs_in);
            }
        }
        Box::pin(async move {
            let sweeps = places.into_iter().map(|runs_in| self.sweep_in(runs_in, &scope.claimed));
            for error in join_all(sweeps).await.into_iter().filter_map(Result::err) {
                warn!("processes of an earlier run may be left: {error}");
            }
        })
    }

    fn list<'a>(&'a self, config: &'a Config) -> BoxFuture<'a, Vec<FoundPlace>> {
        let mut clusters = BTreeSet::new();
        let is_first_in_its_cluster = |agent: &&AgentConfig| match &agent.runs_in {
            RunsIn::Kubernetes(settings) => clusters.insert(settings.cluster.clone()),
            RunsIn::Local { .. } | RunsIn::Container(_) => false,
        };
        let agents = Vec::from_iter(config.agents.values().filter(is_first_in_its_cluster));
        Box::pin(async move {
            let mut found = Vec::new();
            for agent in agents {
                match self.list_in(agent).await {
                    Ok(places) => found.extend(places),
                    Err(error) => warn!("pods or claims that no thread uses may be left: {error}"),
                }
            }
            found
        })
    }
}

/// One thread's hosts and folder.
struct RealPlace {
    client: HostClient,
    /// The way to the forge, if one serves the thread's repository.
    transfer: Option<Result<Transfer, RepoFailure>>,
    /// The name of the thread's site.
    name: String,
    secret: Arc<SecretSlice<u8>>,
}

impl RealPlace {
    fn address(&self, generation: Generation) -> HostAddress {
        HostAddress::derive(&self.secret, &self.name, generation)
    }
}

impl Place for RealPlace {
    fn start_host<'a>(&'a self, start: &'a AgentStart, report: StartReporter<'a>) -> PlaceFuture<'a, ()> {
        Box::pin(async move {
            if let Some(transfer) = &self.transfer {
                let transfer = transfer.as_ref().map_err(|failure| process::Error::Other(failure.to_string()))?;
                Box::pin(transfer.deliver_first(&self.client, report)).await.map_err(process::Error::Other)?;
            }
            self.client.start(self.address(start.generation), start, report).await
        })
    }

    fn connect(&self, generation: Generation) -> PlaceFuture<'_, HostChannel, ConnectError> {
        Box::pin(async move { self.client.connect(&self.address(generation)).await })
    }

    fn close(&self) -> PlaceFuture<'_, (), RemoveError> {
        Box::pin(self.client.remove())
    }

    fn save_attachment<'a>(&'a self, unique: &'a str, name: &'a str, content: FileSource) -> PlaceFuture<'a, PathBuf> {
        Box::pin(self.client.save_attachment(unique, name, content))
    }

    fn fetch<'a>(&'a self, path: &'a str, sink: Sink<'a>, limit: u64) -> PlaceFuture<'a, String> {
        Box::pin(self.client.fetch(path, sink, limit))
    }

    fn fetch_picture<'a>(&'a self, path: &'a Path, sink: Sink<'a>, limit: u64) -> PlaceFuture<'a, String> {
        Box::pin(self.client.fetch_picture(path, sink, limit))
    }

    fn diff<'a>(&'a self, patch: Sink<'a>, limit: u64) -> PlaceFuture<'a, FolderDiff> {
        Box::pin(self.client.diff(patch, limit))
    }

    fn host(&self) -> Option<&HostClient> {
        Some(&self.client)
    }

    fn handoff(&self, session: SessionId) -> Handoff {
        self.client.handoff(session)
    }

    fn clean_up(&self) -> PlaceFuture<'_, CleanUp> {
        Box::pin(self.client.clean_up())
    }
}
