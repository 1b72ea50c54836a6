//! Fetches the files, pictures, diffs and logs that people or the agent ask for.

use std::path::PathBuf;

use super::Transition;
use crate::conversation::notice::Notice;
use crate::conversation::state::fetches::PendingFetch;
use crate::conversation::{FetchRequest, FetchedItem, PostId, RuntimeCommand, Write};

impl Transition<'_> {
    pub(super) fn on_picture(&mut self, path: PathBuf) {
        self.note_responded();
        self.fetch(FetchRequest::Picture(path));
    }

    /// Begins a fetch, and gives the post that will show it, unless too many are under way.
    pub(super) fn fetch(&mut self, request: FetchRequest) -> Option<PostId> {
        if self.saved.fetches.is_full() {
            let write = self.live.refusals.refuse_file(request, &mut self.saved.ids, self.now);
            self.write(write);
            return None;
        }
        let post = self.saved.ids.allocate();
        self.saved.fetches.add(PendingFetch { post, request: request.clone() });
        self.command(RuntimeCommand::Fetch(post, request));
        Some(post)
    }

    pub(super) fn on_fetched(&mut self, post: PostId, result: Result<FetchedItem, String>) {
        if !self.saved.fetches.finish(post) {
            return;
        }
        let agent_was_told = self.answer_call_for_file(post, result.as_ref().err());
        match result {
            Ok(FetchedItem::Log(log)) => self.show(post, Notice::Log(log)),
            Ok(FetchedItem::Diff(diff)) => self.show(post, Notice::Diff(diff)),
            Ok(FetchedItem::File(file)) => self.write(Write::Upload { post, file }),
            // The agent can mend its mistake, which is then of no interest to people.
            Err(_) if agent_was_told => {}
            Err(cause) => self.saved.fetches.note_failure(cause),
        }
        let failures = self.saved.fetches.take_due_failures();
        if !failures.is_empty() {
            self.post(Notice::NotFetched(failures.join("\n")));
        }
    }
}
