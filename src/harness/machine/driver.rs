//! Feeds a [`Machine`] from an agent's program and its thread, and carries out the effects.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture, try_join_all};
use futures_util::stream::{FuturesOrdered, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep};

use super::{
    AgentConnection, FileToEdit, LeftoverSearch, Machine, MachineEffect, MachineInput, Out, Received, pictures,
};
use crate::clock::{awake_now, awake_until};
use crate::conversation::agent::{AgentExit, Event, Instruction, RemainingTasks};
use crate::harness::translate::subjects::MAX_DIFFED_BYTES;
use crate::harness::{Link, probe};
use crate::process::{Handle, Site};

/// How long to wait for stderr, which has a pipe of its own and so can trail the frame that it explains.
const STDERR_LAG: Duration = Duration::from_millis(150);
/// Succeeds if none of its arguments is a symbolic link.
const NONE_IS_A_SYMLINK: &str = r#"for path do [ ! -L "$path" ] || exit 1; done"#;

/// Runs `machine` until its agent exits or the instructions end.
pub async fn drive<C, M>(connection: C, site: Site, link: Link, mut machine: M) -> AgentExit
where
    C: AgentConnection<Incoming: 'static>,
    M: Machine<Incoming = C::Incoming, Outgoing = C::Outgoing>,
{
    let mut driver = MachineDriver {
        connection,
        site,
        link,
        ready_inputs: VecDeque::from([MachineInput::Start]),
        jobs: FuturesUnordered::new(),
        stderr_before_run: String::new(),
        pictures: FuturesOrdered::new(),
        pictures_so_far: 0,
    };
    let mut out = Out::new(awake_now());
    let exit = loop {
        if let Err(exit) = driver.handle_next_input(&mut machine, &mut out).await {
            break exit;
        }
    };
    driver.connection.close().await;
    exit
}

/// All the I/O around one machine.
struct MachineDriver<C: AgentConnection> {
    connection: C,
    site: Site,
    link: Link,
    /// Inputs that go to the machine before anything is awaited.
    ready_inputs: VecDeque<MachineInput<C::Incoming>>,
    /// Effects under way, each of which ends in an input.
    jobs: FuturesUnordered<BoxFuture<'static, MachineInput<C::Incoming>>>,
    /// The end of stderr when the newest run started.
    stderr_before_run: String,
    /// Pictures that are being saved. No frame is read meanwhile, so that they come before the run's end.
    pictures: FuturesOrdered<BoxFuture<'static, Event>>,
    pictures_so_far: usize,
}

impl<C: AgentConnection<Incoming: 'static>> MachineDriver<C> {
    async fn handle_next_input<M>(&mut self, machine: &mut M, out: &mut Out<C::Outgoing>) -> Result<(), AgentExit>
    where
        M: Machine<Incoming = C::Incoming, Outgoing = C::Outgoing>,
    {
        let input = self.next_input(out.clock.alarm()).await?;
        for effect in out.feed(machine, input, awake_now()) {
            self.carry_out(effect).await?;
        }
        Ok(())
    }

    /// Waits for the machine's next input, and meanwhile passes on the events that need no machine.
    async fn next_input(&mut self, alarm: Option<Instant>) -> Result<MachineInput<C::Incoming>, AgentExit> {
        if let Some(input) = self.ready_inputs.pop_front() {
            return Ok(input);
        }
        loop {
            let is_saving = !self.pictures.is_empty();
            let event = tokio::select! {
                // The agent comes last, so that one that floods cannot hold back a Stop.
                biased;
                instruction = self.link.instructions.recv() => {
                    return Ok(self.input_for(instruction.ok_or(AgentExit::Ended)?).await);
                }
                Some(input) = self.jobs.next() => return Ok(input),
                Some(()) = OptionFuture::from(alarm.map(awake_until)) => return Ok(MachineInput::Tick),
                Some(saved) = self.pictures.next() => saved,
                received = receive(&mut self.connection, is_saving) => match received? {
                    Received::Incoming(incoming) => return Ok(MachineInput::FromAgent(incoming)),
                    Received::Warning(warning) => Event::Warning(warning),
                },
            };
            self.link.emit(event).await;
        }
    }

    async fn input_for(&mut self, instruction: Instruction) -> MachineInput<C::Incoming> {
        match instruction {
            Instruction::Prompt(prompt) => MachineInput::Prompt(self.connection.prepare(prompt, &self.link).await),
            Instruction::Reply(id, reply) => MachineInput::Reply(id, reply),
            Instruction::Stop(order) => MachineInput::Stop(order),
            Instruction::Goal(command) => MachineInput::Goal(command),
            Instruction::ShowScreen => MachineInput::ShowScreen,
            Instruction::ListCatalog => MachineInput::ListCatalog,
            Instruction::ToolResult(id, result) => MachineInput::ToolResult(id, result),
        }
    }

    async fn carry_out(&mut self, effect: MachineEffect<C::Outgoing>) -> Result<(), AgentExit> {
        match effect {
            MachineEffect::Send(outgoing) => {
                let result = self.connection.send(outgoing).await?;
                self.ready_inputs.extend(result.map(MachineInput::FromAgent));
            }
            MachineEffect::Emit(event) => {
                if matches!(event, Event::RunStarted(_)) {
                    self.stderr_before_run = self.stderr();
                }
                self.link.emit(event).await;
            }
            MachineEffect::EndLeftovers(stop, searches) => match self.connection.process() {
                Some(process) => {
                    let ended = end_leftovers(process, searches, C::PROCESS_AGE_SLACK);
                    self.jobs.push(ended.map(move |count| MachineInput::LeftoversEnded(stop, count)).boxed());
                }
                None => self.ready_inputs.push_back(MachineInput::LeftoversEnded(stop, None)),
            },
            MachineEffect::EndWriters(stop, path_parts) => {
                let ended = end_writers(self.site.clone(), path_parts);
                self.jobs.push(ended.map(move |remains| MachineInput::WritersEnded(stop, remains)).boxed());
            }
            MachineEffect::CheckSymlinks(ask, paths) => {
                let checked = has_symlink(self.site.clone(), paths);
                self.jobs.push(checked.map(|found_any| MachineInput::SymlinksChecked { ask, found_any }).boxed());
            }
            MachineEffect::ReadFile(ask, path) => {
                let read = read_file(self.site.clone(), path);
                self.jobs.push(read.map(|content| MachineInput::FileRead(ask, content)).boxed());
            }
            MachineEffect::ReadStderr => {
                sleep(STDERR_LAG).await;
                let new_stderr = added(&self.stderr_before_run, &self.stderr()).trim().to_owned();
                self.jobs.push(std::future::ready(MachineInput::Stderr(new_stderr)).boxed());
            }
            MachineEffect::SavePicture(picture) => {
                self.pictures.push_back(pictures::save(self.site.clone(), picture, self.pictures_so_far).boxed());
                self.pictures_so_far += 1;
            }
            MachineEffect::Exit(exit) => return Err(exit),
        }
        Ok(())
    }

    /// The end of what the program has written to stderr.
    fn stderr(&self) -> String {
        self.connection.process().map(Handle::stderr).unwrap_or_default()
    }
}

/// Waits for the agent. While a picture is being saved this only writes, so that a Stop still reaches the agent.
async fn receive<C: AgentConnection>(connection: &mut C, is_saving: bool) -> Result<Received<C::Incoming>, AgentExit> {
    if is_saving {
        match connection.write_only().await {}
    }
    connection.receive().await
}

/// Ends what the searches find. Gives how many process trees that was, if it is known.
fn end_leftovers(
    process: &Handle,
    searches: Vec<LeftoverSearch>,
    age_slack: Duration,
) -> impl Future<Output = Option<u32>> + use<> {
    let endings = searches.into_iter().map(|search| process.end_leftovers(search.which, search.max_age + age_slack));
    try_join_all(endings).map(|counts| match counts {
        // The searches overlap, so their counts do not add up.
        Ok(counts) => Some(counts.into_iter().max().unwrap_or(0)),
        Err(error) => {
            tracing::warn!(%error, "an agent's leftover processes may still run");
            None
        }
    })
}

/// Ends the processes that write to these files. Returns what remains of them.
async fn end_writers(site: Site, path_parts: Vec<String>) -> RemainingTasks {
    match site.end_writers(path_parts).await {
        Ok(true) => RemainingTasks::Nothing,
        Ok(false) => RemainingTasks::StillRunning,
        Err(error) => {
            tracing::warn!(%error, "a stopped command's processes may still run");
            RemainingTasks::Unknown
        }
    }
}

/// Whether any of these paths is a symbolic link, or may be one.
async fn has_symlink(site: Site, paths: Vec<String>) -> bool {
    match probe::run_script(&site, NONE_IS_A_SYMLINK, paths).await {
        Ok(output) => !output.ending.success(),
        Err(error) => {
            tracing::warn!(%error, "an edit's paths could not be checked");
            true
        }
    }
}

async fn read_file(site: Site, path: PathBuf) -> FileToEdit {
    match site.read(&site.folder().join(path), MAX_DIFFED_BYTES).await {
        Ok(Some(bytes)) => String::from_utf8(bytes).map_or(FileToEdit::Unreadable, FileToEdit::Text),
        Ok(None) => FileToEdit::Absent,
        Err(error) => {
            tracing::debug!(%error, "an edit is shown without a diff");
            FileToEdit::Unreadable
        }
    }
}

/// What `new` has after `old`. Both are the end of one text, so `new` may lack the start of `old`.
fn added<'a>(old: &str, new: &'a str) -> &'a str {
    let old = old.trim();
    let new = new.trim();
    let Some(rest) = old.char_indices().find_map(|(start, _)| new.strip_prefix(&old[start..])) else { return new };
    // An overlap of a few letters can be chance, unless it ends with its line.
    let overlap_is_all_of_old = new.len() - rest.len() == old.len();
    if overlap_is_all_of_old || rest.is_empty() || rest.starts_with('\n') { rest } else { new }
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
