//! What a thread remembers of its repository and its pull request.

use serde::{Deserialize, Serialize};

use super::queue::QueueEntry;
use crate::config::{ChannelConfig, Folder, ListedRepository, Repository, ThreadBranch};
use crate::conversation::notice::PullRequestStatus;
use crate::conversation::repo::{
    CheckSummary, Checkout, PullRequest, PullRequestText, PushedWork, RepoChoice, SeenFindings,
};
use crate::conversation::{Actor, PostId, Time, ToolCallId, Ts};

/// The thread's choice of code, its branch, and the way of its work to a pull request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RepoState {
    #[serde(rename = "choice")]
    pub choice: Option<RepoChoice>,
    /// A choice that is being checked. No turn begins meanwhile.
    #[serde(rename = "pending_choice")]
    pub pending_choice: Option<PendingChoice>,
    /// The base that the choice has come to, if it overrules the config's.
    #[serde(rename = "base")]
    pub base: Option<String>,
    /// The branch of the pull request that the thread has taken up.
    #[serde(rename = "taken_branch")]
    pub taken_branch: Option<String>,
    /// How many branches the thread has had before its present one.
    #[serde(rename = "earlier_branches")]
    pub earlier_branches: u32,
    /// The last commit of its latest pull request that has ended.
    #[serde(rename = "finished_head")]
    pub finished_head: Option<String>,
    /// How the clone stood at the start of the latest turn.
    #[serde(rename = "checkout")]
    pub checkout: Option<Checkout>,
    /// How the agent has last been told that it stands.
    #[serde(rename = "told")]
    pub told: Option<Checkout>,
    /// The post with the button that hands the work over.
    #[serde(rename = "offer")]
    pub offer: Option<PostId>,
    #[serde(rename = "handover")]
    pub handover: Option<Handover>,
    #[serde(rename = "pull_request")]
    pub pull_request: Option<TrackedPullRequest>,
}

/// A choice that has yet to take effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingChoice {
    #[serde(rename = "choice")]
    pub choice: RepoChoice,
    /// The message that made it.
    #[serde(rename = "message")]
    pub message: Ts,
    /// Whether that message only held a link. Its request then runs even if the choice fails.
    #[serde(rename = "is_implied")]
    pub is_implied: bool,
}

/// The wish to push the thread's branch, and to open or update its pull request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handover {
    #[serde(rename = "requester")]
    pub requester: Actor,
    /// When it was asked for. Any Stop since then covers it.
    #[serde(rename = "at")]
    pub at: Ts,
    #[serde(rename = "cause")]
    pub cause: HandoverCause,
    /// The agent's own title and description.
    #[serde(rename = "text")]
    pub text: Option<PullRequestText>,
    /// The post that shows that it is under way.
    #[serde(rename = "post")]
    pub post: Option<PostId>,
    #[serde(rename = "stage")]
    pub stage: HandoverStage,
}

/// What has led to a handover.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HandoverCause {
    /// `!pr`, or the button.
    #[serde(rename = "person")]
    Person,
    /// The same, after the agent has been asked to commit.
    #[serde(rename = "committed")]
    Committed,
    /// The agent waits for the result of this call.
    #[serde(rename = "tool")]
    Tool(ToolCallId),
    /// The agent has answered a failed check or a review.
    #[serde(rename = "fix")]
    Fix,
}

/// How far a handover has come. Each stage is saved before it acts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HandoverStage {
    #[serde(rename = "waiting")]
    Waiting,
    #[serde(rename = "pushing")]
    Pushing,
    #[serde(rename = "opening")]
    Opening(PushedWork),
}

/// The thread's open pull request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrackedPullRequest {
    #[serde(rename = "pull_request")]
    pub pull_request: PullRequest,
    /// The post that shows how it stands, once the thread has pushed to it.
    #[serde(rename = "post")]
    pub post: Option<PostId>,
    #[serde(rename = "checks")]
    pub checks: CheckSummary,
    /// The commit that the last push has replaced. A forge can name it as the newest for a moment longer.
    #[serde(rename = "replaced_head")]
    pub replaced_head: Option<String>,
    #[serde(rename = "seen")]
    pub seen: SeenFindings,
    #[serde(rename = "following")]
    pub following: Option<Following>,
    /// Why the forge tells nothing newer.
    #[serde(rename = "problem")]
    pub problem: Option<String>,
}

/// The polling of a pull request, whose findings wake the agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Following {
    /// For whom the agent then works.
    #[serde(rename = "requester")]
    pub requester: Actor,
    /// When it was asked for. Any Stop since then covers it, and the work that comes of it.
    #[serde(rename = "since")]
    pub since: Ts,
    /// When the pull request last changed.
    #[serde(rename = "changed")]
    pub changed: Time,
    /// How often the agent has been woken since a person last asked for anything.
    #[serde(rename = "rounds")]
    pub rounds: u8,
    /// Whether the thread has been told that the rounds are used up.
    #[serde(rename = "awaits_person")]
    pub awaits_person: bool,
}

impl RepoState {
    pub fn following(&self) -> Option<&Following> {
        self.pull_request.as_ref()?.following.as_ref()
    }

    pub fn following_mut(&mut self) -> Option<&mut Following> {
        self.pull_request.as_mut()?.following.as_mut()
    }

    pub fn pull_request_number(&self) -> Option<u64> {
        self.pull_request.as_ref().map(|tracked| tracked.pull_request.number)
    }

    /// Whether the next request has to wait: for other code, or for a push that was asked for before it.
    pub fn holds_up(&self, next: &QueueEntry) -> bool {
        let goes_first = |handover: &Handover| match handover.stage {
            HandoverStage::Waiting => !next.id().is_no_later_than(handover.at),
            HandoverStage::Pushing => true,
            HandoverStage::Opening(_) => false,
        };
        self.pending_choice.is_some() || self.handover.as_ref().is_some_and(goes_first)
    }

    /// When the oldest work that a Stop would end was asked for.
    pub fn oldest_unfinished(&self) -> Option<Ts> {
        self.handover.iter().map(|handover| handover.at).chain(self.following().map(|following| following.since)).min()
    }

    /// The thread's folder, with the settings of its choice and with its own base and branch.
    pub fn adjust(&self, folder: Folder, channel: &ChannelConfig) -> Folder {
        let Folder::Clone(configured) = folder else { return folder };
        let listed = self.choice.as_ref().and_then(|choice| listed(choice, channel));
        let repository = listed.map_or(configured, |listed| listed.repository);
        let branch = match &self.taken_branch {
            Some(name) => ThreadBranch::Existing(name.clone()),
            None => ThreadBranch::Own(self.earlier_branches + 1),
        };
        Folder::Clone(Repository { base: self.base.clone().or(repository.base), branch, ..repository })
    }

    /// Whether the agent settings in the thread's folder apply in full. Trust in one repository is none in another.
    pub fn is_trusted(&self, channel: &ChannelConfig) -> bool {
        match &self.choice {
            Some(choice) => listed(choice, channel).is_some_and(|listed| listed.trust_repo),
            None => channel.trust_repo,
        }
    }

    /// Begins anew with other code. The next branch has a new name, since the last may have been pushed.
    pub fn take_up(&mut self, choice: RepoChoice, base: Option<String>, had_clone: bool) {
        let earlier_branches = self.earlier_branches + u32::from(had_clone);
        *self =
            Self { choice: Some(choice), base, earlier_branches, handover: self.handover.take(), ..Self::default() };
    }

    pub fn set_handover_stage(&mut self, stage: HandoverStage) {
        if let Some(handover) = &mut self.handover {
            handover.stage = stage;
        }
    }

    /// Lets later work go to a new branch.
    pub fn finish_branch(&mut self, head: String) {
        self.pull_request = None;
        self.taken_branch = None;
        self.earlier_branches += 1;
        self.finished_head = Some(head);
    }

    /// Gives the agent its rounds anew.
    pub fn note_person(&mut self) {
        if let Some(following) = self.following_mut() {
            following.rounds = 0;
            following.awaits_person = false;
        }
    }
}

impl TrackedPullRequest {
    pub fn new(pull_request: PullRequest) -> Self {
        Self {
            pull_request,
            post: None,
            checks: CheckSummary::default(),
            replaced_head: None,
            seen: SeenFindings::default(),
            following: None,
            problem: None,
        }
    }

    pub fn status(&self) -> PullRequestStatus {
        PullRequestStatus {
            pull_request: self.pull_request.clone(),
            checks: self.checks.clone(),
            is_followed: self.following.is_some(),
            problem: self.problem.clone(),
        }
    }
}

/// The chosen repository as the channel lists it now, if it still does under that name.
pub fn listed(choice: &RepoChoice, channel: &ChannelConfig) -> Option<ListedRepository> {
    let is_chosen =
        |listed: &ListedRepository| listed.name == choice.name && choice.folder.is_clone_of(&listed.repository);
    channel.choices().into_iter().find(is_chosen)
}
