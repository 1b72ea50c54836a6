//! What a thread remembers.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::agent::{Goal, Task, Usage};
use super::cards::OpenCard;
use super::context::Remark;
use super::copies::SeenMaterial;
use super::goal::GoalDigest;
use super::grant::Grant;
use super::limit_notices::LimitNotices;
use super::offers::Offer;
use super::placeholder::ShownPlaceholder;
use super::placement::Placement;
use super::queue::{QueueEntry, Request, RequestSource};
use super::session::{AgentProcess, Session};
use super::stop::{CutOff, PendingStop};
use super::tasks::{TaskList, TrackedTask, TurnOrigin};
use super::turn::Turn;
use super::watch::TurnWatch;
use super::{FetchRequest, Serial, Time, Ts, UserId};

/// What survives a crash: the thread's settings and its unfinished work. Finished work is only in its history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedState {
    pub(super) last_serial: Serial,
    pub(super) opening: Option<ThreadOpening>,
    pub(super) muted: bool,
    /// Fixed at the first start, since a session belongs to its agent.
    pub(super) agent: Option<String>,
    pub(super) model: Option<String>,
    pub(super) home: Option<Placement>,
    pub(super) session: Session,
    pub(super) goal: Option<Goal>,
    /// The timestamp of the newest request.
    pub(super) newest: Ts,
    pub(super) cut_off: Option<CutOff>,
    /// Every request without an outcome, oldest first.
    pub(super) queue: Vec<QueueEntry>,
    pub(super) turn: Option<Turn>,
    pub(super) digest: GoalDigest,
    /// Passages of the running turn that nobody has seen yet.
    pub(super) unseen: Vec<String>,
    /// The fingerprint of the newest passage that was kept or posted.
    pub(super) last_passage: Option<u64>,
    /// The first is under way, and the others wait for it.
    pub(super) stops: VecDeque<PendingStop>,
    pub(super) cards: Vec<OpenCard>,
    /// What people have allowed for this thread.
    pub(super) allowed: Vec<Grant>,
    pub(super) board: Option<TaskList>,
    /// Tasks that have outlived their turn, in the moment before the board lists them.
    pub(super) unlisted_tasks: Vec<Task>,
    pub(super) errands: Vec<(Serial, FetchRequest)>,
    /// Why some of them failed, until the others are done too.
    pub(super) fetch_failures: Vec<String>,
    /// Context for the next prompt.
    pub(super) asides: Vec<Remark>,
    /// There were more of those than are kept.
    pub(super) asides_overflowed: bool,
    /// The last `!new`. No later session is given what was said before it.
    pub(super) blank_since: Option<Ts>,
    pub(super) seen_material: Vec<SeenMaterial>,
    pub(super) offers: Vec<Offer>,
    /// What `!retry` runs.
    pub(super) last_request: Option<Request>,
}

/// The message that called the bot into the thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ThreadOpening {
    pub by: UserId,
    pub ts: Ts,
    /// The agent has still to hear what came before it.
    pub backstory_due: bool,
}

impl SavedState {
    /// Whether a restart must come back to this thread.
    pub fn is_unfinished(&self) -> bool {
        self.is_working()
            || !self.queue.is_empty()
            || !self.cards.is_empty()
            || !self.errands.is_empty()
            || self.board.is_some()
            || !self.unlisted_tasks.is_empty()
    }

    /// Whether a turn or a Stop is under way.
    pub fn is_working(&self) -> bool {
        self.turn.is_some() || !self.stops.is_empty()
    }

    /// Whether a file or a diff is on its way from the working folder.
    pub fn is_fetching(&self) -> bool {
        !self.errands.is_empty()
    }

    /// When the bot was called into the thread, if it was.
    pub fn opened(&self) -> Option<Ts> {
        self.opening.as_ref().map(|opening| opening.ts)
    }

    /// The oldest message on which a missed Stop would still matter.
    pub fn oldest_unfinished(&self) -> Option<Ts> {
        self.queue.iter().map(|entry| entry.ts).chain(self.turn.as_ref().map(|turn| turn.since)).min()
    }

    /// The messages that have not been given to the agent.
    pub fn unsent_messages(&self) -> impl Iterator<Item = Ts> {
        self.queue
            .iter()
            .filter(|entry| entry.is_unsent() && entry.source != RequestSource::Button)
            .map(|entry| entry.ts)
    }

    pub fn has_had_an_agent(&self) -> bool {
        self.agent.is_some()
    }

    pub fn turn_id(&self) -> Option<Serial> {
        self.turn.as_ref().map(|turn| turn.id)
    }

    /// The thread's agent, given the channel's and a way to tell whether an agent is still configured.
    pub fn agent<'a>(&'a self, usual: &'a str, exists: impl Fn(&str) -> bool) -> &'a str {
        self.agent.as_deref().filter(|name| exists(name)).unwrap_or(usual)
    }
}

/// What ends with the bot's process, as the agent's does.
#[derive(Clone, Debug, Default)]
pub(super) struct LiveState {
    pub process: AgentProcess,
    pub watch: TurnWatch,
    pub usage: Usage,
    /// Whether the last request of the open run was denied.
    pub denied: bool,
    /// The agent has taken a steered message, so what it writes next is its reply.
    pub owes_reply: bool,
    /// The latest short remark of the running turn, for its placeholder.
    pub narration: Option<String>,
    /// The running agent does not use the model that it was asked to.
    pub model_declined: bool,
    /// Requests that wait for the preview of a link, and until when.
    pub awaited_previews: Vec<(Ts, Time)>,
    pub shown: Option<ShownPlaceholder>,
    pub overflow: LimitNotices,
    pub tasks: Vec<TrackedTask>,
    /// The running agent has had background work, whose end can begin a run with no prompt.
    pub may_run_unprompted: bool,
    /// Of the latest run, to which new tasks belong.
    pub origin: Option<TurnOrigin>,
    /// The goal commands that the agent has still to answer, each with its entry in the queue.
    pub goal_calls: VecDeque<Ts>,
}
