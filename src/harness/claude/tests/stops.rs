use super::*;

#[test]
fn a_stop_ends_the_run_the_queue_the_helper_and_every_command() {
    let rig = replay("stop-everything", 0);
    assert_eq!(rig.requested("interrupt")[0]["request"], json!({"subtype": "interrupt", "cancel_queued": true}));
    assert_eq!(rig.stopped_tasks(), ["bpyqw84d3"], "stopping the helper by its id would wake the agent");
    assert_eq!(rig.ends().last(), Some(&RunEnd::Interrupted));
    assert_eq!(rig.pick(|event| matches!(event, Event::Dropped(_)).then_some(())).len(), 1);
    assert_eq!(rig.stop_reports(), [StopReport { commands: 3, helpers: 1, ..StopReport::default() }]);
    assert!(matches!(rig.events.last(), Some(Event::StopDone(..))));
}

#[test]
fn a_turn_that_wakes_after_a_stop_is_interrupted_unseen() {
    let rig = replay("wakeup-after-interrupt", 0);
    assert!(rig.runs().iter().all(|prompts| !prompts.is_empty()), "{:?}", rig.runs());
    assert_eq!(rig.requested("interrupt").len(), 2);
}

#[test]
fn the_interrupts_reply_confirms_nothing() {
    let mut rig = working(Permissions::Ask);
    rig.stop_everything();
    rig.confirm("interrupt", json!({"still_queued": []}));
    rig.wait(Duration::from_secs(60));
    rig.finish_jobs();
    assert_eq!(rig.stop_reports(), []);
}

#[test]
fn a_message_that_the_interrupt_missed_is_withdrawn_or_interrupted_again() {
    let mut rig = working(Permissions::Ask);
    rig.prompt("p2", "Hello");
    rig.stop_everything();
    rig.confirm("interrupt", json!({"still_queued": ["p2"]}));
    rig.abort();
    assert_eq!(rig.requested("cancel_async_message")[0]["request"]["message_uuid"], "p2");

    rig.lifecycle("p2", "started");
    rig.init();
    rig.finish_jobs();
    assert_eq!((rig.requested("interrupt").len(), rig.stop_reports()), (2, vec![]));
    rig.confirm("interrupt", json!({}));
    rig.abort();
    rig.state("idle");
    rig.finish_jobs();
    assert_eq!((rig.ends(), rig.stop_reports()), (vec![RunEnd::Interrupted; 2], vec![StopReport::default()]));
}

#[test]
fn a_stop_spares_a_helper_with_its_commands_and_waits_out_the_wake_up_of_another() {
    let mut rig = working(Permissions::Ask);
    rig.task("spared", "local_agent", None);
    rig.task("child", "local_bash", Some("spared"));
    rig.task("other", "local_agent", None);
    rig.stop(StopScope::Run { spare: vec!["spared-run".into()] });
    rig.confirm("interrupt", json!({}));
    rig.abort();
    rig.task("late child", "local_bash", Some("spared"));
    rig.task_ends("other");
    rig.init();
    rig.confirm("interrupt", json!({}));
    rig.abort();
    rig.wait(Duration::from_secs(1));

    assert!(rig.requested("interrupt").iter().all(|frame| frame["request"]["spare_background_tasks"] == true));
    assert_eq!((rig.stopped_tasks(), rig.runs()), (vec![&json!("other")], vec!["1".to_owned()]));
    assert!(
        matches!(&rig.jobs[..], [MachineEffect::EndLeftovers(_, searches)] if matches!(searches[..], [LeftoverSearch { which: Leftovers::Orphans, .. }]))
    );
    rig.finish_jobs();
    assert_eq!(rig.stop_reports(), [StopReport { helpers: 1, ..StopReport::default() }]);

    rig.task_ends("spared");
    rig.init();
    assert_eq!(rig.runs(), ["1", ""], "the spared helper's end is news");
}

#[test]
fn a_tasks_stop_reaches_its_descendants_and_interrupts_nothing() {
    let mut rig = working(Permissions::Ask);
    rig.task("helper", "local_agent", None);
    rig.task("child", "local_agent", Some("helper"));
    rig.task("grandchild", "local_bash", Some("child"));
    rig.task("sibling", "local_agent", None);
    rig.stop(StopScope::Tasks(vec!["helper-run".into()]));
    assert_eq!(rig.stopped_tasks(), ["helper", "child", "grandchild"]);
    ["helper", "child", "grandchild"].into_iter().for_each(|name| rig.task_ends(name));
    assert_eq!(rig.stop_reports(), [], "a task is reported as stopped before its process has ended");
    let Some(MachineEffect::EndWriters(stop, outputs)) = rig.jobs.pop() else { panic!("{:?}", rig.events) };
    assert_eq!(outputs, ["/tasks/grandchild.output"]);
    rig.feed(MachineInput::WritersEnded(stop, RemainingTasks::Nothing));
    assert_eq!(rig.stop_reports(), [StopReport { commands: 1, helpers: 2, ..StopReport::default() }]);
    assert!(rig.requested("interrupt").is_empty() && rig.jobs.is_empty());
}

#[test]
fn the_stop_of_an_earlier_run_of_a_helper_does_nothing() {
    let mut rig = working(Permissions::Ask);
    rig.task("helper", "local_agent", None);
    rig.system("background_tasks_changed", json!({"tasks": [{"task_id": "helper", "run_id": "again"}]}));
    rig.stop(StopScope::Tasks(vec!["helper-run".into()]));
    assert_eq!((rig.stopped_tasks().len(), rig.stop_reports()), (0, vec![StopReport::default()]));
    assert_eq!(rig.lists().pop().unwrap()[0].id, "again".into());
}

#[test]
fn a_task_that_stays_is_still_running_if_the_agent_answered_and_else_unknown() {
    for (answers, remains) in [(true, RemainingTasks::StillRunning), (false, RemainingTasks::Unknown)] {
        let mut rig = working(Permissions::Ask);
        rig.task("shell", "local_bash", None);
        rig.stop(StopScope::Tasks(vec!["shell-run".into()]));
        if answers {
            rig.confirm("stop_task", json!({}));
        }
        assert_eq!(rig.stop_reports(), []);
        rig.wait(Duration::from_secs(4));
        assert!(rig.jobs.is_empty());
        assert_eq!(rig.stop_reports(), [StopReport { remains, ..StopReport::default() }]);
    }
}
