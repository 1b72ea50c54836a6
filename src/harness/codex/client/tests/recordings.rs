//! Replays what a real Codex sent.

use super::*;
use crate::conversation::agent::{AskSubject, Question};

/// Sends each recorded prompt, and passes on every notification and request.
fn replay(name: &str) -> CodexRig {
    let text = std::fs::read_to_string(format!("{}/fixtures/codex/{name}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let thread = lines.iter().find_map(|line| line["frame"]["result"]["thread"]["id"].as_str()).unwrap();
    let mut rig = CodexRig::ready_as(thread);
    for line in &lines {
        let frame = &line["frame"];
        if frame["method"] == "turn/start" {
            rig.prompt(frame["params"]["clientUserMessageId"].as_str().unwrap_or("unnamed"), "Hello");
        } else if line["dir"] == "recv" && frame["method"].is_string() {
            rig.receive(frame.clone());
        }
    }
    rig
}

/// The outcomes in short, without the runs' ids.
fn story(name: &str) -> Vec<String> {
    let words = |event| match event {
        Event::RunStarted(_) => None,
        Event::RunEnded(_, end) => Some(format!("{end:?}")),
        Event::Received(id) => Some(id.to_string()),
        other => Some(format!("{other:?}")),
    };
    replay(name).outcomes().into_iter().filter_map(words).collect()
}

#[test]
fn a_follow_up_abandons_the_stream_and_shares_one_answer() {
    assert_eq!(story("coalesce_during_stream"), ["c1", "c2", r#"Answered("You said: second")"#]);
}

#[test]
fn two_answers_in_one_turn_are_both_delivered_and_their_tokens_added() {
    let name = "coalesce_during_stream_no_instant_interrupt";
    let story = story(name);
    assert!(story[1].starts_with(r#"Passage(Passage { text: "word0 "#), "{story:?}");
    assert_eq!(story[2..], ["c2", r#"Answered("You said: second")"#]);
    assert_eq!(replay(name).tokens().total(), 240);
}

#[test]
fn a_follow_up_that_is_echoed_after_the_failure_shares_it() {
    let failed = r#"Failed("stream disconnected before completion: idle timeout waiting for SSE")"#;
    assert_eq!(story("coalesce_then_failure"), ["c1", "c2", failed]);
}

#[test]
fn nothing_a_blank_and_commentary_are_no_answer() {
    let mut story = story("empty_answer");
    assert!(story.remove(5).ends_with("finished: false })"), "{story:?}");
    assert_eq!(story, ["c1", "Silent", "c2", "Silent", "c3", "Silent"]);
}

#[test]
fn a_retry_gives_its_cause_and_not_its_count() {
    for (name, cause) in [("error_401", "401 Unauthorized"), ("error_model_unreachable", "error sending request")] {
        let retry =
            replay(name).last(|event| if let Event::Retrying(cause) = event { Some(cause.clone()) } else { None });
        assert!(retry.as_ref().is_some_and(|retry| retry.contains(cause)), "{retry:?}");
    }
}

#[test]
fn a_cut_fragment_is_forgotten_when_the_retry_answers() {
    let story = story("error_stream_cut_recovers");
    assert!(story.len() == 2 && story[1].starts_with("Answered"), "{story:?}");
}

#[test]
fn async_messages_are_posted_and_are_never_the_answer() {
    let question = Question { text: "Which colour?".into(), options: vec!["Red".into(), "Blue".into()] };
    let story = story("async_question_and_message");
    let asked = format!("{:?}", Event::AskedWithoutBlocking(vec![question]));
    assert_eq!(story[1..5], [&asked, "Silent", "c2", r#"InterimMessage("Heads up: still working.")"#]);
    assert!(story[5].starts_with("Answered"), "{story:?}");
}

#[test]
fn a_file_change_is_asked_for_with_the_diff_from_its_item() {
    let rig = replay("approval_file_change_and_diff");
    let subject = rig.last(|event| if let Event::Asked(ask) = event { Some(ask.subject.clone()) } else { None });
    assert_eq!(subject, Some(AskSubject::Diff("--- /dev/null\n+++ /workspace/hello.txt\n+hello\n".into())));
}

#[test]
fn nested_helpers_of_both_generations_are_listed_until_they_end() {
    for name in ["subagents_v1_nested", "subagents_v2_nested"] {
        let rig = replay(name);
        let most = rig.events.iter().map(|event| if let Event::Tasks(tasks) = event { tasks.len() } else { 0 }).max();
        assert_eq!((most, rig.tasks()), (Some(2), Vec::new()), "{name}");
    }
}
