//! Starts and ends a thread's jobs: the slow work whose result comes back as an input.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::task::AbortHandle;
use tracing::Instrument;

use super::fetch::Fetch;
use super::{ComposeJob, ThreadServices, ThreadTask};
use crate::conversation::reading::AgentRead;
use crate::conversation::repo::RepoJob;
use crate::conversation::{FetchRequest, FetchedItem, Input, PostId, RepoJobId, Time, ToolCallId, UserId};
use crate::runtime::place::Place;
use crate::runtime::repo::RepoWorker;
use crate::slack::causes;

impl ThreadTask {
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
    pub(super) fn start_composing(&mut self) {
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

    pub(super) fn start_reading(&mut self, read: AgentRead) {
        let call = read.call.clone();
        let place = self.agent.as_ref().and_then(|agent| agent.place.clone());
        let reading = self.services.composer.clone().read(self.state.thread.clone(), place, read);
        self.reading.push((call, self.jobs.spawn(reading.in_current_span())));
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
        let composing = self.composing.take_if(|job| !conversation.is_composing(&job.prompt)).map(|it| it.job);
        let reading = self.reading.extract_if(.., |(call, _)| !conversation.is_reading(call)).map(|(_, job)| job);
        let of_repo = self.repo_jobs.extract_if(.., |(id, _)| !conversation.is_waiting_for(*id)).map(|(_, job)| job);
        reading.chain(composing).chain(of_repo).for_each(|job| job.abort());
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
        self.jobs.spawn(fetching.map(move |outcome| Input::Fetched(post, outcome)).in_current_span());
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
        self.repo_jobs.push((id, self.jobs.spawn(working.in_current_span())));
    }

    /// Where the thread's folder is. A reload may have moved its agent's place, while this process goes on in the old one.
    fn place(&self) -> Result<Arc<dyn Place>, String> {
        let place_of_agent = self.agent.as_ref().and_then(|agent| agent.place.clone());
        place_of_agent.map_or_else(|| self.services.places.of_thread(&self.state.thread, self.saved()), Ok)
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
        if self.state.conversation.requesters().is_empty() { None } else { self.access_schedule.next_at() }
    }

    /// Stops the work of whoever has lost access. Unless Slack has to be asked, that happens at once.
    pub(super) fn check_access(&mut self) {
        let people = self.state.conversation.requesters();
        if people.is_empty() || !self.access_schedule.take_due(self.services.settings.get()) {
            return;
        }
        let access = self.services.access.clone();
        let channel = self.state.thread.channel.clone();
        self.start_job(async move { Input::AccessLost(access.find_losses(&channel, &people).await) });
    }
}
