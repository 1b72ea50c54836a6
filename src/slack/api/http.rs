//! Sets up the HTTP client that the Web API and the socket share: its time-outs, proxy and certificates.

use std::time::Duration;

use reqwest::{Certificate, Client, NoProxy, Proxy};
use url::Url;

use super::failure;
use crate::config::{Environment, is_secure};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("slack.api_url must start with https://, or with http:// for this machine only")]
    InsecureUrl,
    #[error("{0} is not the URL of a proxy, such as http://proxy.example:3128")]
    Proxy(&'static str),
    #[error("could not set up HTTPS: {0}. Install the system's CA certificates, or set SSL_CERT_FILE")]
    Tls(String),
}

/// A client for the Slack at `api_url`.
pub(super) fn client(api_url: &Url, environment: &Environment) -> Result<Client, SetupError> {
    if !is_secure(api_url) {
        return Err(SetupError::InsecureUrl);
    }
    install_crypto();
    let mut http = Client::builder()
        .user_agent(concat!("turnwatch/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(CALL_TIMEOUT)
        .pool_idle_timeout(Duration::from_secs(50))
        .pool_max_idle_per_host(16)
        .tcp_nodelay(true)
        .no_proxy();
    if let Some(proxy) = proxy(environment)? {
        http = http.proxy(proxy);
    }
    if api_url.scheme() == "http" {
        // Reading the system's certificates takes longer than all the rest of a start.
        http = http.tls_certs_only([]);
    } else if let Some(path) = environment.0.get("SSL_CERT_FILE").filter(|path| !path.is_empty()) {
        // The TLS library sees this variable in the process's environment, but not in a `.env` file.
        http = http.tls_certs_merge(certificates(path)?);
    }
    http.build().map_err(|error| SetupError::Tls(failure::root_cause(&error)))
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is small and builds anywhere")]
pub fn install_crypto() {
    // This fails only if a provider is there already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn certificates(path: &str) -> Result<Vec<Certificate>, SetupError> {
    let unreadable = |cause| SetupError::Tls(format!("SSL_CERT_FILE is {path}: {cause}"));
    let bundle = std::fs::read(path).map_err(|error| unreadable(error.to_string()))?;
    Certificate::from_pem_bundle(&bundle).map_err(|error| unreadable(failure::root_cause(&error)))
}

/// The proxy for HTTPS. Plain HTTP stays on this machine, and so never takes one.
fn proxy(environment: &Environment) -> Result<Option<Proxy>, SetupError> {
    let first = |names: &[&'static str]| {
        names.iter().find_map(|&name| Some((name, environment.0.get(name)?.trim())).filter(|(_, v)| !v.is_empty()))
    };
    let Some((name, url)) = first(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]) else { return Ok(None) };
    let exceptions = first(&["NO_PROXY", "no_proxy"]).and_then(|(_, hosts)| NoProxy::from_string(hosts));
    Ok(Some(Proxy::https(url).map_err(|_| SetupError::Proxy(name))?.no_proxy(exceptions)))
}
