//! Signs in as a GitHub App, with a token for one repository at a time.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use reqwest::Method;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::SecretString;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Result;
use super::rest::Rest;
use crate::clock::now;
use crate::conversation::Time;
use crate::conversation::repo::RepoFailure;

/// A token is replaced this long before it expires, so that it outlasts a push.
const RENEW_BEFORE: Duration = Duration::from_mins(10);

/// A GitHub App, and where its key is.
pub struct GitHubApp<'a> {
    pub rest: &'a Rest,
    pub id: &'a str,
    pub key_file: &'a Path,
}

/// Each repository's token, with the time at which it expires.
#[derive(Default)]
pub struct InstallationTokens(Mutex<BTreeMap<String, (SecretString, Time)>>);

/// Where the App is installed.
#[derive(Deserialize)]
struct Installation {
    id: u64,
}

/// A new token.
#[derive(Deserialize)]
struct TokenGrant {
    token: String,
    expires_at: String,
}

/// What GitHub says of the App itself.
#[derive(Deserialize)]
struct AppProfile {
    slug: String,
}

impl InstallationTokens {
    /// Gives a token for the repository, which is a new one unless the last is good for a while yet.
    pub async fn get(&self, app: &GitHubApp<'_>, repository: &str) -> Result<SecretString> {
        let known = self.0.lock().get(repository).cloned();
        if let Some((token, _)) = known.filter(|(_, expires)| now() + RENEW_BEFORE < *expires) {
            return Ok(token);
        }
        let Installation { id } = app.call(Method::GET, &format!("/repos/{repository}/installation"), None).await?;
        let only_this = json!({"repositories": [repository.rsplit('/').next()]});
        let grant: TokenGrant =
            app.call(Method::POST, &format!("/app/installations/{id}/access_tokens"), Some(&only_this)).await?;
        let expires = chrono::DateTime::parse_from_rfc3339(&grant.expires_at).map_err(RepoFailure::lasting)?;
        let token = SecretString::from(grant.token);
        self.0.lock().insert(repository.to_owned(), (token.clone(), Time(expires.timestamp_millis())));
        Ok(token)
    }

    pub fn forget(&self, repository: &str) {
        self.0.lock().remove(repository);
    }
}

impl GitHubApp<'_> {
    /// The name of the App's account.
    pub async fn account_name(&self) -> Result<String> {
        let AppProfile { slug } = self.call(Method::GET, "/app", None).await?;
        Ok(format!("{slug}[bot]"))
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: Option<&Value>) -> Result<T> {
        let unusable =
            |cause| RepoFailure::lasting(format!("{} is no usable RSA key: {cause}", self.key_file.display()));
        self.rest.call(&self.web_token().map_err(unusable)?, method, path, body).await?.parse()
    }

    /// A JSON Web Token that identifies the App. It dates from a minute ago, since the clocks may differ.
    fn web_token(&self) -> Result<SecretString, String> {
        let key = match PrivateKeyDer::from_pem_file(self.key_file).map_err(|error| error.to_string())? {
            PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
            key => RsaKeyPair::from_pkcs8(key.secret_der()),
        };
        let key = key.map_err(|error| error.to_string())?;
        let seconds = now().0 / 1000;
        let parts =
            [json!({"alg": "RS256", "typ": "JWT"}), json!({"iss": self.id, "iat": seconds - 60, "exp": seconds + 480})];
        let message = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; key.public().modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
            .map_err(|error| error.to_string())?;
        Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)).into())
    }
}
