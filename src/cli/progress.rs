//! Says what is being waited for.
//!
//! indicatif would link the C maths library for its estimates, at half a mebibyte of the running bot's memory.

use std::pin::pin;
use std::time::Duration;

use dialoguer::console::{Term, truncate_str};
use tokio::time::timeout;

const FRAMES: [char; 8] = ['⠋', '⠙', '⠹', '⠸', '⠴', '⠦', '⠧', '⠇'];

/// One line on standard error, if that is a terminal. It is gone once this is dropped.
pub struct Spinner {
    terminal: Option<Term>,
    ticks: usize,
}

impl Spinner {
    pub fn new() -> Self {
        let can_redraw = |terminal: &Term| terminal.is_term() && std::env::var("TERM").is_ok_and(|it| it != "dumb");
        Self { terminal: Some(Term::stderr()).filter(can_redraw), ticks: 0 }
    }

    pub fn tick(&mut self, what: &str) {
        self.draw(&format!("{} {what}", FRAMES[self.ticks % FRAMES.len()]));
        self.ticks += 1;
    }

    fn draw(&self, line: &str) {
        let Some(terminal) = &self.terminal else { return };
        let line = truncate_str(line, usize::from(terminal.size().1).saturating_sub(1), "…");
        // There is nowhere to report that standard error fails.
        _ = terminal.clear_line().and_then(|()| terminal.write_str(&line));
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        if self.ticks > 0 {
            self.draw("");
        }
    }
}

/// Shows `what` on standard error while `work` goes on: as a spinner, or off a terminal as one line if it is slow.
pub async fn showing<T>(what: &str, work: impl Future<Output = T>) -> T {
    let (mut spinner, what, mut work) = (Spinner::new(), format!("{what}…"), pin!(work));
    let on_terminal = spinner.terminal.is_some();
    let mut patience = if on_terminal { Duration::from_millis(100) } else { Duration::from_secs(2) };
    loop {
        match timeout(patience, &mut work).await {
            Ok(done) => return done,
            Err(_) if on_terminal => spinner.tick(&what),
            Err(_) => {
                eprintln!("{what}");
                patience = Duration::from_secs(20);
            }
        }
    }
}
