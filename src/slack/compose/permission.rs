//! Asks Slack for the facts by which the core decides whether a conversation may be read for someone.

use super::Composer;
use crate::conversation::reading::{ReadRefusal, ReadVerdict, ReaderKind, Readership, Visibility, verdict};
use crate::conversation::{Actor, ChannelId};
use crate::slack::LookupError;
use crate::slack::api::ApiError;
use crate::slack::rates::Priority;

/// Why something in Slack was not read.
#[derive(Debug)]
pub enum ReadError {
    Refused(ReadRefusal),
    Failed(LookupError),
}

impl From<LookupError> for ReadError {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::Slack(ApiError::Closed(_)) => Self::Refused(ReadRefusal::NotVisible),
            error => Self::Failed(error),
        }
    }
}

impl From<ApiError> for ReadError {
    fn from(error: ApiError) -> Self {
        LookupError::from(error).into()
    }
}

impl Composer<'_> {
    /// Checks that messages from `source` may be brought into this thread for `reader`.
    pub(super) async fn check_may_read(&self, source: &ChannelId, reader: &Actor) -> Result<(), ReadError> {
        // Whoever reads this thread can read the rest of its channel.
        if *source == self.thread.channel {
            return Ok(());
        }
        let slack = self.slack;
        let is_public = slack.channel_info(source, Priority::Timely).await?.is_public;
        let visibility = if is_public { Visibility::Public } else { Visibility::Private };
        let kind = match reader.responsible() {
            Some(user) if slack.is_full_member(user).await? => ReaderKind::FullMember,
            Some(_) => ReaderKind::Limited,
            None => ReaderKind::Nobody,
        };
        let verdict = verdict(visibility, self.readership().await?, kind);
        // Only a member is told that a private conversation exists.
        let may_know_it = match reader.responsible() {
            _ if is_public && verdict != ReadVerdict::IfMember => true,
            Some(user) => slack.is_in_channel(source, user).await?,
            None => false,
        };
        match verdict {
            _ if !may_know_it => Err(ReadError::Refused(ReadRefusal::NotVisible)),
            ReadVerdict::Refused(refusal) => Err(ReadError::Refused(refusal)),
            ReadVerdict::Allowed | ReadVerdict::IfMember => Ok(()),
        }
    }

    async fn readership(&self) -> Result<Readership, ApiError> {
        let channel = &self.thread.channel;
        Ok(if channel.is_direct() {
            Readership::ReaderAlone
        } else if self.slack.channel_info(channel, Priority::Timely).await?.is_shared_outside {
            Readership::Outsiders
        } else {
            Readership::Workspace
        })
    }
}
