//! The sections about the bot itself, and the whole that they make.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tracing::Level;
use url::Url;

use super::agents::Agents;
use super::tree::Node;
use super::{Result, Variables, channels, secrets};
use crate::config::{Config, GitConfig, Limits, LogConfig, SlackConfig, StorageConfig, is_secure};

const YEAR: Duration = Duration::from_hours(365 * 24);

/// The names that Slack knows for each emoji. Which of them an event carries is not documented.
const EMOJI: &[(&str, &[&str])] = &[
    ("🛑", &["octagonal_sign", "stop_sign"]),
    ("⏹", &["black_square_for_stop", "stop_button"]),
    ("❌", &["x"]),
    ("⛔", &["no_entry"]),
    ("🚫", &["no_entry_sign"]),
    ("✋", &["hand", "raised_hand"]),
    ("🙅", &["no_good"]),
];

pub fn config(root: &Node, variables: &Variables) -> Result<Config> {
    let mut agents = Agents::read(&root.section("agents"), variables)?;
    let (defaults, channels) = channels::all(root, &mut agents, variables)?;
    let mut config = Config {
        slack: slack(&root.section("slack"))?,
        storage: storage(&root.section("storage"), variables)?,
        limits: limits(&root.section("limits"))?,
        git: git(&root.section("git"))?,
        log: log(&root.section("log"))?,
        listen: root.section("health").read("listen", address)?,
        allowed_channels: root.section("access").read("channels", channels::channel_ids)?,
        defaults,
        channels,
        agents: agents.by_name,
        secrets: Vec::new(),
        environment: secrets::without_tokens(variables),
    };
    config.secrets = secrets::all(&config, &root.section("redact"), variables)?;
    Ok(config)
}

pub fn app(root: &Node) -> Result<(SlackConfig, bool)> {
    Ok((slack(&root.section("slack"))?, channels::names_groups(root)?))
}

fn slack(section: &Node) -> Result<SlackConfig> {
    let reactions = |key, default: usize| {
        let default = EMOJI[..default].iter().flat_map(|(_, names)| *names).map(|name| (*name).to_owned());
        Ok(section.read(key, |list| list.words(reaction))?.map_or_else(|| default.collect(), |names| names.concat()))
    };
    let slack = || Url::parse("https://slack.com/api").expect("this is a URL");
    Ok(SlackConfig {
        api_url: section.read("api_url", api_url)?.unwrap_or_else(slack),
        stop_command: section.read("stop_command", slash_command)?.unwrap_or_else(|| "/stop".to_owned()),
        stop_reactions: reactions("stop_reactions", 2)?,
        placeholder_reactions: reactions("placeholder_reactions", 6)?,
        agent_features: section.read("agent_features", Node::boolean)?.unwrap_or(false),
    })
}

fn api_url(node: &Node) -> Result<Url> {
    let malformed = || node.is_not("a URL such as \"https://slack.com/api\"");
    let url = Url::parse(node.text()?.trim_end_matches('/')).map_err(|_| malformed())?;
    match url.scheme() {
        _ if url.password().is_some() || url.query().is_some() || url.fragment().is_some() => Err(malformed()),
        _ if is_secure(&url) => Ok(url),
        "http" => {
            Err(node.error("http:// would send the tokens in the clear, so it is for loopback only. Use https://."))
        }
        _ => Err(malformed()),
    }
}

fn slash_command(node: &Node) -> Result<String> {
    let text = node.text()?.to_lowercase();
    let name = text.strip_prefix('/').unwrap_or(&text);
    let fits = (1..32).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    fits.then(|| format!("/{name}"))
        .ok_or_else(|| node.is_not("a slash command such as \"/stop\": one word, 32 characters at most"))
}

/// All of Slack's names for one reaction.
fn reaction(node: &Node) -> Result<Vec<String>> {
    let text = node.text()?.to_lowercase();
    let name = text.trim_matches([':', '\u{fe0f}']);
    let name = name.split_once("::skin-tone").map_or(name, |(plain, _)| plain);
    match EMOJI.iter().find(|(emoji, names)| *emoji == name || names.contains(&name)) {
        Some((_, names)) => Ok(names.iter().map(|name| (*name).to_owned()).collect()),
        None if !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-+'".contains(c)) => {
            Ok(vec![name.to_owned()])
        }
        None => Err(node.is_not("Slack's name for an emoji, such as \"octagonal_sign\"")),
    }
}

fn storage(section: &Node, variables: &Variables) -> Result<StorageConfig> {
    let platform = || dirs::data_dir().map(|folder| folder.join("turnwatch"));
    let dir = section.read("dir", |node| node.path(variables))?.or_else(platform);
    let dir = dir.ok_or_else(|| section.error("there is no home folder to keep the database in. Set storage.dir."))?;
    let workspaces = section.read("workspaces", |node| match node.path(variables)? {
        path if dir.starts_with(&path) => Err(node.error("agents may reach this folder, so it can't hold storage.dir")),
        path => Ok(path),
    })?;
    let retention = section.read("retention", |node| node.duration(crate::config::SHORTEST_RETENTION..=100 * YEAR))?;
    Ok(StorageConfig {
        workspaces: workspaces.unwrap_or_else(|| default_workspaces(&dir)),
        retention: retention.unwrap_or(Duration::from_hours(30 * 24)),
        dir,
    })
}

/// Beside the database's folder, which is closed to other users. Where the bot can make no folder there, as in
/// `/var/lib`, it is inside, which serves agents that run as the bot's own user.
fn default_workspaces(dir: &Path) -> PathBuf {
    let inside = dir.join("workspaces");
    let (Some(parent), Some(name)) = (dir.parent(), dir.file_name()) else { return inside };
    let beside = parent.join(format!("{}-workspaces", name.display()));
    let can_make = !parent.exists() || rustix::fs::access(parent, rustix::fs::Access::WRITE_OK).is_ok();
    if beside.exists() || can_make && !inside.exists() { beside } else { inside }
}

fn limits(section: &Node) -> Result<Limits> {
    let usual = Limits::default();
    let count = |key| section.read(key, |node| node.count(100_000));
    let span = |key| section.read(key, |node| node.duration(Duration::from_millis(1)..=YEAR));
    Ok(Limits {
        agents: count("agents")?.unwrap_or(usual.agents),
        agents_per_person: count("agents_per_person")?,
        idle: span("idle")?.unwrap_or(usual.idle),
        background: span("background")?.unwrap_or(usual.background),
        retrying: span("retrying")?.unwrap_or(usual.retrying),
        quiet: span("quiet")?.unwrap_or(usual.quiet),
        approval: span("approval")?.unwrap_or(usual.approval),
        stale_message: span("stale_message")?.unwrap_or(usual.stale_message),
        setup: span("setup")?.unwrap_or(usual.setup),
        shutdown: section.read("shutdown", |node| node.duration(Duration::ZERO..=YEAR))?.unwrap_or(usual.shutdown),
        goal_tokens: section.read("goal_tokens", |node| node.count(1_000_000_000_000))?.unwrap_or(usual.goal_tokens),
        file_bytes: section.read("file_bytes", |node| node.size(1000))?.unwrap_or(usual.file_bytes),
    })
}

fn git(section: &Node) -> Result<GitConfig> {
    let identity = |node: &Node| match node.text()? {
        text if text.contains(['<', '>', '\n']) => Err(node.error("git allows no <, > or line break in this")),
        text => Ok(text),
    };
    let prefix = |node: &Node| match node.optional_text()?.unwrap_or_default() {
        prefix if channels::is_branch(&format!("{prefix}x")) => Ok(prefix),
        _ => Err(node.is_not("the start of a branch's name, such as \"turnwatch/\"")),
    };
    Ok(GitConfig {
        name: section.read("name", identity)?.unwrap_or_else(|| "turnwatch".to_owned()),
        email: section.read("email", identity)?.unwrap_or_else(|| "turnwatch@localhost".to_owned()),
        pass_env: section.read("pass_env", Node::passed_variables)?.unwrap_or_default(),
        branch_prefix: section.read("branch_prefix", prefix)?.unwrap_or_else(|| "turnwatch/".to_owned()),
    })
}

fn log(section: &Node) -> Result<LogConfig> {
    let levels = [
        ("error", Level::ERROR),
        ("warn", Level::WARN),
        ("info", Level::INFO),
        ("debug", Level::DEBUG),
        ("trace", Level::TRACE),
    ];
    Ok(LogConfig {
        level: section.read("level", |node| node.choice(&levels))?.unwrap_or(Level::INFO),
        json: section.read("format", |node| node.choice(&[("text", false), ("json", true)]))?.unwrap_or(false),
    })
}

fn address(node: &Node) -> Result<SocketAddr> {
    let text = node.text()?;
    let whole = match text.rsplit_once(':') {
        None => format!("127.0.0.1:{text}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(_) => text,
    };
    whole.parse().map_err(|_| node.is_not("an address and port such as \"127.0.0.1:8080\""))
}
