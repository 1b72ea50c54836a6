//! The bot's edge to the simulated hosts, and folders that can be slow or fail.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::Sabotage;
use super::world::SharedWorld;
use crate::config::{self, Config, Folder};
use crate::conversation::agent::{Abilities, AgentExit};
use crate::conversation::notice::Handoff;
use crate::conversation::{AgentStart, Generation, SessionId, ThreadId};
use crate::harness::{CheckUp, Harness, Launch, Link};
use crate::host::{Channel, CleanUp, HostChannel};
use crate::process::{self, ConnectError, FileSource, RemoveError, Sink, Site};
use crate::runtime::place::{Place, PlaceFuture, Places, SweepScope};
use crate::workspace::FolderDiff;

/// More frames than any seed has on their way.
const FRAMES: usize = 100_000;
const OUT_OF_REACH: &str = "the engine is down";

/// Every diff, and every failure to make one, has these words.
pub const DIFF_WORDS: &str = "the simulated changes";

/// Gives each thread a [`SimulatedPlace`].
pub struct SimulatedPlaces(pub SharedWorld);

impl Places for SimulatedPlaces {
    fn harness(&self, _: &config::AgentConfig) -> Arc<dyn Harness> {
        Arc::new(SimulatedHarness(self.0.lock().setup.abilities))
    }

    fn place(&self, _: &Config, _: &config::AgentConfig, _: &Folder, thread: &ThreadId) -> Arc<dyn Place> {
        Arc::new(SimulatedPlace { shared: self.0.clone(), thread: thread.clone() })
    }

    fn sweep<'a>(&'a self, _: &'a Config, scope: &'a SweepScope) -> BoxFuture<'a, ()> {
        Box::pin(async {
            let takes = self.0.lock().random.millis(0..500);
            sleep(takes).await;
            self.0.lock().sweep_hosts(&scope.claimed);
        })
    }
}

/// What the bot knows of the agent before it runs. A simulated host runs it.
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
        unreachable!("only a real host runs a harness")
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
    async fn work_on(&self, subject: &str) -> Result<(), process::Error> {
        let takes = self.shared.lock().random.millis_below(&[5, 5, 2000]);
        sleep(takes).await;
        if self.shared.lock().random.fault_occurs(3) {
            Err(process::Error::Other(format!("there is no {subject}")))
        } else {
            Ok(())
        }
    }
}

impl Place for SimulatedPlace {
    fn start_host<'a>(&'a self, start: &'a AgentStart, _: process::StartReporter<'a>) -> PlaceFuture<'a, ()> {
        Box::pin(async {
            self.work_on("to start a host with").await?;
            self.shared.lock().start_host(&self.thread, start);
            Ok(())
        })
    }

    fn connect(&self, generation: Generation) -> PlaceFuture<'_, HostChannel, ConnectError> {
        Box::pin(async move {
            let takes = self.shared.lock().random.millis_below(&[2, 2, 300]);
            sleep(takes).await;
            if !self.shared.lock().can_reach_hosts() {
                return Err(ConnectError::Unreachable(OUT_OF_REACH.into()));
            }
            let (outgoing, mut sent) = mpsc::channel(FRAMES);
            let (to_bot, incoming) = mpsc::channel(FRAMES);
            let link = self.shared.lock().connect_to_host(&self.thread, generation, to_bot.clone());
            let link = link.ok_or(ConnectError::Gone)?;
            let (shared, thread) = (self.shared.clone(), self.thread.clone());
            tokio::spawn(async move {
                loop {
                    let frame = tokio::select! {
                        biased;
                        frame = sent.recv() => frame,
                        () = to_bot.closed() => None,
                    };
                    let is_last = frame.is_none();
                    shared.lock().send_to_host(&thread, link, frame);
                    if is_last {
                        return;
                    }
                }
            });
            Ok(Channel::from_queues(outgoing, incoming))
        })
    }

    fn close(&self) -> PlaceFuture<'_, (), RemoveError> {
        Box::pin(async {
            let takes = self.shared.lock().random.millis_below(&[5, 5, 2000]);
            sleep(takes).await;
            let mut world = self.shared.lock();
            if !world.can_reach_hosts() {
                return Err(RemoveError::Unreachable(OUT_OF_REACH.into()));
            }
            world.end_host_for_bot(&self.thread);
            if world.random.fault_occurs(3) {
                Err(RemoveError::Incomplete("one could not be killed".into()))
            } else {
                Ok(())
            }
        })
    }

    fn save_attachment<'a>(&'a self, _: &'a str, name: &'a str, _: FileSource) -> PlaceFuture<'a, PathBuf> {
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

    fn handoff(&self, session: SessionId) -> Handoff {
        Handoff { branch: None, session, command: "agent --resume".into(), resumes: true }
    }

    fn clean_up(&self) -> PlaceFuture<'_, CleanUp> {
        Box::pin(async { Ok(CleanUp::Removed) })
    }
}
