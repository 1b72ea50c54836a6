use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Once, mpsc};
use std::time::Duration;

use super::Sabotage;
use super::rules::{Checker, EVENT_KINDS, Rule};
use super::world::{self, Tracer};

const SEEDS: Range<u64> = 0..60;
/// How many failing seeds each worker reports before it gives up.
const MAX_FAILURES: usize = 10;
const REPORT_EVERY: Duration = Duration::from_secs(30);

thread_local! {
    static PANICS: Cell<usize> = const { Cell::new(0) };
}

/// Runs one seed. The bot survives a panic in a thread's task, so panics are counted apart.
fn run(seed: u64, sabotage: Option<Sabotage>, tracer: Option<Tracer>) -> Checker {
    static COUNT_PANICS: Once = Once::new();
    COUNT_PANICS.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            report(panic);
        }));
    });
    PANICS.set(0);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| world::run(seed, sabotage, tracer)));
    let mut checker = outcome.unwrap_or_default();
    checker.require(Rule::StaysUp, PANICS.get() == 0, || "something panics".into());
    checker
}

/// Runs one seed, and prints all that happens in it, with the bot's log.
fn replay(seed: u64) -> Checker {
    let log = tracing_subscriber::fmt().without_time().with_ansi(false).with_test_writer().finish();
    tracing::subscriber::with_default(log, || run(seed, None, Some(Box::new(|line| println!("{line}")))))
}

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TURNWATCH_SEEDS") else { return SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("TURNWATCH_SEEDS is a number, or a range such as 0..1000");
    match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn every_seed_keeps_the_promises() {
    let seeds = chosen_seeds();
    let workers = std::thread::available_parallelism().map_or(1, usize::from);
    let failure = |seed| {
        let checker = if seeds.end - seeds.start == 1 { replay(seed) } else { run(seed, None, None) };
        let (rule, how) = checker.broken.first()?;
        Some(format!("`scripts/simulate {seed}` breaks {rule:?}: {how:.600}"))
    };
    // The seed that each worker is at, so that one which spins for ever can be named.
    let current = Vec::from_iter((0..workers).map(|_| AtomicU64::new(0)));
    let (sender, receiver) = mpsc::channel();
    let mut failures = Vec::new();
    std::thread::scope(|scope| {
        for (worker, current) in current.iter().enumerate() {
            let own_seeds = seeds.clone().skip(worker).step_by(workers);
            let own_seeds = own_seeds.inspect(|seed| current.store(*seed, Ordering::Relaxed));
            let sender = sender.clone();
            scope.spawn(move || {
                own_seeds.filter_map(failure).take(MAX_FAILURES).for_each(|failure| sender.send(failure).unwrap());
            });
        }
        drop(sender);
        loop {
            match receiver.recv_timeout(REPORT_EVERY) {
                Ok(failure) => {
                    println!("{failure}");
                    failures.push(failure);
                }
                Err(mpsc::RecvTimeoutError::Timeout) => println!("at the seeds {current:?}"),
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
    });
    assert!(failures.is_empty(), "{} seeds break a rule", failures.len());
}

#[test]
fn each_rule_catches_the_mistake_that_breaks_it() {
    for (sabotage, rule) in [
        (Sabotage::LoseEvents, Rule::OneOutcome),
        (Sabotage::HideLaterFailures, Rule::OneOutcome),
        (Sabotage::HideMetadata, Rule::SaidOnce),
        (Sabotage::DenyPrompts, Rule::RunsOnce),
        (Sabotage::ResumeUnasked, Rule::RunsOnce),
        (Sabotage::PretendToSave, Rule::SavedFirst),
        (Sabotage::PostdateStops, Rule::SparesNewerWork),
        (Sabotage::PromptAfterStop, Rule::StaysStopped),
        (Sabotage::IdleWhenQuiet, Rule::NeverCutShort),
        (Sabotage::KeepPlaceholders, Rule::TellsTheTruth),
        (Sabotage::KeepPlaceholders, Rule::NothingLeftStanding),
        (Sabotage::LoseFiles, Rule::NothingLost),
        (Sabotage::AdmitStranger, Rule::ClosedToStrangers),
        (Sabotage::RaiseAgentLimit, Rule::WithinLimits),
        (Sabotage::RaiseBudget, Rule::WithinBudget),
        (Sabotage::ForgetOccurrences, Rule::OccursOnce),
        (Sabotage::LoseEvents, Rule::FiresOnce),
        (Sabotage::RepeatReports, Rule::AppliedOnce),
        (Sabotage::StretchLease, Rule::WithinLease),
        (Sabotage::RevokeToken, Rule::StaysUp),
    ] {
        let caught = |seed| run(seed, Some(sabotage), None).broken.iter().any(|(broken, _)| *broken == rule);
        let first = (0..300).position(caught);
        println!("{sabotage:?} breaks {rule:?} in seed {first:?}");
        assert!(first.is_some(), "{rule:?} does not notice {sabotage:?}");
    }
}

#[test]
fn the_agents_send_every_kind_of_event() {
    let mut missing = BTreeSet::from_iter(EVENT_KINDS.iter().copied());
    for seed in 0..1000 {
        missing = &missing - &run(seed, None, None).event_kinds;
        if missing.is_empty() {
            return;
        }
    }
    panic!("no agent sends {missing:?}");
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| {
        let (sender, lines) = mpsc::channel();
        run(seed, None, Some(Box::new(move |line| sender.send(line).unwrap())));
        Vec::from_iter(lines.try_iter())
    };
    let seeds = chosen_seeds();
    for seed in seeds.clone().take((seeds.end - seeds.start).div_ceil(5) as usize) {
        let (first, second) = (trace(seed), trace(seed));
        assert!(first.iter().any(|line| line.contains("commits")));
        let difference = first.iter().zip(&second).find(|(first, second)| first != second);
        assert_eq!((difference, first.len()), (None, second.len()), "in seed {seed}");
    }
}
