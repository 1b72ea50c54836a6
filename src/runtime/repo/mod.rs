//! Carries out a thread's [`RepoJob`]s, at its host and at its forge.

mod transfer;

use std::sync::Arc;
use std::time::Duration;

pub use self::transfer::{Transfer, Transfers};
use super::place::{Closings, Place, ThreadPlaces};
use super::settings::BotSettings;
use crate::clock::awake_timeout;
use crate::config::{GitIdentity, Repository};
use crate::conversation::repo::{
    CheckoutProblem, CloneState, OpenRequest, PollRequest, PullRequest, PullRequestReport, PushedWork, RepoFailure,
    RepoJob, RepoOutcome, SeenFindings,
};
use crate::conversation::{Actor, ThreadId};
use crate::forge::{Attribution, Project};
use crate::host::HostClient;
use crate::slack::{Slack, causes};
use crate::store::spool::Spool;
use crate::workspace::{OriginNews, PushTarget, Pushed, SyncRequest, Synced};

/// How long a push may take, and any other job.
const PUSH_TIMEOUT: Duration = Duration::from_mins(10);
const JOB_TIMEOUT: Duration = Duration::from_mins(3);
/// How long a turn waits to hear whether the thread's pull request has ended.
const STATE_TIMEOUT: Duration = Duration::from_secs(10);

type JobResult = Result<RepoOutcome, RepoFailure>;

/// Does one job for a thread.
pub struct RepoWorker {
    pub thread: ThreadId,
    /// The thread's place, or why it has none.
    pub place: Result<Arc<dyn Place>, String>,
    pub places: ThreadPlaces,
    pub closings: Closings,
    pub slack: Slack,
    pub spool: Spool,
    pub settings: Arc<BotSettings>,
    pub transfers: Transfers,
}

impl RepoWorker {
    /// Does the job within its time, and begins again if the thread's place is closed meanwhile.
    pub async fn run(self, job: RepoJob) -> RepoOutcome {
        let limit = if let RepoJob::Push { .. } = job { PUSH_TIMEOUT } else { JOB_TIMEOUT };
        let attempt = || async {
            let outcome = awake_timeout(limit, Box::pin(self.attempt(&job))).await;
            outcome.unwrap_or_else(|_| Err(RepoFailure::lasting(causes::took_too_long(limit))))
        };
        let outcome = if job.needs_place() {
            self.places.clean_up_finished(&self.thread).await;
            self.closings.retry(attempt).await
        } else {
            attempt().await
        };
        outcome.unwrap_or_else(|failure| {
            let cause = self.redacted_cause(&failure);
            tracing::warn!("a job for the thread's repository has failed: {cause}");
            RepoOutcome::Failed(RepoFailure { cause, ..failure })
        })
    }

    async fn attempt(&self, job: &RepoJob) -> JobResult {
        match job {
            RepoJob::Choose { repository, pull_request, has_folder } => {
                self.choose(repository, *pull_request, *has_folder).await
            }
            RepoJob::PrepareTurn { author, clone } => self.prepare_turn(author, clone.as_ref()).await,
            RepoJob::Inspect => {
                self.host()?.local_work().await.map(RepoOutcome::Inspected).map_err(RepoFailure::lasting)
            }
            RepoJob::Push { clone, leaves_out_uncommitted } => self.push(clone, *leaves_out_uncommitted).await,
            RepoJob::Open { repository, request } => self.open(repository, request).await,
            RepoJob::Poll { repository, request } => {
                let report = self.project(repository)?.poll(request).await?;
                Ok(ended(&report.pull_request).unwrap_or_else(|| RepoOutcome::Polled(self.redacted(report))))
            }
        }
    }

    async fn choose(&self, repository: &Repository, pull_request: Option<u64>, has_folder: bool) -> JobResult {
        let mut report = None;
        if let Some(number) = pull_request {
            let request = PollRequest { number, details_beyond: Some(SeenFindings::default()) };
            let found = self.project(repository)?.report(&request).await?;
            if !found.pull_request.is_open() {
                return Err(RepoFailure::lasting(causes::pull_request_has_ended(number)));
            }
            if found.pull_request.is_from_fork {
                return Err(RepoFailure::lasting(causes::PULL_REQUEST_FROM_FORK));
            }
            report = Some(self.redacted(found));
        }
        if has_folder && let Some(unsaved) = self.host()?.clear().await.map_err(RepoFailure::lasting)? {
            return Err(RepoFailure::lasting(causes::folder_has_unsaved_work(unsaved)));
        }
        Ok(RepoOutcome::Chosen(report))
    }

    async fn prepare_turn(&self, author: &Actor, clone: Option<&CloneState>) -> JobResult {
        if self.settings.credits_people() {
            self.host()?.credit(self.identity(author).await).await.map_err(RepoFailure::lasting)?;
        }
        let Some(clone) = clone else { return Ok(RepoOutcome::Prepared(None, None)) };
        // A turn goes ahead without the forge. If the pull request has ended, the next look finds that out.
        if let Ok(Ok(Some(ended))) = awake_timeout(STATE_TIMEOUT, self.check_for_end(clone)).await {
            return Ok(ended);
        }
        let (checkout, work) = self.sync(clone).await?.map(|synced| (synced.checkout, synced.work)).unzip();
        Ok(RepoOutcome::Prepared(checkout, work.flatten()))
    }

    async fn push(&self, clone: &CloneState, leaves_out_uncommitted: bool) -> JobResult {
        if let Some(ended) = self.check_for_end(clone).await? {
            return Ok(ended);
        }
        let Synced { checkout, work } =
            self.sync(clone).await?.ok_or_else(|| RepoFailure::lasting(causes::NO_CLONE))?;
        for problem in checkout.problems {
            match problem {
                CheckoutProblem::Fetch(cause) => return Err(RepoFailure::lasting(cause)),
                CheckoutProblem::Rebase(cause) => return Err(RepoFailure::lasting(causes::work_not_moved(cause))),
                CheckoutProblem::Submodules(_) | CheckoutProblem::LargeFiles(_) => {}
            }
        }
        let work = work.unwrap_or_default();
        let left_out = work.uncommitted;
        if !left_out.is_empty() && !leaves_out_uncommitted {
            return Ok(RepoOutcome::Uncommitted(left_out));
        }
        if work.head.is_none() {
            return Ok(RepoOutcome::NoChange(left_out));
        }

        // The branch is the thread's by the bot's own record, whatever the host says.
        let host = self.host()?;
        let branch = host.branch_name(&clone.repository.branch);
        let thread_link = self.slack.permalink(&self.thread, self.thread.root);
        let target = PushTarget {
            branch: &branch,
            base: checkout.base.as_deref(),
            is_checked_out: work.branch.as_ref() == Some(&branch),
            committer: &self.settings.config.git.email,
            thread_link: thread_link.as_deref(),
        };
        match self.transfer(&clone.repository)?.push(host, &self.spool, &target).await? {
            Pushed::Nothing => Ok(RepoOutcome::NoChange(left_out)),
            Pushed::Work(work) => {
                // Until the clone has heard of the push, its commits only look unpushed.
                _ = self.sync(clone).await;
                Ok(RepoOutcome::Pushed(PushedWork { left_out, ..work }))
            }
        }
    }

    async fn open(&self, repository: &Repository, request: &OpenRequest) -> JobResult {
        let requester = match (self.identity(&request.requester).await, request.requester.person()) {
            (Some(identity), _) => identity.name,
            (None, Some(user)) => self.slack.name(user).await,
            (None, None) => request.requester.to_string(),
        };
        let attribution = Attribution {
            requester,
            thread: self.thread.clone(),
            thread_link: self.slack.permalink(&self.thread, self.thread.root),
            redactor: self.slack.redactor(),
        };
        let pull_request = self.project(repository)?.open(request, &attribution).await?;
        if request.existing.is_some()
            && let Some(ended) = ended(&pull_request)
        {
            return Ok(ended);
        }
        Ok(RepoOutcome::Opened(pull_request))
    }

    /// The outcome of a job that must not go on, since the thread's pull request has ended.
    async fn check_for_end(&self, clone: &CloneState) -> Result<Option<RepoOutcome>, RepoFailure> {
        let Some(number) = clone.pull_request else { return Ok(None) };
        Ok(ended(&self.project(&clone.repository)?.pull_request(number).await?))
    }

    /// Brings the clone up to date, and says how it stands if there is one.
    async fn sync(&self, clone: &CloneState) -> Result<Option<Synced>, RepoFailure> {
        let host = self.host()?;
        let (news, parcel) = if clone.repository.forge.is_some() {
            let holdings = host.holdings().await.map_err(RepoFailure::lasting)?;
            if holdings.needs_clone {
                return Ok(None);
            }
            let fetching = async { self.transfer(&clone.repository)?.news_for(host, &holdings).await };
            match fetching.await {
                Ok(parcel) => (OriginNews::Parcel, Some(parcel)),
                Err(failure) => (OriginNews::Unreachable(self.redacted_cause(&failure)), None),
            }
        } else {
            (OriginNews::Fetch, None)
        };
        let request =
            SyncRequest { branch: clone.repository.branch.clone(), finished_head: clone.finished_head.clone(), news };
        host.sync(request, parcel).await.map_err(RepoFailure::lasting)
    }

    /// How git is to name an actor, if that is known.
    async fn identity(&self, actor: &Actor) -> Option<GitIdentity> {
        let (user, config) = (actor.person()?, &self.settings.config);
        match config.people.get(user.as_str()) {
            None if config.git.slack_profiles => self.slack.git_identity(user).await,
            listed => listed.cloned(),
        }
    }

    /// A report that is fit to be stored. A log can hold any secret.
    fn redacted(&self, mut report: PullRequestReport) -> PullRequestReport {
        let redactor = self.slack.redactor();
        for check in &mut report.checks {
            check.output = redactor.text(&check.output).into_owned();
        }
        report
    }

    fn redacted_cause(&self, failure: &RepoFailure) -> String {
        self.slack.redactor().text(&failure.cause).into_owned()
    }

    fn host(&self) -> Result<&HostClient, RepoFailure> {
        let place = self.place.as_ref().map_err(RepoFailure::lasting)?;
        place.host().ok_or_else(|| RepoFailure::lasting(causes::NO_CLONE))
    }

    fn project(&self, repository: &Repository) -> Result<Project, RepoFailure> {
        self.transfers.forges.project(&self.settings.config, repository)
    }

    fn transfer(&self, repository: &Repository) -> Result<Transfer, RepoFailure> {
        self.transfers.of(&self.settings.config, repository)
    }
}

/// The outcome which says that the pull request has ended, if it has.
fn ended(pull_request: &PullRequest) -> Option<RepoOutcome> {
    (!pull_request.is_open()).then(|| RepoOutcome::Ended(pull_request.clone()))
}
