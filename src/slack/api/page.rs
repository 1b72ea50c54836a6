//! The pages in which Slack gives its lists.

use serde_json::Value;

use super::{ApiError, missing_field};
use crate::slack::json::Fields;

/// The size of a page, unless a call asks for another.
pub(super) const PAGE_SIZE: u16 = 100;
/// How many pages of one thread, channel or list are read.
pub const MAX_PAGES: usize = 100;

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResultPage<T> {
    pub items: Vec<T>,
    /// The cursor of the next page. Even an empty page can have one.
    pub next: Option<String>,
}

impl<T> ResultPage<T> {
    /// Reads the list under `key` in the reply to a call that was made with `cursor`.
    pub(super) fn of(
        reply: &Value,
        cursor: Option<&str>,
        key: &str,
        item: impl Fn(&Value) -> Option<T>,
    ) -> Result<Self, ApiError> {
        // A missing list must not pass for an empty one: "not found" makes the outbox post again.
        let items = reply[key].as_array().ok_or_else(|| missing_field(key))?;
        let next = reply["response_metadata"].string("next_cursor");
        // Whoever reads on until the last page would never get there.
        if next.is_some() && next.as_deref() == cursor {
            return Err(missing_field("next_cursor"));
        }
        Ok(Self { items: items.iter().filter_map(item).collect(), next })
    }
}
