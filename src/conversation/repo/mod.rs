//! A thread's repository and its pull request: what is known of them, and the jobs that the runtime does for them.

mod briefing;
mod choice;
mod job;
mod pull_request;

use serde::{Deserialize, Serialize};

pub(super) use self::briefing::*;
pub(super) use self::choice::*;
pub use self::job::*;
pub use self::pull_request::*;

/// The step that a placeholder shows while origin is fetched.
pub const FETCHING_REPOSITORY: &str = "Fetching the repository";

/// How a thread's clone stands to its repository, after a fetch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkout {
    #[serde(rename = "branch")]
    pub branch: String,
    /// The branch, tag or commit that it began from. An empty repository has none.
    #[serde(rename = "base")]
    pub base: Option<String>,
    /// The commit that the base is at.
    #[serde(rename = "base_commit")]
    pub base_commit: Option<String>,
    /// How many of the base's commits the clone's `HEAD` lacks.
    #[serde(rename = "behind_base")]
    pub behind_base: u32,
    /// The same for the thread's branch as the repository has it.
    #[serde(rename = "behind_branch")]
    pub behind_branch: u32,
    #[serde(rename = "problems")]
    pub problems: Vec<CheckoutProblem>,
}

/// Something that a clone lacks. Each has its cause, in git's words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckoutProblem {
    #[serde(rename = "submodules")]
    Submodules(String),
    #[serde(rename = "large_files")]
    LargeFiles(String),
    #[serde(rename = "fetch")]
    Fetch(String),
    /// The work since the last pull request could not be moved onto the fresh base.
    #[serde(rename = "rebase")]
    Rebase(String),
}

/// The work in a clone that its repository lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalWork {
    /// The branch that is checked out, if one is.
    #[serde(rename = "branch")]
    pub branch: Option<String>,
    #[serde(rename = "head")]
    pub head: Option<String>,
    /// How many commits are not pushed.
    #[serde(rename = "unpushed")]
    pub unpushed: u32,
    #[serde(rename = "uncommitted")]
    pub uncommitted: UncommittedFiles,
    /// Git's count of the uncommitted lines, by which a second edit of the same file shows.
    #[serde(rename = "uncommitted_lines")]
    pub uncommitted_lines: String,
}

/// The files with changes that are in no commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UncommittedFiles {
    /// The first few.
    #[serde(rename = "names")]
    pub names: Vec<String>,
    #[serde(rename = "count")]
    pub count: u32,
}

impl LocalWork {
    pub fn is_empty(&self) -> bool {
        self.unpushed == 0 && self.uncommitted.is_empty()
    }
}

impl UncommittedFiles {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The names with commas between them, and how many more there are.
    pub fn listed(&self) -> String {
        let more = (self.count as usize).saturating_sub(self.names.len());
        let names = self.names.join(", ");
        if more > 0 { format!("{names} and {more} more") } else { names }
    }
}
