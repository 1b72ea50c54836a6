//! The `[redact]` section, and which values must never be shown.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};
use url::Url;

use super::load::text;
use super::load::values::{self, Scalar};
use super::{Config, Environment, ForgeConfig, ForgeCredentials, TokenKind, Variables};
use crate::redact::SHORTEST_SECRET;

/// A value that is only guessed to be a secret must be at least this long.
const SHORTEST_GUESSED_SECRET: usize = 8;
/// A URL's user that is at least this long is taken for a token.
const SHORTEST_TOKEN_AS_USER: usize = 20;

/// The keys of `[redact]`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RedactSection {
    /// The names of variables whose values are secret.
    #[serde(deserialize_with = "variable_names")]
    variables: Vec<String>,
    #[serde(deserialize_with = "secret_values")]
    values: Vec<String>,
}

fn variable_names<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    values::words(value, Scalar::variable_name)
}

fn secret_values<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    values::list(value, |text| {
        let secret = text.required()?;
        if secret.len() < SHORTEST_SECRET {
            return Err(format!("a secret has at least {SHORTEST_SECRET} characters"));
        }
        Ok(secret.to_owned())
    })
}

/// Whatever is given as a token, well-formed or not. What can't be read is reported when the tokens are asked for.
fn given_tokens(variables: &Variables, forges: &BTreeMap<String, ForgeConfig>) -> Vec<String> {
    let given = TokenKind::BOTH.into_iter().filter_map(|kind| kind.given(variables).ok()?);
    let tokens = given.map(|token| text::unquote(&token.text).to_owned());
    let of_forges = forges.values().filter_map(|forge| match &forge.credentials {
        ForgeCredentials::Token { value, .. } => Some(value.as_ref()?.expose_secret().to_owned()),
        ForgeCredentials::GitHubApp { .. } => None,
    });
    tokens.chain(of_forges).filter(|token| token.len() >= SHORTEST_GUESSED_SECRET).collect()
}

/// The environment without the tokens for Slack and the forges, under any name.
pub fn environment_without_tokens(variables: &Variables, forges: &BTreeMap<String, ForgeConfig>) -> Environment {
    let tokens = given_tokens(variables, forges);
    let mut environment = variables.environment.clone();
    environment
        .0
        .retain(|name, value| !TokenKind::is_token_variable(name) && !tokens.iter().any(|token| value.contains(token)));
    environment
}

/// Gathers the tokens, what `[redact]` names, and whatever else in the settings looks like a secret.
pub fn collect(config: &Config, redact: RedactSection, variables: &Variables) -> Vec<SecretString> {
    let mut secrets = BTreeSet::from_iter(given_tokens(variables, &config.forges));
    secrets.extend(redact.values);

    // Each harness adds variables of its own to the allowlist, so the whole environment is looked at.
    for (name, value) in config.environment.0.iter().chain(config.agents.values().flat_map(|agent| &agent.env)) {
        let value = text::unquote(value);
        let is_named = redact.variables.contains(name) && value.len() >= SHORTEST_SECRET;
        let is_guessed = sounds_secret(name) && !is_harmless(value);
        if is_named || is_guessed {
            secrets.insert(value.to_owned());
        }
        secrets.extend(credential_in_url(value));
        if name.ends_with("_HEADERS") {
            secrets.extend(secret_headers(value));
        }
    }
    secrets.extend(config.repositories().into_iter().filter_map(|repository| credential_in_url(&repository.source)));
    secrets.into_iter().map(SecretString::from).collect()
}

/// The values of those HTTP headers whose names sound secret, each without a scheme such as `Bearer`.
fn secret_headers(headers: &str) -> impl Iterator<Item = String> {
    let secret = headers.lines().filter_map(|line| line.split_once(':'));
    let secret = secret.filter(|(name, _)| sounds_secret(&name.trim().replace('-', "_")));
    secret.filter_map(|(_, value)| value.split_whitespace().last()).filter(|it| !is_harmless(it)).map(str::to_owned)
}

/// Whether a variable's name says that it holds a secret, like `API_KEY` and unlike `API_KEY_FILE`.
fn sounds_secret(name: &str) -> bool {
    const SECRET_ENDINGS: &[&str] =
        &["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS"];
    const SECRET_WORDS: &[&str] = &["AUTH", "AUTHORIZATION", "COOKIE", "DSN", "PASS", "PAT"];
    const ABOUT_A_SECRET: &[&str] =
        &["DIR", "ENV", "FILE", "HELPER", "METHOD", "MODE", "NAME", "PATH", "SOCK", "STORE", "TYPE", "URL", "USER"];
    let name = name.to_uppercase();
    let is_secret =
        |word: &str| SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending));
    name.split('_').any(is_secret)
        && !name.rsplit('_').next().is_some_and(|last| ABOUT_A_SECRET.contains(&last))
        && !name.starts_with("GIT_CONFIG_KEY_")
}

/// Whether a value is too short to be a secret, is a plain word or number, or is the path of a file.
fn is_harmless(value: &str) -> bool {
    let is_plain = value.chars().all(|c| c.is_ascii_lowercase()) || value.chars().all(|c| c.is_ascii_digit());
    value.len() < SHORTEST_GUESSED_SECRET
        || is_plain && value.len() < 12
        || value.starts_with('/') && Path::new(value).exists()
}

/// A URL's password, or the token that stands in its user's place.
fn credential_in_url(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    let credential = match url.password() {
        Some(password) => password,
        None if url.username().len() >= SHORTEST_TOKEN_AS_USER => url.username(),
        None => return None,
    };
    if is_harmless(credential) { None } else { Some(credential.to_owned()) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_secret_ones_of_a_gateways_headers_are_redacted() {
        let headers = "X-Team: platform-team\nAuthorization: Bearer s3cret-token\nX-Api-Key: another-s3cret";
        assert_eq!(Vec::from_iter(super::secret_headers(headers)), ["s3cret-token", "another-s3cret"]);
    }
}
