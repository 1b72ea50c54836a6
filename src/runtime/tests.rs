//! What no input to the binary can bring about: a bug of our own.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::mpsc;

use super::place::{Place, PlaceFuture, Places, SweepScope};
use super::testing::SignedIn;
use super::wiring::Wiring;
use crate::config::{AgentConfig, Config, Folder, RunsIn};
use crate::conversation::agent::{Abilities, AgentExit, Event, Instruction, RunEnd};
use crate::conversation::notice::Handoff;
use crate::conversation::{AgentStart, Generation, ReportNumber, RunId, SessionId, ThreadId};
use crate::demo::slack::{Person, Role, StandIn};
use crate::harness::{CheckUp, Harness, Launch, Link};
use crate::host::{self, AgentJob, Channel, CleanUp, HostChannel};
use crate::process::{self, ConnectError, FileSource, RemoveError, Sink, Site, SiteId};
use crate::slack::socket::{self, SlackSocket};
use crate::workspace::{FolderDiff, Workspace};

/// Runs each host as a task of the test, with the buggy harness.
struct BuggyPlaces;

/// One thread's place. The first diff of any place panics.
struct BuggyPlace {
    site: Site,
    workspace: Workspace,
    /// The bot's end of the one connection that the host takes.
    channel: Mutex<Option<HostChannel>>,
}

impl Places for BuggyPlaces {
    fn harness(&self, _: &AgentConfig) -> Arc<dyn Harness> {
        Arc::new(Buggy)
    }

    fn place(&self, config: &Config, _: &AgentConfig, folder: &Folder, thread: &ThreadId) -> Arc<dyn Place> {
        let name = thread.to_string();
        let backend = process::Backends::new(PathBuf::new(), config).get(&RunsIn::Local { user: None });
        let site = Site::new(backend.describe(&SiteId::new("buggy", &name), Default::default()), PathBuf::new());
        let workspace = Workspace::new(site.clone(), folder, "", &name);
        Arc::new(BuggyPlace { site, workspace, channel: Mutex::default() })
    }

    fn sweep<'a>(&'a self, _: &'a Config, _: &'a SweepScope) -> BoxFuture<'a, ()> {
        unreachable!("the test does not run the bot's whole life")
    }
}

impl Place for BuggyPlace {
    fn start_host<'a>(&'a self, start: &'a AgentStart, _: process::StartReporter<'a>) -> PlaceFuture<'a, ()> {
        let (of_bot, of_host) = Channel::pair();
        *self.channel.lock() = Some(of_bot);
        let launch = Launch {
            site: self.site.clone(),
            session: None,
            prompts_in_doubt: Vec::new(),
            model: None,
            settings: start.settings.clone(),
            own_clone: false,
        };
        let job = AgentJob {
            harness: Arc::new(Buggy),
            workspace: self.workspace.clone(),
            launch,
            thread_link: None,
            setup_limit: Duration::from_mins(1),
            explain_failure: || None,
        };
        let attachments = stream::iter([(of_host, ReportNumber::default())]);
        tokio::spawn(host::serve(job, start.lease, attachments, mpsc::channel(1).1));
        Box::pin(async { Ok(()) })
    }

    fn connect(&self, _: Generation) -> PlaceFuture<'_, HostChannel, ConnectError> {
        Box::pin(async { self.channel.lock().take().ok_or(ConnectError::Gone) })
    }

    fn close(&self) -> PlaceFuture<'_, (), RemoveError> {
        Box::pin(async { Ok(()) })
    }

    fn fetch_picture<'a>(&'a self, path: &'a Path, sink: Sink<'a>, limit: u64) -> PlaceFuture<'a, String> {
        Box::pin(async move { Ok(self.workspace.fetch_picture(path, sink, limit).await.unwrap()) })
    }

    fn diff<'a>(&'a self, _: Sink<'a>, _: u64) -> PlaceFuture<'a, FolderDiff> {
        static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
        Box::pin(async {
            assert!(HAS_PANICKED.swap(true, Ordering::Relaxed), "a bug");
            Ok(FolderDiff::Unchanged)
        })
    }

    fn save_attachment<'a>(&'a self, _: &'a str, _: &'a str, _: FileSource) -> PlaceFuture<'a, PathBuf> {
        unreachable!("nobody posts a file")
    }

    fn fetch<'a>(&'a self, _: &'a str, _: Sink<'a>, _: u64) -> PlaceFuture<'a, String> {
        unreachable!("nobody asks for a file")
    }

    fn handoff(&self, _: SessionId) -> Handoff {
        unreachable!("nobody asks for the session")
    }

    fn clean_up(&self) -> PlaceFuture<'_, CleanUp> {
        unreachable!("no thread gets old")
    }
}

/// Answers each prompt with its last word, but panics at "panic" and waits for a follow-up at "hold".
/// It reports the path of a PNG as a picture.
struct Buggy;

impl Harness for Buggy {
    fn title(&self) -> &str {
        "Buggy"
    }

    fn abilities(&self) -> Abilities {
        Abilities { steer: true, prose: true, ..Abilities::default() }
    }

    fn variables(&self) -> &'static [&'static str] {
        &[]
    }

    fn run(&self, _: Launch, Link { mut instructions, events }: Link) -> BoxFuture<'static, AgentExit> {
        Box::pin(async move {
            let emit = async |event| events.send(event).await.unwrap();
            emit(Event::Ready { fates: Vec::new() }).await;
            let mut open = None::<RunId>;
            while let Some(Instruction::Prompt(prompt)) = instructions.recv().await {
                if open.is_none() {
                    emit(Event::RunStarted(open.insert(prompt.id.as_str().into()).clone())).await;
                }
                emit(Event::Received(prompt.id)).await;
                match prompt.text.split_whitespace().last().unwrap() {
                    "panic" => panic!("a bug"),
                    "hold" => {}
                    path if path.ends_with(".png") => {
                        emit(Event::Picture(path.into())).await;
                        emit(Event::RunEnded(open.take().unwrap(), RunEnd::Answered("drawn".into()))).await;
                    }
                    word => emit(Event::RunEnded(open.take().unwrap(), RunEnd::Answered(word.into()))).await,
                }
            }
            AgentExit::Ended
        })
    }

    fn check_up(&self, _: Site) -> BoxFuture<'static, CheckUp> {
        unreachable!("only `doctor` asks")
    }
}

/// Starts a bot with room for two agents. Gives its Slack, and the one person who may use it.
async fn start(folder: &TempDir) -> (StandIn, Person) {
    let SignedIn { stand_in, slack, store, config, .. } = SignedIn::new(folder, "limits.agents = 2").await;
    let ana = stand_in.add_person("U0ANA000001", "Ana", Role::Member);
    let places = Arc::new(BuggyPlaces);

    let Wiring { router, mut catch_up, dispatcher, .. } = Wiring::new(&slack, &store, places, config).unwrap();
    catch_up.connected(None).await;
    tokio::spawn(dispatcher.run(drop));
    let mut socket = SlackSocket::open(slack.api.clone());
    tokio::spawn(async move {
        while let Ok(event) = socket.next().await {
            if let socket::SocketEvent::Envelope(inbound, ack) = event {
                router.route(inbound, ack).await;
            }
        }
    });
    stand_in.until(|workspace| (workspace.sockets_listening() > 0).then_some(())).await;
    (stand_in, ana)
}

/// Waits until the bot's messages in the thread are these, each known by some of its words.
async fn shows(stand_in: &StandIn, thread: &ThreadId, expected: &[&str]) {
    let mut shown = Vec::new();
    let matching = stand_in.until(|workspace| {
        let own = workspace.messages().filter(|it| it.is_from_bot() && !it.deleted && it.thread() == *thread);
        shown = own.map(|message| message.text()).collect();
        let alike =
            shown.len() == expected.len() && shown.iter().zip(expected).all(|(text, words)| text.contains(words));
        alike.then_some(())
    });
    let found = tokio::time::timeout(Duration::from_mins(1), matching).await;
    assert!(found.is_ok(), "waited for {expected:?}, but the thread shows {shown:?}");
}

#[tokio::test]
async fn a_panic_in_a_threads_task_fails_its_turn_and_ends_its_agent() {
    let folder = TempDir::new().unwrap();
    let (stand_in, ana) = start(&folder).await;
    let thread = ana.post(&"C0BUILDS001".into(), "@turnwatch hold").thread();
    shows(&stand_in, &thread, &["Working on it"]).await;

    ana.reply(&thread, "!diff");
    shows(&stand_in, &thread, &["a bug of its own", "No changes"]).await;
    ana.reply(&thread, "recovered");
    shows(&stand_in, &thread, &["a bug of its own", "No changes", "recovered"]).await;
}

#[tokio::test]
async fn a_panic_in_a_harness_fails_its_own_turn_and_nothing_else() {
    let folder = TempDir::new().unwrap();
    let (stand_in, ana) = start(&folder).await;
    let channel = "C0BUILDS001".into();
    let bystander = ana.post(&channel, "@turnwatch hold").thread();
    shows(&stand_in, &bystander, &["Working on it"]).await;

    let failed = ana.post(&channel, "@turnwatch panic").thread();
    shows(&stand_in, &failed, &["without an answer"]).await;

    // This needs the slot that the failed turn held.
    ana.reply(&failed, "recovered");
    shows(&stand_in, &failed, &["without an answer", "recovered"]).await;
    ana.reply(&bystander, "unharmed");
    shows(&stand_in, &bystander, &["unharmed"]).await;
}

#[tokio::test]
async fn what_a_harness_calls_a_picture_is_posted_only_if_it_is_one() {
    let folder = TempDir::new().unwrap();
    let (stand_in, ana) = start(&folder).await;
    for (name, content, outcome) in [
        ("real.png", &b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], "📎 real.png"),
        ("key.png", b"a private key, or whatever else lies outside the working folder", "not a PNG"),
        ("empty.png", b"", "not a PNG"),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        let thread = ana.post(&"C0BUILDS001".into(), &format!("@turnwatch {}", path.display())).thread();
        let told = stand_in.until_in(&thread, |workspace| {
            workspace
                .thread(&thread)
                .find(|it| it.is_from_bot() && it.text().contains(outcome))
                .map(|it| it.files.len())
        });
        let files = tokio::time::timeout(Duration::from_mins(1), told).await.expect(outcome);
        assert_eq!(files, usize::from(name == "real.png"));
    }
}
