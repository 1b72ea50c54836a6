//! The `!` commands.

use super::intake::entry_for;
use crate::conversation::agent::{GoalCommand, Instruction};
use crate::conversation::intent::unstyled;
use crate::conversation::notice::{
    CommandArgument, Feature, Hint, Inspection, Notice, Omission, RunningTurnStatus, SettingChange, StepLog,
    ThreadStatus,
};
use crate::conversation::prompt::Framing;
use crate::conversation::state::host::SavedInstruction;
use crate::conversation::state::request::{CatalogLookup, Request};
use crate::conversation::state::turn::Turn;
use crate::conversation::transition::Transition;
use crate::conversation::{Actor, Body, CommandName, FetchRequest, Message, MessageState, UserId};

/// How many characters of the words after `!schedules` count. Each of the list's buttons carries them.
const MAX_FILTER: usize = 64;

impl Transition<'_> {
    /// Runs a command, given the `rest` of its message, and says where the message then stands.
    pub fn run_command(&mut self, name: CommandName, rest: String, user: &UserId, message: Message) -> MessageState {
        let body = Body { text: rest.clone(), ..message.body.clone() };
        let has_unused_words = !name.takes_text() && rest.contains(char::is_alphanumeric);
        let has_unused_material = !name.carries_words() && body.has_sender_material();
        if has_unused_words || has_unused_material {
            self.hint(Hint::RestNotPassedOn);
        }
        if let Some(feature) = feature_of(name).filter(|feature| !self.settings().has(*feature)) {
            self.hint(Hint::Unable(feature));
            return MessageState::Handled;
        }
        match name {
            CommandName::Aside => return self.keep_as_context(Message { body, ..message }),
            CommandName::Queue if body.is_empty() => self.hint(Hint::Usage(CommandArgument::QueueText)),
            CommandName::Queue => return self.enqueue_framed(&message, user, body, Framing::Plain),
            CommandName::Repo => return self.choose_repo(message, user, &rest),
            CommandName::PullRequest => return self.run_pr_command(&message, user, &rest),
            CommandName::Plan => return self.ask_for_plan(&message, user, body),
            CommandName::Skill => return self.run_skill(&message, user, body),
            CommandName::Compact => return self.compact(&message, user, rest),
            CommandName::Skills => return self.look_up(&message, user, CatalogLookup::Skills),
            CommandName::Effort => return self.choose_effort(&message, user, unstyled(&rest)),
            CommandName::Model => return self.choose_model(&message, user, unstyled(&rest)),
            CommandName::Handoff => self.ask_for_handoff(user),
            CommandName::Allow => self.allow_turn(&message, user, unstyled(&rest)),
            CommandName::Retry => match self.saved.last_request.clone() {
                Some(request) => return self.retry(entry_for(&message, user, request), user),
                None => self.hint(Hint::NothingToRetry),
            },
            CommandName::Goal => {
                if let Some(command) = self.goal_command(&rest) {
                    return self.enqueue_goal_command(command, user, &message);
                }
            }
            CommandName::Help => self.post_help(),
            CommandName::Status => self.post_status(),
            CommandName::Tasks => self.list_tasks(),
            CommandName::Usage => self.post_usage(user),
            CommandName::Schedule => self.propose(&rest, &message),
            CommandName::Schedules => {
                let post = self.saved.ids.allocate();
                self.show_schedules(post, &String::from_iter(unstyled(&rest).chars().take(MAX_FILTER)));
            }
            CommandName::Screen => self.ask_for_screen(),
            CommandName::Log => match self.saved.logged_turn {
                Some(turn) => _ = self.fetch(FetchRequest::Log(turn)),
                None => self.post(Notice::Log(StepLog::default())),
            },
            CommandName::Diff => _ = self.fetch(FetchRequest::Diff),
            CommandName::Get if rest.is_empty() => self.hint(Hint::Usage(CommandArgument::GetPath)),
            CommandName::Get => _ = self.fetch(FetchRequest::File(unstyled(&rest).to_owned())),
            CommandName::Mute | CommandName::Unmute => {
                self.saved.muted = name == CommandName::Mute;
                self.post(Notice::Setting(SettingChange::Muted(self.saved.muted)));
            }
            CommandName::New => {
                if self.try_end_session() {
                    self.clear_context(message.ts);
                    self.post(Notice::Setting(SettingChange::NewSession));
                }
            }
            CommandName::Agent => self.choose_agent(unstyled(&rest)),
        }
        MessageState::Handled
    }

    /// Queues a command's words as a prompt, in a turn of its own.
    pub fn enqueue_framed(&mut self, message: &Message, user: &UserId, body: Body, framing: Framing) -> MessageState {
        self.remember_material(message, false);
        let request = Request::framed(Actor::Person(user.clone()), body, framing);
        self.enqueue(entry_for(message, user, request).in_own_turn())
    }

    pub(super) fn post_help(&mut self) {
        use Feature::{Compact, Effort, Goals, Models, Plans, PullRequests, Repos, Screen, Skills, Steps};
        let features = [Goals, Screen, Models, Effort, Skills, Compact, Plans, Steps, Repos, PullRequests];
        self.post(Notice::Commands(features.into_iter().filter(|feature| self.settings().has(*feature)).collect()));
    }

    /// Queues a goal command. A goal is words alone, so its context, files and quotes wait for the next prompt.
    fn enqueue_goal_command(&mut self, command: GoalCommand, user: &UserId, message: &Message) -> MessageState {
        let sets_goal = matches!(command, GoalCommand::Set { .. });
        let state = self.enqueue(entry_for(message, user, Request::Goal(command)));
        if state != MessageState::Queued || !sets_goal {
            return state;
        }
        if message.body.has_material() {
            self.keep_supplement(message.ts, message.author.clone(), message.body.material());
        }
        if self.has_context() {
            self.post(Notice::Omitted(vec![Omission::BesideGoal]));
        }
        state
    }

    /// What `!status` shows. `work` is what a look at the clone has found.
    pub fn status(&self, work: Option<Inspection>) -> ThreadStatus {
        let of_turn =
            |turn: &Turn| RunningTurnStatus { age: self.now.since(turn.began), activity: self.activity(turn) };
        ThreadStatus {
            turn: self.saved.turn.as_ref().map(of_turn),
            waiting: self
                .saved
                .queue
                .iter()
                .filter(|entry| entry.is_unsent() && !self.saved.starts_turn(entry))
                .count(),
            draining: self.policy.gate.awaits_restart(),
            tasks: self.live.tasks.len(),
            goal: self.goal_to_show(),
            agent: self.settings().agent_name().to_owned(),
            agent_running: self.live.process.is_ready(),
            model: self.model_in_use().map(str::to_owned),
            effort: self.saved.effort.clone(),
            planning: self.saved.session.is_planning,
            muted: self.saved.muted,
            repo: self.repo_status(work),
        }
    }

    fn ask_for_screen(&mut self) {
        if self.live.process.is_ready() && self.saved.stops.is_empty() {
            self.instruct(SavedInstruction::ShowScreen, Instruction::ShowScreen);
        } else {
            self.hint(Hint::NoScreen);
        }
    }

    fn choose_agent(&mut self, name: &str) {
        let choices = &self.policy.channel.agents;
        match choices.iter().find(|choice| choice.eq_ignore_ascii_case(name)) {
            Some(choice) if choice != self.settings().agent_name() => {
                if self.try_end_session() {
                    self.post(Notice::Setting(SettingChange::Agent(choice.clone())));
                    self.saved.agent = Some(choice.clone());
                    self.saved.model = None;
                    self.saved.effort = None;
                }
            }
            _ => self.hint(Hint::Agents { current: self.settings().agent_name().to_owned(), choices: choices.clone() }),
        }
    }
}

/// What the thread's agent must be able to do for a command, if anything.
pub(super) fn feature_of(name: CommandName) -> Option<Feature> {
    Some(match name {
        CommandName::Compact => Feature::Compact,
        CommandName::Effort => Feature::Effort,
        CommandName::Goal => Feature::Goals,
        CommandName::Log => Feature::Steps,
        CommandName::Model => Feature::Models,
        CommandName::Plan => Feature::Plans,
        CommandName::Repo => Feature::Repos,
        CommandName::Screen => Feature::Screen,
        CommandName::Skill | CommandName::Skills => Feature::Skills,
        _ => return None,
    })
}
