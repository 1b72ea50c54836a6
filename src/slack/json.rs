//! Reads Slack's JSON, in which any field may be missing, null or of another type than last year.

use std::str::FromStr;

use serde_json::Value;

/// Reads the fields of a JSON object. Each method gives nothing for a field that is not what it should be, so one odd
/// field never loses a payload.
pub(super) trait Fields {
    /// A string that is not empty.
    fn text(&self, key: &str) -> Option<&str>;
    /// Whether the field is `true`.
    fn flag(&self, key: &str) -> bool;
    /// An array, or an empty one.
    fn list(&self, key: &str) -> &[Value];

    /// A string that is not empty, as a copy.
    fn string(&self, key: &str) -> Option<String> {
        self.text(key).map(String::from)
    }

    /// A string that is not empty, as an id.
    fn id<T: for<'a> From<&'a str>>(&self, key: &str) -> Option<T> {
        self.text(key).map(T::from)
    }

    /// The strings in an array, as ids.
    fn ids<T: for<'a> From<&'a str>>(&self, key: &str) -> Vec<T> {
        self.list(key).iter().filter_map(Value::as_str).map(T::from).collect()
    }

    /// A string that can be parsed, such as a timestamp or a URL.
    fn parsed<T: FromStr>(&self, key: &str) -> Option<T> {
        self.text(key)?.parse().ok()
    }
}

impl Fields for Value {
    fn text(&self, key: &str) -> Option<&str> {
        self[key].as_str().filter(|text| !text.is_empty())
    }

    fn flag(&self, key: &str) -> bool {
        self[key] == true
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }
}
