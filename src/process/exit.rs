//! How a program ended, and the end of its stderr.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Starts the supervisor's last line on stderr, which holds its [`Report`].
const SEPARATOR: u8 = 0x1e;
const TAIL_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub struct ProgramExit {
    /// Its exit code, unless a signal ended it.
    pub code: Option<i32>,
    pub stderr: String,
    /// Whether the program and all that it started are known to be gone. Lost contact leaves this false.
    pub confirmed: bool,
    fate: Fate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Fate {
    Exited(i32),
    Killed(String),
    NotStarted(String),
    Unknown,
}

/// The supervisor's word on its program. Only this tells a program's end from a broken `sudo` or container engine.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Report {
    pub fate: Fate,
    pub all_gone: bool,
}

impl Report {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut line = vec![SEPARATOR];
        serde_json::to_writer(&mut line, self).expect("a report is plain data");
        line.push(b'\n');
        line
    }
}

impl ProgramExit {
    pub(super) fn new(report: Report, stderr: String) -> Self {
        let code = if let Fate::Exited(code) = report.fate { Some(code) } else { None };
        Self { code, stderr, confirmed: report.all_gone, fate: report.fate }
    }

    pub fn success(&self) -> bool {
        self.code == Some(0)
    }
}

/// "exited with status 1", "was killed by SIGKILL" or that it could not be started, then the end of its stderr.
impl fmt::Display for ProgramExit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fate {
            Fate::Exited(code) => write!(f, "exited with status {code}")?,
            Fate::Killed(signal) => write!(f, "was killed by {signal}")?,
            Fate::NotStarted(why) => write!(f, "could not be started: {why}")?,
            Fate::Unknown if self.confirmed => f.write_str("was ended after contact with it was lost")?,
            Fate::Unknown => f.write_str("went out of contact, and may still be running")?,
        }
        if self.stderr.is_empty() { Ok(()) } else { write!(f, ":\n{}", self.stderr) }
    }
}

/// The last few kilobytes of a stream.
#[derive(Default)]
pub(super) struct Tail(Vec<u8>);

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        self.0.drain(..self.0.len().saturating_sub(TAIL_BYTES));
    }

    /// The supervisor's report, if it is the last thing written.
    pub fn report(&self) -> Option<Report> {
        self.split().1
    }

    /// Without escape sequences, and with only the last state of a line that was redrawn.
    pub fn text(&self) -> String {
        let mut plain = Plain::default();
        vte::Parser::new().advance(&mut plain, self.split().0);
        plain.text.trim().to_owned()
    }

    fn split(&self) -> (&[u8], Option<Report>) {
        let start = self.0.iter().rposition(|&byte| byte == SEPARATOR);
        let found = start.and_then(|start| Some((start, serde_json::from_slice(&self.0[start + 1..]).ok()?)));
        found.map_or((&self.0, None), |(start, report)| (&self.0[..start], Some(report)))
    }
}

#[derive(Default)]
struct Plain {
    text: String,
    returned: bool,
}

impl vte::Perform for Plain {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.returned) {
            self.text.truncate(self.text.rfind('\n').map_or(0, |newline| newline + 1));
        }
        self.text.push(character);
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.returned = true,
            b'\n' => self.text.push('\n'),
            b'\t' => self.print('\t'),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_and_redrawn_lines_are_left_out() {
        let mut tail = Tail::default();
        tail.push(b"\x1b[31merror\x1b[0m: no\r\n10%\r100%\n");
        assert_eq!(tail.text(), "error: no\n100%");
    }

    #[test]
    fn a_flood_keeps_its_end_and_the_report() {
        let report = Report { fate: Fate::Exited(3), all_gone: true };
        let mut tail = Tail::default();
        for piece in [&[b'x'; 100_000][..], b"last words", &report.to_bytes()] {
            tail.push(piece);
        }
        assert!(tail.text().ends_with("xlast words") && tail.text().len() < TAIL_BYTES);
        assert_eq!(tail.report(), Some(report));
    }

    #[test]
    fn a_report_with_output_after_it_is_not_the_supervisors() {
        let mut tail = Tail::default();
        tail.push(&Report { fate: Fate::Exited(0), all_gone: true }.to_bytes());
        tail.push(b"still here");
        assert_eq!(tail.report(), None);
    }
}
