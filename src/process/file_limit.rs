//! The limit on open files: as high as allowed for the bot, and moderate for the programs that it starts.

use std::io;
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// How many open files the bot needs for its database, its connections to Slack and its short commands.
const FOR_THE_BOT: u64 = 128;
/// How many each agent needs: up to four for the link to its host, and as many again for a request about its folder.
const FOR_EACH_AGENT: u64 = 8;
/// The soft limit for programs. Some close or scan every descriptor up to their limit, and are slow with a high one.
const FOR_PROGRAMS: u64 = 16_384;
/// The most that macOS takes, although it reports no hard limit.
const WITHOUT_HARD_LIMIT: u64 = 10_240;

/// The soft limit that the bot was started with, once it has raised it.
static ORIGINAL: OnceLock<u64> = OnceLock::new();

/// Raises this process's soft limit to its hard limit.
pub fn raise_file_limit() -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(WITHOUT_HARD_LIMIT);
    if let Some(current) = limit.current
        && current < wanted
    {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit })?;
        ORIGINAL.get_or_init(|| current);
    }
    Ok(())
}

/// Gives the soft limit, or says that it is too low for this many agents.
pub fn check_file_limit(agents: usize) -> Result<u64, String> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let needed = FOR_EACH_AGENT.saturating_mul(agents as u64).saturating_add(FOR_THE_BOT);
    if limit < needed {
        return Err(format!("the limit on open files is {limit}, and limits.agents = {agents} needs up to {needed}"));
    }
    Ok(limit)
}

/// The soft limit for a program, if it is not simply the bot's. An operator's own higher setting holds.
pub(super) fn for_programs() -> Option<u64> {
    ORIGINAL.get().map(|original| FOR_PROGRAMS.max(*original))
}

/// Lowers this process's soft limit, if it is higher, for its children to inherit.
pub(super) fn lower_to(most: u64) -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_none_or(|current| current > most) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(most), ..limit })?;
    }
    Ok(())
}
