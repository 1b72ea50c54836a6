//! A thread's changes as one patch, with those inside its submodules.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Error;
use super::git::Git;
use super::inspect::{Submodule, submodules};
use super::tools::{self, path_argument};
use crate::process::{self, Sink};

const PLAIN_DIFF: [&str; 7] = [
    "diff",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--no-relative",
    "--ignore-submodules=dirty",
    "--submodule=short",
];

/// What a diff of a thread's folder found.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FolderDiff {
    NoRepository,
    Unchanged,
    /// `summary` is like "2 files changed, 3 insertions(+)". The whole patch has been passed on.
    Changed {
        summary: String,
    },
    /// The patch is over the limit, and has not been passed on.
    TooLarge {
        summary: String,
    },
}

/// The diff of one repository: the folder's own, or a submodule.
struct RepositoryDiff<'a> {
    git: Git<'a>,
    /// The commit or the tree that its changes are measured from.
    start: String,
    /// The path of its top, from the top of the outermost repository.
    prefix: String,
    /// How many repositories lie around it.
    depth: usize,
}

/// How many files and lines have changed.
#[derive(Default)]
struct Totals {
    files: u64,
    insertions: u64,
    deletions: u64,
}

/// Passes on the changes in git's folder since `start`, if they are at most `limit` bytes.
pub async fn diff(git: Git<'_>, start: String, sink: Sink<'_>, limit: u64) -> Result<FolderDiff, Error> {
    let site = git.site();
    let scratch = tempfile::Builder::new().prefix("diff-").tempdir_in(site.state_folder())?;
    let mut totals = Totals::default();
    let mut patches = Vec::new();
    let mut parts = vec![RepositoryDiff { git, start, prefix: String::new(), depth: 0 }];
    while let Some(part) = parts.pop() {
        let inner = part.submodules().await?;
        let own_scratch = scratch.path().join(patches.len().to_string());
        patches.push(part.write(&inner, &own_scratch, &mut totals, limit).await?);
        let folder = format!("{}{}", part.prefix, part.git.run(&["rev-parse", "--show-prefix"]).await?);
        parts.extend(inner.into_iter().rev().map(|Submodule { path, commit, git }| RepositoryDiff {
            git,
            start: commit,
            prefix: format!("{folder}{path}/"),
            depth: part.depth + 1,
        }));
    }
    if totals.files == 0 {
        return Ok(FolderDiff::Unchanged);
    }
    let summary = totals.to_string();
    let sizes = patches.iter().map(|patch| patch.metadata().map(|metadata| metadata.len()));
    if sizes.sum::<Result<u64, _>>()? > limit {
        return Ok(FolderDiff::TooLarge { summary });
    }
    for patch in patches {
        site.read_into(&patch, sink, limit).await?;
    }
    Ok(FolderDiff::Changed { summary })
}

impl<'a> RepositoryDiff<'a> {
    /// The submodules whose changes can be shown as those of their files. Any other shows as a change of its commit.
    async fn submodules(&self) -> Result<Vec<Submodule<'a>>, Error> {
        let mut usable = Vec::new();
        for submodule in submodules(&self.git, &self.start, self.depth).await? {
            if submodule.git.resolve_commit(&submodule.commit).await?.is_some() {
                usable.push(submodule);
            }
        }
        Ok(usable)
    }

    /// Writes its patch in the new folder `scratch`, without the `inner` submodules.
    ///
    /// A patch that is too large is cut after `limit`.
    async fn write(
        &self,
        inner: &[Submodule<'_>],
        scratch: &Path,
        totals: &mut Totals,
        limit: u64,
    ) -> Result<PathBuf, Error> {
        let git = with_untracked(&self.git, scratch).await?.config("core.quotePath", "false");
        let prefixes = [format!("--src-prefix=a/{}", self.prefix), format!("--dst-prefix=b/{}", self.prefix)];
        let exclusions = Vec::from_iter(inner.iter().map(|submodule| format!(":(exclude,literal){}", submodule.path)));
        let mut range = vec![self.start.as_str(), "--", "."];
        range.extend(exclusions.iter().map(String::as_str));
        totals.add(&git.run(&[&PLAIN_DIFF[..], &["--numstat"], &range].concat()).await?);

        let path = scratch.join("patch");
        let mut file = tokio::fs::File::create(&path).await?;
        let format = ["--patch", "--binary", &prefixes[0], &prefixes[1]];
        match git.run_into(&[&PLAIN_DIFF[..], &format, &range].concat(), &mut file, limit).await {
            Ok(()) | Err(Error::Site(process::Error::TooLarge(_))) => Ok(path),
            Err(error) => Err(error),
        }
    }
}

/// Git with a copy of the agent's index, to which the untracked files are added, so that they show in a diff.
async fn with_untracked<'a>(git: &Git<'a>, scratch: &Path) -> Result<Git<'a>, Error> {
    let site = git.site();
    let list = scratch.join("untracked");
    let index = path_argument(&scratch.join("index"));
    site.write(&list, git.run_for_bytes(&["ls-files", "-z", "--others", "--exclude-standard"]).await?).await?;
    let original = path_argument(&git.folder().join(git.run(&["rev-parse", "--git-path", "index"]).await?));
    tools::run(site, &["sh", "-c", r#"[ ! -e "$0" ] || cp -p "$0" "$1""#, &original, &index]).await?;

    let git = git.clone().env("GIT_INDEX_FILE", &index);
    let from_list = format!("--pathspec-from-file={}", path_argument(&list));
    let add = ["add", "--intent-to-add", "--ignore-errors", "--pathspec-file-nul", &from_list];
    // Status 1 means that it skipped a nested repository with no commit, which no diff can show.
    git.clone().env("GIT_LITERAL_PATHSPECS", "1").try_run(&add).await?;
    Ok(git)
}

impl Totals {
    /// Adds the output of `git diff --numstat`, in which a binary file has no numbers.
    fn add(&mut self, numstat: &str) {
        for line in numstat.lines() {
            let mut numbers = line.split('\t').map(|number| number.parse::<u64>().unwrap_or(0));
            self.files += 1;
            self.insertions += numbers.next().unwrap_or(0);
            self.deletions += numbers.next().unwrap_or(0);
        }
    }
}

/// The totals as `git diff --shortstat` words them.
impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count| if count == 1 { "" } else { "s" };
        write!(f, "{} file{} changed", self.files, plural(self.files))?;
        for (count, noun, sign) in [(self.insertions, "insertion", '+'), (self.deletions, "deletion", '-')] {
            if count > 0 {
                write!(f, ", {count} {noun}{}({sign})", plural(count))?;
            }
        }
        Ok(())
    }
}
