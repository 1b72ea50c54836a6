//! The `!` commands.

use super::agent::Instruction;
use super::notice::{Feature, Hint, Notice, Setting, Status};
use super::queue::{Entry, Request, Source};
use super::session::Session;
use super::step::Step;
use super::{Body, Gate, Message, MessageState, UserId, Wanted};

impl Step<'_> {
    pub(super) fn command(&mut self, name: &str, rest: String, user: UserId, message: Message) -> MessageState {
        let entry = |request| Entry::new(message.ts, Source::Message(message.revised), user.clone(), request);
        let body = Body { text: rest.clone(), ..message.body.clone() };
        match name {
            "aside" => return self.set_aside(Message { body, ..message }),
            "queue" if rest.is_empty() && body.files.is_empty() => self.hint(Hint::Usage("!queue <text>")),
            "queue" => return self.enqueue(Entry { own_turn: true, ..entry(Request::prompt(user.clone(), body)) }),
            "retry" => match self.retry(&user) {
                Some(request) => return self.enqueue(Entry { own_turn: true, ..entry(request) }),
                None => self.hint(Hint::NothingToRetry),
            },
            "goal" => {
                if let Some(command) = self.goal_command(&rest) {
                    return self.enqueue(entry(Request::Goal(command)));
                }
            }
            "help" => _ = self.post(Notice::Help),
            "status" => _ = self.post(Notice::Status(self.status())),
            "tasks" => self.list_tasks(),
            "screen" => self.ask_for_screen(),
            "diff" => self.fetch(Wanted::Diff),
            "get" if rest.is_empty() => self.hint(Hint::Usage("!get <path>")),
            "get" => self.fetch(Wanted::File(rest.trim_matches('`').to_owned())),
            "mute" | "unmute" => {
                self.saved.muted = name == "mute";
                self.post(Notice::Setting(Setting::Muted(self.saved.muted)));
            }
            "new" => _ = self.start_afresh(Setting::NewSession),
            "agent" => self.choose_agent(&rest),
            "model" => self.choose_model(rest),
            _ => self.hint(Hint::UnknownCommand(name.to_owned())),
        }
        MessageState::Handled
    }

    fn status(&self) -> Status {
        Status {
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

    /// Says whether it could: work is only ever ended by a Stop, which accounts for it.
    fn start_afresh(&mut self, setting: Setting) -> bool {
        if self.saved.is_working() || self.has_background_work() {
            self.hint(Hint::Busy);
            return false;
        }
        self.end_process();
        self.saved.session = Session::default();
        self.saved.goal = None;
        self.saved.allowed.clear();
        self.post(Notice::Setting(setting));
        true
    }

    fn choose_agent(&mut self, name: &str) {
        let choices = &self.policy.channel.agents;
        match choices.iter().find(|choice| choice.eq_ignore_ascii_case(name)) {
            Some(choice) if choice != self.agent_name() => {
                if self.start_afresh(Setting::Agent(choice.clone())) {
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
            self.post(Notice::Setting(Setting::Model(self.model().map(str::to_owned))));
        }
    }
}
