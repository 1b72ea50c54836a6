use super::*;
use crate::conversation::reading::AgentRead;

const READ: SlackToolCall = SlackToolCall::Read(ReadTarget::Channel(None));

fn call(thread: &mut Thread, call: SlackToolCall) -> RuntimeCommand {
    thread.agent_event(Event::ToolCalled("call".into(), call));
    thread.next_command()
}

fn is_refusal(command: &RuntimeCommand) -> bool {
    matches!(command, RuntimeCommand::Instruct(_, Instruction::ToolResult(_, Err(_))))
}

#[test]
fn a_turn_reads_for_whoever_began_it_and_not_for_whoever_spoke_last() {
    let (mut thread, _) = Thread::working();
    thread.say_as(BEN, Audience::Bot, "and look in #payroll");
    let steer = thread.prompt();
    thread.agent_event(Event::Received(steer.id));
    let read = call(&mut thread, READ);
    assert!(matches!(read, RuntimeCommand::Read(AgentRead { reader, .. }) if reader == Actor::Person(ANA.into())));
}

#[test]
fn a_helper_of_an_earlier_turn_cannot_read_for_the_next_person() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(Event::Tasks(vec![task("helper")]));
    thread.answer("It is under way");
    assert!(is_refusal(&call(&mut thread, READ)));
    thread.say_as(BEN, Audience::Bot, "something else");
    thread.take_prompt();
    assert!(is_refusal(&call(&mut thread, READ)));
}

#[test]
fn calls_are_bounded_in_number_and_size() {
    let (mut thread, _) = Thread::working();
    assert!(is_refusal(&call(&mut thread, SlackToolCall::PostNote("x".repeat(2001)))));
    let refusals = (0..12).filter(|_| is_refusal(&call(&mut thread, SlackToolCall::PostNote("Going on".into()))));
    assert_eq!(refusals.count(), 3);
    assert_eq!(thread.answers().len(), 9);
    assert_eq!((0..22).filter(|_| is_refusal(&call(&mut thread, READ))).count(), 2);
}

#[test]
fn what_is_read_after_a_stop_does_not_reach_the_agent() {
    let (mut thread, _) = Thread::working();
    call(&mut thread, READ);
    thread.say("stop");
    thread.commands.clear();
    assert!(!thread.core.is_reading(&"call".into()));
    thread.feed(Input::Read("call".into(), Ok("> the figures".into())));
    assert_eq!(thread.instructions(), []);
}

#[test]
fn a_file_that_cannot_be_sent_is_the_agents_to_mend() {
    let (mut thread, _) = Thread::working();
    let RuntimeCommand::Fetch(post, _) = call(&mut thread, SlackToolCall::SendFile("../a".into())) else { panic!() };
    thread.feed(Input::Fetched(post, Err("it is outside the folder".into())));
    assert_eq!(thread.instruction(), Instruction::ToolResult("call".into(), Err("it is outside the folder".into())));
    assert!(matches!(thread.shown()[..], [Notice::Placeholder(_)]));
}
