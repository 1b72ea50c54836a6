//! The calls that the outbox makes for a row, and what can come of them.

use std::sync::{Arc, OnceLock};

use crate::conversation::{Time, Ts, Write};
use crate::slack::parts::{PostPart, PostParts};
use crate::slack::rates::ApiMethod;
use crate::slack::render::PlainStyle;
use crate::slack::wording::Undelivered;
use crate::store::{DeliveryProgress, OutboxRow};

/// One try at one call, with its row as it was when the call began.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub row: OutboxRow,
    pub call: OutboxCall,
    pub plain_style: PlainStyle,
    /// The row's parts in its present form, once any attempt has rendered them.
    pub parts: Arc<OnceLock<PostParts>>,
    /// The rate limit that the call counts against. Saving has none.
    pub method: Option<ApiMethod>,
    pub began: Time,
}

impl Attempt {
    /// The part that the call is about, if that has been rendered.
    pub fn part(&self) -> Option<&PostPart> {
        self.parts.get()?.get(self.row.part)
    }
}

/// One thing to do for a row.
#[derive(Clone, Debug)]
pub enum OutboxCall {
    /// Look for the row's next part, which may have been posted.
    Find,
    /// Look for a second copy of any part, from a call that landed after the bot had given up on it.
    Recheck {
        first_part: Option<Ts>,
    },
    /// Post or upload the row's next part.
    Post,
    Update(Ts),
    Delete(Ts),
    /// Add or remove a reaction, or set the session's status.
    Decorate,
    /// Tell the thread of what is parked.
    Report(Vec<Undelivered>),
    /// Commit how far the row has come. This is the one call that does not go to Slack.
    Save(DeliveryProgress),
}

impl OutboxCall {
    /// The rate limit that this call for this row counts against. `is_at_file` says that the next part is a file.
    pub fn method(&self, row: &OutboxRow, is_at_file: bool) -> Option<ApiMethod> {
        Some(match self {
            Self::Save(_) => return None,
            Self::Find | Self::Recheck { .. } => ApiMethod::Replies,
            Self::Post if is_at_file => ApiMethod::Upload,
            Self::Post | Self::Report(_) => ApiMethod::Post(row.thread.channel.clone()),
            Self::Update(_) => ApiMethod::Update,
            Self::Delete(_) => ApiMethod::Delete,
            Self::Decorate => match *row.write {
                Write::AddReaction { .. } => ApiMethod::React,
                Write::RemoveReaction { .. } => ApiMethod::Unreact,
                _ => ApiMethod::Status,
            },
        })
    }
}

/// What came of a call that did not fail.
#[derive(Clone, Debug)]
pub enum CallOutcome {
    /// The part is in Slack.
    Placed(Placed),
    /// This message is a second copy of a part.
    Surplus(Ts),
    NotFound,
    /// No call was made, since the row can't be rendered, for this cause.
    Unrenderable(String),
    Done,
}

/// Where a part is in Slack.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    /// The part's message. Slack does not say which message holds an uploaded file.
    pub ts: Option<Ts>,
    /// Whether it is in its thread, and not at the top of the channel.
    pub in_thread: bool,
    /// Whether it is the last part of its post.
    pub is_last: bool,
}

/// Something that has happened to a row, and that its thread or the log should hear of.
#[derive(Debug, PartialEq, Eq)]
pub enum Incident {
    /// The thread's first message has been deleted.
    RootGone,
    /// The row is given up until the next start, for this reason.
    Parked(String),
    /// The row goes as a plain file, since it can't be rendered, for this cause.
    Unformatted(String),
}
