//! The handling of one input: every decision that spans the parts of a thread's state.
//!
//! [`Transition::run`] is the place to start reading. Each module adds the decisions of one subject. Within a folder, a
//! `pub` method is one that other subjects call, and a `pub(super)` one is the folder's own.

mod agent;
mod asks;
mod files;
mod messages;
mod repo;
mod rules;
mod spending;
mod stop;
mod tasks;
mod tools;
mod turn;

use std::time::Duration;

use self::rules::Silence;
use super::agent::Event;
use super::notice::{AgentStage, CardOutcome, Hint, Notice, TurnFailure};
use super::settings::ThreadSettings;
use super::state::host::HostLink;
use super::state::turn::Turn;
use super::state::{LiveState, SavedState, has_background_work};
use super::watch::Observation;
use super::{Conversation, Effects, HistoryRecord, Input, Policy, PostId, RuntimeCommand, Time, Ts, Write};

/// The most time that an agent gets anew after the bot was frozen or detached.
const MAX_RENEWED_TIMEOUT: Duration = Duration::from_mins(1);

/// All that the decisions about one input may look at or change.
pub(super) struct Transition<'a> {
    root: Ts,
    saved: &'a mut SavedState,
    live: &'a mut LiveState,
    policy: &'a Policy<'a>,
    now: Time,
    effects: Effects,
    /// Set once a run has had nothing to say, until the thread has been tidied for that.
    silence: Option<Silence>,
}

impl<'a> Transition<'a> {
    pub fn new(conversation: &'a mut Conversation, policy: &'a Policy<'a>, now: Time) -> Self {
        let Conversation { root, saved, live } = conversation;
        Self { root: *root, saved, live, policy, now, effects: Effects::default(), silence: None }
    }

    /// Applies the input, does whatever the new state calls for, and then brings Slack in line with it.
    pub fn run(mut self, input: Input) -> Effects {
        self.apply(input);
        self.advance();
        self.present();
        self.saved.host = self.live.to_save(self.saved);
        self.effects
    }

    fn apply(&mut self, input: Input) {
        match input {
            Input::Message(message) => self.on_message(message),
            Input::Edited(message) => self.on_edit(message),
            Input::Copy(message) => self.on_copy(message),
            Input::Deleted { message, at } => self.on_deletion(message, at),
            Input::Stop(stop) => self.on_stop(stop),
            Input::Click(click) => self.on_click(click),
            Input::Agent(generation, report) => self.on_agent_report(generation, report),
            Input::Numbered(generation, position, report) => self.on_numbered_report(generation, position, report),
            Input::Composed(prompt, omissions) => self.on_composed(prompt, omissions),
            Input::ComposeFailed(prompt, failure) => self.fail_prompt(&prompt, failure),
            Input::AccessLost(losses) => losses.into_iter().for_each(|loss| self.on_access_lost(loss)),
            Input::PromptWithheld(prompt) => {
                self.saved.queue.note_not_received(&prompt, &mut self.effects.records);
                self.withdraw_stopped();
            }
            Input::Rule(request) => self.on_rule_request(*request),
            Input::AlertSkipped(alert, skip) => self.on_alert_skipped(alert, skip),
            Input::Overlap => self.post(Notice::Overlap),
            Input::SchedulesChanged { list, filter } => self.show_schedules(list, &filter),
            Input::ZoneFound(call, zone) => self.on_zone_found(&call, zone.as_ref()),
            Input::Fetched(post, result) => self.on_fetched(post, result),
            Input::Read(call, result) => self.on_read(call, result),
            Input::Repo(job, outcome) => self.on_repo_outcome(job, *outcome),
            Input::Slot(update) => self.on_slot_update(update),
            Input::Restored(outage) => self.on_restored(outage),
            Input::Shutdown(kind) => self.on_shutdown(kind),
            Input::Tick => {}
        }
    }

    /// Applies an event of the running agent.
    fn on_event(&mut self, event: Event) {
        match event {
            Event::Stage(stage) => self.observe(Observation::Awaiting(AgentStage::Reported(stage))),
            Event::Session(id) => self.saved.session.id = Some(id),
            Event::Ready { fates } => self.on_ready(&fates),
            Event::RunStarted(run) => self.on_run_started(run),
            Event::RunEnded(run, end) => self.on_run_ended(&run, end),
            Event::Received(prompt) => self.on_prompt_received(&prompt),
            Event::Dropped(prompt) => self.on_prompt_dropped(&prompt),
            Event::Refused(prompt, cause) => self.fail_prompt(&prompt, TurnFailure::Error(cause)),
            Event::Progress => self.observe(Observation::Progress),
            Event::Step(step) => self.observe(Observation::Step(step)),
            Event::Checklist(items) => self.on_checklist(items),
            Event::StepFinished(step) => self.on_step_finished(step),
            Event::PlanProposed(plan) => self.live.proposed_plan = Some(plan),
            Event::ToolCalled(id, call) => self.on_tool_call(id, call),
            Event::Catalog(catalog) => self.on_catalog(&catalog),
            Event::Retrying(cause) => self.observe(Observation::Retrying(cause)),
            Event::Idle(end) => self.observe(Observation::Idle(end)),
            Event::Busy => {
                if self.saved.turn.as_ref().and_then(Turn::run).is_some() {
                    self.observe(Observation::Busy);
                }
            }
            Event::Usage(report) => self.on_usage(report),
            Event::InterimMessage(text) => self.on_interim_message(&text),
            Event::Passage(passage) => self.on_passage(passage),
            Event::PassagesFromHistory(passages) => self.on_passages_from_history(passages),
            Event::Picture(path) => self.on_picture(path),
            Event::AskedWithoutBlocking(questions) => self.offer_questions(questions),
            Event::Asked(ask) => self.on_ask(ask),
            Event::AskClosed(ask) => self.close_cards(|open| open.ask == ask, &CardOutcome::Dropped),
            Event::GoalAnswer(answer) => self.on_goal_answer(answer),
            Event::GoalChanged(goal) => self.on_goal_changed(goal),
            Event::GoalPause(outcome) => self.on_goal_pause(outcome),
            Event::Tasks(tasks) => self.on_tasks(tasks),
            Event::StopDone(id, report) => self.on_stop_done(id, report),
            Event::Screen(screen) => self.post(Notice::Screen(screen)),
            Event::ModelDeclined(cause) => {
                self.live.model_declined = true;
                self.post(Notice::Warning(cause));
            }
            Event::Warning(warning) => self.post(Notice::Warning(warning)),
        }
    }

    /// Does whatever the state and the time call for. Stops come first, so that nothing starts behind one.
    fn advance(&mut self) {
        self.expire_cards();
        self.watch_turn();
        self.start_one_offs();
        self.stop_turn_over_budget();
        self.carry_out_stops();
        self.fail_needless_calls();
        self.offer_late_requests();
        self.resolve_doubts_without_history();
        self.continue_after_restart();
        self.refuse_goals_while_planning();
        self.drop_impossible_repo_work();
        self.refuse_requests_over_budget();
        self.reconcile_turn();
        self.follow_renamed_agent();
        self.reconcile_process();
        self.hand_off();
        self.start_repo_jobs();
        self.dispatch();
        self.deny_objected_cards();
        // What was just sent has started a wait of its own.
        self.watch_turn();
        self.tidy_after_silence();
    }

    /// Brings Slack in line with the state.
    fn present(&mut self) {
        self.present_digest();
        self.present_cards();
        self.note_stalling();
        self.present_placeholder();
        self.present_tasks();
        self.present_waiting_reactions();
    }

    /// Whether `at` has come. If not, the thread is woken then.
    fn is_due(&mut self, at: Time) -> bool {
        self.wake_at(at);
        at <= self.now
    }

    /// Makes sure that the thread is woken no later than `at`, if that is still to come.
    fn wake_at(&mut self, at: Time) {
        if at > self.now && self.effects.wake.is_none_or(|wake| at < wake) {
            self.effects.wake = Some(at);
        }
    }

    /// Whether the agent has used up the `timeout` that began at `since`. If not, the thread is woken when it has.
    ///
    /// A bot that is frozen or detached hears nothing, so afterwards the agent gets its time again, up to a limit.
    fn agent_is_overdue(&mut self, since: Time, timeout: Duration) -> bool {
        let attached = self.live.link.as_ref().map(HostLink::listens_since).unwrap_or_default();
        let renewed = self.policy.clocks.thawed.max(attached) + timeout.min(MAX_RENEWED_TIMEOUT);
        self.is_due((since + timeout).max(renewed))
    }

    /// How long ago Slack gave out that timestamp.
    fn age(&self, ts: Ts) -> Duration {
        self.now.since(self.policy.clocks.offset.to_ours(ts))
    }

    fn settings(&self) -> ThreadSettings<'_> {
        ThreadSettings { saved: self.saved, policy: self.policy }
    }

    fn has_background_work(&self) -> bool {
        has_background_work(self.saved, self.live)
    }

    fn observe(&mut self, observation: Observation) {
        self.live.watch.observe(observation, self.now);
    }

    /// Makes a new post.
    fn post(&mut self, notice: Notice) {
        let post = self.saved.ids.allocate();
        self.show(post, notice);
    }

    /// Makes that post show the notice, whether or not the post exists yet.
    fn show(&mut self, post: PostId, notice: Notice) {
        self.write(Write::Show { post, notice });
    }

    fn write(&mut self, write: Write) {
        let stays = matches!(write, Write::Show { .. } | Write::Upload { .. });
        if stays && !matches!(write, Write::Show { notice: Notice::Placeholder(_), .. }) {
            self.saved.scheduled_root.note_reply();
        }
        self.effects.writes.push(write);
    }

    fn hint(&mut self, hint: Hint) {
        self.effects.hint = Some(hint);
    }

    fn record(&mut self, record: HistoryRecord) {
        self.effects.records.push(record);
    }

    fn command(&mut self, command: RuntimeCommand) {
        self.effects.commands.push(command);
    }
}
