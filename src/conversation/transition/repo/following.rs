//! Follows the thread's pull request, and wakes the agent for a failed check or a review.

use std::time::Duration;

use crate::conversation::notice::{Hint, Notice, RepoNotice};
use crate::conversation::prompt::Framing;
use crate::conversation::repo::{
    CheckSummary, PollRequest, PullRequest, PullRequestReport, RepoFailure, RepoJob, RepoOutcome, SeenFindings,
    quote_findings, request_to_fix,
};
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::repo::{Following, HandoverCause, HandoverStage, TrackedPullRequest};
use crate::conversation::state::repo_jobs::{Attempts, JobKind};
use crate::conversation::state::request::{Request, RequestSource};
use crate::conversation::transition::Transition;
use crate::conversation::{Actor, Gate, MessageState, Quote, Ts};

/// How often in a row the agent is woken before a person has to say something.
const MAX_ROUNDS: u8 = 3;
/// How long a pull request is followed while nothing about it changes.
const FOLLOW_FOR: Duration = Duration::from_hours(30 * 24);
/// How many polls in a row have to fail, in a way that may pass, before the thread shows it.
const FAILURES_TO_SHOW: u8 = 3;
/// How many checks, and how many reviewers, a notice names.
const MAX_NAMED: usize = 10;

/// What in a report is for the agent to act on.
pub(super) struct Findings {
    checks: Vec<String>,
    reviewers: Vec<String>,
    pub quotes: Vec<Quote>,
}

pub(super) fn findings(seen: &SeenFindings, report: &PullRequestReport) -> Findings {
    let head = &report.pull_request.head;
    let checks = Vec::from_iter(report.checks.iter().filter(|check| seen.is_new_failure(head, check)));
    let reviews = Vec::from_iter(report.reviews.iter().filter(|it| it.asks_for_work() && !seen.has_review(it.id)));
    let mut reviewers = Vec::from_iter(reviews.iter().map(|review| review.author.clone()));
    reviewers.sort();
    reviewers.dedup();
    reviewers.truncate(MAX_NAMED);
    Findings {
        checks: checks.iter().take(MAX_NAMED).map(|check| check.name.clone()).collect(),
        reviewers,
        quotes: quote_findings(&checks, &reviews),
    }
}

impl Transition<'_> {
    /// Takes up the pull request as a push has left it. With a `follower`, it is followed from then on.
    pub(super) fn track(&mut self, pull_request: PullRequest, follower: Option<(Actor, Ts)>) {
        let now = self.now;
        let tracked = self.saved.repo.pull_request.get_or_insert_with(|| TrackedPullRequest::new(pull_request.clone()));
        if tracked.post.is_none() {
            tracked.post = Some(self.saved.ids.allocate());
        }
        self.update_pull_request(|tracked| {
            if tracked.pull_request.head != pull_request.head {
                tracked.replaced_head = Some(tracked.pull_request.head.clone());
                tracked.checks = CheckSummary::default();
            }
            tracked.pull_request = pull_request;
            if let Some((requester, since)) = follower {
                // The agent's own call must not give it more rounds.
                let earlier = tracked.following.as_ref();
                let (rounds, awaits_person) = earlier.map_or((0, false), |it| (it.rounds, it.awaits_person));
                tracked.following = Some(Following { requester, since, changed: now, rounds, awaits_person });
            }
        });
        self.show_pull_request();
        // A poll that began before the push is about an older commit.
        self.live.repo_jobs.cancel(JobKind::is_poll);
        self.live.repo_jobs.poll = Attempts::at(now + self.settings().poll_interval().unwrap_or_default());
    }

    /// Changes what is known of the pull request, and its post if that shows any of it. Says whether it does.
    fn update_pull_request(&mut self, change: impl FnOnce(&mut TrackedPullRequest)) -> bool {
        let Some(tracked) = &mut self.saved.repo.pull_request else { return false };
        let before = tracked.status();
        change(tracked);
        let has_changed = tracked.status() != before;
        if has_changed {
            self.show_pull_request();
        }
        has_changed
    }

    fn show_pull_request(&mut self) {
        if let Some(tracked @ TrackedPullRequest { post: Some(post), .. }) = &self.saved.repo.pull_request {
            self.show(*post, Notice::Repo(RepoNotice::Status(tracked.status())));
        }
    }

    pub(super) fn unfollow(&mut self) {
        self.live.repo_jobs.cancel(JobKind::is_poll);
        self.update_pull_request(|tracked| {
            tracked.following = None;
            tracked.problem = None;
        });
    }

    pub(super) fn unfollow_for_person(&mut self) {
        if self.saved.repo.following().is_some()
            && let Some(number) = self.saved.repo.pull_request_number()
        {
            self.unfollow();
            self.post_about_repo(RepoNotice::Unfollowed(number));
        } else {
            self.hint(Hint::NotFollowing);
        }
    }

    pub(super) fn start_polling(&mut self) {
        let Some(following) = self.saved.repo.following().cloned() else { return };
        if self.policy.gate != Gate::Open || self.live.repo_jobs.any(JobKind::is_poll) {
            return;
        }
        if !self.is_due(self.live.repo_jobs.poll.next_at) {
            return;
        }
        let (Some(repository), Some(tracked)) = (self.settings().repository_on_forge(), &self.saved.repo.pull_request)
        else {
            return self.unfollow();
        };
        let with_details = self.can_wake() && !following.awaits_person;
        let details_beyond = with_details.then(|| tracked.seen.clone());
        let request = PollRequest { number: tracked.pull_request.number, details_beyond };
        self.start_repo_job(JobKind::Poll { with_details }, RepoJob::Poll { repository, request });
    }

    /// Whether findings could go to the agent now. If not, a later poll finds those that still hold.
    fn can_wake(&self) -> bool {
        self.saved.is_at_rest()
            && self.policy.gate == Gate::Open
            && self.settings().abilities().prose
            && !self.saved.session.is_planning
    }

    pub(super) fn on_polled(&mut self, with_details: bool, outcome: RepoOutcome) {
        let interval = self.settings().poll_interval().unwrap_or_default();
        match outcome {
            RepoOutcome::Polled(report) => {
                self.live.repo_jobs.poll = Attempts::at(self.now + interval);
                self.on_report(report, with_details);
            }
            RepoOutcome::Failed(RepoFailure { cause, retry_after }) => {
                let attempts = &mut self.live.repo_jobs.poll;
                attempts.note_failure(self.now, retry_after.unwrap_or_default().max(interval));
                if retry_after.is_none() || attempts.failures >= FAILURES_TO_SHOW {
                    self.update_pull_request(|tracked| _ = tracked.problem.get_or_insert(cause));
                }
            }
            _ => unreachable!("a poll has no other outcome"),
        }
        let is_stale = |following: &Following| self.now.since(following.changed) >= FOLLOW_FOR;
        if self.saved.repo.following().is_some_and(is_stale) {
            self.unfollow();
        }
    }

    fn on_report(&mut self, report: PullRequestReport, with_details: bool) {
        let Some(tracked) = &mut self.saved.repo.pull_request else { return };
        // Only one report is doubted, since somebody may also have put the branch back.
        if tracked.replaced_head.take().is_some_and(|replaced| replaced == report.pull_request.head) {
            return;
        }
        let has_changed = self.update_pull_request(|tracked| {
            tracked.pull_request = report.pull_request.clone();
            tracked.checks = CheckSummary::of(&report.checks);
            tracked.problem = None;
        });
        if has_changed && let Some(following) = self.saved.repo.following_mut() {
            following.changed = self.now;
        }
        if with_details && self.can_wake() {
            self.act_on_findings(report);
        }
    }

    /// Wakes the agent, unless it has had its rounds. The findings are noted as seen in the same commit.
    fn act_on_findings(&mut self, report: PullRequestReport) {
        let Some(TrackedPullRequest { seen, following: Some(following), .. }) = &mut self.saved.repo.pull_request
        else {
            return;
        };
        let Findings { checks, reviewers, quotes } = findings(seen, &report);
        if quotes.is_empty() {
            return seen.add(&report);
        }
        let Following { requester, since, rounds, .. } = following.clone();
        if rounds >= MAX_ROUNDS {
            following.awaits_person = true;
            let pull_request = report.pull_request;
            return self.post_about_repo(RepoNotice::NeedsPerson { requester, pull_request, rounds });
        }
        following.rounds += 1;
        following.changed = self.now;
        seen.add(&report);
        self.post_about_repo(RepoNotice::Woken { checks, reviewers, round: rounds + 1, limit: MAX_ROUNDS });
        let request = Request::framed(Actor::System, request_to_fix(&report.pull_request, quotes), Framing::Fix);
        self.enqueue(QueueEntry::new(RequestSource::following_from(since), requester, request).in_own_turn());
    }

    /// Announces a merge or a close. Later work goes to a new branch.
    pub(super) fn on_pull_request_ended(&mut self, pull_request: PullRequest) {
        if self.saved.repo.pull_request_number() != Some(pull_request.number) {
            return;
        }
        self.update_pull_request(|tracked| {
            tracked.pull_request = pull_request.clone();
            tracked.following = None;
            tracked.problem = None;
        });
        self.saved.repo.finish_branch(pull_request.head.clone());
        self.post_about_repo(RepoNotice::Ended(pull_request));

        // Each of these is about the old branch.
        self.live.repo_jobs.cancel(|kind| kind.is_poll() || kind.is_handover() || matches!(kind, JobKind::Prepare(_)));
        self.restart_handover();
        self.withdraw_needless_fix();
    }

    /// Lets a handover begin again on the new branch. A fix has nowhere to go, and is offered like any other work.
    fn restart_handover(&mut self) {
        let Some(handover) = &self.saved.repo.handover else { return };
        if handover.cause == HandoverCause::Fix {
            self.cancel_handover();
            self.live.repo_jobs.is_offer_due = true;
        } else if handover.stage != HandoverStage::Waiting {
            self.saved.repo.set_handover_stage(HandoverStage::Pushing);
        }
    }

    fn withdraw_needless_fix(&mut self) {
        let is_needless = |entry: &QueueEntry| entry.is_unsent() && entry.request.is_framed_as(Framing::Fix);
        self.take_and_close(is_needless, MessageState::Withdrawn);
    }
}
