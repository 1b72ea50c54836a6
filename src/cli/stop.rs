//! `turnwatch stop`: has the running bot make an ordinary Stop.

use anyhow::{Context, bail};

use super::print;
use super::selection::parse_thread;
use crate::config::ConfigSource;
use crate::conversation::ThreadId;
use crate::runtime::control::{self, OperatorReply, OperatorRequest};
use crate::slack::count;
use crate::store::Lock;

/// The arguments of `turnwatch stop`.
#[derive(clap::Args)]
pub struct StopArgs {
    /// A link to any message of the thread, or its id as `status` prints it
    #[arg(value_parser = parse_thread, required_unless_present = "all")]
    thread: Option<ThreadId>,
    /// Stop every thread that has work
    #[arg(long, conflicts_with = "thread")]
    all: bool,
    #[command(flatten)]
    source: ConfigSource,
}

pub fn run(args: &StopArgs) -> anyhow::Result<()> {
    let dir = super::storage_dir(&args.source)?;
    if Lock::holder(&dir)?.is_none() {
        bail!("the bot is not running, so nothing was stopped. It was looked for in {}", dir.display());
    }
    let request = args.thread.clone().map_or(OperatorRequest::StopAll, OperatorRequest::Stop);
    let reply = super::async_runtime()?.block_on(control::ask(&dir, &request));
    match reply.context("the bot did not answer. Run this as the bot's user, where the bot runs")? {
        OperatorReply::Starting => bail!("the bot has not reached Slack yet, so nothing was stopped. Try again"),
        OperatorReply::UnknownThread => bail!("the bot knows no such thread"),
        OperatorReply::Stops { stopped: 0, unsaved: 0 } => print("Nothing was running.\n"),
        OperatorReply::Stops { stopped, unsaved: 0 } => {
            print(format!("Stopping {}. The receipt is in Slack.\n", count(stopped as u64, "thread")))
        }
        OperatorReply::Stops { stopped, unsaved } => {
            bail!(
                "the Stop could not be saved for {}, and was for {stopped}. Try again",
                count(unsaved as u64, "thread")
            )
        }
    }
}
