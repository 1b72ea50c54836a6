//! Orders of events that the real programs only sometimes produce.

use serde_json::json;

use super::*;
use crate::conversation::agent::{AskSubject, RemainingTasks, StopReport};

const CODEX: &str = "› Ask Codex to do anything";
const CLAUDE: &str = "──────────────────────────────\n❯";
const WORKING: &str = "Working (1s • esc to interrupt)";

impl Bench {
    /// Redraws the whole screen, reports a state, and lets the client take it in.
    fn draw(&mut self, state: &str, screen: &str) {
        self.output(format!("\x1b[?2004h\x1b[2J\x1b[H{}\x1b]7501;state={state}\x07", screen.replace('\n', "\r\n")));
        self.wait(400);
    }

    /// A program that has been given the prompt "go", and has not yet reacted to Enter.
    fn prompted(agent: &str, composer: &str) -> Self {
        let mut bench = Self::new(agent);
        bench.output("\x1b]0;01a2aceb-5c85-7022-9a2e-69117...\x07");
        bench.draw("idle", composer);
        bench.wait_until(|bench| bench.client.has_reported_ready);
        bench.prompt("go");
        bench.wait(1);
        bench.draw("idle", &format!("{composer} go"));
        assert_eq!(bench.typed.last().unwrap(), "\r");
        bench
    }

    fn working(agent: &str, composer: &str) -> Self {
        let mut bench = Self::prompted(agent, composer);
        bench.draw("working", &format!("› go\n\n{WORKING}\n{composer}"));
        bench
    }

    fn rollout(&mut self, payload: Value) {
        self.journal(&json!({"type": "event_msg", "payload": payload}));
    }

    fn hook(&mut self, name: &str, mut payload: Value) {
        payload["hook_event_name"] = name.into();
        self.journal(&payload);
    }

    fn wants(&mut self, command: &str) {
        let arguments = json!({"cmd": command}).to_string();
        self.rollout(json!({"type": "function_call", "call_id": command, "arguments": arguments}));
    }

    fn dialog(&mut self, command: &str) {
        self.draw("blocked", &format!("› go\n\n  Would you like to run this?\n\n  $ {command}\n\n› 1. Yes"));
    }
}

#[test]
fn a_journal_that_lags_still_gives_the_exact_answer() {
    let mut bench = Bench::working("codex", CODEX);
    bench.draw("done", &format!("› go\n\n• bold\n{CODEX}"));
    bench.wait(3000);
    bench.rollout(json!({"type": "task_started"}));
    bench.rollout(json!({"type": "task_complete", "last_agent_message": "**bold**"}));
    assert_eq!(bench.outcomes(), [answered("**bold**")]);
}

#[test]
fn a_journal_that_comes_after_the_screens_answer_does_not_repeat_it() {
    let mut bench = Bench::working("codex", CODEX);
    bench.draw("done", &format!("› go\n\n• bold\n{CODEX}"));
    bench.wait(9000);
    bench.rollout(json!({"type": "task_started"}));
    bench.rollout(json!({"type": "task_complete", "last_agent_message": "**bold**"}));
    assert_eq!(bench.outcomes(), [answered("bold")]);
}

#[test]
fn a_composer_shown_between_two_steps_does_not_end_the_run() {
    let mut bench = Bench::working("codex-screen", CODEX);
    bench.draw("", &format!("› go\n\n• One.\n{CODEX}"));
    bench.wait(2000);
    bench.draw("", &format!("› go\n\n• One.\n{WORKING}\n{CODEX}"));
    bench.wait(1_800_000);
    assert_eq!((bench.outcomes(), bench.running), (vec![], true));
}

#[test]
fn work_that_resumes_after_settling_is_a_new_run() {
    let mut bench = Bench::working("codex-screen", CODEX);
    bench.draw("", &format!("› go\n\n• One.\n{CODEX}"));
    bench.wait(9000);
    bench.draw("", &format!("› go\n\n• One.\n{WORKING}\n{CODEX}"));
    bench.draw("", &format!("› go\n\n• One.\n• Two.\n{CODEX}"));
    bench.wait(9000);
    assert_eq!(bench.outcomes(), [answered("One."), answered("Two.")]);
}

#[test]
fn a_lost_enter_is_pressed_again_and_then_reported() {
    let mut bench = Bench::prompted("codex", CODEX);
    bench.wait(3000);
    assert_eq!(bench.typed[1..], ["\r", "\r"]);
    bench.wait(40_000);
    assert!(bench.failure.unwrap().contains("did not take the message"));
}

#[test]
fn an_enter_that_became_a_line_break_is_pressed_again() {
    let mut bench = Bench::prompted("gemini", " > Type your message");
    bench.draw("", " > go\n\n\n workspace");
    bench.wait(2000);
    assert_eq!((bench.typed.len(), bench.running), (3, false));
    bench.draw("", " > go\n\n Thinking... (esc to cancel, 0s)\n > Type your message");
    assert!(bench.running);
}

#[test]
fn enter_does_not_answer_a_dialog_that_comes_while_the_first_prompt_is_typed() {
    let mut bench = Bench::new("codex-screen");
    bench.draw("", CODEX);
    bench.wait_until(|bench| bench.client.has_reported_ready);
    bench.prompt("go");
    bench.draw("", "  Trust this folder?\n\n› 1. Trust and continue");
    assert!(bench.typed.len() == 1 && bench.failure.unwrap().contains("Trust this folder?"));
}

#[test]
fn a_prompt_is_never_typed_into_a_dialog() {
    let mut bench = Bench::new("codex");
    bench.draw("idle", CODEX);
    bench.draw("idle", "› earlier\n\n  Switch to a cheaper model?\n\n› 1. Yes\n  2. No");
    bench.prompt("go");
    bench.wait(20_000);
    assert!(bench.typed.is_empty() && bench.failure.unwrap().contains("cheaper model"));
}

#[test]
fn a_stop_before_enter_clears_the_composer_and_drops_the_prompt() {
    let mut bench = Bench::new("codex");
    bench.draw("idle", CODEX);
    bench.prompt("go");
    bench.stop();
    bench.wait(9000);
    assert_eq!(bench.typed[1..], ["\x03"]);
    assert!(bench.events.contains(&Event::Dropped("go".into())) && bench.is_stop_done());
}

#[test]
fn a_stop_just_after_enter_waits_for_the_run_and_interrupts_it() {
    let mut bench = Bench::prompted("codex", CODEX);
    bench.stop();
    assert!(!bench.is_stop_done());
    bench.draw("working", &format!("› go\n\n{WORKING}\n{CODEX}"));
    assert_eq!(bench.typed.last().unwrap(), "\x1b");
    bench.draw("idle", &format!("› go\n{CODEX}"));
    bench.wait_until(Bench::is_stop_done);
    assert_eq!(bench.outcomes(), [RunEnd::Interrupted]);
}

#[test]
fn a_stop_that_comes_while_the_run_settles_presses_nothing_and_keeps_the_answer() {
    let mut bench = Bench::working("codex-screen", CODEX);
    bench.draw("", &format!("› go\n\n• Done.\n{CODEX}"));
    bench.stop();
    bench.wait_until(Bench::is_stop_done);
    assert_eq!((bench.typed.len(), bench.outcomes()), (2, vec![answered("Done.")]));
}

#[test]
fn a_longer_command_is_not_mistaken_for_the_one_in_the_journal() {
    let mut bench = Bench::working("codex", CODEX);
    bench.wants("ls");
    bench.dialog("ls; rm -r src");
    bench.wait(2000);
    assert!(matches!(&bench.ask.unwrap().subject, AskSubject::Screen(shown) if shown.contains("rm -r src")));
}

#[test]
fn an_answer_does_not_reach_the_dialog_that_took_its_place() {
    let mut bench = Bench::working("codex", CODEX);
    bench.wants("ls");
    bench.dialog("ls");
    bench.output("\x1b[5;5Hrm");
    bench.reply(Reply::Allow);
    bench.wait(2000);
    assert_eq!(bench.typed.len(), 2);
    assert!(matches!(&bench.ask.unwrap().subject, AskSubject::Screen(shown) if shown.contains("$ rm")));
}

#[test]
fn a_dialog_that_is_reported_before_it_is_drawn_is_not_answered_into_the_composer() {
    let mut bench = Bench::working("claude", CLAUDE);
    bench.hook("PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": "make"}}));
    bench.draw("blocked", &format!("❯ go\n  Waiting for permission…\n{CLAUDE}"));
    bench.wait(2000);
    assert_eq!(bench.ask, None);

    bench.draw("blocked", &format!("❯ go\n{}\n make\n Do you want to proceed?\n ❯ 1. Yes", "─".repeat(30)));
    assert_eq!(bench.ask.unwrap().subject, AskSubject::Command("make".into()));
}

#[test]
fn the_same_dialog_twice_is_two_requests_and_each_is_allowed_once() {
    let mut bench = Bench::working("codex", CODEX);
    for _ in 0..2 {
        bench.wants("make");
        bench.dialog("make");
        bench.reply(Reply::AllowForThread);
        bench.draw("working", &format!("› go\n\n{WORKING}\n{CODEX}"));
    }
    assert_eq!(bench.typed[2..], ["y", "y"]);
}

#[test]
fn background_work_is_ended_by_a_restart_and_never_in_part() {
    let mut bench = Bench::working("claude", CLAUDE);
    bench.hook("UserPromptSubmit", json!({"session_id": "s"}));
    let tasks = json!([{"id": "a", "type": "shell", "command": "make"}, {"id": "b", "type": "subagent", "description": "Review"}]);
    bench.hook("Stop", json!({"last_assistant_message": "Started.", "background_tasks": tasks}));

    bench.feed(MachineInput::Stop(StopOrder { id: StopId(7), scope: StopScope::Tasks(vec!["a".into()]) }));
    let refused =
        Event::StopDone(StopId(7), StopReport { remains: RemainingTasks::StillRunning, ..StopReport::default() });
    assert_eq!((bench.events.last(), bench.restarts), (Some(&refused), 0));

    bench.stop();
    let done = Event::StopDone(StopId(1), StopReport { commands: 1, helpers: 1, ..StopReport::default() });
    assert!(bench.events.ends_with(&[Event::Tasks(Vec::new()), done]));
    assert_eq!((bench.restarts, &bench.client.launch.session), (1, &Some("s".into())));
}

#[test]
fn the_answer_after_a_users_own_stop_hook_is_not_lost() {
    let mut bench = Bench::working("claude", CLAUDE);
    bench.hook("UserPromptSubmit", json!({}));
    bench.hook("Stop", json!({"last_assistant_message": "Done.", "stop_hook_active": false}));
    bench.hook("Stop", json!({"last_assistant_message": "Now with tests.", "stop_hook_active": true}));
    assert_eq!(bench.outcomes(), [answered("Done."), answered("Now with tests.")]);
}

#[test]
fn an_answer_that_a_hook_refuses_is_kept_whole_and_once_however_the_hooks_and_the_transcript_interleave() {
    let wrote = |id: &str, text: &str, stop_reason: &str| {
        let content = json!([{"type": "text", "text": text}]);
        json!({"type": "assistant", "message": {"id": id, "content": content, "stop_reason": stop_reason}})
    };
    let sent_back = json!({"type": "user", "isMeta": true});
    let rows = [
        json!({"type": "user", "promptSource": "typed"}),
        wrote("1", "The first ha", "max_tokens"),
        sent_back.clone(),
        wrote("2", "lf and the rest.", "end_turn"),
        sent_back,
        wrote("3", "They pass.", "end_turn"),
    ];
    for rows_before_first_stop in 0..=rows.len() {
        for rows_before_second_stop in rows_before_first_stop..=rows.len() {
            let mut bench = Bench::working("claude", CLAUDE);
            bench.has_transcript = true;
            bench.hook("UserPromptSubmit", json!({"transcript_path": "/t.jsonl", "prompt_id": "p"}));
            rows[..rows_before_first_stop].iter().for_each(|row| bench.journal(row));
            bench.hook("Stop", json!({"last_assistant_message": "lf and the rest."}));
            rows[rows_before_first_stop..rows_before_second_stop].iter().for_each(|row| bench.journal(row));
            bench.hook("Stop", json!({"last_assistant_message": "They pass.", "stop_hook_active": true}));
            rows[rows_before_second_stop..].iter().for_each(|row| bench.journal(row));

            let texts = Vec::from_iter(bench.events.iter().filter_map(|event| match event {
                Event::Passage(passage) => Some(passage.text.as_str()),
                Event::RunEnded(_, RunEnd::Answered(text)) => Some(text.as_str()),
                _ => None,
            }));
            let order = (rows_before_first_stop, rows_before_second_stop);
            assert_eq!(texts, ["The first half and the rest.", "They pass."], "{order:?}");
            assert!(!bench.running, "{order:?}");
        }
    }
}
