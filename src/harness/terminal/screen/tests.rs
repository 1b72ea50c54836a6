use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn shown(bytes: &[u8]) -> Screen {
    let mut screen = Screen::new(5);
    screen.feed(bytes);
    screen
}

#[test]
fn cursor_moves_and_erasures_make_the_lines() {
    let screen = shown("\x1b[1;1H■ stream dis\x1b[3;1Hold text\x1b[1;13Hconnected\x1b[3;1H\x1b[K› ".as_bytes());
    assert_eq!(screen.text(), "■ stream disconnected\n\n›");
}

#[test]
fn a_character_is_repeated_for_at_most_a_line() {
    let output = b"a\x1b[3b b\x1b[65535b c";
    let expected = format!("aaaa b{} c", "b".repeat(COLUMNS.into()));
    for cut in 0..output.len() {
        let mut screen = shown(&output[..cut]);
        screen.feed(&output[cut..]);
        assert_eq!(screen.text(), expected);
    }
}

#[test]
fn a_character_survives_being_split_across_writes() {
    let mut screen = Screen::new(5);
    for byte in "■ 日本語 🦀".bytes() {
        screen.feed(&[byte]);
    }
    assert_eq!(screen.text(), "■ 日本語 🦀");

    screen.feed(b"\xc3");
    screen.feed(b"\xa9a\xc3\xa9");
    assert_eq!(screen.text(), "■ 日本語 🦀éaé");
}

#[test]
fn a_wrapped_line_is_whole_even_when_half_of_it_has_scrolled_off() {
    let long = "0123456789".repeat(20);
    assert_eq!(shown(format!("{long}\r\na\r\nb\r\nc\r\nd").as_bytes()).text(), format!("{long}\na\nb\nc\nd"));
}

#[test]
fn queries_are_answered() {
    let replies = Screen::new(5).feed(b"ab\x1b[6n\x1b]7501;?\x07\x1b[c");
    assert_eq!(replies, "\x1b[1;3R\x1b]7501;?\x1b\\\x1b[?62c");
}

#[test]
fn a_flood_is_held_in_bounded_memory() {
    let mut screen = shown("a line of a flood, with é in it\r\n".repeat(30_000).as_bytes());
    screen.feed(b"the end");
    assert!(screen.overflowed() && screen.text().ends_with("in it\nthe end"));
    assert!(screen.parser.callbacks().scrolled.capacity() <= 2 * SCROLLED_LIMIT + 1024);

    assert!(screen.feed(&b"\x1b[6n".repeat(10_000)).len() < 2 * REPLY_LIMIT);
}

/// This fails if any dependency turns on the `std` feature of `vte`.
#[test]
fn an_endless_escape_sequence_is_cut_off() {
    let screen = shown(format!("\x1b]0;{}\x07", "x".repeat(100_000)).as_bytes());
    assert!((1..=1024).contains(&screen.title().len()));
}

fn output() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        "[a-z ■日🦀é]{1,70}",
        "[\r\n\t\x08]{1,3}",
        "\x1b\\[[0-9]{0,2}(;[0-9]{1,3})?[ABCDGHJKLMPSTX@bmr]",
        "\x1b\\[\\?(1049|2004|25|7)[hl]",
        "\x1b\\]7501;state=(idle|working|done|clear)(:id=[ab])?(\x07|\x1b\\\\)",
        "\x1b[78McD]",
    ];
    prop::collection::vec(piece, 0..60).prop_map(|pieces| pieces.concat().into_bytes())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7501), failure_persistence: None, ..Default::default() })]

    #[test]
    fn where_output_is_split_makes_no_difference(bytes in output(), sizes in prop::collection::vec(1..9usize, 1..9)) {
        let whole = shown(&bytes);
        let mut split = Screen::new(5);
        let mut rest = &bytes[..];
        let mut sizes = sizes.iter().cycle();
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.len().min(*sizes.next().unwrap()));
            split.feed(piece);
            rest = after;
        }
        prop_assert_eq!(split.text(), whole.text());
        prop_assert_eq!(format!("{:?}", split.status()), format!("{:?}", whole.status()));
    }

    #[test]
    fn any_bytes_come_out_as_plain_text(mut bytes in output(), noise in prop::collection::vec(any::<(usize, u8)>(), 0..40)) {
        for (at, byte) in noise {
            bytes.insert(at % (bytes.len() + 1), byte);
        }
        let screen = shown(&bytes);
        let text = screen.text() + &screen.visible_text();
        prop_assert!(text.chars().all(|c| !c.is_control() || c == '\n'), "{text:?}");
    }
}
