use super::*;
use crate::config::Permissions;
use crate::conversation::RuleName;

fn time(text: &str) -> Time {
    text.parse::<jiff::Timestamp>().unwrap().into()
}

fn at(clock: &str) -> Time {
    time(&format!("2027-01-15T{clock}Z"))
}

fn spec(name: &str, cron: &str, zone: &str) -> ScheduleSpec {
    ScheduleSpec {
        rule: Rule { name: name.into(), owner: "ana".into(), permissions: Permissions::Ask },
        channel: "C1".into(),
        prompt: "Report.".into(),
        cron: cron.parse().unwrap(),
        zone: zone.parse().unwrap(),
        is_configured: false,
    }
}

/// A schedule that was made at half past midnight.
fn hourly() -> Schedule {
    Schedule::new(spec("report", "0 * * * *", "UTC"), at("00:30"))
}

impl Schedule {
    /// When the run was due that has not ended.
    fn due_of_run(&self) -> Option<Time> {
        self.run.as_ref().map(|run| run.due)
    }

    fn start_run(&mut self) {
        self.on_opening(OpenOutcome::Posted(Ts(self.handled_until.0)), self.handled_until);
        self.on_started();
    }

    /// Takes the next occurrence to this outcome.
    fn run_to(&mut self, outcome: MessageState) {
        let due = self.next_due().expect("it is paused");
        self.on_time(false, due);
        self.start_run();
        self.on_request_state(Some(outcome), None, due);
    }

    fn news(&self) -> Vec<ScheduleNews> {
        self.announcements.iter().map(|announcement| announcement.news.clone()).collect()
    }
}

#[test]
fn an_occurrence_runs_once_though_the_clock_goes_back() {
    let mut schedule = hourly();
    schedule.on_time(false, at("00:59:59.999"));
    assert_eq!(schedule.due_of_run(), None);
    schedule.run_to(MessageState::Answered);
    for clock in ["00:45", "01:00", "01:59"] {
        schedule.on_time(false, at(clock));
        assert_eq!(schedule.due_of_run(), None);
    }
    assert_eq!(schedule.next_due(), Some(at("02:00")));
}

#[test]
fn a_daily_run_comes_once_on_the_days_when_the_clocks_change() {
    for (start, days) in [("2027-03-27T00:00Z", ["27", "28", "29"]), ("2027-10-30T00:00Z", ["30", "31", "01"])] {
        let mut schedule = Schedule::new(spec("nightly", "30 2 * * *", "Europe/Berlin"), time(start));
        let mut runs = Vec::new();
        for minute in 0..3 * 24 * 60 {
            let now = time(start) + Duration::from_mins(minute);
            schedule.on_time(false, now);
            runs.extend(
                schedule.due_of_run().map(|due| schedule.spec.zone.day_of(due.into()).to_string()[8..].to_owned()),
            );
            schedule.start_run();
            schedule.on_request_state(Some(MessageState::Answered), None, now);
        }
        assert_eq!((runs, schedule.news()), (days.map(String::from).into(), vec![]));
    }
}

#[test]
fn after_an_outage_only_the_latest_runs_and_only_within_an_hour() {
    let mut schedule = hourly();
    schedule.on_time(false, at("05:59"));
    assert_eq!(schedule.due_of_run(), Some(at("05:00")));
    assert_eq!(schedule.news(), [ScheduleNews::Missed { first: at("01:00"), count: 4 }]);

    let mut daily = Schedule::new(spec("daily", "0 9 * * *", "UTC"), at("00:30"));
    daily.on_time(false, at("10:00"));
    assert_eq!((daily.due_of_run(), daily.news()), (None, vec![ScheduleNews::Missed { first: at("09:00"), count: 1 }]));
    assert_eq!(daily.next_due(), Some(time("2027-01-16T09:00Z")));
}

#[test]
fn an_overlap_is_skipped_and_told_once() {
    let mut schedule = hourly();
    schedule.on_time(false, at("01:00"));
    schedule.start_run();
    let skips = ["02:00", "03:00"].map(|clock| schedule.on_time(true, at(clock)));
    assert_eq!(skips.map(|skip| (skip.has_skipped, skip.overlapped.is_some())), [(true, true), (true, false)]);
    schedule.on_request_state(Some(MessageState::Answered), None, at("03:10"));
    schedule.on_time(false, at("03:10"));
    assert_eq!((schedule.due_of_run(), schedule.next_due()), (None, Some(at("04:00"))));
}

#[test]
fn three_failures_in_a_row_pause_it_and_a_stop_is_no_failure() {
    use MessageState::{Failed, Interrupted, NothingToSay, Refused, Stopped};
    let mut schedule = hourly();
    [Failed, Failed, NothingToSay, Failed, Stopped, Interrupted].into_iter().for_each(|it| schedule.run_to(it));
    assert_eq!(schedule.pause(), None);
    schedule.run_to(Refused);
    assert_eq!((schedule.next_due(), schedule.news()), (None, vec![ScheduleNews::Paused(PauseCause::Failures)]));

    schedule.resume_for(&"ben".into(), at("20:10"));
    assert_eq!((schedule.next_due(), schedule.spec.rule.owner.as_str()), (Some(at("21:00")), "ana"));
}

#[test]
fn a_run_that_a_budget_stops_has_failed() {
    let mut schedule = hourly();
    for clock in ["01:00", "02:00", "03:00"] {
        schedule.on_time(false, at(clock));
        schedule.start_run();
        schedule.on_request_state(Some(MessageState::Stopped), Some(StopSource::Budget), at(clock));
    }
    assert_eq!(schedule.pause(), Some(&PauseCause::Failures));
}

#[test]
fn an_owner_without_access_pauses_it_and_whoever_resumes_it_takes_it_over() {
    let mut schedule = hourly();
    schedule.on_time(false, at("01:00"));
    schedule.on_opening(OpenOutcome::OwnerLostAccess, at("01:00"));
    assert_eq!((schedule.next_due(), schedule.news()), (None, vec![ScheduleNews::Paused(PauseCause::OwnerLostAccess)]));
    schedule.resume_for(&"ben".into(), at("01:10"));
    assert_eq!(schedule.spec.rule.owner.as_str(), "ben");
}

#[test]
fn a_press_of_run_now_counts_once_and_leaves_the_next_occurrence() {
    let mut schedule = hourly();
    assert!(schedule.run_now(Ts(1), false, at("00:40")));
    assert!(!schedule.run_now(Ts(2), false, at("00:41")));
    schedule.start_run();
    schedule.on_request_state(Some(MessageState::Answered), None, at("00:42"));
    assert!(!schedule.run_now(Ts(1), false, at("00:43")));
    assert_eq!(schedule.next_due(), Some(at("01:00")));
}

#[test]
fn new_times_in_the_config_do_not_reach_into_the_past() {
    let mut schedule = hourly();
    schedule.redefine(spec("report", "40 * * * *", "UTC"), at("00:50"));
    assert_eq!(schedule.next_due(), Some(at("01:40")));
}

#[test]
fn of_a_thousand_schedules_only_the_next_is_due() {
    let mut timetable = Timetable::default();
    for minute in 0..1000 {
        let cron = format!("{} {} * * *", minute % 60, 1 + minute / 60);
        timetable.put(Schedule::new(spec(&format!("report-{minute}"), &cron, "UTC"), at("00:30")));
    }
    assert_eq!((timetable.next_due(), timetable.due(at("00:59"))), (Some(at("01:00")), vec![]));
    assert_eq!(timetable.due(at("01:00")), [RuleName::from("report-0")]);

    let mut first = timetable.get(&"report-0".into()).unwrap().clone();
    first.pause_for(&"ana".into());
    timetable.put(first);
    timetable.remove(&"report-1".into());
    assert_eq!(timetable.next_due(), Some(at("01:02")));
}
