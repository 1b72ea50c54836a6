//! Signing in with a key from the environment, which the app-server does not do by itself.

use std::path::{Path, PathBuf};

use crate::process::Site;

/// The most bytes of `auth.json` that are read. No real one has as many.
const MAX_AUTH_BYTES: u64 = 1 << 20;

/// The key to sign in with, if any.
///
/// `OPENAI_API_KEY` is often set for other programs, so unlike `CODEX_API_KEY` it does not displace a saved sign-in.
pub async fn api_key(site: &Site) -> Option<String> {
    if let Some(key) = variable(site, "CODEX_API_KEY") {
        return Some(key.to_owned());
    }
    let key = variable(site, "OPENAI_API_KEY")?;
    let in_home = || Some(Path::new(variable(site, "HOME")?).join(".codex"));
    let home = variable(site, "CODEX_HOME").map(PathBuf::from).or_else(in_home).unwrap_or_default();
    let saved = site.read(&home.join("auth.json"), MAX_AUTH_BYTES).await;
    if matches!(saved, Ok(None)) { Some(key.to_owned()) } else { None }
}

/// The settings that go with such a key. They keep it off the disk, and send it only to the address that it is for.
pub fn settings_for_key(site: &Site) -> Vec<String> {
    let address = variable(site, "OPENAI_BASE_URL").map(|url| format!("openai_base_url={}", toml::Value::from(url)));
    address.into_iter().chain([r#"cli_auth_credentials_store="ephemeral""#.to_owned()]).collect()
}

fn variable<'a>(site: &'a Site, name: &str) -> Option<&'a str> {
    site.variable(name).map(str::trim).filter(|value| !value.is_empty())
}
