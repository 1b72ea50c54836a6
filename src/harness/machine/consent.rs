//! What a request for approval shows, and what has been allowed for a thread.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use similar::TextDiff;

use super::{Effect, Out};
use crate::conversation::SessionId;
use crate::conversation::agent::Subject;
use crate::process::{self, Site};

/// How many requests may be open at once. Further ones are denied.
pub const OPEN_LIMIT: usize = 64;
/// The largest file whose change is shown as a diff.
pub const FILE_LIMIT: u64 = 4 << 20;
/// For the text of all that a thread has allowed. Beyond it the oldest is forgotten, and so asks again.
const GRANTS_LIMIT: usize = 256 << 10;
/// After this a diff is still exact, but no longer the shortest. The whole bot waits for it.
const DIFF_PATIENCE: Duration = Duration::from_millis(50);

/// What "Allow for this thread" covers: no more than the card showed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grant {
    /// This very command line.
    Command(String),
    /// Any change to these files.
    Edit(Vec<PathBuf>),
    /// This tool with this input.
    Tool(String, String),
}

impl Grant {
    /// `paths` are the files that a diff changes.
    pub fn of(subject: &Subject, paths: &[PathBuf]) -> Option<Self> {
        match subject {
            Subject::Command(command) => Some(Self::Command(command.clone())),
            Subject::Diff(_) if !paths.is_empty() => Some(Self::Edit(paths.to_vec())),
            Subject::Tool { name, input } => Some(Self::Tool(name.clone(), input.clone())),
            Subject::Diff(_) | Subject::Screen(_) | Subject::Questions(_) => None,
        }
    }

    fn size(&self) -> usize {
        let text = match self {
            Self::Command(command) => command.len(),
            Self::Edit(paths) => paths.iter().map(|path| path.as_os_str().len() + size_of::<PathBuf>()).sum(),
            Self::Tool(name, input) => name.len() + input.len(),
        };
        size_of::<Self>() + text
    }
}

/// We remember these ourselves, because an agent's own "always" may write to a settings file that other threads read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grants {
    session: Option<SessionId>,
    granted: VecDeque<Grant>,
}

impl Grants {
    /// What was allowed in `session`. A new session starts with nothing.
    pub async fn load(site: &Site, session: Option<&SessionId>) -> Self {
        if session.is_none() {
            return Self::default();
        }
        // JSON's escapes make a byte up to six.
        let saved = match site.read(&file(site), 8 * GRANTS_LIMIT as u64).await {
            Ok(None) => Ok(Self::default()),
            Ok(Some(bytes)) => serde_json::from_slice(&bytes).map_err(|_| "the file is damaged".to_owned()),
            Err(error) => Err(error.to_string()),
        };
        let saved = saved.inspect_err(|error| tracing::warn!(%error, "what a thread allowed will be asked again"));
        saved.ok().filter(|saved: &Self| saved.session.as_ref() == session).unwrap_or_default()
    }

    pub(super) async fn save(&self, site: &Site) -> Result<(), String> {
        let bytes = serde_json::to_vec(self).map_err(|error| error.to_string())?;
        site.write(&file(site), bytes).await.map_err(|error: process::Error| error.to_string())
    }

    pub fn cover(&self, grant: Option<&Grant>) -> bool {
        grant.is_some_and(|grant| self.granted.contains(grant))
    }

    pub fn add(&mut self, grant: Option<Grant>, session: Option<&SessionId>, out: &mut Out) {
        let Some(grant) = grant.filter(|grant| grant.size() <= GRANTS_LIMIT) else { return };
        self.session = session.cloned();
        self.granted.push_back(grant);
        while self.granted.iter().map(Grant::size).sum::<usize>() > GRANTS_LIMIT {
            self.granted.pop_front();
        }
        out.push(Effect::Save(self.clone()));
    }
}

fn file(site: &Site) -> PathBuf {
    site.state_folder().join("allowed-for-thread.json")
}

/// A unified diff. Without `old` the file is new.
pub fn diff(path: &Path, old: Option<&str>, new: &str) -> String {
    let path = path.to_string_lossy();
    let changes = TextDiff::configure().timeout(DIFF_PATIENCE).diff_lines(old.unwrap_or_default(), new);
    format!("--- {}\n+++ {path}\n{}", if old.is_some() { &path } else { "/dev/null" }, changes.unified_diff())
}

/// A tool that is neither a command nor an edit, with all of its input.
pub fn tool(name: &str, input: &Value) -> Subject {
    Subject::Tool { name: name.to_owned(), input: if input.is_null() { String::new() } else { format!("{input:#}") } }
}
