//! What a thread remembers.
//!
//! Each part keeps its own rules behind private fields. None of them decides what the thread does next.

pub(super) mod cards;
pub(super) mod continuation;
pub(super) mod digest;
pub(super) mod fetches;
pub(super) mod grants;
pub(super) mod host;
mod live;
pub(super) mod material;
pub(super) mod meter;
pub(super) mod offers;
pub(super) mod parts;
pub(super) mod passages;
pub(super) mod process;
pub(super) mod queue;
pub(super) mod refusals;
pub(super) mod remarks;
pub(super) mod repo;
pub(super) mod repo_jobs;
pub(super) mod request;
pub(super) mod stops;
pub(super) mod tally;
pub(super) mod tasks;
pub(super) mod tool_calls;
pub(super) mod turn;
pub(super) mod unattended;

use serde::{Deserialize, Serialize};

use self::cards::Cards;
use self::continuation::Continuation;
use self::digest::GoalDigest;
use self::fetches::Fetches;
use self::grants::Grants;
pub(super) use self::live::LiveState;
use self::material::SeenMaterial;
use self::meter::Meter;
use self::offers::Offers;
use self::passages::Passages;
use self::process::{ProcessState, Session};
use self::queue::{Queue, QueueEntry};
use self::remarks::Remarks;
use self::repo::RepoState;
use self::repo_jobs::JobKind;
use self::request::{Request, RequestId};
use self::stops::{CutOff, PendingStops};
use self::tasks::TaskList;
use self::turn::{Turn, TurnPhase};
use self::unattended::{Proposals, ScheduledRoot, SkipPosts};
use super::agent::{Goal, GoalStatus, Task};
use super::notice::Proposal;
use super::placement::Placement;
use super::pool::SlotDemand;
use super::{Actor, AgentLocation, ConfigSummary, IdCounter, Rule, RunId, Ts, TurnId};
use crate::config::{ChannelConfig, Folder, RunsIn};

/// What survives a crash: the thread's settings and its unfinished work. Finished work is only in its history.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedState {
    #[serde(rename = "ids")]
    pub(super) ids: IdCounter,
    #[serde(rename = "opening")]
    pub(super) opening: Option<ThreadOpening>,
    /// Whether even the person who opened the thread has to mention the bot.
    #[serde(rename = "muted")]
    pub(super) muted: bool,
    /// The agent's name in the config. It is fixed at the first start, since a session belongs to its agent.
    #[serde(rename = "agent")]
    pub(super) agent: Option<String>,
    /// The model that `!model` has chosen.
    #[serde(rename = "model")]
    pub(super) model: Option<String>,
    /// The level that `!effort` has chosen.
    #[serde(rename = "effort")]
    pub(super) effort: Option<String>,
    #[serde(rename = "placement")]
    pub(super) placement: Option<Placement>,
    #[serde(rename = "repo")]
    pub(super) repo: Box<RepoState>,
    #[serde(rename = "session")]
    pub(super) session: Session,
    #[serde(rename = "goal")]
    pub(super) goal: Option<Goal>,
    /// When the newest request was made.
    #[serde(rename = "newest_request")]
    pub(super) newest_request: Option<Ts>,
    #[serde(rename = "cut_off")]
    pub(super) cut_off: Option<CutOff>,
    #[serde(rename = "queue")]
    pub(super) queue: Queue,
    #[serde(rename = "turn")]
    pub(super) turn: Option<Turn>,
    /// The latest turn in which the agent has run, whose steps `!log` shows.
    #[serde(rename = "logged_turn")]
    pub(super) logged_turn: Option<TurnId>,
    /// The run that the agent was last lost in. Its failure has been posted.
    #[serde(rename = "lost_run", default)]
    pub(super) lost_run: Option<RunId>,
    #[serde(rename = "digest")]
    pub(super) digest: GoalDigest,
    #[serde(rename = "passages")]
    pub(super) passages: Passages,
    #[serde(rename = "stops")]
    pub(super) stops: PendingStops,
    #[serde(rename = "cards")]
    pub(super) cards: Cards,
    #[serde(rename = "grants")]
    pub(super) grants: Grants,
    #[serde(rename = "task_list")]
    pub(super) task_list: Option<TaskList>,
    /// Tasks that have outlived their turn, in the moment before the task list shows them.
    #[serde(rename = "unlisted_tasks")]
    pub(super) unlisted_tasks: Vec<Task>,
    #[serde(rename = "fetches")]
    pub(super) fetches: Fetches,
    #[serde(rename = "remarks")]
    pub(super) remarks: Remarks,
    /// The last `!new`. No later session is given what was said before it.
    #[serde(rename = "context_cleared_at")]
    pub(super) context_cleared_at: Option<Ts>,
    #[serde(rename = "seen_material")]
    pub(super) seen_material: SeenMaterial,
    #[serde(rename = "offers")]
    pub(super) offers: Offers,
    /// What `!retry` runs.
    #[serde(rename = "last_request")]
    pub(super) last_request: Option<Request>,
    #[serde(rename = "continuation")]
    pub(super) continuation: Continuation,
    #[serde(rename = "meter")]
    pub(super) meter: Box<Meter>,
    #[serde(rename = "proposals")]
    pub(super) proposals: Proposals,
    #[serde(rename = "skip_posts")]
    pub(super) skip_posts: SkipPosts,
    #[serde(rename = "scheduled_root")]
    pub(super) scheduled_root: ScheduledRoot,
    /// Whether an agent here has been told how to say nothing.
    #[serde(rename = "knows_marker")]
    pub(super) knows_marker: bool,
    /// What is known of the agent's process, while the next run of the bot would have to attach to its host.
    #[serde(rename = "host")]
    pub(super) host: Option<Box<LiveState>>,
}

/// The message that called the bot into the thread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ThreadOpening {
    #[serde(rename = "by")]
    pub by: Actor,
    #[serde(rename = "ts")]
    pub ts: Ts,
    /// Whether the agent has still to be given what came before it.
    #[serde(rename = "earlier_messages_due")]
    pub earlier_messages_due: bool,
}

impl SavedState {
    /// Whether a restart must come back to this thread.
    pub fn is_unfinished(&self) -> bool {
        self.has_work()
            || self.repo.following().is_some()
            || self.proposals.any_waits()
            || self.scheduled_root.is_unsettled()
    }

    /// Whether anything runs or waits.
    pub(super) fn has_work(&self) -> bool {
        self.is_working()
            || !self.queue.is_empty()
            || !self.cards.is_empty()
            || self.is_fetching()
            || self.task_list.is_some()
            || !self.unlisted_tasks.is_empty()
            || self.continuation.is_due()
            || self.repo.pending_choice.is_some()
            || self.repo.handover.is_some()
            || self.has_host()
    }

    /// Whether the next run of the bot has a host to come back to.
    pub fn has_host(&self) -> bool {
        self.host.is_some()
    }

    /// Whether the agent's work would go on if the bot went down now.
    pub fn outlives_bot(&self) -> bool {
        self.host.as_ref().is_some_and(|host| !host.process.is_ending())
    }

    /// Whether the bot should wait before it goes down: for a Stop, or for a turn that would end with it.
    pub fn delays_restart(&self) -> bool {
        !self.stops.is_empty() || (self.turn.is_some() && !self.outlives_bot())
    }

    /// For whom the saved host holds its agent slot.
    pub fn host_requester(&self) -> Option<&Actor> {
        Some(&self.host.as_ref()?.link.as_ref()?.requester)
    }

    /// The agent of the config that leads to the saved host. A start of the bot leaves only such a host running.
    pub fn agent_of_host<'a>(&self, configured: &'a ConfigSummary) -> Option<&'a str> {
        let link = self.host.as_ref()?.link.as_ref()?;
        let agent = self.placement.as_ref()?.find_agent(self.agent.as_ref()?, configured)?;
        (configured.routes.get(agent) == link.route.as_ref()).then_some(agent)
    }

    /// Where the thread's files are, once it has had an agent.
    pub fn location(&self) -> Option<&AgentLocation> {
        Some(&self.placement.as_ref()?.agent.runs_in)
    }

    /// Where the saved host runs, as far as it takes to end it there.
    pub fn host_location(&self) -> Option<RunsIn> {
        let link = self.host.as_ref()?.link.as_ref()?;
        self.location()?.reached_by(link.route.as_ref())
    }

    /// Whether a turn or a Stop is under way.
    pub fn is_working(&self) -> bool {
        self.turn.is_some() || !self.stops.is_empty()
    }

    /// Whether a file or a diff is on its way from the working folder.
    pub fn is_fetching(&self) -> bool {
        !self.fetches.is_empty()
    }

    /// When the bot was called into the thread, if it was.
    pub fn opened(&self) -> Option<Ts> {
        self.opening.as_ref().map(|opening| opening.ts)
    }

    /// The rule that has opened the thread, if one has.
    pub fn opening_rule(&self) -> Option<&Rule> {
        self.opener()?.rule()
    }

    /// Whether a rule's request waits or runs here, or is about to go on.
    pub fn works_for_rule(&self) -> bool {
        let going_on = self.continuation.due_origin().map(|origin| &origin.authority);
        self.requesters().chain(going_on).any(|requester| requester.rule().is_some())
    }

    /// The oldest message on which a missed Stop would still matter.
    pub fn oldest_unfinished(&self) -> Option<Ts> {
        let of_turn = self.turn.as_ref().map(|turn| turn.oldest_request);
        let of_tasks = self.host.iter().flat_map(|host| host.tasks.iter()).map(|tracked| &tracked.origin);
        let of_earlier_turns = of_tasks.chain(self.continuation.due_origin()).map(|origin| origin.oldest_request);
        let of_repo = self.repo.oldest_unfinished().into_iter();
        let of_later = of_repo.chain(self.proposals.waiting().filter_map(Proposal::waits_since)).map(RequestId::At);
        let of_queue = self.queue.iter().map(|entry| entry.id());
        let oldest = of_queue.chain(of_turn).chain(of_earlier_turns).chain(of_later).min()?;
        oldest.ts().or(self.opened())
    }

    /// The messages that have not been given to the agent.
    pub fn unsent_messages(&self) -> impl Iterator<Item = Ts> {
        self.queue.iter().filter(|entry| entry.is_unsent()).filter_map(|entry| entry.message())
    }

    pub fn has_had_an_agent(&self) -> bool {
        self.agent.is_some()
    }

    pub fn turn_id(&self) -> Option<TurnId> {
        self.turn.as_ref().map(|turn| turn.id)
    }

    /// The name of the thread's agent, given the channel's and a way to tell whether an agent is still configured.
    pub fn agent<'a>(&'a self, usual: &'a str, exists: impl Fn(&str) -> bool) -> &'a str {
        self.agent.as_deref().filter(|name| exists(name)).unwrap_or(usual)
    }

    /// The thread's folder: the one that it has begun with or has chosen, or else the channel's.
    pub fn folder(&self, channel: &ChannelConfig, configured: &ConfigSummary) -> Folder {
        let placed = self.placement.as_ref().map(|placement| &placement.folder);
        let folder = match placed.or(self.repo.choice.as_ref().map(|choice| &choice.folder)) {
            Some(folder) => folder.resolve(channel, configured),
            None => channel.folder.clone(),
        };
        self.repo.adjust(folder, channel)
    }

    /// How many tasks are known to run beside any turn.
    pub fn background_tasks(&self) -> usize {
        self.task_list.as_ref().map_or(0, |list| list.rows.len()) + self.unlisted_tasks.len()
    }

    /// Drops people's text. The session stays, so the thread can still go on.
    pub fn forget(&mut self) {
        self.remarks.take_all();
        self.seen_material = SeenMaterial::default();
        self.offers = Offers::default();
        self.grants.clear();
        self.proposals.take_all();
        self.last_request = None;
        self.goal = None;
    }

    /// The request for which the turn is starting, if it is starting.
    pub(super) fn starting_request(&self) -> Option<&QueueEntry> {
        match self.turn_phase() {
            Some(TurnPhase::Starting) => self.queue.next_in_line(),
            _ => None,
        }
    }

    /// Whether the turn is starting for this request.
    pub(super) fn starts_turn(&self, entry: &QueueEntry) -> bool {
        self.starting_request().is_some_and(|starting| starting.id() == entry.id())
    }

    /// Whether the agent is at work on a request of one of the chosen actors, or on a goal or a task that came of one.
    pub(super) fn turn_works_for(&self, is_chosen: &dyn Fn(&Actor) -> bool) -> bool {
        let Some(turn) = self.active_turn() else { return false };
        let is_with_agent = |entry: &&QueueEntry| !entry.is_unsent() && entry.request.starts_work();
        let with_agent = Vec::from_iter(self.queue.iter().filter(is_with_agent));
        if with_agent.is_empty() {
            return turn.phase != TurnPhase::Starting && is_chosen(&turn.requester);
        }
        with_agent.iter().any(|entry| is_chosen(&entry.requester))
    }

    /// Whether nothing is under way or waiting that could change the clone.
    pub(super) fn is_at_rest(&self) -> bool {
        !self.is_working()
            && self.queue.is_empty()
            && self.repo.handover.is_none()
            && self.repo.pending_choice.is_none()
    }

    pub(super) fn has_unfinished_goal(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| matches!(goal.status, GoalStatus::Active | GoalStatus::Blocked))
    }

    /// Who called the bot into the thread.
    pub(super) fn opener(&self) -> Option<&Actor> {
        self.opening.as_ref().map(|opening| &opening.by)
    }

    /// Who has stopped whatever was asked for at that moment, if anyone has.
    pub(super) fn stopped_by(&self, asked: Ts) -> Option<&Actor> {
        self.cut_off.as_ref().filter(|cut_off| asked <= cut_off.ts).map(|cut_off| &cut_off.by)
    }

    /// Notes that something was asked for at that moment, so that a Stop with no time of its own covers it.
    pub(super) fn note_request(&mut self, asked: Ts) {
        self.newest_request = self.newest_request.max(Some(asked));
    }

    pub(super) fn turn_phase(&self) -> Option<&TurnPhase> {
        self.turn.as_ref().map(|turn| &turn.phase)
    }

    /// The turn, unless it is being stopped.
    pub(super) fn active_turn(&self) -> Option<&Turn> {
        self.turn.as_ref().filter(|turn| turn.phase != TurnPhase::Stopping)
    }

    pub(super) fn has_active_goal(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.status == GoalStatus::Active)
    }

    /// Those for whom a request waits or the turn runs. An actor may come more than once.
    pub(super) fn requesters(&self) -> impl Iterator<Item = &Actor> {
        let of_turn = self.turn.as_ref().map(|turn| &turn.requester);
        self.queue.iter().map(|entry| &entry.requester).chain(of_turn)
    }
}

/// What a thread needs of the pool of agent slots.
pub(super) fn slot_demand(saved: &SavedState, live: &LiveState) -> SlotDemand {
    let has_work = saved.is_working() || needs_place(saved, live) || has_background_work(saved, live);
    match &live.process {
        ProcessState::Absent => SlotDemand::Nothing,
        ProcessState::AwaitingSlot { generation, requester, .. } => SlotDemand::Wants(*generation, requester.clone()),
        ProcessState::Ready { .. } if !has_work && !live.may_wake => SlotDemand::Idle,
        ProcessState::Ready { .. } if live.is_stalled => SlotDemand::Stalled,
        ProcessState::Starting { .. } | ProcessState::Ready { .. } => SlotDemand::Busy,
        ProcessState::Ending { .. } => SlotDemand::Leaving,
    }
}

/// Whether a fetch or a job is at work in the thread's folder.
pub(super) fn needs_place(saved: &SavedState, live: &LiveState) -> bool {
    saved.is_fetching() || live.repo_jobs.any(JobKind::needs_place)
}

/// Whether ending the agent's process would end anything besides a turn.
pub(super) fn has_background_work(saved: &SavedState, live: &LiveState) -> bool {
    !live.tasks.is_empty() || !saved.cards.is_empty() || (live.process.is_ready() && saved.has_active_goal())
}

/// Adds to a list that keeps only its newest `limit` items.
fn push_bounded<T>(list: &mut Vec<T>, item: T, limit: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(limit));
}
