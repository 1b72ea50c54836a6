//! Where the simulated agents run: folders that can be slow or fail, and the pipes between an agent and its thread.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, sleep_until};

use super::Sabotage;
use super::agent::{AgentContext, SimulatedAgent};
use super::world::{SharedWorld, World};
use crate::config::{self, Config, Folder};
use crate::conversation::agent::{Abilities, AgentExit, Event, Instruction};
use crate::conversation::{AgentStart, ThreadId};
use crate::harness::{CheckUp, Harness, Launch, Link};
use crate::process::{FileSource, Sink, Site};
use crate::runtime::place::{Place, PlaceFuture, Places};
use crate::workspace::{self, CleanUp, FolderDiff};

/// Every diff, and every failure to make one, has these words.
pub const DIFF_WORDS: &str = "the simulated changes";

/// Gives each thread a [`SimulatedPlace`].
pub struct SimulatedPlaces(pub SharedWorld);

impl Places for SimulatedPlaces {
    fn harness(&self, _: &config::AgentConfig) -> Arc<dyn Harness> {
        Arc::new(SimulatedHarness(self.0.lock().setup.abilities))
    }

    fn place(
        &self,
        _: &Config,
        _: &config::AgentConfig,
        _: &Folder,
        thread: &ThreadId,
    ) -> Result<Arc<dyn Place>, String> {
        Ok(Arc::new(SimulatedPlace { shared: self.0.clone(), thread: thread.clone() }))
    }
}

/// What the bot knows of the agent before it runs. The place runs it.
struct SimulatedHarness(Abilities);

impl Harness for SimulatedHarness {
    fn title(&self) -> &str {
        "the model"
    }

    fn abilities(&self) -> Abilities {
        self.0
    }

    fn variables(&self) -> &'static [&'static str] {
        &[]
    }

    fn run(&self, _: Launch, _: Link) -> BoxFuture<'static, AgentExit> {
        unreachable!("only a real place runs a harness")
    }

    fn check_up(&self, _: Site) -> BoxFuture<'static, CheckUp> {
        unreachable!("only `doctor` asks")
    }
}

/// One thread's simulated folder and agent.
struct SimulatedPlace {
    shared: SharedWorld,
    thread: ThreadId,
}

impl SimulatedPlace {
    /// Takes a while, and now and then fails with an error that names `subject`.
    async fn work_on(&self, subject: &str) -> Result<(), workspace::Error> {
        let takes = self.shared.lock().random.millis_below(&[5, 5, 2000]);
        sleep(takes).await;
        if self.shared.lock().random.fault_occurs(3) { Err(workspace::Error::NoFile(subject.into())) } else { Ok(()) }
    }
}

impl Place for SimulatedPlace {
    fn prepare<'a>(&'a self, progress: &'a (dyn Fn(&str) + Send + Sync)) -> PlaceFuture<'a, ()> {
        Box::pin(async {
            let token = Arc::new(());
            self.shared.lock().preparing.insert(self.thread.clone(), Arc::downgrade(&token));
            progress("Cloning");
            if self.shared.lock().random.fault_occurs(1) {
                std::future::pending::<()>().await;
            }
            self.work_on("to set up with").await
        })
    }

    fn run(&self, start: AgentStart, link: Link) -> BoxFuture<'static, AgentExit> {
        Box::pin(Pipes::new(self.shared.clone(), self.thread.clone()).run(start, link))
    }

    fn attach<'a>(&'a self, _: &'a str, name: &'a str, _: FileSource) -> PlaceFuture<'a, PathBuf> {
        Box::pin(async move {
            self.work_on(name).await?;
            let is_lost = self.shared.lock().is_sabotaged(Sabotage::LoseFiles);
            Ok(Path::new("/attached").join(if is_lost { "nothing" } else { name }))
        })
    }

    fn fetch<'a>(&'a self, path: &'a str, sink: Sink<'a>, _: u64) -> PlaceFuture<'a, String> {
        Box::pin(async move {
            self.work_on(path).await?;
            sink.write_all(b"content").await.unwrap();
            Ok(path.to_owned())
        })
    }

    fn fetch_picture<'a>(&'a self, path: &'a Path, sink: Sink<'a>, _: u64) -> PlaceFuture<'a, String> {
        Box::pin(async move {
            let name = path.file_name().unwrap().to_str().unwrap();
            self.work_on(name).await?;
            sink.write_all(b"\x89PNG\r\n\x1a\npixels").await.unwrap();
            Ok(name.to_owned())
        })
    }

    fn diff<'a>(&'a self, patch: Sink<'a>, _: u64) -> PlaceFuture<'a, FolderDiff> {
        Box::pin(async {
            self.work_on(DIFF_WORDS).await?;
            // The longer patch does not fit in a message.
            let lines = self.shared.lock().random.pick(&[1, 800]);
            patch.write_all(&b"+line\n".repeat(lines)).await.unwrap();
            Ok(FolderDiff::Changed { summary: DIFF_WORDS.into() })
        })
    }

    fn close(&self) -> PlaceFuture<'_, ()> {
        Box::pin(self.work_on("to close"))
    }

    fn clean_up(&self) -> PlaceFuture<'_, CleanUp> {
        Box::pin(async { Ok(CleanUp::Removed) })
    }
}

/// One agent process, with what is on its way in each direction. Dropping it ends the process.
struct Pipes {
    shared: SharedWorld,
    thread: ThreadId,
    instructions: VecDeque<(Instant, Instruction)>,
    events: VecDeque<(Instant, Event)>,
    /// When the agent takes its next step, if it has one to take.
    next_step: Option<Instant>,
    /// Why the process has exited by itself. Its last events are still delivered.
    exit: Option<AgentExit>,
}

impl Pipes {
    fn new(shared: SharedWorld, thread: ThreadId) -> Self {
        Self { shared, thread, instructions: VecDeque::new(), events: VecDeque::new(), next_step: None, exit: None }
    }

    async fn run(mut self, start: AgentStart, mut link: Link) -> AgentExit {
        self.shared.lock().saw_start(&self.thread, &start);
        self.step(|agent, context| agent.start(start, context));
        loop {
            if self.events.is_empty()
                && let Some(exit) = self.exit.clone()
            {
                return exit;
            }
            let event_is_due = self.events.front().is_some_and(|(at, _)| *at <= Instant::now());
            let next_event = if event_is_due { None } else { self.events.front().map(|(at, _)| *at) };
            let next_instruction = self.instructions.front().map(|(at, _)| *at);
            let wake = [next_event, next_instruction, self.next_step].into_iter().flatten().min();
            tokio::select! {
                biased;
                instruction = link.instructions.recv() => match instruction {
                    Some(instruction) => self.carry(instruction),
                    None => return AgentExit::Ended,
                },
                Ok(room) = link.events.reserve(), if event_is_due => room.send(self.events.pop_front().unwrap().1),
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => self.wake(),
            }
        }
    }

    fn carry(&mut self, instruction: Instruction) {
        let mut world = self.shared.lock();
        if world.is_up() {
            world.trace(format_args!("{} instructs {instruction:?}", self.thread));
            world.saw_instruction(&self.thread, &instruction);
            push_in_order(&mut self.instructions, world.pipe_delay(), instruction);
        }
    }

    fn wake(&mut self) {
        let now = Instant::now();
        if let Some((_, instruction)) = self.instructions.pop_front_if(|(at, _)| *at <= now) {
            self.step(|agent, context| agent.on_instruction(instruction, context));
        } else if self.next_step.take_if(|at| *at <= now).is_some() {
            self.step(SimulatedAgent::work);
        }
    }

    fn step(&mut self, step: impl FnOnce(&mut SimulatedAgent, &mut AgentContext)) {
        let mut guard = self.shared.lock();
        let world = &mut *guard;
        if !world.is_up() || self.exit.is_some() {
            self.next_step = None;
            return;
        }
        let agent = world.agents.entry(self.thread.clone()).or_default();
        let mut context = AgentContext::new(&mut world.random, world.now, world.setup.abilities, world.sabotage);
        step(agent, &mut context);
        if !agent.is_quiet_on_purpose() {
            // An instruction or the end of a run cuts a long silence short.
            self.next_step.take_if(|at| *at > Instant::now() + super::agent::LONGEST_STEP);
        }
        if self.next_step.is_none() {
            self.next_step = agent.pause_before_next_step(&mut context).map(|pause| Instant::now() + pause);
        }
        let AgentContext { events, taken, left_unanswered, exit, .. } = context;
        world.checker.saw_silent_end(&left_unanswered);
        for event in events {
            world.trace(format_args!("{} is told {event:?}", self.thread));
            world.checker.saw_event(&event);
            push_in_order(&mut self.events, world.pipe_delay(), event);
        }
        if let Some(prompt) = taken {
            world.saw_prompt_taken(&prompt);
        }
        if let Some(exit) = &exit {
            world.trace(format_args!("the agent of {} exits: {exit:?}", self.thread));
        }
        self.exit = exit;
    }
}

impl Drop for Pipes {
    fn drop(&mut self) {
        let mut world = self.shared.lock();
        if world.is_up() && self.exit.is_none() {
            world.trace(format_args!("the agent of {} is ended", self.thread));
            world.saw_agent_ended(&self.thread);
        }
        world.agents.get_mut(&self.thread).into_iter().for_each(SimulatedAgent::kill);
    }
}

/// A pipe keeps its order, so nothing leaves it before what went in earlier.
fn push_in_order<T>(pipe: &mut VecDeque<(Instant, T)>, delay: Duration, item: T) {
    let at = Instant::now() + delay;
    pipe.push_back((pipe.back().map_or(at, |(last, _)| at.max(*last)), item));
}

impl World {
    fn pipe_delay(&mut self) -> Duration {
        if self.random.one_in(8) { self.random.millis(0..400) } else { self.random.millis_below(&[1, 1, 5]) }
    }
}
