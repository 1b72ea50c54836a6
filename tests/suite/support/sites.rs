//! Local sites, as a host has them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use turnwatch::config::{Config, Environment, RunsIn};
use turnwatch::process::{Backend, Backends, Site, SiteId};

pub const BINARY: &str = env!("CARGO_BIN_EXE_turnwatch");

/// The id of the bot that keeps its workspaces in `folder`.
pub fn bot(folder: &Path) -> String {
    uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, folder.as_os_str().as_encoded_bytes()).simple().to_string()
}

/// The site of one thread of the bot that keeps its workspaces in `folder`.
pub fn local_site(folder: &Path, thread: &str, shared: Option<&Path>, environment: BTreeMap<String, String>) -> Site {
    let id = SiteId { shared_folder: shared.map(Path::to_owned), ..SiteId::new(&bot(folder), thread) };
    Site::new(backend(folder).describe(&id, environment), BINARY.into())
}

pub fn backend(folder: &Path) -> Arc<dyn Backend> {
    backend_for(&RunsIn::Local { user: None }, folder)
}

/// The backend for a place, of a bot that keeps its workspaces in `folder`.
pub fn backend_for(runs_in: &RunsIn, folder: &Path) -> Arc<dyn Backend> {
    let settings = "access.users = ['U0ANA000001']\nstorage.dir = '/unused'\n[agents.codex]";
    let mut config = Config::from_toml(settings, folder, Environment(only_path())).unwrap();
    config.storage.workspaces = folder.to_owned();
    Backends::new(BINARY.into(), &config).get(runs_in)
}

/// An environment with nothing but `PATH`.
pub fn only_path() -> BTreeMap<String, String> {
    [("PATH".to_owned(), std::env::var("PATH").unwrap())].into()
}
