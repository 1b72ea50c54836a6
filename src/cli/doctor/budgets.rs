//! Checks that the budgets can count what each agent uses.

use super::Finding;
use crate::config::{AgentConfig, Config};
use crate::conversation::agent::{Metering, TokenCounting};
use crate::harness;

/// How well the budgets hold for the agent, if there are any.
pub fn check(config: &Config, agent: &AgentConfig) -> Option<Finding> {
    if config.spending.budgets.is_empty() {
        return None;
    }
    let Metering { tokens, reports_cost } = harness::for_agent(agent).abilities().metering;
    let another = "use an agent of kind codex or claude where a budget has to hold";
    let needs_prices = !reports_cost && config.spending.budgets.iter().any(|budget| budget.cost.is_some());
    let models =
        config.all_channels().filter(|channel| channel.agent == agent.name).map(|channel| channel.model.as_deref());
    let unpriced = models.flatten().find(|model| config.spending.price(model).is_none());
    Some(match tokens {
        TokenCounting::Never => Finding::warning("its usage can't be counted, so it spends no budget", another),
        TokenCounting::Unknown => Finding::warning(
            "its usage can't be counted unless it reports that, which the protocol leaves open",
            "after a turn, see whether `turnwatch usage --by agent` lists it",
        ),
        _ if needs_prices && (unpriced.is_some() || config.spending.prices.is_empty()) => Finding::warning(
            "it reports no cost, so its usage can't be counted against a budget in dollars",
            format!("add [prices.\"{}\"], or give the budget tokens too", unpriced.unwrap_or("MODEL")),
        ),
        TokenCounting::Incomplete => {
            Finding::warning("part of its usage can't be counted, since it reports too few tokens", another)
        }
        TokenCounting::AfterEachRun => {
            Finding::fine("its tokens count when a turn ends, so one turn can overshoot by any amount")
        }
        TokenCounting::AfterEachRequest => Finding::fine("its tokens count after each request to its model"),
    })
}
