//! What a host notes about a thread's folder, in the state folder beside it.

use serde::{Deserialize, Serialize};

use super::origin::REMOTE_BRANCHES;
use super::{Error, Workspace};
use crate::conversation::repo::CheckoutProblem;

const FILE: &str = "workspace.json";
const MAX_BYTES: u64 = 64 << 10;

/// How far the folder has been prepared. It is stored as JSON, so its names must stay.
#[derive(Serialize, Deserialize)]
pub enum Preparation {
    /// No agent has worked in the folder yet, so what it holds may be thrown away.
    Cloning,
    Ready(CloneRecord),
}

/// Where the thread's work began. A shared folder has only a `base`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CloneRecord {
    /// A branch of origin's by its full name, or a commit.
    pub base: Option<String>,
    /// The thread's branch. Without a name, that is its first.
    #[serde(default)]
    pub branch: Option<String>,
    /// Whether that branch has yet to leave the commits of the last pull request for the fresh base.
    #[serde(default)]
    pub must_move: bool,
    /// What the clone has lacked from the start.
    #[serde(default)]
    pub problems: Vec<CheckoutProblem>,
}

impl CloneRecord {
    /// The name of the base, if it is a branch.
    pub fn base_branch(&self) -> Option<&str> {
        self.base.as_deref()?.strip_prefix(REMOTE_BRANCHES)
    }
}

impl Workspace {
    pub(super) async fn preparation(&self) -> Result<Option<Preparation>, Error> {
        let bytes = self.site.read(&self.state_file(FILE), MAX_BYTES).await?;
        bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose().map_err(Error::DamagedRecord)
    }

    /// The record, once the folder is ready.
    pub(super) async fn record(&self) -> Result<Option<CloneRecord>, Error> {
        Ok(if let Some(Preparation::Ready(record)) = self.preparation().await? { Some(record) } else { None })
    }

    pub(super) async fn save_preparation(&self, preparation: &Preparation) -> Result<(), Error> {
        let bytes = serde_json::to_vec(preparation).map_err(Error::DamagedRecord)?;
        Ok(self.site.write(&self.state_file(FILE), bytes).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_releases_record_is_read() {
        let record = serde_json::from_str(r#"{"Ready":{"base":"refs/remotes/origin/main"}}"#).unwrap();
        assert!(matches!(record, Preparation::Ready(record) if record.base_branch() == Some("main")));
    }
}
