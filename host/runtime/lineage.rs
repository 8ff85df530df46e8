//! Records which launches the contents of an array depend on, so that a panic reaches their readers.
//!
//! Stream order cannot tell this. Two threads that share a stream do not depend on each other, and
//! a result still depends on a launch long after that launch has ended.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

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
    launches: Mutex<LaunchSet>,
    /// A copy of the set that is read without the lock, since most sets have at most one entry. It is
    /// zero for the empty set, `launch << CHANNEL_BITS | channel` for one entry, or else `TOO_LARGE`.
    /// Launch numbers start at one.
    packed: AtomicU64,
}

const CHANNEL_BITS: u32 = 16;
const TOO_LARGE: u64 = u64::MAX;

fn pack(launches: &LaunchSet) -> u64 {
    match launches.0[..] {
        [] => 0,
        [(channel, launch)]
            if channel < 1 << CHANNEL_BITS && launch < TOO_LARGE >> CHANNEL_BITS =>
        {
            launch << CHANNEL_BITS | channel as u64
        }
        _ => TOO_LARGE,
    }
}

impl Lineage {
    pub fn add(&self, channel: usize, launch: u64) {
        self.change(|launches| launches.add(channel, launch));
    }

    pub fn extend(&self, others: &LaunchSet) {
        let packed = pack(others);
        if packed == TOO_LARGE || packed != self.packed.load(Ordering::Acquire) {
            self.change(|launches| launches.merge(others));
        }
    }

    fn change(&self, action: impl FnOnce(&mut LaunchSet)) {
        let mut launches = lock(&self.launches);
        action(&mut launches);
        self.packed.store(pack(&launches), Ordering::Release);
    }

    pub fn add_to(&self, launches: &mut LaunchSet) {
        match self.packed.load(Ordering::Acquire) {
            0 => {}
            TOO_LARGE => launches.merge(&lock(&self.launches)),
            one => launches.add((one % (1 << CHANNEL_BITS)) as usize, one >> CHANNEL_BITS),
        }
    }

    pub fn launches(&self) -> LaunchSet {
        let mut launches = LaunchSet::default();
        self.add_to(&mut launches);
        launches
    }
}

#[cfg(test)]
mod tests {
    use super::Lineage;

    #[test]
    fn entries_read_back_whether_or_not_they_can_be_packed() {
        let cases: [&[(usize, u64)]; 6] =
            [&[], &[(0, 1)], &[(65535, 7)], &[(65536, 7)], &[(3, 1 << 48)], &[(1, 5), (2, 4)]];
        for entries in cases {
            let (lineage, heir) = (Lineage::default(), Lineage::default());
            entries.iter().for_each(|&(channel, launch)| lineage.add(channel, launch));
            heir.extend(&lineage.launches());
            assert_eq!(heir.launches().iter().collect::<Vec<_>>(), entries);
        }
    }
}
