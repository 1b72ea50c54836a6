//! The main thread's turns. Each is one run.

use std::time::Duration;

use tokio::time::Instant;

use super::Recent;
use super::history::Findings;
use super::port::{Failure, Outcome, Port};
use super::prompts::{Closure, Prompts};
use crate::conversation::agent::{Event, PromptFate, RunEnd, Usage};
use crate::conversation::{PromptId, RunId};
use crate::harness::codex::settings::Settings;
use crate::harness::codex::wire::{Item, Message, News, ThreadStatus, TokenUsage, Turn, TurnReply, TurnStatus};
use crate::harness::draft::Draft;
use crate::harness::machine::{self, Effect, InlinePicture};

/// How long a thread may be idle without `turn/completed`, which normally follows within milliseconds.
pub const SETTLE: Duration = Duration::from_secs(3);

const TAKEN_EARLIER: &str = "Codex took this message into a turn that has already ended. It was not sent again.";

#[derive(Default)]
pub struct Runs {
    pub model: Option<String>,
    open: Option<Run>,
    prompts: Prompts,
    finished: Recent<(RunId, Closure)>,
    /// The session's tokens at the last report, by which a repeated report is known.
    total_tokens: u64,
}

struct Run {
    id: RunId,
    phase: Phase,
    draft: Draft,
    /// A message of it was heard, so the answer that comes with its end is no news.
    has_written: bool,
    /// The model that Codex rerouted this turn to, or else the session's.
    model: Option<String>,
    error: Option<String>,
    tokens: u64,
    /// An echo had no id, so a prompt that seems to have had none may have arrived.
    anonymous_echo: bool,
}

enum Phase {
    Working,
    IdleSince(Instant),
    /// The end is held back while a prompt may still prove to be part of this run.
    Over(RunEnd),
}

impl Runs {
    /// The turn that has started and not ended.
    pub fn live(&self) -> Option<&RunId> {
        self.open.as_ref().filter(|run| !matches!(run.phase, Phase::Over(_))).map(|run| &run.id)
    }

    /// The turn that a prompt is about to start.
    pub fn promised(&self) -> Option<&RunId> {
        self.prompts.promised_turn()
    }

    /// No run is open, and every prompt is accounted for.
    pub fn is_at_rest(&self) -> bool {
        self.open.is_none() && self.prompts.is_empty()
    }

    pub fn send(&mut self, port: &mut Port, settings: &Settings, prompt: machine::Message) {
        let running = self.live().cloned();
        self.prompts.send(port, settings, prompt, running);
    }

    pub fn acknowledged(&mut self, port: &mut Port, id: &PromptId, reply: Outcome<TurnReply>) {
        match reply {
            Ok(reply) => self.prompts.acknowledged(id, Some(reply.turn.id)),
            Err(Failure::Silence | Failure::Garbled) => self.prompts.acknowledged(id, None),
            Err(refusal) if self.prompts.settle(id) => port.emit(Event::Refused(id.clone(), refusal.to_string())),
            Err(_) => {}
        }
    }

    pub fn looked_up(&mut self, port: &mut Port, findings: Findings) {
        for (id, fate) in findings.fates {
            match fate {
                PromptFate::NeverReceived => self.prompts.not_found(port, &id, true),
                PromptFate::Ran(..) => self.receive(port, &id),
            }
        }
        for id in findings.unsettled {
            self.prompts.not_found(port, &id, false);
        }
    }

    pub fn hear(&mut self, port: &mut Port, turn: Option<&RunId>, news: &News) {
        match news {
            News::TurnStarted { turn } => self.start(port, &turn.id),
            News::TurnCompleted { turn } => self.complete(port, turn),
            News::ItemStarted { item: Item::UserMessage { client_id } }
            | News::ItemCompleted { item: Item::UserMessage { client_id } } => {
                self.echo(port, turn, client_id.as_ref())
            }
            News::Rerouted { to_model } => {
                if let Some(run) = self.live_run(turn) {
                    run.model = Some(to_model.clone());
                    run.report_usage(port);
                }
            }
            News::Usage { token_usage } => self.count(port, turn, token_usage),
            news => {
                // A command that outlives its turn goes on reporting under that turn's id.
                if let Some(run) = self.live_run(turn) {
                    run.hear(port, news);
                }
            }
        }
    }

    /// A run that waits for its helpers gets somewhere when they do.
    pub fn hear_helper(&mut self, port: &mut Port, news: &News) {
        if self.open.as_ref().is_some_and(|run| matches!(run.phase, Phase::Working))
            && let Some(event) = activity(news)
        {
            port.emit(event);
        }
    }

    pub fn advance(&mut self, port: &mut Port, stopping: bool) {
        if let Some(run) = &self.open
            && let Phase::IdleSince(since) = run.phase
            && port.reached(since + SETTLE)
        {
            self.end(port, if stopping { RunEnd::Interrupted } else { run.verdict() }, Closure::Other);
        }
        let running = self.live().cloned();
        self.prompts.advance(port, running.as_ref(), |turn| closure(&self.finished, turn));
        if !self.prompts.any_overdue() {
            self.announce_end(port);
        }
    }

    fn live_run(&mut self, turn: Option<&RunId>) -> Option<&mut Run> {
        self.open.as_mut().filter(|run| !matches!(run.phase, Phase::Over(_)) && turn.is_none_or(|turn| *turn == run.id))
    }

    fn start(&mut self, port: &mut Port, turn: &RunId) {
        if self.live() == Some(turn) || closure(&self.finished, turn).is_some() {
            return;
        }
        if let Some(unfinished) = self.live_run(None) {
            let end = unfinished.verdict();
            self.end(port, end, Closure::Other);
        }
        self.announce_end(port);
        port.emit(Event::RunStarted(turn.clone()));
        self.open = Some(Run {
            id: turn.clone(),
            phase: Phase::Working,
            draft: Draft::default(),
            has_written: false,
            model: self.model.clone(),
            error: None,
            tokens: 0,
            anonymous_echo: false,
        });
    }

    fn echo(&mut self, port: &mut Port, turn: Option<&RunId>, id: Option<&PromptId>) {
        if let Some(turn) = turn {
            self.start(port, turn);
        }
        match (id, &mut self.open) {
            (Some(id), _) => self.receive(port, id),
            (None, Some(run)) => run.anonymous_echo = true,
            (None, None) => {}
        }
    }

    fn receive(&mut self, port: &mut Port, id: &PromptId) {
        if !self.prompts.settle(id) {
            return;
        }
        let Some(run) = &mut self.open else {
            return port.emit(Event::Refused(id.clone(), TAKEN_EARLIER.to_owned()));
        };
        port.passage(run.draft.take_as_finished());
        port.emit(Event::Received(id.clone()));
    }

    fn count(&mut self, port: &mut Port, turn: Option<&RunId>, usage: &TokenUsage) {
        let repeated = std::mem::replace(&mut self.total_tokens, usage.total.total_tokens) == usage.total.total_tokens;
        if let Some(run) = self.live_run(turn).filter(|_| !repeated) {
            run.tokens = run.tokens.saturating_add(usage.last.total_tokens);
            run.report_usage(port);
        }
    }

    fn complete(&mut self, port: &mut Port, turn: &Turn) {
        // A turn that is interrupted at once can end without having been seen to start.
        if self.live().is_none() {
            self.start(port, &turn.id);
        }
        let Some(run) = self.live_run(Some(&turn.id)) else {
            return self.finished.add((turn.id.clone(), Closure::Other));
        };
        if run.tokens == 0 && run.model.is_some() {
            run.report_usage(port);
        }
        let answer = if run.has_written { run.draft.text() } else { turn.last_answer() };
        let end = match (turn.end(answer), &turn.error, run.error.take()) {
            (RunEnd::Failed(_) | RunEnd::Silent, None, Some(error)) => RunEnd::Failed(error),
            (end, ..) => end,
        };
        let cut = turn.status == TurnStatus::Interrupted && !run.anonymous_echo;
        self.end(port, end, if cut { Closure::Cut } else { Closure::Other });
    }

    fn end(&mut self, port: &mut Port, end: RunEnd, closure: Closure) {
        let Some(run) = &mut self.open else { return };
        let (passage, end) = run.draft.end(end);
        port.passage(passage);
        run.phase = Phase::Over(end);
        self.finished.add((run.id.clone(), closure));
    }

    fn announce_end(&mut self, port: &mut Port) {
        let over = self.open.take_if(|run| matches!(run.phase, Phase::Over(_)));
        if let Some(Run { id, phase: Phase::Over(end), .. }) = over {
            port.emit(Event::RunEnded(id, end));
        }
    }
}

impl Run {
    fn hear(&mut self, port: &mut Port, news: &News) {
        match news {
            News::Status { status: ThreadStatus::Active } => self.resume(port),
            News::Status { .. } | News::Closed {} => {
                if matches!(self.phase, Phase::Working) {
                    self.phase = Phase::IdleSince(port.now);
                }
            }
            News::Error { error, will_retry: false } => self.error = Some(error.in_full()),
            News::ItemStarted { item: Item::SubAgentActivity { .. } } => {}
            News::ItemStarted { item: Item::AgentMessage(_) } => self.resume(port),
            News::ItemStarted { item } => {
                self.resume(port);
                self.follow(port, item);
            }
            News::ItemCompleted { item: item @ Item::AgentMessage(message) } => {
                self.follow(port, item);
                self.message(port, message);
            }
            News::ItemCompleted { item: Item::ImageGeneration { saved_path: Some(path), .. } } => {
                port.emit(Event::Picture(path.clone()));
            }
            News::ItemCompleted { item: Item::ImageGeneration { result: Some(base64), .. } } if !base64.is_empty() => {
                let picture = InlinePicture { media_type: "image/png".into(), base64: base64.clone() };
                port.effects.push(Effect::SavePicture(picture));
            }
            _ => {}
        }
        let event = match (&self.phase, news) {
            (Phase::Working, _) => activity(news),
            (_, News::Delta) => None,
            _ => Some(Event::Idle(self.verdict())),
        };
        if let Some(event) = event {
            port.emit(event);
        }
    }

    fn resume(&mut self, port: &mut Port) {
        if matches!(std::mem::replace(&mut self.phase, Phase::Working), Phase::IdleSince(_)) {
            port.emit(Event::Busy);
        }
    }

    fn follow(&mut self, port: &mut Port, item: &Item) {
        item.activities().into_iter().for_each(|activity| port.passage(self.draft.follow(activity)));
    }

    fn report_usage(&self, port: &mut Port) {
        let tokens = if self.tokens == 0 { None } else { Some(self.tokens) };
        port.emit(Event::Usage(Usage { model: self.model.clone(), tokens, cost: None }));
    }

    fn message(&mut self, port: &mut Port, message: &Message) {
        let questions = message.questions();
        if message.is_answer() {
            self.has_written = true;
            self.error = None;
        } else if !questions.is_empty() {
            port.emit(Event::AskedWithoutBlocking(questions));
        } else if message.is_async() && !message.text.trim().is_empty() {
            port.emit(Event::InterimMessage(message.text.clone()));
        }
    }

    /// Its end, should Codex never announce one.
    fn verdict(&self) -> RunEnd {
        match (&self.error, self.draft.text()) {
            (Some(error), _) => RunEnd::Failed(error.clone()),
            (None, Some(answer)) => RunEnd::Answered(answer.to_owned()),
            (None, None) => RunEnd::Silent,
        }
    }
}

fn closure(finished: &Recent<(RunId, Closure)>, turn: &RunId) -> Option<Closure> {
    finished.0.iter().rev().find(|(id, _)| id == turn).map(|&(_, closure)| closure)
}

/// What the placeholder should know of this news.
fn activity(news: &News) -> Option<Event> {
    let step = match news {
        News::Error { error, will_retry: true } => return Some(Event::Retrying(error.cause().to_owned())),
        News::ItemStarted { item } => item.step(),
        News::Plan { plan } => plan.iter().find(|item| item.status == "inProgress").map(|item| item.step.clone()),
        News::ItemCompleted { .. } | News::PatchUpdated { .. } | News::Delta => None,
        _ => return None,
    };
    Some(step.map_or(Event::Progress, Event::Step))
}
