//! Who gets through the handshake, on real sockets.

use futures_util::StreamExt;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::address_of;
use crate::conversation::ReportNumber;
use crate::conversation::agent::Event;
use crate::host::handshake::{Greeting, LinkEnd};
use crate::host::listener::attachments;
use crate::host::serve::BotChannel;
use crate::host::wire::{BotFrame, HostFrame, HostReport};
use crate::host::{Channel, HostAddress, HostChannel, LinkError};
use crate::process::Connection;

const ATTACH: BotFrame = BotFrame::Attach { seen: ReportNumber(0) };

async fn as_bot(stream: UnixStream, address: &HostAddress) -> Result<HostChannel, LinkError> {
    Channel::open(Connection::over(stream), address, LinkEnd::Bot, Greeting::new(), 8).await
}

async fn as_host(stream: UnixStream, address: &HostAddress, greeting: Greeting) -> BotChannel {
    Channel::open(Connection::over(stream), address, LinkEnd::Host, greeting, 8).await.unwrap()
}

async fn linked(of_bot: &HostAddress, of_host: &HostAddress) -> (HostChannel, BotChannel) {
    let (one, other) = UnixStream::pair().unwrap();
    let (bot, host) = tokio::join!(as_bot(one, of_bot), as_host(other, of_host, Greeting::new()));
    (bot.unwrap(), host)
}

#[tokio::test]
async fn frames_of_any_size_arrive_in_order_and_then_the_end() {
    let address = address_of("thread", 1);
    let (mut bot, host) = linked(&address, &address).await;
    let report = Box::new(HostReport::Event(Event::Screen("é\n".repeat(1 << 20))));
    let frames = [HostFrame::Pong, HostFrame::Report { position: None, report }, HostFrame::Pong];
    for frame in frames.clone() {
        host.outgoing.send(frame).await.unwrap();
    }
    for frame in frames {
        assert!(bot.receive().await.unwrap() == frame);
    }
    drop(host);
    assert!(matches!(bot.receive().await, Err(LinkError::Closed)));
}

#[tokio::test]
async fn the_key_of_another_thread_or_process_opens_nothing_in_either_direction() {
    for other in [address_of("other", 1), address_of("thread", 2)] {
        assert_ne!(other.socket, address_of("thread", 1).socket);
        let (mut bot, mut host) = linked(&other, &address_of("thread", 1)).await;
        bot.outgoing.send(ATTACH).await.unwrap();
        host.outgoing.send(HostFrame::Pong).await.unwrap();
        assert!(matches!(host.receive().await, Err(LinkError::NotSigned)));
        assert!(matches!(bot.receive().await, Err(LinkError::NotSigned)));
    }
}

#[test]
fn a_signed_line_counts_only_once_in_its_place_its_direction_and_its_connection() {
    let address = address_of("thread", 1);
    let [of_host, of_bot, later] = [(); 3].map(|()| Greeting::new());
    let of_the_bot = || address.signer(LinkEnd::Bot, &of_host, &of_bot);
    let mut sender = of_the_bot();
    let [first, second] = [ATTACH, BotFrame::End].map(|frame| sender.seal(&frame).unwrap().trim_ascii_end().to_vec());

    let mut receiver = of_the_bot();
    assert!(receiver.open(&first).is_ok());
    assert!(receiver.open(&first).is_err(), "a repeat");
    assert!(of_the_bot().open(&second).is_err(), "out of order");
    assert!(address.signer(LinkEnd::Host, &of_host, &of_bot).open(&first).is_err(), "reflected");
    assert!(address.signer(LinkEnd::Bot, &later, &of_bot).open(&first).is_err(), "on a later connection");
    let altered = String::from_utf8(first).unwrap().replace("\"seen\":0", "\"seen\":1");
    assert!(of_the_bot().open(altered.as_bytes()).is_err(), "altered");
}

#[tokio::test]
async fn a_host_of_an_unknown_version_is_named_as_that() {
    let address = address_of("thread", 1);
    let (one, other) = UnixStream::pair().unwrap();
    let (bot, _) =
        tokio::join!(as_bot(one, &address), as_host(other, &address, Greeting { version: 99, ..Greeting::new() }));
    assert!(matches!(bot, Err(LinkError::Version(99))));
}

#[tokio::test]
async fn idle_and_babbling_connections_keep_no_bot_out() {
    let address = address_of("thread", 1);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let mut attachments = Box::pin(attachments(UnixListener::bind(&path).unwrap(), &address));
    let connect = async {
        let mut others = Vec::new();
        for index in 0..200 {
            let mut stream = BufReader::new(UnixStream::connect(&path).await.unwrap());
            stream.read_line(&mut String::new()).await.unwrap();
            if index % 2 == 0 {
                stream.write_all(&[b'x'; 2000]).await.unwrap();
            }
            others.push(stream);
        }
        let bot = as_bot(UnixStream::connect(&path).await.unwrap(), &address).await.unwrap();
        bot.outgoing.send(BotFrame::Attach { seen: ReportNumber(7) }).await.unwrap();
        (bot, others)
    };
    let (attachment, _open) = tokio::join!(attachments.next(), connect);
    assert_eq!(attachment.unwrap().1, ReportNumber(7));
}
