//! `turnwatch usage`: the tokens and money that have been spent, from the database.

use serde_json::{Value, json};

use super::output::{print, print_json, printable, table};
use super::selection::PastTime;
use crate::calendar::Day;
use crate::config::ConfigSource;
use crate::conversation::spending::Amount;
use crate::slack::{dollars, thousands};
use crate::store::{Database, Grouping};

/// The arguments of `turnwatch usage`.
#[derive(clap::Args)]
pub struct UsageArgs {
    /// What to add up by. A rule's spending is also its owner's
    #[arg(long, value_enum, ignore_case = true, default_value = "person")]
    by: Grouping,
    /// The first day: a date such as 2027-01-31, a span such as 7d, today or yesterday [default: the first of all]
    #[arg(long, value_name = "DAY", value_parser = PastTime::parse)]
    since: Option<PastTime>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    source: ConfigSource,
}

/// What one person, channel, agent, model, rule or day has spent.
struct UsageRow {
    /// Who or what has spent it, unless that was not recorded.
    id: Option<String>,
    /// What Slack calls a person or a channel.
    name: Option<String>,
    amount: Amount,
}

pub fn run(args: &UsageArgs) -> anyhow::Result<()> {
    let config = args.source.load()?;
    let database = Database::read_only(&config.storage.dir)?;
    let since = args.since.map(|since| since.day(&config.spending.zone));
    let rows = read_rows(&database, args.by, since)?;
    if args.json {
        print_json(&Value::from_iter(rows.iter().map(|row| row_json(args.by, row))))
    } else if args.csv {
        print(as_csv(args.by, &rows)?)
    } else {
        let from = since.map(|day| format!("From {day} on, in {}:\n", config.spending.zone)).unwrap_or_default();
        print(from + &as_table(args.by, &rows))
    }
}

/// Reads the totals: days in their order, and anything else with the most tokens first.
fn read_rows(database: &Database, by: Grouping, since: Option<Day>) -> anyhow::Result<Vec<UsageRow>> {
    let names = database.names()?;
    let mut rows = Vec::new();
    for (id, amount) in database.spending_by(by, since)? {
        let name = if matches!(by, Grouping::Person | Grouping::Channel) { names.get(&id) } else { None };
        let name = name.map(str::to_owned);
        let id = if id.is_empty() { None } else { Some(id) };
        // What people have asked for themselves is no rule's spending.
        if id.is_some() || by != Grouping::Rule {
            rows.push(UsageRow { id, name, amount });
        }
    }
    if by != Grouping::Day {
        rows.sort_by_key(|row| std::cmp::Reverse(row.amount.tokens.total()));
    }
    Ok(rows)
}

/// The cost in dollars, if any is known.
fn usd(amount: Amount) -> Option<f64> {
    amount.known_cost().map(|millionths| millionths as f64 / 1e6)
}

fn row_json(by: Grouping, UsageRow { id, name, amount }: &UsageRow) -> Value {
    let mut row = amount_json(*amount);
    row[by.column()] = json!(id);
    row["name"] = json!(name);
    row
}

/// An amount as JSON. `usd` is null where no cost is known, and leaves out the `unpriced_tokens`.
pub fn amount_json(amount: Amount) -> Value {
    json!({
        "tokens": amount.tokens.total(),
        "input_tokens": amount.tokens.input,
        "output_tokens": amount.tokens.output,
        "cached_tokens": amount.tokens.cached,
        "usd": usd(amount),
        "unpriced_tokens": amount.unpriced,
    })
}

fn as_csv(by: Grouping, rows: &[UsageRow]) -> anyhow::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record([
        by.column(),
        "name",
        "tokens",
        "input_tokens",
        "output_tokens",
        "cached_tokens",
        "usd",
        "unpriced_tokens",
    ])?;
    for UsageRow { id, name, amount } in rows {
        let id = as_cell(id.as_deref().unwrap_or_default());
        let name = as_cell(name.as_deref().unwrap_or_default());
        let tokens = amount.tokens;
        let usd = usd(*amount).map(|usd| format!("{usd:.6}"));
        writer.serialize((
            id,
            name,
            tokens.total(),
            tokens.input,
            tokens.output,
            tokens.cached,
            usd,
            amount.unpriced,
        ))?;
    }
    Ok(writer.into_inner()?)
}

/// Quotes a text so that no spreadsheet takes it for a formula. Some split a line at a semicolon too.
fn as_cell(text: &str) -> String {
    let is_formula =
        |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let text = printable(text);
    Vec::from_iter(text.split(';').map(|part| if is_formula(part) { format!("'{part}") } else { part.to_owned() }))
        .join(";")
}

fn as_table(by: Grouping, rows: &[UsageRow]) -> String {
    if rows.is_empty() {
        return "Nothing has been spent.\n".to_owned();
    }
    let line = |label: String, amount: Amount| {
        let Amount { tokens, unpriced, .. } = amount;
        let cost = amount.known_cost().map(|cost| format!("{}{}", dollars(cost), if unpriced > 0 { "*" } else { "" }));
        let counts = [tokens.total(), tokens.input, tokens.output, tokens.cached].map(thousands);
        [&[label][..], &counts, &[cost.unwrap_or_else(|| "-".to_owned())]].concat()
    };
    let mut lines = vec![[by.column(), "tokens", "input", "output", "cached", "cost"].map(String::from).to_vec()];
    let mut total = Amount::default();
    for UsageRow { id, name, amount } in rows {
        let label = match (id, name) {
            (Some(id), Some(name)) => format!("{name} ({id})"),
            (Some(id), None) => id.clone(),
            (None, _) => "(unknown)".to_owned(),
        };
        lines.push(line(printable(&label), *amount));
        total.add(*amount);
    }
    lines.push(line("total".to_owned(), total));
    let note = if total.unpriced > 0 {
        format!(
            "\n{} tokens have no cost, since neither their agent nor [prices] gives one.\n",
            thousands(total.unpriced.unsigned_abs())
        )
    } else {
        String::new()
    };
    table(&lines) + &note
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_a_formula_in_a_spreadsheet() {
        for (name, cell) in [
            ("Ana", "Ana"),
            ("=1+1", "'=1+1"),
            ("\t@SUM(A1)", "' @SUM(A1)"),
            ("-2", "'-2"),
            ("Ana;=1+1", "Ana;'=1+1"),
            ("Ana-Lena", "Ana-Lena"),
        ] {
            assert_eq!(as_cell(name), cell);
        }
    }
}
