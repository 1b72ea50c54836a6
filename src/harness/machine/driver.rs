//! Feeds a [`Machine`] from an agent's program and its thread, and carries out the effects.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::{BoxFuture, try_join_all};
use futures_util::stream::{FuturesOrdered, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep};

use super::consent::FILE_LIMIT;
use super::{Effect, FileContent, Input, Machine, Out, images, pictures};
use crate::clock::{awake_now, awake_until};
use crate::conversation::StopId;
use crate::conversation::agent::{AgentExit, Event, Instruction};
use crate::harness::lines::{Attachment, Line, Lines};
use crate::harness::{Link, probe};
use crate::process::{Leftovers, Program, Site};

/// Stderr has a pipe of its own, so it can trail the frame that it explains.
const STDERR_LAG: Duration = Duration::from_millis(150);
/// A process is this much older by the time that it is looked for.
const AGE_SLACK: Duration = Duration::from_millis(100);
/// How many images of earlier prompts are remembered. Those of a prompt that is dropped are never sent.
const MAX_UNSENT_IMAGES: usize = 100;

/// Runs `program` until it exits or the instructions end. `title` is what the thread calls it.
pub async fn drive(title: &str, program: Program, site: Site, link: Link, mut machine: impl Machine) -> AgentExit {
    let lines = match Lines::spawn(title, &site, program) {
        Ok(lines) => lines,
        Err(cause) => return AgentExit::Failed(cause),
    };
    let mut driver = Driver {
        title,
        site,
        link,
        lines,
        chores: FuturesUnordered::new(),
        old_stderr: String::new(),
        pictures: FuturesOrdered::new(),
        pictures_so_far: 0,
        attachments: Vec::new(),
    };
    let exit = driver.run(&mut machine).await;
    driver.lines.close().await;
    exit
}

struct Driver<'a> {
    title: &'a str,
    site: Site,
    link: Link,
    lines: Lines,
    /// Effects under way, each of which ends in an input.
    chores: FuturesUnordered<BoxFuture<'static, Input>>,
    /// The end of stderr when the run started.
    old_stderr: String,
    /// Pictures that are being saved. No frame is read meanwhile, so that they come before the run's end.
    pictures: FuturesOrdered<BoxFuture<'static, Event>>,
    pictures_so_far: usize,
    /// The images of prompts that the machine has not sent yet.
    attachments: Vec<Attachment>,
}

impl Driver<'_> {
    async fn run<M: Machine>(&mut self, machine: &mut M) -> AgentExit {
        let mut out = Out::new(awake_now());
        let mut input = Input::Start;
        loop {
            out.now = awake_now();
            machine.handle(input, &mut out);
            for effect in std::mem::take(&mut out.effects) {
                if let Err(exit) = self.carry_out(effect).await {
                    return exit;
                }
            }
            input = match self.next::<M>(machine.deadline()).await {
                Ok(input) => input,
                Err(exit) => return exit,
            };
        }
    }

    async fn next<M: Machine>(&mut self, deadline: Option<Instant>) -> Result<Input, AgentExit> {
        loop {
            let is_saving = !self.pictures.is_empty();
            let aside = tokio::select! {
                // The agent comes last, so that one that floods cannot hold back a Stop.
                biased;
                instruction = self.link.instructions.recv() => match instruction.ok_or(AgentExit::Ended)? {
                    Instruction::Prompt(prompt) if M::OPENS_IMAGES => return Ok(Input::Prompt(images::unread(prompt))),
                    Instruction::Prompt(prompt) => {
                        // Boxed, since few prompts have images and every live thread holds this future.
                        let (message, attachments) = Box::pin(images::attach(prompt, &self.site, &self.link)).await;
                        self.attachments.drain(..self.attachments.len().saturating_sub(MAX_UNSENT_IMAGES));
                        self.attachments.extend(attachments);
                        return Ok(Input::Prompt(message));
                    }
                    Instruction::Reply(id, reply) => return Ok(Input::Reply(id, reply)),
                    Instruction::Stop(order) => return Ok(Input::Stop(order)),
                    Instruction::Goal(command) => return Ok(Input::Goal(command)),
                    Instruction::ShowScreen => Event::Screen(format!("{} has no screen.", self.title)),
                },
                Some(input) = self.chores.next() => return Ok(input),
                () = awake_until(deadline.unwrap_or_else(awake_now)), if deadline.is_some() => return Ok(Input::Tick),
                Some(saved) = self.pictures.next() => saved,
                line = next_line(&mut self.lines, is_saving) => match line.map_err(AgentExit::Failed)? {
                    Line::Frame(frame) => return Ok(Input::Frame(frame)),
                    Line::Noise(warning) => Event::Warning(warning),
                },
            };
            self.link.emit(aside).await;
        }
    }

    async fn carry_out(&mut self, effect: Effect) -> Result<(), AgentExit> {
        match effect {
            Effect::Send(frame) => self.lines.send_with(&frame, &mut self.attachments),
            Effect::Emit(event) => {
                if matches!(event, Event::RunStarted(_)) {
                    self.old_stderr = self.lines.handle().stderr();
                }
                self.link.emit(event).await;
            }
            Effect::EndStrays(stop, passes) => self.end_strays(stop, passes),
            Effect::Check(ticket, script, arguments) => {
                let passed = check(self.site.clone(), script, arguments);
                self.chores.push(passed.map(|passed| Input::Checked(ticket, passed)).boxed());
            }
            Effect::ReadFile(id, path) => {
                self.chores.push(read(self.site.clone(), path).map(|content| Input::FileRead(id, content)).boxed());
            }
            Effect::ReadStderr => {
                sleep(STDERR_LAG).await;
                let news = added(&self.old_stderr, &self.lines.handle().stderr()).trim().to_owned();
                self.chores.push(std::future::ready(Input::Stderr(news)).boxed());
            }
            Effect::SavePicture(picture) => {
                self.pictures.push_back(pictures::save(self.site.clone(), picture, self.pictures_so_far).boxed());
                self.pictures_so_far += 1;
            }
            Effect::Exit(exit) => return Err(exit),
        }
        Ok(())
    }

    fn end_strays(&mut self, stop: StopId, passes: Vec<(Leftovers, Duration)>) {
        let passes = passes.into_iter().map(|(which, age)| self.lines.handle().end_leftovers(which, age + AGE_SLACK));
        self.chores.push(Box::pin(try_join_all(passes).map(move |ended| {
            let ended = ended.inspect_err(|error| tracing::warn!(%error, "stray processes may be left"));
            // The passes overlap, so their counts do not add up.
            Input::StraysEnded(stop, ended.ok().map(|counts| counts.into_iter().max().unwrap_or(0)))
        })));
    }
}

/// While a picture is being saved, this only writes, so that a Stop still reaches the agent.
async fn next_line(lines: &mut Lines, is_saving: bool) -> Result<Line, String> {
    if is_saving { lines.write_only().await } else { lines.next().await }
}

async fn read(site: Site, path: PathBuf) -> FileContent {
    match site.read(&site.folder().join(path), FILE_LIMIT).await {
        Ok(Some(bytes)) => String::from_utf8(bytes).map_or(FileContent::Unreadable, FileContent::Text),
        Ok(None) => FileContent::Absent,
        Err(error) => {
            tracing::debug!(%error, "an edit is shown without a diff");
            FileContent::Unreadable
        }
    }
}

async fn check(site: Site, script: &str, arguments: Vec<String>) -> Option<bool> {
    let command: Vec<_> = ["sh", "-c", script, "sh"].map(str::to_owned).into_iter().chain(arguments).collect();
    let output = probe::run(&site, &command, &[]).await;
    let code = output.inspect_err(|error| tracing::warn!(%error, "a check could not be run")).ok()?.ending.code?;
    Some(code == 0)
}

/// What `new` has after `old`. Both are the end of one text, so `new` may lack the start of `old`.
fn added<'a>(old: &str, new: &'a str) -> &'a str {
    let (old, new) = (old.trim(), new.trim());
    let rest = old.char_indices().find_map(|(start, _)| new.strip_prefix(&old[start..]));
    rest.filter(|rest| rest.is_empty() || rest.starts_with('\n') || new.len() - rest.len() == old.len()).unwrap_or(new)
}

#[cfg(test)]
mod tests {
    use super::added;

    #[test]
    fn stderr_from_before_the_run_is_not_quoted() {
        assert_eq!(added("", "boom"), "boom");
        assert_eq!(added("started", "started"), "");
        assert_eq!(added("started", "started\nboom"), "\nboom");
        assert_eq!(added("one\ntwo", "two\nboom"), "\nboom");
        assert_eq!(added("started", "disk full"), "disk full");
    }
}
