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
use crate::conversation::agent::{
    AgentExit, AskSubject, Event, RemainingTasks, Reply, ReportedCost, RunEnd, StopReport, Tokens,
};
use crate::harness::machine::asks::MAX_OPEN_ASKS;
use crate::harness::machine::testing::{self, answered, failed, finished, moves, seeded, unfinished};
use crate::harness::machine::{MachineEffect, MachineInput};

type AcpRig = testing::MachineRig<AcpClient>;

fn launch(session: Option<&str>, model: Option<&str>, permissions: Permissions) -> AcpRig {
    let session = AcpSession::new(
        "Agent".into(),
        "/workspace".into(),
        session.map(Into::into),
        model.map(Into::into),
        permissions,
    );
    AcpRig::new(AcpClient::new(session))
}

impl AcpRig {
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

/// A client in its first run.
fn working(permissions: Permissions) -> AcpRig {
    let mut rig = launch(None, None, permissions);
    rig.answer("initialize", "result", json!({"protocolVersion": 1}));
    rig.answer("session/new", "result", json!({"sessionId": "s"}));
    rig.prompt("first", "Hello");
    rig
}

/// Does what the recorded client did, and receives what the agent said.
fn replay(recording: &str, process: usize, session: Option<&str>) -> AcpRig {
    let mut rig = launch(session, None, Permissions::Ask);
    let mut methods = HashMap::new();
    rig.replay(&format!("acp/{recording}"), process, |rig, mut frame, is_ours| {
        let id = frame["id"].to_string();
        let method = frame["method"].as_str().map(str::to_owned);
        match (is_ours, method.as_deref()) {
            (true, _) if frame["params"]["sessionId"] == "nope" || frame["method"] == "nope/nope" => {}
            (true, Some("session/cancel")) => rig.stop_everything(),
            (true, Some(method)) => {
                if method == "session/prompt" {
                    // The recorded client never loaded the session after a pause in an answer.
                    if rig.sent.last().is_some_and(|frame| frame["method"] == "session/load") {
                        rig.answer("session/load", "error", json!({}));
                    }
                    rig.prompt(&id, "Hello");
                }
                methods.insert(id, method.to_owned());
            }
            (true, None) => {
                let allowed = frame["result"]["outcome"]["optionId"].as_str().is_some_and(|id| id.ends_with("once"));
                rig.reply(if allowed { Reply::Allow } else { Reply::Deny });
            }
            (false, Some(_)) => {
                if session.is_some() {
                    frame["params"]["sessionId"] = json!(session);
                }
                rig.receive(frame);
            }
            (false, None) => {
                let key = if frame["error"].is_object() { "error" } else { "result" };
                methods.get(&id).into_iter().for_each(|method| rig.answer(method, key, frame[key].take()));
            }
        }
    });
    rig.check_contract();
    rig
}

fn command(line: &str) -> Value {
    json!({"toolCallId": "call", "kind": "execute", "title": "Shell", "rawInput": {"command": line}})
}

fn edit(path: &str) -> Value {
    json!({"toolCallId": "call", "kind": "edit", "content": [{"type": "diff", "path": path, "oldText": "a\n", "newText": "b\n"}]})
}

#[test]
fn an_input_that_is_an_array_is_shown_whole() {
    let input = json!(["git", "push", "--force"]);
    let mut rig = working(Permissions::Ask);
    rig.ask(json!({"toolCallId": "call", "kind": "execute", "title": "Shell", "rawInput": input}));
    assert_eq!(rig.asks()[0].subject, AskSubject::Tool { name: "Shell".into(), input: format!("{input:#}") });
}

#[test]
fn narration_is_not_the_answer_and_a_denial_that_ends_the_turn_is_no_failure() {
    let rig = replay("opencode-permission", 0, None);
    let ends = [answered("The tool returned."), RunEnd::Silent, RunEnd::Interrupted, RunEnd::Interrupted];
    assert_eq!(rig.ends()[..4], ends);
    assert_eq!(rig.asks()[0].subject, AskSubject::Command("touch probe.txt".into()));
    assert!(rig.events.contains(&Event::Step("touch probe.txt".into())));
    let usage = rig.usage().remove(0);
    assert_eq!((usage.model.as_deref(), usage.tokens.total()), (Some("mock/mock-model"), 120));
}

#[test]
fn a_stop_answers_the_open_request_and_a_late_allow_is_not_sent() {
    let rig = replay("gemini-permission", 0, None);
    assert_eq!(rig.asks()[0].subject, AskSubject::Command("touch probe.txt".into()));
    assert_eq!(rig.outcomes(), ["proceed_once", "cancel", "cancelled", "cancelled"]);
    assert!(rig.events.contains(&Event::AskClosed(rig.asks()[2].id.clone())));
    assert_eq!(rig.stop_reports(), [StopReport::default(); 2], "a command that waited for approval never ran");
}

#[test]
fn a_stopped_turn_is_interrupted_whatever_its_stop_reason() {
    let rig = replay("opencode-cancel-ignored", 0, None);
    assert_eq!(rig.ends(), [RunEnd::Interrupted]);
    assert_eq!(rig.stop_reports(), [StopReport { helpers: 1, ..StopReport::default() }]);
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
    let mut rig = launch(None, None, Permissions::Ask);
    rig.answer("initialize", "result", json!({"agentInfo": {"name": "OpenCode"}}));
    rig.answer("session/new", "result", json!({"sessionId": "s"}));
    let chunk = |id, text| json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": {"text": text}});
    rig.prompt("first", "Hello");
    rig.update(chunk("m2", "Cut o"));
    rig.wait(Duration::from_secs(2));
    rig.update(chunk("m2", "Whole."));
    rig.finish("end_turn");
    rig.update(chunk("m1", "Old."));
    rig.update(chunk("m2", "Whole."));
    rig.answer("session/load", "result", json!({}));
    assert_eq!(rig.ends(), [answered("Whole.")]);
}

#[test]
fn a_retry_that_comes_as_a_thought_is_announced() {
    let retries = replay("gemini-error-429", 0, None).retries();
    assert_eq!(retries[0], "[Retry 1/10] mock: rate limit exceeded. Retrying in 4s...");
}

#[test]
fn the_history_that_a_load_replays_is_not_posted() {
    let rig = replay("gemini-resume", 1, Some("s"));
    assert_eq!(rig.ends(), [answered("History: first | SLEEP")]);
    assert!(!rig.events.iter().any(|event| matches!(event, Event::Step(_) | Event::InterimMessage(_))));
}

#[test]
fn a_signed_out_agent_says_how_to_sign_in() {
    let rig = replay("gemini-no-key", 0, None);
    let Some(AgentExit::Failed(cause)) = rig.exit() else { panic!("{:?}", rig.jobs) };
    assert!(cause.contains("Gemini API key is missing") && cause.contains("Sign in"), "{cause}");
}

#[test]
fn a_session_is_lost_only_if_the_agent_is_otherwise_well() {
    let broken = json!({"code": -32603, "message": "Internal error", "data": {"details": "bad config"}});
    let after_failed_load = |key, body| {
        let mut rig = launch(Some("s"), None, Permissions::Ask);
        rig.answer("initialize", "result", json!({"agentCapabilities": {"loadSession": true}}));
        rig.answer("session/load", "error", broken.clone());
        rig.answer("session/new", key, body);
        rig.exit().cloned()
    };
    assert_eq!(after_failed_load("result", json!({"sessionId": "t"})), Some(AgentExit::SessionLost));
    let cause = "Agent could not open a session: bad config";
    assert_eq!(after_failed_load("error", broken.clone()), Some(AgentExit::Failed(cause.into())));
}

#[test]
fn a_refused_resume_is_tried_as_a_load() {
    let mut rig = launch(Some("s"), None, Permissions::Ask);
    let capabilities = json!({"loadSession": true, "sessionCapabilities": {"resume": {}}});
    rig.answer("initialize", "result", json!({"agentCapabilities": capabilities}));
    rig.answer("session/resume", "error", json!({"code": -32601, "message": "Method not found"}));
    rig.answer("session/load", "result", json!({}));
    assert_eq!(rig.events.last(), Some(&Event::Ready { fates: Vec::new() }));
}

#[test]
fn a_plan_or_a_real_choice_waits_for_a_person_even_with_full_permissions() {
    let mut rig = working(Permissions::Full);
    rig.ask(json!({"toolCallId": "plan", "kind": "switch_mode", "rawInput": {"plan": "1. Drop it"}}));
    assert!(
        matches!(rig.events.last(), Some(Event::Asked(ask)) if ask.subject == AskSubject::Plan("1. Drop it".into()))
    );

    let options = ["Overwrite", "Keep both"].map(|name| json!({"optionId": name, "name": name, "kind": "allow_once"}));
    let params = json!({"sessionId": "s", "toolCall": {"toolCallId": "copy", "title": "Copy"}, "options": options});
    rig.receive(json!({"id": 1, "method": "session/request_permission", "params": params}));
    let Some(Event::Asked(ask)) = rig.events.last().cloned() else { panic!("{:?}", rig.events) };
    rig.feed(MachineInput::Reply(ask.id, Reply::Option(1)));
    assert_eq!(rig.sent.last().unwrap()["result"]["outcome"]["optionId"], "Keep both");
}

#[test]
fn an_agent_that_cannot_resume_has_lost_the_session() {
    let mut rig = launch(Some("s"), None, Permissions::Ask);
    rig.answer("initialize", "result", json!({"protocolVersion": 1}));
    assert_eq!(rig.exit(), Some(&AgentExit::SessionLost));
}

#[test]
fn a_model_that_the_agent_refuses_is_reported_with_those_that_it_has() {
    let mut rig = launch(None, Some("big"), Permissions::Ask);
    rig.answer("initialize", "result", json!({}));
    let option = json!({"id": "m", "category": "model", "currentValue": "small", "options": [{"value": "small"}]});
    rig.answer("session/new", "result", json!({"sessionId": "s", "configOptions": [option]}));
    rig.answer("session/set_config_option", "error", json!({"code": -32602, "message": "no such model"}));
    let cause = "Agent goes on with small instead of big: no such model\nIts models include small.";
    assert!(rig.events.contains(&Event::ModelDeclined(cause.into())), "{:?}", rig.events);
    assert_eq!(rig.events.last(), Some(&Event::Ready { fates: Vec::new() }));
}

#[test]
fn a_second_prompt_waits_for_the_first_and_a_stop_drops_it() {
    let mut rig = working(Permissions::Ask);
    rig.prompt("second", "Hello");
    rig.prompt("third", "Hello");
    assert_eq!(rig.called("session/prompt").len(), 1);
    rig.say("One.");
    rig.finish("end_turn");
    rig.stop_everything();
    rig.finish("cancelled");
    rig.finish_jobs();
    assert_eq!(rig.called("session/prompt").len(), 2);
    assert!(rig.events.contains(&Event::Dropped("third".into())));
}

#[test]
fn a_stop_is_repeated_and_never_confirmed_while_the_prompt_is_open() {
    let mut rig = working(Permissions::Ask);
    rig.stop_everything();
    rig.wait(Duration::from_millis(2500));
    rig.finish_jobs();
    assert_eq!((rig.called("session/cancel").len(), rig.stop_reports()), (3, vec![]));

    rig.finish("cancelled");
    rig.wait(Duration::from_secs(5));
    rig.feed(MachineInput::LeftoversEnded(StopId(1), None));
    assert_eq!(rig.called("session/cancel").len(), 3);
    assert_eq!(rig.stop_reports(), [StopReport { remains: RemainingTasks::Unknown, ..StopReport::default() }]);
}

#[test]
fn stderr_is_quoted_when_the_agent_leaves_nothing_better() {
    let mut rig = working(Permissions::Ask);
    rig.finish("end_turn");
    rig.feed(MachineInput::Stderr("out of credit".into()));
    rig.prompt("second", "Hello");
    rig.answer("session/prompt", "error", json!({"code": -32603, "message": "Internal error"}));
    rig.feed(MachineInput::Stderr("disk full".into()));
    assert_eq!(rig.ends(), [failed("out of credit"), failed("Internal error\ndisk full")]);
}

#[test]
fn unknown_updates_are_ignored_and_unknown_requests_refused() {
    let mut rig = working(Permissions::Ask);
    rig.say("Still ");
    rig.update(json!({"sessionUpdate": "weather", "content": {"text": "rain"}}));
    rig.receive(json!({"id": "r", "method": "fs/read_text_file", "params": {}}));
    rig.say("here.");
    rig.finish("a_new_reason");
    assert_eq!(rig.ends(), [answered("Still here.")]);
    assert_eq!(rig.sent.last().unwrap()["error"]["code"], -32601);
}

#[test]
fn an_answer_that_ran_out_of_tokens_says_so() {
    let mut rig = working(Permissions::Ask);
    rig.say("Half of");
    rig.finish("max_tokens");
    assert_eq!(rig.ends(), [answered("Half of")]);
    assert_eq!(rig.warnings(), ["Agent reached its limit of tokens."]);
}

#[test]
fn the_plan_is_the_checklist_and_each_turn_has_its_own_cost() {
    let mut rig = working(Permissions::Ask);
    let entries = json!([{"content": "Read", "status": "completed"}, {"content": "Fix", "status": "in_progress"}]);
    rig.update(json!({"sessionUpdate": "plan", "entries": entries}));
    assert_eq!(rig.events.last(), Some(&crate::harness::machine::testing::half_done_checklist()));
    for total in [0.5, 0.75] {
        rig.update(json!({"sessionUpdate": "usage_update", "cost": {"amount": total, "currency": "USD"}}));
        rig.say("Done.");
        rig.finish("end_turn");
        rig.prompt(&total.to_string(), "Hello");
    }
    let mut costs = Vec::from_iter(rig.usage().iter().map(|usage| usage.cost));
    costs.dedup();
    assert_eq!(costs, [500_000, 750_000].map(ReportedCost::SessionTotal));
}

#[test]
fn tokens_that_were_told_request_by_request_are_not_counted_again_at_the_end() {
    let mut rig = working(Permissions::Ask);
    let usage = json!({"inputTokens": 100, "outputTokens": 20, "cachedReadTokens": 60, "totalTokens": 120});
    let content = json!({"type": "text", "text": ""});
    rig.update(json!({"sessionUpdate": "agent_message_chunk", "content": content, "_meta": {"usage": usage}}));
    let used = Tokens { input: 40, output: 20, cached: 60 };
    assert_eq!(rig.tokens(), used);
    rig.answer("session/prompt", "result", json!({"stopReason": "end_turn", "usage": usage}));
    assert_eq!(rig.tokens(), used);
}

#[test]
fn a_run_that_is_cancelled_has_its_tokens_counted() {
    let mut rig = working(Permissions::Ask);
    rig.answer("session/prompt", "result", json!({"stopReason": "cancelled", "usage": {"totalTokens": 70}}));
    assert_eq!(rig.tokens().total(), 70);
}

#[test]
fn text_from_slack_never_starts_like_a_command() {
    for (text, sent) in [("/init", "Message: /init"), ("\u{feff} $x", "Message: \u{feff} $x"), ("a /b", "a /b")] {
        let mut rig = working(Permissions::Ask);
        rig.say("Done.");
        rig.finish("end_turn");
        rig.prompt("second", text);
        assert_eq!(rig.sent.last().unwrap()["params"]["prompt"][0]["text"], sent);
    }
}

#[test]
fn allowing_for_the_thread_never_says_always_and_an_edit_names_its_files() {
    let mut rig = working(Permissions::Ask);
    rig.ask(edit("/workspace/x"));
    assert_eq!(rig.asks()[0].files, [std::path::Path::new("/workspace/x")]);
    rig.reply(Reply::AllowForThread);
    assert_eq!(rig.outcomes(), ["allow_once"]);
}

#[test]
fn under_edits_only_ordinary_files_in_the_folder_do_not_ask() {
    for path in ["/etc/hosts", "/workspace/../x", "/workspace2/x", "/workspace/.git/config", "/workspace", "x"] {
        let mut rig = working(Permissions::Edits);
        rig.ask(edit(path));
        assert_eq!(rig.asks()[0].subject, AskSubject::Diff(format!("--- {path}\n+++ {path}\n@@ -1 +1 @@\n-a\n+b\n")));
    }
    for plain in [true, false] {
        let mut rig = working(Permissions::Edits);
        rig.ask(edit("/workspace/src/x"));
        let Some(MachineEffect::CheckSymlinks(ask, paths)) = rig.jobs.pop() else { panic!("{:?}", rig.events) };
        assert_eq!(paths, ["/workspace/src", "/workspace/src/x"]);
        rig.feed(MachineInput::SymlinksChecked { ask, found_any: !plain });
        assert_eq!((rig.outcomes() == ["allow_once"], rig.asks().is_empty()), (plain, plain));
    }
}

#[test]
fn an_edit_with_a_location_that_cannot_be_read_asks() {
    let mut rig = working(Permissions::Edits);
    let mut call = edit("/workspace/x");
    call["locations"] = json!(["/etc/hosts"]);
    rig.ask(call);
    assert_eq!((rig.asks().len(), rig.jobs.len()), (1, 0));
}

#[test]
fn a_request_or_a_result_of_another_shape_is_still_acted_on() {
    let mut rig = working(Permissions::Ask);
    rig.receive(json!({"id": 0, "method": "session/request_permission", "params": "?"}));
    assert_eq!(rig.outcomes(), ["cancelled"]);

    rig.say("Done.");
    rig.answer("session/prompt", "result", json!({"stopReason": 7, "usage": "none"}));
    assert_eq!(rig.ends(), [answered("Done.")]);
}

#[test]
fn a_request_that_names_only_its_call_shows_what_earlier_updates_said() {
    let mut rig = working(Permissions::Ask);
    let input = json!({"command": ["rm", "a b"]});
    rig.update(json!({"sessionUpdate": "tool_call", "toolCallId": "c", "kind": "execute", "rawInput": input}));
    rig.ask(json!({"toolCallId": "c"}));
    assert_eq!(rig.asks()[0].subject, AskSubject::Command("rm 'a b'".into()));
}

#[test]
fn a_command_that_reaches_outside_takes_one_card_and_its_repeat_another() {
    let mut rig = working(Permissions::Ask);
    rig.update(json!({"sessionUpdate": "tool_call", "toolCallId": "call", "kind": "execute"}));
    let input = json!({"command": "touch /x", "directories": ["/"]});
    rig.ask(json!({"toolCallId": "call", "kind": "other", "rawInput": input}));
    rig.reply(Reply::Allow);
    rig.ask(command("touch /x"));
    let [ask] = &rig.asks()[..] else { panic!("{:?}", rig.asks()) };
    assert_eq!(ask.subject, AskSubject::Command("touch /x".into()));
    assert_eq!(ask.reason.as_deref(), Some("It reaches outside the working folder: /"));

    rig.update(json!({"sessionUpdate": "tool_call_update", "toolCallId": "call", "status": "completed"}));
    rig.ask(command("touch /x"));
    assert_eq!((rig.outcomes(), rig.asks().len()), (vec!["allow_once"; 2], 2));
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
    let mut rig = working(Permissions::Ask);
    for call in 0..MAX_OPEN_CALLS * 2 {
        rig.update(json!({"sessionUpdate": "tool_call", "toolCallId": call.to_string(), "kind": "execute"}));
    }
    (0..MAX_OPEN_ASKS * 2).for_each(|_| rig.ask(command("true")));
    assert_eq!(rig.asks().len(), MAX_OPEN_ASKS);
    rig.stop_everything();
    rig.finish("cancelled");
    rig.finish_jobs();
    assert_eq!(rig.stop_reports()[0].commands as usize, MAX_OPEN_CALLS);

    rig.prompt("second", "Hello");
    rig.events.clear();
    (0..100).for_each(|_| rig.say(&"€".repeat(20_000)));
    assert_eq!(rig.events, [Event::Progress]);
    rig.finish("end_turn");
    assert!(matches!(&rig.ends()[0], RunEnd::Answered(text) if text.len() == ANSWER_LIMIT / 3 * 3));
    assert_eq!(rig.warnings(), ["The answer is cut off at the limit of 4 MiB."]);
}

#[test]
fn a_new_message_continues_one_that_was_cut_off_and_follows_one_that_was_finished() {
    let mut rig = working(Permissions::Ask);
    let summary = "## Objective\n- x\n## Work State\n- y\n## Next Move\n- z.";
    for (id, text) in [("m1", "Half a wo"), ("m2", "rd."), ("m3", summary), ("m4", "Checked.")] {
        rig.update(json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": {"text": text}}));
    }
    rig.finish("end_turn");
    assert_eq!((rig.passages(), rig.ends()), (vec![finished("Half a word.")], vec![answered("Checked.")]));
}

#[test]
fn text_outlasts_a_failure_and_a_stop_unless_it_was_still_streaming() {
    let mut rig = working(Permissions::Ask);
    rig.say("Before the failure.");
    rig.answer("session/prompt", "error", json!({"code": 500, "message": "terminated"}));
    for (text, seconds) in [("Before the Stop.", 2), ("In mid-sen", 0)] {
        rig.prompt(text, "Hello");
        rig.say(text);
        rig.wait(Duration::from_secs(seconds));
        rig.stop_everything();
        rig.finish("cancelled");
        rig.finish_jobs();
    }
    assert_eq!(rig.passages(), [unfinished("Before the failure."), unfinished("Before the Stop.")]);
}

#[test]
fn pictures_in_a_message_or_from_a_generator_are_shown_and_those_that_a_tool_reads_are_not() {
    let mut rig = working(Permissions::Ask);
    let image = |data: &str| json!({"type": "image", "mimeType": "image/png", "data": data});
    for title in ["Read a.png", "Image generation"] {
        let content = json!([{"type": "content", "content": image(title)}]);
        rig.update(json!({"sessionUpdate": "tool_call", "toolCallId": "c", "title": title}));
        rig.update(
            json!({"sessionUpdate": "tool_call_update", "toolCallId": "c", "status": "completed", "content": content}),
        );
    }
    let sound = json!({"type": "audio", "mimeType": "audio/wav", "data": "AAAA"});
    let link = json!({"type": "resource_link", "name": "a b", "uri": "file:///workspace/a b"});
    for content in std::iter::repeat_n(image("inline"), 30).chain([sound.clone(), sound, link]) {
        rig.update(json!({"sessionUpdate": "agent_message_chunk", "content": content}));
    }
    rig.finish("end_turn");

    let data =
        |job: &MachineEffect| if let MachineEffect::SavePicture(it) = job { it.base64.clone() } else { String::new() };
    assert_eq!(Vec::from_iter(rig.jobs.iter().map(data)), [vec!["Image generation"], vec!["inline"; 19]].concat());
    let warnings =
        ["Only the first 20 images of a turn are shown.", "The agent sent content that can't be shown here: audio/wav"];
    assert_eq!(rig.warnings(), warnings);
    assert_eq!(rig.ends(), [answered("[a b](file:///workspace/a%20b)")]);
}

#[test]
fn a_model_that_the_agent_accepts_and_does_not_use_is_declined() {
    let mut rig = launch(None, Some("big"), Permissions::Ask);
    let options = json!({"sessionId": "s", "configOptions": [{"id": "model", "currentValue": "small"}]});
    rig.answer("initialize", "result", json!({}));
    rig.answer("session/new", "result", options.clone());
    rig.answer("session/set_config_option", "result", options);
    let cause = "Agent goes on with small instead of big: it did not switch.";
    assert!(rig.events.contains(&Event::ModelDeclined(cause.into())), "{:?}", rig.events);
}

/// An agent that has just resumed its session in the first of these modes.
fn resumed_with_modes(modes: &[&str], permissions: Permissions) -> AcpRig {
    let mut rig = launch(Some("s"), None, permissions);
    let available: Vec<_> = modes.iter().map(|id| json!({"id": id})).collect();
    rig.answer("initialize", "result", json!({"agentCapabilities": {"loadSession": true}}));
    rig.answer("session/load", "result", json!({"modes": {"currentModeId": modes[0], "availableModes": available}}));
    rig
}

#[test]
fn the_mode_is_set_before_the_agent_is_ready_and_again_if_the_agent_leaves_it() {
    let ready = Event::Ready { fates: Vec::new() };
    let mut rig = resumed_with_modes(&["auto", "plan", "default"], Permissions::Ask);
    assert!(!rig.events.contains(&ready));
    rig.answer("session/set_mode", "result", json!({}));
    assert!(rig.events.contains(&ready));

    for mode in ["default", "plan", "auto", "auto"] {
        rig.update(json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}));
    }
    let set: Vec<_> = rig.called("session/set_mode").iter().map(|call| &call["params"]["modeId"]).collect();
    assert_eq!(set, ["default"; 2]);
}

#[test]
fn an_agent_that_refuses_the_mode_gets_no_work_unless_nothing_is_to_ask() {
    let cause = "Agent could not be put in its mode default, which `permissions` calls for: locked";
    for (permissions, exit) in [(Permissions::Edits, Some(AgentExit::Failed(cause.into()))), (Permissions::Full, None)]
    {
        let mut rig = resumed_with_modes(&["auto", "default"], permissions);
        rig.answer("session/set_mode", "error", json!({"code": -32602, "message": "locked"}));
        assert_eq!(rig.exit(), exit.as_ref());
        assert_eq!(rig.events.contains(&Event::Ready { fates: Vec::new() }), exit.is_none());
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
    let mut rig = working(Permissions::Ask);
    rig.say("Started.");
    rig.finish("end_turn");
    rig.say("The build ");
    rig.wait(Duration::from_secs(1));
    rig.say("passed.");
    rig.wait(Duration::from_secs(5));
    rig.stop_everything();
    rig.finish_jobs();
    rig.say("The command was killed.");
    rig.wait(Duration::from_secs(5));

    let said = rig.pick(|event| if let Event::InterimMessage(text) = event { Some(text.clone()) } else { None });
    assert_eq!(said, ["The build passed."]);
    assert_eq!(rig.called("session/cancel").len(), 1);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_frames_in_any_order_keep_the_contract(
        moves in moves(&["acp/opencode-permission", "acp/gemini-permission", "acp/gemini-errors"]),
    ) {
        let mut rig = working(Permissions::Edits);
        let ours = |next| match next {
            testing::Move::Receive(mut frame) => {
                frame.pointer_mut("/params/sessionId").into_iter().for_each(|id| *id = "s".into());
                testing::Move::Receive(frame)
            }
            other => other,
        };
        rig.make(moves.into_iter().map(ours).collect());
    }
}
