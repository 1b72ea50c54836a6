//! What a thread knows of the link to its agent's host.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::conversation::agent::{Reply, StopOrder};
use crate::conversation::{
    Actor, AskId, HostRoute, InstructionNumber, LinkPosition, PromptId, ReportNumber, Time, ToolCallId,
};

/// The thread's end of the link to one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostLink {
    /// For whom the host holds its agent slot.
    #[serde(rename = "requester")]
    pub requester: Actor,
    /// How long the host outlives the bot.
    #[serde(rename = "lease")]
    pub lease: Duration,
    /// How the host is reached. The config may lose that before the host ends.
    #[serde(rename = "route")]
    pub route: Option<HostRoute>,
    /// Why the host's end could not be confirmed, once the thread has been told of that.
    #[serde(rename = "unconfirmed_end")]
    pub unconfirmed_end: Option<String>,
    #[serde(rename = "applied")]
    applied: ReportNumber,
    #[serde(rename = "instructed")]
    instructed: InstructionNumber,
    /// The instructions that the host is not known to have, oldest first.
    #[serde(rename = "in_transit")]
    in_transit: Vec<InstructionInTransit>,
    #[serde(skip)]
    contact: Contact,
}

/// An instruction that the host may not have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstructionInTransit {
    #[serde(rename = "number")]
    pub number: InstructionNumber,
    #[serde(rename = "instruction")]
    pub instruction: SavedInstruction,
}

/// As much of an instruction as it takes to give it again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SavedInstruction {
    /// The prompt or the command of a request, which is still in the queue.
    #[serde(rename = "request")]
    Request(PromptId),
    #[serde(rename = "reply")]
    Reply {
        #[serde(rename = "ask")]
        ask: AskId,
        #[serde(rename = "reply")]
        reply: Reply,
    },
    #[serde(rename = "stop")]
    Stop(StopOrder),
    #[serde(rename = "show_screen")]
    ShowScreen,
    #[serde(rename = "list_catalog")]
    ListCatalog,
    #[serde(rename = "tool_result")]
    ToolResult {
        #[serde(rename = "call")]
        call: ToolCallId,
        #[serde(rename = "text")]
        text: String,
        #[serde(rename = "is_error")]
        is_error: bool,
    },
}

/// How this run of the bot stands with the host. None of it is saved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Contact {
    state: ContactState,
    /// When the bot last began to listen to the host.
    since: Time,
    /// Whether an earlier run of the bot has started the host.
    is_inherited: bool,
    /// Why the latest attempt to reach the host has failed.
    failure: Option<String>,
}

/// Whether instructions and reports get through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum ContactState {
    /// This run of the bot has not heard the host yet, and it may be gone.
    #[default]
    Restored,
    Attached,
    Detached,
}

impl HostLink {
    /// The link to a host that is about to start.
    pub fn new(requester: Actor, lease: Duration, route: Option<HostRoute>, now: Time) -> Self {
        Self {
            requester,
            lease,
            route,
            unconfirmed_end: None,
            applied: ReportNumber::default(),
            instructed: InstructionNumber::default(),
            in_transit: Vec::new(),
            contact: Contact { state: ContactState::Attached, since: now, ..Contact::default() },
        }
    }

    /// The link as it is saved.
    pub fn to_save(&self) -> Self {
        Self { contact: Contact::default(), ..self.clone() }
    }

    /// The last report that has been applied.
    pub fn applied(&self) -> ReportNumber {
        self.applied
    }

    pub fn is_attached(&self) -> bool {
        self.contact.state == ContactState::Attached
    }

    /// Whether the host is from before a restart, and has not been heard since.
    pub fn is_unheard_since_restart(&self) -> bool {
        self.contact.state == ContactState::Restored
    }

    /// Whether an earlier run of the bot has started the host, perhaps with another version and another config.
    pub fn is_inherited(&self) -> bool {
        self.contact.is_inherited
    }

    /// When the bot last began to listen to the host. Waits that measure the agent start again from then.
    pub fn listens_since(&self) -> Time {
        self.contact.since
    }

    /// Why the host can't be reached, if an attempt has failed.
    pub fn failure(&self) -> Option<&str> {
        self.unconfirmed_end.as_deref().or(self.contact.failure.as_deref())
    }

    /// Numbers an instruction, and keeps it until the host is known to have it.
    pub fn number(&mut self, instruction: SavedInstruction) -> InstructionNumber {
        self.instructed.0 += 1;
        if let SavedInstruction::Stop(order) = &instruction {
            // Stops that time out one after another must not pile up.
            let is_same =
                |earlier: &SavedInstruction| matches!(earlier, SavedInstruction::Stop(it) if it.scope == order.scope);
            self.in_transit.retain(|earlier| !is_same(&earlier.instruction));
        }
        self.in_transit.push(InstructionInTransit { number: self.instructed, instruction });
        self.instructed
    }

    /// Counts a numbered report, and says whether it is new.
    pub fn note_report(&mut self, position: LinkPosition) -> bool {
        if position.report <= self.applied {
            return false;
        }
        self.applied = position.report;
        self.note_received(position.received);
        true
    }

    pub fn note_restart(&mut self, now: Time) {
        self.contact = Contact { state: ContactState::Restored, since: now, is_inherited: true, failure: None };
    }

    /// Notes a new connection, and takes out the instructions that the host has not received.
    pub fn note_attached(&mut self, received: InstructionNumber, now: Time) -> Vec<InstructionInTransit> {
        self.contact = Contact { state: ContactState::Attached, since: now, failure: None, ..self.contact };
        self.note_received(received);
        std::mem::take(&mut self.in_transit)
    }

    /// Keeps an instruction that [`Self::note_attached`] has taken out, and that is being given again.
    pub fn keep(&mut self, instruction: InstructionInTransit) {
        self.in_transit.push(instruction);
    }

    /// Notes that nothing gets through, and why not if that is known.
    pub fn note_detached(&mut self, failure: Option<String>) {
        if self.is_attached() {
            self.contact.state = ContactState::Detached;
        }
        self.contact.failure = failure;
    }

    fn note_received(&mut self, received: InstructionNumber) {
        self.in_transit.retain(|sent| sent.number > received);
    }
}
