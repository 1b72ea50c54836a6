//! The agent's calls of the tools that give it Slack.

use serde::{Deserialize, Serialize};

use crate::conversation::agent::SlackToolCall;
use crate::conversation::repo::PullRequestText;
use crate::conversation::{PostId, ToolCallId};

/// How many calls of each kind one turn may make.
const MAX_READS: u8 = 20;
const MAX_NOTES: u8 = 10;
const MAX_FILES: u8 = 10;
const MAX_PUSHES: u8 = 10;
const MAX_PROPOSALS: u8 = 5;

/// How many calls a turn has made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCallCounts {
    #[serde(rename = "reads")]
    reads: u8,
    #[serde(rename = "notes")]
    notes: u8,
    #[serde(rename = "files")]
    files: u8,
    #[serde(rename = "pushes", default)]
    pushes: u8,
    #[serde(rename = "proposals", default)]
    proposals: u8,
}

impl ToolCallCounts {
    /// Counts a call. The error is the limit that it would go over.
    pub fn admit(&mut self, call: &SlackToolCall) -> Result<(), u8> {
        let (count, limit) = match call {
            SlackToolCall::Read(_) => (&mut self.reads, MAX_READS),
            SlackToolCall::PostNote(_) => (&mut self.notes, MAX_NOTES),
            SlackToolCall::SendFile(_) => (&mut self.files, MAX_FILES),
            SlackToolCall::OpenPullRequest(_) => (&mut self.pushes, MAX_PUSHES),
            SlackToolCall::Schedule { .. } => (&mut self.proposals, MAX_PROPOSALS),
        };
        if *count == limit {
            return Err(limit);
        }
        *count += 1;
        Ok(())
    }
}

/// A call whose result the agent waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct AwaitedToolCall {
    #[serde(rename = "id")]
    id: ToolCallId,
    #[serde(rename = "awaits")]
    awaits: PendingCall,
}

/// What an open call waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PendingCall {
    #[serde(rename = "read")]
    Read,
    /// The fetch of the file that this post will show.
    #[serde(rename = "file")]
    File(PostId),
    /// Its card, and then its handover.
    #[serde(rename = "pull_request")]
    PullRequest(Option<PullRequestText>),
    /// The time zone of whoever the turn is for.
    #[serde(rename = "schedule")]
    Schedule {
        #[serde(rename = "when")]
        when: String,
        #[serde(rename = "prompt")]
        prompt: String,
    },
}

/// The calls whose results the agent waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AwaitedToolCalls(Vec<AwaitedToolCall>);

impl AwaitedToolCalls {
    /// What that call waits for, if it is open.
    pub fn get(&self, id: &ToolCallId) -> Option<&PendingCall> {
        self.0.iter().find(|open| open.id == *id).map(|open| &open.awaits)
    }

    pub fn open(&mut self, id: ToolCallId, awaits: PendingCall) {
        self.0.push(AwaitedToolCall { id, awaits });
    }

    /// Closes a call, and says whether it was open.
    pub fn close(&mut self, id: &ToolCallId) -> bool {
        self.0.extract_if(.., |open| open.id == *id).count() > 0
    }

    /// Closes the chosen calls. The caller owes each of them a result.
    pub fn take(&mut self, chosen: impl Fn(&PendingCall) -> bool) -> Vec<ToolCallId> {
        self.0.extract_if(.., |open| chosen(&open.awaits)).map(|open| open.id).collect()
    }
}
