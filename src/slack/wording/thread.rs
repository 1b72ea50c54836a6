//! What everyone in a thread reads. Each notice has its words here, or in the file that this one hands it to.

use super::help::help;
use super::status::goal_pieces;
use super::work::footer;
use super::{Wording, line, quoting, short_duration};
use crate::conversation::alerts::SkipReason;
use crate::conversation::notice::{Acceptance, Feature, Notice, OfferReason, ProposalStatus, Receipt, StopCause};
use crate::conversation::{AccessLoss, FileContent, PostId, ThreadId, UserId};
use crate::slack::document::DocumentSource;
use crate::slack::render::{PostLayout, SHOWN_BYTES, escaped};

/// Stands in for the cause of an exit that gave none.
pub(super) const AGENT_EXITED: &str = "The agent exited.";

/// The people whom the notice names. Their names are looked up before it is worded.
pub fn people_in(notice: &Notice) -> Vec<&UserId> {
    if let Notice::AnsweredCards(cards) = notice {
        return cards.iter().filter_map(|card| card.outcome.person()).collect();
    }
    let person = match notice {
        Notice::Offer { reason: OfferReason::OverBudget(budget), acceptance: None } => budget.person(),
        Notice::Stopped(Receipt { cause: StopCause::OverBudget(budget), .. }) => budget.person(),
        Notice::BudgetWarning(budget) => budget.person(),
        Notice::Usage(usage) => Some(&usage.person),
        Notice::AlertsSkipped { reason: SkipReason::OwnerLostAccess(owner), .. } => Some(owner),
        Notice::Proposal { proposal, .. } => match &proposal.status {
            ProposalStatus::Scheduled(by) | ProposalStatus::Waiting { by, .. } | ProposalStatus::Cancelled(by) => {
                Some(by)
            }
            _ => None,
        },
        Notice::Stopped(Receipt { cause: StopCause::AccessLost(AccessLoss::Person(user)), .. }) => Some(user),
        Notice::Stopped(Receipt { cause: StopCause::OrderedBy(by), .. })
        | Notice::SentBeforeStop { stopped_by: by, .. } => by.person(),
        Notice::Offer { acceptance: Some(Acceptance { by: Some(by), .. }), .. } | Notice::TurnAllowed(by) => Some(by),
        Notice::Card { outcome: Some(outcome), .. } => outcome.person(),
        _ => None,
    };
    Vec::from_iter(person)
}

/// The post that is being worded.
pub(super) struct Post<'a> {
    pub wording: &'a Wording,
    pub thread: &'a ThreadId,
    pub id: PostId,
    /// The name of the first person whom the notice names, escaped.
    pub name: String,
}

impl Wording {
    /// The words of a notice in the post `id`. `names` are those of the [`people_in`] it.
    pub fn notice(&self, thread: &ThreadId, id: PostId, notice: &Notice, names: &[String]) -> PostLayout {
        let name = names.first().map(|name| self.inline(name)).unwrap_or_default();
        let post = Post { wording: self, thread, id, name };
        PostLayout::Short(match notice {
            Notice::Answer { text, footer: end } => {
                return PostLayout::Markdown {
                    text: DocumentSource::Text(text.clone()),
                    footer: end.as_ref().map(footer),
                };
            }
            Notice::LongAnswer { text, footer: end } => {
                let text = DocumentSource::File(FileContent::Spooled(text.clone()));
                return PostLayout::Markdown { text, footer: end.as_ref().map(footer) };
            }
            Notice::Unreadable => self.unreadable(),
            Notice::Card { card, outcome } => return post.card(card, outcome.as_ref()),
            Notice::AnsweredCards(cards) => post.answered_cards(cards, names),
            Notice::TurnAllowed(_) => line(format!(
                "✅ {} has allowed whatever the agent asks to do in this turn. Plans and questions still wait.",
                post.name
            )),
            Notice::Log(log) => return self.log(log),
            Notice::Compacted => line("The session is compacted."),
            Notice::Skills { skills, more } => return self.skills(skills, *more),
            Notice::Choices { setting, refused, choices } => self.choices(*setting, refused.as_deref(), choices),
            Notice::Screen(screen) if screen.trim().is_empty() => line("The screen is empty."),
            Notice::Screen(screen) => {
                return self.code_or_file(line("The screen now:"), "screen.txt", screen, Vec::new());
            }
            Notice::Diff(diff) => return self.diff(diff),
            Notice::Placeholder(progress) => post.placeholder(progress),
            Notice::Finished => line("Finished."),
            Notice::Offer { reason, acceptance } => post.offer(reason, acceptance.as_ref()),
            Notice::Stopping => line("Stopping…"),
            Notice::Stopped(receipt) => post.receipt(receipt),
            Notice::SentBeforeStop { message: ts, stopped_by: by } => {
                let stop = post.stop_by(by);
                line(format!("{} was sent before {stop}, so it is withdrawn.", self.link(thread, *ts, "A message")))
            }
            Notice::QueueFull(limit) => {
                line(format!("{limit} requests are waiting already, so this one was not taken."))
            }
            Notice::MessagesNotTaken { limit, count, first, last } => {
                line(self.messages_not_taken(thread, *limit, *count, *first, *last))
            }
            Notice::FilesNotTaken { limit, named, more } => self.files_not_taken(*limit, named, *more),
            Notice::Tasks(rows) => post.tasks(rows),
            Notice::EndUnconfirmed(cause) => {
                let lead =
                    "I could not make sure that the agent has ended, and keep trying. New work here waits for that.";
                quoting(lead, cause)
            }
            Notice::EndConfirmed => line("The agent and all that it started have now ended."),
            Notice::Goal(None) => line("This thread has no goal."),
            Notice::Goal(Some(goal)) => goal_pieces(goal),
            Notice::GoalRefused(cause) => quoting("The goal command failed:", cause),
            Notice::BackgroundExpired(limit) => line(format!(
                "Only background work has run here for {}, so I ended it. The next message resumes the session.",
                short_duration(*limit)
            )),
            Notice::BackgroundLost(cause) => {
                quoting("The agent is gone, and its background work with it:", cause.as_deref().unwrap_or(AGENT_EXITED))
            }
            Notice::SessionLost => line(
                "The agent no longer has this session, so it starts afresh. Its earlier context is lost, but it is given this thread's messages.",
            ),
            Notice::Warning(warning) => line(format!("⚠️ {}", escaped(warning, &self.redactor, SHOWN_BYTES))),
            Notice::NotFetched(cause) => quoting("I can't post that:", cause),
            Notice::ConfigChanged(change) => line(self.config_change(change)),
            Notice::Omitted(omissions) => self.omissions(thread, omissions),
            Notice::Status(status) => post.status(status),
            // Only an earlier version makes this notice, which does not say what the agent has.
            Notice::Help => line(help(&[Feature::Goals, Feature::Screen, Feature::Models])),
            Notice::Commands(features) => line(help(features)),
            Notice::Usage(usage) => post.usage(usage),
            Notice::BudgetWarning(budget) => line(post.budget_warning(budget)),
            Notice::AlertsSkipped { trigger, reason, count } => line(post.alerts_skipped(trigger, reason, *count)),
            Notice::NothingToSay => line("The agent has found nothing to report."),
            Notice::Overlap => {
                line("The schedule's next run was due, and is skipped, as are any others while this one goes on.")
            }
            Notice::Proposal { proposal, runs } => post.proposal(proposal, runs),
            Notice::OneOffs(one_offs) => post.one_offs(one_offs),
            Notice::Schedules(list) => post.schedules(list),
            Notice::Repo(notice) => post.repo(notice),
            Notice::Setting(setting) => line(post.setting(setting)),
        })
    }
}
