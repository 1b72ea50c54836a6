//! The `[storage]` section.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::load::values::{self, Scalar, YEAR};
use super::load::{ConfigDocument, Result};

/// The least that `storage.retention` can be, which is as far back as catching up reads.
pub const SHORTEST_RETENTION: Duration = Duration::from_hours(7 * 24);

/// Where the bot keeps its data, and for how long.
#[derive(Clone, Debug)]
pub struct StorageConfig {
    /// The folder of the database, which only the bot may read.
    pub dir: PathBuf,
    /// The folder of the threads' folders and the repositories' mirrors, which agents may reach.
    pub workspaces: PathBuf,
    /// How long text and receipts are kept. It is at least [`SHORTEST_RETENTION`].
    pub retention: Duration,
}

/// The keys of `[storage]`, before their paths are resolved.
#[derive(Deserialize)]
#[serde(default)]
pub(super) struct StorageSection {
    dir: Option<Spanned<Scalar>>,
    workspaces: Option<Spanned<Scalar>>,
    #[serde(deserialize_with = "retention")]
    retention: Duration,
}

impl Default for StorageSection {
    fn default() -> Self {
        Self { dir: None, workspaces: None, retention: Duration::from_hours(30 * 24) }
    }
}

impl StorageConfig {
    pub(super) fn read(document: &ConfigDocument) -> Result<Self> {
        let section = document.section("storage");
        let keys: StorageSection = document.read(&section)?;
        let dir = match &keys.dir {
            Some(dir) => document.path(dir)?,
            None => {
                let no_home = "there is no home folder to keep the database in. Set storage.dir.";
                dirs::data_dir().ok_or_else(|| document.error(&section, no_home))?.join("turnwatch")
            }
        };
        let workspaces = match &keys.workspaces {
            Some(written) => {
                let path = document.path(written)?;
                if dir.starts_with(&path) {
                    return Err(document.error(written, "agents may reach this folder, so it can't hold storage.dir"));
                }
                path
            }
            None => default_workspaces(&dir),
        };
        Ok(Self { dir, workspaces, retention: keys.retention })
    }
}

fn retention<'de, D: Deserializer<'de>>(value: D) -> Result<Duration, D::Error> {
    values::one(value, |text| text.duration(SHORTEST_RETENTION..=100 * YEAR))
}

/// Chooses a folder beside the database's, since that one is closed to other users.
///
/// Where the bot can make no folder there, as in `/var/lib`, it chooses one inside, which serves agents that run as the
/// bot's own user.
fn default_workspaces(dir: &Path) -> PathBuf {
    let inside = dir.join("workspaces");
    let (Some(parent), Some(name)) = (dir.parent(), dir.file_name()) else { return inside };
    let beside = parent.join(format!("{}-workspaces", name.display()));
    let can_make_beside = !parent.exists() || rustix::fs::access(parent, rustix::fs::Access::WRITE_OK).is_ok();
    if beside.exists() || can_make_beside && !inside.exists() { beside } else { inside }
}
