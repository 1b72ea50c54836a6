//! Answers to a click, a shortcut or a slash command, through a response URL or an acknowledgement.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Arguments, ErrorCode};
use crate::conversation::{ChannelId, UserId};
use crate::demo::slack::{MessageId, SlackWorkspace, secret};

/// How often a response URL can be used.
const RESPONSES: u8 = 5;
/// How long it can be used.
const RESPONSE_WINDOW: Duration = Duration::from_mins(30);

/// What a response URL answers.
pub(in crate::demo::slack) struct Responder {
    channel: ChannelId,
    user: UserId,
    /// The message whose button was pressed.
    original: Option<MessageId>,
    issued: Instant,
    used: u8,
}

impl Responder {
    pub fn new(channel: ChannelId, user: UserId, original: Option<MessageId>) -> Self {
        Self { channel, user, original, issued: Instant::now(), used: 0 }
    }
}

impl SlackWorkspace {
    /// Issues a new response URL.
    pub(in crate::demo::slack) fn response_url(&mut self, responder: Responder) -> String {
        let key = secret();
        let url = format!("{}/respond/{key}", self.origin());
        self.responders.insert(key, responder);
        url
    }

    /// Carries out a request to the response URL with this key.
    pub(in crate::demo::slack) fn respond(&mut self, key: &str, arguments: &Arguments) -> Result<(), ErrorCode> {
        let responder = self.responders.get_mut(key).filter(|responder| responder.issued.elapsed() < RESPONSE_WINDOW);
        let responder = responder.ok_or("expired_url")?;
        if responder.used == RESPONSES {
            return Err("used_url");
        }
        responder.used += 1;
        let channel = responder.channel.clone();
        let user = responder.user.clone();
        match responder.original.clone() {
            Some(original) if arguments.flag("delete_original") => self.delete(&original),
            // An answer to a button takes the place of its message unless it says otherwise.
            Some(original) if arguments.get("replace_original") != Some("false") => {
                self.replace(&original, arguments)?
            }
            _ => _ = self.post_answer(&channel, audience(&user, arguments), arguments)?,
        }
        Ok(())
    }

    /// Shows what the acknowledgement of a slash command carried.
    pub(in crate::demo::slack) fn answer_command(
        &mut self,
        channel: &ChannelId,
        user: &UserId,
        answer: &Value,
    ) -> Result<(), ErrorCode> {
        let arguments = Arguments::from_json(answer);
        if !arguments.0.is_empty() {
            self.post_answer(channel, audience(user, &arguments), &arguments)?;
        }
        Ok(())
    }
}

/// Who alone sees an answer, unless it is for the channel.
fn audience<'a>(user: &'a UserId, arguments: &Arguments) -> Option<&'a UserId> {
    if arguments.get("response_type") == Some("in_channel") { None } else { Some(user) }
}
