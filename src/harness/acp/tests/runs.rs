use super::*;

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
fn an_answer_that_ran_out_of_tokens_says_so() {
    let mut rig = working(Permissions::Ask);
    rig.say("Half of");
    rig.finish("max_tokens");
    assert_eq!(rig.ends(), [answered("Half of")]);
    assert_eq!(rig.warnings(), ["Agent reached its limit of tokens."]);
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
