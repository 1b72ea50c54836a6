use super::*;

fn prompt(id: &str) -> Value {
    json!({"type": "user", "uuid": id, "promptSource": "sdk"})
}

fn says(text: &str, stop_reason: &str) -> Value {
    json!({"type": "assistant", "message": {"stop_reason": stop_reason, "content": [{"type": "text", "text": text}]}})
}

fn fates(rows: &[Value], prompts: &[&str]) -> Vec<PromptFate> {
    let transcript: String = rows.iter().map(|row| format!("{row}\n")).collect();
    let prompts: Vec<PromptId> = prompts.iter().map(|&id| id.into()).collect();
    history::read(transcript.as_bytes(), &prompts).fates.into_iter().map(|(_, fate)| fate).collect()
}

fn ran(run: &str, end: RunEnd) -> PromptFate {
    PromptFate::Ran(run.into(), end)
}

#[test]
fn a_turn_that_finished_has_its_answer_and_one_that_was_cut_off_has_none() {
    let rows = [prompt("a"), says("Done.", "end_turn"), prompt("b"), says("Running it.", "tool_use")];
    let expected = [ran("a", answered("Done.")), ran("b", RunEnd::Interrupted), PromptFate::NeverReceived];
    assert_eq!(fates(&rows, &["a", "b", "c"]), expected);
}

#[test]
fn steered_and_merged_prompts_share_the_run_of_the_first() {
    let merged = json!({"type": "user", "uuid": "b", "mergedSendUuids": ["a"]});
    let steered = json!({"type": "attachment", "attachment": {"type": "queued_command", "source_uuid": "c"}});
    let rows = [merged, says("Running it.", "tool_use"), steered, says("Done.", "end_turn")];
    assert_eq!(fates(&rows, &["a", "b", "c"]), vec![ran("a", answered("Done.")); 3]);
}

#[test]
fn a_later_turn_or_a_made_up_message_does_not_answer_a_prompt() {
    let mut made_up = says("No response requested.", "end_turn");
    made_up["message"]["model"] = "<synthetic>".into();
    let wake_up = json!({"type": "user", "uuid": "w", "promptSource": "system"});
    let rows = [prompt("a"), made_up, wake_up, says("The task ended.", "end_turn")];
    assert_eq!(fates(&rows, &["a"]), [ran("a", RunEnd::Interrupted)]);
}

#[test]
fn text_that_the_output_limit_cut_is_joined_and_an_answer_that_a_hook_sent_back_is_a_passage() {
    let limit = json!({"type": "user", "isMeta": true});
    let hook = json!({"type": "user", "isMeta": true, "hookFeedback": {}});
    let rows = [prompt("a"), says("Half a wo", "max_tokens"), limit, says("rd.", "end_turn"), hook];
    assert_eq!(fates(&rows[..4], &["a"]), [ran("a", answered("Half a word."))]);

    let transcript: String = rows.iter().map(|row| format!("{row}\n")).collect();
    let history = history::read(transcript.as_bytes(), &["a".into()]);
    assert_eq!(history.passages, [finished("Half a word.")]);
    assert_eq!(history.fates, [("a".into(), ran("a", RunEnd::Interrupted))]);
}

#[test]
fn a_failure_is_quoted() {
    let mut error = says("API Error: 400", "stop_sequence");
    error["isApiErrorMessage"] = true.into();
    assert_eq!(fates(&[prompt("a"), error], &["a"]), [ran("a", failed("API Error: 400"))]);
}

#[test]
fn a_torn_row_settles_nothing() {
    assert_eq!(history::read(br#"{"type":"user","uuid":"a","mess"#, &["a".into()]).fates, []);
}
