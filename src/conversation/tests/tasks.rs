use super::*;

/// A turn has ended, and left two helpers running.
fn with_helpers() -> (Thread, Vec<TaskRow>) {
    let (mut thread, _) = Thread::working();
    thread.agent_event(Event::Tasks(vec![task("a"), task("b")]));
    thread.answer("Started them");
    thread.wait(1);
    let rows = rows(&thread);
    assert_eq!(rows.len(), 2);
    (thread, rows)
}

fn rows(thread: &Thread) -> Vec<TaskRow> {
    thread
        .posts
        .iter()
        .find_map(|(_, it)| if let Notice::Tasks(rows) = it { Some(rows.clone()) } else { None })
        .unwrap()
}

#[test]
fn a_row_stops_its_own_task_once() {
    let (mut thread, listed) = with_helpers();
    thread.stop(StopTarget::Task(listed[0].id));
    thread.stop(StopTarget::Task(listed[0].id));
    let order = thread.stop_order();
    assert_eq!(order.scope, StopScope::Tasks(vec!["a".into()]));
    thread.agent_event(Event::Tasks(vec![task("b")]));
    thread.agent_event(Event::StopDone(order.id, StopReport { helpers: 1, ..StopReport::default() }));
    assert_eq!((&thread.commands[..], rows(&thread)), (&[][..], listed[1..].to_vec()));
    assert_eq!(Vec::from_iter(thread.receipts().iter().map(|it| it.task.clone())), [Some(task("a"))]);
}

#[test]
fn the_button_of_an_ended_run_does_nothing_to_the_next() {
    let (mut thread, listed) = with_helpers();
    thread.agent_event(Event::Tasks(vec![Task { id: "a again".into(), ..task("a") }]));
    thread.stop(StopTarget::Task(listed[0].id));
    assert_eq!((&thread.commands[..], thread.receipts(), &thread.hint), (&[][..], vec![], &None));
    thread.stop(StopTarget::Task(rows(&thread)[0].id));
    assert_eq!(thread.stop_order().scope, StopScope::Tasks(vec!["a again".into()]));
}

#[test]
fn a_row_never_kills_the_agent() {
    let (mut thread, listed) = with_helpers();
    thread.stop(StopTarget::Task(listed[0].id));
    thread.stop_order();
    thread.wait(5);
    assert_eq!((&thread.commands[..], thread.receipts()[0].unconfirmed, rows(&thread)), (&[][..], true, listed));
}

#[test]
fn a_placeholder_spares_the_tasks_of_earlier_turns() {
    let (mut thread, _) = with_helpers();
    thread.say("second");
    thread.take_prompt();
    thread.agent_event(Event::Tasks(vec![task("a"), task("b"), task("c")]));
    thread.press_stop(thread.turn());
    assert_eq!(thread.stop_order().scope, StopScope::Run { spare: vec!["a".into(), "b".into()] });
}

#[test]
fn once_newer_work_runs_older_work_ends_by_its_ids() {
    let (mut thread, _) = with_helpers();
    let stop = thread.write_message(ANA, Audience::Bot, "stop");
    thread.say("second");
    thread.take_prompt();
    thread.agent_event(Event::Tasks(vec![task("a"), task("b"), task("c")]));
    thread.feed(Input::Message(stop));
    assert_eq!(thread.confirm_stop(), StopScope::Tasks(vec!["a".into(), "b".into()]));
    thread.answer("Two");
    assert_eq!(thread.answers(), ["Started them", "Two"]);
}

#[test]
fn a_task_that_survives_a_whole_stop_ends_with_the_agent() {
    let (mut thread, _) = with_helpers();
    thread.say("stop");
    let order = thread.stop_order();
    thread.agent_event(Event::StopDone(
        order.id,
        StopReport { remains: RemainingTasks::StillRunning, ..StopReport::default() },
    ));
    assert_eq!(thread.next_command(), RuntimeCommand::End);
    thread.process_gone(AgentExit::Ended);
    assert_eq!((&thread.receipts()[0].remedy, rows(&thread)), (&Some(StopRemedy::AgentEnded), vec![]));
}

#[test]
fn background_work_holds_its_slot_but_not_for_ever() {
    let (mut thread, _) = with_helpers();
    thread.feed(Input::Slot(SlotUpdate::Reclaimed));
    thread.wait(thread.limits.idle.as_secs());
    assert_eq!(thread.commands, []);
    thread.wait(thread.limits.background.as_secs());
    assert_eq!((thread.next_command(), rows(&thread)), (RuntimeCommand::End, vec![]));
    assert_eq!(thread.last_post().1, Notice::BackgroundExpired(thread.limits.background));
}

#[test]
fn a_run_that_the_agent_starts_by_itself_is_answered() {
    let (mut thread, _) = with_helpers();
    thread.begin_run();
    thread.answer("The helper is done");
    assert_eq!(thread.answers(), ["Started them", "The helper is done"]);
}

fn cut_off(ids: &[&str]) -> Notice {
    let reason = OfferReason::TasksCutOff { tasks: ids.iter().map(|id| task(id)).collect(), outage: Outage::Restart };
    Notice::Offer { reason, acceptance: None }
}

#[test]
fn background_work_that_a_restart_ends_is_said_to_be_cut_off_once() {
    for is_orderly in [false, true] {
        let (mut thread, _) = with_helpers();
        if is_orderly {
            thread.feed(Input::Shutdown(ShutdownKind::LeaveWorkingAgents));
        }
        thread.crash();
        thread.crash();
        assert_eq!(thread.shown()[1..], [&cut_off(&["a", "b"])]);
        assert!(!thread.core.saved().is_unfinished());
    }
}

#[test]
fn a_task_counts_from_the_end_of_its_turn_before_it_is_listed() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(Event::Tasks(vec![task("a")]));
    thread.answer("Started it");
    assert_eq!(thread.core.saved().background_tasks(), 1);
    thread.crash();
    assert_eq!((thread.last_post().1, thread.core.saved().background_tasks()), (cut_off(&["a"]), 0));
}

#[test]
fn an_agent_is_neither_replaced_nor_reclaimed_while_the_end_of_its_task_may_wake_it() {
    let (mut thread, _) = with_helpers();
    thread.channel.model = Some("larger".into());
    thread.agent_event(Event::Tasks(Vec::new()));
    thread.wait(1);
    thread.feed(Input::Slot(SlotUpdate::Reclaimed));
    assert_eq!((thread.core.demand(), &thread.commands[..]), (SlotDemand::Busy, &[][..]));

    thread.begin_run();
    thread.answer("Both are done");
    assert_eq!(thread.answers(), ["Started them", "Both are done"]);
    thread.wait(2);
    assert_eq!(thread.next_command(), RuntimeCommand::End);
}

#[test]
fn an_agent_that_the_end_of_its_task_does_not_wake_soon_gives_up_its_slot() {
    let (mut thread, _) = with_helpers();
    thread.agent_event(Event::Tasks(Vec::new()));
    thread.wait(2);
    assert_eq!(thread.core.demand(), SlotDemand::Idle);
}

#[test]
fn an_unprompted_run_that_fails_does_not_fail_the_prompt_that_crossed_it() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(Event::Tasks(vec![task("helper")]));
    thread.answer("Started");
    let next = thread.say("next");
    thread.begin_run();
    thread.end_run(RunEnd::Failed("stream cut".into()));
    thread.take_prompt();
    thread.answer("Done");
    assert_eq!((thread.states[&next], thread.answers()), (MessageState::Answered, vec!["Started", "Done"]));
}
