//! Schedules and one-offs that people make in a thread.

use super::*;

impl Thread {
    /// Ana proposes something, and this gives its card.
    fn propose(&mut self, words: &str) -> PostId {
        self.say(&format!("!schedule {words}"));
        self.last_post().0
    }

    /// A thread in which Ben has confirmed a one-off for an hour from now.
    fn with_one_off() -> Self {
        let mut thread = Self::new();
        let card = thread.propose("check the deploy in an hour");
        thread.click(card, Choice::Confirm);
        thread
    }

    #[track_caller]
    fn proposal_status(&self) -> ProposalStatus {
        let status = |it: &&Notice| {
            if let Notice::Proposal { proposal, .. } = it { Some(proposal.status.clone()) } else { None }
        };
        self.shown().iter().find_map(status).expect("the thread has no card")
    }
}

#[test]
fn a_schedule_is_made_once_by_whoever_confirms_its_card() {
    let mut thread = Thread::new();
    let card = thread.propose("every weekday at 9:00 summarise the open alerts");
    assert!(matches!(thread.last_post().1, Notice::Proposal { runs, .. } if runs.len() == 3));
    assert_eq!(thread.timetable.iter().count(), 0);

    thread.crash();
    thread.click(card, Choice::Confirm);
    thread.click(card, Choice::Confirm);
    let [schedule] = Vec::from_iter(thread.timetable.iter())[..] else { panic!("{:?}", thread.timetable) };
    let spec = schedule.spec();
    assert_eq!((spec.rule.owner.as_str(), spec.rule.permissions), (BEN, Permissions::Ask));
    assert_eq!((spec.prompt.as_str(), spec.zone.to_string()), ("summarise the open alerts", "Europe/Berlin".into()));
    assert!(thread.start.is_none());
}

#[test]
fn people_make_only_so_many_schedules() {
    let mut thread = Thread::new();
    thread.limits.schedules = 2;
    for _ in 0..3 {
        let card = thread.propose("hourly look");
        thread.click(card, Choice::Confirm);
    }
    assert_eq!((thread.timetable.iter().count(), thread.hint), (2, Some(Hint::TooManySchedules(2))));
}

#[test]
fn the_agents_tool_only_proposes() {
    let (mut thread, _) = Thread::working();
    let call = SlackToolCall::Schedule { when: "daily at 9".into(), prompt: "Look again.".into() };
    thread.agent_event(Event::ToolCalled("call".into(), call));
    assert!(matches!(thread.next_command(), RuntimeCommand::LookUpZone(..)));
    thread.feed(Input::ZoneFound("call".into(), Some("Asia/Tokyo".parse().unwrap())));
    assert!(matches!(thread.instruction(), Instruction::ToolResult(_, Ok(_))));
    assert_eq!((thread.proposal_status(), thread.timetable.iter().count()), (ProposalStatus::Open, 0));
}

#[test]
fn a_one_off_is_listed_and_runs_once_in_its_thread_across_a_restart() {
    let mut thread = Thread::with_one_off();
    thread.say("!tasks");
    assert!(matches!(thread.last_post().1, Notice::OneOffs(listed) if listed.len() == 1));
    thread.wait(3590);
    thread.crash();
    assert!(thread.start.is_none());
    thread.wait(10);
    thread.ready();
    assert!(thread.take_prompt().text.ends_with("check the deploy"));
    thread.answer("It is healthy");
    thread.crash();
    thread.wait(7200);
    assert_eq!((thread.answers(), thread.start.is_none()), (vec!["It is healthy"], true));
}

#[test]
fn a_stop_cancels_the_one_offs_from_before_it_and_no_later_one() {
    let mut thread = Thread::with_one_off();
    let late_stop = thread.next_ts();
    let later = thread.propose("in 2 hours look again");
    thread.click(later, Choice::Confirm);
    thread.stop(StopTarget::Thread(late_stop));
    assert_eq!((thread.proposal_status(), thread.receipts()[0].one_offs), (ProposalStatus::Stopped, 1));
    thread.wait(3700);
    assert!(thread.start.is_none());
    thread.wait(3500);
    thread.ready();
    assert!(thread.prompt().text.ends_with("look again"));
}

#[test]
fn a_one_off_runs_late_within_an_hour_and_is_offered_after_that() {
    for (minutes_down, runs) in [(119, true), (121, false)] {
        let mut thread = Thread::with_one_off();
        thread.now = thread.now + Duration::from_mins(minutes_down);
        thread.crash();
        assert_eq!(thread.start.is_some(), runs);
        let is_offered = matches!(thread.last_post().1, Notice::Offer { reason: OfferReason::MissedOneOff(_), .. });
        assert_eq!(is_offered, !runs);
    }
}

#[test]
fn a_waiting_one_off_does_not_make_a_stop_from_the_channel_ambiguous() {
    let (mut working, _) = Thread::working();
    working.say_as(BEN, Audience::Bot, "and this");
    let running = [(1, Thread::with_one_off()), (2, working)]
        .map(|(root, thread)| (ThreadId { channel: CHANNEL.into(), root: Ts(root) }, thread.core.overview().unwrap()));
    let targets = choose_targets(&BEN.into(), SlashStopScope::One, running.into());
    assert!(matches!(&targets, SlashStopTargets::Threads(threads) if threads.len() == 1 && threads[0].root == Ts(2)));
}
