//! Reads one value, in any of the ways that people write it. These are the parts of each `deserialize_with`.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use regex::Regex;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer};
use toml::Spanned;

use super::error::{is_safe_to_quote, suggestion};
use super::text;
pub use super::visitors::OneOrMany;
use super::visitors::{ListVisitor, ScalarVisitor};
use crate::calendar::Zone;
use crate::config::environment::is_variable_name;
use crate::config::{GenericConfig, TokenKind};

pub const YEAR: Duration = Duration::from_hours(365 * 24);

/// What is wrong with a value. The loader adds where the value was written.
pub type Problem = String;

/// One value as it was written: neither a list nor a section.
#[derive(Clone)]
pub struct Scalar(String);

impl From<&str> for Scalar {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl Scalar {
    /// The text with any spaces around it.
    pub fn verbatim(&self) -> &str {
        &self.0
    }

    /// The trimmed text, unless it is empty.
    pub fn optional(&self) -> Option<&str> {
        Some(text::trim(&self.0)).filter(|text| !text.is_empty())
    }

    /// An owned copy of [`Scalar::optional`].
    pub fn to_optional(&self) -> Option<String> {
        self.optional().map(str::to_owned)
    }

    /// The trimmed text, which must not be empty.
    pub fn required(&self) -> Result<&str, Problem> {
        self.optional().ok_or_else(|| "this is empty. Give it a value, or leave it out.".into())
    }

    /// Says that the value is not `what`, and quotes it unless it could be a secret.
    pub fn is_not(&self, what: &str) -> Problem {
        if is_safe_to_quote(&self.0) {
            format!("\"{}\" is not {what}", self.0)
        } else {
            format!("this value is not {what}")
        }
    }

    /// Reads one word that a command line can't take for an option. `what` names it in an error.
    pub fn operand(&self, what: &str) -> Result<String, Problem> {
        let word = self.required()?;
        if word.starts_with('-') || word.contains(char::is_whitespace) {
            return Err(self.is_not(what));
        }
        Ok(word.to_owned())
    }

    /// Reads a whole number from 1 to `most`.
    pub fn count_up_to<T: FromStr + PartialOrd + From<u8> + Display>(&self, most: T) -> Result<T, Problem> {
        let digits = self.required()?.replace('_', "");
        match digits.strip_suffix(".0").unwrap_or(&digits).parse() {
            Ok(count) if T::from(1) <= count && count <= most => Ok(count),
            _ => Err(self.is_not(&format!("a whole number from 1 to {most}"))),
        }
    }

    /// Reads a duration with its units. Only zero needs none.
    pub fn duration(&self, allowed: RangeInclusive<Duration>) -> Result<Duration, Problem> {
        // In upper case, humantime would read "5M" as five months.
        let text = self.required()?.to_lowercase();
        let duration = match text.parse::<f64>() {
            Ok(0.0) => Duration::ZERO,
            Ok(n) if n.is_normal() && n > 0.0 => {
                return Err(format!("this duration has no unit. Write \"{n}s\", \"{n}m\", \"{n}h\" or \"{n}d\"."));
            }
            _ => {
                humantime::parse_duration(&text).map_err(|_| self.is_not("a duration such as \"90s\" or \"1h 30m\""))?
            }
        };
        if duration < *allowed.start() {
            Err(format!("this must be at least {}", humantime::format_duration(*allowed.start())))
        } else if duration > *allowed.end() {
            Err(format!("this must be at most {}", humantime::format_duration(*allowed.end())))
        } else {
            Ok(duration)
        }
    }

    /// Reads a number of bytes. Units are powers of 1024, as container engines have them.
    pub fn size_of_at_least(&self, least: u64) -> Result<u64, Problem> {
        const MOST: f64 = (1u64 << 40) as f64;
        let malformed = || self.is_not("a size such as \"50 MiB\" or \"2 GiB\", up to 1024 GiB");
        let text = self.required()?.to_lowercase().replace('_', "");
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit: u32 = match unit {
            "" | "b" | "i" | "ib" => 1,
            "k" | "kb" | "ki" | "kib" => 1 << 10,
            "m" | "mb" | "mi" | "mib" => 1 << 20,
            "g" | "gb" | "gi" | "gib" => 1 << 30,
            _ => return Err(malformed()),
        };
        let bytes = number.trim().parse::<f64>().map_err(|_| malformed())? * f64::from(unit);
        if !(0.0..=MOST).contains(&bytes) {
            return Err(malformed());
        }
        let bytes = bytes as u64;
        if bytes < least {
            return Err(format!("{bytes} bytes is too little. Add a unit, as in \"512 MiB\"."));
        }
        Ok(bytes)
    }

    /// Reads a regular expression, in which `^` and `$` match at each line.
    pub fn pattern(&self) -> Result<Regex, Problem> {
        self.required()?;
        GenericConfig::pattern(self.verbatim()).map_err(|error| {
            // The lines before the last one repeat the pattern.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("this is not a regular expression: {cause}")
        })
    }

    /// Reads the name of an environment variable.
    pub fn variable_name(&self) -> Result<String, Problem> {
        let name = self.required()?;
        if !is_variable_name(name) {
            return Err(self.is_not("the name of a variable, such as GH_TOKEN"));
        }
        Ok(name.to_owned())
    }

    /// Splits the text at commas and spaces, and drops the quotes and brackets of a list that was written into it.
    fn words(&self) -> impl Iterator<Item = Self> {
        let words = self.0.split(|c: char| c.is_whitespace() || ",;[]".contains(c));
        words.map(text::unquote).filter(|word| !word.is_empty()).map(Self::from)
    }
}

/// Reads one text with `parse`.
pub fn one<'de, D: Deserializer<'de>, T>(
    value: D,
    parse: impl Fn(&Scalar) -> Result<T, Problem>,
) -> Result<T, D::Error> {
    ScalarVisitor(&parse).deserialize(value)
}

/// Reads a limit with `parse`, or gives `None` for a word that turns it off. Container engines take 0 for that.
pub fn limit<'de, D: Deserializer<'de>, T>(
    value: D,
    parse: impl Fn(&Scalar) -> Result<T, Problem>,
) -> Result<Option<T>, D::Error> {
    one(value, |text| match text.required()?.to_lowercase().as_str() {
        "off" | "false" | "no" | "none" | "unlimited" | "0" | "0.0" => Ok(None),
        _ => parse(text)
            .map(Some)
            .map_err(|problem| format!("{}. For no limit, write \"off\".", problem.trim_end_matches('.'))),
    })
}

/// Reads each item of a list with `parse`. A lone text is a list of one.
pub fn list<'de, D: Deserializer<'de>, T>(
    value: D,
    parse: impl Fn(&Scalar) -> Result<T, Problem>,
) -> Result<Vec<T>, D::Error> {
    match value.deserialize_any(ListVisitor(ScalarVisitor(&parse)))? {
        OneOrMany::One(text) => Ok(vec![parse(&text).map_err(de::Error::custom)?]),
        OneOrMany::Many(items) => Ok(items),
    }
}

/// Reads a list of single words, which may also be one text with commas or spaces between them.
pub fn words<'de, D: Deserializer<'de>, T>(
    value: D,
    parse: impl Fn(&Scalar) -> Result<T, Problem>,
) -> Result<Vec<T>, D::Error> {
    let items = list(value, |item| item.words().map(|word| parse(&word)).collect::<Result<Vec<_>, _>>())?;
    Ok(items.into_iter().flatten().collect())
}

/// The words of a list, as [`words`] splits them, each with its location. This is for words that are checked later.
pub fn spanned_words(list: &Spanned<OneOrMany<Spanned<Scalar>>>) -> Vec<Spanned<Scalar>> {
    let items = match list.get_ref() {
        OneOrMany::One(text) => &vec![Spanned::new(list.span(), text.clone())],
        OneOrMany::Many(items) => items,
    };
    items.iter().flat_map(|item| item.get_ref().words().map(|word| Spanned::new(item.span(), word))).collect()
}

/// Reads one of the names in `choices`, in any case.
pub fn choice<'de, D: Deserializer<'de>, T: Copy>(value: D, choices: &[(&str, T)]) -> Result<T, D::Error> {
    one(value, |text| {
        let written = text.required()?;
        if let Some((_, choice)) = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(written)) {
            return Ok(*choice);
        }
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        Err(text.is_not(&format!("known here. {}", suggestion(written, &names))))
    })
}

/// Reads `true`, `yes`, `on` or `1`, or one of their opposites.
pub fn boolean<'de, D: Deserializer<'de>>(value: D) -> Result<bool, D::Error> {
    one(value, |text| match text.required()?.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(text.is_not("true or false")),
    })
}

/// Reads a number of a model's tokens.
pub fn token_count<'de, D: Deserializer<'de>>(value: D) -> Result<u64, D::Error> {
    one(value, |text| text.count_up_to(1_000_000_000_000))
}

/// Reads the IANA name of a time zone.
pub fn zone<'de, D: Deserializer<'de>>(value: D) -> Result<Zone, D::Error> {
    one(value, |text| {
        text.required()?.parse().map_err(|_| text.is_not("a time zone such as \"Europe/Berlin\" or \"UTC\""))
    })
}

/// Reads a list of arguments, or one text that is split as a shell would.
pub fn arguments<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    match OneOrMany::<Scalar>::deserialize(value)? {
        OneOrMany::One(line) => shlex::split(&line.0).ok_or_else(|| de::Error::custom("a quote in this is not closed")),
        OneOrMany::Many(arguments) => Ok(arguments.into_iter().map(|argument| argument.0).collect()),
    }
}

/// Reads [`arguments`] that start with a program.
pub fn command<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    let command = arguments(value)?;
    if command.first().is_none_or(String::is_empty) {
        return Err(de::Error::custom("expected a program and its arguments, such as [\"opencode\", \"acp\"]"));
    }
    Ok(command)
}

/// Reads the names of variables to pass on to agents.
pub fn variables_to_pass<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    words(value, |word| {
        let name = word.variable_name()?;
        if TokenKind::is_token_variable(&name) { Err(format!("agents never get {name}")) } else { Ok(name) }
    })
}

/// Copies a list of built-in words.
pub fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}
