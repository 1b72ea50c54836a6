//! The I/O around a [`Session`].

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use super::profile::{Profile, Start};
use super::screen::{COLUMNS, ROWS};
use super::session::{Effect, Session};
use crate::clock::{awake_now, awake_until};
use crate::conversation::Time;
use crate::conversation::agent::AgentExit;
use crate::harness::lines::{Line, Lines};
use crate::harness::{Launch, Link};
use crate::process::{self, Child, Site, TerminalSize};

/// The most that may wait for the program to read it, in MiB.
const UNSENT_LIMIT_MIB: usize = 4;

struct Driver {
    profile: Arc<dyn Profile>,
    site: Site,
    link: Link,
    session: Session,
    epoch: Instant,
    unsent: VecDeque<u8>,
    journal: Option<Lines>,
    transcript: Option<Lines>,
    strays: Option<BoxFuture<'static, Result<u32, process::Error>>>,
}

/// Why one process is to end.
enum Parting {
    Restart,
    Exit(AgentExit),
    /// It has closed its terminal.
    Gone,
}

pub async fn run(profile: Arc<dyn Profile>, launch: Launch, link: Link) -> AgentExit {
    let Launch { site, session, model, own_clone, .. } = launch;
    let start = Start {
        name: uuid::Uuid::new_v4().simple().to_string(),
        folder: site.folder().to_owned(),
        state_folder: site.state_folder().to_owned(),
        own_folder: site.folder().parent() == site.state_folder().parent(),
        own_clone,
        session,
        model,
    };
    let session = Session::new(profile.clone(), start, ROWS);
    let (epoch, unsent) = (awake_now(), VecDeque::new());
    let mut driver =
        Driver { profile, site, link, session, epoch, unsent, journal: None, transcript: None, strays: None };
    loop {
        let mut child = match driver.spawn().await {
            Ok(child) => child,
            Err(exit) => return exit,
        };
        let parting = driver.attend(&mut child).await;
        let Child { input, output, mut handle } = child;
        drop((input, output));
        driver.unsent.clear();
        let journal = OptionFuture::from(driver.journal.take().map(Lines::close));
        let transcript = OptionFuture::from(driver.transcript.take().map(Lines::close));
        let (ending, _, _) = tokio::join!(handle.wait(), journal, transcript);
        match parting {
            Parting::Restart => driver.session.restarted(ending.confirmed, driver.now()),
            Parting::Exit(exit) => return exit,
            Parting::Gone => return driver.session.exit(&ending.to_string()),
        }
    }
}

impl Driver {
    fn now(&self) -> Time {
        Time::default() + awake_now().duration_since(self.epoch)
    }

    async fn spawn(&mut self) -> Result<Child, AgentExit> {
        let mut program = self.profile.program(self.session.start()).ok_or(AgentExit::SessionLost)?;
        program.terminal = Some(TerminalSize { rows: ROWS, columns: COLUMNS });
        program.environment.push(("TERM".into(), "xterm-256color".into()));
        let title = self.profile.title().to_owned();
        let not_started = |error| AgentExit::Failed(format!("{title} could not be started: {error}"));
        if let Some(file) = self.profile.scratch_file(self.session.start()) {
            self.site.write(&file, Vec::new()).await.map_err(not_started)?;
        }
        // The journal is followed first, so that it misses nothing.
        self.session.follow();
        self.act(None).await;
        self.site.spawn(program).map_err(not_started)
    }

    async fn attend(&mut self, child: &mut Child) -> Parting {
        let mut buffer = vec![0; 8192];
        loop {
            if let Some(parting) = self.act(Some(child)).await {
                return parting;
            }
            let deadline =
                self.session.deadline().map(|at| self.epoch + at.since(Time::default()) + Duration::from_millis(1));
            tokio::select! {
                instruction = self.link.instructions.recv() => match instruction {
                    Some(instruction) => self.session.instruct(instruction, self.now()),
                    None => return Parting::Exit(AgentExit::Ended),
                },
                read = child.output.read(&mut buffer) => match read {
                    Ok(count @ 1..) => {
                        self.session.output(&buffer[..count], self.now());
                        // A flood must not hold up the other threads.
                        tokio::task::yield_now().await;
                    }
                    _ => return Parting::Gone,
                },
                written = child.input.write(self.unsent.as_slices().0), if !self.unsent.is_empty() => match written {
                    Ok(count) => drop(self.unsent.drain(..count)),
                    Err(error) => {
                        // The program is on its way out, and its exit will say why.
                        tracing::debug!(%error, "a terminal's input is closed");
                        self.unsent.clear();
                    }
                },
                Some(line) = OptionFuture::from(self.journal.as_mut().map(Lines::next)) => match line {
                    Ok(Line::Frame(entry)) => self.session.journal(&entry, self.now()),
                    Ok(Line::Noise(_)) => tracing::warn!("skipped a line of a terminal program's journal that is not JSON"),
                    Err(cause) => {
                        self.journal = None;
                        self.session.journal_lost(&cause, self.now());
                    }
                },
                Some(line) = OptionFuture::from(self.transcript.as_mut().map(Lines::next)) => match line {
                    Ok(Line::Frame(row)) => self.session.journal(&row, self.now()),
                    Ok(Line::Noise(_)) => tracing::warn!("skipped a line of a terminal program's transcript that is not JSON"),
                    Err(cause) => {
                        self.transcript = None;
                        self.session.transcript_lost(&cause, self.now());
                    }
                },
                Some(ended) = OptionFuture::from(self.strays.as_mut()) => {
                    self.strays = None;
                    let ended = ended.inspect_err(|error| tracing::warn!(%error, "could not end a terminal's commands"));
                    self.session.strays_ended(ended.ok(), self.now());
                }
                Some(()) = OptionFuture::from(deadline.map(awake_until)) => self.session.tick(self.now()),
            }
        }
    }

    /// Carries out the session's effects. There is no `child` before the program has started.
    async fn act(&mut self, child: Option<&mut Child>) -> Option<Parting> {
        let mut parting = None;
        for effect in self.session.take_effects() {
            match effect {
                Effect::Emit(event) => self.link.emit(event).await,
                Effect::Type(keys) => self.unsent.extend(keys.as_bytes()),
                Effect::Follow(follower) => match Lines::spawn("The reader of its records", &self.site, follower) {
                    Ok(journal) => self.journal = Some(journal),
                    Err(cause) => self.session.journal_lost(&cause, self.now()),
                },
                Effect::FollowTranscript(follower) => {
                    match Lines::spawn("The reader of its transcript", &self.site, follower) {
                        Ok(transcript) => self.transcript = Some(transcript),
                        Err(cause) => self.session.transcript_lost(&cause, self.now()),
                    }
                }
                Effect::EndStrays(which, age) => {
                    self.strays = child.as_ref().map(|child| child.handle.end_leftovers(which, age));
                }
                Effect::Restart => parting = Some(Parting::Restart),
                Effect::Fail(cause) => parting = Some(Parting::Exit(AgentExit::Failed(cause))),
            }
        }
        if self.unsent.len() > UNSENT_LIMIT_MIB << 20 {
            let cause =
                format!("More than {UNSENT_LIMIT_MIB} MiB was waiting for {} to read it.", self.profile.title());
            return Some(Parting::Exit(AgentExit::Failed(cause)));
        }
        parting
    }
}
