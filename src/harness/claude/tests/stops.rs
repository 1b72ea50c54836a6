use super::*;

#[test]
fn a_stop_ends_the_run_the_queue_the_helper_and_every_command() {
    let bench = replay("stop-everything", 0);
    assert_eq!(bench.requested("interrupt")[0]["request"], json!({"subtype": "interrupt", "cancel_queued": true}));
    assert_eq!(bench.stopped_tasks(), ["bpyqw84d3"], "stopping the helper by its id would wake the agent");
    assert_eq!(bench.ends().last(), Some(&RunEnd::Interrupted));
    assert_eq!(bench.pick(|event| matches!(event, Event::Dropped(_)).then_some(())).len(), 1);
    assert_eq!(bench.stop_reports(), [StopReport { commands: 3, helpers: 1, ..StopReport::default() }]);
    assert!(matches!(bench.events.last(), Some(Event::StopDone(..))));
}

#[test]
fn a_turn_that_wakes_after_a_stop_is_interrupted_unseen() {
    let bench = replay("wakeup-after-interrupt", 0);
    assert!(bench.runs().iter().all(|prompts| !prompts.is_empty()), "{:?}", bench.runs());
    assert_eq!(bench.requested("interrupt").len(), 2);
}

#[test]
fn the_interrupts_reply_confirms_nothing() {
    let mut bench = working(Permissions::Ask);
    bench.stop_everything();
    bench.confirm("interrupt", json!({"still_queued": []}));
    bench.wait(Duration::from_secs(60));
    bench.finish_jobs();
    assert_eq!(bench.stop_reports(), []);
}

#[test]
fn a_message_that_the_interrupt_missed_is_withdrawn_or_interrupted_again() {
    let mut bench = working(Permissions::Ask);
    bench.prompt("p2", "Hello");
    bench.stop_everything();
    bench.confirm("interrupt", json!({"still_queued": ["p2"]}));
    bench.abort();
    assert_eq!(bench.requested("cancel_async_message")[0]["request"]["message_uuid"], "p2");

    bench.lifecycle("p2", "started");
    bench.init();
    bench.finish_jobs();
    assert_eq!((bench.requested("interrupt").len(), bench.stop_reports()), (2, vec![]));
    bench.confirm("interrupt", json!({}));
    bench.abort();
    bench.state("idle");
    bench.finish_jobs();
    assert_eq!((bench.ends(), bench.stop_reports()), (vec![RunEnd::Interrupted; 2], vec![StopReport::default()]));
}

#[test]
fn a_stop_spares_a_helper_with_its_commands_and_waits_out_the_wake_up_of_another() {
    let mut bench = working(Permissions::Ask);
    bench.task("spared", "local_agent", None);
    bench.task("child", "local_bash", Some("spared"));
    bench.task("other", "local_agent", None);
    bench.stop(StopScope::Run { spare: vec!["spared-run".into()] });
    bench.confirm("interrupt", json!({}));
    bench.abort();
    bench.task("late child", "local_bash", Some("spared"));
    bench.task_ends("other");
    bench.init();
    bench.confirm("interrupt", json!({}));
    bench.abort();
    bench.wait(Duration::from_secs(1));

    assert!(bench.requested("interrupt").iter().all(|frame| frame["request"]["spare_background_tasks"] == true));
    assert_eq!((bench.stopped_tasks(), bench.runs()), (vec![&json!("other")], vec!["1".to_owned()]));
    assert!(
        matches!(&bench.jobs[..], [MachineEffect::EndLeftovers(_, searches)] if matches!(searches[..], [LeftoverSearch { which: Leftovers::Orphans, .. }]))
    );
    bench.finish_jobs();
    assert_eq!(bench.stop_reports(), [StopReport { helpers: 1, ..StopReport::default() }]);

    bench.task_ends("spared");
    bench.init();
    assert_eq!(bench.runs(), ["1", ""], "the spared helper's end is news");
}

#[test]
fn a_tasks_stop_reaches_its_descendants_and_interrupts_nothing() {
    let mut bench = working(Permissions::Ask);
    bench.task("helper", "local_agent", None);
    bench.task("child", "local_agent", Some("helper"));
    bench.task("grandchild", "local_bash", Some("child"));
    bench.task("sibling", "local_agent", None);
    bench.stop(StopScope::Tasks(vec!["helper-run".into()]));
    assert_eq!(bench.stopped_tasks(), ["helper", "child", "grandchild"]);
    ["helper", "child", "grandchild"].into_iter().for_each(|name| bench.task_ends(name));
    assert_eq!(bench.stop_reports(), [], "a task is reported as stopped before its process has ended");
    let Some(MachineEffect::EndWriters(stop, outputs)) = bench.jobs.pop() else { panic!("{:?}", bench.events) };
    assert_eq!(outputs, ["/tasks/grandchild.output"]);
    bench.feed(MachineInput::WritersEnded(stop, Some(true)));
    assert_eq!(bench.stop_reports(), [StopReport { commands: 1, helpers: 2, ..StopReport::default() }]);
    assert!(bench.requested("interrupt").is_empty() && bench.jobs.is_empty());
}

#[test]
fn the_stop_of_an_earlier_run_of_a_helper_does_nothing() {
    let mut bench = working(Permissions::Ask);
    bench.task("helper", "local_agent", None);
    bench.system("background_tasks_changed", json!({"tasks": [{"task_id": "helper", "run_id": "again"}]}));
    bench.stop(StopScope::Tasks(vec!["helper-run".into()]));
    assert_eq!((bench.stopped_tasks().len(), bench.stop_reports()), (0, vec![StopReport::default()]));
    assert_eq!(bench.lists().pop().unwrap()[0].id, "again".into());
}

#[test]
fn a_task_that_stays_is_still_running_if_the_agent_answered_and_else_unknown() {
    for (answers, remains) in [(true, RemainingTasks::StillRunning), (false, RemainingTasks::Unknown)] {
        let mut bench = working(Permissions::Ask);
        bench.task("shell", "local_bash", None);
        bench.stop(StopScope::Tasks(vec!["shell-run".into()]));
        if answers {
            bench.confirm("stop_task", json!({}));
        }
        assert_eq!(bench.stop_reports(), []);
        bench.wait(Duration::from_secs(4));
        assert!(bench.jobs.is_empty());
        assert_eq!(bench.stop_reports(), [StopReport { remains, ..StopReport::default() }]);
    }
}
