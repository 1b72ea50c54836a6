//! Any config file and `.env` file either load, as a usable config, or give an error that says where and what.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use tempfile::TempDir;
use turnwatch::config::{Config, ConfigFile, Environment, Error, Inputs, Variables, read_text};

/// Parts an input into the config file and the `.env` file.
const DIVIDER: &str = "\n#.env\n";

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

fuzz_target!(|bytes: &[u8]| {
    match load(bytes, FOLDER.path()) {
        Ok(config) => {
            assert!(config.limits.agents > 0);
            for channel in config.all_channels() {
                assert!(config.agents.contains_key(&channel.agent), "a channel has no agent");
            }
            assert!(config.agents.values().all(|agent| !agent.command.is_empty()), "an agent has no command");
            assert!(config.storage.dir.is_absolute() && config.storage.workspaces.is_absolute());
        }
        Err(error) => {
            assert!(!error.location.is_empty() && !error.problem.is_empty());
            let message = error.to_string();
            assert!(!message.contains("xoxb-0123456789"), "{message:?} repeats a token");
            assert!(!message.contains(char::is_control), "{message:?} could drive a terminal");
        }
    }
});

fn load(bytes: &[u8], folder: &Path) -> Result<Config, Error> {
    let path = folder.join("turnwatch.toml");
    std::fs::write(&path, bytes).unwrap();
    let text = read_text(&path)?;
    let (toml, dotenv) = text.split_once(DIVIDER).unwrap_or((&text, ""));
    let environment = Environment([("HOME".to_owned(), folder.display().to_string())].into());
    let mut variables = Variables::new(environment, folder);
    variables.add_file(dotenv, folder.join(".env"))?;
    let inputs = Inputs { file: Some(ConfigFile { path, text: toml.to_owned() }), variables };
    for remark in inputs.variables_without_effect() {
        assert!(!remark.contains(char::is_control), "{remark:?} could drive a terminal");
    }
    inputs.config()
}
