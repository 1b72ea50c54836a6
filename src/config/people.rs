//! The `[people.ID]` sections.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::access::USER;
use super::git::identity;
use super::load::values::Scalar;
use super::load::{ConfigDocument, Result, entries};

/// How git names the author of a commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitIdentity {
    pub name: String,
    pub email: String,
}

/// The keys of `[people.ID]`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PersonSection {
    #[serde(deserialize_with = "some_identity")]
    name: Option<String>,
    #[serde(deserialize_with = "some_identity")]
    email: Option<String>,
}

/// Each listed person's identity, by their member id.
pub(super) fn read(document: &ConfigDocument) -> Result<BTreeMap<String, GitIdentity>> {
    let mut people = BTreeMap::new();
    for (written, section) in entries(&document.section("people")) {
        let id = USER.parse(&Scalar::from(written)).map_err(|problem| document.error(section, problem))?;
        let PersonSection { name: Some(name), email: Some(email) } = document.read(section)? else {
            return Err(document.error(section, "a person needs both a name and an email"));
        };
        people.insert(id, GitIdentity { name, email });
    }
    Ok(people)
}

fn some_identity<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    identity(value).map(Some)
}
