//! What becomes of an envelope from Slack.

use crate::conversation::notice::Hint;
use crate::runtime::threads::{OnCommitFailure, Reception};
use crate::slack::PrivateNotice;

/// How the bot answers an envelope.
#[derive(Debug)]
pub enum EnvelopeOutcome {
    Acknowledge,
    /// Acknowledge it, and tell the person something privately.
    Reply(PrivateNotice),
    /// Acknowledge it, and show the person this page of their App Home.
    ShowHomePage(usize),
    /// Leave it unacknowledged, so that Slack delivers it again.
    Redeliver,
}

impl From<Hint> for EnvelopeOutcome {
    fn from(hint: Hint) -> Self {
        Self::Reply(PrivateNotice::Hint(hint))
    }
}

impl From<Reception> for EnvelopeOutcome {
    fn from(reception: Reception) -> Self {
        match reception {
            Reception::Saved(Some(hint)) => hint.into(),
            Reception::Saved(None) | Reception::Repeat => Self::Acknowledge,
            Reception::Unsaved { on_failure, agent_title } => match on_failure {
                OnCommitFailure::RefuseStop => Self::Reply(PrivateNotice::StopNotSaved { agent_title }),
                OnCommitFailure::RefuseAnswer => Self::Reply(PrivateNotice::AnswerNotSaved),
                OnCommitFailure::Redeliver => Self::Redeliver,
            },
        }
    }
}
