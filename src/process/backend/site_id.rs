//! Which site is meant, and the markers and the spec that follow from that.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::config::THREAD_VOLUME;
use crate::process::own_process::{MACHINE_VARIABLES, USER_VARIABLES};
use crate::process::{Marker, SiteSpec, file_limit};

/// Follows a site's name in the marker of the work that goes on beside its agent.
pub(super) const SIDE_SUFFIX: &str = "+side";

/// The identity of a site. It is the same after a restart.
#[derive(Clone, Debug)]
pub struct SiteId {
    /// Names this bot among others on the machine.
    pub bot: String,
    /// The bot's id in the name of the site's container and volume. For a thread from format 1, that is its former id.
    pub volume_bot: String,
    /// Names the thread. It is safe as a file name.
    pub name: String,
    /// The working folder, if it is not the thread's own.
    pub shared_folder: Option<PathBuf>,
}

impl SiteId {
    /// A site with a folder of its own, whose volume is named by the bot's present id.
    pub fn new(bot: &str, name: &str) -> Self {
        Self { bot: bot.to_owned(), volume_bot: bot.to_owned(), name: name.to_owned(), shared_folder: None }
    }

    /// The marker of the site's host and agent.
    pub fn marker(&self) -> Marker {
        Marker::of_bot(&self.bot).join(&self.name)
    }

    /// The marker of work on the site's files. Removing the site does not end that, except in a container.
    pub fn side_marker(&self) -> Marker {
        Marker::of_bot(&self.bot).join(&format!("{}{SIDE_SUFFIX}", self.name))
    }

    /// The spec of a site that runs in an image, with a volume of its own.
    pub(super) fn spec_on_volume(&self, environment: BTreeMap<String, String>) -> SiteSpec {
        let mut spec = self.spec(THREAD_VOLUME.into(), environment, &[USER_VARIABLES, MACHINE_VARIABLES].concat());
        // An agent keeps its sessions in its home, which must outlive the container.
        spec.environment.entry("HOME".to_owned()).or_insert_with(|| format!("{THREAD_VOLUME}/home"));
        spec
    }

    /// The site's spec, without the variables that only repeat the bot's own and that are `misleading` there.
    pub(super) fn spec(
        &self,
        root: PathBuf,
        mut environment: BTreeMap<String, String>,
        misleading: &[&str],
    ) -> SiteSpec {
        environment
            .retain(|name, value| !misleading.contains(&name.as_str()) || std::env::var(name).as_ref() != Ok(value));
        SiteSpec {
            marker: self.marker(),
            root,
            shared_folder: self.shared_folder.clone(),
            common_folder: None,
            environment,
            open_files: file_limit::for_programs(),
        }
    }
}
