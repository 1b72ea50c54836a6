//! Our end of the protocol: prompts and their lifecycles in, runs out.

mod asks;
mod run;
mod stop;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokio::time::Instant;

use self::asks::OpenAsk;
use self::run::Run;
use self::stop::Stopping;
use super::work::Work;
use super::{TITLE, report};
use crate::config::Permissions;
use crate::conversation::agent::{AgentExit, Event, PromptFate, Task};
use crate::conversation::{PromptId, SessionId};
use crate::harness::machine::{Effect, Input, Machine, Message, Out, Ticket, items, label, no_goals, words};

/// Why we sent a control request.
#[derive(Debug, PartialEq)]
enum Purpose {
    Initialize,
    Interrupt,
    Withdraw,
    StopTask(String),
}

pub struct Session {
    id: Option<SessionId>,
    /// Until the agent is ready.
    fates: Option<Vec<(PromptId, PromptFate)>>,
    permissions: Permissions,
    model: Option<String>,
    /// The thread has been told that the model does not exist, which each turn finds anew.
    model_declined: bool,
    requests_so_far: u64,
    unanswered: BTreeMap<String, Purpose>,
    /// Sent, and so far neither taken up nor withdrawn.
    unreceived: Vec<PromptId>,
    run: Option<Run>,
    /// When the newest run began.
    run_began: Option<Instant>,
    /// The agent's own word for whether anything is under way or about to be.
    busy: bool,
    /// After a resume it reports the tasks that died with its last process, in a turn that has nothing to say.
    mourning: bool,
    work: Work,
    /// The tasks that the thread was last told of.
    listed: Vec<Task>,
    asks: Vec<OpenAsk>,
    stops: Vec<Stopping>,
    /// Since a Stop, nothing has been asked of the agent. A turn that it starts now is ended unseen.
    hushed: bool,
    /// Such a turn is under way.
    unseen_turn: bool,
}

impl Machine for Session {
    fn handle(&mut self, input: Input, out: &mut Out) {
        match input {
            Input::Start => {
                let stage = if self.id.is_some() { "resuming the session" } else { "waiting for Claude Code to start" };
                out.emit(Event::Stage(stage.into()));
                self.control(json!({"subtype": "initialize"}), Purpose::Initialize, out);
            }
            Input::Frame(frame) => self.receive(&frame, out),
            Input::Prompt(message) => self.prompt(message, out),
            Input::Goal(_) => out.emit(no_goals(super::TITLE)),
            Input::Reply(id, reply) => self.reply(&id, &reply, out),
            Input::FileRead(id, content) => self.file_read(&id, content, out),
            Input::Stop(order) => self.stop(order, out),
            Input::StraysEnded(id, strays) => self.strays_ended(id, strays, out),
            Input::Checked(Ticket::Stop(id), gone) => self.commands_checked(id, gone, out),
            Input::Tick | Input::Checked(Ticket::Ask(_), _) | Input::Stderr(_) => {}
        }
        if !self.work.background().eq(&self.listed) {
            self.listed = self.work.background().cloned().collect();
            out.emit(Event::Tasks(self.listed.clone()));
        }
        self.advance_stops(out);
    }

    fn deadline(&self) -> Option<Instant> {
        self.stops.iter().filter_map(Stopping::deadline).min()
    }
}

impl Session {
    pub fn new(id: Option<SessionId>, fates: Vec<(PromptId, PromptFate)>, permissions: Permissions) -> Self {
        Self {
            id,
            fates: Some(fates),
            permissions,
            model: None,
            model_declined: false,
            requests_so_far: 0,
            unanswered: BTreeMap::new(),
            unreceived: Vec::new(),
            run: None,
            run_began: None,
            busy: false,
            mourning: false,
            work: Work::default(),
            listed: Vec::new(),
            asks: Vec::new(),
            stops: Vec::new(),
            hushed: false,
            unseen_turn: false,
        }
    }

    fn control(&mut self, request: Value, purpose: Purpose, out: &mut Out) {
        self.requests_so_far += 1;
        let id = format!("req-{}", self.requests_so_far);
        out.send(json!({"type": "control_request", "request_id": id, "request": request}));
        // Only the newest of its kind matters, so an agent that answers none cannot make them pile up.
        self.unanswered.retain(|_, earlier| *earlier != purpose);
        self.unanswered.insert(id, purpose);
    }

    fn prompt(&mut self, message: Message, out: &mut Out) {
        let images = message.pictures.into_iter().map(|picture| {
            json!({"type": "image", "source": {"type": "base64", "media_type": picture.media_type, "data": picture.base64}})
        });
        let text = (!message.text.trim().is_empty()).then(|| json!({"type": "text", "text": message.text}));
        // Without `client_composed`, `/clear` would run, and `@/path` would read a file with nobody asked.
        let mut frame =
            json!({"type": "user", "uuid": message.id, "parent_tool_use_id": null, "client_composed": true});
        frame["message"] = json!({"role": "user"});
        frame["message"]["content"] = images.chain(text).collect();
        out.send(frame);
        self.unreceived.push(message.id);
        self.hushed = false;
    }

    fn receive(&mut self, frame: &Value, out: &mut Out) {
        match frame["type"].as_str().unwrap_or_default() {
            "control_response" => self.answered(&frame["response"], out),
            "control_request" => self.asked(frame, out),
            "control_cancel_request" => self.withdrawn(&frame["request_id"], out),
            "command_lifecycle" => self.lifecycle(frame, out),
            "system" => self.system(frame, out),
            "stream_event" | "assistant" | "user" => self.content(frame, out),
            "result" if self.fates.is_some() && frame["is_error"] == true && frame["origin"].is_null() => {
                let lost = frame["startup_failure_reason"] == "resume_target_not_found";
                let failed = || AgentExit::Failed(format!("{TITLE} could not start: {}", report::failure(frame)));
                out.push(Effect::Exit(if lost { AgentExit::SessionLost } else { failed() }));
            }
            "result" => self.result(frame, out),
            // Among these is `tool_progress`, which is only a heartbeat.
            _ => {}
        }
    }

    fn answered(&mut self, response: &Value, out: &mut Out) {
        let purpose = words(&response["request_id"]).and_then(|id| self.unanswered.remove(id));
        match purpose {
            Some(Purpose::Initialize) if response["subtype"] == "error" => {
                let cause = words(&response["error"]).unwrap_or("it gave no reason");
                out.push(Effect::Exit(AgentExit::Failed(format!("{TITLE} refused to start: {cause}"))));
            }
            Some(Purpose::Initialize) => out.emit(Event::Ready { fates: self.fates.take().unwrap_or_default() }),
            Some(Purpose::Interrupt) => self.interrupted(&response["response"], out),
            Some(Purpose::Withdraw | Purpose::StopTask(_)) | None => {}
        }
    }

    /// Messages and results are not one to one, and the echo of a message is late, so this is what tracks each.
    fn lifecycle(&mut self, frame: &Value, out: &mut Out) {
        let id = &frame["command_uuid"];
        match frame["state"].as_str().unwrap_or_default() {
            "started" => self.taken_up(id, out),
            "cancelled" => self.dropped(id, out),
            state @ ("completed" | "discarded" | "refused") => {
                if let Some(prompt) = self.settle(id) {
                    out.emit(Event::Refused(prompt, format!("{TITLE} marked the message {state} without running it.")));
                }
            }
            _ => {}
        }
    }

    fn dropped(&mut self, id: &Value, out: &mut Out) {
        if let Some(prompt) = self.settle(id) {
            out.emit(Event::Dropped(prompt));
        }
    }

    /// Takes a prompt off the list of those that are not accounted for.
    fn settle(&mut self, id: &Value) -> Option<PromptId> {
        self.unreceived.extract_if(.., |prompt| *id == prompt.as_str()).next()
    }

    /// An overloaded model is tried again in the next turn, so only the answer's footer tells of that.
    fn fell_back(&mut self, frame: &Value, out: &mut Out) {
        if frame["trigger"] == "model_not_found"
            && let Some(cause) = words(&frame["content"])
            && !std::mem::replace(&mut self.model_declined, true)
        {
            out.emit(Event::ModelDeclined(format!("{TITLE}: {}", label(cause))));
        }
    }

    fn system(&mut self, frame: &Value, out: &mut Out) {
        match frame["subtype"].as_str().unwrap_or_default() {
            "init" => {
                // Not at the launch: a session is saved with its first message, and cannot be resumed before.
                if let Some(id) = words(&frame["session_id"]).map(SessionId::from)
                    && self.id.as_ref() != Some(&id)
                {
                    out.emit(Event::Session(self.id.insert(id).clone()));
                }
                self.model = words(&frame["model"]).map(label);
                // A version without lifecycles starts a turn for each message, in order.
                if !items(&frame["capabilities"]).iter().any(|has| has == "msg_lifecycle_v1")
                    && let Some(oldest) = self.unreceived.first().filter(|_| self.run.is_none())
                {
                    self.taken_up(&json!(oldest), out);
                }
                self.turn_began(frame, out);
            }
            "model_fallback" => self.fell_back(frame, out),
            "session_state_changed" => self.state_changed(frame["state"] != "idle", out),
            "api_retry" if self.is_visible(frame, out) => out.emit(Event::Retrying(report::retry(frame))),
            "status" if frame["status"] == "compacting" && self.is_visible(frame, out) => {
                out.emit(Event::Step("Compacting the conversation".into()));
            }
            _ => {
                self.mourning |= frame["reason"] == "unfinished_at_resume";
                self.work.observe(frame);
            }
        }
    }
}
