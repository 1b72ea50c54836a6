//! What everyone in a thread reads. Each notice has its words here, or in the file that this one hands it to.

use super::status::goal_pieces;
use super::{Wording, count, span};
use crate::conversation::notice::{Acceptance, CardOutcome, Footer, Notice, Receipt, StopCause};
use crate::conversation::{AccessLoss, FileContent, PostId, ThreadId, UserId};
use crate::slack::document::DocumentSource;
use crate::slack::markdown::escape;
use crate::slack::render::Piece::{Line, Quote};
use crate::slack::render::{PostLayout, SHOWN_BYTES, escaped};

/// Stands in for the cause of an exit that gave none.
pub(super) const AGENT_EXITED: &str = "The agent exited.";

const HELP: &str = "*Mention me* with what you want done. Whoever started the thread needs no mention after that.
*To stop:* press Stop, react with 🛑, or reply `stop`.
`!status` what the thread is doing · `!tasks` background work · `!screen` a terminal agent's screen
`!queue <text>` wait for a turn of its own · `!retry` run the last message again
`!goal <objective>` work until it is met · `!goal`, `!goal pause`, `!goal resume`, `!goal clear`
`!diff` the thread's changes · `!get <path>` a file from the working folder
`!aside <text>` context, not an instruction · `!mute`, `!unmute` answer mentions only
`!new` a fresh session · `!agent <name>` · `!model <name>`";

/// The person whom the notice names, if any. Their name is looked up before it is worded.
pub fn person_in(notice: &Notice) -> Option<&UserId> {
    match notice {
        Notice::Stopped(Receipt { cause: StopCause::AccessLost(AccessLoss::Person(user)), .. }) => Some(user),
        Notice::Stopped(Receipt { cause: StopCause::OrderedBy(by), .. })
        | Notice::SentBeforeStop { stopped_by: by, .. } => by.person(),
        Notice::Offer { acceptance: Some(Acceptance { by: Some(by), .. }), .. }
        | Notice::Card { outcome: Some(CardOutcome::Chosen { by, .. }), .. } => Some(by),
        _ => None,
    }
}

/// The post that is being worded.
pub(super) struct Post<'a> {
    pub wording: &'a Wording,
    pub thread: &'a ThreadId,
    pub id: PostId,
    /// The name of the person whom the notice names, escaped.
    pub name: String,
}

impl Wording {
    /// The words of a notice in the post `id`. `name` is that of the [`person_in`] it.
    pub fn notice(&self, thread: &ThreadId, id: PostId, notice: &Notice, name: &str) -> PostLayout {
        let post = Post { wording: self, thread, id, name: self.inline(name) };
        let line = |text: &str| vec![Line(text.to_owned())];
        let quoting = |lead: &str, quote: &str| vec![Line(lead.to_owned()), Quote(quote.to_owned())];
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
                line(&format!("{} was sent before {stop}, so it is withdrawn.", self.link(thread, *ts, "A message")))
            }
            Notice::QueueFull(limit) => {
                line(&format!("{limit} requests are waiting already, so this one was not taken."))
            }
            Notice::MessagesNotTaken { limit, count, first, last } => {
                line(&self.messages_not_taken(thread, *limit, *count, *first, *last))
            }
            Notice::FilesNotTaken { limit, named, more } => self.files_not_taken(*limit, named, *more),
            Notice::Tasks(rows) => post.tasks(rows),
            Notice::EndUnconfirmed(cause) => {
                let lead =
                    "I could not make sure that the agent has ended, and keep trying. New work here waits for that.";
                vec![Line(lead.into()), Quote(cause.clone())]
            }
            Notice::EndConfirmed => vec![Line("The agent and all that it started have now ended.".into())],
            Notice::Goal(None) => line("This thread has no goal."),
            Notice::Goal(Some(goal)) => goal_pieces(goal),
            Notice::GoalRefused(cause) => quoting("The goal command failed:", cause),
            Notice::BackgroundExpired(limit) => line(&format!(
                "Only background work has run here for {}, so I ended it. The next message resumes the session.",
                span(*limit)
            )),
            Notice::BackgroundLost(cause) => {
                quoting("The agent is gone, and its background work with it:", cause.as_deref().unwrap_or(AGENT_EXITED))
            }
            Notice::SessionLost => line(
                "The agent no longer has this session, so it starts afresh. Its earlier context is lost, but it is given this thread's messages.",
            ),
            Notice::Warning(warning) => line(&format!("⚠️ {}", escaped(warning, &self.redactor, SHOWN_BYTES))),
            Notice::NotFetched(cause) => quoting("I can't post that:", cause),
            Notice::ConfigChanged(change) => line(&self.config_change(change)),
            Notice::Omitted(omissions) => self.omissions(thread, omissions),
            Notice::Status(status) => post.status(status),
            Notice::Help => line(&escape(HELP)),
            Notice::Setting(setting) => line(&post.setting(setting)),
        })
    }
}

/// The small line below an answer: its time, model, tokens and cost.
fn footer(Footer { took, usage }: &Footer) -> String {
    let cost = usage.cost.filter(|micros| *micros > 0).map(|micros| match micros {
        ..10_000 => "under $0.01".to_owned(),
        _ => format!("${:.2}", micros as f64 / 1e6),
    });
    let took = took.map_or_else(|| "finished while the bot was down".to_owned(), span);
    let parts = [Some(took), usage.model.clone(), usage.tokens.map(|tokens| count(tokens, "token")), cost];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
