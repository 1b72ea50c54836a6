//! What a thread has to remember to turn its agent's reports into charges.

use serde::{Deserialize, Serialize};

use super::push_bounded;
use super::request::RequestId;
use crate::config::Price;
use crate::conversation::agent::{ReportedCost, Tokens};
use crate::conversation::spending::{Account, Amount, Charge};

/// How many accounts can have an estimate at once. An older estimate stands.
const MAX_ESTIMATES: usize = 32;

/// A thread's own sums, and the costs that its agent has still to report.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meter {
    #[serde(rename = "thread_total")]
    thread_total: Amount,
    #[serde(rename = "latest_turn")]
    latest_turn: Option<TurnTotal>,
    #[serde(rename = "estimates")]
    estimates: Vec<Charge>,
    /// What the session had cost at the last report. It is unknown for a session from before this was kept.
    #[serde(rename = "session_cost")]
    session_cost: Option<u64>,
}

/// What a turn has spent. One that only goes on with another's request, as after a restart, continues that one's sum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct TurnTotal {
    #[serde(rename = "request")]
    request: RequestId,
    #[serde(rename = "amount")]
    amount: Amount,
}

impl Meter {
    pub fn thread_total(&self) -> Amount {
        self.thread_total
    }

    /// What has been spent by the turn whose oldest request this is.
    pub fn turn_total(&self, request: RequestId) -> Amount {
        self.latest_turn.as_ref().filter(|turn| turn.request == request).map(|turn| turn.amount).unwrap_or_default()
    }

    /// The charges for one report. Until the agent says what tokens have cost, they have the config's price.
    pub fn charge(
        &mut self,
        account: Account,
        tokens: Tokens,
        cost: ReportedCost,
        price: Option<&Price>,
    ) -> Vec<Charge> {
        let tokens = tokens.capped();
        let mut charges = Vec::new();
        let amount = match cost {
            ReportedCost::Unknown | ReportedCost::Pending => Amount::priced(tokens, price),
            ReportedCost::Amount(cost) => {
                charges.extend(self.estimates.drain(..).map(|it| Charge { amount: it.amount.reversal(), ..it }));
                Amount::costing(tokens, cost)
            }
            ReportedCost::SessionTotal(total) => match self.session_cost.replace(total) {
                // A total that has fallen has begun again from nothing.
                Some(before) => Amount::costing(tokens, total.checked_sub(before).unwrap_or(total)),
                None => Amount::priced(tokens, price),
            },
        };
        let charge = Charge { account, amount, is_estimate: cost == ReportedCost::Pending };
        if charge.is_estimate {
            self.keep_estimate(&charge);
        }
        charges.push(charge);
        charges.retain(|charge| charge.amount != Amount::default());
        charges
    }

    fn keep_estimate(&mut self, charge: &Charge) {
        match self.estimates.iter_mut().find(|estimate| estimate.account == charge.account) {
            Some(estimate) => estimate.amount.add(charge.amount),
            None => push_bounded(&mut self.estimates, charge.clone(), MAX_ESTIMATES),
        }
    }

    /// Adds to the sums of the thread, and of the turn whose oldest request this is.
    pub fn count(&mut self, request: RequestId, amount: Amount) {
        let mut of_turn = self.turn_total(request);
        of_turn.add(amount);
        self.latest_turn = Some(TurnTotal { request, amount: of_turn });
        self.thread_total.add(amount);
    }

    /// Notes that a new process starts, which will report no cost that an earlier one has left pending.
    pub fn note_start(&mut self, begins_session: bool) {
        self.estimates.clear();
        if begins_session {
            self.session_cost = Some(0);
        }
    }
}

/// What the open run has used, for the footer of its answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunUsage {
    #[serde(rename = "model")]
    pub model: Option<String>,
    #[serde(rename = "amount")]
    pub amount: Amount,
    #[serde(rename = "is_incomplete")]
    pub is_incomplete: bool,
}
