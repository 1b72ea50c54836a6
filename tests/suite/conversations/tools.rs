//! Reaching the bot in other ways than through Slack, and giving it a real agent or repository.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use turnwatch::demo::slack::Options;

use crate::support::agents::{RealAgent, RealAgentSetup};
use crate::support::bot::Bot;
use crate::support::model::ScriptedModel;

pub const LISTEN: &str = "health.listen = '127.0.0.1:0'";

/// Not yet started.
pub async fn with_real_agent(real_agent: RealAgent) -> (Bot, ScriptedModel) {
    let mut bot = Bot::new(Options::default()).await;
    let model = ScriptedModel::start();
    bot.configure(&RealAgentSetup::new(real_agent, &bot.path("home"), &bot.workdir(), model.url()).toml());
    (bot, model)
}

pub fn shell(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env_clear().env("PATH", std::env::var("PATH").unwrap());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Each thread then clones the bare repository `app.git`, which holds `app.conf`.
pub fn use_repository(bot: &mut Bot) {
    shell(
        &bot.workdir(),
        "git init -qb main; echo 'timeout = 1' > app.conf; git add .
         git -c user.name=Test -c user.email=test@example.com commit -qm Begin; git clone -q --bare . ../app.git",
    );
    bot.unset("defaults", "workdir");
    bot.configure(&format!("defaults = {{ repo = {:?}, base = 'main' }}", bot.path("app.git")));
}

/// The output of a command that must succeed.
pub async fn printed(bot: &Bot, arguments: &[&str]) -> String {
    let output = bot.cli(arguments).await;
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub async fn json(bot: &Bot, arguments: &[&str]) -> serde_json::Value {
    serde_json::from_str(&printed(bot, &[arguments, &["--json"]].concat()).await).unwrap()
}

/// The whole response, from a bot that was configured with [`LISTEN`].
pub async fn get(bot: &Bot, path: &str) -> String {
    get_accepting(bot, path, "*/*").await
}

/// Like [`get`], for a client that takes these media types.
pub async fn get_accepting(bot: &Bot, path: &str, types: &str) -> String {
    let log = bot.log();
    let address = log.split_whitespace().rev().find_map(|word| word.strip_prefix("address=")).unwrap();
    let mut stream = TcpStream::connect(address).await.unwrap();
    let mut response = String::new();
    stream.write_all(format!("GET {path} HTTP/1.0\r\nAccept: {types}\r\n\r\n").as_bytes()).await.unwrap();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

pub async fn until_readiness(bot: &Bot, status: &str, words: &str) {
    let is_wanted = |response: String| response.split(' ').nth(1) == Some(status) && response.contains(words);
    let reached = async {
        while !is_wanted(get(bot, "/readyz").await) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    bot.within(&format!("/readyz to say {words:?}"), reached).await;
}
