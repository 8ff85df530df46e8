//! Vector clocks that share their common parts.
//!
//! A launch can have millions of threads, and each may learn about all that came before it through
//! one atomic counter. Plain vectors would make that quadratic. A clock is therefore an immutable
//! trie: copying one is free, and joining two visits only the nodes that they do not share.

use std::array::from_fn;
use std::rc::Rc;

/// The bits of a key that each level of the trie uses.
const BITS: u32 = 3;

/// A map from keys to times, in which a missing key has the time zero.
#[derive(Clone, Default)]
pub struct VectorClock(Option<Rc<Node>>);

enum Node {
    Leaf { key: u64, time: u32 },
    Branch([VectorClock; 1 << BITS]),
}

impl VectorClock {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, wanted: u64) -> u32 {
        let (mut clock, mut level) = (self, 0);
        loop {
            match clock.0.as_deref() {
                Some(Node::Branch(children)) => clock = &children[digit(wanted, level)],
                Some(&Node::Leaf { key, time }) if key == wanted => return time,
                _ => return 0,
            }
            level += 1;
        }
    }

    /// Raises the time of `key` to at least `time`.
    pub fn raise(&mut self, key: u64, time: u32) {
        self.join(&Self(Some(Rc::new(Node::Leaf { key, time }))));
    }

    /// Raises each time to at least that in `other`.
    pub fn join(&mut self, other: &Self) {
        *self = self.joined(other, 0);
    }

    /// Where the result equals one of the two, it is that very node, so that they stay shared. If it
    /// equals both, it is `other`, which lets a thread's own copy go when it reads an atomic's clock.
    fn joined(&self, other: &Self, level: u32) -> Self {
        match (self.0.as_deref(), other.0.as_deref()) {
            _ if self.is(other) => self.clone(),
            (_, None) => self.clone(),
            (None, _) => other.clone(),
            (Some(Node::Leaf { key, time }), Some(Node::Leaf { key: same, time: later }))
                if key == same =>
            {
                if time <= later { other } else { self }.clone()
            }
            _ => {
                let children =
                    from_fn(|i| self.child(i, level).joined(other.child(i, level), level + 1));
                let is_result = |clock: &&Self| {
                    children.iter().enumerate().all(|(i, child)| clock.child(i, level).is(child))
                };
                let unchanged = [other, self].into_iter().find(is_result).cloned();
                unchanged.unwrap_or_else(|| Self(Some(Rc::new(Node::Branch(children)))))
            }
        }
    }

    /// The part whose keys have the digit `index` at `level`. A leaf is its own only child.
    fn child(&self, index: usize, level: u32) -> &Self {
        match self.0.as_deref() {
            Some(Node::Branch(children)) => &children[index],
            Some(&Node::Leaf { key, .. }) if digit(key, level) == index => self,
            _ => &Self(None),
        }
    }

    /// Whether the two share all their nodes.
    pub fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }
}

fn digit(key: u64, level: u32) -> usize {
    (key >> (level * BITS)) as usize % (1 << BITS)
}

#[cfg(test)]
mod tests {
    use super::VectorClock;

    #[test]
    fn clocks_behave_as_plain_vectors() {
        const KEYS: usize = 200;
        // The keys have their low digits in common, as the same thread of different blocks has.
        let key = |index: usize| (index as u64 / 3) << 11 | (index as u64 % 3);
        let mut clocks = vec![(VectorClock::default(), [0; KEYS]); 6];
        let mut state = 1u64;
        let mut random = |below: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) as usize % below
        };
        for _ in 0..1000 {
            let (other, times) = clocks[random(6)].clone();
            let (clock, expected) = &mut clocks[random(6)];
            if random(4) == 0 {
                clock.join(&other);
                *expected = std::array::from_fn(|i| expected[i].max(times[i]));
            } else {
                let (index, time) = (random(KEYS), random(100) as u32);
                clock.raise(key(index), time);
                expected[index] = expected[index].max(time);
            }
            assert_eq!(std::array::from_fn(|i| clock.get(key(i))), *expected);
        }
    }
}
