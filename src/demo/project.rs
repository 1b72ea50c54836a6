//! The small project that the demo's threads work on, and the alert about it.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

/// The file with the fault, the line that is at fault, and that line mended.
pub const SETTINGS_FILE: &str = "checkout.toml";
pub const FAULTY_LINE: &str = "timeout_seconds = 1\n";
pub const MENDED_LINE: &str = "timeout_seconds = 30\n";

pub const ALERT: &str = "🔥 *Checkout times out*\n12% of payments have failed in the last 5 minutes.";
/// The prompt of the trigger for that alert.
pub const TRIAGE_PROMPT: &str = "Triage this alert: find its cause in the repository, and mend it.";

const README: &str =
    "# Shop\n\nThe payment provider takes up to 10 seconds to answer. checkout.toml has our settings.\n";

/// Makes the project's git repository, in a folder that does not exist yet.
pub fn create(folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    fs::write(folder.join("README.md"), README)?;
    fs::write(folder.join(SETTINGS_FILE), format!("[payments]\nretries = 2\n{FAULTY_LINE}"))?;
    let commit = ["-c", "user.name=Demo", "-c", "user.email=demo@example.com", "commit", "-m", "Open the shop"];
    for arguments in [&["init", "--initial-branch=main"][..], &["add", "."], &commit] {
        // The visitor's own hooks and signing keys stay out of this.
        let mut git = Command::new("git");
        git.args(arguments).current_dir(folder).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let output = git.output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
    }
    Ok(())
}
