//! What a thread is told, as data. The words are in `slack::wording`.

mod card;
mod command;
mod config_change;
mod offer;
mod omission;
mod private;
mod receipt;
mod repo;
mod turn;
mod unattended;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::card::*;
pub use self::command::*;
pub use self::config_change::*;
pub use self::offer::*;
pub use self::omission::*;
pub use self::private::*;
pub use self::receipt::*;
pub use self::repo::*;
pub use self::turn::*;
pub use self::unattended::*;
use super::agent::{Goal, Skill};
use super::alerts::SkipReason;
use super::spending::BudgetStanding;
use super::{Actor, FetchRequest, RuleName, SpooledFile, Time, Ts, UserId};

/// What one post shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    #[serde(rename = "placeholder")]
    Placeholder(TurnProgress),
    /// The agent's Markdown. Only the last answer of a turn has a footer.
    #[serde(rename = "answer")]
    Answer {
        #[serde(rename = "text")]
        text: String,
        #[serde(rename = "footer")]
        footer: Option<Footer>,
    },
    /// An answer that is too large for a commit.
    #[serde(rename = "long_answer")]
    LongAnswer {
        #[serde(rename = "text")]
        text: SpooledFile,
        #[serde(rename = "footer")]
        footer: Option<Footer>,
    },
    /// Stands in for a notice that another version stored, and that this one can't read.
    #[serde(rename = "unreadable")]
    Unreadable,
    /// A post with a button that starts work, until someone has accepted it.
    #[serde(rename = "offer")]
    Offer {
        #[serde(rename = "reason")]
        reason: OfferReason,
        #[serde(rename = "acceptance")]
        acceptance: Option<Acceptance>,
    },
    /// Takes the place of a placeholder that may not be deleted.
    #[serde(rename = "finished")]
    Finished,
    #[serde(rename = "stopping")]
    Stopping,
    #[serde(rename = "stopped")]
    Stopped(Receipt),
    /// A message that was sent before a Stop arrived after it, and is withdrawn.
    #[serde(rename = "sent_before_stop")]
    SentBeforeStop {
        #[serde(rename = "message")]
        message: Ts,
        #[serde(rename = "stopped_by")]
        stopped_by: Actor,
    },
    /// Only format 1 has this. It stands for either `MessagesNotTaken` or `FilesNotTaken`.
    #[serde(rename = "queue_full")]
    QueueFull(usize),
    /// `count` messages, from `first` to `last`, found the queue full.
    #[serde(rename = "messages_not_taken")]
    MessagesNotTaken {
        #[serde(rename = "limit")]
        limit: usize,
        #[serde(rename = "count")]
        count: usize,
        #[serde(rename = "first")]
        first: Ts,
        #[serde(rename = "last")]
        last: Ts,
    },
    /// These files, and `more` others, were asked for while `limit` were on their way.
    #[serde(rename = "files_not_taken")]
    FilesNotTaken {
        #[serde(rename = "limit")]
        limit: usize,
        #[serde(rename = "named")]
        named: Vec<FetchRequest>,
        #[serde(rename = "more")]
        more: usize,
    },
    /// A card, which is open until it has an outcome.
    #[serde(rename = "card")]
    Card {
        #[serde(rename = "card")]
        card: Card,
        #[serde(rename = "outcome")]
        outcome: Option<CardOutcome>,
    },
    /// Several cards of one turn that people have answered, oldest first.
    #[serde(rename = "answered_cards")]
    AnsweredCards(Vec<AnsweredCard>),
    /// This person has allowed whatever the running turn asks to do.
    #[serde(rename = "turn_allowed")]
    TurnAllowed(UserId),
    #[serde(rename = "log")]
    Log(StepLog),
    #[serde(rename = "compacted")]
    Compacted,
    /// The agent's first skills, and how many more it has.
    #[serde(rename = "skills")]
    Skills {
        #[serde(rename = "skills")]
        skills: Vec<Skill>,
        #[serde(rename = "more")]
        more: usize,
    },
    /// What the agent lists for a setting, in answer to a name that is not among them, or to none.
    #[serde(rename = "choices")]
    Choices {
        #[serde(rename = "setting")]
        setting: ListedSetting,
        #[serde(rename = "refused")]
        refused: Option<String>,
        #[serde(rename = "choices")]
        choices: Vec<String>,
    },
    #[serde(rename = "tasks")]
    Tasks(Vec<TaskRow>),
    /// The thread's goal, or that it has none.
    #[serde(rename = "goal")]
    Goal(Option<Goal>),
    /// Why a goal command failed, in the harness's words.
    #[serde(rename = "goal_refused")]
    GoalRefused(String),
    /// The agent was ended, since only background work had run for this long.
    #[serde(rename = "background_expired")]
    BackgroundExpired(Duration),
    /// The agent exited between turns, with background work running. This is the cause, if it gave one.
    #[serde(rename = "background_lost")]
    BackgroundLost(Option<String>),
    /// Why the end of the agent's process could not be confirmed. The bot goes on trying.
    #[serde(rename = "end_unconfirmed")]
    EndUnconfirmed(String),
    /// That end has now been confirmed.
    #[serde(rename = "end_confirmed")]
    EndConfirmed,
    /// The agent no longer has the thread's session.
    #[serde(rename = "session_lost")]
    SessionLost,
    #[serde(rename = "config_changed")]
    ConfigChanged(ConfigChange),
    #[serde(rename = "warning")]
    Warning(String),
    /// What the agent was not given.
    #[serde(rename = "omitted")]
    Omitted(Vec<Omission>),
    /// A terminal agent's screen.
    #[serde(rename = "screen")]
    Screen(String),
    #[serde(rename = "diff")]
    Diff(DiffOutcome),
    /// Why files could not be fetched, one cause on each line.
    #[serde(rename = "not_fetched")]
    NotFetched(String),
    #[serde(rename = "status")]
    Status(ThreadStatus),
    /// Only format 1 has this. It stands for `Commands`.
    #[serde(rename = "help")]
    Help,
    /// The commands of a thread whose agent has these features.
    #[serde(rename = "commands")]
    Commands(Vec<Feature>),
    #[serde(rename = "setting")]
    Setting(SettingChange),
    #[serde(rename = "repo")]
    Repo(RepoNotice),
    #[serde(rename = "usage")]
    Usage(Box<UsageSummary>),
    #[serde(rename = "budget_warning")]
    BudgetWarning(BudgetStanding),
    #[serde(rename = "alerts_skipped")]
    AlertsSkipped {
        #[serde(rename = "trigger")]
        trigger: RuleName,
        #[serde(rename = "reason")]
        reason: SkipReason,
        #[serde(rename = "count")]
        count: u32,
    },
    /// The agent has found nothing to say, in a thread where silence would look like a failure.
    #[serde(rename = "nothing_to_say")]
    NothingToSay,
    /// The schedule that opened this thread was due again, and has skipped that.
    #[serde(rename = "overlap")]
    Overlap,
    /// The card of a proposal, with its first runs.
    #[serde(rename = "proposal")]
    Proposal {
        #[serde(rename = "proposal")]
        proposal: Proposal,
        #[serde(rename = "runs")]
        runs: Vec<Time>,
    },
    /// The one-offs that wait in the thread.
    #[serde(rename = "one_offs")]
    OneOffs(Vec<Proposal>),
    #[serde(rename = "schedules")]
    Schedules(ScheduleList),
}
