//! Keeps the thread and its agent's host in step when the link drops or the bot restarts.

use crate::conversation::agent::Instruction;
use crate::conversation::notice::TurnActivity;
use crate::conversation::state::host::{InstructionInTransit, SavedInstruction};
use crate::conversation::transition::Transition;
use crate::conversation::{
    AgentReport, Generation, HostPlace, InstructionNumber, LinkPosition, PromptId, Reattachment, RuntimeCommand,
};

impl Transition<'_> {
    /// Takes up the saved state of a host that may have outlived the bot, and says whether there is one to attach to.
    pub(super) fn reattach(&mut self) -> bool {
        let Some(place) = self.host_place() else { return false };
        let Some(host) = self.saved.host.take() else { return false };
        *self.live = *host;
        let (Some(generation), Some(link)) = (self.live.process.generation(), &mut self.live.link) else {
            return false;
        };
        link.note_restart(self.now);
        let reattachment = Reattachment { generation, place, applied: link.applied(), lease: link.lease };
        self.command(RuntimeCommand::Reattach(reattachment));
        if self.live.process.is_ending() {
            self.command(RuntimeCommand::End);
        }
        let step = match self.live.placeholder.as_ref().map(|shown| &shown.progress.activity) {
            Some(TurnActivity::Working(step)) => step.clone(),
            _ => None,
        };
        self.live.watch.restore(step, self.now);
        self.live.checklist = self.live.placeholder.as_ref().and_then(|shown| shown.progress.checklist.clone());
        self.saved.queue.cancel_all_composing();
        self.fail_interrupted_reads();
        true
    }

    fn host_place(&self) -> Option<HostPlace> {
        let Some(agent) = self.saved.agent_of_host(self.policy.configured) else {
            return self.saved.host_location().map(HostPlace::Former);
        };
        let folder = self.settings().folder();
        Some(HostPlace::Configured { agent: agent.to_owned(), folder })
    }

    /// Lets go of a host that the next run of the bot will come back to.
    pub(super) fn detach(&mut self) {
        self.note_detached(None);
        self.command(RuntimeCommand::Detach);
    }

    pub(super) fn note_detached(&mut self, failure: Option<String>) {
        if let Some(link) = &mut self.live.link {
            link.note_detached(failure);
        }
    }

    /// Applies a report unless it has been applied before.
    pub fn on_numbered_report(&mut self, generation: Generation, position: LinkPosition, report: AgentReport) {
        let is_current = self.live.process.generation() == Some(generation);
        if is_current && self.live.link.as_mut().is_some_and(|link| link.note_report(position)) {
            self.on_agent_report(generation, report);
        }
    }

    /// Gives again what the host has not received, unless a Stop has come between.
    pub(super) fn on_attached(&mut self, received: InstructionNumber) {
        let Some(link) = &mut self.live.link else { return };
        for missed in link.note_attached(received, self.now) {
            match missed.instruction.clone() {
                SavedInstruction::Request(prompt) => self.take_back(&prompt),
                // An approval must not let a command begin that the Stop is about to end.
                SavedInstruction::Reply { .. } if self.saved.stops.end_run() => {}
                SavedInstruction::Reply { ask, reply } => self.instruct_again(missed, Instruction::Reply(ask, reply)),
                SavedInstruction::Stop(order) => self.instruct_again(missed, Instruction::Stop(order)),
                SavedInstruction::ShowScreen => self.instruct_again(missed, Instruction::ShowScreen),
                SavedInstruction::ListCatalog => self.instruct_again(missed, Instruction::ListCatalog),
                SavedInstruction::ToolResult { call, text, is_error } => {
                    let result = if is_error { Err(text) } else { Ok(text) };
                    self.instruct_again(missed, Instruction::ToolResult(call, result));
                }
            }
        }
        self.withdraw_stopped();
    }

    /// Makes a request wait again that never reached the host. A Stop, an edit or a loss of access then applies to it.
    fn take_back(&mut self, prompt: &PromptId) {
        if let Some(id) = self.saved.queue.in_transit(prompt).map(|entry| entry.id()) {
            self.live.unanswered_goal_commands.retain(|unanswered| *unanswered != id);
        }
        self.saved.queue.note_not_received(prompt, &mut self.effects.records);
    }

    fn instruct_again(&mut self, missed: InstructionInTransit, instruction: Instruction) {
        self.command(RuntimeCommand::Instruct(missed.number, instruction));
        if let Some(link) = &mut self.live.link {
            link.keep(missed);
        }
    }

    /// Saves an instruction in the form of `saved`, and gives it to the host now or at the next attach.
    pub fn instruct(&mut self, saved: SavedInstruction, instruction: Instruction) {
        let Some(link) = &mut self.live.link else { return };
        let number = link.number(saved);
        if link.is_attached() {
            self.command(RuntimeCommand::Instruct(number, instruction));
        }
    }
}
