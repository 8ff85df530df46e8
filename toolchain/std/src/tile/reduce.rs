//! Reductions of a tile: of all its items, or along one axis.
//!
//! A thread first combines its own items, then the lanes of a warp theirs by shuffles, and the warps
//! theirs in shared memory. That order depends only on the shape, so it is the same on every device.

use core::ops::Add;

use super::layout::Layout;
use super::memory::{Memory, in_closure};
use super::shape::{Shape, Shape1, Shape2, Shape3};
use super::threads::{PerThread, THREADS, WARP, barrier, each_of, each_thread};
use super::{Pure, Shared, Tile};
use crate::Plain;
use crate::entry::unrolled;
use crate::platform::Shuffle;

/// The larger of two values, or NaN if either is.
#[inline(always)]
pub(super) fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if a >= b || a.partial_cmp(&a).is_none() { a } else { b }
}

#[inline(always)]
pub(super) fn smaller<T: PartialOrd>(a: T, b: T) -> T {
    if a <= b || a.partial_cmp(&a).is_none() { a } else { b }
}

/// The sum, the maximum and the minimum, by one of the reductions.
macro_rules! usual_reductions {
    ($what:literal, $reduce:ident -> $result:ty: $sum:ident, $max:ident, $min:ident) => {
        #[doc = concat!("The sum of ", $what, ".")]
        #[inline(always)]
        #[track_caller]
        pub fn $sum(self) -> $result
        where
            T: Add<Output = T>,
        {
            self.$reduce(Add::add)
        }

        #[doc = concat!("The largest item of ", $what, ", or NaN if any is.")]
        #[inline(always)]
        #[track_caller]
        pub fn $max(self) -> $result
        where
            T: PartialOrd,
        {
            self.$reduce(larger)
        }

        #[doc = concat!("The smallest item of ", $what, ", or NaN if any is.")]
        #[inline(always)]
        #[track_caller]
        pub fn $min(self) -> $result
        where
            T: PartialOrd,
        {
            self.$reduce(smaller)
        }
    };
}

impl<T: Plain, S: Shape> Tile<T, S> {
    /// Combines all items, and returns the result to every thread.
    ///
    /// In this and the other reductions, `combine` should be associative and commutative. The order is
    /// fixed, so floats give the same bits on every run and device, but it is not that of the items.
    #[inline(always)]
    #[track_caller]
    pub fn reduce(self, combine: impl Fn(T, T) -> T + Pure) -> T {
        let layout = Self::LAYOUT;
        let has_items = |thread| layout.place(thread, 0, 0).is_some();
        let own = in_closure(|| {
            PerThread::from_fn(|thread| self.fold_own(thread, 0..layout.height, &combine))
        });
        let of_warps = butterfly(own, WARP, has_items, &combine);
        let partials = Memory::written(THREADS / WARP, |data: *mut T| {
            of_warps.for_each(|thread, value| {
                if thread % WARP == 0 {
                    // SAFETY: each warp has an item of its own there.
                    unsafe { data.add(thread / WARP).write(value) };
                }
            });
        });
        // SAFETY: each warp has written its item before the last barrier.
        let partial = |warp: usize| unsafe { partials.data().add(warp).read() };
        in_closure(|| {
            fold_present(THREADS / WARP, |warp| has_items(warp * WARP), partial, &combine)
        })
    }

    /// Combines the items of each row, which runs along the last axis.
    #[inline(always)]
    #[track_caller]
    pub fn row_reduce(self, combine: impl Fn(T, T) -> T + Pure) -> Shared<T, S::Rows> {
        let layout @ Layout { rows, across, .. } = Self::LAYOUT;
        let (width, warps) = (across.min(WARP), across.div_ceil(WARP));
        let has_columns = |thread| layout.place(thread % across, 0, 0).is_some();
        let geometry = Shared::<T, S::Rows>::GEOMETRY;
        let result = Memory::<T>::new(geometry.len());
        let target = |row: usize| {
            let each = geometry.lengths[2];
            result.data().wrapping_add(geometry.locate([0, row / each, row % each]))
        };
        let partials = if warps > 1 { Some(Memory::<T>::new(rows * warps)) } else { None };
        barrier();
        for down in unrolled(0..layout.height) {
            let own = in_closure(|| {
                PerThread::from_fn(|thread| self.fold_own(thread, down..down + 1, &combine))
            });
            let has_items = |thread| layout.place(thread, down, 0).is_some();
            butterfly(own, width, has_items, &combine).for_each(|thread, value| {
                if let Some(place) = layout.place(thread, down, 0).filter(|_| thread % width == 0) {
                    // SAFETY: of each warp that shares the row, one thread writes an item of its own.
                    unsafe {
                        match &partials {
                            Some(all) => all
                                .data()
                                .add(place.row * warps + thread % across / WARP)
                                .write(value),
                            None => target(place.row).write(value),
                        }
                    }
                }
            });
        }
        if let Some(partials) = &partials {
            barrier();
            in_closure(|| {
                each_of(rows, |row| {
                    // SAFETY: each warp with columns has written its item before the barrier, and only this
                    // thread writes the row's result.
                    unsafe {
                        let partial = |warp: usize| partials.data().add(row * warps + warp).read();
                        target(row).write(fold_present(
                            warps,
                            |warp| has_columns(warp * WARP),
                            partial,
                            &combine,
                        ));
                    }
                })
            });
        }
        barrier();
        Shared::in_memory(result)
    }

    usual_reductions!("the tile", reduce -> T: sum, max, min);
    usual_reductions!("each row", row_reduce -> Shared<T, S::Rows>: row_sum, row_max, row_min);

    /// Combines what `thread` holds of some of its rows. It is all zeros if it holds nothing of them.
    #[inline(always)]
    fn fold_own(
        &self,
        thread: usize,
        downs: core::ops::Range<usize>,
        combine: &impl Fn(T, T) -> T,
    ) -> T {
        let Layout { steps, lanes, .. } = Self::LAYOUT;
        // SAFETY: any bytes are a valid `Plain`.
        let mut all = unsafe { core::mem::zeroed() };
        for vector in unrolled(0..downs.len() * steps) {
            if let Some(first) =
                Self::LAYOUT.place(thread, downs.start + vector / steps, vector % steps)
            {
                // SAFETY: the callers pass a running thread, and these are its places.
                let item = |lane| unsafe { self.get(first.lane(lane)) };
                let own = fold_present(lanes, |_| true, item, combine);
                all = if vector == 0 { own } else { combine(all, own) };
            }
        }
        all
    }
}

impl<T: Plain, const R: usize, const C: usize> Tile<T, Shape2<R, C>> {
    /// Combines the items of each column.
    #[inline(always)]
    #[track_caller]
    pub fn column_reduce(self, combine: impl Fn(T, T) -> T + Pure) -> Shared<T, Shape1<C>> {
        let layout @ Layout { across, height, steps, lanes, .. } = Self::LAYOUT;
        let parts = R.div_ceil(height);
        let result = Memory::<T>::new(Shared::<T, Shape1<C>>::GEOMETRY.len());
        // Each row of threads leaves one partial result for each column.
        let partials = Memory::written(parts * C, |data: *mut T| {
            in_closure(|| {
                each_thread(|thread| {
                    for slot in unrolled(0..steps * lanes) {
                        let place = |down| {
                            layout
                                .place(thread, down, slot / lanes)
                                .map(|first| first.lane(slot % lanes))
                        };
                        if let Some(top) = place(0) {
                            // SAFETY: only places that exist are read, and they are this thread's. No other
                            // thread of its row has the column.
                            unsafe {
                                let item = |down| self.get(place(down).unwrap_unchecked());
                                let own = fold_present(
                                    height,
                                    |down| place(down).is_some(),
                                    item,
                                    &combine,
                                );
                                data.add(thread / across * C + top.column).write(own);
                            }
                        }
                    }
                })
            });
        });
        in_closure(|| {
            // SAFETY: all partial results were written before the last barrier, which also came after the
            // last read of an earlier tile in `result`. Only this thread writes the column there.
            each_of(C, |column| unsafe {
                let partial = |part: usize| partials.data().add(part * C + column).read();
                result
                    .data()
                    .add(column)
                    .write((1..parts).fold(partial(0), |all, part| combine(all, partial(part))));
            })
        });
        barrier();
        Shared::in_memory(result)
    }

    usual_reductions!("each column", column_reduce -> Shared<T, Shape1<C>>: column_sum, column_max, column_min);
}

impl<T: Plain, const P: usize, const R: usize, const C: usize> Tile<T, Shape3<P, R, C>> {
    /// Combines the items of each column within each plane, along the middle axis.
    #[inline(always)]
    #[track_caller]
    pub fn column_reduce(self, combine: impl Fn(T, T) -> T + Pure) -> Shared<T, Shape2<P, C>> {
        let items = self.share();
        Tile::<T, Shape2<P, C>>::from_fn(|[p, c]| {
            (1..R).fold(items[[p, 0, c]], |all, r| combine(all, items[[p, r, c]]))
        })
        .share()
    }

    /// Combines the planes item by item, along the first axis.
    #[inline(always)]
    #[track_caller]
    pub fn plane_reduce(self, combine: impl Fn(T, T) -> T + Pure) -> Shared<T, Shape2<R, C>> {
        let items = self.share();
        Tile::<T, Shape2<R, C>>::from_fn(|[r, c]| {
            (1..P).fold(items[[0, r, c]], |all, p| combine(all, items[[p, r, c]]))
        })
        .share()
    }

    usual_reductions!("each column", column_reduce -> Shared<T, Shape2<P, C>>: column_sum, column_max, column_min);
    usual_reductions!("the planes at each place", plane_reduce -> Shared<T, Shape2<R, C>>: plane_sum, plane_max, plane_min);
}

/// Combines the items below `count` that are present, in order. The first must be.
#[inline(always)]
fn fold_present<T>(
    count: usize,
    is_present: impl Fn(usize) -> bool,
    item: impl Fn(usize) -> T,
    combine: &impl Fn(T, T) -> T,
) -> T {
    let mut all = item(0);
    for index in unrolled(1..count) {
        if is_present(index) {
            all = combine(all, item(index));
        }
    }
    all
}

/// Gives the first thread of each group of `width` lanes the result for that group.
///
/// If thread `t` has items, so must `t & mask` for any mask. So the upper half of a group has a value exactly
/// if its first thread has.
#[inline(always)]
fn butterfly<T: Plain>(
    mut values: PerThread<T>,
    width: usize,
    has_items: impl Fn(usize) -> bool,
    combine: &impl Fn(T, T) -> T,
) -> PerThread<T> {
    in_closure(|| {
        for step in unrolled(0..width.ilog2()) {
            let flip = 1 << step;
            values = values.exchange(Shuffle::Xor, flip, |thread, own, other| {
                if has_items(thread | flip) { combine(own, other) } else { own }
            });
        }
        values
    })
}
