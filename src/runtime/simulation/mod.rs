//! The real core, ledger, store, slot pool and outbox plan on virtual time, among seeded people, agents and faults.
//!
//! `cargo test` tries a few seeds. `scripts/simulate` tries many, or replays one.

mod agent;
mod people;
mod rules;
mod shell;
mod slack;
mod world;

use std::ops::Range;

use self::rules::Rule;
use self::world::World;

const SEEDS: Range<u64> = 0..100;

/// A mistake made on purpose, to show that the rules notice it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sabotage {
    AcknowledgeUnsaved,
    NeverLookUp,
    TakeRepeats,
    ActUnsaved,
    StopByArrival,
    KeepPlaceholders,
}

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TURNWATCH_SEEDS") else { return SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("TURNWATCH_SEEDS is a number, or a range such as 0..1000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

#[test]
fn every_seed_keeps_the_promises() {
    let seeds = chosen_seeds();
    let (verbose, workers) =
        (seeds.end - seeds.start == 1, std::thread::available_parallelism().map_or(1, usize::from));
    let first_failure = |worker| {
        let mut own = seeds.clone().skip(worker).step_by(workers);
        own.find_map(|seed| match std::panic::catch_unwind(|| World::new(seed, None, verbose).run()) {
            Ok(broken) => broken.first().map(|(rule, how)| format!("`scripts/simulate {seed}` breaks {rule:?}: {how}")),
            Err(_) => Some(format!("`scripts/simulate {seed}` panics")),
        })
    };
    let failures: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|worker| scope.spawn(move || first_failure(worker))).collect();
        workers.into_iter().filter_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn each_rule_catches_the_mistake_that_breaks_it() {
    for (sabotage, rule) in [
        (Sabotage::AcknowledgeUnsaved, Rule::OneOutcome),
        (Sabotage::NeverLookUp, Rule::SaidOnce),
        (Sabotage::TakeRepeats, Rule::RunsOnce),
        (Sabotage::ActUnsaved, Rule::SavedFirst),
        (Sabotage::StopByArrival, Rule::SparesNewerWork),
        (Sabotage::KeepPlaceholders, Rule::NothingLeftStanding),
    ] {
        let caught = |seed| World::new(seed, Some(sabotage), false).run().iter().any(|(broken, _)| *broken == rule);
        assert!((0..1000).any(caught), "{rule:?} does not notice {sabotage:?}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let story = || {
        let mut world = World::new(7, None, false);
        world.run();
        format!("{:?}", world.slack.posts)
    };
    assert_eq!(story(), story());
    assert!(story().contains("Answer"));
}
