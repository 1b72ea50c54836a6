//! Later copies of a message, which can hold more than the first: its files, or the preview of a link.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::notice::{Notice, Omission};
use super::transition::{Transition, push_bounded};
use super::{Body, Message, MissingContent, QuoteKind, Ts, Wake};

/// How long a request waits for the preview of a link to a Slack message.
const PREVIEW_WAIT: Duration = Duration::from_secs(2);
/// Of how many requests a thread remembers the files and quotes.
const MAX_SEEN: usize = 20;

/// The files and quotes that the thread has had of a recent request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SeenMaterial {
    ts: Ts,
    /// Their keys.
    known: Vec<String>,
    /// It held nothing at all, and was answered with the help text.
    was_empty: bool,
}

impl Transition<'_> {
    /// Remembers what a request holds, since Slack may yet add to it.
    pub(super) fn note_material(&mut self, message: &Message, was_empty: bool) {
        self.saved.seen_material.retain(|seen| seen.ts != message.ts);
        let seen = SeenMaterial { ts: message.ts, known: message.body.material_keys(), was_empty };
        push_bounded(&mut self.saved.seen_material, seen, MAX_SEEN);
        self.live.awaited_previews.retain(|(ts, until)| *ts != message.ts && *until > self.now);
        if message.lacking == Some(MissingContent::Preview) {
            self.live.awaited_previews.push((message.ts, self.now + PREVIEW_WAIT));
        }
    }

    /// Whether the request at `ts` must still wait for a preview. If so, the thread is woken when the wait is over.
    pub(super) fn awaits_preview(&mut self, ts: Ts) -> bool {
        let awaited = self.live.awaited_previews.iter().find(|(awaited, _)| *awaited == ts).copied();
        awaited.is_some_and(|(_, until)| !self.due(until, Wake::Preview))
    }

    pub(super) fn hear_copy(&mut self, copy: Message) {
        let ts = copy.ts;
        if copy.lacking.is_none() {
            self.live.awaited_previews.retain(|(awaited, _)| *awaited != ts);
        }
        if copy.body.has_material() && self.saved.seen_material.iter().any(|seen| seen.ts == ts && seen.was_empty) {
            return self.hear_again(copy);
        }
        let known = self.known_material(ts);
        let Some(mut more) = known.map(|known| copy.body.material_beyond(&known)).filter(Body::has_material) else {
            return;
        };
        if let Some(seen) = self.saved.seen_material.iter_mut().find(|seen| seen.ts == ts) {
            seen.known.extend(more.material_keys());
        }
        if let Some(aside) = self.saved.asides.iter_mut().find(|aside| aside.ts == ts) {
            aside.add_material(more);
        } else if let Some(entry) = self.saved.queue.iter_mut().find(|entry| entry.ts == ts && entry.is_unsent()) {
            entry.add_material(more);
        } else {
            // The agent has the address of a web page, and previews of those nearly always come late.
            more.quotes.retain(|quote| quote.kind != QuoteKind::Preview);
            if more.has_material() {
                self.post(Notice::Omitted(vec![Omission::CameLate(ts)]));
                self.set_supplement_aside(ts, copy.author, more);
            }
        }
    }

    /// The keys of the files and quotes that the thread has had of a message, if it remembers them.
    fn known_material(&self, ts: Ts) -> Option<Vec<String>> {
        let aside = self.saved.asides.iter().find(|aside| aside.ts == ts).map(|aside| aside.body.material_keys());
        let request = self.saved.queue.iter().find(|entry| entry.ts == ts).and_then(|entry| entry.request.body());
        let seen = self.saved.seen_material.iter().find(|seen| seen.ts == ts);
        let lists = [aside, request.map(Body::material_keys), seen.map(|seen| seen.known.clone())];
        lists.into_iter().flatten().reduce(|all, more| [all, more].concat())
    }
}
