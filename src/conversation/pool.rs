//! Which threads get an agent slot. The config limits how many agent processes there are, in all, for each person and
//! for rules.

use std::collections::BTreeMap;

use super::{Actor, Generation, ThreadId};
use crate::config::Limits;

/// What a thread needs, or what it is doing with the slot that it has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SlotDemand {
    #[default]
    Nothing,
    /// The thread wants a slot for that process, on behalf of that actor.
    Wants(Generation, Actor),
    Busy,
    /// The thread's process has no work, and could make room.
    Idle,
    /// The thread's process has long been waiting for a person, and makes room if no idle one can.
    Stalled,
    /// The thread's process is ending.
    Leaving,
}

/// What the pool tells a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotUpdate {
    /// That process may start. The generation keeps a grant that crossed a change of mind from passing for a new one.
    Granted(Generation),
    /// The thread must wait until someone else's work ends.
    Queued,
    /// The thread's idle or stalled process should make room.
    Reclaimed,
}

/// The agent slots. Threads are served in the order in which they asked, and the longest idle makes room first.
#[derive(Debug, Default)]
pub struct Pool {
    holders: BTreeMap<ThreadId, SlotHolder>,
    line: Vec<SlotWaiter>,
    /// How many updates the pool has had. This orders them without a clock.
    updates: u64,
}

/// How many threads have a slot, and how many wait for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotCounts {
    pub held: usize,
    pub awaited: usize,
}

/// A thread that has a slot.
#[derive(Debug)]
struct SlotHolder {
    requester: Actor,
    demand: SlotDemand,
    /// The count of updates when its demand last changed.
    since: u64,
}

/// A thread that is in line for a slot.
#[derive(Debug)]
struct SlotWaiter {
    thread: ThreadId,
    generation: Generation,
    requester: Actor,
    /// Whether it has been sent [`SlotUpdate::Queued`].
    knows_it_is_queued: bool,
}

impl Pool {
    /// Gives a slot to a thread whose agent has outlived an earlier run of the bot, even if that is one too many.
    pub fn adopt(&mut self, thread: &ThreadId, requester: Actor) {
        self.holders.insert(thread.clone(), SlotHolder { requester, demand: SlotDemand::Busy, since: self.updates });
    }

    /// Takes a change in one thread's demand, and says whom to tell what.
    pub fn update(&mut self, thread: &ThreadId, demand: SlotDemand, limits: &Limits) -> Vec<(ThreadId, SlotUpdate)> {
        self.updates += 1;
        self.line.retain(|waiter| waiter.thread != *thread);
        match demand {
            SlotDemand::Nothing => {
                self.holders.remove(thread);
            }
            SlotDemand::Wants(generation, requester) => {
                self.holders.remove(thread);
                self.line.push(SlotWaiter { thread: thread.clone(), generation, requester, knows_it_is_queued: false });
            }
            SlotDemand::Busy | SlotDemand::Idle | SlotDemand::Stalled | SlotDemand::Leaving => {
                if let Some(holder) = self.holders.get_mut(thread) {
                    holder.demand = demand;
                    holder.since = self.updates;
                }
            }
        }
        self.balance(limits)
    }

    /// Grants the free slots and reclaims idle ones for the threads in line, and says whom to tell what.
    pub fn balance(&mut self, limits: &Limits) -> Vec<(ThreadId, SlotUpdate)> {
        let mut updates = Vec::new();
        // The threads whose slots are being vacated for someone further up the line.
        let mut promised = Vec::new();
        for mut waiter in std::mem::take(&mut self.line) {
            let is_at_own_limit =
                limits.agents_per_person.is_some_and(|limit| self.held_by(&waiter.requester) >= limit);
            let is_at_rule_limit = waiter.requester.rule().is_some() && self.held_by_rules() >= limits.rule_slots();
            if !is_at_own_limit && !is_at_rule_limit && self.holders.len() < limits.agents {
                let holder = SlotHolder { requester: waiter.requester, demand: SlotDemand::Busy, since: self.updates };
                self.holders.insert(waiter.thread.clone(), holder);
                updates.push((waiter.thread, SlotUpdate::Granted(waiter.generation)));
                continue;
            }
            let candidates = self.holders.iter_mut().filter(|(thread, holder)| {
                let would_help = (!is_at_own_limit || holder.requester == waiter.requester)
                    && (!is_at_rule_limit || holder.requester.rule().is_some());
                holder.demand != SlotDemand::Busy && !promised.contains(*thread) && would_help
            });
            // A process that is leaving anyway comes before an idle one, and that before a stalled one.
            let vacating = candidates.min_by_key(|(_, SlotHolder { demand, since, .. })| {
                (*demand != SlotDemand::Leaving, *demand == SlotDemand::Stalled, *since)
            });
            if let Some((thread, holder)) = vacating {
                promised.push(thread.clone());
                if holder.demand != SlotDemand::Leaving {
                    holder.demand = SlotDemand::Leaving;
                    updates.push((thread.clone(), SlotUpdate::Reclaimed));
                }
            } else if !waiter.knows_it_is_queued {
                waiter.knows_it_is_queued = true;
                updates.push((waiter.thread.clone(), SlotUpdate::Queued));
            }
            self.line.push(waiter);
        }
        updates
    }

    fn held_by(&self, requester: &Actor) -> usize {
        self.holders.values().filter(|holder| holder.requester == *requester).count()
    }

    fn held_by_rules(&self) -> usize {
        self.holders.values().filter(|holder| holder.requester.rule().is_some()).count()
    }

    pub fn counts(&self) -> SlotCounts {
        SlotCounts { held: self.holders.len(), awaited: self.line.len() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Ts;

    struct PoolRig(Pool, Limits);

    impl PoolRig {
        fn new(agents: usize, agents_per_person: Option<usize>) -> Self {
            Self(Pool::default(), Limits { agents, agents_per_person, ..Limits::default() })
        }

        fn update(&mut self, thread: i64, demand: SlotDemand) -> Vec<(i64, SlotUpdate)> {
            let news = self.0.update(&ThreadId { channel: "C".into(), root: Ts(thread) }, demand, &self.1);
            news.into_iter().map(|(thread, slot)| (thread.root.0, slot)).collect()
        }
    }

    const GRANTED: SlotUpdate = SlotUpdate::Granted(Generation(1));

    fn wants(user: &str) -> SlotDemand {
        SlotDemand::Wants(Generation(1), Actor::Person(user.into()))
    }

    #[test]
    fn the_longest_idle_makes_room_and_the_slot_passes_on_once_it_is_gone() {
        let mut rig = PoolRig::new(2, None);
        rig.update(1, wants("ana"));
        rig.update(2, wants("ana"));
        rig.update(2, SlotDemand::Idle);
        rig.update(1, SlotDemand::Idle);
        assert_eq!(rig.update(3, wants("ana")), [(2, SlotUpdate::Reclaimed)]);
        assert_eq!(rig.update(2, SlotDemand::Leaving), []);
        assert_eq!(rig.update(2, SlotDemand::Nothing), [(3, GRANTED)]);
    }

    #[test]
    fn a_thread_that_got_busy_meanwhile_keeps_its_slot() {
        let mut rig = PoolRig::new(1, None);
        rig.update(1, wants("ana"));
        rig.update(1, SlotDemand::Idle);
        rig.update(2, wants("ben"));
        assert_eq!(rig.update(1, SlotDemand::Busy), [(2, SlotUpdate::Queued)]);
        assert_eq!(rig.update(1, SlotDemand::Idle), [(1, SlotUpdate::Reclaimed)]);
    }

    #[test]
    fn agents_that_outlived_the_bot_hold_their_slots_also_beyond_a_lowered_limit() {
        let mut rig = PoolRig::new(1, None);
        for root in [1, 2] {
            rig.0.adopt(&ThreadId { channel: "C".into(), root: Ts(root) }, Actor::Person("ana".into()));
        }
        assert_eq!(rig.update(3, wants("ben")), [(3, SlotUpdate::Queued)]);
        assert_eq!(rig.update(1, SlotDemand::Nothing), []);
        assert_eq!(rig.update(2, SlotDemand::Nothing), [(3, GRANTED)]);
    }

    #[test]
    fn rules_hold_at_most_half_of_the_slots_and_people_pass_them() {
        let mut rig = PoolRig::new(5, None);
        let of_rule = |name| SlotDemand::Wants(Generation(1), crate::conversation::tests::rule(name));
        assert_eq!(rig.update(1, of_rule("triage")), [(1, GRANTED)]);
        assert_eq!(rig.update(2, of_rule("report")), [(2, GRANTED)]);
        assert_eq!(rig.update(3, of_rule("triage")), [(3, SlotUpdate::Queued)]);
        assert_eq!(rig.update(4, wants("ben")), [(4, GRANTED)]);
        assert_eq!(rig.update(4, SlotDemand::Idle), []);
        assert_eq!(rig.update(1, SlotDemand::Idle), [(1, SlotUpdate::Reclaimed)]);
    }

    #[test]
    fn one_person_at_their_limit_holds_nobody_else_up() {
        let mut rig = PoolRig::new(3, Some(1));
        rig.update(1, wants("ana"));
        assert_eq!(rig.update(2, wants("ana")), [(2, SlotUpdate::Queued)]);
        assert_eq!(rig.update(3, wants("ben")), [(3, GRANTED)]);
        assert_eq!(rig.update(3, SlotDemand::Idle), []);
        assert_eq!(rig.update(1, SlotDemand::Nothing), [(2, GRANTED)]);
    }
}
