//! A real Gitea, with a scratch folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use reqwest::{Client, Method, StatusCode};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::{TcpListener, UnixStream};
use tokio::process::{Child, Command};
use tokio_util::task::AbortOnDropHandle;

use super::{FIRST_COMMIT, Forge, PullRequest, Reviewer};
use crate::support::model::WAIT_TIMEOUT;

/// Every account's password.
const PASSWORD: &str = "only-for-tests";
/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;
const REPOSITORY: &str = "/repos/team/app";

/// A running Gitea. The bot's account is an admin of the repository, which it takes to ask who has write access.
pub struct Gitea {
    url: String,
    token: String,
    http: Client,
    _server: Child,
    _relay: AbortOnDropHandle<()>,
    folder: TempDir,
}

impl Gitea {
    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        // Gitea can't choose a free port and tell it, so it listens on a socket behind one of ours.
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        install(folder.path(), &url);
        let admin = ["admin", "user", "create", "--admin", "--username=team", "--email=team@example.com"];
        for arguments in
            [&["migrate"][..], &[&admin[..], &["--password", PASSWORD, "--must-change-password=false"]].concat()]
        {
            let output = command(folder.path()).args(arguments).output().await.unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        let log = fs::File::create(folder.path().join("output")).unwrap();
        let server = command(folder.path()).arg("web").stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let relay = AbortOnDropHandle::new(tokio::spawn(relay(listener, folder.path().join("socket"))));
        #[allow(deprecated, reason = "the client needs a provider, and makes no TLS connection")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let mut gitea = Self { url, token: String::new(), http, _server: server, _relay: relay, folder };
        gitea.fill().await;
        gitea
    }

    /// Opens a pull request of Cleo's.
    pub async fn open(&self, branch: &str) {
        let pull_request = json!({"head": branch, "base": "main", "title": "Cleo's work", "body": "By hand"});
        self.call("cleo", Method::POST, &format!("{REPOSITORY}/pulls"), pull_request).await;
    }

    async fn fill(&mut self) {
        let repository = json!({"name": "app", "private": true, "default_branch": "main"});
        self.call("team", Method::POST, "/user/repos", repository).await;
        for (name, permission) in [("bot", "admin"), ("cleo", "write"), ("eve", "read")] {
            let email = format!("{name}@example.com");
            let user = json!({"username": name, "email": email, "password": PASSWORD, "must_change_password": false});
            self.call("team", Method::POST, "/admin/users", user).await;
            let path = format!("{REPOSITORY}/collaborators/{name}");
            self.call("team", Method::PUT, &path, json!({"permission": permission})).await;
        }
        let token = json!({"name": "turnwatch", "scopes": ["write:repository", "read:user"]});
        self.call("bot", Method::POST, "/users/bot/tokens", token).await["sha1"]
            .as_str()
            .unwrap()
            .clone_into(&mut self.token);
        self.as_cleo(FIRST_COMMIT).await;
        self.until_not_empty().await;
    }

    /// Gitea takes in a push in the background, and has no pull requests for a repository that it thinks is empty.
    async fn until_not_empty(&self) {
        let waiting = async {
            while self.call("team", Method::GET, REPOSITORY, Value::Null).await["empty"] != false {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(WAIT_TIMEOUT, waiting).await.expect("Gitea never took in the first push");
    }

    /// Makes a call, and repeats it while Gitea is starting or still finding out whether it can merge.
    async fn call(&self, user: &str, method: Method, path: &str, body: Value) -> Value {
        let calling = async {
            loop {
                let request = self.http.request(method.clone(), format!("{}/api/v1{path}", self.url));
                match request.basic_auth(user, Some(PASSWORD)).json(&body).send().await {
                    Ok(response) if response.status() != StatusCode::METHOD_NOT_ALLOWED => break response,
                    _ => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        };
        let response = tokio::time::timeout(WAIT_TIMEOUT, calling).await.unwrap_or_else(|_| {
            panic!("Gitea never took {path}:\n{}", fs::read_to_string(self.folder.path().join("output")).unwrap())
        });
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{path}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }
}

impl Forge for Gitea {
    fn kind(&self) -> &'static str {
        "gitea"
    }

    fn url(&self) -> &str {
        &self.url
    }

    fn token(&self) -> &str {
        &self.token
    }

    fn remote(&self) -> String {
        format!("{}.git", self.page().replace("://", &format!("://cleo:{PASSWORD}@")))
    }

    async fn pull_requests(&self) -> Vec<PullRequest> {
        let listed =
            self.call("cleo", Method::GET, &format!("{REPOSITORY}/pulls?state=all&sort=oldest"), Value::Null).await;
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let read = |it: &Value| PullRequest {
            number: it["number"].as_u64().unwrap(),
            title: text(&it["title"]),
            body: text(&it["body"]),
            branch: text(&it["head"]["label"]),
            base: text(&it["base"]["label"]),
            is_draft: it["draft"] == true,
        };
        listed.as_array().unwrap().iter().map(read).collect()
    }

    async fn fail_check(&self, branch: &str, output: &str) {
        let commit = self.as_cleo(&format!("git rev-parse origin/{branch}")).await;
        let status = json!({"state": "failure", "context": "tests", "description": output});
        self.call("cleo", Method::POST, &format!("{REPOSITORY}/statuses/{commit}"), status).await;
    }

    async fn review(&self, number: u64, reviewer: Reviewer, comment: &str) {
        // An author can only comment on their own pull request.
        let event = if reviewer == Reviewer::Bot { "COMMENT" } else { "REQUEST_CHANGES" };
        let comments = json!([{"path": "app.conf", "new_position": 1, "body": comment}]);
        let review = json!({"event": event, "body": "One thing.", "comments": comments});
        self.call(reviewer.login(), Method::POST, &format!("{REPOSITORY}/pulls/{number}/reviews"), review).await;
    }

    async fn merge(&self, number: u64) {
        let path = format!("{REPOSITORY}/pulls/{number}");
        self.call("cleo", Method::PATCH, &path, json!({"title": "No draft any more"})).await;
        let merge = json!({"Do": "squash", "delete_branch_after_merge": true});
        self.call("cleo", Method::POST, &format!("{path}/merge"), merge).await;
    }
}

/// Gives the folder its settings, and a copy of the program that Gitea's user is sure to reach.
fn install(folder: &Path, url: &str) {
    let usual = || Path::new(env!("CARGO_MANIFEST_DIR")).join("target/gitea/bin/gitea");
    let program = std::env::var_os("TURNWATCH_GITEA").map_or_else(usual, PathBuf::from);
    // A copy that this process wrote could still be open in a child of another test, and would then not run.
    assert!(std::process::Command::new("cp").arg(program).arg(folder.join("gitea")).status().unwrap().success());
    let settings = format!(
        "[server]\nPROTOCOL = http+unix\nHTTP_ADDR = {}/socket\nROOT_URL = {url}/\nDISABLE_SSH = true\n\
         OFFLINE_MODE = true\nLFS_START_SERVER = true\n[database]\nDB_TYPE = sqlite3\nSQLITE_TIMEOUT = 60000\n\
         [security]\nINSTALL_LOCK = true\n[cron.update_checker]\nENABLED = false\n[log]\nLEVEL = Warn\n",
        folder.display()
    );
    fs::write(folder.join("app.ini"), settings).unwrap();
    if rustix::process::geteuid().is_root() {
        for path in [folder, &folder.join("app.ini")] {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }
}

fn command(folder: &Path) -> Command {
    let mut command = Command::new(folder.join("gitea"));
    command.arg("--work-path").arg(folder).arg("--config").arg(folder.join("app.ini")).current_dir(folder);
    command.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("HOME", folder).env("USER", "gitea");
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

async fn relay(listener: TcpListener, socket: PathBuf) {
    while let Ok((mut client, _)) = listener.accept().await {
        if let Ok(mut server) = UnixStream::connect(&socket).await {
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    }
}
