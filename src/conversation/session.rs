//! The thread's agent process: when it starts, when it ends, and where its reports go.

use serde::{Deserialize, Serialize};

use super::agent::{AgentExit, Event};
use super::notice::{CardOutcome, Notice, TurnFailure};
use super::pool::{SlotDemand, SlotUpdate};
use super::queue::{Delivery, ProcessLoss, Request};
use super::state::{LiveState, SavedState};
use super::transition::Transition;
use super::turn::TurnPhase;
use super::watch::Observation;
use super::{AgentReport, AgentStart, Gate, RuntimeCommand, Serial, SessionId, Time, UserId, Wake};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Session {
    pub id: Option<SessionId>,
    /// The agent has worked in it, so something is lost with it.
    pub used: bool,
    /// The agent has had the standing instructions.
    pub briefed: bool,
    /// It replaces another session, and has still to be given the conversation so far.
    #[serde(default)]
    pub recap_due: bool,
}

/// Each but the first holds the process's generation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum AgentProcess {
    #[default]
    Absent,
    AwaitingSlot {
        generation: Serial,
        user: UserId,
        queued: bool,
    },
    Starting(Serial, Option<String>),
    Ready {
        generation: Serial,
        model: Option<String>,
        resting_since: Time,
    },
    Ending(Serial),
}

impl AgentProcess {
    pub fn exists(&self) -> bool {
        self.generation().is_some()
    }

    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready { .. })
    }

    pub fn is_queued(&self) -> bool {
        matches!(self, Self::AwaitingSlot { queued: true, .. })
    }

    pub fn rest(&mut self, now: Time) {
        if let Self::Ready { resting_since, .. } = self {
            *resting_since = now;
        }
    }

    fn generation(&self) -> Option<Serial> {
        match self {
            Self::Absent | Self::AwaitingSlot { .. } => None,
            Self::Starting(generation, _) | Self::Ready { generation, .. } | Self::Ending(generation) => {
                Some(*generation)
            }
        }
    }
}

pub(super) fn demand(saved: &SavedState, live: &LiveState) -> SlotDemand {
    match &live.process {
        AgentProcess::Absent => SlotDemand::Nothing,
        AgentProcess::AwaitingSlot { generation, user, .. } => SlotDemand::Wants(*generation, user.clone()),
        AgentProcess::Ready { .. }
            if !saved.is_working() && !has_background_work(saved, live) && saved.errands.is_empty() =>
        {
            SlotDemand::Idle
        }
        AgentProcess::Starting(..) | AgentProcess::Ready { .. } => SlotDemand::Busy,
        AgentProcess::Ending(_) => SlotDemand::Leaving,
    }
}

fn has_background_work(saved: &SavedState, live: &LiveState) -> bool {
    !live.tasks.is_empty() || !saved.cards.is_empty() || (live.process.is_ready() && saved.has_active_goal())
}

impl Transition<'_> {
    pub(super) fn has_background_work(&self) -> bool {
        has_background_work(self.saved, self.live)
    }

    pub(super) fn model(&self) -> Option<&str> {
        let channel = self.policy.channel;
        // The channel's model is a model of the channel's agent.
        self.saved.model.as_deref().or(channel.model.as_deref().filter(|_| self.agent_name() == channel.agent))
    }

    /// The model that the thread has asked for, unless the running agent has declined it.
    pub(super) fn model_in_use(&self) -> Option<&str> {
        if self.live.model_declined { None } else { self.model() }
    }

    /// Asks for a process while a turn needs one, and gives it up when nothing does.
    pub(super) fn tend_process(&mut self) {
        let asker =
            self.saved.turn.as_ref().filter(|turn| turn.phase != TurnPhase::Stopping).map(|turn| turn.asker.clone());
        match (&self.live.process, asker) {
            (AgentProcess::Absent, Some(user)) if self.policy.gate == Gate::Open && self.saved.stops.is_empty() => {
                self.live.process = AgentProcess::AwaitingSlot { generation: self.serial(), user, queued: false };
            }
            (AgentProcess::AwaitingSlot { .. } | AgentProcess::Starting(..), None) => self.end_process(),
            (AgentProcess::Ready { model, .. }, _)
                if self.is_outdated(model.as_deref()) && self.can_restart_unnoticed() =>
            {
                self.end_process();
            }
            (&AgentProcess::Ready { resting_since, .. }, None) if self.saved.stops.is_empty() => {
                self.rest(resting_since)
            }
            _ => {}
        }
    }

    /// Saves whether the turn is in line, for those who see only the saved state.
    pub(super) fn note_wait_for_slot(&mut self) {
        if let Some(turn) = &mut self.saved.turn {
            turn.waits_for_slot = self.live.process.is_queued();
        }
    }

    /// Whether a process that was started with this model is no longer the one that the thread needs.
    fn is_outdated(&self, model: Option<&str>) -> bool {
        let agent_is_gone = self.saved.agent.as_deref() != Some(self.agent_name());
        model != self.model() || (agent_is_gone && self.saved.turn.is_some())
    }

    fn can_restart_unnoticed(&self) -> bool {
        let unsent = self.saved.turn.is_none() || self.lead().is_some_and(|lead| lead.delivery == Delivery::Waiting);
        unsent && self.saved.stops.is_empty() && !self.has_background_work()
    }

    fn rest(&mut self, since: Time) {
        let limits = self.policy.limits;
        if !self.has_background_work() {
            if self.agent_is_overdue(since, limits.idle, Wake::IdleLimit) {
                self.end_process();
            }
        } else if self.agent_is_overdue(since, limits.background, Wake::BackgroundLimit) {
            self.post(Notice::BackgroundExpired(limits.background));
            self.end_process();
        }
    }

    pub(super) fn slot_changed(&mut self, slot: SlotUpdate) {
        let is_idle = demand(self.saved, self.live) == SlotDemand::Idle;
        match (slot, &mut self.live.process) {
            (SlotUpdate::Granted(ticket), AgentProcess::AwaitingSlot { generation, .. }) if ticket == *generation => {
                self.start_process(ticket);
            }
            (SlotUpdate::Queued, AgentProcess::AwaitingSlot { queued, .. }) => *queued = true,
            (SlotUpdate::Reclaimed, _) if is_idle => self.end_process(),
            _ => {}
        }
    }

    fn start_process(&mut self, generation: Serial) {
        self.settle_home();
        let agent = self.agent_name().to_owned();
        let folder = self.saved.folder(self.policy.channel, self.policy.configured);
        let in_doubt = self.saved.queue.iter().filter_map(|entry| match &entry.delivery {
            Delivery::InDoubt { id, .. } => Some(id.clone()),
            _ => None,
        });
        let (model, session) = (self.model().map(str::to_owned), self.saved.session.id.clone());
        let start =
            AgentStart { generation, agent, folder, model: model.clone(), session, inquire: in_doubt.collect() };
        self.out.commands.push(RuntimeCommand::Start(start));
        self.live.process = AgentProcess::Starting(generation, model);
        self.live.model_declined = false;
        self.live.may_run_unprompted = false;
    }

    pub(super) fn end_process(&mut self) {
        match self.live.process {
            AgentProcess::Absent | AgentProcess::Ending(_) => {}
            AgentProcess::AwaitingSlot { .. } => self.live.process = AgentProcess::Absent,
            AgentProcess::Starting(generation, _) | AgentProcess::Ready { generation, .. } => {
                self.out.commands.push(RuntimeCommand::End);
                self.live.process = AgentProcess::Ending(generation);
                self.let_go(self.loss());
            }
        }
    }

    /// Accounts for all that was with a process which will say no more.
    pub(super) fn let_go(&mut self, loss: ProcessLoss) {
        self.close_cards(
            |_| true,
            if loss == ProcessLoss::Restart { &CardOutcome::Restart } else { &CardOutcome::Dropped },
        );
        self.live.tasks.clear();
        self.live.goal_calls.clear();
        self.live.watch.observe(Observation::Preparing(None), self.now);
        for entry in &mut self.saved.queue {
            // A goal command runs nothing by itself, since every start pauses the goal. Repeating it is safe.
            let delivery = match (entry.delivery.clone(), &entry.request) {
                (Delivery::Composing(_), _) => Delivery::Waiting,
                (Delivery::Sent(_), Request::Goal(_))
                    if loss != ProcessLoss::Restart || !entry.request.starts_work() =>
                {
                    Delivery::Waiting
                }
                (Delivery::Sent(id), _) => Delivery::InDoubt { id, received: false, loss },
                (Delivery::Received(id), _) if loss == ProcessLoss::Restart => {
                    Delivery::InDoubt { id, received: true, loss }
                }
                _ => continue,
            };
            self.out.records.push(entry.move_to(delivery));
        }
        self.withdraw_stopped();
    }

    fn lose_session(&mut self) {
        if self.saved.session.used {
            self.post(Notice::SessionLost);
        }
        self.replace_session();
    }

    /// Lets go of the session. The next one is given whatever this one had been told, or was still to be told.
    pub(super) fn replace_session(&mut self) {
        let Session { used, recap_due, .. } = self.saved.session;
        self.saved.session = Session { recap_due: used || recap_due, ..Session::default() };
        self.saved.goal = None;
    }

    pub(super) fn agent_reported(&mut self, generation: Serial, report: AgentReport) {
        if self.live.process.generation() != Some(generation) {
            return;
        }
        match report {
            AgentReport::Gone(exit, cleared) => self.process_gone(exit, cleared),
            _ if self.live.process == AgentProcess::Ending(generation) => {}
            AgentReport::Preparing(step) => self.observe(Observation::Preparing(Some(step))),
            AgentReport::Launched => {
                self.observe(Observation::Preparing(None));
                self.observe(Observation::Awaiting("starting".into()));
            }
            AgentReport::Event(event) => self.agent_said(event),
        }
    }

    fn process_gone(&mut self, exit: AgentExit, cleared: Result<(), String>) {
        let had_background_work = self.has_background_work();
        let expected = matches!(std::mem::take(&mut self.live.process), AgentProcess::Ending(_));
        if !expected {
            let cause = match exit {
                AgentExit::SessionLost if self.saved.session.id.is_some() => None,
                AgentExit::Failed(cause) => Some(cause),
                AgentExit::SessionLost | AgentExit::Ended => Some("The agent exited.".to_owned()),
            };
            match cause {
                None => self.lose_session(),
                Some(cause) if self.saved.turn.is_some() => self.fail_turn(TurnFailure::Error(cause)),
                Some(cause) if had_background_work && self.saved.stops.is_empty() => {
                    self.post(Notice::BackgroundLost(cause));
                }
                Some(_) => {}
            }
            self.let_go(self.loss());
        }
        self.agent_gone_while_stopping(cleared);
    }

    pub(super) fn observe(&mut self, observation: Observation) {
        self.live.watch.observe(observation, self.now);
    }

    fn agent_said(&mut self, event: Event) {
        match event {
            Event::Stage(stage) => self.observe(Observation::Awaiting(stage)),
            Event::Session(id) => self.saved.session.id = Some(id),
            Event::Ready { fates } => {
                if let AgentProcess::Starting(generation, model) = self.live.process.clone() {
                    self.live.process = AgentProcess::Ready { generation, model, resting_since: self.now };
                    self.observe(Observation::Preparing(None));
                    self.settle_doubts(&fates);
                }
            }
            Event::RunStarted(run) => self.run_started(run),
            Event::RunEnded(run, end) => self.run_ended(&run, end),
            Event::Received(id) => self.prompt_received(id),
            Event::Dropped(id) => self.prompt_dropped(&id),
            Event::Refused(id, cause) => self.prompt_refused(&id, cause),
            Event::Progress => self.observe(Observation::Progress),
            Event::Step(step) => self.observe(Observation::Step(step)),
            Event::Retrying(cause) => self.observe(Observation::Retrying(cause)),
            Event::Idle(end) => self.observe(Observation::Idle(end)),
            Event::Busy => {
                if self.saved.turn.as_ref().is_some_and(|turn| matches!(turn.phase, TurnPhase::Running(_))) {
                    self.observe(Observation::Busy);
                }
            }
            Event::Usage(usage) => self.live.usage = usage,
            Event::InterimMessage(text) => self.post_interim(&text),
            Event::Passage(passage) => self.passage_written(passage),
            Event::PassagesFromHistory(passages) => self.passages_recalled(passages),
            Event::Picture(path) => self.picture_produced(&path),
            Event::AskedWithoutBlocking(questions) => self.offer_questions(questions),
            Event::Asked(ask) => self.asked(ask),
            Event::AskClosed(id) => self.close_cards(|card| card.ask == id, &CardOutcome::Dropped),
            Event::GoalAnswer(answer) => self.goal_answered(answer),
            Event::GoalChanged(goal) => self.goal_changed(goal),
            Event::GoalPause(outcome) => self.goal_pause_reported(outcome),
            Event::Tasks(tasks) => self.tasks_changed(tasks),
            Event::StopDone(id, sweep) => self.swept(id, sweep),
            Event::Screen(screen) => _ = self.post(Notice::Screen(screen)),
            Event::ModelDeclined(cause) => {
                self.live.model_declined = true;
                self.post(Notice::Warning(cause));
            }
            Event::Warning(warning) => _ = self.post(Notice::Warning(warning)),
        }
    }
}
