//! A parcel: the commits and large files that travel between the bot and a host, as one tar file.
//!
//! The bot unpacks what a host has made, so only plain files with the expected names come out of one.
//! Each parcel has a *label*, which is JSON that says what the receiver is to do with it.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Seek};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::lfs;
use crate::offload::Offload;

/// The most that a host may send for one push.
pub const MAX_PUSH_BYTES: u64 = 2 << 30;

const LABEL: &str = "label.json";
const PACK: &str = "commits.pack";
const LARGE_FILES: &str = "lfs";

/// The folder in which a parcel is made or unpacked. It is only used under its repository's lock.
pub struct Parcel {
    folder: PathBuf,
}

impl Parcel {
    /// Makes the folder anew, without whatever an interrupted use has left.
    pub async fn new(folder: PathBuf) -> io::Result<Self> {
        let parcel = Self { folder };
        parcel.remove().await;
        fs::create_dir_all(parcel.folder.join(LARGE_FILES))?;
        Ok(parcel)
    }

    /// The file for its git objects.
    pub fn pack_file(&self) -> PathBuf {
        self.folder.join(PACK)
    }

    /// A place for a file that does not go into the parcel.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Puts the label, the pack and those of the large files that `store` has into a temporary tar file.
    pub async fn into_archive(
        self,
        label: &impl Serialize,
        store: PathBuf,
        large_files: Vec<String>,
    ) -> io::Result<File> {
        let label = serde_json::to_vec(label)?;
        let folder = self.folder.clone();
        let write = move || {
            fs::write(folder.join(LABEL), label)?;
            let mut archive = tar::Builder::new(BufWriter::new(tempfile::tempfile_in(&folder)?));
            archive.sparse(false);
            for name in [LABEL, PACK] {
                archive.append_path_with_name(folder.join(name), name)?;
            }
            for id in large_files {
                let path = lfs::object_path(&store, &id);
                if path.is_file() {
                    archive.append_path_with_name(path, Path::new(LARGE_FILES).join(id))?;
                }
            }
            let mut file = archive.into_inner()?.into_inner()?;
            file.rewind()?;
            Ok(file)
        };
        let written = Offload::Threads.io(write).await;
        self.remove().await;
        written
    }

    /// Extracts a tar file, and moves its large files to `store`. Gives its label, and the ids of those files.
    pub async fn extract<Label: DeserializeOwned + Send + 'static>(
        &self,
        file: File,
        store: PathBuf,
    ) -> io::Result<(Label, Vec<String>)> {
        let folder = self.folder.clone();
        let extract = move || {
            let mut large_files = Vec::new();
            let mut archive = tar::Archive::new(BufReader::new(file));
            for entry in archive.entries()? {
                let mut entry = entry?;
                let name = entry.path()?.to_string_lossy().into_owned();
                let id = name.strip_prefix(LARGE_FILES).and_then(|name| name.strip_prefix('/'));
                let is_expected = id.map_or([LABEL, PACK].contains(&name.as_str()), lfs::is_id);
                if !is_expected || !entry.header().entry_type().is_file() {
                    return Err(io::Error::other("a parcel holds something that does not belong in one"));
                }
                io::copy(&mut entry, &mut File::create(folder.join(&name))?)?;
                if let Some(id) = id {
                    lfs::verify_and_store(&folder.join(&name), &store, id)?;
                    large_files.push(id.to_owned());
                }
            }
            // The sender waits until all that it has written is read.
            io::copy(&mut archive.into_inner(), &mut io::sink())?;
            Ok((serde_json::from_reader(BufReader::new(File::open(folder.join(LABEL))?))?, large_files))
        };
        Offload::Threads.io(extract).await
    }

    /// Deletes the folder. If that fails, the next use deletes it.
    pub async fn remove(&self) {
        let folder = self.folder.clone();
        _ = Offload::Threads.io(move || fs::remove_dir_all(folder)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The SHA-256 of "weights".
    const WEIGHTS: &str = "9a129038d9a00aed0cf6a7ea059ca50a813449061ab87848cf1a13eafdf33b2c";

    async fn extract(name: &str, kind: tar::EntryType, content: &str) -> io::Result<Vec<String>> {
        let mut archive = tar::Builder::new(tempfile::tempfile()?);
        for (name, kind, content) in [(LABEL, tar::EntryType::Regular, "null"), (name, kind, content)] {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_size(content.len() as u64);
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_cksum();
            archive.append(&header, content.as_bytes())?;
        }
        let mut file = archive.into_inner()?;
        file.rewind()?;
        let folder = tempfile::tempdir()?;
        let parcel = Parcel::new(folder.path().join("parcel")).await?;
        Ok(parcel.extract::<()>(file, folder.path().join("store")).await?.1)
    }

    #[tokio::test]
    async fn only_expected_plain_files_with_their_true_content_come_out() {
        let name = format!("lfs/{WEIGHTS}");
        assert_eq!(extract(&name, tar::EntryType::Regular, "weights").await.unwrap(), [WEIGHTS]);
        extract(&name, tar::EntryType::Regular, "other weights").await.unwrap_err();
        extract(PACK, tar::EntryType::Symlink, "").await.unwrap_err();
        for name in ["../turnwatch.db", "lfs/../../config", "/etc/passwd"] {
            extract(name, tar::EntryType::Regular, "").await.unwrap_err();
        }
    }
}
