//! What a host keeps, sends and drops, and when its lease runs out.

use std::time::Duration;

use crate::conversation::agent::{AgentExit, Event, Instruction, StopOrder, StopScope};
use crate::conversation::{InstructionNumber, ReportNumber, StopId, Time};
use crate::host::wire::{BotFrame, HostExit, HostFrame, HostReport};
use crate::host::{HostAction, HostState, SILENCE};

const START: Time = Time(0);
const LEASE: Duration = Duration::from_mins(10);

fn attached(lease: Duration) -> HostState {
    let mut state = HostState::new(lease, START);
    state.attach(ReportNumber(0), START).unwrap();
    state
}

fn warning(text: &str) -> HostReport {
    HostReport::Event(Event::Warning(text.into()))
}

fn step(text: &str) -> HostReport {
    HostReport::Event(Event::Step(text.into()))
}

/// The reports that the host sends now, each with its number if it has one.
fn sent(state: &mut HostState) -> Vec<(Option<u64>, HostReport)> {
    let report = |frame| match frame {
        HostFrame::Report { position, report } => (position.map(|position| position.report.0), *report),
        other => panic!("{other:?} is no report"),
    };
    std::iter::from_fn(|| state.next_frame()).map(report).collect()
}

fn applies(state: &mut HostState, number: u64, instruction: &Instruction) -> bool {
    let frame = BotFrame::Instruct { number: InstructionNumber(number), instruction: Box::new(instruction.clone()) };
    state.on_frame(frame, START).is_some()
}

#[test]
fn a_report_is_sent_again_from_where_the_bot_has_got_to() {
    let mut state = attached(LEASE);
    ["one", "two", "three"].into_iter().for_each(|text| state.push(warning(text)));
    assert_eq!(sent(&mut state).len(), 3);
    state.on_frame(BotFrame::Acknowledge(ReportNumber(1)), START);

    // A bot that has only lost its connection has seen more than it has saved.
    state.attach(ReportNumber(2), START).unwrap();
    assert_eq!(sent(&mut state), [(Some(3), warning("three"))]);
    state.attach(ReportNumber(1), START).unwrap();
    assert_eq!(sent(&mut state), [(Some(2), warning("two")), (Some(3), warning("three"))]);
}

#[test]
fn a_bot_whose_database_is_behind_or_ahead_is_turned_away_and_renews_nothing() {
    let mut state = attached(LEASE);
    state.push(warning("one"));
    state.on_frame(BotFrame::Acknowledge(ReportNumber(1)), START);
    state.detach(START);
    for seen in [0, 2] {
        assert_eq!(state.attach(ReportNumber(seen), START + Duration::from_mins(1)), None);
    }
    assert_eq!(state.deadline(), Some(START + LEASE));
}

#[test]
fn only_the_latest_step_between_two_numbered_reports_is_kept() {
    let mut state = attached(LEASE);
    state.detach(START);
    state.push(step("first"));
    state.push(warning("between"));
    for _ in 0..10_000 {
        state.push(HostReport::Event(Event::Progress));
        state.push(step("second"));
    }
    assert!(state.has_room() && !state.has_frame());
    state.attach(ReportNumber(0), START).unwrap();
    let progress = HostReport::Event(Event::Progress);
    let expected = [(None, step("first")), (Some(1), warning("between")), (None, progress), (None, step("second"))];
    assert_eq!(sent(&mut state), expected);
    state.push(step("third"));
    assert_eq!(sent(&mut state), [(None, step("third"))]);
}

#[test]
fn a_full_buffer_holds_the_agent_back_until_the_bot_has_saved_some() {
    for (text, fitting) in [("short".to_owned(), 4096), ("x".repeat(1 << 20), 8)] {
        let mut state = attached(LEASE);
        let mut kept = 0;
        while state.has_room() {
            state.push(warning(&text));
            kept += 1;
        }
        assert_eq!(kept, fitting);
        state.on_frame(BotFrame::Acknowledge(ReportNumber(1)), START);
        assert!(state.has_room());
    }
}

#[test]
fn a_repeated_instruction_is_dropped_and_a_stop_may_overtake() {
    let mut state = attached(LEASE);
    let stop = Instruction::Stop(StopOrder { id: StopId(9), scope: StopScope::Tasks(Vec::new()) });
    assert!(applies(&mut state, 1, &Instruction::ShowScreen));
    assert!(!applies(&mut state, 1, &Instruction::ShowScreen));
    assert!(applies(&mut state, 3, &stop));
    assert!(applies(&mut state, 2, &Instruction::ShowScreen));
    // The commit that would have saved the Stop's number was lost, so the next run of the bot gives it another.
    assert!(!applies(&mut state, 4, &stop));
    assert_eq!(state.attach(ReportNumber(0), START), Some(InstructionNumber(2)));
}

#[test]
fn a_host_stays_until_its_agents_end_is_acknowledged() {
    let mut state = attached(LEASE);
    state.push(warning("last words"));
    state.push(HostReport::Exited(HostExit::Agent(AgentExit::Ended)));
    assert_eq!(state.on_frame(BotFrame::Acknowledge(ReportNumber(1)), START), None);
    assert_eq!(state.on_frame(BotFrame::Acknowledge(ReportNumber(2)), START), Some(HostAction::Exit));
}

#[test]
fn the_lease_runs_from_the_last_sign_of_the_bot() {
    let minute = |minutes| START + Duration::from_mins(minutes);
    let mut state = attached(LEASE);
    state.on_frame(BotFrame::Ping, minute(5));
    assert_eq!(state.next_frame(), Some(HostFrame::Pong));
    assert!(!state.has_expired(minute(14)));
    // A dead exec looks like a connection.
    assert!(state.has_expired(minute(15)));

    let mut state = attached(LEASE);
    // A bot that hangs and is then killed earns its agent no more time.
    state.detach(minute(9));
    assert_eq!((state.has_expired(minute(9)), state.has_expired(minute(10))), (false, true));
}

#[test]
fn without_a_lease_only_the_end_of_the_connection_ends_the_agent() {
    let mut state = attached(Duration::ZERO);
    assert_eq!(state.deadline(), None);
    state.detach(START);
    assert!(state.has_expired(START));
}

#[test]
fn a_host_that_was_frozen_with_its_bot_waits_for_one_more_ping() {
    let mut state = attached(LEASE);
    let thawed = START + Duration::from_hours(1);
    assert!(!state.has_expired(thawed));
    assert!(state.has_expired(thawed + SILENCE));
}

#[test]
fn a_host_that_no_bot_reaches_exits() {
    assert!(HostState::new(LEASE, START).has_expired(START + Duration::from_mins(1)));
}
