//! One live thread's task: take an input, commit what it did, then act.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinError, JoinSet};
use tracing::{Instrument, error, info, info_span, warn};

use super::access::{AccessControl, AccessSchedule};
use super::advisor::Advisor;
use super::agent::{AgentHandle, AgentOwner};
use super::catch_up::{Gap, ThreadCatchUp, ThreadReader};
use super::closings::Closings;
use super::compose::PromptComposer;
use super::fetch::Fetch;
use super::long_answers::spool_long_answers;
use super::metrics::Metrics;
use super::place::Place;
use super::repo::{RepoWorker, Transfers};
use super::settings::{BotMode, BotSettings, CurrentSettings};
use super::thread_places::ThreadPlaces;
use super::threads::{Arrival, Mail, Mailbox, Reception, ThreadLoad, Threads};
use super::uncommitted::{Savepoint, Uncommitted, new_part_of_repeat};
use crate::clock::{self, FreezeWatch, now, until};
use crate::conversation::pool::SlotDemand;
use crate::conversation::reading::AgentRead;
use crate::conversation::repo::RepoJob;
use crate::conversation::{
    AgentReport, Clocks, FetchRequest, FetchedItem, Gate, HistoryRecord, Input, Outage, Policy, PostId, PromptId,
    RepoJobId, RuntimeCommand, SavedState, ThreadId, Time, ToolCallId,
};
use crate::slack::outbox::Outbox;
use crate::slack::{Slack, causes};
use crate::store::{Change, Store, StoredThread};

/// How soon a commit that failed is tried again.
const RETRY_COMMIT_AFTER: Duration = Duration::from_secs(1);
/// How long a change that nobody waits for is held, so that it can share the next commit.
const HOLD_COMMIT_FOR: Duration = Duration::from_millis(50);
/// How many of an agent's reports share one commit at most.
const REPORT_BATCH: usize = 64;

/// What every thread's task works with. Only this file reads it, and passes on to each part what that needs.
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
}

/// Runs the thread until it has nothing to do. A panic fails its turn, and nothing else.
pub async fn run(services: Arc<ThreadServices>, threads: Threads, id: ThreadId, mut mailbox: Mailbox) {
    // Why the thread was cut off, if it turns out to have unfinished work.
    let mut outage = Outage::Restart;
    // This outlasts a panic, after which the last agent's place may still be closing.
    let closings = Closings::default();
    while !threads.retire(&id, &mailbox) {
        let stored = services.store.read().thread(&id);
        let work = match stored {
            Ok(stored) => {
                let task = ThreadTask::new(services.clone(), threads.clone(), id.clone(), closings.clone(), stored);
                Box::new(task).run(&mut mailbox, outage)
            }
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
    access_schedule: AccessSchedule,
    agent: Option<AgentHandle>,
    /// The agent is from an earlier run. What it has reported waits until the thread has read the Stops that it missed.
    holds_reports: bool,
    /// Work whose result is an input: composing, reading, fetching, checking access and closing the place.
    jobs: JoinSet<Input>,
    composing: Option<ComposeJob>,
    /// The jobs that read Slack for the agent.
    reading: Vec<(ToolCallId, AbortHandle)>,
    /// The jobs for the thread's repository.
    repo_jobs: Vec<(RepoJobId, AbortHandle)>,
    /// The thread's address in Slack.
    link: Option<Arc<str>>,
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

/// The job that composes a prompt, so that it can be ended when nobody wants that prompt any more.
struct ComposeJob {
    prompt: PromptId,
    job: AbortHandle,
}

impl ThreadTask {
    fn new(
        services: Arc<ThreadServices>,
        threads: Threads,
        id: ThreadId,
        closings: Closings,
        stored: Option<StoredThread>,
    ) -> Self {
        let reader = ThreadReader {
            slack: services.slack.clone(),
            store: services.store.clone(),
            settings: services.settings.clone(),
            access: services.access.clone(),
            threads: threads.clone(),
            thread: id.clone(),
        };
        let catch_up = ThreadCatchUp::new(reader, services.gap.clone(), stored.as_ref());
        let saved = stored.map(|stored| stored.saved).unwrap_or_default();
        Self {
            // The start has given a slot to each thread that has a host.
            published_demand: if saved.has_host() { SlotDemand::Busy } else { SlotDemand::Nothing },
            link: services.slack.permalink(&id, id.root).map(Arc::from),
            services,
            threads,
            state: Uncommitted::new(id, saved),
            commit_timer: CommitTimer::Unset,
            catch_up,
            access_schedule: AccessSchedule::default(),
            agent: None,
            holds_reports: false,
            jobs: JoinSet::new(),
            composing: None,
            reading: Vec::new(),
            repo_jobs: Vec::new(),
            place_left_open: false,
            closings,
            published_load: ThreadLoad::default(),
            freeze_watch: None,
        }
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
                Some(outcome) = self.jobs.join_next() => self.on_job_ended(outcome),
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
            Mail::Person { input, arrival, reply } => _ = reply.send(self.receive(input, arrival).await),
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
        let settings = self.services.settings.get();
        let savepoint = self.state.apply_with_savepoint(input, &self.policy(&settings), now());
        self.update_freeze_watch();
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

    fn apply(&mut self, input: Input) {
        let settings = self.services.settings.get();
        self.state.apply(input, &self.policy(&settings), now());
        self.update_freeze_watch();
    }

    /// Follows each change of the state at once, since the core starts timing the agent before the commit.
    fn update_freeze_watch(&mut self) {
        self.freeze_watch = self.saved().is_working().then(clock::watch_for_freezes);
    }

    fn policy<'a>(&self, settings: &'a BotSettings) -> Policy<'a> {
        let gate = match self.mode() {
            BotMode::Running | BotMode::Draining | BotMode::ShuttingDown if self.catch_up.is_behind() => {
                Gate::CatchingUp
            }
            BotMode::Running => Gate::Open,
            BotMode::Draining => Gate::Draining,
            BotMode::ShuttingDown | BotMode::Closing(_) => Gate::ShuttingDown,
        };
        let clocks = Clocks { offset: self.services.slack.clock().offset(), thawed: clock::thawed() };
        Policy { thread_link: self.link.clone(), ..settings.policy(&self.state.thread.channel, gate, clocks) }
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
            let Ok(applied) = store.commit(Change::Thread(Box::new(change))).await else {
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
            log(record);
        }
        true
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

    // Jobs.

    /// Applies the result of some work at once if it needs no waiting, and otherwise makes it a job.
    fn start_job(&mut self, work: impl Future<Output = Input> + Send + 'static) -> Option<AbortHandle> {
        let mut work = Box::pin(work);
        match (&mut work).now_or_never() {
            Some(result) => {
                self.apply(result);
                None
            }
            None => Some(self.jobs.spawn(work.in_current_span())),
        }
    }

    /// Begins each prompt that the core has asked for. One that needs nothing from Slack is ready at once, and shares
    /// the commit of its message.
    fn start_composing(&mut self) {
        while let Some(draft) = self.state.take_draft() {
            let prompt = draft.id.clone();
            let place = self.agent.as_ref().and_then(|agent| agent.place.clone());
            let composing = self.services.composer.clone().compose(self.state.thread.clone(), place, draft);
            if let Some(job) = self.start_job(composing)
                && let Some(earlier) = self.composing.replace(ComposeJob { prompt, job })
            {
                earlier.job.abort();
            }
        }
    }

    fn start_reading(&mut self, read: AgentRead) {
        let call = read.call.clone();
        let place = self.agent.as_ref().and_then(|agent| agent.place.clone());
        let reading = self.services.composer.clone().read(self.state.thread.clone(), place, read);
        self.reading.push((call, self.jobs.spawn(reading.in_current_span())));
    }

    /// Ends the jobs whose results nobody waits for any more.
    fn end_unwanted_jobs(&mut self) {
        let conversation = &self.state.conversation;
        let composing = self.composing.take_if(|job| !conversation.is_composing(&job.prompt)).map(|it| it.job);
        let reading = self.reading.extract_if(.., |(call, _)| !conversation.is_reading(call)).map(|(_, job)| job);
        let of_repo = self.repo_jobs.extract_if(.., |(id, _)| !conversation.is_waiting_for(*id)).map(|(_, job)| job);
        reading.chain(composing).chain(of_repo).for_each(|job| job.abort());
    }

    fn start_fetching(&mut self, post: PostId, request: FetchRequest) {
        if let FetchRequest::Log(turn) = request {
            let log = self.services.store.read().steps(&self.state.thread, turn);
            let fetched = log.map(FetchedItem::Log).map_err(|error| causes::fetch_not_stored(&request, error));
            self.jobs.spawn(std::future::ready(Input::Fetched(post, fetched)));
            return;
        }
        self.place_left_open |= self.agent.is_none();
        let ThreadServices { slack, store, settings, places, .. } = &*self.services;
        let fetch = Fetch {
            spool: store.spool().clone(),
            slack: slack.clone(),
            thread: self.state.thread.clone(),
            post,
            request,
            limit: settings.get().config.limits.file_bytes,
        };
        let place = self.place();
        let places = places.clone();
        let closings = self.closings.clone();
        let fetching = async move {
            places.clean_up_finished(&fetch.thread).await;
            fetch.run(&*place?, &closings).await
        };
        self.jobs.spawn(fetching.map(move |outcome| Input::Fetched(post, outcome)).in_current_span());
    }

    fn start_repo_job(&mut self, id: RepoJobId, job: RepoJob) {
        // A Stop can be in the same commit as the job that it ends.
        if !self.state.conversation.is_waiting_for(id) {
            return;
        }
        self.place_left_open |= job.needs_place() && self.agent.is_none();
        let ThreadServices { slack, store, settings, places, transfers, .. } = &*self.services;
        let worker = RepoWorker {
            thread: self.state.thread.clone(),
            place: self.place(),
            places: places.clone(),
            closings: self.closings.clone(),
            slack: slack.clone(),
            spool: store.spool().clone(),
            settings: settings.get(),
            transfers: transfers.clone(),
        };
        let working = worker.run(job).map(move |outcome| Input::Repo(id, Box::new(outcome)));
        self.repo_jobs.push((id, self.jobs.spawn(working.in_current_span())));
    }

    /// Where the thread's folder is. A reload may have moved its agent's place, while this process goes on in the old one.
    fn place(&self) -> Result<Arc<dyn Place>, String> {
        let place_of_agent = self.agent.as_ref().and_then(|agent| agent.place.clone());
        place_of_agent.map_or_else(|| self.services.places.of_thread(&self.state.thread, self.saved()), Ok)
    }

    /// Closes the place that a fetch has opened. This is a job, since a Stop must never wait for a container to end.
    fn close_unused_place(&mut self) {
        let is_unused = self.state.conversation.is_place_unused() && self.state.is_saved() && !self.catch_up.is_busy();
        if !self.place_left_open || !is_unused || self.is_closing() {
            return;
        }
        self.place_left_open = false;
        let places = self.services.places.clone();
        let closings = self.closings.clone();
        let thread = self.state.thread.clone();
        let saved = self.saved().clone();
        self.start_job(async move {
            closings.count(places.close(&thread, &saved)).await;
            Input::Tick
        });
    }

    fn next_access_check(&self) -> Option<Time> {
        if self.state.conversation.requesters().is_empty() { None } else { self.access_schedule.next_at() }
    }

    /// Stops the work of whoever has lost access. Unless Slack has to be asked, that happens at once.
    fn check_access(&mut self) {
        let people = self.state.conversation.requesters();
        if people.is_empty() || !self.access_schedule.take_due(self.services.settings.get()) {
            return;
        }
        let access = self.services.access.clone();
        let channel = self.state.thread.channel.clone();
        self.start_job(async move { Input::AccessLost(access.find_losses(&channel, &people).await) });
    }
}

/// Gives up the thread's agent slot, also after a panic.
impl Drop for ThreadTask {
    fn drop(&mut self) {
        self.publish(SlotDemand::Nothing, ThreadLoad::default());
    }
}

fn log(record: &HistoryRecord) {
    match record {
        HistoryRecord::TurnBegan { turn, requester: user } => info!(%turn, %user, "turn began"),
        HistoryRecord::TurnEnded { turn, outcome } => info!(%turn, ?outcome, "turn ended"),
        HistoryRecord::StopSaved { id: stop, stop: saved, coverage: target } => {
            let turn = target.turn.map(|turn| turn.0);
            let user = saved.by.name_unless_system();
            info!(%stop, turn, user, way = ?saved.source, withdrawn = target.withdrawn.len(), "Stop saved");
        }
        HistoryRecord::StopSettled { id: stop, receipt } => {
            info!(%stop, confirmed = !receipt.unconfirmed, "Stop settled")
        }
        HistoryRecord::StopRefused(stop) => info!(user = %stop.by, way = ?stop.source, "Stop refused"),
        HistoryRecord::CardOpened { post: card, .. } => info!(%card, "card opened"),
        HistoryRecord::CardClosed { post: card, .. } => info!(%card, "card closed"),
        HistoryRecord::Message { .. }
        | HistoryRecord::MessageMoved { .. }
        | HistoryRecord::MessageEdited { .. }
        | HistoryRecord::StepFinished { .. } => {}
    }
}
