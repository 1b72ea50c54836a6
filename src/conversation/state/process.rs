//! The thread's agent process, and the session that outlives it.

use serde::{Deserialize, Serialize};

use crate::conversation::{Actor, Generation, SessionId, Time};

/// What the thread knows of the agent's session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    #[serde(rename = "id")]
    pub id: Option<SessionId>,
    /// Whether the agent has worked in the session, so that something is lost with it.
    #[serde(rename = "used")]
    pub used: bool,
    /// Whether the agent has had the standing instructions.
    #[serde(rename = "briefed")]
    pub briefed: bool,
    /// Whether the session replaces another, and has still to be given the conversation so far.
    #[serde(rename = "recap_due", default)]
    pub recap_due: bool,
    /// Whether the agent is to write nothing until a person has allowed its plan.
    #[serde(rename = "planning", default)]
    pub is_planning: bool,
}

impl Session {
    /// The session that replaces this one. It is given whatever this one had been told, or was still to be told.
    pub fn successor(&self) -> Self {
        Self { recap_due: self.used || self.recap_due, is_planning: self.is_planning, ..Self::default() }
    }
}

/// Where the thread's agent process stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProcessState {
    #[default]
    #[serde(rename = "absent")]
    Absent,
    #[serde(rename = "awaiting_slot")]
    AwaitingSlot {
        #[serde(rename = "generation")]
        generation: Generation,
        #[serde(rename = "requester")]
        requester: Actor,
        /// Whether the pool has said that the thread must wait for other work to end.
        #[serde(rename = "queued")]
        queued: bool,
    },
    #[serde(rename = "starting")]
    Starting {
        #[serde(rename = "generation")]
        generation: Generation,
        #[serde(rename = "model")]
        model: Option<String>,
    },
    #[serde(rename = "ready")]
    Ready {
        #[serde(rename = "generation")]
        generation: Generation,
        /// The model that the process was started with.
        #[serde(rename = "model")]
        model: Option<String>,
        /// When the process became ready, or its last turn or task ended.
        #[serde(rename = "idle_since")]
        idle_since: Time,
    },
    /// The process has been told to end, and is not gone yet.
    #[serde(rename = "ending")]
    Ending {
        #[serde(rename = "generation")]
        generation: Generation,
    },
}

impl ProcessState {
    pub fn exists(&self) -> bool {
        self.generation().is_some()
    }

    pub fn is_ready(&self) -> bool {
        matches!(self, Self::Ready { .. })
    }

    pub fn is_queued(&self) -> bool {
        matches!(self, Self::AwaitingSlot { queued: true, .. })
    }

    pub fn is_ending(&self) -> bool {
        matches!(self, Self::Ending { .. })
    }

    /// The generation of the process, if there is a process.
    pub fn generation(&self) -> Option<Generation> {
        match self {
            Self::Absent | Self::AwaitingSlot { .. } => None,
            Self::Starting { generation, .. } | Self::Ready { generation, .. } | Self::Ending { generation } => {
                Some(*generation)
            }
        }
    }

    pub fn note_work_ended(&mut self, now: Time) {
        if let Self::Ready { idle_since, .. } = self {
            *idle_since = now;
        }
    }
}
