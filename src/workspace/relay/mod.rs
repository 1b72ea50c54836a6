//! The bot's own copy of a repository that a forge serves.
//!
//! The forge's token stays with the bot. It fetches into this copy and pushes from it, and parcels carry the commits to
//! and from a thread's host. No agent can write here, so no setting or hook of an agent's ever sees the token.

mod push;
mod text;

use std::fs::File;
use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};

pub use self::push::{PushTarget, Pushed};
use super::bare::{BareCopy, ObjectSource, Update, exclusions, write_pack};
use super::git::Git;
use super::origin::{FetchLabel, Holdings};
use super::parcel::Parcel;
use super::remote::{Base, Listing};
use super::{Error, lfs, names, tools};
use crate::config::{Config, Repository};
use crate::process::{self, Marker, Site, SiteSpec};

/// The folder of the copies, inside `storage.dir`.
const FOLDER: &str = "repos";
/// Answers git's question for credentials. The token is in no file and on no command line.
const CREDENTIAL_HELPER: &str =
    r#"!f() { [ "$1" != get ] || printf 'username=%s\npassword=%s\n' "$FORGE_USER" "$FORGE_PASSWORD"; }; f"#;

/// What git signs in to a forge with.
pub struct GitCredentials {
    pub user: &'static str,
    pub password: SecretString,
}

/// The bot's copy of one repository.
pub struct Relay {
    site: Site,
    repository: Repository,
    credentials: Option<GitCredentials>,
}

impl Relay {
    /// Describes the copy, without making it. `bot` is the bot's id, by which its next start ends any git that is left.
    pub fn new(config: &Config, bot: &str, repository: &Repository) -> Result<Self, Error> {
        let mut environment = process::base_environment(&config.environment, &config.git.pass_env);
        // Git does not read the variable that the bot's own calls go by.
        if let Some(file) = environment.get("SSL_CERT_FILE").cloned() {
            environment.entry("GIT_SSL_CAINFO".to_owned()).or_insert(file);
        }
        // An agent of the bot's own user can write to that file, and could have git log its variables.
        environment.insert("GIT_CONFIG_GLOBAL".to_owned(), "/dev/null".to_owned());
        let spec = SiteSpec {
            marker: Marker::of_bot(bot).join(FOLDER),
            root: config.storage.dir.join(FOLDER).join(names::mirror(&repository.source)),
            shared_folder: None,
            common_folder: None,
            environment,
            open_files: None,
        };
        Ok(Self { site: Site::new(spec, process::own_binary()?), repository: repository.clone(), credentials: None })
    }

    /// The same relay, whose git signs in with these.
    pub fn signed_in(&self, credentials: GitCredentials) -> Self {
        Self { site: self.site.clone(), repository: self.repository.clone(), credentials: Some(credentials) }
    }

    /// Where its git runs.
    pub fn site(&self) -> &Site {
        &self.site
    }

    /// Checks that git can read the repository, and names what its threads would start from.
    pub async fn check(&self) -> Result<String, Error> {
        self.site.open().await?;
        Listing::of_remote(&self.copy().git, &self.repository.source).await?.describe_base(&self.repository)
    }

    /// Fetches, and makes a parcel of what a host lacks. That has the large files of the base and of `branch`.
    pub async fn parcel_for(&self, holdings: &Holdings, branch: &str) -> Result<File, Error> {
        let (_lock, listing) = self.fetch().await?;
        let copy = self.copy();
        let parcel = Parcel::new(self.parcel_folder()).await?;
        let mut revisions = exclusions(&copy.git, &holdings.tips).await?;
        revisions.extend(listing.refs.values().cloned());
        write_pack(&copy.git, &revisions, &parcel.pack_file()).await?;

        let mut commits = self.commits_to_check_out(&listing, branch).await?;
        commits.retain(|commit| !holdings.checked_out.contains(commit));
        let (large_files, large_files_problem) = match self.fetch_large_files(commits, holdings, &parcel).await {
            Ok(ids) => (ids, None),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        Ok(parcel.into_archive(&FetchLabel { listing, large_files_problem }, self.lfs_store(), large_files).await?)
    }

    /// Locks the copy and brings it up to date. Gives the lock and the copy's listing.
    async fn fetch(&self) -> Result<(File, Listing), Error> {
        self.site.open().await?;
        let copy = self.copy();
        // Most turns find nothing new, and need not wait for each other to learn that.
        let listing = Listing::of_remote(&copy.git, &self.repository.source).await?;
        let lock = tools::lock(self.site.state_folder().join("copy.lock")).await?;
        copy.update(&Update { listing: &listing, objects: ObjectSource::Fetch(&self.repository.source) }).await?;
        Ok((lock, copy.listing().await?))
    }

    /// The commits of the base and of the thread's branch, as far as those exist.
    async fn commits_to_check_out(&self, listing: &Listing, branch: &str) -> Result<Vec<String>, Error> {
        let base = match listing.base(self.repository.base.as_deref()).or_else(|_| listing.base(None)) {
            Ok(Base::Branch(name)) => listing.branch(&name).map(str::to_owned),
            Ok(Base::Fixed(name)) => self.copy().git.resolve_commit(&name).await?,
            Ok(Base::Nothing) | Err(_) => None,
        };
        Ok(base.into_iter().chain(listing.branch(branch).map(str::to_owned)).collect())
    }

    /// Fetches the large files of these commits, and gives the ids of those that the host lacks.
    async fn fetch_large_files(
        &self,
        commits: Vec<String>,
        holdings: &Holdings,
        parcel: &Parcel,
    ) -> Result<Vec<String>, Error> {
        let git = self.copy().git;
        let mut revisions = Vec::new();
        for commit in commits {
            if lfs::is_used(&git, &commit).await? {
                git.run(&["lfs", "fetch", "origin", &commit]).await?;
                revisions.push(commit);
            }
        }
        if revisions.is_empty() {
            return Ok(Vec::new());
        }
        revisions.extend(exclusions(&git, &holdings.checked_out).await?);
        lfs::ids_in(&git, &revisions, parcel).await
    }

    /// The bare copy, whose git has the credentials for the repository's own forge and for no other server.
    fn copy(&self) -> BareCopy<'_> {
        let source = &self.repository.source;
        let forge = url::Url::parse(source).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let lfs_url = format!("{}.git/info/lfs", self.repository.page());
        let mut git = Git::new(&self.site);
        if let Some(GitCredentials { user, password }) = &self.credentials {
            git = git.env("FORGE_USER", user).env("FORGE_PASSWORD", password.expose_secret());
        }
        let git = git
            // An empty helper drops those of the system, which would store the token.
            .config("credential.helper", "")
            .config(&format!("credential.{forge}.helper"), CREDENTIAL_HELPER)
            .config("remote.origin.url", source)
            // A file in the repository could name another server for large files.
            .config("lfs.url", &lfs_url)
            .config("lfs.pushurl", &lfs_url);
        BareCopy::new(git, self.site.folder().to_owned())
    }

    fn lfs_store(&self) -> PathBuf {
        self.site.folder().join(lfs::STORE)
    }

    fn parcel_folder(&self) -> PathBuf {
        self.site.state_folder().join("parcel")
    }
}
