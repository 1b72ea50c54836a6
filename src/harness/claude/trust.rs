//! Makes a repository's settings apply in full.
//!
//! In a folder that nobody has accepted at a terminal, Claude Code ignores the settings that permit something.
//! Accepting it would add every clone to the operator's own file, so those settings are passed on the command line.

use std::path::Path;

use serde::Deserialize;
use serde_with::apply;

use crate::harness::json::{self, TextList, or_default};
use crate::process::Site;

const SETTINGS_FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// A settings file, as far as trust changes what it does.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct RepoSettings {
    permissions: RepoPermissions,
}

/// What a settings file permits.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepoPermissions {
    allow: TextList,
    additional_directories: TextList,
}

/// The arguments that permit what the working folder's settings do. The error is a sentence for the thread.
pub async fn arguments(site: &Site) -> Result<Vec<String>, String> {
    let mut arguments = Vec::new();
    for file in SETTINGS_FILES {
        let read = site.read(Path::new(file), MAX_SETTINGS_BYTES).await;
        let text = read.map_err(|error| format!("The rules in {file} don't apply, since it can't be read: {error}"))?;
        let RepoSettings { permissions } =
            json::parse(String::from_utf8_lossy(&text.unwrap_or_default()).trim_start_matches('\u{feff}').as_bytes());
        arguments.extend(permissions.allow.texts().map(|rule| format!("--allowedTools={rule}")));
        arguments.extend(permissions.additional_directories.texts().map(|folder| format!("--add-dir={folder}")));
    }
    Ok(arguments)
}
