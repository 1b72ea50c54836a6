//! Gathers what a prompt needs from outside its thread's state: its sender's access, earlier messages, files and names.
//!
//! Every step has a deadline, and whatever can't be had is reported with the prompt as an omission.

mod earlier;
mod files;

use std::sync::Arc;

use futures_util::future::join_all;

use super::access;
use super::bot::Bot;
use super::place::Place;
use crate::conversation::agent::Prompt;
use crate::conversation::notice::{Omission, TurnFailure};
use crate::conversation::prompt::{Lookups, PromptDraft};
use crate::conversation::{Input, ThreadId};
use crate::slack::Slack;

/// How many people and how many channels are named in one prompt, newest first. Any others appear by their ids.
const MAX_PEOPLE: usize = 30;
const MAX_CHANNELS: usize = 10;

pub async fn prompt(bot: Arc<Bot>, thread: ThreadId, place: Option<Arc<dyn Place>>, mut draft: PromptDraft) -> Input {
    match access::admit(&bot, &thread.channel, &draft.asker).await {
        Some(Ok(())) => {}
        Some(Err(loss)) => return Input::AccessLost(vec![loss]),
        None => return Input::ComposeFailed(draft.id, TurnFailure::AccessUnknown),
    }
    let mut omissions = Vec::new();
    if draft.prose {
        omissions.extend(Box::pin(add_context(&bot, &thread, &mut draft)).await);
    } else {
        draft.remarks.clear();
        if !std::mem::take(&mut draft.body.quotes).is_empty() {
            omissions.push(Omission::Quotes);
        }
    }
    let cut_short = draft.new_bodies().filter(|body| body.cut_short).count();
    if cut_short > 0 {
        omissions.push(Omission::Ends { messages: cut_short });
    }

    let fetched = Box::pin(files::fetch(&bot, place.as_deref(), &draft)).await;
    let has_only_files = draft.body.text.trim().is_empty() && draft.body.quotes.is_empty() && !draft.body.is_empty();
    if has_only_files && draft.body.files.iter().all(|file| !fetched.saved.contains_key(&file.id)) {
        return Input::ComposeFailed(draft.id, TurnFailure::NothingToPassOn(fetched.omissions));
    }
    omissions.extend(fetched.omissions);

    let lookups = Lookups { files: fetched.saved, ..names(&bot.slack, &draft).await };
    let text = draft.text(&lookups);
    Input::Composed(Prompt { id: draft.id, text, images: fetched.images }, omissions)
}

/// Adds the backstory to the draft's context, and cuts that down to its limits.
async fn add_context(bot: &Bot, thread: &ThreadId, draft: &mut PromptDraft) -> Vec<Omission> {
    let mut omissions = Vec::new();
    for remark in &mut draft.remarks {
        remark.link = bot.slack.permalink(thread, remark.ts);
    }
    if let Some(backstory) = draft.earlier_messages {
        let earlier = earlier::read(bot, thread, backstory).await;
        draft.add_remarks(earlier.remarks);
        draft.has_gap |= earlier.has_gap;
        omissions.extend(earlier.failure.map(|cause| Omission::EarlierMessages { cause }));
    }
    draft.fit_context();
    if draft.has_gap && omissions.is_empty() {
        omissions.push(Omission::Gap);
    }
    omissions
}

async fn names(slack: &Slack, draft: &PromptDraft) -> Lookups {
    let people = draft.people().into_iter().take(MAX_PEOPLE);
    let people = people.map(async |user| (user.clone(), slack.name(user).await));
    let channels = draft.channels().into_iter().take(MAX_CHANNELS);
    let channels = channels.map(async |channel| Some((channel.clone(), slack.channel_name(channel).await?)));
    let (people, channels) = futures_util::future::join(join_all(people), join_all(channels)).await;
    Lookups {
        people: people.into_iter().collect(),
        channels: channels.into_iter().flatten().collect(),
        ..Lookups::default()
    }
}
