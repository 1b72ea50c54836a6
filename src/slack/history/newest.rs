//! Which pages of a thread to read, to get its newest messages. It has no I/O.
//!
//! Slack pages a thread from its oldest reply on. A thread of ordinary length is simply read through. In a very long
//! one that would take too many calls, so the time that it spans is halved until the newest part fits a page.

use std::collections::VecDeque;

use crate::conversation::Ts;
use crate::conversation::prompt::MAX_CONTEXT_MESSAGES;
use crate::slack::api::{HistoryQuery, ResultPage};
use crate::slack::inbound::SlackMessage;

/// The size of a page that Slack advises.
const PAGE_SIZE: u16 = 200;
/// A thread with more replies than this is not read through.
const LONG_THREAD: u64 = 2 * MAX_CONTEXT_MESSAGES as u64;
/// How many calls one thread may take. Slack allows 50 a minute for the whole bot.
const MAX_CALLS: usize = 30;

/// The search for the newest replies between two moments.
pub struct NewestReplies {
    root: Ts,
    /// The thread's first message, which Slack gives with the first page or with each.
    first: Option<SlackMessage>,
    /// What is known or still to be read, oldest first.
    stretches: Vec<Stretch>,
    /// The newest replies that have been read with no gap between them, oldest first.
    newest: VecDeque<SlackMessage>,
    calls: usize,
}

/// The beginning and the end of a thread.
pub struct ThreadExcerpt {
    /// The first message and the newest replies, oldest first.
    pub messages: Vec<SlackMessage>,
    /// Some replies between them were left unread.
    pub is_incomplete: bool,
}

/// The replies between two moments.
enum Stretch {
    Read(Vec<SlackMessage>),
    Unread(HistoryQuery),
}

impl NewestReplies {
    /// Begins a search in the thread under `root`. Both bounds are exclusive.
    pub fn new(root: Ts, after: Option<Ts>, before: Option<Ts>) -> Self {
        let stretches = vec![unread(after, before)];
        Self { root, first: None, stretches, newest: VecDeque::new(), calls: 0 }
    }

    /// The page to read next, unless there are enough messages or calls.
    pub fn next_query(&self) -> Option<HistoryQuery> {
        let has_enough = self.newest.len() >= MAX_CONTEXT_MESSAGES || self.calls >= MAX_CALLS;
        match self.stretches.last() {
            Some(Stretch::Unread(query)) if !has_enough => Some(query.clone()),
            _ => None,
        }
    }

    /// Takes the page that [`NewestReplies::next_query`] asked for.
    pub fn add(&mut self, page: ResultPage<SlackMessage>) {
        let Some(Stretch::Unread(query)) = self.stretches.pop() else { return };
        self.calls += 1;
        let mut replies = Vec::new();
        for message in page.items {
            let is_inside = query.oldest.is_none_or(|oldest| oldest < message.ts)
                && query.latest.is_none_or(|latest| message.ts < latest);
            if message.ts == self.root {
                self.first = Some(message);
            } else if is_inside {
                replies.push(message);
            }
        }
        let last_read = replies.last().map(|reply| reply.ts);
        self.stretches.push(Stretch::Read(replies));
        if let Some(cursor) = page.next {
            match last_read.and_then(|after| Some((after, self.midpoint(after, query.latest)?))) {
                Some((after, middle)) => {
                    self.stretches.push(unread(Some(after), Some(Ts(middle.0 + 1))));
                    self.stretches.push(unread(Some(middle), query.latest));
                }
                None => self.stretches.push(Stretch::Unread(HistoryQuery { cursor: Some(cursor), ..query })),
            }
        }
        while let Some(Stretch::Read(replies)) = self.stretches.pop_if(|last| matches!(last, Stretch::Read(_))) {
            replies.into_iter().rev().for_each(|reply| self.newest.push_front(reply));
        }
    }

    /// Where to halve the unread time after a page, if the thread is too long to read through.
    fn midpoint(&self, after: Ts, before: Option<Ts>) -> Option<Ts> {
        let root = self.first.as_ref()?;
        let end = before.or(root.latest_reply)?;
        let middle = Ts(after.0.midpoint(end.0));
        if root.reply_count > LONG_THREAD && middle > after { Some(middle) } else { None }
    }

    pub fn finish(self) -> ThreadExcerpt {
        let is_incomplete = !self.stretches.is_empty();
        ThreadExcerpt { messages: self.first.into_iter().chain(self.newest).collect(), is_incomplete }
    }
}

fn unread(after: Option<Ts>, before: Option<Ts>) -> Stretch {
    Stretch::Unread(HistoryQuery { oldest: after, latest: before, limit: Some(PAGE_SIZE), ..HistoryQuery::default() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ROOT: Ts = Ts(1_000_000);

    /// The replies that the search finds, and whether it reports a gap, when Slack gives 100 to a page.
    fn search(replies: &[Ts], before: Option<Ts>) -> (Vec<Ts>, bool) {
        let message = |ts: Ts| {
            let latest = replies.last().unwrap().to_string();
            let json = json!({"ts": ts.to_string(), "reply_count": replies.len(), "latest_reply": latest});
            SlackMessage::parse(&"C1".into(), &json).unwrap()
        };
        let mut search = NewestReplies::new(ROOT, None, before);
        while let Some(query) = search.next_query() {
            let inside = |ts: &&Ts| query.oldest < Some(**ts) && query.latest.is_none_or(|latest| **ts < latest);
            let start = query.cursor.as_deref().map_or(0, |cursor| cursor.parse().unwrap());
            let rest: Vec<Ts> = replies.iter().filter(inside).skip(start).copied().collect();
            let items = std::iter::once(ROOT).chain(rest.iter().copied().take(100)).map(message).collect();
            search.add(ResultPage { items, next: (rest.len() > 100).then(|| (start + 100).to_string()) });
        }
        let ThreadExcerpt { messages, is_incomplete: has_gap } = search.finish();
        assert_eq!(messages[0].ts, ROOT);
        (messages[1..].iter().map(|message| message.ts).collect(), has_gap)
    }

    fn every(microseconds: i64, count: i64) -> Vec<Ts> {
        (1..=count).map(|number| Ts(ROOT.0 + number * microseconds)).collect()
    }

    #[test]
    fn a_thread_of_ordinary_length_is_read_whole() {
        let replies = every(1000, 1200);
        assert_eq!(search(&replies, None), (replies.clone(), false));
        assert_eq!(search(&replies, Some(replies[150])), (replies[..150].to_vec(), false));
    }

    #[test]
    fn the_newest_replies_of_a_very_long_thread_are_found_without_a_hole() {
        let a_month_later = Ts(ROOT.0 + 30 * 86_400_000_000);
        for (replies, before) in [(every(1, 50_000), None), (every(2_000_000, 5000), Some(a_month_later))] {
            let (found, has_gap) = search(&replies, before);
            assert!(has_gap && found.len() >= 100 && replies.ends_with(&found), "{} found", found.len());
        }
    }
}
