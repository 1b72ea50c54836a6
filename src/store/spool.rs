//! The files that wait to be sent to Slack. They lie beside the database, and its rows only name them.
//!
//! A file is redacted as it comes in, and is on disk before the commit that names it. Whatever no row names is removed
//! at the next start.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::NamedTempFile;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Mutex;
use tracing::warn;

use crate::conversation::{PostId, SpooledFile, ThreadId};
use crate::offload::Offload;
use crate::redact::{self, Redactor};

/// How much of a file is in memory at once, in each direction.
pub const PIECE_BYTES: usize = 256 << 10;
/// The disk space that is left to the database, so that a Stop can always be saved. On a tiny disk it is half of all.
const RESERVED_BYTES: u64 = 32 << 20;
/// How much is written between two syncs. A commit's own sync may have to wait for that much.
const SYNC_EVERY_BYTES: usize = 1 << 20;

/// The folder of files that wait to be sent to Slack.
#[derive(Clone, Debug)]
pub struct Spool {
    folder: PathBuf,
    offload: Offload,
    /// Held while a piece is written, so that files take one core at most, and no two count on the same free space.
    writing: Arc<Mutex<()>>,
}

/// A whole file in the spool that has no name yet. Dropping it removes it.
pub struct UnnamedFile {
    file: NamedTempFile,
    bytes: u64,
    /// How many secrets were taken out of it.
    redactions: usize,
}

/// A file that is being written.
struct PartialFile {
    file: NamedTempFile,
    unsynced_bytes: usize,
}

impl Spool {
    /// The folder is made with the first file.
    pub fn new(folder: PathBuf, offload: Offload) -> Self {
        Self { folder, offload, writing: Arc::default() }
    }

    /// Reads `source` to its end, and writes it redacted.
    pub async fn receive(&self, mut source: impl AsyncRead + Unpin, redactor: Redactor) -> io::Result<UnnamedFile> {
        let mut partial = self.begin().await?;
        let mut redaction = redact::RedactingStream::new(redactor);
        while let Some(piece) = next_piece(&mut source).await? {
            let write = move || {
                partial.write(piece.len(), |output| redaction.push(&piece, output))?;
                Ok((partial, redaction))
            };
            (partial, redaction) = self.one_at_a_time(write).await?;
        }
        let finish = move || {
            let redactions = partial.write(0, |output| redaction.finish(output))?;
            let bytes = partial.file.stream_position()?;
            Ok(UnnamedFile { file: partial.file, bytes, redactions })
        };
        self.one_at_a_time(finish).await
    }

    /// Reads `source` to its end, and gives it unchanged as an open file, which is gone once it is closed.
    ///
    /// There must be room for a copy of it too, since a working folder may be on the same disk.
    pub async fn hold(&self, mut source: impl AsyncRead + Unpin) -> io::Result<File> {
        let mut partial = self.begin().await?;
        while let Some(piece) = next_piece(&mut source).await? {
            let write = move || {
                partial.write(piece.len(), |output| output.write_all(&piece))?;
                Ok(partial)
            };
            partial = self.one_at_a_time(write).await?;
        }
        let mut file = partial.file.into_file();
        ensure_room(&file, file.metadata()?.len())?;
        file.rewind()?;
        Ok(file)
    }

    /// Makes the file durable under the name of the post that will carry it.
    pub async fn keep(&self, unnamed: UnnamedFile, thread: &ThreadId, post: PostId) -> io::Result<SpooledFile> {
        let UnnamedFile { file, bytes, redactions } = unnamed;
        let key = format!("{thread}-{post}");
        let path = self.path(&key);
        let folder = self.folder.clone();
        let persist = move || {
            file.as_file().sync_data()?;
            file.persist(&path)?;
            File::open(folder).and_then(|folder| folder.sync_all()).inspect_err(|_| remove(&path))
        };
        self.offload.io(persist).await?;
        Ok(SpooledFile { key, bytes, redactions })
    }

    /// Removes a file, which for a large one takes too long to leave to its drop.
    pub async fn discard(&self, unnamed: UnnamedFile) {
        // Without an OS thread to spare, it is dropped here.
        _ = self.offload.run(move || drop(unnamed)).await;
    }

    /// Opens a file for reading. This blocks.
    pub fn open(&self, spooled: &SpooledFile) -> io::Result<File> {
        let file = File::open(self.path(&spooled.key))?;
        if file.metadata()?.len() != spooled.bytes {
            return Err(io::Error::other("it no longer has the length that it had"));
        }
        Ok(file)
    }

    /// Reads the piece of a file that begins at `offset`. It is empty at the file's end.
    pub async fn read(&self, spooled: &SpooledFile, offset: u64) -> io::Result<Vec<u8>> {
        let spool = self.clone();
        let spooled = spooled.clone();
        let read = move || {
            let mut file = spool.open(&spooled)?;
            file.seek(io::SeekFrom::Start(offset))?;
            read_piece(file)
        };
        self.offload.io(read).await
    }

    /// Removes the files of rows that are gone.
    pub(super) async fn release(&self, keys: Vec<String>) {
        let paths: Vec<PathBuf> = keys.iter().map(|key| self.path(key)).collect();
        if let Err(error) = self.offload.run(move || paths.iter().for_each(|path| remove(path))).await {
            warn!("spooled files stay until the next start, since {error}");
        }
    }

    /// Removes every file but these. Call it before any is received.
    pub(super) fn remove_all_but(&self, keys: &[String]) {
        let kept: BTreeSet<PathBuf> = keys.iter().map(|key| self.path(key)).collect();
        // The folder is made with the first file.
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if !kept.contains(&entry.path()) {
                remove(&entry.path());
            }
        }
    }

    /// The file of a key. A key holds a channel's id, which comes from outside and must not name another folder.
    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(key.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"))
    }

    /// Makes a new, empty file.
    async fn begin(&self) -> io::Result<PartialFile> {
        let folder = self.folder.clone();
        let create = move || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            Ok(PartialFile { file: NamedTempFile::new_in(&folder)?, unsynced_bytes: 0 })
        };
        self.one_at_a_time(create).await
    }

    /// Runs a blocking write once no other is under way.
    async fn one_at_a_time<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let _writing = self.writing.lock().await;
        self.offload.io(job).await
    }
}

impl PartialFile {
    /// Lets `write` add about that many bytes.
    fn write<T>(
        &mut self,
        bytes: usize,
        write: impl FnOnce(&mut BufWriter<ReserveKeepingFile>) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut output = BufWriter::with_capacity(64 << 10, ReserveKeepingFile(self.file.as_file()));
        let result = write(&mut output)?;
        output.flush()?;
        self.unsynced_bytes += bytes;
        if self.unsynced_bytes >= SYNC_EVERY_BYTES {
            self.file.as_file().sync_data()?;
            self.unsynced_bytes = 0;
        }
        Ok(result)
    }
}

/// A file that refuses to grow into the space that is reserved for the database.
struct ReserveKeepingFile<'a>(&'a File);

impl Write for ReserveKeepingFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        ensure_room(self.0, bytes.len() as u64)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Fails unless the disk that holds `file` can spare that many more bytes.
fn ensure_room(file: &File, bytes: u64) -> io::Result<()> {
    let disk = rustix::fs::fstatvfs(file)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let total = disk.f_blocks.saturating_mul(disk.f_frsize);
    if has_room(free, total, bytes) {
        return Ok(());
    }
    Err(io::Error::new(io::ErrorKind::StorageFull, "the bot's disk has too little free space for it"))
}

/// Whether `wanted` more bytes leave the database its reserve. A file system that gives no size, as some network ones
/// do, is taken to have room.
fn has_room(free: u64, total: u64, wanted: u64) -> bool {
    total == 0 || free >= RESERVED_BYTES.min(total / 2) + wanted
}

/// Reads the next piece of a stream, or nothing at its end.
async fn next_piece(source: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
    let mut piece = Vec::new();
    source.take(PIECE_BYTES as u64).read_to_end(&mut piece).await?;
    Ok(if piece.is_empty() { None } else { Some(piece) })
}

/// Reads the next piece of a file. This blocks.
pub fn read_piece(file: File) -> io::Result<Vec<u8>> {
    let mut piece = Vec::with_capacity(PIECE_BYTES);
    file.take(PIECE_BYTES as u64).read_to_end(&mut piece)?;
    Ok(piece)
}

/// Removes a file if it is there, and logs a failure.
fn remove(path: &Path) {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => warn!("can't remove {}: {error}", path.display()),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_leaves_the_database_32_mib_or_half_of_a_tiny_disk() {
        const MIB: u64 = 1 << 20;
        assert!(has_room(33 * MIB, 1000 * MIB, 1 << 20));
        assert!(!has_room(33 * MIB - 1, 1000 * MIB, 1 << 20));
        assert!(has_room(3 * MIB, 4 * MIB, 1 << 20));
        assert!(!has_room(2 * MIB, 4 * MIB, 1));
    }
}
