//! Reads the messages that a thread or a channel already has.

mod newest;
mod pages;

pub use self::newest::NewestReplies;
pub use self::pages::{MAX_PAGES, Pages};
