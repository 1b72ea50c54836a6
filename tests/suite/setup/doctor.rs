use std::fs;
use std::os::unix::fs::PermissionsExt;

use turnwatch::demo::slack::Options;

use super::{assert_output, bot, set};
use crate::support::agents::{RealAgent, RealAgentSetup};
use crate::support::bot::Bot;
use crate::support::model::ScriptedModel;

#[tokio::test]
async fn a_sound_set_up_passes_and_nothing_is_left_behind() {
    let bot = bot().await;
    let lines = [
        "ok    bot token: @turnwatch",
        "ok    scopes",
        "ok    access: Ana, Ben",
        "ok    app token",
        "ok    database",
        "ok    agent main",
        "warn  agent main: can read the bot's secrets: the database",
        "Ready to run",
    ];
    assert_output(&bot, &bot.cli(&["doctor"]).await, 0, &lines);
    assert_eq!(fs::read_dir(bot.path("workspaces")).unwrap().count(), 0);
    assert!(!bot.path("state").exists());
    bot.finish().await;
}

#[tokio::test]
async fn swapped_tokens_are_named_and_the_other_checks_go_on() {
    let mut bot = bot().await;
    let bot_token = bot.slack.bot_token();
    let app_token = bot.slack.app_token();
    set(&mut bot, "SLACK_BOT_TOKEN", Some(&app_token));
    set(&mut bot, "SLACK_APP_TOKEN", Some(&bot_token));
    assert_output(
        &bot,
        &bot.cli(&["doctor"]).await,
        1,
        &["the two tokens are swapped", "ok    agent main", "1 check failed"],
    );
    bot.finish().await;
}

#[tokio::test]
async fn each_refused_token_is_named() {
    let mut bot = bot().await;
    set(&mut bot, "SLACK_BOT_TOKEN", Some("xoxb-1-revoked"));
    set(&mut bot, "SLACK_APP_TOKEN", Some("xapp-1-revoked"));
    assert_output(&bot, &bot.cli(&["doctor"]).await, 1, &["refused SLACK_BOT_TOKEN", "refused SLACK_APP_TOKEN"]);
    bot.finish().await;
}

#[tokio::test]
async fn tokens_of_two_different_apps_fail() {
    let bot = Bot::new(Options { socket_app: "A0ANOTHER01", ..Options::default() }).await;
    let said = ["FAIL  app token: the tokens are of two different apps", "A0TURNWATCH", "A0ANOTHER01"];
    assert_output(&bot, &bot.cli(&["doctor"]).await, 1, &said);
    bot.finish().await;
}

#[tokio::test]
async fn empty_certificate_variables_count_as_not_set() {
    let mut bot = bot().await;
    // The stand-in speaks no TLS, so the call fails, but only after HTTPS has been set up.
    bot.configure(&format!("slack.api_url = '{}'", bot.slack.api_url().replace("http:", "https:")));
    let unset = assert_output(&bot, &bot.cli(&["doctor"]).await, 1, &["FAIL  bot token"]);
    for (file, folder) in [(Some(""), None), (Some(""), Some("")), (None, Some(" ")), (Some("\"\""), None)] {
        set(&mut bot, "SSL_CERT_FILE", file);
        set(&mut bot, "SSL_CERT_DIR", folder);
        assert_eq!(assert_output(&bot, &bot.cli(&["doctor"]).await, 1, &[]), unset);
    }
    bot.finish().await;
}

#[tokio::test]
async fn the_hard_limit_on_open_files_is_compared_with_the_number_of_agents() {
    let mut bot = bot().await;
    bot.launcher = ["sh", "-c", "ulimit -Sn 100 && ulimit -Hn 300 && exec \"$@\"", "sh"].into();
    assert_output(&bot, &bot.cli(&["doctor"]).await, 0, &["ok    open files: the limit of 300"]);
    bot.configure("limits.agents = 100");
    assert_output(&bot, &bot.cli(&["doctor"]).await, 0, &["warn  open files", "limits.agents = 100 needs up to 928"]);
    bot.finish().await;
}

#[tokio::test]
async fn a_missing_scope_fails_only_if_the_config_needs_it() {
    let mut options = Options::default();
    options.scopes.retain(|scope| *scope != "usergroups:read");
    let mut bot = Bot::new(options).await;
    assert_output(&bot, &bot.cli(&["doctor"]).await, 0, &["ok    scopes"]);
    bot.configure("access.groups = ['S1']");
    assert_output(
        &bot,
        &bot.cli(&["doctor"]).await,
        1,
        &["FAIL  scopes: usergroups:read is missing", "turnwatch manifest"],
    );
    bot.finish().await;
}

#[tokio::test]
async fn an_id_that_is_nobodys_fails_only_if_nobody_is_left() {
    let mut bot = bot().await;
    bot.configure(&format!("access.users = ['{}', 'U0GONE']", bot.ana.id));
    assert_output(&bot, &bot.cli(&["doctor"]).await, 0, &["warn  access", "U0GONE"]);
    bot.configure("access.users = ['U0GONE']");
    assert_output(&bot, &bot.cli(&["doctor"]).await, 1, &["FAIL  access"]);
    bot.finish().await;
}

#[tokio::test]
async fn tokens_in_a_dotenv_file_work_and_its_readers_are_named() {
    let mut bot = bot().await;
    let text = format!(
        "\u{feff}export SLACK_BOT_TOKEN=\"{}\"\r\n\r\nSLACK_APP_TOKEN = {} # socket\r\n",
        bot.slack.bot_token(),
        bot.slack.app_token()
    );
    let file = bot.path(".env");
    fs::write(&file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    set(&mut bot, "SLACK_BOT_TOKEN", None);
    set(&mut bot, "SLACK_APP_TOKEN", None);
    let exposed = format!("can read the bot's secrets: the database, {}", file.display());
    assert_output(
        &bot,
        &bot.cli(&["doctor"]).await,
        0,
        &["ok    bot token", "ok    app token", "fix: chmod 600", &exposed],
    );
    bot.finish().await;
}

#[tokio::test]
async fn every_broken_thing_comes_with_its_fix() {
    let mut bot = bot().await;
    let git = std::process::Command::new("git").args(["init", "--quiet", "--bare"]).arg(bot.path("app.git")).status();
    assert!(git.unwrap().success());
    fs::write(bot.path("state"), "").unwrap();
    bot.configure(
        "agents.absent = { kind = 'codex', command = 'no-such-agent' }
        channels.C1.agent = 'absent'
        channels.C2.workdir = 'no-such-folder'
        channels.C3.repo = 'no-such.git'
        channels.C4 = { repo = 'app.git', base = 'no-such-branch' }
        channels.C5.repo = 'app.git'",
    );
    let fixes = [
        "or set storage.dir",
        "fix: install no-such-agent",
        "fix: create this folder",
        "fix: check repo",
        "fix: set base",
        "threads start from an empty repository",
        "5 checks failed",
    ];
    assert_output(&bot, &bot.cli(&["doctor"]).await, 1, &fixes);
    bot.finish().await;
}

#[tokio::test]
async fn a_running_bot_is_noticed_and_a_broken_database_fails() {
    let mut bot = Bot::running().await;
    assert_output(&bot, &bot.cli(&["doctor"]).await, 0, &["ok    database: sound", "the app has 1 more open"]);
    bot.terminate().await;

    let file = bot.path("state/turnwatch.db");
    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 9999).unwrap();
    assert_output(&bot, &bot.cli(&["doctor"]).await, 1, &["FAIL  database", "newer version"]);
    fs::write(&file, [7; 8192]).unwrap();
    assert_output(&bot, &bot.cli(&["doctor"]).await, 1, &["FAIL  database", "backup"]);
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents"]
async fn real_agents_tell_their_version_and_sign_in() {
    let model = ScriptedModel::start();
    for real_agent in [RealAgent::Codex, RealAgent::Claude] {
        let mut bot = bot().await;
        let mut setup = RealAgentSetup::new(real_agent, &bot.path("home"), &bot.workdir(), model.url());
        bot.configure(&setup.toml());
        assert_output(&bot, &bot.cli(&["doctor"]).await, 0, &["ok    agent main"]);
        setup.sign_out();
        bot.unset("agents", "main");
        bot.configure(&setup.toml());
        assert_output(&bot, &bot.cli(&["doctor"]).await, 1, &["not signed in\n      fix: "]);
        bot.finish().await;
    }
    assert_eq!(model.served(), 0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs the real agents"]
async fn a_sandbox_that_cannot_start_fails_unless_permissions_needs_none() {
    // The limit is that of the new user namespace, so the machine's own stays as it is.
    let forbid = r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$@""#;
    let failure =
        ["FAIL  agent main: its sandbox can't start", "bwrap: ", "Docker: ", "Kubernetes: ", "1 check failed"];
    let model = ScriptedModel::start();
    for real_agent in [RealAgent::Codex, RealAgent::CodexTui] {
        let mut bot = bot().await;
        bot.configure(&RealAgentSetup::new(real_agent, &bot.path("home"), &bot.workdir(), model.url()).toml());
        for permissions in ["ask", "edits"] {
            bot.configure(&format!("agents.main.permissions = '{permissions}'"));
            bot.launcher.clear();
            assert!(!assert_output(&bot, &bot.cli(&["doctor"]).await, 0, &[]).contains("sandbox"));
            bot.launcher = ["unshare", "--map-root-user", "sh", "-c", forbid, "sh"].into();
            assert_output(&bot, &bot.cli(&["doctor"]).await, 1, &failure);
        }
        bot.configure("agents.main.permissions = 'full'");
        assert!(!assert_output(&bot, &bot.cli(&["doctor"]).await, 0, &[]).contains("sandbox"));
        bot.finish().await;
    }
    assert_eq!(model.served(), 0);
}

#[tokio::test]
async fn an_agent_whose_usage_may_not_be_counted_is_named_once_there_is_a_budget() {
    let mut bot = bot().await;
    bot.configure("budgets.cap = { per = 'run', usd = 5 }");
    assert_output(&bot, &bot.cli(&["doctor"]).await, 0, &["warn  budgets for main: its usage can't be counted"]);
    bot.finish().await;
}

#[tokio::test]
async fn an_acp_agent_that_may_not_ask_is_named() {
    // It answers the greeting, opens a session with the modes `turbo` and `$0`, and refuses to change the mode.
    let script = r#"
        read -r _; echo '{"id":1,"result":{}}'
        read -r _; echo '{"id":2,"result":{"sessionId":"s","modes":{"availableModes":[{"id":"turbo"},{"id":"'$0'"}]}}}'
        read -r _; echo '{"id":3,"error":{"code":1,"message":"locked"}}'
        read -r _"#;
    for (mode, status, line) in [
        ("eco", 0, "warn  agent main: main may write files and run commands without asking"),
        ("default", 1, "FAIL  agent main: main could not be put in its mode default"),
    ] {
        let mut bot = bot().await;
        bot.unset("agents", "main");
        let command = toml::Value::from(vec!["sh", "-c", script, mode]);
        bot.configure(&format!("[agents.main]\nkind = 'acp'\ncommand = {command}"));
        assert_output(&bot, &bot.cli(&["doctor"]).await, status, &[line]);
        bot.finish().await;
    }
}
