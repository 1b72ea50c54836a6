//! Measures the real binary from outside, against the Slack stand-in. docs/performance.md describes each figure.

mod acknowledgement;
mod actions;
mod baseline;
mod commits;
mod crowd;
mod idle;
mod kernel;
mod large_repository;
mod memory;
mod neighbour;
mod pod;
mod quick;
mod real_agents;
mod reattach;
mod report;
mod stop;
mod stored;

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/suite/conversations/tools.rs"]
mod tools;

use clap::{Parser, ValueEnum};

#[derive(Parser)]
struct BenchArgs {
    /// What to measure. Without any, everything.
    subjects: Vec<Subject>,
    /// Shrinks every size to this percentage, to try the benchmark out.
    #[arg(long, env = "TURNWATCH_BENCH_SCALE", default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    scale: u8,
    /// `cargo bench` passes it, and `cargo test --all-targets` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Subject {
    Memory,
    Quick,
    Acknowledgement,
    Stop,
    CodexStop,
    Failure,
    Commits,
    Stored,
    Idle,
    Crowd,
    Neighbour,
    Reattach,
    Baseline,
    Pod,
    LargeRepository,
}

#[derive(Clone, Copy)]
struct Scale(u8);

impl Scale {
    fn of(self, full: usize) -> usize {
        (full * usize::from(self.0)).div_ceil(100)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let BenchArgs { subjects, scale, bench } = BenchArgs::parse();
    if !bench {
        return;
    }
    println!("{} cores, scratch folders in {}", kernel::cores(), std::env::temp_dir().display());
    if scale < 100 || (cfg!(debug_assertions) && std::env::var_os("TURNWATCH_BINARY").is_none()) {
        println!("This is a trial: the goals are for a release build at full size.");
    }
    let scale = Scale(scale);
    for subject in Subject::value_variants().iter().filter(|it| subjects.is_empty() || subjects.contains(it)) {
        match subject {
            Subject::Memory => memory::measure(scale).await,
            Subject::Quick => quick::measure(scale).await,
            Subject::Acknowledgement => acknowledgement::measure(scale).await,
            Subject::Stop => stop::measure(scale).await,
            Subject::CodexStop => real_agents::measure_stop(scale).await,
            Subject::Failure => real_agents::measure_failure(scale).await,
            Subject::Commits => commits::measure(scale).await,
            Subject::Stored => stored::measure(scale).await,
            Subject::Idle => idle::measure().await,
            Subject::Crowd => crowd::measure(scale).await,
            Subject::Neighbour => neighbour::measure(scale).await,
            Subject::Reattach => reattach::measure(scale).await,
            Subject::Pod => pod::measure(scale).await,
            Subject::LargeRepository => large_repository::measure(scale).await,
            Subject::Baseline => baseline::measure(scale).await,
        }
    }
}
