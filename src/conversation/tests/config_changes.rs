use super::*;
use crate::config::Repository;

fn lose(thread: &mut Thread, loss: AccessLoss) {
    thread.feed(Input::AccessLost(vec![loss]));
}

fn ana() -> AccessLoss {
    AccessLoss::Person(ANA.into())
}

/// A thread that began in this folder, has had an answer, and has no agent running.
fn begun_in(folder: Folder) -> Thread {
    let mut thread = Thread::new();
    thread.channel.folder = folder;
    thread.say("first");
    thread.ready();
    thread.take_prompt();
    thread.answer("Done");
    thread.crash();
    thread
}

fn repository(source: &str) -> Folder {
    Folder::Clone(Repository::new(source))
}

/// What the agent is started with for the next message, and what the thread is told.
fn next_start(thread: &mut Thread) -> (AgentStart, Vec<ConfigChange>) {
    thread.say("more");
    let change = |notice: &Notice| if let Notice::ConfigChanged(change) = notice { Some(change.clone()) } else { None };
    (thread.start.clone().unwrap(), thread.shown().into_iter().filter_map(change).collect())
}

#[test]
fn a_lost_channel_stops_the_turn_and_withdraws_what_waits() {
    let (mut thread, first) = Thread::working();
    let waiting = thread.say_as(BEN, Audience::Bot, "!queue later");
    lose(&mut thread, AccessLoss::Channel);
    lose(&mut thread, AccessLoss::Channel);
    thread.confirm_stop();
    let [receipt] = thread.receipts()[..] else { panic!("{:?}", thread.posts) };
    assert_eq!((&receipt.cause, receipt.withdrawn), (&StopCause::AccessLost(AccessLoss::Channel), 1));
    assert_eq!([thread.states[&first], thread.states[&waiting]], [MessageState::Stopped, MessageState::Withdrawn]);
    assert_eq!((thread.posts.len(), &thread.commands[..]), (1, &[][..]));
}

#[test]
fn a_waiting_message_of_someone_who_lost_access_is_withdrawn_and_the_turn_goes_on() {
    let (mut thread, first) = Thread::working();
    let waiting = thread.say_as(BEN, Audience::Bot, "!queue later");
    lose(&mut thread, AccessLoss::Person(BEN.into()));
    assert_eq!((thread.receipts()[0].withdrawn, &thread.commands[..]), (1, &[][..]));
    thread.answer("Done");
    assert_eq!([thread.states[&first], thread.states[&waiting]], [MessageState::Answered, MessageState::Withdrawn]);
}

#[test]
fn a_colleagues_message_in_the_stopped_turn_is_still_answered() {
    let (mut thread, first) = Thread::working();
    let steered = thread.say_as(BEN, Audience::Bot, "and this");
    let prompt = thread.prompt();
    thread.agent_event(Event::Received(prompt.id));
    lose(&mut thread, ana());
    thread.confirm_stop();
    assert!(thread.take_prompt().text.contains("and this"));
    thread.answer("Done");
    assert_eq!([thread.states[&first], thread.states[&steered]], [MessageState::Stopped, MessageState::Answered]);
}

#[test]
fn a_message_in_doubt_is_withdrawn_with_its_senders_access_although_no_turn_runs() {
    let (mut thread, _) = Thread::working();
    let steered = thread.say_as(BEN, Audience::Bot, "and this");
    thread.prompt();
    thread.gate = Gate::CatchingUp;
    thread.process_gone(AgentExit::Failed("it crashed".into()));
    lose(&mut thread, AccessLoss::Person(BEN.into()));
    assert_eq!((thread.states[&steered], thread.receipts()[0].withdrawn), (MessageState::Withdrawn, 1));
}

#[test]
fn background_work_ends_with_its_askers_access() {
    let (mut thread, _) = Thread::working();
    thread.agent_event(Event::Tasks(vec![task("server")]));
    thread.answer("Done");
    assert_eq!(thread.core.requesters(), [ANA.into()]);
    lose(&mut thread, ana());
    assert_eq!(thread.confirm_stop(), StopScope::Run { spare: Vec::new() });
    assert_eq!(thread.receipts()[0].cause, StopCause::AccessLost(ana()));
}

#[test]
fn a_thread_keeps_its_repository_and_session_when_the_channel_gets_another() {
    let mut thread = begun_in(repository("https://bot:secret@git.example/old.git"));
    assert!(!serde_json::to_string(thread.core.saved()).unwrap().contains("secret"));
    thread.channel.folder = repository("https://git.example/new.git");
    let (start, told) = next_start(&mut thread);
    assert_eq!(
        (start.folder, start.session.is_some(), told),
        (repository("https://git.example/old.git"), true, vec![])
    );
}

#[test]
fn a_thread_keeps_a_shared_folder_only_while_the_config_has_it() {
    let old = Folder::Shared("/srv/old".into());
    for is_still_configured in [true, false] {
        let mut thread = begun_in(old.clone());
        thread.channel.folder = Folder::Scratch;
        thread.configured.folders = if is_still_configured { vec![old.clone()] } else { Vec::new() };
        let (start, told) = next_start(&mut thread);
        let expected = match is_still_configured {
            true => (old.clone(), true, vec![]),
            false => (Folder::Scratch, false, vec![ConfigChange::FolderRemoved { old: "/srv/old".into() }]),
        };
        assert_eq!((start.folder, start.session.is_some(), told), expected);
    }
}

#[test]
fn a_thread_is_told_when_its_agent_runs_somewhere_else() {
    let mut thread = begun_in(Folder::Scratch);
    let new = AgentLocation::Local { user: Some("agent".into()), workspaces: "/srv".into() };
    thread.configured.agents.get_mut("main").unwrap().runs_in = new.clone();
    assert_eq!(next_start(&mut thread).1, [ConfigChange::Relocated { old: AgentLocation::Container, new }]);
}

#[test]
fn a_renamed_agent_keeps_its_session_and_a_removed_one_does_not() {
    for (program, keeps_session) in [("main", true), ("different", false)] {
        let mut thread = begun_in(Folder::Scratch);
        (thread.channel.agent, thread.channel.agents) = ("codex".into(), vec!["codex".into()]);
        thread.configured.agents =
            [("codex".into(), AgentSetup { program: program.into(), ..Default::default() })].into();
        let (start, told) = next_start(&mut thread);
        let (old, new) = ("main".to_owned(), "codex".to_owned());
        let change = if keeps_session {
            ConfigChange::AgentRenamed { old, new }
        } else {
            ConfigChange::AgentRemoved { old, new }
        };
        assert_eq!((start.agent.as_str(), start.session.is_some(), told), ("codex", keeps_session, vec![change]));
    }
}
