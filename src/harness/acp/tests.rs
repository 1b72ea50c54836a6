use std::collections::HashMap;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::client::AcpClient;
use super::known_agent;
use super::message::ANSWER_LIMIT;
use super::run::MAX_OPEN_CALLS;
use super::session::AcpSession;
use crate::config::Permissions;
use crate::conversation::StopId;
use crate::conversation::agent::{AgentExit, AskSubject, Event, RemainingTasks, Reply, RunEnd, StopReport, Usage};
use crate::harness::machine::asks::MAX_OPEN_ASKS;
use crate::harness::machine::testing::{self, answered, failed, finished, moves, seeded, unfinished};
use crate::harness::machine::{MachineEffect, MachineInput};

type Bench = testing::Bench<AcpClient>;

fn launch(session: Option<&str>, model: Option<&str>, permissions: Permissions) -> Bench {
    let session = AcpSession::new(
        "Agent".into(),
        "/workspace".into(),
        session.map(Into::into),
        model.map(Into::into),
        permissions,
    );
    Bench::new(AcpClient::new(session))
}

impl Bench {
    fn called(&self, method: &str) -> Vec<&Value> {
        self.sent.iter().filter(|frame| frame["method"] == method).collect()
    }

    /// Answers our newest call of `method`. `key` is `result` or `error`.
    fn answer(&mut self, method: &str, key: &str, body: Value) {
        let id = self.called(method).last().unwrap_or_else(|| panic!("{method} was not called"))["id"].clone();
        self.receive(json!({"id": id, key: body}));
    }

    fn update(&mut self, update: Value) {
        self.receive(json!({"method": "session/update", "params": {"sessionId": "s", "update": update}}));
    }

    fn say(&mut self, text: &str) {
        self.update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}));
    }

    fn finish(&mut self, reason: &str) {
        self.answer("session/prompt", "result", json!({"stopReason": reason}));
    }

    fn ask(&mut self, call: Value) {
        let options = ["allow_always", "allow_once", "reject_once"].map(|kind| json!({"optionId": kind, "kind": kind}));
        let params = json!({"sessionId": "s", "toolCall": call, "options": options});
        self.receive(json!({"id": 0, "method": "session/request_permission", "params": params}));
    }

    fn reply(&mut self, reply: Reply) {
        self.feed(MachineInput::Reply(self.asks().pop().unwrap().id, reply));
    }

    /// How we answered each request for approval.
    fn outcomes(&self) -> Vec<&str> {
        let outcomes = self.sent.iter().map(|frame| &frame["result"]["outcome"]);
        outcomes.filter_map(|outcome| outcome["optionId"].as_str().or(outcome["outcome"].as_str())).collect()
    }
}

/// In its first turn.
fn working(permissions: Permissions) -> Bench {
    let mut bench = launch(None, None, permissions);
    bench.answer("initialize", "result", json!({"protocolVersion": 1}));
    bench.answer("session/new", "result", json!({"sessionId": "s"}));
    bench.prompt("first", "Hello");
    bench
}

/// Does what the recorded client did, and receives what the agent said.
fn replay(recording: &str, process: usize, session: Option<&str>) -> Bench {
    let mut bench = launch(session, None, Permissions::Ask);
    let mut methods = HashMap::new();
    bench.replay(&format!("acp/{recording}"), process, |bench, mut frame, is_ours| {
        let (id, method) = (frame["id"].to_string(), frame["method"].as_str().map(str::to_owned));
        match (is_ours, method.as_deref()) {
            (true, _) if frame["params"]["sessionId"] == "nope" || frame["method"] == "nope/nope" => {}
            (true, Some("session/cancel")) => bench.stop_everything(),
            (true, Some(method)) => {
                if method == "session/prompt" {
                    // The recorded client never loaded the session after a pause in an answer.
                    if bench.sent.last().is_some_and(|frame| frame["method"] == "session/load") {
                        bench.answer("session/load", "error", json!({}));
                    }
                    bench.prompt(&id, "Hello");
                }
                methods.insert(id, method.to_owned());
            }
            (true, None) => {
                let allowed = frame["result"]["outcome"]["optionId"].as_str().is_some_and(|id| id.ends_with("once"));
                bench.reply(if allowed { Reply::Allow } else { Reply::Deny });
            }
            (false, Some(_)) => {
                if session.is_some() {
                    frame["params"]["sessionId"] = json!(session);
                }
                bench.receive(frame);
            }
            (false, None) => {
                let key = if frame["error"].is_object() { "error" } else { "result" };
                methods.get(&id).into_iter().for_each(|method| bench.answer(method, key, frame[key].take()));
            }
        }
    });
    bench.check_contract();
    bench
}

fn command(line: &str) -> Value {
    json!({"toolCallId": "call", "kind": "execute", "title": "Shell", "rawInput": {"command": line}})
}

fn edit(path: &str) -> Value {
    json!({"toolCallId": "call", "kind": "edit", "content": [{"type": "diff", "path": path, "oldText": "a\n", "newText": "b\n"}]})
}

#[test]
fn narration_is_not_the_answer_and_a_denial_that_ends_the_turn_is_no_failure() {
    let bench = replay("opencode-permission", 0, None);
    let ends = [answered("The tool returned."), RunEnd::Silent, RunEnd::Interrupted, RunEnd::Interrupted];
    assert_eq!(bench.ends()[..4], ends);
    assert_eq!(bench.asks()[0].subject, AskSubject::Command("touch probe.txt".into()));
    assert!(bench.events.contains(&Event::Step("touch probe.txt".into())));
    let usage = Usage { model: Some("mock/mock-model".into()), tokens: Some(120), cost: None };
    assert!(bench.events.contains(&Event::Usage(usage)));
}

#[test]
fn a_stop_answers_the_open_request_and_a_late_allow_is_not_sent() {
    let bench = replay("gemini-permission", 0, None);
    assert_eq!(bench.asks()[0].subject, AskSubject::Command("touch probe.txt".into()));
    assert_eq!(bench.outcomes(), ["proceed_once", "cancel", "cancelled", "cancelled"]);
    assert!(bench.events.contains(&Event::AskClosed(bench.asks()[2].id.clone())));
    assert_eq!(bench.stop_reports(), [StopReport::default(); 2], "a command that waited for approval never ran");
}

#[test]
fn a_stopped_turn_is_interrupted_whatever_its_stop_reason() {
    let bench = replay("opencode-cancel-ignored", 0, None);
    assert_eq!(bench.ends(), [RunEnd::Interrupted]);
    assert_eq!(bench.stop_reports(), [StopReport { helpers: 1, ..StopReport::default() }]);
    assert_eq!(replay("opencode-cancel-at-start", 0, None).ends()[0], RunEnd::Interrupted);
}

#[test]
fn errors_are_quoted_without_their_wrapping() {
    let quoted =
        [failed("invalid x-api-key"), failed("mock: bad request"), failed("mock: bad request"), RunEnd::Silent];
    assert_eq!(replay("opencode-errors", 0, None).ends()[..4], quoted);
    let gemini = replay("gemini-errors", 0, None).ends();
    assert_eq!(gemini[..4], quoted);
    assert_eq!(gemini[4], failed("terminated"), "the text before a cut is no answer");
}

#[test]
fn the_summary_of_a_compaction_is_not_part_of_the_answer() {
    let end = replay("opencode-errors", 0, None).ends().swap_remove(5);
    assert!(matches!(&end, RunEnd::Answered(text) if text.starts_with("Echo: ")), "{end:?}");
}

#[test]
fn an_answer_of_opencode_that_paused_is_taken_from_its_history() {
    let mut bench = launch(None, None, Permissions::Ask);
    bench.answer("initialize", "result", json!({"agentInfo": {"name": "OpenCode"}}));
    bench.answer("session/new", "result", json!({"sessionId": "s"}));
    let chunk = |id, text| json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": {"text": text}});
    bench.prompt("first", "Hello");
    bench.update(chunk("m2", "Cut o"));
    bench.wait(Duration::from_secs(2));
    bench.update(chunk("m2", "Whole."));
    bench.finish("end_turn");
    bench.update(chunk("m1", "Old."));
    bench.update(chunk("m2", "Whole."));
    bench.answer("session/load", "result", json!({}));
    assert_eq!(bench.ends(), [answered("Whole.")]);
}

#[test]
fn a_retry_that_comes_as_a_thought_is_announced() {
    let retries = replay("gemini-error-429", 0, None).retries();
    assert_eq!(retries[0], "[Retry 1/10] mock: rate limit exceeded. Retrying in 4s...");
}

#[test]
fn the_history_that_a_load_replays_is_not_posted() {
    let bench = replay("gemini-resume", 1, Some("s"));
    assert_eq!(bench.ends(), [answered("History: first | SLEEP")]);
    assert!(!bench.events.iter().any(|event| matches!(event, Event::Step(_) | Event::InterimMessage(_))));
}

#[test]
fn a_signed_out_agent_says_how_to_sign_in() {
    let bench = replay("gemini-no-key", 0, None);
    let Some(AgentExit::Failed(cause)) = bench.exit() else { panic!("{:?}", bench.jobs) };
    assert!(cause.contains("Gemini API key is missing") && cause.contains("Sign in"), "{cause}");
}

#[test]
fn a_session_is_lost_only_if_the_agent_is_otherwise_well() {
    let broken = json!({"code": -32603, "message": "Internal error", "data": {"details": "bad config"}});
    let after_failed_load = |key, body| {
        let mut bench = launch(Some("s"), None, Permissions::Ask);
        bench.answer("initialize", "result", json!({"agentCapabilities": {"loadSession": true}}));
        bench.answer("session/load", "error", broken.clone());
        bench.answer("session/new", key, body);
        bench.exit().cloned()
    };
    assert_eq!(after_failed_load("result", json!({"sessionId": "t"})), Some(AgentExit::SessionLost));
    let cause = "Agent could not open a session: bad config";
    assert_eq!(after_failed_load("error", broken.clone()), Some(AgentExit::Failed(cause.into())));
}

#[test]
fn an_agent_that_cannot_resume_has_lost_the_session() {
    let mut bench = launch(Some("s"), None, Permissions::Ask);
    bench.answer("initialize", "result", json!({"protocolVersion": 1}));
    assert_eq!(bench.exit(), Some(&AgentExit::SessionLost));
}

#[test]
fn a_model_that_the_agent_refuses_is_reported_with_those_that_it_has() {
    let mut bench = launch(None, Some("big"), Permissions::Ask);
    bench.answer("initialize", "result", json!({}));
    let option = json!({"id": "m", "category": "model", "currentValue": "small", "options": [{"value": "small"}]});
    bench.answer("session/new", "result", json!({"sessionId": "s", "configOptions": [option]}));
    bench.answer("session/set_config_option", "error", json!({"code": -32602, "message": "no such model"}));
    let cause = "Agent goes on with small instead of big: no such model\nIts models include small.";
    assert!(bench.events.contains(&Event::ModelDeclined(cause.into())), "{:?}", bench.events);
    assert_eq!(bench.events.last(), Some(&Event::Ready { fates: Vec::new() }));
}

#[test]
fn a_second_prompt_waits_for_the_first_and_a_stop_drops_it() {
    let mut bench = working(Permissions::Ask);
    bench.prompt("second", "Hello");
    bench.prompt("third", "Hello");
    assert_eq!(bench.called("session/prompt").len(), 1);
    bench.say("One.");
    bench.finish("end_turn");
    bench.stop_everything();
    bench.finish("cancelled");
    bench.finish_jobs();
    assert_eq!(bench.called("session/prompt").len(), 2);
    assert!(bench.events.contains(&Event::Dropped("third".into())));
}

#[test]
fn a_stop_is_repeated_and_never_confirmed_while_the_prompt_is_open() {
    let mut bench = working(Permissions::Ask);
    bench.stop_everything();
    bench.wait(Duration::from_millis(2500));
    bench.finish_jobs();
    assert_eq!((bench.called("session/cancel").len(), bench.stop_reports()), (3, vec![]));

    bench.finish("cancelled");
    bench.wait(Duration::from_secs(5));
    bench.feed(MachineInput::LeftoversEnded(StopId(1), None));
    assert_eq!(bench.called("session/cancel").len(), 3);
    assert_eq!(bench.stop_reports(), [StopReport { remains: RemainingTasks::Unknown, ..StopReport::default() }]);
}

#[test]
fn stderr_is_quoted_when_the_agent_leaves_nothing_better() {
    let mut bench = working(Permissions::Ask);
    bench.finish("end_turn");
    bench.feed(MachineInput::Stderr("out of credit".into()));
    bench.prompt("second", "Hello");
    bench.answer("session/prompt", "error", json!({"code": -32603, "message": "Internal error"}));
    bench.feed(MachineInput::Stderr("disk full".into()));
    assert_eq!(bench.ends(), [failed("out of credit"), failed("Internal error\ndisk full")]);
}

#[test]
fn unknown_updates_are_ignored_and_unknown_requests_refused() {
    let mut bench = working(Permissions::Ask);
    bench.say("Still ");
    bench.update(json!({"sessionUpdate": "weather", "content": {"text": "rain"}}));
    bench.receive(json!({"id": "r", "method": "fs/read_text_file", "params": {}}));
    bench.say("here.");
    bench.finish("a_new_reason");
    assert_eq!(bench.ends(), [answered("Still here.")]);
    assert_eq!(bench.sent.last().unwrap()["error"]["code"], -32601);
}

#[test]
fn an_answer_that_ran_out_of_tokens_says_so() {
    let mut bench = working(Permissions::Ask);
    bench.say("Half of");
    bench.finish("max_tokens");
    assert_eq!(bench.ends(), [answered("Half of")]);
    assert_eq!(bench.warnings(), ["Agent reached its limit of tokens."]);
}

#[test]
fn the_plan_item_under_way_is_the_step_and_each_turn_has_its_own_cost() {
    let mut bench = working(Permissions::Ask);
    let entries = json!([{"content": "Read", "status": "completed"}, {"content": "Fix", "status": "in_progress"}]);
    bench.update(json!({"sessionUpdate": "plan", "entries": entries}));
    assert_eq!(bench.events.last(), Some(&Event::Step("Fix".into())));
    for total in [0.5, 0.75] {
        bench.update(json!({"sessionUpdate": "usage_update", "cost": {"amount": total, "currency": "USD"}}));
        bench.say("Done.");
        bench.finish("end_turn");
        bench.prompt(&total.to_string(), "Hello");
    }
    assert_eq!(bench.pick(|event| if let Event::Usage(usage) = event { usage.cost } else { None }), [500_000, 250_000]);
}

#[test]
fn text_from_slack_never_starts_like_a_command() {
    for (text, sent) in [("/init", "Message: /init"), ("\u{feff} $x", "Message: \u{feff} $x"), ("a /b", "a /b")] {
        let mut bench = working(Permissions::Ask);
        bench.say("Done.");
        bench.finish("end_turn");
        bench.prompt("second", text);
        assert_eq!(bench.sent.last().unwrap()["params"]["prompt"][0]["text"], sent);
    }
}

#[test]
fn allowing_for_the_thread_never_says_always_and_an_edit_names_its_files() {
    let mut bench = working(Permissions::Ask);
    bench.ask(edit("/workspace/x"));
    assert_eq!(bench.asks()[0].files, [std::path::Path::new("/workspace/x")]);
    bench.reply(Reply::AllowForThread);
    assert_eq!(bench.outcomes(), ["allow_once"]);
}

#[test]
fn under_edits_only_ordinary_files_in_the_folder_do_not_ask() {
    for path in ["/etc/hosts", "/workspace/../x", "/workspace2/x", "/workspace/.git/config", "/workspace", "x"] {
        let mut bench = working(Permissions::Edits);
        bench.ask(edit(path));
        assert_eq!(bench.asks()[0].subject, AskSubject::Diff(format!("--- {path}\n+++ {path}\n@@ -1 +1 @@\n-a\n+b\n")));
    }
    for plain in [true, false] {
        let mut bench = working(Permissions::Edits);
        bench.ask(edit("/workspace/src/x"));
        let Some(MachineEffect::CheckSymlinks(ask, paths)) = bench.jobs.pop() else { panic!("{:?}", bench.events) };
        assert_eq!(paths, ["/workspace/src", "/workspace/src/x"]);
        bench.feed(MachineInput::SymlinksChecked { ask, found_any: !plain });
        assert_eq!((bench.outcomes() == ["allow_once"], bench.asks().is_empty()), (plain, plain));
    }
}

#[test]
fn an_edit_with_a_location_that_cannot_be_read_asks() {
    let mut bench = working(Permissions::Edits);
    let mut call = edit("/workspace/x");
    call["locations"] = json!(["/etc/hosts"]);
    bench.ask(call);
    assert_eq!((bench.asks().len(), bench.jobs.len()), (1, 0));
}

#[test]
fn a_request_or_a_result_of_another_shape_is_still_acted_on() {
    let mut bench = working(Permissions::Ask);
    bench.receive(json!({"id": 0, "method": "session/request_permission", "params": "?"}));
    assert_eq!(bench.outcomes(), ["cancelled"]);

    bench.say("Done.");
    bench.answer("session/prompt", "result", json!({"stopReason": 7, "usage": "none"}));
    assert_eq!(bench.ends(), [answered("Done.")]);
}

#[test]
fn a_request_that_names_only_its_call_shows_what_earlier_updates_said() {
    let mut bench = working(Permissions::Ask);
    let input = json!({"command": ["rm", "a b"]});
    bench.update(json!({"sessionUpdate": "tool_call", "toolCallId": "c", "kind": "execute", "rawInput": input}));
    bench.ask(json!({"toolCallId": "c"}));
    assert_eq!(bench.asks()[0].subject, AskSubject::Command("rm 'a b'".into()));
}

#[test]
fn a_command_that_reaches_outside_takes_one_card_and_its_repeat_another() {
    let mut bench = working(Permissions::Ask);
    bench.update(json!({"sessionUpdate": "tool_call", "toolCallId": "call", "kind": "execute"}));
    let input = json!({"command": "touch /x", "directories": ["/"]});
    bench.ask(json!({"toolCallId": "call", "kind": "other", "rawInput": input}));
    bench.reply(Reply::Allow);
    bench.ask(command("touch /x"));
    let [ask] = &bench.asks()[..] else { panic!("{:?}", bench.asks()) };
    assert_eq!(ask.subject, AskSubject::Command("touch /x".into()));
    assert_eq!(ask.reason.as_deref(), Some("It reaches outside the working folder: /"));

    bench.update(json!({"sessionUpdate": "tool_call_update", "toolCallId": "call", "status": "completed"}));
    bench.ask(command("touch /x"));
    assert_eq!((bench.outcomes(), bench.asks().len()), (vec!["allow_once"; 2], 2));
}

#[test]
fn a_program_is_known_by_its_file_or_package_name() {
    let title = |argument| known_agent(argument).map(|agent| agent.title);
    assert_eq!(title("/opt/bin/opencode"), Some("opencode"));
    assert_eq!(title("@google/gemini-cli@0.72.0"), Some("Gemini CLI"));
    assert_eq!(title("gemini-2.5-pro"), None);
}

#[test]
fn a_flood_costs_bounded_memory() {
    let mut bench = working(Permissions::Ask);
    for call in 0..MAX_OPEN_CALLS * 2 {
        bench.update(json!({"sessionUpdate": "tool_call", "toolCallId": call.to_string(), "kind": "execute"}));
    }
    (0..MAX_OPEN_ASKS * 2).for_each(|_| bench.ask(command("true")));
    assert_eq!(bench.asks().len(), MAX_OPEN_ASKS);
    bench.stop_everything();
    bench.finish("cancelled");
    bench.finish_jobs();
    assert_eq!(bench.stop_reports()[0].commands as usize, MAX_OPEN_CALLS);

    bench.prompt("second", "Hello");
    bench.events.clear();
    (0..100).for_each(|_| bench.say(&"€".repeat(20_000)));
    assert_eq!(bench.events, [Event::Progress]);
    bench.finish("end_turn");
    assert!(matches!(&bench.ends()[0], RunEnd::Answered(text) if text.len() == ANSWER_LIMIT / 3 * 3));
    assert_eq!(bench.warnings(), ["The answer is cut off at the limit of 4 MiB."]);
}

#[test]
fn a_new_message_continues_one_that_was_cut_off_and_follows_one_that_was_finished() {
    let mut bench = working(Permissions::Ask);
    let summary = "## Objective\n- x\n## Work State\n- y\n## Next Move\n- z.";
    for (id, text) in [("m1", "Half a wo"), ("m2", "rd."), ("m3", summary), ("m4", "Checked.")] {
        bench.update(json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": {"text": text}}));
    }
    bench.finish("end_turn");
    assert_eq!((bench.passages(), bench.ends()), (vec![finished("Half a word.")], vec![answered("Checked.")]));
}

#[test]
fn text_outlasts_a_failure_and_a_stop_unless_it_was_still_streaming() {
    let mut bench = working(Permissions::Ask);
    bench.say("Before the failure.");
    bench.answer("session/prompt", "error", json!({"code": 500, "message": "terminated"}));
    for (text, seconds) in [("Before the Stop.", 2), ("In mid-sen", 0)] {
        bench.prompt(text, "Hello");
        bench.say(text);
        bench.wait(Duration::from_secs(seconds));
        bench.stop_everything();
        bench.finish("cancelled");
        bench.finish_jobs();
    }
    assert_eq!(bench.passages(), [unfinished("Before the failure."), unfinished("Before the Stop.")]);
}

#[test]
fn pictures_in_a_message_or_from_a_generator_are_shown_and_those_that_a_tool_reads_are_not() {
    let mut bench = working(Permissions::Ask);
    let image = |data: &str| json!({"type": "image", "mimeType": "image/png", "data": data});
    for title in ["Read a.png", "Image generation"] {
        let content = json!([{"type": "content", "content": image(title)}]);
        bench.update(json!({"sessionUpdate": "tool_call", "toolCallId": "c", "title": title}));
        bench.update(
            json!({"sessionUpdate": "tool_call_update", "toolCallId": "c", "status": "completed", "content": content}),
        );
    }
    let sound = json!({"type": "audio", "mimeType": "audio/wav", "data": "AAAA"});
    let link = json!({"type": "resource_link", "name": "a b", "uri": "file:///workspace/a b"});
    for content in std::iter::repeat_n(image("inline"), 30).chain([sound.clone(), sound, link]) {
        bench.update(json!({"sessionUpdate": "agent_message_chunk", "content": content}));
    }
    bench.finish("end_turn");

    let data =
        |job: &MachineEffect| if let MachineEffect::SavePicture(it) = job { it.base64.clone() } else { String::new() };
    assert_eq!(Vec::from_iter(bench.jobs.iter().map(data)), [vec!["Image generation"], vec!["inline"; 19]].concat());
    let warnings =
        ["Only the first 20 images of a turn are shown.", "The agent sent content that can't be shown here: audio/wav"];
    assert_eq!(bench.warnings(), warnings);
    assert_eq!(bench.ends(), [answered("[a b](file:///workspace/a%20b)")]);
}

#[test]
fn a_model_that_the_agent_accepts_and_does_not_use_is_declined() {
    let mut bench = launch(None, Some("big"), Permissions::Ask);
    let options = json!({"sessionId": "s", "configOptions": [{"id": "model", "currentValue": "small"}]});
    bench.answer("initialize", "result", json!({}));
    bench.answer("session/new", "result", options.clone());
    bench.answer("session/set_config_option", "result", options);
    let cause = "Agent goes on with small instead of big: it did not switch.";
    assert!(bench.events.contains(&Event::ModelDeclined(cause.into())), "{:?}", bench.events);
}

/// An agent that has just resumed its session in the first of these modes.
fn resumed_with_modes(modes: &[&str], permissions: Permissions) -> Bench {
    let mut bench = launch(Some("s"), None, permissions);
    let available: Vec<_> = modes.iter().map(|id| json!({"id": id})).collect();
    bench.answer("initialize", "result", json!({"agentCapabilities": {"loadSession": true}}));
    bench.answer("session/load", "result", json!({"modes": {"currentModeId": modes[0], "availableModes": available}}));
    bench
}

#[test]
fn the_mode_is_set_before_the_agent_is_ready_and_again_if_the_agent_leaves_it() {
    let ready = Event::Ready { fates: Vec::new() };
    let mut bench = resumed_with_modes(&["auto", "plan", "default"], Permissions::Ask);
    assert!(!bench.events.contains(&ready));
    bench.answer("session/set_mode", "result", json!({}));
    assert!(bench.events.contains(&ready));

    for mode in ["default", "plan", "auto", "auto"] {
        bench.update(json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}));
    }
    let set: Vec<_> = bench.called("session/set_mode").iter().map(|call| &call["params"]["modeId"]).collect();
    assert_eq!(set, ["default"; 2]);
}

#[test]
fn an_agent_that_refuses_the_mode_gets_no_work_unless_nothing_is_to_ask() {
    let cause = "Agent could not be put in its mode default, which `permissions` calls for: locked";
    for (permissions, exit) in [(Permissions::Edits, Some(AgentExit::Failed(cause.into()))), (Permissions::Full, None)]
    {
        let mut bench = resumed_with_modes(&["auto", "default"], permissions);
        bench.answer("session/set_mode", "error", json!({"code": -32602, "message": "locked"}));
        assert_eq!(bench.exit(), exit.as_ref());
        assert_eq!(bench.events.contains(&Event::Ready { fates: Vec::new() }), exit.is_none());
    }
}

#[test]
fn modes_of_which_none_is_known_to_ask_are_named_in_a_warning() {
    let warning =
        "Agent may write files and run commands without asking: none of its modes (turbo, plan) is known to ask first.";
    assert_eq!(resumed_with_modes(&["turbo", "plan"], Permissions::Ask).warnings(), [warning]);
    assert_eq!(resumed_with_modes(&["turbo", "plan"], Permissions::Full).warnings(), [""; 0]);
}

#[test]
fn a_message_between_turns_is_posted_unless_a_stop_came_before_it() {
    let mut bench = working(Permissions::Ask);
    bench.say("Started.");
    bench.finish("end_turn");
    bench.say("The build ");
    bench.wait(Duration::from_secs(1));
    bench.say("passed.");
    bench.wait(Duration::from_secs(5));
    bench.stop_everything();
    bench.finish_jobs();
    bench.say("The command was killed.");
    bench.wait(Duration::from_secs(5));

    let said = bench.pick(|event| if let Event::InterimMessage(text) = event { Some(text.clone()) } else { None });
    assert_eq!(said, ["The build passed."]);
    assert_eq!(bench.called("session/cancel").len(), 1);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_frames_in_any_order_keep_the_contract(
        moves in moves(&["acp/opencode-permission", "acp/gemini-permission", "acp/gemini-errors"]),
    ) {
        let mut bench = working(Permissions::Edits);
        let ours = |next| match next {
            testing::Move::Receive(mut frame) => {
                frame.pointer_mut("/params/sessionId").into_iter().for_each(|id| *id = "s".into());
                testing::Move::Receive(frame)
            }
            other => other,
        };
        bench.make(moves.into_iter().map(ours).collect());
    }
}
