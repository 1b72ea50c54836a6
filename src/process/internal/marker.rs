//! The marker that says whose a process is.

use serde::{Deserialize, Serialize};

/// Says whose a process is: `/bot/`, `/bot/thread/`, `/bot/thread/host/` or `/bot/thread/host/program/`. Each covers
/// the longer ones.
///
/// A host or a supervisor has it on its command line, and the program and its descendants inherit it in the environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Marker(pub(super) String);

impl Marker {
    /// The variable that holds a process's marker.
    pub(super) const VARIABLE: &str = "TURNWATCH_OWNER";

    /// The marker that covers all of one bot's processes.
    pub fn of_bot(bot: &str) -> Self {
        Self("/".to_owned()).join(bot)
    }

    /// A longer marker, which this one covers.
    pub fn join(&self, part: &str) -> Self {
        Self(format!("{}{}/", self.0, part.replace('%', "%25").replace('/', "%2F")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The part of `longer` that follows this marker, if this marker covers it.
    pub(super) fn next_part(&self, longer: &[u8]) -> Option<String> {
        let (part, _) = str::from_utf8(longer).ok()?.strip_prefix(&self.0)?.split_once('/')?;
        Some(part.to_owned())
    }

    /// Whether `other` is this marker, or a longer one that starts with it.
    pub(super) fn covers(&self, other: &[u8]) -> bool {
        other.starts_with(self.0.as_bytes())
    }
}
