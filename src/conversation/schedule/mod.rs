//! When a schedule runs. Each occurrence is saved before anything is done for it, and so happens once.

#[cfg(test)]
mod tests;
mod timetable;
pub mod when;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::timetable::Timetable;
use super::{ChannelId, MessageState, Rule, StopSource, ThreadId, Time, Ts, UserId};
use crate::calendar::{Cron, Zone};
use crate::config::ScheduleConfig;

/// An occurrence that could not begin within this time is missed.
pub const MAX_LATENESS: Duration = Duration::from_hours(1);
/// How many failures in a row pause a schedule.
pub const MAX_FAILURES: u8 = 3;
/// Missed occurrences are counted up to this many.
pub const MAX_COUNTED: u32 = 1000;
/// How many announcements can wait for Slack.
const MAX_ANNOUNCEMENTS: usize = 10;

/// What a schedule does, where and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScheduleSpec {
    #[serde(rename = "rule")]
    pub rule: Rule,
    #[serde(rename = "channel")]
    pub channel: ChannelId,
    #[serde(rename = "prompt")]
    pub prompt: String,
    #[serde(rename = "cron")]
    pub cron: Cron,
    #[serde(rename = "zone")]
    pub zone: Zone,
    /// Whether the config has it. Otherwise a person has made it in Slack.
    #[serde(rename = "is_configured")]
    pub is_configured: bool,
}

/// A schedule, and how far it has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    #[serde(rename = "spec")]
    spec: ScheduleSpec,
    /// Every occurrence up to this moment has been run, skipped or missed.
    #[serde(rename = "handled_until")]
    handled_until: Time,
    #[serde(rename = "pause")]
    pause: Option<PauseCause>,
    #[serde(rename = "failures")]
    failures: u8,
    /// The occurrence that has no outcome yet.
    #[serde(rename = "run")]
    run: Option<Occurrence>,
    #[serde(rename = "last_run")]
    last_run: Option<FinishedOccurrence>,
    /// How many occurrences have been skipped since the latest run began.
    #[serde(rename = "skipped")]
    skipped: u32,
    /// What its channel has still to be told, oldest first.
    #[serde(rename = "announcements")]
    announcements: Vec<Announcement>,
    /// The latest press of "Run now" that has counted.
    #[serde(rename = "last_press")]
    last_press: Option<Ts>,
}

/// An occurrence that is to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Occurrence {
    #[serde(rename = "due")]
    pub due: Time,
    #[serde(rename = "channel")]
    pub channel: ChannelId,
    #[serde(rename = "stage")]
    pub stage: OccurrenceStage,
}

/// How far an occurrence has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OccurrenceStage {
    /// The first message of its thread is being posted.
    #[serde(rename = "opening")]
    Opening,
    /// That message is at this timestamp, and its thread may not have the request yet.
    #[serde(rename = "opened")]
    Opened(Ts),
    #[serde(rename = "started")]
    Started(Ts),
}

/// The thread and the outcome of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FinishedOccurrence {
    #[serde(rename = "channel")]
    pub channel: ChannelId,
    #[serde(rename = "root")]
    pub root: Ts,
    #[serde(rename = "outcome")]
    pub outcome: MessageState,
}

/// Why a schedule does not run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PauseCause {
    #[serde(rename = "person")]
    Person(UserId),
    #[serde(rename = "failures")]
    Failures,
    #[serde(rename = "owner_lost_access")]
    OwnerLostAccess,
}

/// Something to say at the top of a schedule's channel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announcement {
    /// When it came up. No two of a schedule have the same.
    #[serde(rename = "at")]
    pub at: Time,
    #[serde(rename = "news")]
    pub news: ScheduleNews,
}

/// What has happened to a schedule while nobody was looking.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScheduleNews {
    /// This many occurrences, from `first` on, did not run.
    #[serde(rename = "missed")]
    Missed {
        #[serde(rename = "first")]
        first: Time,
        #[serde(rename = "count")]
        count: u32,
    },
    /// Slack would not let its thread be opened, for this cause.
    #[serde(rename = "not_opened")]
    NotOpened(String),
    #[serde(rename = "paused")]
    Paused(PauseCause),
}

/// What is next to be done for a schedule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScheduleJob {
    Announce(Announcement),
    /// Check the owner's access, and post the first message of the run's thread.
    Open(Occurrence),
    /// Give this thread the request.
    Start(ThreadId),
}

/// What came of a [`ScheduleJob::Open`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OpenOutcome {
    Posted(Ts),
    OwnerLostAccess,
    /// Slack was out of reach until the occurrence was missed.
    TooLate,
    Refused(String),
}

/// What a person can do to a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduleAction {
    RunNow,
    Pause,
    Resume,
    Delete,
}

/// How many occurrences one look at the clock has passed over.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PassedOver {
    pub missed: u32,
    /// Whether one was skipped, since the run before it goes on.
    pub has_skipped: bool,
    /// The thread of that run, if it has not been told of a skip yet.
    pub overlapped: Option<ThreadId>,
}

impl From<&ScheduleConfig> for ScheduleSpec {
    fn from(ScheduleConfig { rule, cron, zone }: &ScheduleConfig) -> Self {
        Self {
            rule: rule.into(),
            channel: rule.channel.as_str().into(),
            prompt: rule.prompt.clone(),
            cron: cron.clone(),
            zone: zone.clone(),
            is_configured: true,
        }
    }
}

impl ScheduleSpec {
    fn occurrences_after(&self, moment: Time) -> impl Iterator<Item = Time> {
        self.cron.after(moment.into(), &self.zone).map(Time::from)
    }

    /// How many occurrences there are after one moment and up to another.
    fn count_between(&self, after: Time, until: Time) -> u32 {
        self.occurrences_after(after).take_while(|due| *due <= until).take(MAX_COUNTED as usize).count() as u32
    }
}

impl Schedule {
    pub fn new(spec: ScheduleSpec, now: Time) -> Self {
        Self {
            spec,
            handled_until: now,
            pause: None,
            failures: 0,
            run: None,
            last_run: None,
            skipped: 0,
            announcements: Vec::new(),
            last_press: None,
        }
    }

    pub fn spec(&self) -> &ScheduleSpec {
        &self.spec
    }

    pub fn pause(&self) -> Option<&PauseCause> {
        self.pause.as_ref()
    }

    pub fn last_run(&self) -> Option<&FinishedOccurrence> {
        self.last_run.as_ref()
    }

    /// The next occurrence, unless the schedule is paused.
    pub fn next_due(&self) -> Option<Time> {
        if self.pause.is_some() { None } else { self.spec.occurrences_after(self.handled_until).next() }
    }

    /// The thread of the latest run that has been given its request, whether or not that has its outcome.
    pub fn latest_thread(&self) -> Option<ThreadId> {
        match &self.run {
            Some(Occurrence { channel, stage: OccurrenceStage::Started(root), .. }) => {
                Some(ThreadId { channel: channel.clone(), root: *root })
            }
            Some(_) => None,
            None => self.last_run.as_ref().map(|last| ThreadId { channel: last.channel.clone(), root: last.root }),
        }
    }

    /// What can be done for the schedule now, in order.
    pub fn jobs(&self) -> impl Iterator<Item = ScheduleJob> + use<> {
        let of_run = self.run.as_ref().and_then(|run| match run.stage {
            OccurrenceStage::Opening => Some(ScheduleJob::Open(run.clone())),
            OccurrenceStage::Opened(root) => Some(ScheduleJob::Start(ThreadId { channel: run.channel.clone(), root })),
            OccurrenceStage::Started(_) => None,
        });
        self.announcements.first().cloned().map(ScheduleJob::Announce).into_iter().chain(of_run)
    }

    /// Takes a change of the config. That may be what mends a schedule which has paused itself.
    pub fn redefine(&mut self, spec: ScheduleSpec, now: Time) {
        if (&spec.cron, &spec.zone) != (&self.spec.cron, &self.spec.zone) {
            self.handled_until = self.handled_until.max(now);
        }
        if spec != self.spec && matches!(self.pause, Some(PauseCause::Failures | PauseCause::OwnerLostAccess)) {
            self.end_pause(now);
        }
        self.spec = spec;
    }

    /// Handles the occurrences that have come. Only the latest can run, so none pile up.
    ///
    /// `is_working` says that [the latest thread](Self::latest_thread) still works for the schedule.
    pub fn on_time(&mut self, is_working: bool, now: Time) -> PassedOver {
        let Some(first) = self.next_due().filter(|due| *due <= now) else { return PassedOver::default() };
        let in_time = self.spec.occurrences_after(self.handled_until.max(now.before(MAX_LATENESS)));
        let latest = in_time.take_while(|due| *due <= now).last();
        let missed_until = latest.map_or(now, |due| due.before(Duration::from_millis(1)));
        let missed = self.spec.count_between(self.handled_until, missed_until);
        if missed > 0 {
            self.announce(ScheduleNews::Missed { first, count: missed }, now);
        }
        self.handled_until = now;
        let has_skipped = latest.is_some_and(|due| !self.try_begin(due, is_working));
        self.skipped = self.skipped.saturating_add(has_skipped.into());
        let is_first_skip = has_skipped && self.skipped == 1;
        let overlapped = if is_first_skip { self.latest_thread() } else { None };
        PassedOver { missed, has_skipped, overlapped }
    }

    /// Takes a press of "Run now", and says whether a run begins.
    pub fn run_now(&mut self, pressed: Ts, is_working: bool, now: Time) -> bool {
        // Slack may deliver one press twice.
        let begins = self.last_press != Some(pressed) && self.try_begin(now, is_working);
        if begins {
            self.last_press = Some(pressed);
        }
        begins
    }

    fn try_begin(&mut self, due: Time, is_working: bool) -> bool {
        if self.run.is_some() || is_working {
            return false;
        }
        self.run = Some(Occurrence { due, channel: self.spec.channel.clone(), stage: OccurrenceStage::Opening });
        self.skipped = 0;
        true
    }

    pub fn on_opening(&mut self, opening: OpenOutcome, now: Time) {
        let Some(run) = self.run.take_if(|run| run.stage == OccurrenceStage::Opening) else { return };
        match opening {
            OpenOutcome::Posted(root) => self.run = Some(Occurrence { stage: OccurrenceStage::Opened(root), ..run }),
            OpenOutcome::OwnerLostAccess => self.pause_itself(PauseCause::OwnerLostAccess, now),
            OpenOutcome::TooLate => {
                let count = std::mem::take(&mut self.skipped).saturating_add(1);
                self.announce(ScheduleNews::Missed { first: run.due, count }, now);
            }
            OpenOutcome::Refused(cause) => {
                self.announce(ScheduleNews::NotOpened(cause), now);
                self.count_failure(now);
            }
        }
    }

    pub fn on_started(&mut self) {
        if let Some(run) = &mut self.run
            && let OccurrenceStage::Opened(root) = run.stage
        {
            run.stage = OccurrenceStage::Started(root);
        }
    }

    /// Takes where the request of the started run stands, and how its thread's first Stop was made. It has no state if
    /// retention has removed it.
    pub fn on_request_state(&mut self, state: Option<MessageState>, stop: Option<StopSource>, now: Time) {
        use MessageState::{Answered, Failed, Interrupted, NothingToSay, Refused, Stopped, Unconfirmed};
        let Some(Occurrence { channel, stage: OccurrenceStage::Started(root), .. }) = self.run.clone() else { return };
        if state.is_some_and(MessageState::is_open) {
            return;
        }
        self.run = None;
        self.last_run = state.map(|outcome| FinishedOccurrence { channel, root, outcome });
        match state {
            Some(Answered | NothingToSay) => self.failures = 0,
            Some(Failed | Interrupted | Unconfirmed | Refused) => self.count_failure(now),
            Some(Stopped) if stop == Some(StopSource::Budget) => self.count_failure(now),
            _ => {}
        }
    }

    pub fn on_announced(&mut self, announced: &Announcement) {
        self.announcements.retain(|announcement| announcement != announced);
    }

    pub fn pause_for(&mut self, person: &UserId) {
        self.pause.get_or_insert(PauseCause::Person(person.clone()));
    }

    /// Goes on with the next occurrence. Whoever resumes a schedule from Slack that has lost its owner takes it over.
    pub fn resume_for(&mut self, person: &UserId, now: Time) {
        if self.pause == Some(PauseCause::OwnerLostAccess) && !self.spec.is_configured {
            self.spec.rule.owner = person.clone();
        }
        if self.pause.is_some() {
            self.end_pause(now);
        }
    }

    fn end_pause(&mut self, now: Time) {
        self.pause = None;
        self.failures = 0;
        self.handled_until = self.handled_until.max(now);
    }

    fn count_failure(&mut self, now: Time) {
        self.failures = self.failures.saturating_add(1);
        if self.failures >= MAX_FAILURES && self.pause.is_none() {
            self.pause_itself(PauseCause::Failures, now);
        }
    }

    fn pause_itself(&mut self, cause: PauseCause, now: Time) {
        self.pause = Some(cause.clone());
        self.announce(ScheduleNews::Paused(cause), now);
    }

    fn announce(&mut self, news: ScheduleNews, now: Time) {
        // The first announcement may be on its way to Slack, and so stays as it is.
        if let ([_, .., last], ScheduleNews::Missed { count: more, .. }) = (&mut self.announcements[..], &news)
            && let ScheduleNews::Missed { count, .. } = &mut last.news
        {
            *count = count.saturating_add(*more);
            return;
        }
        let at = self.announcements.last().map_or(now, |last| now.max(last.at + Duration::from_millis(1)));
        self.announcements.truncate(MAX_ANNOUNCEMENTS - 1);
        self.announcements.push(Announcement { at, news });
    }
}
