//! The `[git]` section, and git's rules for names.

use serde::{Deserialize, Deserializer};

use super::load::values;

/// How agents commit and push.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct GitConfig {
    /// The committer of an agent's commits, and their author unless the person who asked is known.
    #[serde(deserialize_with = "identity")]
    pub name: String,
    #[serde(deserialize_with = "identity")]
    pub email: String,
    /// Variables to pass on for credentials, such as `SSH_AUTH_SOCK` or `GH_TOKEN`.
    #[serde(deserialize_with = "values::variables_to_pass")]
    pub pass_env: Vec<String>,
    /// What the name of each thread's branch starts with.
    #[serde(deserialize_with = "branch_prefix")]
    pub branch_prefix: String,
    /// Whether a person without a `[people]` section is known by their Slack profile, which takes one more scope.
    #[serde(deserialize_with = "values::boolean")]
    pub slack_profiles: bool,
}

impl Default for GitConfig {
    fn default() -> Self {
        Self {
            name: "turnwatch".to_owned(),
            email: "turnwatch@localhost".to_owned(),
            pass_env: Vec::new(),
            branch_prefix: "turnwatch/".to_owned(),
            slack_profiles: false,
        }
    }
}

pub(super) fn identity<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    values::one(value, |text| {
        let identity = text.required()?;
        if identity.contains(['<', '>', '\n']) {
            return Err("git allows no <, > or line break in this".into());
        }
        Ok(identity.to_owned())
    })
}

fn branch_prefix<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    values::one(value, |text| {
        let prefix = text.optional().unwrap_or_default();
        if !is_branch_name(&format!("{prefix}x")) {
            return Err(text.is_not("the start of a branch's name, such as \"turnwatch/\""));
        }
        Ok(prefix.to_owned())
    })
}

/// Whether git takes a repository's source for a URL or `host:path`, which it does if a colon comes before any slash.
pub fn is_remote(source: &str) -> bool {
    source.split('/').next().is_some_and(|start| start.contains(':'))
}

/// Whether `git check-ref-format --branch` would accept the name.
pub fn is_branch_name(name: &str) -> bool {
    let is_bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    !(name.starts_with('-')
        || name.ends_with('.')
        || name.contains("..")
        || name.contains("@{")
        || name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        || name.split('/').any(is_bad_part))
}
