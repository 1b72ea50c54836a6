//! The agent's own controls: its model, effort, skills and compaction, and the way back to its terminal.

use super::commands::feature_of;
use super::intake::entry_for;
use crate::conversation::agent::{Catalog, Instruction};
use crate::conversation::intent::{is_skill_name, slash_command, unstyled};
use crate::conversation::notice::{Advice, CommandArgument, Feature, Hint, ListedSetting, Notice, SettingChange};
use crate::conversation::prompt::Framing;
use crate::conversation::state::host::SavedInstruction;
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::request::{CatalogLookup, Request};
use crate::conversation::state::turn::TurnPhase;
use crate::conversation::transition::Transition;
use crate::conversation::{Actor, Body, CommandName, Message, MessageState, RuntimeCommand, UserId};

/// The longest name of a model, in bytes.
const MAX_MODEL_NAME: usize = 200;
/// How many of the agent's skills or models one post lists.
const MAX_LISTED: usize = 100;

impl Transition<'_> {
    pub(super) fn choose_model(&mut self, message: &Message, user: &UserId, name: &str) -> MessageState {
        let needs_no_check = name == "default" || self.policy.channel.model.as_deref() == Some(name);
        let lists_models = self.settings().abilities().lists_models;
        if name.is_empty() && lists_models {
            return self.look_up(message, user, CatalogLookup::Models);
        } else if !is_model_name(name) {
            self.hint(Hint::Usage(CommandArgument::ModelName));
        } else if lists_models && !needs_no_check {
            return self.look_up(message, user, CatalogLookup::Model(name.to_owned()));
        } else {
            self.set_model(name);
        }
        MessageState::Handled
    }

    pub(super) fn choose_effort(&mut self, message: &Message, user: &UserId, level: &str) -> MessageState {
        let level = level.trim_end_matches('.').to_lowercase();
        if level != "default" {
            return self.look_up(message, user, CatalogLookup::Effort(Some(level).filter(|level| !level.is_empty())));
        }
        self.saved.effort = None;
        self.post(Notice::Setting(SettingChange::Effort(None)));
        MessageState::Handled
    }

    fn set_model(&mut self, name: &str) {
        if self.settings().wanted_model() != Some(name) {
            self.live.model_declined = false;
        }
        self.saved.model = if name == "default" { None } else { Some(name.to_owned()) };
        self.post(Notice::Setting(SettingChange::Model(self.settings().wanted_model().map(str::to_owned))));
    }

    /// Queues a command that needs the agent's catalog, for which the agent is started if need be.
    pub(super) fn look_up(&mut self, message: &Message, user: &UserId, lookup: CatalogLookup) -> MessageState {
        self.enqueue(entry_for(message, user, Request::Lookup(lookup)))
    }

    pub fn on_catalog(&mut self, catalog: &Catalog) {
        self.advise_on_slash_commands(catalog);
        let awaits_it = |entry: &QueueEntry| entry.request.is_lookup() && entry.is_in_transit();
        for entry in self.take_and_close(awaits_it, MessageState::Handled) {
            match entry.request {
                Request::Lookup(CatalogLookup::Skills) => {
                    let skills = Vec::from_iter(catalog.skills.iter().take(MAX_LISTED).cloned());
                    self.post(Notice::Skills { more: catalog.skills.len() - skills.len(), skills });
                }
                Request::Lookup(CatalogLookup::Models) => {
                    self.post_choices(ListedSetting::Model, None, &catalog.models)
                }
                Request::Lookup(CatalogLookup::Model(name)) => match find(&catalog.models, &name) {
                    Some(listed) => self.set_model(listed),
                    None if catalog.models.is_empty() => self.set_model(&name),
                    None => self.post_choices(ListedSetting::Model, Some(name), &catalog.models),
                },
                Request::Lookup(CatalogLookup::Effort(level)) => {
                    match level.as_ref().and_then(|level| find(&catalog.efforts, level)) {
                        Some(listed) => {
                            self.saved.effort = Some(listed.to_owned());
                            self.post(Notice::Setting(SettingChange::Effort(self.saved.effort.clone())));
                        }
                        None => self.post_choices(ListedSetting::Effort, level, &catalog.efforts),
                    }
                }
                Request::Prompt { .. } | Request::Goal(_) => {}
            }
            if self.saved.turn_phase() == Some(&TurnPhase::Starting) && !self.saved.queue.any(QueueEntry::is_in_transit)
            {
                self.live.watch.reset(self.now);
            }
        }
    }

    fn post_choices(&mut self, setting: ListedSetting, refused: Option<String>, choices: &[String]) {
        self.post(Notice::Choices { setting, refused, choices: choices.iter().take(MAX_LISTED).cloned().collect() });
    }

    pub(super) fn compact(&mut self, message: &Message, user: &UserId, focus: String) -> MessageState {
        if !self.saved.session.used && self.saved.queue.is_empty() {
            self.hint(Hint::NoSession);
            return MessageState::Handled;
        }
        let body = Body { text: focus, ..Body::default() };
        let request = Request::framed(Actor::Person(user.clone()), body, Framing::Compact);
        self.enqueue(entry_for(message, user, request).in_own_turn())
    }

    /// Queues `!skill`, whose first word is the name, with or without the sign that the agent's terminal puts before it.
    pub(super) fn run_skill(&mut self, message: &Message, user: &UserId, mut body: Body) -> MessageState {
        let (name, arguments) = body.text.split_once(char::is_whitespace).unwrap_or((&body.text, ""));
        let name = unstyled(name).trim_start_matches(['/', '$']).trim_end_matches([':', ',', '.']);
        if !is_skill_name(name) {
            self.hint(Hint::Usage(CommandArgument::SkillName));
            return MessageState::Handled;
        }
        body.text = format!("{name} {}", arguments.trim());
        self.enqueue_framed(message, user, body, Framing::Skill)
    }

    /// Finds out whether a message that has gone to the agent as text begins with one of its slash commands.
    pub fn check_for_slash_command(&mut self, entry: &QueueEntry) {
        if let Request::Prompt { author: Actor::Person(user), body, framing: Framing::Plain } = &entry.request
            && entry.message().is_some()
            && let Some(word) = slash_command(&body.text)
        {
            self.live.slash_words.push((user.clone(), word.to_owned()));
            self.instruct(SavedInstruction::ListCatalog, Instruction::ListCatalog);
        }
    }

    fn advise_on_slash_commands(&mut self, catalog: &Catalog) {
        for (user, name) in std::mem::take(&mut self.live.slash_words) {
            let instead = if catalog.skills.iter().any(|skill| skill.name == name) {
                Some(Feature::Skills)
            } else if catalog.commands.contains(&name) {
                CommandName::parse(&name).and_then(feature_of).filter(|feature| self.settings().has(*feature))
            } else {
                continue;
            };
            self.command(RuntimeCommand::Advise(user, Advice::SlashCommand { name, instead }));
        }
    }

    /// Ends the bot's process, since two of them must not write to one session.
    pub(super) fn ask_for_handoff(&mut self, user: &UserId) {
        if self.saved.session.id.is_none() && !self.saved.is_working() {
            self.hint(Hint::NoSession);
        } else if self.try_end_process() && !self.live.handoffs.contains(user) {
            self.live.handoffs.push(user.clone());
        }
    }

    /// Hands the session over once the process is gone, unless new work has come meanwhile.
    pub fn hand_off(&mut self) {
        if self.live.process.exists() {
            return;
        }
        for user in std::mem::take(&mut self.live.handoffs) {
            match self.saved.session.id.clone() {
                Some(session) if self.saved.turn.is_none() => self.command(RuntimeCommand::HandOff(user, session)),
                _ => self.command(RuntimeCommand::Advise(user, Advice::HandoffOvertaken)),
            }
        }
    }
}

/// The agent's own spelling of a name, if it lists the name.
fn find<'a>(listed: &'a [String], name: &str) -> Option<&'a str> {
    listed.iter().map(String::as_str).find(|candidate| candidate.eq_ignore_ascii_case(name))
}

/// Whether the text will do as a model's name. It goes on the agent's command line, so it must not read as an option.
fn is_model_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:/@[]()".contains(c);
    name.starts_with(char::is_alphanumeric) && name.len() <= MAX_MODEL_NAME && name.chars().all(is_plain)
}
