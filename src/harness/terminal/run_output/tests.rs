use super::*;
use crate::harness::terminal::profile::example;
use crate::harness::terminal::status::ReportedStatus;

const COMPOSER: &str = "\n\n› Ask Codex to do anything\n\n  gpt-6 default · /workspace";

fn read<T>(agent: &str, turn: (&str, &str), screen: &str, then: impl Fn(RunOutput) -> T) -> T {
    let profile = example(agent);
    let now = tokio::time::Instant::now();
    let mut reading = ScreenReading::blank(now);
    profile.patterns().read(&mut reading, screen.to_owned(), &ReportedStatus::default(), None, now);
    then(RunAnchor { before: turn.0.into(), prompt: turn.1.into() }.output(&reading, false, profile.patterns()))
}

fn codex(screen: &str, state: Option<ReportedState>) -> ScreenVerdict {
    read("codex", ("", "go on"), &format!("{screen}{COMPOSER}"), |output| output.verdict(state))
}

fn python(before: &str, prompt: &str, screen: &str) -> RunEnd {
    read("python", (before, prompt), screen, |output| output.verdict(None).end)
}

#[test]
fn a_wrapped_error_is_joined_and_the_composer_left_out() {
    let head = format!("stream disconnected: {}", "very ".repeat(18).trim_end());
    let url = format!("{} https://example.com/", "long ".repeat(19).trim_end());
    let verdict = codex(&format!("› go on\n\n■ {head}\n{url}\nresponses\nhint: try again"), Some(ReportedState::Error));
    assert_eq!(verdict.end, RunEnd::Failed(format!("{head} {url}responses\nhint: try again")));
}

#[test]
fn a_runaway_error_is_capped_and_keeps_both_ends() {
    let screen = format!("› go on\n\n■ first\n{}last", "é and so on\n".repeat(900));
    let RunEnd::Failed(error) = codex(&screen, Some(ReportedState::Error)).end else { panic!() };
    assert!(error.starts_with("first") && error.ends_with("last"));
    assert_eq!(error.chars().count(), ERROR_LIMIT);
}

#[test]
fn an_earlier_error_is_never_quoted_even_for_the_same_prompt() {
    for state in [None, Some(ReportedState::Error)] {
        assert_eq!(codex("› go on\n\n■ an old error\n\n› go on", state).end, RunEnd::Silent);
    }
}

#[test]
fn an_earlier_error_is_not_quoted_when_the_prompt_has_no_echo() {
    let before = "› one\n\n■ an old error\n";
    let screen = format!("■ an old error\n\n• Fine.{COMPOSER}");
    assert_eq!(read("codex", (before, "two"), &screen, |it| it.verdict(None).end), RunEnd::Answered("Fine.".into()));
}

#[test]
fn text_that_looks_like_an_error_costs_no_answer() {
    let screen = "› go on\n\n• The legend:\n\n■ means done";
    assert_eq!(codex(screen, Some(ReportedState::Done)).end, RunEnd::Answered("The legend:\n\nmeans done".into()));

    let guessed = ScreenVerdict { end: RunEnd::Failed("means done".into()), before_error: Some("The legend:".into()) };
    assert_eq!(codex(screen, None), guessed);
    assert!(matches!(codex(&format!("{screen}\n\n• That is all."), None).end, RunEnd::Answered(_)));
}

#[test]
fn an_answer_may_repeat_the_prompt() {
    assert_eq!(codex("› go on\n\n• go on", None).end, RunEnd::Answered("go on".into()));
    assert_eq!(python(">>> 0 + 1\n1\n", "1", ">>> 0 + 1\n1\n>>> 1\n1\n>>>"), RunEnd::Answered("```\n1\n```".into()));
}

#[test]
fn an_answer_that_has_lost_its_beginning_says_so() {
    let end = read("codex", ("› one\n", "two"), &format!("  the rest{COMPOSER}"), |output| output.verdict(None).end);
    assert_eq!(end, RunEnd::Answered(format!("{CLIPPED}\n\n  the rest")));
}

#[test]
fn the_output_of_a_repl_is_code_without_the_lines_that_were_typed() {
    let screen = ">>> print('```')\n```\n>>> if x:\n...     print(end=' b')\n...\n b>>>";
    let end = python("", "print('```')\nif x:\n    print(end=' b')\n", screen);
    assert_eq!(end, RunEnd::Answered("````\n```\n b\n````".into()));
}

#[test]
fn spinners_and_clocks_are_not_progress() {
    let visible_text =
        |screen: &str| read("codex", ("", "go"), &format!("› go\n{screen}{COMPOSER}"), |it| it.fingerprint());
    let first = visible_text("⠋ Running make (9s)\n• Working (9s • esc to interrupt)");
    assert_eq!(visible_text("⠙ Running make (1m 10s)\n◦ Thinking (1m 10s • esc to interrupt)"), first);
    assert_ne!(visible_text("⠙ Running make (9s)\n  cc main.c"), first);
}

#[test]
fn an_echo_is_whole_lines_and_may_overlap_another() {
    let lines = ["", "ab", "", "ab", "a", "b", "xab", "ab", ""].map(str::to_owned);
    assert_eq!(spellings("abab", &lines), [1..4, 3..6]);
    assert!(spellings("", &lines).is_empty());
}
