//! How requests and sockets reach Slack. Everything above this builds requests and reads replies, with no I/O.

use std::fmt::Debug;

use futures_util::future::BoxFuture;
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{Client, Request, Response, StatusCode};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use url::Url;

use super::ApiError;

/// The network between the bot and Slack.
pub trait Transport: Debug + Send + Sync {
    /// Makes one attempt at a request, within the request's time limit. A reply with any status is a success here.
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, ApiError>>;

    /// Makes the WebSocket handshake with an HTTP or HTTPS address, and gives the connection that carries its frames.
    fn open_socket(&self, url: Url) -> BoxFuture<'_, Result<Box<dyn ByteStream>, ApiError>>;
}

/// A stream of bytes in both directions.
pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

/// The real network. Sockets go through the same client as calls, so both use the same proxy and certificates.
impl Transport for Client {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, ApiError>> {
        Box::pin(async move { Ok(self.execute(request).await?) })
    }

    fn open_socket(&self, url: Url) -> BoxFuture<'_, Result<Box<dyn ByteStream>, ApiError>> {
        Box::pin(async move {
            let key = generate_key();
            let request = self.get(url).header(CONNECTION, "Upgrade").header(UPGRADE, "websocket");
            let response = request.header(SEC_WEBSOCKET_VERSION, "13").header(SEC_WEBSOCKET_KEY, &key).send().await?;
            if response.status() != StatusCode::SWITCHING_PROTOCOLS {
                return Err(ApiError::from_status(response.status(), None));
            }
            let expected = derive_accept_key(key.as_bytes());
            if response.headers().get(SEC_WEBSOCKET_ACCEPT).is_none_or(|accept| *accept != expected) {
                return Err(ApiError::Other("the WebSocket handshake was answered wrongly".into()));
            }
            let connection: Box<dyn ByteStream> = Box::new(response.upgrade().await?);
            Ok(connection)
        })
    }
}
