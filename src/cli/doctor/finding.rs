//! What a check found, and how it is shown.

use std::fmt::{self, Display};

use crate::cli::print;
use crate::redact::Redactor;
use crate::slack::count;

pub struct Finding {
    verdict: Verdict,
    seen: String,
    /// Empty when all is well, or when `seen` says it.
    fix: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Fine,
    /// The bot would run, but not as it should.
    Warning,
    Failure,
}

impl Finding {
    pub fn fine(seen: impl Display) -> Self {
        Self { verdict: Verdict::Fine, seen: seen.to_string(), fix: String::new() }
    }

    pub fn warning(seen: impl Display, fix: impl Display) -> Self {
        Self { verdict: Verdict::Warning, seen: seen.to_string(), fix: fix.to_string() }
    }

    pub fn failure(seen: impl Display, fix: impl Display) -> Self {
        Self { verdict: Verdict::Failure, ..Self::warning(seen, fix) }
    }

    /// For a caller that can't go on after a failure.
    pub fn passed(self) -> anyhow::Result<Self> {
        if self.verdict == Verdict::Failure { Err(anyhow::anyhow!("{self}")) } else { Ok(self) }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.seen.trim_end())?;
        if self.fix.is_empty() { Ok(()) } else { write!(f, "\nfix: {}", self.fix) }
    }
}

/// Prints findings as they come, and counts them.
pub struct Report {
    redactor: Redactor,
    failures: u32,
    warnings: u32,
}

impl Report {
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor, failures: 0, warnings: 0 }
    }

    pub fn add(&mut self, subject: &str, finding: Finding) -> anyhow::Result<()> {
        let label = match finding.verdict {
            Verdict::Fine => "ok",
            Verdict::Warning => "warn",
            Verdict::Failure => "FAIL",
        };
        self.warnings += u32::from(finding.verdict == Verdict::Warning);
        self.failures += u32::from(finding.verdict == Verdict::Failure);
        let text = self.safe(&format!("{subject}: {finding}"));
        print(format!("{label:<5} {}\n", text.replace('\n', "\n      ")))
    }

    /// Other programs' words are quoted, and must neither show a secret nor drive the terminal.
    pub fn safe(&self, text: &str) -> String {
        self.redactor.text(text).replace(|c: char| c.is_control() && c != '\n', " ")
    }

    pub fn conclude(self) -> anyhow::Result<()> {
        match (self.failures, self.warnings) {
            (0, 0) => print("\nReady to run.\n"),
            (0, warnings) => print(format!("\nReady to run, with {}.\n", count(warnings, "warning"))),
            (failures, _) => anyhow::bail!("{} failed", count(failures, "check")),
        }
    }
}
