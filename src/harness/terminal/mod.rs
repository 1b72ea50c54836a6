//! An interactive program in a pseudo-terminal, read and typed into as a person would.
//!
//! [`session`] makes every decision, from bytes and time alone, and [`driver`] does its I/O. A [`profile`] holds what
//! is particular to one program. Three sources say what the program is doing, and each covers for the one before it:
//! its [`journal`], the [`status`] that it reports to its terminal, and the text on its [`screen`].

mod clock;
mod driver;
mod journal;
mod keyboard;
mod patterns;
mod profile;
pub(crate) mod screen;
mod session;
mod status;
mod turn;
mod typing;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use self::profile::Profile;
use super::{CheckUp, Harness, Launch, Link};
use crate::config::{self, AgentConfig};
use crate::conversation::agent::{Abilities, AgentExit};
use crate::process::Site;

pub fn harness(agent: &AgentConfig, profile: &config::ProfileConfig) -> Arc<dyn Harness> {
    Arc::new(Terminal(profile::new(agent, profile)))
}

struct Terminal(Arc<dyn Profile>);

impl Harness for Terminal {
    fn title(&self) -> &str {
        self.0.title()
    }

    fn abilities(&self) -> Abilities {
        self.0.abilities()
    }

    fn variables(&self) -> &'static [&'static str] {
        self.0.variables()
    }

    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, AgentExit> {
        driver::run(self.0.clone(), launch, link).boxed()
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        self.0.check_up(site)
    }
}
