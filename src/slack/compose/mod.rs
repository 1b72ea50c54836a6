//! Makes a prompt from its draft, with the earlier messages, files and names that Slack has.
//!
//! Each lookup has a deadline, and whatever can't be had is reported with the prompt as an omission.

mod earlier;
mod elsewhere;
mod files;
mod permission;

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::{join, join_all};

pub use self::files::AttachmentFolder;
use super::Slack;
use crate::conversation::agent::Prompt;
use crate::conversation::context::References;
use crate::conversation::notice::{Omission, TurnFailure};
use crate::conversation::prompt::{Lookups, PromptDraft};
use crate::conversation::{Attachment, Body, Input, ThreadId};
use crate::store::Store;

/// How many people and how many channels are named in one prompt, newest first. Any others appear by their ids.
const MAX_PEOPLE: usize = 30;
const MAX_CHANNELS: usize = 10;
/// How long one prompt's files may take together.
const FILES_DEADLINE: Duration = Duration::from_mins(5);

/// Composes a prompt of one thread.
pub struct Composer<'a> {
    pub slack: &'a Slack,
    pub store: &'a Store,
    pub thread: &'a ThreadId,
    /// Where the prompt's files go, if the agent takes any.
    pub folder: Option<&'a dyn AttachmentFolder>,
    /// The config's `limits.file_bytes`.
    pub file_limit: u64,
}

impl Composer<'_> {
    /// Gives the input that tells the thread its prompt, or why there is none.
    pub async fn compose(&self, mut draft: PromptDraft) -> Input {
        let mut omissions = Vec::new();
        if draft.prose {
            omissions.extend(Box::pin(self.add_context(&mut draft)).await);
            omissions.extend(Box::pin(self.add_linked_threads(&mut draft)).await);
        } else {
            draft.remarks.clear();
            if !draft.body.quotes.is_empty() {
                draft.body.quotes.clear();
                omissions.push(Omission::Quotes);
            }
        }
        let cut_short = draft.new_bodies().filter(|body| body.cut_short).count();
        if cut_short > 0 {
            omissions.push(Omission::Ends { messages: cut_short });
        }

        let references = draft.references();
        let new_files: BTreeSet<_> = draft.new_bodies().flat_map(Body::all_files).map(|file| &file.id).collect();
        // What is wrong with the file of an earlier request was said then.
        let is_reported = |file: &Attachment| new_files.contains(&file.id);
        let files = Box::pin(self.save_files(&references.files, is_reported, FILES_DEADLINE)).await;
        let body = &draft.body;
        let has_only_files = body.text.trim().is_empty() && body.quotes.is_empty() && !body.is_empty();
        if has_only_files && body.files.iter().all(|file| !files.saved.contains_key(&file.id)) {
            return Input::ComposeFailed(draft.id, TurnFailure::NothingToPassOn(files.omissions));
        }
        omissions.extend(files.omissions);

        let lookups = Lookups { files: files.saved, ..self.look_up_names(&references).await };
        let text = draft.text(&lookups);
        let mode = draft.mode(&lookups);
        let images = if draft.images { files.images } else { Vec::new() };
        Input::Composed(Prompt { id: draft.id, text, images, mode }, omissions)
    }

    /// Adds the earlier messages to the draft's context, and cuts that down to its limits.
    async fn add_context(&self, draft: &mut PromptDraft) -> Vec<Omission> {
        let mut omissions = Vec::new();
        for remark in &mut draft.remarks {
            remark.link = self.slack.permalink(self.thread, remark.ts);
        }
        if let Some(wanted) = draft.earlier_messages {
            let earlier = self.read_earlier_messages(wanted).await;
            draft.add_remarks(earlier.remarks);
            draft.has_gap |= earlier.is_incomplete;
            omissions.extend(earlier.failure.map(|cause| Omission::EarlierMessages { cause }));
        }
        draft.fit_context();
        if draft.has_gap && omissions.is_empty() {
            omissions.push(Omission::Gap);
        }
        omissions
    }

    async fn look_up_names(&self, references: &References<'_>) -> Lookups {
        let slack = self.slack;
        let people = references.people.iter().copied().take(MAX_PEOPLE);
        let people = people.map(async |user| (user.clone(), slack.name(user).await));
        let channels = references.channels.iter().copied().take(MAX_CHANNELS);
        let channels = channels.map(async |channel| Some((channel.clone(), slack.channel_name(channel).await?)));
        let (people, channels) = join(join_all(people), join_all(channels)).await;
        Lookups {
            people: people.into_iter().collect(),
            channels: channels.into_iter().flatten().collect(),
            ..Lookups::default()
        }
    }
}
