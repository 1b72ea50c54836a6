//! A stand-in for GitHub or GitLab, and what it remembers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use axum::Router;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{FIRST_COMMIT, Forge, PullRequest, Reviewer, server};

const TOKEN: &str = "the-forge-token-of-the-bot";

/// The forge that a stand-in stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Imitated {
    GitHub,
    GitLab,
}

/// What goes wrong when the bot next opens a pull request.
#[derive(Clone, Copy, Debug)]
pub enum CreationFault {
    /// It is refused in these words.
    Refused(&'static str),
    /// It is opened, and a proxy answers 502.
    ReplyLost,
    /// It is opened, and no reply ever comes.
    ReplyHeld,
}

/// A running stand-in. It fails its test if the bot has made any call that a well-behaved client would not.
pub struct StandInForge {
    url: String,
    state: Arc<Mutex<ForgeState>>,
    _folder: TempDir,
    _server: AbortOnDropHandle<()>,
}

/// All that a stand-in knows. Its public fields are for tests to set and read.
pub struct ForgeState {
    pub(super) imitated: Imitated,
    pub(super) url: String,
    /// The folder with the repository.
    pub(super) root: PathBuf,
    pub(super) pull_requests: Vec<StoredPullRequest>,
    pub(super) checks: Vec<StoredCheck>,
    pub(super) reviews: Vec<StoredReview>,
    /// Each valid token, with the time at which it expires if it does.
    pub tokens: BTreeMap<String, Option<SystemTime>>,
    /// The public key of the GitHub App, and how long the tokens last that it is given.
    pub app_key: Vec<u8>,
    pub token_life: Duration,
    pub creation_fault: Option<CreationFault>,
    /// The next call finds the rate limit used up for this long.
    pub next_rate_limit: Option<Duration>,
    pub(super) limited_until: Option<SystemTime>,
    /// The name of each call's operation, and the status of its reply.
    pub calls: Vec<(String, u16)>,
    pub(super) complaints: Vec<String>,
}

/// A pull request, with the commit at which it was merged if it was.
pub(super) struct StoredPullRequest {
    pub shown: PullRequest,
    pub merged_head: Option<String>,
}

/// A check, which has failed if it has a log. Its id is its index.
pub(super) struct StoredCheck {
    pub commit: String,
    pub failure_log: Option<String>,
}

/// A review. Its id is its index.
pub(super) struct StoredReview {
    pub number: u64,
    pub reviewer: Reviewer,
    pub comment: String,
}

impl StandInForge {
    pub async fn start(imitated: Imitated) -> Self {
        let folder = TempDir::new().unwrap();
        git(folder.path(), &["init", "--quiet", "--bare", "--initial-branch=main", "team/app.git"]).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(ForgeState {
            imitated,
            url: url.clone(),
            root: folder.path().to_owned(),
            pull_requests: Vec::new(),
            checks: Vec::new(),
            reviews: Vec::new(),
            tokens: [(TOKEN.to_owned(), None)].into(),
            app_key: Vec::new(),
            token_life: Duration::from_hours(1),
            creation_fault: None,
            next_rate_limit: None,
            limited_until: None,
            calls: Vec::new(),
            complaints: Vec::new(),
        }));
        let routes = Router::new().fallback(server::respond).with_state(state.clone());
        let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        let forge = Self { url, state, _folder: folder, _server: AbortOnDropHandle::new(server) };
        forge.as_cleo(FIRST_COMMIT).await;
        forge
    }

    pub fn state(&self) -> MutexGuard<'_, ForgeState> {
        self.state.lock().unwrap()
    }

    pub fn pass_check(&self, branch: &str) {
        self.state().add_check(branch, None);
    }

    /// How many calls have got this status.
    pub fn replies_with(&self, status: u16) -> usize {
        self.state().calls.iter().filter(|call| call.1 == status).count()
    }
}

impl Drop for StandInForge {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.state().complaints, [""; 0]);
        }
    }
}

impl Forge for StandInForge {
    fn kind(&self) -> &str {
        match self.state().imitated {
            Imitated::GitHub => "github",
            Imitated::GitLab => "gitlab",
        }
    }

    fn url(&self) -> &str {
        &self.url
    }

    fn token(&self) -> &str {
        TOKEN
    }

    fn remote(&self) -> String {
        self.state().root.join("team/app.git").display().to_string()
    }

    async fn pull_requests(&self) -> Vec<PullRequest> {
        self.state().pull_requests.iter().map(|stored| stored.shown.clone()).collect()
    }

    async fn fail_check(&self, branch: &str, output: &str) {
        self.state().add_check(branch, Some(format!("{}{output}\n", "Compiling a crate\n".repeat(20_000))));
    }

    async fn review(&self, number: u64, reviewer: Reviewer, comment: &str) {
        self.state().reviews.push(StoredReview { number, reviewer, comment: comment.to_owned() });
    }

    async fn merge(&self, number: u64) {
        let index = number as usize - 1;
        let branch = self.pull_requests().await[index].branch.clone();
        self.as_cleo(&format!("git merge -q --squash origin/{branch}; git commit -qm Squashed; git push -q")).await;
        let mut state = self.state();
        state.pull_requests[index].merged_head = state.commit_of(&branch);
        git(&state.root, &["-C", "team/app.git", "branch", "-D", &branch]).unwrap();
    }
}

impl ForgeState {
    pub(super) fn commit_of(&self, branch: &str) -> Option<String> {
        git(&self.root, &["-C", "team/app.git", "rev-parse", "--verify", &format!("refs/heads/{branch}")])
    }

    pub(super) fn head_of(&self, stored: &StoredPullRequest) -> Option<String> {
        stored.merged_head.clone().or_else(|| self.commit_of(&stored.shown.branch))
    }

    pub(super) fn checks_of(&self, commit: &str) -> Vec<(usize, &StoredCheck)> {
        self.checks.iter().enumerate().filter(|(_, check)| check.commit == commit).collect()
    }

    pub(super) fn reviews_of(&self, number: usize) -> Vec<(usize, &StoredReview)> {
        self.reviews.iter().enumerate().filter(|(_, review)| review.number as usize == number).collect()
    }

    /// Opens a pull request and gives its number, or gives the words of a refusal.
    pub(super) fn open(&mut self, pull_request: PullRequest) -> Result<usize, &'static str> {
        let is_same = |it: &StoredPullRequest| it.merged_head.is_none() && it.shown.branch == pull_request.branch;
        if let Some(CreationFault::Refused(words)) = self.creation_fault {
            return Err(words);
        } else if self.commit_of(&pull_request.branch).and(self.commit_of(&pull_request.base)).is_none() {
            return Err("The branch does not exist");
        } else if self.pull_requests.iter().any(is_same) {
            self.complaints.push("the bot tried to open a second pull request".to_owned());
            return Err("A pull request already exists");
        }
        let number = self.pull_requests.len() + 1;
        let shown = PullRequest { number: number as u64, ..pull_request };
        self.pull_requests.push(StoredPullRequest { shown, merged_head: None });
        Ok(number)
    }

    fn add_check(&mut self, branch: &str, failure_log: Option<String>) {
        self.checks.push(StoredCheck { commit: self.commit_of(branch).unwrap(), failure_log });
    }
}

fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    command.args(arguments).current_dir(folder).env_clear().env("PATH", std::env::var("PATH").unwrap());
    let output = command.output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim().to_owned())
}
