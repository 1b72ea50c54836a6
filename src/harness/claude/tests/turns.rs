use super::*;

#[test]
fn an_api_failure_that_calls_itself_a_success_is_a_failure_after_its_retries() {
    let rig = replay("error-529", 0);
    assert_eq!(rig.retries(), ["overloaded (HTTP 529), attempt 1 of 2", "overloaded (HTTP 529), attempt 2 of 2"]);
    let ends = rig.ends();
    assert!(matches!(&ends[0], RunEnd::Failed(error) if error.starts_with("API Error: Repeated 529")), "{ends:?}");
    assert_eq!(ends[1], answered("Echo: after"));
    assert!(!rig.events.iter().any(|event| matches!(event, Event::Dropped(_))), "its lifecycle says cancelled");
}

#[test]
fn an_empty_success_is_silent() {
    assert_eq!(replay("error-empty", 0).ends()[0], RunEnd::Silent);
}

#[test]
fn a_signed_out_agent_says_how_to_sign_in() {
    let error = format!("Not logged in · Please run /login\n{}", super::super::HOW_TO_SIGN_IN);
    assert_eq!(replay("error-no-key", 0).ends()[0], failed(&error));
}

#[test]
fn the_text_before_a_retry_is_no_part_of_the_answer() {
    assert_eq!(replay("error-cut-once", 0).ends()[0], answered("Recovered on attempt 2."));
}

#[test]
fn a_message_joins_the_run_when_a_tool_returns() {
    let rig = replay("second-message-tool", 0);
    assert_eq!(rig.runs(), ["12", "3"]);
    assert_eq!(rig.ends(), [answered("Echo: second"), answered("Echo: third")]);
    assert!(rig.lists().is_empty(), "a foreground command is no background task");
}

#[test]
fn messages_sent_during_the_answer_share_the_next_run() {
    assert_eq!(replay("second-message-streaming", 0).runs(), ["1", "23"]);
}

#[test]
fn a_stream_that_was_cut_short_is_no_answer_though_it_is_a_success() {
    assert_eq!(replay("second-message-now-streaming", 0).ends()[0], RunEnd::Interrupted);
}

#[test]
fn the_end_of_a_background_task_starts_a_run_of_its_own() {
    let rig = replay("background-wakeup", 0);
    assert_eq!(rig.runs(), ["1", "", "2", ""]);
    assert_eq!(rig.ends()[1], answered("The background task ended."));
    let titles = |tasks: &Vec<Task>| tasks.iter().map(|task| (task.kind, task.title.clone())).collect::<Vec<_>>();
    let lists: Vec<_> = rig.lists().iter().map(titles).collect();
    assert!(lists.contains(&vec![(TaskKind::Command, "sleep 3".into())]), "{lists:?}");
    assert!(lists.contains(&vec![(TaskKind::Helper, "Mock helper".into())]), "{lists:?}");
    assert_eq!(lists.last(), Some(&vec![]));
}

#[test]
fn usage_is_the_turns_own_and_not_the_running_total() {
    let rig = replay("second-message-streaming", 0);
    assert_eq!(rig.tokens().total(), 240);
    assert!(rig.usage().iter().all(|usage| usage.model.as_deref() == Some("claude-opus-5-6")));
    let mut costs = Vec::from_iter(rig.usage().iter().map(|usage| usage.cost));
    costs.retain(|cost| *cost != ReportedCost::Pending);
    assert_eq!(costs, [ReportedCost::Amount(800); 2]);
}

#[test]
fn a_request_is_counted_once_and_at_once_and_the_result_adds_only_the_rest() {
    let mut rig = working(Permissions::Ask);
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 1});
    for text in ["One block.", "Another."] {
        let content = json!([{"type": "text", "text": text}]);
        let message = json!({"id": "m1", "model": "big", "usage": usage, "content": content});
        rig.receive(json!({"type": "assistant", "message": message}));
    }
    assert_eq!(rig.tokens(), Tokens { input: 10, output: 1, cached: 90 });
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 25});
    rig.receive(json!({"type": "result", "result": "Done.", "subtype": "success", "usage": usage}));
    assert_eq!(rig.tokens(), Tokens { input: 10, output: 25, cached: 90 });
}

#[test]
fn a_heartbeat_is_not_progress() {
    let mut rig = working(Permissions::Ask);
    rig.events.clear();
    rig.receive(json!({"type": "tool_progress", "elapsed_time_seconds": 30}));
    rig.receive(json!({"type": "keep_alive"}));
    assert_eq!(rig.events, []);
}

#[test]
fn the_empty_result_after_a_resume_is_no_run_and_a_repeated_id_is_refused() {
    let rig = replay("resume-after-kill", 1);
    assert_eq!(rig.ends(), [answered("History: first | BG=241 | SLEEP"), answered("Echo: queued")]);
    assert_eq!(rig.pick(|event| matches!(event, Event::Refused(..)).then_some(())).len(), 1);
}

#[test]
fn an_empty_result_of_the_agents_own_does_not_end_a_prompts_run() {
    let mut rig = working(Permissions::Ask);
    rig.receive(json!({"type": "result", "result": "", "origin": {"kind": "task-notification"}}));
    assert_eq!(rig.ends(), []);
}

#[test]
fn a_result_whose_other_fields_have_changed_shape_still_ends_the_run() {
    let mut rig = working(Permissions::Ask);
    let result = json!({"type": "result", "result": "Done.", "subtype": 1, "errors": {}, "usage": "", "origin": 2});
    rig.receive(result);
    assert_eq!(rig.ends(), [answered("Done.")]);
}

#[test]
fn an_unknown_session_is_lost() {
    assert_eq!(replay("resume-errors", 0).exit(), Some(&AgentExit::SessionLost));
}

#[test]
fn going_idle_without_a_result_is_a_verdict_and_the_next_prompt_gets_a_new_run() {
    let mut rig = working(Permissions::Ask);
    rig.receive(json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}}));
    rig.state("idle");
    assert_eq!(rig.events.last(), Some(&Event::Idle(answered("Done."))));
    rig.prompt("p2", "Hello");
    rig.lifecycle("p2", "started");
    assert_eq!(rig.runs(), ["1", "2"]);
    rig.check_contract();
}

#[test]
fn the_to_do_list_is_the_checklist() {
    let mut rig = working(Permissions::Ask);
    let todos = json!([{"status": "completed", "content": "Read"}, {"status": "in_progress", "content": "Fix"}]);
    let call = json!({"type": "tool_use", "name": "TodoWrite", "input": {"todos": todos}});
    rig.receive(json!({"type": "assistant", "message": {"content": [call]}}));
    assert!(rig.events.contains(&testing::half_done_checklist()), "{:?}", rig.events);
}

#[test]
fn a_flood_costs_bounded_memory() {
    let mut rig = working(Permissions::Ask);
    for n in 0..tasks::MAX_TRACKED + 10 {
        let call = json!({"type": "tool_use", "id": n.to_string(), "name": "Bash", "input": {"command": "true"}});
        rig.receive(json!({"type": "assistant", "message": {"content": [call]}}));
        rig.system("task_started", json!({"task_id": n.to_string(), "task_type": "local_agent"}));
        rig.ask("Bash", json!({"command": "true"}));
    }
    assert_eq!(rig.asks().len(), MAX_OPEN_ASKS);
    rig.stop_everything();
    rig.abort();
    rig.state("idle");
    rig.confirm("interrupt", json!({}));
    rig.finish_jobs();
    let most = tasks::MAX_TRACKED as u32;
    assert_eq!(rig.stop_reports(), [StopReport { commands: most, helpers: most, ..StopReport::default() }]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_frames_in_any_order_keep_the_contract(
        moves in moves(&["claude/stop-everything", "claude/question", "claude/subagent-permission", "claude/error-529"]),
    ) {
        let mut rig = working(Permissions::Ask);
        rig.make(moves);
    }

    #[test]
    fn no_transcript_makes_a_prompt_that_it_names_safe_to_send_again(moves in moves(&["claude/stop-everything"])) {
        let rows = moves.iter().filter_map(|next| if let Move::Receive(row) = next { Some(format!("{row}\n")) } else { None });
        let transcript = rows.collect::<String>();
        let prompt = "00000000-0000-4000-8000-000000000001";
        let never = history::read(transcript.as_bytes(), &[prompt.into()]).fates == [(prompt.into(), PromptFate::NeverReceived)];
        prop_assert_eq!(never, !transcript.contains(prompt));
    }
}
