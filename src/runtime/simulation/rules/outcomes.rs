//! The rules that are checked in the end, against what Slack then shows.

use super::{Expectation, ObservedOutcome, ObservedRequest, ObservedThread, Rule, post_in, signature};
use crate::conversation::agent::AskSubject;
use crate::conversation::notice::{CardOutcome, Notice, OfferReason};
use crate::conversation::{MessageState, PostId, ThreadId, Ts, TurnId};
use crate::demo::slack::ChatMessage;
use crate::runtime::simulation::Sabotage;
use crate::runtime::simulation::agent::MARKER;
use crate::runtime::simulation::places::DIFF_WORDS;
use crate::runtime::simulation::world::World;

/// How the bot introduces a post that it sends as a plain file.
pub(super) const UNFORMATTED: &str = "I could not format this message";
const FAILURE: &str = "without an answer";
/// The words with which a message says that something is still going on.
const CLAIMS: [&str; 6] = [
    "Working on it",
    "Waiting for a",
    "Checking how far",
    "Trying to reach",
    "Stopping…",
    "Still running in the background",
];

/// One of the bot's messages, as people see it.
#[derive(Debug)]
pub(super) struct ShownMessage {
    /// The post and the part of it, for anything but a file.
    id: Option<(PostId, u32)>,
    pub text: String,
    buttons: Vec<String>,
    files: Vec<String>,
}

impl ShownMessage {
    fn new(message: &ChatMessage) -> Self {
        Self {
            id: message.content.metadata.as_ref().and_then(post_in),
            text: message.text(),
            buttons: message.buttons().into_iter().map(|button| button.label).collect(),
            files: message.files.iter().map(|file| file.name.clone()).collect(),
        }
    }

    pub fn post(&self) -> Option<PostId> {
        self.id.map(|(post, _)| post)
    }

    fn links_to(&self, message: Ts) -> bool {
        self.text.contains(&format!("/p{}", message.0))
    }

    fn is_one_of(&self, posts: &[PostId]) -> bool {
        self.post().is_some_and(|post| posts.contains(&post))
    }
}

impl World {
    /// The bot's messages that stand in the thread for everyone to see.
    pub(super) fn shown_in(&self, thread: &ThreadId) -> Vec<ShownMessage> {
        self.slack.read(|workspace| {
            let own = workspace.thread(thread).filter(|it| it.is_from_bot() && !it.deleted && it.only_for.is_none());
            own.map(ShownMessage::new).collect()
        })
    }

    pub fn check_outcomes(&mut self) {
        self.check_unattended_work();
        let mut broken = Vec::new();
        for (thread, known) in &self.checker.threads {
            if self.has_reply_without_root(thread) {
                continue;
            }
            let mut shown = self.shown_in(thread);
            // The offer of a plan has an Allow button, which is good at any time.
            let is_offer = |post| matches!(known.written.get(&post), Some(Some(Notice::Offer { .. })));
            let is_plan = |it: &ShownMessage| it.text.contains("the plan above") && it.post().is_some_and(is_offer);
            for message in shown.iter().filter(|message| claims_work(message) && !is_plan(message)) {
                broken.push((Rule::NothingLeftStanding, format!("{thread} shows {message:?}")));
            }
            if shown.iter().any(|message| message.text.contains(MARKER)) {
                broken.push((Rule::TellsTheTruth, format!("{thread} shows the marker for having nothing to say")));
            }
            // A post that was being formatted at two crashes goes as a plain file, which these rules can't read.
            if self.checker.may_give_up_formatting && shown.iter().any(|message| message.text.contains(UNFORMATTED)) {
                continue;
            }
            broken.extend(wrong_posts(known, &shown).map(|how| (Rule::SaidOnce, format!("in {thread}, {how}"))));
            if self.is_sabotaged(Sabotage::HideLaterFailures) {
                let mut is_first = true;
                shown.retain(|message| !message.text.contains(FAILURE) || std::mem::take(&mut is_first));
            }
            let mut diffs_wanted = 0;
            for (ts, request) in &self.checker.requests {
                let Some((_, expectation)) = request.expectation.as_ref().filter(|(own, _)| own == thread) else {
                    continue;
                };
                let states = Vec::from_iter(request.outcomes.iter().map(|outcome| outcome.state));
                let is_refused = matches!(states[..], [] | [MessageState::Refused]) && request.runs.is_empty();
                if is_refused && self.checker.may_be_turned_away(request) && !request.is_unfinished() {
                    continue;
                }
                let has_one_outcome = match expectation {
                    Expectation::Work { .. } if states == [MessageState::NothingToSay] => {
                        !shown.iter().any(|message| message.text.contains(&signature(*ts)))
                    }
                    Expectation::Work { .. }
                        if states == [MessageState::Refused] && self.setup.unattended.has_budget() =>
                    {
                        is_refused_by_budget(request, &shown) || is_told(*ts, request, known, &shown)
                    }
                    Expectation::Work { .. } => is_told(*ts, request, known, &shown),
                    Expectation::File(_) | Expectation::Diff => states == [MessageState::Handled],
                    Expectation::Forbidden => states.iter().all(|state| *state == MessageState::Refused),
                };
                if !has_one_outcome {
                    broken.push((Rule::OneOutcome, format!("{ts} has the outcomes {states:?}, or Slack shows none")));
                } else if !is_passed_on(*ts, expectation, request, &shown) {
                    broken.push((
                        Rule::NothingLost,
                        format!("{expectation:?} of {ts} was not passed on, and nobody is told"),
                    ));
                }
                diffs_wanted += usize::from(*expectation == Expectation::Diff);
            }
            let diffs = shown.iter().filter(|it| it.id.is_some() && it.text.contains(DIFF_WORDS)).count();
            if diffs != diffs_wanted {
                broken.push((Rule::NothingLost, format!("{thread} shows {diffs} diffs, not {diffs_wanted}")));
            }
        }
        let leftovers = self.disk.leftovers(self.checker.may_give_up_formatting);
        broken.extend(leftovers.map(|left| (Rule::NothingLeftStanding, format!("{left} are left"))));
        self.checker.broken.extend(broken);
    }
}

fn claims_work(message: &ShownMessage) -> bool {
    CLAIMS.iter().any(|claim| message.text.contains(claim))
        || message.buttons.iter().any(|label| label == "Stop" || label == "Allow")
}

/// Describes each post that Slack does not show once, as it was last written.
fn wrong_posts<'a>(known: &'a ObservedThread, shown: &'a [ShownMessage]) -> impl Iterator<Item = String> + 'a {
    known.written.iter().filter_map(|(post, notice)| {
        let parts = Vec::from_iter(shown.iter().filter(|message| message.post() == Some(*post)));
        let each_once = parts.iter().zip(0..).all(|(message, part)| message.id == Some((*post, part)));
        let is_right = match notice {
            // A card that closed by itself before it was posted is left out.
            Some(Notice::Card { outcome: Some(closing), .. }) if parts.is_empty() => {
                !matches!(closing, CardOutcome::Chosen { .. } | CardOutcome::Expired(_))
            }
            Some(notice) => each_once && !parts.is_empty() && reads_as(notice, &parts),
            None => parts.is_empty(),
        };
        if is_right { None } else { Some(format!("post {post} is {parts:?}, not {notice:?}")) }
    })
}

/// Whether these messages could be the notice, as opposed to an earlier or later write of the same post.
fn reads_as(notice: &Notice, parts: &[&ShownMessage]) -> bool {
    let text = String::from_iter(parts.iter().map(|message| message.text.as_str()));
    let has_buttons = parts.iter().any(|message| !message.buttons.is_empty());
    match notice {
        Notice::Answer { text: answer, .. } => {
            ["word", "(for "].iter().all(|it| text.matches(it).count() == answer.matches(it).count())
        }
        Notice::Offer { reason: OfferReason::Failure(_), acceptance: taken } => {
            text.contains(FAILURE) && has_buttons == taken.is_none()
        }
        Notice::Offer { acceptance: taken, .. } => has_buttons == taken.is_none(),
        Notice::Card { outcome: closing, .. } => has_buttons == closing.is_none(),
        Notice::Stopped(_) => is_receipt(&text),
        _ => true,
    }
}

fn is_receipt(text: &str) -> bool {
    ["Stopped by", "Stop reached it", "asked to stop", "no longer has access", "is spent"]
        .iter()
        .any(|words| text.contains(words))
}

/// Whether a request for work has exactly one outcome, which the thread shows.
fn is_told(ts: Ts, request: &ObservedRequest, known: &ObservedThread, shown: &[ShownMessage]) -> bool {
    let ObservedOutcome { state, posts } = match &request.outcomes[..] {
        [] => return request.is_deleted,
        [outcome] => outcome,
        _ => return false,
    };
    let mut notices = shown.iter().filter(|message| message.is_one_of(posts));
    let names_it = |message: &ShownMessage| message.text.contains(&signature(ts));
    match state {
        // A run that ends in silence is answered by what it has posted, such as a question or a picture.
        MessageState::Answered => {
            shown.iter().any(names_it) || request.ended_silently && has_posted(request, known, shown)
        }
        MessageState::Failed => {
            // An error that names other requests can only stand for one that no agent has run.
            let is_its_own = |it: &ShownMessage| names_it(it) || !it.text.contains("(for ") || request.runs.is_empty();
            notices.any(|message| message.text.contains(FAILURE) && is_its_own(message))
        }
        MessageState::Interrupted => {
            notices.any(|it| it.text.contains("restart") || it.text.contains("another thread"))
        }
        MessageState::Unconfirmed => notices.any(|it| it.text.contains("unconfirmed") && it.links_to(ts)),
        MessageState::Offered => notices.any(|it| it.text.contains("Run it now") && it.links_to(ts)),
        // It was typed while the agent asked a question and is the answer to that, or an Allow has taken its place.
        MessageState::Handled => notices.any(|it| it.text.contains("answered: ") || it.text.contains("Allowed by")),
        // The same, while the disk failed. Its sender is told privately, which may fail too.
        MessageState::Refused => known.written.values().flatten().any(is_question),
        MessageState::Stopped | MessageState::Withdrawn => {
            // A receipt takes the place of its turn's placeholder, or is a post of its own.
            let receipts = Vec::from_iter(
                request.stops.iter().map(|id| known.stops[id].turn.map_or(id.post(), TurnId::placeholder)),
            );
            request.is_deleted
                || notices.any(|message| message.text.contains("withdrawn") && message.links_to(ts))
                || shown.iter().any(|message| message.is_one_of(&receipts) && is_receipt(&message.text))
        }
        _ => false,
    }
}

fn is_refused_by_budget(request: &ObservedRequest, shown: &[ShownMessage]) -> bool {
    shown.iter().any(|message| message.is_one_of(&request.outcomes[0].posts) && message.text.contains("budget"))
}

fn is_question(notice: &Notice) -> bool {
    matches!(notice, Notice::Card { card, .. } if matches!(card.subject, AskSubject::Questions(_)))
}

/// Whether the thread shows anything from the request's turn.
fn has_posted(request: &ObservedRequest, known: &ObservedThread, shown: &[ShownMessage]) -> bool {
    shown.iter().any(|message| message.post().is_none_or(|post| known.turn_of(post) >= request.sent_in))
}

fn is_passed_on(ts: Ts, expectation: &Expectation, request: &ObservedRequest, shown: &[ShownMessage]) -> bool {
    let is_named = |name: &String| shown.iter().any(|message| message.text.contains(name.as_str()));
    // If the event with the file was the later of the two, the thread is told so with a link.
    let came_late = shown.iter().any(|message| message.links_to(ts) && message.text.contains("file"));
    match expectation {
        Expectation::Work { words, file } => request.runs.iter().all(|prompt| {
            let has_file = |name: &String| prompt.contains(&format!("/attached/{name}")) || is_named(name);
            // A message can be deleted before Slack has told the bot of its file.
            prompt.contains(words.as_str()) && (file.iter().all(has_file) || came_late || request.is_deleted)
        }),
        Expectation::File(name) => shown.iter().any(|message| message.files.contains(name)) || is_named(name),
        Expectation::Diff | Expectation::Forbidden => true,
    }
}
