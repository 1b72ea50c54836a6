//! A seed's budget, trigger and schedule, and the app whose alerts fire that trigger.

use super::Sabotage;
use super::people::{ANA, BEN, CHANNEL};
use super::random::Random;
use super::world::World;
use crate::conversation::spending::BudgetHolder;

pub const MONITOR: &str = "U0MONITOR01";
pub const TRIGGER_PROMPT: &str = "Find the cause";
pub const SCHEDULE_PROMPT: &str = "Write the report";
pub const FIRINGS_AN_HOUR: usize = 2;
/// An agent's first report brings a warning, and its second spends the budget.
pub const BUDGET_TOKENS: u64 = 1000;
/// The schedule is due on each of the first three full minutes of a seed.
const CRON: &str = "0-2 8 15 1 *";

/// What a seed chooses of them.
pub struct UnattendedConfig {
    /// The `per` of the budget, if there is one.
    budget: Option<&'static str>,
    pub has_trigger: bool,
    pub has_schedule: bool,
    /// The owner of the trigger and of the schedule.
    pub owner: &'static str,
}

impl UnattendedConfig {
    pub fn new(random: &mut Random) -> Self {
        Self {
            budget: random.one_in(3).then(|| random.pick(&["person", "channel", "all", "run"])),
            has_trigger: random.one_in(3),
            has_schedule: random.one_in(3),
            owner: random.pick(&[ANA, ANA, BEN]),
        }
    }

    pub fn has_budget(&self) -> bool {
        self.budget.is_some()
    }

    /// Whether the budget is for this kind of holder.
    pub fn limits(&self, holder: &BudgetHolder) -> bool {
        let per = match holder {
            BudgetHolder::Person(_) => "person",
            BudgetHolder::Channel(_) => "channel",
            BudgetHolder::All => "all",
        };
        self.budget == Some(per)
    }
}

impl World {
    /// The config's sections for the budget, the trigger and the schedule.
    pub fn unattended_sections(&self) -> String {
        let UnattendedConfig { budget, has_trigger, has_schedule, owner } = self.setup.unattended;
        let rule = |prompt: &str| format!("channel = '{CHANNEL}'\nowner = '{owner}'\nprompt = '{prompt}'");
        let mut text = String::new();
        if let Some(per) = budget {
            let tokens = if self.is_sabotaged(Sabotage::RaiseBudget) { 100 * BUDGET_TOKENS } else { BUDGET_TOKENS };
            let period = if per == "run" { "" } else { "period = 'day'" };
            text += &format!("[budgets.cap]\nper = '{per}'\ntokens = {tokens}\n{period}\n");
        }
        if has_trigger {
            let limits = format!("cooldown = '20s'\nper_hour = {FIRINGS_AN_HOUR}");
            text += &format!("[triggers.triage]\n{}\nfrom = ['B{MONITOR}']\n{limits}\n", rule(TRIGGER_PROMPT));
        }
        if has_schedule {
            text += &format!("[schedules.report]\n{}\ncron = '{CRON}'\ntimezone = 'UTC'\n", rule(SCHEDULE_PROMPT));
        }
        text
    }

    pub fn maybe_alert(&mut self) {
        if !self.setup.unattended.has_trigger || !self.random.one_in(5) {
            return;
        }
        let (monitor, title) = (self.people.monitor.clone(), self.random.pick(&["Disk full", "Site down"]));
        let alert = monitor.post(&CHANNEL.into(), title).clone();
        self.trace(format_args!("the monitor says {title:?} at {}", alert.id.ts));
        self.checker.saw_alert(alert.id.ts);
        self.people.notice(&alert.thread());
        if self.random.one_in(3) {
            let later = self.random.millis(0..5000);
            self.after(later, move |_| _ = monitor.edit(&alert.id, &format!("{title}\nIt goes on.")));
        }
    }
}
