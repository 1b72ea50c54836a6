//! Says what is being waited for.

use std::io::IsTerminal;
use std::pin::pin;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};
use tokio::time::timeout;

/// Shows `what` on standard error while `work` goes on: as a spinner, or off a terminal as one line if it is slow.
pub async fn showing<T>(what: &str, work: impl Future<Output = T>) -> T {
    let spinner = ProgressBar::new_spinner().with_message(format!("{what}…")).with_finish(ProgressFinish::AndClear);
    let on_terminal = std::io::stderr().is_terminal() && !spinner.is_hidden();
    let mut work = pin!(work);
    let mut patience = if on_terminal { Duration::from_millis(100) } else { Duration::from_secs(2) };
    loop {
        match timeout(patience, &mut work).await {
            Ok(done) => return done,
            Err(_) if on_terminal => spinner.tick(),
            Err(_) => {
                eprintln!("{what}…");
                patience = Duration::from_secs(20);
            }
        }
    }
}
