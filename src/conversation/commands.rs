//! The `!` commands.

use super::agent::{GoalCommand, Instruction};
use super::intent::{CommandName, unstyled};
use super::notice::{Feature, Hint, Notice, Omission, SettingChange, ThreadStatus};
use super::queue::{QueueEntry, Request, RequestSource};
use super::transition::Transition;
use super::{Body, FetchRequest, Gate, Message, MessageState, UserId};

impl Transition<'_> {
    pub(super) fn command(&mut self, name: CommandName, rest: String, user: UserId, message: Message) -> MessageState {
        let entry =
            |request| QueueEntry::new(message.ts, RequestSource::Message(message.revised), user.clone(), request);
        let body = Body { text: rest.clone(), ..message.body.clone() };
        let has_spare_words = !name.takes_text() && rest.contains(char::is_alphanumeric);
        if has_spare_words || (!name.carries_words() && body.brings_something()) {
            self.hint(Hint::RestNotPassedOn);
        }
        match name {
            CommandName::Aside => return self.set_aside(Message { body, ..message }),
            CommandName::Queue if body.is_empty() => self.hint(Hint::Usage("!queue <text>")),
            CommandName::Queue => {
                self.note_material(&message, false);
                return self.enqueue(QueueEntry { own_turn: true, ..entry(Request::prompt(user.clone(), body)) });
            }
            CommandName::Retry => match self.saved.last_request.clone() {
                Some(request) => return self.retry(entry(request)),
                None => self.hint(Hint::NothingToRetry),
            },
            CommandName::Goal => {
                if let Some(command) = self.goal_command(&rest) {
                    return self.enqueue_goal(entry(Request::Goal(command)), &message);
                }
            }
            CommandName::Help => _ = self.post(Notice::Help),
            CommandName::Status => _ = self.post(Notice::Status(self.status())),
            CommandName::Tasks => self.list_tasks(),
            CommandName::Screen => self.ask_for_screen(),
            CommandName::Diff => self.fetch(FetchRequest::Diff),
            CommandName::Get if rest.is_empty() => self.hint(Hint::Usage("!get <path>")),
            CommandName::Get => self.fetch(FetchRequest::File(unstyled(&rest).to_owned())),
            CommandName::Mute | CommandName::Unmute => {
                self.saved.muted = name == CommandName::Mute;
                self.post(Notice::Setting(SettingChange::Muted(self.saved.muted)));
            }
            CommandName::New => {
                if self.start_afresh() {
                    self.forget_context(message.ts);
                    self.post(Notice::Setting(SettingChange::NewSession));
                }
            }
            CommandName::Agent => self.choose_agent(unstyled(&rest)),
            CommandName::Model => self.choose_model(unstyled(&rest).to_owned()),
        }
        MessageState::Handled
    }

    /// A goal is words alone, so its context, files and quotes wait for the next prompt.
    fn enqueue_goal(&mut self, entry: QueueEntry, message: &Message) -> MessageState {
        let sets_goal = matches!(entry.request, Request::Goal(GoalCommand::Set { .. }));
        let state = self.enqueue(entry);
        if state != MessageState::Queued || !sets_goal {
            return state;
        }
        if message.body.has_material() {
            self.set_supplement_aside(message.ts, message.author.clone(), message.body.material_beyond(&[]));
        }
        if self.has_context() {
            self.post(Notice::Omitted(vec![Omission::BesideGoal]));
        }
        state
    }

    fn status(&self) -> ThreadStatus {
        ThreadStatus {
            turn: self.saved.turn.as_ref().map(|turn| (self.now.since(turn.began), self.doing(turn))),
            waiting: self.saved.queue.iter().filter(|entry| entry.is_unsent() && !self.leads(entry)).count(),
            draining: self.policy.gate == Gate::Draining,
            tasks: self.live.tasks.len(),
            goal: self.known_goal(),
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
            self.instruct(Instruction::ShowScreen);
        } else {
            self.hint(Hint::NoScreen);
        }
    }

    /// Ends the session, and says whether it could. Work is only ever ended by a Stop, which accounts for it.
    pub(super) fn start_afresh(&mut self) -> bool {
        if self.saved.is_working() || self.has_background_work() {
            self.hint(Hint::Busy);
            return false;
        }
        self.end_process();
        self.replace_session();
        self.saved.allowed.clear();
        true
    }

    fn choose_agent(&mut self, name: &str) {
        let choices = &self.policy.channel.agents;
        match choices.iter().find(|choice| choice.eq_ignore_ascii_case(name)) {
            Some(choice) if choice != self.agent_name() => {
                if self.start_afresh() {
                    self.post(Notice::Setting(SettingChange::Agent(choice.clone())));
                    self.saved.agent = Some(choice.clone());
                    self.saved.model = None;
                }
            }
            _ => self.hint(Hint::Agents(self.agent_name().to_owned(), choices.clone())),
        }
    }

    fn choose_model(&mut self, name: String) {
        // The name ends up on the agent's command line, where it must not read as an option.
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-:/@[]".contains(c);
        if !self.abilities().choose_model {
            self.hint(Hint::Unable(Feature::Models));
        } else if !name.starts_with(char::is_alphanumeric) || name.len() > 200 || !name.chars().all(plain) {
            self.hint(Hint::Usage("!model <name>"));
        } else {
            self.live.model_declined &= self.model() == Some(&name);
            self.saved.model = (name != "default").then_some(name);
            self.post(Notice::Setting(SettingChange::Model(self.model().map(str::to_owned))));
        }
    }
}
