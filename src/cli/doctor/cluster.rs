//! Checks the cluster of an agent that runs in pods.

use std::path::PathBuf;

use anyhow::Result;

use super::{Finding, FindingPrinter};
use crate::cli::progress::showing;
use crate::config::{AgentConfig, Config, RunsIn};
use crate::process::{ClusterCheck, check_cluster};

/// Checks the agent's cluster, if it has one. Says whether the agent's own checks can be made.
pub async fn check(printer: &mut FindingPrinter, agent: &AgentConfig) -> Result<bool> {
    let RunsIn::Kubernetes(settings) = &agent.runs_in else { return Ok(true) };
    let (is_usable, finding) = match showing("Asking the cluster", check_cluster(&settings.cluster)).await {
        Err(error) => {
            let fix = format!("run the bot in the cluster, or correct agents.{}.kubernetes.kubeconfig", agent.name);
            (false, Finding::failure(error, fix))
        }
        Ok(ClusterCheck { version, is_too_old: true, .. }) => {
            (false, Finding::failure(format!("Kubernetes {version} is too old"), "upgrade it to 1.30 or later"))
        }
        Ok(ClusterCheck { namespace, missing, .. }) if !missing.is_empty() => {
            let observed = format!("in the namespace {namespace}, the bot may not {}", missing.join(", "));
            (false, Finding::failure(observed, "give it the role in config/chart/templates/rbac.yaml"))
        }
        Ok(ClusterCheck { version, namespace, .. }) => {
            (true, Finding::fine(format!("Kubernetes {version}, with every permission in the namespace {namespace}")))
        }
    };
    printer.add(&format!("agent {}, cluster", agent.name), finding)?;
    Ok(is_usable)
}

/// The files with which the bot signs in to clusters.
pub fn kubeconfigs(config: &Config) -> impl Iterator<Item = PathBuf> {
    config.agents.values().filter_map(|agent| match &agent.runs_in {
        RunsIn::Kubernetes(settings) => settings.cluster.kubeconfig.clone(),
        RunsIn::Local { .. } | RunsIn::Container(_) => None,
    })
}
