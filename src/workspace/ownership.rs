//! Tells a thread's own commits from other people's, by their committer and by the trailer that links to a thread.

use super::credit::TRAILER;

/// What marks a commit as one of the thread's.
pub struct OwnMark<'a> {
    /// The bot's email address.
    pub committer: &'a str,
    pub thread_link: Option<&'a str>,
}

/// The placeholder of git's `--format` that gives a commit's links to threads, one on each line.
pub fn links_placeholder() -> String {
    format!("%(trailers:key={TRAILER},valueonly)")
}

impl OwnMark<'_> {
    /// Whether a diff counts a commit as the thread's. One of the bot's that links to no thread counts.
    pub fn counts_in_diff(&self, committer: &str, links: &str) -> bool {
        committer == self.committer && (links.trim().is_empty() || self.is_linked_in(links))
    }

    /// Whether a push may overwrite a commit as the thread's. If the thread has a link, the commit must carry it.
    pub fn may_overwrite(&self, committer: &str, links: &str) -> bool {
        committer == self.committer && (self.thread_link.is_none() || self.is_linked_in(links))
    }

    fn is_linked_in(&self, links: &str) -> bool {
        links.lines().any(|link| Some(link) == self.thread_link)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_without_a_link_counts_in_a_diff_but_is_not_overwritten() {
        let mark = OwnMark { committer: "bot", thread_link: Some("ours") };
        for (committer, links, expected) in [
            ("bot", "theirs\nours\n", (true, true)),
            ("bot", "", (true, false)),
            ("bot", "theirs\n", (false, false)),
            ("ana", "ours\n", (false, false)),
        ] {
            let found = (mark.counts_in_diff(committer, links), mark.may_overwrite(committer, links));
            assert_eq!(found, expected, "{committer} {links:?}");
        }
    }
}
