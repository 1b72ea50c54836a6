//! Who may use the page, which can drive an agent.
//!
//! A link's token is traded once for a key. The page sends that key in a header, never as a cookie, since a cookie
//! would also go to every other server on this machine.

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use tokio::sync::watch;

use crate::demo::slack::secret;

/// The secrets that let a browser use the page.
pub(super) struct PageAccess {
    /// The secret in the link, which works once.
    token: watch::Sender<String>,
    /// The secret that the page sends with each request.
    key: String,
}

impl PageAccess {
    pub fn new() -> Self {
        Self { token: watch::Sender::new(secret()), key: secret() }
    }

    pub fn token(&self) -> String {
        self.token.borrow().clone()
    }

    /// Gives the key for the right token, and replaces that token.
    pub fn redeem(&self, offered: &str) -> Option<&str> {
        let redeemed = self.token.send_if_modified(|token| {
            let right = equal_in_constant_time(token.as_bytes(), offered.as_bytes());
            if right {
                *token = secret();
            }
            right
        });
        redeemed.then_some(&self.key)
    }

    /// Waits until the token has been redeemed.
    pub async fn redeemed(&self) {
        self.token.subscribe().changed().await.expect("this holds the sender");
    }

    /// Whether a request carries the key.
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let offered = headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        offered.is_some_and(|offered| equal_in_constant_time(self.key.as_bytes(), offered))
    }
}

/// Whether a request names this machine, and comes from no other site. The port may be a forwarded one.
pub(super) fn is_from_this_page(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok()) else {
        return false;
    };
    matches!(host.host(), "127.0.0.1" | "localhost")
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

/// Compares two secrets in a time that does not depend on where they differ.
fn equal_in_constant_time(secret: &[u8], offered: &[u8]) -> bool {
    secret.len() == offered.len() && secret.iter().zip(offered).fold(0, |differs, (a, b)| differs | (a ^ b)) == 0
}
