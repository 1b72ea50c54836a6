//! The files, pictures and diffs that people or the agent ask for, on their way from the working folder.

use std::path::Path;

use super::notice::Notice;
use super::transition::Transition;
use super::{FetchRequest, FetchedItem, RuntimeCommand, Serial, Write};

/// How many files can be on their way from the working folder at once.
pub(super) const MAX_FETCHES: usize = 20;

impl Transition<'_> {
    /// A picture will do as the answer of a run that says nothing else.
    pub(super) fn picture_produced(&mut self, path: &Path) {
        if let Some(turn) = &mut self.saved.turn {
            turn.has_responded = true;
        }
        self.fetch(FetchRequest::Picture(path.to_owned()));
    }

    pub(super) fn fetch(&mut self, wanted: FetchRequest) {
        if self.saved.errands.len() >= MAX_FETCHES {
            return self.refuse_file(wanted);
        }
        let id = self.serial();
        self.saved.errands.push((id, wanted.clone()));
        self.out.commands.push(RuntimeCommand::Fetch(id, wanted));
    }

    pub(super) fn fetched(&mut self, id: Serial, result: Result<FetchedItem, String>) {
        if self.saved.errands.extract_if(.., |(errand, _)| *errand == id).count() == 0 {
            return;
        }
        match result {
            Ok(FetchedItem::Diff(diff)) => self.show(id, Notice::Diff(diff)),
            Ok(FetchedItem::File(file)) => self.out.writes.push(Write::Upload(id, file)),
            Err(cause) => self.saved.fetch_failures.push(cause),
        }
        // Files that were asked for together and fail make one notice.
        let failures = self.saved.fetch_failures.len();
        if failures >= MAX_FETCHES || (failures > 0 && self.saved.errands.is_empty()) {
            let causes = std::mem::take(&mut self.saved.fetch_failures).join("\n");
            self.post(Notice::NotFetched(causes));
        }
    }
}
