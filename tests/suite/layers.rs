//! Each module uses only those that docs/architecture.md allows it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const FOR_ANYONE: [&str; 6] = ["calendar", "clock", "config", "http", "offload", "redact"];
const LAYERS: [(&str, &[&str]); 17] = [
    ("calendar", &[]),
    ("clock", &["conversation"]),
    ("config", &[]),
    ("http", &[]),
    ("offload", &[]),
    ("redact", &[]),
    ("conversation", &[]),
    ("process", &[]),
    ("store", &["conversation"]),
    ("slack", &["conversation", "store"]),
    ("harness", &["conversation", "process"]),
    ("forge", &["conversation", "process"]),
    ("workspace", &["conversation", "process"]),
    ("host", &["conversation", "harness", "process", "workspace"]),
    ("runtime", &["conversation", "store", "slack", "forge", "harness", "process", "workspace", "host"]),
    ("demo", &["conversation", "store", "slack", "forge", "harness", "process", "workspace", "host", "runtime", "cli"]),
    ("cli", &["conversation", "store", "slack", "forge", "harness", "process", "workspace", "host", "runtime", "demo"]),
];
/// I/O, clocks, JSON and Slack.
const IMPURE: &str = r"\b(crate::(clock|http|offload)|tokio|rusqlite|reqwest|serde_json|slack_morphism|chrono|fastrand|tracing|Instant|SystemTime|std::(fs|io|net|env|process|thread))\b";

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

fn without_comments(path: &Path) -> String {
    Regex::new(r"(?m)^\s*//.*$").unwrap().replace_all(&fs::read_to_string(path).unwrap(), "").into_owned()
}

/// What the code names from the crate's root, given how many `super::` lead there. A `{` or `*` could hide anything.
fn used(code: &str, depth: usize) -> BTreeSet<String> {
    let from_root = Regex::new(&format!(r"\b(?:crate::|(?:super::){{{depth},}})(\w+|[{{*])")).unwrap();
    from_root.captures_iter(code).map(|found| found[1].to_owned()).collect()
}

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

#[test]
fn no_module_uses_one_that_it_may_not() {
    for path in files(&source()) {
        let inner = path.strip_prefix(source()).unwrap();
        let names = Vec::from_iter(inner.iter().map(|name| name.to_str().unwrap()).filter(|name| *name != "mod.rs"));
        if ["lib.rs", "main.rs"].contains(&names[0]) {
            continue;
        }
        let (module, allowed) =
            LAYERS.iter().find(|(module, _)| *module == names[0]).expect("a module without a layer");
        let mut used = used(&without_comments(&path), names.len());
        // One `super` from an inline test module is the file itself.
        used.retain(|name| names.len() > 1 || LAYERS.iter().any(|(module, _)| module == name));
        used.retain(|name| name != module && !allowed.contains(&name.as_str()) && !FOR_ANYONE.contains(&name.as_str()));
        if inner.ends_with("tests.rs") || inner.ends_with("testing.rs") || inner.starts_with("runtime/simulation") {
            // For the stand-in for Slack.
            used.remove("demo");
        }
        assert!(used.is_empty(), "{} may not use {used:?}", inner.display());
    }
}

#[test]
fn the_core_is_pure() {
    let impure = Regex::new(IMPURE).unwrap();
    for path in files(&source().join("conversation")).iter().filter(|path| !path.parent().unwrap().ends_with("tests")) {
        assert_eq!(
            impure.find(&without_comments(path)).map(|found| found.as_str().to_owned()),
            None,
            "in {}",
            path.display()
        );
    }
}

#[test]
fn only_the_clock_reads_the_wall_clock() {
    let wall_clock = Regex::new(r"\b(Utc|Local|SystemTime)::now\b").unwrap();
    let may = |path: &Path| ["clock", "demo"].iter().any(|module| path.starts_with(source().join(module)));
    for path in files(&source()).iter().filter(|path| !may(path)) {
        assert!(!wall_clock.is_match(&without_comments(path)), "in {}", path.display());
    }
}

#[test]
fn every_way_to_name_a_module_is_noticed() {
    let code = "use crate::store::Store; super::super::slack::post(); use crate::{cli}; use super::sibling;";
    assert_eq!(Vec::from_iter(used(code, 2)), ["slack", "store", "{"]);
}
