//! Turns a config file, a `.env` file and the environment into a [`Config`] and [`SlackTokens`].
//!
//! The file and the variables become one [`tree`] whose every value knows where it was written. That is walked by
//! hand rather than by serde, whose messages quote values that may be secrets.

mod agents;
mod channels;
mod error;
mod keys;
mod secrets;
mod sections;
#[cfg(test)]
mod tests;
mod text;
mod tokens;
mod tree;
mod values;
mod variables;

use std::path::{Path, PathBuf};

pub use agents::{PRESETS, Preset};
pub use channels::is_remote;
pub use error::Error;
pub use text::read as read_text;
pub use tokens::TokenKind;
pub use variables::Variables;

use super::{Config, Environment, SlackTokens};

type Result<T> = std::result::Result<T, Error>;

const FILE_NAME: &str = "turnwatch.toml";

/// Where the settings come from.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ConfigSource {
    /// The config file [default: $TURNWATCH_CONFIG, or turnwatch.toml here, in your config folder or in /etc/turnwatch]
    #[arg(short, long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigSource {
    /// Reads the settings afresh. It needs no tokens.
    pub fn load(&self) -> Result<Config> {
        self.read()?.config()
    }

    pub fn tokens(&self) -> Result<SlackTokens> {
        self.read()?.tokens()
    }

    /// Finds and reads the files, without yet making sense of the config.
    pub fn read(&self) -> Result<Inputs> {
        let file = self.path()?.map(|path| text::read(&path).map(|text| (path, text))).transpose()?;
        let variables = Variables::beside(file.as_ref().map(|(path, _)| path.as_path()))?;
        Ok(Inputs { file, variables })
    }

    /// The file that is named, whether or not it exists, or else the first that is in a usual place.
    pub fn path(&self) -> Result<Option<PathBuf>> {
        let variable = || std::env::var_os("TURNWATCH_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
        let Some(path) = self.config.clone().or_else(variable) else {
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

/// A path that was typed, from the current folder and with `~` expanded.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    values::absolute(path, &variables::current_folder()?, dirs::home_dir().as_deref())
        .map_err(|problem| Error::new(path.display(), problem))
}

/// What was read, before it is understood.
pub struct Inputs {
    /// The config file's absolute path and its text.
    pub file: Option<(PathBuf, String)>,
    pub variables: Variables,
}

impl Inputs {
    pub fn config(&self) -> Result<Config> {
        sections::config(&self.tree()?, &self.variables)
    }

    /// The `[slack]` section alone and whether any user group is named, which is all that the app's manifest
    /// depends on. It can be had before anyone is given access.
    pub fn app(&self) -> Result<(super::SlackConfig, bool)> {
        sections::app(&self.tree()?)
    }

    pub fn tokens(&self) -> Result<SlackTokens> {
        tokens::both(&self.variables)
    }

    /// The files that hold a Slack token.
    pub fn token_files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> = TokenKind::BOTH.iter().filter_map(|kind| kind.file(&self.variables)).collect();
        files.dedup();
        files
    }

    /// Variables that look meant for the bot but have no effect.
    pub fn idle_variables(&self) -> Vec<String> {
        self.file_tree().map(|tree| keys::idle_variables(&tree, &self.variables)).unwrap_or_default()
    }

    fn file_tree(&self) -> Result<tree::Node> {
        match &self.file {
            Some((path, text)) => tree::parse(text, path),
            None => Ok(tree::Node::empty(tree::Origin::new("no config file found", self.variables.folder()))),
        }
    }

    fn tree(&self) -> Result<tree::Node> {
        let mut tree = self.file_tree()?;
        keys::check(&tree)?;
        keys::fill_in(&mut tree, &self.variables);
        Ok(tree)
    }
}

impl Config {
    /// The settings that `text` gives as the `turnwatch.toml` of `folder`. It reads no `.env` file.
    pub fn from_toml(text: &str, folder: &Path, environment: Environment) -> Result<Self> {
        let file = Some((folder.join(FILE_NAME), text.to_owned()));
        Inputs { file, variables: Variables::new(environment, folder) }.config()
    }
}

impl Environment {
    /// A variable's value without spaces or quotes around it. An empty one counts as not set.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| text::unquote(value)).filter(|value| !value.is_empty())
    }

    /// This process's variables, less any that are not UTF-8.
    pub fn current() -> Self {
        let text = std::ffi::OsString::into_string;
        Self(std::env::vars_os().filter_map(|(name, value)| text(name).ok().zip(text(value).ok())).collect())
    }
}
