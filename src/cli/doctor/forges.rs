//! Checks each repository that a forge serves, as the bot would use it.

use std::path::PathBuf;

use anyhow::Result;

use super::{Finding, FindingPrinter};
use crate::cli::progress::showing;
use crate::config::{Config, ForgeCredentials, Repository};
use crate::conversation::repo::RepoFailure;
use crate::forge::{Forges, MissingAccess};
use crate::runtime::Transfers;

pub async fn check(printer: &mut FindingPrinter, config: &Config) -> Result<()> {
    // Git needs a folder to run in, and a check makes none in `storage.dir`.
    let scratch = tempfile::tempdir()?;
    let mut config = config.clone();
    scratch.path().clone_into(&mut config.storage.dir);
    let transfers = Transfers { forges: Forges::default(), bot: "doctor".to_owned() };
    let repositories = config.repositories();
    for name in config.forges.keys() {
        let served = Vec::from_iter(repositories.iter().filter(|repository| repository.forge.as_ref() == Some(name)));
        if served.is_empty() {
            let fix = "give a repository as a URL that begins with the forge's url. An SSH address does not.";
            printer.add(&format!("forge {name}"), Finding::warning("it serves no repository", fix))?;
        }
        for repository in served {
            let subject = format!("forge {name}, repository {}", repository.address());
            let finding =
                showing(&format!("Checking {subject}"), check_repository(&transfers, &config, repository)).await;
            let fix = format!("check the repository's URL and base, [forges.{name}], and that the bot has git");
            printer.add(&subject, finding.unwrap_or_else(|failure| Finding::failure(failure, fix)))?;
        }
    }
    Ok(())
}

/// The files that hold an App's key.
pub fn key_files(config: &Config) -> impl Iterator<Item = PathBuf> {
    config.forges.values().filter_map(|forge| match &forge.credentials {
        ForgeCredentials::GitHubApp { key_file, .. } => Some(key_file.clone()),
        ForgeCredentials::Token { .. } => None,
    })
}

async fn check_repository(
    transfers: &Transfers,
    config: &Config,
    repository: &Repository,
) -> Result<Finding, RepoFailure> {
    let transfer = transfers.of(config, repository)?;
    let missing = transfer.project.missing_access().await?;
    let base = transfer.check().await?;
    Ok(match missing {
        None => Finding::fine(format!("threads start from {base}")),
        Some(MissingAccess::Push) => Finding::failure("the bot's account can't push", "give it write access"),
        Some(MissingAccess::SeePermissions) => Finding::warning(
            "the bot's account can't ask who has write access, so a review that only comments wakes no agent",
            "make it an admin of the repository, or have reviewers request changes",
        ),
    })
}
