//! Records which launches the contents of an array depend on, so that a panic reaches their readers.
//!
//! Stream order cannot tell this. Two threads that share a stream do not depend on each other, and
//! a result still depends on a launch long after that launch has ended.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use smallvec::SmallVec;

use crate::base::fork::lock;

/// A set of launches. For each channel of the panic tracker that it involves, it has the number of
/// the last launch in the set, and contains all earlier launches of that channel too.
///
/// Launch numbers only grow, so an entry does no harm once its channel has been reused.
#[derive(Clone, Default)]
pub struct LaunchSet(SmallVec<[(usize, u64); 2]>);

impl LaunchSet {
    pub fn add(&mut self, channel: usize, launch: u64) {
        match self.0.iter_mut().find(|(known, _)| *known == channel) {
            Some((_, last)) => *last = launch.max(*last),
            None => self.0.push((channel, launch)),
        }
    }

    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(channel, launch)| self.add(channel, launch));
    }

    pub fn contains(&self, channel: usize, launch: u64) -> bool {
        self.iter().any(|(known, last)| known == channel && launch <= last)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each channel, with the number of its last launch in the set.
    pub fn iter(&self) -> impl Iterator<Item = (usize, u64)> {
        self.0.iter().copied()
    }
}

/// The launches that an array, or the work on a stream, depends on.
#[derive(Default)]
pub struct Lineage {
    /// Most arrays depend on no launch, and are then read without a lock.
    has_launches: AtomicBool,
    launches: Mutex<LaunchSet>,
}

impl Lineage {
    pub fn add(&self, channel: usize, launch: u64) {
        self.change(|launches| launches.add(channel, launch));
    }

    pub fn extend(&self, others: &LaunchSet) {
        self.change(|launches| launches.merge(others));
    }

    fn change(&self, action: impl FnOnce(&mut LaunchSet)) {
        let mut launches = lock(&self.launches);
        self.has_launches.store(true, Ordering::Release);
        action(&mut launches);
    }

    pub fn add_to(&self, launches: &mut LaunchSet) {
        if self.has_launches.load(Ordering::Acquire) {
            launches.merge(&lock(&self.launches));
        }
    }

    pub fn launches(&self) -> LaunchSet {
        let mut launches = LaunchSet::default();
        self.add_to(&mut launches);
        launches
    }
}
