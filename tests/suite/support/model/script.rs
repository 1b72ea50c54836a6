//! The steps of a script, and which reply comes next.

use std::path::PathBuf;

use serde_json::Value;

use super::tools::{self, ToolCall};
use super::{ModelRequest, UNSCRIPTED};

/// One thing for the model to do, in the same words for every agent.
#[derive(Clone, Debug)]
pub enum ModelStep {
    /// Ends the run. Later steps are played if the agent asks again, as a goal or a wake-up makes it.
    Answer(String),
    /// Writes this much, and then reaches the output limit. Only the Messages API has it.
    OutputLimit(String),
    /// Streams half of the answer, and the rest once the script is released.
    AnswerOnRelease(String),
    /// Opens the stream, and holds the next step back until the script is released.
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
    /// Starts a helper with this prompt, which is another script's word, and waits for it.
    Helper(String),
    /// Starts a helper and goes on.
    BackgroundHelper(String),
    /// Writes a plan to the file that Claude Code has named for it.
    WritePlan(String),
    /// Puts one item on the agent's checklist.
    ToDo(String),
    /// Calls one of the tools that give the agent Slack, under whatever name the agent has given it.
    SlackTool(&'static str, Value),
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

impl ModelStep {
    pub fn answer(text: &str) -> Self {
        Self::Answer(text.into())
    }

    pub fn run(command: &str) -> Self {
        Self::Run(command.into())
    }
}

/// What a reply ends with.
#[derive(Clone, Debug)]
pub(super) enum ModelOutput {
    Text(String),
    Call(ToolCall),
    Nothing,
    Failure(u16, String),
    Cut,
}

/// The reply to one request.
#[derive(Clone, Debug)]
pub(super) struct ModelReply {
    pub narration: Option<String>,
    /// The reply stops until the script is released: after `lead` bytes of a text, or before any other output.
    pub held: bool,
    pub lead: usize,
    pub hits_output_limit: bool,
    pub output: ModelOutput,
    /// Where the script stands once this is delivered.
    pub then: ScriptPosition,
}

impl ModelReply {
    pub fn text(text: &str) -> Self {
        Self {
            narration: None,
            held: false,
            lead: 0,
            hits_output_limit: false,
            output: ModelOutput::Text(text.into()),
            then: ScriptPosition::default(),
        }
    }
}

/// How far a script has been played.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ScriptPosition {
    next: usize,
    /// How many calls the step before `next` has made so far.
    calls: usize,
}

/// A script's steps, how far they have been played, and the requests that played them.
#[derive(Default)]
pub(super) struct ScriptState {
    steps: Vec<ModelStep>,
    pub position: ScriptPosition,
    pub released: bool,
    pub requests: Vec<ModelRequest>,
}

impl ScriptState {
    pub fn new(steps: Vec<ModelStep>) -> Self {
        Self { steps, ..Self::default() }
    }

    pub fn reply_to(&self, request: &ModelRequest) -> ModelReply {
        let ScriptPosition { next, calls } = self.position;
        let mut reply = ModelReply { then: self.position, ..ModelReply::text(UNSCRIPTED) };
        if let Some(call) = self.steps[..next].last().and_then(|step| tools::keep_waiting(step, calls, request)) {
            return ModelReply {
                output: ModelOutput::Call(call),
                then: ScriptPosition { next, calls: calls + 1 },
                ..reply
            };
        }
        for (index, step) in self.steps.iter().enumerate().skip(next) {
            let output = match step {
                ModelStep::Pause => {
                    reply.held = true;
                    continue;
                }
                ModelStep::Narrate(text) => {
                    reply.narration = Some(text.clone());
                    continue;
                }
                ModelStep::Empty => return ModelReply { output: ModelOutput::Nothing, ..reply },
                ModelStep::Cut => return ModelReply { output: ModelOutput::Cut, ..reply },
                ModelStep::Fail(status, text) => {
                    return ModelReply { output: ModelOutput::Failure(*status, text.clone()), ..reply };
                }
                ModelStep::CutOnce => ModelOutput::Cut,
                ModelStep::Answer(text) => ModelOutput::Text(text.clone()),
                ModelStep::OutputLimit(text) => {
                    reply.hits_output_limit = true;
                    ModelOutput::Text(text.clone())
                }
                ModelStep::AnswerOnRelease(text) => {
                    reply.held = true;
                    reply.lead = text.floor_char_boundary(text.len() / 2);
                    ModelOutput::Text(text.clone())
                }
                _ => match tools::call(step, request) {
                    Some(call) => ModelOutput::Call(call),
                    None => ModelOutput::Text(format!("This agent offers no tool for {step:?}.")),
                },
            };
            return ModelReply { output, then: ScriptPosition { next: index + 1, calls: 1 }, ..reply };
        }
        reply
    }
}
