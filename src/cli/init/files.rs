//! Writes the config and the `.env` file.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Context;
use secrecy::{ExposeSecret, SecretString};

use crate::config::{self, TokenKind};

/// Puts the tokens in a `.env` file, and keeps its other lines.
pub fn save_tokens(path: &Path, tokens: &[(TokenKind, SecretString)]) -> anyhow::Result<()> {
    let old = if path.exists() { config::read_text(path)? } else { String::new() };
    let is_replaced = |line: &&str| {
        let name = line.split_once('=').and_then(|(start, _)| start.split_whitespace().last());
        !line.trim_start().starts_with('#') && tokens.iter().any(|(kind, _)| name == Some(kind.variable()))
    };
    let kept = old.lines().filter(|line| !is_replaced(line)).map(|line| format!("{line}\n"));
    let new = tokens.iter().map(|(kind, token)| format!("{}={}\n", kind.variable(), token.expose_secret()));
    write_private(path, &kept.chain(new).collect::<String>())
}

/// Replaces a file whole or not at all, with one that only its owner can read.
pub fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    // A link stays a link.
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    replace_through(&partial, path, text).with_context(|| format!("can't write {}", path.display()))
}

/// Writes `partial`, and then renames it to `path`.
fn replace_through(partial: &Path, path: &Path, text: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(partial)?;
    let replaced =
        file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).and_then(|()| fs::rename(partial, path));
    if replaced.is_err() {
        fs::remove_file(partial)?;
    }
    replaced
}
