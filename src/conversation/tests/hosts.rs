//! An agent whose host outlives the bot, or whose link drops.

use super::*;
use crate::config::RunsIn;
use crate::conversation::{HostPlace, HostRoute};

const LEASE: Duration = Duration::from_mins(10);

/// A thread whose agent outlives the bot, with a turn running and its placeholder up, and that turn's message.
fn working() -> (Thread, Ts) {
    let mut thread = Thread::new();
    thread.limits.reattach = Some(LEASE);
    thread.configured.routes.insert("main".into(), HostRoute::Engine(vec!["podman".into()]));
    let first = thread.say("first");
    thread.ready();
    thread.take_prompt();
    thread.wait(3);
    (thread, first)
}

impl Thread {
    /// Restarts the bot, which sets out to attach to the host.
    #[track_caller]
    fn crash_and_reattach(&mut self) -> Reattachment {
        let start = self.start.clone();
        self.crash();
        self.start = start;
        match self.next_command() {
            RuntimeCommand::Reattach(host) => host,
            other => panic!("{other:?} is no reattachment"),
        }
    }

    /// The host is attached to, and has had this many instructions.
    fn attach(&mut self, received: u64) {
        self.report(AgentReport::Attached { received: InstructionNumber(received) });
    }

    fn numbered_event(&mut self, number: u64, event: Event) {
        let position = LinkPosition { report: ReportNumber(number), received: InstructionNumber(1) };
        self.feed(Input::Numbered(self.start.as_ref().unwrap().generation, position, AgentReport::Event(event)));
    }

    /// The agent asks before a command, and this gives the card.
    fn ask_to_deploy(&mut self) -> PostId {
        let subject = AskSubject::Command("make deploy".into());
        self.agent_event(Event::Asked(Ask::new("ask".into(), subject)));
        self.last_post().0
    }
}

#[test]
fn a_restart_shows_nothing_and_the_answer_comes_once_with_the_whole_turns_figures() {
    let (mut thread, first) = working();
    thread.agent_event(Event::Step("cargo test".into()));
    thread.numbered_event(1, Event::Usage(UsageReport::of_input(99)));
    thread.wait(120);
    let before = thread.posts.clone();

    let host = thread.crash_and_reattach();
    assert_eq!((host.applied, host.lease, thread.core.demand()), (ReportNumber(1), LEASE, SlotDemand::Busy));
    thread.attach(1);
    assert_eq!((&thread.posts, &thread.commands), (&before, &Vec::new()));
    thread.wait(60);
    assert_eq!((thread.posts[0].0, thread.progress().unwrap().minutes), (before[0].0, 3));

    for _twice in 0..2 {
        thread.numbered_event(2, Event::Warning("Careful".into()));
    }
    thread.answer("Done");
    let [Notice::Warning(_), Notice::Answer { footer: Some(footer), .. }] = thread.shown()[..] else {
        panic!("{:?}", thread.posts)
    };
    assert_eq!((footer.usage.tokens, footer.took.unwrap().as_secs()), (Some(99), 183));
    assert_eq!(thread.states[&first], MessageState::Answered);
}

#[test]
fn a_token_or_a_step_changes_nothing_that_is_saved() {
    let (mut thread, _) = working();
    let before = thread.core.saved().clone();
    thread.next_ts();
    thread.agent_event(Event::Progress);
    thread.agent_event(Event::Step("ls".into()));
    assert!(*thread.core.saved() == before);
}

#[test]
fn only_an_agent_in_a_pod_outlives_the_bot_by_default() {
    let in_pod = AgentLocation::Kubernetes { context: None, namespace: None };
    assert_eq!(in_pod.lease(&Limits { single_container: true, ..Limits::default() }), Duration::from_mins(10));
    assert_eq!(in_pod.lease(&Limits { reattach: Some(Duration::ZERO), ..Limits::default() }), Duration::ZERO);
    assert_eq!(AgentLocation::Container.lease(&Limits::default()), Duration::ZERO);
}

#[test]
fn only_a_working_agent_with_a_lease_is_claimed_or_left_running() {
    let (mut with_lease, _) = working();
    let (mut without_lease, _) = Thread::working();
    let (mut idle, _) = working();
    idle.answer("Done");
    let mut in_the_image = Thread::new();
    in_the_image.limits = Limits { reattach: Some(LEASE), single_container: true, ..Limits::default() };
    in_the_image.configured.agents.get_mut("main").unwrap().runs_in =
        AgentLocation::Local { user: None, workspaces: "/".into() };
    in_the_image.say("first");

    for (thread, expected) in [
        (&mut with_lease, RuntimeCommand::Detach),
        (&mut without_lease, RuntimeCommand::End),
        (&mut idle, RuntimeCommand::End),
        (&mut in_the_image, RuntimeCommand::End),
    ] {
        assert_eq!(thread.core.saved().outlives_bot(), expected == RuntimeCommand::Detach);
        thread.feed(Input::Shutdown(ShutdownKind::LeaveWorkingAgents));
        assert_eq!(thread.commands, [expected]);
    }
    assert!(with_lease.progress().is_some() && !with_lease.core.saved().delays_restart());
}

#[test]
fn ending_everything_ends_an_agent_that_has_a_lease() {
    let (mut thread, first) = working();
    thread.feed(Input::Shutdown(ShutdownKind::EndEverything));
    assert_eq!((thread.next_command(), thread.states[&first]), (RuntimeCommand::End, MessageState::Interrupted));
}

#[test]
fn a_card_and_a_task_outlast_a_restart_and_an_early_answer_waits_for_the_attach() {
    let (mut thread, _) = working();
    thread.agent_event(Event::Tasks(vec![task("server")]));
    let card = thread.ask_to_deploy();
    thread.crash_and_reattach();
    thread.click(card, Choice::Allow);
    assert_eq!(thread.commands, []);

    thread.crash_and_reattach();
    thread.attach(1);
    assert_eq!(thread.instructions(), [Instruction::Reply("ask".into(), Reply::Allow)]);
    thread.report(AgentReport::Detached);
    thread.attach(2);
    assert_eq!(thread.commands, []);
    thread.answer("Deployed");
    thread.wait(2);
    assert!(matches!(thread.last_post().1, Notice::Tasks(rows) if rows[0].task == task("server")));
}

#[test]
fn a_prompt_is_sent_again_only_if_the_host_never_had_it() {
    for (received, prompts) in [(1, 1), (2, 0)] {
        let (mut thread, _) = working();
        thread.say("second");
        thread.prompt();
        thread.crash_and_reattach();
        thread.attach(received);
        assert_eq!(thread.instructions().len(), prompts);
    }
}

#[test]
fn a_stop_goes_to_the_host_in_place_of_the_prompt_and_the_approval_that_it_never_had() {
    let (mut thread, _) = working();
    let card = thread.ask_to_deploy();
    thread.click(card, Choice::Allow);
    let second = thread.say("second");
    thread.crash_and_reattach();
    thread.stop(StopTarget::Newest);
    thread.attach(1);
    thread.confirm_stop();
    assert_eq!((&thread.commands, thread.states[&second]), (&Vec::new(), MessageState::Withdrawn));
    assert!(matches!(thread.receipts()[..], [Receipt { unconfirmed: false, withdrawn: 1, .. }]));
}

#[test]
fn a_stop_that_was_under_way_at_a_crash_gets_its_time_again_and_is_confirmed() {
    let (mut thread, _) = working();
    thread.stop(StopTarget::Newest);
    thread.now = thread.now + Duration::from_mins(5);
    thread.crash_and_reattach();
    thread.wait(4);
    thread.attach(1);
    thread.wait(4);
    thread.confirm_stop();
    assert!(matches!(thread.receipts()[..], [Receipt { unconfirmed: false, remedy: None, .. }]));
}

#[test]
fn a_stop_that_cannot_reach_its_host_says_so_and_goes_on_also_across_a_restart() {
    let (mut thread, _) = working();
    thread.report(AgentReport::Unreachable("no daemon".into()));
    assert_eq!(thread.progress().unwrap().activity, TurnActivity::OutOfContact("no daemon".into()));
    thread.stop(StopTarget::Newest);
    thread.wait(5);
    assert_eq!(thread.commands.drain(..).as_slice(), [RuntimeCommand::End]);
    for _attempt in 0..3 {
        thread.report(AgentReport::NotGone(AgentExit::Ended, "no daemon".into()));
    }
    let remedy = Some(StopRemedy::StillTrying(Some("no daemon".into())));
    assert!(
        matches!(&thread.shown()[..], [Notice::Stopped(receipt)] if receipt.unconfirmed && receipt.remedy == remedy)
    );

    let next = thread.say("next");
    let host = thread.crash_and_reattach();
    assert_eq!(thread.next_command(), RuntimeCommand::End);
    thread.wait(600);
    assert_eq!(
        (thread.start.as_ref().unwrap().generation, thread.states[&next]),
        (host.generation, MessageState::Queued)
    );
    thread.process_gone(AgentExit::Ended);
    assert!(thread.shown().contains(&&Notice::EndConfirmed));
    thread.ready();
    assert!(thread.prompt().text.contains("next"));
}

#[test]
fn a_stop_of_one_task_is_carried_out_once_the_host_is_back() {
    let (mut thread, _) = working();
    thread.agent_event(Event::Tasks(vec![task("server")]));
    thread.answer("It runs");
    thread.wait(2);
    let (_, Notice::Tasks(rows)) = thread.last_post() else { panic!("no task is listed") };
    thread.report(AgentReport::Detached);
    thread.stop(StopTarget::Task(rows[0].id));
    thread.wait(5);
    assert_eq!(thread.receipts()[0].remedy, Some(StopRemedy::StillTrying(None)));
    thread.attach(1);
    assert_eq!(thread.confirm_stop(), StopScope::Tasks(vec!["server".into()]));
}

#[test]
fn a_detached_agent_is_never_judged_and_gets_its_time_again() {
    let (mut thread, first) = working();
    thread.agent_event(Event::Idle(RunEnd::Answered("Perhaps".into())));
    thread.crash_and_reattach();
    thread.wait(300);
    thread.attach(1);
    thread.wait(1);
    assert_eq!(thread.states[&first], MessageState::Received);
    thread.wait(1);
    assert_eq!(thread.answers(), ["Perhaps"]);
}

#[test]
fn a_host_that_has_not_outlived_the_bot_is_a_restart_and_one_that_dies_later_is_a_failure() {
    let (mut thread, first) = working();
    thread.abilities.history = false;
    thread.crash_and_reattach();
    thread.process_gone(AgentExit::HostLost("It has ended.".into()));
    assert_eq!(thread.states[&first], MessageState::Interrupted);

    let (mut thread, _) = working();
    thread.crash_and_reattach();
    thread.attach(1);
    thread.process_gone(AgentExit::HostLost("It has ended.".into()));
    assert_eq!(thread.shown(), [&failure(TurnFailure::Error("It has ended.".into()))]);
}

#[test]
fn an_agent_that_exited_while_the_bot_was_down_fails_in_its_own_words() {
    let (mut thread, _) = working();
    thread.crash_and_reattach();
    thread.attach(1);
    thread.report(AgentReport::Exited(AgentExit::Failed("out of memory".into())));
    thread.process_gone(AgentExit::Ended);
    assert_eq!(thread.shown(), [&failure(TurnFailure::Error("out of memory".into()))]);
    assert!(thread.core.is_dormant());
}

#[test]
fn a_host_is_found_under_a_new_name() {
    let (mut thread, _) = working();
    let setup = thread.configured.agents.remove("main").unwrap();
    thread.configured.agents.insert("renamed".into(), setup);
    thread.configured.routes.insert("renamed".into(), HostRoute::Engine(vec!["podman".into()]));
    assert_eq!(thread.core.saved().agent_of_host(&thread.configured), Some("renamed"));
}

#[test]
fn no_agent_starts_in_a_new_place_while_the_one_in_the_old_place_may_run() {
    let (mut thread, _) = working();
    thread.configured.agents.get_mut("main").unwrap().runs_in =
        AgentLocation::Local { user: None, workspaces: "/".into() };
    let host = thread.crash_and_reattach();
    assert!(matches!(host.place, HostPlace::Former(RunsIn::Container(it)) if it.engine == ["podman"]));

    let exit = AgentExit::HostLost("moved".into());
    thread.report(AgentReport::NotGone(exit.clone(), "forbidden".into()));
    assert!(thread.shown().contains(&&Notice::EndUnconfirmed("forbidden".into())));
    assert!(thread.commands.is_empty());
    thread.report(AgentReport::Gone(exit, Ok(())));
    assert_eq!(thread.progress().unwrap().activity, TurnActivity::Recovering);
    assert_ne!(thread.start.as_ref().unwrap().generation, host.generation);
}

#[test]
fn a_host_from_before_a_restart_is_replaced_soon_after_its_last_work() {
    let (mut thread, _) = working();
    thread.agent_event(Event::Tasks(vec![task("server")]));
    thread.crash_and_reattach();
    thread.attach(1);
    thread.answer("It runs");
    thread.wait(600);
    thread.agent_event(Event::Tasks(Vec::new()));
    thread.wait(2);
    assert_eq!(thread.commands, []);
    thread.wait(1);
    assert_eq!(thread.commands, [RuntimeCommand::End]);
}

#[test]
fn a_missed_stop_is_looked_for_from_the_request_that_began_the_background_work() {
    let (mut thread, first) = working();
    thread.agent_event(Event::Tasks(vec![task("server")]));
    thread.answer("It runs");
    assert_eq!(thread.core.saved().oldest_unfinished(), Some(first));
}
