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
    let counts_dollars = config.spending.budgets.iter().any(|budget| budget.cost.is_some());
    let channels = Vec::from_iter(config.all_channels().filter(|channel| channel.agent == agent.name));
    let has_price = |model: &Option<String>| model.as_ref().is_some_and(|model| config.spending.price(model).is_some());
    let needs_price = counts_dollars && (channels.is_empty() || !channels.iter().all(|it| has_price(&it.model)));
    let add_price = "name its `model` in each channel, and add that under [prices]. Or give the budget tokens too";
    Some(match tokens {
        TokenCounting::Never => Finding::warning("its usage can't be counted, so it spends no budget", another),
        TokenCounting::Unknown => Finding::warning(
            "its usage can't be counted unless it reports that, which the protocol leaves open",
            "after a turn, see whether `turnwatch usage --by agent` lists it",
        ),
        _ if needs_price && !reports_cost => {
            Finding::warning("it reports no cost, so its usage can't be counted in dollars without a price", add_price)
        }
        TokenCounting::AfterEachRequest if needs_price => {
            Finding::warning("its cost counts only when a run ends, so no budget in dollars can stop one", add_price)
        }
        TokenCounting::Incomplete => {
            Finding::warning("part of its usage can't be counted, since it reports too few tokens", another)
        }
        TokenCounting::AfterEachRun => {
            Finding::fine("its tokens count when a turn ends, so one turn can overshoot by any amount")
        }
        TokenCounting::AfterEachRequest => Finding::fine("its tokens count after each request to its model"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(agent: &str, more: &str) -> String {
        let text = format!("access.users = ['U1']\nbudgets.cap = {{ per = 'run', usd = 5 }}\n{more}\n[agents.{agent}]");
        let environment = crate::config::Environment([("HOME".into(), "/home/bot".into())].into());
        let config = Config::from_toml(&text, "/etc".as_ref(), environment).unwrap();
        check(&config, &config.agents[agent]).unwrap().to_string()
    }

    #[test]
    fn a_budget_in_dollars_needs_a_price_for_the_very_model() {
        let price = "prices.big = { input = 1, output = 2 }";
        assert!(finding("codex", price).contains("can't be counted in dollars"));
        assert!(finding("claude", price).contains("only when a run ends"));
        assert!(finding("codex", &format!("{price}\ndefaults.model = 'Big'")).contains("after each request"));
    }
}
