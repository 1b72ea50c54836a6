//! Finds and reads a config file, a `.env` file and the environment.
//!
//! [`Inputs`] holds them as text. A [`ConfigDocument`] is the parsed file with the variables filled in, from which
//! serde reads each section with the help of [`values`].

pub(super) mod bindings;
mod document;
mod dotenv;
pub(super) mod error;
pub(super) mod keys;
mod syntax;
pub(super) mod text;
pub(super) mod values;
mod variables;
mod visitors;

use std::path::{Path, PathBuf};

pub(super) use self::document::{ConfigDocument, Value, empty_section_at, entries};
pub use self::error::Error;
pub use self::text::read as read_text;
pub use self::variables::{Variables, absolute};
use super::{AppNeeds, Config, GitConfig, SlackTokens, StorageConfig, TokenKind, access};

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

pub(super) const FILE_NAME: &str = "turnwatch.toml";

/// Where the settings come from.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ConfigSource {
    /// The config file [default: $TURNWATCH_CONFIG, or turnwatch.toml here, in your config folder or in /etc/turnwatch]
    #[arg(short, long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigSource {
    /// Reads the settings afresh. The tokens need not be set.
    pub fn load(&self) -> Result<Config> {
        self.read()?.config()
    }

    /// Finds and reads the files. The config is not parsed yet.
    pub fn read(&self) -> Result<Inputs> {
        let file = match self.path()? {
            Some(path) => Some(ConfigFile { text: text::read(&path)?, path }),
            None => None,
        };
        let variables = Variables::beside(file.as_ref().map(|file| file.path.as_path()))?;
        Ok(Inputs { file, variables })
    }

    /// The file that is named, whether or not it exists, or else the first that is in a usual place.
    pub fn path(&self) -> Result<Option<PathBuf>> {
        let from_variable = std::env::var_os("TURNWATCH_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
        let Some(path) = self.config.clone().or(from_variable) else {
            return Ok(Self::usual_places().find(|path| path.exists()));
        };
        let path = absolute(&path)?;
        Ok(Some(if path.is_dir() { path.join(FILE_NAME) } else { path }))
    }

    /// The config file of this user, which is found from any folder.
    pub fn personal_file() -> Option<PathBuf> {
        dirs::config_dir().map(|folder| folder.join("turnwatch").join(FILE_NAME))
    }

    fn usual_places() -> impl Iterator<Item = PathBuf> {
        let system = Path::new("/etc/turnwatch").join(FILE_NAME);
        [std::path::absolute(FILE_NAME).ok(), Self::personal_file(), Some(system)].into_iter().flatten()
    }
}

/// A config file that has been read.
pub struct ConfigFile {
    /// The file's absolute path.
    pub path: PathBuf,
    pub text: String,
}

/// The config file and the variables, as text.
pub struct Inputs {
    pub file: Option<ConfigFile>,
    pub variables: Variables,
}

impl Inputs {
    /// Reads and checks every setting but the tokens.
    pub fn config(&self) -> Result<Config> {
        Config::read(&self.document()?)
    }

    /// Reads only what the app's manifest depends on, which can be had before anyone is given access.
    pub fn app_needs(&self) -> Result<AppNeeds> {
        let document = self.document()?;
        Ok(AppNeeds {
            slack: document.read_section("slack")?,
            uses_groups: access::names_a_group(&document)?,
            uses_profiles: document.read_section::<GitConfig>("git")?.slack_profiles,
        })
    }

    /// Reads only where the bot keeps its files, whatever is wrong in other sections.
    pub fn storage(&self) -> Result<StorageConfig> {
        StorageConfig::read(&ConfigDocument::parse(self.file.as_ref(), &self.variables)?)
    }

    /// Reads and checks the Slack tokens.
    pub fn tokens(&self) -> Result<SlackTokens> {
        SlackTokens::read(&self.variables)
    }

    /// The files that hold a Slack token.
    pub fn token_files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> = TokenKind::BOTH.iter().filter_map(|kind| kind.file(&self.variables)).collect();
        files.dedup();
        files
    }

    /// A sentence for each variable that looks meant for the bot but has no effect.
    pub fn variables_without_effect(&self) -> Vec<String> {
        let document = ConfigDocument::parse(self.file.as_ref(), &self.variables);
        document.map(|document| bindings::variables_without_effect(&document)).unwrap_or_default()
    }

    fn document(&self) -> Result<ConfigDocument<'_>> {
        let document = ConfigDocument::parse(self.file.as_ref(), &self.variables)?;
        keys::check(&document)?;
        Ok(document)
    }
}
