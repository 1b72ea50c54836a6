//! What everyone in a thread reads.

use super::{Words, button, count, span, thousands};
use crate::conversation::agent::{
    AskSubject, Goal, GoalStatus, PauseOutcome, Question, RemainingTasks, Reply, Task, TaskKind,
};
use crate::conversation::notice::{
    Acceptance, AgentStage, Card, CardOutcome, Footer, Notice, OfferReason, Receipt, SettingChange, StopCause,
    StopRemedy, TaskRow, ThreadStatus, TurnActivity, TurnFailure, TurnProgress, TurnStatus,
};
use crate::conversation::watch::GRACE;
use crate::conversation::{AccessLoss, Actor, Choice, FileContent, Outage, PostId, ThreadId, TurnId, UserId};
use crate::slack::button::Action;
use crate::slack::document::DocumentSource;
use crate::slack::markdown::escape;
use crate::slack::render::Piece::{Buttons, Code, Line, Note, Quote};
use crate::slack::render::{LabelledButton, Piece, SHOWN_BYTES, Speech, escaped, visible};

/// What fits one message.
const MAX_ROWS: usize = 25;
const MAX_OPTIONS: usize = 20;

/// Stands in for the cause of an exit that gave none.
const AGENT_EXITED: &str = "The agent exited.";

const HELP: &str = "*Mention me* with what you want done. Whoever started the thread needs no mention after that.
*To stop:* press Stop, react with 🛑, or reply `stop`.
`!status` what the thread is activity · `!tasks` background work · `!screen` a terminal agent's screen
`!queue <text>` wait for a turn of its own · `!retry` run the last message again
`!goal <objective>` work until it is met · `!goal`, `!goal pause`, `!goal resume`, `!goal clear`
`!diff` the thread's changes · `!get <path>` a file from the working folder
`!aside <text>` context, not an instruction · `!mute`, `!unmute` answer mentions only
`!new` a fresh session · `!agent <name>` · `!model <name>`";

/// Whose name the notice needs.
pub fn person_in(notice: &Notice) -> Option<&UserId> {
    match notice {
        Notice::Stopped(Receipt { cause: StopCause::AccessLost(AccessLoss::Person(user)), .. }) => Some(user),
        Notice::Stopped(Receipt { cause: StopCause::OrderedBy(by), .. })
        | Notice::SentBeforeStop { stopped_by: by, .. } => by.person(),
        Notice::Offer { acceptance: Some(Acceptance { by, .. }), .. }
        | Notice::Card { outcome: Some(CardOutcome::Chosen { by, .. }), .. } => Some(by),
        _ => None,
    }
}

/// One post, in its thread.
struct Post<'a> {
    words: &'a Words,
    thread: &'a ThreadId,
    id: PostId,
    /// Of [`person_in`] the notice, escaped.
    name: String,
}

impl Words {
    pub fn notice(&self, thread: &ThreadId, id: PostId, notice: &Notice, name: &str) -> Speech {
        let post = Post { words: self, thread, id, name: self.inline(name) };
        let line = |text: &str| vec![Line(text.to_owned())];
        let quoting = |lead: &str, quote: &str| vec![Line(lead.to_owned()), Quote(quote.to_owned())];
        Speech::Short(match notice {
            Notice::Answer { text, footer: end } => {
                return Speech::Markdown { text: DocumentSource::Text(text.clone()), footer: end.as_ref().map(footer) };
            }
            Notice::LongAnswer { text, footer: end } => {
                let text = DocumentSource::File(FileContent::Spooled(text.clone()));
                return Speech::Markdown { text, footer: end.as_ref().map(footer) };
            }
            Notice::Unreadable => self.unreadable(),
            Notice::Card { card, outcome: closing } => return post.card(card, closing.as_ref()),
            Notice::Screen(screen) if screen.trim().is_empty() => line("The screen is empty."),
            Notice::Screen(screen) => {
                return self.code_or_file(line("The screen now:"), "screen.txt", screen, Vec::new());
            }
            Notice::Diff(diff) => return self.diff(diff),
            Notice::Placeholder(progress) => post.placeholder(progress),
            Notice::Finished => line("Finished."),
            Notice::Offer { reason: occasion, acceptance: taken } => post.offer(occasion, taken.as_ref()),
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
            Notice::TasksCutOff { tasks, outage } => post.tasks_cut_off(tasks, *outage),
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

impl Post<'_> {
    fn placeholder(&self, TurnProgress { minutes, activity, narration }: &TurnProgress) -> Vec<Piece> {
        let (lead, note) = match activity {
            TurnActivity::Working(_) | TurnActivity::Retrying(_) | TurnActivity::Quiet(_) => {
                ("Working on it…", detail(activity))
            }
            TurnActivity::WaitingForPerson => ("Waiting for an approval or an answer…", None),
            TurnActivity::WaitingForSlot => ("Waiting for a free agent…", detail(activity)),
            TurnActivity::Recovering => ("Checking how far this turn got…", None),
            TurnActivity::Stopping => ("Stopping…", None),
        };
        let time = if *minutes > 0 { format!(" ({minutes}m)") } else { String::new() };
        let stop = button(self.thread, "Stop", Action::StopTurn(TurnId::of_placeholder(self.id)));
        vec![
            Line(format!("{lead}{time}")),
            Note(note.unwrap_or_default()),
            Note(narration.clone().unwrap_or_default()),
            Buttons(vec![stop]),
        ]
    }

    fn choice(&self, label: &str, choice: Choice) -> LabelledButton {
        button(self.thread, label, Action::Choose(self.id, choice))
    }

    fn offer(&self, occasion: &OfferReason, taken: Option<&Acceptance>) -> Vec<Piece> {
        let message = |ts, label| self.words.link(self.thread, ts, label);
        let (mut pieces, label, done) = match occasion {
            OfferReason::Failure(failure @ TurnFailure::Overflow(_)) => {
                (self.failure(failure), "New session", "Started again in a new session")
            }
            OfferReason::Failure(failure) => (self.failure(failure), "Retry", "Retried"),
            OfferReason::Restart { unconfirmed } => {
                let doubt = if *unconfirmed { " Delivery of the message to the agent is unconfirmed." } else { "" };
                (vec![Line(format!("Interrupted by a restart.{doubt}"))], "Continue", "Continued")
            }
            OfferReason::Unconfirmed(ts) => {
                let doubt = format!(
                    "Delivery of {} is unconfirmed: the agent may or may not have got it.",
                    message(*ts, "a message")
                );
                (vec![Line(doubt)], "Retry", "Sent again")
            }
            OfferReason::Late { message: ts, age } => {
                let late = format!(
                    "{} reached me {} late, so I have not run it. Run it now?",
                    message(*ts, "A message"),
                    span(*age)
                );
                (vec![Line(late)], "Run it now", "Started")
            }
            OfferReason::Question(question) => {
                let mut pieces = vec![Line("The agent asks:".into())];
                match taken {
                    None => pieces.extend(self.question(question, 0)),
                    Some(taken) => {
                        pieces.extend([Quote(question.text.clone()), self.answered(taken.option.as_slice())]);
                        if taken.withdrawn {
                            pieces.push(Line("That answer was withdrawn before the agent had it.".into()));
                        }
                    }
                }
                return pieces;
            }
        };
        pieces.push(match taken {
            None => Buttons(vec![self.choice(label, Choice::Accept)]),
            Some(Acceptance { withdrawn: true, .. }) => {
                Line(format!("{} chose *{label}*, but that was withdrawn before it ran.", self.name))
            }
            Some(_) => Line(format!("{done} by {}.", self.name)),
        });
        pieces
    }

    fn failure(&self, failure: &TurnFailure) -> Vec<Piece> {
        let (words, quote) = match failure {
            TurnFailure::Error(error) if !error.trim().is_empty() => (String::new(), error.as_str()),
            TurnFailure::Overflow(error) => (" the session has outgrown the model's context.".into(), error.as_str()),
            TurnFailure::Error(_) | TurnFailure::Empty => (" the agent left no message and no error.".into(), ""),
            TurnFailure::Interrupted => (" the agent says that it was interrupted, and left no error.".into(), ""),
            TurnFailure::Denied => (" its request was denied. Tell the agent what to do instead.".into(), ""),
            TurnFailure::AgentExited => return self.failure(&TurnFailure::Error(AGENT_EXITED.to_owned())),
            TurnFailure::PromptDropped { times } => {
                return self.failure(&TurnFailure::Error(format!("The agent dropped the message {times} times.")));
            }
            TurnFailure::Hung(stage) => {
                let stage = match stage {
                    AgentStage::Starting => "starting",
                    AgentStage::ReceivingPrompt => "handing it the message",
                    AgentStage::ContinuingGoal => "going on with the goal",
                    AgentStage::Reported(stage) => stage,
                };
                (format!(" the agent hung for {} while {}, so I ended it.", span(GRACE), self.words.inline(stage)), "")
            }
            TurnFailure::OnlyRetried { limit, cause } => {
                (format!(" the agent only retried for {}, so I ended it.", span(*limit)), cause.as_str())
            }
            TurnFailure::NothingToPassOn(omissions) => {
                let lead = Line("The turn ended without an answer: nothing of the message could be passed on.".into());
                return [vec![lead], self.words.omissions(self.thread, omissions)].concat();
            }
            TurnFailure::AccessUnknown => {
                (" Slack would not say whether its sender still has access, so it did not run.".into(), "")
            }
            TurnFailure::Panic => (" turnwatch ran into a bug of its own. Its log has the details.".into(), ""),
        };
        vec![Line(format!("The turn ended without an answer:{words}")), Quote(quote.to_owned())]
    }

    /// What an actor is called. A person must be the one that [`person_in`] names.
    fn actor(&self, actor: &Actor) -> String {
        match actor {
            Actor::Person(_) => self.name.clone(),
            Actor::Rule(rule) => format!("the rule {}", self.words.code(rule.as_str())),
            Actor::System => "the bot".to_owned(),
        }
    }

    /// "Ana's Stop"
    fn stop_by(&self, actor: &Actor) -> String {
        match actor {
            Actor::Person(_) => format!("{}'s Stop", self.name),
            Actor::Rule(_) => format!("a Stop by {}", self.actor(actor)),
            Actor::System => "a Stop".to_owned(),
        }
    }

    /// The first sentence of a receipt: who or what stopped which work.
    fn receipt_headline(&self, receipt: &Receipt) -> String {
        let after = receipt.after.map(|after| format!(" after {}", span(after))).unwrap_or_default();
        let by = match &receipt.cause {
            StopCause::OrderedBy(actor) => self.actor(actor),
            StopCause::ThreadDeleted => self.actor(&Actor::System),
            StopCause::AccessLost(AccessLoss::Channel) => {
                return format!("Stopped{after}, since the bot may no longer work in this channel.");
            }
            StopCause::AccessLost(AccessLoss::Person(_)) => {
                return format!("Stopped{after}, since {} no longer has access here.", self.name);
            }
        };
        match &receipt.task {
            Some(task) if receipt.unconfirmed || receipt.report.remains != RemainingTasks::Nothing => {
                format!("{by} asked to stop {}.", self.task(task))
            }
            Some(task) => format!("Stopped by {by}: {}.", self.task(task)),
            None => format!("Stopped by {by}{after}."),
        }
    }

    fn receipt(&self, receipt: &Receipt) -> Vec<Piece> {
        if receipt.finished_first
            && !receipt.has_more()
            && let StopCause::OrderedBy(actor) = &receipt.cause
        {
            return vec![Line(format!("The turn finished just before {} reached it.", self.stop_by(actor)))];
        }
        let mut lines = vec![self.receipt_headline(receipt)];
        lines.extend(ended(receipt));
        lines.extend(receipt.finished_first.then(|| "The turn had just reached its answer.".to_owned()));
        lines.extend(self.caveats(receipt));
        if receipt.task.as_ref().is_some_and(|task| task.kind == TaskKind::Helper) {
            lines.push("The main turn may keep waiting for a stopped helper, or start it again.".into());
        }
        vec![Line(lines.join(" "))]
    }

    fn caveats(&self, receipt: &Receipt) -> Vec<String> {
        let goal = match &receipt.pause {
            Some(PauseOutcome::Failed(cause)) => format!("Pausing the goal failed: {}.", self.words.inline(cause)),
            Some(PauseOutcome::Unknown) => "The pause of the goal was not confirmed.".into(),
            Some(PauseOutcome::Unsupported) => "This version of the agent has no goals to pause.".into(),
            Some(PauseOutcome::Paused | PauseOutcome::NoActiveGoal) | None => String::new(),
        };
        let unlisted =
            "This version of the agent can't list its background terminals, so I looked among its processes.";
        let work = match receipt.report.remains {
            RemainingTasks::StillRunning => "The background task wasn't stopped.",
            RemainingTasks::Nothing if !receipt.unconfirmed => "",
            RemainingTasks::Nothing | RemainingTasks::Unknown => "Cancellation was not confirmed.",
        };
        let remedy = match &receipt.remedy {
            Some(StopRemedy::AgentEnded) => {
                "I ended the agent and everything that it started. The next message resumes the session.".into()
            }
            Some(StopRemedy::AgentUnreachable(cause)) => {
                format!("I could not make sure that the agent has ended: {}.", self.words.inline(cause))
            }
            Some(StopRemedy::Restart) => {
                "The bot went down meanwhile, and the agent and all that it started were ended.".into()
            }
            None if !work.is_empty() => "I left the agent running for its other work. `!stop` ends everything.".into(),
            None => String::new(),
        };
        let caveats = [goal, if receipt.report.unlisted { unlisted } else { "" }.into(), work.into(), remedy];
        caveats.into_iter().filter(|caveat| !caveat.is_empty()).collect()
    }

    fn task(&self, task: &Task) -> String {
        let kind = if task.kind == TaskKind::Helper { "helper" } else { "command" };
        format!("{kind} {}", self.words.code(&task.title))
    }

    fn tasks(&self, rows: &[TaskRow]) -> Vec<Piece> {
        if rows.is_empty() {
            return vec![Line("Nothing is running in the background.".into())];
        }
        let row = |row: &TaskRow| {
            let line = self.short_task(&row.task);
            if row.stopping {
                Line(format!("{line} (being stopped)"))
            } else {
                Piece::Row(line, button(self.thread, "Stop", Action::StopTask(row.id)))
            }
        };
        let more = rows.len().checked_sub(MAX_ROWS).filter(|more| *more > 0);
        let lead = Line("Still running in the background:".into());
        let more = more.map(|more| Note(format!("And {more} more. Reply !stop to end them all.")));
        std::iter::once(lead).chain(rows.iter().take(MAX_ROWS).map(row)).chain(more).collect()
    }

    fn tasks_cut_off(&self, tasks: &[Task], outage: Outage) -> Vec<Piece> {
        let cause = match outage {
            Outage::Restart => "a restart",
            Outage::Panic => "a fault in the bot",
        };
        let mut pieces = vec![Line(format!("This background work was interrupted by {cause}:"))];
        pieces.extend(tasks.iter().take(MAX_ROWS).map(|task| Line(self.short_task(task))));
        if tasks.len() > MAX_ROWS {
            pieces.push(Note(format!("And {} more.", tasks.len() - MAX_ROWS)));
        }
        pieces
    }

    fn short_task(&self, task: &Task) -> String {
        let title = self.words.redactor.text(&task.title).chars().take(120).collect();
        self.task(&Task { title, ..task.clone() })
    }

    fn card(&self, card: &Card, closing: Option<&CardOutcome>) -> Speech {
        let who =
            card.helper.as_ref().map_or("The agent".into(), |helper| format!("The helper {}", self.words.code(helper)));
        let lead = |wish: &str| match closing {
            None => {
                let mention = card.requester.person().map(|user| format!("<@{user}> ")).unwrap_or_default();
                vec![Line(format!("{mention}{who} {wish}")), Quote(card.reason.clone().unwrap_or_default())]
            }
            Some(_) => vec![Line(format!("{who} {wish}"))],
        };
        let (wish, name, code) = match &card.subject {
            AskSubject::Command(command) => ("asks to run:".to_owned(), "command.txt", command),
            AskSubject::Diff(diff) => ("asks to change:".to_owned(), "change.diff", diff),
            AskSubject::Tool { name, input } => (format!("asks to use {}:", self.words.code(name)), "input.txt", input),
            AskSubject::Screen(screen) => ("asks:".to_owned(), "screen.txt", screen),
            AskSubject::Questions(questions) => {
                let index = card.answers.len();
                let rest = match (closing, questions.get(index)) {
                    (None, Some(question)) => self.question(question, index),
                    _ => {
                        let asked: Vec<_> = questions.iter().map(|question| question.text.as_str()).collect();
                        std::iter::once(Quote(asked.join("\n"))).chain(closing.map(|it| self.closing(it))).collect()
                    }
                };
                let place = format!("asks ({} of {}):", index + 1, questions.len());
                return Speech::Short(
                    [lead(if questions.len() > 1 && closing.is_none() { &place } else { "asks:" }), rest].concat(),
                );
            }
        };
        match closing {
            None => {
                let for_thread = card.grant().map(|_| ("Allow for this thread", Choice::AllowForThread));
                let choices = [Some(("Allow", Choice::Allow)), for_thread, Some(("Deny", Choice::Deny))];
                let buttons =
                    Buttons(choices.into_iter().flatten().map(|(label, it)| self.choice(label, it)).collect());
                self.words.code_or_file(lead(&wish), name, code, vec![buttons])
            }
            Some(closing) => {
                let code = Code(visible(&self.words.redactor.text(code)));
                Speech::Short([lead(&wish), vec![code, self.closing(closing)]].concat())
            }
        }
    }

    fn question(&self, question: &Question, index: usize) -> Vec<Piece> {
        let options = question.options.iter().take(MAX_OPTIONS).enumerate();
        let buttons = options.map(|(option, label)| self.choice(label, Choice::Option { question: index, option }));
        let fits = question.options.len() <= MAX_OPTIONS && question.options.iter().all(|option| option.len() <= 70);
        let listed = question.options.iter().filter(|_| !fits).map(|option| format!("\n• {option}"));
        let text = question.text.clone() + &listed.collect::<String>();
        vec![Quote(text), Buttons(buttons.collect()), Note("You can also type your answer.".into())]
    }

    fn answered(&self, answers: &[String]) -> Piece {
        Line(format!("{} answered: {}", self.name, self.words.inline(&answers.join("; "))))
    }

    fn closing(&self, closing: &CardOutcome) -> Piece {
        let name = &self.name;
        Line(match closing {
            CardOutcome::Chosen { reply: Reply::Allow, .. } => format!("✅ Allowed by {name}."),
            CardOutcome::Chosen { reply: Reply::AllowForThread, .. } => {
                format!("✅ Allowed for this thread by {name}.")
            }
            CardOutcome::Chosen { reply: Reply::Deny, .. } => format!("🚫 Denied by {name}."),
            CardOutcome::Chosen { reply: Reply::Answers(answers), .. } => return self.answered(answers),
            CardOutcome::Expired(limit) => format!("🚫 Denied, since nobody answered in {}.", span(*limit)),
            CardOutcome::Stopped => "Closed by a Stop.".into(),
            CardOutcome::TurnEnded => "Closed, since the turn has ended.".into(),
            CardOutcome::Restart => "Closed, since the bot went down.".into(),
            CardOutcome::Dropped => "Closed, since the agent no longer asks.".into(),
        })
    }

    fn status(&self, status: &ThreadStatus) -> Vec<Piece> {
        let turn = match &status.turn {
            None if status.draining => {
                "No turn is running, and none begins until the bot is back from a deploy.".into()
            }
            None => "Idle: no turn is running.".into(),
            Some(TurnStatus { age, activity }) => {
                let state = match activity {
                    TurnActivity::Working(_) | TurnActivity::Retrying(_) | TurnActivity::Quiet(_) => "is running",
                    TurnActivity::WaitingForPerson => "is waiting for an approval or an answer",
                    TurnActivity::WaitingForSlot => "is waiting for a free agent",
                    TurnActivity::Recovering => "was cut off, and the agent's history is being read",
                    TurnActivity::Stopping => "is being stopped",
                };
                let detail = detail(activity).map(|detail| format!(" {}", self.words.inline(&detail)));
                format!("A turn that began {} ago {state}.{}", span(*age), detail.unwrap_or_default())
            }
        };
        let model = status.model.as_ref().map(|model| format!(" with {}", self.words.code(model))).unwrap_or_default();
        let process = if status.agent_running { "its process is up" } else { "its process starts with the next turn" };
        let lines = [
            Some(turn),
            (status.waiting > 0).then(|| format!("{} waiting.", count(status.waiting as u64, "message"))),
            (status.tasks > 0).then(|| format!("{} running: see `!tasks`.", count(status.tasks as u64, "task"))),
            Some(format!("Agent {}{model}; {process}.", self.words.code(&status.agent))),
            status.muted.then(|| "Muted: I answer mentions only.".into()),
        ];
        let summary = Line(lines.into_iter().flatten().collect::<Vec<_>>().join("\n"));
        std::iter::once(summary).chain(status.goal.iter().flat_map(goal_pieces)).collect()
    }

    fn setting(&self, setting: &SettingChange) -> String {
        match setting {
            SettingChange::NewSession => {
                "The next message starts a new session. The working folder stays as it is.".into()
            }
            SettingChange::Agent(name) => format!(
                "The next message starts a new session with {}, which is given the thread so far.",
                self.words.code(name)
            ),
            SettingChange::Model(Some(name)) => {
                format!("The model is {} from the next turn on.", self.words.code(name))
            }
            SettingChange::Model(None) => "The model is the agent's own choice from the next turn on.".into(),
            SettingChange::Muted(true) => "Muted: I answer mentions only. `!unmute` undoes that.".into(),
            SettingChange::Muted(false) => "Unmuted: whoever started this thread needs no mention.".into(),
        }
    }
}

fn detail(activity: &TurnActivity) -> Option<String> {
    match activity {
        TurnActivity::Working(step) => step.clone(),
        TurnActivity::Retrying(cause) => Some(format!("Retrying: {cause}")),
        TurnActivity::Quiet(silence) => Some(format!("Nothing heard from the agent for {}.", span(*silence))),
        TurnActivity::WaitingForSlot => {
            Some("As many agents are at work as are allowed. This thread is in line.".into())
        }
        TurnActivity::WaitingForPerson | TurnActivity::Recovering | TurnActivity::Stopping => None,
    }
}

/// "2 commands and 1 helper ended, goal paused, 3 messages withdrawn."
fn ended(receipt: &Receipt) -> Option<String> {
    let tasks = [(receipt.report.commands, "command"), (receipt.report.helpers, "helper")];
    let tasks: Vec<_> = tasks.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
    let parts = [
        (!tasks.is_empty()).then(|| format!("{} ended", tasks.join(" and "))),
        (receipt.pause == Some(PauseOutcome::Paused)).then(|| "goal paused".to_owned()),
        (receipt.withdrawn > 0).then(|| format!("{} withdrawn", count(receipt.withdrawn as u64, "message"))),
    ];
    let sentence = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let (first, rest) = sentence.split_at_checked(1)?;
    Some(format!("{}{rest}.", first.to_uppercase()))
}

fn goal_pieces(goal: &Goal) -> Vec<Piece> {
    let lead = match goal.status {
        GoalStatus::Active => "Goal active:",
        GoalStatus::Paused => "Goal paused. `!goal resume` goes on with it:",
        GoalStatus::Complete => "Goal complete:",
        GoalStatus::Blocked => "Goal blocked. `!goal resume` tries again:",
        GoalStatus::BudgetLimited => "The goal has reached its token budget:",
        GoalStatus::UsageLimited => "The goal has run into the account's usage limit. `!goal resume` tries again:",
    };
    let budget = goal.token_budget.map(|budget| format!(" of {}", thousands(budget))).unwrap_or_default();
    vec![
        Line(lead.into()),
        Quote(goal.objective.clone()),
        Note(format!("{}{budget} tokens used", thousands(goal.tokens_used))),
    ]
}

fn footer(Footer { took, usage }: &Footer) -> String {
    let cost = usage.cost.filter(|micros| *micros > 0).map(|micros| match micros {
        ..10_000 => "under $0.01".to_owned(),
        _ => format!("${:.2}", micros as f64 / 1e6),
    });
    let took = took.map_or_else(|| "finished while the bot was down".to_owned(), span);
    let parts = [Some(took), usage.model.clone(), usage.tokens.map(|tokens| count(tokens, "token")), cost];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}
