//! What waits to be written to an agent. An image in it is streamed from its file, and is never in memory.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::process::ChildStdin;

use crate::process::{Child, Program, Site};

/// Prints the first `$2` bytes of the file `$1` in base64. Whatever happens to the file, that fits in a JSON string.
const ENCODE: &str = r#"head -c "$2" "$1" | base64 | tr -cd 'A-Za-z0-9+/='"#;

/// A file where the agent runs, whose content in base64 takes the place of `token` in a frame.
pub struct StreamedFile {
    pub token: String,
    pub site: Site,
    pub path: PathBuf,
    pub bytes: u64,
}

/// A stretch of what is to be written.
enum QueuedPart {
    Text(VecDeque<u8>),
    File(StreamedFile),
    /// The program that encodes a file, and how many more characters it should print.
    Encoding {
        path: PathBuf,
        encoder: Box<Child>,
        missing: u64,
    },
}

/// The lines that an agent has not read yet.
#[derive(Default)]
pub struct WriteQueue {
    parts: VecDeque<QueuedPart>,
    /// The files that did not reach the agent whole.
    pub failed_files: Vec<PathBuf>,
}

impl WriteQueue {
    /// Queues a line, and takes from `files` those whose tokens it has.
    pub fn push(&mut self, line: &str, files: &mut Vec<StreamedFile>) {
        let mut rest = line;
        for file in std::mem::take(files) {
            match rest.split_once(&file.token) {
                Some((before, after)) => {
                    self.push_text(before);
                    self.parts.push_back(QueuedPart::File(file));
                    rest = after;
                }
                None => files.push(file),
            }
        }
        self.push_text(rest);
        self.push_text("\n");
    }

    /// How many bytes wait in memory.
    pub fn bytes(&self) -> usize {
        self.parts.iter().map(|part| if let QueuedPart::Text(text) = part { text.len() } else { 0 }).sum()
    }

    pub fn clear(&mut self) {
        self.parts = VecDeque::new();
    }

    /// Writes until nothing is left or the agent has to read first.
    pub fn poll_write(&mut self, stdin: &mut ChildStdin, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(part) = self.parts.front_mut() {
            match part {
                QueuedPart::Text(text) if text.is_empty() => drop(self.parts.pop_front()),
                QueuedPart::Text(text) => {
                    let written = ready!(Pin::new(&mut *stdin).poll_write(cx, text.as_slices().0))?;
                    text.drain(..written);
                }
                QueuedPart::File(StreamedFile { site, path, bytes, .. }) => {
                    let command = ["sh", "-c", ENCODE, "sh", &path.to_string_lossy(), &bytes.to_string()];
                    match site.spawn(Program::new(command)) {
                        Ok(encoder) => {
                            let missing = bytes.div_ceil(3) * 4;
                            *part = QueuedPart::Encoding { path: path.clone(), encoder: Box::new(encoder), missing };
                        }
                        Err(error) => {
                            tracing::warn!(%error, "an image could not be encoded");
                            self.failed_files.push(path.clone());
                            self.parts.pop_front();
                        }
                    }
                }
                QueuedPart::Encoding { path, encoder, missing } => {
                    let mut space = [0; 16 * 1024];
                    let mut read = ReadBuf::new(&mut space);
                    let outcome = ready!(Pin::new(&mut encoder.output).poll_read(cx, &mut read));
                    if outcome.is_ok() && !read.filled().is_empty() {
                        *missing = missing.saturating_sub(read.filled().len() as u64);
                        self.parts.push_front(QueuedPart::Text(read.filled().to_vec().into()));
                        continue;
                    }
                    if *missing > 0 {
                        self.failed_files.push(path.clone());
                    }
                    self.parts.pop_front();
                }
            }
        }
        self.clear();
        Poll::Ready(Ok(()))
    }

    fn push_text(&mut self, text: &str) {
        match self.parts.back_mut() {
            Some(QueuedPart::Text(last)) => last.extend(text.as_bytes()),
            _ => self.parts.push_back(QueuedPart::Text(text.as_bytes().to_vec().into())),
        }
    }
}
