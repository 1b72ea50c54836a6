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
