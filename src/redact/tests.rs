use std::io::{Read, Seek, Write};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tracing_subscriber::fmt::MakeWriter;

use super::*;

fn redactor(secrets: &[&str]) -> Redactor {
    Redactor::new(&secrets.iter().map(|&secret| secret.into()).collect::<Vec<SecretString>>())
}

/// Made up here, so that no scanner takes this file for a leak.
fn token_body(length: usize) -> String {
    "aB3dE6gH9k".chars().cycle().take(length).collect()
}

fn key(lead: &str) -> String {
    let marker = |verb| format!("-----{verb} RSA PRIVATE KEY-----");
    [marker("BEGIN"), token_body(64), token_body(64), "aB==".into(), marker("END")].join(lead)
}

#[test]
fn a_token_at_the_end_of_a_long_run_of_prefixes_is_still_found() {
    for (filler, token) in
        [("sk-", token_body(48)), ("AIza-", format!("AIza{}", token_body(35))), ("xoxb-", token_body(24))]
    {
        for count in [30, 2000, 2731, 20_000] {
            let text = format!("{}{token} after", filler.repeat(count));
            assert!(redactor(&[]).text(&text).ends_with("[redacted] after"), "{count} times {filler}");
        }
    }
}

#[test]
fn well_known_tokens_are_removed_whole() {
    let tokens = [
        format!("xoxb-1234-5678-{}", token_body(24)),
        format!("xapp-1-A1-5678-{}", token_body(64)),
        format!("ghp_{}", token_body(36)),
        format!("github_pat_{}_{}", token_body(22), token_body(59)),
        format!("glpat-{}", token_body(20)),
        format!("sk-{}", token_body(48)),
        format!("sk-proj-{}_{}-x", token_body(30), token_body(30)),
        format!("sk-ant-api03-{}-AA", token_body(90)),
        format!("AKIA{}", token_body(16).to_uppercase()),
        format!("AIza{}", token_body(35)),
        format!("ya29.{}", token_body(60)),
        format!("eyJ{}.eyJ{}.{}", token_body(17), token_body(40), token_body(43)),
        key("\n"),
        key("\\n"),
        key("\n> "),
    ];
    for token in tokens {
        for (before, after) in [("", ""), ("It is ", "."), ("KEY=\"", "\"\n"), ("\\n", "\\n"), ("\x1b[32m", "é")] {
            assert_eq!(redactor(&[]).text(&format!("{before}{token}{after}")), format!("{before}{REDACTED}{after}"));
        }
    }
}

#[test]
fn a_secret_that_is_known_by_its_place_leaves_the_rest_readable() {
    for (before, secret, after) in [
        ("postgres://app:", "hunter2".into(), "@db:5432/app"),
        ("https://ana:", "p@ss:w,rd".into(), "@git.example/app.git"),
        ("redis://:", "s3cret".into(), "@cache"),
        ("-H 'Authorization: Bearer ", token_body(30), "'"),
        ("authorization: Basic ", token_body(16), "\r\n"),
        ("AWS_SECRET_ACCESS_KEY=", token_body(40), ""),
        ("\"SecretAccessKey\": \"", token_body(40), "\","),
        ("https://hooks.slack.com/services/", format!("T1/B1/{}", token_body(24)), " "),
    ] {
        assert_eq!(redactor(&[]).text(&format!("{before}{secret}{after}")), format!("{before}{REDACTED}{after}"));
    }
}

#[test]
fn a_key_that_was_cut_short_is_removed_too() {
    let text = format!("{}\nThat was its start.", &key("\n")[..130]);
    assert_eq!(redactor(&[]).text(&text), "[redacted]\nThat was its start.");
}

#[test]
fn code_and_documentation_pass_untouched() {
    for text in [
        "SLACK_BOT_TOKEN=xoxb-your-token-here",
        "class=\"sk-circle-bounce-delay-animation-wrapper\" task-0123456789abcdef0123456789",
        "format!(\"Bearer {token}\"), Bearer $TOKEN, Bearer YOUR_ACCESS_TOKEN_HERE, bearer authentication",
        "postgres://user:${DB_PASSWORD}@db https://%s:%s@host https://user:password@host",
        "http://localhost:8080/@ana ssh://git@host:22/app.git https://example.com?to=a:b@c",
        "if pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") && pem.ends_with(\"-----END PRIVATE KEY-----\")",
        "The file starts with -----BEGIN PRIVATE KEY----- and goes on",
        "aws_secret_access_key = credentials.secret_access_key; hf_hub_download(); npm_config_registry",
        "commit 4b825dc642cb6eb9a060e54bf8d69288fbee4904, id 6b0d549b-6f03-475a-9600-a35a099950d8",
    ] {
        assert!(matches!(redactor(&["the", ""]).text(text), Cow::Borrowed(_)), "{text}");
    }
}

#[test]
fn a_configured_secret_is_found_in_json_and_urls_and_where_two_overlap() {
    let redactor = redactor(&[" a\"b/c-d\n", "abcdef", "defghi"]);
    assert_eq!(redactor.text(r#"a"b/c-d a\"b/c-d a%22b%2Fc-d"#), [REDACTED; 3].join(" "));
    assert_eq!(redactor.text("xabcdefghix"), "x[redacted]x");
    assert!(!format!("{redactor:?}").contains("abcdef"));
}

#[test]
fn a_binary_file_keeps_its_length() {
    assert_eq!(*redactor(&["hunter2"]).bytes(b"\0\xffhunter2\xfe"), *b"\0\xff*******\xfe");
    assert_eq!(*redactor(&["hunter2"]).bytes(b"\xe9 hunter2"), *b"\xe9 [redacted]");
}

#[test]
fn a_log_record_is_redacted_even_if_it_is_written_in_pieces() {
    let file = Arc::new(tempfile::tempfile().unwrap());
    let log = redactor(&["hunter2"]).writer(file.clone());
    let mut record = log.make_writer();
    record.write_all(b"hun").and_then(|()| record.write_all(b"ter2\n")).unwrap();
    drop(record);
    let subscriber = tracing_subscriber::fmt().json().with_writer(log).finish();
    tracing::subscriber::with_default(subscriber, || tracing::warn!(error = "bad key hunter2"));

    let mut written = String::new();
    (&*file).rewind().and_then(|()| (&*file).read_to_string(&mut written)).unwrap();
    assert!(written.starts_with("[redacted]\n") && written.contains("bad key [redacted]"), "{written}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_surroundings_hide_a_secret_or_break_a_character(
        text in "(sécret!|-----(BEGIN|END) PRIVATE KEY-----|://|Bearer |eyJ|sk-|[a-zA-Z0-9]{1,40}|[-:@. \n]|\\PC){0,30}",
    ) {
        let clean = redactor(&["sécret!"]).bytes(text.as_bytes());
        prop_assert!(!str::from_utf8(&clean).unwrap().contains("sécret!"));
    }
}

#[test]
fn the_shortest_secret_that_a_config_takes_is_redacted() {
    assert_eq!(redactor(&["4711"]).text("The PIN is 4711."), "The PIN is [redacted].");
}

#[test]
fn a_secret_that_lies_across_two_pieces_of_a_file_is_redacted_as_in_one() {
    let redactor = redactor(&["hunter2"]);
    let secrets =
        [key("\n"), format!("Bearer {}", token_body(30)), "https://ana:s3cret@host".into(), "hunter2".into()].join(" ");
    let text = format!("{0}{secrets} task-{1}\n{0}", ".".repeat(70_000), token_body(40));
    let expected = redactor.text(&text);
    // The first piece ends among the secrets, or what is held back of it begins there.
    for split in (0..secrets.len() + 50).step_by(11).flat_map(|offset| [70_000 + offset, 70_000 + (64 << 10) + offset])
    {
        let mut stream = RedactingStream::new(redactor.clone());
        let mut clean = Vec::new();
        for piece in [&text[..split], &text[split..]] {
            stream.push(piece.as_bytes(), &mut clean).unwrap();
        }
        assert_eq!(stream.finish(&mut clean).unwrap(), 4, "split at {split}");
        assert!(clean == expected.as_bytes(), "split at {split}");
    }
}
