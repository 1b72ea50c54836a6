use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};
use tokio::process::{Child, Command};
use turnwatch::config::{Config, Environment, Folder};
use turnwatch::demo::slack::Options;

use super::{BINARY, assert_output, set};
use crate::support::bot::Bot;

/// With no config, and with only these agents on `PATH`. `init` runs none of them.
async fn unconfigured_bot(agents: &[&str]) -> Bot {
    unconfigured_bot_with(Options::default(), agents).await
}

async fn unconfigured_bot_with(options: Options, agents: &[&str]) -> Bot {
    let mut bot = Bot::new(options).await;
    fs::remove_file(bot.path("turnwatch.toml")).unwrap();
    let programs = bot.path("bin");
    fs::create_dir(&programs).unwrap();
    agents.iter().for_each(|name| symlink(BINARY, programs.join(name)).unwrap());
    set(&mut bot, "PATH", programs.to_str());
    let url = bot.slack.api_url();
    set(&mut bot, "TURNWATCH_SLACK_API_URL", Some(&url));
    bot
}

fn written(bot: &Bot, file: &str) -> Config {
    Config::from_toml(&fs::read_to_string(bot.path(file)).unwrap(), &bot.path(""), Environment::default()).unwrap()
}

#[tokio::test]
async fn flags_are_enough_and_tokens_are_saved_only_if_asked() {
    let bot = unconfigured_bot(&["claude"]).await;
    let users = format!("{},{}", bot.ana.id, bot.ben.id);
    let init = ["init", "--users", &users, "--workdir", "work"];
    let said = ["Found claude", "new_app=1", "The bot token works", "The app-level token works", "Access: Ana, Ben"];
    assert_output(&bot, &bot.cli(&init).await, 0, &said);
    let config = written(&bot, "turnwatch.toml");
    assert_eq!((&*config.defaults.agent, config.defaults.access.users.len()), ("claude", 2));
    assert_eq!(config.defaults.folder, Folder::Shared(bot.workdir().canonicalize().unwrap()));
    assert!(!bot.path(".env").exists());

    assert_output(&bot, &bot.cli(&init).await, 1, &["--force"]);
    fs::write(bot.path(".env"), "OTHER=kept\nexport SLACK_BOT_TOKEN=xoxb-old").unwrap();
    assert_output(&bot, &bot.cli(&[&init[..], &["--force", "--save-tokens"]].concat()).await, 0, &[]);
    let saved =
        format!("OTHER=kept\nSLACK_BOT_TOKEN={}\nSLACK_APP_TOKEN={}\n", bot.slack.bot_token(), bot.slack.app_token());
    assert_eq!(fs::read_to_string(bot.path(".env")).unwrap(), saved);
    bot.finish().await;
}

#[tokio::test]
async fn tokens_may_be_left_for_later() {
    let mut bot = unconfigured_bot(&[]).await;
    set(&mut bot, "SLACK_BOT_TOKEN", None);
    set(&mut bot, "SLACK_APP_TOKEN", None);
    let output = bot.cli(&["init", "--users", "U1", "--agent", "gemini"]).await;
    assert_output(&bot, &output, 0, &["gemini is not on PATH", "put SLACK_BOT_TOKEN=", "put SLACK_APP_TOKEN="]);
    assert_eq!(written(&bot, "turnwatch.toml").defaults.agent, "gemini");
    bot.finish().await;
}

#[tokio::test]
async fn the_manifest_is_given_to_paste_as_well_as_in_a_link() {
    let bot = unconfigured_bot(&["codex"]).await;
    let manifest = include_str!("../../../config/slack-app-manifest.yaml");
    assert_output(&bot, &bot.cli(&["init", "--users", bot.ana.id.as_str()]).await, 0, &["new_app=1", manifest]);
    bot.finish().await;
}

#[tokio::test]
async fn a_group_id_is_taken_wherever_a_member_id_is() {
    let bot = unconfigured_bot(&["codex"]).await;
    bot.slack.set_group("S0TEAM00001", &[&bot.ben.id]);
    let ids = format!("S0TEAM00001, {}", bot.ana.id);
    assert_output(&bot, &bot.cli(&["init", "--users", &ids]).await, 0, &["- usergroups:read\n", "(a group of 1)"]);

    let mut terminal = Terminal::run(&bot, &["init", "--config", "typed.toml", "--workdir", "work"]);
    terminal.answer(&["Who may use"], &ids).await;
    terminal.shows("needs the scope usergroups:read").await;
    assert!(bot.within("init to end", terminal.child.wait()).await.unwrap().success());

    for file in ["turnwatch.toml", "typed.toml"] {
        let access = written(&bot, file).defaults.access;
        assert_eq!((access.users, access.groups), (vec![bot.ana.id.to_string()], vec!["S0TEAM00001".to_owned()]));
    }
    bot.finish().await;
}

#[tokio::test]
async fn tokens_of_two_apps_are_not_accepted() {
    let bot = unconfigured_bot_with(Options { socket_app: "A0ANOTHER01", ..Options::default() }, &["codex"]).await;
    assert_output(&bot, &bot.cli(&["init", "--users", bot.ana.id.as_str()]).await, 1, &["two different apps"]);
    assert!(!bot.path("turnwatch.toml").exists());
    bot.finish().await;
}

#[tokio::test]
async fn a_bad_answer_writes_nothing() {
    let mut bot = unconfigured_bot(&["codex"]).await;
    assert_output(&bot, &bot.cli(&["init"]).await, 1, &["--users"]);
    assert_output(&bot, &bot.cli(&["init", "--users", "U1", "--name", "ボット"]).await, 2, &["ASCII"]);
    set(&mut bot, "TURNWATCH_STOP_COMMAND", Some("/mute"));
    assert_output(&bot, &bot.cli(&["init", "--users", "U1"]).await, 2, &["/mute is one of Slack's own"]);
    set(&mut bot, "TURNWATCH_STOP_COMMAND", None);
    assert_output(
        &bot,
        &bot.cli(&["init", "--users", "ana"]).await,
        2,
        &["error: access.users: \"ana\" is not a member id"],
    );
    assert_output(&bot, &bot.cli(&["init", "--users", "U0GONE"]).await, 1, &["no active person"]);
    assert_output(&bot, &bot.cli(&["init", "--users", "U1", "--repo", "work"]).await, 2, &["not a git repository"]);
    set(&mut bot, "SLACK_APP_TOKEN", Some("xapp-1-revoked"));
    assert_output(&bot, &bot.cli(&["init", "--users", "U1"]).await, 1, &["refused SLACK_APP_TOKEN"]);
    assert!(!bot.path("turnwatch.toml").exists());
    bot.finish().await;
}

#[tokio::test]
async fn on_a_terminal_it_asks_until_each_answer_is_good() {
    let mut bot = unconfigured_bot(&["codex", "claude"]).await;
    set(&mut bot, "SLACK_BOT_TOKEN", None);
    set(&mut bot, "SLACK_APP_TOKEN", None);
    let bot_token = bot.slack.bot_token();
    let app_token = bot.slack.app_token();
    let mut terminal = Terminal::run(&bot, &["init", "--config", "new/turnwatch.toml"]);

    terminal.answer(&["Which agent?"], "claude").await;
    terminal.answer(&["new_app=1", "Paste it (xoxb-"], &app_token).await;
    terminal.answer(&["this is the app-level token", "Paste it"], "xoxb-1-revoked").await;
    terminal.answer(&["Slack refused", "Paste it"], &format!(" {bot_token} ")).await;
    terminal.answer(&["Paste it (xapp-"], &app_token).await;
    terminal.answer(&["Who may use"], "@ana").await;
    terminal.answer(&["is not a member id", "Who may use"], bot.ana.id.as_str()).await;
    terminal.answer(&["Access: Ana", "Which repository"], "nowhere").await;
    terminal.answer(&["there is no folder", "Which repository"], "git@git.example.com:team/app.git").await;
    terminal.shows("turnwatch doctor --config").await;
    assert!(bot.within("init to end", terminal.child.wait()).await.unwrap().success());
    assert!(!terminal.text().contains(&bot_token) && !terminal.text().contains(&app_token));

    let config = written(&bot, "new/turnwatch.toml");
    assert_eq!((&*config.defaults.agent, config.defaults.access.users), ("claude", vec![bot.ana.id.to_string()]));
    assert!(matches!(config.defaults.folder, Folder::Clone(repository) if repository.source.ends_with("team/app.git")));
    let dotenv = bot.path("new/.env");
    assert_eq!(
        fs::read_to_string(&dotenv).unwrap(),
        format!("SLACK_BOT_TOKEN={bot_token}\nSLACK_APP_TOKEN={app_token}\n")
    );
    assert_eq!(dotenv.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    bot.finish().await;
}

/// The binary in a pseudo-terminal, with someone at its keyboard.
struct Terminal<'a> {
    bot: &'a Bot,
    child: Child,
    keyboard: File,
    output: Arc<Mutex<Vec<u8>>>,
    /// How much of the output has been waited for.
    seen: usize,
}

impl<'a> Terminal<'a> {
    fn run(bot: &'a Bot, arguments: &[&str]) -> Self {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        rustix::io::fcntl_setfd(&keyboard, rustix::io::FdFlags::CLOEXEC).unwrap();
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let far_end = rustix::fs::open(ptsname(&keyboard, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(bot.path("")).env_clear().envs(bot.environment.clone()).kill_on_drop(true);
        command.stdin(far_end.try_clone().unwrap()).stdout(far_end.try_clone().unwrap()).stderr(far_end);

        let output = Arc::<Mutex<Vec<u8>>>::default();
        let mut screen = keyboard.try_clone().unwrap();
        let kept = output.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(size @ 1..) = screen.read(&mut buffer) {
                kept.lock().unwrap().extend(&buffer[..size]);
            }
        });
        Self { bot, child: command.spawn().unwrap(), keyboard, output, seen: 0 }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    async fn shows(&mut self, phrase: &str) {
        self.seen += self.bot.poll(phrase, || self.text()[self.seen..].find(phrase)).await + phrase.len();
    }

    async fn answer(&mut self, phrases: &[&str], line: &str) {
        for phrase in phrases {
            self.shows(phrase).await;
        }
        // What is typed before a prompt turns the echo off is thrown away.
        let listening = || !tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ECHO);
        self.bot.poll("the prompt to listen", || listening().then_some(())).await;
        write!(self.keyboard, "{line}\r").unwrap();
    }
}
