//! One live thread's task: take an input, commit what it did, then act.

mod advisor;
mod compose;
mod fetch;
mod jobs;
mod log;
mod long_answers;
mod uncommitted;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinError;
use tracing::{Instrument, error, info_span, warn};

pub use self::advisor::Advisor;
pub use self::compose::PromptComposer;
use self::jobs::Jobs;
use self::log::log_record;
use self::long_answers::spool_long_answers;
use self::uncommitted::{Savepoint, Uncommitted, new_part_of_repeat};
use super::access::{AccessCheckTimer, AccessControl};
use super::agent::{AgentHandle, AgentOwner};
use super::catch_up::{Gap, ThreadCatchUp, ThreadReader};
use super::operator::metrics::Metrics;
use super::operator::names::NameRecorder;
use super::place::{Closings, ThreadPlaces};
use super::repo::Transfers;
use super::rules::Triggers;
use super::settings::{BotMode, CurrentSettings};
use super::shared::{SharedAccounts, SharedTimetable};
use super::threads::{Arrival, Mail, Mailbox, Reception, ThreadLoad, Threads};
use crate::clock::{self, FreezeWatch, now, until};
use crate::conversation::pool::SlotDemand;
use crate::conversation::{
    AgentReport, Clocks, Gate, HistoryRecord, Input, Outage, Policy, RuntimeCommand, SavedState, ThreadId, Time,
};
use crate::slack::Slack;
use crate::slack::outbox::Outbox;
use crate::store::{self, Change, Store};

/// How soon a commit that failed is tried again.
const RETRY_COMMIT_AFTER: Duration = Duration::from_secs(1);
/// How long a change that nobody waits for is held, so that it can share the next commit.
const HOLD_COMMIT_FOR: Duration = Duration::from_millis(50);
/// How many of an agent's reports share one commit at most.
const REPORT_BATCH: usize = 64;

/// What every thread's task works with. Only this module reads it, and passes on to each part what that needs.
pub struct ThreadServices {
    pub slack: Slack,
    pub store: Store,
    pub outbox: Outbox,
    pub settings: CurrentSettings,
    pub mode: watch::Receiver<BotMode>,
    pub gap: watch::Receiver<Option<Gap>>,
    pub access: AccessControl,
    pub places: ThreadPlaces,
    pub composer: PromptComposer,
    pub advisor: Advisor,
    pub transfers: Transfers,
    pub metrics: Arc<Metrics>,
    pub accounts: SharedAccounts,
    pub timetable: SharedTimetable,
    pub names: NameRecorder,
    pub triggers: Triggers,
}

/// Runs the thread until it has nothing to do. A panic fails its turn, and nothing else.
pub async fn run(services: Arc<ThreadServices>, threads: Threads, id: ThreadId, mut mailbox: Mailbox) {
    // Why the thread was cut off, if it turns out to have unfinished work.
    let mut outage = Outage::Restart;
    // This outlasts a panic, after which the last agent's place may still be closing.
    let closings = Closings::default();
    while !threads.retire(&id, &mailbox) {
        let work = match ThreadTask::load(services.clone(), threads.clone(), id.clone(), closings.clone()) {
            Ok(task) => task.run(&mut mailbox, outage),
            Err(error) => {
                error!(thread = %id, "the thread can't be loaded: {error}");
                // Whoever sent these is told by their being dropped.
                while mailbox.try_recv().is_ok() {}
                continue;
            }
        };
        if AssertUnwindSafe(work).catch_unwind().instrument(info_span!("thread", thread = %id)).await.is_ok() {
            outage = Outage::Restart;
            continue;
        }
        error!(thread = %id, "the thread's task panicked");
        // If even failing the turn panics, the thread waits for the next person to write.
        if outage != Outage::Panic {
            threads.notify(&id, Input::Tick);
        }
        outage = Outage::Panic;
    }
}

/// One thread in memory.
struct ThreadTask {
    services: Arc<ThreadServices>,
    threads: Threads,
    state: Uncommitted,
    commit_timer: CommitTimer,
    catch_up: ThreadCatchUp,
    access_timer: AccessCheckTimer,
    agent: Option<AgentHandle>,
    /// The agent is from an earlier run. What it has reported waits until the thread has read the Stops that it missed.
    holds_reports: bool,
    jobs: Jobs,
    /// The thread's address in Slack.
    permalink: Option<Arc<str>>,
    /// A fetch or a job has opened the thread's place while no agent was there to close it.
    place_left_open: bool,
    closings: Closings,
    /// What the pool was last told that the thread needs.
    published_demand: SlotDemand,
    /// How the thread is counted among the bot's.
    published_load: ThreadLoad,
    /// Held while a turn or a Stop is under way, since only then can the core blame the agent for a freeze.
    freeze_watch: Option<Arc<FreezeWatch>>,
}

/// Why the next commit waits.
#[derive(Clone, Copy)]
enum CommitTimer {
    Unset,
    /// Nobody waits for what is uncommitted, so it is held until then.
    HoldUntil(Time),
    /// The last commit failed.
    RetryAt(Time),
}

impl CommitTimer {
    fn deadline(self) -> Option<Time> {
        match self {
            Self::Unset => None,
            Self::HoldUntil(at) | Self::RetryAt(at) => Some(at),
        }
    }
}

impl ThreadTask {
    /// Reads the thread from the store. It is boxed here, or the tokio task would keep room for a second copy.
    fn load(
        services: Arc<ThreadServices>,
        threads: Threads,
        id: ThreadId,
        closings: Closings,
    ) -> store::Result<Box<Self>> {
        let stored = services.store.read().thread(&id)?;
        let reader = ThreadReader {
            slack: services.slack.clone(),
            store: services.store.clone(),
            settings: services.settings.clone(),
            access: services.access.clone(),
            threads: threads.clone(),
            triggers: services.triggers.clone(),
            thread: id.clone(),
        };
        let catch_up = ThreadCatchUp::new(reader, services.gap.clone(), stored.as_ref());
        let saved = stored.map(|stored| stored.saved).unwrap_or_default();
        Ok(Box::new(Self {
            // The start has given a slot to each thread that has a host.
            published_demand: if saved.has_host() { SlotDemand::Busy } else { SlotDemand::Nothing },
            permalink: services.slack.permalink(&id, id.root).map(Arc::from),
            services,
            threads,
            state: Uncommitted::new(id, saved),
            commit_timer: CommitTimer::Unset,
            catch_up,
            access_timer: AccessCheckTimer::default(),
            agent: None,
            holds_reports: false,
            jobs: Jobs::default(),
            place_left_open: false,
            closings,
            published_load: ThreadLoad::default(),
            freeze_watch: None,
        }))
    }

    /// The task comes boxed, since an `async fn` keeps room for two copies of each argument.
    async fn run(mut self: Box<Self>, mailbox: &mut Mailbox, outage: Outage) {
        if self.saved().is_unfinished() {
            self.apply(Input::Restored(outage));
            if let BotMode::Closing(kind) = self.mode() {
                self.apply(Input::Shutdown(kind));
            }
            self.check_access();
            self.commit_or_end_work().await;
        }
        while !(mailbox.is_empty() && self.is_quiet()) {
            self.catch_up.reconcile(self.state.conversation.saved());
            let deadlines = [self.state.wake, self.commit_timer.deadline(), self.next_access_check()];
            let wake = deadlines.into_iter().flatten().min();
            self.holds_reports &= self.catch_up.is_behind() && !self.state.conversation.is_ending_run();
            tokio::select! {
                // People come first, so that a flooding agent can't hold up a Stop.
                biased;
                Some(mail) = mailbox.recv() => self.on_mail(*mail).await,
                () = self.catch_up.read_finished() => self.on_caught_up().await,
                Some(outcome) = self.jobs.next_ended() => self.on_job_ended(outcome),
                () = until(wake) => self.apply(Input::Tick),
                input = AgentHandle::next_input(self.agent.as_mut(), self.holds_reports) => self.on_agent_input(input),
            }
            self.check_access();
            if self.is_commit_due() {
                self.commit_or_end_work().await;
            } else {
                self.act_without_commit();
            }
            self.close_unused_place();
        }
        // Closing the place would end a host that has been left to the next run of the bot.
        if self.place_left_open && !self.saved().has_host() {
            Box::pin(self.services.places.close(&self.state.thread, self.state.conversation.saved())).await;
        }
    }

    /// The state as the next commit will save it.
    fn saved(&self) -> &SavedState {
        self.state.conversation.saved()
    }

    fn mode(&self) -> BotMode {
        *self.services.mode.borrow()
    }

    fn is_closing(&self) -> bool {
        matches!(self.mode(), BotMode::Closing(_))
    }

    /// Whether the thread may leave memory.
    fn is_quiet(&self) -> bool {
        if self.is_closing() {
            return self.agent.is_none();
        }
        self.state.conversation.is_dormant()
            && self.state.is_saved()
            && !self.catch_up.is_busy()
            && self.jobs.is_empty()
    }

    // Taking inputs.

    async fn on_mail(&mut self, mail: Mail) {
        match mail {
            Mail::Input(input) => self.apply(input),
            Mail::Submission { input, arrival, reply } => _ = reply.send(self.receive(input, arrival).await),
            Mail::Describe(reply) => _ = reply.send(self.state.conversation.overview()),
            Mail::CatchUp { priority, done } => self.catch_up.request(priority, done),
        }
    }

    /// Applies and commits what a person did, or takes it back if that fails.
    async fn receive(&mut self, mut input: Input, arrival: Arrival) -> Reception {
        let is_repeat = self.state.is_repeat(&input, &self.services.store.read());
        match &is_repeat {
            Ok(false) => {}
            Ok(true) => match new_part_of_repeat(input) {
                Some(new_part) => input = new_part,
                None => return Reception::Repeat,
            },
            Err(error) => error!("can't tell whether this is a repeat: {error}"),
        }
        if let Input::Message(message) = &input
            && message.allowed
            && arrival == Arrival::Live
        {
            self.catch_up.note_message(message, self.state.conversation.saved());
        }
        let savepoint = self.decide(|state, policy| state.apply_with_savepoint(input, policy, now()));
        // An input that may be a repeat is never committed. It is applied only to learn how to refuse it.
        if is_repeat.is_ok() && self.commit().await {
            return Reception::Saved(savepoint.hint);
        }
        self.take_back(savepoint, arrival)
    }

    fn take_back(&mut self, savepoint: Savepoint, arrival: Arrival) -> Reception {
        let on_failure = savepoint.on_failure;
        match arrival {
            Arrival::Live => self.state.refuse(savepoint),
            Arrival::Missed => self.state.roll_back(savepoint),
        }
        self.update_freeze_watch();
        let agent_title = self.services.settings.get().agent_title(&self.state.thread.channel, self.saved());
        Reception::Unsaved { on_failure, agent_title }
    }

    /// Applies the agent's report, and those that are waiting behind it.
    fn on_agent_input(&mut self, first: Input) {
        let Some(agent) = &mut self.agent else { return };
        let mut inputs = vec![first];
        if !self.holds_reports {
            inputs.extend(std::iter::from_fn(|| agent.waiting_input()).take(REPORT_BATCH));
        }
        for input in inputs {
            if let Input::Agent(_, AgentReport::Gone(..)) = input {
                self.agent = None;
                // A fetch that the closing has ended opens the place again.
                self.place_left_open = self.state.conversation.needs_place();
            }
            self.apply(input);
        }
    }

    async fn on_caught_up(&mut self) {
        self.apply(Input::Tick);
        // Otherwise the thread's next commit saves it.
        if self.state.is_saved() {
            let change = Change::CaughtUp(self.state.thread.clone(), self.catch_up.caught_up_to());
            if let Err(error) = self.services.store.commit(change).await {
                warn!("the thread will be read again, since {error}");
            }
        }
    }

    fn on_job_ended(&mut self, outcome: Result<Input, JoinError>) {
        match outcome {
            Ok(input) => self.apply(input),
            Err(error) if error.is_cancelled() => {}
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }

    /// Applies an input that is never taken back, so that what it has spent counts for all threads at once.
    fn apply(&mut self, input: Input) {
        let earlier_records = self.state.records().len();
        self.decide(|state, policy| state.apply(input, policy, now()));
        for record in &self.state.records()[earlier_records..] {
            self.services.accounts.lock().book(&self.state.thread.channel, record);
        }
    }

    /// Watches for freezes while the thread works. This follows each input at once, since the core starts timing the
    /// agent before the commit.
    fn update_freeze_watch(&mut self) {
        self.freeze_watch = self.saved().is_working().then(clock::watch_for_freezes);
    }

    /// Runs the core under the present policy.
    fn decide<T>(&mut self, run: impl FnOnce(&mut Uncommitted, &Policy) -> T) -> T {
        let gate = match self.mode() {
            BotMode::Running | BotMode::Draining | BotMode::ShuttingDown if self.catch_up.is_behind() => {
                Gate::CatchingUp
            }
            BotMode::Running => Gate::Open,
            BotMode::Draining => Gate::Draining,
            BotMode::ShuttingDown | BotMode::Closing(_) => Gate::ShuttingDown,
        };
        let clocks = Clocks { offset: self.services.slack.clock().offset(), thawed: clock::thawed() };
        let (settings, channel) = (self.services.settings.get(), self.state.thread.channel.clone());
        let outcome = {
            let (accounts, timetable) = (self.services.accounts.lock(), self.services.timetable.lock());
            let policy = settings.policy(&channel, &accounts, &timetable, gate, clocks);
            run(&mut self.state, &Policy { thread_link: self.permalink.clone(), ..policy })
        };
        self.update_freeze_watch();
        outcome
    }

    // Committing.

    /// Says whether to commit now. If the commit can wait, this sets its timer.
    fn is_commit_due(&mut self) -> bool {
        match self.commit_timer {
            CommitTimer::RetryAt(at) => at <= now(),
            // While the bot shuts down, no later commit may come.
            _ if self.state.is_awaited() || self.state.is_saved() || self.is_closing() => true,
            CommitTimer::HoldUntil(at) => at <= now(),
            CommitTimer::Unset => {
                self.commit_timer = CommitTimer::HoldUntil(now() + HOLD_COMMIT_FOR);
                false
            }
        }
    }

    /// Commits, and if that fails still carries out the commands that need no commit.
    async fn commit_or_end_work(&mut self) {
        if !self.commit().await {
            self.act_without_commit();
        }
    }

    /// Commits what is uncommitted, and then acts on it. Says whether the commit worked.
    async fn commit(&mut self) -> bool {
        self.start_composing();
        let ThreadServices { slack, store, outbox, metrics, .. } = &*self.services;
        spool_long_answers(store.spool(), slack, &self.state.thread, &mut self.state.writes).await;
        self.state.redact_steps(&slack.redactor());
        if let Some(change) = self.state.change(self.catch_up.caught_up_to(), now()) {
            let began = tokio::time::Instant::now();
            let Ok(applied) = store.commit(Change::Thread(change)).await else {
                self.commit_timer = CommitTimer::RetryAt(now() + RETRY_COMMIT_AFTER);
                return false;
            };
            metrics.observe_commit(began.elapsed());
            outbox.send(applied.outgoing);
        }
        self.commit_timer = CommitTimer::Unset;
        self.end_unwanted_jobs();
        let committed = self.state.mark_committed();
        let applied = self.state.conversation.applied_report();
        self.act(committed.commands);
        if let (Some(agent), Some((generation, report))) = (&mut self.agent, applied)
            && agent.generation == generation
        {
            agent.acknowledge(report);
        }
        for record in &committed.records {
            self.services.metrics.count(record);
            log_record(record);
            self.pass_on(record);
        }
        true
    }

    /// Tells the rest of the bot of a committed record that concerns it.
    fn pass_on(&self, record: &HistoryRecord) {
        let ThreadServices { timetable, names, .. } = &*self.services;
        let thread = &self.state.thread;
        match record {
            HistoryRecord::TurnBegan { requester, .. } => names.record(&thread.channel, requester.responsible()),
            HistoryRecord::ScheduleMade(schedule) => {
                timetable.lock().put((**schedule).clone());
                timetable.wake_scheduler(None);
            }
            HistoryRecord::MessageMoved { ts, state } if *ts == thread.root && !state.is_open() => {
                if let Some(rule) = self.saved().opening_rule() {
                    timetable.wake_scheduler(Some(&rule.name));
                }
            }
            _ => {}
        }
    }

    // Acting.

    /// Carries out the commands that need no commit, such as those that end work.
    fn act_without_commit(&mut self) {
        let commands = self.state.take_commands_that_need_no_commit();
        self.act(commands);
    }

    fn act(&mut self, commands: Vec<RuntimeCommand>) {
        for command in commands {
            let owner =
                AgentOwner { thread: &self.state.thread, places: &self.services.places, closings: &self.closings };
            match (command, &mut self.agent) {
                (RuntimeCommand::Start(start), _) => self.agent = Some(AgentHandle::start(&owner, &start)),
                (RuntimeCommand::Reattach(host), _) => {
                    self.agent = Some(AgentHandle::reattach(&owner, host));
                    self.holds_reports = true;
                }
                (RuntimeCommand::Instruct(number, instruction), Some(agent)) => agent.instruct(number, instruction),
                (RuntimeCommand::End, Some(agent)) => agent.end(),
                // The process is gone, and the core has heard or is about to.
                (RuntimeCommand::Instruct(..) | RuntimeCommand::End, None) => {}
                (RuntimeCommand::Detach, agent) => agent.take().into_iter().for_each(AgentHandle::detach),
                (RuntimeCommand::Fetch(post, request), _) => self.start_fetching(post, request),
                (RuntimeCommand::Read(read), _) => self.start_reading(read),
                (RuntimeCommand::Repo(id, job), _) => self.start_repo_job(id, *job),
                (RuntimeCommand::Advise(user, advice), _) => self.services.advisor.advise(owner.thread, user, advice),
                (RuntimeCommand::HandOff(user, session), _) => {
                    self.services.advisor.hand_off(owner.thread, self.saved(), user, session);
                }
                (RuntimeCommand::LookUpZone(call, person), _) => self.start_looking_up_zone(call, person),
                (RuntimeCommand::CheckBudgets, _) => self.threads.notify_all(&Input::Tick),
                // Composing has begun before the commit.
                (RuntimeCommand::Compose(_), _) => {}
            }
        }
        let load = ThreadLoad { is_working: self.saved().is_working(), delays_restart: self.saved().delays_restart() };
        self.publish(self.state.conversation.demand(), load);
    }

    /// Tells the rest of the bot what the thread needs and how it is to be counted, if that has changed.
    fn publish(&mut self, demand: SlotDemand, load: ThreadLoad) {
        if self.published_demand != demand {
            self.published_demand = demand.clone();
            self.threads.update_demand(&self.state.thread, demand, &self.services.settings.get().config.limits);
        }
        if self.published_load != load {
            self.threads.count_load(std::mem::replace(&mut self.published_load, load), load);
        }
    }
}

/// Gives up the thread's agent slot, also after a panic.
impl Drop for ThreadTask {
    fn drop(&mut self) {
        self.publish(SlotDemand::Nothing, ThreadLoad::default());
    }
}
