//! Sets up the HTTP clients for Slack and the forges: their time-outs, proxy and certificates.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, NoProxy, Proxy};
use rustls::RootCertStore;
use url::Url;

use crate::config::{Environment, is_secure};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const PROXY_SCHEMES: [&str; 4] = ["http", "https", "socks5", "socks5h"];
const CERT_FILE: &str = "SSL_CERT_FILE";
const CERT_DIR: &str = "SSL_CERT_DIR";

/// Why no HTTP client could be made.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("slack.api_url must start with https://, or with http:// for this machine only")]
    InsecureUrl,
    #[error("{0} is not the URL of an http, https, socks5 or socks5h proxy, such as http://proxy.example:3128")]
    Proxy(&'static str),
    #[error("could not set up HTTPS: {0}. Install the system's CA certificates, or set SSL_CERT_FILE")]
    Tls(String),
}

/// A client for the API at `api_url`.
pub fn client(api_url: &Url, redirects: Policy, environment: &Environment) -> Result<Client, SetupError> {
    if !is_secure(api_url) {
        return Err(SetupError::InsecureUrl);
    }
    install_crypto();
    let mut http = Client::builder()
        .user_agent(concat!("turnwatch/", env!("CARGO_PKG_VERSION")))
        .redirect(redirects)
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
    } else {
        http = http.tls_certs_merge(extra_certificates(environment)?);
    }
    http.build().map_err(|error| SetupError::Tls(root_cause(&error)))
}

/// The innermost cause of an error, in words.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// Makes `ring` the process's provider for TLS.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is small and builds anywhere")]
pub fn install_crypto() {
    // This fails only if a provider is there already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The certificates that the TLS library would miss. It reads the process's environment, and not the `.env` file.
fn extra_certificates(environment: &Environment) -> Result<Vec<Certificate>, SetupError> {
    let mut certificates = Vec::new();
    if let Some(path) = environment.get(CERT_FILE) {
        let unreadable = |cause| SetupError::Tls(format!("{CERT_FILE} is {path}: {cause}"));
        let bundle = std::fs::read(path).map_err(|error| unreadable(error.to_string()))?;
        certificates = Certificate::from_pem_bundle(&bundle).map_err(|error| unreadable(root_cause(&error)))?;
    }

    let process = Environment::current();
    let mut folders: Vec<PathBuf> = environment.get(CERT_DIR).into_iter().flat_map(std::env::split_paths).collect();
    let variables = [CERT_FILE, CERT_DIR];
    let is_present = variables.iter().any(|name| process.0.contains_key(*name));
    if is_present && variables.iter().all(|name| process.get(name).is_none()) {
        // The library takes an empty variable for a path, and then leaves out the system's certificates.
        let system = openssl_probe::probe();
        certificates.extend(usable_certificates(system.cert_file.as_deref(), None));
        folders.extend(system.cert_dir);
    }
    certificates.extend(folders.iter().flat_map(|folder| usable_certificates(None, Some(folder))));
    Ok(certificates)
}

/// The certificates in a file or a folder. As in OpenSSL, whatever can't be read there is passed over.
fn usable_certificates(file: Option<&Path>, folder: Option<&Path>) -> Vec<Certificate> {
    let mut found = rustls_native_certs::load_certs_from_paths(file, folder).certs;
    found.retain(|certificate| RootCertStore::empty().add(certificate.clone()).is_ok());
    found.iter().filter_map(|certificate| Certificate::from_der(certificate).ok()).collect()
}

/// The proxy for HTTPS. Plain HTTP stays on this machine, and so never takes one.
fn proxy(environment: &Environment) -> Result<Option<Proxy>, SetupError> {
    let first = |names: &[&'static str]| names.iter().find_map(|&name| Some((name, environment.get(name)?)));
    let Some((name, url)) = first(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]) else { return Ok(None) };
    // The library accepts any scheme here, and would fail at each call or go around the proxy.
    let scheme = url.split_once("://").map_or("http", |(scheme, _)| scheme);
    if !PROXY_SCHEMES.iter().any(|known| scheme.eq_ignore_ascii_case(known)) {
        return Err(SetupError::Proxy(name));
    }
    let exceptions = first(&["NO_PROXY", "no_proxy"]).and_then(|(_, hosts)| NoProxy::from_string(hosts));
    Ok(Some(Proxy::https(url).map_err(|_| SetupError::Proxy(name))?.no_proxy(exceptions)))
}
