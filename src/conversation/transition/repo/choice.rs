//! `!repo`, and a link to a pull request: which code the thread works on.

use crate::conversation::context::Remark;
use crate::conversation::notice::{CommandArgument, Feature, Hint, RepoNotice};
use crate::conversation::prompt::Framing;
use crate::conversation::repo::{ChoiceProblem, ChosenStart, PullRequestReport, RepoChoice, RepoJob, RepoOutcome};
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::repo::{PendingChoice, TrackedPullRequest, listed};
use crate::conversation::state::repo_jobs::JobKind;
use crate::conversation::transition::Transition;
use crate::conversation::{Author, Body, Gate, Intent, Message, MessageState, Ts, UserId};

use super::following::findings;

const NO_LONGER_LISTED: &str = "the config no longer lists it here";

impl Transition<'_> {
    /// Runs `!repo`. Its first word chooses, and any others are the task.
    pub fn choose_repo(&mut self, message: Message, user: &UserId, words: &str) -> MessageState {
        let (argument, task) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
        let choice = match self.read_choice(argument) {
            Ok(choice) => choice,
            Err(hint) => {
                self.hint(hint);
                return MessageState::Handled;
            }
        };
        let ts = message.ts;
        let is_new = !self.has_chosen(&choice);
        if is_new && !self.can_change_repo() {
            self.hint(Hint::Busy);
            return MessageState::Handled;
        }
        let task = Body { text: task.trim().to_owned(), ..message.body.clone() };
        let state = match Intent::parse(&task.text) {
            _ if task.text.is_empty() && !task.has_sender_material() => MessageState::Handled,
            Intent::Command(name, rest) if name.carries_words() => self.run_command(name, rest, user, message),
            _ => self.enqueue_framed(&message, user, task, Framing::Plain),
        };
        if is_new && state != MessageState::Withdrawn {
            self.begin_choice(PendingChoice { choice, message: ts, is_implied: false });
        } else if state == MessageState::Handled {
            self.hint(self.repo_choices(None));
        }
        state
    }

    /// The pull request that a request's link would choose. A thread that is busy or has one of its own stays put.
    pub fn implied_choice(&self, message: &Message) -> Option<PendingChoice> {
        if !message.body.text.contains("://") || self.saved.repo.pull_request.is_some() || !self.can_change_repo() {
            return None;
        }
        let choice = RepoChoice::linked_in(&message.body.text, &self.policy.channel.choices())?;
        (!self.has_chosen(&choice)).then_some(PendingChoice { choice, message: message.ts, is_implied: true })
    }

    /// Ends the idle agent, since its folder is about to be emptied.
    pub fn begin_choice(&mut self, pending: PendingChoice) {
        self.saved.repo.pending_choice = Some(pending);
        self.live.repo_jobs.cancel(|kind| *kind == JobKind::Inspect);
        self.end_process();
    }

    fn read_choice(&self, argument: &str) -> Result<RepoChoice, Hint> {
        if argument.is_empty() {
            return Err(self.repo_choices(None));
        }
        let choice = RepoChoice::parse(argument, &self.policy.channel.choices()).map_err(|problem| match problem {
            ChoiceProblem::Unlisted(name) => self.repo_choices(Some(name)),
            ChoiceProblem::Malformed => Hint::Usage(CommandArgument::RepoName),
        })?;
        let has_forge = listed(&choice, self.policy.channel).is_some_and(|it| it.repository.forge.is_some());
        if choice.pull_request().is_some() && !has_forge {
            Err(Hint::Unable(Feature::PullRequests))
        } else {
            Ok(choice)
        }
    }

    fn repo_choices(&self, unlisted: Option<String>) -> Hint {
        let choices = self.policy.channel.choices().into_iter().map(|listed| listed.name).collect();
        Hint::Repos { unlisted, current: self.settings().repository().map(|repository| repository.address()), choices }
    }

    /// Whether the thread works on that already, or is about to.
    fn has_chosen(&self, choice: &RepoChoice) -> bool {
        let repo = &self.saved.repo;
        if let Some(pending) = &repo.pending_choice {
            return pending.choice == *choice;
        }
        let Some(current) = self.settings().repository().filter(|current| choice.folder.is_clone_of(current)) else {
            return false;
        };
        match (&choice.start, &repo.choice) {
            (ChosenStart::PullRequest(number), _) => repo.pull_request_number() == Some(*number),
            (_, Some(earlier)) => earlier == choice,
            (ChosenStart::Usual, None) => {
                let chosen_base = listed(choice, self.policy.channel).and_then(|listed| listed.repository.base);
                self.saved.has_had_an_agent() && chosen_base == current.base
            }
            (ChosenStart::Branch(_), None) => false,
        }
    }

    fn can_change_repo(&self) -> bool {
        self.saved.is_at_rest() && !self.saved.is_fetching() && !self.has_background_work()
    }

    pub(super) fn refuse_unlisted_choice(&mut self) {
        let is_unlisted = |pending: &PendingChoice| listed(&pending.choice, self.policy.channel).is_none();
        let is_running = self.live.repo_jobs.any(|kind| *kind == JobKind::Choose);
        if !is_running && self.saved.repo.pending_choice.as_ref().is_some_and(is_unlisted) {
            self.refuse_choice(NO_LONGER_LISTED.to_owned());
        }
    }

    pub(super) fn start_choosing(&mut self) {
        let Some(PendingChoice { choice, .. }) = &self.saved.repo.pending_choice else { return };
        let is_running = self.live.repo_jobs.any(|kind| *kind == JobKind::Choose);
        if is_running || self.live.process.exists() || self.policy.gate != Gate::Open {
            return;
        }
        let Some(listed) = listed(choice, self.policy.channel) else { return };
        let has_folder = self.saved.has_had_an_agent();
        let job = RepoJob::Choose { repository: listed.repository, pull_request: choice.pull_request(), has_folder };
        self.start_repo_job(JobKind::Choose, job);
    }

    pub(super) fn on_chosen(&mut self, outcome: RepoOutcome) {
        match outcome {
            RepoOutcome::Chosen(report) => self.take_up_choice(report),
            RepoOutcome::Failed(failure) => self.refuse_choice(failure.cause),
            _ => unreachable!("a choice has no other outcome"),
        }
    }

    /// Moves the thread to the chosen code, in a new session.
    fn take_up_choice(&mut self, report: Option<PullRequestReport>) {
        let Some(PendingChoice { choice, message, .. }) = self.saved.repo.pending_choice.take() else { return };
        let pull_request = report.as_ref().map(|report| report.pull_request.clone());
        let base = match &choice.start {
            ChosenStart::Branch(branch) => Some(branch.clone()),
            _ => pull_request.as_ref().map(|pull_request| pull_request.base.clone()),
        };
        let had_clone = self.saved.has_had_an_agent() && self.settings().repository().is_some();
        self.unfollow();
        self.remove_offer();
        self.replace_session();
        self.saved.grants.clear();
        self.saved.continuation.cancel();
        if let Some(placement) = &mut self.saved.placement {
            placement.folder = choice.folder.clone();
        }
        self.post_about_repo(RepoNotice::Chosen { name: choice.name.clone(), base: base.clone(), pull_request });
        self.saved.repo.take_up(choice, base, had_clone);
        if let Some(report) = report {
            self.take_up_pull_request(message, report);
        }
    }

    /// Makes it the thread's pull request. What has been found in it so far is context, and wakes nothing.
    fn take_up_pull_request(&mut self, message: Ts, report: PullRequestReport) {
        let mut tracked = TrackedPullRequest::new(report.pull_request.clone());
        let text = format!("{}\n{}", report.pull_request.title, report.pull_request.link);
        let body = Body { text, quotes: findings(&tracked.seen, &report).quotes, ..Body::default() };
        let author = Author::App("The pull request that this thread has taken up".to_owned());
        self.saved.remarks.add(Remark { is_supplement: true, ..Remark::new(message, author, body) });
        tracked.seen.add(&report);
        self.saved.repo.taken_branch = Some(report.pull_request.branch);
        self.saved.repo.pull_request = Some(tracked);
    }

    /// Leaves the thread where it is. What was asked of the other code must not run on this.
    fn refuse_choice(&mut self, cause: String) {
        let Some(PendingChoice { choice, is_implied, .. }) = self.saved.repo.pending_choice.take() else { return };
        let is_for_other_code = |entry: &QueueEntry| !is_implied && entry.is_unsent() && entry.request.starts_work();
        let refused = self.take_and_close(is_for_other_code, MessageState::Refused).len();
        let had_handover = !is_implied && self.cancel_handover().is_some();
        let refused = refused + usize::from(had_handover);
        self.post_about_repo(RepoNotice::NotChosen { name: choice.name, cause, refused });
    }
}
