//! Converts what format 1 stored to format 2.
//!
//! Format 1 stored the Rust names of the first release, and tuples. The `V1` types here are copies of that release's
//! types: serde reads each in format 1, and writes it in format 2. A tuple is read into a variant with named fields, in
//! their order. Where more than names have changed, a `From` for [`Value`](serde_json::Value) writes the new shape.
//!
//! Nothing here uses a type of the core, so no later change can alter the conversion. Don't edit these types.

mod notices;
mod state;
#[cfg(test)]
mod tests;

use std::path::Path;

use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

use notices::{V1CardOutcome, V1Receipt, V1Subject, V1Write};
use state::V1State;

/// For each table that holds JSON of format 1, the assignments that convert a row.
///
/// What can't be read stays in its row, and is reported when it is next read. A state gets a prefix then, since format
/// 2 would ignore its unknown fields and take it for an empty one.
const CONVERSIONS: [(&str, &str); 4] = [
    ("threads", "state = coalesce(upgrade_state(state, root), 'format 1: ' || state)"),
    ("outbox", "write = coalesce(upgrade_write(write), write)"),
    (
        "approvals",
        "subject = coalesce(upgrade_subject(subject), subject), closing = coalesce(upgrade_card_outcome(closing), closing)",
    ),
    ("receipts", "result = coalesce(upgrade_receipt(result), result)"),
];

/// Converts the rows of the database in the folder `dir`, once `2.sql` has changed its tables.
pub(super) fn upgrade(db: &Connection, dir: &Path) -> rusqlite::Result<()> {
    define_functions(db)?;
    for (table, assignments) in CONVERSIONS {
        // One statement for all rows would need a temporary file, for which a container may have no place.
        let mut next = db.prepare(&format!("SELECT min(rowid) FROM {table} WHERE rowid > ?"))?;
        let mut convert = db.prepare(&format!("UPDATE {table} SET {assignments} WHERE rowid = ?"))?;
        let mut last_row = i64::MIN;
        while let Some(row) = next.query_one([last_row], |row| row.get(0))? {
            convert.execute([row])?;
            last_row = row;
        }
    }
    record_former_id(db, dir)
}

/// Makes the tables that the operator's commands read look like those of format 2, for this connection only.
pub(super) fn show_as_format_2(db: &Connection) -> rusqlite::Result<()> {
    define_functions(db)?;
    db.execute_batch(include_str!("views.sql"))
}

/// Defines the SQL functions that convert one value each. They give NULL for a value that can't be read.
fn define_functions(db: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    db.create_scalar_function("upgrade_write", 1, flags, convert::<V1Write>)?;
    db.create_scalar_function("upgrade_subject", 1, flags, convert::<V1Subject>)?;
    db.create_scalar_function("upgrade_card_outcome", 1, flags, convert::<V1CardOutcome>)?;
    db.create_scalar_function("upgrade_receipt", 1, flags, convert::<V1Receipt>)?;
    db.create_scalar_function("upgrade_state", 2, flags, |call| {
        let root = call.get(1)?;
        Ok(first_argument::<V1State>(call).map(|state| state.into_format_2(root).to_string()))
    })
}

fn convert<T: DeserializeOwned + Serialize>(call: &mut Context) -> rusqlite::Result<Option<String>> {
    Ok(first_argument::<T>(call).and_then(|value| serde_json::to_string(&value).ok()))
}

fn first_argument<T: DeserializeOwned>(call: &Context) -> Option<T> {
    serde_json::from_slice(call.get_raw(0).as_bytes().ok()?).ok()
}

/// Records the bot id that format 1 derived from the folder `dir`, if there are threads that may have used it.
fn record_former_id(db: &Connection, dir: &Path) -> rusqlite::Result<()> {
    let hash = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, dir.as_os_str().as_encoded_bytes()).simple().to_string();
    let sql = "UPDATE bot SET former_id = ?, former_newest_root = (SELECT max(root) FROM threads)
               WHERE EXISTS (SELECT 1 FROM threads)";
    db.execute(sql, [&hash[..12]])?;
    Ok(())
}
