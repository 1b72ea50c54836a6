//! Moves a thread's new branch to the fresh base, after its pull request has ended.

use super::git::{Git, is_object_id};
use super::inspect::submodules;
use super::origin::PUBLISHED;
use super::{Error, lfs};
use crate::conversation::repo::CheckoutProblem;

/// Puts the branch at the base, with the commits that came after `finished_head`. A failure leaves it where it was.
pub async fn move_to_base(
    git: &Git<'_>,
    branch: &str,
    base: &str,
    finished_head: Option<&str>,
) -> Result<Option<CheckoutProblem>, Error> {
    // The agent may be in the middle of its own rebase.
    if git.current_branch().await?.as_deref() != Some(branch) {
        return Err(Error::Refused(format!("{branch} is not checked out")));
    }
    let later = later_commits(git, base, finished_head).await?;
    if later.is_empty() {
        git.run(&["checkout", "--quiet", "--no-track", "-B", branch, base]).await?;
    } else {
        replay(git, branch, base, &later).await?;
    }
    if lfs::is_used(git, "HEAD").await? {
        // A clone without git-lfs has said so from the start.
        _ = git.run(&["lfs", "checkout"]).await;
    }
    submodule_left_behind(git).await
}

/// The commits of `HEAD` that are neither the base's nor the last pull request's, oldest first.
async fn later_commits(git: &Git<'_>, base: &str, finished_head: Option<&str>) -> Result<Vec<String>, Error> {
    let known = match finished_head.filter(|head| is_object_id(head)) {
        Some(head) => git.resolve_commit(head).await?,
        None => None,
    };
    // Somebody else may have pushed the last commit to a branch that is gone by now.
    let finished = known.as_deref().map_or(PUBLISHED.to_vec(), |head| vec![head]);
    let list = ["rev-list", "--reverse", "--topo-order", "--no-merges", "HEAD", "--not", base];
    Ok(git.run(&[&list[..], &finished, &["--"]].concat()).await?.lines().map(str::to_owned).collect())
}

/// Makes these commits again on the base. The branch follows only if all of them apply.
async fn replay(git: &Git<'_>, branch: &str, base: &str, commits: &[String]) -> Result<(), Error> {
    if !git.run(&["status", "--porcelain", "--untracked-files=no", "--ignore-submodules=all"]).await?.is_empty() {
        return Err(Error::Refused("there are uncommitted changes".to_owned()));
    }
    git.run(&["checkout", "--quiet", "--detach", base]).await?;
    if let Err(error) = git.run_with_input(&["cherry-pick", "--keep-redundant-commits", "--stdin"], commits).await {
        _ = git.run(&["cherry-pick", "--abort"]).await;
        git.run(&["checkout", "--quiet", branch, "--"]).await?;
        return Err(error);
    }
    git.run(&["checkout", "--quiet", "--no-track", "-B", branch]).await.map(drop)
}

/// Names a submodule that the base has moved. Updating it is left to the agent, since that can run its commands.
async fn submodule_left_behind(git: &Git<'_>) -> Result<Option<CheckoutProblem>, Error> {
    for submodule in submodules(git, "HEAD", 0).await? {
        if submodule.git.resolve_commit("HEAD").await? != Some(submodule.commit) {
            return Ok(Some(CheckoutProblem::Submodules(format!("the base has another commit of {}", submodule.path))));
        }
    }
    Ok(None)
}
