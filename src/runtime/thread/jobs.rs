//! Starts and ends a thread's jobs: the slow work whose result comes back as an input.

use std::pin::Pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::task::{AbortHandle, JoinError, JoinSet};
use tracing::Instrument;

use super::fetch::Fetch;
use super::{ThreadServices, ThreadTask};
use crate::conversation::reading::AgentRead;
use crate::conversation::repo::RepoJob;
use crate::conversation::{FetchRequest, FetchedItem, Input, PostId, PromptId, RepoJobId, Time, ToolCallId, UserId};
use crate::runtime::place::Place;
use crate::runtime::repo::RepoWorker;
use crate::slack::causes;

/// A thread's running jobs. Dropping it ends them.
#[derive(Default)]
pub struct Jobs {
    running: JoinSet<Input>,
    /// The jobs that are ended once the core no longer wants their result.
    abortable: Vec<(JobPurpose, AbortHandle)>,
}

/// What the core wants a job's result for.
enum JobPurpose {
    Prompt(PromptId),
    AgentRead(ToolCallId),
    Repo(RepoJobId),
}

impl Jobs {
    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// Waits for a job to end, if there is any. Cancel safe.
    pub async fn next_ended(&mut self) -> Option<Result<Input, JoinError>> {
        self.running.join_next().await
    }

    fn spawn(&mut self, work: impl Future<Output = Input> + Send + 'static) -> AbortHandle {
        self.running.spawn(work.in_current_span())
    }

    fn spawn_for(&mut self, purpose: JobPurpose, work: impl Future<Output = Input> + Send + 'static) {
        let job = self.spawn(work);
        self.abortable.push((purpose, job));
    }

    fn abort_if(&mut self, is_unwanted: impl Fn(&JobPurpose) -> bool) {
        for (_, job) in self.abortable.extract_if(.., |(purpose, _)| is_unwanted(purpose)) {
            job.abort();
        }
    }
}

impl ThreadTask {
    /// Applies the result of some work if it needs no waiting, and otherwise gives the work back.
    fn apply_if_ready<F: Future<Output = Input>>(&mut self, work: F) -> Option<Pin<Box<F>>> {
        let mut work = Box::pin(work);
        let Some(result) = (&mut work).now_or_never() else { return Some(work) };
        self.apply(result);
        None
    }

    /// Applies the result of some work at once if it needs no waiting, and otherwise makes it a job.
    fn start_job(&mut self, work: impl Future<Output = Input> + Send + 'static) {
        if let Some(unfinished) = self.apply_if_ready(work) {
            self.jobs.spawn(unfinished);
        }
    }

    /// Begins each prompt that the core has asked for. One that needs nothing from Slack is ready at once, and shares
    /// the commit of its message.
    pub(super) fn start_composing(&mut self) {
        while let Some(draft) = self.state.take_draft() {
            let purpose = JobPurpose::Prompt(draft.id.clone());
            let composing =
                self.services.composer.clone().compose(self.state.thread.clone(), self.agent_place(), draft);
            if let Some(unfinished) = self.apply_if_ready(composing) {
                self.jobs.abort_if(|earlier| matches!(earlier, JobPurpose::Prompt(_)));
                self.jobs.spawn_for(purpose, unfinished);
            }
        }
    }

    pub(super) fn start_reading(&mut self, read: AgentRead) {
        let purpose = JobPurpose::AgentRead(read.call.clone());
        let reading = self.services.composer.clone().read(self.state.thread.clone(), self.agent_place(), read);
        self.jobs.spawn_for(purpose, reading);
    }

    pub(super) fn start_looking_up_zone(&mut self, call: ToolCallId, person: Option<UserId>) {
        let slack = self.services.slack.clone();
        self.jobs.spawn(async move {
            let zone = if let Some(person) = person { slack.zone(&person).await } else { None };
            Input::ZoneFound(call, zone)
        });
    }

    /// Ends the jobs whose results nobody waits for any more.
    pub(super) fn end_unwanted_jobs(&mut self) {
        let conversation = &self.state.conversation;
        self.jobs.abort_if(|purpose| match purpose {
            JobPurpose::Prompt(prompt) => !conversation.is_composing(prompt),
            JobPurpose::AgentRead(call) => !conversation.is_reading(call),
            JobPurpose::Repo(job) => !conversation.is_waiting_for(*job),
        });
    }

    pub(super) fn start_fetching(&mut self, post: PostId, request: FetchRequest) {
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
        self.jobs.spawn(fetching.map(move |outcome| Input::Fetched(post, outcome)));
    }

    pub(super) fn start_repo_job(&mut self, id: RepoJobId, job: RepoJob) {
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
        self.jobs.spawn_for(JobPurpose::Repo(id), working);
    }

    /// Where the thread's folder is. A reload may have moved its agent's place, while this process goes on in the old one.
    fn place(&self) -> Result<Arc<dyn Place>, String> {
        self.agent_place().map_or_else(|| self.services.places.of_thread(&self.state.thread, self.saved()), Ok)
    }

    /// Where the thread's agent process runs, if it has one.
    fn agent_place(&self) -> Option<Arc<dyn Place>> {
        self.agent.as_ref()?.place.clone()
    }

    /// Closes the place that a fetch has opened. This is a job, since a Stop must never wait for a container to end.
    pub(super) fn close_unused_place(&mut self) {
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

    pub(super) fn next_access_check(&self) -> Option<Time> {
        if self.state.conversation.requesters().is_empty() { None } else { self.access_timer.next_at() }
    }

    /// Stops the work of whoever has lost access. Unless Slack has to be asked, that happens at once.
    pub(super) fn check_access(&mut self) {
        let people = self.state.conversation.requesters();
        if people.is_empty() || !self.access_timer.take_due(self.services.settings.get()) {
            return;
        }
        let access = self.services.access.clone();
        let channel = self.state.thread.channel.clone();
        self.start_job(async move { Input::AccessLost(access.find_losses(&channel, &people).await) });
    }
}
