//! The serde visitors through which every value is read. Their errors never quote a value, as serde's own would.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::values::{Problem, Scalar};

const NOT_A_SECTION: &str = "expected a value, not a section";

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        ScalarVisitor(&|text| Ok(text.clone())).deserialize(value)
    }
}

/// Reads one text with a function. The function runs inside the visitor, so that its error blames the right list item.
pub struct ScalarVisitor<'a, T>(pub &'a dyn Fn(&Scalar) -> Result<T, Problem>);

impl<T> Clone for ScalarVisitor<'_, T> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

impl<'de, T> DeserializeSeed<'de> for ScalarVisitor<'_, T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<T, D::Error> {
        value.deserialize_any(self)
    }
}

impl<'de, T> Visitor<'de> for ScalarVisitor<'_, T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        (self.0)(&without_nul(text)?).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, _: A) -> Result<T, A::Error> {
        Err(de::Error::custom("expected one value, not a list"))
    }

    fn visit_map<A: MapAccess<'de>>(self, _: A) -> Result<T, A::Error> {
        Err(de::Error::custom(NOT_A_SECTION))
    }
}

/// A lone text, or a list.
pub enum OneOrMany<T> {
    One(Scalar),
    Many(Vec<T>),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        value.deserialize_any(ListVisitor(PhantomData))
    }
}

/// Reads a lone text, or each item of a list with the seed that it holds.
pub struct ListVisitor<S>(pub S);

impl<'de, S: DeserializeSeed<'de> + Clone> Visitor<'de> for ListVisitor<S> {
    type Value = OneOrMany<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value or a list")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        without_nul(text).map(OneOrMany::One)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self.0.clone())? {
            items.push(item);
        }
        Ok(OneOrMany::Many(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, _: A) -> Result<Self::Value, A::Error> {
        Err(de::Error::custom(NOT_A_SECTION))
    }
}

/// Refuses a NUL character, which no argument, variable or path can hold.
fn without_nul<E: de::Error>(text: &str) -> Result<Scalar, E> {
    if text.contains('\0') { Err(E::custom("this has a NUL character in it")) } else { Ok(Scalar::from(text)) }
}
