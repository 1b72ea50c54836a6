//! One connection between the bot and a host, as a pair of queues of frames.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::handshake::{Greeting, HostAddress, LinkEnd, Signer};
use super::wire::VERSION;
use crate::offload::Offload;
use crate::process::Connection;

/// The limit on a frame. It is above what a harness takes from its agent in one message.
const MAX_FRAME_BYTES: u64 = 128 << 20;
/// The limit on a line before the other side has shown that it holds the key.
const MAX_FIRST_LINE_BYTES: u64 = 1024;
/// A larger frame is checked and read away from the async thread.
const LARGE_FRAME_BYTES: usize = 256 << 10;
/// How many frames are read ahead.
const READ_AHEAD: usize = 2;

/// Sends frames of one type and receives those of another. Dropping it closes the connection.
pub struct Channel<Out, In> {
    pub outgoing: mpsc::Sender<Out>,
    /// It ends when the connection does. An error is its last item.
    pub incoming: mpsc::Receiver<Result<In, LinkError>>,
    _task: Option<AbortOnDropHandle<()>>,
}

/// Why a connection is of no use.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the connection has closed")]
    Closed,
    #[error("a frame was not signed with this host's key")]
    NotSigned,
    #[error("the other side speaks version {0} of the link, and this one speaks version {VERSION}")]
    Version(u32),
    #[error("a frame was not understood: {0}")]
    NotUnderstood(String),
}

impl<Out, In> Channel<Out, In>
where
    Out: Serialize + Send + 'static,
    In: DeserializeOwned + Send + 'static,
{
    /// Exchanges greetings, and then passes frames on. Up to `capacity` frames can wait to be sent.
    pub(super) async fn open(
        mut connection: Connection,
        address: &HostAddress,
        end: LinkEnd,
        greeting: Greeting,
        capacity: usize,
    ) -> Result<Self, LinkError> {
        let mut line = serde_json::to_vec(&greeting).expect("a greeting is plain data");
        line.push(b'\n');
        connection.writer.write_all(&line).await.map_err(|_| LinkError::Closed)?;
        let theirs: Greeting = parse(&read_line(&mut connection.reader, MAX_FIRST_LINE_BYTES).await?)?;
        // Only the bot checks the version, since a newer bot speaks the host's or hangs up.
        if end == LinkEnd::Bot && theirs.version != VERSION {
            return Err(LinkError::Version(theirs.version));
        }
        let (other_end, of_host, of_bot) = match end {
            LinkEnd::Bot => (LinkEnd::Host, &theirs, &greeting),
            LinkEnd::Host => (LinkEnd::Bot, &greeting, &theirs),
        };
        let sealer = address.signer(end, of_host, of_bot);
        let opener = address.signer(other_end, of_host, of_bot);
        let (outgoing, to_write) = mpsc::channel(capacity);
        let (read, incoming) = mpsc::channel(READ_AHEAD);
        let task = tokio::spawn(async move {
            let Connection { reader, writer, carrier: _carrier } = connection;
            // A write fails once the other side has hung up, and what it sent before that is still read.
            _ = tokio::join!(read_frames(reader, opener, read), write_frames(writer, sealer, to_write));
        });
        Ok(Self { outgoing, incoming, _task: Some(AbortOnDropHandle::new(task)) })
    }

    /// One end of a connection that carries the frames as they are.
    #[cfg(test)]
    pub fn from_queues(outgoing: mpsc::Sender<Out>, incoming: mpsc::Receiver<Result<In, LinkError>>) -> Self {
        Self { outgoing, incoming, _task: None }
    }

    /// Both ends of a connection that carries the frames as they are.
    #[cfg(test)]
    pub fn pair() -> (Self, Channel<In, Out>) {
        fn queue<T: Send + 'static>() -> (mpsc::Sender<T>, mpsc::Receiver<Result<T, LinkError>>) {
            let (outgoing, mut sent) = mpsc::channel(64);
            let (received, incoming) = mpsc::channel(1);
            tokio::spawn(async move {
                while let Some(frame) = sent.recv().await {
                    _ = received.send(Ok(frame)).await;
                }
            });
            (outgoing, incoming)
        }
        let (to_them, from_us) = queue();
        let (to_us, from_them) = queue();
        (Self::from_queues(to_them, from_them), Channel { outgoing: to_us, incoming: from_us, _task: None })
    }

    /// Waits for the next frame. Cancel safe.
    pub async fn receive(&mut self) -> Result<In, LinkError> {
        self.incoming.recv().await.unwrap_or(Err(LinkError::Closed))
    }
}

async fn write_frames<Out: Serialize>(
    mut writer: impl AsyncWrite + Unpin,
    mut signer: Signer,
    mut frames: mpsc::Receiver<Out>,
) -> io::Result<()> {
    while let Some(frame) = frames.recv().await {
        let mut lines = signer.seal(&frame)?;
        // Frames that wait together share one write.
        while lines.len() < LARGE_FRAME_BYTES
            && let Ok(next) = frames.try_recv()
        {
            lines.extend(signer.seal(&next)?);
        }
        writer.write_all(&lines).await?;
    }
    Ok(())
}

async fn read_frames<In: DeserializeOwned + Send + 'static>(
    reader: impl AsyncBufRead + Unpin,
    signer: Signer,
    frames: mpsc::Sender<Result<In, LinkError>>,
) {
    if let Err(error) = pass_frames_on(reader, signer, &frames).await {
        _ = frames.send(Err(error)).await;
    }
}

async fn pass_frames_on<In: DeserializeOwned + Send + 'static>(
    mut reader: impl AsyncBufRead + Unpin,
    mut signer: Signer,
    frames: &mpsc::Sender<Result<In, LinkError>>,
) -> Result<(), LinkError> {
    let mut limit = MAX_FIRST_LINE_BYTES;
    while let Ok(room) = frames.reserve().await {
        let line = read_line(&mut reader, limit).await?;
        let offload = if line.len() > LARGE_FRAME_BYTES { Offload::Threads } else { Offload::Inline };
        let decoding = offload.run(move || (signer.open(&line).and_then(parse), signer));
        let frame;
        (frame, signer) = decoding.await.map_err(|error| LinkError::NotUnderstood(error.to_string()))?;
        room.send(Ok(frame?));
        limit = MAX_FRAME_BYTES;
    }
    Ok(())
}

/// Reads a whole line of up to `limit` bytes, and gives it without its end.
async fn read_line(reader: impl AsyncBufRead + Unpin, limit: u64) -> Result<Vec<u8>, LinkError> {
    let mut line = Vec::new();
    let length = reader.take(limit).read_until(b'\n', &mut line).await.map_err(|_| LinkError::Closed)?;
    match line.pop() {
        Some(b'\n') => Ok(line),
        _ if length as u64 == limit => Err(LinkError::NotUnderstood(format!("it is larger than {limit} bytes"))),
        _ => Err(LinkError::Closed),
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, LinkError> {
    serde_json::from_slice(json).map_err(|error| LinkError::NotUnderstood(error.to_string()))
}
