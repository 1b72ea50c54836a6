//! The App Home, and the lists of threads that it shares with `/stop`.

use super::spending::totals;
use super::{Wording, button, count, plain_button, short_duration, work_state};
use crate::conversation::spending::{BudgetStanding, BudgetTerm, PeriodTotals};
use crate::conversation::{ThreadId, ThreadOverview, Time};
use crate::slack::button::{Action, Button};
use crate::slack::render::Piece::{self, Buttons, Line, Note, Row};

/// How many threads one list has, and how many characters of each title.
const MAX_THREADS: usize = 25;
const TITLE_CHARACTERS: usize = 60;
/// How many people a row names.
const MAX_PEOPLE: usize = 5;
/// How many spent budgets one page has. With the rest, that is within the App Home's 100 blocks.
const BUDGETS_ON_PAGE: usize = 15;

/// What one person's App Home shows.
#[derive(Clone, Debug)]
pub struct Home {
    pub threads: Vec<(ThreadId, ThreadOverview)>,
    pub spent: PeriodTotals,
    pub budgets: Vec<BudgetStanding>,
    pub admin: Option<AdminView>,
    pub now: Time,
}

/// What an admin's App Home shows below their own threads and usage.
#[derive(Clone, Debug)]
pub struct AdminView {
    /// The threads of everyone else.
    pub threads: Vec<(ThreadId, ThreadOverview)>,
    /// What everyone has spent together.
    pub spent: PeriodTotals,
    /// The budgets that are spent, whoever holds them.
    pub used_up: Vec<BudgetStanding>,
    /// Which page of the threads and budgets to show. The first is 0.
    pub page: usize,
}

impl Wording {
    pub(super) fn home(&self, home: &Home) -> Vec<Piece> {
        let mut pieces = if home.threads.is_empty() {
            vec![Line("You have no running threads. Mention me in a channel, or send me a message.".into())]
        } else {
            self.threads("*Your running threads*", &home.threads, home.now)
        };
        if home.spent != PeriodTotals::default() || !home.budgets.is_empty() {
            pieces.push(Line(format!("*Your usage:* {}", totals(home.spent))));
            // All of these budgets have the same holder.
            let person = home.budgets.first().map(holder).unwrap_or_default();
            pieces.extend(self.budget_lines(&home.budgets, &person));
        }
        pieces.extend(home.admin.iter().flat_map(|admin| self.admin_view(admin, home.now)));
        pieces
    }

    fn admin_view(&self, admin: &AdminView, now: Time) -> Vec<Piece> {
        let pages = admin.threads.len().div_ceil(MAX_THREADS).max(admin.used_up.len().div_ceil(BUDGETS_ON_PAGE)).max(1);
        let page = admin.page.min(pages - 1);
        let mut pieces = vec![Line(format!("*Everyone's usage:* {}", totals(admin.spent)))];
        for budget in admin.used_up.iter().skip(page * BUDGETS_ON_PAGE).take(BUDGETS_ON_PAGE) {
            pieces.push(self.spent_budget_row(budget));
        }
        pieces.push(Line(format!("*Everyone else:* {}", count(admin.threads.len() as u64, "running thread"))));
        for (thread, overview) in admin.threads.iter().skip(page * MAX_THREADS).take(MAX_THREADS) {
            let people = String::from_iter(overview.people.iter().take(MAX_PEOPLE).map(|user| format!(" <@{user}>")));
            pieces.push(self.thread_row(thread, overview, &people, now));
        }
        pieces.push(page_buttons(page, pages));
        pieces
    }

    /// A spent budget, with a button if it can be lifted.
    fn spent_budget_row(&self, budget: &BudgetStanding) -> Piece {
        let line = self.budget_line(budget, &holder(budget));
        match &budget.term {
            BudgetTerm::Period { key, .. } if !budget.is_lifted => {
                Row(line, plain_button("Lift until it renews", Button::Lift(key.clone())))
            }
            _ => Line(line),
        }
    }

    /// A list of threads below `lead`, with a Stop button for each.
    pub(super) fn threads(&self, lead: &str, threads: &[(ThreadId, ThreadOverview)], now: Time) -> Vec<Piece> {
        let mut pieces = vec![Line(lead.to_owned())];
        pieces.extend(
            threads.iter().take(MAX_THREADS).map(|(thread, overview)| self.thread_row(thread, overview, "", now)),
        );
        if threads.len() > MAX_THREADS {
            pieces.push(Note(format!("Not shown: {}.", count((threads.len() - MAX_THREADS) as u64, "more thread"))));
        }
        pieces
    }

    fn thread_row(&self, thread: &ThreadId, overview: &ThreadOverview, people: &str, now: Time) -> Piece {
        let title: String = self.redactor.text(&overview.title).chars().take(TITLE_CHARACTERS).collect();
        let age = overview.turn.map(|turn| format!(", {}", short_duration(now.since(turn.began)))).unwrap_or_default();
        let place = self.link(thread, thread.root, "Thread");
        let state = work_state(overview.state);
        let line = format!("{place} in <#{}> ({state}{age}){people}\n{}", thread.channel, self.inline(&title));
        let action = match overview.turn {
            Some(turn) => Action::StopTurn(turn.id),
            None => Action::StopUpTo(overview.newest.unwrap_or(thread.root)),
        };
        Row(line, button(thread, "Stop", action))
    }
}

/// The person whose budget it is, if any. A mention in the App Home notifies nobody, so it can stand for a name.
fn holder(budget: &BudgetStanding) -> String {
    budget.person().map(|user| format!("<@{user}>")).unwrap_or_default()
}

/// The buttons that lead from one of `pages` pages to its neighbours.
fn page_buttons(page: usize, pages: usize) -> Piece {
    let mut buttons = Vec::new();
    if page > 0 {
        buttons.push(plain_button("Previous page", Button::HomePage(page - 1)));
    }
    if page + 1 < pages {
        buttons.push(plain_button("Next page", Button::HomePage(page + 1)));
    }
    Buttons(buttons)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Period;
    use crate::conversation::agent::Tokens;
    use crate::conversation::spending::{Amount, BudgetHolder, BudgetKey};
    use crate::conversation::{Ts, WorkState};
    use crate::redact::Redactor;
    use crate::slack::render;

    fn amount(tokens: u64, cost: u64) -> Amount {
        Amount::costing(Tokens { input: tokens, ..Tokens::default() }, cost)
    }

    /// That many threads, whose roots count from 0.
    fn threads(number: i64) -> Vec<(ThreadId, ThreadOverview)> {
        let overview = ThreadOverview {
            people: vec!["UBEN".into()],
            title: "Mend the parser".into(),
            state: WorkState::Waiting,
            turn: None,
            unanswered: 1,
            tasks: 0,
            newest: None,
        };
        (0..number).map(|root| (ThreadId { channel: "C1".into(), root: Ts(root) }, overview.clone())).collect()
    }

    /// That many spent budgets, whose names count from 0.
    fn budgets(number: i64) -> Vec<BudgetStanding> {
        let budget = |name: i64| {
            let holder = BudgetHolder::Person("UBEN".into());
            let first_day = "2027-01-15".parse().unwrap();
            let key = BudgetKey { name: name.to_string(), holder, period: Period::Day, first_day };
            BudgetStanding {
                term: BudgetTerm::Period { key, renews: Time(1_800_057_600_000) },
                token_limit: Some(1000),
                cost_limit: None,
                used: amount(1000, 0),
                is_lifted: false,
            }
        };
        (0..number).map(budget).collect()
    }

    fn admin(thread_count: i64, budget_count: i64, page: usize) -> AdminView {
        AdminView {
            threads: threads(thread_count),
            spent: PeriodTotals::default(),
            used_up: budgets(budget_count),
            page,
        }
    }

    /// The App Home of someone who has no threads and has spent nothing.
    fn idle_home(admin: Option<AdminView>) -> Home {
        Home { threads: Vec::new(), spent: PeriodTotals::default(), budgets: Vec::new(), admin, now: Time(0) }
    }

    fn pieces(home: &Home) -> Vec<Piece> {
        Wording { redactor: Redactor::new(&[]), workspace: None }.home(home)
    }

    /// The lines that have no button beside them.
    fn lines(home: &Home) -> Vec<String> {
        pieces(home).into_iter().filter_map(|piece| if let Line(line) = piece { Some(line) } else { None }).collect()
    }

    /// What the buttons of an admin's page are about.
    #[derive(Debug, Default, PartialEq)]
    struct Page {
        threads: Vec<i64>,
        budgets: Vec<i64>,
        previous: Option<usize>,
        next: Option<usize>,
    }

    fn page(admin: AdminView) -> Page {
        let buttons = pieces(&idle_home(Some(admin))).into_iter().flat_map(|piece| match piece {
            Row(_, button) => vec![button],
            Buttons(buttons) => buttons,
            _ => Vec::new(),
        });
        let mut page = Page::default();
        for labelled in buttons {
            match (labelled.label.as_str(), labelled.button) {
                ("Stop", Button::Thread(thread, _)) => page.threads.push(thread.root.0),
                ("Lift until it renews", Button::Lift(key)) => page.budgets.push(key.name.parse().unwrap()),
                ("Previous page", Button::HomePage(number)) => page.previous = Some(number),
                ("Next page", Button::HomePage(number)) => page.next = Some(number),
                other => panic!("{other:?}"),
            }
        }
        page
    }

    #[test]
    fn only_an_admin_sees_everyones_usage() {
        let spent = PeriodTotals { today: amount(1200, 0), this_month: amount(34_000, 2_500_000) };
        let of_admin = lines(&idle_home(Some(AdminView { spent, ..admin(30, 0, 0) })));
        assert_eq!(
            of_admin[1..],
            [
                "*Everyone's usage:* 1,200 tokens today, 34,000 tokens ($2.50) this month",
                "*Everyone else:* 30 running threads"
            ]
        );
        assert_eq!(lines(&idle_home(None)), of_admin[..1]);
    }

    #[test]
    fn the_pages_have_each_thread_and_budget_once_and_lead_to_their_neighbours() {
        let expected = [
            Page { threads: (0..25).collect(), budgets: (0..15).collect(), previous: None, next: Some(1) },
            Page { threads: (25..50).collect(), budgets: vec![15], previous: Some(0), next: Some(2) },
            Page { threads: vec![50], budgets: Vec::new(), previous: Some(1), next: None },
        ];
        assert_eq!([0, 1, 2].map(|number| page(admin(51, 16, number))), expected);
    }

    #[test]
    fn budgets_alone_can_need_a_second_page() {
        assert_eq!(page(admin(0, 16, 1)), Page { budgets: vec![15], previous: Some(0), ..Page::default() });
    }

    #[test]
    fn what_just_fits_one_page_has_no_buttons_for_paging() {
        let full = Page { threads: (0..25).collect(), budgets: (0..15).collect(), ..Page::default() };
        assert_eq!(page(admin(25, 15, 0)), full);
    }

    #[test]
    fn a_page_that_no_longer_exists_shows_the_last_one() {
        assert_eq!(page(admin(26, 0, 7)), Page { threads: vec![25], previous: Some(0), ..Page::default() });
        assert_eq!(page(admin(0, 0, usize::MAX)), Page::default());
    }

    #[test]
    fn a_lifted_budget_is_listed_without_its_button() {
        let mut view = admin(0, 2, 0);
        view.used_up[0].is_lifted = true;
        let listed = lines(&idle_home(Some(view.clone())));
        assert!(listed.iter().any(|line| line.starts_with("<@UBEN>'s daily budget `0`")), "{listed:?}");
        assert_eq!(page(view).budgets, [1]);
    }

    #[test]
    fn the_fullest_page_is_within_slacks_100_blocks() {
        let home = Home { threads: threads(200), budgets: budgets(200), ..idle_home(Some(admin(200, 200, 1))) };
        let blocks = render::message(&pieces(&home), &Redactor::new(&[])).blocks.len();
        assert!(blocks <= 100, "{blocks}");
    }
}
