//! Finds where a thread's own work begins in its history.
//!
//! The base's name won't do for that, since a base is renamed and rewritten, and an agent can go to another branch.

use std::collections::BTreeSet;

use super::Error;
use super::git::Git;
use super::origin::{EARLIER_BASES, PUBLISHED};
use super::ownership::{OwnMark, links_placeholder};

/// A commit that was never on the base, and so may be the thread's work.
struct Candidate {
    id: String,
    parents: Vec<String>,
    is_own: bool,
}

/// The commit or the tree that the thread's changes are measured from. `base` is a revision that may be gone.
pub async fn starting_point(git: &Git<'_>, base: Option<&str>, mark: &OwnMark<'_>) -> Result<String, Error> {
    let starts = match git.resolve_commit("HEAD").await? {
        Some(head) => starts(&candidates(git, base, mark).await?, &head),
        None => Vec::new(),
    };
    let starts = Vec::from_iter(starts.iter().map(String::as_str));
    let newest = match starts[..] {
        // With no commit to start from, everything is new since the empty tree.
        [] => return git.run(&["hash-object", "-t", "tree", "/dev/null"]).await,
        [only] => return Ok(only.to_owned()),
        _ => git.run(&[&["merge-base", "--independent"], &starts[..]].concat()).await?,
    };
    // After the base was merged into somebody else's branch, neither side's changes are the thread's.
    let mut newest = newest.lines();
    let first = newest.next().unwrap_or_default();
    let Some(second) = newest.next() else { return Ok(first.to_owned()) };
    let merged = git.run(&["merge-tree", "--write-tree", "--no-messages", first, second]).await;
    Ok(merged.unwrap_or_else(|_| first.to_owned()))
}

/// The commits of `HEAD` that were never on the base, each after its parents.
async fn candidates(git: &Git<'_>, base: Option<&str>, mark: &OwnMark<'_>) -> Result<Vec<Candidate>, Error> {
    let bases = format!("--glob={EARLIER_BASES}");
    let mut range = vec!["--ignore-missing", "--topo-order", "--reverse", "HEAD", "--not", &bases];
    range.extend(base);
    let commits = git.list_commits(["%H", "%P", "%ce", &links_placeholder()], &range).await?;
    let unpushed = git.run(&[&["rev-list"], &range[..], &PUBLISHED, &["--"]].concat()).await?;
    let unpushed = BTreeSet::from_iter(unpushed.lines());
    let candidate = |[id, parents, committer, links]: [String; 4]| {
        let is_own = unpushed.contains(id.as_str()) || mark.counts_in_diff(&committer, &links);
        Candidate { id, parents: parents.split_whitespace().map(str::to_owned).collect(), is_own }
    };
    Ok(commits.into_iter().map(candidate).collect())
}

/// The commits that the thread's work rests on. Whatever comes after one of its commits counts as part of that work.
fn starts(candidates: &[Candidate], head: &str) -> Vec<String> {
    let mut work = BTreeSet::new();
    let mut starts = BTreeSet::new();
    for Candidate { id, parents, is_own } in candidates {
        if *is_own || parents.iter().any(|parent| work.contains(parent)) {
            starts.extend(parents.iter().filter(|parent| !work.contains(parent)).cloned());
            work.insert(id);
        }
    }
    if work.is_empty() { vec![head.to_owned()] } else { starts.into_iter().collect() }
}
