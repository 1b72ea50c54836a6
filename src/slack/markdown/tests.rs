use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use regex::Regex;

use super::*;
use crate::slack::inbound::decode;

static MENTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<!(channel|here|everyone|subteam\^)|<@U[0-9]").unwrap());
static BARE_MENTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(^| )@(here|channel|everyone)( |$)").unwrap());

fn parts(markdown: &str) -> Vec<String> {
    super::parts(markdown).collect()
}

fn numbered(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

/// What a Markdown reader finds inside code blocks, and outside any code.
fn code_and_prose(markdown: &str) -> (String, String) {
    let mut code = String::new();
    let mut prose = String::new();
    let mut in_code = false;
    for event in parser(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(text) if in_code => code += &text,
            Event::Text(text) => prose += &text,
            _ => {}
        }
    }
    (code, prose)
}

fn code_in(parts: &[String]) -> String {
    parts.iter().map(|part| code_and_prose(part).0).collect()
}

/// Each heading, rule and table, and each stretch of other blocks between them.
fn slack_blocks(part: &str) -> usize {
    let mut depth = 0;
    let mut kinds = Vec::new();
    for event in parser(part) {
        if depth == 0 {
            kinds.push(matches!(event, Event::Rule | Event::Start(Tag::Heading { .. } | Tag::Table(_))));
        }
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    kinds.dedup_by(|next, last| !*next && !*last);
    kinds.len()
}

/// Whether the parts hold all of `text` in order. They may add to it, and drop white space.
fn holds_all(parts: &[String], text: &str) -> bool {
    let mut kept = parts.iter().flat_map(|part| part.chars());
    text.chars().filter(|c| !c.is_whitespace()).all(|c| kept.any(|k| k == c))
}

#[test]
fn a_short_answer_is_one_part_as_it_was_written() {
    let answer =
        "# Cause\n\n- `Vec<u8>` & [more](https://a.example)\n\n```html\n<!DOCTYPE html>\n\t<!-- @here -->  \n```";
    assert_eq!(parts(answer), [answer]);
    assert!(parts(" \n\n").is_empty());
}

#[test]
fn mentions_are_defused_and_what_only_resembles_one_is_not() {
    for mention in
        ["<!channel>", "<!here|here>", "<!subteam^S1>", "<@U08ANA00001>", "`<!everyone>`", "hi @here", "_@channel_"]
    {
        let defused = safe(mention);
        assert!(defused != mention && defused.replace(MENTION_BREAK, "") == mention, "{mention}");
        assert_eq!(safe(&defused), defused);
    }
    for text in ["ana@here.example", "https://a.example/@channel", "@channels", "`@channel`", "    @here = 1", "<@ x>"]
    {
        assert_eq!(safe(text), text);
    }
}

#[test]
fn a_block_that_fits_a_part_is_not_cut_nor_parted_from_its_heading() {
    let first = "word ".repeat(800);
    let second = format!("## Fix\n\n```\n{}```", "let a = 1;\n".repeat(900));
    assert_eq!(parts(&format!("{first}\n\n{second}")), [first.trim_end(), &second]);
}

#[test]
fn a_long_code_block_is_closed_and_reopened_with_every_byte_kept() {
    for (before, indent, fence) in [
        ("", "", "```"),
        ("", "", "~~~~"),
        ("1. Run:\n\n", "   ", "````"),
        ("- a\n  - b\n\n", "    ", "```"),
        ("", "> ", "```"),
    ] {
        let code = numbered(2000, |n| format!("\tline {n}  \n\n# é\n{}", if fence == "```" { "" } else { "```\n" }));
        let block = format!("{fence}rust\n{code}{fence}\n");
        let answer = format!("{before}{}\nDone.", block.lines().map(|l| format!("{indent}{l}\n")).collect::<String>());
        let parts = parts(&answer);
        assert!(parts.len() > 2 && parts.iter().all(|part| part.contains(&format!("{fence}rust\n"))));
        assert!(code_in(&parts) == code_and_prose(&answer).0, "{indent:?}{fence}");
        assert!(code_and_prose(parts.last().unwrap()).1.ends_with("Done."));
    }
}

#[test]
fn a_long_table_repeats_its_header_within_slacks_limits_for_tables() {
    const HEADER: &str = "| n | name |\n| --- | --- |\n";
    for width in [1, 500] {
        let rows = numbered(250, |n| format!("| {n} | {} |\n", "x".repeat(width)));
        let parts = parts(&format!("{HEADER}{rows}"));
        assert!(parts.iter().all(|part| part.lines().count() <= 101 && part.len() <= 10_000));
        assert_eq!(
            parts.iter().map(|part| format!("{}\n", part.strip_prefix(HEADER).unwrap())).collect::<String>(),
            rows
        );
    }
}

#[test]
fn many_short_sections_are_split_by_the_block_limit() {
    let parts = parts(&numbered(60, |n| format!("## Step {n}\n\nDo it.\n\n")));
    assert_eq!(parts.iter().map(|part| slack_blocks(part)).collect::<Vec<_>>(), [46, 46, 28]);
}

#[test]
fn a_long_list_is_cut_between_items() {
    let parts = parts(&numbered(900, |n| format!("{n}. Item\n   and more of it\n")));
    assert!(parts.len() > 1 && parts.iter().all(|part| part.ends_with("more of it")));
}

#[test]
fn one_giant_line_is_cut_between_words_or_else_between_characters() {
    let words = "wörd ".repeat(9000);
    assert_eq!(parts(&words).join(" "), words.trim_end());
    let crabs = "🦀".repeat(9000);
    assert_eq!(parts(&crabs).concat(), crabs);
    let fenced = parts(&format!("```json\n{crabs}\n```"));
    assert_eq!((fenced.len(), code_in(&fenced).replace('\n', "")), (4, crabs));
}

#[test]
fn the_plain_form_counts_its_escapes_and_keeps_code_fenced() {
    let code = "if a < b && c > d {}\n".repeat(400);
    let messages = plain(&format!("```\n{code}```"));
    assert!(messages.iter().all(|message| message.len() <= PLAIN_BYTES && !message.contains(['<', '>'])));
    assert_eq!(code_in(&messages.iter().map(|message| decode(message, |_| None)).collect::<Vec<_>>()), code);
}

#[test]
fn a_notification_is_the_first_words_without_markup() {
    assert_eq!(
        notification("# Cause\n\nA **bad** `Vec<u8>`:\n- [one](https://a.example)\n- two"),
        "Cause A bad Vec&lt;u8&gt;: one two"
    );
    assert_eq!(notification("@**here**"), "@\u{200b}here");
    assert_eq!(notification("---"), "…");
    assert_eq!(notification(&"é".repeat(999)), "é".repeat(150) + "…");
}

#[test]
fn a_lone_carriage_return_ends_a_line() {
    let table = "a|b\n-|-\n1|2\n\n";
    let expected = [table.repeat(46).trim_end().to_owned(), table.repeat(4) + "finis"];
    assert_eq!(parts(&("a|b\r-|-\r1|2\r\r".repeat(50) + "finis")), expected);
    assert_eq!(parts("a\r\nb\r\rc"), ["a\r\nb\n\nc"]);
}

#[test]
fn code_and_tables_keep_their_heads_from_one_window_to_the_next() {
    let limits = PartLimits { bytes: 500, blocks: Some(PART_BLOCKS), size: char::len_utf8 };
    let lines = numbered(2000, |n| format!("| {n} |\r\n"));
    for (head, foot) in [("```sh\n", "```"), ("| n |\n|---|\n", "")] {
        let text = format!("{head}{lines}{foot}");
        let body = |part: String| part.strip_prefix(head).unwrap().strip_suffix(foot).unwrap().trim_end().to_owned();
        assert_eq!(split(&text, limits).map(body).map(|body| body + "\r\n").collect::<String>(), lines);
    }
}

#[test]
fn the_first_parts_of_a_long_text_do_not_depend_on_its_end() {
    let start = "word ".repeat(20_000);
    let first = |text: &str| Vec::from_iter(super::parts(text).take(5));
    assert_eq!(first(&format!("{start}{}", "a|b\r-|-\r1|2\r\r".repeat(300_000))), first(&start));
}

#[test]
fn a_mention_that_a_cut_takes_out_of_its_code_is_defused() {
    let parts = parts(&format!("`{}`", "@here ".repeat(3000)));
    assert!(parts.iter().all(|part| part.len() <= PART_BYTES && !part.contains("@here")));
    assert_eq!(parts.concat().matches("here").count(), 3000);
}

#[test]
fn a_wide_table_of_empty_rows_is_not_filled_with_cells() {
    let table = format!("{}\n{}\n{}", "|a".repeat(500), "|-".repeat(500), "b\n".repeat(500));
    assert!(parser(&table).count() < table.len());
    assert_eq!(parts(&table), [table.trim_end()]);
}

/// Answers of well-formed blocks, some of them far too long for one part.
fn answer() -> impl Strategy<Value = String> {
    let line = || "([a-zé🦀]{1,9} |<!channel> |<@U123> |@here |a & b ){1,8}";
    let times = || prop_oneof![3 => 1..4_usize, 1 => 1..400_usize];
    let block = prop_oneof![
        (line(), times()).prop_map(|(line, n)| line.repeat(n)),
        (line(), times()).prop_map(|(line, n)| format!("## {line}\n\ntext\n\n---\n").repeat(n / 8 + 1)),
        (line(), times()).prop_map(|(line, n)| format!("- {line}\n").repeat(n)),
        (line(), times()).prop_map(|(line, n)| format!("```sh\n{}```", format!("# {line}\n  x\n\n").repeat(n))),
        (line(), times()).prop_map(|(line, n)| format!("| a | b |\n|-|-|\n{}", format!("| {line} | x |\n").repeat(n))),
    ];
    prop::collection::vec(block, 1..10).prop_map(|blocks| blocks.join("\n\n"))
}

/// Markup in any order, in long runs.
fn soup() -> impl Strategy<Value = String> {
    let bit = "(```|~~~|`|\n|\n|\r\n|\r|\t| |    |> |- |1\\. |# |---|\\|a\\|\n\\|-\\|\n|\\||<div>|<!here>|&|é|x){1,6}";
    let run = (bit, prop_oneof![6 => Just(1), 1 => 1..150_usize]).prop_map(|(bit, times)| bit.repeat(times));
    prop::collection::vec(run, 1..30).prop_map(|runs| runs.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_text_is_lost_no_part_is_over_a_limit_and_nobody_is_pinged(answer in answer()) {
        let parts = parts(&answer);
        prop_assert!(holds_all(&parts, &answer));
        prop_assert!(code_in(&parts) == code_and_prose(&safe(&answer)).0);
        for part in &parts {
            prop_assert!(part.len() <= PART_BYTES && slack_blocks(part) <= PART_BLOCKS);
            prop_assert!(!MENTION.is_match(part) && !BARE_MENTION.is_match(&code_and_prose(part).1));
            prop_assert!(!notification(part).contains('<') && !BARE_MENTION.is_match(&notification(part)));
        }
    }

    #[test]
    fn broken_markup_loses_nothing_either_even_in_the_plain_form(soup in soup()) {
        let small = Vec::from_iter(split(&soup, PartLimits { bytes: 1000, blocks: Some(4), size: char::len_utf8 }));
        prop_assert!(holds_all(&small, &soup) && small.iter().all(|part| part.len() <= 1000));
        let messages = plain(&soup);
        prop_assert!(messages.iter().all(|text| (1..=PLAIN_BYTES).contains(&text.len()) && !text.contains('<')));
        prop_assert!(holds_all(&messages.iter().map(|text| decode(text, |_| None)).collect::<Vec<_>>(), &soup));
    }
}
