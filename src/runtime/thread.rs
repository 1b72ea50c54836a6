//! One live thread's task: take an input, commit what it did, then act.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::{AbortHandle, JoinError, JoinSet};
use tracing::{Instrument, error, info, info_span, warn};

use super::access::{self, AccessChecks};
use super::agent::AgentProcess;
use super::bot::{Bot, BotMode};
use super::catch_up::ThreadCatchUp;
use super::spooling::{self, Closings};
use super::threads::{Mail, Mailbox, Reception};
use super::uncommitted::{Savepoint, Uncommitted, news};
use super::{compose, sites};
use crate::clock::{now, until};
use crate::conversation::pool::SlotDemand;
use crate::conversation::{
    AgentReport, Gate, HistoryRecord, Input, Outage, PromptId, RuntimeCommand, SavedState, ThreadId, Time, Ts,
};
use crate::store::{Change, StoredThread};

/// How soon a commit that failed is tried again.
const RETRY_COMMIT: Duration = Duration::from_secs(1);
/// How long a change that nobody waits for is held, so that it can share the next commit.
const LINGER: Duration = Duration::from_millis(50);
/// How many of an agent's events share one commit at most.
const EVENT_BATCH: usize = 64;

/// Runs the thread until it has nothing to do. A panic fails its turn, and nothing else.
pub async fn live(bot: Arc<Bot>, id: ThreadId, mut mailbox: Mailbox) {
    let mut outage = Outage::Restart;
    while !bot.threads.retire(&id, &mailbox) {
        let stored = bot.store.read().thread(&id);
        match stored {
            Ok(stored) => loop_until_quiet(&bot, &id, stored, &mut mailbox, &mut outage).await,
            Err(error) => {
                error!(thread = %id, "the thread can't be loaded: {error}");
                // Whoever sent these is told by their being dropped.
                while mailbox.try_recv().is_ok() {}
            }
        }
    }
}

async fn loop_until_quiet(
    bot: &Arc<Bot>,
    id: &ThreadId,
    stored: Option<StoredThread>,
    mailbox: &mut Mailbox,
    outage: &mut Outage,
) {
    let work = ThreadTask::new(bot.clone(), id.clone(), stored).run(mailbox, *outage);
    let outcome = AssertUnwindSafe(work).catch_unwind().instrument(info_span!("thread", thread = %id)).await;
    let panicked_before = std::mem::replace(outage, if outcome.is_ok() { Outage::Restart } else { Outage::Panic });
    if outcome.is_err() {
        error!(thread = %id, "the thread's task panicked");
        // If even failing the turn panics, the thread waits for the next person to write.
        if panicked_before != Outage::Panic {
            bot.threads.notify(id, Input::Tick);
        }
    }
}

struct ThreadTask {
    bot: Arc<Bot>,
    state: Uncommitted,
    reader: ThreadCatchUp,
    access: AccessChecks,
    agent: Option<AgentProcess>,
    /// Prompts being composed and files being fetched.
    jobs: JoinSet<Input>,
    /// The chore that composes a prompt, so that it can be ended when nobody wants that prompt any more.
    composing: Option<(PromptId, AbortHandle)>,
    /// A fetch has opened the thread's site while no agent was there to close it.
    site_left_open: bool,
    closings: Closings,
    retry_at: Option<Time>,
    linger_until: Option<Time>,
    /// What the rest of the bot was last told.
    demand: SlotDemand,
    working: bool,
}

impl ThreadTask {
    fn new(bot: Arc<Bot>, id: ThreadId, stored: Option<StoredThread>) -> Self {
        let (saved, caught_up) = stored.map_or((SavedState::default(), None), |it| (it.saved, Some(it.caught_up)));
        let reader = ThreadCatchUp::new(&id, &saved, caught_up);
        let (state, jobs) = (Uncommitted::new(id, saved), JoinSet::new());
        let (demand, working) = (SlotDemand::Nothing, false);
        Self {
            bot,
            state,
            reader,
            access: AccessChecks::default(),
            agent: None,
            jobs,
            composing: None,
            site_left_open: false,
            closings: Closings::default(),
            retry_at: None,
            linger_until: None,
            demand,
            working,
        }
    }

    async fn run(mut self, mailbox: &mut Mailbox, outage: Outage) {
        if self.state.conversation.saved().is_unfinished() {
            self.apply(Input::Restored(outage));
            self.check_access();
            self.save().await;
        }
        while !(mailbox.is_empty() && self.is_quiet()) {
            self.reader.reconcile(&self.bot, self.state.conversation.saved());
            let deadlines = [self.state.wake, self.retry_at.or(self.linger_until), self.next_access_check()];
            let wake = deadlines.into_iter().flatten().min();
            tokio::select! {
                // People come first, so that a flooding agent can't hold up a Stop.
                biased;
                Some(mail) = mailbox.recv() => self.open(*mail).await,
                () = self.reader.finished(&self.bot) => self.caught_up().await,
                Some(done) = self.jobs.join_next() => self.job_ended(done),
                () = until(wake) => self.apply(Input::Tick),
                report = AgentProcess::next(self.agent.as_mut()) => self.hear_agent(report),
            }
            self.check_access();
            if self.commit_is_due() {
                self.save().await;
            } else {
                self.act_unsaved();
            }
            self.close_unused_site();
        }
        if self.site_left_open {
            Box::pin(sites::close(&self.bot, &self.state.thread, self.state.conversation.saved())).await;
        }
    }

    /// Closes the site that a fetch has opened. It is a chore, since a Stop must never wait for a container to end.
    fn close_unused_site(&mut self) {
        if !self.site_left_open || !self.is_quiet() || self.bot.mode() == BotMode::Closing {
            return;
        }
        self.site_left_open = false;
        let bot = self.bot.clone();
        let closings = self.closings.clone();
        let thread = self.state.thread.clone();
        let saved = self.state.conversation.saved().clone();
        self.start_job(async move {
            closings.count(sites::close(&bot, &thread, &saved)).await;
            Input::Tick
        });
    }

    fn next_access_check(&self) -> Option<Time> {
        if self.state.conversation.requesters().is_empty() { None } else { self.access.next_at() }
    }

    /// Stops the work of whoever has lost access. Unless Slack has to be asked, that happens at once.
    fn check_access(&mut self) {
        let people = self.state.conversation.requesters();
        if people.is_empty() || !self.access.take_due(self.bot.settings()) {
            return;
        }
        self.start_job(access::check(self.bot.clone(), self.state.thread.channel.clone(), people));
    }

    /// Applies the result of some work at once if it needs no waiting, and otherwise when it is done.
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

    fn job_ended(&mut self, outcome: Result<Input, JoinError>) {
        match outcome {
            Ok(input) => self.apply(input),
            Err(error) if error.is_cancelled() => {}
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }

    fn commit_is_due(&mut self) -> bool {
        let at = match self.retry_at {
            Some(at) => at,
            None if self.state.promises() || self.state.is_saved() => return true,
            None => *self.linger_until.get_or_insert(now() + LINGER),
        };
        at <= now()
    }

    fn is_quiet(&self) -> bool {
        let conversation = &self.state.conversation;
        match self.bot.mode() {
            BotMode::Closing => self.agent.is_none(),
            _ => conversation.is_dormant() && self.state.is_saved() && !self.reader.is_busy() && self.jobs.is_empty(),
        }
    }

    async fn open(&mut self, mail: Mail) {
        match mail {
            Mail::Input(input) => self.apply(input),
            Mail::Person { input, missed, reply } => _ = reply.send(self.receive(input, missed).await),
            Mail::Describe(reply) => _ = reply.send(self.state.conversation.overview()),
            Mail::CatchUp(priority, done) => self.reader.request(&self.bot, priority, done),
        }
    }

    async fn receive(&mut self, input: Input, missed: bool) -> Reception {
        let is_repeat = self.state.is_repeat(&input, &self.bot.store.read());
        let is_repeat = is_repeat.inspect_err(|error| error!("can't tell whether this is a repeat: {error}")).ok();
        let Some(input) = news(input, is_repeat == Some(true)) else { return Reception::Repeat };
        if let (Input::Message(message), false) = (&input, missed)
            && message.allowed
        {
            self.reader.note_message(&self.bot, message, self.state.conversation.saved());
        }
        let settings = self.bot.settings();
        let policy = settings.policy(&self.state.thread.channel, self.gate(), self.bot.clocks());
        let savepoint = self.state.apply_with_savepoint(input, &policy, now());
        if is_repeat.is_some() && self.commit().await {
            return Reception::Saved(savepoint.hint);
        }
        self.refuse(savepoint, missed)
    }

    fn refuse(&mut self, savepoint: Savepoint, missed: bool) -> Reception {
        let act = savepoint.on_failure;
        self.state.undo(savepoint, !missed);
        let settings = self.bot.settings();
        let agent = settings.agent(&self.state.thread.channel, self.state.conversation.saved());
        Reception::Unsaved(act, settings.harnesses.get(agent).map(|harness| harness.title().to_owned()))
    }

    fn gate(&self) -> Gate {
        match self.bot.mode() {
            BotMode::Running | BotMode::Draining if self.reader.is_behind(&self.bot) => Gate::CatchingUp,
            BotMode::Running => Gate::Open,
            BotMode::Draining | BotMode::Closing => Gate::Draining,
        }
    }

    fn apply(&mut self, input: Input) {
        let settings = self.bot.settings();
        let policy = settings.policy(&self.state.thread.channel, self.gate(), self.bot.clocks());
        self.state.apply(input, &policy, now());
    }

    fn hear_agent(&mut self, first: AgentReport) {
        let Some(agent) = &mut self.agent else { return };
        let generation = agent.generation;
        let reports: Vec<_> =
            std::iter::once(first).chain(std::iter::from_fn(|| agent.try_next()).take(EVENT_BATCH)).collect();
        for report in reports {
            if let AgentReport::Gone(..) = report {
                self.agent = None;
                // A fetch that the closing has ended opens the site again.
                self.site_left_open = self.state.conversation.saved().is_fetching();
            }
            self.apply(Input::Agent(generation, report));
        }
    }

    async fn caught_up(&mut self) {
        self.apply(Input::Tick);
        let change = Change::CaughtUp(self.state.thread.clone(), self.caught_up_to());
        if self.state.is_saved()
            && let Err(error) = self.bot.store.commit(change).await
        {
            warn!("the thread will be read again, since {error}");
        }
    }

    fn caught_up_to(&self) -> Ts {
        self.reader.caught_up(&self.bot)
    }

    async fn save(&mut self) {
        if !self.commit().await {
            self.act_unsaved();
        }
    }

    /// Says whether everything is saved, and if so acts on it.
    async fn commit(&mut self) -> bool {
        self.compose();
        let (thread, writes) = self.state.unsaved_writes();
        spooling::spool_long_answers(&self.bot, thread, writes).await;
        if let Some(change) = self.state.change(self.caught_up_to(), now()) {
            let began = tokio::time::Instant::now();
            let Ok(applied) = self.bot.store.commit(Change::Thread(Box::new(change))).await else {
                self.retry_at = Some(now() + RETRY_COMMIT);
                return false;
            };
            self.bot.metrics.committed(began.elapsed());
            self.bot.outbox.send(applied.outgoing);
        }
        (self.retry_at, self.linger_until) = (None, None);
        if let Some((_, job)) = self.composing.take_if(|(id, _)| !self.state.conversation.is_composing(id)) {
            job.abort();
        }
        let (records, commands) = self.state.commit();
        self.act(commands);
        for record in &records {
            self.bot.metrics.count(record);
            log(record);
        }
        true
    }

    /// A prompt that needs nothing fetched is ready at once, and shares the commit of its message.
    fn compose(&mut self) {
        while let Some(draft) = self.state.take_draft() {
            let place = self.agent.as_ref().and_then(|agent| agent.place.clone());
            let id = draft.id.clone();
            let composing = compose::prompt(self.bot.clone(), self.state.thread.clone(), place, draft);
            if let Some(job) = self.start_job(composing)
                && let Some((_, earlier)) = self.composing.replace((id, job))
            {
                earlier.abort();
            }
        }
    }

    fn act_unsaved(&mut self) {
        let commands = self.state.take_endings();
        self.act(commands);
    }

    fn act(&mut self, commands: Vec<RuntimeCommand>) {
        let (id, conversation) = (&self.state.thread, &self.state.conversation);
        for command in commands {
            match (command, &self.agent) {
                (RuntimeCommand::Start(start), _) => {
                    self.agent = Some(AgentProcess::start(&self.bot, id, start, self.closings.clone()))
                }
                (RuntimeCommand::Instruct(instruction), Some(agent)) => agent.instruct(instruction),
                (RuntimeCommand::End, Some(agent)) => agent.end(),
                (RuntimeCommand::Fetch(errand, wanted), agent) => {
                    self.site_left_open |= agent.is_none();
                    let fetching = spooling::fetch(&self.bot, id, conversation.saved(), &self.closings, errand, wanted);
                    self.jobs.spawn(fetching.map(move |found| Input::Fetched(errand, found)).in_current_span());
                }
                // The process is gone, and the core has heard or is about to.
                (RuntimeCommand::Instruct(_) | RuntimeCommand::End | RuntimeCommand::Compose(_), _) => {}
            }
        }
        self.publish(self.state.conversation.demand(), self.state.conversation.saved().is_working());
    }

    fn publish(&mut self, demand: SlotDemand, working: bool) {
        let threads = &self.bot.threads;
        if std::mem::replace(&mut self.demand, demand.clone()) != demand {
            threads.demand(&self.state.thread, demand, &self.bot.settings().config.limits);
        }
        if std::mem::replace(&mut self.working, working) != working {
            threads
                .counts
                .send_modify(|counts| counts.working = if working { counts.working + 1 } else { counts.working - 1 });
        }
    }
}

/// Also after a panic, which must not cost the bot a slot.
impl Drop for ThreadTask {
    fn drop(&mut self) {
        self.publish(SlotDemand::Nothing, false);
    }
}

fn log(record: &HistoryRecord) {
    match record {
        HistoryRecord::TurnBegan(turn, user) => info!(%turn, %user, "turn began"),
        HistoryRecord::TurnEnded(turn, outcome) => info!(%turn, ?outcome, "turn ended"),
        HistoryRecord::Receipt(stop, saved, target) => {
            let (turn, user) = (target.turn.map(|turn| turn.0), saved.by.as_ref().map(|user| user.as_str()));
            info!(%stop, turn, user, way = ?saved.way, withdrawn = target.withdrawn.len(), "Stop saved");
        }
        HistoryRecord::StopSettled(stop, receipt) => info!(%stop, confirmed = !receipt.unconfirmed, "Stop settled"),
        HistoryRecord::CardOpened(card, _) => info!(%card, "card opened"),
        HistoryRecord::CardClosed(card, _) => info!(%card, "card closed"),
        HistoryRecord::Message { .. } | HistoryRecord::MessageMoved(..) | HistoryRecord::MessageEdited(..) => {}
    }
}
