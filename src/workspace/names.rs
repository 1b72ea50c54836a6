//! File names made from untrusted text.

use std::hash::{DefaultHasher, Hash, Hasher};

// The limits on the parts of a name. Together they stay under the 255 bytes that a file name may have.
const STEM_BYTES: usize = 120;
const PART_BYTES: usize = 40;

/// The name of an attachment. It keeps letters of any script and the extension, by which agents tell a file's type.
pub fn attachment(unique: &str, name: &str) -> String {
    let name = name.rsplit(['/', '\\']).next().unwrap_or(name);
    let unique = plain(unique, PART_BYTES);
    match name.rsplit_once('.') {
        Some((stem, extension)) => format!("{unique}-{}.{}", plain(stem, STEM_BYTES), plain(extension, PART_BYTES)),
        None => format!("{unique}-{}", plain(name, STEM_BYTES)),
    }
}

/// The name of a repository's mirror. Only a hash stands for most of the source, since a URL may hold a password.
pub fn mirror(source: &str) -> String {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    let last = source.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', '@']).next().unwrap_or_default();
    format!("{}-{:016x}.git", plain(last, PART_BYTES), hasher.finish())
}

/// Replaces what a shell or a file system could misread, and cuts the text to `bytes`.
fn plain(text: &str, bytes: usize) -> String {
    let mut plain = text.replace(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '.'), "_");
    plain.truncate(plain.floor_char_boundary(bytes));
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attachment_gets_one_plain_name() {
        for (name, expected) in [
            ("../../etc/passwd", "F1-passwd"),
            ("C:\\logs\\app 1.tar.gz", "F1-app_1.tar.gz"),
            ("$(reboot)\n`x`.sh", "F1-__reboot___x_.sh"),
            ("障害.png", "F1-障害.png"),
            ("..", "F1-.."),
            ("", "F1-"),
        ] {
            assert_eq!(attachment("F1", name), expected);
        }
    }

    #[test]
    fn a_long_name_keeps_its_extension() {
        let name = attachment(&"u".repeat(300), &format!("{}.png", "障".repeat(300)));
        assert!(name.len() < 255 && name.ends_with("障.png"), "{name}");
    }

    #[test]
    fn mirrors_of_different_sources_differ_and_show_no_password() {
        let one = mirror("https://u:secret@host/a/app.git");
        let other = mirror("https://u:secret@host/b/app.git");
        assert!(one != other && one.starts_with("app-") && !one.contains("secret"), "{one}");
    }
}
