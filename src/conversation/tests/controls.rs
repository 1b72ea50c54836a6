use super::*;

/// A thread whose agent has answered one message.
fn idle() -> Thread {
    let (mut thread, _) = Thread::working();
    thread.abilities.lists_models = true;
    thread.answer("Done");
    thread
}

/// Says a command, and lets the agent list what it has.
#[track_caller]
fn look_up(thread: &mut Thread, command: &str) -> Notice {
    thread.say(command);
    list_catalog(thread);
    thread.last_post().1
}

#[track_caller]
fn list_catalog(thread: &mut Thread) {
    assert_eq!(thread.instruction(), Instruction::ListCatalog);
    thread.agent_event(Event::Catalog(Catalog {
        models: vec!["Small".into()],
        efforts: vec!["low".into(), "high".into()],
        skills: vec![Skill { name: "review".into(), description: String::new() }],
        commands: vec!["compact".into()],
    }));
}

#[test]
fn a_model_or_an_effort_that_the_agent_does_not_list_is_refused() {
    let mut thread = idle();
    assert!(matches!(look_up(&mut thread, "!model huge"), Notice::Choices { choices, .. } if choices == ["Small"]));
    assert!(
        matches!(look_up(&mut thread, "!model"), Notice::Choices { refused: None, choices, .. } if choices == ["Small"])
    );
    assert!(matches!(look_up(&mut thread, "!effort max"), Notice::Choices { refused: Some(_), .. }));
    assert_eq!(look_up(&mut thread, "!model `small`"), Notice::Setting(SettingChange::Model(Some("Small".into()))));
    assert!(thread.core.saved().turn_id().is_none());
}

#[test]
fn a_new_effort_restarts_the_agent_for_the_next_turn() {
    let mut thread = idle();
    assert_eq!(look_up(&mut thread, "!effort High"), Notice::Setting(SettingChange::Effort(Some("high".into()))));
    thread.say("next");
    assert_eq!(thread.next_command(), RuntimeCommand::End);
    thread.process_gone(AgentExit::Ended);
    assert_eq!(thread.start.as_ref().unwrap().settings.effort.as_deref(), Some("high"));
    thread.say("!effort default");
    assert_eq!(thread.last_post().1, Notice::Setting(SettingChange::Effort(None)));
}

#[test]
fn a_compaction_takes_no_context_and_no_follow_up() {
    let mut thread = idle();
    thread.say_as(BEN, Audience::Unstated, "it is the euro prices");
    thread.say("!compact keep the figures");
    let prompt = thread.take_prompt();
    assert_eq!((prompt.mode.command, &*prompt.text), (Some(AgentCommand::Compact), "keep the figures"));
    thread.say("next");
    assert_eq!(thread.instructions(), []);
    thread.end_run(RunEnd::Silent);
    assert_eq!(thread.last_post().1, Notice::Compacted);
    assert!(thread.prompt().text.contains("euro prices"));
}

#[test]
fn a_skill_is_named_as_people_type_it() {
    for typed in ["!skill review the parser", "!skill /review the parser", "!skill `$review`\nthe parser"] {
        let mut thread = idle();
        thread.say(typed);
        let skill = AgentCommand::Skill { name: "review".into(), arguments: "the parser".into() };
        assert_eq!(thread.prompt().mode.command, Some(skill), "{typed}");
    }
}

#[test]
fn a_slash_command_goes_as_text_and_only_the_agents_own_gets_a_hint() {
    for (text, instead) in
        [("/compact now", Some(Feature::Compact)), ("/review", Some(Feature::Skills)), ("/tmp is full", None)]
    {
        let mut thread = idle();
        thread.say(text);
        assert_eq!(thread.prompt().mode.command, None);
        list_catalog(&mut thread);
        let advised = thread.commands.pop().map(|command| match command {
            RuntimeCommand::Advise(_, Advice::SlashCommand { instead, .. }) => instead.unwrap(),
            other => panic!("{other:?}"),
        });
        assert_eq!(advised, instead, "{text}");
    }
}

#[test]
fn a_session_is_handed_off_only_once_the_process_is_gone_and_never_during_work() {
    let (mut thread, _) = Thread::working();
    thread.say("!handoff");
    assert_eq!((thread.hint.take(), &thread.commands[..]), (Some(Hint::Busy), &[][..]));
    thread.answer("Done");
    thread.say("!handoff");
    assert_eq!(std::mem::take(&mut thread.commands), [RuntimeCommand::End]);
    thread.process_gone(AgentExit::Ended);
    assert_eq!(thread.commands, [RuntimeCommand::HandOff(ANA.into(), "session".into())]);
}

#[test]
fn the_briefing_goes_in_the_system_prompt_where_the_agent_has_one() {
    for system_prompt in [false, true] {
        let mut thread = Thread::new();
        thread.abilities.system_prompt = system_prompt;
        thread.channel.instructions = Some("Never deploy on a Friday.".into());
        thread.say("first");
        thread.ready();
        assert_eq!(thread.prompt().text.contains("Friday"), !system_prompt);
        assert_eq!(thread.start.unwrap().settings.briefing.is_some_and(|it| it.contains("Friday")), system_prompt);
    }
}
