//! Keeps context for the next prompt, and drafts that prompt.

use crate::conversation::context::{EarlierMessages, Recap, Remark};
use crate::conversation::prompt::{Framing, PromptDraft};
use crate::conversation::repo::checkout_news;
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::transition::Transition;
use crate::conversation::{Actor, Author, Body, Message, MessageState, PromptId, Ts};

impl Transition<'_> {
    pub(super) fn keep_as_context(&mut self, message: Message) -> MessageState {
        self.saved.remarks.add(Remark::new(message.ts, message.author, message.body));
        MessageState::Context
    }

    /// Keeps for the next prompt the files and quotes that can't go with their own message.
    pub(super) fn keep_supplement(&mut self, ts: Ts, author: Author, material: Body) {
        self.saved.remarks.add(Remark { is_supplement: true, ..Remark::new(ts, author, material) });
    }

    /// Whether the thread holds messages that the agent has still to be given.
    pub(super) fn has_context(&self) -> bool {
        let opening = self.saved.opening.as_ref();
        let has_earlier_replies =
            opening.is_some_and(|opening| opening.earlier_messages_due && opening.ts != self.root);
        !self.saved.remarks.is_empty() || has_earlier_replies || self.saved.session.recap_due
    }

    /// Makes the next session start with nothing of what was said up to `ts`.
    pub(super) fn clear_context(&mut self, ts: Ts) {
        self.saved.context_cleared_at = Some(ts);
        self.saved.remarks.clear_up_to(ts);
        self.owe_no_earlier_messages();
    }

    /// Drafts the prompt for a request, with the context that the agent has not had.
    pub fn draft(
        &mut self,
        id: PromptId,
        entry: &QueueEntry,
        author: Actor,
        body: Body,
        framing: Framing,
    ) -> PromptDraft {
        let abilities = self.settings().abilities();
        self.saved.knows_marker |= framing == Framing::Unattended;
        let mut draft = PromptDraft {
            id,
            requester: entry.requester.clone(),
            author,
            body,
            framing,
            is_planning: self.saved.session.is_planning,
            remarks: Vec::new(),
            has_gap: false,
            earlier_messages: None,
            linked: Vec::new(),
            briefing: None,
            news: Vec::new(),
            prose: false,
            images: abilities.images,
        };
        // A compaction takes only its own words, so the context waits for the next prompt.
        if framing != Framing::Compact {
            let is_in_transit = |prompt: &PromptId| self.saved.queue.in_transit(prompt).is_some();
            let owes_briefing = !self.saved.session.briefed && !abilities.system_prompt;
            draft.remarks = self.saved.remarks.assign_to(&draft.id, is_in_transit);
            draft.has_gap = self.saved.remarks.overflowed();
            draft.earlier_messages = self.earlier_messages(self.ts_of(entry));
            draft.briefing = owes_briefing.then(|| self.settings().briefing());
            let told = if self.saved.session.briefed { self.saved.repo.told.as_ref() } else { None };
            draft.news = self.saved.repo.checkout.as_ref().map(|now| checkout_news(told, now)).unwrap_or_default();
            draft.prose = abilities.prose;
        }
        draft
    }

    /// Which earlier messages go with the request that was made at `request`.
    fn earlier_messages(&self, request: Ts) -> Option<EarlierMessages> {
        let opening = self.saved.opening.as_ref()?;
        let recap = if self.saved.session.recap_due {
            Some(Recap { after: self.saved.context_cleared_at, before: request })
        } else if opening.earlier_messages_due {
            None
        } else {
            return None;
        };
        let cut_off = self.saved.cut_off.as_ref().map(|cut_off| cut_off.ts);
        Some(EarlierMessages { opening: opening.ts, cut_off, recap })
    }

    /// Notes that the agent has taken the prompt, and with it all the context that the prompt carried.
    pub fn note_context_received(&mut self, prompt: &PromptId) {
        self.saved.remarks.note_received(prompt);
        self.saved.session.briefed = true;
        self.saved.repo.told = self.saved.repo.checkout.clone();
        self.owe_no_earlier_messages();
    }

    fn owe_no_earlier_messages(&mut self) {
        self.saved.session.recap_due = false;
        if let Some(opening) = &mut self.saved.opening {
            opening.earlier_messages_due = false;
        }
    }
}
