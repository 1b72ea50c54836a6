//! `turnwatch backup`: copies the database, whether or not the bot is running.

use std::path::PathBuf;

use super::print;
use crate::config::ConfigSource;
use crate::store::Database;

/// The arguments of `turnwatch backup`.
#[derive(clap::Args)]
pub struct BackupArgs {
    /// A new file. To restore it, put it in `storage.dir` as turnwatch.db
    file: PathBuf,
    #[command(flatten)]
    source: ConfigSource,
}

pub fn run(args: &BackupArgs) -> anyhow::Result<()> {
    Database::read_only(&args.source.load()?.storage.dir)?.back_up(&args.file)?;
    print(format!("Wrote {}.\n", args.file.display()))
}
