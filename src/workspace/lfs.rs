//! The large files that Git LFS keeps beside a repository.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Error;
use super::git::Git;
use super::parcel::Parcel;
use super::tools::{self, path_argument};

/// The folder of large files, inside a repository's own.
pub const STORE: &str = "lfs/objects";

/// Whether any file of that commit is kept in LFS.
pub async fn is_used(git: &Git<'_>, commit: &str) -> Result<bool, Error> {
    let search =
        ["grep", "--quiet", "--fixed-strings", "filter=lfs", commit, "--", ".gitattributes", "*/.gitattributes"];
    Ok(git.try_run(&search).await?.is_some())
}

/// Fails, and names the file, if the working folder has a pointer in a large file's place.
pub async fn check_no_pointer_is_left(git: &Git<'_>) -> Result<(), Error> {
    let files = git.run(&["lfs", "ls-files"]).await?;
    match files.lines().find_map(|line| line.split_once(' ')?.1.strip_prefix("- ")) {
        Some(path) => Err(Error::Refused(format!("git-lfs has not checked out {path}"))),
        None => Ok(()),
    }
}

/// The ids of the large files that these revisions point to.
///
/// If none of the revisions is an exclusion, only their own trees are searched, and not their history.
pub async fn ids_in(git: &Git<'_>, revisions: &[String], parcel: &Parcel) -> Result<Vec<String>, Error> {
    // A pointer is a small blob.
    let names = parcel.scratch("small-objects");
    let contents = parcel.scratch("small-contents");
    let mut list = vec!["rev-list", "--objects", "--no-object-names", "--filter=blob:limit=1024", "--stdin"];
    if !revisions.iter().any(|revision| revision.starts_with('^')) {
        list.push("--no-walk");
    }
    git.writing(&names).run_with_input(&list, revisions).await?;
    git.reading(&names).writing(&contents).run(&["cat-file", "--batch"]).await?;
    let search = r#"LC_ALL=C grep -aE '^oid sha256:[0-9a-f]{64}$' "$0" | cut -d: -f2 | sort -u"#;
    let ids = tools::run(git.site(), &["sh", "-c", search, &path_argument(&contents)]).await?;
    Ok(ids.lines().map(str::to_owned).collect())
}

/// Whether the text is a large file's id: a SHA-256 in lower-case hex.
pub fn is_id(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Where a store keeps the large file with this id.
pub fn object_path(store: &Path, id: &str) -> PathBuf {
    store.join(&id[..2]).join(&id[2..4]).join(id)
}

/// Moves a file into a store, if its SHA-256 is `id`. This blocks.
pub fn verify_and_store(file: &Path, store: &Path, id: &str) -> io::Result<()> {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    let mut content = File::open(file)?;
    let mut piece = vec![0; 64 << 10];
    while let count @ 1.. = content.read(&mut piece)? {
        digest.update(&piece[..count]);
    }
    if String::from_iter(digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}"))) != id {
        return Err(io::Error::other(format!("the LFS file {id} is damaged")));
    }
    let path = object_path(store, id);
    fs::create_dir_all(path.parent().unwrap_or(store))?;
    fs::rename(file, path)
}

/// Moves every file of one store to another. This blocks.
pub fn move_all(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_file() {
        return fs::rename(from, to);
    }
    for entry in fs::read_dir(from).into_iter().flatten() {
        let name = entry?.file_name();
        fs::create_dir_all(to)?;
        move_all(&from.join(&name), &to.join(&name))?;
    }
    Ok(())
}
