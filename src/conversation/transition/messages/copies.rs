//! Later copies of a message, which can hold more than the first: its files, or the preview of a link.

use crate::conversation::notice::{Notice, Omission};
use crate::conversation::state::material::SeenMessage;
use crate::conversation::state::request::RequestId;
use crate::conversation::transition::Transition;
use crate::conversation::{Body, Message, QuoteKind, Ts};

impl Transition<'_> {
    /// Remembers which files and quotes a request holds, since Slack may yet add to them.
    pub(super) fn remember_material(&mut self, message: &Message, was_empty: bool) {
        self.saved.seen_material.remember(SeenMessage {
            ts: message.ts,
            keys: message.body.material_keys(),
            was_empty,
        });
        self.live.awaited_previews.note_message(message, self.now);
    }

    /// Whether a request must still wait for a preview. If so, the thread is woken when the wait is over.
    pub fn awaits_preview(&mut self, request: RequestId) -> bool {
        let deadline = request.ts().and_then(|ts| self.live.awaited_previews.deadline(ts));
        deadline.is_some_and(|deadline| !self.is_due(deadline))
    }

    pub fn on_copy(&mut self, copy: Message) {
        let ts = copy.ts;
        if copy.lacking.is_none() {
            self.live.awaited_previews.remove(ts);
        }
        if copy.body.has_material() && self.saved.seen_material.at(ts).is_some_and(|seen| seen.was_empty) {
            return self.take_message_again(copy);
        }
        let Some(known) = self.known_material(ts) else { return };
        let mut more = copy.body.material_beyond(&known);
        if !more.has_material() {
            return;
        }
        self.saved.seen_material.add_keys(ts, more.material_keys());
        if let Some(remark) = self.saved.remarks.at_mut(ts) {
            remark.add_material(more);
        } else if self.saved.queue.unsent_at(ts).is_some() {
            self.saved.queue.add_material(ts, more);
        } else {
            // The agent has the address of a web page, and previews of those nearly always come late.
            more.quotes.retain(|quote| quote.kind != QuoteKind::Preview);
            if more.has_material() {
                self.post(Notice::Omitted(vec![Omission::CameLate(ts)]));
                self.keep_supplement(ts, copy.author, more);
            }
        }
    }

    /// The keys of the files and quotes that the thread has had of a message, if it remembers the message.
    fn known_material(&self, ts: Ts) -> Option<Vec<String>> {
        let of_remark = self.saved.remarks.at(ts).map(|remark| remark.body.material_keys());
        let of_request = self.saved.queue.at(ts).and_then(|entry| entry.request.body()).map(Body::material_keys);
        let seen = self.saved.seen_material.at(ts).map(|seen| seen.keys.clone());
        [of_remark, of_request, seen].into_iter().flatten().reduce(|all, more| [all, more].concat())
    }
}
