//! How the core's types are written to SQLite's columns, and read from them.

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use rusqlite::{Connection, Params, Row};
use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::conversation::{ChannelId, PostId, ReceiptKey, RuleName, StopId, ThreadId, Time, Ts, TurnId, UserId};

/// Stores each id as the number or the text that it wraps.
macro_rules! columns {
    (numbers: $($number:ident),*; texts: $($text:ident),*) => {
        $(
            impl ToSql for $number {
                fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                    self.0.to_sql()
                }
            }

            impl FromSql for $number {
                fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                    FromSql::column_result(value).map(Self)
                }
            }
        )*
        $(
            impl ToSql for $text {
                fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                    self.as_str().to_sql()
                }
            }

            impl FromSql for $text {
                fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                    value.as_str().map(Self::from)
                }
            }
        )*
    };
}

columns!(numbers: Ts, Time, PostId, StopId, TurnId; texts: ChannelId, UserId, ReceiptKey, RuleName);

/// A value that is stored as JSON.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        serde_json::to_string(&self.0).map(ToSqlOutput::from).map_err(unwritable)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

/// A variant without fields, which is stored as its bare name.
pub struct VariantName<T>(pub T);

impl<T: Serialize> ToSql for VariantName<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        serde_json::to_string(&self.0).map(|name| name.trim_matches('"').to_owned().into()).map_err(unwritable)
    }
}

impl<T: DeserializeOwned> FromSql for VariantName<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = IntoDeserializer::<serde_json::Error>::into_deserializer(value.as_str()?);
        T::deserialize(name).map(Self).map_err(FromSqlError::other)
    }
}

fn unwritable(error: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(error.into())
}

/// Runs a statement that gives no rows, and keeps it prepared.
pub fn run(db: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<()> {
    db.prepare_cached(sql)?.execute(params)?;
    Ok(())
}

/// The thread that a row's `channel` and `root` name.
pub fn thread(row: &Row) -> rusqlite::Result<ThreadId> {
    Ok(ThreadId { channel: row.get("channel")?, root: row.get("root")? })
}
