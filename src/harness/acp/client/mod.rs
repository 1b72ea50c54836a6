//! Our end of the protocol, for one session.

mod asks;
mod stop;
mod unprompted;

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use self::asks::OpenAsk;
use self::stop::Stopping;
use self::unprompted::Unprompted;
use super::failure::{failed_turn, is_vague};
use super::start::{Next, Start, Step};
use super::turn::Turn;
use crate::conversation::agent::{AgentExit, Event, RunEnd, Usage};
use crate::harness::errors::without_json;
use crate::harness::machine::{
    Effect, Input, Machine, Message, Out, Ticket, items, label, microdollars, no_goals, words,
};
use crate::harness::rpc::{Incoming, Refusal, Rpc};

/// How long one of opencode's helpers runs before the thread hears that it may be stuck.
const HELPER_PATIENCE: Duration = Duration::from_mins(3);
/// How many different warnings of one process are passed on.
const MAX_WARNINGS: usize = 10;

enum Purpose {
    Start(Step),
    Prompt,
    Reread,
    RestoreMode,
}

/// The prompt has returned, and the turn ends like this unless one more look finds better.
enum Epilogue {
    /// It ended for no stated cause.
    Stderr(RunEnd),
    /// When opencode retries, it streams the new answer after the fragment of the old, as one message. Its history has
    /// only the new one.
    Reread(String),
}

pub struct Client {
    rpc: Rpc<Purpose>,
    agent: Start,
    /// Prompts that wait for the turn to end, since agents differ on what a second one does.
    waiting: VecDeque<Message>,
    turn: Option<Turn>,
    epilogue: Option<Epilogue>,
    unprompted: Unprompted,
    asks: Vec<OpenAsk>,
    asks_so_far: u64,
    stopping: Option<Stopping>,
    /// What the agent started before this is its own, and no Stop ends it.
    first_prompt: Option<Instant>,
    /// The session's cost in dollars: when the turn began, and now. A resumed session's is unknown at first.
    cost: (Option<f64>, Option<f64>),
    warned_of_helper: bool,
    /// The warnings that the thread has had.
    warnings: Vec<String>,
}

impl Machine for Client {
    fn handle(&mut self, input: Input, out: &mut Out) {
        match input {
            Input::Start => self.follow(self.agent.begin(out), out),
            Input::Frame(frame) => self.receive(frame, out),
            Input::Prompt(message) => self.waiting.push_back(message),
            Input::Goal(_) => out.emit(no_goals(&self.agent.title)),
            Input::Reply(id, reply) => self.reply(&id, &reply),
            Input::Checked(Ticket::Ask(id), passed) => self.links_checked(&id, passed == Some(true), out),
            Input::Stop(order) => self.stop(order, out),
            Input::StraysEnded(_, strays) => self.strays_ended(strays, out),
            Input::Stderr(stderr) => self.explain(stderr, out),
            Input::Tick => self.warn_of_helper(out),
            Input::FileRead(..) | Input::Checked(Ticket::Stop(_), _) => {}
        }
        if self.unprompted.deadline().is_some_and(|due| due <= out.now) {
            self.unprompted.post(out);
        }
        self.advance_stop(out);
        if self.turn.is_none()
            && self.stopping.is_none()
            && let Some(message) = self.waiting.pop_front()
        {
            self.prompt(message, out);
        }
        self.rpc.take_outgoing().into_iter().for_each(|frame| out.send(frame));
    }

    fn deadline(&self) -> Option<Instant> {
        let stop = self.stopping.as_ref().and_then(Stopping::deadline);
        [stop, self.helper_overdue(), self.unprompted.deadline()].into_iter().flatten().min()
    }
}

impl Client {
    pub fn new(agent: Start) -> Self {
        Self {
            rpc: Rpc::standard(),
            cost: (agent.session.is_none().then_some(0.0), None),
            agent,
            waiting: VecDeque::new(),
            turn: None,
            epilogue: None,
            unprompted: Unprompted::default(),
            asks: Vec::new(),
            asks_so_far: 0,
            stopping: None,
            first_prompt: None,
            warned_of_helper: false,
            warnings: Vec::new(),
        }
    }

    fn follow(&mut self, next: Next, out: &mut Out) {
        match next {
            Next::Call(method, params, step) => self.rpc.call(method, params, Purpose::Start(step)),
            Next::Ready => out.emit(Event::Ready { fates: Vec::new() }),
            Next::Exit(exit) => out.push(Effect::Exit(exit)),
        }
    }

    fn receive(&mut self, frame: Value, out: &mut Out) {
        match self.rpc.receive(frame) {
            Some(Incoming::Reply(Purpose::Start(step), reply)) => {
                let next = self.agent.advance(step, reply, out);
                self.follow(next, out);
            }
            Some(Incoming::Reply(Purpose::Prompt, reply)) => self.prompt_returned(reply, out),
            Some(Incoming::Reply(Purpose::Reread, reply)) => self.reread(reply.is_ok(), out),
            Some(Incoming::Reply(Purpose::RestoreMode, reply)) => {
                if let Err(cause) = self.agent.confirm_mode(&reply, out) {
                    out.push(Effect::Exit(AgentExit::Failed(cause)));
                }
            }
            Some(Incoming::Request { id, method, params }) => match method.as_str() {
                "session/request_permission" => self.asked(id, &params, out),
                _ => self.rpc.refuse(id, &method),
            },
            Some(Incoming::Notification { method, params }) if method == "session/update" => self.update(&params, out),
            Some(Incoming::Notification { .. }) | None => {}
        }
    }

    /// Updates outside a turn, such as the history that a load replays, are no part of any answer.
    fn update(&mut self, params: &Value, out: &mut Out) {
        let update = &params["update"];
        let foreign = self.is_foreign(params);
        if update["sessionUpdate"] == "usage_update" && update["cost"]["currency"] == "USD" && !foreign {
            self.cost.1 = update["cost"]["amount"].as_f64();
        }
        if update["sessionUpdate"] == "config_option_update" && !foreign {
            self.agent.note_model(update);
        }
        if !foreign {
            self.restore_mode(update);
        }
        if update["sessionUpdate"] == "notice" {
            self.notice(update, out);
        }
        match &mut self.turn {
            Some(_) if foreign => out.progress(),
            Some(turn) if matches!(self.epilogue, Some(Epilogue::Reread(_))) => turn.reread(update, out),
            Some(turn) => turn.update(update, out),
            None if foreign => {}
            None => self.update_between_turns(update, out),
        }
    }

    /// An agent can change its own mode, as when it leaves planning.
    fn restore_mode(&mut self, update: &Value) {
        let is_setting = |purpose: &Purpose| matches!(purpose, Purpose::Start(_) | Purpose::RestoreMode);
        if let Some(mode) = &self.agent.mode
            && mode.is_left_by(update)
            && !self.rpc.pending().any(is_setting)
        {
            let (method, params) = mode.request(self.agent.session.as_ref());
            self.rpc.call(method, params, Purpose::RestoreMode);
        }
    }

    /// Passes on each warning once. codex-acp repeats its warnings in every turn.
    fn notice(&mut self, notice: &Value, out: &mut Out) {
        let parts: Vec<_> = ["title", "description"].iter().filter_map(|&key| words(&notice[key])).collect();
        let text = label(&without_json(&parts.join(": ")));
        if notice["severity"] != "info" && !text.is_empty() {
            self.warn_once(format!("{}: {text}", self.agent.title), out);
        }
    }

    fn warn_once(&mut self, warning: String, out: &mut Out) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            out.emit(Event::Warning(warning.clone()));
            self.warnings.push(warning);
        }
    }

    /// Whether a frame is about a session other than ours, which can only be a helper's.
    fn is_foreign(&self, params: &Value) -> bool {
        let ours = self.agent.session.as_ref().map(|session| session.as_str());
        words(&params["sessionId"]).is_some_and(|session| Some(session) != ours)
    }

    fn prompt(&mut self, mut message: Message, out: &mut Out) {
        // Not before: a session that never had a prompt may not be saved, and would then be reported as lost.
        if self.first_prompt.is_none() {
            self.first_prompt = Some(out.now);
            self.agent.session.iter().for_each(|session| out.emit(Event::Session(session.clone())));
        }
        self.unprompted.post(out);
        self.unprompted = Unprompted::welcome();
        let mut blocks = Vec::new();
        for picture in std::mem::take(&mut message.pictures) {
            if self.agent.takes_images {
                blocks.push(json!({"type": "image", "mimeType": picture.media_type, "data": picture.base64}));
            } else {
                let title = &self.agent.title;
                out.emit(Event::Warning(format!("{title} takes no images, so it got only the path of one.")));
                message.name_instead(&picture.path);
            }
        }
        blocks.insert(0, json!({"type": "text", "text": disarm(message.text)}));
        let mut params = json!({"sessionId": self.agent.session});
        params["prompt"] = blocks.into();
        self.rpc.call("session/prompt", params, Purpose::Prompt);

        // Nothing acknowledges a prompt, so one that was sent must count as received.
        let turn = Turn::new(message.id.as_str().into());
        out.emit(Event::RunStarted(turn.id.clone()));
        out.emit(Event::Received(message.id));
        self.turn = Some(turn);
        self.cost.0 = self.cost.1.or(self.cost.0);
    }

    fn prompt_returned(&mut self, reply: Result<Value, Refusal>, out: &mut Out) {
        self.close_asks(out);
        self.report_usage(reply.as_ref().unwrap_or(&Value::Null), out);
        let Some(turn) = &mut self.turn else { return };
        let title = &self.agent.title;
        let end = match reply {
            // A cancelled prompt can return as an error, or as if it had ended by itself.
            _ if self.stopping.is_some() => RunEnd::Interrupted,
            Ok(result) => turn.verdict(result["stopReason"].as_str().unwrap_or_default(), title, out),
            Err(refusal) => failed_turn(title, &refusal),
        };
        if self.stopping.is_none() && !matches!(end, RunEnd::Answered(_)) {
            turn.pass_text_on(false, out);
        }
        match end {
            RunEnd::Answered(streamed) if turn.message.paused && self.agent.is_opencode => {
                self.epilogue = Some(Epilogue::Reread(streamed));
                self.rpc.call("session/load", self.agent.place_of_session(), Purpose::Reread);
            }
            RunEnd::Failed(ref error) if !is_vague(error) => self.end_turn(end, out),
            RunEnd::Failed(_) | RunEnd::Silent => {
                self.epilogue = Some(Epilogue::Stderr(end));
                out.push(Effect::ReadStderr);
            }
            RunEnd::Answered(_) | RunEnd::Overflowed(_) | RunEnd::Interrupted => self.end_turn(end, out),
        }
    }

    fn reread(&mut self, whole: bool, out: &mut Out) {
        let Some(Epilogue::Reread(streamed)) = self.epilogue.take() else { return };
        let saved = self.turn.as_mut().and_then(|turn| turn.message.take_text()).filter(|_| whole);
        self.end_turn(RunEnd::Answered(saved.unwrap_or(streamed)), out);
    }

    fn explain(&mut self, stderr: String, out: &mut Out) {
        let Some(Epilogue::Stderr(end)) = self.epilogue.take() else { return };
        let end = match end {
            end if stderr.is_empty() => end,
            RunEnd::Failed(error) => RunEnd::Failed(format!("{error}\n{stderr}")),
            _ => RunEnd::Failed(stderr),
        };
        self.end_turn(end, out);
    }

    fn end_turn(&mut self, end: RunEnd, out: &mut Out) {
        if let Some(turn) = self.turn.take() {
            out.emit(Event::RunEnded(turn.id, end));
        }
    }

    fn report_usage(&self, result: &Value, out: &mut Out) {
        // Gemini CLI names the model that its "auto" came to.
        let used = items(&result["_meta"]["quota"]["model_usage"]).last().and_then(|usage| words(&usage["model"]));
        let usage = Usage {
            model: used.map(label).or_else(|| self.agent.model.clone()),
            tokens: result["usage"]["totalTokens"].as_u64().filter(|&tokens| tokens > 0),
            cost: self.cost.0.zip(self.cost.1).and_then(|(before, after)| microdollars(after - before)),
        };
        if usage != Usage::default() {
            out.emit(Event::Usage(usage));
        }
    }

    /// opencode keeps a helper's request for approval to itself, and the helper then waits for ever.
    fn helper_overdue(&self) -> Option<Instant> {
        let turn = self.turn.as_ref().filter(|_| self.agent.is_opencode && !self.warned_of_helper)?;
        turn.calls.iter().find(|call| call.runs_helper()).map(|call| call.since + HELPER_PATIENCE)
    }

    fn warn_of_helper(&mut self, out: &mut Out) {
        if self.helper_overdue().is_some_and(|due| due <= out.now) {
            self.warned_of_helper = true;
            let warning = "A helper has been at work for a while. opencode does not pass on a helper's requests for \
                           approval, so if this one needs one, it waits until you stop the turn.";
            out.emit(Event::Warning(warning.into()));
        }
    }
}

/// Agents run a prompt that starts with `/`, `$` or `!` as a command, and skip more than white space to find one.
fn disarm(text: String) -> String {
    let start = text.trim_start_matches(|c: char| !c.is_alphanumeric() && !c.is_ascii_graphic());
    if start.starts_with(['/', '$', '!']) { format!("Message: {text}") } else { text }
}
