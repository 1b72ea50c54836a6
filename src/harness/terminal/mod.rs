//! An interactive program in a pseudo-terminal, read and typed into as a person would.
//!
//! [`client`] makes every decision, from bytes and time alone, and [`connection`] does its I/O. A [`profile`] holds
//! what is particular to one program. Three sources say what the program is doing, and each covers for the one before
//! it: its [`journal`], the [`status`] that it reports to its terminal, and the text on its [`screen`].

mod client;
mod connection;
mod journal;
mod keyboard;
mod patterns;
mod profile;
mod run_output;
pub(crate) mod screen;
mod status;
mod typing;

use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::client::TerminalClient;
use self::connection::TerminalConnection;
use self::profile::{Profile, TerminalLaunch};
use super::machine::drive;
use super::{CheckUp, Harness, Launch, Link};
use crate::clock::awake_now;
use crate::config::{AgentConfig, ProfileConfig};
use crate::conversation::agent::{Abilities, AgentExit};
use crate::process::Site;

pub fn harness(agent: &AgentConfig, profile: &ProfileConfig) -> Arc<dyn Harness> {
    Arc::new(TerminalHarness { profile: profile::new(agent, profile) })
}

/// The harness for one configured terminal program.
struct TerminalHarness {
    profile: Arc<dyn Profile>,
}

impl Harness for TerminalHarness {
    fn title(&self) -> &str {
        self.profile.title()
    }

    fn abilities(&self) -> Abilities {
        self.profile.abilities()
    }

    fn variables(&self) -> &'static [&'static str] {
        self.profile.variables()
    }

    fn resume_command(&self) -> Option<&'static str> {
        self.profile.resume_command()
    }

    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, AgentExit> {
        let Launch { site, session, model, settings, own_clone, .. } = launch;
        let launch = TerminalLaunch {
            name: uuid::Uuid::new_v4().simple().to_string(),
            folder: site.folder().to_owned(),
            state_folder: site.state_folder().to_owned(),
            own_folder: site.folder().parent() == site.state_folder().parent(),
            own_clone,
            session,
            model,
            briefing: settings.briefing,
        };
        let connection = TerminalConnection::new(self.profile.title(), site.clone());
        let client = TerminalClient::new(self.profile.clone(), launch, screen::ROWS, awake_now());
        Box::pin(drive(connection, site, link, client))
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        self.profile.check_up(site)
    }
}
