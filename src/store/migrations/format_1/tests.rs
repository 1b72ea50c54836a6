//! The conversion loses nothing of the fixtures, which hold every variant of format 1.

use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::conversation::agent::AskSubject;
use crate::conversation::notice::{CardOutcome, Receipt};
use crate::conversation::{SavedState, StopCoverage, Write};
use crate::store::Database;

/// Each value of a column, with the root of its thread.
fn column(db: &Connection, table: &str, column: &str) -> Vec<(Value, i64)> {
    let sql = format!("SELECT {column}, coalesce(root, 0) FROM {table} WHERE {column} NOT NULL ORDER BY rowid");
    let mut statement = db.prepare(&sql).unwrap();
    let rows = statement.query_map([], |row| Ok((row.get::<_, String>(0)?.parse().unwrap(), row.get(1)?)));
    rows.unwrap().map(Result::unwrap).collect()
}

/// The numbers, texts and `true`s in a value, without the names of variants.
fn data(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(data).collect(),
        Value::Object(fields) => fields.values().flat_map(data).collect(),
        Value::String(text) if text.chars().all(|c| c.is_ascii_alphabetic() || c == '_') => Vec::new(),
        Value::Null | Value::Bool(false) => Vec::new(),
        _ if *value == 0 => Vec::new(),
        _ => vec![value],
    }
}

/// Whether `whole` has all that `part` has, and at most some more fields.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(name, field)| whole.get(name).is_some_and(|it| includes(it, field)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| includes(whole, part))
        }
        _ => whole == part,
    }
}

/// Every datum of the old column is in the new one, and the core's type reads every field of that.
fn assert_converted<T: Serialize + DeserializeOwned>(old: &Connection, new: &Connection, table: &str, name: &str) {
    let old_values = column(old, table, name);
    let new_values = column(new, table, name);
    assert!(!old_values.is_empty() && old_values.len() == new_values.len());
    for ((old, root), (new, _)) in old_values.iter().zip(&new_values) {
        let mut old_data = data(old);
        // This was the date of an owed pause, which has a variant of its own in format 2.
        old_data.retain(|datum| **datum != root - 1);
        // Whoever asked last is also taken for whoever began the turn.
        old_data.extend(data(&old["turn"]["asker"]));
        assert_eq!(sorted(old_data), sorted(data(new)), "{old} became {new}");
        let read: T = serde_json::from_value(new.clone()).unwrap_or_else(|error| panic!("{error}: {new}"));
        assert!(includes(&json!(read), new), "{new} is read as {}", json!(read));
    }
}

fn sorted(data: Vec<&Value>) -> Vec<String> {
    let mut texts: Vec<_> = data.into_iter().map(Value::to_string).collect();
    texts.sort();
    texts
}

#[test]
fn every_value_is_converted_whole() {
    for name in ["killed.db", "variants.db"] {
        let fixture = format!("{}/fixtures/formats/1/{name}", env!("CARGO_MANIFEST_DIR"));
        let dir = tempfile::tempdir().unwrap();
        for copy in ["old.db", "turnwatch.db"] {
            std::fs::copy(&fixture, dir.path().join(copy)).unwrap();
        }
        let old = &Connection::open(dir.path().join("old.db")).unwrap();
        let new = &Database::open(dir.path()).unwrap().connection;
        assert_converted::<SavedState>(old, new, "threads", "state");
        assert_converted::<Write>(old, new, "outbox", "write");
        assert_converted::<AskSubject>(old, new, "approvals", "subject");
        assert_converted::<CardOutcome>(old, new, "approvals", "closing");
        assert_converted::<StopCoverage>(old, new, "receipts", "target");
        assert_converted::<Receipt>(old, new, "receipts", "result");
    }
}

#[test]
fn an_upgrade_that_fails_leaves_format_1_as_it_was() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("turnwatch.db");
    std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/formats/1/killed.db"), &path).unwrap();
    let db = Connection::open(&path).unwrap();
    let states = column(&db, "threads", "state");
    db.execute_batch("CREATE TRIGGER fails BEFORE UPDATE ON approvals BEGIN SELECT raise(ABORT, 'no room'); END")
        .unwrap();

    assert!(Database::open(dir.path()).is_err());
    assert_eq!(db.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));
    assert_eq!(column(&db, "threads", "state"), states);
    db.execute_batch("DROP TRIGGER fails").unwrap();
    Database::open(dir.path()).unwrap();
}
