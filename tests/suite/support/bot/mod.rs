//! The real binary, in a scratch folder and with a cleared environment, against the Slack stand-in.
//!
//! ```ignore
//! let bot = Bot::running().await;
//! let thread = bot.ana.post(&bot.channel, "@turnwatch a long job").thread();
//! bot.ben.click(&button(&bot.placeholder(&thread).await, "Stop"));
//! bot.says(&thread, "Stopped by Ben").await;
//! bot.finish().await;
//! ```

mod agent;
mod reading;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use turnwatch::conversation::ChannelId;
use turnwatch::demo::agent::SUBCOMMAND;
use turnwatch::demo::slack::{MessageId, Options, Person, Role, StandIn};

pub use agent::TurnGate;
pub use reading::button;

use super::model::WAIT_TIMEOUT;
use super::processes;

/// The binary that cargo has built, unless another is named.
fn binary() -> String {
    std::env::var("TURNWATCH_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_turnwatch").to_owned())
}

const CONFIG_FILE: &str = "turnwatch.toml";

/// The bot under test, with its Slack, its people and its scratch folder.
pub struct Bot {
    pub slack: StandIn,
    pub channel: ChannelId,
    /// Ana and Ben may use the bot.
    pub ana: Person,
    pub ben: Person,
    /// Eve may not.
    pub eve: Person,
    /// The variables that the binary gets, and no others.
    pub environment: Vec<(String, String)>,
    /// The bot's binary. The scripted agent stays this version's if another is put here.
    pub binary: String,
    /// A command that the binary is run by, as its last arguments. Usually there is none.
    pub launcher: Vec<&'static str>,
    config: toml::Table,
    folder: TempDir,
    process: Option<Child>,
    expected: Mutex<BTreeSet<MessageId>>,
    finished: bool,
}

impl Bot {
    /// A bot with the scripted agent, which has connected.
    pub async fn running() -> Self {
        Self::running_with("").await
    }

    pub async fn running_with(settings: &str) -> Self {
        let mut bot = Self::new(Options::default()).await;
        bot.configure(settings);
        bot.start().await;
        bot
    }

    /// A bot with the scripted agent, which has not been started.
    pub async fn new(options: Options) -> Self {
        let slack = StandIn::start(options).await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        let environment = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", folder.path().join("home").to_str().unwrap().into()),
            ("SHELL", "/bin/bash".into()),
            ("LANG", "C.UTF-8".into()),
            ("SLACK_BOT_TOKEN", slack.bot_token()),
            ("SLACK_APP_TOKEN", slack.app_token()),
        ];
        let mut bot = Self {
            channel: "C0BUILDS001".into(),
            ana: slack.add_person("U0ANA000001", "Ana", Role::Member),
            ben: slack.add_person("U0BEN000002", "Ben", Role::Member),
            eve: slack.add_person("U0EVE000003", "Eve", Role::Member),
            environment: environment.map(|(name, value)| (name.into(), value)).into(),
            slack,
            binary: binary(),
            launcher: Vec::new(),
            config: toml::Table::new(),
            folder,
            process: None,
            expected: Mutex::default(),
            finished: false,
        };
        bot.slack.set_channel(&bot.channel, Default::default());
        for name in ["home", "work", "sessions"] {
            fs::create_dir(bot.path(name)).unwrap();
        }
        let binary = binary();
        bot.configure(&format!(
            "slack.api_url = {:?}\naccess.users = ['{}', '{}']\nstorage = {{ dir = {:?}, workspaces = {:?} }}\n\
             defaults = {{ agent = 'main', workdir = {:?} }}\n\
             agents.main = {{ kind = 'acp', command = [{binary:?}, '{SUBCOMMAND}', {:?}] }}",
            bot.slack.api_url(),
            bot.ana.id,
            bot.ben.id,
            bot.path("state"),
            bot.path("workspaces"),
            bot.workdir(),
            bot.path("sessions"),
        ));
        bot
    }

    /// A path inside the scratch folder, where `home`, `work` and `state` are.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn workdir(&self) -> PathBuf {
        self.path("work")
    }

    /// Merges TOML into the config file. An `[agents.main]` table with a `kind` and a `command` replaces the agent.
    pub fn configure(&mut self, settings: &str) {
        merge(&mut self.config, settings.parse().unwrap());
        fs::write(self.path(CONFIG_FILE), self.config.to_string()).unwrap();
    }

    /// Adds an agent to the config file that is another one over again.
    pub fn copy_agent(&mut self, from: &str, to: &str) {
        let agents = self.config["agents"].as_table_mut().unwrap();
        agents.insert(to.into(), agents[from].clone());
        self.configure("");
    }

    /// Takes a key out of the config file: `unset("defaults", "workdir")`.
    pub fn unset(&mut self, table: &str, key: &str) {
        self.config[table].as_table_mut().unwrap().remove(key).unwrap();
        self.configure("");
    }

    /// Starts the bot and waits for its socket. Events that it missed are then retried, as Slack would in time.
    pub async fn start(&mut self) {
        let before = self.slack.read(|workspace| workspace.sockets_opened());
        self.spawn();
        let connected = self.slack.until(|workspace| (workspace.sockets_opened() > before).then_some(()));
        let exited = self.process.as_mut().unwrap().wait();
        let connected = tokio::select! {
            connected = tokio::time::timeout(WAIT_TIMEOUT, connected) => connected.is_ok(),
            _ = exited => false,
        };
        assert!(connected, "the bot did not connect\n{}", self.report());
        self.slack.retry_now();
    }

    /// Starts the bot and waits for nothing.
    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "the bot is running already");
        let log = fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut command = self.command(&["run"]);
        self.process = Some(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    }

    pub fn pid(&self) -> Pid {
        let pid = self.process.as_ref().and_then(Child::id).expect("the bot is running");
        Pid::from_raw(pid.cast_signed()).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub async fn exited(&mut self) -> ExitStatus {
        let mut process = self.process.take().expect("the bot was started");
        let status = self.within("the bot to exit", process.wait()).await.unwrap();
        self.until("its sockets to close", |workspace| (workspace.sockets_listening() == 0).then_some(())).await;
        status
    }

    pub async fn terminate(&mut self) {
        self.signal(Signal::TERM);
        let status = self.exited().await;
        assert!(status.success(), "after SIGTERM the bot ended with {status}\n{}", self.report());
    }

    pub async fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.exited().await;
    }

    pub async fn restart(&mut self) {
        self.terminate().await;
        self.start().await;
    }

    /// Runs another command of the binary, with the same config and environment.
    pub async fn cli(&self, arguments: &[&str]) -> Output {
        self.within("a command to end", self.command(arguments).output()).await.unwrap()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let words = [&self.launcher[..], &[&self.binary]].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command.args(arguments).arg("--config").arg(self.path(CONFIG_FILE)).current_dir(self.folder.path());
        command.env_clear().envs(self.environment.clone()).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// What the bot has written to stdout and stderr, over all its runs.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into()
    }

    pub async fn logs(&self, text: &str) {
        self.poll(&format!("{text:?} in the log"), || self.log().contains(text).then_some(())).await;
    }

    /// Ends the test. It fails if the bot said anything that was not expected, or left a placeholder or a process.
    pub async fn finish(mut self) {
        self.finished = true;
        if self.process.is_some() {
            self.until("every event to be acknowledged", |slack| (slack.unacknowledged() == 0).then_some(())).await;
            self.terminate().await;
        }
        processes::until(self.folder.path(), "every process to end", <[_]>::is_empty).await;
        let complaints = self.complaints();
        assert!(complaints.is_empty(), "{}\n{}", complaints.join("\n"), self.report());
    }

    /// Ends a test that leaves work unfinished on purpose.
    pub fn abandon(mut self) {
        self.finished = true;
    }

    /// Fails the test, with all that is known, if the future takes too long.
    pub async fn within<T>(&self, what: &str, future: impl Future<Output = T>) -> T {
        let finished = tokio::time::timeout(WAIT_TIMEOUT, future).await;
        finished.unwrap_or_else(|_| panic!("waited in vain for {what}\n{}", self.report()))
    }

    /// Waits for something that sends no notification, such as a file.
    pub async fn poll<T>(&self, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        let found = async {
            loop {
                match look() {
                    Some(found) => break found,
                    None => tokio::time::sleep(Duration::from_millis(20)).await,
                }
            }
        };
        self.within(what, found).await
    }
}

impl Drop for Bot {
    fn drop(&mut self) {
        drop(self.process.take());
        processes::working_in(self.folder.path()).iter().for_each(|process| process.signal(Signal::KILL));
        self.slack.close();
        assert!(self.finished || std::thread::panicking(), "a test must end with `bot.finish()`");
    }
}

fn merge(base: &mut toml::Table, more: toml::Table) {
    for (key, value) in more {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(more)) => merge(base, more),
            (_, value) => _ = base.insert(key, value),
        }
    }
}
