//! Recordings of the real programs, played with the client at the keyboard and the output split at random.

use super::*;
use crate::conversation::agent::AskSubject;

const CUT: &str = "stream disconnected before completion: stream closed before response.completed";

/// The same recording is read with everything that its program offers, and with less.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ReplaySource {
    Codex,
    CodexScreen,
    ClaudeHooks,
    ClaudeScreen,
}

const CODEX: [ReplaySource; 2] = [ReplaySource::Codex, ReplaySource::CodexScreen];
const CLAUDE: [ReplaySource; 2] = [ReplaySource::ClaudeHooks, ReplaySource::ClaudeScreen];

/// One entry of a recording.
enum RecordedEntry {
    Output(String),
    Keys(String),
    Hook(Value),
}

fn recording(source: ReplaySource, name: &str) -> Vec<(i64, RecordedEntry)> {
    let program = if CODEX.contains(&source) { "codex" } else { "claude" };
    let lines = |extension| {
        let path = format!("{}/fixtures/terminal/{program}/{name}.{extension}", env!("CARGO_MANIFEST_DIR"));
        std::fs::read_to_string(path).unwrap().lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>()
    };
    let millis = |seconds: &Value| (seconds.as_f64().unwrap() * 1000.0) as i64;
    let cast = lines("cast").into_iter().filter_map(|event| match (event[1].as_str()?, event[2].as_str()?) {
        ("o", text) => Some((millis(&event[0]), RecordedEntry::Output(text.into()))),
        ("i", keys) => Some((millis(&event[0]), RecordedEntry::Keys(keys.into()))),
        _ => None,
    });
    let mut events: Vec<_> = cast.collect();
    if source == ReplaySource::ClaudeHooks {
        events.extend(
            lines("hooks.jsonl").iter().map(|hook| (millis(&hook["t"]), RecordedEntry::Hook(hook["frame"].clone()))),
        );
    }
    events.sort_by_key(|(at, _)| *at);
    events
}

/// Plays a recording up to the keys `until`, and a minute of silence after it. Recorded keys become the instruction
/// that leads to them, and the recording waits for the client to press them.
///
/// No run may end while the program says that it is working, nor later than promised after it says otherwise.
fn play(source: ReplaySource, name: &str, until: Option<&str>) -> TerminalRig {
    let (mut rig, promised) = match source {
        ReplaySource::Codex => (TerminalRig::new("codex"), 3),
        ReplaySource::CodexScreen => (TerminalRig::new("codex-screen"), 10),
        ReplaySource::ClaudeHooks => (TerminalRig::new("claude"), 1),
        ReplaySource::ClaudeScreen => (TerminalRig::new("claude"), 10),
    };
    let mut random = fastrand::Rng::with_seed(name.len() as u64 + source as u64);
    let mut played = 0;
    let mut pasted = false;
    let mut working = Vec::<(Time, Option<Time>)>::new();
    for (at, event) in recording(source, name) {
        rig.wait(at - std::mem::replace(&mut played, at));
        match event {
            RecordedEntry::Output(text) => {
                let last = |signs: &[&str]| signs.iter().filter_map(|sign| text.rfind(sign)).max();
                let begins = ["state=working", "]0;◐", "]0;◑"];
                let ends = ["state=done", "state=error", "state=idle", "]0;✳"];
                let open = working.last_mut().filter(|(_, end)| end.is_none());
                match (open, last(&begins).cmp(&last(&ends))) {
                    (None, std::cmp::Ordering::Greater) => working.push((rig.now, None)),
                    (Some((_, end)), std::cmp::Ordering::Less) => *end = Some(rig.now),
                    _ => {}
                }
                let mut rest = text.as_bytes();
                while !rest.is_empty() {
                    let (piece, after) = rest.split_at(random.usize(1..=rest.len().min(40)));
                    rig.output(piece);
                    rest = after;
                }
            }
            RecordedEntry::Hook(hook) => rig.journal(&hook),
            RecordedEntry::Keys(keys)
                if until.is_some_and(|until| keys.trim_start_matches("\x1b[200~").starts_with(until)) =>
            {
                break;
            }
            // The client types nothing but Esc into a program that is at work.
            RecordedEntry::Keys(keys)
                if keys != "\x1b" && rig.ask.is_none() && matches!(working.last(), Some((_, None))) => {}
            RecordedEntry::Keys(keys) => press(&mut rig, &keys, &mut pasted),
        }
    }
    rig.wait(60_000);
    for (at, end) in &rig.ends {
        let Some((_, Some(stopped))) = working.iter().rfind(|(began, _)| began < at) else {
            assert!(source == ReplaySource::ClaudeHooks, "{source:?} {name}: a false alarm at {at:?}: {end:?}");
            continue;
        };
        let denied = *end == RunEnd::Interrupted;
        assert!(
            stopped <= at || source == ReplaySource::ClaudeHooks,
            "{source:?} {name}: a false alarm at {at:?}: {end:?}"
        );
        assert!(denied || at.since(*stopped).as_secs() < promised, "{source:?} {name}: late at {at:?}: {end:?}");
    }
    rig
}

fn press(rig: &mut TerminalRig, keys: &str, pasted: &mut bool) {
    if let Some(text) = keys.strip_prefix("\x1b[200~").or(keys.contains(' ').then_some(keys)) {
        rig.wait_until(|rig| !rig.running && rig.client.has_reported_ready);
        rig.prompt(text.trim_end_matches("\x1b[201~"));
        rig.wait_until(|rig| rig.typed.last().is_some_and(|keys| keys.starts_with("\x1b[200~")));
        *pasted = true;
        if keys.ends_with('\r') {
            press(rig, "\r", pasted);
        }
    } else if std::mem::take(pasted) {
        rig.wait_until(|rig| rig.typed.last().unwrap() == "\r");
    } else if rig.ask.is_some() {
        rig.reply(if keys == "\x1b" { Reply::Deny } else { Reply::Allow });
    } else if keys == "\x1b" {
        rig.stop();
        rig.wait_until(|rig| rig.typed.last().unwrap() == "\x1b");
    }
}

/// An expected answer or error need only be how the real one begins.
#[track_caller]
fn expect(readers: &[ReplaySource], name: &str, until: Option<&str>, expected: &[RunEnd]) -> Vec<TerminalRig> {
    let agrees = |pair: (&RunEnd, &RunEnd)| match pair {
        (RunEnd::Answered(text), RunEnd::Answered(start)) | (RunEnd::Failed(text), RunEnd::Failed(start)) => {
            text.starts_with(start)
                && !["Ask Codex", "for shortcuts", "Worked for", "───"].iter().any(|it| text.contains(it))
        }
        (end, expected) => end == expected,
    };
    let benches: Vec<_> = readers.iter().map(|&source| play(source, name, until)).collect();
    for (source, rig) in readers.iter().zip(&benches) {
        let ends = rig.outcomes();
        assert!(ends.len() == expected.len() && ends.iter().zip(expected).all(agrees), "{source:?} {name}: {ends:#?}");
        assert_eq!(rig.failure, None, "{source:?} {name}");
        assert_eq!(rig.alarm(), None, "{source:?} {name} goes on polling");
    }
    benches
}

fn retries(rig: &TerminalRig) -> Vec<&str> {
    rig.events
        .iter()
        .filter_map(|event| if let Event::Retrying(cause) = event { Some(&**cause) } else { None })
        .collect()
}

fn subjects(rig: &TerminalRig) -> Vec<&AskSubject> {
    rig.events
        .iter()
        .filter_map(|event| if let Event::Asked(ask) = event { Some(&ask.subject) } else { None })
        .collect()
}

#[test]
fn an_answer_is_read_whole() {
    expect(&CODEX, "answered", None, &[answered("word0 word1 word2 word3")]);
    expect(&CODEX, "idle_30s", None, &[answered("You said: hello")]);
    expect(&CLAUDE, "answered", None, &[answered("word0 word1 word2 word3 word4 word5 word6 word7")]);
    expect(&CLAUDE, "idle", None, &[answered("Echo: ")]);
}

#[test]
fn an_empty_turn_is_silent() {
    expect(&CODEX, "empty_answer", None, &[RunEnd::Silent]);
    expect(&CLAUDE, "empty", None, &[RunEnd::Silent]);
}

#[test]
fn a_failure_is_quoted_in_the_programs_words() {
    expect(&CODEX, "stream_disconnected", None, &[failed(CUT)]);
    expect(&CODEX, "stream_disconnected_inline", None, &[failed(CUT)]);
    expect(&CODEX, "http_401", None, &[failed("unexpected status 401 Unauthorized: Incorrect API key provided.")]);
    expect(&CLAUDE, "api_error", None, &[failed("API Error: 400 mock: bad request")]);
    expect(&CLAUDE, "stream_cut", None, &[failed("API Error: Connection dropped (ECONNRESET).")]);
}

#[test]
fn errors_that_are_redrawn_are_not_quoted_again() {
    let mut ends = ["one", "two", "three", "four"].map(|word| answered(&format!("You said: {word}"))).to_vec();
    ends.extend(["unexpected status 401", "unexpected status 503", CUT, "unexpected status 401"].map(failed));
    ends.push(RunEnd::Silent);
    expect(&CODEX, "errors_on_full_screen", None, &ends);
}

#[test]
fn a_retry_gives_its_cause_and_is_not_an_end() {
    let benches = expect(&CODEX, "model_unreachable", None, &[]);
    assert_eq!(retries(&benches[0]), ["Reconnecting... waiting for network: Connection failed: error sending request"]);

    for rig in expect(&CLAUDE, "retry", None, &[failed("API Error: Request rejected (429)")]) {
        assert!(retries(&rig).len() == 3 && retries(&rig)[0] == "API error: attempt 1/3", "{:?}", retries(&rig));
    }
}

#[test]
fn a_silent_tool_is_neither_an_end_nor_progress() {
    let mut benches = expect(&CODEX, "silent_tool", None, &[answered("Tool result: ")]);
    benches.extend(expect(&[ReplaySource::ClaudeHooks], "long_tool", None, &[answered("The tool returned.")]));
    benches.extend(expect(&[ReplaySource::ClaudeScreen], "long_tool", None, &[answered("Running it.")]));
    for rig in benches {
        let progress = rig.count(|event| *event == Event::Progress);
        assert!((1..10).contains(&progress), "{progress} in hundreds of redraws");
    }
}

#[test]
fn an_approval_reads_as_waiting() {
    for rig in expect(&CODEX, "approval", None, &[answered("")]) {
        assert!(matches!(subjects(&rig)[..], [AskSubject::Screen(shown)] if shown.contains("$ touch approved.txt")));
        assert_eq!(rig.typed.last().unwrap(), "y");
    }
    let benches = expect(&CLAUDE, "permission", None, &[answered(""), RunEnd::Interrupted]);
    assert_eq!(subjects(&benches[0]), [&AskSubject::Command("touch probe.txt".into()); 2]);
    assert_eq!(subjects(&benches[1]).len(), 2);
}

#[test]
fn an_interrupt_is_confirmed() {
    let mut benches = expect(&CODEX, "esc_interrupt", Some("/stop"), &[RunEnd::Interrupted]);
    benches.extend(expect(&CLAUDE, "interrupt", None, &[const { RunEnd::Interrupted }; 3]));
    for rig in benches {
        assert_eq!(rig.count(|event| matches!(event, Event::StopDone(..))), rig.ends.len());
    }
}

#[test]
fn a_dialog_at_the_start_is_reported_with_its_text() {
    for (source, name, until, words) in [
        (ReplaySource::Codex, "first_run_dialogs", "\r", "rust"),
        (ReplaySource::Codex, "first_run_dialogs", "2", "Try new model"),
        (ReplaySource::CodexScreen, "first_run_dialogs", "2", "Try new model"),
        (ReplaySource::ClaudeScreen, "first_run_dialogs", "\x1b[B", "Trust this folder?"),
        (ReplaySource::ClaudeScreen, "first_run_offline", "\r", "Unable to connect"),
    ] {
        let rig = play(source, name, Some(until));
        assert!(
            rig.failure.as_ref().is_some_and(|it| it.contains("dialog") && it.contains(words)),
            "{source:?} {words}: {:?}",
            rig.failure
        );
        assert!(!rig.client.has_reported_ready);
    }
}

#[test]
fn a_message_that_someone_else_queued_keeps_a_stop_unconfirmed_until_it_has_run() {
    expect(&[ReplaySource::ClaudeScreen], "interrupt_queued", None, &[RunEnd::Interrupted]);
}

#[test]
fn a_prompt_is_found_however_it_is_echoed() {
    let ends = ["Echo: short", "Echo: long", "Echo: "].map(answered);
    expect(&[ReplaySource::ClaudeScreen], "typing", Some("!touch"), &ends);
}
