//! The one vocabulary between the core and every harness.
//!
//! A *run* is one stretch of the main agent's work. Runs never overlap. A run can hold several prompts, or none, as
//! when a goal goes on or a background task wakes the agent. A *task* is a helper (sub-agent) or a command.
//!
//! Instructions and events cross the link to a host, which may be of an earlier version. So their names in JSON stay
//! as `fixtures/link` has recorded them.

mod controls;
mod usage;
mod work;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::controls::*;
pub use self::usage::*;
pub use self::work::*;
use super::{AskId, PromptId, RunId, SessionId, StopId, TaskId, ToolCallId};

/// What a harness can do. The core never asks which harness it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities {
    /// The agent takes a prompt while a run is open. Without this it gets one prompt at a time.
    pub steer: bool,
    /// The harness can tell from the agent's history what became of a prompt: see [`Event::Ready`].
    pub history: bool,
    /// The agent can pursue a [`Goal`].
    pub goals: bool,
    /// The harness shows the agent images as images. Without this the prompt only names their paths.
    pub images: bool,
    /// The agent runs in a terminal, whose screen can be shown.
    pub screen: bool,
    /// The agent can be told which model to use.
    pub choose_model: bool,
    /// The agent's [`Catalog`] can have models, against which a name is then checked.
    pub lists_models: bool,
    /// The agent can be told how hard to think.
    pub effort: bool,
    /// The agent can run [`AgentCommand::Skill`].
    pub skills: bool,
    /// The agent can run [`AgentCommand::Compact`].
    pub compact: bool,
    /// The agent can be kept from writing until its plan is allowed: see [`PromptMode::is_planning`].
    pub plans: bool,
    /// The harness reports each [`FinishedStep`].
    pub steps: bool,
    /// The harness puts the briefing in the system prompt. Without this it opens the session's first prompt.
    pub system_prompt: bool,
    /// The program reads natural language, so a prompt may carry names, context and instructions. A REPL does not.
    pub prose: bool,
    pub metering: Metering,
    /// How long [`Event::Idle`] must hold before the run counts as over.
    pub settle: Duration,
}

/// What the core tells a harness, after [`Event::Ready`] and in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instruction {
    /// Give the agent a prompt. This leads to one of [`Event::Received`], [`Event::Dropped`] and [`Event::Refused`].
    Prompt(Prompt),
    /// Read or change the goal. This leads to one [`Event::GoalAnswer`].
    Goal(GoalCommand),
    /// Answer an ask. This does nothing if the ask has closed meanwhile.
    Reply(AskId, Reply),
    /// Carry out a Stop. This leads to one [`Event::StopDone`]. Until then, no work follows a Stop that ends the run.
    Stop(StopOrder),
    /// Read the terminal's screen. This leads to one [`Event::Screen`].
    ShowScreen,
    /// List what there is to choose from. This leads to an [`Event::Catalog`], which may answer several of these.
    ListCatalog,
    /// Give the model the text or the error that its call has come to.
    ToolResult(ToolCallId, Result<String, String>),
}

/// One attempt to give a request to the agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct Prompt {
    pub id: PromptId,
    pub text: String,
    pub images: Vec<Image>,
    pub mode: PromptMode,
}

/// An image file, by its absolute path where the agent runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct Image {
    pub path: PathBuf,
    pub media_type: String,
}

/// What the agent is told to do about its goal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GoalCommand {
    #[serde(rename = "set")]
    Set {
        #[serde(rename = "objective")]
        objective: String,
        #[serde(rename = "token_budget")]
        token_budget: Option<u64>,
    },
    #[serde(rename = "read")]
    Read,
    #[serde(rename = "pause")]
    Pause,
    #[serde(rename = "resume")]
    Resume,
    #[serde(rename = "clear")]
    Clear,
}

/// A Stop, as the harness is told to carry it out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopOrder {
    #[serde(rename = "id")]
    pub id: StopId,
    #[serde(rename = "scope")]
    pub scope: StopScope,
}

/// What a harness has to end for a Stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopScope {
    /// In this order: pause the goal, end the run, drop every prompt that is not yet received, close open asks,
    /// and end every task but those in `spare` and their descendants. Nothing may start a new run afterwards.
    #[serde(rename = "run")]
    Run {
        #[serde(rename = "spare")]
        spare: Vec<TaskId>,
    },
    /// End these tasks, their descendants and their commands, each by its id. The run and the goal go on.
    #[serde(rename = "tasks")]
    Tasks(Vec<TaskId>),
}

/// What a harness tells the core.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// What the start is waiting for, such as "resuming the session". If the start hangs, the thread reads these words
    /// after "while".
    Stage(String),
    /// The session to resume next time. It may come at any time, and again if it changes.
    Session(SessionId),
    /// The harness takes instructions from here on.
    Ready {
        /// What became of the prompts that the launch asked about. A prompt that history cannot settle is left out.
        fates: Vec<(PromptId, PromptFate)>,
    },
    /// The agent has begun a run, with or without a prompt.
    RunStarted(RunId),
    /// The prompt is now part of the open run, whose end is its outcome. [`Event::RunStarted`] comes first.
    Received(PromptId),
    /// The agent never got the prompt and never will, so it is safe to send again.
    Dropped(PromptId),
    /// The prompt cannot be delivered. The cause is in the harness's words.
    Refused(PromptId, String),
    /// The run got somewhere: a token, a tool's output. Redraws and heartbeats are not progress.
    Progress,
    /// Progress with a name: the command or tool under way.
    Step(String),
    /// The main agent's whole checklist, whenever it has changed.
    Checklist(Vec<ChecklistItem>),
    /// A step of the main agent or of a helper has ended. That may be after its run.
    StepFinished(FinishedStep),
    /// The run's work is this plan, in Markdown. The agent does not wait: a person's word comes as a new prompt.
    PlanProposed(String),
    /// The model waits for an [`Instruction::ToolResult`].
    ToolCalled(ToolCallId, SlackToolCall),
    Catalog(Catalog),
    /// Why the agent is trying its model again. The next progress ends the retry.
    Retrying(String),
    /// A message that the agent sent to people on purpose while it goes on working, to post now.
    InterimMessage(String),
    /// Text that turned out not to be the run's last message. It is sent as soon as that is known, and only once:
    /// neither a later passage nor [`RunEnd::Answered`] repeats it.
    Passage(Passage),
    /// The passages that the agent's history has for the runs in question, oldest first, just before [`Event::Ready`].
    /// An earlier process may have reported the first of them.
    PassagesFromHistory(Vec<Passage>),
    /// An image file that the agent produced for people to see, by its absolute path where the agent runs.
    Picture(PathBuf),
    /// Questions that do not block the run. A person's choice comes back as a new prompt.
    AskedWithoutBlocking(Vec<Question>),
    /// The agent or a helper waits for an [`Instruction::Reply`].
    Asked(Ask),
    /// The ask went away without a reply.
    AskClosed(AskId),
    /// It comes as soon as the agent tells, and before the end of the run that it is about if that can be.
    Usage(UsageReport),
    /// The agent looks idle but has not said that the run is over. If that holds for [`Abilities::settle`] with no
    /// progress, this is the run's end. A repeat replaces the verdict and does not restart the wait.
    Idle(RunEnd),
    /// The agent no longer looks idle.
    Busy,
    /// The agent said outright that the run is over.
    RunEnded(RunId, RunEnd),
    /// The goal after a [`GoalCommand`], or why the command failed.
    GoalAnswer(Result<Option<Goal>, String>),
    /// The goal changed by itself. It is also sent whenever a session is resumed, since the last change may never have
    /// been saved. An active goal has been paused by then, so that resuming does not restart it.
    GoalChanged(Option<Goal>),
    /// How a Stop's pause of the goal went. It comes before [`Event::StopDone`], and only from a harness with goals.
    GoalPause(PauseOutcome),
    /// Every live task that could outlive a run. It is sent on each change, and no later than just after a run's end.
    Tasks(Vec<Task>),
    /// A Stop has been carried out. After [`StopScope::Run`], the run has ended and every prompt is accounted for; if
    /// the agent never confirms that, this never comes, and the core ends the process.
    StopDone(StopId, StopReport),
    /// The text on the terminal's screen.
    Screen(String),
    /// The agent does not use the model that it was started with. This is why, as a sentence for the thread.
    ModelDeclined(String),
    /// Something that the thread should know, and that does not end the run.
    Warning(String),
}

/// Text that the agent wrote before a run's last message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct Passage {
    /// The text, as Markdown.
    pub text: String,
    /// Whether the agent meant it as its answer, but a hook, the output limit or a new prompt made the run go on.
    pub finished: bool,
}

/// How a run has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RunEnd {
    /// The run's last message, as Markdown. It is never blank.
    #[serde(rename = "answered")]
    Answered(String),
    /// The run ended as if all were well, with nothing to say.
    #[serde(rename = "silent")]
    Silent,
    /// The run failed, with this error in the harness's own words.
    #[serde(rename = "failed")]
    Failed(String),
    /// The run failed because the session no longer fits the model's context, so trying again would fail too.
    #[serde(rename = "overflowed")]
    Overflowed(String),
    /// The run failed before it did anything, for a cause that has most likely passed.
    #[serde(rename = "failed_to_begin")]
    FailedToBegin(String),
    /// The run was cut off, by a Stop or by anything else.
    #[serde(rename = "interrupted")]
    Interrupted,
}

/// What the agent's history says of a prompt that an earlier process was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptFate {
    NeverReceived,
    /// The prompt was part of this run. A run that was cut off ends in [`RunEnd::Interrupted`].
    Ran(RunId, RunEnd),
}

/// The agent's need for an approval or an answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct Ask {
    pub id: AskId,
    /// The helper that asks, if it is not the main agent.
    pub helper: Option<String>,
    /// The agent's own explanation.
    pub reason: Option<String>,
    pub subject: AskSubject,
    /// The files that the action changes, if that is all that it does.
    pub files: Vec<PathBuf>,
    /// The wider kind of action that this is one of, if that can be stated exactly.
    pub class: Option<AskClass>,
    /// The agent's own choices, if a plain yes or no would leave it open which is meant.
    pub options: Vec<AskOption>,
}

impl Ask {
    /// An ask of the main agent, with nothing more to it.
    pub fn new(id: AskId, subject: AskSubject) -> Self {
        Self { id, helper: None, reason: None, subject, files: Vec::new(), class: None, options: Vec::new() }
    }
}

/// A kind of action that a person can allow as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AskClass {
    /// Any single command that begins with these words, and has nothing in it that a shell would act on.
    #[serde(rename = "command_prefix")]
    CommandPrefix(String),
    /// This MCP tool, with any input.
    #[serde(rename = "tool")]
    Tool(String),
}

/// One of the choices that an agent offers for its ask.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AskOption {
    #[serde(rename = "label")]
    pub label: String,
    /// Whether the action then goes ahead.
    #[serde(rename = "allows")]
    pub allows: bool,
}

/// What is asked for, exactly and whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AskSubject {
    #[serde(rename = "command")]
    Command(String),
    #[serde(rename = "diff")]
    Diff(String),
    #[serde(rename = "tool")]
    Tool {
        #[serde(rename = "name")]
        name: String,
        #[serde(rename = "input")]
        input: String,
    },
    /// A terminal program's own prompt, as it stands on the screen.
    #[serde(rename = "screen")]
    Screen(String),
    /// At least one question.
    #[serde(rename = "questions")]
    Questions(Vec<Question>),
    /// A plan in Markdown, which the agent wants to carry out.
    #[serde(rename = "plan")]
    Plan(String),
    /// What an MCP server wants a person to confirm, in its own words.
    #[serde(rename = "confirmation")]
    Confirmation {
        #[serde(rename = "server")]
        server: String,
        #[serde(rename = "message")]
        message: String,
    },
}

/// One question for a person, who may also type an answer that is none of the options.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    #[serde(rename = "text")]
    pub text: String,
    #[serde(rename = "options")]
    pub options: Vec<String>,
}

/// The answer to an ask.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    #[serde(rename = "allow")]
    Allow,
    /// Allow, and let the agent remember it for this session only. It must never write to a settings file.
    #[serde(rename = "allow_for_thread")]
    AllowForThread,
    #[serde(rename = "deny")]
    Deny,
    /// One answer for each question: an option, or typed text.
    #[serde(rename = "answers")]
    Answers(Vec<String>),
    /// One of the ask's own options, by its index.
    #[serde(rename = "option")]
    Option(usize),
}

/// An objective that the agent works on by itself, run after run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Goal {
    #[serde(rename = "objective")]
    pub objective: String,
    #[serde(rename = "status")]
    pub status: GoalStatus,
    #[serde(rename = "tokens_used")]
    pub tokens_used: u64,
    #[serde(rename = "token_budget")]
    pub token_budget: Option<u64>,
}

/// Where a goal stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GoalStatus {
    #[serde(rename = "active")]
    Active,
    #[serde(rename = "paused")]
    Paused,
    #[serde(rename = "complete")]
    Complete,
    #[serde(rename = "blocked")]
    Blocked,
    #[serde(rename = "budget_limited")]
    BudgetLimited,
    #[serde(rename = "usage_limited")]
    UsageLimited,
}

/// What came of a Stop's attempt to pause the goal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PauseOutcome {
    #[serde(rename = "paused")]
    Paused,
    #[serde(rename = "no_active_goal")]
    NoActiveGoal,
    /// The installed agent has no goals.
    #[serde(rename = "unsupported")]
    Unsupported,
    #[serde(rename = "failed")]
    Failed(String),
    /// Neither the pause nor a read after it was answered.
    #[serde(rename = "unknown")]
    Unknown,
}

/// A helper or a background command that is running.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    #[serde(rename = "id")]
    pub id: TaskId,
    #[serde(rename = "kind")]
    pub kind: TaskKind,
    /// The helper's name, or the command line.
    #[serde(rename = "title")]
    pub title: String,
}

/// Whether a task is a helper (a sub-agent) or a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskKind {
    #[serde(rename = "helper")]
    Helper,
    #[serde(rename = "command")]
    Command,
}

/// What a Stop ended besides the run. Work that had already ended is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopReport {
    #[serde(rename = "commands")]
    pub commands: u32,
    #[serde(rename = "helpers")]
    pub helpers: u32,
    #[serde(rename = "remains")]
    pub remains: RemainingTasks,
    /// Whether the installed agent cannot list its commands, so they were found among its processes instead.
    #[serde(rename = "unlisted")]
    pub unlisted: bool,
}

/// What a second look found of the tasks that a Stop was aimed at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RemainingTasks {
    #[default]
    #[serde(rename = "nothing")]
    Nothing,
    #[serde(rename = "still_running")]
    StillRunning,
    /// The agent did not answer, or contact was lost.
    #[serde(rename = "unknown")]
    Unknown,
}

/// Why an agent's process is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentExit {
    /// The process was told to end.
    Ended,
    /// The process could not start, broke the protocol or exited. The cause has its exit status and the end of its
    /// stderr.
    Failed(String),
    /// The agent no longer has the session that it was to resume. No prompt was sent.
    SessionLost,
    /// Its host is gone or can't be attached to, for this cause. No harness gives this.
    HostLost(String),
}
