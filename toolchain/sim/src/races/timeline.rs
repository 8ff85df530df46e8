//! Which accesses are ordered before what a thread does now: the happens-before relation.
//!
//! Each block has a time, which advances whenever one of its threads synchronises. Each thread has
//! a vector clock, whose keys stand for a thread, a whole warp or a whole block. An entry says that
//! all accesses of those threads up to that time are ordered before the clock's owner. So a barrier
//! adds one entry, and not one for each thread.

use rustc_hash::FxHashMap;

use super::clock::VectorClock;

const WARP: usize = 32;

/// A thread of a launch.
#[derive(Clone, Copy, PartialEq)]
pub struct ThreadId {
    /// How many blocks were started before its own.
    pub block: u32,
    /// Its linear index in the block.
    pub rank: u16,
    /// Zero for the thread itself. Otherwise this is work that it has started in the background, and
    /// the number of its channel in the block.
    pub channel: u16,
}

impl ThreadId {
    /// The keys of this thread, of its warp and of its block. A channel has only its own.
    fn keys(self) -> [u64; 3] {
        let rank = u64::from(self.rank);
        let key = |kind: u64, index: u64| (u64::from(self.block) << 16 | index) << 2 | kind;
        match self.channel {
            0 => [key(0, rank), key(1, rank / WARP as u64), key(2, 0)],
            channel => [key(3, channel.into()); 3],
        }
    }

    /// Whether `clock` has what this thread did at `time`.
    pub fn is_in(self, clock: &VectorClock, time: u32) -> bool {
        self.keys().iter().rev().any(|&key| clock.get(key) >= time)
    }

    /// The clock that has only what this thread did up to `time`.
    pub fn up_to(self, time: u32) -> VectorClock {
        let mut clock = VectorClock::default();
        clock.raise(self.keys()[0], time);
        clock
    }

    /// The first group that has both threads: 0 for a thread, 1 for a warp, 2 for a block, and 3
    /// for the grid.
    pub fn distance(self, other: Self) -> usize {
        self.keys().into_iter().zip(other.keys()).position(|(a, b)| a == b).unwrap_or(3)
    }
}

/// Accesses that travel through an atomic, from a release to an acquire.
#[derive(Clone, Default)]
struct Scoped {
    /// Those that only a thread of the same block can acquire.
    block: VectorClock,
    device: VectorClock,
}

impl Scoped {
    fn join(&mut self, other: &Self) {
        self.block.join(&other.block);
        self.device.join(&other.device);
    }
}

#[derive(Clone, Default)]
struct Clocks {
    /// The accesses that are ordered before the thread's next one.
    before: VectorClock,
    /// What its fences have released. Its next atomic write publishes that.
    released: Scoped,
    /// What was published in the atomics that it has read. Its next fence acquires that.
    observed: Scoped,
}

/// What has been published to the whole device through each atomic, by address.
pub type Published = FxHashMap<usize, VectorClock>;

/// The clocks of one block's threads.
pub struct Timeline {
    block: u32,
    now: u32,
    threads: Vec<Clocks>,
    /// What has been published to this block alone.
    published: Published,
    /// The last read of an atomic: the thread, whether it acquired, and what it found. A thread that
    /// spins repeats that many times, and learns nothing new.
    last_read: (usize, bool, Scoped),
}

impl Timeline {
    pub fn new(block: u32, threads: usize) -> Self {
        let threads = vec![Clocks::default(); threads];
        Self {
            block,
            now: 1,
            threads,
            published: Published::default(),
            last_read: Default::default(),
        }
    }

    pub fn now(&self) -> u32 {
        self.now
    }

    pub fn thread(&self, rank: usize) -> ThreadId {
        ThreadId { block: self.block, rank: rank as u16, channel: 0 }
    }

    /// Whether what `other` did at `time` is ordered before what the thread `rank` does now.
    pub fn is_ordered(&self, other: ThreadId, time: u32, rank: usize) -> bool {
        other == self.thread(rank) || other.is_in(&self.threads[rank].before, time)
    }

    /// The block passes a barrier. As on a GPU, a thread that has exited counts as having arrived.
    pub fn pass_barrier(&mut self) {
        let [.., block] = self.thread(0).keys();
        self.meet(0..self.threads.len(), [block]);
    }

    /// The lanes in `mask`, of the warp that starts with the thread `first`, wait for each other.
    pub fn sync_warp(&mut self, first: usize, mask: u32) {
        let warp = first..self.threads.len().min(first + WARP);
        let lanes = warp.clone().filter(|rank| mask >> (rank - first) & 1 == 1);
        if lanes.clone().count() == warp.len() {
            let [_, key, _] = self.thread(first).keys();
            self.meet(warp, [key]);
        } else {
            let keys: Vec<_> = lanes.clone().map(|rank| self.thread(rank).keys()[0]).collect();
            self.meet(lanes, keys);
        }
    }

    /// Orders the threads `ranks`, which `keys` stand for, after each other. They also pool their
    /// fences, since CUDA code often has one thread update the atomic while the others run the fence.
    fn meet(
        &mut self,
        ranks: impl Iterator<Item = usize> + Clone,
        keys: impl IntoIterator<Item = u64>,
    ) {
        let mut all = Clocks::default();
        for clocks in ranks.clone().map(|rank| &self.threads[rank]) {
            all.before.join(&clocks.before);
            all.released.join(&clocks.released);
            all.observed.join(&clocks.observed);
        }
        keys.into_iter().for_each(|key| all.before.raise(key, self.now));
        ranks.for_each(|rank| self.threads[rank] = all.clone());
        self.now += 1;
    }

    /// All that the thread has done, and all that is ordered before that.
    pub fn history(&mut self, rank: usize) -> VectorClock {
        let mut history = self.threads[rank].before.clone();
        history.raise(self.thread(rank).keys()[0], self.now);
        self.now += 1;
        history
    }

    pub fn acquire(&mut self, rank: usize, released: &VectorClock) {
        self.threads[rank].before.join(released);
    }

    pub fn acquire_fence(&mut self, rank: usize, is_device_wide: bool) {
        let Clocks { before, observed, .. } = &mut self.threads[rank];
        before.join(&observed.block);
        if is_device_wide {
            before.join(&observed.device);
        }
    }

    pub fn release_fence(&mut self, rank: usize, is_device_wide: bool) {
        let history = self.history(rank);
        let released = &mut self.threads[rank].released;
        if is_device_wide {
            released.device = history.clone();
        }
        released.block = history;
    }

    /// The thread reads the atomic at `address`. Returns whether anything was published there.
    pub fn observe(
        &mut self,
        rank: usize,
        address: usize,
        acquires: bool,
        device: &Published,
    ) -> bool {
        let find = |published: &Published| published.get(&address).cloned().unwrap_or_default();
        let seen = Scoped { block: find(&self.published), device: find(device) };
        let is_published = !(seen.device.is_empty() && seen.block.is_empty());
        let (reader, acquired, found) = &self.last_read;
        let is_same = found.block.is(&seen.block) && found.device.is(&seen.device);
        if is_same && (*reader, *acquired) == (rank, acquires) {
            return is_published;
        }
        let clocks = &mut self.threads[rank];
        if acquires {
            clocks.before.join(&seen.block);
            clocks.before.join(&seen.device);
        } else {
            clocks.observed.join(&seen);
        }
        self.last_read = (rank, acquires, seen);
        is_published
    }

    /// The thread writes the atomic at `address`. A read-modify-write `keeps` what others have
    /// published there, and a store replaces it.
    pub fn publish(
        &mut self,
        rank: usize,
        address: usize,
        releases: bool,
        keeps: bool,
        device: &mut Published,
    ) {
        let released = match releases {
            true => {
                let history = self.history(rank);
                Scoped { block: history.clone(), device: history }
            }
            false => self.threads[rank].released.clone(),
        };
        for (published, clock) in [(&mut self.published, released.block), (device, released.device)]
        {
            if !keeps {
                published.remove(&address);
            }
            if !clock.is_empty() {
                published.entry(address).or_default().join(&clock);
            }
        }
    }
}
