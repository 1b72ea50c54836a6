//! What a thread reads about requests that are past a limit.

use super::Wording;
use crate::conversation::{FetchRequest, ThreadId, Ts};
use crate::slack::render::Piece::{self, Line, Note, Quote};

/// How much of the end of a path is shown, so that all the names of one notice fit it.
const PATH_BYTES: usize = 80;

impl Wording {
    pub(super) fn messages_not_taken(
        &self,
        thread: &ThreadId,
        limit: usize,
        count: usize,
        first: Ts,
        last: Ts,
    ) -> String {
        let lead = format!("{limit} requests are waiting already");
        if count == 1 {
            return format!("{lead}, so {} was not taken.", self.link(thread, first, "a message"));
        }
        let first = self.link(thread, first, "the first");
        let last = self.link(thread, last, "the last");
        format!("{lead}, so {count} messages were not taken. Here are {first} and {last} of them.")
    }

    pub(super) fn files_not_taken(&self, limit: usize, named: &[FetchRequest], more: usize) -> Vec<Piece> {
        let names: Vec<String> = named.iter().map(|wanted| self.name_of(wanted)).collect();
        let mut pieces = vec![
            Line(format!("At most {limit} files can be on their way at once, so these were not taken:")),
            Quote(names.join("\n")),
        ];
        if more > 0 {
            pieces.push(Line(format!("And {more} more.")));
        }
        pieces.push(Note("You can ask for each again with !get or !diff.".to_owned()));
        pieces
    }

    fn name_of(&self, wanted: &FetchRequest) -> String {
        let path = super::causes::fetch_name(wanted);
        let path = self.redactor.text(&path);
        match path.ceil_char_boundary(path.len().saturating_sub(PATH_BYTES)) {
            0 => path.into_owned(),
            start => format!("…{}", &path[start..]),
        }
    }
}
