//! `turnwatch manifest`: the Slack app that a config needs, and no more.

use crate::config::{self, AppNeeds, ConfigSource, SlackConfig};

const EXAMPLES: &str = "\
Examples:
  turnwatch manifest --link    A link that creates the app
  turnwatch manifest           To paste into Slack's dialog for a new app, or under App Manifest in an app's settings";

/// The arguments of `turnwatch manifest`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ManifestArgs {
    #[command(flatten)]
    source: ConfigSource,
    /// What the bot is called in Slack
    #[arg(long, default_value = "turnwatch", value_parser = app_name)]
    name: String,
    /// Print a link that creates the app from the manifest
    #[arg(long)]
    link: bool,
}

pub fn run(args: &ManifestArgs) -> anyhow::Result<()> {
    let needs = args.source.read()?.app_needs()?;
    check_stop_command(&needs.slack)?;
    let app = App { name: &args.name, needs: &needs };
    super::print(if args.link { app.link() + "\n" } else { app.manifest() })
}

/// Reads a name that Slack takes for both the app and its bot user.
pub fn app_name(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    if !(1..=35).contains(&name.chars().count()) {
        return Err("Slack allows 1 to 35 characters");
    }
    let is_ascii = name.chars().all(|c| c.is_ascii_graphic() || c == ' ');
    if !is_ascii || !name.contains(|c: char| c.is_ascii_alphanumeric()) {
        return Err("Slack makes the bot's username from it, so write it in ASCII, with at least one letter or digit");
    }
    if name.eq_ignore_ascii_case("slackbot") {
        return Err("Slack keeps this name for itself");
    }
    Ok(name.to_owned())
}

/// Slack's own slash commands, as far as they are known. Slack refuses a manifest that has one.
const RESERVED_COMMANDS: &str = "/active /apps /archive /away /collapse /dm /dnd /expand /feed /feedback /huddle \
    /invite /join /kick /leave /me /msg /mute /open /people /prefs /pro /remind /remove /rename /search /shortcuts \
    /shrug /status /topic /who";

/// Refuses a stop command that no app can have.
pub fn check_stop_command(slack: &SlackConfig) -> Result<(), config::Error> {
    let command = &slack.stop_command;
    if RESERVED_COMMANDS.split_whitespace().any(|reserved| reserved == command) {
        let problem =
            format!("{command} is one of Slack's own commands, which no app can have. Choose another, such as /stop.");
        return Err(config::Error { location: "slack.stop_command".to_owned(), problem });
    }
    Ok(())
}

/// A scope of the bot token.
#[derive(Clone, Copy)]
pub struct BotScope {
    pub name: &'static str,
    /// What the bot can't do without it.
    pub purpose: &'static str,
}

const fn scope(name: &'static str, purpose: &'static str) -> BotScope {
    BotScope { name, purpose }
}

/// The scopes that the bot always needs.
const SCOPES: &[BotScope] = &[
    scope("app_mentions:read", "hear mentions"),
    scope("channels:history", "read threads in public channels"),
    scope("channels:read", "list its public channels, to catch up after an outage"),
    scope("chat:write", "answer"),
    scope("commands", "offer the slash command and the message shortcut"),
    scope("files:read", "pass attachments to the agent"),
    scope("files:write", "post files and diffs"),
    scope("groups:history", "read threads in private channels"),
    scope("groups:read", "list its private channels"),
    scope("im:history", "read direct messages"),
    scope("im:read", "list its direct messages"),
    scope("mpim:history", "read group messages"),
    scope("mpim:read", "list its group messages"),
    scope("reactions:read", "stop on a reaction"),
    scope("reactions:write", "mark a message that has to wait"),
    scope("users:read", "name people, and tell guests from members"),
];

/// The events that the bot always subscribes to.
const EVENTS: &[&str] = &[
    "app_home_opened",
    "app_mention",
    "message.channels",
    "message.groups",
    "message.im",
    "message.mpim",
    "reaction_added",
];

/// The scopes that these settings need.
pub fn scopes(needs: &AppNeeds) -> Vec<BotScope> {
    let mut scopes = SCOPES.to_vec();
    if needs.uses_groups {
        scopes.push(scope("usergroups:read", "see who is in the groups that have access"));
    }
    if needs.uses_profiles {
        scopes.push(scope("users:read.email", "credit commits to the people who ask for them"));
    }
    if needs.slack.agent_features {
        scopes.push(scope("assistant:write", "show Slack's own session status"));
    }
    scopes
}

/// The Slack app for one config.
pub struct App<'a> {
    pub name: &'a str,
    pub needs: &'a AppNeeds,
}

impl App<'_> {
    /// The app's manifest, in YAML.
    pub fn manifest(&self) -> String {
        // A JSON string is a YAML string too.
        let name = serde_json::Value::from(self.name);
        let command = &self.needs.slack.stop_command;
        let description = "Each thread is a session of a coding agent";
        let mut agent_view = String::new();
        let mut events = EVENTS.to_vec();
        if self.needs.slack.agent_features {
            agent_view = format!("  agent_view:\n    agent_description: {description}\n");
            events.push("agent_session_stopped");
        }
        let item = |text: &str| format!("      - {text}\n");
        let scopes: String = scopes(self.needs).iter().map(|scope| item(scope.name)).collect();
        let events: String = events.into_iter().map(item).collect();
        format!(
            r#"display_information:
  name: {name}
  description: {description}
features:
{agent_view}  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: {name}
    always_online: true
  shortcuts:
    - name: Stop this thread
      type: message
      callback_id: stop_thread
      description: Stops the agent's work in this thread
  slash_commands:
    - command: {command}
      description: Stop your running thread in this channel
      usage_hint: "[all | link to a thread]"
      should_escape: false
oauth_config:
  scopes:
    bot:
{scopes}settings:
  event_subscriptions:
    bot_events:
{events}  interactivity:
    is_enabled: true
  org_deploy_enabled: false
  socket_mode_enabled: true
  token_rotation_enabled: false
"#
        )
    }

    /// A link that opens Slack's dialog for a new app, with the manifest filled in.
    pub fn link(&self) -> String {
        let manifest: String = url::form_urlencoded::byte_serialize(self.manifest().as_bytes()).collect();
        format!("https://api.slack.com/apps?new_app=1&manifest_yaml={}", manifest.replace('+', "%20"))
    }
}
