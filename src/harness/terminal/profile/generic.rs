//! Any program, known only by the patterns in its settings.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Profile, ScreenPatterns, TerminalLaunch};
use crate::config::{self, AgentConfig};
use crate::conversation::agent::Abilities;
use crate::harness::{CheckUp, SignIn, probe};
use crate::process::{Program, Site};

/// The profile of a program that has no journal and reports no status.
pub struct GenericProfile {
    agent: AgentConfig,
    patterns: ScreenPatterns,
}

impl GenericProfile {
    pub fn new(agent: &AgentConfig, settings: &config::GenericConfig) -> Self {
        let basic = settings.clone();
        let patterns =
            ScreenPatterns { basic, reports_status: false, retry: None, interrupted: None, background: None };
        Self { agent: agent.clone(), patterns }
    }
}

impl Profile for GenericProfile {
    fn agent(&self) -> &AgentConfig {
        &self.agent
    }

    fn title(&self) -> &str {
        let program = &self.agent.command[0];
        program.rsplit_once('/').map_or(program, |(_, name)| name)
    }

    fn abilities(&self) -> Abilities {
        let prose = self.patterns.basic.prose;
        // An agent may show its composer for a moment in the middle of its work. A REPL's prompt means what it says.
        let settle = Duration::from_secs(if prose { 4 } else { 1 });
        Abilities { screen: true, prose, settle, ..Abilities::default() }
    }

    fn variables(&self) -> &'static [&'static str] {
        &[]
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        let command = self.agent.command.clone();
        async move {
            let mut version = probe::version(&site, &command).await;
            if version.is_err() {
                let found = probe::run(&site, &["sh".to_owned()], &["-c", r#"command -v "$0""#, &command[0]]).await;
                if found.is_ok_and(|found| found.ending.success()) {
                    version = Ok(format!("{}, which does not tell its version", command[0]));
                }
            }
            CheckUp { version, sign_in: SignIn::Unknown, mode_problem: None, sandbox_problem: None }
        }
        .boxed()
    }

    fn patterns(&self) -> &ScreenPatterns {
        &self.patterns
    }

    fn program(&self, launch: &TerminalLaunch) -> Option<Program> {
        if launch.session.is_none() { Some(Program::new(&self.agent.command)) } else { None }
    }
}
