//! The app-server's client as a state machine: frames and instructions go in, frames and events come out.
//!
//! Each part takes in what it hears. Then its `advance` looks at the whole state and does whatever is due, so no
//! part depends on the order in which replies and notifications arrive.

mod asks;
mod goal;
mod history;
mod opening;
mod port;
mod prompts;
mod run;
mod stop;
#[cfg(test)]
mod tests;
mod work;

use std::collections::VecDeque;

use serde_json::Value;
use tokio::time::Instant;

use self::asks::Asks;
use self::goal::Goals;
use self::opening::Opening;
use self::port::{Failure, Outcome, Port, Purpose, parse};
use self::run::Runs;
pub use self::run::SETTLE;
use self::stop::{Parts, Stops};
use self::work::Work;
use super::settings::Settings;
use super::wire::{News, Notification};
use crate::conversation::agent::{Event, GoalCommand};
use crate::conversation::{PromptId, SessionId};
use crate::harness::machine::{Input, Machine, Out};
use crate::harness::rpc::Incoming;

pub struct Client {
    settings: Settings,
    port: Port,
    opening: Opening,
    /// Codex saves a new thread at its first turn or goal. Until then there is nothing to resume.
    session_saved: bool,
    runs: Runs,
    goals: Goals,
    work: Work,
    asks: Asks,
    stops: Stops,
}

impl Machine for Client {
    const OPENS_IMAGES: bool = true;

    fn handle(&mut self, input: Input, out: &mut Out) {
        self.port.now = out.now;
        match input {
            Input::Frame(frame) => self.receive(frame),
            Input::Prompt(message) => {
                self.welcome_work();
                self.runs.send(&mut self.port, &self.settings, message);
            }
            Input::Goal(command) => {
                if matches!(command, GoalCommand::Set { .. } | GoalCommand::Resume) {
                    self.welcome_work();
                }
                self.goals.command(&mut self.port, command);
            }
            Input::Reply(id, reply) => self.asks.reply(&mut self.port, &id, reply),
            Input::Stop(order) => self.stops.order(&mut self.port, &mut self.goals, &self.work, order),
            Input::StraysEnded(stop, count) => self.stops.strays_ended(stop, count),
            Input::Start | Input::Tick | Input::Checked(..) | Input::FileRead(..) | Input::Stderr(_) => {}
        }
        for call in self.port.advance(out.now) {
            self.replied(call.purpose, Err(Failure::Silence));
        }
        let Self { settings, port, opening, runs, goals, work, asks, stops, .. } = self;
        opening.advance(port, settings, goals);
        runs.advance(port, stops.is_ending_the_run());
        work.follow_main(port, runs.live());
        asks.close_ended(port, work);
        work.publish(port);
        stops.advance(&mut Parts { port, runs, goals, work, asks });
        port.flush(out);
    }

    fn deadline(&self) -> Option<Instant> {
        self.port.wake()
    }
}

impl Client {
    pub fn new(settings: Settings, session: Option<SessionId>, inquire: Vec<PromptId>, now: Instant) -> Self {
        let resuming = session.is_some();
        let mut port = Port::new(session, now);
        Self {
            settings,
            opening: Opening::begin(&mut port, resuming, inquire),
            port,
            session_saved: resuming,
            runs: Runs::default(),
            goals: Goals::new(resuming),
            work: Work::default(),
            asks: Asks::default(),
            stops: Stops::new(now),
        }
    }

    fn welcome_work(&mut self) {
        self.stops.stand_down();
        if !std::mem::replace(&mut self.session_saved, true) {
            self.port.emit(Event::Session(self.port.main.clone()));
        }
    }

    fn receive(&mut self, frame: Value) {
        match self.port.rpc.receive(frame) {
            Some(Incoming::Reply(call, result)) => self.replied(call.purpose, result.map_err(Failure::from)),
            Some(Incoming::Request { id, method, params }) => {
                self.asks.open(&mut self.port, &self.work, &self.settings.folder, id, &method, &params);
            }
            Some(Incoming::Notification { method, params }) => {
                if let Some(notification) = Notification::parse(method, params) {
                    self.notified(&notification);
                }
            }
            None => {}
        }
    }

    fn replied(&mut self, purpose: Purpose, outcome: Outcome) {
        let port = &mut self.port;
        match purpose {
            Purpose::Opening(call) => {
                if let Some(model) = self.opening.replied(port, &self.settings, &mut self.goals, call, outcome) {
                    self.runs.model = Some(model);
                }
            }
            Purpose::Prompt(id) => self.runs.acknowledged(port, &id, parse(outcome)),
            Purpose::History(search) => match search.read_page(port, parse(outcome)) {
                Some(findings) if self.opening.is_ready() => self.runs.looked_up(port, findings),
                Some(findings) => self.opening.finish(port, findings),
                None => {}
            },
            Purpose::Goal(call) => self.goals.replied(port, call, outcome),
            Purpose::Describe(thread) => self.work.described(&thread, parse(outcome)),
            Purpose::List(listing) => {
                let stop = listing.stop;
                if let Some(listed) = self.work.read_page(port, listing, parse(outcome)).transpose()
                    && let Some(stop) = stop
                {
                    self.stops.listed(stop, listed);
                }
            }
            Purpose::Stop(stop, call) => self.stops.replied(port, stop, call, outcome),
        }
    }

    fn notified(&mut self, notification: &Notification) {
        let port = &mut self.port;
        self.asks.hear(port, notification);
        self.work.hear(port, notification);
        if notification.thread != port.main {
            return self.runs.hear_helper(port, &notification.news);
        }
        match &notification.news {
            News::GoalUpdated { goal } => self.goals.changed(port, Some(goal.clone())),
            News::GoalCleared {} => self.goals.changed(port, None),
            news => self.runs.hear(port, notification.turn.as_ref(), news),
        }
    }
}

/// The last few things that ended, so that late word of one does not bring it back.
struct Recent<T>(VecDeque<T>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: PartialEq> Recent<T> {
    const LIMIT: usize = 32;

    fn add(&mut self, item: T) {
        self.0.truncate(Self::LIMIT - 1);
        self.0.push_front(item);
    }

    fn remove(&mut self, item: &T) {
        self.0.retain(|other| other != item);
    }

    fn contains(&self, item: &T) -> bool {
        self.0.contains(item)
    }
}
