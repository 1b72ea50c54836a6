//! A connection to a host's socket, whichever backend carries it.

use std::path::{Path, PathBuf};

use tokio::io::{AsyncBufRead, AsyncWrite, BufReader};
use tokio::net::UnixStream;

/// How much of a connection is read at once. Most frames are small, and each host has a connection.
pub(super) const READ_BUFFER_BYTES: usize = 2048;

/// A stream to a host's socket, with nothing said on it yet.
pub struct Connection {
    pub reader: Box<dyn AsyncBufRead + Send + Unpin>,
    pub writer: Box<dyn AsyncWrite + Send + Unpin>,
    /// The process or the exec that carries the stream, if one does. Dropping it ends that.
    pub carrier: Option<Box<dyn Send>>,
}

/// Why there is no connection to a host.
#[derive(Debug)]
pub enum ConnectError {
    /// The host is known not to run.
    Gone,
    /// The host is known not to run, because its place has ended it. This sentence says why.
    Killed(String),
    /// Nothing is known of the host, for this cause.
    Unreachable(String),
    /// Something answers, but it will never serve as this host.
    Unusable(String),
}

impl Connection {
    /// The connection that is this socket itself.
    pub fn over(stream: UnixStream) -> Self {
        let (reader, writer) = stream.into_split();
        let reader = Box::new(BufReader::with_capacity(READ_BUFFER_BYTES, reader));
        Self { reader, writer: Box::new(writer), carrier: None }
    }
}

/// The address of a host's socket. On Linux it is no file, so nothing can take its place while the host lives.
pub fn socket_address(socket: &str) -> PathBuf {
    if cfg!(target_os = "linux") { format!("\0{socket}").into() } else { Path::new("/tmp").join(socket) }
}
