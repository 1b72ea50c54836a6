//! Tells a run's last message from the passages that come before it.

use crate::conversation::agent::{Passage, RunEnd};

/// The size at which a message is passed on. Whatever follows starts a new one.
const MAX_BYTES: usize = 4 << 20;

/// Something that the main agent did, as far as it decides what becomes of its text.
#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    /// A block of text. Blocks with the same `message_id` are one text.
    Wrote { message_id: Option<String>, text: String },
    /// The model meant its newest text as the answer.
    Finished,
    /// The output limit cut the newest text off, so the next text continues it.
    HitOutputLimit,
    /// The agent works on, as by calling a tool.
    WentOn,
    /// The model was told to go on after it had stopped, as by a hook.
    SentBack,
}

/// The main agent's newest text, which is held until it is known whether it is the run's last message.
#[derive(Default)]
pub struct AnswerDraft {
    text: String,
    message_id: Option<String>,
    state: DraftState,
}

/// What is known of the end of the held text.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum DraftState {
    /// More may be added to it.
    #[default]
    Open,
    Finished,
    /// The output limit cut it off, so the next text continues it.
    CutOff,
}

impl AnswerDraft {
    /// The run's answer, if the run ended now.
    pub fn text(&self) -> Option<&str> {
        if self.text.trim().is_empty() { None } else { Some(&self.text) }
    }

    /// Takes in an activity. Returns the text that this activity shows not to be the last message.
    pub fn follow(&mut self, activity: Activity) -> Option<Passage> {
        match activity {
            Activity::Wrote { message_id, text } => return self.write(message_id, &text),
            Activity::WentOn => return self.take(),
            Activity::SentBack if self.state == DraftState::CutOff => {}
            Activity::SentBack => return self.take_as_finished(),
            Activity::Finished => self.state = DraftState::Finished,
            Activity::HitOutputLimit => self.state = DraftState::CutOff,
        }
        None
    }

    /// Gives up the text because something other than the agent's own work came after it, such as a prompt.
    pub fn take_as_finished(&mut self) -> Option<Passage> {
        self.state = DraftState::Finished;
        self.take()
    }

    /// Closes the run. An answer gets back a beginning that the output limit cut off, and any other text is a passage.
    pub fn end(&mut self, end: RunEnd) -> (Option<Passage>, RunEnd) {
        match (self.take_as_finished(), end) {
            (Some(held), RunEnd::Answered(last)) if last.contains(held.text.trim()) => (None, RunEnd::Answered(last)),
            (Some(held), RunEnd::Answered(last)) if held.text.trim_end().ends_with(last.trim()) => {
                (None, RunEnd::Answered(held.text))
            }
            (held, end) => (held, end),
        }
    }

    fn write(&mut self, message_id: Option<String>, text: &str) -> Option<Passage> {
        let is_same_message = message_id.is_some() && message_id == self.message_id;
        let continues = is_same_message || self.state == DraftState::CutOff;
        let earlier = if continues && self.text.len() < MAX_BYTES { None } else { self.take() };
        self.text.push_str(text);
        self.message_id = message_id;
        self.state = DraftState::Open;
        earlier
    }

    fn take(&mut self) -> Option<Passage> {
        let Self { text, state, .. } = std::mem::take(self);
        if text.trim().is_empty() { None } else { Some(Passage { text, finished: state != DraftState::Open }) }
    }
}
