//! What a thread is charged, and what a budget does to it.

use super::*;
use crate::config::{Budget, BudgetScope, Period, Price};
use crate::conversation::spending::{Amount, BudgetHolder, BudgetKey, BudgetMark, BudgetStanding};

const DAILY: BudgetScope = BudgetScope::Person(Period::Day);
/// From the start of a test to midnight in UTC.
const UNTIL_MIDNIGHT: Duration = Duration::from_hours(16);

/// A thread with a turn running for Ana, under a budget of 1,000 tokens.
fn working_under(scope: BudgetScope) -> (Thread, Ts) {
    let (mut thread, first) = Thread::working();
    thread.spending.budgets = vec![Budget { name: "cap".into(), scope, tokens: Some(1000), cost: None }];
    (thread, first)
}

impl Thread {
    pub(super) fn spend(&mut self, tokens: u64) {
        self.agent_event(Event::Usage(UsageReport::of_input(tokens)));
        self.commands.retain(|command| *command != RuntimeCommand::CheckBudgets);
    }

    fn report_cost(&mut self, tokens: u64, cost: ReportedCost) {
        self.agent_event(Event::Usage(UsageReport {
            model: Some("Small".into()),
            cost,
            ..UsageReport::of_input(tokens)
        }));
    }

    /// Another thread spends for Ana.
    fn spend_elsewhere(&mut self, channel: &str, tokens: u64) {
        let amount = Amount::priced(Tokens { input: tokens, ..Tokens::default() }, None);
        self.accounts.add(self.spending.zone.day_of(self.now.into()), &channel.into(), Some(&ANA.into()), amount);
        self.feed(Input::Tick);
    }

    fn charged(&self) -> Amount {
        let mut total = Amount::default();
        self.charges.iter().for_each(|charge| total.add(charge.amount));
        total
    }

    fn warnings(&self) -> usize {
        self.shown().iter().filter(|notice| matches!(notice, Notice::BudgetWarning(_))).count()
    }

    /// The budget that the last post refuses a request for.
    #[track_caller]
    fn refusal(&self) -> BudgetStanding {
        match self.last_post().1 {
            Notice::Offer { reason: OfferReason::OverBudget(budget), .. } => BudgetStanding::clone(&budget),
            other => panic!("{other:?} is no refusal"),
        }
    }
}

#[test]
fn a_turn_is_charged_whether_it_fails_or_is_stopped() {
    let (mut thread, _) = Thread::working();
    thread.spend(1);
    thread.end_run(RunEnd::Failed("overloaded".into()));
    thread.say_as(BEN, Audience::Bot, "again");
    thread.take_prompt();
    thread.say("stop");
    thread.spend(20);
    thread.confirm_stop();
    thread.spend(300);
    let charges =
        thread.charges.iter().map(|it| (it.account.person.as_ref().unwrap().as_str(), it.amount.tokens.input));
    assert_eq!(Vec::from_iter(charges), [(ANA, 1), (BEN, 20), (BEN, 300)]);
    assert!(thread.charges.iter().all(|charge| charge.account.agent == "main"));
}

#[test]
fn a_cost_is_the_agents_own_or_the_configs_and_never_a_guess() {
    let (mut thread, _) = Thread::working();
    thread.report_cost(1000, ReportedCost::Unknown);
    assert_eq!(thread.charged().known_cost(), None);

    thread.charges.clear();
    thread.spending.prices.insert("small".into(), Price { input: 2_000_000, output: 0, cached: 0 });
    thread.report_cost(1000, ReportedCost::Unknown);
    assert_eq!(thread.charged().known_cost(), Some(2000));

    thread.charges.clear();
    thread.report_cost(1000, ReportedCost::Pending);
    assert_eq!(thread.charged().known_cost(), Some(2000));
    thread.report_cost(10, ReportedCost::Amount(777));
    assert_eq!((thread.charged().tokens.total(), thread.charged().known_cost()), (1010, Some(777)));
}

#[test]
fn a_sessions_running_total_is_charged_by_what_it_has_grown_also_across_a_restart() {
    let (mut thread, _) = Thread::working();
    thread.report_cost(0, ReportedCost::SessionTotal(500));
    thread.answer("Done");
    thread.crash();
    thread.say("more");
    thread.ready();
    thread.take_prompt();
    thread.report_cost(0, ReportedCost::SessionTotal(750));
    assert_eq!(Vec::from_iter(thread.charges.iter().map(|charge| charge.amount.cost)), [500, 250]);
}

#[test]
fn a_budget_warns_once_and_then_stops_the_turn_with_a_receipt() {
    let (mut thread, first) = working_under(DAILY);
    thread.spend(799);
    assert_eq!(thread.warnings(), 0);
    thread.spend(1);
    thread.spend(199);
    assert_eq!((thread.warnings(), thread.commands.len()), (1, 0));

    thread.spend(1);
    thread.confirm_stop();
    assert_eq!(thread.states[&first], MessageState::Stopped);
    assert!(matches!(thread.receipts()[..], [Receipt { cause: StopCause::OverBudget(_), .. }]));
}

#[test]
fn a_spent_budget_refuses_until_it_renews_and_spares_other_people() {
    let (mut thread, _) = working_under(DAILY);
    thread.answer("Done");
    thread.spend_elsewhere("C2", 1000);
    let refused = thread.say("more");
    let offer = thread.last_post().0;
    assert_eq!(thread.refusal().renews(), Some(START + UNTIL_MIDNIGHT));
    assert_eq!((thread.states[&refused], thread.commands.len()), (MessageState::Refused, 0));

    thread.say_as(BEN, Audience::Bot, "mine");
    assert!(thread.take_prompt().text.contains("mine"));
    thread.answer("Yours");

    thread.now = START + UNTIL_MIDNIGHT;
    thread.wake = None;
    let at = thread.next_ts();
    thread.feed(Input::Click(Click { by: ANA.into(), at, post: offer, choice: Choice::Accept }));
    assert!(thread.take_prompt().text.contains("more"));
}

#[test]
fn what_a_turn_in_another_thread_spends_stops_this_one_if_they_share_the_budget() {
    for (scope, channel, is_shared) in [
        (DAILY, "C2", true),
        (BudgetScope::Channel(Period::Month), CHANNEL, true),
        (BudgetScope::Channel(Period::Month), "C2", false),
        (BudgetScope::All(Period::Day), "C2", true),
        (BudgetScope::Turn, CHANNEL, false),
    ] {
        let (mut thread, _) = working_under(scope);
        thread.spend_elsewhere(channel, 1000);
        assert_eq!(matches!(thread.instructions()[..], [Instruction::Stop(_)]), is_shared, "{scope:?} in {channel}");
    }
}

#[test]
fn a_lifted_budget_lets_work_go_on_until_it_renews() {
    let (mut thread, _) = working_under(DAILY);
    let first_day = thread.spending.zone.day_of(START.into());
    let key =
        BudgetKey { name: "cap".into(), holder: BudgetHolder::Person(ANA.into()), period: Period::Day, first_day };
    thread.accounts.mark(key, BudgetMark::Lifted);
    thread.spend(5000);
    assert_eq!(thread.commands, []);
    thread.now = START + UNTIL_MIDNIGHT;
    thread.spend(1000);
    thread.stop_order();
}

#[test]
fn each_turn_has_its_own_budget_and_the_request_behind_it_runs() {
    let (mut thread, _) = working_under(BudgetScope::Turn);
    let waiting = thread.say("!queue next");
    thread.spend(1000);
    thread.confirm_stop();
    assert!(thread.take_prompt().text.contains("next"));
    thread.spend(999);
    thread.answer("Done");
    assert_eq!(thread.states[&waiting], MessageState::Answered);
}

#[test]
fn a_helper_that_spends_after_its_turn_is_stopped_and_a_server_is_not() {
    let (mut thread, _) = working_under(DAILY);
    let server = Task { kind: TaskKind::Command, ..task("server") };
    thread.agent_event(Event::Tasks(vec![task("helper"), server]));
    thread.answer("It is under way");
    thread.spend(1000);
    assert_eq!(thread.stop_order().scope, StopScope::Tasks(vec!["helper".into()]));
}

#[test]
fn a_spent_budget_leaves_the_commands_that_cost_nothing() {
    let (mut thread, _) = working_under(DAILY);
    thread.spend(30);
    thread.answer("Done");
    thread.spend_elsewhere("C2", 1000);
    thread.say("!usage");
    let Notice::Usage(usage) = thread.last_post().1 else { panic!("{:?}", thread.posts) };
    let amounts = [usage.of_thread, usage.of_person.today, usage.of_channel.this_month];
    assert_eq!(amounts.map(|amount| amount.tokens.total()), [30, 1030, 30]);
    assert!(usage.budgets[0].is_spent());
}
