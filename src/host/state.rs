//! A host's decisions about its link, with no I/O and no clock. The simulation runs this too.

use std::collections::VecDeque;
use std::mem::discriminant;
use std::time::Duration;

use super::wire::{BotFrame, HostFrame, HostReport};
use crate::conversation::agent::Instruction;
use crate::conversation::{InstructionNumber, LinkPosition, ReportNumber, StopId, Time};

/// How often the bot pings a host that has a lease.
pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// A link with heartbeats that has been silent for this long is dead, however alive it looks.
pub const SILENCE: Duration = Duration::from_secs(20);
/// How long a new host waits for the bot that has started it.
const FIRST_ATTACH_WITHIN: Duration = Duration::from_mins(1);
/// A host that wakes this much too late was frozen, most likely together with the bot.
const FROZEN_AFTER: Duration = Duration::from_millis(2500);
/// How many reports, and how many bytes of them, are kept before the agent is held back.
const MAX_REPORTS: usize = 4096;
const MAX_BYTES: usize = 8 << 20;

/// The reports that the bot has not acknowledged, the instructions that have come, and the lease.
#[derive(Debug)]
pub struct HostState {
    /// How long the agent may run with no bot attached.
    lease: Duration,
    /// When the host ends everything, unless it hears from the bot before.
    deadline: Option<Time>,
    is_attached: bool,
    reports: VecDeque<KeptReport>,
    bytes: usize,
    /// How many of the reports have been sent on the present connection.
    sent: usize,
    last_report: ReportNumber,
    acknowledged: ReportNumber,
    /// The number of the report of the agent's exit, once there is one.
    exit: Option<ReportNumber>,
    received: InstructionNumber,
    last_stop: Option<StopId>,
    owes_pong: bool,
}

/// A report that may have to be sent, or sent again.
#[derive(Debug)]
struct KeptReport {
    /// Its own number, or for a fleeting report that of the next numbered one.
    number: ReportNumber,
    report: HostReport,
    bytes: usize,
}

/// What a frame from the bot calls for.
#[derive(Debug, PartialEq)]
pub enum HostAction {
    Instruct(Instruction),
    /// End the agent, and exit.
    Exit,
}

impl HostState {
    pub fn new(lease: Duration, now: Time) -> Self {
        Self {
            lease,
            deadline: Some(now + FIRST_ATTACH_WITHIN),
            is_attached: false,
            reports: VecDeque::new(),
            bytes: 0,
            sent: 0,
            last_report: ReportNumber::default(),
            acknowledged: ReportNumber::default(),
            exit: None,
            received: InstructionNumber::default(),
            last_stop: None,
            owes_pong: false,
        }
    }

    /// Takes a new connection in the place of any earlier one, and gives the last instruction that has come.
    ///
    /// It turns away a bot whose database is not the one that this host has known, such as an old backup.
    pub fn attach(&mut self, seen: ReportNumber, now: Time) -> Option<InstructionNumber> {
        if seen < self.acknowledged || seen > self.last_report {
            return None;
        }
        self.is_attached = true;
        self.sent = self.reports.partition_point(|kept| kept.number <= seen);
        self.renew_lease(now);
        Some(self.received)
    }

    /// Notes that the connection has closed. The lease runs from now, unless the bot had fallen silent before.
    pub fn detach(&mut self, now: Time) {
        self.is_attached = false;
        self.deadline = self.deadline.into_iter().chain([now + self.lease]).min();
    }

    /// Takes a frame from the attached bot.
    pub fn on_frame(&mut self, frame: BotFrame, now: Time) -> Option<HostAction> {
        self.renew_lease(now);
        match frame {
            BotFrame::Instruct { number, instruction } => {
                self.count_instruction(number, &instruction).then_some(HostAction::Instruct(*instruction))
            }
            BotFrame::Acknowledge(number) => {
                self.acknowledge(number);
                self.exit.is_some_and(|exit| exit <= self.acknowledged).then_some(HostAction::Exit)
            }
            BotFrame::Ping => {
                self.owes_pong = true;
                None
            }
            BotFrame::End => Some(HostAction::Exit),
            BotFrame::Attach { .. } => None,
        }
    }

    /// Counts an instruction, and says whether it is no repeat.
    fn count_instruction(&mut self, number: InstructionNumber, instruction: &Instruction) -> bool {
        // While the bot's disk fails, a Stop overtakes the instructions that wait for a commit. So it goes by its own id.
        if let Instruction::Stop(order) = instruction {
            let is_new = self.last_stop < Some(order.id);
            self.last_stop = self.last_stop.max(Some(order.id));
            return is_new;
        }
        let is_new = self.received < number;
        self.received = self.received.max(number);
        is_new
    }

    fn acknowledge(&mut self, number: ReportNumber) {
        self.acknowledged = self.acknowledged.max(number.min(self.last_report));
        while let Some(kept) = self.reports.pop_front_if(|kept| kept.number <= self.acknowledged) {
            self.bytes -= kept.bytes;
            self.sent = self.sent.saturating_sub(1);
        }
    }

    /// Moves the deadline on. Without a lease there are no heartbeats, and only the end of the connection counts.
    fn renew_lease(&mut self, now: Time) {
        self.deadline = if self.lease.is_zero() { None } else { Some(now + self.lease.max(SILENCE)) };
    }

    /// When to ask [`Self::has_expired`] next.
    pub fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    /// Whether the lease has run out, so that the agent must end.
    pub fn has_expired(&mut self, now: Time) -> bool {
        let Some(deadline) = self.deadline.filter(|deadline| *deadline <= now) else { return false };
        if self.is_attached && now.since(deadline) > FROZEN_AFTER {
            // The bot has had no chance to ping.
            self.deadline = Some(now + SILENCE);
            return false;
        }
        true
    }

    /// Whether another report can be kept. If not, the agent has to wait.
    pub fn has_room(&self) -> bool {
        self.reports.len() < MAX_REPORTS && self.bytes < MAX_BYTES
    }

    /// Keeps a report. A fleeting one replaces the last of its kind, unless a numbered one has come since.
    pub fn push(&mut self, report: HostReport) {
        let number = ReportNumber(self.last_report.0 + 1);
        if report.is_fleeting() {
            self.forget_latest_like(&report, number);
        } else {
            self.last_report = number;
        }
        if let HostReport::Exited(_) = report {
            self.exit = Some(number);
        }
        let bytes = serde_json::to_vec(&report).map_or(0, |json| json.len());
        self.bytes += bytes;
        self.reports.push_back(KeptReport { number, report, bytes });
    }

    /// Forgets the fleeting report of the same kind that has come since the last numbered one.
    fn forget_latest_like(&mut self, report: &HostReport, number: ReportNumber) {
        let is_alike = |kept: &KeptReport| match (&kept.report, report) {
            (HostReport::Event(kept), HostReport::Event(event)) => discriminant(kept) == discriminant(event),
            _ => false,
        };
        let latest = self.reports.partition_point(|kept| kept.number < number);
        let Some(index) = (latest..self.reports.len()).find(|index| is_alike(&self.reports[*index])) else { return };
        self.bytes -= self.reports.remove(index).map_or(0, |kept| kept.bytes);
        if index < self.sent {
            self.sent -= 1;
        }
    }

    /// Whether [`Self::next_frame`] has a frame.
    pub fn has_frame(&self) -> bool {
        self.is_attached && (self.owes_pong || self.sent < self.reports.len())
    }

    /// Takes the next frame for the attached bot.
    pub fn next_frame(&mut self) -> Option<HostFrame> {
        if !self.is_attached {
            return None;
        }
        if std::mem::take(&mut self.owes_pong) {
            return Some(HostFrame::Pong);
        }
        let KeptReport { number, report, .. } = self.reports.get(self.sent)?;
        let position = LinkPosition { report: *number, received: self.received };
        let position = if report.is_fleeting() { None } else { Some(position) };
        self.sent += 1;
        Some(HostFrame::Report { position, report: Box::new(report.clone()) })
    }
}
