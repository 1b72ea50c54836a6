//! The JSON with which one `turnwatch` process tells another what to do, and hears how that went.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The byte that sets the last message apart from whatever else is on stderr.
const SEPARATOR: u8 = 0x1e;

/// What goes first on a process's stdin: a length, and then JSON. A command line would show its secrets to every user.
pub fn first_message(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(value)?;
    Ok([&(json.len() as u64).to_be_bytes()[..], &json].concat())
}

/// Reads the first message from stdin with no buffer, since the next byte is not its own.
pub fn read_first_message<T: DeserializeOwned>() -> io::Result<T> {
    let mut stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut length = [0; 8];
    stdin.read_exact(&mut length)?;
    let mut json = Vec::new();
    stdin.take(u64::from_be_bytes(length)).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

/// What a process writes last on stderr. Only this tells its own end from a broken `sudo` or container engine.
pub fn last_message(value: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok([&[SEPARATOR][..], &serde_json::to_vec(value)?, b"\n"].concat())
}

/// Separates what came first on stderr from the last message, if nothing follows that.
pub(super) fn split_last_message<T: DeserializeOwned>(stderr: &[u8]) -> (&[u8], Option<T>) {
    if let Some(start) = stderr.iter().rposition(|&byte| byte == SEPARATOR)
        && let Ok(message) = serde_json::from_slice(&stderr[start + 1..])
    {
        return (&stderr[..start], Some(message));
    }
    (stderr, None)
}
