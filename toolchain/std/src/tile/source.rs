//! Reads the part of an array around one tile, with a choice of what lies beyond the array's edges.

use core::array::from_fn;

use super::addresses::{Addresses, Array, copied_bytewise};
use super::shape::{Shape, padded};
use crate::entry::unrolled;
use crate::{Plain, vector};

/// What a tile gets where it reaches outside an array.
#[derive(Clone, Copy, Debug)]
pub enum Edge<T> {
    /// The nearest item, so that the edges repeat outwards.
    Repeat,
    /// An item whose bytes are all zero.
    Zero,
    /// The item from the opposite side, as if the array were periodic.
    Wrap,
    /// This value, such as minus infinity before a maximum.
    Fill(T),
}

/// No tile reaches this far from its origin. Coordinates relative to the origin then fit 32 bits,
/// however long the array is.
const FAR: isize = 1 << 24;

/// One axis of an array, as seen from a tile's origin.
#[derive(Clone, Copy)]
struct Axis {
    origin: isize,
    len: isize,
    /// The array has the offsets from `low` up to `high`. Either is cut off beyond any tile's reach.
    low: i32,
    high: i32,
}

impl Axis {
    #[inline(always)]
    fn new(origin: isize, len: usize) -> Self {
        // An origin that is even further outside gives the same items.
        let len = len.min(1 << 62) as isize;
        let origin = origin.max(-FAR).min(len + FAR);
        let (low, high) = ((-origin).max(-2 * FAR) as i32, (len - origin).min(2 * FAR) as i32);
        Self { origin, len, low, high }
    }

    #[inline(always)]
    fn has(self, offset: i32, count: usize) -> bool {
        (self.low <= offset) & (offset + count as i32 <= self.high)
    }

    /// The offset of the item that stands for `offset`, and whether there is such an item.
    #[inline(always)]
    fn resolve<T>(self, offset: i32, edge: Edge<T>) -> (isize, bool) {
        match edge {
            Edge::Repeat => (offset.max(self.low).min(self.high - 1) as isize, true),
            Edge::Wrap => (wrap(self.origin + offset as isize, self.len) - self.origin, true),
            Edge::Zero | Edge::Fill(_) => (offset as isize, self.has(offset, 1)),
        }
    }
}

/// `len` must be positive. Only a tile at an edge pays for the division.
#[inline(always)]
fn wrap(index: isize, len: isize) -> isize {
    match (index as usize) < len as usize {
        true => index,
        false => index.checked_rem_euclid(len).unwrap_or(0),
    }
}

/// It reads vectors of `lanes` items, which every call must give as `L`.
pub(super) struct Source<T, const N: usize> {
    addresses: Addresses<T, N>,
    axes: [Axis; N],
    edge: Edge<T>,
}

impl<T: Plain, const N: usize> Source<T, N> {
    #[inline(always)]
    #[track_caller]
    pub fn new<S: Shape>(
        array: Array<'_, T, N>,
        origin: [usize; N],
        edge: Edge<T>,
        lanes: usize,
    ) -> Self {
        const { padded::<_, N>(S::LENGTHS, 1) };
        if let Edge::Repeat | Edge::Wrap = edge {
            assert!(
                !array.view.is_empty(),
                "an empty array has no edge to repeat or to wrap around"
            );
        }
        let axes: [Axis; N] = from_fn(|axis| {
            let (origin, len) = (origin[axis] as isize, array.view.shape()[axis]);
            Axis::new(if let Edge::Wrap = edge { wrap(origin, len as isize) } else { origin }, len)
        });
        // An axis moves its origin only by whole lengths, or to `FAR` beyond an end. The compiler knows
        // more about the given origin than about that one.
        let starts_vector = origin[N - 1].is_multiple_of(lanes);
        Self { addresses: array.at(axes.map(|axis| axis.origin), lanes, starts_vector), axes, edge }
    }

    /// The addresses of a tile of the shape `S`, if it lies inside the array and has unaligned rows.
    #[inline(always)]
    pub fn unaligned<S: Shape>(&self) -> Option<Addresses<T, N>> {
        let lengths: [_; N] = const { padded(S::LENGTHS, 1) };
        let is_inside = (0..N).fold(true, |all, axis| all & self.axes[axis].has(0, lengths[axis]));
        (self.addresses.is_unaligned() & is_inside).then_some(self.addresses)
    }

    /// The `L` items from `offsets` on, which are relative to the origin along the last three axes. The
    /// last offset must be a multiple of `L`, and each within [`FAR`].
    #[inline(always)]
    pub fn load<const L: usize>(&self, offsets: [i32; 3]) -> [T; L] {
        let Self { addresses, axes, edge } = self;
        let (mut row, mut has_row) = (addresses.first, true);
        for axis in 0..N - 1 {
            let offset = if axis + 3 >= N { offsets[axis + 3 - N] } else { 0 };
            let (offset, exists) = axes[axis].resolve(offset, *edge);
            (row, has_row) = (addresses.step(row, axis, offset), has_row & exists);
        }
        let (last, column, is_whole) = (axes[N - 1], offsets[2], addresses.has_whole_vectors);
        let (start, is_inside) = match edge {
            Edge::Wrap if is_whole => last.resolve(column, *edge),
            _ => (column as isize, last.has(column, L)),
        };
        let gather = || {
            // SAFETY: any bytes are a valid `Plain`.
            let zero = unsafe { core::mem::zeroed() };
            let mut items = [if let Edge::Fill(value) = *edge { value } else { zero }; L];
            for lane in unrolled(0..L) {
                // A whole vector that is not inside is all outside, so its items are equal. Loading a word
                // once and copying it would make the warp wait for it here. Narrower items are waited for
                // in any case, to be packed.
                let is_repeated = is_whole && !size_of::<T>().is_multiple_of(4);
                let (offset, exists) =
                    last.resolve(column + if is_repeated { 0 } else { lane as i32 }, *edge);
                if matches!(edge, Edge::Repeat | Edge::Wrap) || has_row & exists & !is_whole {
                    // SAFETY: each axis has resolved its offset to an index that is in bounds.
                    items[lane] = unsafe { addresses.step(row, N - 1, offset).read() };
                }
            }
            copied_bytewise(items)
        };
        // SAFETY: if the flag is set, the row exists and has all `L` items next to each other. They are
        // aligned, because the row is at the origin's column, and `start` is a multiple of `L`.
        unsafe {
            vector::load_or_else(
                row.wrapping_offset(start),
                addresses.has_vectors & has_row & is_inside,
                gather,
            )
        }
    }
}
