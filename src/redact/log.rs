//! Redacts the bot's log.

use std::io::{self, Write};

use tracing_subscriber::fmt::MakeWriter;

use super::Redactor;

/// A destination for `tracing` that redacts each record.
#[derive(Clone, Debug)]
pub struct RedactedLog<M> {
    pub(super) redactor: Redactor,
    pub(super) destination: M,
}

impl<'a, M: MakeWriter<'a>> MakeWriter<'a> for RedactedLog<M> {
    type Writer = LogRecord<'a, M::Writer>;

    fn make_writer(&'a self) -> Self::Writer {
        LogRecord { redactor: &self.redactor, destination: self.destination.make_writer(), held: Vec::new() }
    }
}

/// One log record, held until it is whole so that a secret can't slip out between two writes.
pub struct LogRecord<'a, W: Write> {
    redactor: &'a Redactor,
    destination: W,
    held: Vec<u8>,
}

impl<W: Write> Write for LogRecord<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let record = std::mem::take(&mut self.held);
        self.destination.write_all(&self.redactor.bytes(&record))?;
        self.destination.flush()
    }
}

impl<W: Write> Drop for LogRecord<'_, W> {
    fn drop(&mut self) {
        // A log that can't be written has nowhere to say so.
        let _ = self.flush();
    }
}
