//! Passes a host's log on to the bot, which has the only log that anyone reads.

use std::io;

use tokio::sync::mpsc;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use super::wire::HostFrame;

/// How many lines wait for the bot. Later ones are dropped.
const MAX_LINES: usize = 64;

/// Starts this process's log, and gives its lines as frames.
pub fn start(is_verbose: bool) -> mpsc::Receiver<HostFrame> {
    let (sender, lines) = mpsc::channel(MAX_LINES);
    let filter = Targets::new().with_target("turnwatch", if is_verbose { Level::DEBUG } else { Level::WARN });
    let format = tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false).with_ansi(false);
    let format = format.with_writer(LogLines { sender, is_warning: false });
    tracing_subscriber::registry().with(format).with(filter).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    lines
}

/// Makes a frame of each line that is written to it.
#[derive(Clone)]
struct LogLines {
    sender: mpsc::Sender<HostFrame>,
    is_warning: bool,
}

impl MakeWriter<'_> for LogLines {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        self.clone()
    }

    fn make_writer_for(&self, line: &Metadata<'_>) -> Self {
        Self { is_warning: *line.level() <= Level::WARN, ..self.clone() }
    }
}

impl io::Write for LogLines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line).trim_end().to_owned();
        _ = self.sender.try_send(HostFrame::Log { is_warning: self.is_warning, text });
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
