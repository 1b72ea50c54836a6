//! What a thread remembers of the work that starts with nobody there.

use serde::{Deserialize, Serialize};

use super::push_bounded;
use crate::conversation::notice::{Proposal, ProposalStatus};
use crate::conversation::schedule::when::Timing;
use crate::conversation::{IdCounter, PostId, Time, Ts};

/// How many one-offs can wait in a thread.
pub const MAX_ONE_OFFS: usize = 10;
/// How many proposals can be open. The buttons of an older one say that it has expired.
const MAX_OPEN: usize = 10;
/// How many counts of skipped alerts can still be edited.
const MAX_SKIP_POSTS: usize = 20;

/// The proposals that are open, and the one-offs that have no outcome yet, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Proposals(Vec<Proposal>);

impl Proposals {
    pub fn get(&self, post: PostId) -> Option<&Proposal> {
        self.0.iter().find(|proposal| proposal.post == post)
    }

    /// The one-offs that have been confirmed and have not begun.
    pub fn waiting(&self) -> impl Iterator<Item = &Proposal> {
        self.0.iter().filter(|proposal| proposal.waits_since().is_some())
    }

    pub fn any_waits(&self) -> bool {
        self.waiting().next().is_some()
    }

    /// Adds a proposal, in the place of the one that its post had.
    pub fn put(&mut self, proposal: Proposal) {
        self.take(proposal.post);
        self.0.insert(self.0.partition_point(|earlier| earlier.post < proposal.post), proposal);
        let open = Vec::from_iter(self.0.iter().filter(|it| it.status == ProposalStatus::Open).map(|it| it.post));
        if open.len() > MAX_OPEN {
            self.take(open[0]);
        }
    }

    pub fn take(&mut self, post: PostId) -> Option<Proposal> {
        self.0.extract_if(.., |proposal| proposal.post == post).next()
    }

    pub(super) fn take_all(&mut self) -> Vec<Proposal> {
        std::mem::take(&mut self.0)
    }
}

impl Proposal {
    /// When it was confirmed, if it is a one-off that waits.
    pub fn waits_since(&self) -> Option<Ts> {
        if let ProposalStatus::Waiting { since, .. } = self.status { Some(since) } else { None }
    }

    /// Its time, if it is a one-off.
    pub fn due(&self) -> Option<Time> {
        if let Timing::Once { due, .. } = self.timing { Some(due) } else { None }
    }
}

/// The posts that count skipped alerts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SkipPosts(Vec<SkipPost>);

/// The post that counts the alerts which have been skipped since `first`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct SkipPost {
    #[serde(rename = "first")]
    first: Ts,
    #[serde(rename = "post")]
    post: PostId,
}

impl SkipPosts {
    /// The post for the count that began with this alert. It is a new one unless the thread remembers that count.
    pub fn post_for(&mut self, first: Ts, ids: &mut IdCounter) -> PostId {
        if let Some(known) = self.0.iter().find(|known| known.first == first) {
            return known.post;
        }
        let post = ids.allocate();
        push_bounded(&mut self.0, SkipPost { first, post }, MAX_SKIP_POSTS);
        post
    }
}

/// What becomes of a first message that a schedule has posted. It is deleted if its run has nothing to say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScheduledRoot {
    /// The first message is no schedule's, or something else stands in its thread.
    #[default]
    #[serde(rename = "stays")]
    Stays,
    /// Nothing else stands in the thread yet.
    #[serde(rename = "alone")]
    Alone(PostId),
    /// The run has had nothing to say, and the message is still to be deleted.
    #[serde(rename = "to_remove")]
    ToRemove(PostId),
    /// Something has joined the thread before that was done. The thread is still to be told of the run's silence.
    #[serde(rename = "to_explain")]
    ToExplain,
    /// The bot has deleted the message, which is then no Stop.
    #[serde(rename = "removed")]
    Removed,
}

impl ScheduledRoot {
    /// Whether a silent run's thread has yet to be deleted, or told why it has no answer.
    pub fn is_unsettled(self) -> bool {
        matches!(self, Self::ToRemove(_) | Self::ToExplain)
    }

    /// Notes that a message or a lasting post now stands in the thread.
    pub fn note_reply(&mut self) {
        *self = match *self {
            Self::Alone(_) => Self::Stays,
            Self::ToRemove(_) => Self::ToExplain,
            other => other,
        };
    }
}
