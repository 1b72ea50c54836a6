//! A redacted text or file of any size, of which only the beginning is ever read as text.

use std::borrow::Cow;
use std::io;

use bytes::Bytes;

use crate::conversation::{FileContent, SpooledFile};
use crate::redact::Redactor;
use crate::store::spool::{PIECE_BYTES, Spool, read_piece};

/// Where a document comes from.
pub enum DocumentSource {
    Text(String),
    File(FileContent),
}

/// A redacted text or file that is to be shown or uploaded.
#[derive(Clone, Debug)]
pub struct Document {
    /// The whole content, or its beginning if it is `spooled`.
    pub bytes: Bytes,
    /// The file in the spool, if it holds more than `bytes`.
    pub spooled: Option<SpooledFile>,
    /// How many secrets were taken out of it.
    pub redactions: usize,
}

impl Document {
    /// Redacts a source or reads its beginning from the spool, where it is redacted already. This blocks.
    pub fn load(source: DocumentSource, redactor: &Redactor, spool: &Spool) -> io::Result<Self> {
        let (bytes, redactions) = match source {
            DocumentSource::Text(text) => redactor.file(text.as_bytes()),
            DocumentSource::File(FileContent::Blob(bytes)) => redactor.file(&bytes),
            DocumentSource::File(FileContent::Spooled(spooled)) => {
                let bytes = Bytes::from(read_piece(spool.open(&spooled)?)?);
                let redactions = spooled.redactions;
                let has_more = spooled.bytes > bytes.len() as u64;
                return Ok(Self { bytes, spooled: if has_more { Some(spooled) } else { None }, redactions });
            }
        };
        Ok(Self { bytes: bytes.into(), spooled: None, redactions })
    }

    /// As much of it as messages could ever show.
    pub fn beginning(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(PIECE_BYTES)])
    }

    /// Whether it goes on after its [`beginning`](Self::beginning).
    pub fn has_more(&self) -> bool {
        self.length() > PIECE_BYTES as u64
    }

    pub fn length(&self) -> u64 {
        self.spooled.as_ref().map_or(self.bytes.len() as u64, |spooled| spooled.bytes)
    }
}
