//! What people do: write, edit, delete, attach, command, press buttons and stop, in every way that there is.

use std::collections::BTreeMap;

use super::rules::Expectation;
use super::unattended::MONITOR;
use super::world::World;
use crate::conversation::{ChannelId, ThreadId};
use crate::demo::slack::{ChatMessage, MessageDraft, MessageId, Person, Role, SharedFile, ShownButton, StandIn};

pub const ANA: &str = "U0ANA000001";
/// He can lose his access.
pub const BEN: &str = "U0BEN000001";
pub const STRANGER: &str = "U0EVE000001";
pub const CHANNEL: &str = "C0BUILDS001";
const MAX_THREADS: usize = 3;

const GOAL_COMMANDS: [&str; 6] =
    ["!goal tidy up", "!goal tidy up", "!goal resume", "!goal pause", "!goal clear", "!goal"];
const OTHER_COMMANDS: [&str; 8] =
    ["!status", "!tasks", "!new", "!retry", "!aside hm", "!screen", "!screen", "!model odd"];
const CONTROLS: [&str; 8] =
    ["!log", "!allow turn", "!plan tidy up", "!plan off", "!compact", "!effort high", "!skills", "!handoff"];
const SCHEDULING: [&str; 3] = ["!schedule in 1 minute look again", "!schedules", "!usage"];

/// The people in the workspace, and the threads that they have started.
pub struct People {
    ana: Person,
    ben: Person,
    stranger: Person,
    pub monitor: Person,
    threads: BTreeMap<ThreadId, KnownThread>,
}

/// What people remember of a thread.
#[derive(Clone)]
struct KnownThread {
    starter: Person,
    requests: Vec<PostedRequest>,
    /// The buttons that have been on a screen, the latest last. A screen can be out of date.
    buttons: Vec<(ShownButton, ChatMessage)>,
}

/// A message with which someone has asked for work.
#[derive(Clone)]
struct PostedRequest {
    id: MessageId,
    author: Person,
    text: String,
}

impl People {
    pub fn new(slack: &StandIn) -> Self {
        Self {
            ana: slack.add_person(ANA, "Ana", Role::Member),
            ben: slack.add_person(BEN, "Ben", Role::Member),
            stranger: slack.add_person(STRANGER, "Eve", Role::Member),
            monitor: slack.add_person(MONITOR, "Monitor", Role::Bot),
            threads: BTreeMap::new(),
        }
    }

    /// People see a thread that none of them has started, and may join it.
    pub fn notice(&mut self, thread: &ThreadId) {
        let known = KnownThread { starter: self.monitor.clone(), requests: Vec::new(), buttons: Vec::new() };
        self.threads.entry(thread.clone()).or_insert(known);
    }
}

impl World {
    pub fn person_acts(&mut self) {
        let person = if self.random.one_in(4) { self.people.ben.clone() } else { self.people.ana.clone() };
        // A scheduled run with nothing to say takes its first message back, and nobody can then open its thread.
        let is_there = |thread: &ThreadId| self.slack.read(|slack| slack.thread(thread).any(|it| !it.deleted));
        let threads = Vec::from_iter(self.people.threads.keys().filter(|thread| is_there(thread)).cloned());
        if threads.is_empty() || (threads.len() < MAX_THREADS && self.random.one_in(8)) {
            return self.start_thread(person);
        }
        let thread = self.random.pick(&threads);
        if thread.channel.is_direct() {
            self.act_in(&thread, &self.people.threads[&thread].starter.clone());
        } else if self.random.one_in(20) {
            self.stranger_acts(&thread);
        } else {
            self.act_in(&thread, &person);
        }
    }

    fn start_thread(&mut self, starter: Person) {
        let channel: ChannelId = if self.random.one_in(4) { starter.direct_channel() } else { CHANNEL.into() };
        let mention = if channel.is_direct() { "" } else { "@turnwatch " };
        let root = if !channel.is_direct() && self.random.one_in(6) {
            // The bot is called into a thread that has begun without it.
            Some(self.people.stranger.post(&channel, "The build is red.").thread())
        } else {
            None
        };
        let (thread, request) = self.post_request(&channel, root.as_ref(), &starter, mention);
        self.people.threads.insert(thread, KnownThread { starter, requests: vec![request], buttons: Vec::new() });
    }

    fn act_in(&mut self, thread: &ThreadId, person: &Person) {
        match self.random.below(32) {
            0..=8 => self.ask(thread, person, ""),
            9 => self.ask(thread, person, "!queue "),
            10 => {
                let command = self.random.pick(&GOAL_COMMANDS);
                self.command(thread, person, command);
            }
            11 | 12 => {
                let command = self.random.pick(&OTHER_COMMANDS);
                self.command(thread, person, command);
            }
            13 => self.ask_for_file(thread, person),
            14..=17 => self.stop(thread, person),
            18 => self.edit(thread),
            19 => self.delete(thread),
            20 if !thread.channel.is_direct() => _ = self.say(thread, person, "@Eve have a look at this"),
            21 | 22 => {
                let command = self.random.pick(&CONTROLS);
                self.command(thread, person, command);
            }
            23 if self.setup.unattended.has_schedule => {
                let command = self.random.pick(&SCHEDULING);
                self.command(thread, person, command);
            }
            _ => self.press(thread, person),
        }
    }

    fn say(&mut self, thread: &ThreadId, person: &Person, text: &str) -> MessageId {
        let id = person.reply(thread, text).id.clone();
        self.trace(format_args!("{} says {text:?} in {thread} at {}", person.id, id.ts));
        id
    }

    fn command(&mut self, thread: &ThreadId, person: &Person, command: &str) -> MessageId {
        self.say(thread, person, &format!("@turnwatch {command}"))
    }

    fn ask(&mut self, thread: &ThreadId, person: &Person, command: &str) {
        let known = &self.people.threads[thread];
        let started_it = known.starter.id == person.id && self.checker.is_accepted(known.requests[0].id.ts);
        let needs_mention = !(thread.channel.is_direct() || started_it);
        let mention = if needs_mention || self.random.one_in(3) { "@turnwatch " } else { "" };
        let (_, request) = self.post_request(&thread.channel, Some(thread), person, &format!("{mention}{command}"));
        self.people.threads.get_mut(thread).unwrap().requests.push(request);
    }

    fn post_request(
        &mut self,
        channel: &ChannelId,
        thread: Option<&ThreadId>,
        author: &Person,
        prefix: &str,
    ) -> (ThreadId, PostedRequest) {
        let words = format!("fix {}", self.random.name());
        let file = if self.random.one_in(8) { Some(format!("{}.png", self.random.name())) } else { None };
        let files = file.iter().map(|name| SharedFile::new(name, "image/png", "pixels")).collect();
        let text = format!("{prefix}{words}");
        let root = thread.map(|thread| thread.root);
        let message = author.send(channel, MessageDraft { text: text.clone(), root, files, ..MessageDraft::default() });
        let (thread, id) = (message.thread(), message.id.clone());
        self.trace(format_args!("{} asks {text:?} in {thread} at {}, with {file:?}", author.id, id.ts));
        self.checker.saw_request(&thread, id.ts, &author.id, Expectation::Work { words, file });
        (thread, PostedRequest { id, author: author.clone(), text })
    }

    fn ask_for_file(&mut self, thread: &ThreadId, person: &Person) {
        let (command, expectation) = if self.random.one_in(2) {
            ("!diff".to_owned(), Expectation::Diff)
        } else {
            let name = format!("{}.txt", self.random.name());
            (format!("!get {name}"), Expectation::File(name))
        };
        let id = self.command(thread, person, &command);
        self.checker.saw_request(thread, id.ts, &person.id, expectation);
    }

    fn stop(&mut self, thread: &ThreadId, person: &Person) {
        let own_posts = self.slack.read(|workspace| {
            let posts = workspace.thread(thread).filter(|it| it.is_from_bot() && !it.deleted && it.only_for.is_none());
            Vec::from_iter(posts.map(|message| message.id.clone()))
        });
        let request = self.standing_request(thread).map(|request| request.id);
        let way = self.random.below(8);
        self.trace(format_args!("{} stops {thread} in way {way}", person.id));
        match (way, request, self.random.recent(&own_posts)) {
            (0, Some(request), _) => _ = person.react(&request, "octagonal_sign"),
            (1, _, Some(post)) => _ = person.react(&post, self.random.pick(&["octagonal_sign", "x"])),
            (2, Some(request), _) => _ = person.use_stop_shortcut(&request),
            (3, ..) => _ = person.press_slacks_stop(thread),
            // It has no timestamp, so the rules learn how far it reaches when it is saved.
            (4, ..) => {
                person.command(&thread.channel, self.random.pick(&["/stop", "/stop all"]));
                return;
            }
            (5, ..) if thread.channel.is_direct() => {
                let ts = person.post(&thread.channel, "stop").id.ts;
                for other in self.people.threads.keys().filter(|other| other.channel == thread.channel) {
                    self.checker.saw_stop(other, ts);
                }
                return;
            }
            _ => _ = person.reply(thread, "stop"),
        }
        self.checker.saw_stop(thread, self.slack.latest_ts());
    }

    /// One of the thread's latest requests that has not been deleted.
    fn standing_request(&mut self, thread: &ThreadId) -> Option<PostedRequest> {
        let request = self.random.recent(&self.people.threads[thread].requests)?;
        if self.checker.is_deleted(request.id.ts) { None } else { Some(request) }
    }

    fn edit(&mut self, thread: &ThreadId) {
        if let Some(PostedRequest { id, author, text }) = self.standing_request(thread) {
            self.trace(format_args!("{} is edited", id.ts));
            author.edit(&id, &format!("{text} properly"));
        }
    }

    fn delete(&mut self, thread: &ThreadId) {
        let Some(opening) = self.people.threads[thread].requests.first().map(|it| it.id.clone()) else { return };
        if let Some(PostedRequest { id, author, .. }) = self.standing_request(thread).filter(|it| it.id != opening) {
            self.trace(format_args!("{} is deleted", id.ts));
            self.checker.saw_deletion(id.ts);
            author.delete(&id);
        }
    }

    fn press(&mut self, thread: &ThreadId, person: &Person) {
        let on_screen = self.slack.read(|workspace| {
            let with_buttons = workspace.thread(thread).filter(|it| !it.deleted && !it.buttons().is_empty());
            Vec::from_iter(with_buttons.cloned())
        });
        let buttons = &mut self.people.threads.get_mut(thread).unwrap().buttons;
        for message in on_screen {
            buttons.push((self.random.pick(&message.buttons()), message));
        }
        let Some((button, message)) = self.random.recent(buttons) else { return };
        person.click(&button);
        self.trace(format_args!("{} presses {:?} on {}", person.id, button.label, message.id.ts));
        let stops_one_task = message.text().contains("Still running in the background");
        if button.label == "Stop" && !stops_one_task && person.id != self.people.stranger.id {
            self.checker.saw_stop(thread, self.slack.latest_ts());
        }
    }

    /// Someone without access tries to instruct the bot or to stop it.
    fn stranger_acts(&mut self, thread: &ThreadId) {
        let stranger = self.people.stranger.clone();
        match self.random.below(4) {
            0 => _ = self.say(thread, &stranger, "stop"),
            1 => self.press(thread, &stranger),
            _ => {
                let id = self.command(thread, &stranger, "wipe the disk");
                self.checker.saw_request(thread, id.ts, &stranger.id, Expectation::Forbidden);
            }
        }
    }
}
