//! The `[log]` section.

use serde::{Deserialize, Deserializer};
use tracing::Level;

use super::load::values;

/// What the bot logs, and in which form.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub struct LogConfig {
    #[serde(deserialize_with = "level")]
    pub level: Level,
    /// Whether each record is a line of JSON instead of text.
    #[serde(rename = "format", deserialize_with = "is_json")]
    pub json: bool,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self { level: Level::INFO, json: false }
    }
}

fn level<'de, D: Deserializer<'de>>(value: D) -> Result<Level, D::Error> {
    let levels = [
        ("error", Level::ERROR),
        ("warn", Level::WARN),
        ("info", Level::INFO),
        ("debug", Level::DEBUG),
        ("trace", Level::TRACE),
    ];
    values::choice(value, &levels)
}

fn is_json<'de, D: Deserializer<'de>>(value: D) -> Result<bool, D::Error> {
    values::choice(value, &[("text", false), ("json", true)])
}
