//! Lets in whoever connects to a host's socket and holds its key.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::select_all;
use futures_util::{Stream, stream};
use tokio::net::{UnixListener, UnixStream};

use super::channel::Channel;
use super::handshake::{Greeting, HostAddress, LinkEnd};
use super::serve::BotChannel;
use super::wire::BotFrame;
use crate::conversation::ReportNumber;
use crate::process::Connection;

/// How long a connection has to show that it holds the key.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How many connections can be at that at once. A further one closes the oldest, so that idle ones keep no bot out.
const MAX_HANDSHAKES: usize = 64;
/// How many frames can wait to be written to the bot.
const MAX_UNSENT_FRAMES: usize = 8;

/// The connections that have shown that they hold the key, each with the last report that its bot has seen.
pub fn attachments(listener: UnixListener, address: &HostAddress) -> impl Stream<Item = (BotChannel, ReportNumber)> {
    let handshakes = VecDeque::new();
    stream::unfold((listener, handshakes), move |(listener, mut handshakes)| async move {
        loop {
            tokio::select! {
                biased;
                (attachment, index) = first_finished(&mut handshakes) => {
                    handshakes.remove(index);
                    if let Some(attachment) = attachment {
                        return Some((attachment, (listener, handshakes)));
                    }
                }
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => {
                        handshakes.push_back(Box::pin(shake_hands(stream, address)));
                        if handshakes.len() > MAX_HANDSHAKES {
                            handshakes.pop_front();
                        }
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a connection could not be accepted");
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                },
            }
        }
    })
}

/// Waits for one of the futures, or for ever if there is none, and gives its output and its index.
async fn first_finished<F: Future + Unpin>(futures: &mut VecDeque<F>) -> (F::Output, usize) {
    if futures.is_empty() {
        return std::future::pending().await;
    }
    let (output, index, _) = select_all(futures.iter_mut()).await;
    (output, index)
}

async fn shake_hands(stream: UnixStream, address: &HostAddress) -> Option<(BotChannel, ReportNumber)> {
    let handshake = async {
        let opening =
            Channel::open(Connection::over(stream), address, LinkEnd::Host, Greeting::new(), MAX_UNSENT_FRAMES);
        let mut channel: BotChannel = opening.await.ok()?;
        if let BotFrame::Attach { seen } = channel.receive().await.ok()? { Some((channel, seen)) } else { None }
    };
    tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await.ok()?
}
