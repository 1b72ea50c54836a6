//! Runs a harness with no bot around it, and holds it to the order of events that the core relies on.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use turnwatch::conversation::agent::{
    Abilities, AgentExit, Ask, Event, Image, Instruction, Prompt, PromptFate, PromptMode, RunEnd, SessionSettings,
    StopOrder, StopReport, StopScope, Task,
};
use turnwatch::conversation::{PromptId, RunId, SessionId, StopId};
use turnwatch::harness::{self, Harness, Launch, Link};
use turnwatch::process::Site;

use super::agents::{RealAgent, RealAgentSetup, newer_node_modules, node_modules};
use super::model::{ScriptedModel, WAIT_TIMEOUT};
use super::processes;
use super::sites::local_site;

/// A real agent with its scripted model and its scratch folders.
pub struct AgentFixture {
    pub model: ScriptedModel,
    pub setup: RealAgentSetup,
    pub workdir: PathBuf,
    root: TempDir,
}

impl AgentFixture {
    pub fn new(real_agent: RealAgent) -> Self {
        let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let workdir = root.path().canonicalize().unwrap().join("work");
        fs::create_dir(&workdir).unwrap();
        // Agents look upwards for a repository and its settings, and must not find this project's.
        let git = std::process::Command::new("git").args(["init", "--quiet"]).current_dir(&workdir).status();
        assert!(git.unwrap().success());
        let model = ScriptedModel::start();
        let setup = RealAgentSetup::new(real_agent, &workdir.with_file_name("home"), &workdir, model.url());
        Self { model, setup, workdir, root }
    }

    pub fn harness(&self) -> Arc<dyn Harness> {
        harness::for_agent(&self.setup.agent)
    }

    pub async fn site(&self) -> Site {
        let site = local_site(self.root.path(), "thread", Some(&self.workdir), self.setup.environment());
        site.open().await.unwrap();
        site
    }

    /// Starts an agent process, with a launch that `adjust` may change first.
    pub async fn launch(&self, adjust: impl FnOnce(&mut Launch)) -> HarnessDriver {
        let mut launch = Launch {
            site: self.site().await,
            session: None,
            prompts_in_doubt: Vec::new(),
            model: None,
            settings: SessionSettings::default(),
            own_clone: false,
        };
        adjust(&mut launch);
        HarnessDriver::new(&*self.harness(), launch)
    }

    /// Starts a new session and waits until it is ready.
    pub async fn start(&self) -> HarnessDriver {
        self.resume(None).await
    }

    pub async fn resume(&self, session: impl Into<Option<SessionId>>) -> HarnessDriver {
        let mut driver = self.launch(|launch| launch.session = session.into()).await;
        driver.ready().await;
        driver
    }

    /// Signals the agent's own processes, and neither its supervisor nor its commands.
    pub fn signal_agent(&self, signal: Signal) {
        let installed = [node_modules(), newer_node_modules()].map(|folder| folder.canonicalize().unwrap_or(folder));
        let mut own = processes::working_in(&self.workdir);
        own.retain(|process| {
            installed.iter().any(|folder| process.program.starts_with(folder)) || process.program.ends_with("node")
        });
        // A launcher goes first, so that it never sees its child's end.
        own.sort_by_key(|process| !process.program.ends_with("node"));
        assert!(!own.is_empty(), "the agent is not running");
        own.iter().for_each(|process| process.signal(signal));
    }

    /// Checks that no process outlives the drivers, which must have been dropped.
    pub async fn finish(self) {
        processes::until(&self.workdir, "the end of every process", <[_]>::is_empty).await;
    }
}

/// One agent process. Each wait goes on from the event that the last one stopped at. Dropping it ends the process.
pub struct HarnessDriver {
    pub abilities: Abilities,
    /// Every event so far. A run that ended by settling has an [`Event::RunEnded`] added, as if the harness had said so.
    pub seen: Vec<Event>,
    instructions: Option<mpsc::UnboundedSender<Instruction>>,
    events: mpsc::Receiver<Event>,
    process: AbortOnDropHandle<AgentExit>,
    open_run: Option<RunId>,
    /// When the open run counts as over, and how.
    settling: Option<(Instant, RunEnd)>,
    settled: HashSet<RunId>,
    unaccounted: HashSet<PromptId>,
    stops: u32,
}

impl HarnessDriver {
    /// The tokens that the events from this index on have reported.
    pub fn tokens_since(&self, start: usize) -> u64 {
        self.seen[start..].iter().map(|event| if let Event::Usage(it) = event { it.tokens.total() } else { 0 }).sum()
    }

    pub fn new(harness: &dyn Harness, launch: Launch) -> Self {
        let (instructions, inbox) = mpsc::unbounded_channel();
        let (outbox, events) = mpsc::channel(4096);
        let process = tokio::spawn(harness.run(launch, Link { instructions: inbox, events: outbox }));
        Self {
            abilities: harness.abilities(),
            seen: Vec::new(),
            instructions: Some(instructions),
            events,
            process: AbortOnDropHandle::new(process),
            open_run: None,
            settling: None,
            settled: HashSet::new(),
            unaccounted: HashSet::new(),
            stops: 0,
        }
    }

    pub fn send(&self, instruction: Instruction) {
        let sent = self.instructions.as_ref().unwrap().send(instruction);
        sent.unwrap_or_else(|_| panic!("the harness has ended, after {:#?}", self.seen));
    }

    pub fn prompt(&mut self, text: impl Into<String>) -> PromptId {
        self.prompt_with(text, Vec::new())
    }

    pub fn prompt_with(&mut self, text: impl Into<String>, images: Vec<Image>) -> PromptId {
        self.send_prompt(text.into(), images, PromptMode::default())
    }

    pub fn prompt_in(&mut self, mode: PromptMode, text: impl Into<String>) -> PromptId {
        self.send_prompt(text.into(), Vec::new(), mode)
    }

    fn send_prompt(&mut self, text: String, images: Vec<Image>, mode: PromptMode) -> PromptId {
        let id = PromptId::from(uuid::Uuid::new_v4().to_string());
        self.unaccounted.insert(id.clone());
        self.send(Instruction::Prompt(Prompt { id: id.clone(), text, images, mode }));
        id
    }

    /// Sends a prompt, and waits for the end of the run that receives it.
    pub async fn turn(&mut self, text: impl Into<String>) -> RunEnd {
        let prompt = self.prompt(text);
        self.received(&prompt).await;
        self.run_end().await
    }

    /// Orders a Stop and waits until it has been carried out.
    pub async fn stop(&mut self, scope: StopScope) -> StopReport {
        self.stops += 1;
        let id = StopId(self.stops);
        let ends_run = matches!(scope, StopScope::Run { .. });
        self.send(Instruction::Stop(StopOrder { id, scope }));
        let done = |event: &Event| match event {
            Event::StopDone(stop, report) if *stop == id => Some(*report),
            _ => None,
        };
        let report = self.until("the Stop's report", done).await;
        if ends_run {
            self.require(self.open_run.is_none(), "a Stop is done only after the run's end");
            self.require(self.unaccounted.is_empty(), "a Stop is done only once every prompt is accounted for");
        }
        report
    }

    pub async fn stop_everything(&mut self) -> StopReport {
        self.stop(StopScope::Run { spare: Vec::new() }).await
    }

    pub async fn ready(&mut self) -> Vec<(PromptId, PromptFate)> {
        self.until("readiness", |event| if let Event::Ready { fates } = event { Some(fates.clone()) } else { None })
            .await
    }

    pub async fn received(&mut self, prompt: &PromptId) {
        self.until("the prompt's receipt", |event| (*event == Event::Received(prompt.clone())).then_some(())).await;
    }

    pub async fn run_end(&mut self) -> RunEnd {
        self.until("the run's end", |event| if let Event::RunEnded(_, end) = event { Some(end.clone()) } else { None })
            .await
    }

    pub async fn asked(&mut self) -> Ask {
        let asked = |event: &Event| match event {
            Event::Asked(ask) => Some(Ok(ask.clone())),
            Event::RunEnded(_, end) => Some(Err(end.clone())),
            _ => None,
        };
        self.until("a request", asked).await.expect("the run ended with no request")
    }

    /// Waits until the newest list of tasks is as `wanted` says, which it may be already.
    pub async fn tasks(&mut self, wanted: impl Fn(&[Task]) -> bool) -> Vec<Task> {
        let list = |event: &Event| if let Event::Tasks(tasks) = event { Some(tasks.clone()) } else { None };
        match self.seen.iter().rev().find_map(list).unwrap_or_default() {
            tasks if wanted(&tasks) => tasks,
            _ => self.until("a change of tasks", |event| list(event).filter(|tasks| wanted(tasks))).await,
        }
    }

    /// The text of every passage so far.
    pub fn passages(&self) -> Vec<&str> {
        let passages =
            self.seen.iter().filter_map(|event| if let Event::Passage(it) = event { Some(it) } else { None });
        passages.map(|passage| passage.text.as_str()).collect()
    }

    /// The session to resume, as last named.
    pub fn session(&self) -> SessionId {
        let named = |event: &Event| if let Event::Session(id) = event { Some(id.clone()) } else { None };
        self.seen.iter().rev().find_map(named).unwrap_or_else(|| panic!("no session in {:#?}", self.seen))
    }

    /// Waits for the next event that `pick` makes something of.
    pub async fn until<T>(&mut self, what: &str, pick: impl Fn(&Event) -> Option<T>) -> T {
        match self.until_or_exit(what, pick).await {
            Ok(picked) => picked,
            Err(exit) => panic!("waited for {what}, but the agent is gone: {exit:?}, after {:#?}", self.seen),
        }
    }

    pub async fn until_or_exit<T>(&mut self, what: &str, pick: impl Fn(&Event) -> Option<T>) -> Result<T, AgentExit> {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        loop {
            match timeout_at(deadline, self.next()).await {
                Ok(Some(event)) => match pick(&event) {
                    Some(picked) => return Ok(picked),
                    None => continue,
                },
                Ok(None) => return Err((&mut self.process).await.unwrap()),
                Err(_) => panic!("waited in vain for {what}, after {:#?}", self.seen),
            }
        }
    }

    /// Takes in events for a while, to show that something does not happen.
    pub async fn watch_for(&mut self, span: Duration) -> &[Event] {
        let start = self.seen.len();
        let deadline = Instant::now() + span;
        while let Ok(event) = timeout_at(deadline, self.next()).await {
            self.require(event.is_some(), "the agent stays up");
        }
        &self.seen[start..]
    }

    /// Waits until the process ends by itself.
    pub async fn exit(&mut self) -> AgentExit {
        self.until_or_exit("the agent's exit", |_| None::<()>).await.unwrap_err()
    }

    /// Ends the instructions, and waits until the process has ended.
    pub async fn end(&mut self) -> AgentExit {
        self.instructions = None;
        self.exit().await
    }

    async fn next(&mut self) -> Option<Event> {
        let event = match self.settling.clone().zip(self.open_run.clone()) {
            None => self.events.recv().await?,
            Some(((at, end), run)) => match timeout_at(at, self.events.recv()).await {
                Ok(event) => event?,
                Err(_) => Event::RunEnded(run, end),
            },
        };
        // The harness cannot know that a run has settled, and may still end it outright.
        if matches!(&event, Event::RunEnded(run, _) if !self.settled.insert(run.clone())) {
            self.require(!self.abilities.settle.is_zero(), "a run ends once");
            return Some(Event::Progress);
        }
        if event != Event::Progress || self.seen.last() != Some(&event) {
            self.seen.push(event.clone());
        }
        self.follow(&event);
        Some(event)
    }

    fn follow(&mut self, event: &Event) {
        match event {
            Event::RunStarted(run) => {
                self.require(self.open_run.is_none(), "runs never overlap");
                self.open_run = Some(run.clone());
                self.settling = None;
            }
            Event::RunEnded(run, end) => {
                self.require(self.open_run.as_ref() == Some(run), "only the open run can end");
                self.require(!matches!(end, RunEnd::Answered(text) if text.trim().is_empty()), "no answer is blank");
                self.open_run = None;
                self.settling = None;
            }
            Event::Received(prompt) | Event::Dropped(prompt) | Event::Refused(prompt, _) => {
                let first = self.unaccounted.remove(prompt);
                self.require(first, "a prompt is accounted for once");
                self.require(self.open_run.is_some() || !matches!(event, Event::Received(_)), "a run receives it");
            }
            Event::Idle(end) => {
                let at = self.settling.take().map_or_else(|| Instant::now() + self.abilities.settle, |(at, _)| at);
                self.settling = Some((at, end.clone()));
            }
            Event::Progress | Event::Step(_) => {
                if let Some((at, _)) = &mut self.settling {
                    *at = Instant::now() + self.abilities.settle;
                }
            }
            Event::Busy | Event::Asked(_) => self.settling = None,
            _ => {}
        }
    }

    #[track_caller]
    fn require(&self, holds: bool, rule: &str) {
        assert!(holds, "the contract says that {rule}, but the events were {:#?}", self.seen);
    }
}
