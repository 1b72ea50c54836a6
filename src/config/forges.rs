//! The `[forges.NAME]` sections.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Deserializer};
use toml::Spanned;
use url::Url;

use super::load::values::{self, Scalar};
use super::load::{ConfigDocument, Result, Value, entries};
use super::{Config, Repository, secure_url};

const DEFAULT_POLL: Duration = Duration::from_mins(1);

/// A service that keeps repositories and their pull requests.
#[derive(Clone, Debug)]
pub struct ForgeConfig {
    pub name: String,
    pub kind: ForgeKind,
    /// The forge serves every repository whose URL begins with this one.
    pub url: Url,
    /// Where its API is, if that is not the usual place.
    pub api_url: Option<Url>,
    pub credentials: ForgeCredentials,
    /// The time between two looks at a pull request.
    pub poll: Duration,
}

/// Which API a forge has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForgeKind {
    GitHub,
    GitLab,
    /// Forgejo has this API too.
    Gitea,
}

/// How the bot signs in to a forge.
#[derive(Clone, Debug)]
pub enum ForgeCredentials {
    /// A token from a variable. The variable need not be set, since most commands reach no forge.
    Token { variable: String, value: Option<SecretString> },
    /// A GitHub App, by its id and the file of its private key.
    GitHubApp { id: String, key_file: PathBuf },
}

/// The keys of `[forges.NAME]`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ForgeSection {
    #[serde(deserialize_with = "kind")]
    kind: Option<ForgeKind>,
    #[serde(deserialize_with = "url")]
    url: Option<Url>,
    #[serde(deserialize_with = "url")]
    api_url: Option<Url>,
    #[serde(deserialize_with = "variable")]
    token_env: Option<String>,
    app_id: Option<Spanned<Scalar>>,
    private_key_file: Option<Spanned<Scalar>>,
    #[serde(deserialize_with = "poll")]
    poll: Option<Duration>,
}

impl ForgeConfig {
    pub(super) fn read_all(document: &ConfigDocument) -> Result<BTreeMap<String, Self>> {
        let read = |(name, section): (&str, &Value)| Ok((name.to_owned(), Self::read(name, section, document)?));
        entries(&document.section("forges")).map(read).collect()
    }

    fn read(name: &str, section: &Value, document: &ConfigDocument) -> Result<Self> {
        let keys: ForgeSection = document.read(section)?;
        let kind = keys.kind.ok_or_else(|| document.error(section, "a forge needs a kind: github, gitlab or gitea"))?;
        let url = keys.url.ok_or_else(|| document.error(section, "a forge needs a url, such as https://github.com"))?;
        let credentials = match (keys.token_env, &keys.app_id, &keys.private_key_file) {
            (Some(variable), None, None) => {
                ForgeCredentials::Token { value: document.variables.get(&variable).map(Into::into), variable }
            }
            (None, Some(id), Some(file)) if kind == ForgeKind::GitHub => {
                ForgeCredentials::GitHubApp { id: document.required(id)?.to_owned(), key_file: document.path(file)? }
            }
            _ if kind == ForgeKind::GitHub => {
                return Err(document.error(section, "give either token_env, or both app_id and private_key_file"));
            }
            _ => return Err(document.error(section, "give token_env alone, with the name of the token's variable")),
        };
        let poll = keys.poll.unwrap_or(DEFAULT_POLL);
        Ok(Self { name: name.to_owned(), kind, url, api_url: keys.api_url, credentials, poll })
    }

    /// Whether the repository's URL begins with the forge's, up to a slash.
    pub(super) fn serves(&self, repository: &Repository) -> bool {
        let beginning = format!("{}/", self.url.as_str().trim_end_matches('/').trim_end_matches(".git"));
        format!("{}/", repository.page()).to_lowercase().starts_with(&beginning.to_lowercase())
    }

    /// Refuses a config that would hand a forge's token to an agent.
    pub(super) fn check_no_agent_gets_a_token(config: &Config, document: &ConfigDocument) -> Result<()> {
        for (name, section) in entries(&document.section("forges")) {
            if let ForgeCredentials::Token { variable, .. } = &config.forges[name].credentials
                && config.passed_variables().any(|passed| passed == variable)
            {
                let problem = format!(
                    "agents never get a forge's token, and a pass_env names {variable}. Take it out there, \
                     or give agents a token of their own in another variable."
                );
                return Err(document.error(section, problem));
            }
        }
        Ok(())
    }
}

fn kind<'de, D: Deserializer<'de>>(value: D) -> Result<Option<ForgeKind>, D::Error> {
    use ForgeKind::{GitHub, GitLab, Gitea};
    values::choice(value, &[("github", GitHub), ("gitlab", GitLab), ("gitea", Gitea), ("forgejo", Gitea)]).map(Some)
}

fn url<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Url>, D::Error> {
    values::one(value, |text| secure_url::parse(text, "https://git.example.com")).map(Some)
}

/// Reads the name of a token's variable. It refuses what looks like the token itself, which later errors would quote.
fn variable<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    values::one(value, |text| match text.variable_name() {
        Ok(name) if name.len() < 32 || !name.contains(char::is_lowercase) => Ok(Some(name)),
        _ => Err("this takes the name of a variable, such as FORGE_TOKEN, and not the token itself".to_owned()),
    })
}

fn poll<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    values::one(value, |text| text.duration(Duration::from_millis(100)..=Duration::from_hours(24))).map(Some)
}
