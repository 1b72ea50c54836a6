//! Gathers what a prompt needs from outside its thread's state: names, files and earlier messages.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;

use super::bot::Bot;
use super::place::Place;
use crate::conversation::agent::{Image, Prompt};
use crate::conversation::prompt::{Draft, Remark};
use crate::conversation::{Attachment, Audience, Input, ThreadId, Ts};
use crate::slack::api::{Failure, Window};
use crate::slack::rates::{Method, Priority};

/// How many pages of a thread are read for what came before the bot was called in.
const BACKSTORY_PAGES: usize = 10;
/// How many people are named in one prompt. Any others appear by their ids.
const MAX_NAMES: usize = 30;
/// The formats that the models take as images, and the most that they take of one, in bytes.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const IMAGE_BYTES: usize = 20 << 20;

pub async fn prompt(bot: Arc<Bot>, thread: ThreadId, place: Option<Arc<dyn Place>>, mut draft: Draft) -> Input {
    let (mut warnings, mut paths, mut images) = (Vec::new(), Vec::new(), Vec::new());
    if let Some(before) = draft.backstory.filter(|_| draft.prose) {
        match Box::pin(backstory(&bot, &thread, before)).await {
            Ok(earlier) => _ = draft.asides.splice(..0, earlier),
            Err(failure) => {
                warnings.push(format!("The agent has not seen this thread's earlier messages: Slack said {failure}."))
            }
        }
    }
    for file in &draft.body.files {
        match Box::pin(attach(&bot, place.as_deref(), file, draft.prose)).await {
            Ok((path, media_type)) => {
                images.extend(
                    media_type.filter(|_| draft.images).map(|media_type| Image { path: path.clone(), media_type }),
                );
                paths.push(path);
            }
            Err(cause) => warnings.push(format!("The agent did not get {}: {cause}.", file.name)),
        }
    }
    if paths.is_empty() && !draft.body.files.is_empty() && draft.body.text.trim().is_empty() {
        return Input::Uncomposed(draft.id, warnings.join("\n"));
    }
    let (slack, mut seen) = (&bot.slack, HashSet::new());
    let people: Vec<_> = draft.people().filter(|user| seen.insert(*user)).take(MAX_NAMES).cloned().collect();
    let names = join_all(people.iter().map(|user| slack.name(user))).await;
    let names: HashMap<_, _> = people.into_iter().zip(names).collect();
    let text = draft.text(|user| names.get(user).cloned().unwrap_or_else(|| user.to_string()), &paths);
    Input::Composed(Prompt { id: draft.id, text, images }, warnings)
}

/// Where the file was put, and its type if it is an image.
async fn attach(
    bot: &Bot,
    place: Option<&dyn Place>,
    file: &Attachment,
    prose: bool,
) -> Result<(PathBuf, Option<String>), String> {
    let place = place.filter(|_| prose).ok_or("this agent takes no files")?;
    let limit = bot.settings().config.limits.file_bytes;
    let download = bot.slack.download(file, limit).await.map_err(|error| error.to_string())?;
    let is_image = IMAGE_TYPES.contains(&download.mimetype.as_str()) && download.bytes.len() <= IMAGE_BYTES;
    let path = place.attach(&file.id, &download.name, download.bytes).await.map_err(|error| error.to_string())?;
    Ok((path, is_image.then_some(download.mimetype)))
}

/// What was said in the thread before that message, but for what was said to or by the bot.
async fn backstory(bot: &Bot, thread: &ThreadId, before: Ts) -> Result<Vec<Remark>, Failure> {
    let slack = &bot.slack;
    let (mut remarks, mut window) = (Vec::<Remark>::new(), Window { latest: Some(before), ..Window::default() });
    for _ in 0..BACKSTORY_PAGES {
        let read = || slack.api.replies(&thread.channel, thread.root, &window);
        let page = slack.pacer.call(Method::Replies, Priority::Urgent, read).await?;
        for message in
            page.items.iter().filter(|message| message.ts < before && !message.tombstone && !slack.is_own(message))
        {
            let heard = slack.heard(message, false);
            let seen = remarks.iter().any(|remark| remark.ts == heard.ts);
            let handled = !matches!(bot.store.read().thread_of_message(&thread.channel, heard.ts), Ok(None));
            if !seen && !handled && (heard.audience != Audience::Bot || message.from_bot) {
                remarks.push(Remark::new(heard.ts, heard.author, heard.body));
            }
        }
        window.cursor = page.next;
        if window.cursor.is_none() {
            break;
        }
    }
    Ok(remarks)
}
