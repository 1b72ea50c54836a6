//! How a program ended.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a program ended, with the end of its stderr.
#[derive(Clone, Debug)]
pub struct ProgramExit {
    /// The exit code, if the program exited by itself.
    pub code: Option<i32>,
    pub stderr: String,
    /// Whether the program and all that it started are known to be gone. Lost contact leaves this false.
    pub confirmed: bool,
    cause: ExitCause,
}

/// What ended a program. The variants' names are part of a [`SupervisorReport`] on the wire.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum ExitCause {
    Exited(i32),
    /// The signal of this name killed it.
    Killed(String),
    /// It could not be started, for this reason.
    NotStarted(String),
    Unknown,
}

/// The supervisor's last line on stderr.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SupervisorReport {
    #[serde(rename = "fate")]
    pub cause: ExitCause,
    /// Whether the program and all that it started are gone.
    pub all_gone: bool,
}

impl SupervisorReport {
    pub fn to_bytes(&self) -> Vec<u8> {
        super::last_message(self).expect("a report is plain data")
    }
}

impl ProgramExit {
    pub(super) fn new(report: SupervisorReport, stderr: String) -> Self {
        let code = if let ExitCause::Exited(code) = report.cause { Some(code) } else { None };
        Self { code, stderr, confirmed: report.all_gone, cause: report.cause }
    }

    pub fn success(&self) -> bool {
        self.code == Some(0)
    }
}

/// Completes a sentence about the program, such as "exited with status 1", and adds the end of its stderr.
impl fmt::Display for ProgramExit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            ExitCause::Exited(code) => write!(f, "exited with status {code}")?,
            ExitCause::Killed(signal) => write!(f, "was killed by {signal}")?,
            ExitCause::NotStarted(why) => write!(f, "could not be started: {why}")?,
            ExitCause::Unknown if self.confirmed => f.write_str("was ended after contact with it was lost")?,
            ExitCause::Unknown => f.write_str("went out of contact, and may still be running")?,
        }
        if self.stderr.is_empty() { Ok(()) } else { write!(f, ":\n{}", self.stderr) }
    }
}
