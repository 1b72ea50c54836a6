//! A number of bytes, for people.

use std::fmt;

/// Shown exactly, in the largest unit that allows it, as a config would have it: "50 MiB", "1500 bytes".
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        let whole = units.into_iter().find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift);
        let (shift, unit) = whole.unwrap_or((0, "bytes"));
        write!(f, "{} {unit}", self.0 >> shift)
    }
}

#[cfg(test)]
mod tests {
    use super::Size;

    #[test]
    fn nothing_is_rounded() {
        let shown = [0, 1500, 1 << 10, 3 << 19, 50 << 20, 1 << 40].map(|bytes| Size(bytes).to_string());
        assert_eq!(shown, ["0 bytes", "1500 bytes", "1 KiB", "1536 KiB", "50 MiB", "1024 GiB"]);
    }
}
