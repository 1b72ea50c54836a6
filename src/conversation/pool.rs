//! Who gets an agent slot.

use std::collections::BTreeMap;

use super::{Serial, ThreadId, UserId};
use crate::config::Limits;

/// What a thread needs, or what it is doing with the slot that it has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SlotDemand {
    #[default]
    Nothing,
    /// With a ticket, so that a grant that crossed a change of mind is not taken for a new one.
    Wants(Serial, UserId),
    Busy,
    Idle,
    Leaving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotUpdate {
    Granted(Serial),
    /// It must wait until someone else's work ends.
    Queued,
    /// Its idle process should make room.
    Reclaimed,
}

/// Threads are served in the order in which they asked, and the longest idle makes room first.
#[derive(Debug, Default)]
pub struct Pool {
    holders: BTreeMap<ThreadId, Holder>,
    line: Vec<Waiter>,
    changes: u64,
}

#[derive(Debug)]
struct Holder {
    user: UserId,
    demand: SlotDemand,
    since: u64,
}

#[derive(Debug)]
struct Waiter {
    thread: ThreadId,
    ticket: Serial,
    user: UserId,
    told: bool,
}

impl Pool {
    /// Takes a change in one thread's demand, and says whom to tell what.
    pub fn update(&mut self, thread: &ThreadId, demand: SlotDemand, limits: &Limits) -> Vec<(ThreadId, SlotUpdate)> {
        self.changes += 1;
        self.line.retain(|waiter| waiter.thread != *thread);
        match (demand, self.holders.get_mut(thread)) {
            (SlotDemand::Nothing, _) => _ = self.holders.remove(thread),
            (SlotDemand::Wants(ticket, user), _) => {
                self.holders.remove(thread);
                self.line.push(Waiter { thread: thread.clone(), ticket, user, told: false });
            }
            (demand, Some(holder)) => (holder.demand, holder.since) = (demand, self.changes),
            (_, None) => {}
        }
        self.balance(limits)
    }

    pub fn balance(&mut self, limits: &Limits) -> Vec<(ThreadId, SlotUpdate)> {
        let mut news = Vec::new();
        // Slots that are being vacated for someone further up the line.
        let mut promised = Vec::new();
        for mut waiter in std::mem::take(&mut self.line) {
            let own = || self.holders.values().filter(|holder| holder.user == waiter.user).count();
            let at_own_limit = limits.agents_per_person.is_some_and(|limit| own() >= limit);
            if !at_own_limit && self.holders.len() < limits.agents {
                self.holders
                    .insert(waiter.thread.clone(), Holder { user: waiter.user, demand: SlotDemand::Busy, since: 0 });
                news.push((waiter.thread, SlotUpdate::Granted(waiter.ticket)));
                continue;
            }
            let candidates = self.holders.iter_mut().filter(|(thread, holder)| {
                holder.demand != SlotDemand::Busy
                    && !promised.contains(*thread)
                    && (!at_own_limit || holder.user == waiter.user)
            });
            if let Some((thread, holder)) = candidates.min_by_key(|(_, it)| (it.demand == SlotDemand::Idle, it.since)) {
                promised.push(thread.clone());
                if std::mem::replace(&mut holder.demand, SlotDemand::Leaving) == SlotDemand::Idle {
                    news.push((thread.clone(), SlotUpdate::Reclaimed));
                }
            } else if !std::mem::replace(&mut waiter.told, true) {
                news.push((waiter.thread.clone(), SlotUpdate::Queued));
            }
            self.line.push(waiter);
        }
        news
    }

    /// How many threads have a slot, and how many wait for one.
    pub fn counts(&self) -> (usize, usize) {
        (self.holders.len(), self.line.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Ts;

    struct Bench(Pool, Limits);

    impl Bench {
        fn new(agents: usize, agents_per_person: Option<usize>) -> Self {
            Self(Pool::default(), Limits { agents, agents_per_person, ..Limits::default() })
        }

        fn update(&mut self, thread: i64, demand: SlotDemand) -> Vec<(i64, SlotUpdate)> {
            let news = self.0.update(&ThreadId { channel: "C".into(), root: Ts(thread) }, demand, &self.1);
            news.into_iter().map(|(thread, slot)| (thread.root.0, slot)).collect()
        }
    }

    const GRANTED: SlotUpdate = SlotUpdate::Granted(Serial(1));

    fn wants(user: &str) -> SlotDemand {
        SlotDemand::Wants(Serial(1), user.into())
    }

    #[test]
    fn the_longest_idle_makes_room_and_the_slot_passes_on_once_it_is_gone() {
        let mut bench = Bench::new(2, None);
        bench.update(1, wants("ana"));
        bench.update(2, wants("ana"));
        bench.update(2, SlotDemand::Idle);
        bench.update(1, SlotDemand::Idle);
        assert_eq!(bench.update(3, wants("ana")), [(2, SlotUpdate::Reclaimed)]);
        assert_eq!(bench.update(2, SlotDemand::Leaving), []);
        assert_eq!(bench.update(2, SlotDemand::Nothing), [(3, GRANTED)]);
    }

    #[test]
    fn a_thread_that_got_busy_meanwhile_keeps_its_slot() {
        let mut bench = Bench::new(1, None);
        bench.update(1, wants("ana"));
        bench.update(1, SlotDemand::Idle);
        bench.update(2, wants("ben"));
        assert_eq!(bench.update(1, SlotDemand::Busy), [(2, SlotUpdate::Queued)]);
        assert_eq!(bench.update(1, SlotDemand::Idle), [(1, SlotUpdate::Reclaimed)]);
    }

    #[test]
    fn one_person_at_their_limit_holds_nobody_else_up() {
        let mut bench = Bench::new(3, Some(1));
        bench.update(1, wants("ana"));
        assert_eq!(bench.update(2, wants("ana")), [(2, SlotUpdate::Queued)]);
        assert_eq!(bench.update(3, wants("ben")), [(3, GRANTED)]);
        assert_eq!(bench.update(3, SlotDemand::Idle), []);
        assert_eq!(bench.update(1, SlotDemand::Nothing), [(2, GRANTED)]);
    }
}
