//! Reads an agent's JSON into types without ever rejecting a frame.
//!
//! Agents omit fields, send `null`, add variants and bend their own schemas. A frame that is dropped for that can hang
//! an agent or a turn, so a field that can't be read takes its default and the rest of the frame is still acted on.
//! A type opts in with this attribute, which applies [`or_default`] to each of its fields:
//!
//! ```text
//! #[apply(_ => #[serde(default, deserialize_with = "or_default")])]
//! ```

use std::ops::Deref;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// Reads `value` as a `T`, which is not a list, or gives the default if it has another shape.
pub fn read<T: DeserializeOwned + Default>(value: &Value) -> T {
    // Serde would take an array's items for a struct's fields, in their order.
    if value.is_array() {
        return T::default();
    }
    T::deserialize(value).unwrap_or_default()
}

/// Like [`read`], from JSON text. Text that is not JSON gives the default.
pub fn parse<T: DeserializeOwned + Default>(text: &[u8]) -> T {
    read(&serde_json::from_slice(text).unwrap_or_default())
}

/// Deserializes a field, or gives its default if it has another shape.
///
/// This is sound only for JSON that is already parsed, as in [`read`]. A stream can't go on after an error.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(field: D) -> Result<T, D::Error> {
    Ok(T::deserialize(field).unwrap_or_default())
}

/// A string that is not blank. As an `Option<Text>`, a blank string reads like a missing one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        if text.trim().is_empty() { Err(D::Error::custom("the text is blank")) } else { Ok(Self(text)) }
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.0
    }
}

/// An array in which an item that can't be read takes its default, and so costs no other item.
#[derive(Clone, Debug, Default, Serialize)]
pub struct List<T>(Vec<T>);

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(transparent, bound = "T: Deserialize<'de> + Default")]
        struct ListItem<T>(#[serde(deserialize_with = "or_default")] T);

        let items = Vec::<ListItem<T>>::deserialize(deserializer)?;
        Ok(Self(items.into_iter().map(|item| item.0).collect()))
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// An array of strings.
pub type TextList = List<Option<Text>>;

impl TextList {
    /// The items that are strings and are not blank.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.iter().filter_map(Option::as_deref)
    }
}

/// An object of which only the presence matters.
#[derive(Deserialize)]
pub struct AnyObject {}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_with::apply;

    use super::*;

    #[apply(_ => #[serde(default, deserialize_with = "or_default")])]
    #[derive(Default, Deserialize)]
    struct Sample {
        name: Option<Text>,
        count: Option<u64>,
        is_done: bool,
        tags: TextList,
    }

    #[test]
    fn a_field_of_another_shape_costs_only_itself() {
        for odd in [json!(null), json!(" "), json!(-1.5), json!({"a": 1})] {
            let sample: Sample = read(&json!({"name": odd, "count": 7, "is_done": odd, "tags": odd, "new": 1}));
            assert_eq!((sample.name, sample.count, sample.is_done, sample.tags.len()), (None, Some(7), false, 0));
        }
    }

    #[test]
    fn an_item_of_another_shape_costs_only_itself() {
        let sample: Sample = read(&json!({"tags": ["a", 1, null, "", "b"]}));
        assert_eq!((sample.tags.len(), Vec::from_iter(sample.tags.texts())), (5, vec!["a", "b"]));
    }
}
