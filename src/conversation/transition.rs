//! The handling of one input.

use super::agent::{Abilities, Instruction};
use super::notice::{Hint, Notice};
use super::state::{LiveState, SavedState};
use super::{Effects, HistoryRecord, Input, Policy, RuntimeCommand, Serial, Time, Ts, Wake, Write};

/// All that a decision may look at or change. Each neighbouring file adds the decisions of its own subject.
pub(super) struct Transition<'a> {
    pub root: Ts,
    pub saved: &'a mut SavedState,
    pub live: &'a mut LiveState,
    pub policy: &'a Policy<'a>,
    pub now: Time,
    pub out: Effects,
}

impl Transition<'_> {
    pub fn run(mut self, input: Input) -> Effects {
        match input {
            Input::Message(message) => self.hear(message),
            Input::Edited(message) => self.hear_edit(message),
            Input::Copy(message) => self.hear_copy(message),
            Input::Deleted(ts, at) => self.hear_deletion(ts, at),
            Input::Stop(stop) => self.stop(stop),
            Input::Click(click) => self.click(click),
            Input::Agent(generation, report) => self.agent_reported(generation, report),
            Input::Composed(prompt, omissions) => self.send_prompt(prompt, omissions),
            Input::ComposeFailed(id, failure) => self.prompt_failed(&id, failure),
            Input::AccessLost(losses) => losses.into_iter().for_each(|loss| self.stop_for_lost_access(loss)),
            Input::PromptWithheld(id) => self.prompt_withheld(&id),
            Input::Fetched(id, result) => self.fetched(id, result),
            Input::Slot(slot) => self.slot_changed(slot),
            Input::Restored(outage) => self.revive(outage),
            Input::Shutdown => self.shut_down(),
            Input::Tick => {}
        }
        self.advance();
        self.present();
        self.out
    }

    /// Does whatever the state and the time now call for. Stops come first, so that nothing starts behind one.
    fn advance(&mut self) {
        self.expire_cards();
        self.watch_turn();
        self.drive_stops();
        self.offer_late_requests();
        self.settle_unanswerable_doubts();
        self.tend_turn();
        self.follow_renamed_agent();
        self.tend_process();
        self.note_wait_for_slot();
        self.dispatch();
        // What was just sent has started a wait of its own.
        self.watch_turn();
    }

    /// Brings Slack in line with the state.
    fn present(&mut self) {
        self.present_digest();
        self.present_cards();
        self.present_placeholder();
        self.present_tasks();
        self.mark_waiting();
    }

    /// Whether `at` has come. If not, the thread is woken then.
    pub fn due(&mut self, at: Time, why: Wake) -> bool {
        if at > self.now && self.out.wake.is_none_or(|(sooner, _)| at < sooner) {
            self.out.wake = Some((at, why));
        }
        at <= self.now
    }

    pub fn serial(&mut self) -> Serial {
        self.saved.last_serial.0 += 1;
        self.saved.last_serial
    }

    pub fn agent_name(&self) -> &str {
        self.saved.agent(&self.policy.channel.agent, |name| self.policy.abilities.contains_key(name))
    }

    pub fn abilities(&self) -> Abilities {
        self.policy.abilities.get(self.agent_name()).copied().unwrap_or_default()
    }

    pub fn post(&mut self, notice: Notice) -> Serial {
        let post = self.serial();
        self.show(post, notice);
        post
    }

    pub fn show(&mut self, post: Serial, notice: Notice) {
        self.out.writes.push(Write::Show(post, notice));
    }

    pub fn hint(&mut self, hint: Hint) {
        self.out.hint = Some(hint);
    }

    pub fn record(&mut self, record: HistoryRecord) {
        self.out.records.push(record);
    }

    pub fn instruct(&mut self, instruction: Instruction) {
        self.out.commands.push(RuntimeCommand::Instruct(instruction));
    }
}

/// Adds to a list that keeps only its newest `limit` items.
pub(super) fn push_bounded<T>(list: &mut Vec<T>, item: T, limit: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(limit));
}
