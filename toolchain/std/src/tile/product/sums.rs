//! An output to which any block adds matrices.

use core::array::from_fn;
use core::marker::PhantomData;

use ferrokern_abi::pipeline::Form;

use super::Matrix;
use super::boxes::send_boxes;
use super::current::is_alone;
use super::fragments::Fragments;
use super::roles::{form, in_consumers, is_producer, reconverge};
use super::schedule::{Turns, origin_of};
use super::stage::Staged;
use crate::entry::unrolled;
use crate::hopper::tma::TensorMap;
use crate::platform;
use crate::tile::Shape2;

/// An array of `f32` with `N` axes, to which any block can add a matrix anywhere. It is for split-K, and for
/// a result that the kernel's loops do not share out, such as the gradient of attention's queries.
///
/// The additions are atomic, and in no fixed order, so the last bits can differ between runs. Subnormal
/// numbers become zero. It takes the same arrays as [`Products`](super::Products), and its tiles have the same rows.
pub struct Sums<'launch, T, const N: usize, S> {
    map: &'launch TensorMap,
    array: Staged<T, N>,
    is_shared_out: bool,
    shape: PhantomData<S>,
}

impl<'launch, T, const N: usize, S> Sums<'launch, T, N, S> {
    /// # Safety
    /// These must be the launch parameters that the host made for this type.
    #[inline(always)]
    pub(crate) unsafe fn from_launch(map: &'launch TensorMap, array: Staged<T, N>) -> Self {
        #[cfg(not(target_os = "cuda"))]
        super::current::FORM.set(array.ring.form);
        Self { map, array, is_shared_out: false, shape: PhantomData }
    }

    /// The length of each axis of the whole array.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        self.array.shape.map(crate::shape::narrow::<N>)
    }
}

impl<const N: usize, const R: usize, const C: usize> Sums<'_, f32, N, Shape2<R, C>> {
    /// This block's share of the work, for a kernel that sums each tile in `count` parts. It yields the number
    /// of a part and the origin of its tile. Each such pair goes to exactly one block.
    ///
    /// # Panics
    /// At a second call, or if there are 2^31 pairs or more.
    #[inline(always)]
    #[track_caller]
    pub fn splits(
        &mut self,
        count: usize,
    ) -> impl Iterator<Item = (usize, [usize; N])> + use<N, R, C> {
        assert!(!self.is_shared_out, "the tiles of these sums have been shared out before");
        self.is_shared_out = true;
        let mut counts = self.array.tile_counts([R, C]);
        let pairs = counts.iter().product::<usize>().saturating_mul(count);
        check!(pairs <= i32::MAX as usize, "{} splits of each tile are too many", count);
        // The splits extend the first axis, so the blocks that run together read the same part of K.
        let first = (counts[0] as u32).max(1);
        counts[0] = counts[0].wrapping_mul(count);
        // SAFETY: the host has given this output the slot, and this is its one use.
        let mut turns = unsafe { Turns::new(counts, self.array.ring) };
        core::iter::from_fn(
            #[inline(always)]
            move || {
                let mut tile = turns.next()?;
                let split = tile[0] / first;
                tile[0] -= split * first;
                Some((split as usize, origin_of(tile, [R, C])))
            },
        )
    }

    /// Adds `matrix` to the items from `origin` on, as far as they lie inside the array. Its columns can be any
    /// multiple of 32. On Hopper, TMA does that in the background.
    ///
    /// # Panics
    /// Unless the last coordinate is a multiple of 4, or if the row or the column has wrapped below zero. TMA
    /// cannot store a box that starts before the array.
    #[inline(always)]
    #[track_caller]
    pub fn add<const ROWS: usize, const COLUMNS: usize>(
        &self,
        origin: [usize; N],
        matrix: &Matrix<f32, ROWS, COLUMNS>,
    ) {
        const {
            assert!(
                ROWS > 1 && COLUMNS.is_multiple_of(32),
                "a matrix that is added to `Sums` has all rows, and a multiple of 32 columns"
            );
        }
        Fragments::<ROWS, COLUMNS>::check();
        let column = origin[N - 1];
        check!(
            column.is_multiple_of(4),
            "a tile starts at column {}, not at a multiple of 4",
            column
        );
        let is_before = (origin[N - 2] | column).cast_signed() < 0;
        assert!(!is_before, "a matrix that is added to `Sums` cannot start before the array");
        let is_inside =
            unrolled(0..N).fold(true, |all, axis| all & (origin[axis] < self.shape()[axis]));
        if is_producer() || !is_inside {
            return;
        }
        let (items, array) = (matrix.reader(), self.array);
        if form() == Form::Hopper && !is_alone() {
            // SAFETY: all consumers are here, and the host has given this parameter buffers for boxes of 32
            // columns. Nothing but such additions accesses the array.
            return unsafe {
                send_boxes(&array, origin, items, |corner, from| self.map.add(corner, from))
            };
        }
        let room: [usize; N] = from_fn(|axis| array.shape[axis] - origin[axis]);
        let rows = room[N - 2].min(ROWS) as u32;
        let (columns, index) =
            (room[N - 1].min(COLUMNS) as u32, Fragments::<ROWS, COLUMNS>::fresh_indices());
        let first = array.address(origin.map(usize::cast_signed));
        in_consumers(true, || {
            Fragments::<ROWS, COLUMNS>::each(|place| {
                let [row, column] = index(place);
                let start =
                    first.wrapping_byte_offset(array.strides[N - 2].wrapping_mul(row as isize));
                if ((row as u32) < rows) & ((column as u32) < columns) {
                    // SAFETY: the place is the consumer's own.
                    platform::add_f32(start.wrapping_add(column), unsafe { items.get(place) });
                }
            });
        });
        reconverge();
    }
}
