//! Carries commits between a forge and a thread's host, through the bot's relay.

use std::fs::File;
use std::time::Duration;

use crate::clock::awake_timeout;
use crate::config::{Config, Repository};
use crate::conversation::repo::FETCHING_REPOSITORY;
use crate::conversation::repo::RepoFailure;
use crate::forge::{Forges, Project};
use crate::host::HostClient;
use crate::process::{StartReporter, StartStage};
use crate::slack::causes;
use crate::store::spool::Spool;
use crate::workspace::{self, FETCH_TIMEOUT, GitCredentials, Holdings, PushTarget, Pushed, Relay};

/// How far a host can be ahead of the spool.
const PIPE_BYTES: usize = 64 << 10;

/// Gives each repository that a forge serves its [`Transfer`].
#[derive(Clone, Default)]
pub struct Transfers {
    pub forges: Forges,
    /// The bot's id.
    pub bot: String,
}

/// The way between one repository's forge and the hosts.
pub struct Transfer {
    pub project: Project,
    relay: Relay,
    repository: Repository,
    /// The time for the first fetch.
    setup_limit: Duration,
}

impl Transfers {
    pub fn of(&self, config: &Config, repository: &Repository) -> Result<Transfer, RepoFailure> {
        Ok(Transfer {
            project: self.forges.project(config, repository)?,
            relay: Relay::new(config, &self.bot, repository).map_err(RepoFailure::lasting)?,
            repository: repository.clone(),
            setup_limit: config.limits.setup,
        })
    }
}

impl Transfer {
    /// Checks that git can read the repository, and names what its threads would start from.
    pub async fn check(&self) -> Result<String, RepoFailure> {
        self.signed_in().await?.check().await.map_err(RepoFailure::lasting)
    }

    /// Gives a host what it takes to make the thread's clone, unless it has one.
    pub async fn deliver_first(&self, host: &HostClient, report: StartReporter<'_>) -> Result<(), String> {
        host.open_for_launch(report).await.map_err(|error| error.to_string())?;
        let holdings = host.holdings().await.map_err(|error| error.to_string())?;
        if !holdings.needs_clone {
            return Ok(());
        }
        report(StartStage::Underway(FETCHING_REPOSITORY.to_owned()));
        let delivering = async {
            let parcel = self.parcel_for(host, &holdings).await?;
            match host.deliver(parcel).await {
                // The host has counted on a mirror that turns out to be damaged.
                Err(_) if !holdings.tips.is_empty() => {
                    host.deliver(self.parcel_for(host, &Holdings::default()).await?).await
                }
                delivered => delivered,
            }
            .map_err(RepoFailure::lasting)
        };
        match awake_timeout(self.setup_limit, delivering).await {
            Ok(delivered) => delivered.map_err(causes::setup_failed),
            Err(_) => {
                Err(causes::setup_timed_out(self.setup_limit, FETCHING_REPOSITORY, &self.relay.site().latest_output()))
            }
        }
    }

    /// A parcel of what a clone lacks, within the time that a turn waits for its fetch.
    pub async fn news_for(&self, host: &HostClient, holdings: &Holdings) -> Result<File, RepoFailure> {
        let timed_out =
            |_| RepoFailure::lasting(workspace::Error::timed_out("git fetch", FETCH_TIMEOUT, self.relay.site()));
        awake_timeout(FETCH_TIMEOUT, self.parcel_for(host, holdings)).await.map_err(timed_out)?
    }

    /// Takes the clone's new commits from its host, and pushes them.
    pub async fn push(&self, host: &HostClient, spool: &Spool, target: &PushTarget<'_>) -> Result<Pushed, RepoFailure> {
        let (mut writer, reader) = tokio::io::duplex(PIPE_BYTES);
        let (packed, parcel) = tokio::join!(biased; async move { host.pack(&mut writer).await }, spool.hold(reader));
        let parcel = parcel.map_err(RepoFailure::lasting)?;
        packed.map_err(RepoFailure::lasting)?;
        self.signed_in().await?.push(parcel, target).await.map_err(RepoFailure::lasting)
    }

    async fn parcel_for(&self, host: &HostClient, holdings: &Holdings) -> Result<File, RepoFailure> {
        let branch = host.branch_name(&self.repository.branch);
        self.signed_in().await?.parcel_for(holdings, &branch).await.map_err(RepoFailure::lasting)
    }

    async fn signed_in(&self) -> Result<Relay, RepoFailure> {
        let (user, password) = self.project.git_sign_in().await?;
        Ok(self.relay.signed_in(GitCredentials { user, password }))
    }
}
