//! What a thread knows of its agent's process.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::cards::FoldedCards;
use super::host::HostLink;
use super::material::AwaitedPreviews;
use super::meter::RunUsage;
use super::process::ProcessState;
use super::refusals::RefusalNotices;
use super::repo_jobs::RepoJobs;
use super::request::RequestId;
use super::tally::StepTally;
use super::tasks::RunningTasks;
use super::tool_calls::AwaitedToolCalls;
use super::turn::{ShownPlaceholder, TurnOrigin};
use super::{SavedState, has_background_work};
use crate::config::Permissions;
use crate::conversation::notice::ShownChecklist;
use crate::conversation::watch::TurnWatch;
use crate::conversation::{Time, UserId};

/// What lasts no longer than the agent's process. It is saved only while that process can outlive the bot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveState {
    #[serde(rename = "process")]
    pub process: ProcessState,
    /// The link to the process's host, while there is a process.
    #[serde(rename = "link")]
    pub link: Option<HostLink>,
    #[serde(rename = "watch")]
    pub watch: TurnWatch,
    /// What the open run has used so far.
    #[serde(rename = "usage")]
    pub usage: RunUsage,
    #[serde(rename = "tally")]
    pub tally: StepTally,
    /// The agent's checklist in the running turn. After a restart it is taken from the placeholder.
    #[serde(skip)]
    pub checklist: Option<ShownChecklist>,
    /// The plan that the open run has proposed, which is posted when the run ends.
    #[serde(rename = "proposed_plan")]
    pub proposed_plan: Option<String>,
    #[serde(rename = "folded_cards")]
    pub folded_cards: Option<FoldedCards>,
    /// Whether a card has been open for so long that the process should make room for another thread.
    #[serde(skip)]
    pub is_stalled: bool,
    #[serde(rename = "tool_calls")]
    pub tool_calls: AwaitedToolCalls,
    #[serde(skip)]
    pub repo_jobs: Box<RepoJobs>,
    /// The level of effort that the process was started with.
    #[serde(rename = "effort")]
    pub effort: Option<String>,
    /// What the process may do without asking.
    #[serde(rename = "permissions")]
    pub permissions: Permissions,
    /// Who began a message with which `/word`, until the agent has said whether that is a command of its own.
    #[serde(skip)]
    pub slash_words: Vec<(UserId, String)>,
    /// Who has asked for `!handoff`, until the process is gone.
    #[serde(skip)]
    pub handoffs: Vec<UserId>,
    /// Whether the last ask of the open run was denied.
    #[serde(rename = "last_ask_denied")]
    pub last_ask_denied: bool,
    /// Whether the agent has taken a steered message, so that what it writes next is its reply.
    #[serde(rename = "owes_reply")]
    pub owes_reply: bool,
    /// What the agent last said of its work in the running turn, for the placeholder.
    #[serde(rename = "narration")]
    pub narration: Option<String>,
    /// Whether the running agent has declined the model that it was asked to use.
    #[serde(rename = "model_declined")]
    pub model_declined: bool,
    #[serde(skip)]
    pub awaited_previews: AwaitedPreviews,
    #[serde(rename = "placeholder")]
    pub placeholder: Option<ShownPlaceholder>,
    #[serde(skip)]
    pub refusals: RefusalNotices,
    #[serde(rename = "tasks")]
    pub tasks: RunningTasks,
    /// Whether the running agent has had a task, whose end can begin a run with no prompt.
    #[serde(rename = "may_run_unprompted")]
    pub may_run_unprompted: bool,
    /// Whether such a run may be about to begin, so that the agent is not taken for idle yet.
    #[serde(skip)]
    pub may_wake: bool,
    /// The turn of the latest run, to which new tasks belong.
    #[serde(rename = "latest_origin")]
    pub latest_origin: Option<TurnOrigin>,
    /// The goal commands that the agent has still to answer, oldest first.
    #[serde(rename = "unanswered_goal_commands")]
    pub unanswered_goal_commands: VecDeque<RequestId>,
}

impl LiveState {
    /// The state as it is saved, if the next run of the bot would have to come back to the host.
    ///
    /// An idle host is not saved, so the next start sweeps it away.
    pub fn to_save(&self, saved: &SavedState) -> Option<Box<Self>> {
        let link = self.link.as_ref()?;
        let is_idle = self.process.is_ready() && !saved.is_working() && !has_background_work(saved, self);
        if link.unconfirmed_end.is_none() && (link.lease.is_zero() || is_idle) {
            return None;
        }
        Some(Box::new(Self {
            link: Some(link.to_save()),
            watch: self.watch.to_save(),
            awaited_previews: AwaitedPreviews::default(),
            refusals: RefusalNotices::default(),
            checklist: None,
            is_stalled: false,
            may_wake: false,
            slash_words: Vec::new(),
            handoffs: Vec::new(),
            repo_jobs: Box::default(),
            ..self.clone()
        }))
    }

    /// Whether the agent was to end, and may still run.
    pub fn is_end_unconfirmed(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.unconfirmed_end.is_some())
    }

    /// Why the host can't be reached, if an attempt has failed.
    pub fn contact_failure(&self) -> Option<&str> {
        self.link.as_ref().and_then(HostLink::failure)
    }

    /// Forgets what is known of the last run, since one begins in that turn.
    pub fn begin_run(&mut self, origin: TurnOrigin, now: Time) {
        self.latest_origin = Some(origin);
        self.usage = RunUsage::default();
        self.tally = StepTally::default();
        self.proposed_plan = None;
        self.last_ask_denied = false;
        self.owes_reply = false;
        self.narration = None;
        self.watch.reset(now);
    }

    /// Forgets the tasks and the open calls of a process that will say no more.
    pub fn forget_process_work(&mut self, now: Time) {
        self.tasks = RunningTasks::default();
        self.unanswered_goal_commands.clear();
        self.tool_calls = AwaitedToolCalls::default();
        self.slash_words.clear();
        self.watch.reset(now);
    }

    /// Whether the thread has a process that it can neither hear nor instruct.
    pub fn is_detached(&self) -> bool {
        self.link.as_ref().is_some_and(|link| !link.is_attached())
    }
}
