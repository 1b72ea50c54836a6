//! Forges for the bot to talk to: a real Gitea, and strict stand-ins for GitHub and GitLab.
//!
//! Each serves the private repository `team/app`, whose branch `main` holds `app.conf`. The bot's account and Cleo have
//! write access, and Eve can only read.

mod description;
mod git;
mod gitea;
mod github;
mod gitlab;
mod server;
mod stand_in;

use tempfile::TempDir;
use tokio::process::Command;

pub use self::gitea::Gitea;
pub use self::stand_in::{CreationFault, Imitated, StandInForge};
use super::bot::Bot;

/// What a test does at a forge, in the place of its people and its CI.
pub trait Forge {
    /// Its kind, as the config names it.
    fn kind(&self) -> &str;
    fn url(&self) -> &str;
    /// The bot's token.
    fn token(&self) -> &str;
    /// Where Cleo clones from and pushes to.
    fn remote(&self) -> String;

    /// Every pull request, oldest first.
    async fn pull_requests(&self) -> Vec<PullRequest>;
    /// Fails a check of the branch's newest commit.
    async fn fail_check(&self, branch: &str, output: &str);
    /// Asks for changes, with a comment on the first line of `app.conf`.
    async fn review(&self, number: u64, reviewer: Reviewer, comment: &str);
    /// Squashes the pull request into its base, and deletes its branch.
    async fn merge(&self, number: u64);

    /// The address of the repository's page.
    fn page(&self) -> String {
        format!("{}/team/app", self.url())
    }

    /// Lets the bot's channels choose the repository as `app`.
    fn configure(&self, bot: &mut Bot) {
        bot.environment.push(("FORGE_TOKEN".into(), self.token().into()));
        bot.configure(&format!(
            "forges.work = {{ kind = {:?}, url = {:?}, token_env = 'FORGE_TOKEN', poll = '300ms' }}\n\
             repos.app.url = '{}.git'\ndefaults.repos = ['app']",
            self.kind(),
            self.url(),
            self.page()
        ));
    }

    /// Runs a script as Cleo, in a fresh clone.
    async fn as_cleo(&self, script: &str) -> String {
        run_as_cleo(&self.remote(), script).await
    }
}

/// A pull request, as its forge has it.
#[derive(Clone, Debug)]
pub struct PullRequest {
    pub number: u64,
    /// With the mark of a draft, where a forge has one.
    pub title: String,
    pub body: String,
    pub branch: String,
    pub base: String,
    pub is_draft: bool,
}

/// Somebody who reviews. The number is their id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reviewer {
    Bot = 1,
    Cleo,
    Eve,
}

impl Reviewer {
    fn login(self) -> &'static str {
        match self {
            Self::Bot => "bot",
            Self::Cleo => "cleo",
            Self::Eve => "eve",
        }
    }
}

const FIRST_COMMIT: &str = "git checkout -qB main; echo 'timeout = 1' >app.conf; git add .; git commit -qm Begin
    git push -q origin main";

async fn run_as_cleo(remote: &str, script: &str) -> String {
    let home = TempDir::new().unwrap();
    let script = format!(
        "git config --global user.name Cleo; git config --global user.email cleo@example.com
         git clone -q \"$0\" clone; cd clone\n{script}"
    );
    let mut command = Command::new("sh");
    command.args(["-ec", &script, remote]).current_dir(home.path()).env_clear();
    let output = command.env("PATH", std::env::var("PATH").unwrap()).env("HOME", home.path()).output().await.unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
