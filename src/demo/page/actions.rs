//! What the visitor can do on the page.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::DemoPage;
use crate::conversation::{ChannelId, Ts};
use crate::demo::project::ALERT;
use crate::demo::slack::{ChatMessage, MessageDraft, MessageId, Person, SharedFile};

/// Slack's limit on a message.
const MAX_TEXT_CHARS: usize = 40_000;

/// Something that the visitor does in a channel, as the page sends it.
#[derive(Deserialize)]
pub(super) struct VisitorAction {
    channel: ChannelId,
    #[serde(flatten)]
    kind: VisitorActionKind,
}

/// What the visitor does.
#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
enum VisitorActionKind {
    /// Sends a message or a slash command.
    Post { root: Option<Ts>, text: String, files: Vec<EncodedFile> },
    /// Adds the reaction, or takes it back.
    React { ts: Ts, emoji: String },
    /// Presses a button. The label guards against a message that changed under the pointer.
    Click { ts: Ts, index: usize, label: String },
    /// Has the monitor post its alert.
    Alert,
    /// Has the bot killed.
    Kill,
}

/// A file that the visitor attaches.
#[derive(Deserialize)]
struct EncodedFile {
    name: String,
    mimetype: String,
    base64: String,
}

impl VisitorAction {
    /// Does it in the workspace. Gives the thread of a new message, or a sentence that says why nothing was done.
    pub fn perform(self, page: &DemoPage) -> Result<Option<Ts>, &'static str> {
        let visitor = &page.users.visitor;
        let channel = self.channel;
        let message = |ts| -> Result<ChatMessage, _> {
            let id = MessageId { channel: channel.clone(), ts };
            page.slack.read(|slack| slack.message(&id).filter(|it| !it.deleted).cloned()).ok_or("That message is gone.")
        };
        match self.kind {
            VisitorActionKind::Post { root, text, files } => {
                if let Some(root) = root {
                    message(root)?;
                }
                let files = files.into_iter().map(EncodedFile::decode).collect::<Result<_, _>>()?;
                return post(
                    visitor,
                    &channel,
                    MessageDraft { text: text.trim().into(), root, files, ..MessageDraft::default() },
                );
            }
            VisitorActionKind::React { ts, emoji } => {
                let message = message(ts)?;
                if message.reactions.contains(&(emoji.clone(), visitor.id.clone())) {
                    visitor.unreact(&message.id, &emoji);
                } else {
                    visitor.react(&message.id, &emoji);
                }
            }
            VisitorActionKind::Click { ts, index, label } => {
                let buttons = message(ts)?.buttons();
                visitor.click(buttons.get(index).filter(|button| button.label == label).ok_or("That button is gone.")?);
            }
            VisitorActionKind::Alert => return Ok(Some(page.users.monitor.post(&channel, ALERT).id.ts)),
            VisitorActionKind::Kill => page.kill.notify_one(),
        }
        Ok(None)
    }
}

fn post(visitor: &Person, channel: &ChannelId, draft: MessageDraft) -> Result<Option<Ts>, &'static str> {
    if draft.text.is_empty() && draft.files.is_empty() {
        Err("Type a message first.")
    } else if draft.text.chars().count() > MAX_TEXT_CHARS {
        Err("Slack takes at most 40,000 characters in a message.")
    } else if draft.root.is_none() && draft.text.split(' ').next() == Some("/stop") {
        visitor.command(channel, &draft.text);
        Ok(None)
    } else {
        Ok(Some(visitor.send(channel, draft).thread().root))
    }
}

impl EncodedFile {
    fn decode(self) -> Result<SharedFile, &'static str> {
        let bytes = STANDARD.decode(self.base64).map_err(|_| "The file is not in Base64.")?;
        Ok(SharedFile::new(&self.name, &self.mimetype, bytes))
    }
}
