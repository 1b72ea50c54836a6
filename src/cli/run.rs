//! `turnwatch run`: the bot itself.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{Config, ConfigSource};
use crate::redact::Redactor;

pub fn run(source: ConfigSource) -> anyhow::Result<()> {
    let inputs = source.read()?;
    let config = inputs.config()?;
    let tokens = inputs.tokens()?;
    start_logging(&config);
    let runtime = super::async_runtime()?;
    let outcome = runtime.block_on(crate::runtime::run(config, tokens, Some(source)));
    // A file that is still being redacted must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Sends the log to standard error, redacted.
pub fn start_logging(config: &Config) {
    // The libraries' own debug output would show frames and headers.
    let filter = Targets::new().with_target("turnwatch", config.log.level).with_default(Level::WARN);
    // This one warns at each attempt of a watch that keeps failing, of which the bot itself warns once.
    let filter = filter.with_target("kube_runtime", Level::ERROR);
    let writer = Redactor::new(&config.secrets).writer(std::io::stderr);
    let format = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let format = if config.log.json {
        format.json().flatten_event(true).with_span_list(false).boxed()
    } else {
        format.with_ansi(std::io::stderr().is_terminal()).boxed()
    };
    tracing_subscriber::registry().with(format).with(filter).init();
}
