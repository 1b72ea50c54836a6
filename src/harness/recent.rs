//! A bounded list of the newest items.

use std::collections::VecDeque;

/// The last `LIMIT` items that were added.
pub struct Recent<T, const LIMIT: usize>(VecDeque<T>);

impl<T, const LIMIT: usize> Default for Recent<T, LIMIT> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T, const LIMIT: usize> Recent<T, LIMIT> {
    /// Adds an item, and forgets the oldest one if the list is full.
    pub fn add(&mut self, item: T) {
        if self.0.len() == LIMIT {
            self.0.pop_front();
        }
        self.0.push_back(item);
    }

    /// The items, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }

    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.0.retain(keep);
    }

    pub fn contains(&self, item: &T) -> bool
    where
        T: PartialEq,
    {
        self.0.contains(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_list_forgets_its_oldest_item() {
        let mut recent = Recent::<u8, 2>::default();
        for item in [1, 2, 3] {
            recent.add(item);
        }
        assert_eq!(Vec::from_iter(recent.iter().copied()), [2, 3]);
    }
}
