//! Servers on loopback for the tests of the client and the socket.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use super::api::Api;
use crate::config::{Environment, SlackTokens};

pub const BOT_TOKEN: &str = "the-bot-token";
pub const APP_TOKEN: &str = "the-app-token";

pub fn tokens() -> SlackTokens {
    SlackTokens { bot: BOT_TOKEN.into(), app: APP_TOKEN.into() }
}

pub fn environment(variables: &[(&str, &str)]) -> Environment {
    Environment(variables.iter().map(|&(name, value)| (name.into(), value.into())).collect())
}

pub fn client(origin: &str, variables: &[(&str, &str)]) -> Api {
    Api::new(&format!("{origin}/api").parse().unwrap(), &tokens(), &environment(variables)).unwrap()
}

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub async fn serve(router: Router) -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

/// HTTPS in front of a plain server, with a certificate that no system trusts.
pub struct Tls {
    pub origin: String,
    certificate: tempfile::NamedTempFile,
}

impl Tls {
    pub async fn before(server: SocketAddr) -> Self {
        crate::http::install_crypto();
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let certificate = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&certificate, made.cert.pem()).unwrap();
        let key = rustls::pki_types::PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
        let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap();
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let (listener, address) = listen().await;
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let accepting = acceptor.accept(client);
                tokio::spawn(async move {
                    copy_bidirectional(&mut accepting.await?, &mut TcpStream::connect(server).await?).await
                });
            }
        });
        Self { origin: format!("https://localhost:{}", address.port()), certificate }
    }

    pub fn trust(&self) -> (&str, &str) {
        ("SSL_CERT_FILE", self.certificate.path().to_str().unwrap())
    }
}

/// A proxy that opens tunnels, and notes where to.
pub struct Proxy {
    pub url: String,
    tunnels: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub async fn start() -> Self {
        let (listener, address) = listen().await;
        let tunnels = Arc::<Mutex<Vec<String>>>::default();
        let noted = tunnels.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let mut client = BufReader::new(client);
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap() > 0 {}
                let target = head.strip_prefix("CONNECT ").unwrap().split(' ').next().unwrap();
                noted.lock().push(format!("https://{target}"));
                let mut server = TcpStream::connect(target).await.unwrap();
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
            }
        });
        Self { url: format!("http://{address}"), tunnels }
    }

    /// Speaks SOCKS 5, without a login, to clients that leave it to look up names.
    pub async fn start_socks() -> Self {
        let (listener, address) = listen().await;
        let tunnels = Arc::<Mutex<Vec<String>>>::default();
        let noted = tunnels.clone();
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut greeting = [0; 3];
                client.read_exact(&mut greeting).await.unwrap();
                client.write_all(&[5, 0]).await.unwrap();
                let mut request = [0; 5];
                client.read_exact(&mut request).await.unwrap();
                let [5, 1, 0, 3, length] = request else { panic!("{request:?} asks for no host by name") };
                let mut host = vec![0; length.into()];
                client.read_exact(&mut host).await.unwrap();
                let target = format!("{}:{}", String::from_utf8(host).unwrap(), client.read_u16().await.unwrap());
                noted.lock().push(format!("https://{target}"));
                let mut server = TcpStream::connect(target).await.unwrap();
                client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await.unwrap();
                tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
            }
        });
        Self { url: format!("socks5h://{address}"), tunnels }
    }

    pub fn tunnels(&self) -> Vec<String> {
        self.tunnels.lock().clone()
    }
}
