//! Where Claude Code's turns begin and end.

use serde_json::Value;

use super::Session;
use crate::conversation::RunId;
use crate::conversation::agent::{Event, RunEnd};
use crate::harness::claude::activity::{MADE_UP, activities};
use crate::harness::claude::report;
use crate::harness::draft::Draft;
use crate::harness::machine::{Out, items, label, words};

pub struct Run {
    id: RunId,
    /// It holds a prompt, so the agent did not start it by itself, or not only.
    prompted: bool,
    /// The verdict if no result should come.
    so_far: RunEnd,
    /// The agent went idle with no result, so the thread may have taken the run for over.
    idle: bool,
    draft: Draft,
}

impl Session {
    /// The agent has begun on a message: in a new turn, or in the running one when a tool returned.
    pub(super) fn taken_up(&mut self, id: &Value, out: &mut Out) {
        let Some(prompt) = self.settle(id) else { return };
        self.end_idle_run(out);
        self.unseen_turn = false;
        let run = self.open(prompt.as_str().into(), out);
        run.prompted = true;
        out.passage(run.draft.take_as_finished());
        out.emit(Event::Received(prompt));
    }

    /// Every turn has an `init`, also one that the end of a background task starts.
    pub(super) fn turn_began(&mut self, init: &Value, out: &mut Out) {
        self.end_idle_run(out);
        if self.hushed {
            self.unseen_turn = self.run.is_none();
            self.interrupt(out);
        } else if !std::mem::take(&mut self.mourning) {
            self.is_visible(init, out);
        }
    }

    /// Whether a frame of the main agent belongs to a run that the thread sees. It opens the run if need be.
    pub(super) fn is_visible(&mut self, frame: &Value, out: &mut Out) -> bool {
        let unwelcome = self.unseen_turn || self.hushed || self.fates.is_some();
        if (self.run.is_none() && unwelcome) || helper_of(frame).is_some() {
            return false;
        }
        let id = || words(&frame["uuid"]).map_or_else(|| uuid::Uuid::new_v4().to_string(), label).into();
        let id = self.run.as_ref().map_or_else(id, |run| run.id.clone());
        if std::mem::take(&mut self.open(id, out).idle) {
            out.emit(Event::Busy);
        }
        true
    }

    /// Model output and tool results, of the main agent or a helper.
    pub(super) fn content(&mut self, frame: &Value, out: &mut Out) {
        self.take_up_named(frame, out);
        let helper = helper_of(frame);
        let shown = match helper {
            Some(helper) => self.run.is_some() && self.work.holds_up_run(helper),
            // Notes in the user's voice also come between turns.
            None if frame["type"] == "user" => self.run.is_some(),
            None => self.is_visible(frame, out),
        };
        let mut step = None;
        for block in items(&frame["message"]["content"]) {
            if block["type"] == "tool_use" {
                self.work.call_began(block, helper);
                step = Some(report::step(block));
            } else if block["type"] == "tool_result" {
                self.work.call_ended(&block["tool_use_id"]);
            }
        }
        if let Some(run) = &mut self.run
            && helper.is_none()
        {
            activities(frame).into_iter().for_each(|activity| out.passage(run.draft.follow(activity)));
        }
        if let Some(run) = self.run.as_mut().filter(|_| frame["type"] == "assistant" && helper.is_none()) {
            // After a fallback, this is not the model that the turn began with.
            if let Some(model) = words(&frame["message"]["model"]).filter(|&model| model != MADE_UP) {
                self.model = Some(label(model));
            }
            run.so_far = match report::text_of(&frame["message"]).filter(|_| step.is_none()) {
                _ if frame["aborted"] == true => RunEnd::Interrupted,
                Some(text) if frame["is_api_error_message"] == true => RunEnd::Failed(text.to_owned()),
                Some(text) => RunEnd::Answered(run.draft.text().unwrap_or(text).to_owned()),
                None => RunEnd::Silent,
            };
        }
        match step {
            Some(step) if shown => out.emit(Event::Step(step)),
            None if shown => out.progress(),
            _ => {}
        }
    }

    pub(super) fn result(&mut self, result: &Value, out: &mut Out) {
        self.take_up_named(result, out);
        self.mourning = false;
        let end = report::verdict(result);
        // A turn of the agent's own with nothing to say is no news, and no answer to a prompt that came meanwhile.
        let own = result["origin"]["kind"] == "task-notification" && items(&result["user_message_uuids"]).is_empty();
        let no_news = matches!(end, RunEnd::Silent | RunEnd::Interrupted)
            && self.run.as_ref().is_none_or(|run| run.prompted && own && end == RunEnd::Silent);
        if !no_news && self.is_visible(result, out) {
            out.emit(Event::Usage(report::usage(result, self.model.clone())));
            self.end_run(end, out);
        }
        self.unseen_turn = false;
    }

    pub(super) fn state_changed(&mut self, busy: bool, out: &mut Out) {
        self.busy = busy;
        if busy {
            return;
        }
        self.unseen_turn = false;
        match &mut self.run {
            Some(_) if self.hushed => self.end_run(RunEnd::Interrupted, out),
            Some(run) => {
                run.idle = true;
                out.emit(Event::Idle(run.so_far.clone()));
            }
            None => {}
        }
    }

    /// The messages that a frame answers have been received, whether or not their lifecycle said so.
    fn take_up_named(&mut self, frame: &Value, out: &mut Out) {
        items(&frame["user_message_uuids"]).iter().for_each(|id| self.taken_up(id, out));
    }

    fn open(&mut self, id: RunId, out: &mut Out) -> &mut Run {
        self.run.get_or_insert_with(|| {
            self.run_began = Some(out.now);
            out.emit(Event::RunStarted(id.clone()));
            Run { id, prompted: false, so_far: RunEnd::Silent, idle: false, draft: Draft::default() }
        })
    }

    pub(super) fn end_idle_run(&mut self, out: &mut Out) {
        if let Some(run) = self.run.as_ref().filter(|run| run.idle) {
            self.end_run(run.so_far.clone(), out);
        }
    }

    fn end_run(&mut self, end: RunEnd, out: &mut Out) {
        let Some(mut run) = self.run.take() else { return };
        let (passage, end) = run.draft.end(end);
        out.passage(passage);
        self.close_asks(|ask| !ask.is_from_helper(), out);
        self.work.run_ended();
        out.emit(Event::RunEnded(run.id, end));
    }
}

/// The task whose frame this is, unless it is the main agent's.
fn helper_of(frame: &Value) -> Option<&str> {
    words(&frame["agent_id"]).or(words(&frame["parent_tool_use_id"]))
}
