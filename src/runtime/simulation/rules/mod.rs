//! The promises, checked against what crosses the bot's edges: what people did, what was committed, what agents got and
//! what Slack shows.

mod commits;
mod hosts;
mod outcomes;
mod placeholders;
mod unattended;
mod vocabulary;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub use self::hosts::HostRecord;
pub use self::vocabulary::EVENT_KINDS;
use super::people::BEN;
use crate::conversation::agent::Prompt;
use crate::conversation::notice::Notice;
use crate::conversation::{MessageState, PostId, PromptId, StopCoverage, StopId, ThreadId, Time, Ts, TurnId, UserId};

/// One promise that the simulation checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Every request has exactly one outcome, and the thread shows it. A notice counts only for the requests of its own
    /// turn, or of its own Stop.
    OneOutcome,
    /// Slack ends up with each committed post once, as it was last written.
    SaidOnce,
    /// A request runs again only to go on after a Stop that cut its run short and did not cover it.
    RunsOnce,
    /// A prompt or a Stop reaches the agent only after it has been saved.
    SavedFirst,
    /// No request is stopped that is newer than every Stop.
    SparesNewerWork,
    /// Nothing that a saved Stop covers is sent, and nothing at all until that Stop is settled.
    StaysStopped,
    /// A run that is going well is ended only by its agent, a Stop or the bot's own end, however quiet or long it is.
    NeverCutShort,
    /// A placeholder says what is so, but for the delays that faults and rate limits explain.
    TellsTheTruth,
    /// A request's words and file reach the agent, and a file that is asked for reaches the thread, or it is told why not.
    NothingLost,
    /// Nothing that someone without access asks for reaches an agent, also if they lost it while their request waited.
    ClosedToStrangers,
    /// In the end nothing claims to be at work, and no process, unfinished thread or unsent post is left.
    NothingLeftStanding,
    /// No more agents run than the config allows, and no trigger fires more often.
    WithinLimits,
    /// No request is sent to an agent once its budget is spent.
    WithinBudget,
    /// Each alert is fired for or counted as skipped, once, across edits, redelivery and crashes.
    FiresOnce,
    /// An occurrence of a schedule opens at most one thread, across crashes and steps of the clock.
    OccursOnce,
    /// Each event of an agent and each instruction to it is applied once, whichever side dies and when.
    AppliedOnce,
    /// No agent runs for longer than its lease with no bot attached.
    WithinLease,
    /// The bot ends only when it is told to, and never panics.
    StaysUp,
}

/// What a message should lead to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expectation {
    Work {
        words: String,
        file: Option<String>,
    },
    File(String),
    Diff,
    /// Its author has no access.
    Forbidden,
}

/// All that the rules have seen of one seed.
#[derive(Default)]
pub struct Checker {
    /// The rules that were broken, and how.
    pub broken: Vec<(Rule, String)>,
    /// The kinds of event that agents have sent.
    pub event_kinds: BTreeSet<&'static str>,
    /// A post that was being formatted at one crash has been taken up again, so a second crash would condemn it.
    pub may_give_up_formatting: bool,
    /// The config has been changed to leave Ben out.
    pub access_was_lost: bool,
    /// When the bot first read that config.
    pub loss_known_since: Option<Time>,
    /// By the timestamp of the message or click.
    requests: BTreeMap<Ts, ObservedRequest>,
    threads: BTreeMap<ThreadId, ObservedThread>,
    placeholders: placeholders::PlaceholderWatch,
    unattended: unattended::UnattendedWatch,
}

/// One message or click, and what became of it.
#[derive(Default)]
struct ObservedRequest {
    /// Nothing for what the rules don't follow to its outcome, such as a click or `!status`.
    expectation: Option<(ThreadId, Expectation)>,
    /// Known along with `expectation`.
    author: Option<UserId>,
    is_deleted: bool,
    /// The last state that was committed, and the thread that did so.
    state: Option<(ThreadId, MessageState)>,
    outcomes: Vec<ObservedOutcome>,
    /// The turn in which it was last sent to the agent.
    sent_in: Option<TurnId>,
    /// The Stops that were saved while it had no outcome, and that cover it.
    stops: Vec<StopId>,
    /// The text of each prompt of it that an agent has taken.
    runs: Vec<String>,
    /// Its last run ended with nothing to say.
    ended_silently: bool,
    /// A Stop has cut its run short without covering it.
    may_go_on: bool,
}

impl ObservedRequest {
    /// Whether the bot has accepted it, and given it no outcome.
    fn is_unfinished(&self) -> bool {
        self.state.is_some() && self.outcomes.is_empty()
    }

    fn is_by(&self, person: &str) -> bool {
        self.author.as_ref().is_some_and(|author| author.as_str() == person)
    }
}

/// The outcome that was committed for a request.
struct ObservedOutcome {
    state: MessageState,
    /// The posts that could be the notice of it.
    posts: Vec<PostId>,
}

/// What the rules have seen of one thread.
#[derive(Default)]
struct ObservedThread {
    /// The latest moment that any Stop of a person's could rightly reach.
    reach: Ts,
    /// The latest cut-off that has been saved.
    cut_off: Ts,
    stops: BTreeMap<StopId, StopCoverage>,
    unsettled_stops: BTreeSet<StopId>,
    turns: BTreeSet<TurnId>,
    open_turn: Option<TurnId>,
    /// What each post was last written to show. Nothing if it was removed.
    written: BTreeMap<PostId, Option<Notice>>,
    last_prompt: Option<Prompt>,
    /// The bot is ending the agent, since a Stop has not reached it or its turn has been interrupted.
    is_being_ended: bool,
    /// The post of each warning that an agent has sent.
    warnings: BTreeMap<String, PostId>,
    /// Until then the bot may be missing what the agent says, and not know it.
    dead_link_until: Time,
}

impl ObservedThread {
    /// A thread numbers its turns and posts in one sequence, so a post belongs to the last turn before it.
    fn turn_of(&self, post: PostId) -> Option<TurnId> {
        self.turns.range(..=TurnId::of_placeholder(post)).next_back().copied()
    }
}

/// The message or click that a prompt came of.
pub fn origin(prompt: &PromptId) -> Ts {
    prompt.as_str().split_once('-').unwrap().0.parse().unwrap()
}

/// How an agent names a request in its answer or error.
pub fn signature(request: Ts) -> String {
    format!("(for {request})")
}

/// The post and the part of it that a message's metadata names.
pub fn post_in(metadata: &Value) -> Option<(PostId, u32)> {
    let id = metadata["event_payload"].as_object()?.values().next()?.as_str()?;
    let (post, part) = id.split_once('-')?;
    Some((PostId(post.parse().ok()?), part.parse().ok()?))
}

impl Checker {
    pub fn broke(&mut self, rule: Rule, how: String) {
        self.broken.push((rule, how));
    }

    pub fn require(&mut self, rule: Rule, holds: bool, how: impl FnOnce() -> String) {
        if !holds {
            self.broke(rule, how());
        }
    }

    fn request(&mut self, ts: Ts) -> &mut ObservedRequest {
        self.requests.entry(ts).or_default()
    }

    fn thread(&mut self, thread: &ThreadId) -> &mut ObservedThread {
        self.threads.entry(thread.clone()).or_default()
    }

    pub fn saw_request(&mut self, thread: &ThreadId, ts: Ts, author: &UserId, expectation: Expectation) {
        self.thread(thread);
        self.request(ts).author = Some(author.clone());
        self.request(ts).expectation = Some((thread.clone(), expectation));
    }

    pub fn saw_stop(&mut self, thread: &ThreadId, reach: Ts) {
        let thread = self.thread(thread);
        thread.reach = thread.reach.max(reach);
    }

    /// The run of these requests has ended with nothing to say.
    pub fn saw_silent_end(&mut self, requests: &[Ts]) {
        for ts in requests {
            self.request(*ts).ended_silently = true;
        }
    }

    pub fn saw_deletion(&mut self, ts: Ts) {
        self.request(ts).is_deleted = true;
    }

    pub fn is_deleted(&self, ts: Ts) -> bool {
        self.requests.get(&ts).is_some_and(|request| request.is_deleted)
    }

    pub fn is_accepted(&self, ts: Ts) -> bool {
        self.requests.get(&ts).is_some_and(|request| request.state.is_some())
    }

    /// Whether the bot may have found that the request's author has no access any more.
    fn may_be_turned_away(&self, request: &ObservedRequest) -> bool {
        self.access_was_lost && request.is_by(BEN)
    }

    /// Whether the bot has saved every message that it owes an outcome.
    pub fn has_heard_all(&self) -> bool {
        self.has_heard_all_alerts()
            && self.requests.values().all(|request| {
                matches!(request.expectation, None | Some((_, Expectation::Forbidden)))
                    || request.is_deleted
                    || request.state.is_some()
            })
    }
}
