//! What a check found, and how it is shown.

use std::fmt::{self, Display};

use crate::cli::print;
use crate::redact::Redactor;
use crate::slack::count;

/// The result of one check.
pub struct Finding {
    severity: Severity,
    observed: String,
    /// What to do about it, unless all is well or `observed` says so itself.
    fix: Option<String>,
}

/// How much a finding matters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Severity {
    Fine,
    /// The bot would run, but not as it should.
    Warning,
    Failure,
}

impl Finding {
    pub fn fine(observed: impl Display) -> Self {
        Self { severity: Severity::Fine, observed: observed.to_string(), fix: None }
    }

    pub fn warning(observed: impl Display, fix: impl Display) -> Self {
        Self { severity: Severity::Warning, observed: observed.to_string(), fix: Some(fix.to_string()) }
    }

    pub fn failure(observed: impl Display, fix: impl Display) -> Self {
        Self { severity: Severity::Failure, ..Self::warning(observed, fix) }
    }

    /// A warning whose own text says what to do.
    pub fn bare_warning(observed: impl Display) -> Self {
        Self { severity: Severity::Warning, ..Self::fine(observed) }
    }

    /// A failure whose own text says what to do.
    pub fn bare_failure(observed: impl Display) -> Self {
        Self { severity: Severity::Failure, ..Self::fine(observed) }
    }

    /// Turns a failure into an error, for a caller that can't go on after one.
    pub fn into_result(self) -> anyhow::Result<Self> {
        if self.severity == Severity::Failure { Err(anyhow::anyhow!("{self}")) } else { Ok(self) }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.observed.trim_end())?;
        if let Some(fix) = &self.fix {
            write!(f, "\nfix: {fix}")?;
        }
        Ok(())
    }
}

/// Prints findings as they come, and counts them.
pub struct FindingPrinter {
    redactor: Redactor,
    failures: u32,
    warnings: u32,
}

impl FindingPrinter {
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor, failures: 0, warnings: 0 }
    }

    /// Prints a finding about `subject`.
    pub fn add(&mut self, subject: &str, finding: Finding) -> anyhow::Result<()> {
        let label = match finding.severity {
            Severity::Fine => "ok",
            Severity::Warning => "warn",
            Severity::Failure => "FAIL",
        };
        self.warnings += u32::from(finding.severity == Severity::Warning);
        self.failures += u32::from(finding.severity == Severity::Failure);
        let text = self.sanitize(&format!("{subject}: {finding}"));
        print(format!("{label:<5} {}\n", text.replace('\n', "\n      ")))
    }

    /// Makes another program's words fit to print: they must neither show a secret nor drive the terminal.
    pub fn sanitize(&self, text: &str) -> String {
        self.redactor.text(text).replace(|c: char| c.is_control() && c != '\n', " ")
    }

    /// Prints the conclusion, or fails if any check has.
    pub fn finish(self) -> anyhow::Result<()> {
        match (self.failures, self.warnings) {
            (0, 0) => print("\nReady to run.\n"),
            (0, warnings) => print(format!("\nReady to run, with {}.\n", count(warnings, "warning"))),
            (failures, _) => anyhow::bail!("{} failed", count(failures, "check")),
        }
    }
}
