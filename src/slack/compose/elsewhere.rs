//! Reads other threads and channels: those that a prompt links to, and those that the agent asks for.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Composer;
use super::permission::ReadError;
use crate::conversation::agent::ReadTarget;
use crate::conversation::context::{Excerpt, PastMessage, References, Remark, fit};
use crate::conversation::notice::Omission;
use crate::conversation::prompt::PromptDraft;
use crate::conversation::reading::{AgentRead, ReadRefusal};
use crate::conversation::{Actor, Author, ChannelId, ThreadId};
use crate::slack::api::HistoryQuery;
use crate::slack::history::{NewestReplies, ThreadExcerpt};
use crate::slack::inbound::{SlackMessage, linked_threads, parse_channel};
use crate::slack::rates::Priority;
use crate::slack::wording::{causes, count};

/// How many of the threads that one message links to are read.
const MAX_LINKS: usize = 3;
/// How much one read gives, or the links of one message together, in bytes.
const MAX_BYTES: usize = 64 << 10;
/// How many of a channel's messages one read gives.
const CHANNEL_MESSAGES: u16 = 50;
/// How long reading may take, and then the files that the agent's read brings. Agents wait a minute for a tool.
const DEADLINE: Duration = Duration::from_secs(20);

impl Composer<'_> {
    /// Adds to the draft the threads that its sender's own words link to.
    pub(super) async fn add_linked_threads(&self, draft: &mut PromptDraft) -> Vec<Omission> {
        let deadline = Instant::now() + DEADLINE;
        let mut links = linked_threads(&draft.body.text);
        links.retain(|link| link != self.thread);
        let mut omissions = Vec::new();
        if links.len() > MAX_LINKS {
            links.truncate(MAX_LINKS);
            omissions.push(Omission::LinkedThread { cause: causes::too_many_links(MAX_LINKS) });
        }
        // Whoever runs another's message again must be able to read what it links to as well.
        let mut readers = vec![&draft.author, &draft.requester];
        readers.dedup();
        let mut read = vec![self.thread.clone()];
        for link in &links {
            let omission = match within(deadline, self.read_thread(link, &readers)).await {
                Ok((thread, _)) if read.contains(&thread) => None,
                Ok((thread, mut excerpt)) => {
                    excerpt.has_gap |= fit(&mut excerpt.remarks, MAX_BYTES / links.len());
                    let omission = excerpt.has_gap.then_some(Omission::LinkedGap);
                    read.push(thread);
                    draft.linked.push(excerpt);
                    omission
                }
                Err(cause) => Some(Omission::LinkedThread { cause }),
            };
            if let Some(omission) = omission
                && !omissions.contains(&omission)
            {
                omissions.push(omission);
            }
        }
        omissions
    }

    /// The text that the agent gets for its read. The error is a cause.
    pub async fn read_for_agent(&self, AgentRead { reader, target, .. }: &AgentRead) -> Result<String, String> {
        let deadline = Instant::now() + DEADLINE;
        let (source, mut excerpt) = match target {
            ReadTarget::Thread(link) => {
                let link = match link {
                    Some(link) => linked_threads(link).into_iter().next().ok_or(causes::NOT_A_LINK)?,
                    None => self.thread.clone(),
                };
                let (_, excerpt) = within(deadline, self.read_thread(&link, &[reader])).await?;
                ("that Slack thread", excerpt)
            }
            ReadTarget::Channel(name) => {
                ("the end of that Slack channel", within(deadline, self.read_channel(name.as_deref(), reader)).await?)
            }
        };
        excerpt.has_gap |= fit(&mut excerpt.remarks, MAX_BYTES);
        let mut references = References::default();
        references.add_remarks(excerpt.remarks.iter().rev());
        let mut lookups = self.look_up_names(&references).await;
        if let ReadTarget::Thread(_) = target {
            // The text says of each file whether the agent has it.
            lookups.files = self.save_files(&references.files, |_| false, DEADLINE).await.saved;
        }
        Ok(lookups.excerpt(source, &excerpt))
    }

    /// Reads the thread that a link leads into, and says which one that is.
    async fn read_thread(&self, link: &ThreadId, readers: &[&Actor]) -> Result<(ThreadId, Excerpt), ReadError> {
        for reader in readers {
            self.check_may_read(&link.channel, reader).await?;
        }
        let mut thread = link.clone();
        let mut found = self.read_newest_replies(&thread).await?;
        // A link to a reply need not name its thread.
        if let Some(actual) = found.messages.first().map(SlackMessage::thread).filter(|actual| actual != link) {
            thread = actual;
            found = self.read_newest_replies(&thread).await?;
        }
        let mut remarks = Vec::new();
        for message in &found.messages {
            remarks.extend(self.remark_from_elsewhere(message).await?);
        }
        Ok((thread, Excerpt { remarks, has_gap: found.is_incomplete }))
    }

    async fn read_newest_replies(&self, thread: &ThreadId) -> Result<ThreadExcerpt, ReadError> {
        let mut replies = NewestReplies::new(thread.root, None, None);
        self.read_replies(thread, &mut replies, Priority::Timely).await?;
        Ok(replies.finish())
    }

    async fn read_channel(&self, name: Option<&str>, reader: &Actor) -> Result<Excerpt, ReadError> {
        let channel = match name {
            Some(name) => self.find_channel(name).await?,
            None => self.thread.channel.clone(),
        };
        self.check_may_read(&channel, reader).await?;
        let query = HistoryQuery { limit: Some(CHANNEL_MESSAGES), ..HistoryQuery::default() };
        let mut remarks = Vec::new();
        for message in self.slack.channel_page(&channel, &query, Priority::Timely).await?.items.iter().rev() {
            let Some(mut remark) = self.remark_from_elsewhere(message).await? else { continue };
            if message.reply_count > 0 {
                let thread = count(message.reply_count, "more message");
                Arc::make_mut(&mut remark.body).text += &format!("\n[Its thread has {thread}.]");
            }
            remarks.push(remark);
        }
        Ok(Excerpt { remarks, has_gap: false })
    }

    /// The channel with this id, link or name. A name is looked for among the channels that the bot is in.
    async fn find_channel(&self, name: &str) -> Result<ChannelId, ReadError> {
        if let Some(id) = parse_channel(name) {
            return Ok(id);
        }
        let name = name.trim().trim_start_matches('#').to_lowercase();
        let mut channels = Vec::new();
        self.slack.list_channels(&mut channels).await?;
        let named = channels.into_iter().find(|channel| channel.name.as_ref() == Some(&name));
        named.map(|channel| channel.id).ok_or(ReadError::Refused(ReadRefusal::NotVisible))
    }

    async fn remark_from_elsewhere(&self, message: &SlackMessage) -> Result<Option<Remark>, ReadError> {
        let Some(mut remark) = self.remark(message, PastMessage::into_remark).await? else { return Ok(None) };
        // Neither its requests nor its answers are this session's.
        if message.thread() != *self.thread {
            remark.outcome = None;
            if remark.author == Author::Agent {
                remark.author = Author::App(self.slack.identity.name.clone());
            }
        }
        Ok(Some(remark))
    }
}

/// Reads until the deadline. The error is a cause.
async fn within<T>(deadline: Instant, reading: impl Future<Output = Result<T, ReadError>>) -> Result<T, String> {
    match timeout_at(deadline, reading).await {
        Ok(Ok(read)) => Ok(read),
        Ok(Err(ReadError::Refused(refusal))) => Err(causes::read_refused(refusal).to_owned()),
        Ok(Err(ReadError::Failed(error))) => Err(error.to_string()),
        Err(_) => Err(causes::read_timed_out(DEADLINE)),
    }
}
