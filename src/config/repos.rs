//! Repositories, and the `[repos.NAME]` sections that `!repo` chooses from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::ForgeConfig;
use super::git::{is_branch_name, is_remote};
use super::load::error::suggestion;
use super::load::values::{self, Scalar};
use super::load::{ConfigDocument, Result, entries};

/// A git repository of which each thread gets a clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    /// A URL or an absolute path.
    pub source: String,
    /// What a thread starts from. Without one, it starts from the repository's default branch.
    pub base: Option<String>,
    /// A shell command to run in a fresh clone.
    pub setup: Option<String>,
    /// The name of the forge that serves it. The bot then fetches and pushes in the agent's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forge: Option<String>,
    /// The branch that the thread works on. The config always leaves this at its default.
    #[serde(default, skip_serializing_if = "ThreadBranch::is_first")]
    pub branch: ThreadBranch,
}

/// Which branch a thread works on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ThreadBranch {
    /// The thread's own branch with this number, from 1 on. Each pull request gets a new one.
    Own(u32),
    /// The branch of a pull request that the thread has taken up.
    Existing(String),
}

/// A repository that `!repo` can choose.
#[derive(Clone, Debug)]
pub struct ListedRepository {
    pub name: String,
    pub repository: Repository,
    /// Whether its agent settings apply in full.
    pub trust_repo: bool,
}

impl Repository {
    pub fn new(source: impl Into<String>) -> Self {
        Self { source: source.into(), ..Self::default() }
    }

    /// Its address without a password, which must not be stored or shown, and which can change.
    pub fn address(&self) -> String {
        match url::Url::parse(&self.source) {
            Ok(mut url) if url.scheme().starts_with("http") => {
                _ = url.set_username("");
                _ = url.set_password(None);
                url.into()
            }
            _ => self.source.clone(),
        }
    }

    /// The address of its page, if a forge serves it.
    pub fn page(&self) -> String {
        self.address().trim_end_matches('/').trim_end_matches(".git").to_owned()
    }

    /// The last part of its address, such as `app`.
    pub fn short_name(&self) -> String {
        self.page().rsplit(['/', ':']).next().unwrap_or_default().to_owned()
    }
}

impl Default for ThreadBranch {
    fn default() -> Self {
        Self::Own(1)
    }
}

impl ThreadBranch {
    fn is_first(&self) -> bool {
        *self == Self::default()
    }

    /// The branch's name, given that of the thread's first.
    pub fn name(&self, first: &str) -> String {
        match self {
            Self::Own(1) => first.to_owned(),
            Self::Own(number) => format!("{first}-{number}"),
            Self::Existing(name) => name.clone(),
        }
    }
}

/// The keys of `[repos.NAME]`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RepoSection {
    url: Option<Spanned<Scalar>>,
    base: Option<Spanned<Scalar>>,
    setup: Option<Scalar>,
    #[serde(deserialize_with = "values::boolean")]
    trust_repo: bool,
}

/// The repositories that have a section, and the forges that may serve any repository.
pub(super) struct Repositories<'a> {
    listed: Vec<ListedRepository>,
    forges: &'a BTreeMap<String, ForgeConfig>,
}

impl<'a> Repositories<'a> {
    pub fn read(document: &ConfigDocument, forges: &'a BTreeMap<String, ForgeConfig>) -> Result<Self> {
        let mut repositories = Self { listed: Vec::new(), forges };
        for (name, section) in entries(&document.section("repos")) {
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c)) {
                return Err(document.error(section, "people type this name, so keep to letters, digits and - _ . /"));
            }
            if repositories.find(name).is_some() {
                return Err(document.error(section, "another repository has this name, in another case"));
            }
            let keys: RepoSection = document.read(section)?;
            let url = keys.url.ok_or_else(|| document.error(section, "a repository needs a url"))?;
            let repository = Repository {
                base: keys.base.map(|base| branch(&base, document)).transpose()?.flatten(),
                setup: keys.setup.and_then(|setup| setup.to_optional()),
                ..repositories.at(&url, document)?
            };
            repositories.listed.push(ListedRepository {
                name: name.to_owned(),
                repository,
                trust_repo: keys.trust_repo,
            });
        }
        Ok(repositories)
    }

    /// The repository at a URL or a path, with its forge. If two forges serve it, the longer URL wins.
    pub fn at(&self, written: &Spanned<Scalar>, document: &ConfigDocument) -> Result<Repository> {
        let source = document.required(written)?;
        if source.starts_with('-') {
            return Err(document.error(written, written.get_ref().is_not("a repository's URL or path")));
        }
        let repository = if is_remote(source) {
            Repository::new(source)
        } else {
            Repository::new(document.path(written)?.to_string_lossy())
        };
        let serving = self.forges.values().filter(|forge| forge.serves(&repository));
        let forge = serving.max_by_key(|forge| forge.url.as_str().len()).map(|forge| forge.name.clone());
        if forge.is_some() && url::Url::parse(source).is_ok_and(|url| url.password().is_some()) {
            let problem = "agents can read this URL, and a forge serves it, so take the password out of it";
            return Err(document.error(written, problem));
        }
        Ok(Repository { forge, ..repository })
    }

    /// The repository that a channel's list names.
    pub fn named(&self, written: &Spanned<Scalar>, document: &ConfigDocument) -> Result<ListedRepository> {
        let name = document.required(written)?;
        self.find(name).cloned().ok_or_else(|| {
            let names = Vec::from_iter(self.listed.iter().map(|listed| listed.name.as_str()));
            let advice = if names.is_empty() { "Add one with its url.".to_owned() } else { suggestion(name, &names) };
            document.error(written, written.get_ref().is_not(&format!("the name of a [repos.NAME] section. {advice}")))
        })
    }

    fn find(&self, name: &str) -> Option<&ListedRepository> {
        self.listed.iter().find(|listed| listed.is_named(name))
    }
}

impl ListedRepository {
    /// Whether people mean it by this name, in whatever case they type it.
    pub fn is_named(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.to_lowercase()
    }
}

/// Reads the name of a branch. An empty text is none.
pub(super) fn branch(base: &Spanned<Scalar>, document: &ConfigDocument) -> Result<Option<String>> {
    match base.get_ref().to_optional() {
        Some(name) if !is_branch_name(&name) => Err(document.error(base, base.get_ref().is_not("a branch's name"))),
        name => Ok(name),
    }
}
