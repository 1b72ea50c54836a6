//! Pushes the thread's branch and opens or updates its pull request, for a person or for the agent.

use std::time::Duration;

use crate::config::Permissions;
use crate::conversation::agent::{Ask, AskClass, AskSubject, PULL_REQUEST_TOOL, Reply};
use crate::conversation::intent::unstyled;
use crate::conversation::notice::{CommandArgument, Feature, Hint, Notice, RepoNotice, StoppedHandover};
use crate::conversation::prompt::Framing;
use crate::conversation::repo::{
    OpenRequest, PullRequest, PullRequestText, PushedWork, RepoFailure, RepoJob, RepoOutcome, UncommittedFiles,
    request_to_commit,
};
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::repo::{Handover, HandoverCause, HandoverStage};
use crate::conversation::state::repo_jobs::{Attempts, JobKind};
use crate::conversation::state::request::{Request, RequestSource};
use crate::conversation::state::tool_calls::PendingCall;
use crate::conversation::transition::Transition;
use crate::conversation::{Actor, AskId, Gate, Message, MessageState, ToolCallId, Ts, UserId, Write};

/// How often a step is tried again after a failure that may pass, and the longest wait that is worth it.
const MAX_RETRIES: u8 = 4;
const LONGEST_WAIT: Duration = Duration::from_mins(2);

const NO_FORGE: &str = "No forge is set up for this thread's repository, so the bot can't push or open a pull request.";
const CARD_REASON: &str = "This pushes the thread's branch, and opens a draft pull request or updates the open one.";

impl Transition<'_> {
    /// Runs `!pr`, alone or with `unwatch`.
    pub fn run_pr_command(&mut self, message: &Message, user: &UserId, words: &str) -> MessageState {
        match unstyled(words.trim_end_matches(['.', '!'])).to_lowercase().as_str() {
            "" | "please" => return self.ask_for_handover(user, message.ts),
            "unwatch" | "unfollow" => self.unfollow_for_person(),
            _ => self.hint(Hint::Usage(CommandArgument::PullRequest)),
        }
        MessageState::Handled
    }

    /// Takes a person's wish for a handover, and says where their message then stands.
    pub fn ask_for_handover(&mut self, user: &UserId, at: Ts) -> MessageState {
        if let Some(stopped_by) = self.saved.stopped_by(at).cloned() {
            self.post(Notice::SentBeforeStop { message: at, stopped_by });
            return MessageState::Withdrawn;
        }
        if self.saved.repo.handover.is_some() {
            self.hint(Hint::HandoverUnderWay);
        } else if self.settings().repository_on_forge().is_none() && self.saved.repo.pending_choice.is_none() {
            self.hint(Hint::Unable(Feature::PullRequests));
        } else {
            self.begin_handover(Actor::Person(user.clone()), at, HandoverCause::Person, None);
        }
        MessageState::Handled
    }

    /// Hands over the work that the agent was set to do for a pull request, now that it has answered.
    pub fn on_request_answered(&mut self, entry: &QueueEntry) {
        let cause = match &entry.request {
            _ if entry.is_stopped() || self.settings().repository_on_forge().is_none() => return,
            Request::Prompt { framing: Framing::Commit, .. } => HandoverCause::Committed,
            Request::Prompt { framing: Framing::Fix, .. } if self.saved.repo.pull_request.is_some() => {
                HandoverCause::Fix
            }
            _ => {
                self.live.repo_jobs.is_offer_due = true;
                return;
            }
        };
        if self.saved.repo.handover.is_none() {
            self.begin_handover(entry.requester.clone(), self.ts_of(entry), cause, None);
        }
    }

    /// Takes the agent's call of its tool. A person has to allow it, unless the agent may do anything.
    pub fn on_pull_request_call(&mut self, id: &ToolCallId, text: Option<PullRequestText>) -> Result<(), String> {
        if self.settings().repository_on_forge().is_none() {
            return Err(NO_FORGE.to_owned());
        }
        if self.saved.session.is_planning {
            return Err("Nothing is pushed until your plan is allowed.".to_owned());
        }
        let input = text.as_ref().map(|text| format!("{}\n\n{}", text.title, text.body).trim().to_owned());
        self.live.tool_calls.open(id.clone(), PendingCall::PullRequest(text));
        let ask = AskId::from(id.as_str());
        if self.live.permissions == Permissions::Full {
            self.decide_pull_request_call(&ask, &Reply::Allow);
        } else {
            let input = input.unwrap_or_else(|| "(no new title or description)".to_owned());
            let subject = AskSubject::Tool { name: PULL_REQUEST_TOOL.to_owned(), input };
            let class = Some(AskClass::Tool(PULL_REQUEST_TOOL.to_owned()));
            self.on_ask(Ask { reason: Some(CARD_REASON.to_owned()), class, ..Ask::new(ask, subject) });
        }
        Ok(())
    }

    /// Takes the reply to an ask, and says whether that ask was the bot's own, for a call of the tool.
    pub fn decide_pull_request_call(&mut self, ask: &AskId, reply: &Reply) -> bool {
        let id = ToolCallId::from(ask.as_str());
        let Some(PendingCall::PullRequest(text)) = self.live.tool_calls.get(&id).cloned() else { return false };
        let turn = self.saved.active_turn().map(|turn| (turn.authority.clone(), turn.oldest_request.ts()));
        let result = match (&mut self.saved.repo.handover, turn) {
            (_, None) => Err("The turn has ended, so nothing was pushed."),
            _ if *reply == Reply::Deny => Err("That was not allowed, so nothing was pushed."),
            (Some(waiting), _) if waiting.stage == HandoverStage::Waiting => {
                waiting.text = text.or(waiting.text.take());
                Ok("A person has asked for the same. Your commits are pushed, with this text, when you have answered.")
            }
            (Some(_), _) => Err("A push is under way already. Try again in a moment."),
            (None, Some((requester, at))) => {
                self.begin_handover(requester, at.unwrap_or(self.root), HandoverCause::Tool(id), text);
                return true;
            }
        };
        self.finish_tool_call(&id, result.map(str::to_owned).map_err(str::to_owned));
        true
    }

    fn begin_handover(&mut self, requester: Actor, at: Ts, cause: HandoverCause, text: Option<PullRequestText>) {
        self.remove_offer();
        self.live.repo_jobs.is_offer_due = false;
        self.live.repo_jobs.handover = Attempts::default();
        self.saved.note_request(at);
        // The agent's placeholder shows its call, and nobody waits for a fix.
        let is_awaited = matches!(cause, HandoverCause::Person | HandoverCause::Committed);
        let post = is_awaited.then(|| self.saved.ids.allocate());
        if let Some(post) = post {
            self.show(post, Notice::Repo(RepoNotice::AwaitingTurn));
        }
        self.saved.repo.handover = Some(Handover { requester, at, cause, text, post, stage: HandoverStage::Waiting });
    }

    pub(super) fn fail_handover_without_forge(&mut self) {
        let repo = &self.saved.repo;
        if repo.handover.is_some() && repo.pending_choice.is_none() && self.settings().repository_on_forge().is_none() {
            self.fail_handover(RepoFailure::lasting(NO_FORGE));
        }
    }

    pub(super) fn start_handover(&mut self) {
        let Some(handover) = self.saved.repo.handover.clone() else { return };
        let may_act = matches!(self.policy.gate, Gate::Open | Gate::Draining) && self.saved.stops.is_empty();
        if !may_act || self.live.repo_jobs.any(JobKind::is_handover) || self.waits_for_earlier_work(&handover) {
            return;
        }
        if !self.is_due(self.live.repo_jobs.handover.next_at) {
            return;
        }
        let Some(repository) = self.settings().repository_on_forge() else { return };
        let Handover { requester, cause, text, post, stage, .. } = handover;
        if let HandoverStage::Opening(work) = stage {
            let request = OpenRequest { work, requester, existing: self.saved.repo.pull_request_number(), text };
            return self.start_repo_job(JobKind::Open, RepoJob::Open { repository, request });
        }
        if let (HandoverStage::Waiting, Some(post)) = (stage, post) {
            self.show(post, Notice::Repo(RepoNotice::Pushing));
        }
        self.saved.repo.set_handover_stage(HandoverStage::Pushing);
        let leaves_out_uncommitted = match cause {
            HandoverCause::Person => !self.settings().abilities().prose || self.saved.session.is_planning,
            HandoverCause::Tool(_) => false,
            HandoverCause::Committed | HandoverCause::Fix => true,
        };
        let job = RepoJob::Push { clone: self.clone_state(repository), leaves_out_uncommitted };
        self.start_repo_job(JobKind::Push, job);
    }

    fn waits_for_earlier_work(&self, handover: &Handover) -> bool {
        let has_earlier_work = self.saved.turn.is_some()
            || self.saved.repo.pending_choice.is_some()
            || self.saved.queue.any(|entry| entry.id().is_no_later_than(handover.at));
        has_earlier_work
            && handover.stage == HandoverStage::Waiting
            && !matches!(handover.cause, HandoverCause::Tool(_))
    }

    pub(super) fn on_handover_step(&mut self, outcome: RepoOutcome) {
        match outcome {
            RepoOutcome::Uncommitted(files) => self.on_uncommitted(files),
            RepoOutcome::NoChange(left_out) => self.on_no_change(left_out),
            RepoOutcome::Pushed(work) if !work.has_change && self.saved.repo.pull_request.is_none() => {
                self.on_no_change(work.left_out);
            }
            RepoOutcome::Pushed(work) => {
                self.live.repo_jobs.handover = Attempts::default();
                self.saved.repo.set_handover_stage(HandoverStage::Opening(work));
            }
            RepoOutcome::Opened(pull_request) => self.on_opened(pull_request),
            RepoOutcome::Failed(failure) => self.fail_handover(failure),
            _ => unreachable!("a handover has no other outcome"),
        }
    }

    fn on_no_change(&mut self, left_out: UncommittedFiles) {
        let refusal = "Your commits change nothing from the base, so no pull request was opened.";
        if self.end_handover(Err(refusal.to_owned())).is_some() {
            self.post_about_repo(RepoNotice::NoChange(left_out));
        }
    }

    /// Has the agent commit first, since only it knows what belongs to the work, and the repository's hooks must run.
    fn on_uncommitted(&mut self, files: UncommittedFiles) {
        let refusal = format!(
            "Nothing was pushed, since these paths are uncommitted: {}. Commit them, or remove or ignore those that \
             don't belong, and call this again.",
            files.listed()
        );
        let Some(Handover { requester, at, .. }) = self.end_handover(Err(refusal)) else { return };
        let request = Request::framed(Actor::System, request_to_commit(&files), Framing::Commit);
        self.post_about_repo(RepoNotice::AskedToCommit(files));
        self.enqueue(QueueEntry::new(RequestSource::following_from(at), requester, request).in_own_turn());
    }

    fn on_opened(&mut self, pull_request: PullRequest) {
        let Some(Handover { requester, at, cause, stage: HandoverStage::Opening(work), .. }) =
            self.saved.repo.handover.clone()
        else {
            return;
        };
        let PushedWork { head, is_new, left_out, .. } = work;
        let result = format!("The branch is pushed, and its pull request is {}", pull_request.link);
        let has_told_agent = self.end_handover(Ok(result)).is_none();
        let is_shown = self.saved.repo.pull_request.as_ref().is_some_and(|tracked| tracked.post.is_some());
        let is_to_be_followed = match cause {
            HandoverCause::Person | HandoverCause::Committed => true,
            // The agent can't undo a person's `!pr unwatch` or Stop.
            HandoverCause::Tool(_) => !is_shown || self.saved.repo.following().is_some(),
            HandoverCause::Fix => false,
        };
        let follower = is_to_be_followed.then_some((requester, at));
        if is_shown && !has_told_agent && (is_new || follower.is_some()) {
            self.post_about_repo(RepoNotice::Updated { pull_request: pull_request.clone(), has_new_commits: is_new });
        }
        if cause == HandoverCause::Person || cause == HandoverCause::Committed {
            self.saved.repo.note_person();
        }
        // A forge can take a moment to show a push.
        let pull_request = PullRequest { head, ..pull_request };
        self.track(pull_request.clone(), follower);
        if !pull_request.is_open() {
            self.on_pull_request_ended(pull_request);
        }
        if !left_out.is_empty() {
            self.post_about_repo(RepoNotice::LeftOut(left_out));
        }
    }

    /// Tries again if that may help. Otherwise the thread reads the cause, even if the agent is told too.
    fn fail_handover(&mut self, RepoFailure { cause, retry_after }: RepoFailure) {
        let attempts = &mut self.live.repo_jobs.handover;
        if let Some(pause) = retry_after.filter(|pause| *pause <= LONGEST_WAIT && attempts.failures < MAX_RETRIES) {
            return attempts.note_failure(self.now, pause);
        }
        let (result, notice) = match self.saved.repo.handover.as_ref().map(|handover| &handover.stage) {
            Some(HandoverStage::Opening(PushedWork { branch, .. })) => (
                format!("The branch is pushed, but opening or updating its pull request failed: {cause}"),
                RepoNotice::NotOpened { branch: branch.clone(), cause },
            ),
            _ => (format!("The push failed: {cause}"), RepoNotice::NotPushed(cause)),
        };
        self.end_handover(Err(result));
        self.post_about_repo(notice);
    }

    /// Ends the handover at whatever stage, and says which that was.
    pub(super) fn cancel_handover(&mut self) -> Option<StoppedHandover> {
        let stopped = match self.saved.repo.handover.as_ref()?.stage {
            HandoverStage::Waiting => StoppedHandover::Waiting,
            HandoverStage::Pushing => StoppedHandover::Pushing,
            HandoverStage::Opening(_) => StoppedHandover::Opening,
        };
        self.end_handover(Err("That was stopped.".to_owned()));
        Some(stopped)
    }

    /// Ends the handover. The agent gets `result` if it waits for one, and otherwise the caller gets the handover.
    fn end_handover(&mut self, result: Result<String, String>) -> Option<Handover> {
        let handover = self.saved.repo.handover.take()?;
        self.live.repo_jobs.cancel(JobKind::is_handover);
        if let Some(post) = handover.post {
            self.write(Write::Remove(post));
        }
        match &handover.cause {
            HandoverCause::Tool(call) if self.finish_tool_call(call, result) => None,
            _ => Some(handover),
        }
    }
}
