//! From a thread to a merged pull request.
//!
//! [`choice`] picks the code, [`checkout`] readies it for each turn, [`handover`] pushes it and opens the pull request,
//! and [`following`] acts on what then happens there. Each starts the job that its state calls for, and takes its outcome.

mod checkout;
mod choice;
mod following;
mod handover;

use super::Transition;
use crate::config::Repository;
use crate::conversation::notice::{Notice, Receipt, RepoNotice};
use crate::conversation::repo::{CloneState, RepoJob, RepoOutcome};
use crate::conversation::state::repo_jobs::JobKind;
use crate::conversation::{Actor, RepoJobId, RuntimeCommand, Ts};

impl Transition<'_> {
    /// Gives up what the config no longer allows, so that no turn waits for it.
    pub(super) fn drop_impossible_repo_work(&mut self) {
        self.refuse_unlisted_choice();
        self.fail_handover_without_forge();
    }

    /// Starts the jobs that the state and the time call for.
    pub(super) fn start_repo_jobs(&mut self) {
        self.start_choosing();
        self.start_handover();
        self.start_preparing();
        self.start_inspecting();
        self.start_polling();
    }

    pub(super) fn on_repo_outcome(&mut self, id: RepoJobId, outcome: RepoOutcome) {
        let Some(kind) = self.live.repo_jobs.finish(id) else { return };
        match (kind, outcome) {
            // Whatever wanted the job still does, and asks again for the next branch.
            (_, RepoOutcome::Ended(pull_request)) => self.on_pull_request_ended(pull_request),
            (JobKind::Choose, outcome) => self.on_chosen(outcome),
            (JobKind::Prepare(turn), outcome) => self.on_prepared(turn, outcome),
            (JobKind::Inspect, outcome) => self.on_inspected(outcome),
            (JobKind::Push | JobKind::Open, outcome) => self.on_handover_step(outcome),
            (JobKind::Poll { with_details }, outcome) => self.on_polled(with_details, outcome),
        }
    }

    /// Ends the handover and the following that a Stop covers, given for whom and when each was asked for.
    pub(super) fn stop_repo_work(&mut self, receipt: &mut Receipt, covers: impl Fn(&Actor, Ts) -> bool) {
        if self.saved.repo.handover.as_ref().is_some_and(|handover| covers(&handover.requester, handover.at)) {
            receipt.handover = self.cancel_handover();
        }
        if self.saved.repo.following().is_some_and(|following| covers(&following.requester, following.since)) {
            receipt.unfollowed = self.saved.repo.pull_request_number();
            self.unfollow();
        }
    }

    fn clone_state(&self, repository: Repository) -> CloneState {
        let repo = &self.saved.repo;
        CloneState { repository, pull_request: repo.pull_request_number(), finished_head: repo.finished_head.clone() }
    }

    fn start_repo_job(&mut self, kind: JobKind, job: RepoJob) {
        let id = self.live.repo_jobs.start(kind);
        self.command(RuntimeCommand::Repo(id, Box::new(job)));
    }

    fn post_about_repo(&mut self, notice: RepoNotice) {
        self.post(Notice::Repo(notice));
    }
}
