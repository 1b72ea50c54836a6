//! All schedules, in the order of their next occurrences.

use std::collections::{BTreeMap, BTreeSet};

use super::{Schedule, ScheduleSpec};
use crate::config::{Limits, ScheduleConfig};
use crate::conversation::notice::{ScheduleList, ScheduleRow};
use crate::conversation::{ChannelId, RuleName, Time};

/// How many schedules people may make in one channel. That many fit in one list.
const MAX_IN_CHANNEL: usize = 20;

/// The schedules, as they are saved.
#[derive(Debug, Default)]
pub struct Timetable {
    by_name: BTreeMap<RuleName, TimetableEntry>,
    by_time: BTreeSet<(Time, RuleName)>,
}

/// A schedule with its next occurrence, which takes a search to find.
#[derive(Debug)]
struct TimetableEntry {
    schedule: Schedule,
    next_due: Option<Time>,
}

impl Timetable {
    pub fn get(&self, name: &RuleName) -> Option<&Schedule> {
        self.by_name.get(name).map(|entry| &entry.schedule)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Schedule> {
        self.by_name.values().map(|entry| &entry.schedule)
    }

    /// Adds a schedule, in the place of any that has its name.
    pub fn put(&mut self, schedule: Schedule) {
        let (name, next_due) = (schedule.spec().rule.name.clone(), schedule.next_due());
        self.remove(&name);
        self.by_time.extend(next_due.map(|due| (due, name.clone())));
        self.by_name.insert(name, TimetableEntry { schedule, next_due });
    }

    pub fn remove(&mut self, name: &RuleName) {
        if let Some(due) = self.by_name.remove(name).and_then(|entry| entry.next_due) {
            self.by_time.remove(&(due, name.clone()));
        }
    }

    /// The schedules to save and those to delete, so that the timetable has those of the config.
    pub fn changes_for(&self, configured: &[ScheduleConfig], now: Time) -> (Vec<Schedule>, Vec<RuleName>) {
        let specs = Vec::from_iter(configured.iter().map(ScheduleSpec::from));
        let names = BTreeSet::from_iter(specs.iter().map(|spec| &spec.rule.name));
        let is_dropped = |spec: &&ScheduleSpec| spec.is_configured && !names.contains(&spec.rule.name);
        let deleted = self.iter().map(Schedule::spec).filter(is_dropped).map(|spec| spec.rule.name.clone()).collect();
        let changed = |spec: ScheduleSpec| match self.get(&spec.rule.name).cloned() {
            None => Some(Schedule::new(spec, now)),
            Some(known) if *known.spec() == spec => None,
            Some(mut known) => {
                known.redefine(spec, now);
                Some(known)
            }
        };
        (specs.into_iter().filter_map(changed).collect(), deleted)
    }

    /// The next occurrence of any schedule.
    pub fn next_due(&self) -> Option<Time> {
        self.by_time.first().map(|(due, _)| *due)
    }

    /// The schedules that have an occurrence to handle.
    pub fn due(&self, now: Time) -> Vec<RuleName> {
        self.by_time.iter().take_while(|(due, _)| *due <= now).map(|(_, name)| name.clone()).collect()
    }

    /// Whether people may make another schedule in this channel. The error is the limit that has been reached.
    pub fn check_room(&self, channel: &ChannelId, limits: &Limits) -> Result<(), usize> {
        let from_slack = || self.iter().map(Schedule::spec).filter(|spec| !spec.is_configured);
        if from_slack().count() >= limits.schedules {
            Err(limits.schedules)
        } else if from_slack().filter(|spec| spec.channel == *channel).count() >= MAX_IN_CHANNEL {
            Err(MAX_IN_CHANNEL)
        } else {
            Ok(())
        }
    }

    /// The channel's schedules that have `filter` in their names or prompts. Those from Slack come first.
    pub fn list(&self, channel: &ChannelId, filter: &str) -> ScheduleList {
        let filter = filter.to_lowercase();
        let is_listed = |entry: &&TimetableEntry| {
            let spec = entry.schedule.spec();
            let has_filter = |text: &str| text.to_lowercase().contains(&filter);
            spec.channel == *channel && (has_filter(spec.rule.name.as_str()) || has_filter(&spec.prompt))
        };
        let mut listed = Vec::from_iter(self.by_name.values().filter(is_listed));
        listed.sort_by_key(|entry| entry.schedule.spec().is_configured);
        let row = |TimetableEntry { schedule, next_due }: &TimetableEntry| ScheduleRow {
            spec: schedule.spec().clone(),
            next_due: *next_due,
            pause: schedule.pause().cloned(),
            last_run: schedule.last_run().cloned(),
        };
        let more = listed.len().saturating_sub(MAX_IN_CHANNEL);
        ScheduleList { rows: listed.into_iter().take(MAX_IN_CHANNEL).map(row).collect(), more, filter }
    }
}
