//! The `!` commands.

use super::Transition;
use super::intake::entry_for;
use crate::conversation::agent::{GoalCommand, Instruction};
use crate::conversation::intent::unstyled;
use crate::conversation::notice::{
    CommandArgument, Feature, Hint, Notice, Omission, RunningTurnStatus, SettingChange, ThreadStatus,
};
use crate::conversation::state::host::SavedInstruction;
use crate::conversation::state::request::Request;
use crate::conversation::state::turn::Turn;
use crate::conversation::{Actor, Body, CommandName, FetchRequest, Message, MessageState, UserId};

/// The longest name of a model, in bytes.
const MAX_MODEL_NAME: usize = 200;

impl Transition<'_> {
    /// Runs a command, given the `rest` of its message, and says where the message then stands.
    pub(super) fn run_command(
        &mut self,
        name: CommandName,
        rest: String,
        user: &UserId,
        message: Message,
    ) -> MessageState {
        let body = Body { text: rest.clone(), ..message.body.clone() };
        let has_unused_words = !name.takes_text() && rest.contains(char::is_alphanumeric);
        let has_unused_material = !name.carries_words() && body.has_sender_material();
        if has_unused_words || has_unused_material {
            self.hint(Hint::RestNotPassedOn);
        }
        match name {
            CommandName::Aside => return self.keep_as_context(Message { body, ..message }),
            CommandName::Queue if body.is_empty() => self.hint(Hint::Usage(CommandArgument::QueueText)),
            CommandName::Queue => {
                self.remember_material(&message, false);
                let request = Request::prompt(Actor::Person(user.clone()), body);
                return self.enqueue(entry_for(&message, user, request).in_own_turn());
            }
            CommandName::Retry => match self.saved.last_request.clone() {
                Some(request) => return self.retry(entry_for(&message, user, request), user),
                None => self.hint(Hint::NothingToRetry),
            },
            CommandName::Goal => {
                if let Some(command) = self.goal_command(&rest) {
                    return self.enqueue_goal_command(command, user, &message);
                }
            }
            CommandName::Help => self.post(Notice::Help),
            CommandName::Status => self.post(Notice::Status(self.status())),
            CommandName::Tasks => self.list_tasks(),
            CommandName::Screen => self.ask_for_screen(),
            CommandName::Diff => self.fetch(FetchRequest::Diff),
            CommandName::Get if rest.is_empty() => self.hint(Hint::Usage(CommandArgument::GetPath)),
            CommandName::Get => self.fetch(FetchRequest::File(unstyled(&rest).to_owned())),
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
            CommandName::Model => self.choose_model(unstyled(&rest)),
        }
        MessageState::Handled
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

    fn status(&self) -> ThreadStatus {
        let of_turn =
            |turn: &Turn| RunningTurnStatus { age: self.now.since(turn.began), activity: self.activity(turn) };
        ThreadStatus {
            turn: self.saved.turn.as_ref().map(of_turn),
            waiting: self.saved.queue.iter().filter(|entry| entry.is_unsent() && !self.starts_turn(entry)).count(),
            draining: self.policy.gate.awaits_restart(),
            tasks: self.live.tasks.len(),
            goal: self.goal_to_show(),
            agent: self.agent_name().to_owned(),
            agent_running: self.live.process.is_ready(),
            model: self.model_in_use().map(str::to_owned),
            muted: self.saved.muted,
        }
    }

    fn ask_for_screen(&mut self) {
        if !self.abilities().screen {
            self.hint(Hint::Unable(Feature::Screen));
        } else if self.live.process.is_ready() && self.saved.stops.is_empty() {
            self.instruct(SavedInstruction::ShowScreen, Instruction::ShowScreen);
        } else {
            self.hint(Hint::NoScreen);
        }
    }

    fn choose_agent(&mut self, name: &str) {
        let choices = &self.policy.channel.agents;
        match choices.iter().find(|choice| choice.eq_ignore_ascii_case(name)) {
            Some(choice) if choice != self.agent_name() => {
                if self.try_end_session() {
                    self.post(Notice::Setting(SettingChange::Agent(choice.clone())));
                    self.saved.agent = Some(choice.clone());
                    self.saved.model = None;
                }
            }
            _ => self.hint(Hint::Agents { current: self.agent_name().to_owned(), choices: choices.clone() }),
        }
    }

    fn choose_model(&mut self, name: &str) {
        if !self.abilities().choose_model {
            return self.hint(Hint::Unable(Feature::Models));
        }
        if !is_model_name(name) {
            return self.hint(Hint::Usage(CommandArgument::ModelName));
        }
        if self.wanted_model() != Some(name) {
            self.live.model_declined = false;
        }
        self.saved.model = if name == "default" { None } else { Some(name.to_owned()) };
        self.post(Notice::Setting(SettingChange::Model(self.wanted_model().map(str::to_owned))));
    }
}

/// Whether the text will do as a model's name. It goes on the agent's command line, so it must not read as an option.
fn is_model_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:/@[]".contains(c);
    name.starts_with(char::is_alphanumeric) && name.len() <= MAX_MODEL_NAME && name.chars().all(is_plain)
}
