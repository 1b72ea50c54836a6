//! Opens one socket: a ticket, the upgrade, and Slack's hello.

use std::time::Duration;

use futures_util::StreamExt;
use serde_json::Value;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use url::Url;

use crate::slack::api::{Api, ApiError, ByteStream};
use crate::slack::json::Fields;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The largest frame that is read. An edit of the longest message, which carries it four times over, is about 1 MiB.
const FRAME_BYTES: usize = 16 << 20;

/// A stream of WebSocket frames in both directions.
pub type WebSocket = WebSocketStream<Box<dyn ByteStream>>;

/// A socket on which Slack has said hello.
pub struct OpenedSocket {
    pub stream: WebSocket,
    /// How many sockets the app has open, this one included.
    pub connections: usize,
    /// The id of the app that the app-level token belongs to.
    pub app: Option<String>,
}

pub async fn open(api: &Api) -> Result<OpenedSocket, ApiError> {
    let url = api.open_connection().await?;
    let handshake = async { wait_for_hello(upgrade(api, url).await?).await };
    timeout(HANDSHAKE_TIMEOUT, handshake)
        .await
        .map_err(|_| ApiError::Other("the socket said no hello in time".into()))?
}

async fn upgrade(api: &Api, mut url: Url) -> Result<WebSocket, ApiError> {
    let not_a_socket = || ApiError::Other("not a WebSocket URL".into());
    let scheme = match url.scheme() {
        "wss" => "https",
        "ws" => "http",
        _ => return Err(not_a_socket()),
    };
    url.set_scheme(scheme).map_err(|()| not_a_socket())?;
    api.require_secure(&url)?;

    let connection = api.transport().open_socket(url).await?;
    let config = WebSocketConfig::default()
        .read_buffer_size(4096)
        .write_buffer_size(0)
        .max_frame_size(Some(FRAME_BYTES))
        .max_message_size(Some(FRAME_BYTES));
    Ok(WebSocketStream::from_raw_socket(connection, Role::Client, Some(config)).await)
}

async fn wait_for_hello(mut stream: WebSocket) -> Result<OpenedSocket, ApiError> {
    while let Some(frame) = stream.next().await {
        let frame = frame.map_err(|error| ApiError::Other(format!("the socket broke before its hello: {error}")))?;
        let Message::Text(text) = frame else { continue };
        let frame: Value = serde_json::from_str(&text).unwrap_or_default();
        match frame.text("type") {
            Some("hello") => {
                let connections = frame["num_connections"].as_u64().and_then(|count| count.try_into().ok());
                return Ok(OpenedSocket {
                    stream,
                    connections: connections.unwrap_or(1),
                    app: frame["connection_info"].id("app_id"),
                });
            }
            Some("disconnect") => return Err(ApiError::Other(explain_disconnect(&frame))),
            _ => tracing::warn!("skipped a frame that came before Slack's hello"),
        }
    }
    Err(ApiError::Other("the socket closed before its hello".into()))
}

/// The reason in Slack's `disconnect` frame, with what the operator can do about it.
pub fn explain_disconnect(frame: &Value) -> String {
    match frame.text("reason").unwrap_or("no reason given") {
        "link_disabled" => "link_disabled: turn Socket Mode on again in the app's settings".into(),
        "too_many_websockets" => "too_many_websockets: other processes are using this app token".into(),
        reason => format!("{reason:.60}"),
    }
}
