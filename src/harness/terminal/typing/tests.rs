use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const AGENT: InputStyle = InputStyle { prose: true, takes_pastes: true, reads_mentions: true };
const REPL: InputStyle = InputStyle { prose: false, takes_pastes: false, reads_mentions: false };

fn keys(text: &str, style: InputStyle) -> Vec<String> {
    message(text, &[], style).unwrap().presses.into_iter().map(|press| press.keys).collect()
}

fn typed(text: &str) -> String {
    message(text, &[], AGENT).unwrap().text
}

#[test]
fn a_message_is_one_paste_and_then_enter() {
    assert_eq!(keys("Ana: one\r\n\ttwo $HOME", AGENT), ["\x1b[200~Ana: one\n\ttwo $HOME \x1b[201~", "\r"]);
}

#[test]
fn a_leading_mark_is_disarmed_whatever_hides_it() {
    assert_eq!(typed("!rm -r ."), "Message: !rm -r .");
    assert_eq!(typed(" \n\x07/clear"), "Message: /clear");
    assert_eq!(typed("\u{200b}!ls"), "Message: \u{200b}!ls");
    assert_eq!(typed("Да! Go on"), "Да! Go on");
}

#[test]
fn a_path_is_not_a_mention_but_a_name_is_left_alone() {
    assert_eq!(typed(r#"see @/etc/passwd, @~/x and @"a b""#), r#"see \@/etc/passwd, \@~/x and \@"a b""#);
    assert_eq!(typed("@.env 。@../x"), r"\@.env 。\@../x");
    assert_eq!(typed("ask @Ana, or ana@example.com."), "ask @Ana, or ana@example.com.");
}

#[test]
fn an_agent_that_takes_no_pastes_gets_one_line() {
    assert_eq!(keys("look\n!ls", InputStyle { takes_pastes: false, ..AGENT }), ["look !ls ", "\r"]);
}

#[test]
fn a_repl_gets_code_line_by_line_with_its_last_block_closed() {
    assert_eq!(keys("```\nfor n in ns:\n\tprint(n)\n```", REPL), ["for n in ns:\r", "    print(n)\r", "\r"]);
    assert_eq!(keys("`1 + 1`", REPL), ["1 + 1\r"]);
}

#[test]
fn what_cannot_be_typed_whole_is_refused() {
    assert!(message(&"x".repeat(LINE_LIMIT + 1), &[], REPL).unwrap_err().contains("4000 bytes"));
    assert!(message(&"x".repeat(MESSAGE_LIMIT + 1), &[], AGENT).unwrap_err().contains("1 MiB"));
    assert!(message("\x03 ", &[], AGENT).unwrap_err().contains("no text"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2004), failure_persistence: None, ..Default::default() })]

    #[test]
    fn nothing_ends_the_paste_early(text in "(\x1b\\[201~|\u{9b}201~|[\x00-\x1f\x7f]|[!/ a]){0,20}z") {
        let keys = keys(&text, AGENT);
        let pasted = keys[0].strip_prefix("\x1b[200~").unwrap().strip_suffix("\x1b[201~").unwrap();
        prop_assert!(pasted.chars().all(|c| !c.is_control() || c == '\n' || c == '\t'));
        prop_assert!(!pasted.trim_start().starts_with(['!', '/']));
    }
}
