//! What a thread reads about the things that the agent was not given.

use super::{Wording, count};
use crate::conversation::ThreadId;
use crate::conversation::notice::Omission;
use crate::slack::render::Piece::{self, Line};

/// How many files one sentence names. It counts the others.
const MAX_NAMED: usize = 5;

impl Wording {
    pub(super) fn omissions(&self, thread: &ThreadId, omissions: &[Omission]) -> Vec<Piece> {
        omissions.iter().map(|omission| Line(format!("⚠️ {}", self.omission(thread, omission)))).collect()
    }

    fn omission(&self, thread: &ThreadId, omission: &Omission) -> String {
        match omission {
            Omission::Files { names, cause } => {
                format!("The agent did not get {}: {}.", self.file_names(names), self.inline(cause))
            }
            Omission::Transcripts { names } => {
                format!(
                    "Slack has no full transcript of {}, so the agent may not know what is said.",
                    self.file_names(names)
                )
            }
            Omission::EarlierMessages { cause } => {
                format!("The agent has not seen all the earlier messages: {}.", self.inline(cause))
            }
            Omission::LinkedThread { cause } => {
                format!("The agent has not seen a thread that the message links to: {}.", self.inline(cause))
            }
            Omission::LinkedGap => {
                "A linked thread is too long, so the agent got its first message and the latest ones.".into()
            }
            Omission::Gap => {
                "There is more here than a prompt can hold, so the agent got the first message and the latest ones."
                    .into()
            }
            Omission::Ends { messages } => {
                format!("The agent got only the beginning of {}.", count(*messages as u64, "very long message"))
            }
            Omission::Quotes => "This agent takes only typed text, so it did not get what the message quotes.".into(),
            Omission::BesideGoal => {
                "A goal is words alone, so the agent has not seen the earlier messages, files or quotes. Send it a message, and they go with that.".into()
            }
            Omission::CameLate(ts) => format!(
                "Slack sent a file or preview of {} after the agent had that message. It goes with the next one.",
                self.link(thread, *ts, "a message")
            ),
        }
    }

    fn file_names(&self, names: &[String]) -> String {
        let named: Vec<_> = names.iter().take(MAX_NAMED).map(|name| self.code(name)).collect();
        match names.len() - named.len() {
            0 => named.join(", "),
            more => format!("{} and {}", named.join(", "), count(more as u64, "more file")),
        }
    }
}
