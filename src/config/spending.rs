//! The `[usage]`, `[prices.MODEL]` and `[budgets.NAME]` sections.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::load::values::{self, Problem, Scalar};
use super::load::{ConfigDocument, Result, Value, entries};
use crate::calendar::{Day, Zone};

/// How spending is priced and limited. Money is in millionths of a US dollar.
#[derive(Clone, Debug, Default)]
pub struct SpendingConfig {
    /// The zone in which days and months begin.
    pub zone: Zone,
    /// The prices, by the model's name in lower case.
    pub prices: BTreeMap<String, Price>,
    pub budgets: Vec<Budget>,
}

/// What a million tokens of each kind cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Price {
    pub input: u64,
    pub output: u64,
    pub cached: u64,
}

/// A limit on spending. It has at least one of `tokens` and `cost`, and is spent when either is reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    pub name: String,
    pub scope: BudgetScope,
    pub tokens: Option<u64>,
    pub cost: Option<u64>,
}

/// Who gets a budget, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BudgetScope {
    Person(Period),
    Channel(Period),
    All(Period),
    /// Each turn has one of its own. The config calls this `run`.
    Turn,
}

/// How often a budget renews.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Period {
    #[serde(rename = "day")]
    Day,
    #[serde(rename = "month")]
    Month,
}

impl Period {
    /// The first day of the period that `day` is in.
    pub fn first_day(self, day: Day) -> Day {
        match self {
            Self::Day => day,
            Self::Month => day.first_of_month(),
        }
    }

    /// The first day of the period after that.
    pub fn renewal(self, day: Day) -> Day {
        match self {
            Self::Day => day.next(),
            Self::Month => day.first_of_next_month(),
        }
    }
}

/// The keys of `[usage]`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct UsageSection {
    #[serde(deserialize_with = "values::zone")]
    timezone: Zone,
}

/// The keys of `[prices.MODEL]`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PriceSection {
    #[serde(deserialize_with = "price")]
    input: Option<u64>,
    #[serde(deserialize_with = "price")]
    output: Option<u64>,
    #[serde(deserialize_with = "price")]
    cached: Option<u64>,
}

/// The keys of `[budgets.NAME]`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct BudgetSection {
    #[serde(deserialize_with = "per")]
    per: Option<ScopeName>,
    #[serde(deserialize_with = "period")]
    period: Option<Period>,
    #[serde(deserialize_with = "tokens")]
    tokens: Option<u64>,
    #[serde(deserialize_with = "usd")]
    usd: Option<u64>,
}

/// A value of `per`.
#[derive(Clone, Copy)]
enum ScopeName {
    Person,
    Channel,
    Run,
    All,
}

impl SpendingConfig {
    pub(super) fn read(document: &ConfigDocument) -> Result<Self> {
        let mut prices = BTreeMap::new();
        for (model, section) in entries(&document.section("prices")) {
            let PriceSection { input: Some(input), output: Some(output), cached } = document.read(section)? else {
                return Err(document.error(section, "a price needs input and output, in dollars for a million tokens"));
            };
            prices.insert(model.trim().to_lowercase(), Price { input, output, cached: cached.unwrap_or(input) });
        }
        let budgets = document.section("budgets");
        Ok(Self {
            zone: document.read_section::<UsageSection>("usage")?.timezone,
            prices,
            budgets: entries(&budgets).map(|(name, it)| Budget::read(name, it, document)).collect::<Result<_>>()?,
        })
    }

    pub fn price(&self, model: &str) -> Option<&Price> {
        self.prices.get(&model.to_lowercase())
    }
}

impl Budget {
    fn read(name: &str, section: &Value, document: &ConfigDocument) -> Result<Self> {
        document.check_name(name, section)?;
        let BudgetSection { per, period, tokens, usd: cost } = document.read(section)?;
        let scope = match (per, period) {
            (None, _) => return Err(document.error(section, "add per = \"person\", \"channel\", \"run\" or \"all\"")),
            (Some(ScopeName::Run), _) => BudgetScope::Turn,
            (Some(_), None) => return Err(document.error(section, "add period = \"day\" or \"month\"")),
            (Some(ScopeName::Person), Some(period)) => BudgetScope::Person(period),
            (Some(ScopeName::Channel), Some(period)) => BudgetScope::Channel(period),
            (Some(ScopeName::All), Some(period)) => BudgetScope::All(period),
        };
        if tokens.is_none() && cost.is_none() {
            return Err(document.error(section, "add a limit, such as tokens = 2000000 or usd = 20"));
        }
        Ok(Self { name: name.to_owned(), scope, tokens, cost })
    }
}

fn per<'de, D: Deserializer<'de>>(value: D) -> Result<Option<ScopeName>, D::Error> {
    use ScopeName::{All, Channel, Person, Run};
    values::choice(value, &[("person", Person), ("channel", Channel), ("run", Run), ("all", All)]).map(Some)
}

fn period<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Period>, D::Error> {
    values::choice(value, &[("day", Period::Day), ("month", Period::Month)]).map(Some)
}

fn tokens<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    values::token_count(value).map(Some)
}

fn usd<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    values::one(value, |text| match money(text)? {
        0 => Err("a budget has to be more than nothing".to_owned()),
        amount => Ok(Some(amount)),
    })
}

fn price<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    values::one(value, money).map(Some)
}

/// Reads dollars, with or without their sign, and gives millionths.
fn money(text: &Scalar) -> Result<u64, Problem> {
    match text.required()?.trim_start_matches('$').replace('_', "").parse::<f64>() {
        Ok(dollars) if (0.0..=1e9).contains(&dollars) => Ok((dollars * 1e6).round() as u64),
        _ => Err(text.is_not("an amount of dollars, such as 20 or 1.25")),
    }
}
