//! What only one person reads.

use super::rules::schedule_reply;
use super::{Home, ScheduleReply, Wording, line};
use crate::conversation::notice::{Advice, CommandArgument, Feature, Hint};
use crate::conversation::{ThreadId, ThreadOverview, Time};
use crate::slack::render::Piece;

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
        match private {
            PrivateNotice::ChooseThread { threads, now } => {
                self.threads("You have several threads running. Stop which?", threads, *now)
            }
            PrivateNotice::Home(home) => self.home(home),
            PrivateNotice::Schedule(reply) => line(schedule_reply(*reply)),
            PrivateNotice::Hint(hint) => line(self.hint(hint)),
            PrivateNotice::Advice(thread, advice) => self.advice(thread, advice),
            PrivateNotice::StopNotSaved { agent_title } => {
                let agent = self.inline(agent_title.as_deref().unwrap_or("the agent"));
                line(format!("Couldn't stop {agent}. Try again."))
            }
            PrivateNotice::AnswerNotSaved => line("Couldn't save your answer, so nothing has happened. Try again."),
            PrivateNotice::AccessUnknown => {
                line("Couldn't check your access with Slack, so nothing has happened. Try again.")
            }
            PrivateNotice::Stopping { threads: 1 } => line("Stopping your thread."),
            PrivateNotice::Stopping { threads } => line(format!("Stopping {threads} threads.")),
            PrivateNotice::StoppingChosen(thread) => {
                line(format!("Stopping {}.", self.link(thread, thread.root, "that thread")))
            }
            PrivateNotice::NothingRunsHere => line("You have nothing running here."),
            PrivateNotice::StopUsage { command } => {
                let name = self.inline(command);
                line(format!(
                    "`{name}` stops your running thread here, `{name} all` all of them, and `{name} &lt;link&gt;` the thread at that link."
                ))
            }
        }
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
            Hint::Usage(argument) => format!("Write it as {}.", self.code(command_usage(argument))),
            Hint::Unable(feature) => missing_feature(feature).into(),
            Hint::Repos { unlisted, current, choices } => {
                let unlisted =
                    unlisted.as_ref().map(|name| format!("{} is not listed here, so nothing ran. ", self.code(name)));
                let current = current.as_ref().map(|address| format!("This thread works on {}. ", self.code(address)));
                let lead = String::from_iter(unlisted.into_iter().chain(current));
                format!("{lead}The repositories of this channel are {}.", self.listed(choices))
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

/// How the command that takes this argument is written.
fn command_usage(argument: &CommandArgument) -> &'static str {
    match argument {
        CommandArgument::QueueText => "!queue <text>",
        CommandArgument::GetPath => "!get <path>",
        CommandArgument::ModelName => "!model <name>",
        CommandArgument::PlanTask => "!plan <task>",
        CommandArgument::SkillName => "!skill <name> <text>",
        CommandArgument::AllowScope => "!allow turn",
        CommandArgument::RepoName => "!repo <name>, !repo <name>@<branch> or !repo <name>#<number>",
        CommandArgument::PullRequest => "!pr, or !pr unwatch",
    }
}

/// The reply to a command that needs a feature which the thread lacks.
fn missing_feature(feature: &Feature) -> &'static str {
    match feature {
        Feature::Goals => "This thread's agent does not support goals.",
        Feature::Screen => "This thread's agent does not run in a terminal, so it has no screen.",
        Feature::Models => "This thread's agent can't be told which model to use.",
        Feature::Effort => "This thread's agent can't be told how hard to think.",
        Feature::Skills => "This thread's agent can't list or run skills from here.",
        Feature::Compact => "This thread's agent can't be told to compact its session.",
        Feature::Plans => "This thread's agent can't be kept from writing while it plans, so nothing ran.",
        Feature::Steps => "This thread's agent does not report its steps.",
        Feature::Repos => "This channel lists no repositories to choose from.",
        Feature::PullRequests => "No forge is set up for that repository, so I can't open or read its pull requests.",
    }
}
