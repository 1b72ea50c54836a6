//! What the bot may read in Slack for someone, and bring into a thread.
//!
//! It reads only what that person could read, and never brings a private conversation to other readers.

use super::agent::ReadTarget;
use super::{Actor, ToolCallId};

/// A read that the agent has asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentRead {
    pub call: ToolCallId,
    /// Whose turn it is.
    pub reader: Actor,
    pub target: ReadTarget,
}

/// Who can read a conversation in Slack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// A public channel, which any full member of the workspace can open.
    Public,
    /// A private channel, or the messages of a few people.
    Private,
}

/// Who reads the thread into which something is brought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readership {
    /// It is the reader's own direct message with the bot.
    ReaderAlone,
    Workspace,
    /// Its channel is shared with another organisation.
    Outsiders,
}

/// Who the reading is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReaderKind {
    FullMember,
    /// A guest, or someone from another workspace, who sees only the channels that they are in.
    Limited,
    /// The bot itself, which reads for no member.
    Nobody,
}

/// Whether a conversation other than the thread's own may be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadVerdict {
    Allowed,
    /// The reader must be a member of it.
    IfMember,
    Refused(ReadRefusal),
}

/// Why a conversation is not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadRefusal {
    /// The bot or the reader can't see it. Which of the two is not said, since that would tell of a private channel.
    NotVisible,
    /// It is private, and others read this thread.
    Private,
    /// People from another organisation read this thread.
    Outsiders,
}

pub fn verdict(source: Visibility, readership: Readership, reader: ReaderKind) -> ReadVerdict {
    match (source, readership, reader) {
        (_, Readership::Outsiders, _) => ReadVerdict::Refused(ReadRefusal::Outsiders),
        (Visibility::Private, Readership::Workspace, _) | (Visibility::Private, _, ReaderKind::Nobody) => {
            ReadVerdict::Refused(ReadRefusal::Private)
        }
        (Visibility::Private, Readership::ReaderAlone, _) | (Visibility::Public, _, ReaderKind::Limited) => {
            ReadVerdict::IfMember
        }
        (Visibility::Public, _, ReaderKind::FullMember | ReaderKind::Nobody) => ReadVerdict::Allowed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const READERS: [ReaderKind; 3] = [ReaderKind::FullMember, ReaderKind::Limited, ReaderKind::Nobody];

    #[test]
    fn a_private_conversation_goes_only_to_a_member_who_reads_alone() {
        for reader in READERS {
            for readership in [Readership::Workspace, Readership::Outsiders] {
                assert!(matches!(verdict(Visibility::Private, readership, reader), ReadVerdict::Refused(_)));
            }
            assert_ne!(verdict(Visibility::Private, Readership::ReaderAlone, reader), ReadVerdict::Allowed);
        }
    }

    #[test]
    fn a_public_channel_is_not_public_to_guests_or_other_organisations() {
        let public = |readership, reader| verdict(Visibility::Public, readership, reader);
        assert_eq!(public(Readership::Workspace, ReaderKind::FullMember), ReadVerdict::Allowed);
        assert_eq!(public(Readership::ReaderAlone, ReaderKind::Limited), ReadVerdict::IfMember);
        assert_eq!(public(Readership::Outsiders, ReaderKind::FullMember), ReadVerdict::Refused(ReadRefusal::Outsiders));
    }
}
