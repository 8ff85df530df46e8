//! Prefix scans along a tile's rows.
//!
//! A thread scans each of its vectors, and the lanes of a warp their totals, by shuffles. That makes
//! *segments* of a row, whose totals then meet in shared memory. Items are only ever combined in their own
//! order, and the grouping depends only on the shape.

use super::layout::{Layout, Place};
use super::memory::{Memory, in_closure};
use super::shape::Shape;
use super::threads::{PerThread, WARP, each_thread};
use super::{Pure, Tile};
use crate::Plain;
use crate::entry::unrolled;
use crate::platform::Shuffle;

impl<T: Plain, S: Shape> Tile<T, S> {
    /// Replaces each item by the combination of its row's items up to and including it. With addition, that
    /// is a cumulative sum.
    ///
    /// `combine` should be associative, but need not be commutative. Floats give the same bits on every run
    /// and device.
    #[inline(always)]
    #[track_caller]
    pub fn inclusive_scan(self, combine: impl Fn(T, T) -> T + Pure) -> Self {
        self.scan(None, true, &combine).0
    }

    /// Replaces each item by the combination of `start` and the items before it in its row.
    #[inline(always)]
    #[track_caller]
    pub fn exclusive_scan(self, start: T, combine: impl Fn(T, T) -> T + Pure) -> Self {
        self.scan(Some(start), false, &combine).0
    }

    /// Also returns the combination of `start` and all of the first row. An exclusive scan needs a `start`.
    #[inline(always)]
    #[track_caller]
    pub(super) fn scan(
        self,
        start: Option<T>,
        is_inclusive: bool,
        combine: &impl Fn(T, T) -> T,
    ) -> (Self, T) {
        let layout @ Layout { rows, columns, lanes, across, height, steps, .. } = Self::LAYOUT;
        let width = across.min(WARP);
        let segments = columns.div_ceil(width * lanes);
        // Within its segment, each item of this gets the scan that was asked for. An exclusive scan leaves the
        // segment's first item as it is.
        let mut tile = self;
        let totals = Memory::written(rows * segments, |data: *mut T| {
            in_closure(|| {
                for vector in unrolled(0..height * steps) {
                    let place = |thread| layout.place(thread, vector / steps, vector % steps);
                    // SAFETY: only the places of running threads are used, and a vector has `lanes` items.
                    // Any bytes are a valid `Plain`, and only a segment's last thread writes its total.
                    unsafe {
                        let mut sums = PerThread::from_fn(|thread| match place(thread) {
                            Some(first) => tile.scan_vector(first, combine),
                            None => core::mem::zeroed(),
                        });
                        for step in unrolled(0..width.ilog2()) {
                            sums = sums.exchange(Shuffle::Up, 1 << step, |thread, own, earlier| {
                                let has_earlier =
                                    thread % width >= 1 << step && place(thread).is_some();
                                if has_earlier { combine(earlier, own) } else { own }
                            });
                        }
                        sums.exchange(Shuffle::Up, 1, |_, _, earlier| earlier).for_each(
                            |thread, earlier| {
                                let Some(first) = place(thread) else { return };
                                if thread % width == width - 1 || first.column + lanes == columns {
                                    let segment =
                                        first.row * segments + first.column / (width * lanes);
                                    data.add(segment).write(sums.get(thread));
                                }
                                let earlier = (thread % width != 0).then_some(earlier);
                                tile.continue_vector(first, earlier, is_inclusive, combine);
                            },
                        );
                    }
                }
            });
        });
        // SAFETY: each segment of each row has had its total written before the last barrier.
        let total = |row: usize, segment: usize| unsafe {
            totals.data().add(row * segments + segment).read()
        };
        in_closure(|| {
            each_thread(|thread| {
                let (mut carry, warps) = (start, across / width);
                for vector in unrolled(0..height * steps) {
                    let (down, step) = (vector / steps, vector % steps);
                    if let Some(first) = layout.place(thread, down, step) {
                        // `carry` lacks the segments from this thread's last one up to its own.
                        let own = step * warps + thread % across / width;
                        carry = if step == 0 { start } else { carry };
                        for back in unrolled(0..warps) {
                            if step > 0 || own + back >= warps {
                                carry = Some(after(
                                    carry,
                                    total(first.row, own + back - warps),
                                    combine,
                                ));
                            }
                        }
                        let lacks_first = !is_inclusive && thread % width == 0;
                        // SAFETY: this starts one of the thread's vectors.
                        unsafe { tile.finish_vector(first, carry, lacks_first, combine) };
                    }
                }
            });
            (
                tile,
                (1..segments).fold(after(start, total(0, 0), combine), |all, segment| {
                    combine(all, total(0, segment))
                }),
            )
        })
    }

    /// Puts `carry` before each item of a vector. If the vector `lacks_first`, that item becomes `carry`.
    ///
    /// # Safety
    /// `first` must start a vector of a running thread's.
    #[inline(always)]
    unsafe fn finish_vector(
        &mut self,
        first: Place,
        carry: Option<T>,
        lacks_first: bool,
        combine: &impl Fn(T, T) -> T,
    ) {
        for lane in unrolled(0..Self::LAYOUT.lanes) {
            // SAFETY: the caller guarantees the vector.
            unsafe {
                let item = match carry {
                    Some(carry) if lacks_first && lane == 0 => carry,
                    _ => after(carry, self.get(first.lane(lane)), combine),
                };
                self.set(first.lane(lane), item);
            }
        }
    }

    /// Scans the vector that starts at `first`, and returns its total.
    ///
    /// # Safety
    /// `first` must start a vector of a running thread's.
    #[inline(always)]
    unsafe fn scan_vector(&mut self, first: Place, combine: &impl Fn(T, T) -> T) -> T {
        // SAFETY: the caller guarantees the vector.
        unsafe {
            let mut sum = self.get(first);
            for lane in unrolled(1..Self::LAYOUT.lanes) {
                sum = combine(sum, self.get(first.lane(lane)));
                self.set(first.lane(lane), sum);
            }
            sum
        }
    }

    /// Puts what is `earlier` in the segment before each item of a scanned vector. For an exclusive scan it also
    /// moves each result one item on.
    ///
    /// # Safety
    /// `first` must start a vector of a running thread's.
    #[inline(always)]
    unsafe fn continue_vector(
        &mut self,
        first: Place,
        earlier: Option<T>,
        is_inclusive: bool,
        combine: &impl Fn(T, T) -> T,
    ) {
        for lane in unrolled((0..Self::LAYOUT.lanes).rev()) {
            // SAFETY: the caller guarantees the vector.
            unsafe {
                let item = match (is_inclusive, lane) {
                    (true, _) => after(earlier, self.get(first.lane(lane)), combine),
                    (false, 0) => earlier.unwrap_or(self.get(first)),
                    (false, _) => after(earlier, self.get(first.lane(lane - 1)), combine),
                };
                self.set(first.lane(lane), item);
            }
        }
    }
}

#[inline(always)]
fn after<T>(earlier: Option<T>, item: T, combine: &impl Fn(T, T) -> T) -> T {
    match earlier {
        Some(earlier) => combine(earlier, item),
        None => item,
    }
}
