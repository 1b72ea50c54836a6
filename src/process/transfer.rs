//! Moves a file or a program's output from one process to another, a piece at a time and up to a limit.

use std::fs::File;
use std::io::Read;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::Error;

/// The limit on anything but a file's content.
pub(super) const REPLY_BYTES: u64 = 1 << 20;
/// How much of a file or of a program's output is in memory at once.
const PIECE_BYTES: usize = 128 << 10;

/// Takes a file or a program's output as it comes.
pub type Sink<'a> = &'a mut (dyn AsyncWrite + Send + Unpin);

/// What is to be written to a file at a site.
pub enum FileSource {
    /// Bytes that are in memory.
    Bytes(Vec<u8>),
    /// The rest of an open file, which is copied away from the async thread.
    File(File),
}

impl FileSource {
    /// The input of an operation or a command that takes none.
    pub(super) const NONE: Self = Self::Bytes(Vec::new());
}

impl From<Vec<u8>> for FileSource {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

/// Passes a stream on to its end. More than `limit` bytes is an error.
pub(super) async fn copy_at_most(stream: impl AsyncRead + Unpin, sink: Sink<'_>, limit: u64) -> Result<(), Error> {
    let capacity = if limit > REPLY_BYTES { PIECE_BYTES } else { 4096 };
    let mut stream = BufReader::with_capacity(capacity, stream.take(limit.saturating_add(1)));
    let copied = tokio::io::copy_buf(&mut stream, sink)
        .await
        .map_err(|error| Error::because("cannot read its output", error))?;
    if copied > limit { Err(Error::TooLarge(limit)) } else { Ok(()) }
}

/// Like [`copy_at_most`], for a file that is read away from the async thread.
pub(super) async fn copy_file(mut file: File, sink: Sink<'_>, limit: u64) -> Result<(), Error> {
    let unreadable = |error| Error::because("cannot read the file", error);
    let mut copied = 0;
    loop {
        let piece;
        (file, piece) = blocking(move || {
            let mut piece = Vec::with_capacity(PIECE_BYTES);
            (&file).take(PIECE_BYTES as u64).read_to_end(&mut piece).map_err(unreadable)?;
            Ok((file, piece))
        })
        .await?;
        copied += piece.len() as u64;
        if copied > limit {
            return Err(Error::TooLarge(limit));
        }
        sink.write_all(&piece).await.map_err(unreadable)?;
        if piece.len() < PIECE_BYTES {
            return Ok(());
        }
    }
}

/// Does file work away from the async thread.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::because("a file operation was cut short", error))?
}
