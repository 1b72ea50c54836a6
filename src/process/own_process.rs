//! The bot's own process: what its children inherit from it, and what they must not.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::config::Environment;

/// Variables that describe the bot's user, and so are wrong for another user.
pub(super) const USER_VARIABLES: &[&str] =
    &["HOME", "USER", "LOGNAME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"];

/// Variables that name files on the bot's machine, and so are wrong in a container.
pub(super) const MACHINE_VARIABLES: &[&str] = &[
    "PATH",
    "SHELL",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];

/// Variables that are right wherever a program runs.
const PORTABLE_VARIABLES: &[&str] = &[
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
];

/// The part of the bot's environment that any program gets, and the variables named in `extra`.
///
/// The bot's Slack tokens are left out even when they are named.
pub fn base_environment(
    environment: &Environment,
    extra: impl IntoIterator<Item = impl AsRef<str>>,
) -> BTreeMap<String, String> {
    let lookup = |name: &str| environment.0.get_key_value(name);
    let usual =
        USER_VARIABLES.iter().chain(MACHINE_VARIABLES).chain(PORTABLE_VARIABLES).filter_map(|name| lookup(name));
    usual
        // Some programs take an empty one for a path, and then trust no certificate.
        .filter(|(name, _)| !name.starts_with("SSL_CERT_") || environment.get(name).is_some())
        .chain(extra.into_iter().filter_map(|name| lookup(name.as_ref())))
        .filter(|(name, _)| !name.starts_with("SLACK_BOT_TOKEN") && !name.starts_with("SLACK_APP_TOKEN"))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// On Linux, makes this process's environment and memory unreadable to every other process but root's.
pub fn protect_self() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}

/// Gives this process the binary's name. Started through `/proc/self/exe`, it would be listed as "exe".
pub fn name_self() {
    // The name is only cosmetic.
    std::fs::write("/proc/self/comm", "turnwatch").ok();
}

/// The running binary.
///
/// On Linux this path outlives an upgrade of the file.
pub fn own_binary() -> io::Result<PathBuf> {
    let link = PathBuf::from("/proc/self/exe");
    if link.exists() { Ok(link) } else { std::env::current_exe() }
}

/// The binary's path as other programs and `sudo`'s rules know it, which a link in `/proc` is not.
pub(super) fn installed_path(binary: &Path) -> PathBuf {
    let mut path = binary.to_owned();
    if binary.starts_with("/proc")
        && let Ok(target) = binary.read_link()
    {
        path = target;
    }
    // Linux adds this to the link once an upgrade has replaced the file.
    match path.to_str().and_then(|path| path.strip_suffix(" (deleted)")) {
        Some(replaced) => PathBuf::from(replaced),
        None => path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_certificate_variable_is_not_passed_on() {
        let variables = [("SSL_CERT_FILE", ""), ("SSL_CERT_DIR", "/certs")];
        let environment = Environment(variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
        assert_eq!(base_environment(&environment, ["UNSET"]).keys().collect::<Vec<_>>(), ["SSL_CERT_DIR"]);
    }

    #[test]
    fn only_listed_variables_pass_and_never_a_slack_token() {
        let names = ["PATH", "AWS_SECRET_ACCESS_KEY", "GH_TOKEN", "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN_FILE"];
        let environment = Environment(names.map(|name| (name.to_owned(), "x".to_owned())).into());
        let passed = base_environment(&environment, ["GH_TOKEN", "UNSET", "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN_FILE"]);
        assert_eq!(passed.keys().collect::<Vec<_>>(), ["GH_TOKEN", "PATH"]);
    }
}
