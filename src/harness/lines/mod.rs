//! JSON objects, one to a line, to and from an agent's program.

pub(crate) mod codec;
mod write_queue;

use std::convert::Infallible;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use futures_util::StreamExt;
use serde_json::Value;
use tokio::process::{ChildStdin, ChildStdout};
use tokio_util::codec::FramedRead;

use self::codec::{BUFFER_BYTES, DecodedLine, JsonLinesCodec};
pub use self::write_queue::StreamedFile;
use self::write_queue::WriteQueue;
use crate::process::{Child, Handle, Program, Site};

/// The most that one line may hold, and that may wait to be written. Agents echo whole images and command outputs.
const LIMIT_MIB: usize = 64;
const LIMIT: usize = LIMIT_MIB << 20;

/// What [`JsonLines::next`] gives.
pub enum Line {
    /// A JSON object.
    Frame(Value),
    /// A warning for the thread: about the first line that was not a JSON object, or an image that was not sent whole.
    Warning(String),
}

/// A running program that speaks in JSON lines. Dropping it ends the program and everything that it started.
///
/// Every error is a sentence for the thread, and means that the program is of no further use.
pub struct JsonLines {
    title: String,
    /// The program's input. It is `None` once that is closed.
    stdin: Option<ChildStdin>,
    /// The program's output. It is `None` once that has ended.
    stdout: Option<FramedRead<ChildStdout, JsonLinesCodec>>,
    handle: Handle,
    unsent: WriteQueue,
    has_warned_of_text: bool,
}

impl JsonLines {
    /// Starts `program`. `title` is what the thread calls it.
    pub fn spawn(title: &str, site: &Site, program: Program) -> Result<Self, String> {
        let Child { input, output, handle } =
            site.spawn(program).map_err(|error| format!("{title} could not be started: {error}"))?;
        Ok(Self {
            title: title.to_owned(),
            stdin: Some(input),
            stdout: Some(FramedRead::with_capacity(output, JsonLinesCodec::new(LIMIT), BUFFER_BYTES)),
            handle,
            unsent: WriteQueue::default(),
            has_warned_of_text: false,
        })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Queues a frame, which [`Self::next`] writes as fast as the agent reads. So a frozen agent blocks nothing.
    pub fn send(&mut self, frame: &Value) {
        self.send_with(frame, &mut Vec::new());
    }

    /// Like [`Self::send`], and takes from `files` those whose tokens the frame has, in their order.
    pub fn send_with(&mut self, frame: &Value, files: &mut Vec<StreamedFile>) {
        self.unsent.push(&frame.to_string(), files);
    }

    /// Writes what is queued while it waits for the next line. Cancel safe.
    pub async fn next(&mut self) -> Result<Line, String> {
        if let Some(line) = poll_fn(|cx| self.poll_line(cx)).await {
            return line;
        }
        self.stdin = None;
        self.stdout = None;
        let ending = self.handle.wait().await;
        Err(format!("{} {ending}", self.title))
    }

    /// Writes what is queued, and reads nothing. Cancel safe.
    pub async fn write_only(&mut self) -> Infallible {
        poll_fn(|cx| {
            self.write_some(cx);
            Poll::Pending
        })
        .await
    }

    /// Ends the program, and waits until everything that it started is gone.
    pub async fn close(mut self) {
        self.stdin = None;
        self.stdout = None;
        self.handle.wait().await;
    }

    /// Writes what it can, and polls for a line. Gives `None` at the end of the output.
    fn poll_line(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Line, String>>> {
        self.write_some(cx);
        if let Some(problem) = self.take_write_problem() {
            return Poll::Ready(Some(problem));
        }
        let title = &self.title;
        let Some(stdout) = &mut self.stdout else { return Poll::Ready(None) };
        while let Some(decoded) = ready!(stdout.poll_next_unpin(cx)) {
            let line = match decoded {
                Ok(DecodedLine::Object(frame)) => Ok(Line::Frame(frame)),
                Ok(DecodedLine::Text(_)) if self.has_warned_of_text => continue,
                Ok(DecodedLine::Text(text)) => {
                    self.has_warned_of_text = true;
                    let warning = format!("{title} wrote a line that is not a JSON message, which was skipped: {text}");
                    Ok(Line::Warning(warning))
                }
                Ok(DecodedLine::TooLarge) => {
                    Err(format!("{title} sent a message that is too large: the limit is {LIMIT_MIB} MiB."))
                }
                Err(error) => Err(format!("The output of {title} could not be read: {error}")),
            };
            return Poll::Ready(Some(line));
        }
        Poll::Ready(None)
    }

    /// The warning about an image that was not sent whole, or the error that too much waits to be written.
    fn take_write_problem(&mut self) -> Option<Result<Line, String>> {
        let title = &self.title;
        if let Some(path) = self.unsent.failed_files.pop() {
            let name = path.file_name().unwrap_or_default().display();
            let warning = format!("{title} was not shown the image {name}: its file could not be read to the end.");
            return Some(Ok(Line::Warning(warning)));
        }
        if self.unsent.bytes() > LIMIT {
            return Some(Err(format!("More than {LIMIT_MIB} MiB was waiting for {title} to read it.")));
        }
        None
    }

    fn write_some(&mut self, cx: &mut Context<'_>) {
        let Some(stdin) = &mut self.stdin else { return self.unsent.clear() };
        if let Poll::Ready(Err(error)) = self.unsent.poll_write(stdin, cx) {
            // The program is exiting, and its exit will say why.
            tracing::debug!(%error, "an agent's input is closed");
            self.stdin = None;
            self.unsent.clear();
        }
    }
}
