//! Which thread holds which items of a matrix in registers.
//!
//! It is the layout in which tensor cores leave their sums, and in which they take a left operand. A warp
//! has 16 rows out of each 64 of its warpgroup. A lane has two of those rows, eight apart, and two
//! neighbouring columns out of every eight. A matrix of one row or one column is repeated in all threads
//! that have items to which it broadcasts. On `cpu`, one thread holds every item.

use ferrokern_abi::pipeline::{WARP_ROWS, consumers};

use super::current::is_alone;
use super::roles::{check_place, is_producer, lane, rows, warp};
use super::stage::is_length;
use crate::entry::unrolled;
use crate::platform;

/// The rows that the four warps of a warpgroup multiply at a time.
pub(super) const WARPGROUP_ROWS: usize = 4 * WARP_ROWS;

/// An item, by the number of its row among the thread's rows, and likewise of its column.
#[derive(Clone, Copy)]
pub struct Place {
    pub(super) down: usize,
    pub(super) across: usize,
}

pub(super) struct Fragments<const R: usize, const C: usize>;

impl<const R: usize, const C: usize> Fragments<R, C> {
    /// A *row group* is 16 consecutive rows of one warp.
    pub const ROW_GROUPS: usize =
        if R < WARPGROUP_ROWS { 1 } else { R / WARPGROUP_ROWS / consumers(R) };
    /// The rows and the columns of one thread of a whole block.
    pub const HEIGHT: usize = if R == 1 { 1 } else { 2 * Self::ROW_GROUPS };
    pub const WIDTH: usize = C.div_ceil(4);

    /// Refuses a shape that this kernel's threads cannot hold.
    #[inline(always)]
    #[track_caller]
    pub fn check() {
        const {
            assert!(
                C == 1 || is_length(C),
                "a `Matrix` has one column, or a multiple of 16 up to 256"
            );
        }
        check_place();
        let text = &"a `Matrix` must have one row, or as many as a tile of the kernel's `Products`";
        platform::require(R == 1 || R == rows(), text);
    }

    /// The rows and the columns that the caller holds.
    #[inline(always)]
    pub fn extent() -> [usize; 2] {
        if is_alone() { [R, C] } else { [Self::HEIGHT, Self::WIDTH] }
    }

    /// Where a thread keeps an item. The place may be one of a larger shape, to which this one broadcasts.
    #[inline(always)]
    pub fn slot(is_alone: bool, Place { down, across }: Place) -> usize {
        match (R, C) {
            (1, 1) => 0,
            (1, _) => across,
            (_, 1) => down,
            _ if is_alone => down * C + across,
            _ => down / 2 * (C / 2) + across / 2 * 4 + down % 2 * 2 + across % 2,
        }
    }

    /// Visits the caller's items.
    #[inline(always)]
    pub fn each(mut visit: impl FnMut(Place)) {
        if cfg!(not(target_os = "cuda")) {
            let [height, width] = Self::extent();
            for down in 0..height {
                (0..width).for_each(|across| visit(Place { down, across }));
            }
            return;
        }
        for slot in unrolled(0..Self::HEIGHT * Self::WIDTH) {
            let (down, across) = match (R, C) {
                (1, _) => (0, slot),
                (_, 1) => (slot, 0),
                _ => (
                    slot / C.div_ceil(2) * 2 + slot / 2 % 2,
                    slot % C.div_ceil(2) / 4 * 2 + slot % 2,
                ),
            };
            visit(Place { down, across });
        }
    }

    /// The first of the caller's warpgroup's rows in one of its row groups.
    #[inline(always)]
    pub fn warpgroup_row(group: usize) -> usize {
        (warp() / 4 * Self::ROW_GROUPS + group) * WARPGROUP_ROWS
    }

    /// The first of the caller's warp's rows in one of its row groups.
    #[inline(always)]
    pub fn warp_row(group: usize) -> usize {
        Self::row_of_warp(warp(), group)
    }

    #[inline(always)]
    pub fn row_of_warp(warp: usize, group: usize) -> usize {
        (warp / 4 * Self::ROW_GROUPS + group) * WARPGROUP_ROWS + warp % 4 * WARP_ROWS
    }

    /// The row and the column of one of the caller's items.
    #[inline(always)]
    pub fn index(place: Place) -> [usize; 2] {
        // SAFETY: a warp has 32 lanes. LLVM then sees that the column is even, which simplifies addresses.
        Self::indices_for(lane(), unsafe { platform::opaque(lane(), 31) } % 4 * 2)(place)
    }

    /// As [`index`](Self::index), for indices that a kernel computes with. LLVM would hoist all those of a
    /// thread out of the kernel's loops, and keep each in a register of its own.
    #[inline(always)]
    pub fn fresh_indices() -> impl Fn(Place) -> [usize; 2] {
        let lane = if is_producer() { 0 } else { platform::computed(lane() as u32) as usize };
        // SAFETY: that is the last lane's column. Not knowing its bits, LLVM folds each offset into a comparison.
        let index = Self::indices_for(lane, unsafe { platform::opaque(lane % 4 * 2, 6) });
        // SAFETY: a lane's first row is in the upper half of a row group. Knowing that, LLVM can drop the work on
        // its second row where a kernel has no use for the lower half.
        unsafe { core::hint::assert_unchecked(index(Place { down: 0, across: 0 })[0] & 8 == 0) };
        index
    }

    #[inline(always)]
    fn indices_for(lane: usize, column: usize) -> impl Fn(Place) -> [usize; 2] {
        let (is_alone, last_row) =
            (is_alone(), R.saturating_sub((Self::ROW_GROUPS - 1) * WARPGROUP_ROWS + 9));
        let row = if R == 1 {
            0
        } else {
            // SAFETY: the bound is the row of the last lane of the last warp.
            unsafe { platform::opaque(Self::warp_row(0) + lane / 4, last_row) }
        };
        let column = if C == 1 { 0 } else { column };
        move |Place { down, across }| match is_alone {
            true => [down, across],
            false => [
                row + down / 2 * WARPGROUP_ROWS + down % 2 * 8,
                column + across / 2 * 8 + across % 2,
            ],
        }
    }

    /// Whether the caller is the first of the threads that hold the same items.
    #[inline(always)]
    pub fn is_first_holder() -> bool {
        is_alone() || (R > 1 || warp() == 0 && lane() < 4) && (C > 1 || lane().is_multiple_of(4))
    }
}
