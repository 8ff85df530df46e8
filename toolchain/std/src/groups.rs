//! Output in which each item is computed by a group of 2 to 32 adjacent lanes of a warp.
//!
//! # Why it is sound
//!
//! No item may be written by two threads, or outlive the launch.
//!
//! - Each block is divided into as many whole groups as fit. Group `g` of `n` gets the items `g`, `g + n`
//!   and so on, counted over all axes of the launch in 64 bits. So no two groups have the same item. Where each
//!   thread is a whole group, which holds for all of a launch or for none, it gets a range of its own instead.
//! - Only a group's first lane accesses its item.
//! - A thread gets its [`Groups`] from the launch, once, and each [`Group`] from that, once. Neither has
//!   a constructor or `Clone`, and both hold raw pointers, so they are neither `Send` nor `Sync`.
//! - The lanes exchange only [`Plain`] values, so even a value from the wrong call is a valid one.
//! - `#[kernel]` ties the lifetimes to a local of the entry point, and the host refuses overlap.
//!
//! # Why the lanes stay together
//!
//! A shuffle gives wrong values, or hangs, if the lanes of a group are at different calls.
//!
//! - Outside the closures that a `Group` calls, all lanes compute the same values, and so take the same
//!   branches. What differs between them is hidden in a [`PerLane`], until it is reduced.
//! - Those closures are `Fn + Sync`. So they cannot leak a lane's value through a captured variable or a
//!   `Cell`, and they cannot capture a `Group`, to start a reduction that only some lanes reach.
//! - A lane that panics exits. The others notice that at their next reduction, and panic too, so they
//!   never go on with a wrong result.
//!
//! For the same reasons, one thread can do the work of a whole group, with the same result. That is what
//! `cpu` does, as a shuffle there costs a switch between fibers. Only a kernel that reads its position, uses a
//! warp operation, or writes atomics or another kind of output could tell its lanes apart. The host gives
//! such a kernel real lanes.

use core::marker::PhantomData;
use core::ops::{Add, Range};

use ferrokern_abi::groups::{ALONE, is_size};

use crate::Plain;
use crate::platform::{self, Shuffle};
use crate::position::{Owner, ThreadPosition, nested};
use crate::warp::{self, WARP_SIZE};

/// An array of any shape, in which each item belongs to exactly one group of `LANES` threads. `LANES`
/// is 2, 4, 8, 16 or 32.
///
/// It suits items that each need a short loop, such as the rows of a sparse matrix. A group's lanes take
/// adjacent indices of that loop, so their loads are coalesced.
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// #[kernel]
/// pub fn segment_sums(starts: &[usize], x: &[f32], sums: Groups<f32, 8>) {
///     for group in sums {
///         let segment = group.index();
///         let sum = group.sum_of(starts[segment]..starts[segment + 1], |k| x[k]);
///         group.set(sum);
///     }
/// }
/// # fn main() {}
/// ```
#[repr(C)]
pub struct Groups<'launch, T, const LANES: usize> {
    data: *mut T,
    /// It may have the bit [`ALONE`].
    len: usize,
    owner: Owner,
    launch: PhantomData<&'launch mut [T]>,
}

impl<T, const LANES: usize> Groups<'_, T, LANES> {
    /// Makes the `Groups` of the simulated thread that is running.
    ///
    /// # Safety
    /// `data` must point at `len` items. Nothing else may access them during the lifetime, except
    /// through one such `Groups` for each other thread of the launch.
    #[doc(hidden)]
    #[cfg(not(target_os = "cuda"))]
    pub unsafe fn from_raw_parts(data: *mut T, len: usize) -> Self {
        Self { data, len, owner: Owner::current(), launch: PhantomData }
    }

    /// The number of items, over all groups.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len & !ALONE
    }

    /// Whether there are no items.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<'launch, T, const LANES: usize> IntoIterator for Groups<'launch, T, LANES> {
    type Item = Group<'launch, T, LANES>;
    type IntoIter = ItemsOfGroup<'launch, T, LANES>;

    /// # Panics
    /// If the block is too small for one group. ferrokern's own launchers refuse such a block.
    #[inline(always)]
    #[track_caller]
    fn into_iter(self) -> Self::IntoIter {
        const { assert!(is_size(LANES), "a group has 2, 4, 8, 16 or 32 lanes") };
        let is_alone = cfg!(not(target_os = "cuda")) && self.len & ALONE != 0;
        let (position, size) = (self.owner.position(), if is_alone { 1 } else { LANES as u32 });
        let ThreadPosition { thread, threads, block, blocks } = position;
        let all_threads = u64::from(blocks.x) * u64::from(threads.x);
        let is_flat = (blocks.y | blocks.z | threads.y | threads.z == 1) & (all_threads < 1 << 32);
        let is_covered =
            threads.x.is_multiple_of(size) & (self.len() as u64 <= all_threads / u64::from(size));
        let is_usual = platform::is_usual(is_flat & is_covered);
        let (thread, len, (first, step)) = if is_alone {
            // A CPU runs one thread at a time, and reads consecutive items fastest.
            let (rank, count) = position.in_grid();
            let each = (self.len() as u64).div_ceil(count);
            (0, self.len().min((rank * each + each) as usize), (rank * each, 1))
        } else if is_usual {
            // A step that passes every item lets the compiler remove the loop over them.
            let group = (block.x * threads.x + thread.x) / size;
            (thread.x, self.len() as u32 as usize, (group.into(), 1 << 63))
        } else {
            let (thread, threads) = position.in_block();
            let (group, groups) = (thread / size, threads / size);
            check!(groups > 0, "a block is too small for a group of {} lanes", LANES);
            (thread, self.len(), nested(position.block_in_grid(), (group, groups)))
        };
        ItemsOfGroup {
            data: self.data,
            len,
            previous: first.wrapping_sub(step) as usize,
            step: step as usize,
            // The threads after the block's last whole group get nothing.
            is_done: !is_usual && thread / size >= position.in_block().1 / size,
            lane: Lane { number: (thread % size) as usize, is_alone, is_usual },
            launch: PhantomData,
        }
    }
}

/// A thread's part in its group.
#[derive(Clone, Copy)]
struct Lane {
    number: usize,
    /// Whether this thread does the work of all lanes. Its `number` is then zero.
    is_alone: bool,
    /// If set, the group has at most one item.
    is_usual: bool,
}

/// One group's items of a [`Groups`].
pub struct ItemsOfGroup<'launch, T, const LANES: usize> {
    data: *mut T,
    len: usize,
    /// The index before the next one. At first it has wrapped below zero.
    previous: usize,
    step: usize,
    /// Set at the end, after which further steps could wrap around.
    is_done: bool,
    lane: Lane,
    launch: PhantomData<&'launch mut [T]>,
}

impl<'launch, T, const LANES: usize> Iterator for ItemsOfGroup<'launch, T, LANES> {
    type Item = Group<'launch, T, LANES>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        // The step comes before the test, so that the loop has a single counter.
        self.previous = self.previous.wrapping_add(self.step);
        self.is_done |= self.previous >= self.len;
        let Self { data, previous: index, lane, launch, .. } = *self;
        (!self.is_done).then_some(Group { data, index, lane, launch })
    }
}

/// One lane's handle to an item that its group computes. Each reduction returns its result to every
/// lane, and that has the same bits on every device and under every grid.
///
/// The closures cannot capture the group itself, so read [`index`](Self::index) before them.
pub struct Group<'launch, T, const LANES: usize> {
    data: *mut T,
    index: usize,
    lane: Lane,
    launch: PhantomData<&'launch mut [T]>,
}

/// A value for each lane of a [`Group`]. It can only be reduced.
#[derive(Clone, Copy)]
pub struct PerLane<V, const LANES: usize>(
    #[cfg(target_os = "cuda")] [V; 1],
    /// A thread that is only one lane uses only the first.
    #[cfg(not(target_os = "cuda"))]
    [V; LANES],
);

impl<T, const LANES: usize> Group<'_, T, LANES> {
    /// The item's row-major position.
    #[inline(always)]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The sum of `term` over all `indices`, or zero if there are none.
    #[inline(always)]
    #[track_caller]
    pub fn sum_of<V>(&self, indices: Range<usize>, term: impl Fn(usize) -> V + Sync) -> V
    where
        V: Plain + Default + Add<Output = V>,
    {
        self.sum(self.fold(indices, V::default(), |sum, index| sum + term(index)))
    }

    /// Shares out `indices`, and folds each lane's part in order, beginning with `start`. Lane `l` gets
    /// the indices `l`, `l + LANES` and so on, counted from the first.
    ///
    /// # Panics
    /// If there are 2^31 indices or more.
    #[inline(always)]
    #[track_caller]
    pub fn fold<V: Copy>(
        &self,
        indices: Range<usize>,
        start: V,
        step: impl Fn(V, usize) -> V + Sync,
    ) -> PerLane<V, LANES> {
        let Lane { number, is_alone, is_usual } = self.lane;
        let (mut states, len) = (PerLane([start; _]), indices.len());
        // Counting in 32 bits saves a GPU registers, and no group could finish a longer range in time.
        check!(len <= i32::MAX as usize, "a range of {} indices is too long for a group", len);
        let (mut index, mut left) =
            (indices.start.wrapping_add(number), len as i32 - number as i32);
        let held = if is_alone { LANES } else { 1 };
        while left > 0 {
            // A kernel has the registers of its larger version, and the loop over items takes several. So
            // there this loop gets neither unrolling nor a pointer into each array.
            if !is_usual {
                index = platform::hide_counter(index);
            }
            for lane in 0..held.min(left as usize) {
                states.0[lane] = step(states.0[lane], index + lane);
            }
            (index, left) = (index.wrapping_add(LANES), left - LANES as i32);
        }
        states
    }

    /// Combines the lanes' values: first those of adjacent lanes, then adjacent pairs, and so on. The first
    /// operand of `combine` always comes from the lower lanes.
    ///
    /// # Panics
    /// If a lane of the group has panicked or returned. The other reductions panic then too.
    #[inline(always)]
    #[track_caller]
    pub fn reduce<V: Plain>(
        &self,
        values: PerLane<V, LANES>,
        combine: impl Fn(V, V) -> V + Sync,
    ) -> V {
        let PerLane(mut values) = values;
        if self.lane.is_alone {
            for level in 1..=LANES.ilog2() {
                for pair in 0..LANES >> level {
                    values[pair] = combine(values[2 * pair], values[2 * pair + 1]);
                }
            }
            return values[0];
        }
        let (mut value, width) = (values[0], LANES as u32);
        if platform::is_converged() {
            return warp::butterfly(value, width, width, combine);
        }
        // The same butterfly, without the warp's other groups, which may have finished or be elsewhere.
        let lane = platform::lane_id();
        let lanes = u32::MAX >> (WARP_SIZE - width) << (lane & !(width - 1));
        let is_whole = platform::ballot(lanes, true) == lanes;
        check!(is_whole, "one of this group's {} lanes has exited before a reduction", LANES);
        for flip in (0..LANES.ilog2()).map(|level| 1 << level) {
            platform::keep_rolled();
            let (other, _) = platform::shuffle(Shuffle::Xor, lanes, value, flip, WARP_SIZE);
            value = warp::in_order(value, other, lane & flip == 0, &combine);
        }
        value
    }

    /// The sum of the lanes' values.
    #[inline(always)]
    #[track_caller]
    pub fn sum<V: Plain + Add<Output = V>>(&self, values: PerLane<V, LANES>) -> V {
        self.reduce(values, Add::add)
    }

    /// The largest of the lanes' values, or NaN if any is.
    #[inline(always)]
    #[track_caller]
    pub fn max<V: Plain + PartialOrd>(&self, values: PerLane<V, LANES>) -> V {
        self.reduce(values, |a, b| if a >= b || a.partial_cmp(&a).is_none() { a } else { b })
    }

    /// Writes the item.
    #[inline(always)]
    pub fn set(self, value: T) {
        self.in_first_lane(|slot| *slot = value);
    }

    /// Changes the item, whose old contents can be read. `change` runs once for the whole group.
    #[inline(always)]
    pub fn update(self, change: impl Fn(&mut T) + Sync) {
        self.in_first_lane(change);
    }

    #[inline(always)]
    fn in_first_lane(self, change: impl FnOnce(&mut T)) {
        if self.lane.number == 0 {
            // SAFETY: the index is in bounds. The module's header says why no other thread has the item.
            change(unsafe { &mut *self.data.add(self.index) });
        }
    }
}
