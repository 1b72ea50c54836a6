//! The plan on virtual time, against a Slack that takes 300 ms for each call and keeps its rate limits.

use super::*;
use crate::slack::rates::{ApiMethod, RateLimiter};

const START: Time = Time(1_800_000_000_000);
const CALL: Duration = Duration::from_millis(300);

fn channel(number: usize) -> ChannelId {
    format!("C{number:03}").into()
}

/// A workspace of 300 channels, of which the last 20 in the list were used this week.
struct SearchRig {
    plan: SearchPlan,
    rates: RateLimiter,
    now: Time,
    /// The jobs under way, each with when it next tries to make its call.
    calling: Vec<(Time, Job)>,
    /// The jobs whose call is made, each with when its reply comes.
    replying: Vec<(Time, Job)>,
    /// How many pages a channel has, where that is more than one.
    pages: BTreeMap<ChannelId, usize>,
    failing: Option<ChannelId>,
    mentions: Vec<ChannelId>,
    quiet_threads: usize,
    scans: Vec<(Time, ChannelId, Ts)>,
    reads: Vec<(Time, ChannelId)>,
}

impl SearchRig {
    fn new() -> Self {
        Self {
            plan: SearchPlan::default(),
            rates: RateLimiter::default(),
            now: START,
            calling: Vec::new(),
            replying: Vec::new(),
            pages: BTreeMap::new(),
            failing: None,
            mentions: Vec::new(),
            quiet_threads: 200,
            scans: Vec::new(),
            reads: Vec::new(),
        }
    }

    fn gap(&mut self) -> Ts {
        let since = Ts(self.now.0 * 1000);
        self.plan.add_gap(since, (280..300).map(channel).collect(), self.now);
        since
    }

    /// Lets time pass, waking the plan only when a job ends or when it has asked to be.
    fn wait(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while self.now < end {
            let now = self.now;
            for (_, job) in Vec::from_iter(self.replying.extract_if(.., |(at, _)| *at <= now)) {
                self.finish(job);
            }
            let (jobs, wake) = self.plan.due(now);
            self.calling.extend(jobs.into_iter().map(|job| (now, job)));
            for (_, job) in Vec::from_iter(self.calling.extract_if(.., |(at, _)| *at <= now)) {
                let (method, priority) = match job {
                    Job::List => (ApiMethod::Conversations, Priority::Urgent),
                    Job::Scan { .. } => (ApiMethod::History, Priority::Urgent),
                    Job::Read { priority, .. } => (ApiMethod::Replies, priority),
                    Job::ReadRecent => (ApiMethod::Replies, Priority::Background),
                };
                match self.rates.take(&method, priority, now) {
                    Ok(()) => self.replying.push((now + CALL, job)),
                    Err(free) => self.calling.push((free, job)),
                }
            }
            let next = self.calling.iter().chain(&self.replying).map(|(at, _)| *at);
            self.now = next.chain(wake).fold(end, Time::min);
        }
    }

    fn finish(&mut self, job: Job) {
        let now = self.now;
        match job {
            Job::List => self.plan.finish_list((0..300).map(channel).collect(), ReadOutcome::Done, now),
            Job::Scan { channel, .. } if self.failing.as_ref() == Some(&channel) => {
                self.plan.finish_scan(&channel, Vec::new(), ReadOutcome::Failed, now);
            }
            Job::Scan { channel, since } => {
                let mentions = self.mentions.extract_if(.., |it| *it == channel);
                let found = mentions.map(|channel| (ThreadId { channel, root: since }, Lead::Missed)).collect();
                let pages = self.pages.entry(channel.clone()).or_default();
                *pages = pages.saturating_sub(1);
                let outcome = if *pages > 0 { ReadOutcome::More } else { ReadOutcome::Done };
                self.plan.finish_scan(&channel, found, outcome, now);
                self.scans.push((now, channel, since));
            }
            Job::Read { thread, .. } => {
                self.plan.finish_read(&thread);
                self.reads.push((now, thread.channel));
            }
            Job::ReadRecent => {
                self.quiet_threads = self.quiet_threads.saturating_sub(1);
                self.plan.finish_read_recent(
                    if self.quiet_threads > 0 { ReadOutcome::More } else { ReadOutcome::Done },
                    now,
                );
            }
        }
    }

    /// How many different channels have been read from that moment on.
    fn searched(&self, from: Ts) -> usize {
        let scans = self.scans.iter().filter(|(_, _, since)| *since <= from);
        std::collections::BTreeSet::from_iter(scans.map(|(_, channel, _)| channel)).len()
    }
}

#[test]
fn a_missed_mention_in_any_of_the_used_channels_is_read_within_30_seconds() {
    for number in 280..300 {
        let mut rig = SearchRig::new();
        rig.pages.insert(channel(280), 100);
        rig.failing = Some(channel(if number == 281 { 282 } else { 281 }));
        rig.mentions.push(channel(number));
        rig.gap();
        rig.wait(30);
        assert_eq!(rig.reads.len(), 1, "in channel {number}");
    }
}

#[test]
fn a_mention_that_is_missed_in_the_middle_of_a_search_is_read_within_30_seconds_too() {
    for seconds in (61..200).step_by(7) {
        let mut rig = SearchRig::new();
        rig.gap();
        rig.wait(seconds);
        rig.mentions.push(channel(299));
        rig.gap();
        rig.wait(30);
        assert_eq!(rig.reads.len(), 1, "after {seconds} s");
    }
}

#[test]
fn each_channel_is_read_once_and_all_within_ten_minutes() {
    let mut rig = SearchRig::new();
    let since = rig.gap();
    rig.wait(600);
    assert_eq!((rig.scans.len(), rig.searched(since)), (300, 300));
    assert_eq!((rig.plan.unsearched_since(), rig.quiet_threads), (None, 0));
    assert_eq!(rig.plan.due(rig.now), (Vec::new(), None));
}

#[test]
fn a_socket_that_flaps_still_finishes_the_search() {
    let mut rig = SearchRig::new();
    rig.mentions.push(channel(279));
    let first = rig.gap();
    for _ in 0..240 {
        rig.wait(5);
        rig.gap();
    }
    assert_eq!((rig.searched(first), rig.reads.len(), rig.quiet_threads), (300, 1, 0));
    assert!(rig.plan.unsearched_since() > Some(first));
}

#[test]
fn the_search_always_leaves_ten_calls_a_minute_for_live_work() {
    let mut rig = SearchRig::new();
    rig.pages.insert(channel(290), 100);
    for _ in 0..100 {
        rig.gap();
        rig.wait(3);
    }
    assert!(rig.scans.len() > 150);
    for calls in rig.scans.windows(41) {
        assert!(calls[40].0.since(calls[0].0) > Duration::from_mins(1));
    }
}

#[test]
fn a_channel_that_keeps_failing_stays_owed_and_hides_no_other() {
    let mut rig = SearchRig::new();
    rig.failing = Some(channel(0));
    let since = rig.gap();
    rig.wait(900);
    assert_eq!((rig.searched(since), rig.plan.unsearched_since()), (299, Some(since)));
    rig.failing = None;
    rig.wait(31);
    assert_eq!(rig.plan.unsearched_since(), None);
}

#[test]
fn a_gap_during_a_channels_read_has_it_read_again() {
    let mut plan = SearchPlan::default();
    plan.add_gap(Ts(1), vec![channel(1)], START);
    assert!(plan.due(START).0.contains(&Job::Scan { channel: channel(1), since: Ts(1) }));
    plan.add_gap(Ts(2), vec![channel(1), channel(2)], START);
    plan.finish_scan(&channel(1), Vec::new(), ReadOutcome::Done, START);
    let scans = [(2, 1), (1, 2)].map(|(number, since)| Job::Scan { channel: channel(number), since: Ts(since) });
    assert_eq!(plan.due(START).0, scans);
}
