//! Readies the folder before a turn, and looks at the clone afterwards.

use crate::conversation::notice::{Inspection, Notice, RepoNotice, RepoStatus};
use crate::conversation::repo::{Checkout, FETCHING_REPOSITORY, LocalWork, RepoJob, RepoOutcome};
use crate::conversation::state::repo::TrackedPullRequest;
use crate::conversation::state::repo_jobs::{JobKind, TurnToPrepare};
use crate::conversation::transition::Transition;
use crate::conversation::watch::Observation;
use crate::conversation::{Gate, Write};

impl Transition<'_> {
    /// The turn, if its first request has to wait for a fetch or for the author of its commits.
    pub fn turn_to_prepare(&self) -> Option<TurnToPrepare> {
        let first = self.saved.starting_request()?;
        if !first.is_waiting() || !first.request.starts_work() || !self.live.process.is_ready() {
            return None;
        }
        let turn = TurnToPrepare {
            turn: self.saved.turn_id()?,
            process: self.live.process.generation()?,
            author: first.requester.clone(),
        };
        let is_needed = self.policy.configured.credits_people || self.settings().repository().is_some();
        (is_needed && self.live.repo_jobs.prepared.as_ref() != Some(&turn)).then_some(turn)
    }

    pub(super) fn start_preparing(&mut self) {
        let wanted = self.turn_to_prepare().map(JobKind::Prepare);
        self.live.repo_jobs.cancel(|kind| matches!(kind, JobKind::Prepare(_)) && Some(kind) != wanted.as_ref());
        let Some(JobKind::Prepare(turn)) = wanted else { return };
        if self.live.repo_jobs.any(|kind| matches!(kind, JobKind::Prepare(_))) {
            return;
        }
        let clone = self.settings().repository().map(|repository| self.clone_state(repository));
        if clone.is_some() {
            self.observe(Observation::Preparing(Some(FETCHING_REPOSITORY.to_owned())));
        }
        let job = RepoJob::PrepareTurn { author: turn.author.clone(), clone };
        self.start_repo_job(JobKind::Prepare(turn), job);
    }

    /// Lets the turn begin, whatever could not be done for it.
    pub(super) fn on_prepared(&mut self, turn: TurnToPrepare, outcome: RepoOutcome) {
        if self.turn_to_prepare().as_ref() == Some(&turn) {
            self.observe(Observation::Preparing(None));
        }
        self.live.repo_jobs.prepared = Some(turn);
        match outcome {
            RepoOutcome::Prepared(checkout, work) => {
                // An earlier turn's changes that were never offered count as this one's.
                if !self.live.repo_jobs.is_offer_due {
                    self.live.repo_jobs.work_before_turn = work;
                }
                self.note_checkout(checkout);
            }
            RepoOutcome::Failed(failure) => self.post_about_repo(RepoNotice::NotPrepared(failure.cause)),
            _ => unreachable!("preparing a turn has no other outcome"),
        }
    }

    /// Keeps how the clone stands, and says each kind of problem once for as long as it lasts.
    fn note_checkout(&mut self, checkout: Option<Checkout>) {
        let earlier = std::mem::replace(&mut self.saved.repo.checkout, checkout.clone());
        let known = Vec::from_iter(earlier.iter().flat_map(|it| &it.problems).map(std::mem::discriminant));
        for problem in checkout.into_iter().flat_map(|checkout| checkout.problems) {
            if !known.contains(&std::mem::discriminant(&problem)) {
                self.post_about_repo(RepoNotice::Problem(problem));
            }
        }
    }

    /// Answers `!status`. What is in the clone is added when it has been looked at.
    pub fn post_status(&mut self) {
        let post = self.saved.ids.allocate();
        self.show(post, Notice::Status(self.status(None)));
        if self.saved.repo.checkout.is_some() {
            self.live.repo_jobs.status_post = Some(post);
        }
    }

    pub fn repo_status(&self, work: Option<Inspection>) -> Option<Box<RepoStatus>> {
        let repository = self.settings().repository()?;
        let checkout = self.saved.repo.checkout.as_ref();
        Some(Box::new(RepoStatus {
            address: repository.address(),
            branch: checkout.map(|checkout| checkout.branch.clone()),
            base: checkout.map_or(repository.base, |checkout| checkout.base.clone()),
            work,
            pull_request: self.saved.repo.pull_request.as_ref().map(TrackedPullRequest::status),
        }))
    }

    pub(super) fn start_inspecting(&mut self) {
        let jobs = &self.live.repo_jobs;
        let is_wanted = jobs.status_post.is_some() || (jobs.is_offer_due && self.saved.is_at_rest());
        let is_possible = self.saved.repo.pending_choice.is_none() && self.policy.gate != Gate::ShuttingDown;
        if is_wanted && is_possible && !jobs.any(|kind| *kind == JobKind::Inspect) {
            self.start_repo_job(JobKind::Inspect, RepoJob::Inspect);
        }
    }

    pub(super) fn on_inspected(&mut self, outcome: RepoOutcome) {
        let work = match outcome {
            RepoOutcome::Inspected(work) => work.map(Inspection::Found),
            RepoOutcome::Failed(failure) => Some(Inspection::Failed(failure.cause)),
            _ => unreachable!("a look at the clone has no other outcome"),
        };
        if let Some(post) = self.live.repo_jobs.status_post.take() {
            self.show(post, Notice::Status(self.status(work.clone())));
        }
        if self.saved.is_at_rest()
            && std::mem::take(&mut self.live.repo_jobs.is_offer_due)
            && let Some(Inspection::Found(work)) = work
            && self.live.repo_jobs.work_before_turn.as_ref() != Some(&work)
        {
            self.offer_handover(work);
        }
    }

    /// Puts the button under the latest answer, in the place of any further up.
    fn offer_handover(&mut self, work: LocalWork) {
        self.remove_offer();
        if !work.is_empty() {
            let post = self.saved.ids.allocate();
            self.saved.repo.offer = Some(post);
            let pull_request = self.saved.repo.pull_request_number();
            self.show(post, Notice::Repo(RepoNotice::Offer { work, pull_request }));
        }
    }

    pub(super) fn remove_offer(&mut self) {
        if let Some(post) = self.saved.repo.offer.take() {
            self.write(Write::Remove(post));
        }
    }
}
