//! When the thread's agent process starts and ends.

use std::time::Duration;

use crate::conversation::agent::{PromptFate, SessionSettings};
use crate::conversation::notice::{AgentStage, CardOutcome, Hint, Notice};
use crate::conversation::pool::{SlotDemand, SlotUpdate};
use crate::conversation::state::host::HostLink;
use crate::conversation::state::process::ProcessState;
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::slot_demand;
use crate::conversation::transition::Transition;
use crate::conversation::transition::turn::TurnEnding;
use crate::conversation::watch::Observation;
use crate::conversation::{Actor, AgentReport, AgentStart, Gate, Generation, PromptId, RuntimeCommand, Time};

/// How long a host from before a restart may be idle. The next one has this version of the bot and of its config.
const REPLACE_INHERITED_AFTER: Duration = Duration::from_secs(3);
/// How soon a run that a task's end has woken shows itself.
const WAKES_WITHIN: Duration = Duration::from_secs(2);

impl Transition<'_> {
    /// The model that the thread has asked for, unless the running agent has declined it.
    pub fn model_in_use(&self) -> Option<&str> {
        if self.live.model_declined { None } else { self.settings().wanted_model() }
    }

    /// Asks for a process while a turn needs one, and gives it up when nothing does.
    pub fn reconcile_process(&mut self) {
        self.live.may_wake = self.may_wake();
        let needed_by = self.saved.active_turn().map(|turn| turn.requester.clone());
        let no_stop_pending = self.saved.stops.is_empty();
        match (&self.live.process, needed_by) {
            (ProcessState::Absent, Some(requester)) if self.policy.gate == Gate::Open && no_stop_pending => {
                let generation = self.saved.ids.allocate();
                self.live.process = ProcessState::AwaitingSlot { generation, requester, queued: false };
            }
            (ProcessState::AwaitingSlot { .. } | ProcessState::Starting { .. }, None) => self.end_process(),
            (ProcessState::Ready { model, .. }, _)
                if self.is_outdated(model.as_deref()) && self.can_restart_unnoticed() =>
            {
                self.end_process();
            }
            (&ProcessState::Ready { idle_since, .. }, None) if no_stop_pending => self.apply_idle_limits(idle_since),
            _ => {}
        }
        // This is saved for those who see only the saved state.
        if let Some(turn) = &mut self.saved.turn {
            turn.waits_for_slot = self.live.process.is_queued();
        }
    }

    /// Whether an agent that looks idle may be about to begin a run, in which it tells of a task that has ended.
    fn may_wake(&mut self) -> bool {
        let ProcessState::Ready { idle_since, .. } = self.live.process else { return false };
        self.live.may_run_unprompted
            && self.saved.turn.is_none()
            && (self.live.is_detached() || !self.agent_is_overdue(idle_since, WAKES_WITHIN))
    }

    /// Whether a process that was started with this model is not the one that the thread needs.
    fn is_outdated(&self, model: Option<&str>) -> bool {
        let agent_was_removed = self.saved.agent.as_deref() != Some(self.settings().agent_name());
        let has_other_settings = model != self.settings().wanted_model() || self.live.effort != self.saved.effort;
        has_other_settings || self.was_started_for_another() || (agent_was_removed && self.saved.turn.is_some())
    }

    fn can_restart_unnoticed(&self) -> bool {
        let nothing_was_sent =
            self.saved.turn.is_none() || self.saved.starting_request().is_some_and(QueueEntry::is_waiting);
        nothing_was_sent && self.saved.stops.is_empty() && !self.has_background_work() && !self.live.may_wake
    }

    /// Ends a process that has had no turn for too long.
    fn apply_idle_limits(&mut self, idle_since: Time) {
        let limits = self.policy.limits;
        if self.live.is_detached() {
            return;
        }
        if !self.has_background_work() {
            let is_inherited = self.live.link.as_ref().is_some_and(HostLink::is_inherited);
            let limit = if is_inherited { limits.idle.min(REPLACE_INHERITED_AFTER) } else { limits.idle };
            if self.agent_is_overdue(idle_since, limit) {
                self.end_process();
            }
        } else if self.agent_is_overdue(idle_since, limits.background) {
            self.post(Notice::BackgroundExpired(limits.background));
            self.end_process();
        }
    }

    pub fn on_slot_update(&mut self, update: SlotUpdate) {
        let demand = slot_demand(self.saved, self.live);
        match (update, &mut self.live.process) {
            (SlotUpdate::Granted(granted), ProcessState::AwaitingSlot { generation, requester, .. })
                if granted == *generation =>
            {
                let requester = requester.clone();
                self.start_process(granted, requester);
            }
            (SlotUpdate::Queued, ProcessState::AwaitingSlot { queued, .. }) => *queued = true,
            (SlotUpdate::Reclaimed, _) if demand == SlotDemand::Idle => self.end_process(),
            (SlotUpdate::Reclaimed, _) if demand == SlotDemand::Stalled => {
                self.close_all_cards(&CardOutcome::SlotGivenUp);
                self.end_turn(TurnEnding::SlotGivenUp);
                self.end_process();
            }
            _ => {}
        }
    }

    fn start_process(&mut self, generation: Generation, requester: Actor) {
        self.fix_placement();
        let model = self.settings().wanted_model().map(str::to_owned);
        let location = self.saved.placement.as_ref().map(|placement| &placement.agent.runs_in);
        let lease = location.map(|location| location.lease(self.policy.limits)).unwrap_or_default();
        let settings = SessionSettings {
            effort: self.saved.effort.clone(),
            briefing: self.settings().abilities().system_prompt.then(|| self.settings().briefing()),
            trusts_repo: self.saved.repo.is_trusted(self.policy.channel),
        };
        self.live.effort.clone_from(&settings.effort);
        self.live.permissions = self.settings().permissions_for(self.saved.queue.next_in_line());
        self.saved.meter.note_start(self.saved.session.id.is_none());
        self.command(RuntimeCommand::Start(AgentStart {
            generation,
            agent: self.settings().agent_name().to_owned(),
            folder: self.settings().folder(),
            thread_link: self.policy.thread_link.as_deref().map(str::to_owned),
            model: model.clone(),
            permissions: self.live.permissions,
            settings,
            session: self.saved.session.id.clone(),
            prompts_in_doubt: self.saved.queue.prompts_in_doubt(),
            lease,
        }));
        let route = self.policy.configured.routes.get(self.settings().agent_name()).cloned();
        self.live.link = Some(HostLink::new(requester, lease, route, self.now));
        self.live.process = ProcessState::Starting { generation, model };
        self.live.model_declined = false;
        self.live.may_run_unprompted = false;
    }

    pub fn on_agent_report(&mut self, generation: Generation, report: AgentReport) {
        if self.live.process.generation() != Some(generation) {
            return;
        }
        match report {
            AgentReport::Gone(exit, cleanup) => self.on_process_gone(exit, cleanup),
            AgentReport::NotGone(exit, cause) => self.on_process_not_gone(generation, exit, cause),
            _ if self.live.process.is_ending() => {}
            AgentReport::Attached { received } => self.on_attached(received),
            AgentReport::Detached => self.note_detached(None),
            AgentReport::Unreachable(cause) => self.note_detached(Some(cause)),
            AgentReport::Exited(exit) => self.on_process_exit(ProcessState::Ending { generation }, exit, &Ok(())),
            AgentReport::Preparing(step) => self.observe(Observation::Preparing(Some(step))),
            AgentReport::Blocked(obstacle) => self.observe(Observation::Blocked(obstacle)),
            AgentReport::Launched => {
                self.live.watch.reset(self.now);
                self.observe(Observation::Awaiting(AgentStage::Starting));
            }
            AgentReport::Event(event) => self.on_event(event),
        }
    }

    pub fn on_ready(&mut self, fates: &[(PromptId, PromptFate)]) {
        if let ProcessState::Starting { generation, model } = self.live.process.clone() {
            self.live.process = ProcessState::Ready { generation, model, idle_since: self.now };
            self.live.watch.reset(self.now);
            self.resolve_doubts(fates);
        }
    }

    /// Ends the process, or gives up waiting for a slot.
    pub fn end_process(&mut self) {
        match self.live.process {
            ProcessState::Absent | ProcessState::Ending { .. } => {}
            ProcessState::AwaitingSlot { .. } => self.live.process = ProcessState::Absent,
            ProcessState::Starting { generation, .. } | ProcessState::Ready { generation, .. } => {
                self.command(RuntimeCommand::End);
                self.live.process = ProcessState::Ending { generation };
                self.account_for_lost_process(self.cause_of_loss());
            }
        }
    }

    /// Ends the process, and says whether it could. Only a Stop ends work, so a busy one goes on.
    pub fn try_end_process(&mut self) -> bool {
        if self.saved.is_working() || self.has_background_work() {
            self.hint(Hint::Busy);
            return false;
        }
        self.end_process();
        true
    }
}
