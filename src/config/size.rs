//! A number of bytes, for people.

use std::fmt;

/// A number of bytes that is shown exactly, in the largest unit that allows it: "50 MiB", "1500 bytes".
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
        for (bytes, unit) in units {
            if self.0 > 0 && self.0.is_multiple_of(bytes) {
                return write!(f, "{} {unit}", self.0 / bytes);
            }
        }
        write!(f, "{} bytes", self.0)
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
