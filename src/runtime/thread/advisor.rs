//! Carries out the commands that tell one person something about a thread.

use std::sync::Arc;

use tracing::warn;

use crate::conversation::notice::Advice;
use crate::conversation::{PostId, SavedState, SessionId, ThreadId, UserId};
use crate::runtime::place::ThreadPlaces;
use crate::slack::PrivateNotice;
use crate::slack::private::{PrivateNotices, Recipient};
use crate::store::Store;

/// Sends the private advice of all threads.
pub struct Advisor {
    pub notices: Arc<PrivateNotices>,
    pub store: Store,
    pub places: ThreadPlaces,
}

impl Advisor {
    pub fn advise(&self, thread: &ThreadId, user: UserId, advice: Advice) {
        // Slack shows a private message only in a thread that has replies.
        let has_replies = matches!(self.store.read().previous_post(thread, PostId(u32::MAX)), Ok(Some(_)));
        let root = has_replies.then_some(thread.root);
        let recipient = Recipient { user, channel: thread.channel.clone(), root, response_url: None };
        self.notices.send(recipient, PrivateNotice::Advice(thread.clone(), advice));
    }

    pub fn hand_off(&self, thread: &ThreadId, saved: &SavedState, user: UserId, session: SessionId) {
        match self.places.of_thread(thread, saved) {
            Ok(place) => self.advise(thread, user, Advice::Handoff(place.handoff(session))),
            Err(cause) => warn!("the session can't be handed off: {cause}"),
        }
    }
}
