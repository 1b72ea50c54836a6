//! `turnwatch log`: one thread's history or a list of threads, from the database.

mod json;
mod listing;
mod text;

use anyhow::bail;

use self::listing::ListArgs;
use super::output::{print, print_json};
use super::selection::parse_thread;
use crate::config::ConfigSource;
use crate::conversation::ThreadId;
use crate::redact::Redactor;
use crate::store::Database;

/// The arguments of `turnwatch log`.
#[derive(clap::Args)]
pub struct LogArgs {
    /// A link to any message of the thread, or its id as `status` prints it. Without one, threads are listed
    #[arg(value_parser = parse_thread, conflicts_with = "ListArgs")]
    thread: Option<ThreadId>,
    #[command(flatten)]
    list: ListArgs,
    #[command(flatten)]
    source: ConfigSource,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &LogArgs) -> anyhow::Result<()> {
    let config = args.source.load()?;
    let database = Database::read_only(&config.storage.dir)?;
    let Some(thread) = &args.thread else {
        return listing::run(&args.list, &database, &config.spending.zone, args.json);
    };
    let thread = database.linked_thread(thread)?;
    if database.thread(&thread)?.is_none() {
        bail!("the bot knows no thread {thread}");
    }
    let history = database.history(&thread)?;
    let redactor = Redactor::new(&config.secrets);
    if args.json {
        print_json(&json::history(&thread, &history, &redactor))
    } else {
        print(text::history(&history, &redactor))
    }
}
