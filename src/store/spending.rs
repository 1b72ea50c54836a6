//! What has been spent: by each turn, which is history, and by each day, which is kept for good.

use std::time::Duration;

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, Row, params};

use super::columns::{Json, VariantName, run};
use super::{Database, Result};
use crate::calendar::Day;
use crate::conversation::agent::Tokens;
use crate::conversation::spending::{Account, Accounts, Amount, BudgetKey, BudgetMark, Charge};
use crate::conversation::{ChannelId, ThreadId, Time, TurnId, UserId};

/// How long a budget's mark is kept, which is longer than any budget lasts.
const MARK_LASTS: Duration = Duration::from_hours(33 * 24);
/// The columns of a `SELECT` that [`amount`] reads.
const SUMS: &str = "sum(input) AS input, sum(output) AS output, sum(cached) AS cached, sum(cost) AS cost,
    sum(unpriced) AS unpriced";
/// The end of an `INSERT` that adds to the row if there is one already.
const OR_ADD: &str = "ON CONFLICT DO UPDATE SET input = input + excluded.input, output = output + excluded.output,
    cached = cached + excluded.cached, cost = cost + excluded.cost, unpriced = unpriced + excluded.unpriced";

/// What the totals are added up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    Person,
    Channel,
    Agent,
    Model,
    Rule,
    Day,
}

impl Grouping {
    /// The name of its column, here and in what `turnwatch usage` prints.
    pub fn column(self) -> &'static str {
        match self {
            Self::Person => "person",
            Self::Channel => "channel",
            Self::Agent => "agent",
            Self::Model => "model",
            Self::Rule => "rule",
            Self::Day => "day",
        }
    }
}

/// What one turn has spent on one model.
#[derive(Debug)]
pub struct TurnSpending {
    pub agent: String,
    pub model: Option<String>,
    pub amount: Amount,
}

/// Adds a charge to its turn's spending and to its day's totals.
pub(super) fn write_charge(
    db: &Connection,
    ThreadId { channel, root }: &ThreadId,
    turn: TurnId,
    charge: &Charge,
    at: Time,
) -> rusqlite::Result<()> {
    let Account { day, person, rule, agent, model } = &charge.account;
    let Amount { tokens, cost, unpriced } = charge.amount;
    let [input, output, cached] = [tokens.input, tokens.output, tokens.cached].map(u64::cast_signed);
    let model = model.as_deref().unwrap_or_default();
    let sql = format!("INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) {OR_ADD}");
    run(db, &sql, params![channel, root, turn, agent, model, input, output, cached, cost, unpriced, at])?;
    let sql = format!(
        "INSERT INTO spending_totals VALUES (?, ?, coalesce(?, ''), coalesce(?, ''), ?, ?, ?, ?, ?, ?, ?) {OR_ADD}"
    );
    run(db, &sql, params![day.to_string(), channel, person, rule, agent, model, input, output, cached, cost, unpriced])
}

pub(super) fn write_budget_mark(
    db: &Connection,
    budget: &BudgetKey,
    mark: BudgetMark,
    by: Option<&UserId>,
    at: Time,
) -> rusqlite::Result<()> {
    run(db, "INSERT OR IGNORE INTO budget_marks VALUES (?, ?, ?, ?)", (Json(budget), VariantName(mark), by, at))
}

pub(super) fn prune_budget_marks(db: &Connection, before: Time) -> rusqlite::Result<()> {
    run(db, "DELETE FROM budget_marks WHERE at < ?", [before.before(MARK_LASTS)])
}

impl Database {
    /// The sums and the marks of the month that `today` is in.
    pub fn accounts(&self, today: Day) -> Result<Accounts> {
        let mut accounts = Accounts::default();
        let sql = format!(
            "SELECT day, channel, nullif(person, ''), {SUMS} FROM spending_totals WHERE day >= ? GROUP BY 1, 2, 3 ORDER BY 1"
        );
        self.all(&sql, [today.first_of_month().to_string()], |row| {
            let (channel, person): (ChannelId, Option<UserId>) = (row.get(1)?, row.get(2)?);
            accounts.add(row.get(0)?, &channel, person.as_ref(), amount(row)?);
            Ok(())
        })?;
        self.all("SELECT budget, mark FROM budget_marks", [], |row| {
            accounts.mark(row.get::<_, Json<_>>(0)?.0, row.get::<_, VariantName<_>>(1)?.0);
            Ok(())
        })?;
        Ok(accounts)
    }

    /// The totals from that day on, each with the name of its group.
    ///
    /// The name is empty for spending that is in no group, such as that of no rule.
    pub fn spending_by(&self, grouping: Grouping, since: Option<Day>) -> Result<Vec<(String, Amount)>> {
        let sql =
            format!("SELECT {}, {SUMS} FROM spending_totals WHERE day >= ? GROUP BY 1 ORDER BY 1", grouping.column());
        self.all(&sql, [since.map(|day| day.to_string()).unwrap_or_default()], |row| Ok((row.get(0)?, amount(row)?)))
    }

    pub(super) fn spending_of_turn(&self, thread: &ThreadId, turn: TurnId) -> Result<Vec<TurnSpending>> {
        let sql =
            "SELECT nullif(model, ''), * FROM spending WHERE channel = ? AND root = ? AND turn = ? ORDER BY model";
        self.all(sql, (&thread.channel, thread.root, turn), |row| {
            Ok(TurnSpending { agent: row.get("agent")?, model: row.get(0)?, amount: amount(row)? })
        })
    }
}

fn amount(row: &Row) -> rusqlite::Result<Amount> {
    let count = |column| row.get(column).map(i64::unsigned_abs);
    let tokens = Tokens { input: count("input")?, output: count("output")?, cached: count("cached")? };
    Ok(Amount { tokens, cost: row.get("cost")?, unpriced: row.get("unpriced")? })
}

impl FromSql for Day {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(FromSqlError::other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::agent::Tokens;
    use crate::conversation::spending::{Account, Amount, Charge};
    use crate::conversation::{HistoryRecord, SavedState, ThreadId, Time, Ts, TurnId};
    use crate::store::{Change, Durability, ThreadChange};

    #[test]
    fn the_totals_outlast_retention() {
        let day = "2027-01-15".parse().unwrap();
        let account = Account { day, person: Some("ana".into()), rule: None, agent: "main".into(), model: None };
        let amount = Amount::costing(Tokens { input: 100, output: 20, cached: 3 }, 400);
        let charge = Charge { account, amount, is_estimate: false };
        let change = ThreadChange {
            thread: ThreadId { channel: "C1".into(), root: Ts(1) },
            before: SavedState::default(),
            saved: SavedState::default(),
            caught_up: Ts(1),
            records: vec![HistoryRecord::Charged { turn: TurnId(1), charge }],
            writes: Vec::new(),
            at: Time(1),
            durability: Durability::Relaxed,
        };
        let mut database = Database::in_memory();
        let has_rows = |database: &Database| database.any("SELECT 1 FROM spending", []).unwrap();
        database.commit([Change::Thread(Box::new(change))].iter()).unwrap();
        assert!(has_rows(&database));
        database.commit([Change::Prune(Time(2))].iter()).unwrap();
        assert!(!has_rows(&database));
        assert_eq!(database.spending_by(Grouping::Person, None).unwrap(), [("ana".to_owned(), amount)]);
    }
}
