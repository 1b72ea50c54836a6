//! What only one person reads.

use super::rules::schedule_reply;
use super::{Home, ScheduleReply, Wording};
use crate::conversation::notice::{Advice, CommandArgument, Feature, Hint};
use crate::conversation::{ThreadId, ThreadOverview, Time, WorkState};
use crate::slack::render::Piece::{self, Line};

/// Something that the bot tells one person, and nobody else.
#[derive(Clone, Debug)]
pub enum PrivateNotice {
    Hint(Hint),
    Advice(ThreadId, Advice),
    StopNotSaved {
        agent_title: Option<String>,
    },
    AnswerNotSaved,
    /// Slack would not say who the person is.
    AccessUnknown,
    /// A `/stop` is stopping this many threads.
    Stopping {
        threads: usize,
    },
    /// The person has pressed Stop beside this thread, in the list of `/stop`.
    StoppingChosen(ThreadId),
    NothingRunsHere,
    /// How to use the slash command of this name.
    StopUsage {
        command: String,
    },
    /// A `/stop` could mean any of these threads.
    ChooseThread {
        threads: Vec<(ThreadId, ThreadOverview)>,
        now: Time,
    },
    Home(Box<Home>),
    Schedule(ScheduleReply),
}

impl Wording {
    pub fn private(&self, private: &PrivateNotice) -> Vec<Piece> {
        vec![Line(match private {
            PrivateNotice::ChooseThread { threads, now } => {
                return self.threads("You have several threads running. Stop which?", threads, *now);
            }
            PrivateNotice::Home(home) => return self.home(home),
            PrivateNotice::Schedule(reply) => schedule_reply(*reply).into(),
            PrivateNotice::Hint(hint) => self.hint(hint),
            PrivateNotice::Advice(thread, advice) => return self.advice(thread, advice),
            PrivateNotice::StopNotSaved { agent_title } => {
                format!("Couldn't stop {}. Try again.", self.inline(agent_title.as_deref().unwrap_or("the agent")))
            }
            PrivateNotice::AnswerNotSaved => "Couldn't save your answer, so nothing has happened. Try again.".into(),
            PrivateNotice::AccessUnknown => {
                "Couldn't check your access with Slack, so nothing has happened. Try again.".into()
            }
            PrivateNotice::Stopping { threads: 1 } => "Stopping your thread.".into(),
            PrivateNotice::Stopping { threads } => format!("Stopping {threads} threads."),
            PrivateNotice::StoppingChosen(thread) => {
                format!("Stopping {}.", self.link(thread, thread.root, "that thread"))
            }
            PrivateNotice::NothingRunsHere => "You have nothing running here.".into(),
            PrivateNotice::StopUsage { command } => {
                let name = self.inline(command);
                format!(
                    "`{name}` stops your running thread here, `{name} all` all of them, and `{name} &lt;link&gt;` the thread at that link."
                )
            }
        })]
    }

    fn hint(&self, hint: &Hint) -> String {
        match hint {
            Hint::NotAllowed => "You are not allowed to use this bot here. Whoever runs it can give you access.".into(),
            Hint::NotAnApprover => "You are not allowed to answer approvals here. An approver has to.".into(),
            Hint::NothingToStop => "Nothing to stop: that work has already ended.".into(),
            Hint::AlreadyStopped => "That Stop has been taken already.".into(),
            Hint::CardClosed => "This request is already closed: it was answered, or its turn has ended.".into(),
            Hint::OfferGone => {
                "This button has been used already, or has expired. Send the message again if you want it run.".into()
            }
            Hint::UnknownCommand(name) => {
                format!("{} is not a command, so nothing ran. See `!help`.", self.code(&format!("!{name}")))
            }
            Hint::Usage(argument) => {
                let usage = match argument {
                    CommandArgument::QueueText => "!queue <text>",
                    CommandArgument::GetPath => "!get <path>",
                    CommandArgument::ModelName => "!model <name>",
                    CommandArgument::PlanTask => "!plan <task>",
                    CommandArgument::SkillName => "!skill <name> <text>",
                    CommandArgument::AllowScope => "!allow turn",
                    CommandArgument::RepoName => "!repo <name>, !repo <name>@<branch> or !repo <name>#<number>",
                    CommandArgument::PullRequest => "!pr, or !pr unwatch",
                };
                format!("Write it as {}.", self.code(usage))
            }
            Hint::Unable(Feature::Goals) => "This thread's agent does not support goals.".into(),
            Hint::Unable(Feature::Screen) => {
                "This thread's agent does not run in a terminal, so it has no screen.".into()
            }
            Hint::Unable(Feature::Models) => "This thread's agent can't be told which model to use.".into(),
            Hint::Unable(Feature::Effort) => "This thread's agent can't be told how hard to think.".into(),
            Hint::Unable(Feature::Skills) => "This thread's agent can't list or run skills from here.".into(),
            Hint::Unable(Feature::Compact) => "This thread's agent can't be told to compact its session.".into(),
            Hint::Unable(Feature::Plans) => {
                "This thread's agent can't be kept from writing while it plans, so nothing ran.".into()
            }
            Hint::Unable(Feature::Steps) => "This thread's agent does not report its steps.".into(),
            Hint::Unable(Feature::Repos) => "This channel lists no repositories to choose from.".into(),
            Hint::Unable(Feature::PullRequests) => {
                "No forge is set up for that repository, so I can't open or read its pull requests.".into()
            }
            Hint::Repos { unlisted, current, choices } => {
                let unlisted =
                    unlisted.as_ref().map(|name| format!("{} is not listed here, so nothing ran. ", self.code(name)));
                let current = current.as_ref().map(|address| format!("This thread works on {}. ", self.code(address)));
                let (unlisted, current) = (unlisted.unwrap_or_default(), current.unwrap_or_default());
                format!("{unlisted}{current}The repositories of this channel are {}.", self.listed(choices))
            }
            Hint::HandoverUnderWay => "The branch is about to be pushed already.".into(),
            Hint::NotFollowing => "I follow no pull request here.".into(),
            Hint::NoSchedule(error) => format!(
                "Nothing is scheduled. {} The form is `!schedule &lt;when&gt; &lt;what&gt;`, or you can ask the agent in your own words.",
                self.inline(&error.to_string())
            ),
            Hint::TooManySchedules(limit) => {
                format!("Nothing is scheduled, since the limit of {limit} is reached. `!schedules` can delete one.")
            }
            Hint::TooManyOneOffs(limit) => {
                format!("{limit} things are scheduled in this thread already. `!tasks` can cancel one.")
            }
            Hint::NoSession => "The agent has not worked in this session yet.".into(),
            Hint::NoTurnToAllow => "No turn was running when you wrote that, so nothing is allowed.".into(),
            Hint::Planning => "The agent is to write nothing until its plan is allowed. `!plan off` ends that.".into(),
            Hint::Busy => "Work is still running here. Wait for it or `!stop` it, then try again.".into(),
            Hint::RestNotPassedOn => {
                "The agent does not get the words or files beside that command. Send them as a message of their own."
                    .into()
            }
            Hint::NothingToRetry => "There is nothing to retry in this thread.".into(),
            Hint::NoScreen => "There is no screen just now: the agent is starting, stopping or not running.".into(),
            Hint::Agents { current, choices } => {
                let choices: Vec<_> = choices.iter().map(|name| self.code(name)).collect();
                format!(
                    "This thread uses {}. The agents of this channel are {}.",
                    self.code(current),
                    choices.join(", ")
                )
            }
            Hint::Draining => {
                "The bot is about to be deployed. Your message is saved, and runs when it is back.".into()
            }
        }
    }
}

/// Where a thread's work stands. `turnwatch status` prints these words too, and scripts read them there.
pub fn work_state(state: WorkState) -> &'static str {
    match state {
        WorkState::Stopping => "stopping",
        WorkState::WaitingForPerson => "waiting for a person",
        WorkState::WaitingForSlot => "waiting for a free agent",
        WorkState::Starting => "starting",
        WorkState::Working => "working",
        WorkState::Recovering => "recovering",
        WorkState::Waiting => "waiting",
        WorkState::Pushing => "pushing",
        WorkState::Background => "background work",
        WorkState::Scheduled => "scheduled",
    }
}
