//! Carries out the timetable: commits each change of a schedule, and then does the jobs that it calls for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::task::{JoinError, JoinSet};
use tokio::time::sleep;
use tracing::{error, info, warn};

use crate::clock::{now, until};
use crate::conversation::schedule::{
    MAX_LATENESS, Occurrence, OpenOutcome, Schedule, ScheduleAction, ScheduleJob, ScheduleSpec,
};
use crate::conversation::{Actor, Author, Body, ChannelId, Input, RuleName, RuleRequest, ThreadId, Ts, UserId};
use crate::runtime::access::{AccessControl, AccessStatus};
use crate::runtime::operator::metrics::Metrics;
use crate::runtime::settings::{BotMode, BotSettings, CurrentSettings};
use crate::runtime::shared::SharedTimetable;
use crate::runtime::threads::{Mail, Threads};
use crate::slack::PriorCalls;
use crate::slack::{ScheduleReply, Slack};
use crate::store::{self, Change, Store};

/// How many schedules can be posting at once. The others wait.
const MAX_WORKERS: usize = 32;
/// How soon something that could not be saved is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Runs the schedules. While none is due, it does nothing.
pub struct Scheduler {
    pub slack: Slack,
    pub store: Store,
    pub settings: CurrentSettings,
    pub access: AccessControl,
    pub threads: Threads,
    pub timetable: SharedTimetable,
    pub metrics: Arc<Metrics>,
    /// Held from reading a schedule until its change is in the timetable.
    pub changing: Mutex<()>,
}

impl Scheduler {
    /// Keeps the timetable up to date and has its jobs done, for as long as the bot runs.
    pub async fn run(self: Arc<Self>, mut mode: watch::Receiver<BotMode>) -> anyhow::Result<()> {
        let mut touched = BTreeSet::from_iter(self.timetable.lock().iter().map(name_of));
        let mut workers = Workers::new(self.timetable.lock().iter().flat_map(jobs_of).collect());
        let mut settings_in_force = None;
        loop {
            // What comes due during a drain runs late afterwards.
            let is_running = *mode.borrow_and_update() == BotMode::Running;
            let wake = match self.advance(&mut settings_in_force, &mut touched, is_running).await {
                Ok(()) => {
                    let timetable = self.timetable.lock();
                    let has_jobs = |name: &RuleName| timetable.get(name).is_some_and(|it| it.jobs().next().is_some());
                    workers.waiting.extend(std::mem::take(&mut touched).into_iter().filter(has_jobs));
                    if is_running { timetable.next_due() } else { None }
                }
                Err(error) => {
                    warn!("the schedules wait, since {error}");
                    Some(now() + RETRY_AFTER)
                }
            };
            if is_running {
                workers.start_waiting(&self);
            }
            tokio::select! {
                biased;
                Some(ended) = workers.next_ended() => {
                    touched.insert(ended?);
                }
                named = self.timetable.scheduler_woken() => touched.extend(named),
                Ok(()) = mode.changed() => {}
                () = until(wake) => {}
            }
        }
    }

    /// Brings the timetable up to the config, the outcomes of the `touched` schedules' runs, and the time.
    async fn advance(
        &self,
        settings_in_force: &mut Option<Arc<BotSettings>>,
        touched: &mut BTreeSet<RuleName>,
        may_begin: bool,
    ) -> store::Result<()> {
        let settings = self.settings.get();
        if settings_in_force.as_ref().is_none_or(|in_force| !Arc::ptr_eq(in_force, &settings)) {
            self.follow_config(&settings).await?;
            *settings_in_force = Some(settings);
        }
        if may_begin {
            touched.extend(self.timetable.lock().due(now()));
        }
        let follow_time = |schedule: &mut Schedule| {
            let is_working = self.follow_latest_run(schedule);
            may_begin.then(|| schedule.on_time(is_working, now()))
        };
        for passed_over in self.change(touched.iter(), follow_time).await?.into_iter().flatten() {
            self.metrics.count_occurrences("missed", passed_over.missed);
            self.metrics.count_occurrences("skipped", passed_over.has_skipped.into());
            if let Some(thread) = passed_over.overlapped {
                self.threads.send(&thread, Mail::Input(Input::Overlap));
            }
        }
        Ok(())
    }

    async fn follow_config(&self, settings: &BotSettings) -> store::Result<()> {
        let _guard = self.changing.lock().await;
        let (saved, deleted) = self.timetable.lock().changes_for(&settings.config.schedules, now());
        self.commit(saved, deleted).await
    }

    /// Gives a schedule the outcome of its run, if there is one, and says whether that run's thread still works for it.
    fn follow_latest_run(&self, schedule: &mut Schedule) -> bool {
        let Some(thread) = schedule.latest_thread() else { return false };
        let database = self.store.read();
        if let (Ok(state), Ok(stop)) =
            (database.message_state(&thread.channel, thread.root), database.first_stop(&thread))
        {
            schedule.on_request_state(state, stop, now());
        }
        matches!(database.thread(&thread), Ok(Some(stored)) if stored.saved.works_for_rule())
    }

    /// Carries out the press of a schedule's button in that channel, which the schedule may have left since.
    pub async fn press(
        &self,
        name: &RuleName,
        channel: &ChannelId,
        action: ScheduleAction,
        by: &UserId,
        at: Ts,
    ) -> store::Result<ScheduleReply> {
        let done = ScheduleReply::Done(action);
        let mut is_to_be_deleted = false;
        let act = |schedule: &mut Schedule| {
            match action {
                _ if schedule.spec().channel != *channel => return ScheduleReply::Gone,
                ScheduleAction::RunNow => {
                    let is_working = self.follow_latest_run(schedule);
                    if !schedule.run_now(at, is_working, now()) {
                        return ScheduleReply::StillRunning;
                    }
                }
                ScheduleAction::Pause => schedule.pause_for(by),
                ScheduleAction::Resume => schedule.resume_for(by, now()),
                ScheduleAction::Delete => is_to_be_deleted = !schedule.spec().is_configured,
            }
            done
        };
        let reply = self.change([name], act).await?.pop().unwrap_or(ScheduleReply::Gone);
        if is_to_be_deleted {
            let _guard = self.changing.lock().await;
            self.commit(Vec::new(), vec![name.clone()]).await?;
        }
        info!(schedule = %name, user = %by, ?action, "a schedule's button was pressed");
        self.timetable.wake_scheduler(Some(name));
        Ok(reply)
    }

    /// Does a schedule's jobs until it has none, and gives its name. See [`Workers`] for `in_doubt`.
    async fn work(self: Arc<Self>, name: RuleName, in_doubt: Arc<[(RuleName, ScheduleJob)]>) -> RuleName {
        loop {
            let schedule = self.timetable.lock().get(&name).cloned();
            let Some((job, schedule)) = schedule.and_then(|it| Some((it.jobs().next()?, it))) else { return name };
            let is_in_doubt = in_doubt.iter().any(|(owner, owed)| *owner == name && *owed == job);
            let prior_calls = if is_in_doubt { PriorCalls::Unknown } else { PriorCalls::None };
            match job {
                ScheduleJob::Announce(announcement) => {
                    warn!(schedule = %name, "{:?}", announcement.news);
                    if let Err(refusal) = self.slack.announce(schedule.spec(), &announcement, prior_calls).await {
                        error!(schedule = %name, "neither its channel nor its owner can be told of that: {refusal}");
                    }
                    self.save_outcome(&name, |schedule| schedule.on_announced(&announcement)).await;
                }
                ScheduleJob::Open(run) => {
                    let opening = self.open(schedule.spec(), &run, prior_calls).await;
                    let still_exists =
                        self.save_outcome(&name, |schedule| schedule.on_opening(opening.clone(), now())).await;
                    // A deleted schedule gets no job to start the thread that it has just opened.
                    if !still_exists && let OpenOutcome::Posted(root) = opening {
                        self.start(schedule.spec(), &ThreadId { channel: run.channel, root }).await;
                    }
                }
                ScheduleJob::Start(thread) => {
                    self.start(schedule.spec(), &thread).await;
                    self.save_outcome(&name, Schedule::on_started).await;
                }
            }
        }
    }

    /// Posts the first message of a run, if the schedule's owner still has access.
    async fn open(&self, spec: &ScheduleSpec, run: &Occurrence, prior_calls: PriorCalls) -> OpenOutcome {
        let rule = Actor::Rule(spec.rule.clone().into());
        loop {
            match self.access.wait_for_status(&run.channel, &rule).await {
                AccessStatus::Kept => return self.slack.open_run(spec, run, prior_calls).await,
                AccessStatus::Lost(_) => return OpenOutcome::OwnerLostAccess,
                AccessStatus::Unknown if now().since(run.due) >= MAX_LATENESS => return OpenOutcome::TooLate,
                AccessStatus::Unknown => {}
            }
        }
    }

    /// Gives the thread its request. One that has had it takes it for a repeat.
    async fn start(&self, spec: &ScheduleSpec, thread: &ThreadId) {
        let body = Body { text: spec.prompt.clone(), ..Body::default() };
        let request =
            RuleRequest { rule: spec.rule.clone(), ts: thread.root, author: Author::Agent, body, alert: None };
        while self.threads.submit_missed(thread, Input::Rule(Box::new(request.clone()))).await.is_err() {
            sleep(RETRY_AFTER).await;
        }
        self.metrics.count_occurrences("begun", 1);
    }

    /// Saves what a job has come to, however long that takes. Says whether the schedule still exists.
    async fn save_outcome(&self, name: &RuleName, change: impl Fn(&mut Schedule)) -> bool {
        loop {
            match self.change([name], &change).await {
                Ok(changed) => return !changed.is_empty(),
                Err(_) => sleep(RETRY_AFTER).await,
            }
        }
    }

    /// Changes those of the named schedules that exist, all or none of them.
    async fn change<'a, T>(
        &self,
        names: impl IntoIterator<Item = &'a RuleName>,
        mut change: impl FnMut(&mut Schedule) -> T,
    ) -> store::Result<Vec<T>> {
        let _guard = self.changing.lock().await;
        let (mut results, mut changed) = (Vec::new(), Vec::new());
        for name in names {
            let Some(before) = self.timetable.lock().get(name).cloned() else { continue };
            let mut after = before.clone();
            results.push(change(&mut after));
            if after != before {
                changed.push(after);
            }
        }
        self.commit(changed, Vec::new()).await?;
        Ok(results)
    }

    async fn commit(&self, saved: Vec<Schedule>, deleted: Vec<RuleName>) -> store::Result<()> {
        if saved.is_empty() && deleted.is_empty() {
            return Ok(());
        }
        self.store.commit(Change::Schedules { saved: saved.clone(), deleted: deleted.clone() }).await?;
        let mut timetable = self.timetable.lock();
        saved.into_iter().for_each(|schedule| timetable.put(schedule));
        deleted.iter().for_each(|name| timetable.remove(name));
        Ok(())
    }
}

/// The tokio tasks that do the schedules' jobs, at most one for each schedule.
struct Workers {
    /// The schedules that have jobs, and wait for a task.
    waiting: BTreeSet<RuleName>,
    /// The schedules that have a task.
    at_work: BTreeSet<RuleName>,
    tasks: JoinSet<RuleName>,
    /// The jobs that an earlier run of the bot has left, and may have done without saving that.
    in_doubt: Arc<[(RuleName, ScheduleJob)]>,
}

impl Workers {
    fn new(in_doubt: Arc<[(RuleName, ScheduleJob)]>) -> Self {
        Self { waiting: BTreeSet::new(), at_work: BTreeSet::new(), tasks: JoinSet::new(), in_doubt }
    }

    /// Starts a task for as many of the waiting schedules as there is room for.
    fn start_waiting(&mut self, scheduler: &Arc<Scheduler>) {
        let room = MAX_WORKERS - self.at_work.len();
        for name in Vec::from_iter(self.waiting.difference(&self.at_work).take(room).cloned()) {
            self.waiting.remove(&name);
            self.at_work.insert(name.clone());
            self.tasks.spawn(scheduler.clone().work(name, self.in_doubt.clone()));
        }
    }

    /// Waits for a task to end, if there is any, and gives its schedule. Cancel safe.
    async fn next_ended(&mut self) -> Option<Result<RuleName, JoinError>> {
        let ended = self.tasks.join_next().await?;
        Some(ended.inspect(|name| _ = self.at_work.remove(name)))
    }
}

fn name_of(schedule: &Schedule) -> RuleName {
    schedule.spec().rule.name.clone()
}

fn jobs_of(schedule: &Schedule) -> impl Iterator<Item = (RuleName, ScheduleJob)> + use<> {
    let name = name_of(schedule);
    schedule.jobs().map(move |job| (name.clone(), job))
}
