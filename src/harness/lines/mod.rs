//! JSON objects, one to a line, to and from an agent's program.

pub(crate) mod frames;
mod unsent;

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use serde_json::Value;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::process::{ChildStdin, ChildStdout};

use self::frames::{Frame, Frames};
pub use self::unsent::Attachment;
use self::unsent::Unsent;
use crate::process::{Child, Handle, Program, Site};

/// The most that one line may hold, and that may wait to be written. Agents echo whole images and command outputs.
const LIMIT_MIB: usize = 64;
const LIMIT: usize = LIMIT_MIB << 20;

pub enum Line {
    /// Always an object.
    Frame(Value),
    /// A warning for the thread: about the first line that was not a JSON object, or an image that was not sent whole.
    Noise(String),
}

/// A running agent. Dropping it ends the program and everything that it started.
///
/// Every error is a sentence for the thread, and means that the agent is of no further use.
pub struct Lines {
    title: String,
    input: Option<ChildStdin>,
    /// `None` once it has ended.
    output: Option<ChildStdout>,
    handle: Handle,
    unsent: Unsent,
    frames: Frames,
    warned: bool,
}

impl Lines {
    /// `title` is what the thread calls the agent.
    pub fn spawn(title: &str, site: &Site, program: Program) -> Result<Self, String> {
        let Child { input, output, handle } =
            site.spawn(program).map_err(|error| format!("{title} could not be started: {error}"))?;
        Ok(Self {
            title: title.to_owned(),
            input: Some(input),
            output: Some(output),
            handle,
            unsent: Unsent::default(),
            frames: Frames::new(LIMIT),
            warned: false,
        })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Queues a frame, which [`Self::next`] writes as fast as the agent reads. So a frozen agent blocks nothing.
    pub fn send(&mut self, frame: &Value) {
        self.send_with(frame, &mut Vec::new());
    }

    /// Like [`Self::send`], and takes the attachments whose placeholders the frame has, in their order.
    pub fn send_with(&mut self, frame: &Value, attachments: &mut Vec<Attachment>) {
        self.unsent.push(&frame.to_string(), attachments);
    }

    /// Writes what is queued while it waits for the next line. Cancel safe.
    pub async fn next(&mut self) -> Result<Line, String> {
        if let Some(line) = poll_fn(|cx| self.poll_line(cx)).await? {
            return Ok(line);
        }
        self.input = None;
        let ending = self.handle.wait().await;
        Err(format!("{} {ending}", self.title))
    }

    /// Writes what is queued, reads nothing, and never returns. Cancel safe.
    pub async fn write_only<T>(&mut self) -> T {
        poll_fn(|cx| {
            self.write_some(cx);
            Poll::Pending
        })
        .await
    }

    /// Ends the program, and waits until everything that it started is gone.
    pub async fn close(mut self) {
        self.input = None;
        self.output = None;
        self.handle.wait().await;
    }

    /// `None` is the end of the output.
    fn poll_line(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Line>, String>> {
        self.write_some(cx);
        if let Some(path) = self.unsent.failed.pop() {
            let name = path.file_name().unwrap_or_default().display();
            let warning =
                format!("{} was not shown the image {name}: its file could not be read to the end.", self.title);
            return Poll::Ready(Ok(Some(Line::Noise(warning))));
        }
        if self.unsent.bytes() > LIMIT {
            return Poll::Ready(Err(format!("More than {LIMIT_MIB} MiB was waiting for {} to read it.", self.title)));
        }
        loop {
            let title = &self.title;
            match self.frames.pop() {
                Some(Frame::Object(frame)) => return Poll::Ready(Ok(Some(Line::Frame(frame)))),
                Some(Frame::Text(_)) if self.warned => {}
                Some(Frame::Text(text)) => {
                    self.warned = true;
                    let warning = format!("{title} wrote a line that is not a JSON message, which was skipped: {text}");
                    return Poll::Ready(Ok(Some(Line::Noise(warning))));
                }
                Some(Frame::TooLarge) => {
                    let cause = format!("{title} sent a message that is too large: the limit is {LIMIT_MIB} MiB.");
                    return Poll::Ready(Err(cause));
                }
                None if self.output.is_none() => return Poll::Ready(Ok(None)),
                None => ready!(self.poll_read(cx))?,
            }
        }
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), String>> {
        let Some(output) = &mut self.output else { return Poll::Ready(Ok(())) };
        // On the stack, so that a quiet agent holds no buffer.
        let mut space = [0; 16 * 1024];
        let mut read = ReadBuf::new(&mut space);
        ready!(Pin::new(output).poll_read(cx, &mut read))
            .map_err(|error| format!("The output of {} could not be read: {error}", self.title))?;
        if read.filled().is_empty() {
            self.frames.finish();
            self.output = None;
        } else {
            self.frames.feed(read.filled());
        }
        Poll::Ready(Ok(()))
    }

    fn write_some(&mut self, cx: &mut Context<'_>) {
        let Some(input) = &mut self.input else { return self.unsent.clear() };
        if let Poll::Ready(Err(error)) = self.unsent.poll_write(input, cx) {
            // The program is on its way out, and its exit will say why.
            tracing::debug!(%error, "an agent's input is closed");
            self.input = None;
            self.unsent.clear();
        }
    }
}
