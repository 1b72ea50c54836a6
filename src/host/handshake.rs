//! How the bot and a host prove to each other that they hold the host's key, in every frame.
//!
//! Each side sends a greeting with a random nonce. Every later line is a MAC and then JSON. The MAC
//! covers both nonces, the direction and the line's place in the stream. So whoever lacks the key can neither attach nor
//! pose as a host, nor add, repeat or reorder a frame on a connection that passes through their hands.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::hmac::{self, HMAC_SHA256};
use secrecy::{ExposeSecret, SecretSlice};
use serde::{Deserialize, Serialize};

use super::channel::LinkError;
use super::wire::VERSION;
use crate::conversation::Generation;

/// Where one host listens, and the key that it takes to attach to it.
#[derive(Clone, Serialize, Deserialize)]
pub struct HostAddress {
    pub socket: String,
    key: Vec<u8>,
}

/// Which end of the link a process is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkEnd {
    Bot,
    Host,
}

/// The first line from each side. Its form is the same in every version of the link.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub version: u32,
    pub nonce: String,
}

/// Signs or checks the lines of one direction of one connection.
pub struct Signer {
    key: hmac::Key,
    lines: u64,
}

impl HostAddress {
    /// The address of the host for one agent process. It follows from the bot's secret, so it need not be saved.
    pub fn derive(secret: &SecretSlice<u8>, site: &str, generation: Generation) -> Self {
        let secret = hmac::Key::new(HMAC_SHA256, secret.expose_secret());
        let derive = |purpose: &str| hmac::sign(&secret, format!("{purpose} {site} {generation}").as_bytes());
        // Nobody can take a socket's name ahead of its host, since nobody can guess it.
        let socket = format!("turnwatch-{}", BASE64.encode(&derive("socket").as_ref()[..15]));
        Self { socket, key: derive("key").as_ref().to_vec() }
    }

    /// The signer for what `sender` says on the connection that began with these greetings.
    pub(super) fn signer(&self, sender: LinkEnd, of_host: &Greeting, of_bot: &Greeting) -> Signer {
        let sender = if sender == LinkEnd::Host { "host" } else { "bot" };
        let connection = format!("{sender} {} {} {}", of_host.version, of_host.nonce, of_bot.nonce);
        let key = hmac::sign(&hmac::Key::new(HMAC_SHA256, &self.key), connection.as_bytes());
        Signer { key: hmac::Key::new(HMAC_SHA256, key.as_ref()), lines: 0 }
    }
}

impl Greeting {
    pub fn new() -> Self {
        Self { version: VERSION, nonce: uuid::Uuid::new_v4().simple().to_string() }
    }
}

impl Signer {
    /// The next line to send.
    pub fn seal(&mut self, frame: &impl Serialize) -> io::Result<Vec<u8>> {
        let json = serde_json::to_vec(frame)?;
        let digest = self.next_digest(&json);
        let mac = hmac::sign(&self.key, digest.as_ref());
        Ok([BASE64.encode(mac).as_bytes(), b" ", &json, b"\n"].concat())
    }

    /// The JSON of the next line that has come, if the other side has signed it.
    pub fn open<'a>(&mut self, line: &'a [u8]) -> Result<&'a [u8], LinkError> {
        let space = line.iter().position(|byte| *byte == b' ').ok_or(LinkError::NotSigned)?;
        let mac = BASE64.decode(&line[..space]).map_err(|_| LinkError::NotSigned)?;
        let json = &line[space + 1..];
        let digest = self.next_digest(json);
        hmac::verify(&self.key, digest.as_ref(), &mac).map_err(|_| LinkError::NotSigned)?;
        Ok(json)
    }

    /// What the MAC of the next line is made from.
    fn next_digest(&mut self, json: &[u8]) -> ring::digest::Digest {
        self.lines += 1;
        let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
        digest.update(&self.lines.to_be_bytes());
        digest.update(json);
        digest.finish()
    }
}
