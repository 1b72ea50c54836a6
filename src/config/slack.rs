//! The `[slack]` section.

use serde::{Deserialize, Deserializer};
use url::Url;

use super::load::values::{self, Problem, Scalar};
use super::secure_url;

/// How the bot reaches Slack, and what stops it there.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct SlackConfig {
    #[serde(deserialize_with = "api_url")]
    pub api_url: Url,
    /// The slash command that stops work, with its slash: `/stop`.
    #[serde(deserialize_with = "slash_command")]
    pub stop_command: String,
    /// Reactions that stop a thread from any of its messages.
    #[serde(deserialize_with = "reactions")]
    pub stop_reactions: Vec<String>,
    /// Reactions that stop a placeholder's work, when they are on that placeholder.
    #[serde(deserialize_with = "reactions")]
    pub placeholder_reactions: Vec<String>,
    /// Whether the app uses Slack's own features for agents, such as the session status.
    #[serde(deserialize_with = "values::boolean")]
    pub agent_features: bool,
}

impl Default for SlackConfig {
    fn default() -> Self {
        let names = |emoji: &[&str]| emoji.iter().filter_map(|emoji| known_names(emoji)).flatten().collect();
        Self {
            api_url: Url::parse("https://slack.com/api").expect("this is a URL"),
            stop_command: "/stop".to_owned(),
            stop_reactions: names(&["🛑", "⏹"]),
            placeholder_reactions: names(&["🛑", "⏹", "❌", "⛔", "🚫", "✋"]),
            agent_features: false,
        }
    }
}

/// The settings that the Slack app's manifest depends on.
pub struct AppNeeds {
    pub slack: SlackConfig,
    /// Whether any user group is named, which takes one more scope.
    pub uses_groups: bool,
    /// Whether commits are credited by people's Slack profiles, which takes another.
    pub uses_profiles: bool,
}

fn api_url<'de, D: Deserializer<'de>>(value: D) -> Result<Url, D::Error> {
    values::one(value, |text| secure_url::parse(text, "https://slack.com/api"))
}

fn slash_command<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    values::one(value, |text| {
        let command = text.required()?.to_lowercase();
        let name = command.strip_prefix('/').unwrap_or(&command);
        if !(1..32).contains(&name.len()) || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
            return Err(text.is_not("a slash command such as \"/stop\": one word, 32 characters at most"));
        }
        Ok(format!("/{name}"))
    })
}

fn reactions<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    Ok(values::words(value, reaction_names)?.concat())
}

/// All of Slack's names for one reaction.
fn reaction_names(text: &Scalar) -> Result<Vec<String>, Problem> {
    const EMOJI_PRESENTATION: char = '\u{fe0f}';
    let written = text.required()?.to_lowercase();
    let name = written.trim_matches([':', EMOJI_PRESENTATION]);
    let name = name.split_once("::skin-tone").map_or(name, |(plain, _)| plain);
    if let Some(names) = known_names(name) {
        return Ok(names);
    }
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-+'".contains(c)) {
        return Err(text.is_not("Slack's name for an emoji, such as \"octagonal_sign\""));
    }
    Ok(vec![name.to_owned()])
}

/// The names that Slack knows for some emoji. Which of them an event carries is not documented.
const EMOJI: &[(&str, &[&str])] = &[
    ("🛑", &["octagonal_sign", "stop_sign"]),
    ("⏹", &["black_square_for_stop", "stop_button"]),
    ("❌", &["x"]),
    ("⛔", &["no_entry"]),
    ("🚫", &["no_entry_sign"]),
    ("✋", &["hand", "raised_hand"]),
    ("🙅", &["no_good"]),
];

/// Looks up an emoji, or one of its names, in [`EMOJI`].
fn known_names(wanted: &str) -> Option<Vec<String>> {
    let (_, names) = EMOJI.iter().find(|(emoji, names)| *emoji == wanted || names.contains(&wanted))?;
    Some(values::owned(names))
}
