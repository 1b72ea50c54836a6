//! Why a thread is offered a button that starts work, and who has accepted it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Card, TurnFailure};
use crate::conversation::agent::{Question, Task};
use crate::conversation::spending::BudgetStanding;
use crate::conversation::{Outage, Ts, UserId};

/// Why the thread is offered a button that starts work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OfferReason {
    #[serde(rename = "failure")]
    Failure(TurnFailure),
    /// A restart interrupted the work.
    #[serde(rename = "restart")]
    Restart {
        /// The agent may never have got the message.
        #[serde(rename = "unconfirmed")]
        unconfirmed: bool,
    },
    /// An outage has ended this background work.
    #[serde(rename = "tasks_cut_off")]
    TasksCutOff {
        #[serde(rename = "tasks")]
        tasks: Vec<Task>,
        #[serde(rename = "outage")]
        outage: Outage,
    },
    /// The agent may or may not have got this message.
    #[serde(rename = "unconfirmed")]
    Unconfirmed(Ts),
    /// The message reached the bot `age` after it was sent.
    #[serde(rename = "late")]
    Late {
        #[serde(rename = "message")]
        message: Ts,
        #[serde(rename = "age")]
        age: Duration,
    },
    /// The agent asked something without waiting for the answer.
    #[serde(rename = "question")]
    Question(Question),
    /// The agent has ended its turn with a plan. This is the card for it, with no ask behind it.
    #[serde(rename = "plan")]
    Plan(Box<Card>),
    /// The turn had waited this long for a person, and another thread needed its agent slot.
    #[serde(rename = "slot_given_up")]
    SlotGivenUp(Duration),
    /// The request did not run, since this budget is spent.
    #[serde(rename = "over_budget")]
    OverBudget(Box<BudgetStanding>),
    /// A one-off could not begin until this long after its time.
    #[serde(rename = "missed_one_off")]
    MissedOneOff(Duration),
}

/// The acceptance of an offer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acceptance {
    /// Who accepted it, unless the bot did so itself.
    #[serde(rename = "by")]
    pub by: Option<UserId>,
    /// The option that they chose, if the offer was a question.
    #[serde(rename = "option")]
    pub option: Option<String>,
    /// Whether the request that it made was withdrawn before the agent had it.
    #[serde(rename = "withdrawn", default)]
    pub withdrawn: bool,
}
