//! The URLs that a token may be sent to.

use url::{Host, Url};

use super::load::values::{Problem, Scalar};

/// Whether a token may be sent to `url`: over HTTPS, or without leaving this machine.
pub fn is_secure(url: &Url) -> bool {
    let is_loopback = url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    });
    url.scheme() == "https" || url.scheme() == "http" && is_loopback
}

/// Reads a URL that a token may be sent to. An error shows `example`.
pub(super) fn parse(text: &Scalar, example: &str) -> Result<Url, Problem> {
    let malformed = || text.is_not(&format!("a URL such as \"{example}\""));
    let url = Url::parse(text.required()?.trim_end_matches('/')).map_err(|_| malformed())?;
    if url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        Err(malformed())
    } else if is_secure(&url) {
        Ok(url)
    } else if url.scheme() == "http" {
        Err("http:// would send the tokens in the clear, so it is for loopback only. Use https://.".into())
    } else {
        Err(malformed())
    }
}
