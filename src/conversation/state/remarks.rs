//! The context that waits for the next prompt.

use serde::{Deserialize, Serialize};

use crate::conversation::context::Remark;
use crate::conversation::{PromptId, Ts};

/// How many remarks are kept for the next prompt. The oldest are dropped.
const MAX_REMARKS: usize = 100;

/// The remarks that the agent has not received yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remarks {
    /// The remarks, oldest first and at most one for each message.
    #[serde(rename = "waiting")]
    waiting: Vec<Remark>,
    /// Whether there were more than are kept.
    #[serde(rename = "overflowed")]
    overflowed: bool,
}

impl Remarks {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn overflowed(&self) -> bool {
        self.overflowed
    }

    pub fn at(&self, ts: Ts) -> Option<&Remark> {
        self.waiting.iter().find(|remark| remark.ts == ts)
    }

    pub fn at_mut(&mut self, ts: Ts) -> Option<&mut Remark> {
        self.waiting.iter_mut().find(|remark| remark.ts == ts)
    }

    /// Adds a remark, in the place of any other for the same message.
    pub fn add(&mut self, remark: Remark) {
        self.remove(remark.ts);
        let place = self.waiting.partition_point(|earlier| earlier.ts < remark.ts);
        self.waiting.insert(place, remark);
        if self.waiting.len() > MAX_REMARKS {
            self.waiting.remove(0);
            self.overflowed = true;
        }
    }

    pub fn remove(&mut self, ts: Ts) {
        self.waiting.retain(|remark| remark.ts != ts);
    }

    /// Gives the remarks for a new prompt to carry: all but those that a prompt in transit carries already.
    pub fn assign_to(&mut self, prompt: &PromptId, is_in_transit: impl Fn(&PromptId) -> bool) -> Vec<Remark> {
        let mut assigned = Vec::new();
        for remark in &mut self.waiting {
            if !remark.carried_by.as_ref().is_some_and(&is_in_transit) {
                remark.carried_by = Some(prompt.clone());
                assigned.push(remark.clone());
            }
        }
        assigned
    }

    /// Drops the remarks that the agent has received with this prompt.
    pub fn note_received(&mut self, prompt: &PromptId) {
        self.waiting.retain(|remark| remark.carried_by.as_ref() != Some(prompt));
        self.overflowed = false;
    }

    /// Drops the remarks up to that moment, as if they had never been made.
    pub fn clear_up_to(&mut self, ts: Ts) {
        self.waiting.retain(|remark| remark.ts > ts);
        self.overflowed = false;
    }

    /// Takes out every remark, and still remembers whether there were too many.
    pub(super) fn take_all(&mut self) -> Vec<Remark> {
        std::mem::take(&mut self.waiting)
    }
}
