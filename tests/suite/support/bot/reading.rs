//! Reading what the bot says in Slack. Each of its messages must be expected, once, unless it is a placeholder that goes.

use std::fmt::Write;

use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::{BOT_USER, ChatContent, ChatMessage, MessageId, Person, ShownButton, SlackWorkspace};

use super::Bot;

/// Refusals that no well-formed call gets.
const MISTAKES: &[&str] = &[
    "invalid_arguments",
    "invalid_blocks",
    "invalid_blocks_format",
    "invalid_metadata_format",
    "invalid_metadata_schema",
    "markdown_text_conflict",
    "msg_blocks_too_long",
    "msg_too_long",
    "no_text",
    "unknown_method",
];

impl Bot {
    /// Expects a message in the thread, for all to see, with this in its text or in the name of a file.
    pub async fn says(&self, thread: &ThreadId, text: &str) -> ChatMessage {
        self.expect(text, |message| message.only_for.is_none() && message.thread() == *thread).await
    }

    /// Expects a message that only this person sees.
    pub async fn tells(&self, person: &Person, text: &str) -> ChatMessage {
        self.expect(text, |message| message.only_for.as_ref() == Some(&person.id)).await
    }

    /// Expects a message anywhere that `place` allows.
    pub async fn expect(&self, text: &str, place: impl Fn(&ChatMessage) -> bool) -> ChatMessage {
        self.until(&format!("the bot to say {text:?}"), |workspace| {
            let mut expected = self.expected.lock().unwrap();
            let holds = |message: &ChatMessage| {
                message.text().contains(text) || message.files.iter().any(|file| file.name.contains(text))
            };
            let found = standing(workspace)
                .filter(|message| !expected.contains(&message.id) && !is_placeholder(&message.content))
                .find(|message| place(message) && holds(message))?;
            expected.insert(found.id.clone());
            Some(found.clone())
        })
        .await
    }

    /// Waits for "Working on it…".
    pub async fn placeholder(&self, thread: &ThreadId) -> ChatMessage {
        self.shows(thread, "Working on it…").await
    }

    /// Waits until the thread shows this text, in a placeholder or in a message that is expected apart from this.
    pub async fn shows(&self, thread: &ThreadId, text: &str) -> ChatMessage {
        self.until(&format!("the thread to show {text:?}"), |workspace| {
            standing(workspace).find(|message| message.thread() == *thread && message.text().contains(text)).cloned()
        })
        .await
    }

    /// Waits until a message is as `wanted` says.
    pub async fn until_message(
        &self,
        id: &MessageId,
        what: &str,
        wanted: impl Fn(&ChatMessage) -> bool,
    ) -> ChatMessage {
        self.until(what, |workspace| workspace.message(id).filter(|message| wanted(message)).cloned()).await
    }

    /// Waits until the bot's 👀 is on a message, or off it.
    pub async fn until_eyes(&self, id: &MessageId, on: bool) {
        let eyes = ("eyes".into(), BOT_USER.into());
        self.until_message(id, "the eyes to come or go", |message| message.reactions.contains(&eyes) == on).await;
    }

    pub async fn until<T>(&self, what: &str, look: impl FnMut(&SlackWorkspace) -> Option<T>) -> T {
        self.within(what, self.slack.until(look)).await
    }

    /// Waits until the bot has acknowledged a person's action, and so has saved what comes of it.
    pub async fn until_acknowledged<T>(&self, action: &turnwatch::demo::slack::PersonAction<T>) {
        self.within("an acknowledgement", action.acknowledged()).await;
    }

    /// How often a method of the Web API was called.
    pub fn calls(&self, method: &str) -> usize {
        self.slack.read(|workspace| workspace.calls().iter().filter(|call| call.method == method).count())
    }

    pub(super) fn complaints(&self) -> Vec<String> {
        let mut complaints = Vec::new();
        let mut outputs = vec![self.log()];
        self.slack.read(|workspace| {
            let expected = self.expected.lock().unwrap();
            for message in workspace.messages().filter(|message| message.is_from_bot()) {
                let first = message.earlier.first().unwrap_or(&message.content);
                if !message.deleted && is_placeholder(&message.content) {
                    complaints.push(format!("a placeholder was left standing: {:?}", message.text()));
                } else if !(expected.contains(&message.id) || message.deleted && is_placeholder(first)) {
                    complaints.push(format!("the bot said something unexpected: {:?}", message.text()));
                }
            }
            for call in workspace.calls() {
                outputs.extend(call.arguments.values().cloned());
                if let Some(refusal) = call.refusal.filter(|refusal| MISTAKES.contains(refusal)) {
                    complaints.push(format!("Slack refused {} with {refusal}: {:?}", call.method, call.arguments));
                }
            }
        });
        for token in [self.slack.bot_token(), self.slack.app_token()] {
            if outputs.iter().any(|output| output.contains(&token)) {
                complaints.push("a token was logged or posted".into());
            }
        }
        if outputs[0].contains("panicked at") {
            complaints.push("the bot panicked".into());
        }
        complaints
    }

    /// The workspace and the log, for a failure's message.
    pub fn report(&self) -> String {
        let mut report = String::from("--- Slack\n");
        self.slack.read(|workspace| {
            for message in workspace.messages() {
                let ChatMessage { id, root, author, only_for, deleted, .. } = message;
                let text: String = message.text().chars().take(400).collect();
                let buttons: String = message.buttons().iter().map(|button| format!(" [{}]", button.label)).collect();
                let place = root.map_or(id.channel.to_string(), |root| format!("  in {root}"));
                let private = only_for.as_ref().map(|user| format!(" (only for {user})")).unwrap_or_default();
                let deleted = if *deleted { " (deleted)" } else { "" };
                let name = workspace.name(author).unwrap_or_default();
                writeln!(report, "{place} {} {name}{private}{deleted}: {text:?}{buttons}", id.ts).unwrap();
            }
        });
        report + "--- Log\n" + &self.log()
    }
}

#[track_caller]
pub fn button(message: &ChatMessage, label: &str) -> ShownButton {
    let buttons = message.buttons();
    buttons.iter().find(|button| button.label == label).unwrap_or_else(|| panic!("no {label} in {buttons:?}")).clone()
}

fn standing(workspace: &SlackWorkspace) -> impl Iterator<Item = &ChatMessage> {
    workspace.messages().filter(|message| message.is_from_bot() && !message.deleted)
}

/// Whether it stands for work in progress.
fn is_placeholder(content: &ChatContent) -> bool {
    let text = content.shown();
    let text = text.trim_start_matches(|c: char| !c.is_alphabetic());
    ["Working on it", "Waiting for", "Checking how far", "Trying to reach", "Stopping…", "Pushing the branch…"]
        .iter()
        .any(|opening| text.starts_with(opening))
}
