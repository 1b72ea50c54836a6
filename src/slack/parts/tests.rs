//! What a post becomes as Slack refuses more and more of it.

use super::*;
use crate::conversation::{FileContent, OutgoingFile, SpooledFile};
use crate::offload::Offload;
use crate::redact::Redactor;

#[derive(Clone, Copy, Debug)]
pub enum Refused {
    Nothing,
    Blocks,
    /// Buttons, and all other blocks.
    Buttons,
    Files,
    BlocksAndFiles,
}

pub fn divide(layout: PostLayout, words: &Wording, refused: Refused) -> Vec<PostPart> {
    let is_plain = matches!(refused, Refused::Blocks | Refused::Buttons | Refused::BlocksAndFiles);
    let has_no_files = matches!(refused, Refused::Files | Refused::BlocksAndFiles);
    let fallbacks = Fallbacks {
        plain_from: is_plain.then_some(0),
        raw_from: None,
        upload_refusal: has_no_files.then(|| "blocked".to_owned()),
    };
    let plain_style = if let Refused::Buttons = refused { PlainStyle::TextOnly } else { PlainStyle::WithButtons };
    let spool = Spool::new("/nonexistent".into(), Offload::Inline);
    PostSplitter { wording: words, spool: &spool, fallbacks: &fallbacks, plain_style, posted_parts: 0 }
        .split(layout)
        .parts
}

fn words() -> Wording {
    Wording { redactor: Redactor::new(&["hunter2".into()]), workspace: None }
}

/// All that each part says: a message's text and blocks, or what stands above a file.
fn said(layout: PostLayout, refused: Refused) -> Vec<String> {
    let said = |part| match part {
        PostPart::Message(content) if content.blocks.is_empty() => content.text,
        PostPart::Message(content) => serde_json::to_string(&content.blocks).unwrap(),
        PostPart::File { comment, .. } => comment,
    };
    divide(layout, &words(), refused).into_iter().map(said).collect()
}

fn numbered(lines: usize, filler: &str) -> String {
    (0..lines).map(|number| format!("§{number}§ {filler}\n\n")).collect()
}

fn numbers_in(messages: &[String]) -> Vec<usize> {
    messages.concat().split('§').skip(1).step_by(2).map(|number| number.parse().unwrap()).collect()
}

fn answer(text: String) -> PostLayout {
    PostLayout::Markdown { text: DocumentSource::Text(text), footer: None }
}

fn command(code: String) -> PostLayout {
    PostLayout::Code { before: Vec::new(), name: "command.txt", code: DocumentSource::Text(code), after: Vec::new() }
}

#[test]
fn an_answer_whose_file_is_refused_goes_on_in_messages_after_the_same_first_one() {
    let text = numbered(200, &"word ".repeat(200));
    let with_file = said(answer(text.clone()), Refused::Nothing);
    assert_eq!(with_file.len(), 2);
    for refused in [Refused::Files, Refused::BlocksAndFiles] {
        assert_eq!(numbers_in(&said(answer(text.clone()), refused)), Vec::from_iter(0..200));
    }
    assert_eq!(said(answer(text), Refused::Files)[0], with_file[0]);
}

#[test]
fn code_whose_file_is_refused_follows_whole_in_messages() {
    for filler in ["plain", "<@U1> && @here >", "✅✅✅", "\u{202e}\r"] {
        for refused in [Refused::Files, Refused::BlocksAndFiles] {
            let messages = said(command(numbered(600, filler)), refused);
            assert!(messages[1].contains("(blocked), so here is its text"), "{}", messages[1]);
            assert_eq!(numbers_in(&messages[2..]), Vec::from_iter(0..600));
            assert!(!messages[2..].concat().contains('…'));
        }
    }
}

#[test]
fn what_is_beyond_twenty_messages_is_said_once() {
    let text = numbered(1000, &"word ".repeat(200));
    for (layout, lead) in [(answer(text.clone()), 0), (command(text), 2)] {
        let messages = said(layout, Refused::Files);
        let notices: Vec<bool> =
            messages[lead..].iter().map(|message| message.contains("The rest is left out")).collect();
        assert_eq!(notices, [&[false; 20][..], &[true]].concat());
    }
}

#[test]
fn a_file_or_patch_that_redaction_has_changed_says_so() {
    let file = |text: &str| {
        PostLayout::File(OutgoingFile { name: "a".into(), content: FileContent::Blob(text.as_bytes().into()) })
    };
    let long = |text: &str| format!("{}{text}", "word ".repeat(20_000));
    let speeches = |text: &str| [file(text), command(text.into()), command(long(text)), answer(long(text))];
    for (text, notices) in [("hunter2 and hunter2", 1), ("nothing", 0)] {
        for layout in speeches(text) {
            assert_eq!(said(layout, Refused::Nothing).concat().matches("I redacted 2 secrets").count(), notices);
        }
    }
}

#[test]
fn a_file_that_is_gone_from_the_spool_is_named() {
    let content = FileContent::Spooled(SpooledFile { key: "gone".into(), bytes: 1, redactions: 0 });
    let messages = said(PostLayout::File(OutgoingFile { name: "report.pdf".into(), content }), Refused::Nothing);
    assert!(matches!(&messages[..], [notice] if notice.contains("can't post `report.pdf`")), "{messages:?}");
}

#[test]
fn a_closed_card_full_of_emoji_fits_an_edit_and_keeps_its_last_line() {
    for refused in [Refused::Nothing, Refused::Blocks] {
        let pieces = vec![Piece::Code("⏯".repeat(900)), Piece::Line("Allowed by Ana.".into())];
        let PostPart::Message(content) = divide(PostLayout::Short(pieces), &words(), refused).remove(0) else {
            panic!("a file")
        };
        let stored = content.text.replace('⏯', ":black_right_pointing_double_triangle_with_vertical_bar:");
        assert!(stored.len() <= 4000 && stored.ends_with("```\nAllowed by Ana."), "{stored}");
    }
}
