//! Redacts a file a piece at a time, in little memory.

use std::io::{self, Write};

use secrecy::ExposeSecret;

use super::{Redactor, Replacement};

/// How much of what has been written is searched again, since a label there can show that what follows is a secret.
const LOOK_BEHIND: usize = 16 << 10;
/// How much is held back until more has come, so that a secret which begins before it is seen to its end.
const LOOK_AHEAD: usize = 64 << 10;

/// The redaction of one file. Each piece costs the time for 80 KiB more, so give it large ones.
pub struct RedactingStream {
    redactor: Redactor,
    /// [`LOOK_AHEAD`], or more if a configured secret is longer.
    look_ahead: usize,
    /// The end of the input so far.
    window: Vec<u8>,
    /// How much of the window has been written.
    written: usize,
    /// What stands for a secret. It changes to asterisks once a piece shows that the file is binary.
    replacement: Replacement,
    /// How many secrets have been replaced.
    redactions: usize,
}

impl RedactingStream {
    pub fn new(redactor: Redactor) -> Self {
        let longest_secret = redactor.secrets.iter().map(|secret| secret.expose_secret().len()).max();
        let look_ahead = longest_secret.unwrap_or(0).max(LOOK_AHEAD);
        Self { redactor, look_ahead, window: Vec::new(), written: 0, replacement: Replacement::Word, redactions: 0 }
    }

    /// Takes the next piece, and writes as much as is known to be clean.
    pub fn push(&mut self, piece: &[u8], output: &mut impl Write) -> io::Result<()> {
        if self.replacement == Replacement::Word {
            self.replacement = Replacement::suited_to(piece);
        }
        self.window.reserve_exact(piece.len());
        self.window.extend_from_slice(piece);
        self.write_up_to(self.window.len().saturating_sub(self.look_ahead), output)?;
        let forgotten = self.written.saturating_sub(LOOK_BEHIND);
        self.window.drain(..forgotten);
        self.written -= forgotten;
        Ok(())
    }

    /// Writes the rest, and says how many secrets the whole file had.
    pub fn finish(mut self, output: &mut impl Write) -> io::Result<usize> {
        self.write_up_to(self.window.len(), output)?;
        Ok(self.redactions)
    }

    /// Writes the window up to `end`, or to the end of a secret that lies across it.
    fn write_up_to(&mut self, end: usize, output: &mut impl Write) -> io::Result<()> {
        if end <= self.written {
            return Ok(());
        }
        for secret in self.redactor.find(&self.window) {
            if secret.end <= self.written || secret.start >= end {
                continue;
            }
            let start = secret.start.max(self.written);
            output.write_all(&self.window[self.written..start])?;
            output.write_all(&self.replacement.bytes(secret.end - start))?;
            self.written = secret.end;
            self.redactions += 1;
        }
        if self.written < end {
            output.write_all(&self.window[self.written..end])?;
            self.written = end;
        }
        Ok(())
    }
}
