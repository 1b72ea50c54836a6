//! The files, pictures and diffs that are on their way from the working folder.

use serde::{Deserialize, Serialize};

use crate::conversation::{FetchRequest, PostId};

/// How many fetches can be under way at once.
pub const MAX_FETCHES: usize = 20;

/// The fetches that are under way, and the failures that have not been reported yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetches {
    #[serde(rename = "pending")]
    pending: Vec<PendingFetch>,
    /// Why fetches failed. These wait for the others, so that files that were asked for together make one notice.
    #[serde(rename = "failures")]
    failures: Vec<String>,
}

/// A fetch that is under way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingFetch {
    /// The post that will show the result.
    #[serde(rename = "post")]
    pub post: PostId,
    #[serde(rename = "request")]
    pub request: FetchRequest,
}

impl Fetches {
    pub fn iter(&self) -> impl Iterator<Item = &PendingFetch> {
        self.pending.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.pending.len() >= MAX_FETCHES
    }

    pub fn add(&mut self, fetch: PendingFetch) {
        self.pending.push(fetch);
    }

    /// Ends the fetch for that post, and says whether it was under way.
    pub fn finish(&mut self, post: PostId) -> bool {
        self.pending.extract_if(.., |fetch| fetch.post == post).count() > 0
    }

    pub fn note_failure(&mut self, cause: String) {
        self.failures.push(cause);
    }

    /// Takes the failures once it is time to report them: when no fetch is left, or when there are many.
    pub fn take_due_failures(&mut self) -> Vec<String> {
        if self.pending.is_empty() || self.failures.len() >= MAX_FETCHES {
            std::mem::take(&mut self.failures)
        } else {
            Vec::new()
        }
    }
}
