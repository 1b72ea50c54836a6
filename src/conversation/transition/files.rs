//! Fetches the files, pictures and diffs that people or the agent ask for.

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

    pub(super) fn fetch(&mut self, request: FetchRequest) {
        if self.saved.fetches.is_full() {
            let write = self.live.refusals.refuse_file(request, &mut self.saved.ids, self.now);
            return self.write(write);
        }
        let post = self.saved.ids.allocate();
        self.saved.fetches.add(PendingFetch { post, request: request.clone() });
        self.command(RuntimeCommand::Fetch(post, request));
    }

    pub(super) fn on_fetched(&mut self, post: PostId, result: Result<FetchedItem, String>) {
        if !self.saved.fetches.finish(post) {
            return;
        }
        match result {
            Ok(FetchedItem::Diff(diff)) => self.show(post, Notice::Diff(diff)),
            Ok(FetchedItem::File(file)) => self.write(Write::Upload { post, file }),
            Err(cause) => self.saved.fetches.note_failure(cause),
        }
        let failures = self.saved.fetches.take_due_failures();
        if !failures.is_empty() {
            self.post(Notice::NotFetched(failures.join("\n")));
        }
    }
}
