//! The end of a program's stderr, as plain text.

use super::exit::SupervisorReport;
use super::message::split_last_message;

const TAIL_BYTES: usize = 4096;

/// The last few kilobytes of stderr.
#[derive(Default)]
pub(super) struct StderrTail(Vec<u8>);

impl StderrTail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        self.0.drain(..self.0.len().saturating_sub(TAIL_BYTES));
    }

    /// The supervisor's report, if it is the last thing written.
    pub fn report(&self) -> Option<SupervisorReport> {
        self.split().1
    }

    /// The [`plain_text`] before the report.
    pub fn text(&self) -> String {
        plain_text(self.split().0)
    }

    /// Separates what the program wrote from the report.
    fn split(&self) -> (&[u8], Option<SupervisorReport>) {
        split_last_message(&self.0)
    }
}

/// A program's output without escape sequences, and with only the last state of a line that was redrawn.
pub fn plain_text(output: &[u8]) -> String {
    let mut plain = PlainText::default();
    vte::Parser::new().advance(&mut plain, output);
    plain.text.trim().to_owned()
}

/// Collects the text of a terminal's output.
#[derive(Default)]
struct PlainText {
    text: String,
    /// Whether a carriage return came last, so that the next character redraws the line.
    after_return: bool,
}

impl vte::Perform for PlainText {
    fn print(&mut self, character: char) {
        if std::mem::take(&mut self.after_return) {
            self.text.truncate(self.text.rfind('\n').map_or(0, |newline| newline + 1));
        }
        self.text.push(character);
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.after_return = true,
            b'\n' => self.text.push('\n'),
            b'\t' => self.print('\t'),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::exit::ExitCause;

    #[test]
    fn colours_and_redrawn_lines_are_left_out() {
        let mut tail = StderrTail::default();
        tail.push(b"\x1b[31merror\x1b[0m: no\r\n10%\r100%\n");
        assert_eq!(tail.text(), "error: no\n100%");
    }

    #[test]
    fn a_flood_keeps_its_end_and_the_report() {
        let report = SupervisorReport { cause: ExitCause::Exited(3), all_gone: true };
        let mut tail = StderrTail::default();
        for piece in [&[b'x'; 100_000][..], b"last words", &report.to_bytes()] {
            tail.push(piece);
        }
        assert!(tail.text().ends_with("xlast words") && tail.text().len() < TAIL_BYTES);
        assert_eq!(tail.report(), Some(report));
    }

    /// A container's image may hold another version of turnwatch than the bot's.
    #[test]
    fn a_report_keeps_its_form_on_the_wire() {
        let report = SupervisorReport { cause: ExitCause::Exited(3), all_gone: true };
        assert_eq!(report.to_bytes(), b"\x1e{\"fate\":{\"Exited\":3},\"all_gone\":true}\n");
    }

    #[test]
    fn a_report_with_output_after_it_is_not_the_supervisors() {
        let mut tail = StderrTail::default();
        tail.push(&SupervisorReport { cause: ExitCause::Exited(0), all_gone: true }.to_bytes());
        tail.push(b"still here");
        assert_eq!(tail.report(), None);
    }
}
