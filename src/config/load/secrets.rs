//! Which values must never be shown.

use std::collections::BTreeSet;
use std::path::Path;

use secrecy::SecretString;
use url::Url;

use super::tree::Node;
use super::{Result, TokenKind, Variables, text};
use crate::config::{Config, Environment, Folder};
use crate::redact::SHORTEST_SECRET;

pub fn names_a_token(name: &str) -> bool {
    TokenKind::BOTH.iter().any(|kind| name == kind.variable() || name == kind.file_variable())
}

/// Whatever is given as a token, well-formed or not. What can't be read is reported when the tokens are asked for.
fn tokens(variables: &Variables) -> Vec<String> {
    let written = TokenKind::BOTH.into_iter().filter_map(|kind| kind.written(variables).ok()?);
    written.map(|(_, token)| text::unquote(&token).to_owned()).filter(|token| token.len() >= 8).collect()
}

/// The environment without the Slack tokens, under any name.
pub fn without_tokens(variables: &Variables) -> Environment {
    let tokens = tokens(variables);
    let mut environment = variables.environment.clone();
    environment.0.retain(|name, value| !names_a_token(name) && !tokens.iter().any(|token| value.contains(token)));
    environment
}

pub fn all(config: &Config, redact: &Node, variables: &Variables) -> Result<Vec<SecretString>> {
    let mut secrets = BTreeSet::from_iter(tokens(variables));
    let long_enough = |node: &Node| match node.text()? {
        value if value.trim().len() < SHORTEST_SECRET => {
            Err(node.error(format!("a secret has at least {SHORTEST_SECRET} characters")))
        }
        value => Ok(value),
    };
    secrets.extend(redact.read("values", |list| list.list(long_enough))?.unwrap_or_default());

    // Each harness adds variables of its own to the allowlist, so the whole environment is looked at.
    let named = redact.read("variables", |list| list.words(Node::variable_name))?.unwrap_or_default();
    for (name, value) in config.environment.0.iter().chain(config.agents.values().flat_map(|agent| &agent.env)) {
        let value = text::unquote(value);
        if named.contains(name) && value.len() >= SHORTEST_SECRET || sounds_secret(name) && !harmless(value) {
            secrets.insert(value.to_owned());
        }
        secrets.extend(credential_in_url(value));
    }
    for channel in config.channels.values().chain([&config.defaults]) {
        if let Folder::Clone(repository) = &channel.folder {
            secrets.extend(credential_in_url(&repository.source));
        }
    }
    Ok(secrets.into_iter().map(SecretString::from).collect())
}

fn sounds_secret(name: &str) -> bool {
    const SECRET: &[&str] =
        &["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS"];
    const SECRET_ALONE: &[&str] = &["AUTH", "AUTHORIZATION", "COOKIE", "DSN", "PASS", "PAT"];
    const ABOUT_A_SECRET: &[&str] =
        &["DIR", "ENV", "FILE", "HELPER", "METHOD", "MODE", "NAME", "PATH", "SOCK", "STORE", "TYPE", "URL", "USER"];
    let name = name.to_uppercase();
    let secret = |word: &str| SECRET_ALONE.contains(&word) || SECRET.iter().any(|ending| word.ends_with(ending));
    name.split('_').any(secret)
        && !name.rsplit('_').next().is_some_and(|last| ABOUT_A_SECRET.contains(&last))
        && !name.starts_with("GIT_CONFIG_KEY_")
}

/// Short, a plain word or number, or a file.
fn harmless(value: &str) -> bool {
    let plain = value.chars().all(|c| c.is_ascii_lowercase()) || value.chars().all(|c| c.is_ascii_digit());
    value.len() < 8 || plain && value.len() < 12 || value.starts_with('/') && Path::new(value).exists()
}

/// A URL's password, or the token that stands in its user's place.
fn credential_in_url(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    let credential = url.password().or(Some(url.username()).filter(|user| user.len() >= 20))?;
    (!harmless(credential)).then(|| credential.to_owned())
}
