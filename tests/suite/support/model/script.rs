//! The steps of a script, and which reply comes next.

use std::path::PathBuf;

use serde_json::Value;

use super::tools::{self, Call};
use super::{Request, UNSCRIPTED};

/// One thing for the model to do, in the same words for every agent.
#[derive(Clone, Debug)]
pub enum Step {
    /// Ends the run. Later steps are played if the agent asks again, as a goal or a wake-up makes it.
    Answer(String),
    /// Writes this much, and then reaches the output limit. Only the Messages API has it.
    OutputLimit(String),
    /// Streams half of the answer, and the rest once the cue is released.
    AnswerOnRelease(String),
    /// Opens the stream, and holds the next step back until the cue is released.
    Pause,
    /// Says this on the way to the next step, which calls a tool.
    Narrate(String),
    /// Runs a shell command and waits for it. The set-ups allow `sleep` and `echo` without asking.
    Run(String),
    /// Starts a shell command and goes on.
    Background(String),
    /// Runs a shell command that needs approval, unless nothing does.
    RunWithApproval(String),
    /// Creates a file, given by its absolute path, with the agent's editing tool.
    Write(PathBuf, String),
    /// Asks a question with these options. It blocks the run, except with a Codex catalog model.
    Question(String, Vec<String>),
    /// Starts a helper with this prompt, which is another script's cue, and waits for it.
    Helper(String),
    /// Starts a helper and goes on.
    BackgroundHelper(String),
    /// Calls a tool that only some agent has, by its name.
    Tool(String, Value),
    /// Ends the response with no output, however often the agent asks.
    Empty,
    /// Fails with this HTTP status and message, however often the agent asks.
    Fail(u16, String),
    /// Cuts the stream in mid-answer, however often the agent asks.
    Cut,
    /// Cuts the stream once, so that the agent's retry gets the next step.
    CutOnce,
}

impl Step {
    pub fn answer(text: &str) -> Self {
        Self::Answer(text.into())
    }

    pub fn run(command: &str) -> Self {
        Self::Run(command.into())
    }
}

#[derive(Clone, Debug)]
pub(super) enum Output {
    Text(String),
    Call(Call),
    Nothing,
    Failure(u16, String),
    Cut,
}

#[derive(Clone, Debug)]
pub(super) struct Reply {
    pub narration: Option<String>,
    /// The reply stops until the cue is released: after `lead` bytes of a text, or before any other output.
    pub held: bool,
    pub lead: usize,
    pub hits_output_limit: bool,
    pub output: Output,
    /// Where the script stands once this is delivered.
    pub then: Place,
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self {
            narration: None,
            held: false,
            lead: 0,
            hits_output_limit: false,
            output: Output::Text(text.into()),
            then: Place::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    next: usize,
    /// How many calls the step before `next` has made so far.
    calls: usize,
}

#[derive(Default)]
pub(super) struct Script {
    steps: Vec<Step>,
    pub place: Place,
    pub released: bool,
    pub requests: Vec<Request>,
}

impl Script {
    pub fn new(steps: Vec<Step>) -> Self {
        Self { steps, ..Self::default() }
    }

    pub fn reply_to(&self, request: &Request) -> Reply {
        let Place { next, calls } = self.place;
        let mut reply = Reply { then: self.place, ..Reply::text(UNSCRIPTED) };
        if let Some(call) = self.steps[..next].last().and_then(|step| tools::keep_waiting(step, calls, request)) {
            return Reply { output: Output::Call(call), then: Place { next, calls: calls + 1 }, ..reply };
        }
        for (index, step) in self.steps.iter().enumerate().skip(next) {
            let output = match step {
                Step::Pause => {
                    reply.held = true;
                    continue;
                }
                Step::Narrate(text) => {
                    reply.narration = Some(text.clone());
                    continue;
                }
                Step::Empty => return Reply { output: Output::Nothing, ..reply },
                Step::Cut => return Reply { output: Output::Cut, ..reply },
                Step::Fail(status, text) => return Reply { output: Output::Failure(*status, text.clone()), ..reply },
                Step::CutOnce => Output::Cut,
                Step::Answer(text) => Output::Text(text.clone()),
                Step::OutputLimit(text) => {
                    reply.hits_output_limit = true;
                    Output::Text(text.clone())
                }
                Step::AnswerOnRelease(text) => {
                    (reply.held, reply.lead) = (true, text.floor_char_boundary(text.len() / 2));
                    Output::Text(text.clone())
                }
                _ => match tools::call(step, request) {
                    Some(call) => Output::Call(call),
                    None => Output::Text(format!("This agent offers no tool for {step:?}.")),
                },
            };
            return Reply { output, then: Place { next: index + 1, calls: 1 }, ..reply };
        }
        reply
    }
}
