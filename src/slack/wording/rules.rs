//! What people read about triggers, schedules and one-offs.

use super::thread::Post;
use super::{Wording, button, count, local_time, plain_button};
use crate::calendar::Zone;
use crate::conversation::alerts::SkipReason;
use crate::conversation::notice::{Proposal, ProposalStatus, ScheduleList, ScheduleRow};
use crate::conversation::schedule::when::Timing;
use crate::conversation::schedule::{
    FinishedOccurrence, MAX_COUNTED, MAX_FAILURES, PauseCause, ScheduleAction, ScheduleNews, ScheduleSpec,
};
use crate::conversation::{Choice, MessageState, RuleName, ThreadId, Time};
use crate::slack::button::{Action, Button, ScheduleButton};
use crate::slack::render::Piece::{self, Buttons, Line, Note, Quote, Row};
use crate::slack::render::{clipped_mrkdwn, visible};

/// How much of a prompt, a name or a cron expression a list shows, so that a full list fits in one message.
const LISTED_BYTES: usize = 120;

/// What has come of a press of a schedule's button.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduleReply {
    Done(ScheduleAction),
    StillRunning,
    Gone,
}

impl Wording {
    /// The first message of a run's thread.
    pub fn scheduled_run(&self, spec: &ScheduleSpec, due: Time) -> Vec<Piece> {
        let name = self.code(spec.rule.name.as_str());
        vec![Line(format!("🕘 {name}, for {}: {}", in_zone(due, &spec.zone), self.inline(&spec.prompt)))]
    }

    pub fn schedule_news(&self, spec: &ScheduleSpec, news: &ScheduleNews) -> Vec<Piece> {
        let schedule = format!("The schedule {}", self.code(spec.rule.name.as_str()));
        let owner = &spec.rule.owner;
        vec![Line(match news {
            ScheduleNews::Missed { first, count: 1 } => {
                format!("{schedule} has missed its run of {}, which is not made up for.", in_zone(*first, &spec.zone))
            }
            ScheduleNews::Missed { first, count: runs } => format!(
                "{schedule} has missed {}{} from {} on, which are not made up for.",
                if *runs >= MAX_COUNTED { "at least " } else { "" },
                count(*runs, "run"),
                in_zone(*first, &spec.zone)
            ),
            ScheduleNews::NotOpened(cause) => {
                format!(
                    "{schedule} did not run, since Slack refused its post in <#{}>: {}.",
                    spec.channel,
                    self.inline(cause)
                )
            }
            ScheduleNews::Paused(cause) => format!(
                "{schedule} of <@{owner}> is paused{}. To resume it, mention me with `!schedules` in <#{}>.",
                pause_cause(cause),
                spec.channel
            ),
        })]
    }

    fn beginning_of(&self, text: &str) -> String {
        clipped_mrkdwn(&self.inline(text), LISTED_BYTES)
    }
}

pub(super) fn schedule_reply(reply: ScheduleReply) -> &'static str {
    match reply {
        ScheduleReply::Done(ScheduleAction::RunNow) => "It runs now, in a thread of its own.",
        ScheduleReply::Done(ScheduleAction::Pause) => "The schedule is paused. A run that has begun goes on.",
        ScheduleReply::Done(ScheduleAction::Resume) => "The schedule goes on with its next run.",
        ScheduleReply::Done(ScheduleAction::Delete) => "The schedule is deleted. A run that has begun goes on.",
        ScheduleReply::StillRunning => "Its last run is still going on, so no other begins.",
        ScheduleReply::Gone => "That schedule is gone.",
    }
}

impl Post<'_> {
    pub(super) fn alerts_skipped(&self, trigger: &RuleName, reason: &SkipReason, alerts: u32) -> String {
        let cause = match reason {
            SkipReason::SameTitle { root, ts } => {
                let thread = ThreadId { channel: self.thread.channel.clone(), root: *root };
                format!("it has just fired for {}", self.wording.link(&thread, *ts, "one with the same title"))
            }
            SkipReason::HourlyLimit(limit) => format!("it fires at most {} an hour", count(*limit as u64, "time")),
            SkipReason::OwnerLostAccess(_) => format!("its owner, {}, has no access here", self.name),
        };
        let which =
            if alerts > 1 { format!("{}, from this one on", count(alerts, "alert")) } else { "this alert".into() };
        let trigger = self.wording.code(trigger.as_str());
        format!("The trigger {trigger} has skipped {which}, since {cause}. Further ones are only counted here.")
    }

    /// The card of a proposal.
    pub(super) fn proposal(&self, Proposal { prompt, timing, status, .. }: &Proposal, runs: &[Time]) -> Vec<Piece> {
        let zone = timing.zone();
        let times = Vec::from_iter(runs.iter().map(|run| zone.format((*run).into())));
        let when = match timing {
            Timing::Repeating { words, .. } => {
                format!(
                    "*Schedule:* {}, in the time zone {zone}. Next runs:\n• {}",
                    self.wording.code(words),
                    times.join("\n• ")
                )
            }
            Timing::Once { .. } => format!("*Once, in this thread:* {}, in the time zone {zone}.", times.concat()),
        };
        let cancel = self.choice("Cancel", Choice::Cancel);
        let mut pieces = vec![Line(when), Quote(visible(&self.wording.redactor.text(prompt)))];
        pieces.extend(match status {
            ProposalStatus::Open => {
                let terms = match timing {
                    Timing::Repeating { .. } => {
                        "Each run is a new thread here. It has the access and budget of whoever confirms, and asks before it writes."
                    }
                    Timing::Once { .. } => "It has the access and budget of whoever confirms. A Stop in this thread cancels it.",
                };
                vec![Note(terms.into()), Buttons(vec![self.choice("Confirm", Choice::Confirm), cancel])]
            }
            ProposalStatus::Scheduled(_) => vec![Line(format!("✅ Confirmed by {}. `!schedules` lists it.", self.name))],
            ProposalStatus::Waiting { .. } => vec![Row(format!("✅ Confirmed by {}.", self.name), cancel)],
            ProposalStatus::Started => vec![Line("Its time has come.".into())],
            ProposalStatus::NothingToSay => vec![Line("It has run, and the agent found nothing to report.".into())],
            ProposalStatus::Cancelled(_) => vec![Line(format!("Cancelled by {}.", self.name))],
            ProposalStatus::Stopped => vec![Line("Cancelled by a Stop.".into())],
        });
        pieces
    }

    pub(super) fn one_offs(&self, one_offs: &[Proposal]) -> Vec<Piece> {
        let row = |one_off: &Proposal| {
            let line = format!("{}: {}", local_time(one_off.due()?), self.wording.beginning_of(&one_off.prompt));
            Some(Row(line, button(self.thread, "Cancel", Action::Choose(one_off.post, Choice::Cancel))))
        };
        std::iter::once(Line("Scheduled in this thread:".into())).chain(one_offs.iter().filter_map(row)).collect()
    }

    pub(super) fn schedules(&self, ScheduleList { rows, more, filter }: &ScheduleList) -> Vec<Piece> {
        let matching = if filter.is_empty() { String::new() } else { format!(" with {}", self.wording.code(filter)) };
        if rows.is_empty() {
            return vec![Line(format!("This channel has no schedule{matching}. Make one with `!schedule`."))];
        }
        let mut pieces = vec![Line(format!("This channel's schedules{matching}:"))];
        for row in rows {
            let press = |label, action| {
                let schedule = row.spec.rule.name.clone();
                let thread = self.thread.clone();
                let button = ScheduleButton { schedule, action, thread, list: self.id, filter: filter.clone() };
                plain_button(label, Button::Schedule(Box::new(button)))
            };
            let mut buttons = vec![press("Run now", ScheduleAction::RunNow)];
            buttons.push(if row.pause.is_some() {
                press("Resume", ScheduleAction::Resume)
            } else {
                press("Pause", ScheduleAction::Pause)
            });
            if !row.spec.is_configured {
                buttons.push(press("Delete", ScheduleAction::Delete));
            }
            pieces.extend([Line(self.schedule_row(row)), Buttons(buttons)]);
        }
        if *more > 0 {
            pieces.push(Note(format!("And {more} more. To find one, put a word of it after !schedules.")));
        }
        pieces
    }

    fn schedule_row(&self, ScheduleRow { spec, next_due, pause, last_run }: &ScheduleRow) -> String {
        let next = match (pause, next_due) {
            (Some(cause), _) => format!("Paused{}", pause_cause(cause)),
            (None, Some(due)) => format!("Next: {}", spec.zone.format((*due).into())),
            (None, None) => "No further run".to_owned(),
        };
        let last = last_run.as_ref().map(|FinishedOccurrence { channel, root, outcome }| {
            let thread = ThreadId { channel: channel.clone(), root: *root };
            match outcome {
                MessageState::NothingToSay => " · Last run: nothing to say".to_owned(),
                _ => format!(" · {}: {}", self.wording.link(&thread, *root, "Last run"), outcome.name()),
            }
        });
        format!(
            "`{}`{}: {}\n`{}` in {} · {next}{}",
            self.wording.beginning_of(&spec.rule.name.as_str().replace('`', "'")),
            if spec.is_configured { " (from the config)" } else { "" },
            self.wording.beginning_of(&spec.prompt),
            self.wording.beginning_of(&spec.cron.to_string()),
            spec.zone,
            last.unwrap_or_default()
        )
    }
}

fn in_zone(time: Time, zone: &Zone) -> String {
    format!("{} ({zone})", zone.format(time.into()))
}

fn pause_cause(cause: &PauseCause) -> String {
    match cause {
        PauseCause::Person(_) => String::new(),
        PauseCause::Failures => format!(", since it has failed {MAX_FAILURES} times in a row"),
        PauseCause::OwnerLostAccess => ", since its owner no longer has access".to_owned(),
    }
}
