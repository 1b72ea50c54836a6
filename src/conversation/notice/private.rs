//! What only one person is told. None of it is stored.

use super::Feature;
use crate::conversation::agent::AskOption;
use crate::conversation::schedule::when::ScheduleError;
use crate::conversation::{PostId, SessionId, Ts};

/// What only one person is told, in reply to something that they did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    NotAllowed,
    NotAnApprover,
    NothingToStop,
    AlreadyStopped,
    CardClosed,
    OfferGone,
    UnknownCommand(String),
    /// The command needs this argument, and had none that will do.
    Usage(CommandArgument),
    /// The thread's agent lacks this feature.
    Unable(Feature),
    /// The command must wait until nothing runs.
    Busy,
    NothingToRetry,
    /// The agent has not worked in the session yet.
    NoSession,
    /// `!allow` came when no turn ran, or was written before this one began.
    NoTurnToAllow,
    /// The command would let the agent write, and its plan has not been allowed.
    Planning,
    /// A command ran, and the words or files beside it were of no use to it.
    RestNotPassedOn,
    NoScreen,
    /// The agent in use, and those to choose from.
    Agents {
        current: String,
        choices: Vec<String>,
    },
    /// The thread's repository and those to choose from, after a name that is not among them or after none.
    Repos {
        unlisted: Option<String>,
        current: Option<String>,
        choices: Vec<String>,
    },
    HandoverUnderWay,
    NotFollowing,
    NoSchedule(ScheduleError),
    /// People have made as many schedules as they may, which is this many.
    TooManySchedules(usize),
    /// This many one-offs wait in the thread already.
    TooManyOneOffs(usize),
    /// The request is saved, and runs after the restart.
    Draining,
}

/// An argument that a command can't do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandArgument {
    QueueText,
    GetPath,
    ModelName,
    PlanTask,
    SkillName,
    AllowScope,
    RepoName,
    PullRequest,
}

/// What one person is told in private about a thread, apart from the reply to an envelope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Their words do not answer the card in this post, which they may answer here.
    AnswerCard {
        post: PostId,
        /// A plan has none.
        summary: Option<String>,
        options: Vec<AskOption>,
        /// Their message, if it was taken as a request.
        request: Option<Ts>,
    },
    /// Their words wait behind a card that only someone else may answer.
    AwaitsApprover,
    /// Their message begins with this command of the agent's, and went to it as text.
    SlashCommand {
        name: String,
        instead: Option<Feature>,
    },
    Handoff(Handoff),
    /// The thread has gone on since they asked for `!handoff`.
    HandoffOvertaken,
}

/// What it takes to go on with a session at a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handoff {
    /// The thread's own branch, if it has a clone.
    pub branch: Option<String>,
    pub session: SessionId,
    /// What to type on the bot's machine. Unless `resumes`, it only opens a shell in the working folder.
    pub command: String,
    pub resumes: bool,
}
