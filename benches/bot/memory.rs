//! The memory of a bot that reaches Slack over TLS, as a real one does.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;
use turnwatch::demo::slack::Options;

use crate::kernel::Process;
use crate::support::bot::Bot;
use crate::{Scale, actions, report};

const THREADS: usize = 100;
/// With the first turns, one more would wait for the workspace's limit on posts.
const BURSTS: usize = 3;
/// Within a channel's limit on posts, and long enough for the bot to finish starting.
const PAUSE: Duration = Duration::from_millis(1100);
const IDLE_GOAL_MEBIBYTES: u64 = 14;
const PEAK_GOAL_MEBIBYTES: u64 = 21;

pub async fn measure(scale: Scale) {
    let count = scale.of(THREADS);
    report::heading(format!("Memory over TLS, idle and with {count} threads with live agents"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let tls_port = Some(listener.local_addr().unwrap().port());
    let mut bot = Bot::new(Options { tls_port, ..Options::default() }).await;
    let acceptor = acceptor_trusted_by(&bot);
    let _relay = AbortOnDropHandle::new(tokio::spawn(relay(listener, acceptor, bot.slack.address())));
    bot.configure(&format!("limits.agents = {count}"));
    bot.start().await;
    sleep(PAUSE).await;
    report_memory("before any turn", Process::bot().memory(), IDLE_GOAL_MEBIBYTES);

    let threads = actions::warm_threads(&bot, count).await;
    for _ in 0..BURSTS {
        sleep(PAUSE).await;
        join_all(threads.iter().map(|thread| actions::round_trip(&bot, thread))).await;
    }
    report_memory("at its peak", Process::bot().peak_memory(), PEAK_GOAL_MEBIBYTES);
    actions::finish(bot).await;
}

/// Makes a certificate for `localhost`, and has the bot trust it.
fn acceptor_trusted_by(bot: &Bot) -> TlsAcceptor {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let certificate = bot.path("slack.pem");
    std::fs::write(&certificate, made.cert.pem()).unwrap();
    // In `.env` the variable adds to the system's certificates. In the environment it would replace them.
    std::fs::write(bot.path(".env"), format!("SSL_CERT_FILE={}\n", certificate.display())).unwrap();

    #[expect(deprecated, reason = "it is the provider that the bot is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config.with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap();
    TlsAcceptor::from(Arc::new(config))
}

/// Speaks TLS to each client, and passes what it says on to the stand-in.
async fn relay(listener: TcpListener, acceptor: TlsAcceptor, stand_in: SocketAddr) {
    while let Ok((client, _)) = listener.accept().await {
        let acceptor = acceptor.clone();
        tokio::spawn(async move {
            let mut server = TcpStream::connect(stand_in).await?;
            server.set_nodelay(true)?;
            client.set_nodelay(true)?;
            copy_bidirectional(&mut acceptor.accept(client).await?, &mut server).await
        });
    }
}

fn report_memory(name: &str, kibibytes: u64, goal_mebibytes: u64) {
    let is_met = kibibytes < goal_mebibytes << 10;
    report::goal(name, report::mebibytes(kibibytes), format!("under {goal_mebibytes} MiB"), is_met);
}
