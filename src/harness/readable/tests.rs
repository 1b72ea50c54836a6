use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::conversation::agent::{Ask, AskSubject, Passage};
use crate::harness::machine::testing::seeded;

fn rewritten(text: &str) -> String {
    links::rewrite(text, Path::new("/work"), &[])
}

#[test]
fn a_link_to_a_local_file_becomes_code_with_a_relative_path() {
    for (written, shown) in [
        ("In [main.rs](/work/src/main.rs:12).", "In `src/main.rs:12`."),
        ("[`src/main.rs:12`](/work/src/main.rs#L12)", "`src/main.rs#L12`"),
        ("[the **loop**](./src/a.rs:3:7) spins", "the **loop** (`src/a.rs:3:7`) spins"),
        ("[a b.rs](file:///work/a%20b.rs)", "`a b.rs`"),
        ("[](</work/a b.rs>) and <file:///work/c.rs>", "`a b.rs` and `c.rs`"),
        ("[main.rs](main.rs:12)", "`main.rs:12`"),
        ("[hosts](/etc/hosts), [x](/work2/x), [y](/work/../y)", "`/etc/hosts`, `/work2/x`, `/work/../y`"),
        ("| a |\n| - |\n| [a.rs](/work/a.rs) |", "| a |\n| - |\n| `a.rs` |"),
        ("See [it][1].\n\n[1]: /work/a.rs", "See it (`a.rs`).\n\n"),
    ] {
        assert_eq!(rewritten(written), shown);
    }
}

#[test]
fn code_and_links_to_the_web_are_left_alone() {
    for text in [
        "`[a](/work/a.rs)` and\n\n```md\n![b](/work/b.png)\n[[file: /work/c]]\n```\n\n    [c](/work/c)\n",
        "[docs](https://example.com:8080/a.png) ![](http://localhost:3000) [up](#top) <a@example.com>",
        "[mail](mailto:a@example.com) [call](tel:112) [site](www.example.com) \\[a](/work/a)",
    ] {
        assert_eq!(rewritten(text), text);
    }
}

#[test]
fn an_image_in_the_folder_is_handed_back_once() {
    for (written, shown) in [
        ("![](/work/a.png)", "[[file: a.png]]"),
        ("![The page](/work/a.png)\n\nDone.", "The page\n\n[[file: a.png]]\n\nDone."),
        ("See [this](a.png) and ![a.png](./a.png).", "See this (`a.png`) and `a.png`.\n\n[[file: a.png]]"),
        ("- ![](a.png)\n- ![](b.JPG)\n# End", "- `a.png`\n- `b.JPG`\n\n[[file: a.png]]\n[[file: b.JPG]]\n\n# End"),
        ("See ![](a.png).\n\n[[file: /work/a.png]]", "See `a.png`.\n\n[[file: a.png]]"),
        ("![](/tmp/a.png) ![](../a.png)", "`/tmp/a.png` `../a.png`"),
    ] {
        assert_eq!(rewritten(written), shown);
    }
    let many: String = (0..30).map(|n| format!("![]({n}.png) ")).collect();
    assert_eq!(rewritten(&many).matches("[[file:").count(), 10);
}

#[tokio::test]
async fn a_picture_of_the_run_is_not_uploaded_again_and_a_large_text_is_rewritten_whole() {
    let mut editor = EventEditor { folder: "/work".into(), pictures: Vec::new() };
    editor.edit(&mut Event::Picture("/work/a.png".into())).await;
    let code = format!("```\n{}```\n\n", "[b](/work/b)\n\n".repeat(10_000));
    let passage = |link: &str| Event::Passage(Passage { text: code.clone() + &link.repeat(20_000), finished: true });

    let mut event = passage("![](/work/a.png)\n\n");
    editor.edit(&mut event).await;

    assert!(event == passage("`a.png`\n\n"));
}

#[test]
fn a_step_has_relative_paths_unless_they_could_mean_something_else() {
    let shortened = |step: &str| {
        let mut step = step.to_owned();
        paths::shorten_step(&mut step, Path::new("/work"));
        step
    };
    assert_eq!(shortened("Read: /work/src/a.rs"), "Read: src/a.rs");
    assert_eq!(shortened("sed -n '1,5p' /work/a /work2/b /work"), "sed -n '1,5p' a /work2/b .");
    for step in ["cd /tmp && cat /work/a", "ln -s /work/a b/c", "grep 'in /work/a now' x", "rm /work/-rf", "/work/run"]
    {
        assert_eq!(shortened(step), step);
    }
}

#[test]
fn a_card_has_relative_paths_in_the_headers_of_a_diff_and_its_command_exactly() {
    let shortened = |subject| {
        let mut ask = Ask { files: vec!["/work/a".into()], ..Ask::new("a".into(), subject) };
        paths::shorten_ask(&mut ask, Path::new("/work"));
        ask.subject
    };
    let diff =
        |name: &str| AskSubject::Diff(format!("--- {name}\n+++ {name}\n@@ -1 +1 @@\n--- /work/a\n+++ /work/b\n"));
    assert_eq!(shortened(diff("/work/a")), diff("a"));
    let patch = |name: &str| AskSubject::Diff(format!("*** Begin Patch\n*** Add File: {name}\n+/work/b\n"));
    assert_eq!(shortened(patch("/work/b")), patch("b"));
    assert_eq!(shortened(AskSubject::Command("rm /work/a".into())), AskSubject::Command("rm /work/a".into()));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..seeded() })]

    #[test]
    fn any_markdown_keeps_its_words(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "[", "![", "]", "](/work/a.png)", "](é.rs:1)", "[]", "<file:///é>", "[[file: é]]", "`", "```", "\n", "\n\n",
            "\r", "- ", "> ", "|", " ", "\\", "*", "é", "[é]: /work/b.png\n",
        ]), 0..16),
    ) {
        let text = format!("First.\n\n{}\n\nLast.", pieces.concat());
        let shown = rewritten(&text);
        prop_assert!(shown.starts_with("First.\n\n") && shown.contains("Last."), "{shown:?}");
    }
}
