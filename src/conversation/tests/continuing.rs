//! Work that a restart cuts off, and the drain before it.

use super::*;

/// A thread with a turn running, whose channel has the bot press Continue and whose agent has no history.
fn working() -> Thread {
    let (mut thread, _) = Thread::working();
    thread.channel.after_restart = AfterRestart::Continue;
    thread.abilities.history = false;
    thread
}

/// Whether each offer was accepted by the bot itself.
fn accepted(thread: &Thread) -> Vec<bool> {
    let by_the_bot = |notice: &Notice| match notice {
        Notice::Offer { acceptance, .. } => Some(acceptance.as_ref().is_some_and(|acceptance| acceptance.by.is_none())),
        _ => None,
    };
    thread.shown().into_iter().filter_map(by_the_bot).collect()
}

#[test]
fn the_bot_continues_a_turn_once_and_a_later_turn_again() {
    let mut thread = working();
    thread.crash();
    thread.ready();
    assert!(thread.take_prompt().text.contains("You were interrupted"));
    thread.crash();
    assert_eq!((accepted(&thread), &thread.start), (vec![true, false], &None));

    thread.say("another");
    thread.ready();
    thread.take_prompt();
    thread.crash();
    assert_eq!(accepted(&thread), [true, false, true]);
}

#[test]
fn a_turn_that_a_shutdown_cuts_off_is_continued_only_after_the_restart() {
    let mut thread = working();
    thread.gate = Gate::ShuttingDown;
    thread.feed(Input::Shutdown(ShutdownKind::LeaveWorkingAgents));
    thread.process_gone(AgentExit::Ended);
    assert!(accepted(&thread) == [false] && thread.core.saved().is_unfinished());
    thread.gate = Gate::Open;
    thread.crash();
    assert_eq!(accepted(&thread), [true]);
}

#[test]
fn a_stop_that_was_made_while_the_bot_was_down_keeps_it_from_continuing() {
    for is_found_late in [false, true] {
        let mut thread = working();
        thread.gate = Gate::ShuttingDown;
        thread.feed(Input::Shutdown(ShutdownKind::LeaveWorkingAgents));
        let stopped_at = thread.next_ts();
        thread.gate = if is_found_late { Gate::Open } else { Gate::CatchingUp };
        thread.crash();
        thread.stop(StopTarget::Thread(stopped_at));
        if is_found_late {
            thread.process_gone(AgentExit::Ended);
        }
        thread.gate = Gate::Open;
        thread.feed(Input::Tick);
        assert!(thread.core.is_dormant(), "{:?}", thread.posts);
        assert!(!thread.commands.iter().any(|command| matches!(command, RuntimeCommand::Instruct(..))));
    }
}

#[test]
fn background_work_that_was_cut_off_is_named_to_the_agent() {
    for after_restart in [AfterRestart::Ask, AfterRestart::Continue] {
        let mut thread = working();
        thread.channel.after_restart = after_restart;
        thread.agent_event(Event::Tasks(vec![task("watch the logs")]));
        thread.answer("It runs");
        thread.crash();
        if after_restart == AfterRestart::Ask {
            assert!(thread.start.is_none());
            thread.click(thread.last_post().0, Choice::Accept);
        }
        thread.ready();
        assert!(thread.prompt().text.ends_with("Start again what is still needed:\n> watch the logs"));
    }
}

#[test]
fn during_a_drain_a_message_joins_the_running_turn_and_only_one_that_waits_is_told_so() {
    let (mut thread, _) = Thread::working();
    thread.gate = Gate::Draining;
    thread.say("and the docs");
    assert!(thread.prompt().text.contains("and the docs") && thread.hint.is_none());

    thread.say("!queue afterwards");
    assert_eq!((&thread.commands, &thread.hint), (&Vec::new(), &Some(Hint::Draining)));
}

#[test]
fn the_turn_is_continued_and_not_the_background_work_beside_it() {
    for is_orderly in [false, true] {
        let mut thread = working();
        thread.agent_event(Event::Tasks(vec![task("server")]));
        thread.answer("It runs");
        thread.wait(2);
        let second = thread.say("second");
        thread.take_prompt();
        if is_orderly {
            thread.gate = Gate::ShuttingDown;
            thread.feed(Input::Shutdown(ShutdownKind::LeaveWorkingAgents));
            assert_eq!(thread.core.saved().oldest_unfinished(), Some(second));
        }
        thread.gate = Gate::Open;
        thread.crash();
        thread.ready();
        assert!(thread.prompt().text.ends_with("> second"));
    }
}

#[test]
fn a_new_session_that_was_asked_for_while_the_bot_was_down_gets_none_of_the_old_work() {
    let mut thread = working();
    thread.gate = Gate::ShuttingDown;
    thread.feed(Input::Shutdown(ShutdownKind::LeaveWorkingAgents));
    thread.gate = Gate::CatchingUp;
    thread.crash();
    thread.say("!new");
    thread.gate = Gate::Open;
    thread.feed(Input::Tick);
    assert!(thread.core.is_dormant());
}
