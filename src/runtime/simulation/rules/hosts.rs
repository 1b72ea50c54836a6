//! The rules about hosts: what crosses a link is applied once, and no agent outlives its lease.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Checker, Rule};
use crate::conversation::agent::{Event, Instruction};
use crate::conversation::notice::Notice;
use crate::conversation::{PostId, ThreadId, Time};
use crate::host::SILENCE;
use crate::host::wire::{BotFrame, HostReport};
use crate::runtime::simulation::world::World;

/// How long a bot may take to notice a dead link and to replace it.
const DEAD_LINK_FOR: Duration = Duration::from_secs(30);

/// What the rules have seen of one host. A warning stands for every event, since each has a name and makes a post.
pub struct HostRecord {
    /// When it last heard the bot.
    last_contact: Time,
    /// When its last connection closed.
    pub detached_at: Time,
    /// When its machine last came out of a pause.
    pub thawed: Time,
    numbered_reports: u64,
    acknowledged: u64,
    /// The warnings that it has reported, each with its number.
    warnings: Vec<(u64, String)>,
    instructions: BTreeSet<String>,
}

/// What has to be checked when a host applies an instruction.
pub struct AppliedInstruction {
    is_repeat: bool,
    /// The warnings that the bot had acknowledged by then. It ignores those of an agent that it is ending.
    acknowledged: Vec<String>,
}

impl HostRecord {
    pub fn new(now: Time) -> Self {
        Self {
            last_contact: now,
            detached_at: now,
            thawed: Time::default(),
            numbered_reports: 0,
            acknowledged: 0,
            warnings: Vec::new(),
            instructions: BTreeSet::new(),
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().map(|(_, warning)| warning.clone())
    }

    pub fn saw_report(&mut self, report: &HostReport) {
        self.numbered_reports += u64::from(!report.is_fleeting());
        if let HostReport::Event(Event::Warning(warning)) = report {
            self.warnings.push((self.numbered_reports, warning.clone()));
        }
    }

    pub fn saw_frame(&mut self, frame: &BotFrame, now: Time) {
        self.last_contact = now;
        if let BotFrame::Acknowledge(number) = frame {
            self.acknowledged = self.acknowledged.max(number.0);
        }
    }

    pub fn saw_instruction(&mut self, instruction: &Instruction) -> AppliedInstruction {
        let is_repeat = match instruction {
            // These can be the same twice.
            Instruction::Goal(_) | Instruction::ShowScreen | Instruction::ListCatalog => false,
            _ => !self.instructions.insert(format!("{instruction:?}")),
        };
        let acknowledged = self.warnings.iter().filter(|(number, _)| *number <= self.acknowledged);
        AppliedInstruction { is_repeat, acknowledged: acknowledged.map(|(_, warning)| warning.clone()).collect() }
    }
}

impl Checker {
    pub fn saw_dead_link(&mut self, thread: &ThreadId, now: Time) {
        self.thread(thread).dead_link_until = now + DEAD_LINK_FOR;
        self.allow_delays(now + DEAD_LINK_FOR);
    }

    /// No warning of an agent may be posted twice.
    pub(super) fn saw_notice(&mut self, thread: &ThreadId, post: PostId, notice: &Notice) {
        if let Notice::Warning(warning) = notice
            && warning.starts_with("Warning ")
        {
            let first = *self.thread(thread).warnings.entry(warning.clone()).or_insert(post);
            self.require(Rule::AppliedOnce, first == post, || format!("{warning} is posted twice in {thread}"));
        }
    }
}

impl World {
    pub fn saw_instruction_applied(&mut self, thread: &ThreadId, applied: AppliedInstruction) {
        self.checker.require(Rule::AppliedOnce, !applied.is_repeat, || format!("{thread} has an instruction twice"));
        for warning in applied.acknowledged {
            let is_saved = self.checker.thread(thread).warnings.contains_key(&warning);
            self.checker.require(Rule::AppliedOnce, is_saved, || format!("{warning} is acknowledged and not saved"));
        }
    }

    /// A lease runs out only when it is over, and only after a fault has kept the bot away.
    pub fn saw_lease_run_out(&mut self, thread: &ThreadId) {
        let (Some(host), Some(_)) = (self.hosts.get(thread), self.healthy_run(thread)) else { return };
        let is_over = self.now.since(host.record.last_contact) >= host.start.lease;
        let is_explained = self.checker.had_fault_since(host.record.last_contact);
        self.checker
            .require(Rule::NeverCutShort, is_over && is_explained, || format!("the lease of {thread} runs out"));
    }

    pub fn check_leases(&mut self) {
        if self.hosts.are_paused {
            return;
        }
        for (thread, host) in self.hosts.iter() {
            let lease = host.start.lease;
            let HostRecord { last_contact, detached_at, thawed, .. } = host.record;
            let after_silence = last_contact + lease.max(SILENCE);
            let limit = match host.is_attached() {
                // Without a lease there are no heartbeats, and the connection alone shows that the bot is there.
                true if lease.is_zero() => continue,
                true => after_silence,
                false if lease.is_zero() => detached_at,
                false => after_silence.min(detached_at + lease),
            };
            let has_agent = self.agents.get(thread).is_some_and(|agent| agent.is_alive());
            if has_agent && self.now > limit.max(thawed + SILENCE) {
                self.checker.broke(Rule::WithinLease, format!("the agent of {thread} outlives its lease"));
            }
        }
    }
}
