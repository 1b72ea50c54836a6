//! Notices when one send surfaces under two timestamps, which at the top of a channel would be two threads.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::inbound::SlackMessage;
use crate::conversation::Ts;

/// How many sends are remembered. They are needed only until their first copy is saved.
const MAX_REMEMBERED: usize = 256;

/// The latest sends, newest first.
#[derive(Default)]
pub struct RecentSends(Mutex<VecDeque<FirstCopy>>);

/// The timestamp under which a send was first seen.
struct FirstCopy {
    client_msg_id: String,
    ts: Ts,
}

impl RecentSends {
    /// Remembers the message's send, and says whether that has come under another timestamp before.
    pub fn is_second_copy(&self, message: &SlackMessage) -> bool {
        let Some(id) = &message.client_msg_id else { return false };
        let mut recent = self.0.lock();
        if let Some(first) = recent.iter().find(|first| first.client_msg_id == *id) {
            return first.ts != message.ts;
        }
        recent.truncate(MAX_REMEMBERED - 1);
        recent.push_front(FirstCopy { client_msg_id: id.clone(), ts: message.ts });
        false
    }
}
