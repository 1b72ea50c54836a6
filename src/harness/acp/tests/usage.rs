use super::*;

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
