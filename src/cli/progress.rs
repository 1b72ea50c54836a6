//! Says what is being waited for.

use std::pin::pin;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::timeout;

const FRAME_TIME: Duration = Duration::from_millis(100);
/// Off a terminal, how long work may take before a line says so, and how often that line is repeated.
const FIRST_LINE_AFTER: Duration = Duration::from_secs(2);
const NEXT_LINE_AFTER: Duration = Duration::from_secs(20);

/// One line on standard error, if that is a terminal. Each message turns the spinner, and dropping it clears the line.
pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("the template is valid");
        Self(ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear))
    }

    pub fn show(&self, message: &str) {
        self.0.set_message(message.to_owned());
        self.0.tick();
    }
}

/// Shows `what` on standard error while `work` goes on: as a spinner, or off a terminal as a line if the work is slow.
pub async fn showing<T>(what: &str, work: impl Future<Output = T>) -> T {
    let message = format!("{what}…");
    let spinner = Spinner::new();
    let on_terminal = !spinner.0.is_hidden();
    let mut work = pin!(work);
    let mut wait = if on_terminal { FRAME_TIME } else { FIRST_LINE_AFTER };
    loop {
        match timeout(wait, &mut work).await {
            Ok(done) => return done,
            Err(_) if on_terminal => spinner.show(&message),
            Err(_) => {
                eprintln!("{message}");
                wait = NEXT_LINE_AFTER;
            }
        }
    }
}
