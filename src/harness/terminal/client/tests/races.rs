//! Orders of events that the real programs only sometimes produce.

use serde_json::json;

use super::*;
use crate::conversation::agent::{AskSubject, RemainingTasks, StopReport};

const CODEX: &str = "› Ask Codex to do anything";
const CLAUDE: &str = "──────────────────────────────\n❯";
const WORKING: &str = "Working (1s • esc to interrupt)";

impl TerminalRig {
    /// Redraws the whole screen, reports a state, and lets the client take it in.
    fn draw(&mut self, state: &str, screen: &str) {
        self.output(format!("\x1b[?2004h\x1b[2J\x1b[H{}\x1b]7501;state={state}\x07", screen.replace('\n', "\r\n")));
        self.wait(400);
    }

    /// A program that has been given the prompt "go", and has not yet reacted to Enter.
    fn prompted(agent: &str, composer: &str) -> Self {
        let mut rig = Self::new(agent);
        rig.output("\x1b]0;01a2aceb-5c85-7022-9a2e-69117...\x07");
        rig.draw("idle", composer);
        rig.wait_until(|rig| rig.client.has_reported_ready);
        rig.prompt("go");
        rig.wait(1);
        rig.draw("idle", &format!("{composer} go"));
        assert_eq!(rig.typed.last().unwrap(), "\r");
        rig
    }

    fn working(agent: &str, composer: &str) -> Self {
        let mut rig = Self::prompted(agent, composer);
        rig.draw("working", &format!("› go\n\n{WORKING}\n{composer}"));
        rig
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
    let mut rig = TerminalRig::working("codex", CODEX);
    rig.draw("done", &format!("› go\n\n• bold\n{CODEX}"));
    rig.wait(3000);
    rig.rollout(json!({"type": "task_started"}));
    rig.rollout(json!({"type": "task_complete", "last_agent_message": "**bold**"}));
    assert_eq!(rig.outcomes(), [answered("**bold**")]);
}

#[test]
fn a_journal_that_comes_after_the_screens_answer_does_not_repeat_it() {
    let mut rig = TerminalRig::working("codex", CODEX);
    rig.draw("done", &format!("› go\n\n• bold\n{CODEX}"));
    rig.wait(9000);
    rig.rollout(json!({"type": "task_started"}));
    rig.rollout(json!({"type": "task_complete", "last_agent_message": "**bold**"}));
    assert_eq!(rig.outcomes(), [answered("bold")]);
}

#[test]
fn a_composer_shown_between_two_steps_does_not_end_the_run() {
    let mut rig = TerminalRig::working("codex-screen", CODEX);
    rig.draw("", &format!("› go\n\n• One.\n{CODEX}"));
    rig.wait(2000);
    rig.draw("", &format!("› go\n\n• One.\n{WORKING}\n{CODEX}"));
    rig.wait(1_800_000);
    assert_eq!((rig.outcomes(), rig.running), (vec![], true));
}

#[test]
fn work_that_resumes_after_settling_is_a_new_run() {
    let mut rig = TerminalRig::working("codex-screen", CODEX);
    rig.draw("", &format!("› go\n\n• One.\n{CODEX}"));
    rig.wait(9000);
    rig.draw("", &format!("› go\n\n• One.\n{WORKING}\n{CODEX}"));
    rig.draw("", &format!("› go\n\n• One.\n• Two.\n{CODEX}"));
    rig.wait(9000);
    assert_eq!(rig.outcomes(), [answered("One."), answered("Two.")]);
}

#[test]
fn a_lost_enter_is_pressed_again_and_then_reported() {
    let mut rig = TerminalRig::prompted("codex", CODEX);
    rig.wait(3000);
    assert_eq!(rig.typed[1..], ["\r", "\r"]);
    rig.wait(40_000);
    assert!(rig.failure.unwrap().contains("did not take the message"));
}

#[test]
fn an_enter_that_became_a_line_break_is_pressed_again() {
    let mut rig = TerminalRig::prompted("gemini", " > Type your message");
    rig.draw("", " > go\n\n\n workspace");
    rig.wait(2000);
    assert_eq!((rig.typed.len(), rig.running), (3, false));
    rig.draw("", " > go\n\n Thinking... (esc to cancel, 0s)\n > Type your message");
    assert!(rig.running);
}

#[test]
fn enter_does_not_answer_a_dialog_that_comes_while_the_first_prompt_is_typed() {
    let mut rig = TerminalRig::new("codex-screen");
    rig.draw("", CODEX);
    rig.wait_until(|rig| rig.client.has_reported_ready);
    rig.prompt("go");
    rig.draw("", "  Trust this folder?\n\n› 1. Trust and continue");
    assert!(rig.typed.len() == 1 && rig.failure.unwrap().contains("Trust this folder?"));
}

#[test]
fn a_prompt_is_never_typed_into_a_dialog() {
    let mut rig = TerminalRig::new("codex");
    rig.draw("idle", CODEX);
    rig.draw("idle", "› earlier\n\n  Switch to a cheaper model?\n\n› 1. Yes\n  2. No");
    rig.prompt("go");
    rig.wait(20_000);
    assert!(rig.typed.is_empty() && rig.failure.unwrap().contains("cheaper model"));
}

#[test]
fn a_stop_before_enter_clears_the_composer_and_drops_the_prompt() {
    let mut rig = TerminalRig::new("codex");
    rig.draw("idle", CODEX);
    rig.prompt("go");
    rig.stop();
    rig.wait(9000);
    assert_eq!(rig.typed[1..], ["\x03"]);
    assert!(rig.events.contains(&Event::Dropped("go".into())) && rig.is_stop_done());
}

#[test]
fn a_stop_just_after_enter_waits_for_the_run_and_interrupts_it() {
    let mut rig = TerminalRig::prompted("codex", CODEX);
    rig.stop();
    assert!(!rig.is_stop_done());
    rig.draw("working", &format!("› go\n\n{WORKING}\n{CODEX}"));
    assert_eq!(rig.typed.last().unwrap(), "\x1b");
    rig.draw("idle", &format!("› go\n{CODEX}"));
    rig.wait_until(TerminalRig::is_stop_done);
    assert_eq!(rig.outcomes(), [RunEnd::Interrupted]);
}

#[test]
fn a_stop_that_comes_while_the_run_settles_presses_nothing_and_keeps_the_answer() {
    let mut rig = TerminalRig::working("codex-screen", CODEX);
    rig.draw("", &format!("› go\n\n• Done.\n{CODEX}"));
    rig.stop();
    rig.wait_until(TerminalRig::is_stop_done);
    assert_eq!((rig.typed.len(), rig.outcomes()), (2, vec![answered("Done.")]));
}

#[test]
fn a_longer_command_is_not_mistaken_for_the_one_in_the_journal() {
    let mut rig = TerminalRig::working("codex", CODEX);
    rig.wants("ls");
    rig.dialog("ls; rm -r src");
    rig.wait(2000);
    assert!(matches!(&rig.ask.unwrap().subject, AskSubject::Screen(shown) if shown.contains("rm -r src")));
}

#[test]
fn an_answer_does_not_reach_the_dialog_that_took_its_place() {
    let mut rig = TerminalRig::working("codex", CODEX);
    rig.wants("ls");
    rig.dialog("ls");
    rig.output("\x1b[5;5Hrm");
    rig.reply(Reply::Allow);
    rig.wait(2000);
    assert_eq!(rig.typed.len(), 2);
    assert!(matches!(&rig.ask.unwrap().subject, AskSubject::Screen(shown) if shown.contains("$ rm")));
}

#[test]
fn a_dialog_that_is_reported_before_it_is_drawn_is_not_answered_into_the_composer() {
    let mut rig = TerminalRig::working("claude", CLAUDE);
    rig.hook("PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": "make"}}));
    rig.draw("blocked", &format!("❯ go\n  Waiting for permission…\n{CLAUDE}"));
    rig.wait(2000);
    assert_eq!(rig.ask, None);

    rig.draw("blocked", &format!("❯ go\n{}\n make\n Do you want to proceed?\n ❯ 1. Yes", "─".repeat(30)));
    assert_eq!(rig.ask.unwrap().subject, AskSubject::Command("make".into()));
}

#[test]
fn the_same_dialog_twice_is_two_requests_and_each_is_allowed_once() {
    let mut rig = TerminalRig::working("codex", CODEX);
    for _ in 0..2 {
        rig.wants("make");
        rig.dialog("make");
        rig.reply(Reply::AllowForThread);
        rig.draw("working", &format!("› go\n\n{WORKING}\n{CODEX}"));
    }
    assert_eq!(rig.typed[2..], ["y", "y"]);
}

#[test]
fn background_work_is_ended_by_a_restart_and_never_in_part() {
    let mut rig = TerminalRig::working("claude", CLAUDE);
    rig.hook("UserPromptSubmit", json!({"session_id": "s"}));
    let tasks = json!([{"id": "a", "type": "shell", "command": "make"}, {"id": "b", "type": "subagent", "description": "Review"}]);
    rig.hook("Stop", json!({"last_assistant_message": "Started.", "background_tasks": tasks}));

    rig.feed(MachineInput::Stop(StopOrder { id: StopId(7), scope: StopScope::Tasks(vec!["a".into()]) }));
    let refused =
        Event::StopDone(StopId(7), StopReport { remains: RemainingTasks::StillRunning, ..StopReport::default() });
    assert_eq!((rig.events.last(), rig.restarts), (Some(&refused), 0));

    rig.stop();
    let done = Event::StopDone(StopId(1), StopReport { commands: 1, helpers: 1, ..StopReport::default() });
    assert!(rig.events.ends_with(&[Event::Tasks(Vec::new()), done]));
    assert_eq!((rig.restarts, &rig.client.launch.session), (1, &Some("s".into())));
}

#[test]
fn the_answer_after_a_users_own_stop_hook_is_not_lost() {
    let mut rig = TerminalRig::working("claude", CLAUDE);
    rig.hook("UserPromptSubmit", json!({}));
    rig.hook("Stop", json!({"last_assistant_message": "Done.", "stop_hook_active": false}));
    rig.hook("Stop", json!({"last_assistant_message": "Now with tests.", "stop_hook_active": true}));
    assert_eq!(rig.outcomes(), [answered("Done."), answered("Now with tests.")]);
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
            let mut rig = TerminalRig::working("claude", CLAUDE);
            rig.has_transcript = true;
            rig.hook("UserPromptSubmit", json!({"transcript_path": "/t.jsonl", "prompt_id": "p"}));
            rows[..rows_before_first_stop].iter().for_each(|row| rig.journal(row));
            rig.hook("Stop", json!({"last_assistant_message": "lf and the rest."}));
            rows[rows_before_first_stop..rows_before_second_stop].iter().for_each(|row| rig.journal(row));
            rig.hook("Stop", json!({"last_assistant_message": "They pass.", "stop_hook_active": true}));
            rows[rows_before_second_stop..].iter().for_each(|row| rig.journal(row));

            let texts = Vec::from_iter(rig.events.iter().filter_map(|event| match event {
                Event::Passage(passage) => Some(passage.text.as_str()),
                Event::RunEnded(_, RunEnd::Answered(text)) => Some(text.as_str()),
                _ => None,
            }));
            let order = (rows_before_first_stop, rows_before_second_stop);
            assert_eq!(texts, ["The first half and the rest.", "They pass."], "{order:?}");
            assert!(!rig.running, "{order:?}");
        }
    }
}
